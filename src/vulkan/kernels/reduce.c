/* Reductions. One dispatch does, unless there are too few results to fill the device and many items
 * for each: then a first leaves a state for each slice of the items, and a second combines those.
 */
#include "vulkan/kernels/rows.h"

/* Once neighbours are merged, kept and reduced axes alternate. */
enum { MOST_RANK = CM_MAX_RANK / 2 };
/* As in the shader. */
enum reads { ELEMENT, FOUR_ITEMS, FOUR_RESULTS, STATE };
enum { STATE_WORDS = 4, AHEAD = 4 };

struct axes {
    int32_t sizes[MOST_RANK], strides[MOST_RANK];
};

struct parameters {
    struct axes kept, reduced;
    int32_t results, items, slices, slice_items, lanes, gap, first_position;
    float count;
    int32_t x_offset, y_offset, y_stride, variance_offset;
};
CM_VK_PARAMETERS(struct parameters);

/* Some or all of a reduction. A view of states is of U32, with a last axis for their words. */
struct part {
    cm_reducer reducer;
    cm_dtype dtype; /* of the items */
    int64_t count;  /* of those that the whole reduction has for each result */
    int64_t axes, first_position;
    cm_vk_view x;
    cm_vk_view y, variance; /* (results), or y is (results, words) */
    bool reads_states, writes_states;
};

/* ---- Sharing out the work ---- */

struct pass {
    cm_layout kept, reduced;
    enum reads reads;
    bool runs_along; /* neighbouring lanes take neighbouring items, and not results */
    int64_t results, items, threads, lanes, slices;
};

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

static bool steps_by_quads(const cm_layout *layout, int rank) {
    for (int axis = 0; axis < rank; axis++)
        if (layout->sizes[axis] > 1 && layout->strides[axis] % 4) return false;
    return layout->offset % 4 == 0;
}

/* Makes the last axis of `inner` count quads, if they are all aligned. */
static bool take_quads(cm_layout *inner, const cm_layout *other) {
    int last = inner->rank - 1;
    if (inner->strides[last] != 1 || inner->sizes[last] % 4 || !steps_by_quads(inner, last) ||
        !steps_by_quads(other, other->rank))
        return false;
    inner->sizes[last] /= 4;
    inner->strides[last] = 4;
    return true;
}

enum {
    LINE_THREADS = 8,       /* neighbours whose reads fill a cache line */
    BUSY_THREADS = 1 << 18, /* as many as a large GPU holds */
    FEW_GROUPS = 64,        /* below which most of one is idle */
    SHORT_SHARE = 16,       /* reads by a thread that take about as long as another dispatch */
    LONGEST_SHARE = 256,    /* which also keeps a long sum accurate */
};

static int64_t groups_of(const struct pass *pass) {
    return cm_ceil_div(pass->slices * pass->results * pass->lanes, pass->threads);
}

static int64_t share_of(const struct pass *pass) {
    return cm_ceil_div(pass->items, pass->lanes);
}

static void choose_lanes(const cm_vk_device *device, struct pass *pass, int64_t threads) {
    int64_t items = cm_vk_power_of_two(pass->items), results = cm_vk_power_of_two(pass->results);
    int64_t wanted = CM_MAX(items / AHEAD, 1);
    pass->threads = cm_vk_threads(device, threads);
    if (pass->runs_along) {
        pass->lanes = CM_MIN(CM_MAX(wanted, CM_MIN(items, LINE_THREADS)), pass->threads);
    } else {
        wanted = CM_MIN(wanted, CM_MAX(BUSY_THREADS / results, 1));
        pass->lanes = CM_MIN(wanted, pass->threads / CM_MIN(results, LINE_THREADS));
    }
}

static void share_among_lanes(const cm_vk_device *device, struct pass *pass) {
    choose_lanes(device, pass, 256);
    if (share_of(pass) <= AHEAD || groups_of(pass) * pass->threads >= BUSY_THREADS / 2) return;
    choose_lanes(device, pass, 1024);
    if (share_of(pass) <= SHORT_SHARE || groups_of(pass) >= FEW_GROUPS) return;
    choose_lanes(device, pass, 256);
    pass->slices = CM_MIN(cm_ceil_div(share_of(pass), SHORT_SHARE / 2),
                          cm_ceil_div(BUSY_THREADS, pass->results * pass->lanes));
}

