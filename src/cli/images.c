#include "images.h"

#include "print.h"
#include "tensors.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *size_text, *mean_text, *deviation_text;
static int shorter_side;
static bool imagenet, bicubic;

const struct flag image_flags[] = {
    {"image-size", "N|HxW", "of images, where the model leaves it open", .text = &size_text},
    {"shorter-side", "N", "scale images to this, and cut out their centres",
     .count = &shorter_side},
    {"mean", "R,G,B", "taken off an image's values, which are 0 to 1", .text = &mean_text},
    {"deviation", "R,G,B", "that they are then divided by", .text = &deviation_text},
    {"imagenet", NULL, "ImageNet's mean, deviation and crop", .on = &imagenet},
    {"bicubic", NULL, "resize images with that filter, not a bilinear one", .on = &bicubic},
    {0},
};

/* One number stands for all `count`. */
static void parse_list(const char *flag, const char *text, char joint, int count, double values[]) {
    if (!text) return;
    const char *at = text;
    char *end;
    int found = 0;
    do {
        /* "0x28" is not hexadecimal here. */
        values[found++] = joint == 'x' ? (double)strtol(at, &end, 10) : strtod(at, &end);
        if (end == at) wrong_usage("--%s takes numbers, not '%s'", flag, text);
        at = end + 1;
    } while (found < count && *end == joint);
    if (*end || (found != 1 && found != count))
        wrong_usage("--%s takes one number or %d joined by '%c', not '%s'", flag, count, joint,
                    text);
    while (found < count) values[found++] = values[0];
}

/* Zero if it is open. */
static int64_t size_at(const cm_port *port, int axis) {
    cm_dim dim = port->shape.dims[port->shape.rank + axis];
    return dim.expression ? 0 : dim.size;
}

static bool is_channel_count(int64_t size) {
    return size == 1 || size == 3;
}

/* Which of the last three axes are what. With three axes in all, the first is the batch of grey
 * images unless it is 3. */
enum order { CHANNELS_FIRST, CHANNELS_LAST, GREY, FLAT };

static enum order order_of(const cm_port *port) {
    int rank = port->shape.rank;
    if (rank < 0) return CHANNELS_FIRST;
    if (rank < 3) return FLAT;
    if (!is_channel_count(size_at(port, -3)) && is_channel_count(size_at(port, -1)))
        return CHANNELS_LAST;
    return rank == 3 && size_at(port, -3) != 3 ? GREY : CHANNELS_FIRST;
}

/* A flat input takes a square, grey or in colour, unless it is told the size. */
static void size_for_flat(int64_t count, cm_image_options *options) {
    for (int channels = 1; channels <= 3; channels += 2) {
        int64_t side = llround(sqrt((double)count / channels));
        int64_t height = options->height ? options->height : side;
        int64_t width = options->width ? options->width : side;
        if (!count || count / channels / height / width != 1 || channels * height * width != count)
            continue;
        options->channels = channels;
        options->height = height;
        options->width = width;
    }
}

static cm_status choose_size(const cm_port *port, const char *path, cm_image_options *options) {
    double size[2] = {0};
    parse_list("image-size", size_text, 'x', 2, size);
    if (size_text && !(fmin(size[0], size[1]) >= 1 && fmax(size[0], size[1]) <= INT32_MAX))
        wrong_usage("--image-size takes sizes from 1, not '%s'", size_text);
    options->height = (int64_t)size[0];
    options->width = (int64_t)size[1];
    enum order order = order_of(port);
    if (port->shape.rank < 0) {
        options->channels = 3;
    } else if (order == FLAT) {
        if (port->shape.rank && size_at(port, -1)) size_for_flat(size_at(port, -1), options);
    } else if (port->shape.rank <= 4) {
        int last = order == CHANNELS_LAST;
        int64_t channels = order == GREY ? 1 : size_at(port, last ? -1 : -3);
        options->channels = is_channel_count(channels) ? (int)channels : channels ? 0 : 3;
        if (size_at(port, -2 - last)) options->height = size_at(port, -2 - last);
        if (size_at(port, -1 - last)) options->width = size_at(port, -1 - last);
    }
    if (!options->channels || !(cm_dtype_is_float(port->dtype) || port->dtype == CM_U8))
        return FAIL(CM_ERROR_SHAPE, "input '%s' is %s, which cannot take the image '%s'",
                    port->name, port_type(port).chars, path);
    if (!options->height != !options->width)
        return FAIL(CM_ERROR_SHAPE, "input '%s' is %s: give --image-size for '%s'", port->name,
                    port_type(port).chars, path);
    return CM_OK;
}

