/* Any reduction of any type, but for those of tally.c. Floats accumulate in double, and integers in
 * 64 bits. */
#include "cpu/reduce.h"

#include <math.h>

/* Running results for a block of neighbouring outputs, or values to add to them. */
union lanes {
    double f64[CM_BLOCK];
    int64_t i64[CM_BLOCK];
    uint64_t u64[CM_BLOCK];
};

struct tally {
    union lanes best;
    int64_t places[CM_BLOCK];
};

/* With `across`, value i is at `place` for output i. Without, it is at place + i for output 0. */
typedef void combiner(cm_reducer reducer, struct tally *tally, const union lanes *values,
                      int64_t count, int64_t place, bool across);

#define COMBINER(lane, type, sum_lane, is_nan)                                                     \
    static void combine_##lane(cm_reducer reducer, struct tally *tally, const union lanes *values, \
                               int64_t count, int64_t place, bool across) {                        \
        bool rising = reducer == CM_REDUCE_MAX || reducer == CM_REDUCE_ARGMAX;                     \
        for (int64_t i = 0; reducer == CM_REDUCE_SUM && i < count; i++)                            \
            tally->best.sum_lane[across ? i : 0] += values->sum_lane[i];                           \
        for (int64_t i = 0; reducer == CM_REDUCE_PRODUCT && i < count; i++)                        \
            tally->best.sum_lane[across ? i : 0] *= values->sum_lane[i];                           \
        for (int64_t i = 0; reducer >= CM_REDUCE_MAX && i < count; i++) {                          \
            int64_t own = across ? i : 0;                                                          \
            type value = values->lane[i], best = tally->best.lane[own];                            \
            if (is_nan(best) || (rising ? value <= best : value >= best)) continue;                \
            tally->best.lane[own] = value;                                                         \
            tally->places[own] = across ? place : place + i;                                       \
        }                                                                                          \
    }

#define NEVER(value) false
COMBINER(f64, double, f64, isnan)
COMBINER(i64, int64_t, u64, NEVER)
COMBINER(u64, uint64_t, u64, NEVER)

struct reduction {
    cm_reducer reducer;
    cm_dtype dtype, lane;
    combiner *combine;
    const char *x;
    char *y;
    cm_reduction_axes axes;
    cm_element start; /* the result for no elements, as a lane */
};

static void add_run(const struct reduction *r, struct tally *tally, int64_t from, int64_t count,
                    int64_t place) {
    const char *x = r->x + from * (int64_t)cm_dtype_size(r->dtype);
    if (r->dtype == CM_F32 && r->reducer >= CM_REDUCE_ARGMAX && !r->axes.across) {
        /* Most runs hold nothing better than what came before. */
        double best = tally->best.f64[0];
        cm_kernels_in_use()->rows->tally(r->reducer == CM_REDUCE_ARGMAX ? CM_TALLY_MAX
                                                                        : CM_TALLY_MIN,
                                         &best, (const float *)x, NULL, &(cm_lines){1, count});
        if (best == tally->best.f64[0]) return;
    }
    union lanes values;
    cm_convert(r->lane, &values, 1, r->dtype, x, 1, count);
    r->combine(r->reducer, tally, &values, count, place, r->axes.across);
}

static int64_t run_length(const cm_layout *layout, int64_t at, int64_t end) {
    int64_t row = layout->sizes[layout->rank - 1];
    return CM_MIN(CM_MIN(end - at, row - at % row), CM_BLOCK);
}

static void reduce_outputs(const struct reduction *r, int64_t first, int64_t count) {
    struct tally tally;
    for (int64_t i = 0; i < count; i++) {
        tally.best.u64[i] = r->start.u64;
        tally.places[i] = 0;
    }
    int64_t base = cm_layout_locate(&r->axes.kept, first),
            total = cm_layout_count(&r->axes.reduced);
    for (int64_t at = 0, step; at < total; at += step) {
        step = r->axes.across ? 1 : run_length(&r->axes.reduced, at, total);
        add_run(r, &tally, base + cm_layout_locate(&r->axes.reduced, at),
                r->axes.across ? count : step, at);
    }
    if (r->reducer >= CM_REDUCE_ARGMAX)
        memcpy((int64_t *)r->y + first, tally.places, (size_t)count * sizeof(int64_t));
    else
        cm_convert(r->dtype, r->y + first * (int64_t)cm_dtype_size(r->dtype), 1, r->lane,
                   &tally.best, 1, count);
}

static void reduce_range(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    const struct reduction *r = context;
    for (int64_t at = first, count; at < end; at += count) {
        count = r->axes.across ? run_length(&r->axes.kept, at, end) : 1;
        reduce_outputs(r, at, count);
    }
}

static void sort_axes(cm_reduction_axes *sorted, const cm_layout *x, int64_t axes) {
    for (int axis = 0; axis < x->rank; axis++) {
        cm_layout *sort = axes >> axis & 1 ? &sorted->reduced : &sorted->kept;
        sort->sizes[sort->rank] = x->sizes[axis];
        sort->strides[sort->rank++] = x->strides[axis];
        if (x->sizes[axis] != 1) sorted->across = sort == &sorted->kept;
    }
    cm_layout_collapse(&sorted->kept, 1);
    cm_layout_collapse(&sorted->reduced, 1);
}

static bool is_tallied(cm_reducer reducer, cm_dtype dtype) {
    return dtype == CM_F32 &&
           (reducer == CM_REDUCE_SUM || reducer == CM_REDUCE_MAX || reducer == CM_REDUCE_MIN ||
            reducer == CM_REDUCE_MEAN || reducer == CM_REDUCE_MOMENTS);
}

bool cm_cpu_takes_reduction(const cm_request *request) {
    if (((const cm_reduce_attributes *)request->attributes)->dtype) return false;
    return !request->op->body ||
           is_tallied((cm_reducer)request->op->variant, request->inputs[0]->type.dtype);
}

cm_status cm_cpu_reduce(const cm_task *task, cm_storage *const slots[]) {
    const cm_layout *x = &task->inputs->layout;
    struct reduction r = {(cm_reducer)task->op->variant, x->dtype,
                          cm_dtype_is_float(x->dtype) ? CM_F64 : cm_lane_dtype(x->dtype),
                          .x = cm_first(task->inputs, slots), .y = cm_first(task->outputs, slots)};
    sort_axes(&r.axes, x, ((const cm_reduce_attributes *)task->attributes)->axes);
    if (is_tallied(r.reducer, x->dtype)) return cm_cpu_tally(task, slots, &r.axes);
    r.combine = r.lane == CM_F64 ? combine_f64 : r.lane == CM_I64 ? combine_i64 : combine_u64;

    bool rising = r.reducer == CM_REDUCE_MAX || r.reducer == CM_REDUCE_ARGMAX;
    double start = r.reducer == CM_REDUCE_SUM       ? 0
                   : r.reducer == CM_REDUCE_PRODUCT ? 1
                   : !rising                        ? INFINITY
                   : x->dtype == CM_BOOL            ? 0
                                                    : -INFINITY;
    cm_element lowest_or_highest;
    cm_element_store(x->dtype, &lowest_or_highest, start);
    cm_convert(r.lane, &r.start, 1, x->dtype, &lowest_or_highest, 1, 1);

    /* Going across, a thread's share must be wide enough to fill cache lines. */
    int64_t cost = cm_layout_count(&r.axes.reduced);
    return cm_cpu_ranges(cm_layout_count(&r.axes.kept),
                         r.axes.across ? CM_MIN(cost, CM_GRAIN / 128) : cost, 0, reduce_range, &r);
}
