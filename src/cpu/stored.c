/* Weights in small storage: expanding them, and products that read them as they are. */
#include "cpu/product.h"

#include "ops/stored.h"

struct expansion {
    cm_stored_rows w;
    float *y;
};

static void expand_rows(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    const struct expansion *e = context;
    int64_t length = e->w.length;
    cm_kernels_in_use()->stored->expand(e->y + first * length, length, &e->w, first, end - first, 0,
                                        length);
}

cm_status cm_cpu_stored_head(const cm_task *task, cm_storage *const slots[], const cm_task *chain) {
    const cm_stored_product *attributes = task->attributes;
    const int64_t *sizes = task->outputs->layout.sizes, depth = task->inputs->layout.sizes[1];
    int bias = 1 + cm_part_count(&attributes->packing);
    cm_running_chain room;
    cm_multiplication product = {
        {sizes[0], sizes[1], depth, cm_first(task->inputs, slots), depth, 1,
         .y = cm_first(task->outputs, slots), sizes[1]},
        cm_factor_stored(task, slots, 1, attributes->by_rows),
        cm_epilogue_of(chain, slots,
                       task->input_count > bias ? cm_first(&task->inputs[bias], slots) : NULL,
                       sizes[1], &room)};
    cm_choose_method(&product, attributes->packing.quantizes > 0);
    return cm_multiply_in_parallel(&product);
}

cm_status cm_cpu_stored(const cm_task *task, cm_storage *const slots[]) {
    if (task->op->variant == CM_STORED_CONV) return cm_cpu_stored_conv(task, slots);
    if (task->op->variant == CM_STORED_PRODUCT) return cm_cpu_stored_head(task, slots, NULL);
    struct expansion e = {cm_factor_stored(task, slots, 0, true).rows,
                          cm_first(task->outputs, slots)};
    return cm_cpu_ranges(task->outputs->layout.sizes[0], e.w.length, 0, expand_rows, &e);
}
