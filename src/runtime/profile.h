/* Adding to a profile, and what its reports read. */
#ifndef CM_RUNTIME_PROFILE_H
#define CM_RUNTIME_PROFILE_H

#include "base/map.h"
#include "base/threads.h"
#include "trace/provider.h"

#include <cameo/profile.h>

typedef struct cm_profile_event {
    size_t entry;
    int thread;
    cm_interval time; /* since the profile was made */
} cm_profile_event;

struct cm_profile {
    cm_object object;
    double start;
    cm_mutex lock;
    CM_VECTOR(cm_profile_entry) entries; /* whose text is one allocation, at `node` */
    cm_map places;                       /* in `entries`, by key */
    CM_VECTOR(cm_profile_event) events;
};

cm_status cm_check_profile(const cm_profile *profile, const char *function);

/* What took the time. Calls with the same key add up. */
typedef struct cm_profiled {
    uint64_t key;
    const char *node, *op, *device;
    const cm_layout *output;
} cm_profiled;

/* `time` starts by cm_seconds. */
cm_status cm_profile_add(cm_profile *profile, const cm_profiled *what, cm_interval time);

/* For reports: the name that plug-ins know an op by, or else its own. `request` may be NULL. */
const char *cm_op_label(const cm_op *op, const cm_request *request);

#endif
