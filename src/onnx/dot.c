/* A model's graph in Graphviz's language. Every id is a number, and names appear only as labels. */

#include "onnx/model.h"
#include "onnx/tensor.h"

#include <inttypes.h>
#include <stdlib.h>

/* Graphviz refuses very long strings, and could not show them. */
enum { MOST_NAME_BYTES = 200 };

struct drawing {
    CM_VECTOR(char) text;
    bool failed;
    int shapes;
};

/* The values of one graph. A number in `sources` is the id of the shape that gives the value. */
struct level {
    const struct level *outer;
    const cm_graph_proto *graph;
    cm_names sources, weights, types; /* the last two give places in the graph's lists */
};

static void put(struct drawing *drawing, const char *text) {
    drawing->failed |= !text;
    for (; !drawing->failed && *text; text++) drawing->failed = !cm_push(&drawing->text, *text);
}

static void put_number(struct drawing *drawing, const char *before, int64_t number,
                       const char *after) {
    cm_text text = {0};
    cm_append(&text, "%s%" PRId64 "%s", before, number, after);
    put(drawing, text.chars);
}

static void put_name(struct drawing *drawing, const char *name) {
    char shown[MOST_NAME_BYTES + 1];
    bool is_cut = cm_make_printable(shown, sizeof shown, name) >= sizeof shown;
    for (const char *at = shown; *at; at++) {
        if (*at == '"' || *at == '\\') put(drawing, "\\");
        put(drawing, *at == '&' ? "&amp;" : (char[]){*at, '\0'});
    }
    if (is_cut) put(drawing, "...");
}

static void put_dtype(struct drawing *drawing, int64_t number) {
    cm_dtype dtype = cm_dtype_from_onnx(number);
    put(drawing, dtype ? cm_dtype_name(dtype) : "?");
}

/* Returns what the innermost holds. */
static const cm_type_proto *put_containers(struct drawing *drawing, const cm_type_proto *type) {
    if (type && type->map_type) {
        put(drawing, "map from ");
        put_dtype(drawing, type->map_type->key_type);
        put(drawing, " to ");
        return put_containers(drawing, type->map_type->value_type);
    }
    if (!type || (!type->sequence_type && !type->optional_type)) return type;
    put(drawing, type->sequence_type ? "sequence of " : "optional ");
    return put_containers(drawing, type->sequence_type ? type->sequence_type->elem_type
                                                       : type->optional_type->elem_type);
}

static void put_type(struct drawing *drawing, const cm_value_proto *value) {
    const cm_type_proto *held = put_containers(drawing, value->type);
    const cm_tensor_type_proto *type = held ? held->tensor_type : NULL;
    if (!type) return;
    put_dtype(drawing, type->elem_type);
    if (!type->shape) return;
    put(drawing, " [");
    for (size_t axis = 0; axis < type->shape->n_dim; axis++) {
        const cm_dim_proto *dim = type->shape->dim[axis];
        put(drawing, axis ? ", " : "");
        if (dim->has_dim_value)
            put_number(drawing, "", dim->dim_value, "");
        else
            put_name(drawing, *dim->dim_param ? dim->dim_param : "?");
    }
    put(drawing, "]");
}

static void enter(struct drawing *drawing, cm_names *names, const char *name, int64_t number) {
    cm_tally *entry = *name ? cm_names_enter(names, name) : &(cm_tally){0};
    if (entry) entry->value = number;
    drawing->failed |= !entry;
}

/* -1 if it has none. */
static int64_t number_of(const cm_names *names, const char *name) {
    return cm_names_number(names, name, -1);
}

/* The innermost level that defines the name, or NULL. */
static const struct level *owner_of(const struct level *level, const char *name) {
    while (level && number_of(&level->sources, name) < 0 && number_of(&level->weights, name) < 0)
        level = level->outer;
    return level;
}

static void draw_edge(struct drawing *drawing, const struct level *level, const char *name,
                      int to) {
    level = owner_of(level, name);
    int64_t from = level ? number_of(&level->sources, name) : -1;
    if (from < 0) return;
    put_number(drawing, "  ", from, " -> ");
    put_number(drawing, "", to, " [label=\" ");
    int64_t declared = number_of(&level->types, name);
    if (declared >= 0) put_type(drawing, level->graph->value_info[declared]);
    put(drawing, "\"];\n");
}

