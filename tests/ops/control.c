/* Conditions, loops and custom ops: what the op cases do not reach. */
#include "ops/control.h"
#include "support/test.h"
#include "tensor/tensor.h"

#define CALLBACK(name, result)                                    \
    static cm_tensor *name(void *context, cm_tensor *const x[]) { \
        (void)context, (void)x;                                   \
        return result;                                            \
    }

static cm_tensor *compiled(cm_callback *callback, void *context, cm_tensor *x) {
    return cm_call(cm_compile(callback, context), CM_TENSORS(x));
}

static void assert_both_ways(cm_callback *callback, void *context, cm_tensor *x,
                             cm_tensor *expected) {
    assert_close(callback(context, CM_TENSORS(x)), expected, 1e-6);
    assert_close(compiled(callback, context, x), expected, 1e-6);
}

CALLBACK(is_small, cm_less(x[0], cm_scalar(100)))
CALLBACK(scales, cm_mul(x[0], context))
CALLBACK(grows, cm_at(cm_while(is_small, scales, context, x), 0))
CALLBACK(growth_rate, cm_gradient(grows(context, x), context))

TEST(one_compiled_loop_takes_as_many_steps_as_its_data_asks) {
    cm_tensor *factor = cm_parameter(cm_scalar(3));
    cm_function *function = cm_compile(grows, factor);
    assert_equal(cm_call(function, CM_TENSORS(FLOATS(1))), FLOATS(243));
    assert_equal(cm_call(function, CM_TENSORS(FLOATS(50))), FLOATS(150));
    assert_equal(cm_call(function, CM_TENSORS(FLOATS(500))), FLOATS(500));
    assert_both_ways(growth_rate, factor, FLOATS(1), cm_scalar(5 * 81));
    cm_assign(factor, cm_scalar(10));
    assert_equal(cm_call(function, CM_TENSORS(FLOATS(1))), FLOATS(100));
}

CALLBACK(multiplies_detached, cm_mul(cm_detach(x[0]), x[1]))
CALLBACK(descends,
         cm_sub(x[0], cm_mul(x[1], cm_gradient(cm_mul(cm_mul(x[0], x[0]), context), x[0]))))
CALLBACK(adds_a_slope, cm_add(x[0], cm_gradient(cm_mul(cm_mul(context, context), x[1]), context)))

static cm_tensor *cut_gradient(void *unused, cm_tensor *const x[]) {
    cm_tensor *factors = cm_watch(x[0]);
    return cm_gradient(
        cm_at(cm_scan(multiplies_detached, unused, CM_TENSORS(cm_scalar(1)), CM_TENSORS(factors)),
              0),
        factors);
}

CALLBACK(descent, cm_at(cm_scan(descends, context, CM_TENSORS(cm_watch(cm_scalar(8))), x), 0))
CALLBACK(sum_of_slopes, cm_at(cm_scan(adds_a_slope, context, CM_TENSORS(cm_scalar(0)), x), 0))

TEST(a_body_may_detach_and_take_gradients_itself) {
    assert_both_ways(cut_gradient, NULL, FLOATS(2, 3, 4), FLOATS(0, 0, 6));
    assert_both_ways(descent, cm_parameter(cm_scalar(1)), FLOATS(0.25f, 0.25f), cm_scalar(2));
    assert_both_ways(sum_of_slopes, cm_parameter(cm_scalar(3)), FLOATS(1, 10), cm_scalar(66));
}

CALLBACK(accumulates, cm_tuple(cm_add(x[0], x[1]), cm_less(x[0], x[1])))
CALLBACK(running_total, cm_scan(accumulates, NULL, CM_TENSORS(FLOATS(1, 2)), x))

TEST(a_scan_of_nothing_gives_its_first_states_and_empty_outputs) {
    cm_tensor *nothing = cm_zeros(CM_SHAPE(0, 2)),
              *expected = cm_tuple(FLOATS(1, 2), cm_full(CM_BOOL, CM_SHAPE(0, 2), 0));
    assert_both_ways(running_total, NULL, nothing, expected);
    cm_function *dynamic = cm_compile(
        running_total, NULL, .inputs = CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("steps", 2))));
    assert_equal(cm_call(dynamic, CM_TENSORS(nothing)), expected);
}

