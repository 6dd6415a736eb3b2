/* Attention and its gradients against their formulas in double, at sizes that leave tiles ragged.
 */
#include "ops/attention.h"
#include "vulkan/formulas.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

enum mask { NO_MASK, SOME_HIDDEN, ADDED };

struct problem {
    cm_dtype dtype;
    int64_t batch, heads, key_heads, queries, keys, width, value_width;
    bool causal;
    enum mask mask;
};

/* (batch, 1, queries, keys). The second query sees nothing. The third, if the mask is added, sees
 * everything equally little. */
static cm_tensor *mask_for(const struct problem *p) {
    cm_tensor *added = noise(CM_SHAPE(p->batch, 1, p->queries, p->keys));
    cm_tensor *query = cm_unsqueeze(cm_arange(CM_DIM(p->queries)), 1);
    cm_tensor *seen =
        cm_logical_and(cm_less(added, cm_scalar(0.5)), cm_not_equal(query, cm_scalar(1)));
    if (p->mask == SOME_HIDDEN) return seen;
    added = cm_where(seen, added, cm_scalar(-INFINITY));
    if (p->dtype == CM_F32)
        added = cm_where(cm_equal(query, cm_scalar(2)), cm_scalar(-FLT_MAX), added);
    return cm_cast(added, p->dtype);
}

struct formulas {
    const double *q, *k, *v, *g, *mask;
    double *y, *of_q, *of_k, *of_v, *weights, *effects;
};

static double dot_of(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static void add_scaled(double *to, const double *from, double factor, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] += factor * from[i];
}

/* `row` counts the queries of all heads. */
static void attend_row(const struct problem *p, const struct formulas *f, int64_t row) {
    int64_t query = row % p->queries, head = row / p->queries, batch = head / p->heads;
    int64_t first = head / (p->heads / p->key_heads) * p->keys, width = p->width,
            wide = p->value_width;
    int64_t seen = p->causal ? query + 1 + p->keys - p->queries : p->keys;
    double scale = 1 / sqrt((double)width), top = -INFINITY, total = 0, mean_effect = 0;
    for (int64_t j = 0; j < seen; j++) {
        double score = scale * dot_of(f->q + row * width, f->k + (first + j) * width, width);
        double mask = p->mask ? f->mask[(batch * p->queries + query) * p->keys + j] : 0;
        f->weights[j] =
            p->mask == SOME_HIDDEN && mask == 0 ? -INFINITY : score + (p->mask == ADDED ? mask : 0);
        f->effects[j] = dot_of(f->g + row * wide, f->v + (first + j) * wide, wide);
        top = fmax(top, f->weights[j]);
    }
    if (isinf(top)) return;
    for (int64_t j = 0; j < seen; j++) total += f->weights[j] = exp(f->weights[j] - top);
    for (int64_t j = 0; j < seen; j++) mean_effect += (f->weights[j] /= total) * f->effects[j];
    for (int64_t j = 0, key = first; j < seen; j++, key++) {
        double slope = scale * f->weights[j] * (f->effects[j] - mean_effect);
        add_scaled(f->y + row * wide, f->v + key * wide, f->weights[j], wide);
        add_scaled(f->of_v + key * wide, f->g + row * wide, f->weights[j], wide);
        add_scaled(f->of_q + row * width, f->k + key * width, slope, width);
        add_scaled(f->of_k + key * width, f->q + row * width, slope, width);
    }
}

/* A view of (batch, rows, heads, width), with a gap after each row's heads. */
static cm_tensor *heads_of(cm_device *vulkan, const struct problem *p, int64_t heads, int64_t rows,
                           int64_t width, const double **values) {
    cm_tensor *x =
        cm_cast(cm_mul(noise(CM_SHAPE(p->batch, rows, heads + 1, width)), cm_scalar(2)), p->dtype);
    *values = values_of(cm_slice(cm_transpose(x, 1, 2), 1, 1, CM_END));
    return cm_watch(cm_slice(cm_transpose(cm_to(x, vulkan), 1, 2), 1, 1, CM_END));
}

static void check_attention(cm_device *vulkan, struct problem problem) {
    const struct problem *p = &problem;
    const double *qs, *ks, *vs;
    cm_tensor *q = heads_of(vulkan, p, p->heads, p->queries, p->width, &qs);
    cm_tensor *k = heads_of(vulkan, p, p->key_heads, p->keys, p->width, &ks);
    cm_tensor *v = heads_of(vulkan, p, p->key_heads, p->keys, p->value_width, &vs);
    cm_tensor *g =
        placed(vulkan, p->dtype, CM_SHAPE(p->batch, p->heads, p->queries, p->value_width), 0);
    cm_tensor *mask = p->mask ? cm_to(mask_for(p), vulkan) : NULL;
    struct formulas f = {
        qs,
        ks,
        vs,
        values_of(g),
        mask ? values_of(mask) : NULL,
        doubles(cm_element_count(g)),
        doubles(cm_element_count(q)),
        doubles(cm_element_count(k)),
        doubles(cm_element_count(v)),
        doubles(p->keys),
        doubles(p->keys),
    };
    for (int64_t row = 0; row < p->batch * p->heads * p->queries; row++) attend_row(p, &f, row);

    cm_tensor *y = cm_attention(q, k, v, .mask = mask, .causal = p->causal,
                                .past = CM_DIM(p->keys - p->queries));
    cm_tensor *all = pulled_back(y, g, 3);
    /* With halves, y and the weights are rounded on the way, as well as the results. */
    double tolerance = p->dtype == CM_F16 ? 3e-3 : 1e-5;
    check_within("attention", y, f.y, tolerance);
    check_within("gradient of the query", cm_at(all, 0), f.of_q, tolerance);
    check_within("gradient of the key", cm_at(all, 1), f.of_k, tolerance);
    check_within("gradient of the value", cm_at(all, 2), f.of_v, tolerance);
}

