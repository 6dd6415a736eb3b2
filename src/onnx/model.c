#include "onnx/model.h"

#include "io/foreign.h"
#include "onnx/bounds.h"
#include "onnx/captures.h"
#include "onnx/external.h"
#include "onnx/import/operators.h"
#include "onnx/import/stored.h"
#include "onnx/outline.h"
#include "onnx/sparse.h"
#include "onnx/tensor.h"
#include "onnx/wire.h"

#include <stdlib.h>

static void destroy_model(void *object) {
    cm_model *model = object;
    if (model->original) {
        cm_release(model->original);
        return;
    }
    for (size_t i = 0; model->initializers && i < model->proto->graph->n_initializer; i++)
        cm_release(model->initializers[i].value);
    free(model->initializers);
    free(model->unpacks);
    cm_names_free(&model->values);
    cm_map_each(&model->subgraphs, cm_release);
    cm_map_free(&model->subgraphs);
    cm_release(model->unread_data);
    cm_release(model->whole);
    cm_release(model->arena);
}

static const cm_class model_class = {"model", destroy_model};

cm_status cm_check_model(const cm_model *model, const char *function) {
    return cm_check(model, &model_class, function);
}

/* ---- Opsets and operators ---- */

static const char default_domain[] = "ai.onnx";

const char *cm_domain_name(const char *domain) {
    return *domain ? domain : default_domain;
}

int64_t cm_model_opset(const cm_model *model, const char *domain) {
    int64_t version = 0;
    for (const cm_tally *opset = model->info.opsets; opset->name; opset++)
        if (!strcmp(opset->name, cm_domain_name(domain))) version = CM_MAX(version, opset->value);
    return version;
}

int64_t cm_node_opset(const cm_model *model, const cm_node_proto *node) {
    return node->own_opset && !node->has_own_opset ? node->own_opset
                                                   : cm_model_opset(model, node->domain);
}

const char *cm_node_label(const cm_node_proto *node) {
    return *node->name || !node->n_output ? node->name : node->output[0];
}

const char *cm_operator_name(cm_arena *arena, const cm_node_proto *node) {
    if (!strcmp(cm_domain_name(node->domain), default_domain)) return node->op_type;
    return cm_arena_format(arena, "%s.%s", node->domain, node->op_type);
}

/* Room for `count` items and the zeroed one that ends them. */
static void *new_list(cm_model *model, size_t count, size_t size) {
    void *list = cm_arena_allocate(model->arena, (count + 1) * size);
    return list ? memset(list, 0, (count + 1) * size) : NULL;
}

static cm_status list_opsets(cm_model *model) {
    const cm_model_proto *proto = model->proto;
    cm_tally *opsets = new_list(model, proto->n_opset_import + 1, sizeof *opsets);
    if (!opsets) return CM_ERROR_MEMORY;
    /* Before version 3 a file had no such list. */
    if (proto->ir_version < 3) opsets[0] = (cm_tally){default_domain, 1};
    for (size_t i = 0; i < proto->n_opset_import; i++)
        opsets[i] = (cm_tally){cm_domain_name(proto->opset_import[i]->domain),
                               proto->opset_import[i]->version};
    model->info.opsets = opsets;
    model->opset = cm_model_opset(model, default_domain);
    return CM_OK;
}

/* The recursion is as deep as the file's nesting, which reading it has bounded. */
static cm_status count_operators(cm_model *model, const cm_graph_proto *graph, cm_names *counts) {
    for (size_t n = 0; graph && n < graph->n_node; n++) {
        const cm_node_proto *node = graph->node[n];
        const char *name = cm_operator_name(model->arena, node);
        cm_tally *count = name ? cm_names_enter(counts, name) : NULL;
        if (!count) return CM_ERROR_MEMORY;
        count->value++;
        for (size_t a = 0; a < node->n_attribute; a++) {
            CM_TRY(count_operators(model, node->attribute[a]->g, counts));
            for (size_t g = 0; g < node->attribute[a]->n_graphs; g++)
                CM_TRY(count_operators(model, node->attribute[a]->graphs[g], counts));
        }
    }
    return CM_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const cm_tally *)a)->name, ((const cm_tally *)b)->name);
}

static cm_status list_operators(cm_model *model) {
    cm_names counts = {0};
    cm_tally *list = count_operators(model, model->proto->graph, &counts)
                         ? NULL
                         : new_list(model, counts.list.count, sizeof *list);
    if (list && counts.list.count) {
        memcpy(list, counts.list.items, counts.list.count * sizeof *list);
        qsort(list, counts.list.count, sizeof *list, by_name);
    }
    cm_names_free(&counts);
    model->info.operators = list;
    return list ? CM_OK : CM_ERROR_MEMORY;
}

