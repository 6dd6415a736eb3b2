#include "ops/random.h"

#include "vulkan/kernels/kernels.h"

struct parameters {
    int64_t draw, first_block;
    int32_t count, y_offset, key_offset;
};
CM_VK_PARAMETERS(struct parameters);

static cm_status record(const cm_vk_job *job) {
    const cm_uniform_attributes *attributes = job->task->attributes;
    cm_vk_view key = cm_vk_input(job, 0), y = cm_vk_output(job, 0);
    int64_t total = cm_layout_count(&y.layout), most = cm_vk_most_bound(job, CM_F32) / 4 * 4;
    for (int64_t first = 0; first < total; first += most) {
        int64_t count = CM_MIN(total - first, most);
        cm_vk_view part = cm_vk_stretch(&y, first, count);
        cm_vk_dispatch dispatch = {{CM_VK_UNIFORM}, .groups = cm_ceil_div(count, CM_VK_RUN)};
        struct parameters parameters = {attributes->draw, first / 4, (int32_t)count};
        CM_TRY(cm_vk_bind(job, &part, &dispatch.bindings[0], &parameters.y_offset));
        CM_TRY(cm_vk_bind(job, &key, &dispatch.bindings[1], &parameters.key_offset));
        CM_TRY(CM_VK_DISPATCH(job, &dispatch, &parameters));
    }
    return CM_OK;
}

const cm_vk_kernel cm_vk_random_kernel = {cm_vk_takes_any, record};
