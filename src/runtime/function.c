#include "runtime/function.h"

#include "base/budget.h"
#include "base/options.h"
#include "ops/control.h"
#include "ops/view.h"
#include "trace/apply.h"
#include "trace/precision.h"

#include <cameo/autograd.h>

#include <stdlib.h>

static void forget(struct cm_traced *traced) {
    cm_release(traced->plan);
    cm_release(traced->graph);
    *traced = (struct cm_traced){0};
}

void cm_function_destroy(void *object) {
    cm_function *function = object;
    for (int i = 0; i < CM_KEPT_TRACES; i++) forget(&function->traces[i]);
    for (int i = 0; i < function->port_count; i++) free((char *)function->ports[i].name);
    if (function->holds_context) cm_release(function->context);
    cm_release(function->stages);
    free(function->ports);
    free(function->types);
    pthread_mutex_destroy(&function->lock);
}

static cm_status declare(cm_function *function, const cm_port ports[]) {
    size_t count = 0;
    while (ports[count].name) count++;
    function->ports = cm_allocate(count + 1, sizeof(cm_port));
    function->types = cm_allocate(count, sizeof(cm_type));
    if (!function->ports || !function->types) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        cm_type type = function->types[i] = (cm_type){ports[i].dtype, ports[i].shape};
        if (type.shape.rank == -1) type.shape.rank = 0;
        if (ports[i].container || type.dtype == CM_STRING) {
            function->staged = true;
            type.dtype = CM_BOOL;
        }
        if (cm_check_type(&type, "its type")) return cm_explain("input '%s'", ports[i].name);
        function->ports[i] = ports[i];
        function->ports[i].name = cm_copy_string(ports[i].name);
        if (!function->ports[function->port_count++].name) return CM_ERROR_MEMORY;
    }
    return CM_OK;
}

cm_function *cm_function_new(const cm_class *class, cm_callback *callback, void *context,
                             const cm_port ports[]) {
    cm_function *function = cm_object_new(class, sizeof *function);
    if (!function) return cm_failure();
    pthread_mutex_init(&function->lock, NULL);
    function->callback = callback;
    function->context = context;
    return ports && declare(function, ports) ? cm_failure() : function;
}

cm_function *cm_function_replaying(cm_graph *graph, const cm_port ports[]) {
    static const cm_class class = {"function of a graph", cm_function_destroy};
    CM_REQUIRE(cm_status_of(graph));
    cm_function *function = cm_function_new(&class, NULL, graph, ports);
    if (!cm_status_of(function)) function->holds_context = cm_retain(graph);
    return function;
}

/* ---- Matching inputs to what was declared ---- */

struct call {
    cm_tensor **inputs;
    cm_type *types; /* to trace with */
    int count;
    cm_binding *bindings;
    size_t binding_count;
};

/* An axis takes its size from the first input that has it. */
static void bind_axes(struct call *call, const cm_shape *declared, const cm_shape *given) {
    for (int axis = 0; declared->rank == given->rank && axis < declared->rank; axis++) {
        const cm_expression *name = declared->dims[axis].expression;
        bool is_new = name && name->kind == CM_DIM_NAMED;
        for (size_t i = 0; is_new && i < call->binding_count; i++)
            is_new = call->bindings[i].axis != name;
        if (is_new)
            call->bindings[call->binding_count++] = (cm_binding){name, given->dims[axis].size};
    }
}

static cm_status check_input(const cm_function *function, const struct call *call, int i) {
    const cm_port *port = &function->ports[i];
    const cm_type *given = &call->inputs[i]->type;
    cm_shape shape = call->types[i].shape;
    bool alike = shape.rank == given->shape.rank, fits = alike;
    cm_text reason = {0};
    for (int axis = 0; alike && axis < shape.rank; axis++) {
        cm_dim size = cm_dim_evaluate(shape.dims[axis], call->bindings, call->binding_count);
        if (cm_dim_is_invalid(size)) return cm_explain("input '%s'", port->name);
        if (cm_dim_same(size, given->shape.dims[axis])) continue;
        fits = false;
        if (shape.dims[axis].expression && !reason.length)
            cm_append(&reason, ", where %s is %s", cm_dim_text(shape.dims[axis]).chars,
                      cm_dim_text(size).chars);
    }
    if (fits && given->dtype == port->dtype) return CM_OK;
    return cm_raise(CM_ERROR_SHAPE, "input '%s': expected %s%s, got %s", port->name,
                    cm_type_text(&(cm_type){port->dtype, port->shape}).chars, reason.chars,
                    cm_type_text(given).chars);
}