static struct pass plan(const cm_vk_device *device, const struct part *part) {
    struct pass pass = {select_axes(&part->x.layout, ~part->axes),
                        select_axes(&part->x.layout, part->axes), .threads = CM_VK_GROUP_SIZE,
                        .lanes = 1, .slices = 1};
    pass.runs_along = part->reads_states || pass.reduced.strides[pass.reduced.rank - 1] == 1;
    if (part->reads_states)
        pass.reads = STATE;
    else if (cm_dtype_is_float(part->dtype) && take_quads(&pass.reduced, &pass.kept))
        pass.reads = FOUR_ITEMS;
    else if (cm_dtype_is_float(part->dtype) && take_quads(&pass.kept, &pass.reduced))
        pass.reads = FOUR_RESULTS;
    pass.results = cm_layout_count(&pass.kept);
    pass.items = cm_layout_count(&pass.reduced);
    if (device->cooperates) share_among_lanes(device, &pass);
    pass.slices = CM_MAX(pass.slices, cm_ceil_div(share_of(&pass), LONGEST_SHARE));
    return pass;
}

/* ---- Dispatching ---- */

static struct axes innermost_first(const cm_layout *layout) {
    struct axes axes = {0};
    for (int axis = 0, from = layout->rank - 1; from >= 0; axis++, from--) {
        axes.sizes[axis] = (int32_t)layout->sizes[from];
        axes.strides[axis] = (int32_t)layout->strides[from];
    }
    return axes;
}

static cm_status dispatch_pass(const cm_vk_job *job, const struct part *part,
                               const struct pass *pass) {
    const cm_layout *y = &part->y.layout;
    uint32_t format = cm_vk_format(y->dtype, pass->reads != FOUR_RESULTS || y->offset % 4 == 0);
    cm_vk_dispatch dispatch = {
        {CM_VK_REDUCE,
         {(uint32_t)pass->threads, part->reducer, part->dtype, part->writes_states ? 0 : format,
          pass->reads, (uint32_t)pass->kept.rank, (uint32_t)pass->reduced.rank}},
        .groups = groups_of(pass),
    };
    struct parameters parameters = {
        innermost_first(&pass->kept),
        innermost_first(&pass->reduced),
        .results = (int32_t)pass->results,
        .items = (int32_t)pass->items,
        .slices = (int32_t)pass->slices,
        .slice_items = (int32_t)(cm_ceil_div(share_of(pass), pass->slices) * pass->lanes),
        .lanes = (int32_t)pass->lanes,
        .gap = (int32_t)(pass->runs_along ? 1 : pass->threads / pass->lanes),
        .first_position = (int32_t)part->first_position,
        .count = (float)part->count,
        .y_stride = (int32_t)y->strides[0],
    };
    CM_TRY(cm_vk_bind(job, &part->y, &dispatch.bindings[0], &parameters.y_offset));
    CM_TRY(cm_vk_bind(job, &part->x, &dispatch.bindings[1], &parameters.x_offset));
    if (part->reducer == CM_REDUCE_MOMENTS && !part->writes_states)
        CM_TRY(
            cm_vk_bind(job, &part->variance, &dispatch.bindings[2], &parameters.variance_offset));
    return CM_VK_DISPATCH(job, &dispatch, &parameters);
}

static cm_status reduce(const cm_vk_job *job, const struct part *part);

static cm_layout states_layout(int64_t results, int64_t slices) {
    int64_t words = slices * STATE_WORDS;
    return (cm_layout){CM_U32, 2, 0, {results, words}, {words, 1}};
}

/* Makes `*first` leave `slices` states for each result of `whole`, and `*second` combine them. */
static cm_status split(const cm_vk_job *job, const struct part *whole, int64_t slices,
                       struct part *first, struct part *second) {
    cm_layout layout = states_layout(whole->y.layout.sizes[0], slices);
    *first = *second = *whole;
    CM_TRY(cm_vk_temporary(job, CM_U32, cm_layout_count(&layout), &first->y));
    layout.offset = first->y.layout.offset;
    first->y.layout = layout;
    first->writes_states = second->reads_states = true;
    /* Each state is read at its first word, and a binding ends on a whole one. */
    layout.sizes[1] = slices;
    layout.strides[1] = STATE_WORDS;
    second->x = (cm_vk_view){first->y.buffer, layout};
    second->axes = 2;
    return CM_OK;
}

static void narrow(cm_layout *layout, int axis, int64_t first, int64_t count) {
    layout->offset += first * layout->strides[axis];
    layout->sizes[axis] = count;
}

