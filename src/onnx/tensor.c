#include "onnx/tensor.h"

#include "onnx/wire.h"
#include "tensor/narrow.h"
#include "tensor/strings.h"
#include "trace/apply.h"

#include <cameo/onnx.h>

#include <inttypes.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "raw data is used as it lies in the file");

cm_dtype cm_dtype_from_onnx(int64_t number) {
    bool known = number > 0 && number < CM_DTYPE_LIMIT && cm_dtype_size((cm_dtype)number);
    return known ? (cm_dtype)number : CM_NO_DTYPE;
}

cm_status cm_require_dtype(int64_t number, cm_dtype *dtype) {
    static const char *const lacking[] = {
        [14] = "COMPLEX64",
        [15] = "COMPLEX128",
    };
    *dtype = cm_dtype_from_onnx(number);
    if (*dtype) return CM_OK;
    if (number > 0 && number < (int64_t)CM_COUNT(lacking))
        return cm_raise(CM_ERROR_UNSUPPORTED, "the type %s is not supported", lacking[number]);
    return cm_raise(CM_ERROR_FORMAT, "%" PRId64 " is not an element type", number);
}

static const char *lacking_feature(const cm_tensor_proto *proto) {
    if (proto->data_location != CM_ONNX__TENSOR_PROTO__DATA_LOCATION__DEFAULT)
        return "external data outside a model";
    if (proto->segment) return "a tensor in segments";
    return proto->n_dims > CM_MAX_RANK ? "a tensor of more than 8 axes" : NULL;
}

bool cm_can_decode_tensor(const cm_tensor_proto *proto) {
    return cm_dtype_from_onnx(proto->data_type) && !lacking_feature(proto);
}

/* Where the elements are. A typed field holds a narrower type in the low bytes of each item. */
struct source {
    const void *items;
    size_t bytes, item_size;
};

#define TYPED_FIELD(name)                                                       \
    (struct source) {                                                           \
        proto->name, proto->n_##name * sizeof *proto->name, sizeof *proto->name \
    }

static struct source source_of(const cm_tensor_proto *proto, cm_dtype dtype) {
    if (dtype == CM_STRING) return TYPED_FIELD(string_data);
    if (proto->raw_data.len)
        return (struct source){proto->raw_data.data, proto->raw_data.len, cm_dtype_size(dtype)};
    if (dtype == CM_F32) return TYPED_FIELD(float_data);
    if (dtype == CM_F64) return TYPED_FIELD(double_data);
    if (dtype == CM_I64) return TYPED_FIELD(int64_data);
    if (dtype == CM_U32 || dtype == CM_U64) return TYPED_FIELD(uint64_data);
    return TYPED_FIELD(int32_data);
}

static cm_tensor *copy_elements(const cm_type *type, struct source source) {
    cm_tensor *x = cm_tensor_blank(type, "a TensorProto");
    if (cm_status_of(x)) return x;
    size_t size = cm_dtype_size(type->dtype);
    const uint8_t *from = source.items;
    uint8_t *to = cm_elements(x);
    if (cm_dtype_bits(type->dtype) < 8) {
        cm_narrow_unpack(type->dtype, to, from, source.item_size, x->storage->bytes);
        return x;
    }
    for (size_t at = 0; at < source.bytes; at += source.item_size, to += size) {
        memcpy(to, from + at, size);
        if (type->dtype == CM_BOOL) *to = memcmp(from + at, "\0\0\0", source.item_size) != 0;
    }
    return x;
}

cm_tensor *cm_decode_strings(cm_shape shape, const ProtobufCBinaryData items[]) {
    cm_scope scope = cm_scope_begin();
    size_t count = (size_t)cm_shape_count(&shape).size;
    cm_string *strings = cm_temporary(count, sizeof *strings);
    for (size_t i = 0; strings && i < count; i++)
        strings[i] = (cm_string){(const char *)items[i].data, items[i].len};
    return cm_scope_return(scope, strings ? cm_strings_new(shape, strings) : NULL);
}

ProtobufCBinaryData *cm_encode_strings(const cm_tensor *x) {
    size_t count = (size_t)cm_layout_count(&x->layout);
    ProtobufCBinaryData *items = cm_temporary(count, sizeof *items);
    for (size_t i = 0; items && i < count; i++)
        items[i] =
            (ProtobufCBinaryData){strlen(cm_strings_of(x)[i]), (uint8_t *)cm_strings_of(x)[i]};
    return items;
}