/* Without the empty ones, which stand for what is absent. NULL on failure. */
static const char **list_names(cm_model *model, char *const names[], size_t count) {
    const char **list = new_list(model, count, sizeof *list), **next = list;
    for (size_t i = 0; list && i < count; i++)
        if (*names[i]) *next++ = names[i];
    return list;
}

static cm_status list_nodes(cm_model *model) {
    const cm_graph_proto *graph = model->proto->graph;
    cm_model_node *nodes = new_list(model, graph->n_node, sizeof *nodes);
    for (size_t n = 0; nodes && n < graph->n_node; n++) {
        const cm_node_proto *node = graph->node[n];
        nodes[n] = (cm_model_node){cm_node_label(node), cm_operator_name(model->arena, node),
                                   list_names(model, node->input, node->n_input),
                                   list_names(model, node->output, node->n_output)};
        if (!nodes[n].op || !nodes[n].inputs || !nodes[n].outputs) return CM_ERROR_MEMORY;
    }
    model->info.nodes = nodes;
    return nodes ? CM_OK : CM_ERROR_MEMORY;
}

/* ---- Values ---- */

static cm_status define(cm_model *model, const char *name) {
    if (!*name) return cm_raise(CM_ERROR_FORMAT, "an input or an initializer has no name");
    if (cm_names_find(&model->values, name) >= 0)
        return cm_raise(CM_ERROR_FORMAT, "two values are named '%s'", name);
    return cm_names_enter(&model->values, name) ? CM_OK : CM_ERROR_MEMORY;
}

/* Lists the port's containers, and leaves in `*type` what the innermost holds. */
static cm_status read_containers(cm_model *model, const cm_type_proto **type, cm_port *port) {
    for (const cm_container **link = &port->container; *type;) {
        const cm_type_proto *outer = *type;
        if (!outer->sequence_type && !outer->optional_type && !outer->map_type) break;
        cm_container *container = new_list(model, 0, sizeof *container);
        if (!container) return CM_ERROR_MEMORY;
        if (outer->map_type) {
            *container =
                (cm_container){CM_VALUE_MAP, cm_dtype_from_onnx(outer->map_type->key_type)};
            *type = outer->map_type->value_type;
        } else {
            container->kind = outer->sequence_type ? CM_VALUE_SEQUENCE : CM_VALUE_OPTIONAL;
            *type = outer->sequence_type ? outer->sequence_type->elem_type
                                         : outer->optional_type->elem_type;
        }
        *link = container;
        link = &container->inner;
    }
    return CM_OK;
}

/* An axis with neither a size nor a name is called after its port, as in "image:0". */
static cm_status read_port(cm_model *model, const cm_value_proto *value, cm_port *port) {
    const cm_type_proto *held = value->type;
    *port = (cm_port){value->name, CM_NO_DTYPE, {-1}};
    CM_TRY(read_containers(model, &held, port));
    const cm_tensor_type_proto *type = held ? held->tensor_type : NULL;
    if (type) port->dtype = cm_dtype_from_onnx(type->elem_type);
    if (!type || !type->shape || type->shape->n_dim > CM_MAX_RANK) return CM_OK;
    port->shape.rank = (int)type->shape->n_dim;
    for (int axis = 0; axis < port->shape.rank; axis++) {
        const cm_dim_proto *dim = type->shape->dim[axis];
        if (dim->has_dim_value && dim->dim_value >= 0) {
            port->shape.dims[axis] = cm_fixed(dim->dim_value);
            continue;
        }
        const char *name = *dim->dim_param
                               ? dim->dim_param
                               : cm_arena_format(model->arena, "%s:%d", port->name, axis);
        if (!name) return CM_ERROR_MEMORY;
        port->shape.dims[axis] = cm_dim_named(name);
    }
    return CM_OK;
}

