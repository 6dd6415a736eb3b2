/* From a picture to a tensor. A pretrained model has seen Pillow's pixels, so this gives the same:
 * colours are converted first, and then rows and columns are each resampled, in fixed point, to
 * whole samples. Only what the crop keeps is computed. */
#include "io/image/picture.h"
#include "tensor/tensor.h"

#include <inttypes.h>
#include <math.h>

enum { FRACTION_BITS = 22 };

/* ---- The picture, upright ---- */

struct upright {
    const cm_picture *picture;
    int64_t height, width;
    int64_t origin, down, across; /* in pixels of the picture */
    int channels;                 /* that a line has */
    int64_t white;
};

static struct upright turn(const cm_picture *picture, int channels) {
    static const struct {
        bool from_bottom, from_right, transposed;
    } turns[] = {
        [2] = {0, 1, 0}, [3] = {1, 1, 0}, [4] = {1, 0, 0}, [5] = {0, 0, 1},
        [6] = {1, 0, 1}, [7] = {1, 1, 1}, [8] = {0, 1, 1},
    };
    int way = picture->orientation;
    int64_t sizes[] = {picture->height, picture->width};
    int64_t steps[] = {turns[way].from_bottom ? -sizes[1] : sizes[1],
                       turns[way].from_right ? -1 : 1};
    int64_t origin = 0;
    for (int axis = 0; axis < 2; axis++) origin -= CM_MIN(steps[axis], 0) * (sizes[axis] - 1);
    int first = turns[way].transposed;
    return (struct upright){picture,
                            sizes[first],
                            sizes[!first],
                            origin,
                            steps[first],
                            steps[!first],
                            CM_MIN(channels, picture->channels),
                            picture->is_wide ? UINT16_MAX : UINT8_MAX};
}

/* Fills `line`, which is (channels, width). Grey is ITU-R 601's luma. */
static void read_line(const struct upright *image, int64_t y, uint16_t line[]) {
    const cm_picture *picture = image->picture;
    int stored = picture->channels;
    for (int64_t x = 0; x < image->width; x++) {
        int64_t pixel = image->origin + y * image->down + x * image->across;
        const uint8_t *at = picture->samples + (pixel * stored << picture->is_wide);
        uint32_t color[3] = {0};
        for (ptrdiff_t c = 0; c < CM_MIN(stored, 3); c++) {
            color[c] = picture->is_wide ? (uint32_t)at[2 * c] << 8 | at[2 * c + 1] : at[c];
            if (stored == 4) color[c] = (color[c] * at[3] + UINT8_MAX / 2) / UINT8_MAX;
        }
        if (stored > 1 && image->channels == 1)
            color[0] = (19595 * color[0] + 38470 * color[1] + 7471 * color[2] + (1 << 15)) >> 16;
        for (int c = 0; c < image->channels; c++) line[c * image->width + x] = (uint16_t)color[c];
    }
}

/* ---- Resampling ---- */

static double triangle(double x) {
    return fmax(1 - fabs(x), 0);
}