CALLBACK(applies_a_module, cm_forward(context, x[0]))
CALLBACK(branches_on_a_module, cm_cond(cm_less(cm_sum(x[0]), cm_scalar(9)), applies_a_module,
                                       applies_a_module, context, x))

static cm_tensor *shows_its_mode(cm_module *self, cm_tensor *const x[]) {
    return cm_add(x[0], cm_scalar(cm_is_training(self)));
}

TEST(a_mode_that_only_a_branch_reads_is_guarded) {
    cm_module *module = cm_module_new("Mode", shows_its_mode, NULL, 0);
    cm_function *function = cm_compile(branches_on_a_module, module);
    assert_equal(cm_call(function, CM_TENSORS(FLOATS(1))), FLOATS(2));
    cm_set_training(module, false);
    assert_equal(cm_call(function, CM_TENSORS(FLOATS(1))), FLOATS(1));
}

CALLBACK(same, x[0])
CALLBACK(doubled_in_length, cm_concat(CM_TENSORS(x[0], x[0]), 0))
CALLBACK(draws, cm_rand_like(x[0]))
static cm_tensor *outer_variable;
CALLBACK(assigns, (cm_assign(outer_variable, x[0]), x[0]))
CALLBACK(looks_up, cm_index_select(x[0], 0, INTEGERS(5)))

static cm_tensor *takes_the_first(void *branch, cm_tensor *const x[]) {
    return cm_cond(is_small(NULL, x), *(cm_callback **)branch, same, NULL, x);
}

static cm_tensor *first_branch(cm_callback *branch, float x) {
    return compiled(takes_the_first, &branch, FLOATS(x));
}

TEST(what_a_body_cannot_do_is_named) {
    assert_fails(first_branch(doubled_in_length, 1), CM_ERROR_SHAPE,
                 "the branches return F32 [2] and F32 [1]");
    assert_fails(first_branch(draws, 1), CM_ERROR_TRACE,
                 "cm_cond: a traced body cannot draw random numbers");
    outer_variable = cm_variable(FLOATS(0));
    assert_fails(first_branch(assigns, 1), CM_ERROR_TRACE, "cannot assign");
    assert_fails(cm_cond(FLOATS(1), same, same, NULL, NULL), CM_ERROR_SHAPE,
                 "must be one BOOL, not F32 [1]");
    assert_fails(cm_scan(doubled_in_length, NULL, CM_TENSORS(FLOATS(1)), CM_TENSORS(FLOATS(1))),
                 CM_ERROR_SHAPE, "state 0 is F32 [1], but the step returns F32 [2]");
    assert_fails(cm_scan(same, NULL, NULL, CM_TENSORS(FLOATS(1), FLOATS(1, 2))), CM_ERROR_SHAPE,
                 "lengths 1 and 2");
}

TEST(only_the_chosen_branch_runs) {
    assert_equal(first_branch(looks_up, 500), FLOATS(500));
    assert_fails(first_branch(looks_up, 1), CM_ERROR_RANGE, "index 5 is out of range");
}

CALLBACK(changes_its_mind, cm_item(x[0]) > 0 ? cm_tuple(x[0], x[0], x[0]) : x[0])

TEST(every_step_of_a_scan_returns_as_many_tensors) {
    assert_fails(cm_scan(changes_its_mind, NULL, NULL, CM_TENSORS(FLOATS(1, -1))), CM_ERROR_SHAPE,
                 "returns 3 tensors, and then 1");
    assert_fails(cm_scan(changes_its_mind, NULL, NULL, CM_TENSORS(FLOATS(-1, 1))), CM_ERROR_SHAPE,
                 "returns 1 tensors, and then 3");
}

CALLBACK(gives_a_literal, cm_scalar(2))
CALLBACK(gives_a_variable, cm_tuple(context))
CALLBACK(scales_by_a_branch,
         cm_mul(INTEGERS(3), cm_cond(is_small(NULL, x), gives_a_literal, gives_a_literal, NULL, x)))

static cm_tensor *assigns_after_a_branch(void *variable, cm_tensor *const x[]) {
    cm_assign(variable, FLOATS(1));
    cm_tensor *chosen = cm_cond(is_small(NULL, x), gives_a_variable, gives_a_variable, variable, x);
    cm_assign(variable, FLOATS(2));
    return cm_at(chosen, 0);
}

