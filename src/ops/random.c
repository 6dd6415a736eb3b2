#include "ops/random.h"

#include "base/threads.h"
#include "trace/provider.h"
#include "trace/trace.h"

#include <cameo/ops.h>
#include <cameo/random.h>

static cm_mutex lock = CM_MUTEX_INIT;
static cm_key state;
static uint64_t stream_offset;
static _Thread_local cm_key *own_generator;

void cm_seed(uint64_t seed) {
    cm_set_generator_state((cm_key){seed, 0});
    cm_set_generator_stream(0);
}

cm_key cm_take_draws(int64_t count) {
    cm_lock(&lock);
    cm_key *generator = own_generator ? own_generator : &state;
    cm_key key = {generator->seed, generator->draw + (own_generator ? 0 : stream_offset)};
    generator->draw += (uint64_t)count;
    cm_unlock(&lock);
    return key;
}

cm_key cm_generator_state(void) {
    cm_lock(&lock);
    cm_key key = state;
    cm_unlock(&lock);
    return key;
}

void cm_set_generator_state(cm_key key) {
    cm_lock(&lock);
    state = key;
    cm_unlock(&lock);
}

void cm_set_generator_stream(int stream) {
    cm_lock(&lock);
    stream_offset = (uint64_t)stream << 44;
    cm_unlock(&lock);
}

cm_key *cm_use_generator(cm_key *generator) {
    cm_key *before = own_generator;
    own_generator = generator;
    return before;
}

static const char *infer_uniform(const cm_signature *signature, cm_type outputs[]) {
    outputs[0] = (cm_type){CM_F32, ((const cm_uniform_attributes *)signature->attributes)->shape};
    return NULL;
}

const cm_op cm_op_uniform = {
    .name = "uniform",
    CM_ATTRIBUTES(cm_uniform_attributes, CM_FIELD(cm_uniform_attributes, SHAPE, shape),
                  CM_FIELD(cm_uniform_attributes, INTEGER, draw)),
    .infer = infer_uniform,
    .family = CM_FAMILY_RANDOM,
    .no_gradient = "its input is the generator's state",
};

/* Takes a draw, which is `*draw` past that of the key returned. */
static cm_tensor *next_key(cm_device *device, int64_t *draw) {
    cm_type type = {CM_I64, CM_SHAPE(2)};
    *draw = 0;
    if (!cm_tracing()) {
        cm_key key = cm_take_draws(1);
        return cm_transfer(cm_tensor_new(type.dtype, type.shape, &key), device);
    }
    cm_graph *graph = cm_tracing()->graph;
    if (!graph->key) {
        cm_tensor *key = cm_placeholder(&type);
        if (cm_status_of(key)) return key;
        graph->key = cm_retain(key);
    }
    *draw = graph->draws++;
    return graph->key;
}

static cm_tensor *uniform(cm_shape shape, cm_device *device) {
    cm_uniform_attributes attributes = {shape};
    cm_tensor *key = next_key(device, &attributes.draw);
    return CM_APPLY(&cm_op_uniform, &attributes, key);
}

cm_tensor *cm_rand(cm_shape shape) {
    return uniform(shape, cm_cpu());
}

cm_tensor *cm_rand_like(cm_tensor *x) {
    CM_REQUIRE_TENSOR(x);
    return uniform(x->type.shape, cm_device_of(x));
}

/* Box and Muller's transform. */
static cm_tensor *normal(cm_shape shape, cm_device *device) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *radius =
        cm_sqrt(cm_mul(cm_log(cm_sub(cm_scalar(1), uniform(shape, device))), cm_scalar(-2)));
    cm_tensor *angle = cm_mul(uniform(shape, device), cm_scalar(6.283185307179586));
    return cm_scope_return(scope, cm_mul(radius, cm_cos(angle)));
}

cm_tensor *cm_randn(cm_shape shape) {
    return normal(shape, cm_cpu());
}

cm_tensor *cm_randn_like(cm_tensor *x) {
    CM_REQUIRE_TENSOR(x);
    cm_tensor *y = normal(x->type.shape, cm_device_of(x));
    return cm_dtype_is_float(x->type.dtype) ? cm_cast(y, x->type.dtype) : y;
}

