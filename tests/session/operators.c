/* Custom operators in files. */
#include "session/fixtures.h"
#include "support/built.h"

#include <string.h>

static cm_tensor *stand_in(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return x[0];
}

static cm_tensor *around(void *op, cm_tensor *const x[]) {
    return cm_neg(cm_custom_call(op, CM_TENSORS(cm_neg(x[0]))));
}

/* A file of -com.test.NAME(-x). */
static const char *file_with(const char *name, int version) {
    cm_custom_op *op = cm_custom_op_new(
        name, stand_in, NULL, .domain = "com.test", .version = version,
        .settings = CM_SETTINGS(CM_FLOAT_SETTING("by", 3), CM_INTS_SETTING("list", 4, 5),
                                CM_STRINGS_SETTING("words", "a", "bc")));
    cm_export_function(around, op, "custom.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n"))));
    return "custom.onnx";
}

static cm_tensor *scale(const cm_operator_node *node, cm_tensor *const x[]) {
    const cm_setting *list = cm_setting_find(node->attributes, "list");
    const cm_setting *words = cm_setting_find(node->attributes, "words");
    ck_assert(list->is_list && list->count == 2 && ((const int64_t *)list->values)[1] == 5);
    ck_assert_str_eq(((const char *const *)words->values)[1], "bc");
    return cm_mul(x[0], cm_scalar(cm_setting_number(node->attributes, "by", 1) * node->version));
}

static cm_status running_sum(const cm_operator_node *node, const cm_array x[], const cm_array y[]) {
    (void)node;
    float sum = 0;
    for (int64_t i = 0; i < y->count; i++) ((float *)y->data)[i] = sum += ((float *)x->data)[i];
    return sum > 100 ? CM_ERROR_RANGE : CM_OK;
}

TEST_EACH(an_operator_with_a_body_runs_anywhere_and_has_a_gradient, PROVIDERS) {
    const char *path = file_with("Scale", 2);
    assert_fails(cm_session_open(path), CM_ERROR_UNSUPPORTED, "com.test.Scale (opset 2)");
    ck_assert_str_eq(placement_text(cm_model_placement(cm_model_open(path), .provider = "cpu")),
                     "Neg:cpu com.test.Scale:nobody Neg:cpu");
    cm_register_operator("com.test", "Scale", .body = scale, .first_version = 2, .last_version = 3);
    cm_session *session =
        cm_session_open(path, .provider = _i ? "vulkan" : "cpu", .no_fallback = true);
    assert_equal(cm_session_run(session, CM_TENSORS(FLOATS(1, 2))), FLOATS(6, 12));
    cm_tensor *x = cm_watch(FLOATS(1, 2));
    assert_equal(cm_gradient(cm_sum(cm_forward(cm_import(path), x)), x), FLOATS(6, 6));
    assert_fails(cm_import(file_with("Scale", 4)), CM_ERROR_UNSUPPORTED,
                 "com.test.Scale (opset 4)");
}

static cm_tensor *as_its_stand_in(const cm_operator_node *node, cm_tensor *const x[]) {
    return stand_in(node->context, x);
}

TEST(an_export_of_an_operator_is_verified_once_that_is_registered) {
    cm_custom_op *op = cm_custom_op_new("Same", stand_in, NULL, .domain = "com.test");
    const cm_port *inputs = CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n")));
    cm_verification report;
    assert_fails(cm_export_function(around, op, "a.onnx", inputs, .verify = &report),
                 CM_ERROR_UNSUPPORTED, "com.test.Same");
    cm_register_operator("com.test", "Same", .body = as_its_stand_in);
    ck_assert(!cm_export_function(around, op, "a.onnx", inputs, .verify = &report));
    ck_assert_int_eq(report.compared, 1);
}

