/* If, Scan and Loop. What their subgraphs capture follows a node's own inputs: see onnx/captures.h.
 */
#include "ops/control.h"
#include "onnx/import/operators.h"
#include "onnx/import/program.h"

struct subgraph {
    const cm_program *program;
    cm_tensor *const *captures;
    size_t capture_count;
};

/* Finds the subgraph of that name, and returns the number of the node's own inputs. */
static size_t find_subgraph(const cm_onnx_node *node, cm_tensor *const x[], const char *name,
                            struct subgraph *found) {
    size_t end = node->proto->n_input;
    for (size_t a = node->proto->n_attribute; a--;) {
        const cm_attribute_proto *attribute = node->proto->attribute[a];
        if (!attribute->g) continue;
        const cm_program *program = cm_subprogram(node->program, attribute->g);
        size_t count = cm_program_model(program)->capture_count;
        end -= count;
        if (!strcmp(attribute->name, name)) *found = (struct subgraph){program, x + end, count};
    }
    return end;
}

static cm_tensor *run_subgraph(void *context, cm_tensor *const own[]) {
    const struct subgraph *subgraph = context;
    cm_tensor **inputs = cm_unpack(cm_tuple_of(own), (int)subgraph->capture_count);
    if (!inputs) return cm_failure();
    memcpy(inputs + cm_list_length(own), subgraph->captures,
           subgraph->capture_count * sizeof(cm_tensor *));
    return cm_program_run(subgraph->program, NULL, inputs);
}

/* ---- If ---- */

static cm_tensor *then_branch(void *branches, cm_tensor *const none[]) {
    return run_subgraph(branches, none);
}

static cm_tensor *else_branch(void *branches, cm_tensor *const none[]) {
    return run_subgraph((struct subgraph *)branches + 1, none);
}

static cm_tensor *lower_if(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct subgraph branches[2] = {{0}};
    find_subgraph(node, x, "then_branch", &branches[0]);
    if (find_subgraph(node, x, "else_branch", &branches[1]) != 1)
        return cm_fail(CM_ERROR_FORMAT, "it must have one input");
    return cm_cond_of_labels(x[0], then_branch, else_branch, branches);
}

/* ---- Scan ---- */

