/* Strings in the operators that also take numbers. */
#ifndef CM_ONNX_IMPORT_STRINGS_H
#define CM_ONNX_IMPORT_STRINGS_H

#include "onnx/import/operators.h"

/* The node's result if it has strings that its row's lowering cannot take as they are, or NULL. */
cm_tensor *cm_lower_with_strings(const cm_operator *row, const cm_onnx_node *node,
                                 cm_tensor *const x[]);

/* Numbers as text, and text as I64, U64 or F64, whichever suits `dtype`. */
cm_tensor *cm_numbers_to_strings(cm_tensor *x);
cm_tensor *cm_strings_to_numbers(cm_tensor *x, cm_dtype dtype);

/* The elements of an input, which last as long as the current scope. NULL on failure. */
const char *const *cm_read_strings(cm_tensor *x, size_t *count);

#endif
