/* Gather and scatter. Every index is checked first, so the loops that follow cannot fail. */
#include "cpu/cpu.h"

#include "ops/index.h"

enum { INDEX, INDEXED, OTHER, OPERANDS };

/* Three layouts of the index's sizes. The indexed one stands still along the axis. */
struct indexing {
    const int64_t *index;
    char *indexed, *other;
    cm_layout layouts[OPERANDS];
    int64_t size, stride; /* of the axis */
    bool scatters, adds;
};

static cm_status check(const cm_op *op, const struct indexing *indexing) {
    cm_layout distinct = indexing->layouts[INDEX];
    for (int axis = 0; axis < distinct.rank; axis++)
        if (!distinct.strides[axis] && distinct.sizes[axis]) distinct.sizes[axis] = 1;
    cm_layout_collapse(&distinct, 1);
    int64_t run = distinct.sizes[distinct.rank - 1], step = distinct.strides[distinct.rank - 1];
    for (int64_t at = 0, count = cm_layout_count(&distinct); at < count; at += run) {
        const int64_t *indices = indexing->index + cm_layout_locate(&distinct, at);
        for (int64_t i = 0; i < run; i++)
            if (indices[i * step] < -indexing->size || indices[i * step] >= indexing->size)
                return cm_raise_index(op, indices[i * step], indexing->size);
    }
    return CM_OK;
}

/* Along the last axis, from these places in the three. */
struct run {
    int64_t starts[OPERANDS], steps[OPERANDS], length;
};

#define EACH(statement)                                                                            \
    for (int64_t i = 0; i < r.length; i++) {                                                       \
        int64_t index = indices[i * r.steps[INDEX]];                                               \
        int64_t there =                                                                            \
            r.starts[INDEXED] + i * r.steps[INDEXED] + (index < 0 ? index + end : index) * stride; \
        int64_t here = r.starts[OTHER] + i * r.steps[OTHER];                                       \
        statement;                                                                                 \
    }
#define GATHER(bytes) \
    if (size == (bytes)) EACH(memcpy(other + here * (bytes), indexed + there * (bytes), bytes))
#define SET(bytes) \
    if (size == (bytes)) EACH(memcpy(indexed + there * (bytes), other + here * (bytes), bytes))
#define SCATTER(condition, type) \
    if (condition) EACH(((type *)indexed)[there] += ((const type *)other)[here])

static void move_elements(const struct indexing *indexing, struct run r, int64_t size) {
    const int64_t *indices = indexing->index + r.starts[INDEX];
    int64_t end = indexing->size, stride = indexing->stride;
    char *indexed = indexing->indexed, *other = indexing->other;
    if (!indexing->scatters && size == 4 && stride == 1 && r.steps[INDEX] == 1 &&
        !r.steps[INDEXED]) {
        /* Within one row, as in resizing its last axis. A gather's result is dense. */
        const char *row = indexed + 4 * r.starts[INDEXED];
        char *to = other + 4 * r.starts[OTHER];
        for (int64_t i = 0; i < r.length; i++)
            memcpy(to + 4 * i, row + 4 * (indices[i] < 0 ? indices[i] + end : indices[i]), 4);
    } else if (!indexing->scatters) {
        GATHER(1) GATHER(2) GATHER(4) GATHER(8)
    } else if (!indexing->adds) {
        SET(1) SET(2) SET(4) SET(8)
    } else if (cm_dtype_is_float(indexing->layouts[OTHER].dtype)) {
        SCATTER(size == 4, float) SCATTER(size == 8, double)
    } else {
        SCATTER(size == 1, uint8_t)
        SCATTER(size == 2, uint16_t) SCATTER(size == 4, uint32_t) SCATTER(size == 8, uint64_t)
    }
}

/* A contiguous run with one index, such as an embedding's row or a pixel's channels. */
static void move_slice(const struct indexing *indexing, const struct run *r, int64_t size) {
    int64_t index = indexing->index[r->starts[INDEX]];
    char *there =
        indexing->indexed +
        (r->starts[INDEXED] + (index < 0 ? index + indexing->size : index) * indexing->stride) *
            size;
    char *here = indexing->other + r->starts[OTHER] * size;
    if (indexing->adds)
        cm_kernels_in_use()->map[CM_ADD](there, (const void *[]){there, here, here}, r->length);
    else
        memcpy(indexing->scatters ? there : here, indexing->scatters ? here : there,
               (size_t)(r->length * size));
}

