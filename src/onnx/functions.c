#include "onnx/functions.h"

#include "onnx/model.h"

#include <stdlib.h>

/* A few functions that each call the next twice would otherwise fill the memory. What copies share
 * counts for each of them too, since all that follows reads, decodes and walks it for each. */
enum { MOST_DEPTH = 64, MOST_BYTES = 1 << 28, MOST_DOMAINS = 1000 };

/* What a graph becomes in a model, and an axis of one of its ports besides its name. */
enum { GRAPH_BYTES = 4096, AXIS_BYTES = 128 };

struct inliner {
    cm_model_proto *model;
    cm_arena *arena;
    cm_names keys; /* of the functions, in order */
    bool *is_open; /* for each: a call of it is being replaced */
    size_t calls, bytes;
};

/* How the names and attributes in a function's body become those of one call. */
struct call {
    const cm_node_proto *node;
    const cm_function_proto *function;
    const char *prefix; /* for the values that are the body's own */
    const char *path;   /* for its nodes' names */
    cm_names formal;    /* the function's inputs and outputs */
    const char **actual;
};

typedef CM_VECTOR(cm_node_proto *) node_list;

/* ---- Copying. All of these give NULL on failure. Without a call, they change nothing. ---- */

static bool spend(struct inliner *inliner, size_t bytes) {
    inliner->bytes += bytes;
    if (inliner->bytes <= MOST_BYTES) return true;
    cm_fail(CM_ERROR_UNSUPPORTED, "its functions expand to too many nodes, over %d MiB of them",
            MOST_BYTES >> 20);
    return false;
}

static bool spend_on_message(struct inliner *inliner, const ProtobufCMessage *message) {
    return spend(inliner, protobuf_c_message_get_packed_size(message));
}

static void *duplicate(struct inliner *inliner, const void *original, size_t bytes) {
    void *copy = spend(inliner, bytes) ? cm_arena_allocate(inliner->arena, bytes) : NULL;
    return copy && bytes ? memcpy(copy, original, bytes) : copy;
}

static char *joined(struct inliner *inliner, const char *prefix, const char *name) {
    if (!spend(inliner, strlen(prefix) + strlen(name))) return NULL;
    return cm_arena_format(inliner->arena, "%s/%s", prefix, name);
}

static bool rename_value(struct inliner *inliner, const struct call *call, char **name) {
    if (!call || !**name) return true;
    ptrdiff_t place = cm_names_find(&call->formal, *name);
    if (place < 0) return (*name = joined(inliner, call->prefix, *name));
    *name = (char *)call->actual[place];
    return spend(inliner, strlen(*name));
}

static char **copy_names(struct inliner *inliner, const struct call *call, char **names,
                         size_t count) {
    names = duplicate(inliner, names, count * sizeof *names);
    for (size_t i = 0; names && i < count; i++)
        if (!rename_value(inliner, call, &names[i])) return NULL;
    return names;
}

static cm_tensor_proto *copy_tensor(struct inliner *inliner, const struct call *call,
                                    const cm_tensor_proto *original) {
    cm_tensor_proto *tensor = duplicate(inliner, original, sizeof *tensor);
    return tensor && rename_value(inliner, call, &tensor->name) ? tensor : NULL;
}

static bool copy_values(struct inliner *inliner, const struct call *call, cm_value_proto ***list,
                        size_t count) {
    cm_value_proto **values = *list = duplicate(inliner, *list, count * sizeof(cm_value_proto *));
    for (size_t i = 0; values && i < count; i++) {
        values[i] = duplicate(inliner, values[i], sizeof **values);
        if (!values[i] || !rename_value(inliner, call, &values[i]->name)) return false;
        if (!spend(inliner, CM_MAX_RANK * (AXIS_BYTES + strlen(values[i]->name)))) return false;
    }
    return values;
}

