#include "onnx/convert/weights.h"

#include "nn/storage.h"
#include "onnx/convert/convert.h"
#include "onnx/import/module.h"
#include "onnx/save.h"
#include "onnx/tensor.h"

#include <cameo/autograd.h>

static const cm_model *inner_model(const cm_model *model, const cm_graph_proto *graph) {
    return cm_map_get(&model->subgraphs, (uintptr_t)graph);
}

/* NULL for a constant. */
static cm_tensor *variable_for(cm_module *module, const cm_model *model, size_t index) {
    if (model->initializers[index].role == CM_ROLE_CONSTANT) return NULL;
    return cm_member(module, model->proto->graph->initializer[index]->name);
}

/* ---- Whether it can be done ---- */

static bool has_one_opset(const cm_model *model, const cm_graph_proto *graph) {
    for (size_t n = 0; n < graph->n_node; n++) {
        const cm_node_proto *node = graph->node[n];
        if (cm_node_opset(model, node) != cm_model_opset(model, node->domain)) return false;
        for (size_t a = 0; a < node->n_attribute; a++)
            if (node->attribute[a]->g && !has_one_opset(model, node->attribute[a]->g)) return false;
    }
    return true;
}

static bool have_same_parts(const cm_store *a, const cm_store *b) {
    for (int i = 0; i < a->count; i++) {
        if (!cm_shape_same(&a->parts[i]->type.shape, &b->parts[i]->type.shape)) return false;
        cm_scope scope = cm_scope_begin();
        const void *left = cm_data(a->parts[i]), *right = cm_data(b->parts[i]);
        bool same = left && right && !memcmp(left, right, (size_t)cm_stored_bytes(a->parts[i]));
        if (cm_scope_leave(scope) || !same) return false;
    }
    return true;
}

bool cm_can_keep_nodes(cm_module *module) {
    const cm_model *model = cm_imported_model(module), *file = model;
    while (file->whole) file = file->whole;
    const cm_graph_proto *graph = model->proto->graph;
    if (graph->input != file->proto->graph->input || !has_one_opset(model, graph)) return false;
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const cm_tensor *now = variable_for(module, model, i), *then = model->initializers[i].value;
        if (!now) continue;
        if (cm_status_of(now) || cm_stored_as(now) != cm_stored_as(then)) return false;
        if (cm_stored_as(now) == CM_Q8 && !have_same_parts(now->slot->store, then->slot->store))
            return false;
    }
    return true;
}

/* ---- Copying the messages, since saving changes them and the model must stay as it is ---- */

/* NULL on failure. */
static void *duplicate(cm_arena *arena, const void *original, size_t size) {
    void *copy = cm_arena_allocate(arena, size);
    return copy && size ? memcpy(copy, original, size) : copy;
}

/* A list of messages of one size, and each of them. */
static void *duplicate_each(cm_arena *arena, const void *list, size_t count, size_t size) {
    void **copy = duplicate(arena, list, count * sizeof(void *));
    for (size_t i = 0; copy && i < count; i++)
        if (!(copy[i] = duplicate(arena, copy[i], size))) return NULL;
    return copy;
}

static cm_graph_proto *copy_graph(cm_arena *arena, const cm_model *model,
                                  const cm_graph_proto *original);

/* It also takes back the inputs that opening the model added: see captures.h. */
static bool copy_attributes(cm_arena *arena, const cm_model *model, cm_node_proto *node) {
    node->attribute =
        duplicate_each(arena, node->attribute, node->n_attribute, sizeof(cm_attribute_proto));
    for (size_t a = 0; node->attribute && a < node->n_attribute; a++) {
        cm_attribute_proto *attribute = node->attribute[a];
        if (attribute->t && !(attribute->t = duplicate(arena, attribute->t, sizeof *attribute->t)))
            return false;
        if (!attribute->g) continue;
        const cm_model *inner = inner_model(model, attribute->g);
        if (!(attribute->g = copy_graph(arena, inner ? inner : model, attribute->g))) return false;
        node->n_input -= inner ? inner->capture_count : 0;
        attribute->g->n_input -= inner ? inner->capture_count : 0;
    }
    return node->attribute;
}

/* NULL on failure. */
static cm_graph_proto *copy_graph(cm_arena *arena, const cm_model *model,
                                  const cm_graph_proto *original) {
    cm_graph_proto *graph = duplicate(arena, original, sizeof *graph);
    if (!graph) return NULL;
    graph->node = duplicate_each(arena, graph->node, graph->n_node, sizeof(cm_node_proto));
    graph->initializer =
        duplicate_each(arena, graph->initializer, graph->n_initializer, sizeof(cm_tensor_proto));
    if (!graph->node || !graph->initializer) return NULL;
    for (size_t n = 0; n < graph->n_node; n++)
        if (!copy_attributes(arena, model, graph->node[n])) return NULL;
    return graph;
}

/* ---- Changing the copy ---- */

struct rewrite {
    cm_module *module;
    const cm_imported *imported;
    const cm_model *model;
    cm_graph_proto *graph;
    cm_builder builder; /* for its lists, which pruning goes by */
};

/* Q8 stays as it is, unless an adapter is merged into it: then it becomes F32, and a new message,
 * so that pruning drops what the file said of the old one. */
