#include "runtime/cache.h"

#include "ops/assemble.h"
#include "runtime/account.h"
#include "tensor/values.h"

/* ---- Finding a plan's caches ---- */

static ptrdiff_t place_among_inputs(const cm_graph *graph, const cm_tensor *x) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.items[i]->id == x->id) return (ptrdiff_t)i;
    return -1;
}

static bool is_taken(const cm_plan *plan, size_t input) {
    for (size_t i = 0; i < plan->caches.count; i++)
        if (plan->caches.items[i].input == input) return true;
    return false;
}

/* A session leaves a cache on its device. So there, a result that no node reads is not one. */
static cm_status consider(cm_plan *plan, size_t output) {
    const cm_tensor *present = plan->graph->outputs.items[output];
    const cm_value *value =
        present->trace ? &plan->values.items[cm_value_number(plan, present)] : NULL;
    if (!value || value->producer < 0 || plan->placement[value->producer] != plan->device ||
        (cm_memory_of(plan->device) && value->readers == 1))
        return CM_OK;
    const cm_node *node = plan->graph->nodes.items[value->producer];
    if (node->request.op != &cm_op_concat) return CM_OK;
    const cm_tensor *past = node->request.inputs[0];
    int axis = (int)((const cm_axis_attributes *)node->request.attributes)->axis;
    ptrdiff_t input = place_among_inputs(plan->graph, past);
    if (input < 0 || !past->type.shape.dims[axis].expression || is_taken(plan, (size_t)input))
        return CM_OK;
    return cm_push(&plan->caches, (cm_cache){node, (size_t)input, output, axis}) ? CM_OK
                                                                                 : CM_ERROR_MEMORY;
}

cm_status cm_find_caches(cm_plan *plan) {
    for (size_t i = 0; !cm_is_plugin(plan->device) && i < plan->graph->outputs.count; i++)
        CM_TRY(consider(plan, i));
    return CM_OK;
}

/* Doubling copies each element once more, on average. */
cm_status cm_extension_of(const cm_type *past, int axis, int64_t present, cm_extension *extension) {
    cm_type whole = *past;
    int64_t capacity = 1;
    while (capacity < present && capacity <= INT64_MAX / 2) capacity *= 2;
    whole.shape.dims[axis] = cm_fixed(CM_MAX(capacity, present));
    CM_TRY(cm_check_type(&whole, "a cache"));
    *extension = (cm_extension){.axis = axis, past->shape.dims[axis].size, present};
    cm_layout_of(&whole, &extension->whole);
    return CM_OK;
}

/* ---- Storage with room ---- */

struct room {
    cm_storage storage; /* the same memory as `owner` */
    cm_storage *owner;
    cm_account *account;
    cm_layout whole;
    int axis;
    _Atomic int64_t given; /* the length of the longest value in it */
};

static void destroy_room(void *object) {
    struct room *room = object;
    cm_account_arena(room->account, room->storage.bytes, 0);
    cm_release(room->account);
    cm_release(room->owner);
}

static const cm_class room_class = {"storage", destroy_room};

/* In the current scope. NULL on failure. */
static cm_storage *new_room(const cm_plan *plan, const cm_extension *extension) {
    struct room *room = cm_object_new(&room_class, sizeof *room);
    if (!room) return NULL;
    cm_storage *owner = cm_storage_new(plan->device, cm_layout_bytes(&extension->whole));
    if (!owner) return NULL;
    room->owner = owner;
    room->storage.device = owner->device;
    room->storage.memory = owner->memory;
    room->storage.bytes = owner->bytes;
    room->storage.id = owner->id;
    room->account = cm_retain(plan->target.account);
    room->whole = extension->whole;
    room->axis = extension->axis;
    cm_account_arena(room->account, 0, owner->bytes);
    return &room->storage;
}

bool cm_is_in_cache(const cm_tensor *value) {
    return cm_is_numeric(value) && cm_is(value->storage, &room_class);
}

static bool is_same_layout(const cm_layout *a, const cm_layout *b) {
    size_t bytes = (size_t)a->rank * sizeof(int64_t);
    return a->dtype == b->dtype && a->rank == b->rank && a->offset == b->offset &&
           !memcmp(a->sizes, b->sizes, bytes) && !memcmp(a->strides, b->strides, bytes);
}

bool cm_has_room(const cm_plan *plan, const cm_tensor *past, const cm_extension *extension) {
    if (!cm_is_in_cache(past) || past->storage->device != cm_memory_of(plan->device)) return false;
    struct room *room = (struct room *)past->storage;
    cm_layout expected = cm_prefix_of(extension, extension->past);
    return room->axis == extension->axis && is_same_layout(&room->whole, &extension->whole) &&
           is_same_layout(&past->layout, &expected) && room->given == extension->past;
}

cm_status cm_start_over(cm_tensor *present, cm_tensor *past, const cm_extension *extension) {
    ((struct room *)present->storage)->given = extension->present;
    if (!cm_layout_count(&past->layout)) return CM_OK;
    cm_device *device = cm_storage_device(present->storage);
    past = cm_transfer(past, device);
    CM_TRY(cm_status_of(past));
    cm_operand operands[] = {{past->layout, 0}, {cm_prefix_of(extension, extension->past), 1}};
    cm_storage *slots[] = {past->storage, present->storage};
    cm_cast_attributes same = {past->type.dtype};
    cm_task copy = {&cm_op_cast, &same, operands, operands + 1, 1, .path = ""};
    return cm_provider_status(device, device->provider->run(device, &copy, slots));
}

cm_tensor *cm_extend(const cm_plan *plan, cm_tensor *past, const cm_extension *extension) {
    cm_layout layout = cm_prefix_of(extension, extension->present);
    if (cm_has_room(plan, past, extension) &&
        atomic_compare_exchange_strong(&((struct room *)past->storage)->given,
                                       &(int64_t){extension->past}, extension->present))
        return cm_tensor_over(past->storage, &layout);
    cm_storage *storage = new_room(plan, extension);
    cm_tensor *present = storage ? cm_tensor_over(storage, &layout) : cm_failure();
    CM_REQUIRE(cm_status_of(present) || cm_start_over(present, past, extension));
    return present;
}
