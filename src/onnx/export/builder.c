#include "onnx/export/builder.h"

#include "onnx/export/rows.h"
#include "onnx/export/sizes.h"
#include "onnx/tensor.h"
#include "trace/apply.h"

#include <inttypes.h>
#include <stdlib.h>

enum { HASHED_BYTES = 256 };

void cm_builder_free(cm_builder *builder) {
    free(builder->nodes.items);
    free(builder->initializers.items);
    free(builder->inputs.items);
    free(builder->outputs.items);
    free(builder->inner_values.items);
    cm_names_free(&builder->names);
    cm_names_free(&builder->domains);
    cm_map_free(&builder->constants);
    cm_map_free(&builder->sizes);
    cm_map_free(&builder->lists);
}

/* NULL once anything has failed. */
static void *allocate(cm_builder *builder, size_t bytes) {
    void *memory = builder->failed ? NULL : cm_arena_allocate(builder->arena, bytes);
    cm_builder_check(builder, memory);
    return memory;
}

static void *duplicate(cm_builder *builder, const void *source, size_t bytes) {
    void *copy = allocate(builder, bytes);
    return copy ? memcpy(copy, source, bytes) : NULL;
}

/* ---- Names and types ---- */

const char *cm_fresh_name(cm_builder *builder, const char *wanted) {
    const char *name = wanted;
    ptrdiff_t taken = cm_names_find(&builder->names, wanted);
    while (name && cm_names_find(&builder->names, name) >= 0)
        name = cm_arena_format(builder->arena, "%s_%" PRId64, wanted,
                               ++builder->names.list.items[taken].value);
    return cm_builder_check(builder, name && cm_names_enter(&builder->names, name)) ? name : "";
}

const char *cm_local_name(cm_builder *builder, const char *stem) {
    const char *name =
        *builder->path ? cm_arena_format(builder->arena, "%s/%s", builder->path, stem) : stem;
    return cm_builder_check(builder, name) ? cm_fresh_name(builder, name) : "";
}

static void write_dim(cm_builder *builder, cm_dim dim, cm_dim_proto *proto) {
    cm_onnx__tensor_shape_proto__dimension__init(proto);
    proto->has_dim_value = !dim.expression;
    proto->dim_value = dim.size;
    if (!dim.expression) return;
    cm_text text = cm_dim_text(dim);
    /* Two formulas that were cut short could read alike, so such an axis goes without a name. */
    if (dim.expression->kind == CM_DIM_NAMED)
        proto->dim_param = (char *)dim.expression->name;
    else if (text.length + 1 < sizeof text.chars)
        proto->dim_param = duplicate(builder, text.chars, text.length + 1);
}

void cm_declare(cm_builder *builder, cm_message_list *list, const char *name, const cm_type *type) {
    struct {
        cm_value_proto value;
        cm_type_proto type;
        cm_tensor_type_proto tensor;
        cm_shape_proto shape;
        cm_dim_proto dims[CM_MAX_RANK], *dim_list[CM_MAX_RANK];
    } *parts = allocate(builder, sizeof *parts);
    if (!parts) return;
    cm_onnx__value_info_proto__init(&parts->value);
    cm_onnx__type_proto__init(&parts->type);
    cm_onnx__type_proto__tensor__init(&parts->tensor);
    cm_onnx__tensor_shape_proto__init(&parts->shape);
    parts->value.name = (char *)name;
    parts->value.type = &parts->type;
    parts->type.tensor_type = &parts->tensor;
    parts->tensor.has_elem_type = true;
    parts->tensor.elem_type = (int32_t)type->dtype;
    parts->tensor.shape = &parts->shape;
    parts->shape.n_dim = (size_t)type->shape.rank;
    parts->shape.dim = parts->dim_list;
    for (int axis = 0; axis < type->shape.rank; axis++) {
        parts->dim_list[axis] = &parts->dims[axis];
        write_dim(builder, type->shape.dims[axis], &parts->dims[axis]);
    }
    cm_builder_check(builder, cm_push(list, &parts->value));
    cm_note_sizes(builder, name, &type->shape);
}

/* ---- Nodes ---- */

/* A list of pointers with one more. It is moved when its length is zero or a power of two. */
static void *append(cm_builder *builder, void *list, size_t *count, const void *item) {
    size_t length = *count;
    const void **items =
        length & (length - 1) ? list : allocate(builder, CM_MAX(2 * length, 1) * sizeof item);
    if (!items) return list;
    if (length && items != list) memcpy(items, list, length * sizeof item);
    items[(*count)++] = item;
    return items;
}

static cm_node_proto *last_node(cm_builder *builder) {
    return builder->nodes.items[builder->nodes.count - 1];
}

static const char *add_output(cm_builder *builder, cm_result *result) {
    if (builder->failed) return result->name = "";
    cm_node_proto *node = last_node(builder);
    if (result->name) {
        cm_note_sizes(builder, result->name, &result->type->shape);
    } else {
        result->name = node->n_output ? cm_fresh_name(builder, node->name) : node->name;
        cm_declare(builder, &builder->inner_values, result->name, result->type);
    }
    node->output = append(builder, node->output, &node->n_output, result->name);
    return result->name;
}

