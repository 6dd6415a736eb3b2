/* A small model and all that goes with it, for faults to strike. Equal seeds make equal worlds. */
#ifndef TESTS_FAULTS_WORLD_H
#define TESTS_FAULTS_WORLD_H

#include "support/files.h"
#include "support/test.h"

#define IMAGES CM_INPUTS(CM_INPUT("image", CM_F32, CM_SHAPE("batch", 2, 6, 6)))

struct world {
    cm_module *net;
    cm_optimizer *adamw;
    cm_tensor *images, *labels;
    uint64_t seed;
};

cm_module *new_network(void);
struct world new_world(uint64_t seed);

/* Callbacks, whose context is a world. */
cm_callback predict, train_step;

/* All of a module's parameters, in a row. */
cm_tensor *weights_of(cm_module *net);

#endif
