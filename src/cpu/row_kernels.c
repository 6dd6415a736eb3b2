/* Compiled once for each instruction set, as kernels.c is. One source serves both kinds of lines:
 * along a line a vector holds neighbouring elements, and across lines it holds one of each. */
#include "cpu/row_kernels.h"

#include "cpu/maths.h"
#include "ops/softmax.h"

/* ---- Walking ---- */

/* One contiguous line, or `lanes` lines across. */
typedef struct line {
    bool across;
    int64_t size, stride, lanes;
} line;

ALWAYS_INLINE line along(int64_t size) {
    return (line){false, size};
}

/* In the statements of the macros below, these are the current vector of an array. */
#define AT(array) load_lanes((array) + at, lanes)
#define SET(array, value) store_lanes((array) + at, value, lanes)

/* A line is whole vectors, and then perhaps a rest. */
#define WHOLE_VECTORS(l) ((l).across ? (l).size : (l).size / LANES)
#define ON_VECTOR(l, index, ...)                                        \
    {                                                                   \
        const int64_t at = (index) * ((l).across ? (l).stride : LANES); \
        const int64_t lanes = (l).across ? (l).lanes : LANES;           \
        __VA_ARGS__;                                                    \
    }
#define ON_REST(l, ...)                                                \
    if (!(l).across && (l).size % LANES) {                             \
        const int64_t lanes = (l).size % LANES, at = (l).size - lanes; \
        __VA_ARGS__;                                                   \
    }

#define EACH(l, ...)                                                               \
    do {                                                                           \
        int64_t place = 0;                                                         \
        for (; place < WHOLE_VECTORS(l); place++) ON_VECTOR(l, place, __VA_ARGS__) \
        ON_REST(l, __VA_ARGS__)                                                    \
    } while (0)

/* Gives every lane of `result` its line's sum of `term`. Summing in two levels keeps a long line
 * accurate. */
#define SUM(result, l, term)                                                       \
    do {                                                                           \
        vector all = {0};                                                          \
        for (int64_t i = 0, whole = WHOLE_VECTORS(l); i < whole;) {                \
            vector even = {0}, odd = {0};                                          \
            int64_t end = CM_MIN(i + 64, whole);                                   \
            for (; i + 1 < end; i += 2) {                                          \
                ON_VECTOR(l, i, even += (term)) ON_VECTOR(l, i + 1, odd += (term)) \
            }                                                                      \
            for (; i < end; i++) ON_VECTOR(l, i, even += (term))                   \
            all += even + odd;                                                     \
        }                                                                          \
        ON_REST(l, all += (vector)((mask)(term)&first_lanes(lanes)))               \
        (result) = (l).across ? all : splat(sum_of_lanes(all));                    \
    } while (0)

/* Likewise the greatest `term`, passing over NaN. */
#define TOP(result, l, term)                                                          \
    do {                                                                              \
        vector top_ = splat(-INFINITY);                                               \
        EACH(l, top_ = at_least(top_, lanes == LANES || (l).across                    \
                                          ? (term)                                    \
                                          : choose(first_lanes(lanes), term, top_))); \
        (result) = (l).across ? top_ : splat(top_of_lanes(top_));                     \
    } while (0)

ALWAYS_INLINE float sum_of_lanes(vector v) {
    quarter four = fold(v);
    return (four[0] + four[2]) + (four[1] + four[3]);
}

ALWAYS_INLINE float top_of_lanes(vector v) {
    float tops[LANES];
    store(tops, v);
    UNROLLED
    for (int half = LANES / 2; half; half /= 2)
        for (int i = 0; i < half; i++) tops[i] = CM_MAX(tops[i], tops[i + half]);
    return tops[0];
}

/* Calls an inlined function(line, the offset of its elements, its number, ...) for all the lines.
 */
