/* The table of functions through which a provider runs kernels, and the devices that it opens.
 * Any function may be called from many threads at once. */
#ifndef CM_TRACE_PROVIDER_H
#define CM_TRACE_PROVIDER_H

#include "trace/op.h"

enum { CM_PROVIDER_VERSION = 1, CM_ARENA_ALIGNMENT = 256 };

/* A tensor in the storage that a run finds at `slots[slot]`. */
typedef struct cm_operand {
    cm_layout layout;
    int slot;
} cm_operand;

/* One kernel at fixed sizes. Outputs are dense, and not all empty; inputs are dense unless the op
 * is `strided`, and may be empty. */
typedef struct cm_task {
    const cm_op *op;
    const void *attributes;
    cm_operand *inputs, *outputs;
    int input_count;
    /* It writes a variable, so it must do nothing if an earlier task of its run has failed. Such
     * tasks are of the copy family, or `pointwise`. */
    bool commits;
    const char *path; /* of the module that it came from, for messages */
} cm_task;

/* Work may finish after the call that gave it returns, but in order. A failure in it is reported
 * to the thread that gave it, by its next `finish` or copy to the host. */
typedef struct cm_provider {
    int version;
    const char *name;

    /* Whether its first device should be chosen over the CPU. NULL means never. */
    bool (*has_gpu)(void);
    /* Sets the device's description and state, once. Devices are numbered best first. */
    cm_status (*open)(cm_device *device, int index);

    /* By the op, its attributes and its types, whose sizes may still be dynamic. A copy that keeps
     * its type is run without asking. */
    bool (*takes)(cm_device *device, const cm_request *request);

    /* NULL for a provider that works in host memory. `free` may come while work is in flight. */
    cm_status (*allocate)(cm_device *device, size_t bytes, void **memory);
    void (*free)(cm_device *device, void *memory);
    /* One side is the device's, and the other its own or the host's, which is done with on return.
     * Offsets are in bytes. */
    cm_status (*copy)(cm_device *device, cm_storage *to, size_t to_offset, const cm_storage *from,
                      size_t from_offset, size_t bytes);

    cm_status (*run)(cm_device *device, const cm_task *task, cm_storage *const slots[]);

    /* Optional: a run of tasks as one program. The tasks outlive it, and one thread uses it at a
     * time. Slots mostly hold the same storage at each launch; a storage's id tells. */
    cm_status (*compile)(cm_device *device, const cm_task tasks[], size_t count, void **program);
    cm_status (*launch)(cm_device *device, void *program, cm_storage *const slots[]);
    void (*discard)(cm_device *device, void *program);

    /* NULL if all work is done on return. */
    cm_status (*finish)(cm_device *device);
} cm_provider;

/* It lasts as long as the process. */
struct cm_device {
    cm_object object;
    const cm_provider *provider;
    void *state;
    char name[32], description[320];
    cm_device *next;
};

extern const cm_class cm_device_class;

/* The CPU first, then the others, then NULL. This is the one name that a later layer defines. */
extern const cm_provider *const cm_builtin_providers[];

static inline bool cm_has_kernel(cm_device *device, const cm_request *request) {
    return request->op->family && !cm_computes_narrow(request) &&
           device->provider->takes(device, request);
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
