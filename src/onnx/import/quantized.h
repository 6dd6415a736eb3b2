/* What the quantised operators share. Scales and zero points broadcast against their tensor, and a
 * zero point may be NULL. */
#ifndef CM_ONNX_IMPORT_QUANTIZED_H
#define CM_ONNX_IMPORT_QUANTIZED_H

#include "onnx/import/operators.h"

/* (x - zero) * scale in F32, where the scale may be NULL too. */
cm_tensor *cm_dequantized(cm_tensor *x, cm_tensor *scale, cm_tensor *zero);

/* round(steps) + zero, saturated to an integer type. */
cm_tensor *cm_from_steps(cm_tensor *steps, cm_tensor *zero, cm_dtype dtype);

/* The scale or zero point of a whole tensor, with no axes. NULL stays NULL. */
cm_tensor *cm_per_tensor(cm_tensor *x);

/* DynamicQuantizeLinear: a tuple of U8 values, their scale and their zero point. */
cm_tensor *cm_quantized_to_range(cm_tensor *x);

#endif
