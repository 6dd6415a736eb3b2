/* Exporting from a device, and running an imported module on one. */
#include "onnx/cases.h"
#include "vulkan/harness.h"

#include "base/file.h"

struct scaled_net {
    cm_tensor *scale;
    cm_module *net;
};

static cm_tensor *scale_and_add(void *context, cm_tensor *const x[]) {
    const struct scaled_net *scaled = context;
    return cm_add(cm_mul(x[0], cm_neg(scaled->scale)), cm_forward(scaled->net, x[0]));
}

TEST_WITH_VULKAN(the_file_is_the_same_from_any_device) {
    cm_device *devices[] = {cm_cpu(), open_vulkan(AS_SOFTWARE)};
    cm_module *net = cm_nn_linear(3, 3);
    cm_bytes files[2] = {{0}};
    for (int i = 0; i < 2; i++) {
        struct scaled_net context = {cm_to(FLOATS(1, 2, 3), devices[i]),
                                     cm_module_to(net, devices[i])};
        cm_export_function(scale_and_add, &context, "f.onnx",
                           CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n", 3))));
        ck_assert_msg(!cm_read_file("f.onnx", &files[i]), "%s", cm_last_error());
    }
    ck_assert_uint_eq(files[0].size, files[1].size);
    ck_assert_mem_eq(files[0].data, files[1].data, files[0].size);
}

/* Its gradient holds constants and ranges, which start on the host. */
TEST_WITH_VULKAN(an_imported_module_follows_its_inputs_to_a_device) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    const op_case *which = op_cases;
    while (strcmp(which->name, "max_pool_overlapping") != 0) which++;
    cm_export_function(case_backward, (void *)which, "f.onnx", case_ports(which));
    cm_tensor *const *inputs = case_inputs(which, 0);
    cm_tensor *y = cm_forward_list(cm_import("f.onnx"), all_to(inputs, vulkan));
    ck_assert_ptr_eq(cm_device_of(y), vulkan);
    assert_close(y, case_backward((void *)which, inputs), 1e-4);
}
