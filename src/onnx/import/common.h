/* Steps that the lowerings of several families share. */
#ifndef CM_ONNX_IMPORT_COMMON_H
#define CM_ONNX_IMPORT_COMMON_H

#include "onnx/import/operators.h"
#include "ops/elementwise.h"
#include "ops/view.h"

/* Two rows. Before opset 6 a node may say which inputs can be overwritten, which is only a hint. */
#define CM_ROWS_SINCE_1(name, last, inputs, attributes, ...)              \
    {name, 1, 5, inputs, "consumed_inputs:I " attributes, __VA_ARGS__}, { \
        name, 6, last, inputs, attributes, __VA_ARGS__                    \
    }

/* ---- Reading a node ---- */

/* An attribute of one integer or of `count`, each from `lowest` to INT32_MAX. If it is absent,
 * `values` stay as they are. */
cm_status cm_read_integers(const cm_onnx_node *node, const char *name, int count, int64_t lowest,
                           int64_t values[]);

/* The only element of an input, which may be NULL to leave `*value` as it is. */
cm_status cm_read_size(const cm_onnx_node *node, const char *role, cm_tensor *input, cm_dim *value);

/* `x` if it can have that shape, and else an error that names it as `role`. */
cm_tensor *cm_shaped(cm_tensor *x, cm_shape shape, const char *role);

/* The floats to compute with: F32 if that holds every value of the type, or else F64. */
cm_dtype cm_working_float(cm_dtype dtype);

/* ---- Positions, all I64 ---- */

/* 0 to size - 1 along an axis of a tensor of that rank, on the device of `beside`. */
cm_tensor *cm_count_along(cm_dim size, int axis, int rank, cm_tensor *beside);

/* Each index from 0 to size - 1. One that is out of range fails when it is computed, and a negative
 * one does unless it may count `from_end`. */
cm_tensor *cm_checked_places(cm_tensor *index, cm_dim size, bool from_end);

/* The nearest place from 0 to size - 1, and whether that is the place itself. */
cm_tensor *cm_nearest_inside(cm_tensor *places, cm_dim size);
cm_tensor *cm_is_inside(cm_tensor *places, cm_dim size);

/* Where a place falls when an axis is mirrored again and again about its first and last elements,
 * or about their outer edges. */
cm_tensor *cm_mirrored(cm_tensor *places, cm_dim size, bool about_edges);

/* ---- Running results ---- */

/* Each element combined with all before it along an axis; or, given `keys` that broadcast to x and
 * are sorted along it, with those that have its key. The steps are as many as the size has bits. */
cm_tensor *cm_running(cm_scalar_function function, cm_tensor *x, int axis, cm_tensor *keys);

#endif
