#include "train/trainer.h"

#include "base/folder.h"
#include "base/options.h"
#include "nn/module.h"
#include "onnx/import/module.h"
#include "onnx/model.h"
#include "trace/trace.h"
#include "train/metrics.h"
#include "train/optimizer.h"

#include <cameo/precision.h>

#include <stdlib.h>

static void destroy_trainer(void *object) {
    cm_trainer *trainer = object;
    for (int kind = 0; kind < CM_STEP_KINDS; kind++)
        for (int i = 0; i < CM_KEPT_SIGNATURES; i++)
            cm_release(trainer->steps[kind].kept[i].function);
    for (size_t i = 0; i < CM_COUNT(trainer->sides); i++) cm_release(trainer->sides[i].model);
    cm_release(trainer->optimizer);
    cm_release(trainer->cluster);
    cm_release(trainer->arena);
}

const cm_class cm_trainer_class = {"trainer", destroy_trainer};

/* ---- Sharing variables ---- */

struct tie {
    cm_member_entry *entry;
    cm_tensor *variable;
};

struct ties {
    cm_module *source;
    CM_VECTOR(struct tie) found;
};

static cm_status find_ties(struct ties *ties, cm_module *module, const char *prefix) {
    const cm_member_entry *entry;
    for (size_t i = 0; (entry = cm_entry_at(module, i)); i++) {
        bool is_child = entry->role == CM_MEMBER_CHILD;
        const char *path = cm_format("%s%s%s", prefix, entry->name, is_child ? "." : "");
        if (!path) return CM_ERROR_MEMORY;
        if (is_child) CM_TRY(find_ties(ties, entry->handle, path));
        cm_tensor *own = entry->handle,
                  *shared = is_child ? NULL : cm_optional_member(ties->source, path);
        if (!shared) continue;
        if (own->type.dtype != shared->type.dtype ||
            !cm_shape_same(&own->type.shape, &shared->type.shape))
            return cm_raise(CM_ERROR_SHAPE, "'%s' is %s in one model and %s in the other", path,
                            cm_type_text(&shared->type).chars, cm_type_text(&own->type).chars);
        if (!cm_push(&ties->found, (struct tie){(cm_member_entry *)entry, shared}))
            return CM_ERROR_MEMORY;
    }
    return CM_OK;
}

/* One that shares nothing would score the same for ever. */
static cm_status share_variables(cm_module *eval_module, cm_module *model) {
    struct ties ties = {model};
    cm_status status = find_ties(&ties, eval_module, "");
    for (size_t i = 0; !status && i < ties.found.count; i++)
        cm_replace(&ties.found.items[i].entry->handle, ties.found.items[i].variable);
    free(ties.found.items);
    CM_TRY(status);
    const cm_named *parameters = cm_parameters(model);
    for (const cm_named *own = cm_variables(eval_module); own->name; own++)
        for (const cm_named *other = parameters; other->name; other++)
            if (own->tensor == other->tensor) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "the eval_module shares no parameter with the model");
}

/* ---- Names ---- */

static size_t count_names(const char *const names[]) {
    size_t count = 0;
    while (names[count]) count++;
    return count;
}

static size_t count_ports(const cm_port ports[]) {
    size_t count = 0;
    while (ports[count].name) count++;
    return count;
}

/* Zeroed, with one more item to end it. NULL on failure. */
static void *new_list(const cm_trainer *trainer, size_t count, size_t size) {
    void *list = cm_arena_allocate(trainer->arena, (count + 1) * size);
    return list ? memset(list, 0, (count + 1) * size) : NULL;
}

static const char **new_names(const cm_trainer *trainer, size_t count) {
    return new_list(trainer, count, sizeof(char *));
}

static const char *copy_name(const cm_trainer *trainer, const char *name) {
    return cm_arena_format(trainer->arena, "%s", name);
}

static cm_status name_inputs(const cm_trainer *trainer, cm_trainer_side *side,
                             const cm_port ports[]) {
    size_t count = ports ? count_ports(ports) : 1;
    side->input_count = (int)count;
    side->input_names = new_names(trainer, count + 1);
    if (ports) side->ports = new_list(trainer, count, sizeof *ports);
    CM_TRY(cm_scope_status());
    for (size_t i = 0; i < count; i++) {
        side->input_names[i] = copy_name(trainer, ports ? ports[i].name : "input");
        if (!ports) continue;
        side->ports[i] = ports[i];
        side->ports[i].name = side->input_names[i];
    }
    side->input_names[count] = "labels";
    return cm_scope_status();
}

/* A step gives the metrics and, if it evaluates, then the model's outputs. */
static cm_status name_outputs(const cm_trainer *trainer, cm_trainer_side *side,
                              const char *const given[], bool evaluates) {
    const cm_port *ports = side->file ? side->file->info.outputs : NULL;
    size_t count = ports ? count_ports(ports) : given ? count_names(given) : 1;
    size_t scores = (size_t)trainer->metric_count;
    side->model_outputs = new_names(trainer, count);
    side->output_names = new_names(trainer, scores + count);
    CM_TRY(cm_scope_status());
    for (size_t i = 0; i < scores; i++) side->output_names[i] = trainer->metrics[i].name;
    for (size_t i = 0; i < count; i++) {
        side->model_outputs[i] = copy_name(trainer, ports   ? ports[i].name
                                                    : given ? given[i]
                                                            : "output");
        if (evaluates) side->output_names[scores + i] = side->model_outputs[i];
    }
    return cm_scope_status();
}

