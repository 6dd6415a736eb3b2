#include "vulkan/formulas.h"

#include "base/folder.h"
#include "support/references.h"
#include "trace/node.h"

double *doubles(int64_t count) {
    return memset(cm_temporary((size_t)count + 1, sizeof(double)), 0,
                  (size_t)count * sizeof(double));
}

const double *values_of(cm_tensor *x) {
    return array_of(cm_to(x, cm_cpu())).values;
}

cm_tensor *placed(cm_device *vulkan, cm_dtype dtype, cm_shape shape, int64_t skipped) {
    cm_tensor *all = cm_cast(noise(CM_SHAPE(cm_shape_count(&shape).size + skipped)), dtype);
    return cm_reshape(cm_slice(cm_to(all, vulkan), 0, skipped, CM_END), shape);
}

cm_tensor *pulled_back(cm_tensor *y, cm_tensor *g, int count) {
    assert_ok();
    const cm_request *request = &y->node->request;
    cm_tensor *results[CM_FEW_INPUTS] = {NULL};
    bool needs[CM_FEW_INPUTS];
    for (int i = 0; i < CM_FEW_INPUTS; i++) needs[i] = i < count;
    request->op->gradient(&(cm_pullback){request->op, request->attributes, request->inputs,
                                         request->input_count, &y, &g, needs, results});
    return count > 1 ? cm_tuple_list(results) : results[0];
}

void check_within(const char *label, cm_tensor *actual, const double expected[], double tolerance) {
    assert_ok();
    label = cm_format("%s, %s", label, cm_type_text(&actual->type).chars);
    assert_close_in(label, cm_cast(cm_to(actual, cm_cpu()), CM_F64),
                    cm_tensor_new(CM_F64, cm_shape_of(actual), expected), tolerance);
}

void check_formula(const char *label, cm_tensor *actual, const double expected[]) {
    check_within(label, actual, expected, cm_dtype_of(actual) == CM_F16 ? 5e-4 : 1e-5);
}
