/* Compiled once for each instruction set, as kernels.c is. */
#include "cpu/image_kernels.h"

#include "cpu/ahead.h"

#include <math.h>

/* ---- Winograd's F(4, 3), along each axis in turn ----
 * Filters are evaluated at 0, A, -A, B, -B and infinity. These points round several times less than
 * 1 and 2 do. The divisors of Lagrange's formula are left to the last of the three transforms. */

static const float A = 0.625f, B = 1.5f;
#define EACH(i, count) UNROLLED for (int64_t i = 0; i < (count); i++)

ALWAYS_INLINE void spread_pixels(vector t[6], const vector d[6]) {
    const float aa = A * A, bb = B * B;
    vector even_a = d[4] - bb * d[2], odd_a = d[3] - bb * d[1];
    vector even_b = d[4] - aa * d[2], odd_b = d[3] - aa * d[1];
    t[0] = d[4] - (aa + bb) * d[2] + aa * bb * d[0];
    t[1] = even_a + A * odd_a;
    t[2] = even_a - A * odd_a;
    t[3] = even_b + B * odd_b;
    t[4] = even_b - B * odd_b;
    t[5] = d[5] - (aa + bb) * d[3] + aa * bb * d[1];
}

ALWAYS_INLINE void spread_filter(vector u[6], vector g0, vector g1, vector g2) {
    vector even_a = g0 + A * A * g2, even_b = g0 + B * B * g2;
    u[0] = g0;
    u[1] = even_a + A * g1;
    u[2] = even_a - A * g1;
    u[3] = even_b + B * g1;
    u[4] = even_b - B * g1;
    u[5] = g2;
}

ALWAYS_INLINE void gather_sums(vector y[4], const vector m[6]) {
    const float aa = A * A, bb = B * B, a = 1 / (2 * aa * (aa - bb)), b = 1 / (2 * bb * (bb - aa));
    vector even_a = (m[1] + m[2]) * a, odd_a = (m[1] - m[2]) * (a * A);
    vector even_b = (m[3] + m[4]) * b, odd_b = (m[3] - m[4]) * (b * B);
    y[0] = m[0] * (1 / (aa * bb)) + (even_a + even_b);
    y[1] = odd_a + odd_b;
    y[2] = aa * even_a + bb * even_b;
    y[3] = m[5] + aa * odd_a + bb * odd_b;
}

ALWAYS_INLINE bool has(const cm_pixels *square, int axis, int64_t place) {
    return place >= square->first[axis] && place < square->end[axis];
}

ALWAYS_INLINE bool is_whole(const cm_pixels *square, int64_t side) {
    return has(square, 0, 0) && has(square, 1, 0) && CM_MIN(square->end[0], square->end[1]) >= side;
}

ALWAYS_INLINE void transform_pixel_vector(float *to, int64_t point, const float *x,
                                          const cm_pixels *s, bool whole, int64_t at,
                                          int64_t lanes) {
    vector half[6][6], d[6], t[6];
    for (int j = 0; j < 6; j++) {
        int64_t top = s->corner + j * s->steps[1] + at;
        EACH(i, 6)
        d[i] = whole || (has(s, 1, j) && has(s, 0, i))
                   ? load_lanes(x + (top + i * s->steps[0]), lanes)
                   : splat(0);
        spread_pixels(t, d);
        EACH(i, 6) half[i][j] = t[i];
    }
    for (int i = 0; i < 6; i++, to += 6 * point) {
        spread_pixels(t, half[i]);
        EACH(j, 6) store(to + j * point + at, t[j]);
    }
}

static void transform_pixels(float *to, int64_t point, const float *x, const cm_pixels *square,
                             int64_t channels) {
    const cm_pixels s = *square;
    if (is_whole(&s, CM_POINTS_SIDE))
        ALONG(channels, transform_pixel_vector, to, point, x, &s, true);
    else
        ALONG(channels, transform_pixel_vector, to, point, x, &s, false);
}

static void transform_filters(float *to, int64_t point, const float *filters, int64_t channels) {
    for (int64_t channel = 0; channel < channels; channel++) {
        for (int64_t at = 0; at < CM_PANEL; at += LANES) {
            const float *g = filters + channel * 9 * CM_PANEL + at;
            float *line = to + channel * CM_PANEL + at;
            vector half[3][6], u[6];
            EACH(j, 3)
            spread_filter(half[j], load(g + j * CM_PANEL), load(g + (3 + j) * CM_PANEL),
                          load(g + (6 + j) * CM_PANEL));
            EACH(i, 6) {
                spread_filter(u, half[0][i], half[1][i], half[2][i]);
                EACH(j, 6) store(line + j * point, u[j]);
                line += 6 * point;
            }
        }
    }
}

/* Element i of spread_filter's result, for elements that are `apart`. */
ALWAYS_INLINE vector spread_one(const float *g, int64_t apart, int64_t i) {
    if (i == 0 || i == 5) return load(g + (i ? 2 : 0) * apart);
    vector x = splat(i < 3 ? A : B), g0 = load(g), g1 = load(g + apart), g2 = load(g + 2 * apart);
    return i % 2 ? g0 + x * (g1 + x * g2) : g0 - x * (g1 - x * g2);
}

ALWAYS_INLINE void add_point(vector sums[], const float *pixels, int64_t j, vector u) {
    EACH(tile, CM_STRIP_TILES) {
        int64_t at = j * CM_STRIP_TILES + tile;
        sums[at] += u * splat(pixels[at * CM_STRIP_DEPTH]);
    }
}

