/* What a plan is made for. `&(cm_target){device}` is that device, with the CPU behind it. */
#ifndef CM_RUNTIME_TARGET_H
#define CM_RUNTIME_TARGET_H

#include "trace/provider.h"

#include <cameo/session_options.h>

/* Devices in order of preference, which it holds. */
typedef struct cm_chain {
    cm_object object;
    size_t count;
    cm_device *devices[];
} cm_chain;

/* Of a list that ends in NULL. */
cm_chain *cm_chain_new(cm_device *const devices[]);
/* Its first built-in device, or else the CPU. */
cm_device *cm_chain_home(const cm_chain *chain);

/* It holds no references; a plan takes its own. */
typedef struct cm_target {
    cm_device *device; /* the home of inputs, outputs and variables: never a plug-in's */
    bool no_fallback;
    cm_chain *chain; /* NULL for `device` alone */
    cm_optimization optimization;
    bool quantizes; /* see cm_packing */
    int branch_threads;
    bool no_memory_plan, no_arena;
    bool is_survey;             /* a node that nobody takes is no error, until the plan is run */
    struct cm_account *account; /* may be NULL */
} cm_target;

static inline bool cm_optimizes(const cm_target *target, cm_optimization level) {
    return !target->optimization || target->optimization >= level;
}

/* The devices that may run nodes, in order, and then NULL. */
cm_device *cm_target_at(const cm_target *target, size_t index);
bool cm_target_allows(const cm_target *target, const cm_device *device);

/* The first device with a kernel for the request, or NULL. */
cm_device *cm_first_taker(const cm_target *target, const cm_request *request);

/* Whether it goes to a plug-in as it stands, so that it must be neither fused nor opened. */
bool cm_plugin_takes(const cm_target *target, const cm_request *request);

/* "tuned:0, vulkan:0", without the CPU that is only fallen back on. */
cm_text cm_target_text(const cm_target *target);

#endif
