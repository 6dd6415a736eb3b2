/* The steps of a recurrent layer. Threads share out the sequences, and then need never meet; or the
 * units, and then meet at each step, but each keeps its part of R in its own cache. */
#include "ops/recurrent.h"
#include "cpu/cell_kernels.h"
#include "cpu/product.h"

struct layer {
    int gates;
    bool resets_first, is_thin;
    int64_t steps, batch, hidden;
    const float *from_input, *r, *bias, *first_h;
    float *y, *c;
    float *from_state; /* (batch, gates, hidden) */
    float *panels;     /* of each gate of R */
    int64_t gate_floats;
    cm_share_axis sequences, units;
    int64_t first_step, end_step;
};

struct part {
    int64_t row, rows, unit, units;
};

static void pack_gate(void *context, int64_t gate, void *scratch) {
    (void)scratch;
    const struct layer *l = context;
    cm_factor r = cm_factor_of(l->r + gate * l->hidden * l->hidden, 1, l->hidden);
    cm_factor_pack(&r, l->hidden, l->hidden, l->panels + gate * l->gate_floats);
}

static void multiply_gate(const struct layer *l, const struct part *part, int64_t gate,
                          const float *h) {
    int64_t column = gate * l->hidden + part->unit, width = l->gates * l->hidden;
    cm_tiles tiles = {part->rows,
                      part->units,
                      l->hidden,
                      h + part->row * l->hidden,
                      l->hidden,
                      1,
                      .y = l->from_state + part->row * width + column,
                      width,
                      .finish = {l->bias + width + column}};
    if (l->is_thin) {
        cm_multiply(&(cm_multiplication){tiles,
                                         {{CM_F32, l->r, .length = l->hidden}, true, 1, column},
                                         {tiles.finish},
                                         .is_thin = true},
                    NULL);
        return;
    }
    tiles.b = l->panels + gate * l->gate_floats + part->unit * l->hidden;
    tiles.b_down = CM_PANEL;
    tiles.b_panel = CM_PANEL * l->hidden;
    cm_kernels_in_use()->tiles->multiply(&tiles);
}

static void open_gates(const struct layer *l, const struct part *part, int64_t step,
                       const float *before, void (*kernel)(const cm_cells *cells)) {
    for (int64_t row = part->row; row < part->row + part->rows; row++) {
        int64_t at = row * l->hidden + part->unit, gates = row * l->gates * l->hidden + part->unit;
        int64_t earlier = step * l->batch * l->hidden;
        kernel(&(cm_cells){part->units, l->hidden, l->from_input + earlier * l->gates + gates,
                           l->from_state + gates, before + at, l->y + earlier + at,
                           l->c ? l->c + at : NULL, l->resets_first});
    }
}

static void run_part(void *context, int64_t item, void *scratch) {
    (void)scratch;
    const struct layer *l = context;
    const cm_cell_kernels *kernels = cm_kernels_in_use()->cells;
    int64_t down = item / l->units.shares, across = item % l->units.shares;
    struct part part = {cm_share_start(&l->sequences, down), 0, cm_share_start(&l->units, across)};
    part.rows = cm_share_start(&l->sequences, down + 1) - part.row;
    part.units = cm_share_start(&l->units, across + 1) - part.unit;
    int together = l->gates - l->resets_first;
    for (int64_t step = l->first_step; step < l->end_step; step++) {
        float *h = l->y + step * l->batch * l->hidden;
        const float *before = step ? h - l->batch * l->hidden : l->first_h;
        /* To and fro, so that a step starts with what the cache has kept of the last. */
        for (int i = 0; i < together; i++)
            multiply_gate(l, &part, step % 2 ? together - 1 - i : i, before);
        if (l->resets_first) {
            open_gates(l, &part, step, before, kernels->reset);
            multiply_gate(l, &part, together, h);
        }
        open_gates(l, &part, step, before, l->c ? kernels->lstm : kernels->gru);
    }
}

static void share_out(struct layer *l) {
    enum { LEAST_STEP_WORK = 1 << 15, CACHED_FLOATS = 1 << 16 };
    int64_t weights = l->gates * l->hidden * l->hidden, threads = cm_threads();
    int64_t least_rows = l->resets_first ? 1 : weights > CACHED_FLOATS ? 2 * CM_TILE_ROWS : 4;
    l->sequences = (cm_share_axis){l->batch, 1, .shares = CM_MIN(l->batch / least_rows, threads)};
    l->sequences.shares = CM_MAX(l->sequences.shares, 1);
    int64_t most = l->resets_first ? 1 : weights * l->batch / l->sequences.shares / LEAST_STEP_WORK;
    l->units =
        (cm_share_axis){l->hidden, CM_PANEL, .shares = CM_MIN(most, threads / l->sequences.shares)};
    l->units.shares = CM_MAX(l->units.shares, 1);
}

cm_status cm_cpu_recurrent(const cm_task *task, cm_storage *const slots[]) {
    const cm_recurrent_attributes *attributes = task->attributes;
    const cm_operand *in = task->inputs, *out = task->outputs;
    bool has_c = cm_output_count(task->op) > 2;
    struct layer l = {has_c ? 4 : 3,
                      !has_c && attributes->resets_first,
                      in->layout.sizes[1] < 3,
                      in->layout.sizes[0],
                      in->layout.sizes[1],
                      attributes->hidden,
                      cm_first(&in[CM_STEPS_FROM_INPUT], slots),
                      cm_first(&in[CM_STEPS_R], slots),
                      cm_first(&in[CM_STEPS_BIAS], slots),
                      cm_first(&in[CM_STEPS_STATES], slots),
                      cm_first(out, slots),
                      has_c ? cm_first(&out[2], slots) : NULL};
    size_t state_bytes = (size_t)(l.batch * l.hidden) * sizeof(float);
    if (has_c) memcpy(l.c, cm_first(&in[CM_STEPS_STATES + 1], slots), state_bytes);
    l.gate_floats = l.is_thin ? 0 : cm_ceil_div(l.hidden, CM_PANEL) * CM_PANEL * l.hidden;
    l.panels =
        cm_shared_scratch((size_t)l.gates * ((size_t)l.gate_floats * sizeof(float) + state_bytes));
    if (!l.panels) return CM_ERROR_MEMORY;
    l.from_state = l.panels + l.gates * l.gate_floats;
    if (!l.is_thin) CM_TRY(cm_cpu_parallel(l.gates, 0, pack_gate, &l));

    share_out(&l);
    for (; l.first_step < l.steps; l.first_step = l.end_step) {
        l.end_step = l.units.shares > 1 ? l.first_step + 1 : l.steps;
        CM_TRY(cm_cpu_parallel(l.sequences.shares * l.units.shares, 0, run_part, &l));
    }
    memcpy(cm_first(&out[1], slots), l.steps ? l.y + (l.steps - 1) * l.batch * l.hidden : l.first_h,
           state_bytes);
    return CM_OK;
}
