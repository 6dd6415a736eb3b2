/* Writes every case into the folder that CASES names, in the ONNX test layout, for test_export.py
 * to judge. Beside model.onnx, at the default opset, lies opset_N.onnx for some others. The
 * expected outputs are computed eagerly. */
#include "onnx/cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The ends of the range, and each at which an operator that we write changes its form. */
static const int other_opsets[] = {13, 14, 15, 16, 18, 22, 26};

static void enter_folder(const char *name, const char *suffix) {
    char path[4096];
    ck_assert_ptr_nonnull(getenv("CASES"));
    snprintf(path, sizeof path, "%s/%s%s", getenv("CASES"), name, suffix);
    ck_assert(!mkdir(path, 0777) && !chdir(path));
}

static void write_data(int set, cm_tensor *const inputs[], cm_tensor *outputs) {
    char path[64];
    snprintf(path, sizeof path, "test_data_set_%d", set);
    ck_assert(!mkdir(path, 0777));
    for (int i = 0; inputs[i]; i++) {
        snprintf(path, sizeof path, "test_data_set_%d/input_%d.pb", set, i);
        cm_write_tensor_proto(path, inputs[i], NULL);
    }
    for (int i = 0; i < cm_tuple_size(outputs); i++) {
        snprintf(path, sizeof path, "test_data_set_%d/output_%d.pb", set, i);
        cm_write_tensor_proto(path, cm_at(outputs, i), NULL);
    }
}

static void write_case(const op_case *which, cm_callback *callback, const char *suffix) {
    enter_folder(which->name, suffix);
    export_if_possible(callback, (void *)which, "model.onnx", case_ports(which), 0);
    for (size_t i = 0; i < COUNT(other_opsets); i++) {
        char path[32];
        snprintf(path, sizeof path, "opset_%d.onnx", other_opsets[i]);
        export_if_possible(callback, (void *)which, path, case_ports(which), other_opsets[i]);
    }
    for (int sizing = 0; sizing < CASE_SIZINGS; sizing++) {
        cm_tensor *const *inputs = case_inputs(which, sizing);
        write_data(sizing, inputs, callback((void *)which, inputs));
    }
}

TEST(functions) {
    for (int i = 0; i < export_case_count(); i++) {
        const op_case *which = export_case(i);
        write_case(which, case_forward, is_random(which) ? ".random" : ".forward");
        if (case_has_gradient(which)) write_case(which, case_backward, ".backward");
    }
}

TEST(types) {
    for (int i = 0; i < TYPED_CASE_COUNT; i++) {
        typed_case which;
        if (!typed_case_at(i, &which)) continue;
        char suffix[16];
        snprintf(suffix, sizeof suffix, ".%s", cm_dtype_name(which.dtype));
        enter_folder(which.shape.name, suffix);
        const cm_port *ports = case_ports(&which.shape);
        export_if_possible(typed_forward, &which, "model.onnx", ports, 0);
        export_if_possible(typed_forward, &which, "opset_13.onnx", ports, 13);
        cm_tensor *const *inputs = case_inputs(&which.shape, 0);
        write_data(0, inputs, typed_forward(&which, inputs));
    }
}

static void write_network(const char *name, cm_module *net, cm_shape shape) {
    enter_folder(name, ".network");
    const cm_port inputs[] = {{"input", CM_F32, shape}, {0}};
    cm_export(net, "model.onnx", inputs);
    for (int opset = 13; opset <= 26; opset++) {
        char path[32];
        snprintf(path, sizeof path, "opset_%d.onnx", opset);
        cm_export(net, path, inputs, .opset = opset);
    }
    cm_set_training(net, false);
    for (int set = 0; set < 2; set++) {
        shape.dims[0] = CM_DIM(1 + 4 * set);
        cm_tensor *x = cm_randn(shape);
        write_data(set, CM_TENSORS(x), cm_forward(net, x));
    }
}

TEST(networks) {
    write_network("cnn", small_cnn(), CM_SHAPE("batch", 1, 12, 12));
    write_network("mlp", small_mlp(), CM_SHAPE("batch", 6));
}

static cm_module *converted(cm_module *net, cm_dtype storage, int block) {
    cm_convert_weights(net, storage, .block = block);
    return net;
}

/* Their rows are one block, whole blocks, and blocks of which the last is short. */
TEST(stored_weights) {
    cm_shape images = CM_SHAPE("batch", 1, 12, 12);
    write_network("cnn_q8", converted(small_cnn(), CM_Q8, 0), images);
    write_network("cnn_q8_in_threes", converted(small_cnn(), CM_Q8, 3), images);
    write_network("mlp_q8_in_fours", converted(small_mlp(), CM_Q8, 4), CM_SHAPE("batch", 6));
    write_network("cnn_f16", converted(small_cnn(), CM_F16, 0), images);
    write_network("mlp_bf16", converted(small_mlp(), CM_BF16, 0), CM_SHAPE("batch", 6));
}

static cm_tensor *one_under_many_names(void *unused, cm_tensor *const x[]) {
    (void)unused;
    cm_tensor *y = cm_neg(x[0]), *constant = FLOATS(1, 2);
    return cm_tuple(y, y, x[0], cm_exp(y), y, x[0], constant, constant);
}

TEST(wiring) {
    enter_folder("repeated_outputs", ".forward");
    cm_export_function(one_under_many_names, NULL, "model.onnx",
                       CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n"))));
    cm_tensor *x = FLOATS(1, -2, 3);
    write_data(0, CM_TENSORS(x), one_under_many_names(NULL, CM_TENSORS(x)));
}

static cm_tensor *scale_and_count(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_tuple(cm_mul(x[0], cm_scalar(1.5)), cm_sum(cm_less(x[0], cm_scalar(0))));
}

static cm_tensor *uses_a_custom_op(void *op, cm_tensor *const x[]) {
    cm_tensor *both = cm_custom_call(op, CM_TENSORS(cm_neg(x[0])));
    return cm_add(cm_at(both, 0), cm_at(both, 1));
}

TEST(a_node_of_another_domain) {
    enter_folder("custom", "");
    cm_custom_op *op = cm_custom_op_new(
        "ScaleAndCount", scale_and_count, NULL, .domain = "com.example", .version = 2,
        .settings =
            CM_SETTINGS(CM_FLOAT_SETTING("scale", 1.5), CM_INT_SETTING("below", 0),
                        CM_STRING_SETTING("mode", "fast"), CM_INTS_SETTING("sizes", 1, 2),
                        CM_FLOATS_SETTING("range", -0.5, 4), CM_STRINGS_SETTING("tags", "a", "")));
    cm_export_function(uses_a_custom_op, op, "model.onnx",
                       CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n"))));
    cm_tensor *x = FLOATS(1, -2, 3);
    write_data(0, CM_TENSORS(x), uses_a_custom_op(op, CM_TENSORS(x)));
}
