/* Exporting a trainer's model for inference, or its training step. */
#include "base/folder.h"
#include "base/options.h"
#include "nn/storage.h"
#include "onnx/convert/weights.h"
#include "onnx/import/module.h"
#include "onnx/model.h"
#include "tensor/tensor.h"
#include "trace/trace.h"
#include "train/metrics.h"
#include "train/trainer.h"

#include <cameo/state_dict.h>

enum { USUAL_OPSET = 17, NEWEST_OPSET = 26 };

/* ---- For inference ---- */

/* Some of a module's outputs. */
struct choice {
    cm_module *module;
    int *places;
    int count, available;
};

static cm_tensor *chosen_outputs(void *context, cm_tensor *const inputs[]) {
    const struct choice *choice = context;
    cm_tensor *all = cm_forward_list(choice->module, inputs);
    cm_tensor **chosen = cm_temporary((size_t)choice->count, sizeof(cm_tensor *));
    CM_REQUIRE(cm_status_of(all) || !chosen);
    if (cm_tuple_size(all) != choice->available)
        return cm_fail(CM_ERROR_ARGUMENT,
                       "the model gives %d outputs, and the trainer has %d name%s",
                       cm_tuple_size(all), choice->available, choice->available == 1 ? "" : "s");
    for (int i = 0; i < choice->count; i++) chosen[i] = cm_member_at(all, choice->places[i]);
    return cm_pack(chosen, choice->count);
}

static int count_names(const char *const names[]) {
    int count = 0;
    while (names[count]) count++;
    return count;
}

/* Returns the first of `wanted` that is not available, or NULL. */
static const char *choose(struct choice *choice, const char *const wanted[],
                          const char *const available[]) {
    choice->available = count_names(available);
    for (int i = 0; i < choice->count; i++) {
        int *place = &choice->places[i];
        for (*place = 0; available[*place] && strcmp(available[*place], wanted[i]) != 0;) ++*place;
        if (!available[*place]) return wanted[i];
    }
    return NULL;
}

static void inherit(cm_export_options *options, const cm_model *file) {
    const cm_model_info *info = &file->info;
    if (!options->opset)
        options->opset = (int)CM_MIN(CM_MAX(file->opset, USUAL_OPSET), NEWEST_OPSET);
    if (!options->metadata) options->metadata = info->metadata;
    if (!options->domain) options->domain = info->domain;
    if (!options->doc) options->doc = info->doc;
    if (!options->model_version) options->model_version = info->model_version;
}

/* Whether there is an option that only the export of a trace can honour. */
static bool needs_trace(const cm_export_options *options) {
    return options->opset || options->to_memory || options->training || options->verify ||
           options->test_layout || options->producer || options->producer_version ||
           options->domain || options->doc || options->model_version || options->metadata;
}

static cm_status check_outputs(const char *const names[]) {
    if (!*names) return cm_raise(CM_ERROR_ARGUMENT, "cm_trainer_export: there are no outputs");
    for (int i = 0; names[i]; i++)
        for (int earlier = 0; earlier < i; earlier++)
            if (!strcmp(names[i], names[earlier]))
                return cm_raise(CM_ERROR_ARGUMENT, "cm_trainer_export: '%s' is chosen twice",
                                names[i]);
    return CM_OK;
}

static cm_status export_side(const cm_trainer_side *side, const char *path,
                             cm_export_options options) {
    if (cm_tracing()) return cm_raise(CM_ERROR_TRACE, "cm_trainer_export: call it outside a trace");
    if (!side->ports)
        return cm_raise(CM_ERROR_ARGUMENT, "cm_trainer_export: give the trainer its .inputs");
    if (!options.outputs) options.outputs = side->model_outputs;
    CM_TRY(check_outputs(options.outputs));
    struct choice choice = {side->model, .count = count_names(options.outputs)};
    choice.places = cm_temporary((size_t)choice.count, sizeof(int));
    if (!choice.places) return CM_ERROR_MEMORY;
    const char *unknown = choose(&choice, options.outputs, side->model_outputs);
    if (unknown && !side->file)
        return cm_raise(CM_ERROR_ARGUMENT, "cm_trainer_export: the model has no output '%s'",
                        unknown);
    if (!unknown && side->has_file_ports && !needs_trace(&options) &&
        cm_can_keep_nodes(side->model))
        return cm_save_with_weights(side->model, path, options.outputs, options.external_data);
    if (unknown) {
        choice.module = cm_imported_part(side->model, options.outputs);
        CM_TRY(cm_status_of(choice.module));
        choose(&choice, options.outputs, options.outputs);
    }
    if (side->file) inherit(&options, side->file);
    options.struct_size = CM_OPTIONS_SIZE(cm_export_options);
    options.module = choice.module;
    return cm_export_function_with(chosen_outputs, &choice, path, side->ports, &options);
}

cm_status cm_trainer_export_with(cm_trainer *trainer, const char *path,
                                 const cm_export_options *given) {
    CM_TRY_OPTIONS(cm_export_options, options, given);
    CM_TRY(cm_check(trainer, &cm_trainer_class, "cm_trainer_export"));
    cm_scope scope = cm_scope_begin();
    export_side(&trainer->sides[CM_EVALUATION_GRAPH], path, options);
    return cm_scope_leave(scope);
}

/* ---- A training step ---- */

