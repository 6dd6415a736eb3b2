/* What the tests export: the op cases, cases that are hard for an exporter, and small networks. */
#ifndef TESTS_ONNX_CASES_H
#define TESTS_ONNX_CASES_H

#include "support/op_cases.h"

/* The op cases, then the others, which have no reference. */
int export_case_count(void);
const op_case *export_case(int index);

bool is_random(const op_case *which);

/* Returns false, leaving no error, if the opset is too old for a scatter. Other failures fail. */
bool export_if_possible(cm_callback *callback, void *context, const char *path,
                        const cm_port inputs[], int opset);

/* An op on inputs cast to a type. As a callback's context, it gives F64. */
typedef struct typed_case {
    op_case shape; /* its name and inputs */
    cm_tensor *(*function)(cm_tensor *a, cm_tensor *b);
    cm_dtype dtype;
} typed_case;

enum { TYPED_CASE_COUNT = 24 * 13 };

/* Returns false for a pairing that Cameo does not compute, or that ONNX cannot express. */
bool typed_case_at(int index, typed_case *which);
cm_tensor *typed_forward(void *which, cm_tensor *const x[]);

/* For F32 [batch, 1, 12, 12] and F32 [batch, 6]. */
cm_module *small_cnn(void);
cm_module *small_mlp(void);

#endif