static bool copy_initializers(struct inliner *inliner, const struct call *call,
                              cm_graph_proto *graph) {
    cm_tensor_proto **dense = graph->initializer =
        duplicate(inliner, graph->initializer, graph->n_initializer * sizeof(void *));
    cm_sparse_proto **sparse = graph->sparse_initializer =
        duplicate(inliner, graph->sparse_initializer, graph->n_sparse_initializer * sizeof(void *));
    bool fine = dense && sparse;
    for (size_t i = 0; fine && i < graph->n_initializer; i++)
        fine = (dense[i] = copy_tensor(inliner, call, dense[i]));
    for (size_t i = 0; fine && i < graph->n_sparse_initializer; i++) {
        fine = (sparse[i] = duplicate(inliner, sparse[i], sizeof **sparse));
        if (fine && sparse[i]->values)
            fine = (sparse[i]->values = copy_tensor(inliner, call, sparse[i]->values));
    }
    return fine;
}

static cm_node_proto *copy_node(struct inliner *inliner, const struct call *call,
                                const cm_node_proto *original, int depth);

static cm_status check_depth(int depth) {
    if (depth <= MOST_DEPTH) return CM_OK;
    return cm_raise(CM_ERROR_UNSUPPORTED, "functions and subgraphs are nested over %d deep",
                    MOST_DEPTH);
}

static cm_graph_proto *copy_graph(struct inliner *inliner, const struct call *call,
                                  const cm_graph_proto *original, int depth) {
    cm_graph_proto *graph = check_depth(depth) ? NULL : duplicate(inliner, original, sizeof *graph);
    if (!graph || !spend(inliner, GRAPH_BYTES)) return NULL;
    graph->node = duplicate(inliner, graph->node, graph->n_node * sizeof(void *));
    bool fine = graph->node && copy_initializers(inliner, call, graph) &&
                copy_values(inliner, call, &graph->input, graph->n_input) &&
                copy_values(inliner, call, &graph->output, graph->n_output) &&
                copy_values(inliner, call, &graph->value_info, graph->n_value_info);
    for (size_t n = 0; fine && n < graph->n_node; n++)
        fine = (graph->node[n] = copy_node(inliner, call, graph->node[n], depth));
    return fine ? graph : NULL;
}

static const cm_attribute_proto *find_attribute(cm_attribute_proto *const list[], size_t count,
                                                const char *name) {
    for (size_t i = 0; i < count; i++)
        if (!strcmp(list[i]->name, name)) return list[i];
    return NULL;
}

/* Appends it to the node's, unless it refers to one that has neither a value nor a default. */
static bool copy_attribute(struct inliner *inliner, const struct call *call, cm_node_proto *node,
                           const cm_attribute_proto *original, int depth) {
    const cm_attribute_proto *source = original;
    if (call && *original->ref_attr_name) {
        const cm_function_proto *function = call->function;
        const char *name = original->ref_attr_name;
        size_t searched = call->node->n_attribute + function->n_attribute_proto;
        if (!spend(inliner, searched * strlen(name))) return false;
        source = find_attribute(call->node->attribute, call->node->n_attribute, name);
        /* A graph that the call gives has the caller's names. */
        if (source)
            call = NULL;
        else
            source = find_attribute(function->attribute_proto, function->n_attribute_proto, name);
        if (!source) return true;
        if (!spend_on_message(inliner, &source->base)) return false;
    }
    cm_attribute_proto *attribute = duplicate(inliner, source, sizeof *attribute);
    if (!attribute) return false;
    attribute->name = original->name;
    node->attribute[node->n_attribute++] = attribute;
    return !attribute->g || (attribute->g = copy_graph(inliner, call, attribute->g, depth + 1));
}

static int64_t version_of(cm_opset_proto *const opsets[], size_t count, const char *domain) {
    int64_t version = 0;
    for (size_t i = 0; i < count; i++)
        if (!strcmp(cm_domain_name(opsets[i]->domain), cm_domain_name(domain)))
            version = CM_MAX(version, opsets[i]->version);
    return version;
}