static cm_status match(const cm_function *function, struct call *call, cm_tensor *const inputs[],
                       const char *name) {
    if (function->ports && call->count != function->port_count)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: expected %d input%s, got %d", name,
                        function->port_count, function->port_count == 1 ? "" : "s", call->count);
    for (int i = 0; i < call->count; i++) {
        cm_tensor *x = call->inputs[i] = cm_resolve(inputs[i], name);
        CM_TRY(cm_status_of(x));
        bool declared = function->ports && function->types[i].shape.rank >= 0;
        call->types[i] = declared ? function->types[i] : x->type;
        bind_axes(call, &call->types[i].shape, &x->type.shape);
    }
    for (int i = 0; function->ports && i < call->count; i++) CM_TRY(check_input(function, call, i));
    return CM_OK;
}

/* ---- Finding a plan ---- */

static bool serves(const struct cm_traced *traced, const struct call *call) {
    const cm_graph *graph = traced->graph;
    if (!graph || traced->history != cm_grad_enabled() || traced->autocast != cm_autocast_dtype() ||
        graph->inputs.count != (size_t)call->count)
        return false;
    for (int i = 0; i < call->count; i++) {
        const cm_type *type = &graph->inputs.items[i]->type;
        if (type->dtype != call->types[i].dtype ||
            !cm_shape_same(&type->shape, &call->types[i].shape))
            return false;
    }
    return cm_graph_is_current(graph);
}

/* Scalars follow the others, here as in eager code. */
static cm_device *follow_data(const cm_graph *graph, const struct call *call) {
    for (size_t i = 0; i < graph->states.count; i++) {
        const cm_state *state = &graph->states.items[i];
        if (state->input && state->variable->type.shape.rank) return cm_device_of(state->variable);
    }
    return call->count > 0 ? cm_device_of(call->inputs[0]) : cm_cpu();
}

/* Leaves it in the first of the function's traces. The lock is held. */
static cm_status make_plan(cm_function *function, const struct call *call) {
    struct cm_traced *kept = function->traces;
    size_t at = 0;
    while (at < CM_KEPT_TRACES && !serves(&kept[at], call)) at++;
    if (at == CM_KEPT_TRACES) {
        cm_graph *graph = function->callback
                              ? cm_trace_function(function->callback, function->context,
                                                  call->types, call->count, function->mode)
                              : function->context;
        CM_TRY(cm_status_of(graph));
        forget(&kept[--at]);
        kept[at] =
            (struct cm_traced){cm_retain(graph), NULL, cm_grad_enabled(), cm_autocast_dtype()};
    }
    struct cm_traced found = kept[at];
    memmove(kept + 1, kept, at * sizeof *kept);
    kept[0] = found;

    cm_target target = function->target;
    if (!target.device) target.device = follow_data(found.graph, call);
    if (found.plan && found.plan->device == target.device) return CM_OK;
    cm_plan *plan = cm_plan_new(found.graph, &target);
    CM_TRY(cm_status_of(plan));
    cm_replace(&kept[0].plan, plan);
    return CM_OK;
}

/* NULL if the function turns out to need stages. */
static cm_plan *find_plan(cm_function *function, const struct call *call) {
    cm_scope scope = cm_scope_begin();
    /* A session is traced once, whatever the mode of the thread that runs it. */
    if (function->mode == CM_TRACE_SNAPSHOT) cm_set_grad_enabled(true);
    if (function->mode == CM_TRACE_SNAPSHOT) cm_set_precision(NULL);
    cm_lock(&function->lock);
    bool was_compiling = cm_budget_set_compiling(true);
    cm_plan *plan = make_plan(function, call) ? NULL : cm_share(function->traces[0].plan);
    cm_budget_set_compiling(was_compiling);
    cm_unlock(&function->lock);
    if (!function->in_stages || cm_scope_status() != CM_ERROR_TRACE)
        return cm_scope_return(scope, plan);
    cm_scope_end(scope);
    function->staged = true;
    return NULL;
}

/* ---- Stages ---- */

cm_plan *cm_function_add_plan(cm_function *function, const cm_graph *graph) {
    cm_plan *plan = cm_plan_new(graph, &function->target);
    CM_REQUIRE(cm_status_of(plan));
    plan->earlier = function->last_plan;
    *(plan->earlier ? &plan->earlier->later : &function->first_plan) = plan;
    return function->last_plan = plan;
}

