#include "autograd/recompute.h"

#include "ops/stored.h"
#include "trace/trace.h"

#include <cameo/autograd.h>

#include <stdlib.h>

/* ---- Ending a block ---- */

static bool is_within(const void *block, const cm_tensor *x) {
    if (x->id < *(const uint64_t *)block) return false;
    /* A deferred weight has no elements to forget. */
    return cm_tracing() ? x->trace != 0 : x->storage || x->node->block;
}

/* An identity may start history or cross to a device, and applying it again would do neither. */
static bool can_apply_again(const cm_node *node) {
    return node->request.op != &cm_op_identity;
}

static cm_tensor *copy_of(const cm_map *copies, cm_tensor *x) {
    cm_node *copy = x->node ? cm_map_get(copies, cm_node_id(x->node)) : NULL;
    return copy ? &copy->outputs[x - x->node->outputs] : x;
}

static cm_status copy_node(cm_map *copies, const cm_node *node, uint64_t block) {
    int count = node->request.input_count;
    cm_tensor *few[CM_FEW_INPUTS], **inputs = CM_ROOM(few, count);
    if (!inputs) return CM_ERROR_MEMORY;
    for (int i = 0; i < count; i++) inputs[i] = copy_of(copies, node->request.inputs[i]);
    cm_node *copy = cm_node_copy(node, inputs);
    if (!copy || !cm_map_put(copies, cm_node_id(node), copy)) return CM_ERROR_MEMORY;
    copy->block = block;
    if (!can_apply_again(node)) copy->outputs[0].storage = cm_retain(node->outputs[0].storage);
    return CM_OK;
}

static cm_status forget_elements(const cm_node_list *nodes, uint64_t block, cm_tensor *values[],
                                 size_t count) {
    cm_map copies = {0};
    cm_status status = CM_OK;
    for (size_t n = 0; !status && n < nodes->count; n++)
        status = copy_node(&copies, nodes->items[n], block);
    for (size_t i = 0; !status && i < count; i++) {
        if (!cm_is(values[i], &cm_tensor_class)) continue;
        cm_tensor *copy = copy_of(&copies, values[i]);
        if (copy == values[i]) continue;
        cm_replace(&copy->storage, values[i]->storage);
        cm_replace(&values[i], copy);
    }
    cm_map_free(&copies);
    return status;
}

/* Whatever runs an exported file plans its own memory, and a loop keeps only its states anyway. */
static bool saves_memory(void) {
    const cm_trace *trace = cm_tracing();
    return cm_grad_enabled() &&
           !(trace && (trace->inference || trace->for_export || trace->enclosure || trace->rule));
}

cm_status cm_block_end(uint64_t block, cm_tensor *values[], size_t count) {
    if (!saves_memory()) return CM_OK;
    cm_scope scope = cm_scope_begin();
    cm_tensor **roots = cm_temporary(count, sizeof(cm_tensor *));
    size_t root_count = 0;
    for (size_t i = 0; roots && i < count; i++)
        if (cm_is(values[i], &cm_tensor_class)) roots[root_count++] = values[i];
    cm_node_list nodes = {0};
    if (roots && !cm_walk(roots, root_count, is_within, &block, &nodes)) {
        if (!cm_tracing()) forget_elements(&nodes, block, values, count);
        for (size_t n = 0; cm_tracing() && n < nodes.count; n++)
            if (can_apply_again(nodes.items[n])) nodes.items[n]->block = block;
    }
    free(nodes.items);
    return cm_scope_leave(scope);
}

cm_tensor *cm_block_result(uint64_t block, cm_tensor *result) {
    CM_REQUIRE(cm_pass(result));
    int count = cm_tuple_size(result);
    cm_tensor **values = cm_temporary((size_t)count, sizeof(cm_tensor *));
    if (!values) return cm_failure();
    for (int i = 0; i < count; i++) values[i] = cm_retain(cm_member_at(result, i));
    if (cm_block_end(block, values, (size_t)count))
        result = cm_failure();
    else
        result = cm_is_tuple(result) ? cm_tuple_new(values, count) : cm_share(values[0]);
    for (int i = 0; i < count; i++) cm_release(values[i]);
    return result;
}

/* ---- Computing it again ---- */

static bool view_whole(const void *attributes, const cm_layout *input, cm_layout *output) {
    return cm_op_identity.view(attributes, input, output);
}

/* An identity that a plan keeps, so that it does not take what follows for a repeat. */
static const cm_op barrier = {
    .name = "barrier",
    .infer = cm_infer_same,
    .view = view_whole,
    .gradient = cm_pass_gradient,
};

/* A product must still find the small form behind its weight. */
static bool is_stored_weight(const cm_tensor *x) {
    while (x->node && x->node->request.op->view) x = x->node->request.inputs[0];
    return x->node && cm_is_unpacking(&x->node->request);
}

static bool needs_barrier(const cm_tensor *x) {
    if (!x->trace) return false;
    return x == cm_tracing()->graph->key ||
           (cm_dtype_is_float(x->type.dtype) && !is_stored_weight(x));
}

struct remaking {
    cm_map *remade;
    uint64_t block;
};

static bool is_missing(const void *context, const cm_tensor *x) {
    const struct remaking *remaking = context;
    return x->node && x->node->block == remaking->block && !x->storage &&
           !cm_map_get(remaking->remade, x->id);
}

static cm_tensor *remember(cm_map *remade, const cm_tensor *x, cm_tensor *value) {
    CM_REQUIRE(cm_status_of(value));
    if (cm_map_get(remade, x->id)) return cm_map_get(remade, x->id);
    return cm_map_put(remade, x->id, value) ? cm_retain(value) : cm_failure();
}

/* For a value that is not missing. */
static cm_tensor *at_hand(cm_map *remade, cm_tensor *x) {
    cm_tensor *value = cm_map_get(remade, x->id);
    if (value) return value;
    return needs_barrier(x) ? remember(remade, x, CM_APPLY(&barrier, NULL, x)) : x;
}

static cm_status apply_again(cm_map *remade, const cm_node *node) {
    const cm_request *request = &node->request;
    cm_scope scope = cm_scope_begin();
    cm_tensor *few[CM_FEW_INPUTS], **inputs = CM_ROOM(few, request->input_count);
    if (!inputs) return cm_scope_leave(scope);
    for (int i = 0; i < request->input_count; i++) inputs[i] = at_hand(remade, request->inputs[i]);
    bool had_history = false;
    for (int i = 0; i < cm_output_count(request->op); i++)
        had_history |= node->outputs[i].requires_grad;
    if (!had_history) cm_no_grad();
    size_t outer = cm_path_enter(node->path);
    cm_tensor *result = cm_apply(request->op, request->attributes, inputs, request->input_count);
    cm_path_leave(outer);
    for (int i = 0; !cm_status_of(result) && i < cm_output_count(request->op); i++)
        remember(remade, &node->outputs[i], cm_member_at(result, i));
    return cm_scope_leave(scope);
}

cm_tensor *cm_remake(cm_map *remade, uint64_t block, cm_tensor *x) {
    cm_node_list nodes = {0};
    cm_status status = cm_walk(&x, 1, is_missing, &(struct remaking){remade, block}, &nodes);
    for (size_t n = 0; !status && n < nodes.count; n++)
        status = apply_again(remade, nodes.items[n]);
    free(nodes.items);
    return status ? cm_failure() : at_hand(remade, x);
}