static cm_node_proto *copy_node(struct inliner *inliner, const struct call *call,
                                const cm_node_proto *original, int depth) {
    cm_node_proto *node = duplicate(inliner, original, sizeof *node);
    size_t opsets = inliner->model->n_opset_import + (call ? call->function->n_opset_import : 0);
    if (!node || !spend(inliner, opsets * (1 + strlen(node->domain)))) return NULL;
    node->input = copy_names(inliner, call, node->input, node->n_input);
    node->output = copy_names(inliner, call, node->output, node->n_output);
    node->attribute = duplicate(inliner, node->attribute, node->n_attribute * sizeof(void *));
    node->n_attribute = 0;
    if (call && *node->name) node->name = joined(inliner, call->path, node->name);
    if (call)
        node->own_opset =
            version_of(call->function->opset_import, call->function->n_opset_import, node->domain);
    bool fine = node->input && node->output && node->attribute && node->name;
    for (size_t i = 0; fine && i < original->n_attribute; i++)
        fine = copy_attribute(inliner, call, node, original->attribute[i], depth);
    return fine ? node : NULL;
}

/* ---- Replacing calls ---- */

static cm_status inline_graph(struct inliner *inliner, cm_graph_proto *graph, int depth);
static cm_status place_node(struct inliner *inliner, cm_node_proto *node, node_list *nodes,
                            int depth);

static const char *key_of(cm_arena *arena, const char *domain, const char *name,
                          const char *overload) {
    return cm_arena_format(arena, "%s.%s%s%s", cm_domain_name(domain), name, *overload ? ":" : "",
                           overload);
}

/* Unless the name has one already. */
static cm_status bind(struct call *call, const char *formal, const char *actual) {
    if (cm_names_find(&call->formal, formal) >= 0) return CM_OK;
    call->actual[call->formal.list.count] = actual;
    return cm_names_enter(&call->formal, formal) ? CM_OK : CM_ERROR_MEMORY;
}

/* For an output that the function gives twice, or that is one of its inputs. */
static cm_status place_identity(struct inliner *inliner, const struct call *call, size_t output,
                                node_list *nodes) {
    char *source = call->function->output[output];
    if (!rename_value(inliner, call, &source)) return cm_last_status();
    if (!*call->node->output[output] || source == call->node->output[output]) return CM_OK;
    cm_node_proto identity = CM_ONNX__NODE_PROTO__INIT;
    identity.op_type = "Identity";
    identity.input = &source;
    identity.output = &call->node->output[output];
    identity.n_input = identity.n_output = 1;
    cm_node_proto *node = copy_node(inliner, NULL, &identity, 0);
    return node && cm_push(nodes, node) ? CM_OK : cm_last_status();
}

static cm_status place_body(struct inliner *inliner, struct call *call, node_list *nodes,
                            int depth) {
    const cm_node_proto *node = call->node;
    const cm_function_proto *function = call->function;
    if (node->n_input > function->n_input || node->n_output > function->n_output)
        return cm_raise(CM_ERROR_FORMAT, "a call has too many inputs or outputs");
    if (!spend_on_message(inliner, &function->base) ||
        !spend(inliner, (function->n_input + function->n_output) * sizeof *call->actual))
        return cm_last_status();
    call->prefix = cm_arena_format(inliner->arena, "%.100s'%zu", function->name, ++inliner->calls);
    call->path = *node->name ? node->name : call->prefix;
    call->actual = cm_allocate(function->n_input + function->n_output, sizeof *call->actual);
    if (!call->prefix || !call->actual) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < function->n_input; i++)
        CM_TRY(bind(call, function->input[i], i < node->n_input ? node->input[i] : ""));
    for (size_t i = 0; i < node->n_output; i++)
        if (*node->output[i]) CM_TRY(bind(call, function->output[i], node->output[i]));
    for (size_t n = 0; n < function->n_node; n++) {
        cm_node_proto *copy = copy_node(inliner, call, function->node[n], depth);
        CM_TRY(copy ? place_node(inliner, copy, nodes, depth) : cm_last_status());
    }
    for (size_t i = 0; i < node->n_output; i++) CM_TRY(place_identity(inliner, call, i, nodes));
    return CM_OK;
}

