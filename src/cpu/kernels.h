/* The inner loops. kernels.c is compiled once for each instruction set, and one of the resulting
 * tables is chosen at run time. */
#ifndef CM_CPU_KERNELS_H
#define CM_CPU_KERNELS_H

#include "cpu/move_kernels.h"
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

/* Rows of `length` elements: halves, or I8 with a scale for each `block`, `blocks` to a row. */
typedef struct cm_stored_rows {
    cm_dtype dtype;
    const void *values;
    const float *scales;
    int64_t length, block, blocks;
} cm_stored_rows;

/* Loops over a weight w in small storage, from stored_kernels.c. */
typedef struct cm_stored_kernels {
    /* y[i] = w[row][first + i] */
    void (*expand)(float *y, const cm_stored_rows *w, int64_t row, int64_t first, int64_t count);
    /* y[i] += factor w[row][first + i] */
    void (*add_row)(float *y, float factor, const cm_stored_rows *w, int64_t row, int64_t first,
                    int64_t count);
    /* y[i] += the sum over k of x[k] w[first + i][k] */
    void (*add_dots)(float *y, const float *x, const cm_stored_rows *w, int64_t first,
                     int64_t count);

    /* One row to Q8. A block with an infinity or a NaN gets a scale of NaN. */
    void (*quantize)(int8_t *values, float *scales, const float *x, int64_t length, int64_t block);
    /* add_dots for such a row, in the blocks of w. The integers' products are exact. */
    void (*add_integer_dots)(float *y, const int8_t *values, const float *scales,
                             const cm_stored_rows *w, int64_t first, int64_t count);

    /* y = (field - zero) * scale, for blocks of a multiple of 8 fields of 2, 4 or 8 bits. */
    void (*expand_packed)(float *y, const uint8_t *fields, int bits, const float *scales,
                          const float *zeros, int64_t blocks, int64_t block);
} cm_stored_kernels;

typedef struct cm_kernels {
    const char *name;
    int lanes;               /* floats in a vector */
    cm_map_loop *const *map; /* F32, by cm_scalar_function */

    float (*sum)(const float *x, int64_t count);
    /* Passes over NaN. */
    float (*largest)(const float *x, int64_t count);
    /* y = exp(x - shift) */
    void (*exp_shifted)(float *y, const float *x, float shift, int64_t count);
    /* y = x * scale + shift */
    void (*affine)(float *y, const float *x, float scale, float shift, int64_t count);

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

    const cm_step_kernels *steps;
    const cm_move_kernels *moves;
    const cm_stored_kernels *stored;
    const cm_tile_kernels *tiles;
} cm_kernels;

/* The best that the processor runs, or the one that CAMEO_CPU_KERNELS names if it runs that. */
const cm_kernels *cm_kernels_in_use(void);

/* For tests: those that the processor runs, from the plainest, ending in NULL; and a way to choose.
 */
const cm_kernels *cm_kernels_at(size_t index);
void cm_use_kernels(const cm_kernels *kernels);

#endif
