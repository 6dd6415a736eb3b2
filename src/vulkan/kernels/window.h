/* What the convolutions and the pools tell their shaders of a window (shaders/window.glsl). */
#ifndef CM_VULKAN_KERNELS_WINDOW_H
#define CM_VULKAN_KERNELS_WINDOW_H

#include "ops/window.h"

typedef struct cm_vk_window {
    int32_t x[CM_MAX_SPATIAL], y[CM_MAX_SPATIAL], kernels[CM_MAX_SPATIAL];
    int32_t strides[CM_MAX_SPATIAL], dilations[CM_MAX_SPATIAL], before[CM_MAX_SPATIAL];
} cm_vk_window;

/* Fails if a position would not fit in a shader's integers. */
cm_status cm_vk_window_of(const cm_geometry *geometry, cm_vk_window *window);

/* Whether the first of the three axes is more than padding of the list. */
bool cm_vk_is_volumetric(const cm_geometry *geometry);

#endif
