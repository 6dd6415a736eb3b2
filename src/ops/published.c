/* The ops that plug-ins see, each as the ONNX operator that means the same. This table is a promise
 * to plug-ins, and the rest of the op set is not: an op without a row is never offered to one. */
#include "ops/activation.h"
#include "ops/custom.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "ops/window.h"

#include <cameo/provider.h>

enum { MOST_ATTRIBUTES = 8, MOST_NUMBERS = 32 };

struct attributes {
    cm_setting list[MOST_ATTRIBUTES + 1];
    int64_t integers[MOST_NUMBERS];
    double floats[MOST_ATTRIBUTES];
    size_t count, integer_count;
};

static int64_t *add_list(struct attributes *to, const char *name, int count) {
    int64_t *values = to->integers + to->integer_count;
    to->list[to->count++] = (cm_setting){name, CM_SETTING_INT, true, (size_t)count, values};
    to->integer_count += (size_t)count;
    return values;
}

static void add_integers(struct attributes *to, const char *name, const int64_t values[],
                         int count) {
    memcpy(add_list(to, name, count), values, (size_t)count * sizeof *values);
}

static void add_integer(struct attributes *to, const char *name, int64_t value) {
    *add_list(to, name, 1) = value;
    to->list[to->count - 1].is_list = false;
}

static void add_float(struct attributes *to, const char *name, double value) {
    to->floats[to->count] = value;
    to->list[to->count] = (cm_setting){name, CM_SETTING_FLOAT, false, 1, &to->floats[to->count]};
    to->count++;
}

/* ---- The attributes of each kind of op ---- */

static void axis(const cm_request *request, struct attributes *to) {
    add_integer(to, "axis", ((const cm_axis_attributes *)request->attributes)->axis);
}

static void gemm(const cm_request *request, struct attributes *to) {
    (void)request;
    add_float(to, "alpha", 1);
    add_float(to, "beta", 1);
    add_integer(to, "transA", 0);
    add_integer(to, "transB", 1);
}

static void clip(const cm_request *request, struct attributes *to) {
    const cm_clamp_attributes *clamp = request->attributes;
    add_float(to, "min", request->op == &cm_op_clamp ? clamp->low : 0);
    add_float(to, "max", request->op == &cm_op_clamp ? clamp->high : 6);
}

static void activation(const cm_request *request, struct attributes *to) {
    const cm_activation_attributes *terms = request->attributes;
    add_float(to, "alpha", terms->alpha);
    if (request->op->variant == CM_SELU) add_float(to, "gamma", terms->beta);
    if (request->op->variant == CM_HARD_SIGMOID) add_float(to, "beta", terms->beta);
}

static void gelu(const cm_request *request, struct attributes *to) {
    static const char *const forms[] = {"none", "tanh"};
    to->list[to->count++] = (cm_setting){"approximate", CM_SETTING_STRING, false, 1,
                                         &forms[request->op->variant == CM_GELU_TANH]};
}

static void reduction(const cm_request *request, struct attributes *to) {
    const cm_reduce_attributes *reduce = request->attributes;
    int64_t axes[CM_MAX_RANK];
    int count = 0;
    for (int i = 0; i < CM_MAX_RANK; i++)
        if (reduce->axes >> i & 1) axes[count++] = i;
    add_integers(to, "axes", axes, count);
    add_integer(to, "keepdims", reduce->keep_dims);
}

static void window(const cm_request *request, struct attributes *to) {
    const cm_window *given = request->attributes;
    int spatial = request->inputs[0]->type.shape.rank - 2;
    add_integers(to, "strides", given->strides, spatial);
    add_integers(to, "dilations", given->dilations, spatial);
    int64_t *pads = add_list(to, "pads", 2 * spatial);
    for (int i = 0; i < spatial; i++) {
        pads[i] = given->before[i];
        pads[spatial + i] = given->after[i];
    }
    if (request->op == &cm_op_conv) {
        add_integer(to, "group", given->groups);
        return;
    }
    add_integers(to, "kernel_shape", given->kernels, spatial);
    add_integer(to, "ceil_mode", given->ceil_mode);
    if (request->op == &cm_op_average_pool)
        add_integer(to, "count_include_pad", given->counts_padding);
}

static void norm(const cm_request *request, struct attributes *to) {
    const cm_norm_attributes *given = request->attributes;
    add_float(to, "epsilon", given->epsilon);
    if (request->op == &cm_op_group_norm) add_integer(to, "num_groups", given->groups);
    if (request->op == &cm_op_layer_norm || request->op == &cm_op_rms_norm)
        add_integer(to, "axis", given->axis);
}

/* ---- The table ---- */

#define MAP(function) &cm_elementwise_ops[function].op

