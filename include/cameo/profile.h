/* Profiles: the measured time of each node.
 *
 *     cm_profile *profile = cm_profile_new();
 *     cm_session_run(session, CM_TENSORS(x), .profile = profile);
 *     cm_print_profile(stdout, profile);
 *
 * A profile adds up all the runs that are given it, from any threads. Warm up first, or it includes
 * the building of shaders. A device's nodes are timed by its own clock, where it has one. */
#ifndef CAMEO_PROFILE_H
#define CAMEO_PROFILE_H

#include <cameo/function.h>

#include <stdio.h>

typedef struct cm_profile cm_profile;

CM_API cm_profile *cm_profile_new(void);

/* cm_call with a profile, as for a training step. */
CM_API cm_tensor *cm_profile_call(cm_profile *profile, cm_function *function,
                                  cm_tensor *const inputs[]);

/* One kernel, or one copy between devices. Later releases may add fields at the end. */
typedef struct cm_profile_entry {
    const char *node; /* its name in the file, or the path of its module */
    const char *op, *device;
    const char *output; /* the type of its first, when it first ran */
    int64_t calls;
    double total_ms;
} cm_profile_entry;

/* The slowest first, ending in NULL. They last as long as the current scope. NULL on failure. */
CM_API const cm_profile_entry *const *cm_profile_entries(cm_profile *profile);

/* Those as a table. */
CM_API cm_status cm_print_profile(FILE *stream, cm_profile *profile);

/* The first 200,000 calls as Chrome trace JSON, for ui.perfetto.dev or chrome://tracing. */
CM_API cm_status cm_profile_save(cm_profile *profile, const char *path);

#endif