#define EACH_LINE(lines, function, ...)                                                     \
    do {                                                                                    \
        const cm_lines all = *(lines);                                                      \
        int64_t i = 0;                                                                      \
        for (; !all.across && i < all.count; i++)                                           \
            function(along(all.size), i *all.stride, i, __VA_ARGS__);                       \
        for (; i + LANES <= all.count; i += LANES)                                          \
            function((line){true, all.size, all.stride, LANES}, i, i, __VA_ARGS__);         \
        if (i < all.count)                                                                  \
            function((line){true, all.size, all.stride, all.count - i}, i, i, __VA_ARGS__); \
    } while (0)

ALWAYS_INLINE vector square(vector v) {
    return v * v;
}

ALWAYS_INLINE vector kept(float *to, vector v, int64_t lanes) {
    store_lanes(to, v, lanes);
    return v;
}

/* ---- Reductions ---- */

ALWAYS_INLINE vector noting_nan(mask *nans, vector v) {
    *nans |= v != v;
    return v;
}

ALWAYS_INLINE void tally_line(line l, int64_t offset, int64_t number, cm_tally_kind kind,
                              double totals[], const float *x, const float centres[]) {
    int64_t count = l.across ? l.lanes : 1;
    vector total;
    x += offset;
    totals += number;
    if (kind >= CM_TALLY_MAX) {
        float sign = kind == CM_TALLY_MAX ? 1 : -1;
        mask nans = {0};
        TOP(total, l, noting_nan(&nans, AT(x)) * sign);
        for (int64_t i = 0; i < count; i++) {
            if (total[i] > totals[i] * sign) totals[i] = total[i] * sign;
            if (l.across ? nans[i] : any(nans)) totals[i] = NAN;
        }
        return;
    }
    if (kind == CM_TALLY_SUM) {
        SUM(total, l, AT(x));
    } else {
        vector centre = l.across ? load_lanes(centres + number, count) : splat(centres[number]);
        SUM(total, l, square(AT(x) - centre));
    }
    for (int64_t i = 0; i < count; i++) totals[i] += total[i];
}

/* A few rows at a time across, and a stretch at a time along, go into the doubles. */
static void tally(cm_tally_kind kind, double totals[], const float *x, const float centres[],
                  const cm_lines *lines) {
    int64_t each = lines->across ? 16 : 2048;
    for (int64_t first = 0; first < lines->size; first += each) {
        cm_lines part = *lines;
        part.size = CM_MIN(each, lines->size - first);
        EACH_LINE(&part, tally_line, kind, totals, x + first * (part.across ? part.stride : 1),
                  centres);
    }
}

/* ---- Softmax ---- */

ALWAYS_INLINE void softmax_line(line l, int64_t offset, int64_t number, int variant, float *y,
                                const float *x, const float *g) {
    (void)number;
    vector top, total;
    x += offset;
    y += offset;
    if (variant == CM_SOFTMAX) {
        TOP(top, l, AT(x));
        SUM(total, l, kept(y + at, falling_exp(AT(x) - top), lanes));
        vector inverse = 1 / total;
        EACH(l, SET(y, AT(y) * inverse));
    } else if (variant == CM_LOG_SOFTMAX) {
        TOP(top, l, AT(x));
        SUM(total, l, falling_exp(AT(x) - top));
        vector logarithm = vector_log(total); /* a large top would swallow it */
        EACH(l, SET(y, AT(x) - top - logarithm));
    } else if (variant == CM_SOFTMAX_GRADIENT) {
        SUM(total, l, AT(g + offset) * AT(x));
        EACH(l, SET(y, AT(x) * (AT(g + offset) - total)));
    } else {
        SUM(total, l, AT(g + offset));
        EACH(l, SET(y, AT(g + offset) - vector_exp(AT(x)) * total));
    }
}

static void softmax(int variant, float *y, const float *x, const float *g, const cm_lines *lines) {
    EACH_LINE(lines, softmax_line, variant, y, x, g);
}

static void scale(float *y, const float *x, float factor, int64_t count) {
    EACH(along(count), SET(y, AT(x) * factor));
}