static cm_status find_scored(cm_trainer_side *side, const char *name) {
    cm_text known = {0};
    for (; name && side->model_outputs[side->scored]; side->scored++) {
        if (!strcmp(side->model_outputs[side->scored], name)) return CM_OK;
        cm_append(&known, "%s'%s'", known.length ? ", " : "", side->model_outputs[side->scored]);
    }
    if (!name) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "there is no output '%s' to score, only %s", name,
                    known.chars);
}

static cm_status set_up_side(cm_trainer *trainer, cm_trainer_graph graph, cm_module *model,
                             const cm_trainer_options *options) {
    cm_trainer_side *side = &trainer->sides[graph];
    CM_TRY(cm_check_module(model, "cm_trainer_new"));
    side->model = cm_retain(model);
    side->file = cm_imported_model(model);
    side->has_file_ports = side->file && !options->inputs;
    const cm_port *ports = side->has_file_ports ? side->file->info.inputs : options->inputs;
    CM_TRY(name_inputs(trainer, side, ports));
    CM_TRY(name_outputs(trainer, side, options->outputs, graph == CM_EVALUATION_GRAPH));
    return find_scored(side, options->scored_output);
}

/* ---- Making one ---- */

static cm_status add_metric(cm_trainer *trainer, cm_metric metric) {
    bool is_loss = !trainer->metric_count;
    CM_TRY(cm_resolve_metric(&metric, is_loss ? NULL : trainer->metrics));
    metric.name = copy_name(trainer, is_loss ? "loss" : metric.name);
    if (!metric.name) return CM_ERROR_MEMORY;
    for (int i = 0; i < trainer->metric_count; i++)
        if (!strcmp(trainer->metrics[i].name, metric.name))
            return cm_raise(CM_ERROR_ARGUMENT, "two metrics are named '%s'", metric.name);
    trainer->metrics[trainer->metric_count++] = metric;
    return CM_OK;
}

static cm_status add_metrics(cm_trainer *trainer, const cm_trainer_options *options) {
    size_t count = 0;
    while (options->metrics && options->metrics[count].name) count++;
    if (options->metrics && options->metrics[count].compute)
        return cm_raise(CM_ERROR_ARGUMENT, "a metric needs a name");
    trainer->metrics = new_list(trainer, count, sizeof(cm_metric));
    if (!trainer->metrics) return CM_ERROR_MEMORY;
    CM_TRY(add_metric(trainer, options->loss));
    for (size_t i = 0; i < count; i++) CM_TRY(add_metric(trainer, options->metrics[i]));
    return CM_OK;
}

static cm_status set_up(cm_trainer *trainer, cm_module *model, cm_optimizer *optimizer,
                        const cm_trainer_options *options) {
    if (cm_tracing()) return cm_raise(CM_ERROR_TRACE, "make the trainer before tracing");
    CM_TRY(cm_check_module(model, "cm_trainer_new"));
    if (optimizer) CM_TRY(cm_check(optimizer, &cm_optimizer_class, "cm_trainer_new"));
    /* This checks the type, and lasts only as long as the scope. */
    if (options->autocast) CM_TRY(cm_autocast(options->autocast));
    trainer->optimizer = cm_retain(optimizer);
    trainer->autocast = options->autocast;
    trainer->class_axis = options->class_axis;
    for (int kind = 0; options->eager && kind < CM_STEP_KINDS; kind++)
        trainer->steps[kind].manner = CM_EAGERLY;
    trainer->arena = cm_retain(cm_arena_new());
    if (!trainer->arena) return CM_ERROR_MEMORY;
    CM_TRY(add_metrics(trainer, options));
    cm_module *eval_module = options->eval_module ? options->eval_module : model;
    CM_TRY(set_up_side(trainer, CM_TRAINING_GRAPH, model, options));
    CM_TRY(set_up_side(trainer, CM_EVALUATION_GRAPH, eval_module, options));
    if (eval_module != model) CM_TRY(share_variables(eval_module, model));
    trainer->cluster =
        cm_retain(options->cluster || !optimizer ? options->cluster : optimizer->cluster);
    return cm_distribute(trainer->cluster, model, optimizer, NULL);
}

cm_trainer *cm_trainer_new_with(cm_module *model, cm_optimizer *optimizer,
                                const cm_trainer_options *given) {
    CM_READ_OPTIONS(cm_trainer_options, options, given, cm_failure());
    cm_scope scope = cm_scope_begin();
    cm_trainer *trainer = cm_object_new(&cm_trainer_class, sizeof *trainer);
    if (trainer) set_up(trainer, model, optimizer, &options);
    return cm_scope_return(scope, trainer);
}

/* NULL on failure. */
static const cm_trainer_side *side_of(const cm_trainer *trainer, cm_trainer_graph graph,
                                      const char *function) {
    if (cm_check(trainer, &cm_trainer_class, function)) return NULL;
    if (graph == CM_TRAINING_GRAPH || graph == CM_EVALUATION_GRAPH) return &trainer->sides[graph];
    cm_fail(CM_ERROR_ARGUMENT, "%s: %d is not one of its graphs", function, (int)graph);
    return NULL;
}

static const char *const no_names[] = {NULL};

const char *const *cm_trainer_inputs(const cm_trainer *trainer, cm_trainer_graph graph) {
    const cm_trainer_side *side = side_of(trainer, graph, __func__);
    return side ? side->input_names : no_names;
}

const char *const *cm_trainer_outputs(const cm_trainer *trainer, cm_trainer_graph graph) {
    const cm_trainer_side *side = side_of(trainer, graph, __func__);
    return side ? side->output_names : no_names;
}
