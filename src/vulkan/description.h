/* What users are told of devices. */
#ifndef CM_VULKAN_DESCRIPTION_H
#define CM_VULKAN_DESCRIPTION_H

#include "vulkan/device.h"

/* As cm_provider's `describe`. */
bool cm_vk_describe_device(int index, cm_device_properties *properties);

/* What is used is what the driver has given, whether or not a tensor is in it yet. What is free
 * leaves other programs out of account. */
cm_device_memory cm_vk_memory_now(const cm_vk_device *device);

#endif
