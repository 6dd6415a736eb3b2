/* Writing a provider: the table through which the CPU, Vulkan and plug-ins all run nodes.
 * registry.h adds one to a registry, and examples/provider_plugin.c is a whole one.
 *
 * A plug-in sees each node as an ONNX operator of a stated version, before any fusion, with dense
 * row-major operands. docs/providers.md lists the operators. Any entry may be called from many
 * threads at once. One that fails calls cm_fail, and returns the status. */
#ifndef CAMEO_PROVIDER_H
#define CAMEO_PROVIDER_H

#include <cameo/custom.h>
#include <cameo/device.h>

/* Later versions only add entries at the end of the table, and of cm_device_properties. */
#define CM_PROVIDER_VERSION 1

/* ---- What a provider is shown ---- */

/* A node of a graph. Its sizes may still be dynamic. */
typedef struct cm_request cm_request;

/* Such as "Conv" and 11. A custom operator has its domain in front: "com.example.Scale". */
CM_API const char *cm_request_operator(const cm_request *request);
CM_API int cm_request_version(const cm_request *request);

/* All of them, defaults included. They last as long as the current scope. NULL on failure. */
CM_API const cm_setting *cm_request_attributes(const cm_request *request);

/* An input has a type and a shape, and cm_data reads one that is constant, such as a weight. NULL
 * past the last. */
CM_API cm_tensor *cm_request_input(const cm_request *request, int index);
CM_API bool cm_request_is_constant(const cm_request *request, int index);

/* A node at fixed sizes, whose operands lie in the storages of a run: its `slots`. */
typedef struct cm_task cm_task;
typedef struct cm_storage cm_storage;

/* With NULL for `slots`, they give only types and sizes. Past the last, the type is CM_NO_DTYPE.
 * An input may be empty. The output of an elementwise operator may lie exactly over an input. */
CM_API const cm_request *cm_task_request(const cm_task *task);
CM_API cm_array cm_task_input(const cm_task *task, cm_storage *const slots[], int index);
CM_API cm_array cm_task_output(const cm_task *task, cm_storage *const slots[], int index);

/* An address on the host, or else what `allocate` gave. */
CM_API void *cm_storage_memory(const cm_storage *storage);
CM_API bool cm_storage_is_host(const cm_storage *storage);

/* The value of an option that the device is opened with, or NULL. */
CM_API const char *cm_device_option(const cm_device *device, const char *key);

/* The provider's own pointer for an open device. */
CM_API void cm_device_set_state(cm_device *device, void *state);
CM_API void *cm_device_state(const cm_device *device);

/* ---- What a provider says ---- */

/* The default order of providers is from the last of these to the first. */
typedef enum cm_speed {
    CM_SPEED_SLOW, /* slower than Cameo's CPU kernels, so used only when it is asked for */
    CM_SPEED_CPU,
    CM_SPEED_FAST_CPU,
    CM_SPEED_INTEGRATED_GPU,
    CM_SPEED_DISCRETE_GPU, /* or any other accelerator */
} cm_speed;

typedef struct cm_device_properties {
    char hardware[256], driver[256];
    char features[256]; /* words, with spaces between */
    char problem[256];  /* why it cannot be used; empty if it can */
    cm_speed speed;
    uint64_t memory_bytes;
} cm_device_properties;

/* In seconds. */
typedef struct cm_interval {
    double start, duration;
} cm_interval;

/* `version`, `name`, `operators` and `run` are required. Work may finish after the call that gave
 * it returns, but in order. A failure in it is reported to the thread that gave it, by its next
 * `finish` or copy to the host. */
typedef struct cm_provider {
    int version;      /* CM_PROVIDER_VERSION */
    const char *name; /* of lower-case letters, digits, '-' and '_' */

    const char *const *operators; /* that it is offered */
    const cm_dtype *dtypes;       /* that all their operands have, ending in 0; NULL for any */
    const char *const *features;  /* that the processor must have, such as "avx2" or "neon" */
    const char *const *options;   /* the keys that cm_device_option may find */

    /* Fills in the zeroed properties of a device, best first, or returns false past the last. With
     * no driver, it fails and returns false. It is asked once. NULL stands for one slow device. */
    bool (*describe)(int index, cm_device_properties *properties);

    cm_status (*open)(cm_device *device, int index);
    /* After it is unregistered: when nothing uses the device, and then when all are closed. */
    void (*close)(cm_device *device);
    void (*shutdown)(void);

    /* Whether it runs this one of the nodes that it is offered. NULL takes them all. */
    bool (*takes)(cm_device *device, const cm_request *request);
    cm_status (*run)(cm_device *device, const cm_task *task, cm_storage *const slots[]);

    /* All NULL to work in host memory. `free` may come while work is in flight. In a copy, one side
     * is the device's, and the other its own or the host's, which is done with on return. Offsets
     * are in bytes. */
    cm_status (*allocate)(cm_device *device, size_t bytes, void **memory);
    void (*free)(cm_device *device, void *memory);
    cm_status (*copy)(cm_device *device, cm_storage *to, size_t to_offset, const cm_storage *from,
                      size_t from_offset, size_t bytes);

    /* Optional: neighbouring tasks as one program. cm_task_at reads `tasks`, which outlive it. One
     * thread uses it at a time, and slots may hold other storage at each launch. */
    cm_status (*compile)(cm_device *device, const cm_task *tasks, size_t count, void **program);
    cm_status (*launch)(cm_device *device, void *program, cm_storage *const slots[]);
    void (*discard)(cm_device *device, void *program);

    /* Waits for the calling thread's work. NULL if all work is done on return. */
    cm_status (*finish)(cm_device *device);

    /* For profiles: launches, waits, and gives each task's time by the device's own clock, counted
     * from the start of the first. Without it, tasks are run and timed one by one. */
    cm_status (*time)(cm_device *device, void *program, cm_storage *const slots[],
                      cm_interval times[]);
    /* Fills in what it knows of its own memory now. It fails once the device is lost. */
    cm_status (*memory)(cm_device *device, cm_device_memory *memory);
} cm_provider;

CM_API const cm_task *cm_task_at(const cm_task *tasks, size_t index);

#endif