/* Returns the words for a notice. */
static struct text choose_scale(const cm_port *port, cm_image_options *options) {
    static const cm_image_options preset = {0, CM_IMAGENET};
    for (int c = 0; c < 3; c++) {
        options->mean[c] = imagenet ? preset.mean[c] : 0;
        options->deviation[c] = imagenet               ? preset.deviation[c]
                                : port->dtype == CM_U8 ? 1.0 / 255
                                                       : 1;
    }
    parse_list("mean", mean_text, ',', 3, options->mean);
    parse_list("deviation", deviation_text, ',', 3, options->deviation);
    if (!imagenet && !mean_text && !deviation_text)
        return port->dtype == CM_U8
                   ? (struct text){"from 0 to 255"}
                   : (struct text){"from 0 to 1 (see --imagenet, --mean and --deviation)"};
    if (port->dtype == CM_U8)
        wrong_usage("input '%s' takes bytes, which cannot be normalised", port->name);
    return (struct text){"normalised"};
}

cm_status choose_image_options(const cm_port *port, const char *path, cm_image_options *options) {
    *options = (cm_image_options){CM_OPTIONS_SIZE(cm_image_options), .shorter_side = shorter_side,
                                  .bicubic = bicubic};
    TRY(choose_size(port, path, options));
    if (imagenet && !options->height) options->height = options->width = 224;
    if (imagenet && !shorter_side)
        options->shorter_side =
            llround(fmax((double)options->height, (double)options->width) * 256 / 224);
    struct text scale = choose_scale(port, options), size = {"at its own size"};
    if (options->height)
        snprintf(size.chars, sizeof size.chars, "%s to %" PRId64 "x%" PRId64,
                 options->shorter_side ? "scaled and cut" : "stretched", options->height,
                 options->width);
    else if (options->shorter_side)
        size = (struct text){"scaled"};
    print_message("reading '%s' in %s, %s, with values %s", path,
                  options->channels == 1 ? "grey" : "RGB", size.chars, scale.chars);
    return CM_OK;
}

cm_tensor *arrange_images(const cm_port *port, cm_tensor *images) {
    enum order order = order_of(port);
    if (order == CHANNELS_LAST) images = cm_permute(images, CM_AXES(0, 2, 3, 1));
    if (order == GREY) images = cm_squeeze(images, 1);
    if (order == FLAT) images = cm_reshape(images, CM_SHAPE(cm_size(images, 0), -1));
    return cm_cast(port->dtype == CM_U8 ? cm_round(images) : images, port->dtype);
}

cm_tensor *read_image(const char *path, const cm_port *port) {
    cm_scope scope = cm_scope_begin();
    cm_image_options options;
    if (choose_image_options(port, path, &options)) return cm_scope_return(scope, NULL);
    cm_tensor *batch = arrange_images(port, cm_unsqueeze(cm_read_image_with(path, &options), 0));
    bool has_no_batch = cm_rank(batch) == port->shape.rank + 1 && port->shape.rank > 0;
    return cm_scope_return(scope, has_no_batch ? cm_squeeze(batch, 0) : batch);
}

cm_tensor *prepare_pixels(const char *path, const cm_port *port, cm_tensor *pixels) {
    cm_image_options options;
    print_message("reading '%s' as grey images, with values %s", path,
                  choose_scale(port, &options).chars);
    cm_scope scope = cm_scope_begin();
    cm_tensor *x = cm_div(cm_cast(cm_unsqueeze(pixels, 1), CM_F32), cm_scalar(255));
    if (options.mean[0] != 0 || options.deviation[0] != 1)
        x = cm_div(cm_sub(x, cm_scalar(options.mean[0])), cm_scalar(options.deviation[0]));
    return cm_scope_return(scope, arrange_images(port, x));
}
