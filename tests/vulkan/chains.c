/* Fused chains: that they give what their ops give one by one, and that they are fused. */
#include "ops/chain.h"
#include "runtime/plan.h"
#include "vulkan/harness.h"

#include <stdlib.h>

/* ---- Random chains. Their functions are all exactly rounded, so the CPU's bits are the answer. */

enum { GIVEN = 7, STEPS = 28, RESULTS = 4 };

static size_t pick(uint64_t *state, size_t count) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(*state >> 33) % count;
}

/* Any of the last few, so that chains grow long. */
static cm_tensor *recent(uint64_t *state, cm_tensor *const values[], size_t count) {
    return values[count - 1 - pick(state, pick(state, 3) ? 2 : count)];
}

static cm_tensor *random_step(uint64_t *state, cm_tensor *const values[], size_t count,
                              const cm_shape *whole) {
    static const cm_dtype dtypes[] = {CM_F32, CM_F16, CM_F32, CM_F16, CM_BF16, CM_I16, CM_I64};
    cm_tensor *a = recent(state, values, count), *b = recent(state, values, count);
    cm_tensor *c = recent(state, values, count), *number = cm_scalar((double)pick(state, 7) - 2);
    if (cm_dtype_of(a) == CM_BOOL) return cm_where(a, b, cm_cast(c, CM_F16));
    if (cm_dtype_of(b) == CM_BOOL) b = number;
    cm_shape flat = CM_SHAPE(cm_dim_mul(whole->dims[0], whole->dims[1]), whole->dims[2]);
    switch (pick(state, 11)) {
    case 0:
        return cm_add(a, b);
    case 1:
        return cm_sub(a, b);
    case 2:
        return cm_clamp(cm_mul(a, b), -50, 50);
    case 3:
        return cm_mul(a, number);
    case 4:
        return cm_maximum(a, b);
    case 5:
        return cm_relu(cm_neg(a));
    case 6:
        return cm_less(a, b);
    case 7:
        return cm_cast(a, dtypes[pick(state, COUNT(dtypes))]);
    case 8:
        return cm_sub(a, cm_flip(cm_expand(a, *whole), CM_AXES(1)));
    case 9:
        return cm_reshape(cm_add(cm_reshape(cm_expand(a, *whole), flat), values[1]), *whole);
    default:
        return cm_add(cm_add(a, values[pick(state, GIVEN)]), values[0]);
    }
}

static cm_tensor *random_chain(void *seed, cm_tensor *const x[]) {
    uint64_t state = *(uint64_t *)seed;
    cm_shape whole = cm_shape_of(x[0]);
    cm_tensor *values[GIVEN + STEPS] = {
        x[0], x[1], x[2], x[3], cm_transpose(x[4], 0, 1), cm_slice(x[5], 2, 1, INT64_MAX), x[6]};
    for (size_t i = GIVEN; i < COUNT(values); i++)
        values[i] = random_step(&state, values, i, &whole);
    cm_tensor *results[RESULTS] = {values[COUNT(values) - 1]};
    for (size_t i = 1; i < RESULTS; i++) results[i] = values[GIVEN + pick(&state, STEPS)];
    return cm_tuple_new(results, RESULTS);
}

static cm_tensor *some(cm_dtype dtype, cm_shape shape) {
    return cm_cast(cm_mul(noise(shape), cm_scalar(4)), dtype);
}

