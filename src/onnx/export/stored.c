#include "onnx/export/stored.h"

#include "ops/assemble.h"
#include "ops/stored.h"

enum { FIRST_BLOCKED_OPSET = 21 };

/* How Q8 lies in the file:
 *   one block to a row   values in the weight's shape, with a scale for each row
 *   blocked              values (rows, length), with scales (rows, blocks)
 *   otherwise            each block as a row of its own, short ones filled up with zeros */
struct arrangement {
    int64_t rows, length, padded;
    bool blocked;
    cm_shape values, scales;
};

static struct arrangement arrange(const cm_request *request, int opset) {
    const cm_shape *shape = &request->inputs[0]->type.shape;
    int64_t block = ((const cm_packing *)request->attributes)->block;
    int64_t rows = shape->dims[0].size, length = cm_shape_product(shape, 1, shape->rank).size;
    int64_t blocks = cm_ceil_div(length, block);
    if (blocks == 1)
        return (struct arrangement){rows, length, length, false, *shape, CM_SHAPE(rows)};
    if (opset >= FIRST_BLOCKED_OPSET)
        return (struct arrangement){
            rows, length, length, true, CM_SHAPE(rows, length), CM_SHAPE(rows, blocks)};
    return (struct arrangement){rows,
                                length,
                                blocks * block,
                                false,
                                CM_SHAPE(rows * blocks, block),
                                CM_SHAPE(rows * blocks)};
}

void cm_arrange_q8(cm_graph_writer *writer, const cm_request *request) {
    if (cm_map_get(&writer->names, request->inputs[0]->id)) return;
    cm_weight *values = cm_map_get(&writer->weights, request->inputs[0]->id);
    cm_weight *scales = cm_map_get(&writer->weights, request->inputs[1]->id);
    struct arrangement a = arrange(request, writer->builder->opset);
    if (a.padded > a.length)
        values->value = cm_pad_axis(cm_flatten(cm_on_host(values->value, "cm_export"), 1), 1,
                                    cm_fixed(0), cm_fixed(a.padded - a.length));
    values->value = cm_reshape(values->value, a.values);
    scales->value = cm_reshape(scales->value, a.scales);
}

/* Only a variable's parts can be arranged, and nothing computes those. */
cm_tensor *cm_dequantize_fallback(const cm_request *request, int opset) {
    (void)opset;
    const cm_tensor *values = request->inputs[0];
    bool is_empty = cm_dim_is(cm_shape_count(&values->type.shape), 0);
    return values->trace && !values->node && !is_empty ? NULL : cm_decompose(request);
}

/* The op's result if it has that shape, which only the last step does. */
static const char *step(cm_builder *builder, const char *op_type, const char *const inputs[],
                        cm_shape shape, const cm_shape *result) {
    if (cm_shape_same(&shape, result)) return cm_emit(builder, op_type, inputs);
    return cm_emit_step(builder, op_type, inputs, (cm_type){CM_F32, shape});
}

static const char *reshape(cm_builder *builder, const char *x, cm_shape shape,
                           const cm_shape *result) {
    int64_t sizes[CM_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++) sizes[axis] = shape.dims[axis].size;
    return step(builder, "Reshape", CM_NAMES(x, cm_emit_vector(builder, sizes, shape.rank)), shape,
                result);
}

const char *cm_write_dequantize(cm_builder *builder, const cm_export_task *task) {
    const cm_shape *result = &task->request->inputs[0]->type.shape;
    int64_t block = ((const cm_packing *)task->request->attributes)->block;
    struct arrangement a = arrange(task->request, builder->opset);
    cm_shape shape = a.values;
    const char *x = step(builder, task->op_type, task->inputs, shape, result);
    cm_emit_integer(builder, "axis", a.blocked);
    if (a.blocked) cm_emit_integer(builder, "block_size", block);
    if (a.padded > a.length) {
        x = reshape(builder, x, CM_SHAPE(a.rows, a.padded), result);
        const char *start = cm_emit_vector(builder, &(int64_t){0}, 1);
        const char *stop = cm_emit_vector(builder, &a.length, 1);
        const char *axis = cm_emit_vector(builder, &(int64_t){1}, 1);
        shape = CM_SHAPE(a.rows, a.length);
        x = step(builder, "Slice", CM_NAMES(x, start, stop, axis), shape, result);
    }
    return cm_shape_same(&shape, result) ? x : reshape(builder, x, *result, result);
}
