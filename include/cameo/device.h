/* Devices. An eager op runs where its inputs are. Host tensors of one stored element, such as
 * cm_scalar and cm_zeros make, follow the others; any other mixture is an error. */
#ifndef CAMEO_DEVICE_H
#define CAMEO_DEVICE_H

#include <cameo/tensor.h>

typedef struct cm_device cm_device;

/* Opens a device of a provider in the default registry. It stays open while that is registered.
 *   "cpu"
 *   "vulkan"      the best Vulkan device, a software one if there is no other
 *   "vulkan:N"    the device at that place in the order of preference
 *   "vulkan:rtx"  the first with that in its hardware's name, in any case
 *   "gpu"         the best real GPU
 *   NULL          what CAMEO_PROVIDER names, or else a real GPU if there is one, or else the CPU
 * A plug-in is named like Vulkan. A provider's options follow, each as ":key=value". */
CM_API cm_device *cm_device_open(const char *name);
CM_API cm_device *cm_cpu(void);

/* Whether cm_device_open would succeed. If not, cm_last_error says why; the scope does not fail. */
CM_API bool cm_device_exists(const char *name);

/* "vulkan:0", and the same with the hardware's own name. */
CM_API const char *cm_device_name(const cm_device *device);
CM_API const char *cm_device_description(const cm_device *device);

/* In bytes, as of now; zero where the device does not say. `used` is by this process. */
typedef struct cm_device_memory {
    uint64_t total, used, free;
    uint64_t reserved_[5];
} cm_device_memory;
CM_API cm_device_memory cm_device_memory_of(cm_device *device);

CM_API cm_device *cm_device_of(cm_tensor *x);

/* The same value on `device`; gradients flow back. Under a trace it changes nothing, since the
 * compiler places values. */
CM_API cm_tensor *cm_to(cm_tensor *x, cm_device *device);

/* Waits for the work that this thread gave the device, and reports its failure. */
CM_API cm_status cm_device_finish(cm_device *device);

#endif
