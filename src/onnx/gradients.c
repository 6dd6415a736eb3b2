/* A file's gradients as another file. Its float initializers become variables, one trace tells
 * which of them the outputs depend on, and the function that gives those gradients is exported. */
#include "autograd/autograd.h"
#include "base/folder.h"
#include "base/options.h"
#include "base/pattern.h"
#include "onnx/export/lower.h"
#include "onnx/import/run.h"

#include <cameo/autograd.h>

enum { OLDEST_OPSET = 13, FIRST_WITH_EMPTY_RESHAPE = 14 };
/* ONNX Runtime has no kernels for the random operators of later ones. */
enum { NEWEST_FOR_DRAWING = 21 };

/* An initializer or an input. They are in the order of the model's values. */
struct source {
    const char *name;
    cm_tensor *variable;      /* of an initializer that can have a gradient */
    bool can_have, is_chosen; /* a gradient */
    bool is_reached;          /* the outputs depend on it differentiably */
};

struct job {
    cm_gradient_options options;
    cm_model *model;
    cm_program *program;
    struct source *sources;
    size_t initializer_count, source_count;
    cm_port *ports; /* the file's inputs, and then a gradient for each float output */
    size_t port_count;
};

static bool has_gradients(cm_dtype dtype) {
    return cm_dtype_is_float(dtype) && !cm_dtype_is_narrow(dtype);
}

/* ---- The function ---- */

/* The file's inputs, with history for those that are chosen. Sets `targets`, unless it is NULL, for
 * each chosen source. NULL on failure. */
static cm_tensor **watch(const struct job *job, cm_tensor *const given[], cm_tensor *targets[]) {
    cm_tensor **inputs = cm_temporary(job->model->input_count + 1, sizeof(cm_tensor *));
    for (size_t i = 0; inputs && i < job->source_count; i++) {
        const struct source *source = &job->sources[i];
        cm_tensor *x = source->variable;
        if (i >= job->initializer_count) {
            size_t input = i - job->initializer_count;
            x = inputs[input] = source->is_chosen ? cm_watch(given[input]) : given[input];
        } else if (x) {
            cm_set_trainable(x, source->is_chosen);
        }
        if (targets && source->is_chosen) targets[i] = x;
    }
    return cm_scope_status() ? NULL : inputs;
}

/* Sets `gradients` for each source. Without `seeds`, it makes them up and adds their ports. */
static cm_status differentiate(struct job *job, cm_tensor *const given[], cm_tensor *const seeds[],
                               cm_tensor *gradients[]) {
    size_t outputs = job->model->proto->graph->n_output, count = 0;
    cm_tensor **targets = cm_temporary(job->source_count + 2 * outputs, sizeof(cm_tensor *));
    cm_tensor **inputs = targets ? watch(job, given, targets) : NULL;
    if (!inputs) return cm_last_status();
    cm_tensor **roots = targets + job->source_count, **weights = roots + outputs;
    cm_set_grad_enabled(true);
    cm_tensor *result = cm_for_graph(cm_program_run(job->program, NULL, inputs));
    CM_TRY(cm_status_of(result));
    for (size_t i = 0; i < outputs; i++) {
        cm_tensor *y = cm_member_at(result, (int)i);
        if (!has_gradients(y->type.dtype)) continue;
        if (!seeds)
            job->ports[job->port_count++] =
                (cm_port){job->model->info.outputs[i].name, y->type.dtype, y->type.shape};
        roots[count] = y;
        weights[count] = seeds ? seeds[count] : cm_placeholder(&y->type);
        CM_TRY(cm_status_of(weights[count++]));
    }
    if (!count) return cm_raise(CM_ERROR_ARGUMENT, "no output of the model is a tensor of floats");
    cm_no_grad();
    return cm_weighted_gradients(roots, weights, count, targets, job->source_count, gradients);
}

static cm_tensor *find_reached(void *context, cm_tensor *const inputs[]) {
    struct job *job = context;
    cm_tensor **gradients = cm_temporary(job->source_count, sizeof(cm_tensor *));
    CM_REQUIRE(!gradients || differentiate(job, inputs, NULL, gradients));
    for (size_t i = 0; i < job->source_count; i++) job->sources[i].is_reached = gradients[i];
    return cm_scalar(0);
}

static cm_tensor *give_gradients(void *context, cm_tensor *const inputs[]) {
    struct job *job = context;
    cm_tensor **gradients = cm_temporary(job->source_count, sizeof(cm_tensor *));
    CM_REQUIRE(!gradients ||
               differentiate(job, inputs, inputs + job->model->input_count, gradients));
    int count = 0;
    for (size_t i = 0; i < job->source_count; i++) {
        if (!job->sources[i].is_chosen) continue;
        const cm_tensor *x = job->sources[i].variable;
        if (!x) x = inputs[i - job->initializer_count];
        gradients[count++] = gradients[i] ? gradients[i] : cm_full(x->type.dtype, x->type.shape, 0);
    }
    return cm_tuple_new(gradients, count);
}

