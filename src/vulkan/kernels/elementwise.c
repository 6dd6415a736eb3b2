#include "ops/elementwise.h"

#include "vulkan/kernels/walk.h"

_Static_assert(CM_SCALAR_FUNCTION_COUNT == 54, "shaders/elementwise.comp lists the functions");

/* The first input of `where` is BOOL, so that is taken for every type; it only moves them. */
static cm_status record(const cm_vk_job *job) {
    const cm_task *task = job->task;
    cm_vk_view y = cm_vk_output(job, 0);
    bool gated = cm_vk_is_gated(job);
    cm_dtype dtype = task->inputs[task->input_count - 1].layout.dtype;
    cm_vk_variant variant = {CM_VK_ELEMENTWISE,
                             {[1] = gated,
                              (uint32_t)task->op->variant,
                              dtype,
                              y.layout.dtype,
                              (uint32_t)task->input_count}};
    cm_vk_walk walk = {variant, gated, CM_VK_RUN};
    cm_vk_walk_add(&walk, &y);
    for (int i = 0; i < task->input_count; i++) {
        cm_vk_view x = cm_vk_input(job, i);
        cm_vk_walk_add(&walk, &x);
    }
    return cm_vk_walk_record(job, &walk);
}

const cm_vk_kernel cm_vk_elementwise_kernel = {cm_vk_takes_arithmetic, record};
