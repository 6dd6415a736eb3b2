#include "onnx/sparse.h"

#include "onnx/tensor.h"
#include "tensor/narrow.h"

#include <inttypes.h>

/* The most that a dense one could be in a file. */
enum { MOST_BYTES = INT32_MAX };

/* An index is a place among all the elements, or a row with a place along each axis. */
static cm_status locate(const cm_shape *shape, const int64_t index[], int length, int64_t *place) {
    *place = 0;
    for (int axis = 0; axis < length; axis++) {
        int64_t size = (length == shape->rank ? shape->dims[axis] : cm_shape_count(shape)).size;
        if (index[axis] < 0 || index[axis] >= size)
            return cm_raise(CM_ERROR_FORMAT, "the index %" PRId64 " is out of range for %s",
                            index[axis], cm_shape_text(shape).chars);
        *place = *place * size + index[axis];
    }
    return CM_OK;
}

/* The message's elements, all zero or empty. NULL on failure. */
static void *add_zeros(cm_tensor_proto *dense, cm_dtype dtype, int64_t count, cm_arena *arena) {
    size_t size = dtype == CM_STRING ? sizeof *dense->string_data : cm_dtype_size(dtype);
    if (count > MOST_BYTES / (int64_t)size) {
        cm_fail(CM_ERROR_UNSUPPORTED, "a sparse tensor of over 2 GiB is not supported");
        return NULL;
    }
    size_t bytes =
        cm_dtype_bits(dtype) < 8 ? cm_packed_size(dtype, (uint64_t)count) : (size_t)count * size;
    void *elements = cm_arena_allocate(arena, bytes);
    if (!elements) return NULL;
    if (dtype == CM_STRING) {
        dense->n_string_data = (size_t)count;
        dense->string_data = elements;
    } else {
        dense->has_raw_data = true;
        dense->raw_data = (ProtobufCBinaryData){bytes, elements};
    }
    return memset(elements, 0, bytes);
}

static void set_element(uint8_t *elements, size_t place, cm_dtype dtype, const uint8_t *value) {
    size_t size = cm_dtype_size(dtype), bits = (size_t)cm_dtype_bits(dtype);
    if (bits >= 8) {
        memcpy(elements + place * size, value, size);
        return;
    }
    unsigned shift = place * bits % 8, mask = ((1u << bits) - 1) << shift;
    uint8_t *byte = elements + place * bits / 8;
    *byte = (uint8_t)((*byte & ~mask) | ((unsigned)*value << shift & mask));
}

static cm_status spread(const cm_sparse_proto *sparse, const cm_shape *shape,
                        cm_tensor_proto *dense, cm_arena *arena) {
    cm_tensor *values = cm_decode_tensor(sparse->values, arena);
    cm_tensor *indices = sparse->indices ? cm_decode_tensor(sparse->indices, arena)
                                         : cm_tensor_new(CM_I64, CM_SHAPE(0), NULL);
    CM_TRY(cm_scope_status());
    int64_t count = cm_element_count(values);
    bool is_flat = cm_shape_same(&indices->type.shape, &CM_SHAPE(count));
    if (values->type.shape.rank != 1 || indices->type.dtype != CM_I64 ||
        !(is_flat || cm_shape_same(&indices->type.shape, &CM_SHAPE(count, shape->rank))))
        return cm_raise(CM_ERROR_FORMAT, "the indices %s do not fit the values %s",
                        cm_type_text(&indices->type).chars, cm_type_text(&values->type).chars);
    cm_dtype dtype = values->type.dtype;
    uint8_t *elements = add_zeros(dense, dtype, cm_shape_count(shape).size, arena);
    if (!elements) return cm_last_status();
    int length = is_flat ? 1 : shape->rank;
    for (int64_t i = 0, place; i < count; i++) {
        CM_TRY(locate(shape, (const int64_t *)cm_elements(indices) + i * length, length, &place));
        if (dtype == CM_STRING)
            dense->string_data[place] = sparse->values->string_data[i];
        else
            set_element(elements, (size_t)place, dtype,
                        (const uint8_t *)cm_elements(values) + (size_t)i * cm_dtype_size(dtype));
    }
    return CM_OK;
}

static cm_status fill_message(const cm_sparse_proto *sparse, const char *name,
                              cm_tensor_proto *dense, cm_arena *arena) {
    if (!sparse->values) return cm_raise(CM_ERROR_FORMAT, "it has no values");
    CM_TRY(cm_check_rank((int)CM_MIN(sparse->n_dims, INT32_MAX), "its shape"));
    cm_shape shape = {(int)sparse->n_dims};
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = cm_fixed(sparse->dims[axis]);
    CM_TRY(cm_check_type(&(cm_type){CM_U8, shape}, "its shape"));
    cm_onnx__tensor_proto__init(dense);
    dense->name = (char *)name;
    dense->n_dims = sparse->n_dims;
    dense->dims = sparse->dims;
    dense->has_data_type = true;
    dense->data_type = sparse->values->data_type;
    return spread(sparse, &shape, dense, arena);
}

/* NULL on failure. */
static cm_tensor_proto *dense_message(const cm_sparse_proto *sparse, const char *name,
                                      cm_arena *arena) {
    cm_scope scope = cm_scope_begin();
    cm_tensor_proto *dense = cm_arena_allocate(arena, sizeof *dense);
    if (!dense || fill_message(sparse, name, dense, arena))
        cm_explain("the sparse tensor '%s'", name);
    return cm_scope_leave(scope) ? NULL : dense;
}

/* Nodes may share an attribute, so it is replaced and not changed. */
static cm_status make_constant_dense(cm_node_proto *node, cm_arena *arena) {
    if (strcmp(node->op_type, "Constant") != 0 || node->n_attribute != 1 || !node->n_output ||
        !node->attribute[0]->sparse_tensor)
        return CM_OK;
    cm_attribute_proto *value = cm_arena_allocate(arena, sizeof *value);
    if (!value) return CM_ERROR_MEMORY;
    cm_onnx__attribute_proto__init(value);
    value->name = "value";
    value->has_type = true;
    value->type = CM_ATTRIBUTE_TYPE(TENSOR);
    value->t = dense_message(node->attribute[0]->sparse_tensor, node->output[0], arena);
    node->attribute[0] = value;
    return value->t ? CM_OK : cm_last_status();
}

cm_status cm_make_dense(cm_graph_proto *graph, cm_arena *arena) {
    for (size_t n = 0; n < graph->n_node; n++) CM_TRY(make_constant_dense(graph->node[n], arena));
    if (!graph->n_sparse_initializer) return CM_OK;
    size_t count = graph->n_initializer;
    cm_tensor_proto **all =
        cm_arena_allocate(arena, (count + graph->n_sparse_initializer) * sizeof(cm_tensor_proto *));
    if (!all) return CM_ERROR_MEMORY;
    if (count) memcpy(all, graph->initializer, count * sizeof(cm_tensor_proto *));
    for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
        const cm_sparse_proto *sparse = graph->sparse_initializer[i];
        all[count] = dense_message(sparse, sparse->values ? sparse->values->name : "", arena);
        if (!all[count++]) return cm_last_status();
    }
    graph->initializer = all;
    graph->n_initializer = count;
    graph->n_sparse_initializer = 0;
    return CM_OK;
}
