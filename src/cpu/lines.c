/* Sorting and running totals. A line is copied out as doubles or 64-bit integers, and worked on
 * there. */
#include "cpu/cpu.h"

#include "ops/lines.h"

#include <math.h>

/* x is (outer, length, inner), and y is (outer, kept, inner). */
struct lines {
    const char *x;
    char *y;
    cm_dtype dtype, lane;
    int64_t length, kept, inner;
    bool descending;
};

static struct lines lines_of(const cm_task *task, cm_storage *const slots[], int64_t axis) {
    const cm_layout *x = &task->inputs->layout;
    struct lines lines = {
        .x = cm_first(task->inputs, slots),
        .y = cm_first(task->outputs, slots),
        .dtype = x->dtype,
        .lane = cm_dtype_is_float(x->dtype) ? CM_F64 : cm_lane_dtype(x->dtype),
        .length = x->sizes[axis],
        .kept = task->outputs->layout.sizes[axis],
        .inner = 1,
    };
    while (++axis < x->rank) lines.inner *= x->sizes[axis];
    return lines;
}

/* Where a line starts, among lines of `length` elements. */
static int64_t start_of(const struct lines *lines, int64_t line, int64_t length) {
    return line / lines->inner * lines->inner * length + line % lines->inner;
}

static void load_line(const struct lines *lines, int64_t line, void *lanes) {
    int64_t start = start_of(lines, line, lines->length) * (int64_t)cm_dtype_size(lines->dtype);
    cm_convert(lines->lane, lanes, 1, lines->dtype, lines->x + start, lines->inner, lines->length);
}

static cm_status each_line(const cm_task *task, struct lines *lines, size_t scratch_per_element,
                           cm_range_work *work) {
    return cm_cpu_ranges(cm_layout_count(&task->outputs->layout) / lines->kept, lines->length,
                         (size_t)lines->length * scratch_per_element, work, lines);
}

/* ---- Sorting ---- */

struct item {
    uint64_t key;
    int64_t place;
};

/* An unsigned number that is ordered as the element is. */
static uint64_t key_of(cm_dtype lane, const void *element) {
    const uint64_t sign = UINT64_C(1) << 63;
    cm_element value;
    memcpy(&value, element, sizeof value);
    if (lane != CM_F64) return lane == CM_I64 ? value.u64 ^ sign : value.u64;
    if (isnan(value.f64)) return UINT64_MAX;
    return value.f64 < 0 ? ~value.u64 : value.u64 | sign;
}

/* Merges runs of doubling width, of which only the first `kept` items matter. That makes a small
 * top-k linear. Returns whichever array ends up with the result. */
static struct item *merge_sort(struct item *from, struct item *to, int64_t length, int64_t kept) {
    for (int64_t width = 1; width < length; width *= 2) {
        for (int64_t start = 0; start < length; start += 2 * width) {
            int64_t middle = CM_MIN(start + width, length), end = CM_MIN(middle + width, length);
            int64_t left = start, right = middle;
            for (int64_t at = start; at < CM_MIN(end, start + kept); at++) {
                bool takes_left =
                    right == end || (left < middle && from[left].key <= from[right].key);
                to[at] = from[takes_left ? left++ : right++];
            }
        }
        struct item *merged = to;
        to = from;
        from = merged;
    }
    return from;
}

static void sort_lines(void *context, int64_t first, int64_t end, void *scratch) {
    const struct lines *lines = context;
    struct item *items = scratch, *spare = items + lines->length;
    for (int64_t line = first; line < end; line++) {
        load_line(lines, line, spare);
        for (int64_t i = 0; i < lines->length; i++) {
            uint64_t key = key_of(lines->lane, (const uint64_t *)spare + i);
            items[i] = (struct item){lines->descending ? ~key : key, i};
        }
        const struct item *sorted = merge_sort(items, spare, lines->length, lines->kept);
        int64_t *y = (int64_t *)lines->y + start_of(lines, line, lines->kept);
        for (int64_t i = 0; i < lines->kept; i++) y[i * lines->inner] = sorted[i].place;
    }
}

cm_status cm_cpu_argsort(const cm_task *task, cm_storage *const slots[]) {
    const cm_sort_attributes *sort = task->attributes;
    struct lines lines = lines_of(task, slots, sort->axis);
    lines.descending = sort->descending;
    return each_line(task, &lines, 2 * sizeof(struct item), sort_lines);
}

/* ---- Running totals ---- */

static void total_lines(void *context, int64_t first, int64_t end, void *scratch) {
    const struct lines *lines = context;
    double *floats = scratch;
    uint64_t *integers = scratch;
    for (int64_t line = first; line < end; line++) {
        load_line(lines, line, scratch);
        if (lines->lane == CM_F64)
            for (int64_t i = 1; i < lines->length; i++) floats[i] += floats[i - 1];
        else
            for (int64_t i = 1; i < lines->length; i++) integers[i] += integers[i - 1];
        int64_t start = start_of(lines, line, lines->length) * (int64_t)cm_dtype_size(lines->dtype);
        cm_convert(lines->dtype, lines->y + start, lines->inner, lines->lane, scratch, 1,
                   lines->length);
    }
}

cm_status cm_cpu_cumsum(const cm_task *task, cm_storage *const slots[]) {
    struct lines lines =
        lines_of(task, slots, ((const cm_axis_attributes *)task->attributes)->axis);
    return each_line(task, &lines, sizeof(cm_element), total_lines);
}
