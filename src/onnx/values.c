/* Values of any kind to and from files: TensorProto, SequenceProto, OptionalProto and MapProto. */
#include "tensor/values.h"

#include "onnx/tensor.h"
#include "onnx/wire.h"
#include "trace/apply.h"

#include <cameo/ops.h>

static const struct {
    const ProtobufCMessageDescriptor *descriptor;
    const char *name;
    int number; /* for the elem_type of a message around it */
} messages[] = {
    [CM_VALUE_TENSOR] = {&cm_onnx__tensor_proto__descriptor, "a TensorProto", 1},
    [CM_VALUE_SEQUENCE] = {&cm_onnx__sequence_proto__descriptor, "a SequenceProto", 3},
    [CM_VALUE_OPTIONAL] = {&cm_onnx__optional_proto__descriptor, "an OptionalProto", 5},
    [CM_VALUE_MAP] = {&cm_onnx__map_proto__descriptor, "a MapProto", 4},
};

/* A sequence or an optional has a field for each kind of item. */
struct field {
    void *items; /* the address of the list, or of the one pointer */
    size_t *count;
};

static struct field sequence_field(cm_sequence_proto *proto, cm_value_kind kind) {
    return (struct field[]){
        [CM_VALUE_TENSOR] = {&proto->tensor_values, &proto->n_tensor_values},
        [CM_VALUE_SEQUENCE] = {&proto->sequence_values, &proto->n_sequence_values},
        [CM_VALUE_OPTIONAL] = {&proto->optional_values, &proto->n_optional_values},
        [CM_VALUE_MAP] = {&proto->map_values, &proto->n_map_values},
    }[kind];
}

static void *optional_field(cm_optional_proto *proto, cm_value_kind kind) {
    return (void *[]){
        [CM_VALUE_TENSOR] = &proto->tensor_value,
        [CM_VALUE_SEQUENCE] = &proto->sequence_value,
        [CM_VALUE_OPTIONAL] = &proto->optional_value,
        [CM_VALUE_MAP] = &proto->map_value,
    }[kind];
}

/* ---- Reading. The recursion is as deep as the file's nesting, which is bounded. ---- */

static cm_tensor *decode(void *message, cm_value_kind kind, const cm_arena *arena);

static cm_tensor *decode_sequence(cm_sequence_proto *proto, const cm_arena *arena) {
    size_t count = 0;
    for (cm_value_kind kind = 0; kind < CM_COUNT(messages); kind++)
        count += *sequence_field(proto, kind).count;
    cm_tensor **items = cm_temporary(count + 1, sizeof(cm_tensor *)), **next = items;
    if (!items) return cm_failure();
    for (cm_value_kind kind = 0; kind < CM_COUNT(messages); kind++) {
        struct field field = sequence_field(proto, kind);
        void **list;
        memcpy(&list, field.items, sizeof list);
        for (size_t i = 0; i < *field.count; i++)
            CM_REQUIRE(cm_status_of(*next++ = decode(list[i], kind, arena)));
    }
    return cm_sequence_list(items);
}

static cm_tensor *decode_optional(cm_optional_proto *proto, const cm_arena *arena) {
    for (cm_value_kind kind = 0; kind < CM_COUNT(messages); kind++) {
        void *item;
        memcpy(&item, optional_field(proto, kind), sizeof item);
        if (item) return cm_optional(decode(item, kind, arena));
    }
    return cm_optional(NULL);
}

static cm_tensor *decode_map(cm_map_proto *proto, const cm_arena *arena) {
    cm_dtype dtype;
    CM_REQUIRE(cm_require_dtype(proto->key_type, &dtype));
    cm_tensor *keys =
        dtype == CM_STRING
            ? cm_decode_strings(CM_SHAPE(proto->n_string_keys), proto->string_keys)
            : cm_cast(cm_tensor_new(CM_I64, CM_SHAPE(proto->n_keys), proto->keys), dtype);
    cm_tensor *values =
        proto->values ? decode(proto->values, CM_VALUE_SEQUENCE, arena) : cm_sequence_list(NULL);
    CM_REQUIRE(cm_scope_status());
    cm_tensor *const *items = cm_holder_of(values)->items;
    bool are_scalars = *items;
    for (cm_tensor *const *item = items; *item; item++)
        are_scalars &= !cm_holder_of(*item) && !(*item)->type.shape.rank;
    return cm_map_from(keys, are_scalars ? cm_stack(items, 0) : values);
}