static cm_graph *trace(struct job *job, cm_callback *function) {
    cm_type *types = cm_temporary(job->port_count, sizeof *types);
    if (!types) return cm_failure();
    for (size_t i = 0; i < job->port_count; i++)
        types[i] = (cm_type){job->ports[i].dtype, job->ports[i].shape};
    return cm_trace_function(function, job, types, (int)job->port_count, CM_TRACE_INFERENCE);
}

/* ---- Saying why there is no gradient ---- */

enum { HAS_HISTORY = 1, HAS_GRADIENT = 2 };

/* Those for each of the model's values. NULL on failure. */
static const char *mark_values(const struct job *job, cm_tensor *const given[]) {
    const cm_model *model = job->model;
    size_t count = model->values.list.count, outputs = model->proto->graph->n_output, roots = 0;
    cm_tensor **inputs = watch(job, given, NULL);
    cm_model *exposed = inputs ? cm_model_exposed(job->model) : cm_failure();
    cm_program *every = cm_status_of(exposed) ? cm_failure() : cm_program_new(exposed);
    cm_set_grad_enabled(true);
    cm_tensor *values = cm_status_of(every) ? cm_failure() : cm_program_run(every, NULL, inputs);
    cm_tensor **targets = cm_temporary(2 * count + outputs, sizeof(cm_tensor *));
    char *marks = cm_temporary(count, 1);
    if (cm_scope_status()) return NULL;
    cm_tensor **gradients = targets + count, **ends = gradients + count;
    for (size_t i = 0; i < count; i++) {
        cm_tensor *x = cm_member_at(values, (int)i);
        if (cm_is(x, &cm_tensor_class) && x->requires_grad) targets[i] = x;
    }
    for (size_t i = 0; i < outputs; i++) {
        ends[roots] = targets[cm_place_of(job->program, model->info.outputs[i].name)];
        roots += ends[roots] != NULL;
    }
    if (cm_weighted_gradients(ends, ends, roots, targets, count, gradients)) return NULL;
    for (size_t i = 0; i < count; i++)
        marks[i] = (char)((targets[i] ? HAS_HISTORY : 0) | (gradients[i] ? HAS_GRADIENT : 0));
    return marks;
}

static int marks_of(const cm_program *program, const char marks[], const char *name) {
    return *name ? marks[cm_place_of(program, name)] : 0;
}

/* Fails, naming the last node that ends history, or that takes a gradient and passes none on. */
static cm_tensor *blame_node(void *context, cm_tensor *const given[]) {
    const cm_program *program = ((const struct job *)context)->program;
    const cm_graph_proto *graph = program->model->proto->graph;
    const char *marks = mark_values(context, given);
    if (!marks) return cm_failure();
    for (size_t n = graph->n_node; n--;) {
        const cm_node_proto *node = graph->node[n];
        bool starves = false;
        int results = 0;
        for (size_t i = 0; program->rows[n] && i < node->n_input; i++)
            starves |= cm_input_kind_of(program->rows[n], i) != CM_INPUT_LIKE &&
                       marks_of(program, marks, node->input[i]) == HAS_HISTORY;
        for (size_t i = 0; i < node->n_output; i++)
            results |= marks_of(program, marks, node->output[i]);
        if (starves && results != HAS_HISTORY)
            return cm_fail(CM_ERROR_UNSUPPORTED, "%s has no gradient (node '%s')", node->op_type,
                           cm_node_label(node));
    }
    return cm_fail(CM_ERROR_ARGUMENT, "no output is computed from it");
}

/* For the sources that match, of which none is reached. */
static cm_status raise_unreached(struct job *job, const char *pattern) {
    const char *first = NULL;
    for (size_t i = 0; i < job->source_count; i++) {
        struct source *source = &job->sources[i];
        source->is_chosen &= cm_matches(pattern, source->name);
        if (source->is_chosen && !first) first = source->name;
    }
    job->port_count = job->model->input_count;
    trace(job, blame_node);
    return cm_explain("no gradient reaches '%s'", first);
}

/* ---- Choosing ---- */

static cm_status list_sources(struct job *job) {
    cm_model *model = job->model;
    job->initializer_count = model->proto->graph->n_initializer;
    job->source_count = job->initializer_count + model->input_count;
    job->sources = cm_temporary(job->source_count, sizeof *job->sources);
    job->ports =
        cm_temporary(model->input_count + model->proto->graph->n_output + 1, sizeof(cm_port));
    if (!job->sources || !job->ports) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < job->initializer_count; i++) {
        const cm_tally *entry = &model->values.list.items[i];
        cm_tensor **value = &model->initializers[i].value;
        struct source *source = &job->sources[i];
        source->name = entry->name;
        source->can_have =
            has_gradients((*value)->type.dtype) && !(entry->value & CM_NEEDED_ON_HOST);
        if (!source->can_have) continue;
        source->variable = cm_variable(*value);
        CM_TRY(cm_status_of(source->variable));
        cm_replace(value, source->variable);
    }
    for (const cm_port *port = model->info.inputs; port->name; port++) {
        if (port->container || port->dtype == CM_STRING || port->shape.rank < 0)
            return cm_raise(CM_ERROR_UNSUPPORTED,
                            "the input '%s' must be a tensor of numbers with a shape", port->name);
        job->sources[job->initializer_count + job->port_count] =
            (struct source){port->name, .can_have = has_gradients(port->dtype)};
        job->ports[job->port_count++] = *port;
    }
    return CM_OK;
}