static cm_status list_values(cm_model *model) {
    const cm_graph_proto *graph = model->proto->graph;
    cm_port *inputs = new_list(model, graph->n_input, sizeof *inputs);
    cm_port *outputs = new_list(model, graph->n_output, sizeof *outputs);
    cm_port *overridable =
        new_list(model, graph->n_initializer ? graph->n_input - model->capture_count : 0,
                 sizeof *overridable);
    if (!inputs || !outputs || !overridable) return CM_ERROR_MEMORY;
    model->info.initializers = overridable;
    model->info.inputs = inputs;
    model->info.outputs = outputs;
    for (size_t i = 0; i < graph->n_initializer; i++)
        CM_TRY(define(model, graph->initializer[i]->name));
    for (size_t i = 0; i < graph->n_input; i++) {
        ptrdiff_t place = cm_names_find(&model->values, graph->input[i]->name);
        if (place >= 0 && (size_t)place < graph->n_initializer) {
            CM_TRY(read_port(model, graph->input[i], overridable++));
            continue;
        }
        CM_TRY(define(model, graph->input[i]->name));
        CM_TRY(read_port(model, graph->input[i], &inputs[model->input_count++]));
    }
    for (size_t n = 0; n < graph->n_node; n++)
        for (size_t i = 0; i < graph->node[n]->n_output; i++)
            if (*graph->node[n]->output[i]) CM_TRY(define(model, graph->node[n]->output[i]));
    for (size_t i = 0; i < graph->n_output; i++)
        CM_TRY(read_port(model, graph->output[i], &outputs[i]));
    return CM_OK;
}

static int64_t *uses_of(cm_model *model, const char *name) {
    ptrdiff_t place = cm_names_find(&model->values, name);
    return place < 0 ? NULL : &model->values.list.items[place].value;
}

static void mark_sources(cm_model *model) {
    const cm_graph_proto *graph = model->proto->graph;
    for (size_t i = 0; i < model->input_count; i++)
        model->values.list.items[graph->n_initializer + i].value = CM_FROM_INPUTS;
    for (size_t n = 0; n < graph->n_node; n++) {
        const cm_node_proto *node = graph->node[n];
        const cm_operator *row = cm_find_operator(node, cm_node_opset(model, node));
        int64_t passed = 0;
        for (size_t i = 0; row && i < node->n_input; i++)
            if (uses_of(model, node->input[i]) && cm_input_kind_of(row, i) != CM_INPUT_LIKE)
                passed |= *uses_of(model, node->input[i]);
        for (size_t i = 0; i < node->n_output; i++)
            if (*node->output[i]) *uses_of(model, node->output[i]) = passed;
    }
}

/* From the last node back, since what a size is computed from is needed on the host as well. */
static void mark_uses(cm_model *model) {
    const cm_graph_proto *graph = model->proto->graph;
    for (size_t n = graph->n_node; n--;) {
        const cm_node_proto *node = graph->node[n];
        const cm_operator *row = cm_find_operator(node, cm_node_opset(model, node));
        int64_t passed = 0;
        for (size_t i = 0; i < node->n_output; i++)
            if (*node->output[i]) passed |= *uses_of(model, node->output[i]);
        /* The weights behind a size that depends on data are weights still. */
        if (passed & CM_FROM_INPUTS) passed &= CM_FEEDS_SIZE;
        /* Exporters put these two between a statistic and its node. */
        if (strcmp(node->op_type, "Identity") != 0 && strcmp(node->op_type, "Cast") != 0)
            passed &= CM_NEEDED_ON_HOST | CM_FEEDS_SIZE;
        for (size_t i = 0; row && i < node->n_input; i++) {
            int64_t *uses = uses_of(model, node->input[i]);
            cm_input_kind kind = cm_input_kind_of(row, i);
            if (!uses || kind == CM_INPUT_LIKE) continue;
            *uses |= kind == CM_INPUT_HOST        ? CM_NEEDED_ON_HOST | CM_FEEDS_SIZE
                     : kind == CM_INPUT_STATISTIC ? CM_STATISTIC
                                                  : passed;
        }
    }
}

/* ---- Initializers ---- */

static cm_status count_parameter(const cm_tensor_proto *proto, const cm_tensor *value,
                                 int64_t *total) {
    int64_t count = value ? cm_element_count(value) : 1;
    bool possible = true;
    for (size_t axis = 0; !value && axis < proto->n_dims; axis++)
        possible &=
            proto->dims[axis] >= 0 && !__builtin_mul_overflow(count, proto->dims[axis], &count);
    if (possible && !__builtin_add_overflow(*total, count, total)) return CM_OK;
    return cm_raise(CM_ERROR_FORMAT, "no tensor has the shape of the initializer '%s'",
                    proto->name);
}

/* A part shares the whole's, unless that has put it in small storage. NULL if it cannot be read. */
static cm_tensor *decode_initializer(const cm_model *model, const cm_tensor_proto *proto) {
    while (model->whole) {
        model = model->whole;
        size_t place = (size_t)cm_names_find(&model->values, proto->name);
        if (place >= model->proto->graph->n_initializer) break; /* it has been untied */
        cm_tensor *value = model->initializers[place].value;
        if (!value || !value->slot) return value;
    }
    return cm_can_decode_tensor(proto) ? cm_decode_tensor(proto, model->arena) : NULL;
}

