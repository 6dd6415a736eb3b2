/* Compiled once for each instruction set, which CM_ISA names. */
#include "cpu/kernels.h"

#include "cpu/vector.h"

#include <math.h>

/* ---- Optimizers ---- */

ALWAYS_INLINE float prepared(float g, float p, const cm_update_factors *f) {
    g *= f->scale;
    g = f->limit < g ? f->limit : g;
    return (-f->limit > g ? -f->limit : g) + f->penalty * p;
}

static void sgd(float *const out[], const float *const in[], const float *gradient,
                const cm_update_factors *factors, int64_t count) {
    const cm_update_factors f = *factors;
    float *p_out = out[0];
    const float *p_in = in[0];
    INDEPENDENT
    for (int64_t i = 0; i < count; i++)
        p_out[i] = p_in[i] - f.step_size * prepared(gradient[i], p_in[i], &f);
}

static void momentum(float *const out[], const float *const in[], const float *gradient,
                     const cm_update_factors *factors, int64_t count) {
    const cm_update_factors f = *factors;
    float *p_out = out[0], *m_out = out[1];
    const float *p_in = in[0], *m_in = in[1];
    float of_gradient = f.nesterov ? 1 : 0, of_moment = f.nesterov ? f.beta1 : 1;
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        float p = p_in[i], g = prepared(gradient[i], p, &f), m = f.beta1 * m_in[i] + g;
        p_out[i] = p - f.step_size * (of_gradient * g + of_moment * m);
        m_out[i] = m;
    }
}

static void adam(float *const out[], const float *const in[], const float *gradient,
                 const cm_update_factors *factors, int64_t count) {
    const cm_update_factors f = *factors;
    float *p_out = out[0], *m_out = out[1], *v_out = out[2];
    const float *p_in = in[0], *m_in = in[1], *v_in = in[2];
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        float p = p_in[i], g = prepared(gradient[i], p, &f);
        float m = f.beta1 * m_in[i] + f.rest1 * g, v = f.beta2 * v_in[i] + f.rest2 * g * g;
        p_out[i] = p * f.shrink - f.step_size * m / (sqrtf(v) * f.unbias + f.epsilon);
        m_out[i] = m;
        v_out[i] = v;
    }
}

static float sum_of_squares(const float *x, float factor, int64_t count) {
    vector sums[4] = {{0}};
    int64_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        UNROLLED
        for (int64_t j = 0; j < 4; j++) {
            vector scaled = load(x + i + j * LANES) * factor;
            sums[j] += scaled * scaled;
        }
    }
    quarter four = fold((sums[0] + sums[1]) + (sums[2] + sums[3]));
    float total = (four[0] + four[1]) + (four[2] + four[3]);
    for (; i < count; i++) total += (x[i] * factor) * (x[i] * factor);
    return total;
}

/* ---- Pools ---- */

static void best_tap(float *best, int32_t *winners, const float *x, const int64_t *offsets,
                     int32_t taps, int64_t length) {
    for (int64_t at = 0; at < length; at += LANES) {
        vector top = load(x + offsets[0] + at);
        mask winner = {0};
        for (int32_t k = 1; k < taps; k++) {
            vector value = load(x + offsets[k] + at);
            mask keeps = (value <= top) | (top != top);
            top = (vector)(((mask)top & keeps) | ((mask)value & ~keeps));
            winner = (winner & keeps) | (k & ~keeps);
        }
        store(best + at, top);
        memcpy(winners + at, &winner, sizeof winner);
    }
}

/* ---- Copying ---- */

static void fill(float *y, float value, int64_t count) {
    for (int64_t i = 0; i < count; i++) y[i] = value;
}

/* Rows are often short, so they go in groups of `width`, of which the last overlaps the one before.
 */
ALWAYS_INLINE void copy_rows(const cm_box *box, int64_t to_step, int64_t from_step, int width) {
    const cm_box b = *box;
    for (int64_t i = 0; i < b.sizes[0]; i++) {
        for (int64_t j = 0; j < b.sizes[1]; j++) {
            float *to = b.to + i * b.to_strides[0] + j * b.to_strides[1];
            const float *from = b.from + i * b.from_strides[0] + j * b.from_strides[1];
            for (int64_t next = 0; next < b.sizes[2]; next += width) {
                int64_t at = CM_MIN(next, b.sizes[2] - width);
                if (width == 1) {
                    to[at * to_step] = from[at * from_step];
                } else if (from_step == 1) {
                    memcpy(to + at, from + at, (size_t)width * sizeof(float));
                } else {
                    quarter low, high;
                    memcpy(&low, from + 2 * at, sizeof low);
                    memcpy(&high, from + 2 * at + 3, sizeof high);
                    memcpy(to + at, &(quarter){low[0], low[2], high[1], high[3]}, sizeof low);
                }
            }
        }
    }
}

static void copy_box(const cm_box *box) {
    int64_t to_step = box->to_strides[2], from_step = box->from_strides[2], size = box->sizes[2];
    if (to_step != 1 || from_step > 2 || size < 4)
        copy_rows(box, to_step, from_step, 1);
    else if (from_step == 2)
        copy_rows(box, 1, 2, 4);
    else if (size < LANES)
        copy_rows(box, 1, 1, 4);
    else
        copy_rows(box, 1, 1, LANES);
}

/* ---- Correlation ----
 * A tile that hangs over the last row repeats that row, and drops the extra results. */

