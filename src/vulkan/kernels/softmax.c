#include "ops/softmax.h"

#include "vulkan/kernels/rows.h"

enum { STATUS, Y, X, G, LABELS };

struct parameters {
    cm_vk_rows rows;
    int32_t labels_offset, g_stride, task;
};
CM_VK_PARAMETERS(struct parameters);

/* Another axis is better off as the body. */
static bool takes(const cm_request *request) {
    const cm_shape *shape = &request->inputs[0]->type.shape;
    const cm_softmax_attributes *along = request->attributes;
    return cm_vk_takes_rows(request, shape->dims[shape->rank - 1]) &&
           (request->op->variant >= CM_CROSS_ENTROPY || along->axis == shape->rank - 1);
}

static uint32_t format_beside(const cm_vk_view *view, const cm_vk_view *x) {
    return cm_vk_format(view->layout.dtype, (view->layout.offset - x->layout.offset) % 4 == 0);
}

static cm_status record(const cm_vk_job *job) {
    int variant = job->task->op->variant;
    bool has_labels = variant >= CM_CROSS_ENTROPY;
    cm_vk_view y = cm_vk_output(job, 0), x = cm_vk_input(job, 0), labels = cm_vk_input(job, 1),
               g = cm_vk_input(job, has_labels ? 2 : 1);
    cm_layout leading = x.layout;
    int64_t size = leading.sizes[--leading.rank], rows = cm_layout_count(&leading);
    struct parameters parameters = {.g_stride = cm_layout_count(&g.layout) > 1,
                                    .task = (int32_t)job->number};
    cm_vk_rows *shared = &parameters.rows;
    CM_TRY(cm_vk_share_rows(job, size, size % 4 ? 3 : x.layout.offset % 4, shared));
    int64_t threads = cm_vk_threads(job->device, shared->lanes),
            most = cm_vk_rows_at_once(job, size);

    cm_vk_dispatch dispatch = {{CM_VK_SOFTMAX,
                                {(uint32_t)threads, (uint32_t)variant, format_beside(&y, &x),
                                 x.layout.dtype, format_beside(&g, &x)}}};
    cm_vk_range *bindings = dispatch.bindings;
    if (has_labels) bindings[STATUS] = cm_vk_status_range(job->status);
    for (int64_t first = 0; first < rows; first += most) {
        int64_t count = CM_MIN(most, rows - first);
        shared->rows = (int32_t)count;
        dispatch.groups = cm_ceil_div(count * shared->lanes, threads);
        CM_TRY(cm_vk_bind_rows(job, &y, variant == CM_CROSS_ENTROPY ? 1 : size, first, count,
                               &bindings[Y], &shared->y_offset));
        CM_TRY(cm_vk_bind_rows(job, &x, size, first, count, &bindings[X], &shared->x_offset));
        if (has_labels)
            CM_TRY(cm_vk_bind_rows(job, &labels, 1, first, count, &bindings[LABELS],
                                   &parameters.labels_offset));
        if (parameters.g_stride)
            CM_TRY(cm_vk_bind_rows(job, &g, has_labels ? 1 : size, first, count, &bindings[G],
                                   &shared->g_offset));
        else
            CM_TRY(cm_vk_bind(job, &g, &bindings[G], &shared->g_offset));
        CM_TRY(CM_VK_DISPATCH(job, &dispatch, &parameters));
    }
    return CM_OK;
}

const cm_vk_kernel cm_vk_softmax_kernel = {takes, record};
