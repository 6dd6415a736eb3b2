#include "vulkan/kernels/window.h"

#include "vulkan/kernels/kernels.h"

cm_status cm_vk_window_of(const cm_geometry *geometry, cm_vk_window *window) {
    for (int i = 0; i < CM_MAX_SPATIAL; i++) {
        int64_t extent = geometry->x[i] + geometry->before[i];
        CM_TRY(cm_vk_check_limit("a padded axis's size", extent, CM_VK_MOST_ELEMENTS));
        int64_t reach = (geometry->y[i] - 1) * geometry->strides[i] +
                        (geometry->kernels[i] - 1) * geometry->dilations[i];
        CM_TRY(cm_vk_check_limit("a padded axis's size", reach, CM_VK_MOST_ELEMENTS));
        window->x[i] = (int32_t)geometry->x[i];
        window->y[i] = (int32_t)geometry->y[i];
        window->kernels[i] = (int32_t)geometry->kernels[i];
        window->strides[i] = (int32_t)geometry->strides[i];
        window->dilations[i] = (int32_t)geometry->dilations[i];
        window->before[i] = (int32_t)geometry->before[i];
    }
    return CM_OK;
}

bool cm_vk_is_volumetric(const cm_geometry *geometry) {
    return geometry->x[0] != 1 || geometry->y[0] != 1 || geometry->kernels[0] != 1 ||
           geometry->before[0] != 0;
}
