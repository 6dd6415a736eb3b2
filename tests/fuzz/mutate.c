/* The schema's descriptors lead to every field. What concerns several fields at once, such as a
 * tensor's shape and its data, or an operator and its attributes, has a change of its own. */
#include "fuzz/mutate.h"

#include "onnx/import/operators.h"
#include "onnx/tensor.h"
#include "onnx/wire.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_PLACES = 4096, MOST_ELEMENTS = 256 };

/* One value of a field. `count` is that of its list, if it is in one. */
struct place {
    ProtobufCMessage *message;
    const ProtobufCFieldDescriptor *field;
    char *value;
    size_t *count;
};

struct mutator {
    unsigned seed;
    cm_arena *arena;
    size_t place_count;
    struct place places[MOST_PLACES];
};

static size_t below(struct mutator *m, size_t limit) {
    return (size_t)rand_r(&m->seed) % limit;
}

static int64_t any_integer(struct mutator *m) {
    static const int64_t edges[] = {16,        17,        64,        255,       1000,
                                    65536,     1 << 30,   INT32_MAX, 1LL << 31, 1LL << 32,
                                    1LL << 40, 1LL << 62, INT64_MAX};
    if (below(m, 4)) return (int64_t)below(m, 11) - 2;
    int64_t edge = edges[below(m, CM_COUNT(edges))];
    return below(m, 4) ? edge : -edge - (int64_t)below(m, 2);
}

static double any_real(struct mutator *m) {
    static const double edges[] = {0.5, -0.5, 1e-9, 1e-40, 3e38, -3e38, INFINITY, -INFINITY, NAN};
    return below(m, 2) ? (double)any_integer(m) : edges[below(m, CM_COUNT(edges))];
}

static void *zeroed(struct mutator *m, size_t bytes) {
    void *memory = cm_arena_allocate(m->arena, bytes);
    if (!memory) abort();
    return memset(memory, 0, bytes);
}

/* ---- Any field ---- */

static size_t size_of(const ProtobufCFieldDescriptor *field) {
    if (field->type == PROTOBUF_C_TYPE_BYTES) return sizeof(ProtobufCBinaryData);
    bool is_short = field->type == PROTOBUF_C_TYPE_INT32 || field->type == PROTOBUF_C_TYPE_FLOAT ||
                    field->type == PROTOBUF_C_TYPE_ENUM;
    return is_short ? 4 : 8;
}

static void *pointer_at(const char *address) {
    void *pointer;
    memcpy(&pointer, address, sizeof pointer);
    return pointer;
}

static void list_places(struct mutator *m, ProtobufCMessage *message) {
    for (unsigned f = 0; message && f < message->descriptor->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[f];
        char *value = (char *)message + field->offset;
        void *quantifier = (char *)message + field->quantifier_offset;
        size_t *count = field->label == PROTOBUF_C_LABEL_REPEATED ? quantifier : NULL;
        bool is_there =
            count || (field->quantifier_offset ? *(protobuf_c_boolean *)quantifier
                                               : pointer_at(value) != field->default_value);
        if (count) value = pointer_at(value);
        for (size_t i = 0; is_there && i < (count ? *count : 1); i++, value += size_of(field)) {
            if (m->place_count == MOST_PLACES) return;
            m->places[m->place_count++] = (struct place){message, field, value, count};
            if (field->type == PROTOBUF_C_TYPE_MESSAGE) list_places(m, pointer_at(value));
        }
    }
}

static void set_number(struct mutator *m, const struct place *place) {
    ProtobufCType type = place->field->type;
    int64_t integer = any_integer(m);
    if (strstr(place->field->name, "_type") || !strcmp(place->field->name, "version"))
        integer = (int64_t)below(m, CM_NEWEST_OPSET) + 1;
    if (type == PROTOBUF_C_TYPE_FLOAT)
        memcpy(place->value, &(float){(float)any_real(m)}, sizeof(float));
    else if (type == PROTOBUF_C_TYPE_DOUBLE)
        memcpy(place->value, &(double){any_real(m)}, sizeof(double));
    else
        memcpy(place->value, &integer, size_of(place->field));
}

/* Gives a name or some bytes the value of another. */
static void take_another(struct mutator *m, const struct place *place) {
    const struct place *other;
    do other = &m->places[below(m, m->place_count)];
    while (other->field->type != place->field->type);
    memmove(place->value, other->value, size_of(place->field));
}

static void remove_or_repeat(struct mutator *m, const struct place *place) {
    size_t size = size_of(place->field), bytes = *place->count * size;
    char *address = (char *)place->message + place->field->offset, *list = pointer_at(address);
    size_t before = (size_t)(place->value - list);
    char *changed = memcpy(zeroed(m, bytes + size), list, bytes);
    bool removes = below(m, 2);
    if (removes)
        memcpy(changed + before, place->value + size, bytes - before - size);
    else
        memcpy(changed + before + size, place->value, bytes - before);
    *place->count = removes ? *place->count - 1 : *place->count + 1;
    memcpy(address, &changed, sizeof changed);
}

/* ---- Tensors and nodes ---- */

