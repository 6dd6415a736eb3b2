/* scatter and scatter_add. No float is added atomically, so the sums are the same in every run. */
#include "ops/index.h"
#include "vulkan/kernels/pieces.h"
#include "vulkan/kernels/sort.h"
#include "vulkan/kernels/walk.h"

enum { CHUNK = 16 };           /* as in shaders/scatter_sorted.comp */
enum { MANY_LINES = 1 << 17 }; /* enough to fill a large GPU with an invocation for each */
enum { OUTER, ALONG, INNER };

/* A stretch of the indices, into a window of y's axis. */
struct scatter {
    const cm_vk_job *job;
    cm_vk_view y, index, source;
    int axis;
    int64_t axis_size, window_first;
    bool adds;
};

/* ---- An invocation for each line ---- */

static cm_status scatter_lines(const struct scatter *whole) {
    int axis = whole->axis;
    const cm_layout *y = &whole->y.layout;
    cm_layout lines = cm_vk_narrow(whole->index, axis, 0, 1).layout;
    int64_t size = whole->index.layout.sizes[axis];
    for (int64_t first = 0; first < size; first += CM_VK_LONGEST_LOOP) {
        int64_t steps = CM_MIN(size - first, CM_VK_LONGEST_LOOP);
        cm_vk_view places = cm_vk_narrow(whole->index, axis, first, steps);
        cm_vk_view terms = cm_vk_narrow(whole->source, axis, first, steps);
        cm_vk_walk walk = {
            {CM_VK_SCATTER_LINES, {[2] = y->dtype, terms.layout.dtype, whole->adds}},
            .binds_status = true,
            .places_per_group = CM_VK_GROUP_SIZE,
            .parameters = {(int32_t)whole->job->number, (int32_t)whole->axis_size,
                           (int32_t)y->strides[axis], (int32_t)places.layout.strides[axis],
                           (int32_t)terms.layout.strides[axis], (int32_t)whole->window_first,
                           (int32_t)y->sizes[axis], (int32_t)steps},
        };
        cm_vk_walk_add_lines(&walk, &whole->y, axis, &lines);
        cm_vk_walk_add_lines(&walk, &places, axis, &lines);
        cm_vk_walk_add_lines(&walk, &terms, axis, &lines);
        CM_TRY(cm_vk_walk_record(whole->job, &walk));
    }
    return CM_OK;
}

/* ---- For few lines or long ones: sorting brings the terms of an index together ---- */

struct parameters {
    int32_t y[4], source[4], keys[4], rests[4];
    int32_t positions_at, size, chunks;
    uint32_t columns, count, window_first, window_size, is_first_level;
};
CM_VK_PARAMETERS(struct parameters);

/* Sets `merged` to the same as (outer, size, inner), if that can be had and is better. */
static bool suits_sorting(const struct scatter *given, struct scatter *merged) {
    const cm_layout *index = &given->index.layout;
    int64_t size = index->sizes[given->axis], count = cm_layout_count(index);
    if (size <= CHUNK || count / size >= MANY_LINES) return false;
    cm_vk_view y = given->y;
    for (int axis = 0; axis < index->rank; axis++)
        if (axis != given->axis) y.layout.sizes[axis] = index->sizes[axis];
    *merged = *given;
    merged->axis = ALONG;
    if (!cm_vk_around_axis(&y, given->axis, &merged->y) ||
        !cm_vk_around_axis(&given->index, given->axis, &merged->index) ||
        !cm_vk_around_axis(&given->source, given->axis, &merged->source))
        return false;
    int64_t rests = count / size * cm_ceil_div(size, CHUNK);
    for (int axis = OUTER; axis <= INNER; axis += INNER)
        if (!merged->index.layout.strides[axis]) merged->index.layout.sizes[axis] = 1;
    int64_t most = cm_vk_most_bound(given->job, CM_I64);
    return rests <= most && cm_layout_count(&merged->index.layout) <= most &&
           cm_vk_can_bind(given->job, &y.layout) &&
           cm_vk_can_bind(given->job, &given->source.layout);
}

/* The keys and positions are laid out as (outer, size, inner), still along the axes of one line. */
static cm_status sort_indices(const struct scatter *scatter, cm_vk_sorted *sorted) {
    cm_vk_view lines = scatter->index;
    const int64_t *sizes = scatter->index.layout.sizes;
    if (sizes[INNER] > 1 || !cm_layout_is_dense(&lines.layout)) {
        CM_TRY(cm_vk_temporary_lines(scatter->job, &scatter->index, &lines));
        CM_TRY(cm_vk_copy(scatter->job, &lines, &scatter->index));
    }
    lines = cm_vk_stretch(&lines, 0, cm_layout_count(&lines.layout));
    CM_TRY(cm_vk_sort_indices(scatter->job, &lines, sizes[ALONG], scatter->axis_size, sorted));
    cm_layout *keys = &sorted->keys.layout;
    *keys = (cm_layout){CM_U32,
                        3,
                        keys->offset,
                        {sizes[OUTER], sizes[ALONG], sizes[INNER]},
                        {sizes[OUTER] > 1 ? sizes[ALONG] * sizes[INNER] : 0, 1,
                         sizes[INNER] > 1 ? sizes[ALONG] : 0}};
    return CM_OK;
}

static bool is_in_quads(const cm_layout *layout) {
    return (layout->dtype == CM_F32 || layout->dtype == CM_F16) && layout->strides[INNER] == 1 &&
           !((layout->offset | layout->sizes[INNER] | layout->strides[OUTER] |
              layout->strides[ALONG]) &
             3);
}

