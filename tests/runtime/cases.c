/* The table of op cases, compiled against eager. */
#include "support/op_cases.h"

static void check_compiled(cm_callback *callback, const op_case *which) {
    cm_function *fixed = cm_compile(callback, (void *)which);
    cm_function *dynamic = cm_compile(callback, (void *)which, .inputs = case_ports(which));
    for (int round = 0; round < 2 * CASE_SIZINGS; round++) {
        cm_tensor *const *inputs = case_inputs(which, round % CASE_SIZINGS);
        cm_seed((uint64_t)round);
        cm_tensor *eager = callback((void *)which, inputs);
        cm_seed((uint64_t)round);
        assert_close_in(which->name, cm_call(fixed, inputs), eager, 1e-6);
        cm_seed((uint64_t)round);
        assert_close_in(which->name, cm_call(dynamic, inputs), eager, 1e-6);
    }
}

TEST_EACH(compiled_equals_eager, op_case_count) {
    check_compiled(case_forward, &op_cases[_i]);
    if (case_has_gradient(&op_cases[_i])) check_compiled(case_backward, &op_cases[_i]);
}

/* As variables in Q8 or else F16, which the case reads rather than takes as inputs. */
struct stored_case {
    const op_case *which;
    cm_tensor *inputs[CASE_MOST_INPUTS + 1];
};

static cm_tensor *run_stored(void *context, cm_tensor *const none[]) {
    (void)none;
    struct stored_case *stored = context;
    return stored->which->function(stored->inputs);
}

TEST_EACH(every_op_takes_weights_in_small_storage, op_case_count) {
    const op_case *which = &op_cases[_i];
    if (!which->reference) return;
    struct stored_case stored = {which};
    cm_tensor *const *given = case_inputs(which, 0), *plain[CASE_MOST_INPUTS + 1] = {NULL};
    for (int i = 0; given[i]; i++) {
        stored.inputs[i] = plain[i] = given[i];
        if (cm_dtype_of(given[i]) != CM_F32) continue;
        stored.inputs[i] =
            cm_store_as(cm_variable(given[i]), cm_rank(given[i]) > 1 ? CM_Q8 : CM_F16);
        plain[i] = cm_detach(stored.inputs[i]);
    }
    cm_tensor *expected = which->function(plain);
    assert_close_in(which->name, run_stored(&stored, NULL), expected, 1e-5);
    assert_close_in(which->name, cm_call(cm_compile(run_stored, &stored), NULL), expected, 1e-5);
}