static cm_status place_initializer(struct rewrite *job, size_t index) {
    cm_tensor_proto *proto = job->graph->initializer[index];
    cm_tensor *variable = variable_for(job->module, job->model, index);
    CM_TRY(cm_status_of(variable));
    bool is_q8 = variable && cm_stored_as(variable) == CM_Q8;
    if (variable && (!is_q8 || variable->slot->adapter)) {
        const cm_slot *slot = variable->slot;
        cm_tensor *value = slot->adapter ? cm_state_value(variable, true)
                           : slot->store ? slot->store->parts[0]
                                         : variable;
        value = cm_on_host(value, "cm_export");
        cm_encoded_tensor *encoded = cm_arena_allocate(job->builder.arena, sizeof *encoded);
        CM_TRY(cm_scope_status());
        CM_TRY(cm_encode_tensor(value, proto->name, encoded));
        if (is_q8)
            proto = &encoded->proto;
        else
            *proto = encoded->proto;
    }
    return cm_push(&job->builder.initializers, proto) ? CM_OK : CM_ERROR_MEMORY;
}

/* A node that expanded a Q8 weight has nothing to do once that is F32. */
static void bypass_if_merged(const struct rewrite *job, cm_node_proto *node) {
    size_t place = cm_initializer_behind(job->imported->program, node->input[0], NULL);
    const cm_tensor *weight =
        place == SIZE_MAX ? NULL : variable_for(job->module, job->model, place);
    if (!weight || cm_stored_as(weight) != CM_Q8 || !weight->slot->adapter) return;
    node->op_type = "Identity";
    node->input = &job->graph->initializer[place]->name;
    node->n_input = 1;
    node->n_attribute = 0;
}

static bool uses_statistics(const cm_program *program, const cm_node_proto *node) {
    for (size_t i = 1; i < node->n_output; i++)
        if (*node->output[i] && program->uses[cm_place_of(program, node->output[i])].end)
            return true;
    return false;
}

static void leave_training_mode(const struct rewrite *job, cm_node_proto *node) {
    const cm_import_options *options = &job->imported->options;
    if (strcmp(cm_domain_name(node->domain), cm_domain_name("")) != 0) return;
    if (options->train_dropout && !strcmp(node->op_type, "Dropout")) node->n_input = 1;
    if (!options->train_batch_norm || strcmp(node->op_type, "BatchNormalization") != 0 ||
        uses_statistics(job->imported->program, node))
        return;
    node->n_output = 1;
    for (size_t a = 0; a < node->n_attribute; a++)
        if (!strcmp(node->attribute[a]->name, "training_mode")) node->attribute[a]->i = 0;
}

static cm_status choose_outputs(struct rewrite *job, const char *const names[]) {
    cm_graph_proto *graph = job->graph;
    cm_message_list *chosen = &job->builder.outputs;
    for (; *names; names++) {
        size_t place = 0;
        while (strcmp(graph->output[place]->name, *names) != 0) place++;
        if (!cm_push(chosen, graph->output[place])) return CM_ERROR_MEMORY;
    }
    graph->output = (cm_value_proto **)chosen->items;
    graph->n_output = chosen->count;
    return CM_OK;
}

static cm_status save(struct rewrite *job, const char *path, const char *const outputs[],
                      bool external_data) {
    cm_builder *builder = &job->builder;
    cm_graph_proto *graph = job->graph;
    for (size_t i = 0; i < graph->n_initializer; i++) CM_TRY(place_initializer(job, i));
    for (size_t n = 0; n < graph->n_node; n++) {
        if (job->model->unpacks[n]) bypass_if_merged(job, graph->node[n]);
        leave_training_mode(job, graph->node[n]);
        if (!cm_push(&builder->nodes, graph->node[n])) return CM_ERROR_MEMORY;
    }
    for (size_t i = 0; i < graph->n_input; i++)
        if (cm_place_of(job->imported->program, graph->input[i]->name) >= graph->n_initializer &&
            !cm_push(&builder->inputs, graph->input[i]))
            return CM_ERROR_MEMORY;
    CM_TRY(choose_outputs(job, outputs));

    cm_model_proto result = *job->model->proto;
    result.graph = cm_prune_graph(graph, builder);
    if (!result.graph) return cm_last_status();
    /* Before version 4, each initializer had to be an input. */
    result.ir_version = CM_MAX(result.ir_version, 4);
    cm_model_draft draft;
    CM_TRY(cm_draft_model(&result, builder->arena, path, external_data, &draft));
    return cm_commit_model(&draft);
}

cm_status cm_save_with_weights(cm_module *module, const char *path, const char *const outputs[],
                               bool external_data) {
    cm_scope scope = cm_scope_begin();
    cm_no_grad();
    struct rewrite job = {module, cm_imported_of(module), cm_imported_model(module),
                          .builder.arena = cm_arena_new()};
    if (job.builder.arena)
        job.graph = copy_graph(job.builder.arena, job.model, job.model->proto->graph);
    if (job.graph) save(&job, path, outputs, external_data);
    cm_builder_free(&job.builder);
    return cm_scope_leave(scope);
}
