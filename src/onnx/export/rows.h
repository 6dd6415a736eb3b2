/* How each op is written as ONNX. An op without a row is written as its body. */
#ifndef CM_ONNX_EXPORT_ROWS_H
#define CM_ONNX_EXPORT_ROWS_H

#include "onnx/export/builder.h"
#include "trace/apply.h"

enum { CM_OLDEST_EXPORT_OPSET = 13 };

/* One op to write, with the names of its inputs. */
typedef struct cm_export_task {
    const char *op_type; /* the row's */
    const cm_request *request;
    const char *const *inputs;
} cm_export_task;

/* Returns the name of the result. */
typedef const char *cm_export_writer(cm_builder *builder, const cm_export_task *task);

/* For a use of the op that its writer cannot express: the same result from other uses of ops. NULL
 * for the rest. */
typedef cm_tensor *cm_export_fallback(const cm_request *request, int opset);

typedef struct cm_export_row {
    const cm_op *op;
    const char *op_type;
    uint32_t dtypes; /* that the operator takes, a bit each; others are computed in a wider one */
    cm_export_writer *write;
    cm_export_fallback *fallback;
    int lowest_opset;
} cm_export_row;

/* NULL if there is none. */
const cm_export_row *cm_find_export_row(const cm_op *op);

/* control.c: for an op that has an owner. */
const cm_export_row *cm_find_control_row(const cm_op *op);

/* layers.c: it ends in a NULL op. */
extern const cm_export_row cm_layer_rows[];

/* views.c */
cm_export_writer cm_write_reshape, cm_write_expand, cm_write_permute, cm_write_slice, cm_write_pad;
cm_export_fallback cm_reshape_fallback, cm_slice_fallback;

/* tensors.c */
cm_export_writer cm_write_clamp, cm_write_fmod, cm_write_argsort, cm_write_cumsum, cm_write_tile,
    cm_write_pad_edges, cm_write_triangle;
cm_export_fallback cm_pad_edges_fallback, cm_triangle_fallback;

/* windows.c */
cm_export_writer cm_write_conv, cm_write_conv_transpose, cm_write_pool, cm_write_pool_indices;
cm_export_fallback cm_conv_transpose_fallback, cm_pool_fallback;
cm_export_writer cm_write_average_pool;
cm_export_fallback cm_average_pool_fallback;

#endif
