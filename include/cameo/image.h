/* PNG and JPEG images as tensors, prepared as torchvision prepares Pillow's. See docs/data.md. */
#ifndef CAMEO_IMAGE_H
#define CAMEO_IMAGE_H

#include <cameo/data.h>

typedef struct cm_image_options {
    size_t struct_size;
    int channels;          /* 3 for red, green and blue, or 1 for grey: 3 */
    int64_t height, width; /* that the image is stretched to; by default it keeps its own */
    /* Rather than stretch it: scale it until its shorter side is this long, and then cut any
     * `height` and `width` from its centre. */
    int64_t shorter_side;
    bool bicubic;            /* and not bilinear */
    bool ignore_orientation; /* leave it as stored, though its EXIF data says to turn it */
    /* Each channel goes from 0 to 1, and then has its mean taken off and is divided by its
     * deviation: 0 and 1 by default. */
    double mean[3], deviation[3];
    char end_;
} cm_image_options;

/* The options that go with most models trained on ImageNet. */
#define CM_IMAGENET                                                                  \
    .height = 224, .width = 224, .shorter_side = 256, .mean = {0.485, 0.456, 0.406}, \
    .deviation = {0.229, 0.224, 0.225}

/* F32 [channels, height, width]. The contents tell the format. Transparency is dropped. */
#define cm_read_image(...) CM_READ_IMAGE_(__VA_ARGS__, CM_SIZED_(cm_image_options))
#define CM_READ_IMAGE_(path, ...) \
    cm_read_image_with(path, CM_OPTIONS_(cm_image_options, __VA_ARGS__))
CM_API cm_tensor *cm_read_image_with(const char *path, const cm_image_options *options);

/* Batches of images and their I64 labels, from a folder that has a folder for each class:
 *
 *     cm_image_loader("flowers", CM_IMAGE_OPTIONS(CM_IMAGENET), 32, .shuffle = true)
 *
 * `images` may be NULL. Files are listed now, and read for each batch. */
#define CM_IMAGE_OPTIONS(...) CM_GIVEN_(cm_image_options, __VA_ARGS__)
#define cm_image_loader(...) CM_IMAGE_LOADER_(__VA_ARGS__, CM_SIZED_(cm_loader_options))
#define CM_IMAGE_LOADER_(folder, images, batch_size, ...) \
    cm_image_loader_with(folder, images, batch_size, CM_OPTIONS_(cm_loader_options, __VA_ARGS__))
CM_API cm_loader *cm_image_loader_with(const char *folder, const cm_image_options *images,
                                       int64_t batch_size, const cm_loader_options *options);

/* The names of those folders by label, which is in sorted order. The list lasts as long as the
 * loader, and is empty for a loader of anything else. */
CM_API const char *const *cm_loader_classes(const cm_loader *loader);

#endif
