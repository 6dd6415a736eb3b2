#include "trace/variable.h"

#include "trace/apply.h"
#include "trace/provider.h"
#include "trace/trace.h"

#include <cameo/autograd.h>
#include <cameo/ops.h>

static void destroy_slot(void *object) {
    cm_slot *slot = object;
    cm_release(slot->value);
    cm_release(slot->gradient);
    cm_release(slot->store);
    cm_release(slot->adapter);
}

cm_status cm_check_variable(const cm_tensor *variable, const char *function) {
    CM_TRY(cm_check_tensor(variable, function));
    if (variable->slot) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "%s: expected a variable, got the plain tensor %s", function,
                    cm_type_text(&variable->type).chars);
}

cm_tensor *cm_variable_empty(const cm_type *type) {
    static const cm_class class = {"slot", destroy_slot};
    cm_slot *slot = cm_object_new(&class, sizeof *slot);
    cm_tensor *variable = slot ? cm_tensor_bare(type) : cm_failure();
    if (!cm_status_of(variable)) variable->slot = cm_retain(slot);
    return variable;
}

void cm_variable_set(cm_tensor *variable, cm_tensor *value) {
    cm_replace(&variable->slot->value, value);
    variable->slot->filled = value != NULL;
}

void cm_variable_restock(cm_tensor *variable, cm_tensor *value, cm_store *store) {
    cm_replace(&variable->slot->value, value);
    cm_replace(&variable->slot->store, store);
    variable->slot->filled = true;
    variable->slot->restocks++;
}

/* Has a running trace depend on the answer. */
static const cm_store *store_of(cm_tensor *variable) {
    cm_read_flag(variable, &variable->slot->restocks);
    return variable->slot->store;
}

static cm_tensor *fit_for_slot(cm_tensor *value, cm_device *device) {
    return cm_alias(cm_compact(value, device), false);
}

cm_tensor *cm_variable(cm_tensor *value) {
    cm_scope scope = cm_scope_begin();
    value = cm_resolve(value, __func__);
    if (!cm_status_of(value) && cm_tracing())
        value = cm_fail(CM_ERROR_TRACE, "cm_variable: a graph would make it only once; "
                                        "make variables and modules before tracing");
    if (!cm_status_of(value) && cm_check_type(&value->type, __func__)) value = cm_failure();
    if (!cm_status_of(value)) value = fit_for_slot(value, cm_storage_device(value->storage));
    cm_tensor *variable = cm_status_of(value) ? value : cm_variable_empty(&value->type);
    if (!cm_status_of(variable)) cm_variable_set(variable, value);
    return cm_scope_return(scope, variable);
}

cm_status cm_variable_move(cm_tensor *variable, cm_device *device) {
    const cm_store *store = variable->slot->store;
    for (int i = 0; store && i < store->count; i++)
        CM_TRY(cm_variable_move(store->parts[i], device));
    cm_tensor *value = variable->slot->value;
    if (!value || value->storage->device == cm_memory_of(device)) return CM_OK;
    cm_scope scope = cm_scope_begin();
    value = fit_for_slot(value, device);
    if (!cm_status_of(value)) cm_variable_set(variable, value);
    return cm_scope_leave(scope);
}

bool cm_variable_is_trainable(cm_tensor *variable) {
    const cm_store *store = store_of(variable);
    return !(store && store->frozen) && cm_read_flag(variable, &variable->slot->trainable);
}

bool cm_variable_is_filled(cm_tensor *variable) {
    const cm_state *state = cm_tracing() ? cm_trace_find_state(variable) : NULL;
    if (state && state->assigned) return state->output != NULL;
    return cm_read_flag(variable, &variable->slot->filled);
}

static cm_tensor *traced_value(cm_tensor *variable, const cm_type *type) {
    cm_state *state = cm_trace_state(variable);
    if (!state) return cm_failure();
    if (state->assigned) return state->output;
    if (!state->input) {
        cm_tensor *input = cm_placeholder(type);
        if (cm_status_of(input)) return input;
        state->input = cm_retain(input);
    }
    return state->input;
}

static cm_tensor *current_value(cm_tensor *variable) {
    if (store_of(variable)) return variable->slot->store->decode(variable);
    const cm_trace *trace = cm_tracing();
    if (!trace || (trace->snapshot && !cm_trace_find_state(variable))) return variable->slot->value;
    return traced_value(variable, &variable->type);
}

static cm_tensor *with_history(cm_tensor *variable, cm_tensor *value) {
    if (!cm_grad_enabled() || !cm_variable_is_trainable(variable)) return cm_share(value);
    cm_tensor *leaf = cm_alias(value, true);
    if (!cm_status_of(leaf)) leaf->node->variable = cm_retain(variable);
    return leaf;
}

/* ---- Adapters ---- */

static _Thread_local bool adapting;

bool cm_set_adapting(bool enabled) {
    bool was = adapting;
    adapting = enabled;
    return was;
}