static void move_range(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    const struct indexing *indexing = context;
    const cm_layout *layouts = indexing->layouts;
    int last = layouts->rank - 1;
    int64_t row = layouts->sizes[last], rows = last ? layouts->sizes[last - 1] : 1;
    int64_t size = (int64_t)cm_dtype_size(layouts[OTHER].dtype);
    struct run r;
    for (int i = 0; i < OPERANDS; i++) r.steps[i] = layouts[i].strides[last];
    bool in_slices = row >= 4 && !r.steps[INDEX] && r.steps[INDEXED] == 1 && r.steps[OTHER] == 1 &&
                     (!indexing->adds || layouts[OTHER].dtype == CM_F32);
    /* `following` counts the rows that lie a step on from the one before. */
    for (int64_t at = first, following = 0; at < end; at += r.length) {
        int64_t within = following ? 0 : at % row;
        for (int i = 0; i < OPERANDS; i++)
            r.starts[i] = following ? r.starts[i] + layouts[i].strides[last - 1]
                                    : cm_layout_locate(&layouts[i], at);
        following = following ? following - 1 : within ? 0 : rows - 1 - at / row % rows;
        r.length = CM_MIN(end - at, row - within);
        if (in_slices)
            move_slice(indexing, &r, size);
        else
            move_elements(indexing, r, size);
    }
}

static cm_status prepare(struct indexing *indexing, const cm_task *task, cm_storage *const slots[],
                         const cm_operand *indexed, const cm_operand *other) {
    int64_t axis = ((const cm_axis_attributes *)task->attributes)->axis;
    const cm_operand *index = &task->inputs[1];
    *indexing = (struct indexing){
        slots[index->slot]->memory,  cm_base(indexed, slots),
        cm_base(other, slots),       {index->layout, indexed->layout, other->layout},
        indexed->layout.sizes[axis], indexed->layout.strides[axis],
        indexed == task->outputs,    task->op == &cm_op_scatter_add};
    indexing->layouts[INDEXED].strides[axis] = 0;
    return check(task->op, indexing);
}

cm_status cm_cpu_gather(const cm_task *task, cm_storage *const slots[]) {
    struct indexing indexing;
    CM_TRY(prepare(&indexing, task, slots, &task->inputs[0], task->outputs));
    cm_layout_collapse(indexing.layouts, OPERANDS);
    return cm_cpu_ranges(cm_layout_count(&task->outputs->layout), 1, 0, move_range, &indexing);
}

/* Threads share out another axis than the indexed one, so each sum is one thread's, and in order.
 */
struct scattering {
    struct indexing whole;
    int axis;
};

static void scatter_range(void *context, int64_t first, int64_t end, void *scratch) {
    const struct scattering *scattering = context;
    struct indexing part = scattering->whole;
    for (cm_layout *layout = part.layouts; layout < part.layouts + OPERANDS; layout++) {
        layout->sizes[scattering->axis] = end - first;
        layout->offset += first * layout->strides[scattering->axis];
    }
    cm_layout_collapse(part.layouts, OPERANDS);
    move_range(&part, 0, cm_layout_count(part.layouts), scratch);
}

cm_status cm_cpu_scatter_add(const cm_task *task, cm_storage *const slots[]) {
    enum { SHORTEST_RUN = 64 };
    struct scattering s = {.axis = 0};
    CM_TRY(prepare(&s.whole, task, slots, task->outputs, &task->inputs[2]));
    CM_TRY(cm_cpu_copy(task, slots));
    const cm_layout *index = &s.whole.layouts[INDEX];
    int64_t indexed = ((const cm_axis_attributes *)task->attributes)->axis,
            count = cm_layout_count(index);
    while (s.axis < index->rank && (s.axis == indexed || index->sizes[s.axis] == 1)) s.axis++;
    if (!count) return CM_OK;
    if (s.axis == index->rank) {
        s.axis = (int)indexed;
        scatter_range(&s, 0, count, NULL);
        return CM_OK;
    }
    int64_t fewest = cm_ceil_div(SHORTEST_RUN, task->outputs->layout.strides[s.axis]);
    return cm_cpu_ranges(index->sizes[s.axis],
                         CM_MIN(count / index->sizes[s.axis], CM_GRAIN / fewest), 0, scatter_range,
                         &s);
}
