#include "ops/adamw.h"

#include "vulkan/kernels/kernels.h"

#include <math.h>

enum { INPUTS = CM_ADAMW_STEP + 1, OPERANDS = INPUTS + 3 };

struct parameters {
    int32_t offsets[OPERANDS], count;
    float beta1, beta2, rest1, rest2, log_beta1, log_beta2, epsilon, decay;
};
CM_VK_PARAMETERS(struct parameters);

static cm_status record(const cm_vk_job *job) {
    const cm_adamw_attributes *adamw = job->task->attributes;
    struct parameters parameters = {
        .beta1 = (float)adamw->beta1,
        .beta2 = (float)adamw->beta2,
        .rest1 = (float)(1 - adamw->beta1),
        .rest2 = (float)(1 - adamw->beta2),
        .log_beta1 = (float)log(adamw->beta1),
        .log_beta2 = (float)log(adamw->beta2),
        .epsilon = (float)adamw->epsilon,
        .decay = (float)adamw->decay,
    };
    cm_vk_dispatch dispatch = {{CM_VK_ADAMW, {[1] = cm_vk_is_gated(job)}}};
    if (cm_vk_is_gated(job)) dispatch.bindings[0] = cm_vk_status_range(job->status);

    int64_t total = cm_layout_count(&job->task->outputs[0].layout);
    for (int64_t first = 0; first < total; first += parameters.count) {
        parameters.count = (int32_t)CM_MIN(total - first, cm_vk_most_bound(job, CM_F32));
        dispatch.groups = cm_ceil_div(parameters.count, CM_VK_RUN);
        for (int i = 0; i < OPERANDS; i++) {
            cm_vk_view view = i < INPUTS ? cm_vk_input(job, i) : cm_vk_output(job, i - INPUTS);
            if (i != CM_ADAMW_RATE && i != CM_ADAMW_STEP)
                view = cm_vk_stretch(&view, first, parameters.count);
            CM_TRY(cm_vk_bind(job, &view, &dispatch.bindings[1 + i], &parameters.offsets[i]));
        }
        CM_TRY(CM_VK_DISPATCH(job, &dispatch, &parameters));
    }
    return CM_OK;
}

const cm_vk_kernel cm_vk_adamw_kernel = {cm_vk_takes_f32, record};
