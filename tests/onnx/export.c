/* What an exported file holds, and when there is none. */
#include "onnx/cases.h"

#include "base/file.h"
#include "onnx/model.h"

#define IMAGES CM_INPUTS(CM_INPUT("image", CM_F32, CM_SHAPE("batch", 1, 12, 12)))
#define VECTOR CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n")))

static const cm_graph_proto *graph_in(const char *path) {
    cm_model *model = cm_model_open(path);
    assert_ok();
    return model->proto->graph;
}

#define assert_names(graph, list, expected)                                     \
    do {                                                                        \
        cm_text names_ = {0};                                                   \
        for (size_t i_ = 0; i_ < (graph)->n_##list; i_++)                       \
            cm_append(&names_, "%s%s", i_ ? " " : "", (graph)->list[i_]->name); \
        ck_assert_str_eq(names_.chars, expected);                               \
    } while (0)

static bool same_bytes(const char *first, const char *second) {
    cm_bytes a = {0}, b = {0};
    ck_assert(!cm_read_file(first, &a) && !cm_read_file(second, &b));
    return a.size == b.size && !memcmp(a.data, b.data, a.size);
}

TEST(a_network_is_written_as_its_layers) {
    cm_export(small_cnn(), "net.onnx", IMAGES, .outputs = CM_NAMES("logits"));
    const cm_graph_proto *graph = graph_in("net.onnx");
    assert_names(graph, node, "0/Conv 1/Relu 2/MaxPool 3/Conv 4/Relu 5/Flatten 7/Gemm");
    assert_names(graph, initializer, "0.weight 0.bias 3.weight 3.bias 7.weight 7.bias");
    assert_names(graph, input, "image");
    assert_names(graph, output, "logits");
}

TEST(a_model_describes_itself) {
    cm_module *net = small_cnn();
    cm_export(net, "net.onnx", IMAGES);
    const cm_model_info *info = cm_model_describe(cm_model_open("net.onnx"));
    char text[100];
    ck_assert_int_eq(info->ir_version, 8);
    ck_assert_str_eq(info->producer + strlen("cameo "), cm_version());
    ck_assert_str_eq(cm_shape_format(info->inputs[0].shape, text, sizeof text),
                     "[batch, 1, 12, 12]");
    ck_assert_str_eq(cm_shape_format(info->outputs[0].shape, text, sizeof text), "[batch, 10]");
    ck_assert_str_eq(info->outputs[0].name, "output");
    ck_assert(!info->inputs[1].name && !info->outputs[1].name && !info->opsets[1].name);
    ck_assert_str_eq(info->opsets[0].name, "ai.onnx");
    ck_assert_int_eq(info->opsets[0].value, 17);
    cm_text counts = {0};
    for (const cm_tally *tally = info->operators; tally->name; tally++)
        cm_append(&counts, "%s %d ", tally->name, (int)tally->value);
    ck_assert_str_eq(counts.chars, "Conv 2 Flatten 1 Gemm 1 MaxPool 1 Relu 2 ");
    ck_assert_int_eq(info->parameter_count, cm_parameter_count(net));
}

static cm_tensor *through(void *net, cm_tensor *const x[]) {
    return cm_forward(net, x[0]);
}

TEST(a_function_takes_names_from_a_module_and_the_model_keeps_its_description) {
    cm_module *net = small_cnn();
    cm_export_function(through, net, "net.onnx", IMAGES, .module = net, .producer = "lab",
                       .domain = "org.example", .doc = "Sorts clothes.", .model_version = 3,
                       .metadata = CM_METADATA({"license", "MIT"}, {"note", ""}));
    assert_names(graph_in("net.onnx"), initializer,
                 "0.weight 0.bias 3.weight 3.bias 7.weight 7.bias");
    const cm_model_info *info = cm_model_describe(cm_model_open("net.onnx"));
    cm_text text = {0};
    cm_append(&text, "%s|%s|%s|%d", info->producer, info->domain, info->doc,
              (int)info->model_version);
    for (const cm_metadata *entry = info->metadata; entry->key; entry++)
        cm_append(&text, "|%s=%s", entry->key, entry->value);
    ck_assert_str_eq(text.chars, "lab|org.example|Sorts clothes.|3|license=MIT|note=");
    assert_fails(
        cm_export(net, "net.onnx", IMAGES, .metadata = CM_METADATA({"a", "1"}, {"a", "2"})),
        CM_ERROR_ARGUMENT, "the key 'a' twice");
}

static cm_tensor *through_both(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *rows = cm_index_select(cm_member(self, "embedding"), 0, x[0]);
    return cm_linear(rows, cm_member(self, "head"), NULL);
}

TEST(a_tied_weight_is_written_once_and_an_unused_one_never) {
    cm_module *net = cm_module_new("Tied", through_both, NULL, 0);
    cm_add_parameter(net, "head", cm_add_parameter(net, "embedding", cm_randn(CM_SHAPE(5, 3))));
    cm_add_parameter(net, "unused", cm_randn(CM_SHAPE(2)));
    cm_export(net, "net.onnx", CM_INPUTS(CM_INPUT("tokens", CM_I64, CM_SHAPE("n"))));
    assert_names(graph_in("net.onnx"), initializer, "embedding");

    cm_module *imported = cm_import("net.onnx");
    cm_tensor *tokens = INTEGERS(1, 1, 4);
    assert_close(cm_gradient(cm_forward(imported, tokens), cm_member(imported, "embedding")),
                 cm_gradient(cm_forward(net, tokens), cm_member(net, "embedding")), 1e-6);
}

static cm_tensor *shifted(cm_module *self, cm_tensor *const x[]) {
    return cm_neg(cm_add(cm_add(x[0], cm_member(self, "x")), cm_member(self, "Add")));
}

TEST(names_never_clash) {
    cm_module *net = cm_module_new("Shift", shifted, NULL, 0);
    cm_add_parameter(net, "x", FLOATS(1));
    cm_add_parameter(net, "Add", FLOATS(2));
    cm_export(net, "net.onnx", VECTOR, .outputs = CM_NAMES("Add_1"));
    assert_names(graph_in("net.onnx"), initializer, "x_1 Add");
    assert_equal(cm_forward(cm_import("net.onnx"), FLOATS(1, 2)), FLOATS(-4, -5));
}

static cm_tensor *in_either_order(void *reversed, cm_tensor *const x[]) {
    cm_tensor *parts[2];
    for (int turn = 0; turn < 2; turn++) {
        int i = reversed ? 1 - turn : turn;
        if (reversed) cm_log(x[0]); /* dead */
        parts[i] = cm_mul(cm_exp(x[0]), cm_scalar(2 + i));
    }
    return cm_add(parts[0], parts[1]);
}

TEST(equal_weights_give_equal_bytes) {
    cm_export(small_cnn(), "first.onnx", IMAGES);
    cm_export(small_cnn(), "other.onnx", IMAGES);
    cm_seed(1);
    cm_export(small_cnn(), "second.onnx", IMAGES);
    ck_assert(same_bytes("first.onnx", "second.onnx"));
    ck_assert(!same_bytes("first.onnx", "other.onnx"));

    cm_export_function(in_either_order, NULL, "first.onnx", VECTOR);
    cm_export_function(in_either_order, "reversed", "second.onnx", VECTOR);
    ck_assert(same_bytes("first.onnx", "second.onnx"));
}

static cm_tensor *thrice(void *unused, cm_tensor *const x[]) {
    (void)unused;
    cm_tensor *y = cm_neg(x[0]);
    return cm_tuple(y, y, x[0]);
}

TEST(outputs_may_repeat_or_be_inputs) {
    cm_export_function(thrice, NULL, "f.onnx", VECTOR);
    assert_names(graph_in("f.onnx"), output, "output_0 output_1 output_2");
    cm_tensor *x = FLOATS(1, 2);
    assert_equal(cm_session_run(cm_session_open("f.onnx", .provider = "cpu"), CM_TENSORS(x)),
                 thrice(NULL, CM_TENSORS(x)));
}

static cm_tensor *assigning(void *variable, cm_tensor *const x[]) {
    cm_assign(variable, cm_sum(x[0]));
    return x[0];
}

static cm_tensor *scattering(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_scatter_add(x[0], 0, INTEGERS(0), FLOATS(1));
}

static cm_tensor *with_a_stray_axis(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_mul(x[0], cm_dim_tensor(CM_DIM("elsewhere")));
}

static cm_tensor *pooling_integers(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_max_pool(cm_reshape(cm_cast(x[0], CM_I64), CM_SHAPE(1, 1, -1)), 2);
}

TEST(a_refusal_says_why_and_leaves_the_old_file) {
    cm_export_function(thrice, NULL, "f.onnx", VECTOR);
    cm_export_function(thrice, NULL, "copy.onnx", VECTOR);
#define assert_refused(code, text, ...) assert_fails(cm_export_function(__VA_ARGS__), code, text)
    assert_refused(CM_ERROR_ARGUMENT, "from 13 to 26, not 12", thrice, NULL, "f.onnx", VECTOR,
                   .opset = 12);
    assert_refused(CM_ERROR_ARGUMENT, "from 13 to 26, not 27", thrice, NULL, "f.onnx", VECTOR,
                   .opset = 27);
    assert_refused(CM_ERROR_ARGUMENT, "2 names for 3 outputs", thrice, NULL, "f.onnx", VECTOR,
                   .outputs = CM_NAMES("a", "b"));
    assert_refused(CM_ERROR_ARGUMENT, "are named 'x'", thrice, NULL, "f.onnx", VECTOR,
                   .outputs = CM_NAMES("a", "b", "x"));
    assert_refused(CM_ERROR_ARGUMENT, "empty name", thrice, NULL, "f.onnx", VECTOR,
                   .outputs = CM_NAMES("a", "", "c"));
    assert_refused(CM_ERROR_ARGUMENT, "'x' needs a shape", thrice, NULL, "f.onnx",
                   CM_INPUTS(CM_INPUT("x", CM_F32, (cm_shape){-1})));
    assert_refused(CM_ERROR_TRACE, "cannot change variables", assigning, cm_variable(cm_scalar(0)),
                   "f.onnx", VECTOR);
    assert_refused(CM_ERROR_UNSUPPORTED,
                   "cannot export 'f.onnx': scatter_add needs opset 16 or later, not 15",
                   scattering, NULL, "f.onnx", VECTOR, .opset = 15);
    assert_refused(CM_ERROR_SHAPE, "no input has an axis named 'elsewhere'", with_a_stray_axis,
                   NULL, "f.onnx", VECTOR);
    assert_refused(CM_ERROR_UNSUPPORTED, "ONNX has no MaxPool of I64", pooling_integers, NULL,
                   "f.onnx", VECTOR);
    assert_refused(CM_ERROR_FILE, "cannot write 'absent/f.onnx'", thrice, NULL, "absent/f.onnx",
                   VECTOR);
    assert_refused(CM_ERROR_ARGUMENT, "NULL", thrice, NULL, NULL, VECTOR);
    assert_fails(cm_export(NULL, "f.onnx", VECTOR), CM_ERROR_ARGUMENT, "expected a module");
    ck_assert(same_bytes("f.onnx", "copy.onnx"));
}

static cm_tensor *adding_all(void *variables, cm_tensor *const x[]) {
    cm_tensor *y = x[0];
    for (cm_tensor **variable = variables; *variable; variable++) y = cm_add(y, *variable);
    return y;
}

/* The variables share their memory, so the test needs little. */
TEST(memory_holds_no_model_over_2_gib) {
    cm_tensor *block = cm_tensor_blank(&(cm_type){CM_F32, CM_SHAPE(1 << 22)}, "a test");
    cm_tensor *variables[128 + 1] = {NULL};
    for (int i = 0; i < 128; i++) variables[i] = cm_variable(block);
    cm_exported_bytes buffer;
    assert_fails(cm_export_function(adding_all, variables, NULL,
                                    CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE(1))),
                                    .to_memory = &buffer),
                 CM_ERROR_UNSUPPORTED, "limit of 2 GiB");
    ck_assert(!buffer.data);
}
