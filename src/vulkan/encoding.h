/* Turning a recording into the driver's command buffers: wave by wave, with a barrier after each,
 * and in parts that are each short enough for one submission. Some systems reset a device that has
 * spent two seconds on one. */
#ifndef CM_VULKAN_ENCODING_H
#define CM_VULKAN_ENCODING_H

#include "vulkan/recording.h"

/* What it writes is visible to the host once it has run. One that `replays` may be submitted again,
 * even before then. If `timestamps` is not null, it gets one at the start, and one after each of
 * the commands, which are left in the order that they run in. */
cm_status cm_vk_encode(cm_vk_recording *recording, bool replays, VkQueryPool timestamps);

#endif
