#include "cpu/phases.h"

#include "cpu/grid.h"

struct taps {
    int64_t last, step;
};

static struct taps phase_axis(const cm_geometry *g, int axis, int64_t phase, cm_geometry *own) {
    int64_t stride = g->strides[axis], dilation = g->dilations[axis],
            origin = phase + g->before[axis];
    int64_t step = stride / cm_common_divisor(stride, dilation), last = g->kernels[axis] - 1;
    while (last >= 0 && (origin - last * dilation) % stride) last--;
    own->x[axis] = g->y[axis];
    own->y[axis] = cm_ceil_div(g->x[axis] - phase, stride);
    own->kernels[axis] = last < 0 ? 0 : last / step + 1;
    own->strides[axis] = 1;
    own->dilations[axis] = step * dilation / stride;
    own->before[axis] = (last * dilation - origin) / stride;
    own->y_plane *= own->y[axis];
    own->taps *= own->kernels[axis];
    return (struct taps){last, step};
}

/* From w (groups, y_channels, x_channels, all taps) to (groups, x_channels, y_channels, taps). */
struct filters {
    const cm_geometry *g;
    const float *from;
    float *to;
    const int64_t *taps; /* where each of the phase's is among all */
    int64_t count;
};

static void gather_filters(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    const struct filters *f = context;
    const int64_t in = f->g->x_channels, out = f->g->y_channels, all = f->g->taps, count = f->count;
    for (int64_t filter = 0; filter < out; filter++) {
        for (int64_t row = first, group = first / in, channel = first % in; row < end; row++) {
            const float *from = f->from + ((group * out + filter) * in + channel) * all;
            float *to = f->to + (row * out + filter) * count;
            for (int64_t tap = 0; tap < count; tap++) to[tap] = from[f->taps[tap]];
            if (++channel < in) continue;
            channel = 0;
            group++;
        }
    }
}

static cm_status start_phase(cm_phase *phase, const cm_geometry *g, const float *w) {
    cm_geometry *own = &phase->geometry;
    *own =
        (cm_geometry){g->batch,     g->groups, g->y_channels, g->x_channels, .x_plane = g->y_plane,
                      .y_plane = 1, .taps = 1};
    cm_layout window = {CM_F32, CM_MAX_SPATIAL};
    for (int64_t axis = 0, tap_stride = g->taps; axis < CM_MAX_SPATIAL; axis++) {
        struct taps taps = phase_axis(g, (int)axis, phase->at[axis], own);
        tap_stride /= g->kernels[axis];
        window.sizes[axis] = own->kernels[axis];
        window.strides[axis] = -taps.step * tap_stride;
        window.offset += taps.last * tap_stride;
    }
    int64_t rows = g->groups * g->x_channels, length = g->y_channels * own->taps;
    size_t bytes = cm_round_up((size_t)own->taps * sizeof(int64_t), 64);
    int64_t *taps = cm_shared_scratch(bytes + (size_t)(rows * length) * sizeof(float));
    if (!taps) return CM_ERROR_MEMORY;
    for (int64_t tap = 0; tap < own->taps; tap++) taps[tap] = cm_layout_locate(&window, tap);
    struct filters filters = {g, w, (float *)((char *)taps + bytes), taps, own->taps};
    phase->w = filters.to;
    return cm_cpu_ranges(rows, CM_MIN(length, CM_GRAIN / 8), 0, gather_filters, &filters);
}

cm_status cm_each_phase(const cm_geometry *g, const float *w,
                        cm_status (*convolve)(void *context, const cm_phase *phase),
                        void *context) {
    int64_t counts[CM_MAX_SPATIAL];
    for (int axis = 0; axis < CM_MAX_SPATIAL; axis++)
        counts[axis] = CM_MIN(g->strides[axis], g->x[axis]);
    for (int64_t i = 0; i < counts[0] * counts[1] * counts[2]; i++) {
        cm_phase phase = {
            .at = {i / counts[2] / counts[1], i / counts[2] % counts[1], i % counts[2]}};
        CM_TRY(start_phase(&phase, g, w));
        CM_TRY(convolve(context, &phase));
    }
    return CM_OK;
}
