/* Dispatching a shader that walks strided operands together (shaders/walk.glsl). The walk is cut
 * into as many dispatches as it takes to keep each within the device's limits. */
#ifndef CM_VULKAN_KERNELS_WALK_H
#define CM_VULKAN_KERNELS_WALK_H

#include "vulkan/kernels/kernels.h"

enum { CM_VK_WALK_OPERANDS = 4, CM_VK_WALK_WORDS = 8 };

typedef struct cm_vk_walk {
    cm_vk_variant variant; /* the walk sets constant 0, the rank */
    bool binds_status;     /* at binding 0, which the operands follow */
    int64_t places_per_group;
    int32_t parameters[CM_VK_WALK_WORDS]; /* the shader's own */

    /* They have the same sizes. At each place, the shader may go along a line of its own. */
    int count;
    cm_vk_buffer *buffers[CM_VK_WALK_OPERANDS];
    cm_layout layouts[CM_VK_WALK_OPERANDS];
    struct cm_vk_line {
        int64_t size, stride;
    } lines[CM_VK_WALK_OPERANDS];
} cm_vk_walk;

/* Adds an operand, broadcast to the sizes of the first. */
void cm_vk_walk_add(cm_vk_walk *walk, const cm_vk_view *view);
/* Adds one whose `axis` is its line. The walk has the sizes of `over`, which has the same rank. */
void cm_vk_walk_add_lines(cm_vk_walk *walk, const cm_vk_view *view, int axis,
                          const cm_layout *over);

cm_status cm_vk_walk_record(const cm_vk_job *job, cm_vk_walk *walk);

#endif
