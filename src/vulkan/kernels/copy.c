/* Casts, and the ops that assemble their output from copies. */
#include "trace/apply.h"
#include "vulkan/kernels/walk.h"

/* Types of one size share a pipeline when they are only moved. */
static cm_dtype as_bits(cm_dtype dtype) {
    static const cm_dtype by_size[] = {[1] = CM_U8, [2] = CM_U16, [4] = CM_U32, [8] = CM_U64};
    return by_size[cm_dtype_size(dtype)];
}

cm_status cm_vk_copy(const cm_vk_job *job, const cm_vk_view *to, const cm_vk_view *from) {
    cm_dtype source = from->layout.dtype, target = to->layout.dtype;
    if (source == target) source = target = as_bits(source);
    bool gated = cm_vk_is_gated(job);
    cm_vk_walk walk = {{CM_VK_COPY, {[1] = gated, source, target}}, gated, CM_VK_RUN};
    cm_vk_walk_add(&walk, to);
    cm_vk_walk_add(&walk, from);
    return cm_vk_walk_record(job, &walk);
}

static bool takes_cast(const cm_request *request) {
    const cm_cast_attributes *cast = request->attributes;
    return (request->inputs[0]->type.dtype == CM_F64) == (cast->dtype == CM_F64);
}

static cm_status record_cast(const cm_vk_job *job) {
    cm_vk_view x = cm_vk_input(job, 0), y = cm_vk_output(job, 0);
    return cm_vk_copy(job, &y, &x);
}

static cm_status record_assemble(const cm_vk_job *job) {
    int64_t cursor = 0;
    for (int i = 0; i < job->task->input_count; i++) {
        cm_vk_view part = cm_vk_input(job, i), window = cm_vk_output(job, 0);
        job->task->op->place(job->task->attributes, &part.layout, &cursor, &window.layout);
        CM_TRY(cm_vk_copy(job, &window, &part));
    }
    return CM_OK;
}

const cm_vk_kernel cm_vk_copy_kernel = {takes_cast, record_cast};
const cm_vk_kernel cm_vk_assemble_kernel = {cm_vk_takes_any, record_assemble};
