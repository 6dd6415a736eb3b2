/* Weights in small storage, which a device expands where it uses them. */
#include "vulkan/harness.h"

static const cm_dtype storages[] = {CM_Q8, CM_F16, CM_BF16};

static cm_module *new_net(void) {
    cm_seed(4);
    return cm_nn_sequential(cm_nn_embedding(9, 37), cm_nn_conv1d(3, 4, 3), cm_nn_flatten(),
                            cm_nn_linear(140, 5));
}

static cm_tensor *output_and_gradient(void *net, cm_tensor *const inputs[]) {
    cm_tensor *y = cm_forward(net, inputs[0]);
    return cm_concat(CM_TENSORS(cm_flatten(y, 0), cm_gradient(cm_sin(y), cm_member(net, "1.bias"))),
                     0);
}

/* Converted and then moved, and the other way round. */
TEST_EACH(a_converted_model_runs_on_a_device, 2 * COUNT(storages)) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_dtype storage = storages[_i / 2];
    cm_module *on_cpu = new_net(), *net = _i % 2 ? cm_module_to(new_net(), vulkan) : new_net();
    cm_convert_weights(on_cpu, storage);
    cm_convert_weights(net, storage);
    if (_i % 2 == 0) cm_module_to(net, vulkan);
    ck_assert_ptr_eq(cm_device_of(cm_member(net, "3.weight")), vulkan);
    ck_assert_int_eq(cm_stored_as(cm_member(net, "3.weight")), storage);

    cm_tensor *const *inputs = CM_TENSORS(indices(CM_SHAPE(2, 3), 9));
    cm_tensor *expected = output_and_gradient(on_cpu, inputs);
    cm_function *compiled = cm_compile(output_and_gradient, net, .no_fallback = true);
    check_agreement(vulkan, output_and_gradient(net, all_to(inputs, vulkan)), expected, 1e-5,
                    "eager", __FILE__, __LINE__);
    check_agreement(vulkan, cm_call(compiled, inputs), expected, 1e-5, "compiled", __FILE__,
                    __LINE__);
}
