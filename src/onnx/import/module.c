#include "onnx/import/module.h"

#include "base/options.h"
#include "nn/module.h"
#include "nn/storage.h"
#include "onnx/import/run.h"
#include "trace/trace.h"

#include <cameo/autograd.h>
#include <cameo/partition.h>

#include <stdlib.h>

static void destroy_imported(void *object) {
    cm_imported *imported = object;
    cm_release(imported->program);
    free(imported->block_ends);
}

static const cm_class imported_class = {"imported file", destroy_imported};

cm_imported *cm_imported_of(const cm_module *module) {
    void *held = cm_module_held(module);
    return cm_is(held, &imported_class) ? held : NULL;
}

cm_model *cm_imported_model(const cm_module *module) {
    return cm_imported_of(module) ? cm_imported_of(module)->program->model : NULL;
}

const cm_import_options *cm_options_of_node(const cm_onnx_node *node) {
    static const cm_import_options none;
    const cm_imported *imported = node->frame ? cm_imported_of(node->frame->module) : NULL;
    return imported ? &imported->options : &none;
}

static cm_tensor *forward(cm_module *self, cm_tensor *const inputs[]) {
    return cm_program_run(cm_imported_of(self)->program, self, inputs);
}

static cm_tensor *trace_module(void *module, cm_tensor *const inputs[]) {
    return cm_for_graph(cm_forward_list(module, inputs));
}

/* Lowers every node once, as far as that needs no data, so that what a lowering refuses is refused
 * at load. */
static cm_status rehearse(const cm_model *model, cm_module *module) {
    cm_type *types = cm_temporary(model->input_count, sizeof *types);
    if (!types) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < model->input_count; i++) {
        const cm_port *port = &model->info.inputs[i];
        if (port->shape.rank < 0 || port->container || port->dtype == CM_STRING) return CM_OK;
        types[i] = (cm_type){port->dtype, port->shape};
    }
    cm_scope scope = cm_scope_begin();
    cm_trace_function(trace_module, module, types, (int)model->input_count, CM_TRACE_INFERENCE);
    if (cm_scope_status() != CM_ERROR_TRACE) return cm_scope_leave(scope);
    cm_scope_end(scope);
    return CM_OK;
}

static cm_tensor *new_variable(const cm_initializer *initializer) {
    cm_tensor *value = initializer->value;
    const cm_packing *packing = cm_packing_of(value);
    value = packing ? cm_stored_variable(packing, value->slot->store->parts) : cm_variable(value);
    cm_set_trainable(value, initializer->role == CM_ROLE_PARAMETER && !initializer->frozen);
    return value;
}

/* It has variables of its own, except those of `sharer`, which may be NULL. */
static cm_module *new_module(cm_model *model, const cm_import_options *options, cm_module *sharer) {
    CM_REQUIRE(cm_status_of(model));
    cm_program *program = cm_program_new(model);
    CM_REQUIRE(cm_status_of(program) ||
               (options->train_batch_norm && cm_check_statistics(program)));
    cm_imported *imported = cm_object_new(&imported_class, sizeof *imported);
    if (!imported) return cm_failure();
    imported->program = cm_retain(program);
    imported->options = *options;
    const cm_graph_proto *graph = model->proto->graph;
    cm_module *module = cm_module_new(*graph->name ? graph->name : "Imported", forward, NULL, 0);
    cm_module_hold(module, imported);
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const cm_initializer *initializer = &model->initializers[i];
        if (initializer->role == CM_ROLE_CONSTANT) continue;
        const char *name = graph->initializer[i]->name;
        cm_tensor *shared = sharer ? cm_optional_member(sharer, name) : NULL;
        (initializer->role == CM_ROLE_PARAMETER ? cm_add_parameter : cm_add_buffer)(
            module, name, shared ? shared : new_variable(initializer));
    }
    CM_REQUIRE(cm_scope_status() || rehearse(model, module));
    return module;
}

cm_module *cm_model_module_with(cm_model *model, const cm_import_options *given) {
    CM_READ_OPTIONS(cm_import_options, options, given, cm_failure());
    CM_REQUIRE(cm_check_model(model, "cm_model_module"));
    cm_scope scope = cm_scope_begin();
    /* A new layer's statistics are equal to its weight and bias, and so are merged with them. */
    bool unties = options.untie || options.train_batch_norm;
    cm_module *module =
        new_module(unties ? cm_model_variant(model, CM_UNTIED) : model, &options, NULL);
    if (cm_scope_status()) cm_explain("cannot load '%s'", model->path);
    return cm_scope_return(scope, module);
}

cm_module *cm_import_with(const char *path, const cm_import_options *options) {
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, cm_model_module_with(cm_model_open(path), options));
}

cm_module *cm_imported_part(cm_module *module, const char *const outputs[]) {
    const cm_imported *imported = cm_imported_of(module);
    cm_scope scope = cm_scope_begin();
    cm_model *part = cm_model_part(imported->program->model, NULL, outputs);
    return cm_scope_return(scope, new_module(part, &imported->options, module));
}
