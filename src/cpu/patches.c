#include "cpu/patches.h"

/* A part's input should stay in the second cache. But a weight is packed again for each part,
 * unless it is small. */
enum { CACHED_FLOATS = 1 << 15, LEAST_PLACES = 192, MOST_PLACES = 2048, SMALL_WEIGHT = 1 << 14 };

cm_image cm_image_of(float *elements, const int64_t sizes[], int64_t channels, bool in_planes) {
    int64_t plane = sizes[0] * sizes[1] * sizes[2], pixel = in_planes ? 1 : channels;
    return (cm_image){elements,
                      plane * channels,
                      {sizes[1] * sizes[2] * pixel, sizes[2] * pixel, pixel},
                      in_planes ? plane : 1};
}

static bool is_in_planes(const cm_image *x) {
    return x->channel != 1;
}

/* How much of x that many outputs reach. */
static int64_t extent_of(const cm_geometry *g, int axis, int64_t outputs) {
    return (outputs - 1) * g->strides[axis] + CM_MAX(g->kernels[axis] - 1, 0) * g->dilations[axis] +
           1;
}

/* The pixels that this many lines reach, or a little more. */
static double reached_pixels(const cm_patch_plan *plan, int64_t lines) {
    const cm_geometry *g = &plan->conv->g;
    double pixels = (double)cm_ceil_div(lines, plan->lines);
    for (int axis = 0; axis < CM_MAX_SPATIAL; axis++)
        pixels *= (double)extent_of(g, axis,
                                    axis == plan->axis ? CM_MIN(lines, plan->lines) : g->y[axis]);
    return pixels;
}

cm_status cm_plan_patches(cm_patch_plan *plan, const cm_convolution *conv, int64_t channels,
                          bool spreads) {
    const cm_geometry *g = &conv->g;
    int axis = g->y[0] > 1 ? 0 : g->y[1] > 1 ? 1 : 2;
    *plan = (cm_patch_plan){conv, axis, g->y[axis], g->y_plane / g->y[axis]};
    int64_t panels = cm_ceil_div(channels, CM_PANEL);
    bool copies = false, in_planes = is_in_planes(&conv->x);
    for (int i = 0; i < CM_MAX_SPATIAL; i++)
        copies |= g->before[i] > 0 || extent_of(g, i, g->y[i]) - g->before[i] > g->x[i];
    /* The taps of a window must not all fall in one set either. */
    spreads = !in_planes && !(panels % (spreads ? 4 : 16)) && (spreads || g->taps > 1);
    if (copies || spreads) plan->pixel = spreads ? (panels + 1) * CM_PANEL : CM_MAX(channels, 1);

    double place_floats = (double)(channels + 1) * (double)g->strides[0] * (double)g->strides[1] *
                          (double)g->strides[2];
    bool packs_again = g->x_channels * g->taps * g->y_channels > SMALL_WEIGHT || g->groups > 1;
    int64_t places = CM_MIN((int64_t)((double)CACHED_FLOATS / place_floats), MOST_PLACES);
    if (cm_is_depthwise(g)) packs_again = false;
    places = CM_MAX(places, packs_again ? LEAST_PLACES : 4 * CM_TILE_ROWS);
    plan->most_lines = CM_MIN(cm_ceil_div(places, plan->line_places), g->batch * plan->lines);

    double words = 2 * (double)(plan->most_lines * plan->line_places) +
                   (double)g->x_channels * (double)g->taps;
    double bytes = words * sizeof(int64_t) +
                   reached_pixels(plan, plan->most_lines) * (double)plan->pixel * sizeof(float);
    if (bytes > 0x1p52) return cm_status_of(cm_fail_memory());
    plan->bytes = cm_round_up((size_t)bytes, 64) + 64;
    return CM_OK;
}

/* ---- Loading ---- */

/* The places of a box, in row-major order. */
static void fill_table(int64_t *table, int64_t start, const int64_t sizes[], const int64_t steps[],
                       const int64_t strides[]) {
    for (int64_t i = 0; i < sizes[0]; i++)
        for (int64_t j = 0; j < sizes[1]; j++)
            for (int64_t k = 0, at = start + i * steps[0] * strides[0] + j * steps[1] * strides[1];
                 k < sizes[2]; k++, at += steps[2] * strides[2])
                *table++ = at;
}