static float cross_entropy(float *y, const float *x, int64_t size, int64_t label, float g) {
    line l = along(size);
    vector top, total;
    TOP(top, l, AT(x));
    if (!y) {
        SUM(total, l, falling_exp(AT(x) - top));
        return logf(total[0]) - (x[label] - top[0]);
    }
    SUM(total, l, kept(y + at, falling_exp(AT(x) - top), lanes));
    scale(y, y, g / total[0], size);
    return y[label] -= g;
}

/* ---- Norms. The mean is taken off first, so that a large one costs no accuracy. ---- */

/* Returns the inverse of the deviation. */
ALWAYS_INLINE vector measure(const cm_norm_rows *r, const float *x, vector *mean) {
    vector total = {0};
    if (r->centres) SUM(total, along(r->size), AT(x));
    vector centre = *mean = splat(total[0] / (float)r->size);
    SUM(total, along(r->size), square(AT(x) - centre));
    return splat(1 / sqrtf(total[0] / (float)r->size + r->epsilon));
}

static void norm(const cm_norm_rows *rows) {
    const cm_norm_rows r = *rows;
    line l = along(r.size);
    for (int64_t row = 0; row < r.count; row++) {
        const float *x = r.x + row * r.size;
        float *y = r.y + row * r.size;
        vector mean, inverse = measure(&r, x, &mean);
        if (r.bias)
            EACH(l, SET(y, (AT(x) - mean) * inverse * AT(r.weight) + AT(r.bias)));
        else if (r.weight)
            EACH(l, SET(y, (AT(x) - mean) * inverse * AT(r.weight)));
        else
            EACH(l, SET(y, (AT(x) - mean) * inverse));
    }
}

/* With n the normalized x, and h = g * weight, it is (h - mean(h) - n mean(h n)) / deviation. */
static void norm_gradient(const cm_norm_rows *rows) {
    const cm_norm_rows r = *rows;
    line l = along(r.size);
    float share = 1 / (float)r.size;
    for (int64_t row = 0; row < r.count; row++) {
        const float *x = r.x + row * r.size, *g = r.g + row * r.size, *h = g;
        float *y = r.y + row * r.size;
        vector mean, inverse = measure(&r, x, &mean), of_h = {0}, of_both;
        if (r.weight) {
            EACH(l, SET(y, AT(g) * AT(r.weight)));
            EACH(l, SET(r.of_weight, AT(r.of_weight) + AT(g) * ((AT(x) - mean) * inverse)));
            h = y;
        }
        if (r.of_bias) EACH(l, SET(r.of_bias, AT(r.of_bias) + AT(g)));
        if (r.centres) SUM(of_h, l, AT(h));
        SUM(of_both, l, AT(h) * (AT(x) - mean));
        of_h *= share;
        of_both = of_both * inverse * share * inverse;
        EACH(l, SET(y, (AT(h) - of_h - (AT(x) - mean) * of_both) * inverse));
    }
}

/* ---- Attention ---- */

ALWAYS_INLINE void weigh_line(line l, int64_t offset, int64_t number, const cm_scores *scores) {
    const cm_scores s = *scores;
    const vector hidden = splat(-INFINITY);
    float *y = s.values + offset;
    for (int64_t key = s.seen + number; l.across && key < l.size; key++)
        store(y + key * l.stride, choose(first_lanes(CM_MIN(key - s.seen - number + 1, LANES)),
                                         s.scale < 0 ? -hidden : hidden, load(y + key * l.stride)));
    vector top, total;
    if (!s.mask)
        TOP(top, l, kept(y + at, AT(y) * s.scale, lanes));
    else if (s.mask_is_bool)
        TOP(top, l, kept(y + at, choose(AT(s.mask + offset) == 0, hidden, AT(y) * s.scale), lanes));
    else
        TOP(top, l, kept(y + at, AT(y) * s.scale + AT(s.mask + offset), lanes));
    vector shift = choose(top == hidden, splat(0), top);
    SUM(total, l, kept(y + at, falling_exp(AT(y) - shift), lanes));
    store_lanes(s.tops + number, top, l.across ? LANES : 1);
    store_lanes(s.inverses + number, choose(total == 0, total, 1 / total), l.across ? LANES : 1);
}

