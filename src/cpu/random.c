#include "cpu/cpu.h"

#include "ops/random.h"

struct draw {
    cm_key key;
    float *y;
    int64_t count;
};

static void draw_blocks(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    const struct draw *draw = context;
    cm_kernels_in_use()->uniform(draw->y + 4 * first, &draw->key, first,
                                 CM_MIN(4 * end, draw->count) - 4 * first);
}

cm_status cm_cpu_uniform(const cm_task *task, cm_storage *const slots[]) {
    struct draw draw = {.y = cm_first(task->outputs, slots),
                        .count = cm_layout_count(&task->outputs->layout)};
    memcpy(&draw.key, cm_first(task->inputs, slots), sizeof draw.key);
    draw.key.draw += (uint64_t)((const cm_uniform_attributes *)task->attributes)->draw;
    return cm_cpu_ranges(cm_ceil_div(draw.count, 4), 8, 0, draw_blocks, &draw);
}