/* The outermost that is longer than 1 and has a bit in `mask`, or -1. */
static int first_axis(const cm_layout *x, int64_t mask) {
    for (int axis = 0; axis < x->rank; axis++)
        if (x->sizes[axis] > 1 && mask >> axis & 1) return axis;
    return -1;
}

static cm_status cut_items(const cm_vk_job *job, const struct part *whole, int axis) {
    const cm_layout *x = &whole->x.layout;
    int64_t each = CM_MAX(cm_vk_most_bound(job, x->dtype) / x->strides[axis], 1);
    int64_t pieces = cm_ceil_div(x->sizes[axis], each);
    struct part first, second;
    CM_TRY(split(job, whole, pieces, &first, &second));
    for (int64_t i = 0; i < pieces; i++) {
        struct part piece = first;
        narrow(&piece.x.layout, axis, i * each, CM_MIN(each, x->sizes[axis] - i * each));
        narrow(&piece.y.layout, 1, i * STATE_WORDS, STATE_WORDS);
        piece.first_position += i * each;
        CM_TRY(reduce(job, &piece));
    }
    return reduce(job, &second);
}

static cm_status halve_results(const cm_vk_job *job, const struct part *whole, int axis) {
    int64_t size = whole->x.layout.sizes[axis], each = whole->y.layout.sizes[0] / size;
    for (int half = 0; half < 2; half++) {
        int64_t first = half * (size / 2), count = half ? size - size / 2 : size / 2;
        struct part piece = *whole;
        narrow(&piece.x.layout, axis, first, count);
        narrow(&piece.y.layout, 0, first * each, count * each);
        narrow(&piece.variance.layout, 0, first * each, count * each);
        CM_TRY(reduce(job, &piece));
    }
    return CM_OK;
}

static cm_status reduce(const cm_vk_job *job, const struct part *part) {
    const cm_layout *x = &part->x.layout;
    int outermost = first_axis(x, ~INT64_C(0)), kept = first_axis(x, ~part->axes);
    bool binds = cm_vk_can_bind(job, x);
    if (!binds && outermost != kept) return cut_items(job, part, outermost);
    struct pass pass = plan(job->device, part);
    cm_layout states = states_layout(part->y.layout.sizes[0], pass.slices);
    binds = binds && cm_vk_can_bind(job, &part->y.layout) &&
            cm_vk_can_bind(job, &part->variance.layout) &&
            (pass.slices == 1 || cm_layout_count(&states) <= cm_vk_most_bound(job, CM_U32));
    if (!binds && kept >= 0) return halve_results(job, part, kept);
    if (pass.slices == 1) return dispatch_pass(job, part, &pass);
    struct part first, second;
    CM_TRY(split(job, part, pass.slices, &first, &second));
    CM_TRY(dispatch_pass(job, &first, &pass));
    return reduce(job, &second);
}

static cm_status reduce_whole(const cm_vk_job *job, cm_reducer reducer, int64_t axes,
                              const cm_vk_view *y, const cm_vk_view *variance,
                              const cm_vk_view *x) {
    int64_t results = cm_layout_count(&y->layout);
    return reduce(job,
                  &(struct part){reducer, x->layout.dtype, cm_layout_count(&x->layout) / results,
                                 axes, .x = *x, .y = cm_vk_stretch(y, 0, results),
                                 .variance = cm_vk_stretch(variance, 0, results)});
}

cm_status cm_vk_reduce(const cm_vk_job *job, cm_reducer reducer, int64_t axes, const cm_vk_view *y,
                       const cm_vk_view *x) {
    return reduce_whole(job, reducer, axes, y, y, x);
}

static bool takes(const cm_request *request) {
    cm_dtype dtype = request->inputs[0]->type.dtype;
    return cm_vk_reads_quads(dtype) || !cm_dtype_is_float(dtype);
}

static cm_status record(const cm_vk_job *job) {
    const cm_op *op = job->task->op;
    const cm_reduce_attributes *attributes = job->task->attributes;
    cm_vk_view x = cm_vk_input(job, 0), y = cm_vk_output(job, 0),
               variance = cm_vk_output(job, op->extra_outputs);
    return reduce_whole(job, (cm_reducer)op->variant, attributes->axes, &y, &variance, &x);
}

const cm_vk_kernel cm_vk_reduce_kernel = {takes, record};