static cm_status read_initializers(cm_model *model) {
    const cm_graph_proto *graph = model->proto->graph;
    model->initializers = cm_allocate(graph->n_initializer, sizeof *model->initializers);
    if (!model->initializers) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const cm_tensor_proto *proto = graph->initializer[i];
        cm_tensor *value = decode_initializer(model, proto);
        if (cm_status_of(value)) return cm_explain("the initializer '%s'", proto->name);
        model->initializers[i].value = cm_retain(value);
    }
    CM_TRY(cm_find_roles(model));
    CM_TRY(cm_find_stored_weights(model));
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (model->initializers[i].role == CM_ROLE_PARAMETER)
            CM_TRY(count_parameter(graph->initializer[i], model->initializers[i].value,
                                   &model->info.parameter_count));
    return CM_OK;
}

/* ---- Opening ---- */

static cm_status read_graph(cm_model *model, size_t *captures);

static cm_status read_subgraph(cm_model *outer, cm_graph_proto *graph, size_t *captures) {
    if (outer->whole) {
        cm_model *shared = cm_map_get(&outer->whole->subgraphs, (uintptr_t)graph);
        if (!cm_map_put(&outer->subgraphs, (uintptr_t)graph, shared)) return CM_ERROR_MEMORY;
        cm_retain(shared);
        return CM_OK;
    }
    cm_model *model = cm_object_new(&model_class, sizeof *model);
    cm_model_proto *proto = cm_arena_allocate(outer->arena, sizeof *proto);
    if (!model || !proto || !cm_map_put(&outer->subgraphs, (uintptr_t)graph, model))
        return CM_ERROR_MEMORY;
    cm_retain(model);
    *proto = *outer->proto;
    proto->graph = graph;
    model->proto = proto;
    model->arena = cm_retain(outer->arena);
    model->path = outer->path;
    model->opset = outer->opset;
    model->info.opsets = outer->info.opsets;
    model->is_subgraph = true;
    return read_graph(model, captures);
}

/* `*captures` counts those of all the subgraphs so far. */
static cm_status read_graph(cm_model *model, size_t *captures) {
    cm_graph_proto *graph = model->proto->graph;
    CM_TRY(cm_make_dense(graph, model->arena));
    for (size_t n = 0; n < graph->n_node; n++) {
        cm_node_proto *node = graph->node[n];
        for (size_t a = 0; a < node->n_attribute; a++)
            if (node->attribute[a]->g)
                CM_TRY(read_subgraph(model, node->attribute[a]->g, captures));
        if (!model->whole) CM_TRY(cm_pass_captures(model, node));
    }
    if (model->is_subgraph) CM_TRY(cm_add_captures(model, captures));
    CM_TRY(list_values(model));
    mark_sources(model);
    mark_uses(model);
    return read_initializers(model);
}

static cm_status list_metadata(cm_model *model) {
    const cm_model_proto *proto = model->proto;
    cm_metadata *list = new_list(model, proto->n_metadata_props, sizeof *list);
    if (!list) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < proto->n_metadata_props; i++)
        list[i] = (cm_metadata){proto->metadata_props[i]->key, proto->metadata_props[i]->value};
    model->info.metadata = list;
    model->info.model_version = proto->model_version;
    model->info.domain = proto->domain;
    model->info.doc = proto->doc_string;
    return CM_OK;
}

static cm_status describe(cm_model *model) {
    const cm_model_proto *proto = model->proto;
    model->info.ir_version = proto->ir_version;
    model->info.producer = cm_arena_format(
        model->arena, "%s%s%s", proto->producer_name,
        *proto->producer_name && *proto->producer_version ? " " : "", proto->producer_version);
    if (!model->info.producer) return CM_ERROR_MEMORY;
    CM_TRY(list_metadata(model));
    CM_TRY(list_opsets(model));
    CM_TRY(list_operators(model));
    CM_TRY(list_nodes(model));
    return read_graph(model, &(size_t){0});
}

cm_model *cm_model_of(const cm_model_proto *proto, cm_arena *arena, const char *path) {
    cm_model *model = cm_object_new(&model_class, sizeof *model);
    if (!model) return cm_failure();
    model->arena = cm_retain(arena);
    model->proto = proto;
    model->path = cm_arena_format(arena, "%s", path);
    CM_REQUIRE(!model->path || (describe(model) && cm_explain("cannot open '%s'", path)));
    return model;
}

