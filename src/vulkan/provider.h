/* The Vulkan provider. From the bottom up:
 *
 *   loader       the library, the instance, and the devices in order of preference
 *   switches     what the environment turns off, or lowers
 *   features     the optional features that kernels use
 *   device       an open device and its limits
 *   description  what users are told of devices
 *   memory       buffers, cut from large blocks
 *   shaders      the SPIR-V, unpacked, and what it says of its bindings
 *   cache        the driver's compiled pipelines, on disk
 *   pipelines    shaders, specialized on first use
 *   descriptors  a dispatch's buffers, as the driver wants them
 *   hazards      which commands can run together
 *   recording    lists of commands
 *   encoding     those as command buffers, with their barriers
 *   costs        counts of commands and bytes, and timestamps
 *   failures     bad indices, on their way from a shader to the thread that gave the work
 *   queue        submitting and waiting, and freeing what the device has done with
 *   transfer     copies to and from the host
 *   kernels/     the dispatches that make up a task, in a file for each family
 *   run          the commands of several tasks, and their status
 *   program      such a run as a replay
 *
 * A device has one lock. provider.c takes it, and all that lies below counts on that. */
#ifndef CM_VULKAN_PROVIDER_H
#define CM_VULKAN_PROVIDER_H

#include "trace/provider.h"

extern const cm_provider cm_vulkan_provider;

#endif
