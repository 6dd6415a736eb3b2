/* The models of export_gallery. Each is tiny, and has random weights. */
#ifndef GALLERY_H
#define GALLERY_H

#include <cameo/cameo.h>

enum { EXAMPLES = 3, MOST_PORTS = 5 };

/* A model, and what its export needs. Each list has room for the zeros that end it. */
struct exhibit {
    cm_module *model;
    const char *doc;
    cm_port inputs[MOST_PORTS + 1];
    const char *outputs[MOST_PORTS + 1];
    /* One of these: the sizes at which to make inputs up, or the inputs themselves. */
    cm_axis_sizes sizes[4];
    cm_tensor *examples[EXAMPLES + 1];
};

/* images.c */
struct exhibit mlp(void);
struct exhibit residual_cnn(void);
struct exhibit depthwise_cnn(void);
struct exhibit unet(void);
struct exhibit vision_transformer(void);

/* sequences.c */
struct exhibit bert(void);
struct exhibit gpt(void);
struct exhibit llama(void);
struct exhibit lstm(void);
struct exhibit gru(void);

/* functions.c */
struct exhibit fixed_point(void);
struct exhibit forces(void);

/* Runs a module's child on one tensor. */
static inline cm_tensor *run(cm_module *self, const char *child, cm_tensor *x) {
    return cm_forward(cm_child(self, child), x);
}

#endif
