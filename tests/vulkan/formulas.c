#include "vulkan/formulas.h"

#include "base/folder.h"
#include "support/references.h"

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

cm_tensor *weighted_gradients(cm_tensor *y, cm_tensor *g, cm_tensor *const inputs[]) {
    return cm_gradients(cm_sum(cm_mul(y, g)), inputs);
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
