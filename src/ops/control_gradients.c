/* A condition differentiates to a condition, and a loop to a loop that runs backwards. Each applies
 * its graph again inside, so the gradient keeps nothing from the first run but its inputs. */
#include "ops/control.h"

#include <cameo/ops.h>

static cm_tensor **new_list(int count) {
    return cm_temporary((size_t)count + 1, sizeof(cm_tensor *));
}

static cm_tensor *or_zeros(cm_tensor *gradient, const cm_tensor *of) {
    return gradient ? gradient : cm_full(of->type.dtype, of->type.shape, 0);
}

/* ---- Conditions ---- */

/* The gradients of all the inputs that need one, which are zeros for the other branch's. */
static cm_tensor *branch_gradients(const cm_pullback *pullback, int branch) {
    cm_graph *const *graphs = cm_control_of(pullback->op)->graphs;
    int first = branch ? (int)graphs[0]->inputs.count : 0, count = 0;
    cm_tensor **results = new_list(pullback->input_count);
    CM_REQUIRE(!results ||
               pullback->through(cm_graph_apply, graphs[branch], pullback->inputs + first,
                                 pullback->needs + first, (int)graphs[branch]->inputs.count,
                                 pullback->upstream, results + first));
    for (int i = 0; i < pullback->input_count; i++)
        if (pullback->needs[i]) results[count++] = or_zeros(results[i], pullback->inputs[i]);
    return cm_tuple_new(results, count);
}

static cm_tensor *if_true(void *pullback, cm_tensor *const none[]) {
    (void)none;
    return branch_gradients(pullback, 0);
}

static cm_tensor *if_false(void *pullback, cm_tensor *const none[]) {
    (void)none;
    return branch_gradients(pullback, 1);
}

void cm_cond_gradient(const cm_pullback *pullback) {
    cm_tensor *results = cm_cond(pullback->inputs[pullback->input_count - 1], if_true, if_false,
                                 (void *)pullback, NULL);
    for (int i = 0, next = 0; i < pullback->input_count; i++)
        if (pullback->needs[i]) pullback->results[i] = cm_at(results, next++);
}

/* ---- What the two loops share ----
 * Going backwards, a loop carries the gradient of each float state, and the sum so far for each
 * capture that needs one. */

struct reverse {
    const cm_pullback *pullback;
    cm_graph *graph;
    int states, sliced, inputs; /* where the graph's states, slices and captures end */
    bool *needs;                /* for each of its inputs */
    int carried;
};

static bool is_carried(const struct reverse *reverse, int input) {
    return reverse->needs[input] && (input < reverse->states || input >= reverse->sliced);
}

/* Returns what is carried at the start, with room for one more. NULL on failure. */
static cm_tensor **start_reverse(struct reverse *reverse, const cm_pullback *pullback) {
    const cm_control *control = cm_control_of(pullback->op);
    *reverse = (struct reverse){pullback, control->graphs[0], control->state_count,
                                control->state_count + control->sequence_count,
                                (int)control->graphs[0]->inputs.count};
    reverse->needs = cm_temporary((size_t)reverse->inputs, sizeof(bool));
    cm_tensor **carry = reverse->needs ? new_list(reverse->inputs + 1) : NULL;
    for (int i = 0; carry && i < reverse->inputs; i++) {
        bool is_state = i < reverse->states;
        reverse->needs[i] =
            is_state ? cm_dtype_is_float(pullback->inputs[i]->type.dtype) : pullback->needs[i];
        if (is_carried(reverse, i))
            carry[reverse->carried++] =
                or_zeros(is_state ? pullback->upstream[i] : NULL, pullback->inputs[i]);
    }
    return carry;
}

/* The graph's inputs: the states and slices of one step, and the captures. NULL on failure. */
static cm_tensor **step_inputs(const struct reverse *reverse, cm_tensor *const own[]) {
    cm_tensor **inputs = new_list(reverse->inputs);
    for (int i = 0; inputs && i < reverse->inputs; i++)
        inputs[i] = i < reverse->sliced ? own[i] : reverse->pullback->inputs[i];
    return inputs;
}

/* The graph's outputs for one step, with room for `spare` more. NULL on failure. */
static cm_tensor **step_forward(const struct reverse *reverse, cm_tensor *const own[], int spare) {
    cm_tensor **inputs = step_inputs(reverse, own);
    return inputs ? cm_unpack(cm_graph_apply(reverse->graph, inputs), spare) : NULL;
}

/* Returns the new carry and then the gradients of the slices, with room for two more. `upstream`
 * has those of the step's outputs; this fills in the states'. NULL on failure. */
static cm_tensor **step_back(const struct reverse *reverse, cm_tensor *const own[],
                             cm_tensor *const carry[], cm_tensor *upstream[]) {
    cm_tensor **inputs = step_inputs(reverse, own), **gradients = new_list(reverse->inputs),
              **results = new_list(reverse->inputs + 2);
    for (int i = 0, next = 0; i < reverse->states; i++)
        upstream[i] = reverse->needs[i] ? carry[next++] : NULL;
    if (!inputs || !gradients || !results ||
        reverse->pullback->through(cm_graph_apply, reverse->graph, inputs, reverse->needs,
                                   reverse->inputs, upstream, gradients))
        return NULL;
    for (int i = 0, kept = 0, emitted = reverse->carried; i < reverse->inputs; i++) {
        if (!reverse->needs[i]) continue;
        cm_tensor *gradient = or_zeros(gradients[i], inputs[i]);
        if (i >= reverse->sliced) gradient = cm_add(carry[kept], gradient);
        results[is_carried(reverse, i) ? kept++ : emitted++] = gradient;
    }
    return results;
}

