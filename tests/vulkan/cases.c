/* The table of op cases, on Vulkan against the CPU. */
#include "support/op_cases.h"
#include "vulkan/harness.h"

static void check_case(cm_device *vulkan, const op_case *which, cm_callback *callback) {
    void *context = (void *)which;
    cm_function *compiled =
        cm_compile(callback, context, .inputs = case_ports(which), .no_fallback = true);
    for (int sizing = 0; sizing < CASE_SIZINGS; sizing++) {
        cm_tensor *const *inputs = case_inputs(which, sizing);
        cm_tensor *const *on_device = all_to(inputs, vulkan);
        cm_seed(7);
        cm_tensor *expected = callback(context, inputs);
        cm_seed(7);
        assert_close_in(which->name, callback(context, on_device), expected, 1e-5);
        cm_seed(7);
        check_agreement(vulkan, cm_call(compiled, on_device), expected, 1e-5, which->name, __FILE__,
                        __LINE__);
    }
}

/* Nearly all the time goes in compiling, so the table is run in parts. */
enum { PARTS = 8 };

TEST_EACH(every_case_agrees_with_the_cpu, MODES *PARTS) {
    cm_device *vulkan = open_vulkan(_i / PARTS);
    int part = _i % PARTS;
    const op_case *end = op_cases + op_case_count * (part + 1) / PARTS;
    for (const op_case *which = op_cases + op_case_count * part / PARTS; which < end; which++) {
        cm_scope scope = cm_scope_begin();
        check_case(vulkan, which, case_forward);
        if (case_has_gradient(which)) check_case(vulkan, which, case_backward);
        ck_assert_msg(!cm_scope_end(scope), "%s: %s", which->name, cm_last_error());
    }
}
