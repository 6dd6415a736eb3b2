/* Compiled once for each instruction set, as kernels.c is. Gates are as in ops/recurrent.h. */
#include "cpu/cell_kernels.h"

#include "base/memory.h"
#include "cpu/maths.h"

ALWAYS_INLINE vector gate(const cm_cells *c, int64_t number, int64_t at, int64_t lanes) {
    at += number * c->hidden;
    return load_lanes(c->from_input + at, lanes) + load_lanes(c->from_state + at, lanes);
}

ALWAYS_INLINE void lstm_vector(const cm_cells *c, int64_t at, int64_t lanes) {
    vector state = vector_sigmoid(gate(c, 2, at, lanes)) * load_lanes(c->c + at, lanes) +
                   vector_sigmoid(gate(c, 0, at, lanes)) * vector_tanh(gate(c, 3, at, lanes));
    store_lanes(c->c + at, state, lanes);
    store_lanes(c->h + at, vector_sigmoid(gate(c, 1, at, lanes)) * vector_tanh(state), lanes);
}

ALWAYS_INLINE void gru_vector(const cm_cells *c, int64_t at, int64_t lanes) {
    vector recalled = load_lanes(c->from_state + 2 * c->hidden + at, lanes);
    if (!c->resets_first) recalled *= vector_sigmoid(gate(c, 1, at, lanes));
    vector fresh = vector_tanh(load_lanes(c->from_input + 2 * c->hidden + at, lanes) + recalled);
    vector kept =
        vector_sigmoid(gate(c, 0, at, lanes)) * (load_lanes(c->before + at, lanes) - fresh);
    store_lanes(c->h + at, fresh + kept, lanes);
}

ALWAYS_INLINE void reset_vector(const cm_cells *c, int64_t at, int64_t lanes) {
    store_lanes(c->h + at,
                vector_sigmoid(gate(c, 1, at, lanes)) * load_lanes(c->before + at, lanes), lanes);
}

#define DEFINE(name)                          \
    static void name(const cm_cells *cells) { \
        const cm_cells c = *cells;            \
        ALONG(c.count, name##_vector, &c);    \
    }
DEFINE(lstm)
DEFINE(gru)
DEFINE(reset)

extern const cm_cell_kernels JOIN(cm_cell_kernels_, CM_ISA);
const cm_cell_kernels JOIN(cm_cell_kernels_, CM_ISA) = {.lstm = lstm, .gru = gru, .reset = reset};
