/* Pieces of work for a shortage of memory to strike. */
#ifndef TESTS_FAULTS_WORKS_H
#define TESTS_FAULTS_WORKS_H

#include "faults/world.h"

struct work {
    const char *name;
    /* Gives what it made, or NULL for the world's weights. */
    cm_tensor *(*run)(struct world *world);
    /* Writes the files that it reads, besides net.onnx. It may be NULL. */
    void (*prepare)(void);
};

extern const struct work works[];
extern const int work_count;

#endif
