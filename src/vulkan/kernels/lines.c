/* argsort and cumsum, in passes that each reach further along the line, with an invocation for each
 * element. The totals form a tree, which keeps a long one accurate. */
#include "ops/lines.h"

#include "vulkan/kernels/kernels.h"

enum { RADIX = 16 }; /* as in shaders/lines.comp */

struct parameters {
    int32_t count, size, kept, inner, width;
    int32_t y_offset, x_offset, earlier_offset;
};
CM_VK_PARAMETERS(struct parameters);

/* `sort` is NULL for totals. */
static cm_status record_passes(const cm_vk_job *job, int64_t axis, const cm_sort_attributes *sort) {
    cm_vk_view x = cm_vk_input(job, 0), y = cm_vk_output(job, 0), spares[2] = {{0}};
    int64_t count = cm_layout_count(&x.layout), size = x.layout.sizes[axis], inner = 1;
    int64_t growth = sort ? 2 : RADIX;
    cm_dtype dtype = x.layout.dtype;
    for (int64_t i = axis + 1; i < x.layout.rank; i++) inner *= x.layout.sizes[i];
    CM_TRY(cm_vk_check_limit("the number of elements", count, CM_VK_MOST_ELEMENTS));

    for (int64_t width = 1, pass = 0;; width *= growth, pass++) {
        bool last = width * growth >= size;
        cm_vk_view *to = last ? &y : &spares[pass % 2], *earlier = &spares[(pass + 1) % 2];
        if (!to->buffer) CM_TRY(cm_vk_temporary(job, sort ? CM_U32 : dtype, count, to));
        cm_vk_dispatch dispatch = {
            {CM_VK_LINES, {sort != NULL, dtype, to->layout.dtype, sort && sort->descending}},
            .groups = cm_ceil_div(count, CM_VK_RUN),
        };
        struct parameters parameters = {(int32_t)count, (int32_t)size,
                                        (int32_t)(last ? y.layout.sizes[axis] : size),
                                        (int32_t)inner, (int32_t)width};
        CM_TRY(cm_vk_bind(job, to, &dispatch.bindings[0], &parameters.y_offset));
        CM_TRY(cm_vk_bind(job, pass && !sort ? earlier : &x, &dispatch.bindings[1],
                          &parameters.x_offset));
        if (pass && sort)
            CM_TRY(cm_vk_bind(job, earlier, &dispatch.bindings[2], &parameters.earlier_offset));
        CM_TRY(CM_VK_DISPATCH(job, &dispatch, &parameters));
        if (last) return CM_OK;
    }
}

static cm_status record_argsort(const cm_vk_job *job) {
    const cm_sort_attributes *sort = job->task->attributes;
    return record_passes(job, sort->axis, sort);
}

static cm_status record_cumsum(const cm_vk_job *job) {
    return record_passes(job, ((const cm_axis_attributes *)job->task->attributes)->axis, NULL);
}

const cm_vk_kernel cm_vk_argsort_kernel = {cm_vk_takes_arithmetic, record_argsort};
const cm_vk_kernel cm_vk_cumsum_kernel = {cm_vk_takes_arithmetic, record_cumsum};
