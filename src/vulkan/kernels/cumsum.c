/* Running totals: the sums of a line's stretches, their own running totals, and then the line's.
 * That makes a tree, which keeps a long line accurate. Halves are summed in F32. */
#include "ops/lines.h"
#include "vulkan/kernels/pieces.h"

/* As in shaders/cumsum.comp. */
enum { LEAST_SHIFT = 3, TILE_SHIFT = 10 };
enum { OUTER, ALONG, INNER };

struct parameters {
    int32_t x_at, y_at, sums_at, carries_at;
    uint32_t lines, size, inner, outer_stride, stretches, first_stretch, length_shift, writes_sums;
};
CM_VK_PARAMETERS(struct parameters);

/* A pass over (outer, size, inner), whose `sums` have a place for each stretch. */
struct pass {
    cm_vk_view x, y, sums;
    int shift;
    bool writes_sums;
    int64_t stretches, first_stretch;
};

static cm_dtype sum_dtype(cm_dtype dtype) {
    return cm_dtype_is_half(dtype) ? CM_F32 : dtype;
}

/* Neighbouring lines are neighbours in memory if `inner` is over 1, and a tile then has many. */
static int shift_for(int64_t size, int64_t inner) {
    int most = TILE_SHIFT, shift = LEAST_SHIFT;
    while (most > TILE_SHIFT - 5 && INT64_C(1) << (TILE_SHIFT - most) < inner) most--;
    while (shift < most && INT64_C(1) << shift < size) shift++;
    return shift;
}

static cm_status dispatch_pass(const cm_vk_job *job, const struct pass *pass) {
    const int64_t *sizes = pass->x.layout.sizes;
    int64_t lines = sizes[OUTER] * sizes[INNER], count = pass->sums.layout.sizes[ALONG];
    cm_dtype dtype = pass->x.layout.dtype;
    cm_vk_dispatch dispatch = {
        {CM_VK_CUMSUM, {dtype, sum_dtype(dtype)}},
        .groups = cm_ceil_div(lines, 1 << (TILE_SHIFT - pass->shift)) * count,
    };
    struct parameters with = {
        .lines = (uint32_t)lines,
        .size = (uint32_t)sizes[ALONG],
        .inner = (uint32_t)sizes[INNER],
        .outer_stride = (uint32_t)pass->x.layout.strides[OUTER],
        .stretches = (uint32_t)pass->stretches,
        .first_stretch = (uint32_t)pass->first_stretch,
        .length_shift = (uint32_t)pass->shift,
        .writes_sums = pass->writes_sums,
    };
    CM_TRY(cm_vk_bind(job, &pass->x, &dispatch.bindings[0], &with.x_at));
    if (pass->writes_sums) {
        CM_TRY(cm_vk_bind(job, &pass->sums, &dispatch.bindings[2], &with.sums_at));
        return CM_VK_DISPATCH(job, &dispatch, &with);
    }
    CM_TRY(cm_vk_bind(job, &pass->y, &dispatch.bindings[1], &with.y_at));
    if (pass->stretches > 1) {
        int64_t back = pass->first_stretch > 0;
        cm_vk_view carries = cm_vk_narrow(pass->sums, ALONG, -back, count + back);
        CM_TRY(cm_vk_bind(job, &carries, &dispatch.bindings[3], &with.carries_at));
        with.carries_at -= back ? 0 : (int32_t)sizes[INNER];
    }
    return CM_VK_DISPATCH(job, &dispatch, &with);
}

/* Halves the pass, between lines or between stretches, until it can be bound. */
static cm_status record_pass(const cm_vk_job *job, const struct pass *pass) {
    const cm_layout *x = &pass->x.layout;
    if ((x->sizes[OUTER] == 1 && pass->sums.layout.sizes[ALONG] == 1) ||
        cm_layout_count(x) <= cm_vk_most_bound(job, x->dtype))
        return dispatch_pass(job, pass);
    int axis = x->sizes[OUTER] > 1 ? OUTER : ALONG, shift = axis == ALONG ? pass->shift : 0;
    int64_t units = pass->sums.layout.sizes[axis];
    for (int half = 0; half < 2; half++) {
        int64_t first = half * (units / 2), count = half ? units - first : units / 2;
        int64_t size = CM_MIN(count << shift, x->sizes[axis] - (first << shift));
        struct pass part = *pass;
        part.x = cm_vk_narrow(pass->x, axis, first << shift, size);
        part.y = cm_vk_narrow(pass->y, axis, first << shift, size);
        part.sums = cm_vk_narrow(pass->sums, axis, first, count);
        if (axis == ALONG) part.first_stretch += first;
        CM_TRY(record_pass(job, &part));
    }
    return CM_OK;
}

static cm_vk_view dense(cm_vk_view view, int64_t outer, int64_t size, int64_t inner) {
    view.layout = (cm_layout){
        view.layout.dtype, 3, view.layout.offset, {outer, size, inner}, {size * inner, inner, 1}};
    return view;
}

static cm_status total(const cm_vk_job *job, cm_vk_view x, cm_vk_view y);

/* For lines whose items are too far apart for even one stretch to be bound. */
static cm_status total_transposed(const cm_vk_job *job, const cm_vk_view *x, const cm_vk_view *y) {
    int64_t lines = x->layout.sizes[OUTER] * x->layout.sizes[INNER], size = x->layout.sizes[ALONG];
    cm_vk_view from, to;
    CM_TRY(cm_vk_temporary_lines(job, x, &from));
    CM_TRY(cm_vk_temporary_lines(job, y, &to));
    CM_TRY(cm_vk_copy(job, &from, x));
    CM_TRY(total(job, dense(from, lines, size, 1), dense(to, lines, size, 1)));
    return cm_vk_copy(job, y, &to);
}

static cm_status total(const cm_vk_job *job, cm_vk_view x, cm_vk_view y) {
    int64_t outer = x.layout.sizes[OUTER], size = x.layout.sizes[ALONG];
    int64_t inner = x.layout.sizes[INNER];
    struct pass pass = {x, y, .shift = shift_for(size, inner)};
    if (inner > 1 && CM_MIN(size, 1 << pass.shift) * inner > cm_vk_most_bound(job, x.layout.dtype))
        return total_transposed(job, &x, &y);
    pass.stretches = cm_ceil_div(size, 1 << pass.shift);
    pass.sums = dense(pass.sums, outer, 1, inner);
    if (pass.stretches == 1) return record_pass(job, &pass);

    cm_vk_view sums[2];
    for (int i = 0; i < 2; i++) {
        CM_TRY(cm_vk_temporary(job, sum_dtype(x.layout.dtype), outer * pass.stretches * inner,
                               &sums[i]));
        sums[i] = dense(sums[i], outer, pass.stretches, inner);
    }
    pass.sums = sums[0];
    pass.writes_sums = true;
    CM_TRY(record_pass(job, &pass));
    CM_TRY(total(job, sums[0], sums[1]));
    pass.sums = sums[1];
    pass.writes_sums = false;
    return record_pass(job, &pass);
}

static cm_status record(const cm_vk_job *job) {
    cm_vk_view x = cm_vk_input(job, 0), y = cm_vk_output(job, 0);
    cm_vk_around_axis(&x, (int)((const cm_axis_attributes *)job->task->attributes)->axis, &x);
    const int64_t *sizes = x.layout.sizes;
    return total(job, dense(x, sizes[OUTER], sizes[ALONG], sizes[INNER]),
                 dense(y, sizes[OUTER], sizes[ALONG], sizes[INNER]));
}

const cm_vk_kernel cm_vk_cumsum_kernel = {cm_vk_takes_all_but_f64, record};