/* Appends the node, or what it calls. */
static cm_status place_node(struct inliner *inliner, cm_node_proto *node, node_list *nodes,
                            int depth) {
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->g) CM_TRY(inline_graph(inliner, node->attribute[i]->g, depth + 1));
    const char *key = key_of(inliner->arena, node->domain, node->op_type, node->overload);
    if (!key || !spend(inliner, strlen(key))) return cm_last_status();
    ptrdiff_t index = cm_names_find(&inliner->keys, key);
    if (index < 0) return cm_push(nodes, node) ? CM_OK : CM_ERROR_MEMORY;
    if (inliner->is_open[index])
        return cm_raise(CM_ERROR_FORMAT, "the function '%s' calls itself", key);
    CM_TRY(check_depth(depth + 1));
    struct call call = {node, inliner->model->functions[index]};
    inliner->is_open[index] = true;
    cm_status status = place_body(inliner, &call, nodes, depth + 1);
    inliner->is_open[index] = false;
    cm_names_free(&call.formal);
    free(call.actual);
    return status && !depth ? cm_explain("a call of '%s'", key) : status;
}

static cm_status inline_graph(struct inliner *inliner, cm_graph_proto *graph, int depth) {
    node_list nodes = {0};
    cm_status status = CM_OK;
    for (size_t n = 0; !status && n < graph->n_node; n++)
        status = place_node(inliner, graph->node[n], &nodes, depth);
    graph->n_node = nodes.count;
    if (!status) graph->node = duplicate(inliner, nodes.items, nodes.count * sizeof(void *));
    free(nodes.items);
    return cm_scope_status();
}

/* ---- The whole model ---- */

static cm_status list_functions(struct inliner *inliner) {
    for (size_t i = 0; i < inliner->model->n_functions; i++) {
        const cm_function_proto *function = inliner->model->functions[i];
        const char *key =
            key_of(inliner->arena, function->domain, function->name, function->overload);
        if (!key || !cm_names_enter(&inliner->keys, key)) return CM_ERROR_MEMORY;
        if (inliner->keys.list.count == i)
            return cm_raise(CM_ERROR_FORMAT, "two functions are named '%s'", key);
    }
    return CM_OK;
}

static cm_status import_domains(cm_model_proto *model, cm_arena *arena) {
    size_t room = model->n_opset_import;
    for (size_t f = 0; f < model->n_functions; f++) room += model->functions[f]->n_opset_import;
    cm_opset_proto **all = cm_arena_allocate(arena, room * sizeof(cm_opset_proto *));
    if (!all) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < model->n_opset_import; i++) all[i] = model->opset_import[i];
    model->opset_import = all;
    for (size_t f = 0; f < model->n_functions; f++) {
        for (size_t i = 0; i < model->functions[f]->n_opset_import; i++) {
            cm_opset_proto *opset = model->functions[f]->opset_import[i];
            if (!version_of(all, model->n_opset_import, opset->domain))
                all[model->n_opset_import++] = opset;
            if (model->n_opset_import > MOST_DOMAINS)
                return cm_raise(CM_ERROR_UNSUPPORTED, "its functions use over %d opsets",
                                MOST_DOMAINS);
        }
    }
    return CM_OK;
}

cm_status cm_inline_functions(cm_model_proto *model, cm_arena *arena) {
    if (!model->n_functions) return CM_OK;
    cm_scope scope = cm_scope_begin();
    struct inliner inliner = {model, arena, .is_open = cm_temporary(model->n_functions, 1)};
    if (inliner.is_open && !list_functions(&inliner) && !import_domains(model, arena))
        inline_graph(&inliner, model->graph, 0);
    cm_names_free(&inliner.keys);
    model->n_functions = 0;
    return cm_scope_leave(scope);
}
