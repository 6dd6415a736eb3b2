/* If, Scan and Loop. Under a trace they are ops that hold graphs, where one can: every value is a
 * tensor of numbers, and no shape depends on the way taken. Eagerly they take anything. */
#include "ops/control.h"
#include "base/budget.h"
#include "onnx/import/run.h"
#include "tensor/values.h"

#include <inttypes.h>

static const cm_model *model_of(const cm_subgraph *subgraph) {
    return subgraph->program->model;
}

static cm_status check_traceable(const cm_subgraph *subgraph) {
    if (model_of(subgraph)->proto->graph->n_output < CM_MAX_OUTPUTS) return CM_OK;
    return cm_raise(CM_ERROR_TRACE, "a graph cannot hold a subgraph of %d outputs or more",
                    CM_MAX_OUTPUTS);
}

static cm_tensor *trace_subgraph(void *subgraph, cm_tensor *const inputs[]) {
    return cm_for_graph(cm_run_subgraph(subgraph, inputs));
}

/* Axis names are only labels, so two sizes may prove equal. A run checks that, unless a session has
 * the choice of stages, which are right either way. */
static cm_status check_alike(const cm_frame *frame, const cm_type *a, const cm_type *b,
                             const char *what) {
    bool alike = frame->can_stage ? cm_shape_same(&a->shape, &b->shape)
                                  : !cm_shape_differs(&a->shape, &b->shape);
    if (alike) return CM_OK;
    return cm_raise(CM_ERROR_TRACE, "a graph cannot hold %s: %s and %s", what,
                    cm_type_text(a).chars, cm_type_text(b).chars);
}

static cm_status check_single(const cm_tensor *x, cm_dtype dtype, const char *role) {
    if (!x ||
        (x->type.dtype == dtype && !cm_dim_differs(cm_shape_count(&x->type.shape), cm_fixed(1))))
        return CM_OK;
    return cm_raise(CM_ERROR_SHAPE, "its %s must be one %s, not %s", role, cm_dtype_name(dtype),
                    cm_value_text(x).chars);
}

static cm_tensor *as_scalar(cm_tensor *x) {
    return x ? cm_reshape(x, CM_SCALAR_SHAPE) : NULL;
}

/* ---- If ---- */

struct choice {
    cm_subgraph branches[2];
    int traced;
    cm_type types[CM_MAX_OUTPUTS]; /* of the first to be traced */
};

/* A branch need not fit inputs for which it is never taken. */
static cm_tensor *trace_branch(struct choice *choice, cm_subgraph *branch) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *result = trace_subgraph(branch, NULL);
    cm_status status = cm_scope_status();
    if (status == CM_ERROR_SHAPE || status == CM_ERROR_RANGE) {
        cm_scope_end(scope);
        return cm_fail(CM_ERROR_TRACE, "a branch does not fit: %s", cm_last_error());
    }
    for (int i = 0; !status && i < cm_tuple_size(result); i++) {
        const cm_type *type = &cm_member_at(result, i)->type;
        if (choice->traced)
            status =
                check_alike(branch->outer, &choice->types[i], type, "branches of different shapes");
        choice->types[i] = *type;
    }
    choice->traced++;
    return cm_scope_return(scope, result);
}

static cm_tensor *then_branch(void *choice, cm_tensor *const none[]) {
    (void)none;
    return trace_branch(choice, &((struct choice *)choice)->branches[0]);
}

static cm_tensor *else_branch(void *choice, cm_tensor *const none[]) {
    (void)none;
    return trace_branch(choice, &((struct choice *)choice)->branches[1]);
}

static cm_tensor *lower_if(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct choice *choice = cm_temporary(1, sizeof *choice);
    if (!choice) return cm_failure();
    cm_subgraph *branches = choice->branches;
    cm_find_subgraph(node, x, "then_branch", &branches[0]);
    if (cm_find_subgraph(node, x, "else_branch", &branches[1]) != 1)
        return cm_fail(CM_ERROR_FORMAT, "it must have one input");
    if (model_of(&branches[0])->proto->graph->n_output !=
        model_of(&branches[1])->proto->graph->n_output)
        return cm_fail(CM_ERROR_FORMAT, "its branches have different numbers of outputs");
    CM_REQUIRE(check_single(x[0], CM_BOOL, "condition"));
    if (x[0]->trace) {
        CM_REQUIRE(check_traceable(&branches[0]));
        return cm_cond_of_labels(as_scalar(x[0]), then_branch, else_branch, choice);
    }
    bool holds = cm_item(x[0]) != 0;
    return cm_scope_status() ? cm_failure() : cm_run_subgraph(&branches[!holds], NULL);
}

