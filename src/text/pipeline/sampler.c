#include "text/pipeline/sampler.h"

#include <cameo/ops.h>

#include <float.h>
#include <math.h>

cm_status cm_check_sampling(const cm_generate_options *options) {
    if (!isfinite(options->temperature) || options->temperature < 0)
        return cm_raise(CM_ERROR_ARGUMENT, "`temperature` must be a number of 0 or more");
    if (!isfinite(options->repetition_penalty) || options->repetition_penalty < 0)
        return cm_raise(CM_ERROR_ARGUMENT, "`repetition_penalty` must be a number above 0");
    if (options->top_k < 0) return cm_raise(CM_ERROR_ARGUMENT, "`top_k` must not be negative");
    if (!(options->top_p >= 0 && options->top_p <= 1))
        return cm_raise(CM_ERROR_ARGUMENT, "`top_p` must be from 0 to 1");
    return CM_OK;
}

/* Each token is penalized once, however often it has come (Keskar et al., 2019). */
static cm_tensor *penalized(cm_tensor *logits, const cm_history *history, double penalty) {
    if (penalty == 0 || penalty == 1) return logits;
    const float *old = cm_data(logits);
    CM_REQUIRE(!old);
    cm_tensor *copy = cm_tensor_new(CM_F32, logits->type.shape, old);
    CM_REQUIRE(cm_status_of(copy));
    float *changed = cm_elements(copy);
    for (const int64_t *id = history->ids; id < history->ids + history->count; id++) {
        if (*id >= copy->layout.sizes[0] || isinf(old[*id])) continue;
        double logit = old[*id] < 0 ? old[*id] * penalty : old[*id] / penalty;
        changed[*id] = (float)fmin(fmax(logit, -FLT_MAX), FLT_MAX);
    }
    return copy;
}

static int64_t likeliest(const float logits[], int64_t count) {
    int64_t best = 0;
    float most = logits[0];
    for (int64_t i = 1; i < count; i++)
        if (logits[i] > most) most = logits[best = i];
    return best;
}

/* ---- Drawing ---- */

/* In the order of their ids. */
struct candidates {
    struct candidate {
        float weight; /* from 0 to 1 */
        int32_t id;
    } * items;
    int64_t count;
    double mass;
};

static void keep_from(struct candidates *candidates, float least) {
    int64_t kept = 0;
    for (int64_t i = 0; i < candidates->count; i++) {
        struct candidate candidate = candidates->items[i];
        candidates->items[kept] = candidate;
        kept += candidate.weight >= least;
    }
    double mass = 0;
    for (int64_t i = 0; i < kept; i++) mass += candidates->items[i].weight;
    *candidates = (struct candidates){candidates->items, kept, mass};
}

/* Keeps the fewest of the likeliest that reach a count or a mass, and their ties. The bits of a
 * weight are in its order and below 2^30, so three histograms find the least, ten bits at a time,
 * with no sorting. */
static void keep_likeliest(struct candidates *candidates, bool by_mass, double goal) {
    enum { BITS = 10, DIGITS = 1 << BITS };
    uint32_t found = 0;
    for (int shift = 2 * BITS; shift >= 0; shift -= BITS) {
        double sums[DIGITS] = {0};
        for (int64_t i = 0; i < candidates->count; i++) {
            float weight = candidates->items[i].weight;
            uint32_t bits;
            memcpy(&bits, &weight, sizeof bits);
            bits >>= shift;
            if (bits >> BITS == found) sums[bits % DIGITS] += by_mass ? weight : 1;
        }
        uint32_t digit = DIGITS - 1;
        for (; digit && sums[digit] < goal; digit--) goal -= sums[digit];
        found = found << BITS | digit;
        float least;
        memcpy(&least, &(uint32_t){found << shift}, sizeof least);
        keep_from(candidates, least);
    }
}

static double uniform(const cm_history *history) {
    uint32_t words[4];
    cm_philox(history->key, (uint64_t)history->count, words);
    return (double)(((uint64_t)words[0] << 32 | words[1]) >> 11) * 0x1p-53;
}

/* `best` is the highest logit, which is taken off first so that any temperature will do. */
static cm_status draw(cm_tensor *logits, float best, const cm_history *history,
                      const cm_generate_options *options, int64_t *id) {
    double temperature = options->temperature > 0 ? options->temperature : 1;
    temperature = fmin(fmax(temperature, FLT_MIN), FLT_MAX);
    const float *weights =
        cm_data(cm_softmax(cm_div(cm_sub(logits, cm_scalar(best)), cm_scalar(temperature)), 0));
    struct candidates candidates = {.count = cm_size(logits, 0)};
    candidates.items = cm_temporary((size_t)candidates.count, sizeof *candidates.items);
    if (!weights || !candidates.items) return cm_last_status();
    for (int32_t i = 0; i < candidates.count; i++) {
        candidates.items[i] = (struct candidate){weights[i], i};
        candidates.mass += weights[i];
    }
    if (options->top_k && options->top_k < candidates.count)
        keep_likeliest(&candidates, false, (double)options->top_k);
    if (options->top_p > 0 && options->top_p < 1)
        keep_likeliest(&candidates, true, fmax(options->top_p * candidates.mass, DBL_MIN));

    double rest = uniform(history) * candidates.mass;
    for (int64_t i = 0; i < candidates.count && rest >= 0; i++) {
        rest -= candidates.items[i].weight;
        if (candidates.items[i].weight > 0) *id = candidates.items[i].id;
    }
    return CM_OK;
}

cm_status cm_sample_token(cm_tensor *logits, const cm_history *history,
                          const cm_generate_options *options, cm_sample *sample) {
    logits = cm_cast(logits, CM_F32);
    cm_tensor *changed = penalized(logits, history, options->repetition_penalty);
    const float *scores = cm_data(cm_log_softmax(logits, 0)), *elements = cm_data(changed);
    if (!scores || !elements) return cm_last_status();
    if (cm_size(logits, 0) > INT32_MAX)
        return cm_raise(CM_ERROR_UNSUPPORTED, "the model has over %d tokens", INT32_MAX);
    sample->id = likeliest(elements, cm_size(logits, 0));
    if (!isfinite(scores[sample->id]))
        return cm_raise(CM_ERROR_RANGE, "the model's logits are not finite");
    if (cm_draws_tokens(options))
        CM_TRY(draw(changed, elements[sample->id], history, options, &sample->id));
    sample->score = scores[sample->id];
    return CM_OK;
}
