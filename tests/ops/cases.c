/* The table of op cases, judged by plain references and by finite differences. */
#include "ops/table.h"
#include "support/op_cases.h"
#include "support/references.h"
#include "trace/apply.h"
#include "trace/trace.h"

#include <stdlib.h>

static cm_tensor *reference_of(const op_case *which, cm_tensor *const inputs[], cm_tensor *like) {
    struct array x[CASE_MOST_INPUTS], y = array_of(like);
    for (int i = 0; inputs[i]; i++) x[i] = array_of(inputs[i]);
    double *values = cm_temporary((size_t)cm_element_count(like), sizeof *values), *next = values;
    int64_t at[CM_MAX_RANK] = {0};
    do *next++ = which->reference(x, &y, at);
    while (next_place(at, y.sizes, y.rank));
    return cm_cast(cm_tensor_new(CM_F64, cm_shape_of(like), values), cm_dtype_of(like));
}

TEST_EACH(values_match_the_reference, op_case_count) {
    const op_case *which = &op_cases[_i];
    cm_tensor *const *inputs = case_inputs(which, 0);
    cm_tensor *y = which->function(inputs);
    assert_type(y, which->output);
    if (which->reference) {
        assert_close_in(which->name, y, reference_of(which, inputs, y), 2e-6);
    } else {
        ck_assert(cm_item(cm_min(y)) >= 0 && cm_item(cm_max(y)) < 1);
        ck_assert_double_eq_tol(cm_item(cm_mean(y)), 0.5, 0.04);
    }
}

/* ---- Gradients ---- */

static double weighted_sum(cm_tensor *y) {
    return cm_item(case_weighted_sum(cm_cast(y, CM_F64)));
}

/* Central differences of a weighted sum of the case's output, for one input. */
static cm_tensor *differences(const op_case *which, cm_tensor *const inputs[], int input) {
    const float step = 1.0f / 512;
    cm_tensor *moved[CASE_MOST_INPUTS + 1] = {NULL};
    for (int i = 0; inputs[i]; i++) moved[i] = inputs[i];
    size_t count = (size_t)cm_element_count(inputs[input]);
    float *values =
        memcpy(cm_temporary(count, sizeof(float)), cm_data(inputs[input]), count * sizeof(float));
    float *slopes = cm_temporary(count, sizeof(float));
    for (size_t i = 0; i < count; i++) {
        cm_scope scope = cm_scope_begin();
        float middle = values[i], ends[] = {middle + step, middle - step};
        double sums[2];
        for (int side = 0; side < 2; side++) {
            values[i] = ends[side];
            moved[input] = cm_tensor_new(CM_F32, cm_shape_of(inputs[input]), values);
            sums[side] = weighted_sum(which->function(moved));
        }
        values[i] = middle;
        slopes[i] = (float)((sums[0] - sums[1]) / (ends[0] - ends[1]));
        ck_assert_msg(!cm_scope_end(scope), "%s: %s", which->name, cm_last_error());
    }
    return cm_tensor_new(CM_F32, cm_shape_of(inputs[input]), slopes);
}

static void check_gradients(const op_case *which, double tolerance) {
    cm_tensor *const *inputs = case_inputs(which, 0);
    cm_tensor *gradients = case_backward((void *)which, inputs);
    for (int i = 0, next = 0; inputs[i]; i++)
        if (cm_dtype_of(inputs[i]) == CM_F32)
            assert_close_in(which->name, cm_at(gradients, next++), differences(which, inputs, i),
                            tolerance);
}

TEST_EACH(gradients_match_finite_differences, op_case_count) {
    if (case_has_gradient(&op_cases[_i]))
        check_gradients(&op_cases[_i], 3e-3);
    else
        ck_assert(!cm_requires_grad(op_cases[_i].function(case_inputs(&op_cases[_i], 0))));
}

static const op_case *inner;