/* ---- Scan ---- */

static int64_t entry_of(const cm_onnx_node *node, const char *name, size_t index) {
    const cm_attribute_proto *list = cm_attribute(node, name);
    return list && index < list->n_ints ? list->ints[index] : 0;
}

static cm_status check_entries(const cm_onnx_node *node, const char *name, size_t count) {
    const cm_attribute_proto *list = cm_attribute(node, name);
    if (list && list->n_ints != count)
        return cm_raise(CM_ERROR_FORMAT, "'%s' must have %zu entries, not %zu", name, count,
                        list->n_ints);
    for (size_t i = 0; list && strstr(name, "directions") && i < count; i++)
        if (list->ints[i] != 0 && list->ints[i] != 1)
            return cm_raise(CM_ERROR_FORMAT, "'%s' may hold only 0 and 1", name);
    return CM_OK;
}

static cm_tensor *in_direction(cm_tensor *x, int64_t backwards) {
    return backwards ? cm_flip(x, CM_AXES(0)) : x;
}

/* Moves an axis to the front, or the front one to that place. */
static cm_tensor *with_axis_moved(cm_tensor *x, int64_t given, bool to_front) {
    int rank = cm_rank(x), axis = (int)CM_MAX(CM_MIN(given, CM_MAX_RANK), -CM_MAX_RANK - 1);
    CM_REQUIRE(cm_status_of(x) || cm_resolve_axis(&axis, rank, "Scan"));
    cm_axes order = cm_axes_between(0, rank);
    for (int i = 0; i < axis; i++) order.items[i + to_front] = i + !to_front;
    order.items[to_front ? 0 : axis] = to_front ? axis : 0;
    return cm_permute(x, order);
}

struct scan {
    cm_subgraph body;
    size_t state_count, sequence_count, output_count; /* the last without the states */
};

/* `skipped` inputs come before the states. */
static cm_status read_scan(const cm_onnx_node *node, cm_tensor *const x[], size_t skipped,
                           struct scan *scan) {
    size_t own = cm_find_subgraph(node, x, "body", &scan->body);
    int64_t count = cm_integer_attribute(node, "num_scan_inputs", 0);
    if (count < 1 || (size_t)count + skipped > own)
        return cm_raise(CM_ERROR_FORMAT, "num_scan_inputs is out of range");
    scan->sequence_count = (size_t)count;
    scan->state_count = own - skipped - scan->sequence_count;
    size_t results = model_of(&scan->body)->proto->graph->n_output;
    if (results < scan->state_count)
        return cm_raise(CM_ERROR_FORMAT, "its body must return all %zu states", scan->state_count);
    scan->output_count = results - scan->state_count;
    CM_TRY(check_entries(node, "directions", scan->sequence_count));
    CM_TRY(check_entries(node, "scan_input_axes", scan->sequence_count));
    CM_TRY(check_entries(node, "scan_input_directions", scan->sequence_count));
    CM_TRY(check_entries(node, "scan_output_axes", scan->output_count));
    CM_TRY(check_entries(node, "scan_output_directions", scan->output_count));
    return cm_tracing() ? check_traceable(&scan->body) : CM_OK;
}

static cm_tensor *scan_step(void *context, cm_tensor *const inputs[]) {
    cm_subgraph *body = context;
    if (cm_tracing()) return trace_subgraph(body, inputs);
    cm_tensor **results = cm_unpack(cm_run_subgraph(body, inputs), 0);
    for (int i = 0; results && results[i]; i++) {
        CM_REQUIRE(cm_check_tensor(results[i], "Scan"));
        if (cm_is_staged(body->outer)) results[i] = cm_value_on_host(results[i]);
    }
    return results ? cm_tuple_list(results) : cm_failure();
}

