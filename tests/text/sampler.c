/* The sampler's draws against probabilities that are worked out here by sorting. */
#include "text/pipeline/sampler.h"
#include "support/test.h"

#include <math.h>
#include <stdlib.h>

enum { TOKENS = 12, DRAWS = 10000 };

static const float logits[TOKENS] = {0.3f,  2,    -1, 1.5f, -INFINITY, 0.9f,
                                     -0.4f, 1.1f, 0,  0.9f, -2,        1.9f};
static const int64_t before[] = {1, 2, 1, 11, 500};

static const cm_generate_options settings[] = {
    {.temperature = 1},
    {.temperature = 0.5},
    {.temperature = 3, .top_k = 4},
    {.top_k = 5}, /* the fifth ties with the sixth */
    {.top_p = 0.6},
    {.temperature = 2, .top_k = 8, .top_p = 0.85, .repetition_penalty = 1.7},
};

static int descending(const void *a, const void *b) {
    return (*(const double *)a < *(const double *)b) - (*(const double *)a > *(const double *)b);
}

static void keep_and_scale(double p[], int count, double least) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += p[i] = p[i] >= least ? p[i] : 0;
    for (int i = 0; i < count; i++) p[i] /= sum;
}

static double *sorted(const double p[], int count) {
    double *copy = memcpy(cm_temporary((size_t)count, sizeof *p), p, (size_t)count * sizeof *p);
    qsort(copy, (size_t)count, sizeof *copy, descending);
    return copy;
}

/* From weights to probabilities. */
static void filter(double p[], int count, const cm_generate_options *options) {
    keep_and_scale(p, count, options->top_k ? sorted(p, count)[options->top_k - 1] : 0);
    if (options->top_p == 0) return;
    const double *next = sorted(p, count);
    for (double sum = *next; sum < options->top_p;) sum += *++next;
    keep_and_scale(p, count, *next);
}

static int64_t sample_from(cm_tensor *row, cm_history history, const cm_generate_options *options) {
    cm_scope scope = cm_scope_begin();
    cm_sample sample = {0};
    cm_sample_token(row, &history, options, &sample);
    cm_scope_leave(scope);
    return sample.id;
}

TEST_EACH(draws_follow_the_distribution, COUNT(settings)) {
    const cm_generate_options *options = &settings[_i];
    double p[TOKENS], penalty = fmax(options->repetition_penalty, 1);
    for (int i = 0; i < TOKENS; i++) {
        double logit = logits[i];
        if (i == 1 || i == 2 || i == 11) logit = logit > 0 ? logit / penalty : logit * penalty;
        p[i] = exp(logit / (options->temperature > 0 ? options->temperature : 1));
    }
    filter(p, TOKENS, options);

    cm_tensor *row = cm_tensor_new(CM_F32, CM_SHAPE(TOKENS), logits);
    int counts[TOKENS] = {0};
    for (uint64_t draw = 0; draw < DRAWS; draw++) {
        /* Prompts and steps both tell draws apart. Only a penalty reads the ids. */
        int64_t step = penalty > 1 ? (int64_t)COUNT(before) : (int64_t)draw % 100;
        cm_key key = {7, penalty > 1 ? draw : draw / 100};
        counts[sample_from(row, (cm_history){before, step, key}, options)]++;
    }
    double chi_square = 0;
    for (int i = 0; i < TOKENS; i++) {
        ck_assert_int_eq(counts[i] > 0, p[i] > 0);
        double expected = (double)DRAWS * p[i];
        if (p[i] > 0) chi_square += pow(counts[i] - expected, 2) / expected;
    }
    /* With ten degrees of freedom or fewer, chance passes this under once in a thousand times. */
    ck_assert_double_lt(chi_square, 29.6);
}

/* The weights differ only in their low bits, so every pass of the selection matters. */
TEST_EACH(the_filters_keep_just_the_likeliest_of_many_close_ones, 2) {
    enum { MANY = 1000 };
    const cm_generate_options options = {.top_k = _i ? 0 : 9, .top_p = _i ? 0.0095 : 0};
    float close[MANY];
    double p[MANY];
    for (int i = 0; i < MANY; i++) p[i] = exp((double)(close[i] = (float)(i * 377 % MANY) * 2e-6f));
    filter(p, MANY, &options);
    cm_tensor *row = cm_tensor_new(CM_F32, CM_SHAPE(MANY), close);
    bool came[MANY] = {false};
    for (int64_t step = 0; step < 300; step++)
        came[sample_from(row, (cm_history){NULL, step}, &options)] = true;
    for (int i = 0; i < MANY; i++) ck_assert_int_eq(came[i], p[i] > 0);
}

TEST(extreme_settings_and_logits) {
    cm_tensor *row = FLOATS(-3e38f, 5, -INFINITY, 4.999f);
    const cm_generate_options greedy[] = {
        {0}, {.temperature = 1e-300}, {.top_p = 1e-300}, {.top_k = 1, .temperature = 10}};
    for (int64_t i = 0; i < 40; i++)
        ck_assert_int_eq(sample_from(row, (cm_history){NULL, i}, &greedy[i % 4]), 1);
    for (int64_t i = 0; i < 40; i++)
        ck_assert_int_ne(
            sample_from(row, (cm_history){NULL, i}, &(cm_generate_options){.temperature = 1e300}),
            2);
    cm_tensor *bad[] = {FLOATS(1, NAN), FLOATS(NAN, 1), FLOATS(1, INFINITY), FLOATS(-INFINITY)};
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_fails(sample_from(bad[i], (cm_history){0}, greedy), CM_ERROR_RANGE, "not finite");
}
