/* Exporting from tensors that are on a device. */
#include "vulkan/harness.h"

#include <string.h>

/* The gradient of the sum of w x^2, where w is a weight times a constant. */
static cm_tensor *slope(void *context, cm_tensor *const inputs[]) {
    cm_tensor *const *factors = context, *x = cm_watch(inputs[0]);
    return cm_gradient(cm_mul(cm_mul(x, x), cm_mul(factors[0], factors[1])), x);
}

static cm_exported_bytes export_from(cm_device *device) {
    cm_tensor *one = cm_to(FLOATS(1), device);
    cm_exported_bytes file;
    cm_export_function(slope, ((cm_tensor *[]){cm_parameter(one), one}), NULL,
                       CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE(1))), .to_memory = &file,
                       .verify = &(cm_verification){0}, .examples = CM_TENSORS(one));
    assert_ok();
    return file;
}

TEST(a_gradient_exports_alike_from_the_cpu_and_a_device) {
    cm_exported_bytes from_cpu = export_from(cm_cpu()),
                      file = export_from(open_vulkan(AS_SOFTWARE));
    ck_assert(file.size == from_cpu.size && !memcmp(file.data, from_cpu.data, file.size));
    cm_module *model = cm_model_module(cm_model_open_memory(file.data, file.size));
    assert_equal(cm_forward(model, FLOATS(3)), FLOATS(6));
}
