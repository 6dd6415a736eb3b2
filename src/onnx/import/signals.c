/* Spectra, windows and the mel scale. A signal's last axis holds a real part, and perhaps an
 * imaginary one. */
#include "onnx/import/common.h"
#include "onnx/import/fourier.h"
#include "onnx/tensor.h"
#include "ops/assemble.h"

#include <math.h>

/* ---- Transforms ---- */

/* Cuts an axis short, or fills it out with zeros. */
static cm_tensor *fitted(cm_tensor *x, int axis, cm_dim length) {
    cm_dim kept = cm_dim_min(cm_dim_of(x, axis), length);
    return cm_pad_axis(cm_narrow(x, axis, cm_fixed(0), kept), axis, cm_fixed(0),
                       cm_dim_sub(length, kept));
}

/* A real signal's whole spectrum (rows, 2, length), from the first half. */
static cm_tensor *with_conjugates(cm_tensor *half, int64_t length) {
    cm_tensor *upper = cm_flip(cm_slice(half, 2, 1, length - length / 2), CM_AXES(2));
    upper = cm_concat(CM_TENSORS(cm_slice(upper, 1, 0, 1), cm_neg(cm_slice(upper, 1, 1, 2))), 1);
    return cm_concat(CM_TENSORS(half, upper), 2);
}

static cm_tensor *transform(cm_tensor *x, int axis, cm_dim length, bool inverse, bool one_sided) {
    int last = cm_rank(x) - 1;
    int64_t parts = cm_size(x, -1);
    CM_REQUIRE(cm_scope_status());
    if (!cm_dtype_is_float(x->type.dtype) || parts < 1 || parts > 2)
        return cm_fail(CM_ERROR_SHAPE, "it needs floats, with one or two on the last axis");
    if (one_sided && !inverse && parts == 2)
        return cm_fail(CM_ERROR_SHAPE, "a complex signal has no one-sided spectrum");
    if (length.expression)
        return cm_fail(CM_ERROR_TRACE, "the length of its transform, %s, must be fixed",
                       cm_dim_text(length).chars);
    if (length.size < 1) return cm_fail(CM_ERROR_SHAPE, "the length must be positive");
    cm_dim half = cm_fixed(length.size / 2 + 1);
    x = cm_transpose(cm_transpose(x, axis, last - 1), last - 1, last);
    cm_shape others = cm_shape_splice(cm_shape_of(x), last - 1, 2, CM_SCALAR_SHAPE);
    x = fitted(cm_reshape_axes(x, 0, last - 1, CM_SHAPE(cm_shape_count(&others))), 1, cm_fixed(2));
    x = one_sided && inverse ? with_conjugates(fitted(x, 2, half), length.size)
                             : fitted(x, 2, length);
    x = cm_fourier(x, inverse);
    if (one_sided) x = inverse ? cm_slice(x, 1, 0, 1) : cm_slice(x, 2, 0, half);
    return cm_transpose(cm_transpose(cm_reshape_axes(x, 0, 1, others), last - 1, last), axis,
                        last - 1);
}

static cm_tensor *dft(const cm_onnx_node *node, cm_tensor *const x[]) {
    int rank = x[0]->type.shape.rank, axis;
    cm_axes given = {0};
    CM_REQUIRE(cm_axis_attribute(node, node->opset < 20 ? 1 : -2, rank, &axis) ||
               (x[2] && cm_read_axes(node, "axis", x[2], rank, &given)));
    if (given.count) axis = given.items[0];
    if (given.count > 1 || axis == rank - 1)
        return cm_fail(CM_ERROR_SHAPE, "it needs one axis, which is not the last");
    bool inverse = cm_integer_attribute(node, "inverse", 0);
    bool one_sided = cm_integer_attribute(node, "onesided", 0);
    cm_dim length = x[0]->type.shape.dims[axis];
    if (inverse && one_sided) length = cm_dim_sub(cm_dim_add(length, length), cm_fixed(2));
    CM_REQUIRE(cm_read_size(node, "dft_length", x[1], &length));
    return transform(x[0], axis, length, inverse, one_sided);
}

static cm_tensor *stft(const cm_onnx_node *node, cm_tensor *const x[]) {
    /* PyTorch writes a real signal without its last axis. */
    if (x[0]->type.shape.rank == 2)
        return stft(node, (cm_tensor *const[]){cm_unsqueeze(x[0], 2), x[1], x[2], x[3]});
    if (x[0]->type.shape.rank != 3) return cm_fail(CM_ERROR_SHAPE, "its signal needs three axes");
    cm_dim samples = cm_dim_of(x[0], 1), length = x[2] ? cm_dim_of(x[2], 0) : samples, step = {0};
    CM_REQUIRE(cm_read_size(node, "frame_step", x[1], &step) ||
               cm_read_size(node, "frame_length", x[3], &length));
    cm_dim room = cm_dim_sub(samples, length);
    if ((!step.expression && step.size < 1) || (!room.expression && room.size < 0))
        return cm_fail(CM_ERROR_SHAPE,
                       "the step must be positive, and a frame must fit the signal");
    cm_tensor *starts = cm_count_along(cm_dim_add(cm_dim_div(room, step), cm_fixed(1)), 0, 2, x[0]);
    cm_tensor *places =
        cm_add(cm_mul(starts, cm_dim_tensor(step)), cm_count_along(length, 0, 1, x[0]));
    cm_tensor *frames = cm_index_select(x[0], 1, places);
    if (x[2]) frames = cm_mul(frames, cm_unsqueeze(cm_shaped(x[2], CM_SHAPE(length), "window"), 1));
    return transform(frames, 2, length, false, cm_integer_attribute(node, "onesided", 1));
}

