/* The loops that reduce or normalize rows of floats. */
#ifndef CM_CPU_ROW_KERNELS_H
#define CM_CPU_ROW_KERNELS_H

#include <cameo/base.h>

/* `count` lines of `size` elements. Lines that lie `across` are neighbours in memory, and their
 * elements are `stride` apart. Otherwise each line is contiguous, and the lines are `stride` apart.
 */
typedef struct cm_lines {
    int64_t count, size, stride;
    bool across;
} cm_lines;

/* The extremes pass NaN on. */
typedef enum cm_tally_kind {
    CM_TALLY_SUM,
    CM_TALLY_SQUARES,
    CM_TALLY_MAX,
    CM_TALLY_MIN
} cm_tally_kind;

/* Rows of a layer norm, or without `centres` of an RMS norm, or of the gradient of one. */
typedef struct cm_norm_rows {
    int64_t count, size;
    bool centres;
    float epsilon;
    const float *x, *g, *weight, *bias; /* all but x may be NULL */
    float *y;
    float *of_weight, *of_bias; /* the gradient adds to these, unless they are NULL */
} cm_norm_rows;

/* Lines of attention's scores, one for each query, which become exp(scale * score + mask - top). */
typedef struct cm_scores {
    cm_lines lines; /* across them, whole vectors */
    float *values;
    float scale;
    const float *mask; /* laid out as the values are, or NULL */
    bool mask_is_bool;
    int64_t seen; /* across, line i sees this many keys and i more */
    /* For each line. `inverses` are of the totals; one that sees nothing has -inf and zero. */
    float *tops, *inverses;
} cm_scores;

typedef struct cm_row_kernels {
    /* Takes each line into its total. Squares are of the distance from the line's centre. */
    void (*tally)(cm_tally_kind kind, double totals[], const float *x, const float centres[],
                  const cm_lines *lines);

    /* One of the first four of cm_softmax_variant. A gradient's x is the op's result. */
    void (*softmax)(int variant, float *y, const float *x, const float *g, const cm_lines *lines);
    /* Of one row. With a `y`, it writes g times the loss's gradient, and returns nothing of use. */
    float (*cross_entropy)(float *y, const float *x, int64_t size, int64_t label, float g);

    void (*norm)(const cm_norm_rows *rows);
    void (*norm_gradient)(const cm_norm_rows *rows);

    void (*weigh)(const cm_scores *scores);
    /* After that, across: makes the values the softmax, and turns `g`, the gradient of that, into
     * the gradient of the scores. */
    void (*weigh_back)(const cm_scores *scores, float *g);
    /* For contiguous lines: y[i] = the sum of x times line i; and y = the sum of x[i] line i. */
    void (*dots)(float *y, const float *x, const float *matrix, const cm_lines *lines);
    void (*mix)(float *y, const float *x, const float *matrix, const cm_lines *lines);
    /* y = x * factor */
    void (*scale)(float *y, const float *x, float factor, int64_t count);
} cm_row_kernels;

#endif