static cm_tensor *decode(void *message, cm_value_kind kind, const cm_arena *arena) {
    if (kind == CM_VALUE_TENSOR) return cm_decode_tensor(message, arena);
    if (((ProtobufCMessage *)message)->n_unknown_fields)
        return cm_fail(CM_ERROR_FORMAT, "it is not %s of dense values", messages[kind].name);
    if (kind == CM_VALUE_SEQUENCE) return decode_sequence(message, arena);
    return kind == CM_VALUE_MAP ? decode_map(message, arena) : decode_optional(message, arena);
}

cm_tensor *cm_read_value_proto(const char *path, cm_value_kind kind) {
    if ((unsigned)kind >= CM_COUNT(messages))
        return cm_fail(CM_ERROR_ARGUMENT, "%s: %d is no kind of value", __func__, kind);
    if (kind == CM_VALUE_TENSOR) return cm_read_tensor_proto(path);
    cm_scope scope = cm_scope_begin();
    cm_arena *arena = cm_arena_new();
    void *message =
        arena ? cm_read_message(path, messages[kind].descriptor, messages[kind].name, arena) : NULL;
    cm_tensor *value = message ? decode(message, kind, arena) : NULL;
    if (cm_status_of(value)) cm_explain("cannot read the value in '%s'", path);
    return cm_scope_return(scope, value);
}

/* ---- Writing. The messages last as long as the current scope, which fails if they are not whole.
 */

static void *encode(cm_tensor *value, const char *name);

static void fill_sequence(cm_sequence_proto *proto, cm_tensor *const items[], size_t count) {
    cm_value_kind kind = count ? cm_kind_of(items[0]) : CM_VALUE_TENSOR;
    void **list = cm_temporary(count, sizeof *list);
    for (size_t i = 0; list && i < count; i++) list[i] = encode(items[i], NULL);
    struct field field = sequence_field(proto, kind);
    memcpy(field.items, &list, sizeof list);
    *field.count = count;
    proto->has_elem_type = true;
    proto->elem_type = messages[kind].number;
}

static void fill_optional(cm_optional_proto *proto, cm_tensor *value) {
    proto->has_elem_type = true;
    if (!value) return;
    void *item = encode(value, NULL);
    memcpy(optional_field(proto, cm_kind_of(value)), &item, sizeof item);
    proto->elem_type = messages[cm_kind_of(value)].number;
}

static void fill_map(cm_map_proto *proto, cm_tensor *keys, cm_tensor *values) {
    size_t count = (size_t)cm_element_count(keys);
    proto->has_key_type = true;
    proto->key_type = (int32_t)keys->type.dtype;
    if (keys->type.dtype == CM_STRING) {
        proto->n_string_keys = count;
        proto->string_keys = cm_encode_strings(keys);
    } else {
        proto->n_keys = count;
        proto->keys = (int64_t *)cm_data(cm_cast(keys, CM_I64));
    }
    cm_tensor **items = cm_holder_of(values) ? NULL : cm_temporary(count + 1, sizeof(cm_tensor *));
    for (size_t i = 0; items && i < count; i++) items[i] = cm_select(values, 0, (int64_t)i);
    proto->values = encode(items ? cm_sequence_list(items) : values, NULL);
}

static void *encode(cm_tensor *value, const char *name) {
    const cm_holder *holder = cm_holder_of(value);
    if (!holder) {
        cm_encoded_tensor *encoded = cm_temporary(1, sizeof *encoded);
        value = cm_on_host(value, "cm_write_value_proto");
        if (encoded && !cm_status_of(value)) cm_encode_tensor(value, name, encoded);
        return encoded;
    }
    const ProtobufCMessageDescriptor *descriptor = messages[holder->kind].descriptor;
    char *message = cm_temporary(1, descriptor->sizeof_message);
    if (!message) return NULL;
    protobuf_c_message_init(descriptor, message);
    if (name)
        memcpy(message +
                   protobuf_c_message_descriptor_get_field_by_name(descriptor, "name")->offset,
               &name, sizeof name);
    if (holder->kind == CM_VALUE_SEQUENCE)
        fill_sequence((void *)message, holder->items, holder->count);
    else if (holder->kind == CM_VALUE_OPTIONAL)
        fill_optional((void *)message, holder->items[0]);
    else
        fill_map((void *)message, holder->items[0], holder->items[1]);
    return message;
}

cm_status cm_write_value_proto(const char *path, cm_tensor *value, const char *name) {
    cm_scope scope = cm_scope_begin();
    const ProtobufCMessage *message = encode(value, name);
    if (!cm_scope_status()) cm_write_message(path, message);
    return cm_scope_leave(scope);
}
