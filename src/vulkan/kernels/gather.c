#include "ops/index.h"
#include "vulkan/kernels/pieces.h"
#include "vulkan/kernels/walk.h"

/* Whether the last axis is a run of whole 16-byte vectors, wherever it starts. */
static bool is_in_vectors(const cm_layout *layout) {
    int64_t each = 16 / (int64_t)cm_dtype_size(layout->dtype);
    int last = layout->rank - 1;
    bool whole = layout->strides[last] == 1 && layout->sizes[last] % each == 0;
    for (int axis = 0; axis < last; axis++)
        whole &= layout->sizes[axis] == 1 || layout->strides[axis] % each == 0;
    return whole && layout->offset % each == 0;
}

/* As the first halves of those vectors, since no type is as wide. */
static void widen(cm_layout *layout) {
    int64_t each = 8 / (int64_t)cm_dtype_size(layout->dtype);
    int last = layout->rank - 1;
    for (int axis = 0; axis < last; axis++) layout->strides[axis] /= each;
    layout->offset /= each;
    layout->sizes[last] /= 2 * each;
    layout->strides[last] = 2;
    layout->dtype = CM_U64;
}

static cm_status record(const cm_vk_job *job) {
    cm_vk_view x = cm_vk_input(job, 0), index = cm_vk_input(job, 1), y = cm_vk_output(job, 0);
    int axis = (int)((const cm_axis_attributes *)job->task->attributes)->axis;
    int last = y.layout.rank - 1;
    int64_t size = x.layout.sizes[axis];
    CM_TRY(cm_vk_check_limit("the axis's size", size, CM_VK_MOST_ELEMENTS));
    bool in_vectors = axis != last && !index.layout.strides[last] && is_in_vectors(&x.layout) &&
                      is_in_vectors(&y.layout);
    if (in_vectors) {
        widen(&x.layout);
        widen(&y.layout);
        index.layout.sizes[last] = y.layout.sizes[last];
    }
    /* Even an empty axis gets a dispatch, which reports the index. */
    int64_t most = cm_vk_longest_stretch(job, &x.layout, axis);
    for (int64_t first = 0; first < CM_MAX(size, 1); first += most) {
        cm_vk_view window = cm_vk_narrow(x, axis, first, CM_MIN(size - first, most));
        cm_vk_walk walk = {
            {CM_VK_GATHER, {[2] = x.layout.dtype, in_vectors}},
            .binds_status = true,
            .places_per_group = CM_VK_RUN,
            .parameters = {(int32_t)job->number, (int32_t)size, (int32_t)x.layout.strides[axis],
                           (int32_t)first, (int32_t)window.layout.sizes[axis]},
        };
        cm_vk_walk_add(&walk, &y);
        cm_vk_walk_add_lines(&walk, &window, axis, &y.layout);
        cm_vk_walk_add(&walk, &index);
        CM_TRY(cm_vk_walk_record(job, &walk));
    }
    return CM_OK;
}

const cm_vk_kernel cm_vk_gather_kernel = {cm_vk_takes_any, record};
