/* The inner loops. kernels.c is compiled once for each instruction set, and one of the resulting
 * tables is chosen at run time. */
#ifndef CM_CPU_KERNELS_H
#define CM_CPU_KERNELS_H

#include "cpu/move_kernels.h"
#include "cpu/row_kernels.h"
#include "cpu/step_kernels.h"
#include "cpu/tiles.h"
#include "ops/elementwise.h"

/* y[i] = f(x[0][i], x[1][i], x[2][i]), all of one type, where false and true are 0 and 1. Inputs
 * that the function lacks repeat the first. y may be one of the inputs. */
typedef void cm_map_loop(void *y, const void *const x[3], int64_t count);

enum { CM_WIDEST_VECTOR = 16 };

/* Floats to copy, along three axes. */
typedef struct cm_box {
    int64_t sizes[3];
    float *to;
    int64_t to_strides[3];
    const float *from;
    int64_t from_strides[3];
} cm_box;

/* y[m][p] = bias[m] + the sum over k of w[m][k] x[offsets[k] + p] */
typedef struct cm_correlation {
    int64_t rows, depth;
    int64_t length; /* a multiple of the kernels' `lanes` */
    const float *w, *bias /* or NULL */, *x;
    const int64_t *offsets;
    float *y;
} cm_correlation;

/* Those of ops/update.h, at one step. */
typedef struct cm_update_factors {
    float scale, limit, penalty;      /* of the gradient */
    float beta1, rest1, beta2, rest2; /* a rest is 1 - beta */
    float shrink, step_size, unbias, epsilon;
    bool nesterov;
} cm_update_factors;

/* `out` and `in` are the parameter and its moments. */
typedef void cm_update_loop(float *const out[], const float *const in[], const float *gradient,
                            const cm_update_factors *factors, int64_t count);

/* `count` elements of a draw of cm_op_uniform, from the first of a block. */
struct cm_key;
typedef void cm_uniform_loop(float *y, const struct cm_key *key, int64_t block, int64_t count);

/* Rows `length` elements apart: F32, halves, or I8 with a scale for each `block`, `blocks` to a
 * row. */
typedef struct cm_stored_rows {
    cm_dtype dtype;
    const void *values;
    const float *scales;
    int64_t length, block, blocks;
} cm_stored_rows;

/* Loops over a weight as it is stored, from stored_kernels.c. The first three take a block w of it:
 * `rows` rows from `row`, and of each, `length` elements from `first`. */
typedef void cm_weight_loop(float *y, const float *x, const cm_stored_rows *w, int64_t row,
                            int64_t rows, int64_t first, int64_t length);
typedef struct cm_stored_kernels {
    /* y[i y_down + j] = w[i][j] */
    void (*expand)(float *y, int64_t y_down, const cm_stored_rows *w, int64_t row, int64_t rows,
                   int64_t first, int64_t length);
    cm_weight_loop *add_rows; /* y[j] += the sum over i of x[i] w[i][j] */
    cm_weight_loop *add_dots; /* y[i] += the sum over j of x[j] w[i][j] */

    /* y = (field - zero) * scale, for blocks of a multiple of 8 fields of 2, 4 or 8 bits. */
    void (*expand_packed)(float *y, const uint8_t *fields, int bits, const float *scales,
                          const float *zeros, int64_t blocks, int64_t block);
} cm_stored_kernels;

/* These make the pairs and scales of multiply_pairs. No row or column gets a norm over 32,000, so
 * no sum can overflow. */
typedef struct cm_pair_kernels {
    void (*round_rows)(float *to, int64_t to_down, float *scales, const float *from,
                       int64_t from_down, int64_t rows, int64_t depth);
    /* In place. */
    void (*round_panels)(float *panels, float *scales, int64_t depth, int64_t columns);
    /* Straight from Q8 whose rows run across whole panels, each within one block. */
    void (*round_blocks)(float *panels, float *scales, const cm_stored_rows *w, int64_t row,
                         int64_t depth, int64_t column, int64_t columns);
} cm_pair_kernels;

typedef struct cm_kernels {
    const char *name;
    int lanes;               /* floats in a vector */
    cm_map_loop *const *map; /* F32, by cm_scalar_function */

    void (*correlate)(const cm_correlation *correlation);
    /* The adjoint in w, which it adds to `sums` (rows, depth), from y and x. */
    void (*correlate_back)(const cm_correlation *correlation, float *sums);

    /* For p below `length`, whole vectors: best[p] is the first greatest x[offsets[k] + p], or the
     * first NaN, and winners[p] is its k. */
    void (*best_tap)(float *best, int32_t *winners, const float *x, const int64_t *offsets,
                     int32_t taps, int64_t length);

    void (*fill)(float *y, float value, int64_t count);
    void (*copy_box)(const cm_box *box);

    cm_update_loop *updates[3]; /* by cm_optimizer_variant */
    /* Of factor * x. */
    float (*sum_of_squares)(const float *x, float factor, int64_t count);

    cm_uniform_loop *uniform;

    const cm_row_kernels *rows;
    const cm_step_kernels *steps;
    const cm_move_kernels *moves;
    const cm_stored_kernels *stored;
    const cm_tile_kernels *tiles;
    const cm_pair_kernels *pairs;
    const struct cm_image_kernels *images;
    const struct cm_cell_kernels *cells;
} cm_kernels;

/* The best that the processor runs, or the one that CAMEO_CPU_KERNELS names if it runs that. */
const cm_kernels *cm_kernels_in_use(void);

/* For tests: those that the processor runs, from the plainest, ending in NULL; and a way to choose.
 */
const cm_kernels *cm_kernels_at(size_t index);
void cm_use_kernels(const cm_kernels *kernels);

#endif
