/* Reductions, in as many passes as keep each invocation's share short. */
#include "vulkan/kernels/kernels.h"

/* Once neighbours are merged, kept and reduced axes alternate. */
enum { MOST_RANK = CM_MAX_RANK / 2 };
/* A short share also keeps a long sum accurate. */
enum { SHARE = 256 };

struct axes {
    int32_t sizes[MOST_RANK], strides[MOST_RANK];
};

struct parameters {
    struct axes kept, reduced;
    int32_t results, items, slices, slice_items;
    int32_t y_offset, x_offset, winners_offset;
};
CM_VK_PARAMETERS(struct parameters);

/* The axes of `x` that have a bit in `mask`. */
static cm_layout select_axes(const cm_layout *x, int64_t mask) {
    cm_layout some = *x;
    for (int axis = 0; axis < x->rank; axis++)
        if (!(mask >> axis & 1)) some.sizes[axis] = 1;
    /* An empty tensor's strides mean nothing. */
    if (!cm_layout_count(x)) return (cm_layout){x->dtype, 1, 0, {cm_layout_count(&some)}};
    cm_layout_collapse(&some, 1);
    return some;
}

static struct axes innermost_first(const cm_layout *layout) {
    struct axes axes = {0};
    for (int axis = 0, from = layout->rank - 1; from >= 0; axis++, from--) {
        axes.sizes[axis] = (int32_t)layout->sizes[from];
        axes.strides[axis] = (int32_t)layout->strides[from];
    }
    return axes;
}

/* Lanes pay where neighbouring items are neighbours in memory, or there are too few results. */
static int64_t lanes_for(const cm_vk_device *device, const cm_layout *reduced, int64_t items,
                         int64_t results) {
    bool runs_along = reduced->strides[reduced->rank - 1] == 1;
    if (!device->cooperates || items < 32 || (!runs_along && results >= 1024)) return 1;
    return items < 512 ? 32 : CM_VK_GROUP_SIZE;
}

/* `winners`, unless NULL, are the candidates that an earlier pass found in `x`. */
static cm_status reduce(const cm_vk_job *job, cm_reducer reducer, int64_t axes, const cm_vk_view *y,
                        const cm_vk_view *x, const cm_vk_view *winners) {
    cm_layout kept = select_axes(&x->layout, ~axes), reduced = select_axes(&x->layout, axes);
    int64_t results = cm_layout_count(&kept);
    int64_t items =
        winners ? cm_layout_count(&winners->layout) / results : cm_layout_count(&reduced);
    int64_t lanes = lanes_for(job->device, &reduced, items, results);
    int64_t slices = CM_MAX(cm_ceil_div(items, lanes * SHARE), 1);

    cm_vk_dispatch dispatch = {
        {CM_VK_REDUCE,
         {reducer, x->layout.dtype, (uint32_t)lanes, (uint32_t)kept.rank, (uint32_t)reduced.rank,
          winners != NULL}},
        .groups = cm_ceil_div(slices * results * lanes, CM_VK_GROUP_SIZE),
    };
    struct parameters parameters = {innermost_first(&kept), innermost_first(&reduced),
                                    (int32_t)results,       (int32_t)items,
                                    (int32_t)slices,        (int32_t)(lanes * SHARE)};
    CM_TRY(cm_vk_bind(job, x, &dispatch.bindings[1], &parameters.x_offset));
    if (winners)
        CM_TRY(cm_vk_bind(job, winners, &dispatch.bindings[2], &parameters.winners_offset));
    cm_vk_view partial = *y;
    if (slices > 1) CM_TRY(cm_vk_temporary(job, y->layout.dtype, slices * results, &partial));
    CM_TRY(cm_vk_bind(job, &partial, &dispatch.bindings[0], &parameters.y_offset));
    CM_TRY(CM_VK_DISPATCH(job, &dispatch, &parameters));

    if (slices == 1) return CM_OK;
    if (reducer >= CM_REDUCE_ARGMAX) return reduce(job, reducer, axes, y, x, &partial);
    return cm_vk_reduce_slices(job, reducer, y, &partial);
}

cm_status cm_vk_reduce_slices(const cm_vk_job *job, cm_reducer reducer, const cm_vk_view *y,
                              const cm_vk_view *slices) {
    int64_t results = cm_layout_count(&y->layout);
    cm_vk_view x = {slices->buffer,
                    {y->layout.dtype,
                     2,
                     slices->layout.offset,
                     {cm_layout_count(&slices->layout) / results, results},
                     {results, 1}}};
    return reduce(job, reducer, 1, y, &x, NULL);
}

static cm_status record(const cm_vk_job *job) {
    const cm_reduce_attributes *attributes = job->task->attributes;
    cm_vk_view x = cm_vk_input(job, 0), y = cm_vk_output(job, 0);
    return reduce(job, (cm_reducer)job->task->op->variant, attributes->axes, &y, &x, NULL);
}

const cm_vk_kernel cm_vk_reduce_kernel = {cm_vk_takes_arithmetic, record};
