/* Models that loop, and that take gradients. */
#include "gallery.h"

/* ---- A loop whose length depends on the data ----
 * Solves z = tanh(W z / 2 + x) by repeating it. The states are z, its last change and a count. */

enum { FEATURES = 16, MOST_STEPS = 50 };

static cm_tensor *is_unsettled(void *unused, cm_tensor *const state[]) {
    (void)unused;
    return cm_logical_and(cm_greater(state[1], cm_scalar(1e-5)),
                          cm_less(state[2], cm_scalar(MOST_STEPS)));
}

struct equation {
    cm_module *feedback;
    cm_tensor *x;
};

static cm_tensor *iterate(void *context, cm_tensor *const state[]) {
    const struct equation *equation = context;
    cm_tensor *fed_back = cm_mul(cm_forward(equation->feedback, state[0]), cm_scalar(0.5));
    cm_tensor *z = cm_tanh(cm_add(fed_back, equation->x));
    return cm_tuple(z, cm_max(cm_abs(cm_sub(z, state[0]))), cm_add(state[2], cm_scalar(1)));
}

static cm_tensor *solve(cm_module *self, cm_tensor *const x[]) {
    struct equation equation = {cm_child(self, "feedback"), x[0]};
    cm_tensor *change = cm_ones(CM_SCALAR_SHAPE), *count = cm_full(CM_I64, CM_SCALAR_SHAPE, 0);
    return cm_at(cm_while(is_unsettled, iterate, &equation, CM_TENSORS(x[0], change, count)), 0);
}

struct exhibit fixed_point(void) {
    cm_module *self = cm_module_new("FixedPoint", solve, NULL, 0);
    cm_add_child(self, "feedback", cm_nn_linear(FEATURES, FEATURES));
    return (struct exhibit){
        .model = self,
        .doc = "A layer that is repeated until its output settles",
        .inputs = {{"x", CM_F32, CM_SHAPE("batch", FEATURES)}},
        .outputs = {"z"},
        .sizes = {{"batch", {1, 4, 7}}},
    };
}

/* ---- A gradient ----
 * The energy of atoms is a learnt function of the distances between them, and the forces on them
 * are its slope downhill. */

static cm_tensor *energy_and_forces(cm_module *self, cm_tensor *const x[]) {
    cm_tensor *positions = cm_watch(x[0]);
    cm_tensor *gaps = cm_sub(cm_unsqueeze(positions, 1), cm_unsqueeze(positions, 0));
    cm_tensor *squares = cm_sum(cm_mul(gaps, gaps), .axes = CM_AXES(-1), .keep_dims = true);
    cm_tensor *energy = cm_sum(run(self, "pair", squares)); /* of (atoms, atoms, 1) */
    return cm_tuple(energy, cm_neg(cm_gradient(energy, positions)));
}

struct exhibit forces(void) {
    cm_module *self = cm_module_new("Potential", energy_and_forces, NULL, 0);
    cm_add_child(self, "pair",
                 cm_nn_sequential(cm_nn_linear(1, 16), cm_nn_silu(), cm_nn_linear(16, 16),
                                  cm_nn_tanh(), cm_nn_linear(16, 1)));
    return (struct exhibit){
        .model = self,
        .doc = "A potential energy, and the forces that are its gradient",
        .inputs = {{"positions", CM_F32, CM_SHAPE("atoms", 3)}},
        .outputs = {"energy", "forces"},
        .sizes = {{"atoms", {2, 5, 12}}},
    };
}
