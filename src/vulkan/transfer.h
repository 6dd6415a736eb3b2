/* Copies. The host reaches memory that is not mapped, or is still in use, through staging buffers.
 */
#ifndef CM_VULKAN_TRANSFER_H
#define CM_VULKAN_TRANSFER_H

#include "vulkan/device.h"

/* As cm_provider's `copy`. */
cm_status cm_vk_transfer(cm_vk_device *device, cm_storage *to, size_t to_offset,
                         const cm_storage *from, size_t from_offset, size_t bytes);

#endif
