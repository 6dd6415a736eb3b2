/* Finding a file's layers, blocks and running statistics among its nodes. */
#include "base/folder.h"
#include "onnx/import/module.h"

#include <stdlib.h>

static bool is_a(const cm_node_proto *node, const char *op_type) {
    return !strcmp(node->op_type, op_type) &&
           !strcmp(cm_domain_name(node->domain), cm_domain_name(""));
}

size_t cm_initializer_behind(const cm_program *program, const char *name, bool *transposed) {
    const cm_model *model = program->model;
    const cm_graph_proto *graph = model->proto->graph;
    size_t place = cm_place_of(program, name);
    while (place != SIZE_MAX && place >= graph->n_initializer + model->input_count) {
        size_t maker = program->uses[place].maker;
        const cm_node_proto *node = graph->node[maker];
        if (transposed && is_a(node, "Transpose")) {
            const cm_attribute_proto *order = cm_attribute(&(cm_onnx_node){node}, "perm");
            *transposed ^= !order || (order->n_ints && order->ints[0]);
        } else if (!model->unpacks[maker] && !is_a(node, "Identity")) {
            return SIZE_MAX;
        }
        place = cm_place_of(program, node->input[0]);
    }
    return place < graph->n_initializer ? place : SIZE_MAX;
}

/* NULL unless the value is a parameter. */
static const char *parameter_behind(const cm_program *program, const char *name, bool *transposed) {
    const cm_model *model = program->model;
    size_t place = cm_initializer_behind(program, name, transposed);
    bool is_parameter = place != SIZE_MAX && model->initializers[place].role == CM_ROLE_PARAMETER;
    return is_parameter ? model->values.list.items[place].name : NULL;
}

/* ---- Modules' paths ----
 * PyTorch's newer exporter numbers its nodes and transposed weights, and says where each node came
 * from in its metadata: "namespace" is ": Net/fc: Linear/linear: aten.linear.default". */

enum { METADATA_FIELD = 9 }; /* the schema leaves it unparsed, since it is most of a graph */

/* The path of the innermost module, which is the last part but one. */
static const char *innermost(const char *scopes) {
    const char *start = strrchr(scopes, '/');
    if (!start) return "";
    while (start > scopes && start[-1] != '/') start--;
    return cm_format("%.*s", (int)strcspn(start, ":/"), start);
}

/* "" if the node does not say, and on failure. */
static const char *module_of(const cm_node_proto *node) {
    const char *path = NULL;
    for (unsigned i = 0; !path && i < node->base.n_unknown_fields; i++) {
        const ProtobufCMessageUnknownField *field = &node->base.unknown_fields[i];
        if (field->tag != METADATA_FIELD ||
            field->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            continue;
        size_t prefix = 0;
        while (prefix < field->len && field->data[prefix++] & 0x80) continue;
        cm_entry_proto *entry = cm_onnx__string_string_entry_proto__unpack(
            NULL, field->len - prefix, field->data + prefix);
        if (entry && !strcmp(entry->key, "namespace")) path = innermost(entry->value);
        cm_onnx__string_string_entry_proto__free_unpacked(entry, NULL);
    }
    return path ? path : "";
}

/* ---- Linear layers ---- */

const cm_product *cm_imported_products(const cm_module *module) {
    const cm_program *program = cm_imported_of(module)->program;
    const cm_graph_proto *graph = program->model->proto->graph;
    cm_product *list = cm_temporary(2 * graph->n_node + 1, sizeof *list), *end = list;
    for (size_t n = 0; list && n < graph->n_node; n++) {
        const cm_node_proto *node = graph->node[n];
        if (!program->rows[n] || !(is_a(node, "MatMul") || is_a(node, "Gemm"))) continue;
        for (int side = 0; side < 2; side++) {
            bool flipped =
                cm_integer_attribute(&(cm_onnx_node){node}, side ? "transB" : "transA", 0);
            const char *weight = parameter_behind(program, node->input[side], &flipped);
            if (weight) *end++ = (cm_product){weight, node->name, module_of(node), flipped != side};
        }
    }
    return list;
}

/* ---- Blocks ---- */

/* The start of the name that the namer takes, or NULL. */
static const char *label_in(const char *prefix, const char *name, char separator,
                            cm_block_namer *namer, void *context) {
    char *path = name && *name ? cm_format("%s%s", prefix, name) : NULL;
    size_t length = path ? namer(context, path, separator) : 0;
    if (length <= strlen(prefix)) return NULL;
    path[length] = '\0';
    return path;
}

/* Exporters put the nodes that only rename or expand weights first, far from their layers. */
static const char *label_of(const cm_program *program, size_t index, const char *prefix,
                            cm_block_namer *namer, void *context) {
    const cm_node_proto *node = program->model->proto->graph->node[index];
    size_t place = program->rows[index] ? cm_place_of(program, node->output[0]) : SIZE_MAX;
    if (place == SIZE_MAX || program->uses[place].constant_depth) return NULL;
    const char *label = label_in(prefix, node->name, '/', namer, context);
    if (!label) label = label_in(prefix, module_of(node), '.', namer, context);
    for (size_t i = 0; !label && i < node->n_input; i++)
        label = label_in(prefix, parameter_behind(program, node->input[i], &(bool){false}), '.',
                         namer, context);
    return label;
}

cm_status cm_imported_choose_blocks(cm_module *module, const char *prefix, cm_block_namer *namer,
                                    void *context, bool applies) {
    cm_imported *imported = cm_imported_of(module);
    size_t count = imported->program->model->proto->graph->n_node, first = 0;
    size_t *ends = cm_allocate(count + 1, sizeof *ends);
    const char *current = NULL;
    for (size_t n = 0; ends && n < count; n++) {
        const char *label = label_of(imported->program, n, prefix, namer, context);
        if (!label) continue;
        if (!current || strcmp(label, current) != 0) first = n;
        current = label;
        ends[first] = n + 1;
    }
    cm_status status = cm_scope_status();
    if (applies && !status) {
        size_t *old = imported->block_ends;
        imported->block_ends = ends;
        imported->choices++;
        ends = old;
    }
    free(ends);
    return status;
}

/* ---- Running statistics ---- */

static bool is_statistic(const cm_node_proto *node, size_t input) {
    return is_a(node, "BatchNormalization") && input >= 3;
}

enum { AS_STATISTIC = 1, AS_OTHER = 2 };

cm_status cm_check_statistics(const cm_program *program) {
    const cm_model *model = program->model;
    const cm_graph_proto *graph = model->proto->graph;
    char *uses = cm_temporary(graph->n_initializer, 1);
    if (!uses) return CM_ERROR_MEMORY;
    for (size_t n = 0; n < graph->n_node; n++) {
        const cm_node_proto *node = graph->node[n];
        if (!program->rows[n] || model->unpacks[n] || is_a(node, "Identity")) continue;
        for (size_t i = 0; i < node->n_input; i++) {
            size_t place = cm_initializer_behind(program, node->input[i], NULL);
            bool is_member =
                place != SIZE_MAX && model->initializers[place].role != CM_ROLE_CONSTANT;
            if (is_member) uses[place] |= is_statistic(node, i) ? AS_STATISTIC : AS_OTHER;
            if (is_member ? uses[place] != (AS_STATISTIC | AS_OTHER) : !is_statistic(node, i))
                continue;
            cm_fail(CM_ERROR_UNSUPPORTED, "training cannot update the running statistic '%s': %s",
                    node->input[i],
                    is_member ? "it is used as something else too" : "it is not an initializer");
            return cm_explain_node(program, n);
        }
    }
    return CM_OK;
}