/* `x` is the states, and the sequences along their first axes. NULL on failure. */
static cm_tensor **run_scan(struct scan *scan, cm_tensor *const x[]) {
    cm_tensor **states = cm_unpack(cm_tuple_new(x, (int)scan->state_count), 0);
    cm_tensor **sequences =
        cm_unpack(cm_tuple_new(x + scan->state_count, (int)scan->sequence_count), 0);
    for (size_t i = 0; cm_tracing() && i < scan->state_count + scan->sequence_count; i++)
        cm_for_graph(x[i]);
    if (cm_scope_status()) return NULL;
    return cm_unpack(cm_scan(scan_step, &scan->body, states, sequences), 0);
}

static cm_tensor *lower_scan(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct scan scan;
    CM_REQUIRE(read_scan(node, x, 0, &scan));
    size_t states = scan.state_count;
    cm_tensor **inputs = cm_unpack(cm_tuple_new(x, (int)(states + scan.sequence_count)), 0);
    if (!inputs) return cm_failure();
    for (size_t i = 0; i < scan.sequence_count; i++)
        inputs[states + i] =
            in_direction(with_axis_moved(x[states + i], entry_of(node, "scan_input_axes", i), true),
                         entry_of(node, "scan_input_directions", i));
    cm_tensor **results = run_scan(&scan, inputs);
    if (!results) return cm_failure();
    for (size_t i = 0; results[states + i]; i++)
        results[states + i] = with_axis_moved(
            in_direction(results[states + i], entry_of(node, "scan_output_directions", i)),
            entry_of(node, "scan_output_axes", i), false);
    return cm_tuple_list(results);
}

/* ---- Scan at opset 8: each item of a batch is scanned alone, for a length of its own ---- */

struct batch_scan {
    const cm_onnx_node *node;
    struct scan scan;
    const int64_t *lengths; /* of the items to come, or NULL */
};

static cm_tensor *scan_item(void *context, cm_tensor *const item[]) {
    struct batch_scan *batch = context;
    size_t states = batch->scan.state_count;
    cm_tensor **inputs = cm_unpack(cm_tuple_list(item), 0);
    cm_dim most = cm_dim_of(item[states], 0);
    CM_REQUIRE(cm_scope_status());
    cm_dim length = batch->lengths ? cm_fixed(*batch->lengths++) : most;
    if (batch->lengths && (length.size < 0 || length.size > most.size))
        return cm_fail(CM_ERROR_RANGE, "the length %" PRId64 " is not from 0 to %" PRId64,
                       length.size, most.size);
    for (size_t i = 0; inputs[states + i]; i++) {
        cm_tensor *x = item[states + i];
        inputs[states + i] = in_direction(batch->lengths ? cm_slice(x, 0, 0, length) : x,
                                          entry_of(batch->node, "directions", i));
    }
    cm_tensor **results = run_scan(&batch->scan, inputs);
    if (!results) return cm_failure();
    for (cm_tensor **y = results + states; batch->lengths && *y; y++) {
        cm_shape none = {.rank = cm_rank(*y)}, after = none;
        after.dims[0] = cm_dim_sub(most, length);
        *y = cm_pad(*y, none, after, 0);
    }
    return cm_tuple_list(results);
}

static cm_tensor *lower_batch_scan(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct batch_scan batch = {node};
    CM_REQUIRE(read_scan(node, x, 1, &batch.scan));
    int count = (int)(batch.scan.state_count + batch.scan.sequence_count);
    cm_tensor **inputs = cm_unpack(cm_tuple_new(x + 1, count), 0);
    if (!inputs) return cm_failure();
    if (x[0] && cm_tracing())
        return cm_fail(CM_ERROR_TRACE, "a graph cannot hold sequences of several lengths");
    if (x[0] && (x[0]->type.dtype != CM_I64 ||
                 !cm_shape_same(&x[0]->type.shape, &CM_SHAPE(cm_dim_of(x[1], 0)))))
        return cm_fail(CM_ERROR_SHAPE, "it needs an I64 length for each item of the batch, not %s",
                       cm_type_text(&x[0]->type).chars);
    if (x[0] && cm_element_count(x[0])) batch.lengths = cm_data(x[0]);
    return cm_scope_status() ? cm_failure() : cm_scan(scan_item, &batch, NULL, inputs);
}