static const char *const every_name[] = {"*", NULL};

/* A pattern must lead to some gradient. Its other matches get zeros. */
static cm_status choose(struct job *job) {
    const char *const *given = job->options.with_respect_to;
    const char *const *patterns = given && *given ? given : every_name;
    bool is_default = patterns == every_name;
    struct source *end = job->sources + (is_default ? job->initializer_count : job->source_count);
    for (const char *const *pattern = patterns; *pattern; pattern++) {
        bool any = false;
        for (struct source *source = job->sources; source < end; source++)
            if (source->can_have && cm_matches(*pattern, source->name))
                any = source->is_chosen = true;
        if (!any && is_default)
            return cm_raise(CM_ERROR_ARGUMENT, "it has no float weights; choose among its inputs");
        if (!any)
            return cm_raise(CM_ERROR_ARGUMENT, "no float initializer or input matches '%s'",
                            *pattern);
    }
    cm_scope scope = cm_scope_begin();
    trace(job, find_reached);
    CM_TRY(cm_scope_leave(scope));
    for (const char *const *pattern = patterns; *pattern; pattern++) {
        bool any = false;
        for (struct source *source = job->sources; source < end; source++)
            any |= source->is_reached && cm_matches(*pattern, source->name);
        if (!any) return raise_unreached(job, *pattern);
    }
    for (struct source *source = job->sources; is_default && source < end; source++)
        source->is_chosen = source->is_reached;
    return CM_OK;
}

/* ---- Writing ---- */

struct attempt {
    const cm_graph *graph;
    int opset;
    bool fits;
};

static void try_lowering(void *context) {
    struct attempt *attempt = context;
    attempt->fits = !cm_status_of(cm_lower_for_export(attempt->graph, attempt->opset));
}

/* Where none will do, the newest gives the error. */
static cm_status choose_opset(struct job *job) {
    struct attempt attempt = {.opset = (int)CM_MAX(job->model->opset, OLDEST_OPSET)};
    for (const cm_port *port = job->ports; port->name; port++)
        for (int axis = 0; axis < port->shape.rank; axis++)
            if (port->shape.dims[axis].expression)
                attempt.opset = CM_MAX(attempt.opset, FIRST_WITH_EMPTY_RESHAPE);
    cm_scope scope = cm_scope_begin();
    attempt.graph = trace(job, give_gradients);
    if (!cm_status_of(attempt.graph) && attempt.graph->key)
        attempt.opset = CM_MIN(attempt.opset, NEWEST_FOR_DRAWING);
    for (; !cm_status_of(attempt.graph) && attempt.opset < CM_NEWEST_OPSET; attempt.opset++) {
        cm_try_quietly(try_lowering, &attempt);
        if (attempt.fits) break;
    }
    job->options.opset = attempt.opset;
    return cm_scope_leave(scope);
}

static cm_status write_file(struct job *job, const char *path) {
    const char **outputs = cm_temporary(job->source_count + 1, sizeof *outputs), **output = outputs;
    cm_named *variables = cm_temporary(job->source_count + 1, sizeof *variables), *next = variables;
    if (!outputs || !variables) return CM_ERROR_MEMORY;
    for (const struct source *source = job->sources; source < job->sources + job->source_count;
         source++) {
        if (source->is_chosen) *output++ = cm_format("%s.grad", source->name);
        if (source->variable) *next++ = (cm_named){source->name, source->variable};
    }
    for (size_t i = job->model->input_count; i < job->port_count; i++)
        job->ports[i].name = cm_format("%s.grad", job->ports[i].name);
    CM_TRY(cm_scope_status());
    return cm_export_function(give_gradients, job, path, job->ports, .outputs = outputs,
                              .opset = job->options.opset, .variables = variables,
                              .external_data = job->options.external_data);
}

static cm_status prepare(struct job *job, cm_model *file) {
    job->model = cm_model_variant(file, CM_AS_WRITTEN | (job->options.untie ? CM_UNTIED : 0));
    CM_TRY(cm_status_of(job->model));
    job->program = cm_program_new(job->model);
    CM_TRY(cm_status_of(job->program));
    CM_TRY(list_sources(job));
    CM_TRY(choose(job));
    return job->options.opset ? CM_OK : choose_opset(job);
}

cm_status cm_export_gradients_with(const char *from, const char *to,
                                   const cm_gradient_options *given) {
    CM_TRY_OPTIONS(cm_gradient_options, options, given);
    if (cm_tracing()) return cm_raise(CM_ERROR_TRACE, "a traced function cannot export");
    cm_scope scope = cm_scope_begin();
    cm_set_precision(NULL);
    struct job job = {options};
    cm_model *file = cm_model_open(from);
    if (cm_status_of(file)) return cm_scope_leave(scope);
    if (prepare(&job, file))
        cm_explain("cannot differentiate '%s'", from);
    else
        write_file(&job, to);
    return cm_scope_leave(scope);
}
