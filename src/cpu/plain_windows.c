/* Convolutions of F64, and unusual pools, straight from their definitions. */
#include "base/budget.h"
#include "cpu/cpu.h"

#include <math.h>

/* Where output `place` meets `tap` in its plane of x, or -1 in the padding. */
static int64_t meeting(const cm_geometry *g, int64_t place, int64_t tap) {
    int64_t at = 0, stride = 1;
    for (int i = CM_MAX_SPATIAL - 1; i >= 0; i--) {
        int64_t own =
            place % g->y[i] * g->strides[i] + tap % g->kernels[i] * g->dilations[i] - g->before[i];
        if (own < 0 || own >= g->x[i]) return -1;
        at += own * stride;
        stride *= g->x[i];
        place /= g->y[i];
        tap /= g->kernels[i];
    }
    return at;
}

/* Each of the three is the sum of the products of the other two, over the same meetings. */
static void convolve_plane(const cm_geometry *g, cm_conv_variant variant, double *x, double *w,
                           double *y) {
    for (int64_t place = 0; place < g->y_plane && !cm_must_stop(); place++) {
        for (int64_t tap = 0; tap < g->taps; tap++) {
            int64_t at = meeting(g, place, tap);
            for (int64_t channel = 0; at >= 0 && channel < g->x_channels; channel++) {
                double *input = &x[channel * g->x_plane + at],
                       *weight = &w[channel * g->taps + tap];
                if (variant == CM_CONV_FORWARD) y[place] += *input * *weight;
                if (variant == CM_CONV_TRANSPOSE) *input += y[place] * *weight;
                if (variant == CM_CONV_WEIGHT) *weight += *input * y[place];
            }
        }
    }
}

void cm_plain_conv(const cm_geometry *g, cm_conv_variant variant, double *x, double *w,
                   const double *bias, double *y) {
    int64_t channels = g->groups * g->y_channels;
    for (int64_t plane = 0; plane < g->batch * channels; plane++, y += g->y_plane) {
        for (int64_t place = 0; bias && place < g->y_plane; place++)
            y[place] = bias[plane % channels];
        convolve_plane(g, variant, x + plane / g->y_channels * g->x_channels * g->x_plane,
                       w + plane % channels * g->x_channels * g->taps, y);
    }
}

static bool beats(cm_dtype lane, cm_element value, cm_element best) {
    if (lane == CM_F64) return !isnan(best.f64) && !(value.f64 <= best.f64);
    return lane == CM_U64 ? value.u64 > best.u64 : (int64_t)value.u64 > (int64_t)best.u64;
}

/* Only the part of the window that lies in x is visited, however far it reaches. */
static int64_t winner(const cm_geometry *g, cm_dtype dtype, const char *plane, int64_t place) {
    cm_layout inside = {dtype, CM_MAX_SPATIAL};
    int64_t count = 1, corner = 0, stride = 1;
    for (int i = CM_MAX_SPATIAL - 1; i >= 0; place /= g->y[i], stride *= g->x[i--]) {
        int64_t start = place % g->y[i] * g->strides[i] - g->before[i], step = g->dilations[i];
        int64_t skipped = start < 0 ? cm_ceil_div(-start, step) : 0;
        if (skipped >= g->kernels[i] || (start += skipped * step) >= g->x[i]) return -1;
        count *= inside.sizes[i] =
            CM_MIN(g->kernels[i] - skipped, cm_ceil_div(g->x[i] - start, step));
        inside.strides[i] = CM_MIN(step, g->x[i]) * stride;
        corner += start * stride;
    }
    cm_dtype lane = cm_dtype_is_float(dtype) ? CM_F64 : cm_lane_dtype(dtype);
    cm_element best = {0}, value;
    int64_t found = -1;
    for (int64_t tap = 0; tap < count; tap++) {
        int64_t at = corner + cm_layout_locate(&inside, tap);
        cm_convert(lane, &value, 1, dtype, plane + (size_t)at * cm_dtype_size(dtype), 1, 1);
        if (found >= 0 && !beats(lane, value, best)) continue;
        best = value;
        found = at;
    }
    return found;
}

void cm_plain_pool(const cm_geometry *g, cm_pool_variant variant, cm_dtype dtype, const char *x,
                   const float *gradients, void *result) {
    size_t size = cm_dtype_size(dtype);
    if (gradients) memset(result, 0, (size_t)(g->batch * g->x_channels * g->x_plane) * size);
    for (int64_t i = 0; i < g->batch * g->x_channels * g->y_plane && !cm_must_stop(); i++) {
        const char *plane = x + (size_t)(i / g->y_plane * g->x_plane) * size;
        int64_t at = winner(g, dtype, plane, i % g->y_plane);
        if (gradients) {
            if (at >= 0) ((float *)result)[i / g->y_plane * g->x_plane + at] += gradients[i];
        } else if (variant == CM_POOL_INDICES)
            ((int64_t *)result)[i] = CM_MAX(at, 0);
        else if (at < 0)
            cm_element_store(dtype, (char *)result + (size_t)i * size, -INFINITY);
        else
            memcpy((char *)result + (size_t)i * size, plane + (size_t)at * size, size);
    }
}