/* SEEDS=500 tries more. */
TEST(random_chains_equal_their_ops) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    const int64_t widths[] = {64, 37};
    uint64_t seeds = getenv("SEEDS") ? strtoull(getenv("SEEDS"), NULL, 10) : 6;
    for (uint64_t seed = 0; seed < seeds; seed++) {
        cm_scope scope = cm_scope_begin();
        int64_t width = widths[seed % 2];
        const cm_port *ports = CM_INPUTS(
            CM_INPUT("whole", CM_F32, CM_SHAPE("batch", 5, width)),
            CM_INPUT("row", CM_F16, CM_SHAPE(width)), CM_INPUT("channel", CM_F32, CM_SHAPE(5, 1)),
            CM_INPUT("scalar", CM_I8, CM_SHAPE(1)),
            CM_INPUT("permuted", CM_F16, CM_SHAPE(5, "batch", width)),
            CM_INPUT("sliced", CM_F32, CM_SHAPE("batch", 5, width + 1)),
            CM_INPUT("flags", CM_BOOL, CM_SHAPE("batch", 5, width)));
        cm_function *compiled =
            cm_compile(random_chain, &seed, .inputs = ports, .no_fallback = true);
        /* Few elements, many, and none. */
        int64_t batch = seed % 3 ? 23 : 2;
        for (int run = 0; run < 2; run++, batch = 0) {
            cm_tensor *const *x =
                CM_TENSORS(some(CM_F32, CM_SHAPE(batch, 5, width)), some(CM_F16, CM_SHAPE(width)),
                           some(CM_F32, CM_SHAPE(5, 1)), some(CM_I8, CM_SHAPE(1)),
                           some(CM_F16, CM_SHAPE(5, batch, width)),
                           some(CM_F32, CM_SHAPE(batch, 5, width + 1)),
                           cm_less(noise(CM_SHAPE(batch, 5, width)), cm_scalar(0)));
            assert_close_in(cm_dim_text(cm_fixed((int64_t)seed)).chars,
                            cm_call(compiled, all_to(x, vulkan)), random_chain(&seed, x), 0);
        }
        ck_assert_msg(!cm_scope_end(scope), "%s", cm_last_error());
    }
}

/* ---- What the pass makes ---- */

/* The plan's kernels, each with its count of outputs if it has several: "linear chain:2 ". */
static cm_text kernels_of(cm_device *device, cm_callback *callback, cm_tensor *const inputs[]) {
    cm_type types[CM_FEW_INPUTS];
    int count = cm_list_length(inputs);
    for (int i = 0; i < count; i++) types[i] = inputs[i]->type;
    cm_graph *graph = cm_trace_function(callback, NULL, types, count, CM_TRACE_STATEFUL);
    cm_plan *plan = cm_plan_new(graph, &(cm_target){device, true});
    assert_ok();
    cm_text text = {0};
    for (size_t n = 0; n < plan->graph->nodes.count; n++) {
        const cm_op *op = plan->graph->nodes.items[n]->request.op;
        if (!op->family) continue;
        if (op->extra_outputs)
            cm_append(&text, "%s:%d ", op->name, cm_output_count(op));
        else
            cm_append(&text, "%s ", op->name);
    }
    return text;
}

static void check_fusion(cm_device *vulkan, cm_callback *callback, cm_tensor *const inputs[],
                         const char *kernels, double tolerance) {
    cm_text found = kernels_of(vulkan, callback, inputs);
    ck_assert_str_eq(found.chars, kernels);
    cm_function *compiled = cm_compile(callback, NULL, .no_fallback = true);
    assert_close_in(kernels, cm_call(compiled, all_to(inputs, vulkan)), callback(NULL, inputs),
                    tolerance);
}

#define CALLBACK(name) \
    static cm_tensor *name(void *context CK_ATTRIBUTE_UNUSED, cm_tensor *const x[])

/* The flip keeps the two directions apart, as the rest of a network would. */
CALLBACK(gelu_both_ways) {
    cm_tensor *input = cm_watch(x[0]), *y = cm_gelu(input);
    return cm_gradient(cm_mul(y, cm_detach(cm_flip(y, CM_AXES(0)))), input);
}

CALLBACK(costly_factor) {
    return cm_mul(x[0], cm_exp(cm_sin(x[1])));
}

CALLBACK(cheap_factor) {
    return cm_mul(x[0], cm_add(x[1], cm_scalar(1)));
}

CALLBACK(merged_heads) {
    return cm_neg(cm_flatten(cm_transpose(x[0], 0, 1), 0));
}

/* No one shape has the axes of both. */
CALLBACK(two_grids) {
    cm_tensor *y = cm_reshape(cm_add(x[0], x[1]), CM_SHAPE(-1, 100));
    return cm_mul(y, x[2]);
}

TEST(chains_keep_only_what_is_worth_keeping) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_tensor *x = some(CM_F32, CM_SHAPE(100, 60)), *row = noise(CM_SHAPE(60));
    check_fusion(vulkan, gelu_both_ways, CM_TENSORS(cm_cast(x, CM_F16)), "chain chain ", 2e-3);
    check_fusion(vulkan, costly_factor, CM_TENSORS(x, row), "chain mul ", 1e-6);
    check_fusion(vulkan, cheap_factor, CM_TENSORS(x, row), "chain ", 0);
    check_fusion(vulkan, merged_heads, CM_TENSORS(x), "chain ", 0);
    check_fusion(vulkan, two_grids, CM_TENSORS(x, row, noise(CM_SHAPE(100))), "chain ", 0);
}