static const struct row {
    const cm_op *op;
    const char *name;
    int version;
    void (*describe)(const cm_request *request, struct attributes *to);
} rows[] = {
    {MAP(CM_NEG), "Neg", 13},
    {MAP(CM_ABS), "Abs", 13},
    {MAP(CM_FLOOR), "Floor", 13},
    {MAP(CM_CEIL), "Ceil", 13},
    {MAP(CM_SQRT), "Sqrt", 13},
    {MAP(CM_EXP), "Exp", 13},
    {MAP(CM_LOG), "Log", 13},
    {MAP(CM_SIN), "Sin", 7},
    {MAP(CM_COS), "Cos", 7},
    {MAP(CM_ERF), "Erf", 13},
    {MAP(CM_TANH), "Tanh", 13},
    {MAP(CM_SIGMOID), "Sigmoid", 13},
    {MAP(CM_RELU), "Relu", 14},
    {MAP(CM_RECIPROCAL), "Reciprocal", 13},
    {MAP(CM_NOT), "Not", 1},
    {MAP(CM_ADD), "Add", 14},
    {MAP(CM_SUB), "Sub", 14},
    {MAP(CM_MUL), "Mul", 14},
    {MAP(CM_DIV), "Div", 14},
    {MAP(CM_POW), "Pow", 15},
    {MAP(CM_MINIMUM), "Min", 13},
    {MAP(CM_MAXIMUM), "Max", 13},
    {MAP(CM_EQUAL), "Equal", 13},
    {MAP(CM_LESS), "Less", 13},
    {MAP(CM_LESS_EQUAL), "LessOrEqual", 16},
    {MAP(CM_AND), "And", 7},
    {MAP(CM_OR), "Or", 7},
    {MAP(CM_WHERE), "Where", 16},
    {&cm_op_clamp, "Clip", 6, clip},
    {&cm_activation_ops[CM_RELU6], "Clip", 6, clip},
    {&cm_activation_ops[CM_LEAKY_RELU], "LeakyRelu", 16, activation},
    {&cm_activation_ops[CM_ELU], "Elu", 6, activation},
    {&cm_activation_ops[CM_SELU], "Selu", 6, activation},
    {&cm_activation_ops[CM_SWISH], "Swish", 24, activation},
    {&cm_activation_ops[CM_HARD_SIGMOID], "HardSigmoid", 6, activation},
    {&cm_activation_ops[CM_HARD_SWISH], "HardSwish", 14},
    {&cm_activation_ops[CM_SOFTPLUS], "Softplus", 1},
    {&cm_activation_ops[CM_MISH], "Mish", 18},
    {&cm_activation_ops[CM_GELU], "Gelu", 20, gelu},
    {&cm_activation_ops[CM_GELU_TANH], "Gelu", 20, gelu},
    {&cm_reduce_ops[CM_REDUCE_SUM], "ReduceSum", 11, reduction},
    {&cm_reduce_ops[CM_REDUCE_MAX], "ReduceMax", 13, reduction},
    {&cm_reduce_ops[CM_REDUCE_MIN], "ReduceMin", 13, reduction},
    {&cm_op_mean, "ReduceMean", 13, reduction},
    {&cm_op_concat, "Concat", 13, axis},
    {&cm_op_index_select, "Gather", 13, axis},
    {&cm_op_softmax, "Softmax", 13, axis},
    {&cm_op_log_softmax, "LogSoftmax", 13, axis},
    {&cm_op_matmul, "MatMul", 13},
    {&cm_op_linear, "Gemm", 13, gemm},
    {&cm_op_conv, "Conv", 11, window},
    {&cm_op_max_pool, "MaxPool", 22, window},
    {&cm_op_average_pool, "AveragePool", 22, window},
    {&cm_op_global_average_pool, "GlobalAveragePool", 1},
    {&cm_op_batch_norm, "BatchNormalization", 15, norm},
    {&cm_op_instance_norm, "InstanceNormalization", 6, norm},
    {&cm_op_group_norm, "GroupNormalization", 21, norm},
    {&cm_op_layer_norm, "LayerNormalization", 17, norm},
    {&cm_op_rms_norm, "RMSNormalization", 23, norm},
};

static const struct row *row_of(const cm_request *request) {
    for (const struct row *row = rows; row < rows + CM_COUNT(rows); row++) {
        if (row->op != request->op) continue;
        /* To ONNX, no axes would mean all. */
        bool misleads = row->describe == reduction &&
                        !((const cm_reduce_attributes *)request->attributes)->axes;
        return misleads ? NULL : row;
    }
    return NULL;
}

/* One that has a domain. */
static const cm_custom_op *custom_of(const cm_request *request) {
    const cm_control *control = cm_control_of(request->op);
    return control && control->custom && control->custom->full_name ? control->custom : NULL;
}

const char *cm_request_operator(const cm_request *request) {
    const struct row *row = row_of(request);
    return row ? row->name : custom_of(request) ? custom_of(request)->full_name : NULL;
}

int cm_request_version(const cm_request *request) {
    const struct row *row = row_of(request);
    return row ? row->version : custom_of(request) ? custom_of(request)->options.version : 0;
}

const cm_setting *cm_request_attributes(const cm_request *request) {
    static const cm_setting none;
    if (custom_of(request)) return custom_of(request)->options.settings;
    const struct row *row = row_of(request);
    if (!row || !row->describe) return &none;
    struct attributes *attributes = cm_temporary(1, sizeof *attributes);
    if (!attributes) return NULL;
    row->describe(request, attributes);
    return attributes->list;
}