void cm_variable_adapt(cm_tensor *variable, cm_adapter *adapter) {
    cm_replace(&variable->slot->adapter, adapter);
    variable->slot->restocks++;
}

/* Q8 would round most of an update away. */
static cm_type merged_type(const cm_tensor *variable) {
    const cm_store *store = variable->slot->store;
    return store && !store->frozen ? store->parts[0]->type : variable->type;
}

cm_tensor *cm_state_value(cm_tensor *variable, bool merged) {
    const cm_adapter *adapter = variable->slot->adapter;
    if (!adapter || !merged) return variable->slot->value;
    cm_scope scope = cm_scope_begin();
    cm_trace *trace = cm_trace_switch(NULL);
    cm_no_grad();
    cm_set_precision(NULL);
    cm_tensor *sum =
        cm_cast(adapter->apply(adapter, current_value(variable)), merged_type(variable).dtype);
    cm_trace_switch(trace);
    return cm_scope_return(scope, sum);
}

static cm_tensor *read_adapted(cm_tensor *variable) {
    const cm_trace *trace = cm_tracing();
    if (trace && trace->for_export && trace->inference && !trace->enclosure) {
        cm_type type = merged_type(variable);
        return with_history(variable, cm_cast(traced_value(variable, &type), variable->type.dtype));
    }
    const cm_adapter *adapter = variable->slot->adapter;
    cm_tensor *value = with_history(variable, current_value(variable));
    return adapting ? adapter->apply(adapter, value) : value;
}

cm_tensor *cm_variable_read(cm_tensor *variable) {
    if (variable->slot->adapter) return read_adapted(variable);
    return with_history(variable, current_value(variable));
}

/* ---- Assigning ---- */

/* A value from the host goes to the variable's device; one from a device brings it along. */
static cm_tensor *prepare(cm_tensor *variable, cm_tensor *value) {
    if (cm_is(value, &cm_tensor_class) && value->is_literal)
        value = cm_constant(variable->type.dtype, value->literal);
    value = cm_resolve(value, "cm_assign");
    if (cm_status_of(value)) return value;
    if (value->type.dtype != variable->type.dtype ||
        !cm_shape_same(&value->type.shape, &variable->type.shape))
        return cm_fail(CM_ERROR_SHAPE, "cm_assign: the variable is %s, but the value is %s",
                       cm_type_text(&variable->type).chars, cm_type_text(&value->type).chars);
    if (cm_tracing()) return cm_alias(value, false);
    return fit_for_slot(value,
                        value->storage->device ? value->storage->device : cm_device_of(variable));
}

struct change {
    cm_tensor *variable, *value;
};

/* Adds one at `*end` for the variable, or for each part of its store. */
static cm_status add_changes(cm_tensor *variable, cm_tensor *value, struct change **end) {
    CM_TRY(cm_check_variable(variable, "cm_assign"));
    const cm_store *store = store_of(variable);
    const cm_store *source =
        store && cm_is(value, &cm_tensor_class) && value->slot ? store_of(value) : NULL;
    bool is_like = source && store->is_like(variable, value);
    if (value && !is_like) value = prepare(variable, value);
    CM_TRY(cm_status_of(value));
    if (!store) {
        *(*end)++ = (struct change){variable, value};
        return cm_tracing() && !cm_trace_state(variable) ? CM_ERROR_MEMORY : CM_OK;
    }
    cm_tensor *parts =
        is_like ? cm_pack(source->parts, source->count) : store->encode(variable, value);
    CM_TRY(cm_status_of(parts));
    for (int i = 0; i < store->count; i++)
        CM_TRY(add_changes(store->parts[i], cm_member_at(parts, i), end));
    return CM_OK;
}

static cm_status assign_all(cm_tensor *const variables[], cm_tensor *const values[], size_t count) {
    const cm_trace *trace = cm_tracing();
    if (trace && trace->inference && count)
        return cm_raise(CM_ERROR_TRACE,
                        "cm_assign: an export or a session cannot change variables");
    struct change few[CM_FEW_INPUTS], *changes = CM_ROOM(few, CM_MOST_PARTS * count);
    if (!changes) return CM_ERROR_MEMORY;
    struct change *end = changes;
    for (size_t i = 0; i < count; i++) CM_TRY(add_changes(variables[i], values[i], &end));
    for (const struct change *change = changes; change < end; change++) {
        if (trace) {
            cm_state *state = cm_trace_find_state(change->variable);
            state->assigned = true;
            cm_replace(&state->output, change->value);
        } else {
            cm_variable_set(change->variable, change->value);
        }
    }
    return CM_OK;
}

cm_status cm_assign_all(cm_tensor *const variables[], cm_tensor *const values[], size_t count) {
    cm_scope scope = cm_scope_begin();
    cm_no_grad();
    assign_all(variables, values, count);
    return cm_scope_leave(scope);
}

cm_status cm_assign(cm_tensor *variable, cm_tensor *value) {
    CM_TRY(cm_check_tensor(value, __func__));
    return cm_assign_all(&variable, &value, 1);
}