/* ---- Loop: its body takes the step's number, a condition and the states, and gives a condition,
 * the states and any outputs to stack ---- */

enum { MOST_LIKELY_STEPS = 1 << 20 };

struct loop {
    cm_subgraph body;
    int state_count, output_count;
    cm_tensor *limit, *start; /* either may be NULL */
};

/* The body's results, with room for one more. NULL on failure. */
static cm_tensor **run_step(struct loop *loop, cm_tensor *number, cm_tensor *const states[]) {
    cm_tensor **inputs = cm_temporary((size_t)loop->state_count + 3, sizeof(cm_tensor *));
    if (!inputs) return NULL;
    inputs[0] = number;
    inputs[1] = cm_constant(CM_BOOL, true);
    memcpy(inputs + 2, states, (size_t)loop->state_count * sizeof(cm_tensor *));
    cm_tensor **results =
        cm_unpack((cm_tracing() ? trace_subgraph : cm_run_subgraph)(&loop->body, inputs), 1);
    if (!results || check_single(results[0], CM_BOOL, "body's condition")) return NULL;
    for (int i = 0; cm_tracing() && i < loop->state_count; i++)
        if (check_alike(loop->body.outer, &states[i]->type, &results[i + 1]->type,
                        "a state that changes shape"))
            return NULL;
    return results;
}

static cm_tensor *goes_on(const struct loop *loop, cm_tensor *condition, cm_tensor *steps) {
    condition = loop->start ? as_scalar(condition) : cm_constant(CM_BOOL, true);
    return loop->limit ? cm_logical_and(condition, cm_less(steps, loop->limit)) : condition;
}

/* `x` is the states, and then the step's number. */
static cm_tensor *step_until_done(void *context, cm_tensor *const x[]) {
    struct loop *loop = context;
    cm_tensor **results = run_step(loop, x[loop->state_count], x);
    if (!results) return cm_failure();
    cm_tensor *condition = results[0], *steps = cm_add(x[loop->state_count], cm_scalar(1));
    memmove(results, results + 1, (size_t)loop->state_count * sizeof(cm_tensor *));
    results[loop->state_count] = steps;
    results[loop->state_count + 1] = goes_on(loop, condition, steps);
    return cm_tuple_list(results);
}

static cm_tensor *unknown_length(void) {
    return cm_fail(CM_ERROR_TRACE,
                   "a graph cannot stack outputs over a number of steps that depends on data");
}

static bool is_true_already(cm_tensor *condition) {
    return !condition->trace && cm_item(condition) == 1;
}

static cm_tensor *step_and_stack(void *context, cm_tensor *const x[]) {
    struct loop *loop = context;
    cm_tensor **results = run_step(loop, x[loop->state_count], x);
    if (!results) return cm_failure();
    return loop->start && !is_true_already(results[0]) ? unknown_length()
                                                       : cm_tuple_list(results + 1);
}

static cm_tensor *trace_loop(struct loop *loop, cm_tensor *first_states) {
    cm_tensor **states = cm_unpack(cm_for_graph(first_states), 1);
    CM_REQUIRE(!states || check_traceable(&loop->body));
    if (loop->output_count) {
        cm_shape count;
        if (!cm_known_dims(loop->limit, &count) || (loop->start && !is_true_already(loop->start)))
            return unknown_length();
        /* Exporters write a while loop with the largest limit, and count on its condition. */
        if (loop->start && count.dims[0].size > MOST_LIKELY_STEPS) return unknown_length();
        return cm_scan(step_and_stack, loop, states,
                       CM_TENSORS(cm_arange(cm_dim_max(count.dims[0], cm_fixed(0)))));
    }
    cm_tensor *none = states[loop->state_count] = cm_constant(CM_I64, 0);
    return cm_loop(goes_on(loop, loop->start, none), step_until_done, loop, states);
}

/* An output of no steps has the type that the body states, with zero for each size that it omits.
 */
