#include "onnx/export/graph.h"

#include "onnx/export/stored.h"
#include "ops/stored.h"

#include <stdlib.h>

void cm_graph_writer_free(cm_graph_writer *writer) {
    cm_map_free(&writer->names);
    cm_map_free(&writer->weights);
    cm_map_free(&writer->reserved);
}

static void remember(cm_graph_writer *writer, cm_map *map, const cm_tensor *x, const void *value) {
    cm_builder_check(writer->builder, value && cm_map_put(map, x->id, (void *)value));
}

void cm_write_input(cm_graph_writer *writer, const cm_tensor *x, const char *name) {
    cm_declare(writer->builder, &writer->builder->inputs, name, &x->type);
    remember(writer, &writer->names, x, name);
}

void cm_note_weight(cm_graph_writer *writer, const cm_tensor *x, cm_weight weight) {
    cm_weight *kept = cm_arena_allocate(writer->builder->arena, sizeof *kept);
    if (kept) *kept = weight;
    remember(writer, &writer->weights, x, kept);
}

static const char *name_of(cm_graph_writer *writer, cm_tensor *x) {
    cm_builder *builder = writer->builder;
    const char *name = cm_map_get(&writer->names, x->id);
    if (name) return name;
    const cm_weight *weight = cm_map_get(&writer->weights, x->id);
    if (weight) {
        name = weight->name ? weight->name : cm_local_name(builder, "variable");
        cm_emit_initializer(builder, name, weight->value);
    } else {
        name = cm_emit_constant(builder, x);
    }
    remember(writer, &writer->names, x, name);
    return name;
}

static void write_node(cm_graph_writer *writer, const cm_node *node) {
    cm_builder *builder = writer->builder;
    const cm_request *request = &node->request;
    int count = cm_output_count(request->op);
    const char *few[CM_FEW_INPUTS], **inputs = CM_ROOM(few, request->input_count + 1);
    cm_result few_results[CM_MAX_OUTPUTS], *results = CM_ROOM(few_results, count);
    if (!cm_builder_check(builder, inputs && results)) return;
    builder->path = node->path;
    if (request->op == &cm_op_dequantize) cm_arrange_q8(writer, request);
    for (int i = 0; i < request->input_count; i++) inputs[i] = name_of(writer, request->inputs[i]);
    inputs[request->input_count] = NULL;
    for (int i = 0; i < count; i++) {
        const cm_tensor *output = &node->outputs[i];
        results[i] = (cm_result){&output->type, cm_map_get(&writer->reserved, output->id)};
    }
    cm_expect_results(builder, results, count);
    const cm_export_row *row = cm_find_export_row(request->op);
    results[0].name = row->write(builder, &(cm_export_task){row->op_type, request, inputs});
    for (int i = 0; i < count; i++)
        remember(writer, &writer->names, &node->outputs[i], results[i].name);
}

/* An output that is an input, an initializer or another output needs a node of its own. */
static void write_output(cm_graph_writer *writer, cm_tensor *x, const char *name) {
    cm_builder *builder = writer->builder;
    builder->path = "";
    const char *source = name_of(writer, x);
    cm_result result = {&x->type, name};
    cm_expect_results(builder, &result, 1);
    if (source != name) cm_emit(builder, "Identity", CM_NAMES(source));
    cm_declare(builder, &builder->outputs, name, &x->type);
}

static bool is_unwritten(const void *names, const cm_tensor *x) {
    return x->trace && !cm_map_get(names, x->id);
}

void cm_write_graph(cm_graph_writer *writer, const cm_graph *graph, cm_tensor *const outputs[],
                    const char *const names[], size_t count) {
    cm_builder *builder = writer->builder;
    if (graph->key) remember(writer, &writer->names, graph->key, "");
    for (size_t i = 0; i < count; i++)
        if (!cm_map_get(&writer->reserved, outputs[i]->id))
            remember(writer, &writer->reserved, outputs[i], names[i]);
    cm_node_list nodes = {0};
    cm_builder_check(builder, !cm_walk(outputs, count, is_unwritten, &writer->names, &nodes));
    for (size_t i = 0; !builder->failed && i < nodes.count; i++) write_node(writer, nodes.items[i]);
    for (size_t i = 0; !builder->failed && i < count; i++)
        write_output(writer, outputs[i], names[i]);
    free(nodes.items);
}