static cm_status bind(const cm_vk_job *job, const cm_vk_view *view, cm_vk_range *binding,
                      int32_t words[4]) {
    for (int axis = OUTER; axis <= INNER; axis++) words[axis] = (int32_t)view->layout.strides[axis];
    return cm_vk_bind(job, view, binding, &words[3]);
}

static cm_status scatter_sorted(const struct scatter *scatter) {
    const cm_vk_job *job = scatter->job;
    cm_vk_sorted sorted;
    CM_TRY(sort_indices(scatter, &sorted));
    cm_vk_view source = scatter->source, keys = sorted.keys;
    const cm_layout *y = &scatter->y.layout;
    int64_t outer = y->sizes[OUTER], inner = y->sizes[INNER];
    bool in_quads = y->dtype == CM_F32 && is_in_quads(y) && is_in_quads(&source.layout) &&
                    !keys.layout.strides[INNER];
    for (bool is_first = true;; is_first = false) {
        int64_t size = source.layout.sizes[ALONG], chunks = cm_ceil_div(size, CHUNK);
        int64_t columns = in_quads ? inner / 4 : inner;
        cm_vk_dispatch dispatch = {
            {CM_VK_SCATTER_SORTED,
             {y->dtype, source.layout.dtype, scatter->adds, in_quads, CHUNK / 2}},
            .groups = cm_ceil_div(outer * chunks * columns, CM_VK_GROUP_SIZE),
        };
        struct parameters with = {.size = (int32_t)size,
                                  .chunks = (int32_t)chunks,
                                  .columns = (uint32_t)columns,
                                  .count = (uint32_t)(outer * chunks * columns),
                                  .window_first = (uint32_t)scatter->window_first,
                                  .window_size = (uint32_t)y->sizes[ALONG],
                                  .is_first_level = is_first};
        CM_TRY(bind(job, &scatter->y, &dispatch.bindings[0], with.y));
        CM_TRY(bind(job, &source, &dispatch.bindings[1], with.source));
        CM_TRY(bind(job, &keys, &dispatch.bindings[2], with.keys));
        CM_TRY(cm_vk_bind(job, &sorted.positions, &dispatch.bindings[3], &with.positions_at));
        if (!scatter->adds || chunks == 1) return CM_VK_DISPATCH(job, &dispatch, &with);

        CM_TRY(cm_vk_temporary(job, y->dtype, outer * chunks * inner, &source));
        source.layout = (cm_layout){
            y->dtype, 3, source.layout.offset, {outer, chunks, inner}, {chunks * inner, inner, 1}};
        CM_TRY(bind(job, &source, &dispatch.bindings[4], with.rests));
        CM_TRY(CM_VK_DISPATCH(job, &dispatch, &with));
        keys.layout.sizes[ALONG] = chunks;
        keys.layout.strides[ALONG] *= CHUNK;
    }
}

/* ---- The whole ---- */

static cm_status scatter_all(const struct scatter *whole) {
    const cm_vk_job *job = whole->job;
    int axis = whole->axis;
    int64_t size = whole->index.layout.sizes[axis];
    int64_t window = cm_vk_longest_stretch(job, &whole->y.layout, axis);
    int64_t stretch = CM_MIN(cm_vk_longest_stretch(job, &whole->index.layout, axis),
                             cm_vk_longest_stretch(job, &whole->source.layout, axis));
    stretch = CM_MIN(stretch, cm_vk_most_bound(job, CM_I64));
    /* Even an empty axis gets a dispatch, which reports the index. */
    for (int64_t row = 0; row < CM_MAX(whole->axis_size, 1); row += window) {
        for (int64_t first = 0; first < size; first += stretch) {
            struct scatter part = *whole, merged;
            part.window_first = row;
            part.y = cm_vk_narrow(whole->y, axis, row, CM_MIN(whole->axis_size - row, window));
            part.index = cm_vk_narrow(whole->index, axis, first, CM_MIN(size - first, stretch));
            part.source = cm_vk_narrow(whole->source, axis, first, CM_MIN(size - first, stretch));
            CM_TRY(suits_sorting(&part, &merged) ? scatter_sorted(&merged) : scatter_lines(&part));
        }
    }
    return CM_OK;
}

static cm_status record(const cm_vk_job *job) {
    cm_vk_view x = cm_vk_input(job, 0), y = cm_vk_output(job, 0), room;
    int axis = (int)((const cm_axis_attributes *)job->task->attributes)->axis;
    struct scatter scatter = {job,
                              y,
                              cm_vk_input(job, 1),
                              cm_vk_input(job, 2),
                              axis,
                              y.layout.sizes[axis],
                              .adds = job->task->op == &cm_op_scatter_add};
    CM_TRY(cm_vk_check_limit("the axis's size", scatter.axis_size, CM_VK_MOST_ELEMENTS));
    bool widens = scatter.adds && cm_dtype_is_half(y.layout.dtype);
    if (widens) {
        CM_TRY(cm_vk_temporary(job, CM_F32, cm_layout_count(&y.layout), &room));
        scatter.y.buffer = room.buffer;
        scatter.y.layout.dtype = CM_F32;
        scatter.y.layout.offset = room.layout.offset;
    }
    CM_TRY(cm_vk_copy(job, &scatter.y, &x));
    if (cm_layout_count(&scatter.index.layout)) CM_TRY(scatter_all(&scatter));
    return widens ? cm_vk_copy(job, &y, &scatter.y) : CM_OK;
}

static bool takes(const cm_request *request) {
    return request->op == &cm_op_scatter || cm_vk_takes_all_but_f64(request);
}

const cm_vk_kernel cm_vk_scatter_add_kernel = {takes, record};
