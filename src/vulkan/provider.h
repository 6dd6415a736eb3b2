/* The Vulkan provider. From the bottom up:
 *
 *   loader     the library, the instance, and the devices in order of preference
 *   features   what is optional in a device
 *   device     an open device and its limits
 *   memory     buffers, cut from large blocks
 *   pipelines  shaders, specialized on first use
 *   recording  commands, with their descriptors and barriers
 *   costs      counts of commands and bytes, and timestamps
 *   failures   bad indices, on their way from a shader to the thread that gave the work
 *   queue      submitting and waiting, and freeing what the device has done with
 *   transfer   copies to and from the host
 *   kernels/   the dispatches that make up a task, in a file for each family
 *   program    running tasks one by one, or many as a replay
 *
 * A device has one lock. provider.c takes it, and all that lies below counts on that. */
#ifndef CM_VULKAN_PROVIDER_H
#define CM_VULKAN_PROVIDER_H

#include "trace/provider.h"

extern const cm_provider cm_vulkan_provider;

#endif
