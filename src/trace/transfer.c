/* Storage on devices, and moving values between them and to the program. */
#include "base/budget.h"
#include "tensor/values.h"
#include "trace/apply.h"
#include "trace/deferred.h"
#include "trace/provider.h"
#include "trace/trace.h"
#include "trace/variable.h"

#include <math.h>
#include <stdlib.h>

static void destroy_device_storage(void *object) {
    cm_storage *storage = object;
    storage->device->provider->free(storage->device, storage->memory);
    cm_budget_count(-(int64_t)storage->bytes);
    cm_release(storage->device);
}

cm_storage *cm_storage_new(cm_device *device, size_t bytes) {
    static const cm_class class = {"storage", destroy_device_storage};
    if (!cm_memory_of(device)) return cm_storage_on_host(bytes);
    cm_storage *storage = cm_budget_check(bytes) ? NULL : cm_allocate(1, sizeof *storage);
    if (!storage ||
        cm_provider_status(device, device->provider->allocate(device, bytes, &storage->memory))) {
        free(storage);
        return NULL;
    }
    cm_object_start(&storage->object, &class);
    cm_budget_count((int64_t)bytes);
    storage->device = cm_retain(device);
    storage->bytes = bytes;
    storage->id = cm_new_ids(1);
    return storage;
}

cm_status cm_storage_copy(cm_storage *to, size_t to_offset, const cm_storage *from,
                          size_t from_offset, size_t bytes) {
    cm_device *device = to->device ? to->device : from->device;
    /* Even an empty read reports a device's failure. */
    if (!bytes) return from->device && !to->device ? cm_device_finish(device) : CM_OK;
    if (!device) {
        memcpy((char *)to->memory + to_offset, (char *)from->memory + from_offset, bytes);
        return CM_OK;
    }
    if (!from->device || from->device == device)
        return cm_provider_status(
            device, device->provider->copy(device, to, to_offset, from, from_offset, bytes));
    cm_storage *between = cm_storage_on_host(bytes);
    if (!between) return CM_ERROR_MEMORY;
    cm_status status = cm_storage_copy(between, 0, from, from_offset, bytes);
    if (!status) status = cm_storage_copy(to, to_offset, between, 0, bytes);
    cm_release(between);
    return status;
}

cm_tensor *cm_tensor_on(cm_device *device, const cm_type *type) {
    cm_tensor *x = cm_tensor_bare(type);
    if (cm_status_of(x)) return x;
    cm_layout_of(type, &x->layout);
    x->storage = cm_storage_new(device, cm_layout_bytes(&x->layout));
    return x->storage ? x : cm_failure();
}

/* Copies the stretch of storage that `x` uses, and keeps its strides. */
static cm_tensor *copy_span(cm_tensor *x, cm_device *device) {
    int64_t first;
    size_t size = cm_dtype_size(x->type.dtype);
    size_t bytes = (size_t)cm_layout_span(&x->layout, &first) * size;
    cm_storage *storage = cm_storage_new(device, bytes);
    if (!storage) return cm_failure();
    cm_layout layout = x->layout;
    layout.offset -= first;
    cm_tensor *copy = cm_storage_copy(storage, 0, x->storage, (size_t)first * size, bytes)
                          ? cm_failure()
                          : cm_tensor_over(storage, &layout);
    cm_release(storage);
    return copy;
}

cm_tensor *cm_transfer(cm_tensor *x, cm_device *device) {
    if (!cm_is_numeric(x) || x->storage->device == cm_memory_of(device)) return x;
    int64_t first;
    bool has_gaps = cm_layout_span(&x->layout, &first) > cm_layout_count(&x->layout);
    if (has_gaps && !cm_is_plugin(cm_storage_device(x->storage))) x = cm_dense(x);
    return cm_status_of(x) ? x : copy_span(x, device);
}

cm_tensor *cm_compact(cm_tensor *x, cm_device *device) {
    x = cm_transfer(cm_dense(x), device);
    if (cm_status_of(x)) return x;
    bool alone = x->storage->bytes == cm_layout_bytes(&x->layout);
    return alone && !cm_storage_is_borrowed(x->storage) ? x : copy_span(x, device);
}

cm_tensor *cm_to(cm_tensor *x, cm_device *device) {
    CM_REQUIRE(cm_check(device, &cm_device_class, __func__));
    x = cm_resolve(x, __func__);
    if (cm_status_of(x) || cm_tracing()) return cm_share(x);
    cm_tensor *moved = cm_transfer(x, device);
    if (moved == x) return cm_share(x);
    return cm_with_history(&(cm_request){&cm_op_identity, NULL, &x, 1}, moved);
}

cm_device *cm_device_of(cm_tensor *x) {
    CM_REQUIRE_TENSOR(x);
    if (x->slot && x->slot->store) x = x->slot->store->parts[0];
    while (cm_is_deferred(x)) x = x->node->request.inputs[0];
    if (x->slot && x->slot->value) x = x->slot->value;
    return x->storage ? cm_storage_device(x->storage) : cm_cpu();
}

cm_tensor *cm_on_host(cm_tensor *x, const char *function) {
    CM_REQUIRE(cm_check_tensor(x, function));
    if (x->trace || (x->slot && cm_tracing()))
        return cm_fail(CM_ERROR_TRACE,
                       "%s: cannot read the %s %s while tracing, since its value would be frozen "
                       "into the graph",
                       function, x->slot ? "variable" : "traced tensor",
                       cm_type_text(&x->type).chars);
    if (x->slot) x = x->slot->store ? x->slot->store->decode(x) : x->slot->value;
    if (!cm_status_of(x) && cm_is_deferred(x)) x = cm_compute(x);
    return cm_share(cm_dense(cm_transfer(x, cm_cpu())));
}

const void *cm_data(cm_tensor *x) {
    x = cm_on_host(x, __func__);
    return cm_status_of(x) ? NULL : cm_elements(x);
}

double cm_item(cm_tensor *x) {
    cm_scope scope = cm_scope_begin();
    double value = NAN;
    x = cm_on_host(x, __func__);
    if (!cm_status_of(x) && (cm_layout_count(&x->layout) != 1 || !cm_is_numeric(x)))
        cm_fail(CM_ERROR_SHAPE, "cm_item: expected one number, got %s",
                cm_type_text(&x->type).chars);
    else if (!cm_status_of(x))
        value = cm_element_load(x->type.dtype, cm_elements(x));
    cm_scope_leave(scope);
    return value;
}