static cm_tensor *stack_of_nothing(const cm_port *port) {
    if (!port->dtype)
        return cm_fail(CM_ERROR_FORMAT, "it took no steps, and its body states no type for '%s'",
                       port->name);
    cm_shape shape = port->shape.rank < 0 ? CM_SCALAR_SHAPE : port->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis].expression) shape.dims[axis] = cm_fixed(0);
    return cm_tensor_new(port->dtype, cm_shape_splice(shape, 0, 0, CM_SHAPE(0)), NULL);
}

/* Replaces the tuple of states, and adds to the list for each output. */
static bool take_step(struct loop *loop, int64_t number, cm_tensor **states,
                      cm_tensor_list stacks[]) {
    cm_tensor **inputs = cm_unpack(*states, 0);
    cm_tensor **results =
        inputs ? run_step(loop, cm_tensor_new(CM_I64, CM_SCALAR_SHAPE, &number), inputs) : NULL;
    if (!results) return false;
    cm_replace(states, cm_tuple_new(results + 1, loop->state_count));
    for (int i = 0; i < loop->output_count; i++)
        cm_list_add(&stacks[i], results[1 + loop->state_count + i]);
    return !loop->start || cm_item(results[0]) != 0;
}

static cm_tensor *run_loop(struct loop *loop, cm_tensor *states, cm_tensor_list stacks[]) {
    const int64_t *limit = loop->limit ? cm_data(loop->limit) : NULL;
    bool go_on = !loop->start || cm_item(loop->start) != 0;
    CM_REQUIRE(cm_scope_status());
    cm_retain(states);
    for (int64_t number = 0; go_on && (!limit || number < *limit); number++) {
        cm_scope scope = cm_scope_begin();
        go_on = !cm_budget_step() && take_step(loop, number, &states, stacks);
        go_on &= !cm_scope_leave(scope);
    }
    cm_tensor **results = cm_unpack(cm_own(states), loop->output_count);
    CM_REQUIRE(cm_scope_status());
    const cm_port *ports = model_of(&loop->body)->info.outputs + 1 + loop->state_count;
    for (int i = 0; i < loop->output_count; i++) {
        CM_REQUIRE(cm_list_add(&stacks[i], NULL));
        results[loop->state_count + i] = stacks[i].items[0]
                                             ? cm_join(loop->body.outer, stacks[i].items, 0, true)
                                             : stack_of_nothing(&ports[i]);
    }
    return cm_tuple_list(results);
}

static cm_tensor *lower_loop(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct loop loop = {0};
    size_t own = cm_find_subgraph(node, x, "body", &loop.body);
    size_t results = model_of(&loop.body)->proto->graph->n_output, states = own < 2 ? 0 : own - 2;
    if (!own || results < states + 1)
        return cm_fail(CM_ERROR_FORMAT, "its inputs do not match its body");
    cm_tensor *start = own > 1 ? x[1] : NULL;
    if (!x[0] && !start)
        return cm_fail(CM_ERROR_FORMAT, "it has no limit and no condition, so it never ends");
    CM_REQUIRE(check_single(x[0], CM_I64, "limit") || check_single(start, CM_BOOL, "condition"));
    loop.limit = as_scalar(x[0]);
    loop.start = as_scalar(start);
    loop.state_count = (int)states;
    loop.output_count = (int)(results - states - 1);
    cm_tensor *first_states = cm_tuple_new(x + 2, loop.state_count);
    if (cm_tracing()) return trace_loop(&loop, first_states);

    cm_tensor_list *stacks = cm_temporary((size_t)loop.output_count, sizeof *stacks);
    if (!stacks) return cm_failure();
    cm_tensor *result = run_loop(&loop, first_states, stacks);
    for (int i = 0; i < loop.output_count; i++) cm_list_free(&stacks[i]);
    return result;
}

const cm_operator cm_control_operators[] = {
    {"If", 1, 0, "Tt*", "then_branch:g! else_branch:g!", lower_if},
    {"Scan", 8, 8, "tT*", "body:g! num_scan_inputs:i! directions:I", lower_batch_scan},
    {"Scan", 9, 0, "T*",
     "body:g! num_scan_inputs:i! scan_input_axes:I scan_input_directions:I scan_output_axes:I "
     "scan_output_directions:I",
     lower_scan},
    {"Loop", 1, 0, "ttv*", "body:g!", lower_loop},
    {0},
};
