/* Weights in small storage, written to a file and loaded again. */
#include "support/stored.h"
#include "support/test.h"

#include <sys/stat.h>

enum { WORDS = 90, WIDTH = 64 };

/* The embedding is also the output layer. Rows have 64, 192, 63 and 21 elements. */
static cm_tensor *forward(cm_module *self, cm_tensor *const inputs[]) {
    cm_tensor *x = cm_index_select(cm_member(self, "table"), 0, inputs[0]);
    x = cm_transpose(cm_forward(cm_child(self, "body"), cm_transpose(x, 1, 2)), 1, 2);
    return cm_linear(cm_matmul(x, cm_member(self, "out")), cm_member(self, "table"), NULL);
}

static cm_module *new_model(cm_dtype storage) {
    cm_module *model = cm_module_new("Model", forward, NULL, 0);
    cm_add_parameter(model, "table", cm_randn(CM_SHAPE(WORDS, WIDTH)));
    cm_add_parameter(model, "out", cm_mul(cm_randn(CM_SHAPE(40, WIDTH)), cm_scalar(0.1)));
    cm_add_child(model, "body",
                 cm_nn_sequential(cm_nn_conv1d(WIDTH, 21, 3, .padding = 1), cm_nn_tanh(),
                                  cm_nn_conv1d(21, 21, 3, .padding = 1), cm_nn_conv1d(21, 40, 1)));
    cm_convert_weights(model, storage);
    return model;
}

#define PORTS CM_INPUTS(CM_INPUT("ids", CM_I64, CM_SHAPE("batch", "length")))
#define IDS cm_reshape(INTEGERS(3, 89, 0, 3), CM_SHAPE(2, 2))

static const struct {
    cm_dtype storage;
    int opset;
} trials[] = {{CM_Q8, 13}, {CM_Q8, 20}, {CM_Q8, 21}, {CM_Q8, 26}, {CM_F16, 13}, {CM_BF16, 17}};

static void assert_same_weights(cm_module *loaded, cm_module *model) {
    for (const cm_named *named = cm_parameters(model); named->name; named++) {
        cm_tensor *twin = cm_member(loaded, named->name);
        ck_assert_int_eq(cm_stored_as(twin), cm_stored_as(named->tensor));
        ck_assert_int_eq(cm_stored_bytes(twin), cm_stored_bytes(named->tensor));
        assert_equal(twin, named->tensor);
    }
    ck_assert_int_eq(cm_parameter_count(loaded), cm_parameter_count(model));
}

TEST_EACH(loaded_weights_keep_their_storage_and_are_not_expanded, COUNT(trials)) {
    cm_module *model = new_model(trials[_i].storage);
    cm_verification report;
    cm_export(model, "model.onnx", PORTS, .opset = trials[_i].opset, .verify = &report);
    cm_module *loaded = cm_import("model.onnx");
    assert_same_weights(loaded, model);
    ck_assert_int_eq(cm_model_describe(cm_model_open("model.onnx"))->parameter_count,
                     cm_parameter_count(model));

    cm_tensor *expected = cm_forward(model, IDS);
    watch_expansions();
    assert_close(cm_forward(loaded, IDS), expected, 1e-5);
    cm_session *session = cm_session_open("model.onnx", .provider = "cpu");
    assert_close(cm_session_run(session, CM_TENSORS(IDS)), expected, 1e-5);
    ck_assert_int_eq(largest_expansion(), 4 * WIDTH); /* the rows that were looked up */
}

static double size_of(cm_module *model, int opset) {
    struct stat file;
    ck_assert(!cm_export(model, "sized.onnx", PORTS, .opset = opset) && !stat("sized.onnx", &file));
    return (double)file.st_size;
}

TEST_EACH(a_loaded_model_converts_both_ways, COUNT(trials)) {
    cm_module *model = new_model(CM_F32);
    cm_export(model, "f32.onnx", PORTS);
    cm_module *loaded = cm_import("f32.onnx");
    double full = size_of(loaded, trials[_i].opset);
    cm_convert_weights(loaded, trials[_i].storage);
    cm_convert_weights(model, trials[_i].storage);
    ck_assert(size_of(loaded, trials[_i].opset) < full * (trials[_i].storage == CM_Q8 ? 0.4 : 0.6));
    loaded = cm_import("sized.onnx");
    assert_same_weights(loaded, model);

    cm_convert_weights(loaded, CM_F32);
    cm_convert_weights(model, CM_F32);
    size_of(loaded, trials[_i].opset);
    assert_same_weights(cm_import("sized.onnx"), model);
    assert_close(cm_forward(cm_import("sized.onnx"), IDS), cm_forward(model, IDS), 1e-5);
}

static cm_tensor *gradient(void *weight, cm_tensor *const inputs[]) {
    cm_tensor *x = cm_watch(inputs[0]);
    return cm_gradient(cm_sin(cm_linear(x, weight, NULL)), x);
}

TEST_EACH(a_gradient_through_a_stored_weight_exports, COUNT(trials)) {
    cm_tensor *weight = cm_store_as(cm_variable(cm_randn(CM_SHAPE(5, 37))), trials[_i].storage);
    cm_export_function(gradient, weight, "gradient.onnx",
                       CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n", 37))),
                       .opset = trials[_i].opset);
    cm_tensor *x = cm_randn(CM_SHAPE(3, 37));
    cm_module *loaded = cm_import("gradient.onnx");
    assert_close(cm_forward(loaded, x), gradient(weight, CM_TENSORS(x)), 1e-5);
    ck_assert_int_eq(cm_stored_as(cm_parameters(loaded)->tensor), trials[_i].storage);
}

static cm_tensor *through_narrow(void *dtype, cm_tensor *const x[]) {
    cm_tensor *narrow = cm_cast(cm_mul(x[0], cm_scalar(12)), *(cm_dtype *)dtype);
    cm_tensor *constant = cm_cast(cm_linspace(1, 3, 65), *(cm_dtype *)dtype);
    return cm_concat(CM_TENSORS(cm_flip(narrow, CM_AXES(0)), constant), 0);
}

TEST_EACH(a_narrow_type_is_exported_from_its_opset, CM_I2 - CM_F8_E4M3 + 1) {
    cm_dtype dtype = (cm_dtype)(CM_F8_E4M3 + _i);
    const cm_port *ports = CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n")));
    cm_tensor *x = cm_linspace(dtype == CM_F8_E8M0 ? 0.01 : -40, 40, 999);
    cm_export_function(through_narrow, &dtype, "model.onnx", ports, .opset = 25);
    assert_equal(cm_forward(cm_import("model.onnx"), x), through_narrow(&dtype, &x));
    assert_fails(cm_export_function(through_narrow, &dtype, "model.onnx", ports, .opset = 18),
                 CM_ERROR_UNSUPPORTED, "or later, not 18");
}