CALLBACK(long_chain) {
    cm_tensor *y = x[0];
    for (int i = 0; i < 16 * 1000; i++) y = cm_add(cm_neg(y), x[0]);
    return y;
}

TEST(a_long_chain_is_cut_into_full_ones) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_type type = {CM_F32, CM_SHAPE(8)};
    cm_plan *plan = cm_plan_new(cm_trace_function(long_chain, NULL, &type, 1, CM_TRACE_STATEFUL),
                                &(cm_target){vulkan, true});
    assert_ok();
    ck_assert_uint_eq(plan->graph->nodes.count, 32 * 1000 / CM_CHAIN_STEPS);
}

static cm_tensor *momentum_step(void *variables, cm_tensor *const x[]) {
    cm_tensor *weight = ((cm_tensor **)variables)[0], *speed = ((cm_tensor **)variables)[1];
    cm_assign(speed, cm_add(cm_mul(speed, cm_scalar(0.5)), x[0]));
    cm_assign(weight, cm_sub(weight, cm_mul(speed, cm_scalar(0.25))));
    return cm_tuple_new(NULL, 0);
}

TEST(a_chain_updates_variables_in_place) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_tensor *start = noise(CM_SHAPE(5001)), *g = noise(CM_SHAPE(5001));
    cm_tensor *here[] = {cm_variable(start), cm_variable(start)};
    cm_tensor *there[] = {cm_variable(cm_to(start, vulkan)), cm_variable(cm_to(start, vulkan))};
    cm_function *step = cm_compile(momentum_step, there, .no_fallback = true);
    uint64_t before = state_of(vulkan)->counts.dispatches;
    for (int i = 0; i < 3; i++) {
        momentum_step(here, CM_TENSORS(g));
        cm_call(step, CM_TENSORS(cm_to(g, vulkan)));
    }
    cm_device_finish(vulkan);
    ck_assert_uint_eq(state_of(vulkan)->counts.dispatches - before, 3);
    assert_equal(there[0], here[0]);
    assert_equal(there[1], here[1]);
}

CALLBACK(scaled_sum) {
    return cm_relu(cm_add(cm_neg(x[0]), x[1]));
}

TEST(a_chain_checks_dynamic_sizes) {
    cm_device *vulkan = open_vulkan(AS_SOFTWARE);
    cm_function *compiled = cm_compile(scaled_sum, NULL,
                                       .inputs = CM_INPUTS(CM_INPUT("a", CM_F32, CM_SHAPE("n")),
                                                           CM_INPUT("b", CM_F32, CM_SHAPE("m"))));
    cm_tensor *const *x = CM_TENSORS(FLOATS(2), FLOATS(1, 5, 7));
    assert_equal(cm_call(compiled, all_to(x, vulkan)), FLOATS(0, 3, 5));
    assert_fails(cm_call(compiled, all_to(CM_TENSORS(FLOATS(1, 2), x[1]), vulkan)), CM_ERROR_SHAPE,
                 "broadcast");
}

/* ---- Epilogues ---- */

/* The mask of the ReLU is applied as the pool's gradient is stored. */
CALLBACK(pooled_gradient) {
    cm_tensor *input = cm_watch(x[0]);
    return cm_gradient(cm_mul(cm_max_pool(cm_relu(input), 2), x[1]), input);
}

/* Vectors along two axes, a residual, two outputs, and one of them wider. */
CALLBACK(pooled_and_more) {
    cm_tensor *y = cm_add(cm_mul(cm_max_pool(cm_transpose(x[0], 2, 3), 2), x[1]), x[2]);
    return cm_tuple(y, cm_cast(cm_relu(cm_add(y, x[3])), CM_F32));
}