void cm_function_drop_plan(cm_function *function, const cm_plan *plan) {
    if (!plan) return;
    *(plan->earlier ? &plan->earlier->later : &function->first_plan) = plan->later;
    *(plan->later ? &plan->later->earlier : &function->last_plan) = plan->earlier;
}

static cm_status check_stages(const cm_function *function) {
    if (function->in_stages) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "the inputs of a traced function are tensors of numbers");
}

static cm_tensor *run_in_stages(cm_function *function, cm_tensor *const inputs[]) {
    CM_REQUIRE(check_stages(function));
    cm_no_grad();
    cm_set_precision(NULL);
    return function->in_stages(function->context, function, inputs);
}

/* To a file's Reshape, a size of 0 or -1 means something else, which stages can see. */
static bool reshapes_to_nothing(const cm_plan *plan, const struct call *call) {
    for (size_t n = 0; n < plan->graph->nodes.count; n++) {
        const cm_node *node = plan->graph->nodes.items[n];
        const cm_shape *shape = &node->outputs[0].type.shape;
        for (int axis = 0; node->request.op == &cm_op_reshape && axis < shape->rank; axis++)
            if (cm_dim_evaluate(shape->dims[axis], call->bindings, call->binding_count).size < 1)
                return true;
    }
    return false;
}

/* ---- Running ---- */

/* NULL if the run needs stages. */
static cm_tensor *run_plan(const cm_function *function, cm_plan *plan, const struct call *call) {
    CM_REQUIRE(cm_status_of(plan));
    cm_scope scope = cm_scope_begin();
    cm_tensor *result = cm_plan_run(plan, call->inputs, call->bindings, call->binding_count);
    if (!function->in_stages || cm_scope_status() != CM_ERROR_SHAPE ||
        !reshapes_to_nothing(plan, call))
        return cm_scope_return(scope, result);
    cm_scope_end(scope);
    return NULL;
}

cm_status cm_function_prepare(cm_function *function) {
    if (function->staged) return check_stages(function);
    return cm_status_of(find_plan(
        function, &(struct call){.types = function->types, .count = function->port_count}));
}

cm_tensor *cm_function_run(cm_function *function, cm_tensor *const inputs[], const char *name) {
    cm_scope scope = cm_scope_begin();
    if (function->staged) return cm_scope_return(scope, run_in_stages(function, inputs));
    int count = cm_list_length(inputs);
    cm_tensor *few_inputs[CM_FEW_INPUTS];
    cm_type few_types[CM_FEW_INPUTS];
    cm_binding few_bindings[CM_FEW_INPUTS * CM_MAX_RANK];
    struct call call = {CM_ROOM(few_inputs, count), CM_ROOM(few_types, count), count,
                        CM_ROOM(few_bindings, count * CM_MAX_RANK)};
    if (!call.inputs || !call.types || !call.bindings || match(function, &call, inputs, name))
        return cm_scope_return(scope, NULL);
    cm_plan *plan = find_plan(function, &call);
    cm_tensor *result = plan ? run_plan(function, plan, &call) : NULL;
    return cm_scope_return(scope, result ? result : run_in_stages(function, inputs));
}

/* ---- Public functions ---- */

static const cm_class function_class = {"compiled function", cm_function_destroy};

cm_status cm_check_function(const cm_function *function, const char *name) {
    return cm_check(function, &function_class, name);
}

cm_function *cm_compile_with(cm_callback *callback, void *context,
                             const cm_compile_options *given) {
    CM_READ_OPTIONS(cm_compile_options, options, given, cm_failure());
    if (!callback) return cm_fail(CM_ERROR_ARGUMENT, "the function to compile is NULL");
    cm_function *function = cm_function_new(&function_class, callback, context, options.inputs);
    if (!cm_status_of(function)) function->target.no_fallback = options.no_fallback;
    return function;
}

cm_tensor *cm_call(cm_function *function, cm_tensor *const inputs[]) {
    CM_REQUIRE(cm_check(function, &function_class, __func__));
    if (!cm_tracing()) return cm_function_run(function, inputs, __func__);
    cm_scope scope = cm_scope_begin();
    cm_tensor **values = cm_unpack(cm_plain_values(cm_tuple_list(inputs)), 0);
    return cm_scope_return(
        scope, values ? cm_plain_values(function->callback(function->context, values)) : NULL);
}
