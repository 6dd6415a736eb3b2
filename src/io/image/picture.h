/* A decoded image, as its file stores it. */
#ifndef CM_IO_IMAGE_PICTURE_H
#define CM_IO_IMAGE_PICTURE_H

#include "base/file.h"

#include <cameo/image.h>

typedef struct cm_picture {
    int64_t height, width;
    int channels;     /* 1 for grey, 3 for RGB, or 4 for CMYK with 255 as no ink */
    bool is_wide;     /* a sample is two bytes, the high one first */
    int orientation;  /* as EXIF numbers it: 1 is upright */
    uint8_t *samples; /* (height, width, channels), in the current scope */
} cm_picture;

cm_status cm_decode_png(const char *path, cm_bytes file, cm_picture *picture);
cm_status cm_decode_jpeg(const char *path, cm_bytes file, cm_picture *picture);

/* For those two. The first allocates the samples, unless there are too many. The second reads the
 * TIFF structure of EXIF data, and gives 1 if that does not say or makes no sense. */
cm_status cm_picture_allocate(const char *path, cm_picture *picture);
int cm_exif_orientation(cm_bytes tiff);

static inline size_t cm_picture_row_bytes(const cm_picture *picture) {
    return (size_t)picture->width * (size_t)picture->channels << picture->is_wide;
}

/* Checks the options, which may be NULL, and fills in their defaults. */
cm_status cm_read_image_options(const cm_image_options *given, cm_image_options *options,
                                const char *function);

/* Turns, converts, resizes and normalises it, by options without defaults. */
cm_tensor *cm_picture_tensor(const char *path, const cm_picture *picture,
                             const cm_image_options *options);

#endif