static const char *add_node(cm_builder *builder, const char *op_type, const char *const inputs[],
                            cm_result results[], int count) {
    cm_node_proto node = CM_ONNX__NODE_PROTO__INIT;
    while (inputs[node.n_input]) node.n_input++;
    node.name = (char *)cm_local_name(builder, op_type);
    node.op_type = (char *)op_type;
    node.input = duplicate(builder, inputs, node.n_input * sizeof *inputs);
    cm_node_proto *kept = duplicate(builder, &node, sizeof node);
    cm_builder_check(builder, kept && cm_push(&builder->nodes, kept));
    for (int i = 0; i < count; i++) add_output(builder, &results[i]);
    return results[0].name;
}

void cm_expect_results(cm_builder *builder, cm_result results[], int count) {
    builder->results = results;
    builder->result_count = count;
    builder->type = results[0].type;
}

const char *cm_emit(cm_builder *builder, const char *op_type, const char *const inputs[]) {
    return add_node(builder, op_type, inputs, builder->results, builder->result_count);
}

const char *cm_emit_result(cm_builder *builder, int index, const char *op_type,
                           const char *const inputs[]) {
    return add_node(builder, op_type, inputs, &builder->results[index], 1);
}

const char *cm_emit_step(cm_builder *builder, const char *op_type, const char *const inputs[],
                         cm_type type) {
    return add_node(builder, op_type, inputs, &(cm_result){&type}, 1);
}

const char *cm_emit_second_output(cm_builder *builder, cm_type type) {
    return add_output(builder, &(cm_result){&type});
}

cm_attribute_proto *cm_emit_attribute(cm_builder *builder, const char *name,
                                      cm_attribute_type type) {
    cm_attribute_proto *attribute = allocate(builder, sizeof *attribute);
    if (!attribute) return NULL;
    cm_onnx__attribute_proto__init(attribute);
    attribute->name = (char *)name;
    attribute->has_type = true;
    attribute->type = type;
    cm_node_proto *node = last_node(builder);
    node->attribute = append(builder, node->attribute, &node->n_attribute, attribute);
    return attribute;
}

void cm_emit_integer(cm_builder *builder, const char *name, int64_t value) {
    cm_attribute_proto *attribute = cm_emit_attribute(builder, name, CM_ATTRIBUTE_TYPE(INT));
    if (!attribute) return;
    attribute->has_i = true;
    attribute->i = value;
}

void cm_emit_integers(cm_builder *builder, const char *name, const int64_t values[], int count) {
    cm_attribute_proto *attribute = cm_emit_attribute(builder, name, CM_ATTRIBUTE_TYPE(INTS));
    if (!attribute) return;
    attribute->n_ints = (size_t)count;
    attribute->ints = duplicate(builder, values, (size_t)count * sizeof *values);
}

void cm_emit_float(cm_builder *builder, const char *name, double value) {
    cm_attribute_proto *attribute = cm_emit_attribute(builder, name, CM_ATTRIBUTE_TYPE(FLOAT));
    if (!attribute) return;
    attribute->has_f = true;
    attribute->f = (float)value;
}

void cm_emit_domain(cm_builder *builder, const char *domain, int version) {
    cm_tally *known = builder->failed ? NULL : cm_names_enter(&builder->domains, domain);
    if (known && known->value && known->value != version) {
        cm_fail(CM_ERROR_ARGUMENT, "ops of the domain '%s' have versions %d and %d", domain,
                (int)known->value, version);
        known = NULL;
    }
    if (!cm_builder_check(builder, known)) return;
    known->value = version;
    last_node(builder)->domain = (char *)domain;
}

void cm_emit_text(cm_builder *builder, const char *name, const char *text) {
    cm_attribute_proto *attribute = cm_emit_attribute(builder, name, CM_ATTRIBUTE_TYPE(STRING));
    if (!attribute) return;
    attribute->has_s = true;
    attribute->s = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}

/* ---- Initializers ---- */

static cm_encoded_tensor *add_initializer(cm_builder *builder, const char *name,
                                          const cm_tensor *on_host) {
    cm_encoded_tensor *encoded = allocate(builder, sizeof *encoded);
    if (!encoded || !cm_builder_check(builder, !cm_encode_tensor(on_host, name, encoded)))
        return NULL;
    cm_builder_check(builder, cm_push(&builder->initializers, &encoded->proto));
    return encoded;
}

void cm_emit_initializer(cm_builder *builder, const char *name, cm_tensor *x) {
    x = cm_on_host(x, "cm_export");
    if (cm_builder_check(builder, !cm_status_of(x))) add_initializer(builder, name, x);
}

static bool holds(const cm_tensor_proto *proto, const cm_tensor *x) {
    return proto->data_type == (int32_t)x->type.dtype && proto->n_dims == (size_t)x->layout.rank &&
           !memcmp(proto->dims, x->layout.sizes, proto->n_dims * sizeof *proto->dims) &&
           proto->raw_data.len == cm_layout_bytes(&x->layout) &&
           !memcmp(proto->raw_data.data, cm_elements(x), proto->raw_data.len);
}