/* An initializer is a line in the label of what reads it. */
static void put_weight(struct drawing *drawing, const struct level *level, const char *name) {
    level = owner_of(level, name);
    int64_t place = level ? number_of(&level->weights, name) : -1;
    if (place < 0) return;
    const cm_tensor_proto *tensor = level->graph->initializer[place];
    put(drawing, "\\n");
    put_name(drawing, name);
    put(drawing, ": ");
    put_dtype(drawing, tensor->data_type);
    put(drawing, " [");
    for (size_t axis = 0; axis < tensor->n_dims; axis++)
        put_number(drawing, axis ? ", " : "", tensor->dims[axis], "");
    put(drawing, "]");
}

static int draw_port(struct drawing *drawing, const cm_value_proto *value) {
    put_number(drawing, "  ", drawing->shapes,
               " [style=\"rounded,filled\", fillcolor=gray90, label=\"");
    put_name(drawing, value->name);
    put(drawing, "\\n");
    put_type(drawing, value);
    put(drawing, "\"];\n");
    return drawing->shapes++;
}

static int draw_graph(struct drawing *drawing, const cm_model *model, const struct level *outer);

static void draw_node(struct drawing *drawing, const cm_model *model, struct level *level,
                      const cm_node_proto *node) {
    int id = drawing->shapes++;
    size_t input_count = node->n_input;
    for (size_t a = 0; a < node->n_attribute; a++) {
        const cm_graph_proto *graph = node->attribute[a]->g;
        const cm_model *inner = graph ? cm_map_get(&model->subgraphs, (uintptr_t)graph) : NULL;
        if (!inner) continue;
        input_count -= inner->capture_count;
        put_number(drawing, "  subgraph cluster_", drawing->shapes++, " {\n  label=\"");
        put_name(drawing, node->attribute[a]->name);
        put(drawing, "\";\n");
        int first = draw_graph(drawing, inner, level);
        put(drawing, "  }\n");
        for (size_t i = 0; i < graph->n_output; i++) {
            put_number(drawing, "  ", first + (int64_t)i, " -> ");
            put_number(drawing, "", id, " [style=dashed];\n");
        }
    }
    put_number(drawing, "  ", id, " [label=\"");
    put_name(drawing, node->domain);
    put(drawing, *node->domain ? "." : "");
    put_name(drawing, node->op_type);
    put(drawing, *node->name ? "\\n" : "");
    put_name(drawing, node->name);
    for (size_t i = 0; i < input_count; i++) put_weight(drawing, level, node->input[i]);
    put(drawing, "\"];\n");
    for (size_t i = 0; i < input_count; i++) draw_edge(drawing, level, node->input[i], id);
    for (size_t i = 0; i < node->n_output; i++)
        enter(drawing, &level->sources, node->output[i], id);
}

/* Returns the id of its first output, which the others follow. */
static int draw_graph(struct drawing *drawing, const cm_model *model, const struct level *outer) {
    const cm_graph_proto *graph = model->proto->graph;
    struct level level = {outer, graph};
    for (size_t i = 0; i < graph->n_initializer; i++)
        enter(drawing, &level.weights, graph->initializer[i]->name, (int64_t)i);
    for (size_t i = 0; i < graph->n_value_info; i++)
        enter(drawing, &level.types, graph->value_info[i]->name, (int64_t)i);
    for (size_t i = 0; i < graph->n_input - model->capture_count; i++)
        if (number_of(&level.weights, graph->input[i]->name) < 0)
            enter(drawing, &level.sources, graph->input[i]->name,
                  draw_port(drawing, graph->input[i]));
    for (size_t n = 0; n < graph->n_node; n++) draw_node(drawing, model, &level, graph->node[n]);
    int first = drawing->shapes;
    for (size_t i = 0; i < graph->n_output; i++)
        draw_edge(drawing, &level, graph->output[i]->name, draw_port(drawing, graph->output[i]));
    cm_names_free(&level.sources);
    cm_names_free(&level.weights);
    cm_names_free(&level.types);
    return first;
}

const char *cm_model_dot(const cm_model *model) {
    if (cm_check_model(model, __func__)) return NULL;
    struct drawing drawing = {0};
    put(&drawing, "digraph model {\n  graph [fontname=Helvetica];\n"
                  "  node [shape=box, fontname=Helvetica, fontsize=11];\n"
                  "  edge [fontname=Helvetica, fontsize=9];\n");
    draw_graph(&drawing, model, NULL);
    put(&drawing, "}\n");
    char *text = drawing.failed ? NULL : cm_temporary(drawing.text.count + 1, 1);
    if (text) memcpy(text, drawing.text.items, drawing.text.count);
    free(drawing.text.items);
    return text;
}
