#include "vulkan/kernels/kernels.h"
#include "vulkan/kernels/window.h"

/* The shader's only loop is over the taps. */
enum { MOST_TAPS = 3 * CM_VK_LONGEST_LOOP };

struct parameters {
    cm_vk_window window;
    int32_t firsts[CM_MAX_SPATIAL], gaps[CM_MAX_SPATIAL], counts[CM_MAX_SPATIAL];
    int32_t planes, offsets[3];
};
CM_VK_PARAMETERS(struct parameters);

/* The gradient starts from zeros, which are filled in by the word. */
static bool takes(const cm_request *request) {
    return request->op->variant == CM_POOL_GRADIENT ? cm_vk_takes_f32(request)
                                                    : cm_vk_takes_arithmetic(request);
}

/* Dispatches each lattice of windows that are `gaps` apart. */
static cm_status dispatch_lattices(const cm_vk_job *job, cm_vk_dispatch *dispatch,
                                   struct parameters *parameters, int axis) {
    if (axis == CM_MAX_SPATIAL) {
        int64_t windows = parameters->planes;
        for (int i = 0; i < CM_MAX_SPATIAL; i++) windows *= parameters->counts[i];
        dispatch->groups = cm_ceil_div(windows, CM_VK_GROUP_SIZE);
        return CM_VK_DISPATCH(job, dispatch, parameters);
    }
    int32_t size = parameters->window.y[axis], gap = parameters->gaps[axis];
    for (int32_t first = 0; first < gap && first < size; first++) {
        parameters->firsts[axis] = first;
        parameters->counts[axis] = (int32_t)cm_ceil_div(size - first, gap);
        CM_TRY(dispatch_lattices(job, dispatch, parameters, axis + 1));
    }
    return CM_OK;
}

static cm_status record(const cm_vk_job *job) {
    int variant = job->task->op->variant;
    bool adds = variant == CM_POOL_GRADIENT;
    cm_vk_view operands[] = {cm_vk_output(job, 0), cm_vk_input(job, 0), cm_vk_input(job, 1)};
    const cm_layout *x = &operands[1].layout;
    cm_geometry g = cm_geometry_of(job->task->attributes, x, NULL, &operands[adds ? 2 : 0].layout);
    CM_TRY(cm_vk_check_limit("a window's size", g.taps, MOST_TAPS));

    struct parameters parameters = {.planes = (int32_t)(g.batch * g.x_channels)};
    CM_TRY(cm_vk_window_of(&g, &parameters.window));
    for (int i = 0; i < CM_MAX_SPATIAL; i++)
        parameters.gaps[i] =
            adds ? (int32_t)((g.kernels[i] - 1) * g.dilations[i] / g.strides[i] + 1) : 1;
    cm_vk_dispatch dispatch = {
        {CM_VK_POOL, {(uint32_t)variant, x->dtype, cm_vk_is_volumetric(&g)}}};
    for (size_t i = 0; i < CM_COUNT(operands); i++)
        CM_TRY(cm_vk_bind(job, &operands[i], &dispatch.bindings[i], &parameters.offsets[i]));
    if (adds)
        CM_TRY(cm_vk_record_zeros(job->recording,
                                  (cm_vk_range){operands[0].buffer,
                                                (size_t)operands[0].layout.offset * sizeof(float),
                                                cm_layout_bytes(x)}));
    return dispatch_lattices(job, &dispatch, &parameters, 0);
}

const cm_vk_kernel cm_vk_pool_kernel = {takes, record};