/* ---- Windows ---- */

enum { HANN, HAMMING, BLACKMAN };

static cm_status read_output_type(const cm_onnx_node *node, cm_dtype *dtype) {
    return cm_require_dtype(cm_integer_attribute(node, "output_datatype", CM_F32), dtype);
}

/* Each sum of cosines is a polynomial in sin(pi i / period)^2, in which nothing cancels. */
static cm_tensor *window(const cm_onnx_node *node, cm_tensor *const x[]) {
    static const double terms[][3] = {
        [HANN] = {0, 1}, [HAMMING] = {2.0 / 23, 21.0 / 23}, [BLACKMAN] = {0, 0.36, 0.64}};
    const double *term = terms[node->variant];
    cm_dim size = {0};
    cm_dtype dtype;
    CM_REQUIRE(read_output_type(node, &dtype) || cm_read_size(node, "size", x[0], &size));
    cm_dim gaps = cm_dim_sub(size, cm_fixed(!cm_integer_attribute(node, "periodic", 1)));
    cm_tensor *period = cm_dim_tensor(cm_dim_max(gaps, cm_fixed(1))), *i = cm_arange(size);
    i = cm_cast(cm_minimum(i, cm_sub(period, i)), cm_working_float(dtype));
    cm_tensor *s = cm_square(cm_sin(cm_div(cm_mul(i, cm_scalar(M_PI)), period)));
    cm_tensor *y = cm_mul(cm_add(cm_mul(s, cm_scalar(term[2])), cm_scalar(term[1])), s);
    return cm_cast(cm_add(y, cm_scalar(term[0])), dtype);
}

/* ---- The mel scale: triangles, whose corners are frequency bins ---- */

enum { BANDS, LENGTH, RATE, LOWEST, HIGHEST, MEL_INPUTS };

static double corner_bin(const double given[], int64_t corner) {
    double low = log1p(given[LOWEST] / 700), high = log1p(given[HIGHEST] / 700);
    double hertz = 700 * expm1(low + (high - low) * (double)corner / (given[BANDS] + 2));
    return floor((given[LENGTH] + 1) * (corner ? hertz : given[LOWEST]) / given[RATE]);
}

static cm_tensor *mel_weights(const cm_onnx_node *node, cm_tensor *const x[]) {
    static const char *const roles[] = {"num_mel_bins", "dft_length", "sample_rate",
                                        "lower_edge_hertz", "upper_edge_hertz"};
    double given[MEL_INPUTS] = {0};
    cm_dtype dtype;
    CM_REQUIRE(read_output_type(node, &dtype));
    for (int i = 0; i < MEL_INPUTS; i++) {
        CM_REQUIRE(cm_read_number(x[i], roles[i], &given[i]));
        if (!(given[i] >= (i == RATE) && given[i] <= INT32_MAX))
            return cm_fail(CM_ERROR_SHAPE, "its input '%s' cannot be %g", roles[i], given[i]);
    }
    int64_t bands = (int64_t)given[BANDS], bins = (int64_t)given[LENGTH] / 2 + 1;
    cm_tensor *y = cm_tensor_blank(&(cm_type){CM_F64, CM_SHAPE(bins, bands)}, "MelWeightMatrix");
    CM_REQUIRE(cm_status_of(y));
    double *weights = cm_elements(y);
    for (int64_t band = 0; band < bands; band++) {
        double peak = corner_bin(given, band + 1);
        double feet[] = {corner_bin(given, band), corner_bin(given, band + 2)};
        for (int64_t bin = 0; bin < bins; bin++) {
            double at = (double)bin, foot = feet[at > peak];
            weights[bin * bands + band] = at == peak     ? 1
                                          : foot == peak ? 0
                                                         : fmax((at - foot) / (peak - foot), 0);
        }
    }
    return cm_cast(y, dtype);
}

#define WINDOW "output_datatype:i periodic:b"

const cm_operator cm_signal_operators[] = {
    {"DFT", 17, 19, "Th", "axis:i inverse:b onesided:b", dft, .in_f32 = true},
    {"DFT", 20, 0, "Thh", "inverse:b onesided:b", dft, .in_f32 = true},
    {"STFT", 17, 0, "THsh", "onesided:b", stft, .in_f32 = true},
    {"HannWindow", 17, 0, "H", WINDOW, window, HANN},
    {"HammingWindow", 17, 0, "H", WINDOW, window, HAMMING},
    {"BlackmanWindow", 17, 0, "H", WINDOW, window, BLACKMAN},
    {"MelWeightMatrix", 17, 0, "HHHHH", "output_datatype:i", mel_weights},
    {0},
};
