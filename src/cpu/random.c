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
    for (int64_t block = first; block < end; block++) {
        uint32_t words[4];
        cm_philox(draw->key, (uint64_t)block, words);
        for (int64_t i = 0; i < CM_MIN(4, draw->count - 4 * block); i++)
            draw->y[4 * block + i] = (float)(words[i] >> 8) * 0x1p-24f;
    }
}

cm_status cm_cpu_uniform(const cm_task *task, cm_storage *const slots[]) {
    struct draw draw = {.y = cm_first(task->outputs, slots),
                        .count = cm_layout_count(&task->outputs->layout)};
    memcpy(&draw.key, cm_first(task->inputs, slots), sizeof draw.key);
    draw.key.draw += (uint64_t)((const cm_uniform_attributes *)task->attributes)->draw;
    return cm_cpu_ranges(cm_ceil_div(draw.count, 4), 32, 0, draw_blocks, &draw);
}
