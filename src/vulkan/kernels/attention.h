/* One pass of attention, as shaders/attention.glsl describes them. */
#ifndef CM_VULKAN_KERNELS_ATTENTION_H
#define CM_VULKAN_KERNELS_ATTENTION_H

#include "vulkan/kernels/rows.h"

enum { CM_VK_WIDEST_HEAD = 128 };

typedef enum cm_vk_attention_pass { CM_VK_FORWARD, CM_VK_QUERIES, CM_VK_KEYS } cm_vk_attention_pass;

/* The operands, in the order of their bindings. */
enum {
    CM_VK_OWN_FIRST,
    CM_VK_OWN_SECOND,
    CM_VK_FIRST,
    CM_VK_SECOND,
    CM_VK_MIXED, /* or y, which the pass for the queries reads */
    CM_VK_PULLED,
    CM_VK_MASK,
    CM_VK_STATISTICS,
    CM_VK_ATTENTION_OPERANDS,
};

/* Views are (batch, heads, rows, width), with no negative stride and with dense rows; the mask's is
 * (batch, heads, queries, keys), with any that are not negative. One that is absent has rank 0. */
typedef struct cm_vk_attention {
    cm_vk_attention_pass pass;
    cm_vk_view views[CM_VK_ATTENTION_OPERANDS];
    int64_t past; /* a query sees the keys up to its own position plus this */
    double scale;
} cm_vk_attention;

/* How many tiles a workgroup would stream at most, and how many workgroups there would be. */
void cm_vk_measure_attention(const cm_vk_device *device, const cm_vk_attention *attention,
                             int64_t *steps, int64_t *groups);
/* As one dispatch. */
cm_status cm_vk_dispatch_attention(const cm_vk_job *job, const cm_vk_attention *attention);

#endif
