/* Layer and RMS norms, and their gradients. Those of the weights take a second dispatch, which adds
 * up what each workgroup of the first has summed. */
#include "ops/norm.h"

#include "vulkan/kernels/rows.h"

enum { SUMS, Y, X, G, WEIGHT, BIAS };
/* Workgroups that sum: enough to fill a large GPU, unless their loops would then be too long. */
enum { SUMMING_GROUPS = 256, SUMMING_THREADS = 256, MOST_CHUNKS_IN_TURN = 256 };

struct parameters {
    cm_vk_rows rows;
    int32_t weight_offset, bias_offset, sums_offset, turns, teams;
    float epsilon;
};
CM_VK_PARAMETERS(struct parameters);

static bool pulls_back(const cm_op *op) {
    return op->variant >= CM_LAYER_NORM_GRADIENT;
}

static bool takes(const cm_request *request) {
    const cm_norm_attributes *norm = request->attributes;
    const cm_tensor *x = request->inputs[0];
    for (int i = pulls_back(request->op) ? 2 : 1; i < request->input_count; i++)
        if (!cm_spans_last_axes(request->inputs[i], x, norm->axis)) return false;
    const cm_shape *shape = &x->type.shape;
    return cm_vk_takes_rows(request, cm_shape_product(shape, (int)norm->axis, shape->rank));
}

/* Zero for an input that is left out. */
static uint32_t format_of(const cm_vk_view *view, int64_t size) {
    if (!cm_layout_count(&view->layout)) return 0;
    return cm_vk_format(view->layout.dtype, size % 4 == 0 && view->layout.offset % 4 == 0);
}

static cm_status record(const cm_vk_job *job) {
    const cm_op *op = job->task->op;
    const cm_norm_attributes *norm = job->task->attributes;
    cm_vk_view y = cm_vk_output(job, 0), x = cm_vk_input(job, 0), none = cm_vk_input(job, 3);
    cm_vk_view g = pulls_back(op) ? cm_vk_input(job, 1) : none;
    cm_vk_view weight = cm_vk_input(job, 1 + pulls_back(op)),
               bias = cm_vk_input(job, 2 + pulls_back(op));
    int64_t size = 1;
    for (int axis = (int)norm->axis; axis < x.layout.rank; axis++) size *= x.layout.sizes[axis];
    int64_t rows = cm_layout_count(&x.layout) / size, most = cm_vk_rows_at_once(job, size);

    struct parameters parameters = {.turns = 1, .epsilon = (float)norm->epsilon};
    cm_vk_rows *shared = &parameters.rows;
    CM_TRY(cm_vk_share_rows(job, size, 0, shared));
    bool has_sums = op->extra_outputs;
    int64_t threads =
        cm_vk_threads(job->device, CM_MAX(shared->lanes, has_sums ? SUMMING_THREADS : 1));
    int64_t teams = threads / shared->lanes,
            stacked = op->variant == CM_LAYER_NORM_GRADIENT ? 2 : 1;
    int64_t padded = 4 * cm_ceil_div(size, 4), each = stacked * padded;
    cm_vk_view sums = none;
    if (has_sums) {
        int64_t turns = cm_ceil_div(CM_MIN(rows, most), teams * SUMMING_GROUPS);
        parameters.turns = (int32_t)CM_MAX(CM_MIN(turns, MOST_CHUNKS_IN_TURN / shared->chunks), 1);
        most = CM_MIN(most, cm_vk_rows_at_once(job, each) * teams * parameters.turns);
    }
    int64_t group_rows = teams * parameters.turns;
    int64_t groups =
        rows / most * cm_ceil_div(most, group_rows) + cm_ceil_div(rows % most, group_rows);
    if (has_sums) CM_TRY(cm_vk_temporary(job, CM_F32, groups * each, &sums));

    cm_vk_dispatch dispatch = {
        {CM_VK_NORM,
         {(uint32_t)threads, (uint32_t)op->variant, format_of(&y, size), format_of(&x, size),
          format_of(&g, size), format_of(&weight, size), format_of(&bias, size)}}};
    cm_vk_range *bindings = dispatch.bindings;
    CM_TRY(cm_vk_bind(job, &weight, &bindings[WEIGHT], &parameters.weight_offset));
    CM_TRY(cm_vk_bind(job, &bias, &bindings[BIAS], &parameters.bias_offset));
    for (int64_t first = 0, group = 0; first < rows; first += most, group += dispatch.groups) {
        int64_t count = CM_MIN(most, rows - first);
        shared->rows = (int32_t)count;
        dispatch.groups = cm_ceil_div(count, group_rows);
        parameters.teams = (int32_t)(dispatch.groups * teams);
        CM_TRY(cm_vk_bind_rows(job, &y, size, first, count, &bindings[Y], &shared->y_offset));
        CM_TRY(cm_vk_bind_rows(job, &x, size, first, count, &bindings[X], &shared->x_offset));
        if (pulls_back(op))
            CM_TRY(cm_vk_bind_rows(job, &g, size, first, count, &bindings[G], &shared->g_offset));
        if (has_sums)
            CM_TRY(cm_vk_bind_rows(job, &sums, each, group, dispatch.groups, &bindings[SUMS],
                                   &parameters.sums_offset));
        CM_TRY(CM_VK_DISPATCH(job, &dispatch, &parameters));
    }
    if (!has_sums) return CM_OK;
    cm_vk_view stack = cm_vk_output(job, 1);
    sums.layout =
        (cm_layout){CM_F32, 3, sums.layout.offset, {groups, stacked, size}, {each, padded, 1}};
    return cm_vk_reduce(job, CM_REDUCE_SUM, 1, &stack, &sums);
}

const cm_vk_kernel cm_vk_norm_kernel = {takes, record};