/* The halves take cooperative matrices where there are any. The last has larger tiles, being many.
 */
static const struct problem problems[] = {
    {CM_F32, 2, 4, 2, 37, 70, 7, 5, true, ADDED},
    {CM_F16, 2, 2, 2, 131, 131, 8, 8, true},
    {CM_F16, 1, 3, 1, 70, 45, 8, 24, false, SOME_HIDDEN},
    {CM_F32, 33, 8, 8, 35, 35, 8, 8, true},
};

TEST_EACH(attention_matches_its_formula, COUNT(problems)) {
    check_attention(open_vulkan(AS_GPU), problems[_i]);
}

/* Wide tiles of cooperative matrices take a software device minutes to compile. */
TEST(heads_of_the_usual_widths_match) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_vk_device *state = state_of(vulkan);
    if (!state->is_gpu) state->features.matrices = 0;
    check_attention(vulkan, (struct problem){CM_F16, 1, 2, 2, 131, 131, 64, 64, true});
    if (!state->is_gpu) return;
    check_attention(vulkan, (struct problem){CM_F16, 2, 4, 2, 200, 333, 128, 128, true, ADDED});
    check_attention(vulkan, (struct problem){CM_F16, 2, 3, 1, 70, 45, 72, 40, false, SOME_HIDDEN});
    check_attention(vulkan, (struct problem){CM_F32, 16, 8, 8, 128, 128, 32, 32, true});
}

TEST(the_widest_head_fits_the_least_workgroup_memory) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    state_of(vulkan)->limits.shared_bytes = 16384;
    check_attention(vulkan, (struct problem){CM_F32, 1, 1, 1, 11, 19, 128, 128});
}

/* By batch, head, query and key, of which a pass must sum some. */
TEST(attention_is_cut_to_the_binding_range) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_vk_limits *limits = &state_of(vulkan)->limits;
    cm_vk_limits whole = *limits;
    limits->binding_range = 4096;
    limits->groups[0] = 3;
    check_attention(vulkan, (struct problem){CM_F16, 2, 2, 2, 90, 131, 8, 8, true, SOME_HIDDEN});
    *limits = whole;
    /* More tiles than a software device is given at once. */
    check_attention(vulkan, (struct problem){CM_F16, 1, 1, 1, 3, 20001, 8, 8, false, SOME_HIDDEN});
}

TEST(no_keys_and_odd_layouts_are_taken) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    check_attention(vulkan, (struct problem){CM_F32, 1, 1, 1, 3, 0, 4, 4});
    cm_tensor *x = noise(CM_SHAPE(1, 2, 4, 4));
    assert_agrees(cm_attention(cm_transpose(ON(x), 2, 3),
                               cm_slice_by(ON(x), 2, CM_DIM(-1), CM_DIM(-9), -1), ON(x)),
                  1e-5);
}

/* ---- In a plan ---- */

static cm_tensor *third_of(cm_tensor *packed, int64_t third) {
    cm_tensor *part = cm_slice(packed, 2, 8 * third, 8 * third + 8);
    return cm_transpose(cm_reshape(part, CM_SHAPE(2, 9, 2, 4)), 1, 2);
}

static cm_tensor *self_attention(void *context, cm_tensor *const x[]) {
    (void)context;
    cm_tensor *packed = cm_watch(x[0]);
    cm_tensor *y =
        cm_attention(third_of(packed, 0), third_of(packed, 1), third_of(packed, 2), .causal = true);
    y = cm_flatten(cm_transpose(y, 1, 2), 2);
    return cm_tuple(y, cm_at(cm_gradients(cm_sum(y), CM_TENSORS(packed)), 0));
}

static void note_task(void *names, const cm_task *task, const cm_vk_cost *cost) {
    (void)cost;
    size_t used = strlen(names);
    snprintf((char *)names + used, 200 - used, "%s ", task->op->name);
}

TEST(heads_are_split_and_merged_without_copies) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_tensor *packed = noise(CM_SHAPE(2, 9, 24));
    char names[200] = "";
    state_of(vulkan)->observer = (cm_vk_observer){note_task, names};
    cm_function *compiled = cm_compile(self_attention, NULL, .no_fallback = true);
    assert_close(cm_call(compiled, CM_TENSORS(cm_to(packed, vulkan))),
                 self_attention(NULL, CM_TENSORS(packed)), 1e-5);
    ck_assert_str_eq(names, "attention attention_gradient concat ");
}