cm_model *cm_model_within(cm_model *whole, const cm_model_proto *proto, cm_arena *arena,
                          bool as_written) {
    cm_model *model = cm_object_new(&model_class, sizeof *model);
    if (!model) return cm_failure();
    model->whole = cm_retain(whole);
    model->arena = cm_retain(arena);
    model->proto = proto;
    model->path = whole->path;
    model->read_bytes = whole->read_bytes;
    model->as_written = as_written;
    model->caches_only_grow = whole->caches_only_grow;
    model->unread_data = cm_retain(whole->unread_data);
    return describe(model) ? cm_failure() : model;
}

/* Where a model's bytes are: in a file, or else in memory. */
struct source {
    const char *name, *path, *data_path;
    const cm_bytes *memory;
};

static cm_model *read_model(const struct source *source) {
    const ProtobufCMessageDescriptor *descriptor = &cm_onnx__model_proto__descriptor;
    const char *kind = "an ONNX model";
    cm_arena *arena = cm_arena_new();
    CM_REQUIRE(!arena);
    cm_model_proto *proto =
        source->memory ? cm_parse_message(*source->memory, source->name, descriptor, kind, arena)
                       : cm_read_in_outline(source->path, arena);
    if (!proto && !source->memory) proto = cm_read_message(source->path, descriptor, kind, arena);
    CM_REQUIRE(!proto);
    if (!proto->graph || proto->ir_version < 1)
        return cm_fail(CM_ERROR_FORMAT, "'%s' is not %s: it has no %s", source->name, kind,
                       proto->graph ? "IR version" : "graph");
    /* Writers put the opsets after the graph. */
    if (proto->ir_version >= 3 && !proto->n_opset_import)
        CM_REQUIRE(cm_refuse_cut_off(source->name, "no opsets follow its graph"));
    size_t message_bytes = cm_arena_bytes(arena);
    CM_REQUIRE(cm_expand_within_limits(proto, arena) &&
               cm_explain("cannot open '%s'", source->name));
    size_t expansion_bytes = cm_arena_bytes(arena) - message_bytes;

    /* Without its data, a model can still be described. */
    cm_scope attempt = cm_scope_begin();
    void *error = cm_read_external_data(proto->graph, arena, source->path, source->data_path)
                      ? cm_retain(cm_failure())
                      : NULL;
    cm_scope_end(attempt);
    size_t read_bytes = cm_arena_bytes(arena) - expansion_bytes;
    cm_model *model = cm_model_of(proto, arena, source->name);
    if (!cm_status_of(model)) {
        model->read_bytes = read_bytes;
        model->unread_data = cm_retain(error);
        model->is_file = source->path;
    }
    cm_release(error);
    return model;
}

static cm_model *open_model(const struct source *source) {
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, read_model(source));
}

cm_model *cm_model_open(const char *path) {
    return open_model(&(struct source){path, path});
}

cm_model *cm_model_open_draft(const char *draft, const char *data_draft, const char *path) {
    return open_model(&(struct source){path, draft, data_draft});
}

cm_model *cm_model_open_memory(const void *data, size_t size) {
    if (!data) return cm_fail(CM_ERROR_ARGUMENT, "%s: the data is NULL", __func__);
    return open_model(&(struct source){"(memory)", .memory = &(cm_bytes){data, size}});
}

cm_model *cm_model_exposed(cm_model *model) {
    size_t count = model->values.list.count;
    struct {
        cm_model_proto model;
        cm_graph_proto graph;
    } *copy = cm_arena_allocate(model->arena, sizeof *copy);
    cm_value_proto *values = cm_arena_allocate(model->arena, count * sizeof *values);
    cm_value_proto **outputs = cm_arena_allocate(model->arena, count * sizeof(cm_value_proto *));
    cm_port *ports = new_list(model, count, sizeof *ports);
    CM_REQUIRE(!copy || !values || !outputs || !ports);
    for (size_t i = 0; i < count; i++) {
        cm_onnx__value_info_proto__init(outputs[i] = &values[i]);
        values[i].name = (char *)model->values.list.items[i].name;
        ports[i] = (cm_port){values[i].name, CM_NO_DTYPE, {-1}};
    }
    copy->model = *model->proto;
    copy->graph = *model->proto->graph;
    copy->model.graph = &copy->graph;
    copy->graph.output = outputs;
    copy->graph.n_output = count;

    cm_model *exposed = cm_object_new(&model_class, sizeof *exposed);
    CM_REQUIRE(!exposed);
    memcpy(&exposed->object + 1, &model->object + 1, sizeof *model - sizeof model->object);
    exposed->original = cm_retain(model);
    exposed->proto = &copy->model;
    exposed->info.outputs = ports;
    return exposed;
}

const cm_model_info *cm_model_describe(const cm_model *model) {
    return cm_check_model(model, __func__) ? NULL : &model->info;
}