cm_tensor *cm_decode_tensor(const cm_tensor_proto *proto, const cm_arena *arena) {
    cm_type type = {0};
    CM_REQUIRE(cm_require_dtype(proto->data_type, &type.dtype));
    if (lacking_feature(proto))
        return cm_fail(CM_ERROR_UNSUPPORTED, "%s is not supported", lacking_feature(proto));

    struct source source = source_of(proto, type.dtype);
    int64_t bytes = (int64_t)source.item_size;
    bool possible = true, empty = false;
    for (size_t axis = 0; axis < proto->n_dims; axis++) {
        int64_t size = proto->dims[axis];
        type.shape.dims[type.shape.rank++] = cm_fixed(size);
        possible &= size >= 0 && !__builtin_mul_overflow(bytes, CM_MAX(size, 1), &bytes);
        empty |= !size;
    }
    if (!possible)
        return cm_fail(CM_ERROR_FORMAT, "no tensor has the shape %s",
                       cm_shape_text(&type.shape).chars);
    if (empty) bytes = 0;
    bool packed = cm_dtype_bits(type.dtype) < 8;
    if (packed)
        bytes = (int64_t)(cm_packed_size(type.dtype, (uint64_t)bytes / source.item_size) *
                          source.item_size);
    if (type.dtype == CM_STRING)
        return (uint64_t)bytes == source.bytes
                   ? cm_decode_strings(type.shape, proto->string_data)
                   : cm_fail(CM_ERROR_FORMAT, "%s has %zu strings", cm_type_text(&type).chars,
                             proto->n_string_data);
    if ((uint64_t)bytes != source.bytes)
        return cm_fail(CM_ERROR_FORMAT, "%s needs %" PRId64 " bytes of data, but there are %zu",
                       cm_type_text(&type).chars, bytes, source.bytes);

    cm_storage *storage = cm_arena_storage(arena, source.items);
    if (!storage || packed || type.dtype == CM_BOOL ||
        source.item_size != cm_dtype_size(type.dtype))
        return copy_elements(&type, source);
    cm_layout layout;
    cm_layout_of(&type, &layout);
    return cm_tensor_over(storage, &layout);
}

cm_status cm_encode_tensor(const cm_tensor *x, const char *name, cm_encoded_tensor *encoded) {
    cm_tensor_proto *proto = &encoded->proto;
    cm_onnx__tensor_proto__init(proto);
    memcpy(encoded->sizes, x->layout.sizes, sizeof encoded->sizes);
    if (name) proto->name = (char *)name;
    proto->n_dims = (size_t)x->layout.rank;
    proto->dims = encoded->sizes;
    proto->has_data_type = proto->has_raw_data = true;
    proto->data_type = (int32_t)x->type.dtype;
    proto->raw_data = (ProtobufCBinaryData){cm_layout_bytes(&x->layout), cm_elements(x)};
    if (x->type.dtype == CM_STRING) {
        proto->has_raw_data = false;
        proto->raw_data.len = 0;
        proto->n_string_data = (size_t)cm_layout_count(&x->layout);
        proto->string_data = cm_encode_strings(x);
        return proto->string_data ? CM_OK : CM_ERROR_MEMORY;
    }
    if (cm_dtype_bits(x->type.dtype) >= 8) return CM_OK;
    size_t count = proto->raw_data.len, bytes = cm_packed_size(x->type.dtype, count);
    proto->raw_data = (ProtobufCBinaryData){bytes, cm_temporary(bytes, 1)};
    if (!proto->raw_data.data) return CM_ERROR_MEMORY;
    cm_narrow_pack(x->type.dtype, proto->raw_data.data, cm_elements(x), count);
    return CM_OK;
}

/* ---- Files ---- */

cm_tensor *cm_read_tensor_proto(const char *path) {
    cm_scope scope = cm_scope_begin();
    cm_arena *arena = cm_arena_new();
    const cm_tensor_proto *proto =
        arena ? cm_read_message(path, &cm_onnx__tensor_proto__descriptor, "a TensorProto", arena)
              : NULL;
    cm_tensor *x = proto ? cm_decode_tensor(proto, arena) : NULL;
    if (cm_status_of(x)) cm_explain("cannot read the tensor in '%s'", path);
    return cm_scope_return(scope, x);
}

cm_status cm_write_tensor_proto(const char *path, cm_tensor *x, const char *name) {
    cm_scope scope = cm_scope_begin();
    x = cm_on_host(x, __func__);
    if (!cm_status_of(x)) {
        cm_encoded_tensor encoded;
        if (!cm_encode_tensor(x, name, &encoded)) cm_write_message(path, &encoded.proto.base);
    }
    return cm_scope_leave(scope);
}
