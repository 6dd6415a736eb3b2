#include "onnx/import/fourier.h"

#include "ops/assemble.h"
#include "ops/view.h"

#include <cameo/device.h>
#include <cameo/ops.h>

#include <math.h>

/* One product transforms up to this many numbers. A longer row is split by its factors. */
enum { MOST_DIRECT = 64, BEST_FACTOR = 32 };

/* Part 0 or 1 of exp(-2 pi i k / n). It is exact at each quarter turn. */
static double root(int64_t k, int64_t n, int part) {
    int64_t quarters = 4 * (k % n) / n + part;
    double rest = M_PI_2 * (double)(4 * (k % n) % n) / (double)n;
    return (quarters % 2 ? sin(rest) : cos(rest)) * ((quarters + 1) / 2 % 2 ? -1 : 1);
}

/* A constant (rows, 2, columns), of the type and on the device of `like`. */
typedef double entry(int64_t row, int part, int64_t column, int64_t n);

static cm_tensor *table(entry *at, int64_t rows, int64_t columns, int64_t n, cm_tensor *like) {
    cm_dtype dtype = cm_dtype_of(like);
    CM_REQUIRE(cm_scope_status());
    cm_tensor *y = cm_tensor_blank(&(cm_type){dtype, CM_SHAPE(rows, 2, columns)}, "DFT");
    CM_REQUIRE(cm_status_of(y));
    char *element = cm_elements(y);
    for (int64_t i = 0; i < 2 * rows * columns; i++, element += cm_dtype_size(dtype))
        cm_element_store(dtype, element,
                         at(i / columns / 2, (int)(i / columns % 2), i % columns, n));
    return cm_to(y, cm_device_of(like));
}

/* The rows from n on are for the imaginary parts: the first ones, times i. */
static double power(int64_t row, int part, int64_t column, int64_t n) {
    if (row < n) return root(row * column, n, part);
    return root((row - n) * column, n, !part) * (part ? 1 : -1);
}

static double chirp(int64_t row, int part, int64_t column, int64_t n) {
    (void)row;
    return root(column * column, 2 * n, part);
}

/* Of complex numbers, with their parts on the axis before the last. */
static cm_tensor *product(cm_tensor *a, cm_tensor *b) {
    cm_tensor *real = cm_slice(b, -2, 0, 1), *imaginary = cm_slice(b, -2, 1, 2);
    cm_tensor *crossed = cm_concat(CM_TENSORS(cm_neg(imaginary), imaginary), -2);
    return cm_add(cm_mul(a, real), cm_mul(cm_flip(a, CM_AXES(-2)), crossed));
}

static cm_tensor *forward(cm_tensor *x, int64_t n);

/* Cooley and Tukey: transforms of a, a turn of each result, and transforms of b. */
static cm_tensor *by_factors(cm_tensor *x, int64_t a, int64_t b) {
    cm_dim rows = cm_dim_of(x, 0);
    x = cm_permute(cm_reshape(x, CM_SHAPE(rows, 2, a, b)), CM_AXES(0, 3, 1, 2));
    x = forward(cm_reshape(x, CM_SHAPE(cm_dim_mul(rows, cm_fixed(b)), 2, a)), a);
    x = product(cm_reshape(x, CM_SHAPE(rows, b, 2, a)), table(power, b, a, a * b, x));
    x = cm_reshape(cm_transpose(x, 1, 3), CM_SHAPE(cm_dim_mul(rows, cm_fixed(a)), 2, b));
    x = cm_permute(cm_reshape(forward(x, b), CM_SHAPE(rows, a, 2, b)), CM_AXES(0, 2, 3, 1));
    return cm_reshape(x, CM_SHAPE(rows, 2, a * b));
}

/* Bluestein: as 2 j k = j^2 + k^2 - (k - j)^2, it is a convolution, which any longer transform can
 * do. */
static cm_tensor *by_convolution(cm_tensor *x, int64_t n) {
    int64_t longer = 1;
    while (longer < 2 * n) longer *= 2;
    cm_dim zero = cm_fixed(0);
    cm_tensor *turns = table(chirp, 1, n, n, x);
    cm_tensor *back =
        cm_concat(CM_TENSORS(cm_slice(turns, 1, 0, 1), cm_neg(cm_slice(turns, 1, 1, 2))), 1);
    cm_tensor *filter =
        cm_concat(CM_TENSORS(cm_pad_axis(back, 2, zero, cm_fixed(longer + 1 - 2 * n)),
                             cm_flip(cm_slice(back, 2, 1, n), CM_AXES(2))),
                  2);
    x = forward(cm_pad_axis(product(x, turns), 2, zero, cm_fixed(longer - n)), longer);
    x = cm_fourier(product(x, forward(filter, longer)), true);
    return product(cm_slice(x, 2, 0, n), turns);
}

static cm_tensor *forward(cm_tensor *x, int64_t n) {
    if (n <= MOST_DIRECT)
        return cm_reshape(cm_matmul(cm_flatten(x, 1), cm_flatten(table(power, 2 * n, n, n, x), 1)),
                          cm_shape_of(x));
    for (int64_t factor = BEST_FACTOR; factor > 1; factor--)
        if (n % factor == 0) return by_factors(x, factor, n / factor);
    return by_convolution(x, n);
}

/* Swapping the parts before and after a transform turns it around. */
cm_tensor *cm_fourier(cm_tensor *x, bool inverse) {
    int64_t n = cm_size(x, 2);
    CM_REQUIRE(cm_scope_status());
    if (n < 1 || n > INT32_MAX)
        return cm_fail(CM_ERROR_SHAPE, "a transform's length must be from 1 to 2^31 - 1");
    if (!inverse) return forward(x, n);
    return cm_div(cm_flip(forward(cm_flip(x, CM_AXES(1)), n), CM_AXES(1)), cm_scalar((double)n));
}