const char *cm_emit_constant(cm_builder *builder, cm_tensor *x) {
    x = cm_on_host(x, "cm_export");
    if (!cm_builder_check(builder, !cm_status_of(x))) return "";
    size_t bytes = cm_layout_bytes(&x->layout);
    uint64_t key = cm_hash_bytes(bytes, cm_elements(x), CM_MIN(bytes, HASHED_BYTES));
    cm_encoded_tensor *known;
    while ((known = cm_map_get(&builder->constants, key))) {
        if (holds(&known->proto, x)) return known->proto.name;
        key = CM_MAX(key + 1, 1);
    }
    const char *name = cm_local_name(builder, "constant");
    known = add_initializer(builder, name, x);
    cm_builder_check(builder, known && cm_map_put(&builder->constants, key, known));
    return name;
}

const char *cm_emit_vector(cm_builder *builder, const int64_t values[], int count) {
    return cm_emit_constant(builder, cm_tensor_new(CM_I64, CM_SHAPE(count), values));
}

/* ---- Subgraphs ---- */

void cm_begin_subgraph(cm_builder *builder, cm_builder *outer) {
    *outer = *builder;
    builder->outer = outer;
    builder->nodes = builder->inputs = builder->outputs = builder->inner_values =
        (cm_message_list){0};
    builder->sizes = builder->lists = (cm_map){0};
}

/* Moves the list to the arena, and puts `outer` in its place. */
static void *finish_list(cm_builder *builder, cm_message_list *list, cm_message_list outer,
                         size_t *count) {
    void *items =
        list->count ? duplicate(builder, list->items, list->count * sizeof(void *)) : NULL;
    *count = list->count;
    free(list->items);
    *list = outer;
    return items;
}

cm_graph_proto *cm_end_subgraph(cm_builder *builder, const char *name) {
    const cm_builder *outer = builder->outer;
    cm_graph_proto graph = CM_ONNX__GRAPH_PROTO__INIT;
    graph.name = (char *)name;
    graph.node = finish_list(builder, &builder->nodes, outer->nodes, &graph.n_node);
    graph.input = finish_list(builder, &builder->inputs, outer->inputs, &graph.n_input);
    graph.output = finish_list(builder, &builder->outputs, outer->outputs, &graph.n_output);
    graph.value_info =
        finish_list(builder, &builder->inner_values, outer->inner_values, &graph.n_value_info);
    cm_map_free(&builder->sizes);
    cm_map_free(&builder->lists);
    builder->sizes = outer->sizes;
    builder->lists = outer->lists;
    builder->outer = outer->outer;
    builder->path = outer->path;
    cm_expect_results(builder, outer->results, outer->result_count);
    return duplicate(builder, &graph, sizeof graph);
}

/* ---- The model ---- */

cm_status cm_check_export_opset(int opset) {
    if (opset >= CM_OLDEST_EXPORT_OPSET && opset <= CM_NEWEST_OPSET) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "the opset must be from %d to %d, not %d",
                    CM_OLDEST_EXPORT_OPSET, CM_NEWEST_OPSET, opset);
}

int64_t cm_ir_version_for(int opset) {
    static const int last_opsets[] = {
        [7] = 14, [8] = 18, [9] = 20, [10] = 22, [11] = 23, [12] = 24, [13] = CM_NEWEST_OPSET};
    int version = 7;
    while (last_opsets[version] < opset) version++;
    return version;
}

static void add_opset(cm_builder *builder, cm_model_proto *model, const char *domain,
                      int64_t version) {
    cm_opset_proto opset = CM_ONNX__OPERATOR_SET_ID_PROTO__INIT;
    if (domain) opset.domain = (char *)domain;
    opset.has_version = true;
    opset.version = version;
    model->opset_import = append(builder, model->opset_import, &model->n_opset_import,
                                 duplicate(builder, &opset, sizeof opset));
}

#define SET_LIST(field, list) (graph.n_##field = (list).count, graph.field = (void *)(list).items)

cm_model_proto *cm_builder_model(cm_builder *builder, const char *graph_name) {
    cm_graph_proto graph = CM_ONNX__GRAPH_PROTO__INIT;
    graph.name = (char *)graph_name;
    SET_LIST(node, builder->nodes);
    SET_LIST(initializer, builder->initializers);
    SET_LIST(input, builder->inputs);
    SET_LIST(output, builder->outputs);
    SET_LIST(value_info, builder->inner_values);

    cm_model_proto model = CM_ONNX__MODEL_PROTO__INIT;
    add_opset(builder, &model, NULL, builder->opset);
    for (size_t i = 0; i < builder->domains.list.count; i++)
        add_opset(builder, &model, builder->domains.list.items[i].name,
                  builder->domains.list.items[i].value);
    model.has_ir_version = true;
    model.ir_version = cm_ir_version_for(builder->opset);
    model.graph = duplicate(builder, &graph, sizeof graph);
    return duplicate(builder, &model, sizeof model);
}
