/* The discrete Fourier transform, as matrix products. */
#ifndef CM_ONNX_IMPORT_FOURIER_H
#define CM_ONNX_IMPORT_FOURIER_H

#include "trace/apply.h"

/* Of each row of x (rows, 2, n), F32 or F64: its real parts, then its imaginary ones. The length is
 * fixed and positive, and the work for a row grows as n log n. */
cm_tensor *cm_fourier(cm_tensor *x, bool inverse);

#endif
