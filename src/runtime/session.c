#include "runtime/session.h"

#include "runtime/function.h"

static const cm_class session_class = {"session", cm_function_destroy};

static cm_function *function_of(const cm_session *session, const char *name) {
    return cm_check(session, &session_class, name) ? NULL : (cm_function *)session;
}

static cm_function *start(cm_callback *callback, void *context, const cm_port inputs[],
                          const cm_session_options *given) {
    CM_READ_OPTIONS(cm_session_options, options, given);
    cm_device *device = cm_device_open(options.provider);
    CM_REQUIRE(cm_status_of(device));
    cm_function *function =
        cm_function_new(&session_class, callback, context, inputs ? inputs : &(cm_port){0});
    if (cm_status_of(function)) return function;
    function->mode = CM_TRACE_SNAPSHOT;
    function->target = (cm_target){device, options.no_fallback};
    return function;
}

static const cm_port *shapeless_port(const cm_function *function) {
    for (const cm_port *port = function->ports; port->name; port++)
        if (port->shape.rank < 0) return port;
    return NULL;
}

cm_session *cm_session_trace_with(cm_callback *callback, void *context, const cm_port inputs[],
                                  const cm_session_options *options) {
    cm_function *function = start(callback, context, inputs, options);
    CM_REQUIRE(cm_status_of(function));
    if (shapeless_port(function))
        return cm_fail(CM_ERROR_ARGUMENT, "cm_session_trace: input '%s' needs a shape",
                       shapeless_port(function)->name);
    return cm_function_prepare(function) ? cm_failure() : (cm_session *)function;
}

/* Gives each axis a name of its own: the second `batch` becomes `batch'2`. */
static cm_status separate_axes(cm_function *function) {
    cm_map uses = {0};
    for (int i = 0; i < function->port_count; i++) {
        cm_shape *shape = &function->types[i].shape;
        for (int axis = 0; axis < shape->rank; axis++) {
            const cm_expression *label = shape->dims[axis].expression;
            if (!label) continue;
            size_t earlier = (size_t)(cm_map_get_index(&uses, label->hash) + 1);
            cm_text name = {0};
            cm_append(&name, "%.300s'%zu", cm_dim_text(shape->dims[axis]).chars, earlier + 1);
            if (earlier) shape->dims[axis] = cm_dim_named(name.chars);
            cm_map_put_index(&uses, label->hash, earlier);
        }
    }
    cm_map_free(&uses);
    return cm_scope_status();
}

cm_session *cm_session_of_model(cm_callback *callback, cm_staged_callback *in_stages, void *context,
                                const cm_port inputs[], const cm_session_options *options) {
    cm_scope scope = cm_scope_begin();
    cm_function *function = cm_pass(context) ? context : start(callback, context, inputs, options);
    if (!cm_status_of(function)) {
        function->in_stages = in_stages;
        function->holds_context = cm_retain(context);
        if (!separate_axes(function) && !shapeless_port(function)) cm_function_prepare(function);
    }
    return cm_scope_return(scope, function);
}

const cm_port *cm_session_inputs(const cm_session *session) {
    static const cm_port none;
    const cm_function *function = function_of(session, __func__);
    return function ? function->ports : &none;
}

cm_device *cm_session_device(cm_session *session) {
    const cm_function *function = function_of(session, __func__);
    return function ? function->target.device : cm_failure();
}

static cm_tensor *to_host(cm_tensor *result) {
    if (!cm_is_tuple(result)) return cm_transfer(result, cm_cpu());
    int count = cm_tuple_size(result);
    cm_tensor *few[CM_FEW_INPUTS], **outputs = CM_ROOM(few, count);
    if (!outputs) return cm_failure();
    for (int i = 0; i < count; i++) outputs[i] = cm_transfer(cm_member_at(result, i), cm_cpu());
    return cm_tuple_new(outputs, count);
}

cm_tensor *cm_session_run(cm_session *session, cm_tensor *const inputs[]) {
    cm_function *function = function_of(session, __func__);
    if (!function) return cm_failure();
    if (cm_tracing())
        return cm_fail(CM_ERROR_TRACE,
                       "cm_session_run: a session cannot be traced; its module can");
    cm_scope scope = cm_scope_begin();
    cm_tensor *result = cm_function_run(function, inputs, __func__);
    return cm_scope_return(scope, cm_memory_of(function->target.device) ? to_host(result) : result);
}