TEST(a_chain_finishes_its_head_in_pieces) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    state_of(vulkan)->limits.binding_range = 1 << 13;
    cm_tensor *x = some(CM_F16, CM_SHAPE(9, 7, 14, 14)), *y = some(CM_F16, CM_SHAPE(9, 7, 7, 7));
    check_fusion(vulkan, pooled_gradient, CM_TENSORS(x, y), "relu mul pool_chain ", 0);
    check_fusion(vulkan, pooled_and_more,
                 CM_TENSORS(x, some(CM_F16, CM_SHAPE(7, 1, 1)), some(CM_F16, CM_SHAPE(7)), y),
                 "pool_chain:2 ", 0);
}

CALLBACK(two_paths) {
    cm_tensor *main_path = cm_matmul(cm_matmul(x[0], x[0]), x[0]);
    return cm_relu(cm_add(main_path, cm_max_pool(x[0], 3, .stride = 1, .padding = 1)));
}

TEST(the_longer_path_gets_the_chain) {
    cm_text found =
        kernels_of(open_vulkan(AS_GPU), two_paths, CM_TENSORS(noise(CM_SHAPE(1, 1, 4, 4))));
    ck_assert_str_eq(found.chars, "matmul max_pool product_chain ");
}

/* ---- What exporters write in pieces ---- */

static cm_tensor *row_mean(cm_tensor *x) {
    return cm_mean(x, .axes = CM_AXES(-1), .keep_dims = true);
}

static cm_tensor *row_deviation(cm_tensor *x) {
    return cm_sqrt(cm_add(row_mean(cm_pow(x, cm_scalar(2))), cm_scalar(0.125)));
}

CALLBACK(norms_in_pieces) {
    cm_tensor *centred = cm_sub(x[0], row_mean(x[0]));
    cm_tensor *y = cm_add(cm_mul(cm_div(centred, row_deviation(centred)), x[1]), x[2]);
    return cm_mul(x[2], cm_mul(y, cm_reciprocal(row_deviation(y))));
}

/* The mean that is taken off is another axis's, so the norm is only an RMS one. */
CALLBACK(no_layer_norm) {
    cm_tensor *centred = cm_sub(x[0], cm_mean(x[0], .axes = CM_AXES(0), .keep_dims = true));
    return cm_mul(cm_div(centred, row_deviation(centred)), x[1]);
}

CALLBACK(attention_in_pieces) {
    cm_tensor *parts[3];
    for (int i = 0; i < 3; i++) parts[i] = cm_index_select(x[0], 0, cm_constant(CM_I64, i - 3));
    cm_tensor *key = cm_mul(cm_transpose(parts[1], -1, -2), cm_scalar(3));
    cm_tensor *scores = cm_div(cm_matmul(cm_mul(cm_scalar(0.5), parts[0]), key), cm_scalar(4));
    cm_tensor *weights = cm_softmax(cm_add(scores, x[1]), -1);
    return cm_matmul(cm_where(cm_isnan(weights), cm_scalar(0), weights), parts[2]);
}

CALLBACK(padded_conv) {
    cm_tensor *y =
        cm_conv(cm_pad(x[0], CM_SHAPE(0, 2), CM_SHAPE(1, 1), 0), x[1], NULL, .padding = 1);
    return cm_relu(cm_transpose(y, 0, 1));
}

TEST(pieces_are_recognized) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_tensor *const *x =
        CM_TENSORS(noise(CM_SHAPE(3, 5, 8)), noise(CM_SHAPE(8)), noise(CM_SHAPE(8)));
    check_fusion(vulkan, norms_in_pieces, x, "layer_norm rms_norm ", 1e-5);
    check_fusion(vulkan, no_layer_norm, x, "mean sub rms_norm ", 1e-5);
    check_fusion(vulkan, padded_conv,
                 CM_TENSORS(noise(CM_SHAPE(1, 2, 5, 4)), noise(CM_SHAPE(3, 2, 3, 2))),
                 "conv_chain ", 1e-5);
    /* One row sees nothing. */
    cm_tensor *mask = cm_log(cm_reshape(FLOATS(1, 2, 0, 0, 0, 0, 3, 0, 1), CM_SHAPE(3, 3)));
    check_fusion(vulkan, attention_in_pieces, CM_TENSORS(noise(CM_SHAPE(3, 2, 4, 3, 8)), mask),
                 "attention ", 1e-5);
    check_fusion(vulkan, attention_in_pieces, CM_TENSORS(noise(CM_SHAPE(3, 4, 3, 8)), mask),
                 "attention ", 1e-5);
}
