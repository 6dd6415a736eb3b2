/* A model as a module. */
#include "nn/module.h"
#include "nn/storage.h"
#include "onnx/import/program.h"
#include "trace/trace.h"

#include <cameo/autograd.h>

static cm_tensor *forward(cm_module *self, cm_tensor *const inputs[]) {
    return cm_program_run(*(const cm_program *const *)cm_module_settings(self), self, inputs);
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

/* Each module has variables of its own. */
static void add_member(cm_module *module, const char *name, const cm_initializer *initializer) {
    cm_tensor *value = initializer->value;
    const cm_packing *packing = cm_packing_of(value);
    value = packing ? cm_stored_variable(packing, value->slot->store->parts) : cm_variable(value);
    bool trained = initializer->role == CM_ROLE_PARAMETER;
    cm_set_trainable(value, trained);
    (trained ? cm_add_parameter : cm_add_buffer)(module, name, value);
}

static cm_module *new_module(cm_model *model) {
    cm_program *program = cm_program_new(model);
    CM_REQUIRE(cm_status_of(program));
    const cm_graph_proto *graph = model->proto->graph;
    cm_module *module =
        cm_module_new(*graph->name ? graph->name : "Imported", forward, &program, sizeof(void *));
    cm_module_hold(module, program);
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const cm_initializer *initializer = &model->initializers[i];
        if (initializer->role != CM_ROLE_CONSTANT)
            add_member(module, graph->initializer[i]->name, initializer);
    }
    CM_REQUIRE(cm_scope_status() || rehearse(model, module));
    return module;
}

cm_module *cm_model_module(cm_model *model) {
    CM_REQUIRE(cm_check_model(model, __func__));
    cm_scope scope = cm_scope_begin();
    cm_module *module = new_module(model);
    if (cm_scope_status()) cm_explain("cannot load '%s'", model->path);
    return cm_scope_return(scope, module);
}

cm_module *cm_import(const char *path) {
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, cm_model_module(cm_model_open(path)));
}