/* A file has no way to refuse a step that is not finite. */
static cm_tensor *exported_step(void *context, cm_tensor *const batch[]) {
    const cm_trainer *trainer = context;
    cm_tensor **results = cm_trainer_scores(trainer, CM_TRAINING_GRAPH, batch);
    CM_REQUIRE(!results || cm_minimize(trainer->optimizer, results[0]));
    return cm_tuple_new(results, trainer->metric_count);
}

/* Appends those of `list` that the step both reads and assigns. */
static cm_named *add_changed(cm_named *end, const cm_graph *step, const cm_named list[]) {
    for (; list->name; list++)
        for (size_t i = 0; i < step->states.count; i++) {
            const cm_state *state = &step->states.items[i];
            if (state->variable == list->tensor && state->input && state->output) *end++ = *list;
        }
    return end;
}

static cm_graph *trace_with(cm_callback *function, cm_trainer *trainer, const cm_port ports[],
                            int count) {
    cm_type *types = cm_temporary((size_t)count, sizeof *types);
    if (!types) return cm_failure();
    for (int i = 0; i < count; i++) types[i] = (cm_type){ports[i].dtype, ports[i].shape};
    return cm_trace_function(function, trainer, types, count, CM_TRACE_STEP);
}

static cm_tensor *scored_output(void *trainer, cm_tensor *const inputs[]) {
    const cm_trainer_side *side = &((cm_trainer *)trainer)->sides[CM_TRAINING_GRAPH];
    return cm_at(cm_forward_list(side->model, inputs), side->scored);
}

/* A file must serve all batches, so sizes that are equal in this one prove nothing. A built-in loss
 * says which of the labels' axes are dynamic: those that are so in the output. */
static cm_status follow_output(cm_trainer *trainer, cm_port ports[], int count,
                               const cm_tensor *labels) {
    const cm_graph *forward = trace_with(scored_output, trainer, ports, count);
    CM_TRY(cm_status_of(forward));
    const cm_shape *output = &forward->outputs.items[0]->type.shape;
    cm_shape *shape = &ports[count].shape;
    int missing = shape->rank < output->rank && trainer->class_axis
                      ? (trainer->class_axis + output->rank) % output->rank
                      : output->rank;
    for (int axis = 1; axis < shape->rank; axis++) {
        int own = axis + (axis >= missing);
        cm_dim dim = own < output->rank ? output->dims[own] : cm_fixed(0);
        const char *name = cm_format("labels_%d", axis);
        if (!name) return CM_ERROR_MEMORY;
        shape->dims[axis] = !dim.expression                        ? labels->type.shape.dims[axis]
                            : dim.expression->kind == CM_DIM_NAMED ? dim
                                                                   : cm_dim_named(name);
    }
    return CM_OK;
}

static cm_status write_state(cm_trainer *trainer, const cm_port ports[], int count,
                             const char *path) {
    const cm_graph *step = trace_with(exported_step, trainer, ports, count);
    CM_TRY(cm_status_of(step));
    const cm_named *own = cm_split_stored(cm_variables(trainer->sides[CM_TRAINING_GRAPH].model));
    cm_named *changed = cm_temporary(step->states.count + 1, sizeof *changed);
    if (!own || !changed) return CM_ERROR_MEMORY;
    add_changed(add_changed(changed, step, own), step, cm_optimizer_variables(trainer->optimizer));
    CM_TRY(cm_scope_status());
    return cm_write_safetensors(path, changed);
}

static cm_status export_step(cm_trainer *trainer, cm_tensor *const batch[], const char *path,
                             const char *state, cm_export_options options) {
    const cm_trainer_side *side = &trainer->sides[CM_TRAINING_GRAPH];
    int count = cm_list_length(batch);
    cm_port *ports = cm_temporary((size_t)count + 1, sizeof *ports);
    if (!ports) return CM_ERROR_MEMORY;
    cm_describe_batch(side, batch, ports);
    if (cm_is_built_in(trainer->metrics))
        CM_TRY(follow_output(trainer, ports, side->input_count, batch[side->input_count]));
    for (int i = side->input_count + 1; i < count; i++)
        ports[i].name = cm_format("%s_%d", ports[i].name, i - side->input_count);
    cm_tensor *examples[] = {cm_tuple_list(batch), NULL};
    if ((options.verify || options.test_layout) && !options.examples && !options.sizes)
        options.examples = examples;
    if (!options.outputs) options.outputs = side->output_names;
    options.struct_size = CM_OPTIONS_SIZE(cm_export_options);
    options.training = true;
    options.module = side->model;
    options.variables = cm_optimizer_variables(trainer->optimizer);
    CM_TRY(cm_scope_status());
    CM_TRY(cm_export_function_with(exported_step, trainer, path, ports, &options));
    return state ? write_state(trainer, ports, count, state) : CM_OK;
}

cm_status cm_trainer_export_step_with(cm_trainer *trainer, cm_tensor *const batch[],
                                      const char *path, const char *state,
                                      const cm_export_options *given) {
    CM_TRY_OPTIONS(cm_export_options, options, given);
    CM_TRY(cm_check_batch(trainer, CM_WHOLE_STEP, batch, "cm_trainer_export_step"));
    cm_scope scope = cm_scope_begin();
    export_step(trainer, batch, path, state, options);
    return cm_scope_leave(scope);
}
