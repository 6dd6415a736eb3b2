/* What is done with a stranger's bytes: one target for each reader, and one that runs a model. */
#ifndef TESTS_FUZZ_TARGETS_H
#define TESTS_FUZZ_TARGETS_H

#include <cameo/cameo.h>

typedef struct fuzz_target {
    const char *name;
    void (*read)(const char *path);
    bool takes_models;
} fuzz_target;

/* It ends in a NULL name. */
extern const fuzz_target fuzz_targets[];

/* NULL if there is none. */
const fuzz_target *find_target(const char *name);

/* Gives the target a file, under limits on memory and loops. Any outcome will do but a crash, a
 * leak, or an error whose message is not fit to print, for which it aborts. */
cm_status try_file(const fuzz_target *target, const char *path);

/* A checkpoint that fits the model of that target. */
cm_status write_checkpoint_seed(const char *path);

#endif