static int64_t entry_of(const cm_onnx_node *node, const char *name, size_t index) {
    const cm_attribute_proto *list = cm_attribute(node, name);
    return list && index < list->n_ints ? list->ints[index] : 0;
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

static cm_tensor *lower_scan(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct subgraph body = {0};
    size_t own = find_subgraph(node, x, "body", &body);
    int64_t count = cm_integer_attribute(node, "num_scan_inputs", 0);
    if (count < 1 || (size_t)count > own)
        return cm_fail(CM_ERROR_FORMAT, "num_scan_inputs is out of range");
    size_t states = own - (size_t)count;
    cm_tensor **state_list = cm_unpack(cm_tuple_new(x, (int)states), 0);
    cm_tensor **sequences = cm_unpack(cm_tuple_new(x + states, (int)count), 0);
    if (!state_list || !sequences) return cm_failure();
    for (size_t i = 0; sequences[i]; i++)
        sequences[i] =
            in_direction(with_axis_moved(sequences[i], entry_of(node, "scan_input_axes", i), true),
                         entry_of(node, "scan_input_directions", i));
    cm_tensor **results = cm_unpack(cm_scan(run_subgraph, &body, state_list, sequences), 0);
    if (!results) return cm_failure();
    for (size_t i = 0; results[states + i]; i++)
        results[states + i] = with_axis_moved(
            in_direction(results[states + i], entry_of(node, "scan_output_directions", i)),
            entry_of(node, "scan_output_axes", i), false);
    return cm_tuple_of(results);
}

/* ---- Loop: its body takes the step's number, a condition and the states, and gives a condition,
 * the states and any outputs to stack ---- */

struct loop {
    struct subgraph body;
    int state_count;
    cm_tensor *limit, *start; /* either may be NULL */
};

/* `x` is the states, and then the step's number. NULL on failure. */
static cm_tensor **run_step(struct loop *loop, cm_tensor *const x[]) {
    cm_tensor **inputs = cm_temporary((size_t)loop->state_count + 3, sizeof(cm_tensor *));
    if (!inputs) return NULL;
    inputs[0] = x[loop->state_count];
    inputs[1] = cm_constant(CM_BOOL, true);
    memcpy(inputs + 2, x, (size_t)loop->state_count * sizeof(cm_tensor *));
    return cm_unpack(run_subgraph(&loop->body, inputs), 1);
}

static cm_tensor *goes_on(const struct loop *loop, cm_tensor *condition, cm_tensor *steps) {
    condition = loop->start ? condition : cm_constant(CM_BOOL, true);
    return loop->limit ? cm_and(condition, cm_less(steps, loop->limit)) : condition;
}

static cm_tensor *step_until_done(void *context, cm_tensor *const x[]) {
    struct loop *loop = context;
    cm_tensor **results = run_step(loop, x);
    if (!results) return cm_failure();
    cm_tensor *condition = results[0], *steps = cm_add(x[loop->state_count], cm_scalar(1));
    memmove(results, results + 1, (size_t)loop->state_count * sizeof(cm_tensor *));
    results[loop->state_count] = steps;
    results[loop->state_count + 1] = goes_on(loop, condition, steps);
    return cm_tuple_of(results);
}

static cm_tensor *unknown_length(void) {
    return cm_fail(CM_ERROR_UNSUPPORTED,
                   "stacking outputs over a number of steps that depends on data is not supported");
}

static bool is_true_already(cm_tensor *condition) {
    return !condition->trace && cm_item(condition) == 1;
}

static cm_tensor *step_and_stack(void *context, cm_tensor *const x[]) {
    struct loop *loop = context;
    cm_tensor **results = run_step(loop, x);
    if (!results) return cm_failure();
    return loop->start && !is_true_already(results[0]) ? unknown_length()
                                                       : cm_tuple_of(results + 1);
}

static cm_tensor *lower_loop(const cm_onnx_node *node, cm_tensor *const x[]) {
    struct loop loop = {.limit = x[0], .start = x[1]};
    size_t own = find_subgraph(node, x, "body", &loop.body);
    size_t results = cm_program_model(loop.body.program)->proto->graph->n_output;
    if (own < 2 || results < own - 1)
        return cm_fail(CM_ERROR_FORMAT, "its inputs do not match its body");
    if (!loop.limit && !loop.start)
        return cm_fail(CM_ERROR_FORMAT, "it has no limit and no condition, so it never ends");
    loop.state_count = (int)own - 2;
    cm_tensor **states = cm_unpack(cm_tuple_new(x + 2, loop.state_count), 1);
    if (!states) return cm_failure();
    if (results > own - 1) {
        cm_shape count;
        if (!cm_known_dims(loop.limit, &count) || count.rank != 1 ||
            (loop.start && !is_true_already(loop.start)))
            return unknown_length();
        return cm_scan(step_and_stack, &loop, states,
                       CM_TENSORS(cm_arange(cm_dim_max(count.dims[0], cm_fixed(0)))));
    }
    cm_tensor *none = states[loop.state_count] = cm_constant(CM_I64, 0);
    return cm_loop(goes_on(&loop, loop.start, none), step_until_done, &loop, states);
}

const cm_operator cm_control_operators[] = {
    {"If", 1, 0, "Tt*", "then_branch:g! else_branch:g!", lower_if},
    {"Scan", 9, 0, "T*",
     "body:g! num_scan_inputs:i! scan_input_axes:I scan_input_directions:I scan_output_axes:I "
     "scan_output_directions:I",
     lower_scan},
    {"Loop", 1, 0, "t*", "body:g!", lower_loop},
    {0},
};
