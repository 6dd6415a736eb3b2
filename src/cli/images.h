/* Preparing images for a model's input, whose shape and type say how. */
#ifndef CLI_IMAGES_H
#define CLI_IMAGES_H

#include "command.h"

#include <cameo/image.h>

extern const struct flag image_flags[];

/* From the port and the flags, with a notice of what they come to. */
cm_status choose_image_options(const cm_port *port, const char *path, cm_image_options *options);

/* Takes (batch, channels, height, width) to the port's order of axes and its type. */
cm_tensor *arrange_images(const cm_port *port, cm_tensor *images);

/* As a batch of one. */
cm_tensor *read_image(const char *path, const cm_port *port);

/* Scales and arranges grey U8 images (batch, height, width), which are not resized. */
cm_tensor *prepare_pixels(const char *path, const cm_port *port, cm_tensor *pixels);

#endif