cm_tensor *cm_bernoulli(cm_tensor *probabilities) {
    CM_REQUIRE_TENSOR(probabilities);
    if (!cm_dtype_is_float(probabilities->type.dtype))
        return cm_fail(CM_ERROR_SHAPE, "bernoulli of %s: it needs floats",
                       cm_type_text(&probabilities->type).chars);
    return cm_cast(cm_less(cm_rand_like(probabilities), probabilities), probabilities->type.dtype);
}

/* I64, uniform from 0 to 2^63 - 1: one draw alone has too few bits for a wide range. */
static cm_tensor *random_bits(cm_shape shape) {
    cm_tensor *radix = cm_scalar(1 << 21), *bits = NULL;
    for (int digit = 0; digit < 3; digit++) {
        cm_tensor *next = cm_cast(cm_mul(cm_rand(shape), radix), CM_I64);
        bits = digit ? cm_add(cm_mul(bits, radix), next) : next;
    }
    return bits;
}

cm_tensor *cm_randint(int64_t low, int64_t high, cm_shape shape) {
    int64_t range;
    if (high <= low || __builtin_sub_overflow(high, low, &range))
        return cm_fail(CM_ERROR_ARGUMENT, "cm_randint: the range from %lld to %lld is %s",
                       (long long)low, (long long)high, high <= low ? "empty" : "too wide");
    cm_scope scope = cm_scope_begin();
    cm_tensor *offsets = cm_remainder(random_bits(shape), cm_dim_tensor(cm_fixed(range)));
    return cm_scope_return(scope, cm_add(offsets, cm_dim_tensor(cm_fixed(low))));
}

cm_tensor *cm_randperm_dim(cm_dim count) {
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, cm_argsort(random_bits(CM_SHAPE(count)), 0));
}

/* ---- Dropout ---- */

static const char *infer_dropout(const cm_signature *signature, cm_type outputs[]) {
    outputs[0] = *signature->inputs[1];
    return cm_dtype_is_float(outputs[0].dtype) ? NULL : "it needs floats";
}

static cm_tensor *dropout_body(const cm_request *request) {
    const cm_dropout_attributes *dropout = request->attributes;
    cm_tensor *x = request->inputs[1];
    cm_uniform_attributes draw = {x->type.shape, dropout->draw};
    cm_tensor *numbers = CM_APPLY(&cm_op_uniform, &draw, request->inputs[0]);
    return cm_where(cm_less(numbers, cm_scalar(dropout->probability)), cm_scalar(0),
                    cm_mul(x, cm_scalar(cm_dropout_scale(dropout->probability))));
}

static void dropout_gradient(const cm_pullback *pullback) {
    pullback->results[1] =
        CM_APPLY(&cm_op_dropout, pullback->attributes, pullback->inputs[0], pullback->upstream[0]);
}

const cm_op cm_op_dropout = {
    .name = "dropout",
    CM_ATTRIBUTES(cm_dropout_attributes, CM_FIELD(cm_dropout_attributes, INTEGER, draw),
                  CM_FIELD(cm_dropout_attributes, FLOAT, probability)),
    .infer = infer_dropout,
    .family = CM_FAMILY_RANDOM,
    .body = dropout_body,
    .gradient = dropout_gradient,
};

cm_tensor *cm_dropout(cm_tensor *x, double probability) {
    CM_REQUIRE_TENSOR(x);
    if (!(probability >= 0 && probability <= 1))
        return cm_fail(CM_ERROR_ARGUMENT, "cm_dropout: %g is not a probability", probability);
    if (probability == 0) return cm_cast(x, x->type.dtype);
    cm_device *device = cm_device_of(x);
    cm_dropout_attributes dropout = {.probability = probability};
    cm_tensor *inputs[] = {next_key(device, &dropout.draw),
                           cm_cast(x, cm_dtype_is_float(x->type.dtype) ? x->type.dtype : CM_F32)};
    CM_REQUIRE(cm_status_of(inputs[0]) || cm_status_of(inputs[1]));
    cm_request request = {&cm_op_dropout, &dropout, inputs, 2};
    /* Without a kernel, keeping the mask is cheaper than drawing it again. */
    if (!cm_tracing() && !cm_has_kernel(device, &request)) return cm_decompose(&request);
    return cm_apply(&cm_op_dropout, &dropout, inputs, 2);
}