/* Fills it anew to fit its shape, if that is small. */
static void refill(struct mutator *m, cm_tensor_proto *tensor) {
    cm_dtype dtype = cm_dtype_from_onnx(tensor->data_type);
    size_t count = 1, size = cm_dtype_size(dtype);
    for (size_t axis = 0; axis < tensor->n_dims; axis++)
        count = CM_MIN(count * CM_MIN((size_t)tensor->dims[axis], MOST_ELEMENTS), MOST_ELEMENTS);
    if (count == MOST_ELEMENTS || dtype == CM_STRING || cm_dtype_bits(dtype) < 8) return;
    uint8_t *bytes = zeroed(m, count * size);
    if (tensor->raw_data.len)
        memcpy(bytes, tensor->raw_data.data, CM_MIN(count * size, tensor->raw_data.len));
    for (size_t changes = count ? below(m, 3) : 0; changes--;) {
        uint8_t *element = bytes + below(m, count) * size;
        if (cm_dtype_is_float(dtype))
            cm_element_store(dtype, element, any_real(m));
        else
            memcpy(element, &(int64_t){any_integer(m)}, size);
    }
    tensor->has_raw_data = true;
    tensor->raw_data = (ProtobufCBinaryData){count * size, bytes};
}

/* One of those that its operator takes, if that is a number or a list of integers. */
static void add_attribute(struct mutator *m, cm_node_proto *node) {
    const cm_operator *row = cm_find_operator(node, (int64_t)below(m, CM_NEWEST_OPSET) + 1);
    if (!row) row = cm_find_operator(node, CM_NEWEST_OPSET);
    if (!row || !row->attributes || !*row->attributes) return;
    const char *entry = row->attributes + below(m, strlen(row->attributes));
    while (entry > row->attributes && entry[-1] != ' ') entry--;
    int length = (int)strcspn(entry, ":");
    const char *kind = entry[length] ? strchr("ifI", entry[length + 1]) : NULL;
    if (!kind) return;
    cm_attribute_proto *added = zeroed(m, sizeof *added);
    cm_onnx__attribute_proto__init(added);
    added->name = cm_arena_format(m->arena, "%.*s", length, entry);
    added->has_type = added->has_i = added->has_f = true;
    added->type = *kind == 'i'   ? CM_ATTRIBUTE_TYPE(INT)
                  : *kind == 'f' ? CM_ATTRIBUTE_TYPE(FLOAT)
                                 : CM_ATTRIBUTE_TYPE(INTS);
    added->i = any_integer(m);
    added->f = (float)any_real(m);
    added->n_ints = *kind == 'I' ? below(m, 5) : 0;
    added->ints = zeroed(m, added->n_ints * sizeof *added->ints);
    for (size_t i = 0; i < added->n_ints; i++) added->ints[i] = any_integer(m);
    cm_attribute_proto **list = zeroed(m, (node->n_attribute + 1) * sizeof(void *));
    size_t count = 0;
    for (size_t i = 0; i < node->n_attribute; i++)
        if (strcmp(node->attribute[i]->name, added->name) != 0) list[count++] = node->attribute[i];
    list[count++] = added;
    node->attribute = list;
    node->n_attribute = count;
}

static void change_operator(struct mutator *m, cm_node_proto *node) {
    const cm_operator *row = NULL;
    while (!row) row = cm_operator_at(below(m, 1024));
    const char *dot = strrchr(row->name, '.');
    node->op_type = (char *)(dot ? dot + 1 : row->name);
    node->domain = cm_arena_format(m->arena, "%.*s", dot ? (int)(dot - row->name) : 0, row->name);
    node->n_attribute = 0;
}

/* ---- The whole ---- */

/* Most other changes only get a model refused before any operator sees it. */
static bool is_promising(const struct place *place) {
    static const char *const fields[] = {"op_type", "i",        "ints", "f",         "floats",
                                         "dims",    "raw_data", "dim",  "dim_value", "elem_type"};
    for (size_t i = 0; i < CM_COUNT(fields); i++)
        if (!strcmp(place->field->name, fields[i])) return true;
    return false;
}

static void change(struct mutator *m, cm_model_proto *model) {
    m->place_count = 0;
    list_places(m, &model->base);
    if (!m->place_count) return;
    const struct place *place = &m->places[below(m, m->place_count)];
    for (int tries = 0; tries < 6 && !is_promising(place); tries++)
        place = &m->places[below(m, m->place_count)];
    ProtobufCType type = place->field->type;
    const ProtobufCMessageDescriptor *owner = place->message->descriptor;
    if (owner == &cm_onnx__node_proto__descriptor && (!place->count || below(m, 2)))
        (below(m, 4) ? add_attribute : change_operator)(m, (cm_node_proto *)place->message);
    else if (place->count && (type == PROTOBUF_C_TYPE_MESSAGE || !below(m, 4)))
        remove_or_repeat(m, place);
    else if (type == PROTOBUF_C_TYPE_STRING || !strcmp(place->field->name, "s"))
        take_another(m, place);
    else if (type != PROTOBUF_C_TYPE_MESSAGE && type != PROTOBUF_C_TYPE_BYTES)
        set_number(m, place);
    if (owner == &cm_onnx__tensor_proto__descriptor && below(m, 8))
        refill(m, (cm_tensor_proto *)place->message);
}

size_t mutate_model(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    static struct mutator m;
    cm_scope scope = cm_scope_begin();
    m.seed = seed;
    m.arena = cm_arena_new();
    cm_model_proto *model = cm_parse_message((cm_bytes){data, size}, "",
                                             &cm_onnx__model_proto__descriptor, "", m.arena);
    for (size_t changes = model ? 1 + below(&m, 2) : 0; changes--;) change(&m, model);
    size = model ? protobuf_c_message_get_packed_size(&model->base) : 0;
    size = size && size <= capacity ? protobuf_c_message_pack(&model->base, data) : 0;
    cm_scope_end(scope);
    return size;
}
