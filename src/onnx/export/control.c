/* Conditions and loops as If, Scan and Loop, and users' ops as nodes of their own domain. A
 * subgraph reads what it captured by name, and its constants are initializers of the main graph. */
#include "onnx/export/graph.h"
#include "onnx/export/lower.h"
#include "onnx/export/rows.h"
#include "ops/custom.h"

/* ---- Subgraphs ---- */

struct subgraph {
    const cm_graph *graph;
    int own_inputs;
    const char *const *captures;
    bool is_loop; /* it also takes a count and a condition, and gives its condition first */
};

static void write_contents(cm_builder *builder, const struct subgraph *part) {
    const cm_graph *graph = cm_lower_for_export(part->graph, builder->opset);
    if (!cm_builder_check(builder, !cm_status_of(graph))) return;
    cm_graph_writer writer = {builder};
    if (part->is_loop) {
        cm_declare(builder, &builder->inputs, cm_local_name(builder, "iteration"),
                   &(cm_type){CM_I64});
        cm_declare(builder, &builder->inputs, cm_local_name(builder, "running"),
                   &(cm_type){CM_BOOL});
    }
    for (int i = 0; i < (int)graph->inputs.count; i++) {
        const cm_tensor *input = graph->inputs.items[i];
        if (i < part->own_inputs)
            cm_write_input(&writer, input, cm_local_name(builder, "step_input"));
        else
            cm_builder_check(builder, cm_map_put(&writer.names, input->id,
                                                 (void *)part->captures[i - part->own_inputs]));
    }
    size_t count = graph->outputs.count;
    cm_tensor *outputs[CM_MAX_OUTPUTS];
    const char *names[CM_MAX_OUTPUTS];
    for (size_t i = 0; i < count; i++) {
        outputs[i] = graph->outputs.items[part->is_loop ? (i + count - 1) % count : i];
        names[i] = cm_local_name(builder, "result");
    }
    cm_write_graph(&writer, graph, outputs, names, count);
    cm_graph_writer_free(&writer);
}

/* It comes before its node, whose outputs it must not read sizes from. NULL on failure. */
static cm_graph_proto *write_subgraph(cm_builder *builder, const char *name,
                                      const struct subgraph *part) {
    cm_builder outer;
    cm_begin_subgraph(builder, &outer);
    write_contents(builder, part);
    return cm_end_subgraph(builder, name);
}

static void attach(cm_builder *builder, const char *name, cm_graph_proto *graph) {
    cm_attribute_proto *attribute = cm_emit_attribute(builder, name, CM_ATTRIBUTE_TYPE(GRAPH));
    if (attribute) attribute->g = graph;
}

static const char *write_cond(cm_builder *builder, const cm_export_task *task) {
    cm_graph *const *graphs = cm_control_of(task->request->op)->graphs;
    cm_graph_proto *first =
        write_subgraph(builder, "then", &(struct subgraph){graphs[0], 0, task->inputs});
    cm_graph_proto *second = write_subgraph(
        builder, "else", &(struct subgraph){graphs[1], 0, task->inputs + graphs[0]->inputs.count});
    const char *result =
        cm_emit(builder, task->op_type, CM_NAMES(task->inputs[task->request->input_count - 1]));
    attach(builder, "then_branch", first);
    attach(builder, "else_branch", second);
    return result;
}

static const char *write_loop(cm_builder *builder, const cm_export_task *task) {
    const cm_control *control = cm_control_of(task->request->op);
    int own = control->state_count + control->sequence_count, count = 0;
    bool is_loop = control->op.variant == CM_CONTROL_LOOP;
    const char **inputs = cm_temporary((size_t)own + 3, sizeof *inputs);
    if (!cm_builder_check(builder, inputs)) return "";
    if (is_loop) {
        inputs[count++] = ""; /* no limit on the number of steps */
        inputs[count++] = task->inputs[task->request->input_count - 1];
    }
    memcpy(inputs + count, task->inputs, (size_t)own * sizeof *inputs);
    cm_graph_proto *body = write_subgraph(
        builder, "step", &(struct subgraph){control->graphs[0], own, task->inputs + own, is_loop});
    const char *result = cm_emit(builder, task->op_type, inputs);
    attach(builder, "body", body);
    if (!is_loop) cm_emit_integer(builder, "num_scan_inputs", control->sequence_count);
    return result;
}

/* ---- Users' ops ---- */

static void write_list(cm_builder *builder, const cm_setting *setting) {
    bool floats = setting->kind == CM_SETTING_FLOAT;
    cm_attribute_proto *list = cm_emit_attribute(
        builder, setting->name, floats ? CM_ATTRIBUTE_TYPE(FLOATS) : CM_ATTRIBUTE_TYPE(STRINGS));
    void *items =
        cm_arena_allocate(builder->arena, (setting->count + 1) * sizeof(ProtobufCBinaryData));
    if (!cm_builder_check(builder, list && items)) return;
    if (floats)
        list->floats = items;
    else
        list->strings = items;
    for (size_t i = 0; floats && i < setting->count; i++)
        list->floats[list->n_floats++] = (float)((const double *)setting->values)[i];
    for (size_t i = 0; !floats && i < setting->count; i++) {
        char *text = ((char *const *)setting->values)[i];
        list->strings[list->n_strings++] = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
    }
}

static void write_setting(cm_builder *builder, const cm_setting *setting) {
    if (setting->kind == CM_SETTING_INT && setting->is_list)
        cm_emit_integers(builder, setting->name, setting->values, (int)setting->count);
    else if (setting->is_list)
        write_list(builder, setting);
    else if (setting->kind == CM_SETTING_INT)
        cm_emit_integer(builder, setting->name, *(const int64_t *)setting->values);
    else if (setting->kind == CM_SETTING_FLOAT)
        cm_emit_float(builder, setting->name, *(const double *)setting->values);
    else
        cm_emit_text(builder, setting->name, *(const char *const *)setting->values);
}

static const char *write_custom(cm_builder *builder, const cm_export_task *task) {
    const cm_custom_op *op = cm_control_of(task->request->op)->custom;
    const char *result = cm_emit(builder, op->name, task->inputs);
    cm_emit_domain(builder, op->options.domain, op->options.version);
    for (const cm_setting *setting = op->options.settings; setting->name; setting++)
        write_setting(builder, setting);
    return result;
}

const cm_export_row *cm_find_control_row(const cm_op *op) {
    static const cm_export_row rows[] = {
        [CM_CONTROL_COND] = {NULL, "If", UINT32_MAX, write_cond},
        [CM_CONTROL_SCAN] = {NULL, "Scan", UINT32_MAX, write_loop},
        [CM_CONTROL_LOOP] = {NULL, "Loop", UINT32_MAX, write_loop},
        [CM_CONTROL_CUSTOM] = {NULL, "", UINT32_MAX, write_custom},
    };
    const cm_custom_op *custom = cm_control_of(op)->custom;
    return custom && !custom->options.domain ? NULL : &rows[op->variant];
}
