/* Reading an image file, and what its formats share. */
#include "base/options.h"
#include "io/foreign.h"
#include "io/image/picture.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MOST_PIXELS = 1 << 28, LONGEST_SIDE = 1 << 16 };

cm_status cm_picture_allocate(const char *path, cm_picture *picture) {
    if (picture->height * picture->width > MOST_PIXELS)
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "'%s' is %" PRId64 " by %" PRId64 ", and an image may have %d pixels", path,
                        picture->width, picture->height, MOST_PIXELS);
    picture->samples = cm_temporary((size_t)picture->height, cm_picture_row_bytes(picture));
    return picture->samples ? CM_OK : CM_ERROR_MEMORY;
}

/* Zero past the end. */
static uint64_t tiff_number(cm_bytes tiff, uint64_t at, unsigned bytes) {
    uint64_t number = 0;
    for (unsigned i = 0; at + bytes <= tiff.size && i < bytes; i++)
        number = number << 8 | tiff.data[at + (tiff.data[0] == 'M' ? i : bytes - 1 - i)];
    return number;
}

/* A byte order, 42, and the offset of a directory: a count, and entries of a tag, a type, a count
 * and a value. */
int cm_exif_orientation(cm_bytes tiff) {
    enum { MAGIC = 42, ENTRY_BYTES = 12, ORIENTATION = 0x112, LONG = 4 };
    if (tiff_number(tiff, 2, 2) != MAGIC) return 1;
    uint64_t directory = tiff_number(tiff, 4, 4), count = tiff_number(tiff, directory, 2);
    for (uint64_t entry = directory + 2; count--; entry += ENTRY_BYTES) {
        if (tiff_number(tiff, entry, 2) != ORIENTATION) continue;
        uint64_t value =
            tiff_number(tiff, entry + 8, tiff_number(tiff, entry + 2, 2) == LONG ? 4 : 2);
        return value >= 1 && value <= 8 ? (int)value : 1;
    }
    return 1;
}

static bool is_side(int64_t length) {
    return length >= 0 && length <= LONGEST_SIDE;
}

cm_status cm_read_image_options(const cm_image_options *given, cm_image_options *options,
                                const char *function) {
    CM_TRY_OPTIONS(cm_image_options, known, given);
    if (!known.channels) known.channels = 3;
    if (known.channels != 1 && known.channels != 3)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: an image has 1 or 3 channels, not %d", function,
                        known.channels);
    if (!known.height != !known.width)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: give both a height and a width, or neither",
                        function);
    if (!is_side(known.height) || !is_side(known.width) || !is_side(known.shorter_side))
        return cm_raise(CM_ERROR_ARGUMENT, "%s: a side must be from 1 to %d pixels long", function,
                        LONGEST_SIDE);
    bool divides = known.deviation[0] != 0 || known.deviation[1] != 0 || known.deviation[2] != 0;
    for (int c = 0; c < known.channels; c++) {
        if (!divides) known.deviation[c] = 1;
        if (!isfinite(known.mean[c]) || !isfinite(known.deviation[c]) || known.deviation[c] <= 0)
            return cm_raise(CM_ERROR_ARGUMENT,
                            "%s: channel %d cannot have a mean of %g and a deviation of %g",
                            function, c, known.mean[c], known.deviation[c]);
    }
    *options = known;
    return CM_OK;
}

static bool is_png(cm_bytes start) {
    return start.size >= 4 && !memcmp(start.data, "\x89PNG", 4);
}

static bool is_image(cm_bytes start) {
    return is_png(start) || (start.size >= 2 && !memcmp(start.data, "\xff\xd8", 2));
}

static cm_status decode(const char *path, cm_picture *picture) {
    cm_bytes file;
    CM_TRY(cm_read_file_as(path, "a PNG or JPEG image", is_image, SIZE_MAX, &file));
    return is_png(file) ? cm_decode_png(path, file, picture) : cm_decode_jpeg(path, file, picture);
}

cm_tensor *cm_read_image_with(const char *path, const cm_image_options *given) {
    cm_scope scope = cm_scope_begin();
    cm_image_options options;
    cm_picture picture = {.orientation = 1};
    if (cm_read_image_options(given, &options, "cm_read_image") || decode(path, &picture))
        return cm_scope_return(scope, NULL);
    if (options.ignore_orientation) picture.orientation = 1;
    return cm_scope_return(scope, cm_picture_tensor(path, &picture, &options));
}
