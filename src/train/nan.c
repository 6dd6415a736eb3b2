/* Finding where a NaN came from. The step runs under a trace whose rule computes each op, which
 * keeps its assignments and draws from taking effect. Each bad value remembers its origin, so that
 * one which does no harm, such as a mask's infinity, is not blamed. */
#include "base/folder.h"
#include "ops/random.h"
#include "trace/provider.h"
#include "trace/trace.h"
#include "trace/variable.h"

#include <cameo/finetune.h>

#include <math.h>
#include <stdlib.h>

enum { NOT_A_NUMBER, INFINITE, FAULTS };
static const char *const fault_names[FAULTS] = {"a NaN", "an infinity"};

struct search {
    cm_callback *step;
    void *context;
    cm_tensor *const *inputs;
    cm_key key;
    bool inspects;
    cm_map origins[FAULTS]; /* by the id of a storage, which views share; each owns its text */
};

/* A bit for each kind of fault among the elements. */
static unsigned faults_in(cm_tensor *x) {
    if (!cm_dtype_is_float(x->type.dtype)) return 0;
    cm_scope scope = cm_scope_begin();
    x = cm_on_host(x, "cm_find_nan");
    unsigned faults = 0;
    size_t count = cm_status_of(x) ? 0 : (size_t)cm_layout_count(&x->layout);
    for (size_t i = 0; i < count; i++) {
        double value = cm_element_load(x->type.dtype, (const char *)cm_elements(x) +
                                                          i * cm_dtype_size(x->type.dtype));
        faults |= isnan(value) ? 1U << NOT_A_NUMBER : isinf(value) ? 1U << INFINITE : 0;
    }
    cm_scope_leave(scope);
    return faults;
}

static cm_status set_origin(struct search *search, int fault, const cm_tensor *x,
                            const char *text) {
    if (!text) return CM_ERROR_MEMORY;
    if (cm_map_get(&search->origins[fault], x->storage->id)) return CM_OK;
    char *copy = cm_copy_string(text);
    if (copy && cm_map_put(&search->origins[fault], x->storage->id, copy)) return CM_OK;
    free(copy);
    return CM_ERROR_MEMORY;
}

static const char *place(void) {
    return *cm_path() ? cm_format(" in %s", cm_path()) : "";
}

/* That of the first input with the fault, or NULL if none has it. */
static const char *inherited(const struct search *search, const cm_request *request, int fault) {
    for (int i = 0; i < request->input_count; i++) {
        cm_tensor *x = request->inputs[i];
        if (!(faults_in(x) >> fault & 1)) continue;
        const char *known = cm_map_get(&search->origins[fault], x->storage->id), *where = place();
        if (known || !where) return known;
        return cm_format("the variable or constant %s that %s reads%s holds %s",
                         cm_type_text(&x->type).chars, request->op->name, where,
                         fault_names[fault]);
    }
    return NULL;
}

static const char *origin_of(const struct search *search, const cm_request *request, int fault) {
    const char *earlier = inherited(search, request, fault), *where = place();
    if (earlier || !where) return earlier;
    const char *cause = fault == NOT_A_NUMBER ? inherited(search, request, INFINITE) : NULL;
    return cm_format("%s%s made %s%s%s", cm_request_text(request).chars, where, fault_names[fault],
                     cause ? ", after " : "", cause ? cause : "");
}

static cm_status inspect(struct search *search, const cm_request *request, cm_tensor *values) {
    for (int i = 0; i < cm_tuple_size(values); i++) {
        cm_tensor *y = cm_member_at(values, i);
        unsigned faults = faults_in(y);
        for (int fault = 0; fault < FAULTS; fault++)
            if (faults >> fault & 1)
                CM_TRY(set_origin(search, fault, y, origin_of(search, request, fault)));
    }
    return cm_scope_status();
}

