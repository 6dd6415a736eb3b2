/* What the built-in providers see behind the opaque types of the provider table, and devices. */
#ifndef CM_TRACE_PROVIDER_H
#define CM_TRACE_PROVIDER_H

#include "trace/op.h"

#include <cameo/provider.h>

enum { CM_ARENA_ALIGNMENT = 256 };

/* A tensor in the storage that a run finds at `slots[slot]`. */
typedef struct cm_operand {
    cm_layout layout;
    int slot;
} cm_operand;

/* One kernel at fixed sizes. Outputs are not all empty, and are dense except for a copy that keeps
 * its type; inputs are dense unless the op is `strided`, and may be empty. */
typedef struct cm_task {
    const cm_op *op;
    const void *attributes;
    cm_operand *inputs, *outputs;
    int input_count;
    /* It writes a variable, so it must do nothing if an earlier task of its run has failed. Such
     * tasks are of the copy family, or `pointwise`. */
    bool commits;
    const char *path;          /* of the module that it came from, for messages */
    const cm_request *request; /* NULL for a copy that the schedule added */
} cm_task;

/* One of a built-in provider lasts as long as the process. Any other is counted, and is held by its
 * storages, by plans, and by its provider's entry until that is unregistered. */
struct cm_device {
    cm_object object;
    const cm_provider *provider;
    void *state;
    char name[48], description[320];
    struct cm_entry *entry;
    char *options; /* keys and values in turn, each ending in NUL, and then another NUL */
    size_t options_size;
    bool is_open;
    cm_device *next;
    atomic_int_fast64_t compiled_nodes, executed_nodes, copies, copied_bytes;
};

extern const cm_class cm_device_class;

/* The CPU first, then the others, then NULL. This is the one name that a later layer defines. */
extern const cm_provider *const cm_builtin_providers[];

/* A built-in provider lists no operators. It is asked about every op that has a family, takes
 * strided inputs where the op does, and runs a copy that keeps its type without being asked. A
 * plug-in sees only the ops of ops/published.c, with dense inputs. */
static inline bool cm_is_plugin(const cm_device *device) {
    return device->provider->operators;
}

bool cm_plugin_has_kernel(cm_device *device, const cm_request *request);

static inline bool cm_has_kernel(cm_device *device, const cm_request *request) {
    if (cm_is_plugin(device)) return cm_plugin_has_kernel(device, request);
    return request->op->family && !cm_computes_narrow(request) &&
           device->provider->takes(device, request);
}

/* What one of the table's entries returned, with an error raised if a plug-in forgot to. */
cm_status cm_provider_failure(const cm_device *device, cm_status status);
static inline cm_status cm_provider_status(const cm_device *device, cm_status status) {
    return status ? cm_provider_failure(device, status) : CM_OK;
}

/* ---- Storage on any device ---- */

/* What cm_storage.device is for the device's memory: itself, or NULL for the host's. */
static inline cm_device *cm_memory_of(cm_device *device) {
    return device->provider->allocate ? device : NULL;
}

static inline cm_device *cm_storage_device(const cm_storage *storage) {
    return storage->device ? storage->device : cm_cpu();
}

/* For the caller to release; NULL on failure. */
cm_storage *cm_storage_new(cm_device *device, size_t bytes);
cm_status cm_storage_copy(cm_storage *to, size_t to_offset, const cm_storage *from,
                          size_t from_offset, size_t bytes);

/* A dense tensor of a checked, fixed type, whose contents are not set. */
cm_tensor *cm_tensor_on(cm_device *device, const cm_type *type);

/* These take concrete tensors, keep no history, and work under a trace too. Each returns `x` if it
 * is already as asked: in the device's memory; or there, dense and alone in storage that is
 * not borrowed. */
cm_tensor *cm_transfer(cm_tensor *x, cm_device *device);
cm_tensor *cm_compact(cm_tensor *x, cm_device *device);

#endif