/* Keys's, with a = -1/2. */
static double cubic(double x) {
    x = fabs(x);
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

/* The samples along one axis that make up one of the result's. */
struct taps {
    int64_t first, count;
    int32_t *weights;
};

/* For the middle `kept` places of `size` samples resized to `resized`. When shrinking, the filter
 * widens to cover them all. NULL on failure. */
static struct taps *make_taps(int64_t size, int64_t resized, int64_t kept, bool bicubic) {
    double (*filter)(double) = bicubic ? cubic : triangle;
    double scale = (double)size / (double)resized, stretch = fmax(scale, 1);
    double reach = (bicubic ? 2 : 1) * stretch, skipped = nearbyint((double)(resized - kept) / 2);
    size_t most = 2 * (size_t)ceil(reach) + 1;
    struct taps *all = cm_temporary((size_t)kept, sizeof *all);
    int32_t *weights = cm_temporary((size_t)kept, most * sizeof *weights);
    if (!all || !weights) return NULL;
    for (int64_t place = 0; place < kept; place++, weights += most) {
        double center = (skipped + (double)place + 0.5) * scale, sum = 0;
        int64_t first = (int64_t)fmax(center - reach + 0.5, 0);
        int64_t count = (int64_t)fmin(center + reach + 0.5, (double)size) - first;
        double offset = (double)first - center + 0.5;
        for (int64_t i = 0; i < count; i++) sum += filter((offset + (double)i) / stretch);
        for (int64_t i = 0; i < count; i++)
            weights[i] = (int32_t)lround(filter((offset + (double)i) / stretch) / sum *
                                         (1 << FRACTION_BITS));
        all[place] = (struct taps){first, count, weights};
    }
    return all;
}

/* `samples` starts at the first tap. */
static uint16_t resample(const struct taps *taps, const uint16_t samples[], int64_t stride,
                         int64_t white) {
    int64_t sum = 1 << (FRACTION_BITS - 1);
    for (int64_t i = 0; i < taps->count; i++)
        sum += (int64_t)taps->weights[i] * samples[i * stride];
    return (uint16_t)CM_MIN(CM_MAX(sum, 0) >> FRACTION_BITS, white);
}

/* Lines `top` to `bottom` - 1 at the new width, as (channels, lines, width). NULL on failure. */
static uint16_t *resample_lines(const struct upright *image, const struct taps columns[],
                                int64_t width, int64_t top, int64_t bottom) {
    size_t sample_bytes = (size_t)image->channels * sizeof(uint16_t);
    uint16_t *line = cm_temporary((size_t)image->width, sample_bytes);
    uint16_t *lines = cm_temporary((size_t)((bottom - top) * width), sample_bytes);
    if (!line || !lines) return NULL;
    for (int64_t y = top; y < bottom; y++) {
        read_line(image, y, line);
        for (int c = 0; c < image->channels; c++) {
            const uint16_t *from = line + c * image->width;
            uint16_t *to = lines + (c * (bottom - top) + y - top) * width;
            for (int64_t x = 0; x < width; x++)
                to[x] = resample(&columns[x], from + columns[x].first, 1, image->white);
        }
    }
    return lines;
}

struct size {
    int64_t height, width;
};

static struct size resized_size(const struct upright *image, const cm_image_options *options) {
    int64_t side = options->shorter_side, shorter = CM_MIN(image->height, image->width);
    if (side) return (struct size){side * image->height / shorter, side * image->width / shorter};
    if (options->height) return (struct size){options->height, options->width};
    return (struct size){image->height, image->width};
}

cm_tensor *cm_picture_tensor(const char *path, const cm_picture *picture,
                             const cm_image_options *options) {
    struct upright image = turn(picture, options->channels);
    struct size resized = resized_size(&image, options);
    int64_t height = options->height ? options->height : resized.height;
    int64_t width = options->width ? options->width : resized.width;
    if (height > resized.height || width > resized.width)
        return cm_fail(CM_ERROR_SHAPE,
                       "'%s' is resized to %" PRId64 " by %" PRId64 ", too small to cut %" PRId64
                       " by %" PRId64 " from",
                       path, resized.width, resized.height, width, height);
    cm_tensor *result =
        cm_tensor_blank(&(cm_type){CM_F32, CM_SHAPE(options->channels, height, width)}, path);
    CM_REQUIRE(cm_status_of(result));
    const struct taps *rows = make_taps(image.height, resized.height, height, options->bicubic);
    const struct taps *columns = make_taps(image.width, resized.width, width, options->bicubic);
    if (!rows || !columns) return cm_failure();
    int64_t top = rows[0].first, bottom = rows[height - 1].first + rows[height - 1].count;
    const uint16_t *lines = resample_lines(&image, columns, width, top, bottom);
    if (!lines) return cm_failure();

    float *to = cm_elements(result), white = (float)image.white;
    for (int c = 0; c < options->channels; c++) {
        const uint16_t *plane = lines + c % image.channels * (bottom - top) * width;
        float mean = (float)options->mean[c], deviation = (float)options->deviation[c];
        for (int64_t y = 0; y < height; y++) {
            const uint16_t *from = plane + (rows[y].first - top) * width;
            for (int64_t x = 0; x < width; x++)
                *to++ = ((float)resample(&rows[y], from + x, width, image.white) / white - mean) /
                        deviation;
        }
    }
    return result;
}