TEST_WITH_VULKAN(an_operator_with_a_kernel_runs_on_the_cpu) {
    cm_register_operator("com.test", "Sums", .kernel = running_sum);
    cm_registry_set_order(NULL, CM_NAMES("vulkan"));
    ck_assert_str_eq(cm_registry_best(NULL, CM_NAMES("Neg")), "vulkan");
    ck_assert_str_eq(cm_registry_best(NULL, CM_NAMES("Neg", "com.test.Sums")), "cpu");
    const char *path = file_with("Sums", 1);
    cm_tensor *x = cm_watch(FLOATS(1, 2, 3)), *expected = FLOATS(1, 3, 6);
    cm_session *session = cm_session_open(path, .provider = "vulkan");
    ck_assert_str_eq(placement_text(cm_session_placement(session)),
                     "Neg:vulkan:0 com.test.Sums:cpu Neg:vulkan:0");
    assert_equal(cm_session_run(session, CM_TENSORS(x)), expected);
    assert_fails(cm_session_run(session, CM_TENSORS(FLOATS(-200))), CM_ERROR_RANGE,
                 "com.test.Sums: it failed, and did not say why");
    assert_fails(cm_session_open(path, .provider = "vulkan", .no_fallback = true),
                 CM_ERROR_UNSUPPORTED, "falling back to the CPU is turned off");

    cm_module *module = cm_import(path);
    assert_equal(cm_forward(module, x), expected);
    assert_fails(cm_gradient(cm_sum(cm_forward(module, x)), x), CM_ERROR_UNSUPPORTED,
                 "has no gradient");
    cm_export(module, "again.onnx", cm_session_inputs(session));
    assert_equal(cm_session_run(cm_session_open("again.onnx", .provider = "cpu",
                                                .optimized_path = "third.onnx"),
                                CM_TENSORS(x)),
                 expected);
}

static cm_status until_zero(const cm_operator_node *node, cm_tensor *const x[], cm_port y[]) {
    (void)node;
    const float *values = cm_data(x[0]);
    int64_t count = 0;
    while (values && count < cm_size(x[0], 0) && values[count] != 0) count++;
    y->shape = CM_SHAPE(count);
    return cm_scope_status();
}

TEST(an_operators_shape_may_depend_on_its_data) {
    cm_register_operator("com.test", "Head", .kernel = running_sum, .shapes = until_zero);
    cm_session *session = cm_session_open(file_with("Head", 1), .provider = "cpu");
    assert_equal(cm_session_run(session, CM_TENSORS(FLOATS(1, 2, 0, 4))), FLOATS(1, 3));
    assert_equal(cm_session_run(session, CM_TENSORS(FLOATS(1, 2, 3, 0))), FLOATS(1, 3, 6));
    ck_assert_str_eq(placement_text(cm_session_placement(session)), "Neg:cpu Neg:cpu");
}

static cm_status run_natively(cm_device *device, const cm_task *task, cm_storage *const slots[]) {
    (void)device;
    cm_array y = cm_task_output(task, slots, 0);
    double by = cm_setting_number(cm_request_attributes(cm_task_request(task)), "by", 0);
    for (int64_t i = 0; i < y.count; i++) ((float *)y.data)[i] = (float)by;
    return CM_OK;
}

TEST_EACH(a_provider_takes_a_custom_operator_by_its_name, 2) {
    cm_provider *provider = new_provider("near", CM_NAMES("com.test.Scale"), false);
    provider->run = run_natively;
    cm_registry_add(NULL, provider);
    cm_register_operator("com.test", "Scale", .body = _i ? scale : NULL);
    const char *path = file_with("Scale", 1);
    assert_equal(
        cm_session_run(cm_session_open(path, .provider = "near"), CM_TENSORS(FLOATS(1, 2))),
        FLOATS(-3, -3));
    if (!_i)
        assert_fails(cm_session_open(path, .provider = "cpu"), CM_ERROR_UNSUPPORTED, "no kernel");
}

TEST(an_operator_has_one_definition) {
    for (int i = 0; i < 2; i++)
        cm_register_operator("com.test", "Scale", .body = scale, .last_version = 2);
    cm_register_operator("com.test", "Scale", .kernel = running_sum, .first_version = 3);
    assert_fails(cm_register_operator("com.test", "Scale", .body = scale), CM_ERROR_ARGUMENT,
                 "already");
    assert_fails(cm_register_operator("", "Add", .body = scale), CM_ERROR_ARGUMENT, "ONNX's own");
    assert_fails(cm_register_operator("com.test", "Both", .body = scale, .kernel = running_sum),
                 CM_ERROR_ARGUMENT, "neither");
}
