/* The softmax family, in F32. */
#include "cpu/cpu.h"

#include "ops/index.h"
#include "ops/softmax.h"

static int64_t cost_of(int64_t size) {
    return 4 * size + 32;
}

/* ---- Along any axis ---- */

enum { MOST_ACROSS = 64 };

/* Of (outer, size, inner). With an `inner`, the work is counted in bands of MOST_ACROSS lines. */
struct softmax {
    int variant;
    int64_t size, inner, bands;
    const float *x, *g;
    float *y;
};

static void run_lines(const struct softmax *s, int64_t at, cm_lines lines) {
    cm_kernels_in_use()->rows->softmax(s->variant, s->y + at, s->x + at, s->g + at, &lines);
}

static void softmax_range(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    const struct softmax *s = context;
    if (s->inner == 1) run_lines(s, first * s->size, (cm_lines){end - first, s->size, s->size});
    for (int64_t band = first; s->inner > 1 && band < end; band++) {
        int64_t line = band % s->bands * MOST_ACROSS;
        run_lines(s, band / s->bands * s->size * s->inner + line,
                  (cm_lines){CM_MIN(MOST_ACROSS, s->inner - line), s->size, s->inner, true});
    }
}

static cm_status run_softmax(const cm_task *task, cm_storage *const slots[]) {
    const cm_layout *x = &task->inputs->layout;
    int axis = (int)((const cm_softmax_attributes *)task->attributes)->axis;
    struct softmax s = {task->op->variant,
                        x->sizes[axis],
                        task->outputs->layout.strides[axis],
                        .x = cm_first(task->inputs, slots),
                        .g = cm_first(&task->inputs[task->input_count - 1], slots),
                        .y = cm_first(task->outputs, slots)};
    s.bands = cm_ceil_div(s.inner, MOST_ACROSS);
    return cm_cpu_ranges(cm_layout_count(x) / (s.size * s.inner) * s.bands,
                         cost_of(s.size * CM_MIN(s.inner, MOST_ACROSS)), 0, softmax_range, &s);
}

/* ---- Cross-entropy ---- */

struct losses {
    int64_t classes, g_stride;
    const float *x, *g;
    const int64_t *labels;
    float *y;
};

static void loss_range(void *context, int64_t first, int64_t end, void *scratch) {
    (void)scratch;
    const struct losses *l = context;
    const cm_row_kernels *kernels = cm_kernels_in_use()->rows;
    for (int64_t row = first; row < end; row++) {
        int64_t at = row * l->classes;
        if (l->g)
            kernels->cross_entropy(l->y + at, l->x + at, l->classes, l->labels[row],
                                   l->g[row * l->g_stride]);
        else
            l->y[row] = kernels->cross_entropy(NULL, l->x + at, l->classes, l->labels[row], 0);
    }
}

static cm_status run_cross_entropy(const cm_task *task, cm_storage *const slots[]) {
    const cm_operand *inputs = task->inputs;
    int64_t rows = inputs->layout.sizes[0];
    struct losses l = {inputs->layout.sizes[1], .x = cm_first(inputs, slots),
                       .labels = cm_first(&inputs[1], slots), .y = cm_first(task->outputs, slots)};
    if (task->input_count > 2) {
        l.g = cm_first(&inputs[2], slots);
        l.g_stride = inputs[2].layout.sizes[0] > 1;
    }
    for (int64_t row = 0; row < rows; row++)
        if (l.labels[row] < 0 || l.labels[row] >= l.classes)
            return cm_raise_index(task->op, l.labels[row], l.classes);
    return cm_cpu_ranges(rows, cost_of(l.classes), 0, loss_range, &l);
}

bool cm_cpu_takes_softmax(const cm_request *request) {
    int variant = request->op->variant;
    for (int i = 0; i < request->input_count; i++)
        if (request->inputs[i]->type.dtype !=
            (variant >= CM_CROSS_ENTROPY && i == 1 ? CM_I64 : CM_F32))
            return false;
    if (variant == CM_CROSS_ENTROPY) return true;
    return variant == CM_CROSS_ENTROPY_GRADIENT
               ? !((const cm_cast_attributes *)request->attributes)->dtype
               : !((const cm_softmax_attributes *)request->attributes)->dtype;
}

cm_status cm_cpu_softmax(const cm_task *task, cm_storage *const slots[]) {
    return (task->op->variant >= CM_CROSS_ENTROPY ? run_cross_entropy : run_softmax)(task, slots);
}
