#include "onnx/sparse.h"

#include "onnx/tensor.h"
#include "onnx/wire.h"
#include "tensor/strings.h"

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

static cm_tensor *spread(const cm_shape *shape, cm_tensor *values, cm_tensor *indices) {
    int64_t count = cm_element_count(values), total = cm_shape_count(shape).size;
    bool is_flat = cm_shape_same(&indices->type.shape, &CM_SHAPE(count));
    if (values->type.shape.rank != 1 || indices->type.dtype != CM_I64 ||
        !(is_flat || cm_shape_same(&indices->type.shape, &CM_SHAPE(count, shape->rank))))
        return cm_fail(CM_ERROR_FORMAT, "the indices %s do not fit the values %s",
                       cm_type_text(&indices->type).chars, cm_type_text(&values->type).chars);
    cm_dtype dtype = values->type.dtype;
    size_t size = cm_dtype_size(dtype);
    if (total > MOST_BYTES / (int64_t)size)
        return cm_fail(CM_ERROR_UNSUPPORTED, "a sparse tensor of over 2 GiB is not supported");
    void *dense = cm_temporary((size_t)total, size);
    if (!dense) return cm_failure();
    for (int64_t i = 0; dtype == CM_STRING && i < total; i++) ((const char **)dense)[i] = "";
    int length = is_flat ? 1 : shape->rank;
    for (int64_t i = 0, place; i < count; i++) {
        CM_REQUIRE(
            locate(shape, (const int64_t *)cm_elements(indices) + i * length, length, &place));
        memcpy((char *)dense + (size_t)place * size, (char *)cm_elements(values) + (size_t)i * size,
               size);
    }
    return cm_tensor_new(dtype, *shape, dense);
}

static cm_tensor *decode(const cm_sparse_proto *proto, const cm_arena *arena) {
    if (!proto->values) return cm_fail(CM_ERROR_FORMAT, "it has no values");
    CM_REQUIRE(cm_check_rank((int)CM_MIN(proto->n_dims, INT32_MAX), "its shape"));
    cm_shape shape = {(int)proto->n_dims};
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = cm_fixed(proto->dims[axis]);
    cm_check_type(&(cm_type){CM_U8, shape}, "its shape");
    cm_tensor *values = cm_decode_tensor(proto->values, arena);
    cm_tensor *indices = proto->indices ? cm_decode_tensor(proto->indices, arena)
                                        : cm_tensor_new(CM_I64, CM_SHAPE(0), NULL);
    return cm_scope_status() ? cm_failure() : spread(&shape, values, indices);
}

/* Packing the message and parsing it again leaves all of it in the arena. NULL on failure. */
static cm_tensor_proto *dense_message(const cm_sparse_proto *proto, const char *name,
                                      cm_arena *arena) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *x = decode(proto, arena);
    cm_encoded_tensor encoded;
    const cm_storage *bytes = cm_status_of(x) || cm_encode_tensor(x, name, &encoded)
                                  ? NULL
                                  : cm_pack_message(&encoded.proto.base);
    void *message = bytes ? cm_parse_message((cm_bytes){bytes->memory, bytes->bytes}, name,
                                             encoded.proto.base.descriptor, "a tensor", arena)
                          : NULL;
    if (!message) cm_explain("the sparse tensor '%s'", name);
    return cm_scope_leave(scope) ? NULL : message;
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