static void weigh(const cm_scores *scores) {
    const cm_lines all = scores->lines;
    for (int64_t i = 0; !all.across && i < all.count; i++)
        weigh_line(along(all.size), i * all.stride, i, scores);
    for (int64_t i = 0; all.across && i < all.count; i += LANES)
        weigh_line((line){true, all.size, all.stride, LANES}, i, i, scores);
}

static void weigh_back(const cm_scores *scores, float *g) {
    const cm_scores s = *scores;
    line l = {true, s.lines.size, s.lines.stride, LANES};
    for (int64_t first = 0; first < s.lines.count; first += LANES) {
        float *p = s.values + first, *of_p = g + first;
        vector inverse = load(s.inverses + first), total;
        SUM(total, l, kept(p + at, AT(p) * inverse, lanes) * AT(of_p));
        EACH(l, SET(of_p, AT(p) * (AT(of_p) - total) * s.scale));
    }
}

/* Four lines at a time, of which those past the last repeat it. */
static void dots(float *y, const float *x, const float *matrix, const cm_lines *lines) {
    const cm_lines all = *lines;
    for (int64_t first = 0; first < all.count; first += 4) {
        const float *rows[4];
        vector sums[4] = {{0}};
        UNROLLED
        for (int64_t i = 0; i < 4; i++)
            rows[i] = matrix + CM_MIN(first + i, all.count - 1) * all.stride;
        EACH(along(all.size), {
            vector v = AT(x);
            __builtin_prefetch(rows[0] + 16 * all.stride + 4 * at);
            __builtin_prefetch(rows[0] + 16 * all.stride + 4 * at + 16);
            UNROLLED for (int i = 0; i < 4; i++) sums[i] += v * AT(rows[i]);
        });
        quarter four = totals(sums[0], sums[1], sums[2], sums[3]);
        if (first + 4 <= all.count)
            memcpy(y + first, &four, sizeof four);
        else
            for (int64_t i = 0; first + i < all.count; i++) y[first + i] = four[i];
    }
}

ALWAYS_INLINE void mix_columns(float *y, const float *x, const float *matrix, cm_lines all,
                               int vectors, int64_t lanes) {
    vector sums[8] = {{0}};
    for (int64_t i = 0; i < all.count; i++) {
        const float *row = matrix + i * all.stride;
        UNROLLED
        for (int64_t v = 0; v < vectors; v++) {
            if (v * LANES % 16 == 0) __builtin_prefetch(row + 16 * all.stride + v * LANES);
            sums[v] += x[i] * load_lanes(row + v * LANES, lanes);
        }
    }
    UNROLLED
    for (int64_t v = 0; v < vectors; v++) store_lanes(y + v * LANES, sums[v], lanes);
}

static void mix(float *y, const float *x, const float *matrix, const cm_lines *lines) {
    int64_t at = 0;
    UNROLLED
    for (int64_t vectors = 8; vectors; vectors /= 2)
        for (; at + vectors * LANES <= lines->size; at += vectors * LANES)
            mix_columns(y + at, x, matrix + at, *lines, (int)vectors, LANES);
    if (at < lines->size) mix_columns(y + at, x, matrix + at, *lines, 1, lines->size - at);
}

extern const cm_row_kernels JOIN(cm_row_kernels_, CM_ISA);
const cm_row_kernels JOIN(cm_row_kernels_, CM_ISA) = {
    .tally = tally,
    .softmax = softmax,
    .cross_entropy = cross_entropy,
    .norm = norm,
    .norm_gradient = norm_gradient,
    .weigh = weigh,
    .weigh_back = weigh_back,
    .dots = dots,
    .mix = mix,
    .scale = scale,
};