/* One plane of pixels that have `width` floats each. `corner` is where the copy starts in x. */
static void copy_padded(const cm_image *to, const int64_t extents[], const cm_image *from,
                        const int64_t sizes[], const int64_t corner[], int64_t width) {
    int64_t pixel = to->axes[2], left = CM_MIN(CM_MAX(-corner[2], 0), extents[2]);
    int64_t right = CM_MAX(CM_MIN(sizes[2] - corner[2], extents[2]), left);
    for (int64_t i = 0; i < extents[0]; i++) {
        for (int64_t j = 0; j < extents[1]; j++) {
            float *line = to->elements + i * to->axes[0] + j * to->axes[1];
            int64_t level = corner[0] + i, row = corner[1] + j;
            if (level < 0 || level >= sizes[0] || row < 0 || row >= sizes[1] || left == right) {
                memset(line, 0, (size_t)(extents[2] * pixel) * sizeof(float));
                continue;
            }
            const float *source = from->elements + level * from->axes[0] + row * from->axes[1] +
                                  (corner[2] + left) * from->axes[2];
            memset(line, 0, (size_t)(left * pixel) * sizeof(float));
            if (pixel == width && from->axes[2] == width)
                memcpy(line + left * pixel, source,
                       (size_t)((right - left) * width) * sizeof(float));
            else
                cm_kernels_in_use()->copy_box(&(cm_box){{1, right - left, width},
                                                        line + left * pixel,
                                                        {0, pixel, 1},
                                                        source,
                                                        {0, from->axes[2], 1}});
            memset(line + right * pixel, 0, (size_t)((extents[2] - right) * pixel) * sizeof(float));
        }
    }
}

static cm_image copy_of(const cm_patch_plan *plan, cm_image x, int64_t images, int64_t channels,
                        const int64_t outputs[], const int64_t corner[], float *room) {
    const cm_geometry *g = &plan->conv->g;
    int64_t extents[CM_MAX_SPATIAL];
    for (int axis = 0; axis < CM_MAX_SPATIAL; axis++)
        extents[axis] = extent_of(g, axis, outputs[axis]);
    bool in_planes = is_in_planes(&x);
    cm_image copy = cm_image_of(room, extents, plan->pixel, in_planes);
    for (int64_t image = 0; image < images; image++) {
        for (int64_t plane = 0; plane < (in_planes ? channels : 1); plane++) {
            cm_image to = copy, from = x;
            to.elements += image * copy.image + plane * copy.channel;
            from.elements += image * x.image + plane * x.channel;
            copy_padded(&to, extents, &from, g->x, corner, in_planes ? 1 : channels);
        }
    }
    return copy;
}

cm_patches cm_load_patches(const cm_patch_plan *plan, int64_t line, int64_t end,
                           int64_t first_channel, int64_t channels, void *scratch) {
    const cm_convolution *conv = plan->conv;
    const cm_geometry *g = &conv->g;
    int64_t image = line / plan->lines, top = line % plan->lines, left = end - line;
    int64_t images = top ? 0 : CM_MIN(left, plan->most_lines) / plan->lines;
    left = CM_MIN(left, plan->lines - top);
    int64_t outputs[] = {g->y[0], g->y[1], g->y[2]};
    int64_t corner[] = {-g->before[0], -g->before[1], -g->before[2]};
    if (!images) outputs[plan->axis] = cm_ceil_div(left, cm_ceil_div(left, plan->most_lines));
    corner[plan->axis] += top * g->strides[plan->axis];
    images = CM_MAX(images, 1);

    cm_patches p = {images * outputs[plan->axis], line * plan->line_places};
    p.count = p.lines * plan->line_places;
    p.places = scratch;
    p.results = p.places + p.count;
    p.offsets = p.results + p.count;
    size_t tables = (size_t)(2 * p.count + g->x_channels * g->taps) * sizeof(int64_t);

    cm_image x = conv->x;
    x.elements += image * x.image + first_channel * x.channel;
    if (plan->pixel)
        x = copy_of(plan, x, images, channels, outputs, corner,
                    (float *)((char *)scratch + cm_round_up(tables, 64)));
    else
        x.elements += corner[0] * x.axes[0] + corner[1] * x.axes[1] + corner[2] * x.axes[2];
    p.elements = x.elements;
    p.channel = x.channel;

    const cm_image *y = &conv->y;
    for (int64_t i = 0, each = p.count / images; i < images; i++) {
        fill_table(p.places + i * each, i * x.image, outputs, g->strides, x.axes);
        fill_table(p.results + i * each, (image + i) * y->image + top * y->axes[plan->axis],
                   outputs, (int64_t[]){1, 1, 1}, y->axes);
    }
    if (g->x_channels) fill_table(p.offsets, 0, g->kernels, g->dilations, x.axes);
    for (int64_t i = g->taps; i < g->x_channels * g->taps; i++)
        p.offsets[i] = p.offsets[i - g->taps] + x.channel;
    return p;
}