ALWAYS_INLINE void correlate_tile(const cm_correlation *c, int64_t row, int64_t at, int rows,
                                  int vectors) {
    const float *w[TILE_ROWS], *x = c->x + at;
    vector sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (int m = 0; m < rows; m++) {
        int64_t own = CM_MIN(row + m, c->rows - 1);
        w[m] = c->w + own * c->depth;
        UNROLLED
        for (int v = 0; v < vectors; v++) sums[m][v] = splat(c->bias ? c->bias[own] : 0);
    }
    const int64_t *offsets = c->offsets;
    for (int64_t k = 0, depth = c->depth; k < depth; k++) {
        vector xs[TILE_VECTORS];
        UNROLLED
        for (int64_t v = 0; v < vectors; v++) xs[v] = load(x + offsets[k] + v * LANES);
        UNROLLED
        for (int m = 0; m < rows; m++) {
            vector weight = splat(w[m][k]);
            UNROLLED
            for (int v = 0; v < vectors; v++) sums[m][v] += weight * xs[v];
        }
    }
    float *y = c->y + row * c->length + at;
    int64_t length = c->length, left = c->rows - row;
    UNROLLED
    for (int m = 0; m < rows; m++) {
        UNROLLED
        for (int64_t v = 0; v < vectors; v++)
            if (m < left) store(y + m * length + v * LANES, sums[m][v]);
    }
}

ALWAYS_INLINE void correlate_column(const cm_correlation *c, int64_t at, int vectors) {
    int64_t row = 0;
    for (; row + 1 < c->rows; row += TILE_ROWS) correlate_tile(c, row, at, TILE_ROWS, vectors);
    if (row < c->rows) correlate_tile(c, row, at, 1, vectors);
}

static void correlate(const cm_correlation *c) {
    int64_t at = 0;
    for (; at + TILE_VECTORS * LANES <= c->length; at += TILE_VECTORS * LANES)
        correlate_column(c, at, TILE_VECTORS);
    for (; at < c->length; at += LANES) correlate_column(c, at, 1);
}

/* Four rows of y against TILE_VECTORS rows of x, as dot products. */
ALWAYS_INLINE void correlate_back_tile(const cm_correlation *c, float *out, int64_t row,
                                       int64_t k) {
    const float *y[4], *x[TILE_VECTORS];
    vector sums[TILE_VECTORS][4] = {{{0}}};
    UNROLLED
    for (int m = 0; m < 4; m++) y[m] = c->y + CM_MIN(row + m, c->rows - 1) * c->length;
    UNROLLED
    for (int v = 0; v < TILE_VECTORS; v++) x[v] = c->x + c->offsets[CM_MIN(k + v, c->depth - 1)];
    for (int64_t at = 0, length = c->length; at < length; at += LANES) {
        vector xs[TILE_VECTORS];
        UNROLLED
        for (int v = 0; v < TILE_VECTORS; v++) xs[v] = load(x[v] + at);
        UNROLLED
        for (int m = 0; m < 4; m++) {
            vector ys = load(y[m] + at);
            IN_REGISTER(ys);
            UNROLLED
            for (int v = 0; v < TILE_VECTORS; v++) sums[v][m] += ys * xs[v];
        }
    }
    UNROLLED
    for (int v = 0; v < TILE_VECTORS; v++) {
        quarter four = totals(sums[v][0], sums[v][1], sums[v][2], sums[v][3]);
        UNROLLED
        for (int m = 0; m < 4; m++)
            if (row + m < c->rows && k + v < c->depth) out[(row + m) * c->depth + k + v] += four[m];
    }
}

static void correlate_back(const cm_correlation *c, float *sums) {
    for (int64_t row = 0; row < c->rows; row += 4)
        for (int64_t k = 0; k < c->depth; k += TILE_VECTORS) correlate_back_tile(c, sums, row, k);
}

#define TEXT_(name) #name
#define TEXT(name) TEXT_(name)

extern const cm_stored_kernels JOIN(cm_stored_kernels_, CM_ISA);
extern const cm_tile_kernels JOIN(cm_tile_kernels_, CM_ISA);
extern cm_map_loop *const JOIN(cm_maps_, CM_ISA)[];
extern const cm_step_kernels JOIN(cm_step_kernels_, CM_ISA);
extern const cm_move_kernels JOIN(cm_move_kernels_, CM_ISA);
extern const struct cm_image_kernels JOIN(cm_image_kernels_, CM_ISA);
extern const cm_row_kernels JOIN(cm_row_kernels_, CM_ISA);
cm_uniform_loop JOIN(cm_uniform_, CM_ISA);
extern const struct cm_cell_kernels JOIN(cm_cell_kernels_, CM_ISA);
extern const cm_pair_kernels JOIN(cm_pair_kernels_, CM_ISA);
extern const cm_kernels JOIN(cm_kernels_, CM_ISA);
const cm_kernels JOIN(cm_kernels_, CM_ISA) = {
    .name = TEXT(CM_ISA),
    .lanes = LANES,
    .map = JOIN(cm_maps_, CM_ISA),
    .correlate = correlate,
    .correlate_back = correlate_back,
    .best_tap = best_tap,
    .fill = fill,
    .copy_box = copy_box,
    .updates = {sgd, momentum, adam},
    .sum_of_squares = sum_of_squares,
    .uniform = JOIN(cm_uniform_, CM_ISA),
    .rows = &JOIN(cm_row_kernels_, CM_ISA),
    .steps = &JOIN(cm_step_kernels_, CM_ISA),
    .moves = &JOIN(cm_move_kernels_, CM_ISA),
    .stored = &JOIN(cm_stored_kernels_, CM_ISA),
    .tiles = &JOIN(cm_tile_kernels_, CM_ISA),
    .pairs = &JOIN(cm_pair_kernels_, CM_ISA),
    .images = &JOIN(cm_image_kernels_, CM_ISA),
    .cells = &JOIN(cm_cell_kernels_, CM_ISA),
};
