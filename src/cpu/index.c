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
    for (int64_t i = 0, count = cm_layout_count(&distinct); i < count; i++) {
        int64_t index = indexing->index[cm_layout_locate(&distinct, i)];
        if (index < -indexing->size || index >= indexing->size)
            return cm_raise_index(op, index, indexing->size);
    }
    return CM_OK;
}

#define EACH(statement)                                                                  \
    for (int64_t i = 0; i < length; i++) {                                               \
        int64_t index = indices[i * steps[INDEX]];                                       \
        int64_t there = starts[INDEXED] + i * steps[INDEXED] +                           \
                        (index < 0 ? index + indexing->size : index) * indexing->stride; \
        int64_t here = starts[OTHER] + i * steps[OTHER];                                 \
        statement;                                                                       \
    }
#define GATHER(bytes)    \
    if (size == (bytes)) \
    EACH(memcpy(indexing->other + here * (bytes), indexing->indexed + there * (bytes), bytes))
#define SET(bytes)       \
    if (size == (bytes)) \
    EACH(memcpy(indexing->indexed + there * (bytes), indexing->other + here * (bytes), bytes))
#define SCATTER(condition, type) \
    if (condition) EACH(((type *)indexing->indexed)[there] += ((const type *)indexing->other)[here])

static void move_run(const struct indexing *indexing, int64_t at, int64_t length) {
    int64_t starts[OPERANDS], steps[OPERANDS];
    for (int i = 0; i < OPERANDS; i++) {
        starts[i] = cm_layout_locate(&indexing->layouts[i], at);
        steps[i] = indexing->layouts[i].strides[indexing->layouts[i].rank - 1];
    }
    const int64_t *indices = indexing->index + starts[INDEX];
    cm_dtype dtype = indexing->layouts[OTHER].dtype;
    size_t size = cm_dtype_size(dtype);
    if (!indexing->scatters) {
        GATHER(1) GATHER(2) GATHER(4) GATHER(8)
    } else if (!indexing->adds) {
        SET(1) SET(2) SET(4) SET(8)
    } else if (cm_dtype_is_float(dtype)) {
        SCATTER(size == 4, float) SCATTER(size == 8, double)
    } else {
        SCATTER(size == 1, uint8_t)
        SCATTER(size == 2, uint16_t) SCATTER(size == 4, uint32_t) SCATTER(size == 8, uint64_t)
    }
}

static void move_range(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    const struct indexing *indexing = context;
    int64_t row = indexing->layouts[INDEX].sizes[indexing->layouts[INDEX].rank - 1];
    for (int64_t at = first, length; at < end; at += length) {
        length = CM_MIN(end - at, row - at % row);
        move_run(indexing, at, length);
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
    cm_layout_collapse(indexing->layouts, OPERANDS);
    return check(task->op, indexing);
}

cm_status cm_cpu_gather(const cm_task *task, cm_storage *const slots[]) {
    struct indexing indexing;
    CM_TRY(prepare(&indexing, task, slots, &task->inputs[0], task->outputs));
    return cm_cpu_ranges(cm_layout_count(&task->outputs->layout), 1, 0, move_range, &indexing);
}

/* One thread does the sums, which keeps them in order. */
cm_status cm_cpu_scatter_add(const cm_task *task, cm_storage *const slots[]) {
    struct indexing indexing;
    CM_TRY(prepare(&indexing, task, slots, task->outputs, &task->inputs[2]));
    CM_TRY(cm_cpu_copy(task, slots));
    move_range(&indexing, 0, cm_layout_count(&task->inputs[1].layout), NULL);
    return CM_OK;
}
