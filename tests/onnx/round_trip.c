/* Export, then import: the file gives what the function gives, as a module and as a session. */
#include "onnx/cases.h"

#include "onnx/export/rows.h"
#include "ops/table.h"

#include <math.h>
#include <stdio.h>

static void assert_uniform(cm_tensor *y, cm_tensor *like) {
    ck_assert(cm_shape_same(&y->type.shape, &like->type.shape));
    /* The mean is 1/2 and the variance 1/12; five standard errors are allowed. */
    double room = 5 / sqrt((double)cm_element_count(y));
    cm_tensor *centred = cm_sub(y, cm_scalar(0.5));
    ck_assert_double_eq_tol(cm_item(cm_mean(centred)), 0, room * sqrt(1.0 / 12));
    ck_assert_double_eq_tol(cm_item(cm_mean(cm_mul(centred, centred))), 1.0 / 12,
                            room * sqrt(1.0 / 180));
    ck_assert(cm_item(cm_min(y)) >= 0 && cm_item(cm_max(y)) < 1);
}

static void check_file(const op_case *which, cm_callback *callback, int opset) {
    char label[100];
    snprintf(label, sizeof label, "%s%s at opset %d:", which->name,
             callback == case_backward ? ", backward," : "", opset);
    if (!export_if_possible(callback, (void *)which, "case.onnx", case_ports(which), opset)) return;
    cm_model *model = cm_model_open("case.onnx");
    cm_module *module = cm_model_module(model);
    cm_session *session = cm_model_session(model, .provider = "cpu");
    ck_assert_msg(!cm_scope_status(), "%s %s", label, cm_last_error());
    for (int sizing = 0; sizing < CASE_SIZINGS; sizing++) {
        cm_tensor *const *inputs = case_inputs(which, sizing);
        cm_tensor *expected = callback((void *)which, inputs);
        cm_tensor *eager = cm_forward_list(module, inputs),
                  *compiled = cm_session_run(session, inputs);
        ck_assert_msg(!cm_scope_status(), "%s %s", label, cm_last_error());
        if (is_random(which)) {
            assert_uniform(eager, expected);
            assert_uniform(compiled, expected);
        } else {
            assert_close_in(label, eager, expected, 1e-5);
            assert_close_in(label, compiled, expected, 1e-5);
        }
    }
}

TEST_EACH(every_case_survives_a_round_trip, export_case_count()) {
    static const int opsets[] = {13, 17, 26};
    const op_case *which = export_case(_i);
    for (size_t i = 0; i < COUNT(opsets); i++) {
        check_file(which, case_forward, opsets[i]);
        if (case_has_gradient(which)) check_file(which, case_backward, opsets[i]);
    }
}

TEST(every_type_survives_a_round_trip) {
    for (int i = 0; i < TYPED_CASE_COUNT; i++) {
        typed_case which;
        if (!typed_case_at(i, &which)) continue;
        char label[100];
        snprintf(label, sizeof label, "%s of %s:", which.shape.name, cm_dtype_name(which.dtype));
        export_if_possible(typed_forward, &which, "case.onnx", case_ports(&which.shape), 0);
        cm_tensor *const *inputs = case_inputs(&which.shape, 0);
        assert_close_in(label, cm_forward_list(cm_import("case.onnx"), inputs),
                        typed_forward(&which, inputs), 0);
    }
}

TEST(every_op_has_a_row_or_a_body) {
    const cm_op *op;
    for (size_t i = 0; (op = cm_op_at(i)); i++) {
        const cm_export_row *row = cm_find_export_row(op);
        ck_assert_msg(row || op->body, "%s cannot be exported", op->name);
        ck_assert_msg(!row || op->body || row->lowest_opset <= 17,
                      "%s cannot be exported at the default opset", op->name);
    }
}

TEST(an_imported_network_keeps_its_names_and_exports_again) {
    cm_module *net = small_cnn();
    cm_export(net, "first.onnx",
              CM_INPUTS(CM_INPUT("image", CM_F32, CM_SHAPE("batch", 1, 12, 12))));
    cm_model *model = cm_model_open("first.onnx");
    cm_module *imported = cm_model_module(model);
    ck_assert_int_eq(cm_parameter_count(imported), cm_parameter_count(net));
    for (const cm_named *named = cm_parameters(net); named->name; named++)
        assert_equal(cm_member(imported, named->name), named->tensor);

    cm_export(imported, "second.onnx", cm_model_describe(model)->inputs);
    cm_tensor *x = cm_randn(CM_SHAPE(3, 1, 12, 12));
    cm_set_training(net, false);
    assert_close(cm_forward(cm_import("second.onnx"), x), cm_forward(net, x), 1e-6);
    ck_assert_int_eq(cm_parameter_count(cm_import("second.onnx")), cm_parameter_count(net));
}

struct training {
    cm_module *net;
    cm_optimizer *optimizer;
};

static cm_tensor *train_step(void *context, cm_tensor *const x[]) {
    struct training *training = context;
    cm_tensor *loss = cm_cross_entropy(cm_forward(training->net, x[0]), x[1]);
    cm_minimize(training->optimizer, loss);
    return loss;
}

/* The module starts out sharing the model's memory, and a compiled step updates weights in place.
 */
TEST(training_an_imported_network_leaves_its_model_alone) {
    cm_module *net = small_mlp();
    cm_export(net, "net.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", 6))));
    cm_model *model = cm_model_open("net.onnx");
    cm_tensor *x = cm_randn(CM_SHAPE(4, 6)), *labels = INTEGERS(0, 2, 1, 2),
              *before = cm_forward(net, x);

    struct training original = {net, cm_adamw(net, 1e-2)}, imported = {cm_model_module(model)};
    imported.optimizer = cm_adamw(imported.net, 1e-2);
    cm_function *step = cm_compile(train_step, &imported);
    for (int i = 0; i < 3; i++)
        assert_close(cm_call(step, CM_TENSORS(x, labels)),
                     train_step(&original, CM_TENSORS(x, labels)), 1e-4);
    assert_close(cm_forward(cm_model_module(model), x), before, 1e-6);
    assert_close(cm_session_run(cm_model_session(model, .provider = "cpu"), CM_TENSORS(x)), before,
                 1e-5);
}

TEST(an_imported_network_checks_its_inputs) {
    cm_export(small_mlp(), "net.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", 6))));
    cm_module *net = cm_import("net.onnx");
    cm_tensor *x = cm_zeros(CM_SHAPE(2, 6));
    assert_fails(cm_forward(net, x, x), CM_ERROR_ARGUMENT, "takes 1 input, not 2");
    assert_fails(cm_forward(net, cm_zeros(CM_SHAPE(2, 5))), CM_ERROR_SHAPE,
                 "input 'x': expected F32 [batch, 6], got F32 [2, 5]");
    assert_fails(cm_forward(net, cm_cast(x, CM_F64)), CM_ERROR_SHAPE, "got F64 [2, 6]");
}