/* The sine makes the incoming gradient depend on the inputs, so that it is differentiated too. */
static cm_tensor *curved(cm_tensor *const x[]) {
    return cm_sin(cm_mul(inner->function(x), cm_scalar(0.25)));
}

static cm_tensor *all_gradients(cm_tensor *const x[]) {
    cm_tensor *gradients = case_backward(&(op_case){.function = curved}, x),
              *flat[CASE_MOST_INPUTS + 1] = {NULL};
    for (int i = 0; i < cm_tuple_size(gradients); i++) flat[i] = cm_flatten(cm_at(gradients, i), 0);
    return cm_concat(flat, 0);
}

static const op_case *differentiable_case(int index) {
    for (const op_case *which = op_cases; which < op_cases + op_case_count; which++)
        if (case_has_gradient(which) && !index--) return which;
    return NULL;
}

static int differentiable_count(void) {
    int count = 0;
    while (differentiable_case(count)) count++;
    return count;
}

TEST_EACH(second_gradients_match_finite_differences, differentiable_count()) {
    inner = differentiable_case(_i);
    check_gradients(&(op_case){inner->name, all_gradients, NULL, inner->inputs}, 3e-3);
}

/* ---- The whole table ---- */

static cm_graph *graph_of(cm_callback *callback, const op_case *which) {
    cm_type types[CASE_MOST_INPUTS];
    int count = 0;
    for (const cm_port *port = case_ports(which); port->name; port++)
        types[count++] = (cm_type){port->dtype, port->shape};
    return cm_trace_function(callback, (void *)which, types, count, CM_TRACE_INFERENCE);
}

/* The descriptor of a condition, a loop or a custom op is made for each use, and is in no table. */
static void note(cm_map *seen, const cm_op *op) {
    if (!op->owner) cm_map_put(seen, (uintptr_t)op, seen);
}

static cm_tensor *take_apart(void *seen, const cm_request *request) {
    note(seen, request->op);
    return request->op->body ? cm_decompose(request) : cm_record(request);
}

TEST(every_op_has_a_case_and_a_gradient_or_a_reason) {
    cm_map seen = {0};
    for (const op_case *which = op_cases; which < op_cases + op_case_count; which++) {
        cm_graph *graph = graph_of(case_has_gradient(which) ? case_backward : case_forward, which);
        cm_graph *forward = graph_of(case_forward, which);
        cm_graph_rewrite(graph, take_apart, &seen);
        cm_graph_rewrite(forward, take_apart, &seen);
        assert_ok();
        for (size_t n = 0; n < forward->nodes.count; n++)
            note(&seen, forward->nodes.items[n]->request.op);
    }
    for (size_t i = 0; cm_op_at(i); i++) {
        const cm_op *op = cm_op_at(i);
        ck_assert_msg(cm_map_get(&seen, (uintptr_t)op), "no case uses %s", op->name);
        ck_assert_msg(op->gradient || op->body || op->no_gradient, "%s has no gradient", op->name);
    }
    size_t listed = 0;
    while (cm_op_at(listed)) listed++;
    ck_assert_msg(seen.count == listed, "an op is missing from ops/table.c");
    cm_map_free(&seen);
}

/* Eager history holds each op with its real inputs, gradients' ops included. */
static bool any(const void *context, const cm_tensor *x) {
    (void)context, (void)x;
    return true;
}

TEST_EACH(composites_equal_their_bodies, differentiable_count()) {
    inner = differentiable_case(_i);
    cm_tensor *gradients = all_gradients(case_inputs(inner, 0));
    cm_node_list nodes = {0};
    ck_assert(!cm_walk(&gradients, 1, any, NULL, &nodes));
    for (size_t n = 0; n < nodes.count; n++) {
        const cm_request *request = &nodes.items[n]->request;
        if (request->op->body)
            assert_close_in(request->op->name, cm_decompose(request),
                            cm_node_result(nodes.items[n]), 1e-5);
    }
    free(nodes.items);
}
