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