TEST(a_branch_gives_plain_values_both_ways) {
    assert_both_ways(scales_by_a_branch, NULL, FLOATS(1), FLOATS(6));
    assert_both_ways(assigns_after_a_branch, cm_variable(FLOATS(0)), FLOATS(1), FLOATS(1));
}

CALLBACK(empties_its_variable, (cm_assign(context, FLOATS(0)), x[0]))
CALLBACK(passes_a_variable,
         (cm_assign(context, x[0]), compiled(empties_its_variable, context, context)))
CALLBACK(passes_a_literal, cm_mul(INTEGERS(3), compiled(same, NULL, cm_scalar(2))))

TEST(an_inlined_call_takes_plain_values_too) {
    assert_both_ways(passes_a_variable, cm_variable(FLOATS(0)), FLOATS(7), FLOATS(7));
    assert_both_ways(passes_a_literal, NULL, FLOATS(1), FLOATS(6));
}

CALLBACK(first_input, ((cm_tensor **)context)[0])
CALLBACK(second_input, ((cm_tensor **)context)[1])
CALLBACK(takes_the_second, cm_cond_of_labels(cm_less(cm_sum(x[1]), cm_scalar(0)), first_input,
                                             second_input, (void *)x))

TEST(a_branch_of_another_size_fails_even_where_nothing_was_expected) {
    cm_function *function = cm_compile(takes_the_second, NULL,
                                       .inputs = CM_INPUTS(CM_INPUT("a", CM_F32, CM_SHAPE("n")),
                                                           CM_INPUT("b", CM_F32, CM_SHAPE("m"))));
    assert_equal(cm_call(function, CM_TENSORS(FLOATS(1), FLOATS(2))), FLOATS(2));
    assert_fails(cm_call(function, CM_TENSORS(cm_zeros(CM_SHAPE(0)), FLOATS(2))), CM_ERROR_SHAPE,
                 "it should give F32 [0], but gives F32 [1]");
}

/* ---- Custom ops ---- */

CALLBACK(rounds_down, cm_floor(x[0]))
CALLBACK(calls, cm_custom_call(context, x))

static cm_tensor *passes_it_on(void *replacement, cm_tensor *const x[], cm_tensor *const y[],
                               cm_tensor *const g[]) {
    (void)x, (void)y;
    return replacement ? replacement : g[0];
}

static cm_tensor *slope_of_its_square(void *op, cm_tensor *const x[]) {
    cm_tensor *watched = cm_watch(x[0]), *y = cm_custom_call(op, CM_TENSORS(watched));
    return cm_gradient(cm_mul(y, y), watched);
}

TEST(a_custom_gradient_replaces_the_bodys) {
    cm_custom_op *through =
        cm_custom_op_new("FloorThrough", rounds_down, NULL, .gradient = passes_it_on);
    assert_both_ways(calls, through, FLOATS(2.5f, -0.5f), FLOATS(2, -1));
    assert_both_ways(slope_of_its_square, through, FLOATS(2.5f, -0.5f), FLOATS(4, -2));
    assert_both_ways(slope_of_its_square, cm_custom_op_new("Floor", rounds_down, NULL),
                     FLOATS(2.5f), FLOATS(0));
}

TEST(a_wrong_custom_op_is_named) {
    cm_tensor *const *x = CM_TENSORS(FLOATS(1, 2));
    assert_fails(
        slope_of_its_square(
            cm_custom_op_new("Odd", rounds_down, FLOATS(1, 2, 3), .gradient = passes_it_on), x),
        CM_ERROR_SHAPE, "Odd: its gradient returns F32 [3] for the input F32 [2]");
    assert_fails(
        calls(cm_custom_op_new("Hidden", scales, cm_parameter(FLOATS(1)), .gradient = passes_it_on),
              x),
        CM_ERROR_ARGUMENT, "Hidden: its body uses F32 [1], which is not one of its inputs");
    assert_fails(cm_custom_op_new("Relu", same, NULL, .domain = "ai.onnx"), CM_ERROR_ARGUMENT,
                 "ONNX's own");
    assert_fails(
        cm_custom_op_new("Twice", same, NULL,
                         .settings = CM_SETTINGS(CM_INT_SETTING("a", 1), CM_FLOAT_SETTING("a", 1))),
        CM_ERROR_ARGUMENT, "the setting 'a' is malformed or repeated");
}
