/* Layer and RMS norms in F32, and their gradients. Those of the weights are summed in parts, whose
 * number depends on the shape alone. */
#include "cpu/cpu.h"

#include "ops/norm.h"

enum { MOST_PARTS = 64, FEWEST_ROWS = 8 };

struct norm {
    cm_norm_rows rows;
    int64_t each;  /* rows in a part */
    float *stacks; /* one for each part, or NULL */
    int64_t stack_size;
};

static void run_part(void *context, int64_t part, void *scratch) {
    (void)scratch;
    const struct norm *norm = context;
    const cm_row_kernels *kernels = cm_kernels_in_use()->rows;
    cm_norm_rows rows = norm->rows;
    int64_t first = part * norm->each;
    rows.count = CM_MIN(norm->each, rows.count - first);
    rows.x += first * rows.size;
    rows.y += first * rows.size;
    if (rows.g) rows.g += first * rows.size;
    if (norm->stacks) {
        rows.of_weight = norm->stacks + part * norm->stack_size;
        if (rows.centres) rows.of_bias = rows.of_weight + rows.size;
        memset(rows.of_weight, 0, (size_t)norm->stack_size * sizeof(float));
    }
    (rows.g ? kernels->norm_gradient : kernels->norm)(&rows);
}

static cm_status run_with_sums(struct norm *norm, float *stack) {
    int64_t rows = norm->rows.count, size = norm->rows.size * (1 + norm->rows.centres);
    norm->each = CM_MAX(CM_MAX(norm->each, FEWEST_ROWS), cm_ceil_div(rows, MOST_PARTS));
    norm->stack_size = (int64_t)cm_round_up((size_t)size, CM_WIDEST_VECTOR);
    int64_t parts = cm_ceil_div(rows, norm->each);
    memset(stack, 0, (size_t)size * sizeof *stack);
    if (!parts) return CM_OK;
    norm->stacks = cm_shared_scratch((size_t)(parts * norm->stack_size) * sizeof(float));
    if (!norm->stacks) return CM_ERROR_MEMORY;
    CM_TRY(cm_cpu_parallel(parts, 0, run_part, norm));
    for (int64_t part = 0; part < parts; part++) {
        const float *own = norm->stacks + part * norm->stack_size;
        cm_kernels_in_use()->map[CM_ADD](stack, (const void *[]){stack, own, own}, size);
    }
    return CM_OK;
}

static bool pulls_back(const cm_op *op) {
    return op->variant >= CM_LAYER_NORM_GRADIENT;
}

bool cm_cpu_takes_norm(const cm_request *request) {
    const cm_norm_attributes *norm = request->attributes;
    for (int i = 0; i < request->input_count; i++)
        if (request->inputs[i]->type.dtype != CM_F32 ||
            (i > pulls_back(request->op) &&
             !cm_spans_last_axes(request->inputs[i], request->inputs[0], norm->axis)))
            return false;
    return !norm->dtype;
}

cm_status cm_cpu_norm(const cm_task *task, cm_storage *const slots[]) {
    const cm_norm_attributes *attributes = task->attributes;
    const cm_layout *x = &task->inputs->layout;
    const float *inputs[4] = {NULL};
    for (int i = 0; i < task->input_count; i++) inputs[i] = cm_first(&task->inputs[i], slots);
    int variant = task->op->variant, back = pulls_back(task->op);
    struct norm norm = {{1, 1, variant == CM_LAYER_NORM || variant == CM_LAYER_NORM_GRADIENT,
                         (float)attributes->epsilon, inputs[0], back ? inputs[1] : NULL,
                         inputs[1 + back], inputs[2 + back], cm_first(task->outputs, slots)}};
    for (int axis = 0; axis < x->rank; axis++)
        *(axis < attributes->axis ? &norm.rows.count : &norm.rows.size) *= x->sizes[axis];
    norm.each = cm_ceil_div(CM_GRAIN, 2 * norm.rows.size + 64);
    if (task->op->extra_outputs) return run_with_sums(&norm, cm_first(&task->outputs[1], slots));
    return cm_cpu_parallel(cm_ceil_div(norm.rows.count, norm.each), 0, run_part, &norm);
}