/* A trace moves nothing between devices, so that is done here. */
static cm_tensor *compute_and_inspect(void *context, const cm_request *request) {
    struct search *search = context;
    cm_tensor *few[CM_FEW_INPUTS], **inputs = CM_ROOM(few, request->input_count);
    if (!inputs) return cm_failure();
    cm_device *device = NULL;
    for (int i = 0; !device && i < request->input_count; i++)
        device = request->inputs[i]->storage->device;
    for (int i = 0; i < request->input_count; i++) {
        inputs[i] = device ? cm_transfer(request->inputs[i], device) : request->inputs[i];
        CM_REQUIRE(cm_status_of(inputs[i]));
    }
    cm_tensor *values =
        cm_evaluate(&(cm_request){request->op, request->attributes, inputs, request->input_count});
    CM_REQUIRE(cm_status_of(values) || (search->inspects && inspect(search, request, values)));
    return cm_with_history(request, values);
}

static cm_tensor *run_step(void *context, cm_tensor *const none[]) {
    (void)none;
    struct search *search = context;
    cm_trace *trace = cm_tracing();
    trace->is_eager = trace->snapshot = true;
    trace->rule = compute_and_inspect;
    trace->rule_context = search;
    cm_tensor *key = cm_tensor_new(CM_I64, CM_SHAPE(2), &search->key);
    CM_REQUIRE(cm_status_of(key));
    trace->graph->key = cm_retain(key);
    return search->step(search->context, search->inputs);
}

static cm_graph *run(struct search *search) {
    return cm_trace_function(run_step, search, NULL, 0, CM_TRACE_STATEFUL);
}

static cm_status take_inputs(struct search *search, cm_tensor *const given[]) {
    int count = cm_list_length(given);
    cm_tensor **inputs = cm_temporary((size_t)count + 1, sizeof(cm_tensor *));
    if (!inputs) return CM_ERROR_MEMORY;
    search->inputs = inputs;
    for (int i = 0; i < count; i++) {
        inputs[i] = cm_resolve(given[i], "cm_find_nan");
        CM_TRY(cm_status_of(inputs[i]));
        unsigned faults = faults_in(inputs[i]);
        for (int fault = 0; fault < FAULTS; fault++)
            if (faults >> fault & 1)
                CM_TRY(set_origin(search, fault, inputs[i],
                                  cm_format("input %d holds %s", i, fault_names[fault])));
    }
    return CM_OK;
}

/* NULL if it does not have the fault. */
static const char *blame(const struct search *search, cm_tensor *x, int fault) {
    if (!x || !(faults_in(x) >> fault & 1)) return NULL;
    const char *origin = cm_map_get(&search->origins[fault], x->storage->id);
    return origin ? origin : "a variable or constant that the step passes on is not finite";
}

/* The results come before the variables, since an infinite loss leads to NaN weights. */
static const char *verdict(const struct search *search, const cm_graph *graph) {
    const char *origin = NULL;
    for (int fault = 0; fault < FAULTS; fault++)
        for (size_t i = 0; !origin && i < graph->outputs.count; i++)
            origin = blame(search, graph->outputs.items[i], fault);
    for (int fault = 0; fault < FAULTS; fault++)
        for (size_t i = 0; !origin && i < graph->states.count; i++)
            origin = blame(search, graph->states.items[i].output, fault);
    return origin ? origin : "";
}

/* NULL on failure. */
static const char *search_step(struct search *search, cm_tensor *const inputs[]) {
    if (take_inputs(search, inputs)) return NULL;
    /* Only a run tells how far back the step's own draws lie. */
    cm_scope counting = cm_scope_begin();
    const cm_graph *graph = run(search);
    uint64_t draws = cm_status_of(graph) ? 0 : (uint64_t)graph->draws;
    if (cm_scope_leave(counting)) return NULL;
    search->key.draw -= draws;
    search->inspects = true;
    graph = run(search);
    return cm_status_of(graph) ? NULL : verdict(search, graph);
}

const char *cm_find_nan(cm_callback *step, void *context, cm_tensor *const inputs[]) {
    if (!step || cm_tracing()) {
        cm_fail(CM_ERROR_ARGUMENT, "%s: %s", __func__,
                step ? "a traced function cannot call it" : "the step is NULL");
        return NULL;
    }
    struct search search = {step, context, .key = cm_take_draws(0)};
    cm_scope scope = cm_scope_begin();
    const char *text = search_step(&search, inputs);
    text = cm_scope_leave(scope) || !text ? NULL : cm_format("%s", text);
    for (int fault = 0; fault < FAULTS; fault++) {
        cm_map_each(&search.origins[fault], free);
        cm_map_free(&search.origins[fault]);
    }
    return text;
}
