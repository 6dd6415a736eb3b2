#include "ops/random.h"

#include "vulkan/kernels/pieces.h"

struct parameters {
    int64_t draw, first_block;
    int32_t blocks, y_at, key_at, x_at;
    float probability, scale;
};
CM_VK_PARAMETERS(struct parameters);

static struct parameters parameters_of(const cm_task *task) {
    if (task->op == &cm_op_uniform)
        return (struct parameters){((const cm_uniform_attributes *)task->attributes)->draw};
    const cm_dropout_attributes *dropout = task->attributes;
    return (struct parameters){dropout->draw, .probability = (float)dropout->probability,
                               .scale = (float)cm_dropout_scale(dropout->probability)};
}

static cm_status record(const cm_vk_job *job) {
    cm_vk_view key = cm_vk_input(job, 0), y = cm_vk_output(job, 0), x;
    CM_TRY(cm_vk_aligned_input(job, 1, 16, &x));
    bool drops = job->task->op == &cm_op_dropout;
    struct parameters parameters = parameters_of(job->task);
    int64_t total = cm_layout_count(&y.layout), most = cm_vk_longest_piece(job);
    for (int64_t first = 0; first < total; first += most) {
        int64_t count = CM_MIN(total - first, most);
        cm_vk_view to = cm_vk_stretch(&y, first, count), from = cm_vk_stretch(&x, first, count);
        parameters.first_block = first / 4;
        parameters.blocks = (int32_t)cm_ceil_div(count, 4);
        cm_vk_dispatch dispatch = {{CM_VK_RANDOM, {drops, y.layout.dtype}},
                                   .groups = cm_ceil_div(parameters.blocks, CM_VK_RUN)};
        CM_TRY(cm_vk_bind(job, &to, &dispatch.bindings[0], &parameters.y_at));
        CM_TRY(cm_vk_bind(job, &key, &dispatch.bindings[1], &parameters.key_at));
        if (drops) CM_TRY(cm_vk_bind(job, &from, &dispatch.bindings[2], &parameters.x_at));
        CM_TRY(CM_VK_DISPATCH(job, &dispatch, &parameters));
    }
    return CM_OK;
}

static bool takes(const cm_request *request) {
    if (request->op == &cm_op_uniform) return true;
    return request->inputs[1]->type.dtype == CM_F32 || request->inputs[1]->type.dtype == CM_F16;
}

const cm_vk_kernel cm_vk_random_kernel = {takes, record};