static void hand_over_carry(const struct reverse *reverse, cm_tensor *last) {
    for (int i = 0, next = 0; i < reverse->inputs; i++)
        if (is_carried(reverse, i)) reverse->pullback->results[i] = cm_at(last, next++);
}

/* ---- Scan: run again to keep each step's states, then go through those backwards ---- */

static cm_tensor *keep_states(void *context, cm_tensor *const x[]) {
    const struct reverse *reverse = context;
    cm_tensor **results = step_forward(reverse, x, reverse->states);
    if (!results) return cm_failure();
    memcpy(results + reverse->states, x, (size_t)reverse->states * sizeof(cm_tensor *));
    return cm_tuple_new(results, 2 * reverse->states);
}

/* It gets the carry, then the states and slices of a step, then the gradients of its outputs. */
static cm_tensor *scan_back(void *context, cm_tensor *const x[]) {
    const struct reverse *reverse = context;
    cm_tensor *const *own = x + reverse->carried, *const *given = own + reverse->sliced,
                     *upstream[CM_MAX_OUTPUTS] = {NULL};
    for (int i = reverse->states; i < cm_output_count(reverse->pullback->op); i++)
        if (reverse->pullback->upstream[i]) upstream[i] = *given++;
    cm_tensor **results = step_back(reverse, own, x, upstream);
    return results ? cm_tuple_list(results) : cm_failure();
}

void cm_scan_gradient(const cm_pullback *pullback) {
    struct reverse reverse;
    cm_tensor **carry = start_reverse(&reverse, pullback), **states = new_list(reverse.states);
    cm_tensor **sequences = new_list(reverse.sliced + CM_MAX_OUTPUTS);
    if (!carry || !states || !sequences) return;
    for (int i = 0; i < reverse.sliced; i++)
        (i < reverse.states ? states : sequences)[i] = pullback->inputs[i];
    cm_tensor *kept =
        reverse.states ? cm_scan(keep_states, &reverse, states, sequences + reverse.states) : NULL;

    int count = 0;
    for (; count < reverse.sliced; count++)
        sequences[count] =
            cm_flip(count < reverse.states ? cm_at(kept, reverse.states + count) : sequences[count],
                    CM_AXES(0));
    for (int i = reverse.states; i < cm_output_count(pullback->op); i++)
        if (pullback->upstream[i]) sequences[count++] = cm_flip(pullback->upstream[i], CM_AXES(0));
    cm_tensor *last = cm_scan(scan_back, &reverse, carry, sequences);
    hand_over_carry(&reverse, last);
    for (int i = reverse.states, next = reverse.carried; i < reverse.sliced; i++)
        if (reverse.needs[i]) pullback->results[i] = cm_flip(cm_at(last, next++), CM_AXES(0));
}

/* ---- While: a graph cannot hold a number of states that only a run will tell, so each step back
 * runs forward again from the start ---- */

struct counting {
    const struct reverse *reverse;
    cm_tensor *limit; /* NULL to stop where the loop does */
};

/* Its last state is the number of steps so far. */
static cm_tensor *count_a_step(void *context, cm_tensor *const x[]) {
    const struct counting *counting = context;
    int states = counting->reverse->states;
    cm_tensor **results = step_forward(counting->reverse, x, 1);
    if (!results) return cm_failure();
    cm_tensor *steps = cm_add(x[states], cm_scalar(1));
    results[states + 1] = counting->limit ? cm_less(steps, counting->limit) : results[states];
    results[states] = steps;
    return cm_tuple_list(results);
}

static cm_tensor *run_forward(const struct reverse *reverse, cm_tensor *limit) {
    const cm_pullback *pullback = reverse->pullback;
    cm_tensor **states = new_list(reverse->states + 1);
    if (!states) return cm_failure();
    memcpy(states, pullback->inputs, (size_t)reverse->states * sizeof(cm_tensor *));
    states[reverse->states] = cm_constant(CM_I64, 0);
    cm_tensor *start =
        limit ? cm_greater(limit, cm_scalar(0)) : pullback->inputs[pullback->input_count - 1];
    return cm_loop(start, count_a_step, &(struct counting){reverse, limit}, states);
}

/* It gets the carry, and the number of steps left to undo. */
static cm_tensor *loop_back(void *context, cm_tensor *const x[]) {
    const struct reverse *reverse = context;
    cm_tensor *left = cm_sub(x[reverse->carried], cm_scalar(1)), *upstream[CM_MAX_OUTPUTS] = {NULL};
    cm_tensor **own = cm_unpack(run_forward(reverse, left), 0);
    cm_tensor **results = own ? step_back(reverse, own, x, upstream) : NULL;
    if (!results) return cm_failure();
    results[reverse->carried] = left;
    results[reverse->carried + 1] = cm_greater(left, cm_scalar(0));
    return cm_tuple_list(results);
}

void cm_loop_gradient(const cm_pullback *pullback) {
    struct reverse reverse;
    cm_tensor **carry = start_reverse(&reverse, pullback);
    if (!carry) return;
    cm_tensor *steps = carry[reverse.carried] = cm_at(run_forward(&reverse, NULL), reverse.states);
    hand_over_carry(&reverse, cm_loop(cm_greater(steps, cm_scalar(0)), loop_back, &reverse, carry));
}