/* Row i of the points. Its sums take 24 registers, and the order of its points spares the rest. */
ALWAYS_INLINE void multiply_row(float *y, const float *pixels, const float *g, int64_t channels,
                                bool adds, cm_ahead *ahead, int64_t i) {
    enum { SUMS = CM_POINTS_SIDE * CM_STRIP_TILES };
    vector sums[SUMS];
    y += i * SUMS * CM_PANEL;
    pixels += i * SUMS * CM_STRIP_DEPTH;
    const float *next = pixels + (int64_t)SUMS * CM_STRIP_DEPTH;
    EACH(at, SUMS) sums[at] = splat(0);
    for (int64_t k = 0; k < channels;) {
        for (int64_t end = fetch_ahead(ahead, k, channels); k < end; k++) {
            EACH(half, 2) __builtin_prefetch(next + k * SUMS + half * SUMS / 2);
            vector u[6], h[3];
            EACH(j, 3) h[j] = spread_one(g + (k * 9 + j) * CM_PANEL, 3 * CM_PANEL, i);
            spread_filter(u, h[0], h[1], h[2]);
            EACH(j, 6) add_point(sums, pixels + k, (j + 5) % 6, u[(j + 5) % 6]);
        }
    }
    if (adds) EACH(at, SUMS) sums[at] += load(y + at * CM_PANEL);
    EACH(at, SUMS) store(y + at * CM_PANEL, sums[at]);
}

static void multiply_points(float *sums, const float *pixels, const float *filters,
                            int64_t channels, bool adds, cm_ahead *ahead) {
    EACH(i, 6) multiply_row(sums, pixels, filters, channels, adds, ahead, i);
}

/* Returns zeros, or NaN where a sum is not finite. Whatever reaches a row reaches its first or last
 * result. */
ALWAYS_INLINE vector transform_sum_vector(float *y, const cm_pixels *s, const cm_finish *f,
                                          int64_t width, const float *sums, int64_t point,
                                          int64_t at, int64_t lanes) {
    vector half[4][6], m[6], row[4], check = splat(0);
    vector bias = f->bias ? load_lanes(f->bias + at, lanes) : splat(0);
    for (int j = 0; j < 6; j++) {
        EACH(i, 6) m[i] = load_lanes(sums + (i * 6 + j) * point + at, lanes);
        gather_sums(row, m);
        EACH(i, 4) half[i][j] = row[i];
    }
    for (int64_t i = 0; i < CM_MIN(s->end[0], 4); i++) {
        gather_sums(row, half[i]);
        check += (row[0] + row[3]) * 0;
        EACH(j, 4) row[j] += bias;
        if (f->addend) {
            const float *addend = f->addend + i * width * f->addend_down + at;
            EACH(j, 4) if (j < s->end[1]) row[j] += load_lanes(addend + j * f->addend_down, lanes);
        }
        if (f->clamps) EACH(j, 4) row[j] = between(splat(f->low), row[j], splat(f->high));
        float *line = y + s->corner + i * s->steps[0] + at;
        EACH(j, 4) if (j < s->end[1]) store_lanes(line + j * s->steps[1], row[j], lanes);
    }
    return check;
}

static bool transform_sums(float *y, const cm_pixels *square, const cm_finish *finish,
                           int64_t width, const float *sums, int64_t point, int64_t columns) {
    const cm_pixels s = *square;
    const cm_finish f = *finish;
    vector check = splat(0);
    ALONG(columns, check += transform_sum_vector, y, &s, &f, width, sums, point);
    return !any(check != 0);
}

/* ---- Max pools ---- */

ALWAYS_INLINE vector best_of(const cm_windows *w, const float *x, int64_t lanes, mask *winner) {
    vector best = w->taps ? load_lanes(x + w->offsets[0], lanes) : splat(-INFINITY);
    *winner = (mask){0};
    for (int32_t tap = 1; tap < w->taps; tap++) {
        vector value = load_lanes(x + w->offsets[tap], lanes);
        mask keeps = (value <= best) | (best != best);
        best = choose(keeps, best, value);
        *winner = (*winner & keeps) | (tap & ~keeps);
    }
    return best;
}

ALWAYS_INLINE void pool_vector(const cm_windows *w, int64_t i, int64_t at, int64_t lanes) {
    store_lanes(w->y + i * w->y_step + at, best_of(w, w->x + i * w->x_step + at, lanes, &(mask){0}),
                lanes);
}

static void pool(const cm_windows *windows) {
    const cm_windows w = *windows;
    for (int64_t i = 0; i < w.count; i++) ALONG(w.channels, pool_vector, &w, i);
}

ALWAYS_INLINE void pool_vector_back(const cm_windows *w, int64_t i, int64_t at, int64_t lanes) {
    mask winner;
    best_of(w, w->x + i * w->x_step + at, lanes, &winner);
    vector y = load_lanes(w->y + i * w->y_step + at, lanes);
    for (int32_t tap = 0; tap < w->taps; tap++) {
        float *sum = w->gradient + i * w->x_step + w->offsets[tap] + at;
        store_lanes(sum, load_lanes(sum, lanes) + (vector)((mask)y & (winner == tap)), lanes);
    }
}

static void pool_back(const cm_windows *windows) {
    const cm_windows w = *windows;
    for (int64_t i = 0; i < w.count; i++) ALONG(w.channels, pool_vector_back, &w, i);
}

extern const cm_image_kernels JOIN(cm_image_kernels_, CM_ISA);
const cm_image_kernels JOIN(cm_image_kernels_, CM_ISA) = {
    .transform_pixels = transform_pixels,
    .transform_filters = transform_filters,
    .multiply_points = LANES == 16 ? multiply_points : NULL,
    .transform_sums = transform_sums,
    .pool = pool,
    .pool_back = pool_back,
};
