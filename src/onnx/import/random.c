/* Operators that draw random numbers. They come from the generator that cm_seed starts, unless the
 * node has a seed of its own; then they are the same in every run. */
#include "ops/random.h"
#include "onnx/import/common.h"
#include "onnx/import/module.h"
#include "onnx/import/run.h"
#include "onnx/tensor.h"

#include <cameo/random.h>

#include <math.h>

/* F32 in [0, 1), with the shape and on the device of `like`. A node numbers its draws. */
static cm_tensor *uniform(const cm_onnx_node *node, cm_tensor *like, int draw) {
    const cm_attribute_proto *seed = cm_attribute(node, "seed");
    bool is_trained =
        cm_options_of_node(node)->train_dropout && !strcmp(node->proto->op_type, "Dropout");
    if (!seed || is_trained) return cm_rand_like(like);
    /* The process's own generator never gets as far as these draws. */
    cm_key key = {(uint64_t)seed->i, UINT64_C(1) << 63};
    if (seed->type == CM_ATTRIBUTE_TYPE(FLOAT)) key.seed = ((cm_element){.f64 = seed->f}).u64;
    cm_tensor *state = cm_to(cm_tensor_new(CM_I64, CM_SHAPE(2), &key), cm_device_of(like));
    return CM_APPLY(&cm_op_uniform, (&(cm_uniform_attributes){cm_shape_of(like), draw}), state);
}

static cm_status read_dtype(const cm_onnx_node *node, cm_dtype otherwise, cm_dtype *dtype) {
    return cm_require_dtype(cm_integer_attribute(node, "dtype", otherwise), dtype);
}

enum { UNIFORM, NORMAL };

static cm_tensor *random_floats(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_shape shape;
    cm_dtype dtype;
    CM_REQUIRE(cm_read_shape(node, "shape", NULL, &shape) ||
               read_dtype(node, x[0] ? x[0]->type.dtype : CM_F32, &dtype));
    if (!cm_dtype_is_float(dtype)) return cm_fail(CM_ERROR_SHAPE, "it makes only floats");
    bool normal = node->variant == NORMAL;
    double shift = cm_float_attribute(node, normal ? "mean" : "low", 0);
    double scale = cm_float_attribute(node, normal ? "scale" : "high", 1) - (normal ? 0 : shift);
    cm_tensor *like = x[0] ? x[0] : cm_zeros(shape), *y = uniform(node, like, 0);
    if (normal) {
        /* Box and Muller's transform. */
        cm_tensor *radius = cm_sqrt(cm_mul(cm_log(cm_sub(cm_scalar(1), y)), cm_scalar(-2)));
        y = cm_mul(radius, cm_cos(cm_mul(uniform(node, like, 1), cm_scalar(2 * M_PI))));
    }
    y = cm_cast(y, cm_working_float(dtype));
    if (scale != 1 || shift != 0) y = cm_add(cm_mul(y, cm_scalar(scale)), cm_scalar(shift));
    return cm_cast(y, dtype);
}

static cm_tensor *bernoulli(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_dtype dtype;
    CM_REQUIRE(read_dtype(node, x[0]->type.dtype, &dtype));
    return cm_cast(cm_less(uniform(node, x[0], 0), x[0]), dtype);
}

/* A sample is the number of running totals that a uniform share of the whole reaches. */
static cm_tensor *multinomial(const cm_onnx_node *node, cm_tensor *const x[]) {
    int64_t count = 1;
    cm_dtype dtype;
    CM_REQUIRE(read_dtype(node, CM_I32, &dtype) ||
               cm_read_integers(node, "sample_size", 1, 0, &count));
    if (x[0]->type.shape.rank != 2 || (dtype != CM_I32 && dtype != CM_I64))
        return cm_fail(CM_ERROR_SHAPE, "it needs a matrix, and makes I32 or I64");
    cm_tensor *totals =
        cm_cumsum(cm_softmax(cm_cast(x[0], cm_working_float(x[0]->type.dtype)), 1), 1);
    cm_tensor *whole =
        cm_expand(cm_slice(totals, 1, -1, CM_END), CM_SHAPE(cm_dim_of(x[0], 0), count));
    cm_tensor *shares = cm_unsqueeze(cm_mul(uniform(node, whole, 0), whole), 2);
    cm_tensor *reached = cm_less_equal(cm_unsqueeze(cm_slice(totals, 1, 0, -1), 1), shares);
    return cm_cast(cm_sum(reached, .axes = CM_AXES(2)), dtype);
}

/* Unless it follows its module, the file says whether it is active: from opset 7 to 11, never. */
static cm_tensor *dropout(const cm_onnx_node *node, cm_tensor *const x[]) {
    double training = node->opset < 7 && !cm_integer_attribute(node, "is_test", 0);
    if (cm_options_of_node(node)->train_dropout)
        training = cm_is_training(node->frame->module);
    else
        CM_REQUIRE(cm_read_number(x[2], "training_mode", &training));
    cm_dtype dtype = x[0]->type.dtype, mask = node->opset < 10 ? dtype : CM_BOOL;
    if (training == 0) return cm_tuple(x[0], cm_full(mask, x[0]->type.shape, 1));
    cm_dtype wide = cm_working_float(dtype);
    cm_tensor *ratio = x[1] ? cm_cast(cm_reshape(x[1], CM_SCALAR_SHAPE), wide)
                            : cm_constant(wide, cm_float_attribute(node, "ratio", 0.5));
    cm_tensor *kept = cm_greater_equal(uniform(node, x[0], 0), ratio);
    cm_tensor *y = cm_div(cm_cast(x[0], wide), cm_sub(cm_scalar(1), ratio));
    return cm_tuple(cm_cast(cm_where(kept, y, cm_scalar(0)), dtype), cm_cast(kept, mask));
}

#define DRAW "seed:f dtype:i "

const cm_operator cm_random_operators[] = {
    {"RandomUniform", 1, 0, "", DRAW "shape:I! low:f high:f", random_floats, UNIFORM},
    {"RandomUniformLike", 1, 0, "L", DRAW "low:f high:f", random_floats, UNIFORM},
    {"RandomNormal", 1, 0, "", DRAW "shape:I! mean:f scale:f", random_floats, NORMAL},
    {"RandomNormalLike", 1, 0, "L", DRAW "mean:f scale:f", random_floats, NORMAL},
    {"Bernoulli", 15, 0, "T", DRAW, bernoulli},
    {"Multinomial", 7, 0, "T", DRAW "sample_size:i", multinomial},
    CM_ROWS_SINCE_1("Dropout", 6, "T", "is_test:i ratio:f", dropout),
    {"Dropout", 7, 11, "T", "ratio:f", dropout},
    {"Dropout", 12, 0, "Tsh", "seed:i", dropout},
    {0},
};
