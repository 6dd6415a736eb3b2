/* Exporting a trainer's model for inference. */
#include "onnx/convert/weights.h"
#include "onnx/import/module.h"
#include "onnx/model.h"
#include "tensor/tensor.h"
#include "trace/trace.h"
#include "train/trainer.h"

enum { USUAL_OPSET = 17, NEWEST_OPSET = 26 };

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
    options.size = CM_OPTIONS_SIZE(cm_export_options);
    options.module = choice.module;
    return cm_export_function_with(chosen_outputs, &choice, path, side->ports, &options);
}

cm_status cm_trainer_export_with(cm_trainer *trainer, const char *path,
                                 const cm_export_options *given) {
    CM_READ_OPTIONS(cm_export_options, options, given);
    CM_TRY(cm_check(trainer, &cm_trainer_class, "cm_trainer_export"));
    cm_scope scope = cm_scope_begin();
    export_side(&trainer->sides[CM_EVALUATION_GRAPH], path, options);
    return cm_scope_leave(scope);
}
