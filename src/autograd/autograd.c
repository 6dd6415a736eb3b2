#include "autograd/autograd.h"

#include "autograd/recompute.h"
#include "base/map.h"
#include "ops/reduce.h"
#include "trace/closure.h"
#include "trace/provider.h"
#include "trace/variable.h"

#include <cameo/autograd.h>
#include <cameo/ops.h>

#include <stdlib.h>

/* Gradients of `roots`, weighted by `seeds`, with respect to `targets`: tensors or variables. */
struct query {
    cm_tensor *const *roots, *const *seeds;
    size_t root_count;
    cm_tensor *const *targets;
    size_t target_count;
    cm_tensor **results;
};

struct pass {
    uint64_t oldest;  /* nothing with a lower id can depend on a target */
    cm_map targets;   /* by id */
    cm_map useful;    /* ids of the tensors that depend on a target, or are one */
    cm_map gradients; /* by the id of a tensor or a variable; each holds a reference */
    cm_map remade;    /* see cm_remake */
    cm_node_list nodes;
};

static cm_status answer(const struct query *query);

static bool has_history(const void *oldest, const cm_tensor *x) {
    return x->requires_grad && x->id >= *(const uint64_t *)oldest;
}

static cm_status find_useful(struct pass *pass) {
    for (size_t n = 0; n < pass->nodes.count; n++) {
        cm_node *node = pass->nodes.items[n];
        bool depends = node->variable && cm_map_get(&pass->targets, node->variable->id);
        for (int i = 0; !depends && i < node->request.input_count; i++)
            depends = cm_map_get(&pass->useful, node->request.inputs[i]->id);
        for (int i = 0; i < cm_output_count(node->request.op); i++) {
            cm_tensor *y = &node->outputs[i];
            if (y->requires_grad && (depends || cm_map_get(&pass->targets, y->id)) &&
                !cm_map_put(&pass->useful, y->id, y))
                return CM_ERROR_MEMORY;
        }
    }
    return CM_OK;
}

/* Adds `g` to the gradient of `x`, once it has the shape, type and device of `x`. */
static cm_status accumulate(struct pass *pass, cm_tensor *x, cm_tensor *g) {
    g = cm_cast(cm_sum_to(g, &x->type.shape), x->type.dtype);
    cm_tensor *remade = cm_map_get(&pass->remade, x->id);
    if (!cm_tracing()) g = cm_to(g, cm_device_of(remade ? remade : x));
    cm_tensor *earlier = cm_map_get(&pass->gradients, x->id);
    if (earlier) g = cm_add(earlier, g);
    CM_TRY(cm_status_of(g));
    if (!cm_map_put(&pass->gradients, x->id, g)) return CM_ERROR_MEMORY;
    cm_retain(g);
    cm_release(earlier);
    return CM_OK;
}

static void drop(cm_map *values, const cm_tensor *x) {
    cm_tensor *value = cm_map_get(values, x->id);
    if (value && cm_map_put(values, x->id, NULL)) cm_release(value);
}

static cm_status through(cm_callback *function, void *context, cm_tensor *const given[],
                         const bool needs[], int count, cm_tensor *const upstream[],
                         cm_tensor *results[]) {
    cm_tensor **inputs = cm_temporary((size_t)count + 1, sizeof(cm_tensor *));
    if (!inputs) return CM_ERROR_MEMORY;
    for (int i = 0; i < count; i++) {
        inputs[i] = needs[i] ? cm_alias(cm_resolve(given[i], "a gradient"), true) : given[i];
        CM_TRY(cm_status_of(inputs[i]));
    }
    bool history = cm_set_grad_enabled(true);
    cm_tensor *result = function(context, inputs);
    cm_set_grad_enabled(history);
    CM_TRY(cm_status_of(result));

    cm_tensor *roots[CM_MAX_OUTPUTS], *seeds[CM_MAX_OUTPUTS];
    size_t root_count = 0;
    for (int i = 0; i < cm_tuple_size(result); i++) {
        roots[root_count] = cm_member_at(result, i);
        seeds[root_count] = upstream[i];
        root_count += upstream[i] != NULL;
    }
    for (int i = 0; i < count; i++)
        if (!needs[i]) inputs[i] = NULL;
    return answer(&(struct query){roots, seeds, root_count, inputs, (size_t)count, results});
}

/* Gives the inputs of a block's node as its rule is to see them, and sets `outputs` likewise. NULL
 * on failure. */
static cm_tensor **remake(struct pass *pass, cm_node *node, cm_tensor *outputs[]) {
    const cm_request *request = &node->request;
    cm_tensor **inputs = cm_temporary((size_t)request->input_count, sizeof(cm_tensor *));
    for (int i = 0; inputs && i < request->input_count; i++)
        inputs[i] = cm_remake(&pass->remade, node->block, request->inputs[i]);
    for (int i = 0; i < cm_output_count(request->op); i++)
        outputs[i] = cm_remake(&pass->remade, node->block, &node->outputs[i]);
    return cm_scope_status() ? NULL : inputs;
}

static cm_status pull_back(struct pass *pass, cm_node *node) {
    const cm_request *request = &node->request;
    cm_tensor *outputs[CM_MAX_OUTPUTS] = {NULL}, *upstream[CM_MAX_OUTPUTS] = {NULL};
    bool reached = false, wanted = false;
    for (int i = 0; i < cm_output_count(request->op); i++) {
        outputs[i] = &node->outputs[i];
        upstream[i] = cm_map_get(&pass->gradients, outputs[i]->id);
        reached |= upstream[i] != NULL;
    }
    if (!reached) return CM_OK;
    if (node->variable) return accumulate(pass, node->variable, upstream[0]);

    size_t count = (size_t)request->input_count;
    cm_tensor **results = cm_temporary(count, sizeof(cm_tensor *) + sizeof(bool));
    if (!results) return CM_ERROR_MEMORY;
    bool *needs = (bool *)(results + count);
    for (size_t i = 0; i < count; i++)
        wanted |= needs[i] = cm_map_get(&pass->useful, request->inputs[i]->id);
    if (!wanted) return CM_OK;

    cm_tensor *const *inputs = node->block ? remake(pass, node, outputs) : request->inputs;
    if (!inputs) return cm_last_status();
    cm_pullback pullback = {request->op, request->attributes,
                            inputs,      request->input_count,
                            outputs,     upstream,
                            needs,       results,
                            through};
    size_t outer = cm_path_enter(node->path);
    (request->op->gradient ? request->op->gradient : cm_differentiate_body)(&pullback);
    cm_status status = cm_scope_status();
    for (size_t i = 0; !status && i < count; i++)
        if (needs[i] && results[i]) status = accumulate(pass, request->inputs[i], results[i]);
    cm_path_leave(outer);
    return status;
}

/* Each node has a scope of its own, and a gradient is dropped once used, to keep the peak low. */
static cm_status walk_back(struct pass *pass) {
    for (size_t n = pass->nodes.count; n--;) {
        cm_node *node = pass->nodes.items[n];
        cm_scope scope = cm_scope_begin();
        cm_set_precision(NULL);
        pull_back(pass, node);
        CM_TRY(cm_scope_leave(scope));
        for (int i = 0; i < cm_output_count(node->request.op); i++) {
            const cm_tensor *y = &node->outputs[i];
            if (!cm_map_get(&pass->targets, y->id)) drop(&pass->gradients, y);
            drop(&pass->remade, y);
        }
    }
    return CM_OK;
}

static cm_status run(struct pass *pass, const struct query *query) {
    for (size_t i = 0; i < query->target_count; i++) {
        cm_tensor *target = query->targets[i];
        if (!target) continue;
        if (!cm_map_put(&pass->targets, target->id, target)) return CM_ERROR_MEMORY;
        pass->oldest = CM_MIN(pass->oldest, target->id);
    }
    CM_TRY(cm_walk(query->roots, query->root_count, has_history, &pass->oldest, &pass->nodes));
    CM_TRY(find_useful(pass));
    for (size_t i = 0; i < query->root_count; i++)
        if (cm_map_get(&pass->useful, query->roots[i]->id))
            CM_TRY(accumulate(pass, query->roots[i], query->seeds[i]));
    CM_TRY(walk_back(pass));
    for (size_t i = 0; i < query->target_count; i++) {
        cm_tensor *target = query->targets[i];
        query->results[i] = target ? cm_share(cm_map_get(&pass->gradients, target->id)) : NULL;
        CM_TRY(cm_status_of(query->results[i]));
    }
    return CM_OK;
}

static cm_status answer(const struct query *query) {
    struct pass pass = {.oldest = UINT64_MAX};
    cm_status status = run(&pass, query);
    cm_map_each(&pass.gradients, cm_release);
    cm_map_each(&pass.remade, cm_release);
    cm_map_free(&pass.remade);
    cm_map_free(&pass.targets);
    cm_map_free(&pass.useful);
    cm_map_free(&pass.gradients);
    free(pass.nodes.items);
    return status;
}

/* ---- What is asked of it ---- */

cm_status cm_weighted_gradients(cm_tensor *const roots[], cm_tensor *const seeds[],
                                size_t root_count, cm_tensor *const targets[], size_t count,
                                cm_tensor *gradients[]) {
    return answer(&(struct query){roots, seeds, root_count, targets, count, gradients});
}

static cm_status gradients_of_sum(cm_tensor *y, cm_tensor *const targets[], size_t count,
                                  cm_tensor *results[]) {
    cm_tensor *ones = cm_full(y->type.dtype, y->type.shape, 1);
    CM_TRY(cm_status_of(ones));
    return answer(&(struct query){&y, &ones, 1, targets, count, results});
}

static cm_tensor *resolve_loss(cm_tensor *loss, const char *function) {
    loss = cm_resolve(loss, function);
    if (cm_status_of(loss)) return loss;
    if (!cm_dim_is(cm_shape_count(&loss->type.shape), 1))
        return cm_fail(CM_ERROR_SHAPE, "%s: the loss must have one element, but is %s", function,
                       cm_type_text(&loss->type).chars);
    if (loss->requires_grad) return loss;
    return cm_fail(CM_ERROR_ARGUMENT,
                   "%s: the loss has no history: it depends on nothing "
                   "trainable, or came from cm_call or from under cm_no_grad",
                   function);
}

cm_status cm_loss_gradients(cm_tensor *loss, cm_tensor *const variables[], size_t count,
                            cm_tensor *gradients[], const char *function) {
    loss = resolve_loss(loss, function);
    CM_TRY(cm_status_of(loss));
    bool history = cm_set_grad_enabled(false);
    cm_status status = gradients_of_sum(loss, variables, count, gradients);
    cm_set_grad_enabled(history);
    return status;
}

static cm_tensor *gradients(cm_tensor *y, cm_tensor *const xs[], int count, const char *function) {
    y = cm_resolve(y, function);
    cm_tensor **results = cm_temporary(2 * (size_t)count, sizeof(cm_tensor *));
    CM_REQUIRE(cm_status_of(y) || !results);
    cm_tensor **targets = results + count;
    for (int i = 0; i < count; i++) {
        CM_REQUIRE(cm_check_tensor(xs[i], function));
        if (!cm_requires_grad(xs[i]))
            return cm_fail(CM_ERROR_ARGUMENT,
                           "%s: no history is kept for %s: make it trainable, "
                           "or compute from its cm_watch",
                           function, cm_type_text(&xs[i]->type).chars);
        targets[i] = cm_is_outside(xs[i]) ? cm_capture(xs[i], function) : xs[i];
        CM_REQUIRE(cm_status_of(targets[i]));
    }
    CM_REQUIRE(gradients_of_sum(y, targets, (size_t)count, results));
    for (int i = 0; i < count; i++)
        if (!results[i])
            results[i] =
                cm_to(cm_full(xs[i]->type.dtype, xs[i]->type.shape, 0), cm_device_of(xs[i]));
    return cm_tuple_new(results, count);
}

cm_tensor *cm_gradients(cm_tensor *y, cm_tensor *const xs[]) {
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, gradients(y, xs, cm_list_length(xs), __func__));
}

cm_tensor *cm_gradient(cm_tensor *y, cm_tensor *x) {
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, cm_at(gradients(y, &x, 1, __func__), 0));
}

/* ---- Accumulating into variables ---- */

static cm_status list_variables(cm_tensor *loss, cm_tensor_list *variables) {
    cm_node_list nodes = {0};
    cm_map seen = {0};
    cm_status status = cm_walk(&loss, 1, has_history, &(uint64_t){0}, &nodes);
    for (size_t n = 0; !status && n < nodes.count; n++) {
        cm_tensor *variable = nodes.items[n]->variable;
        if (!variable || cm_map_get(&seen, variable->id)) continue;
        if (!cm_map_put(&seen, variable->id, variable) || cm_list_add(variables, variable))
            status = CM_ERROR_MEMORY;
    }
    cm_map_free(&seen);
    free(nodes.items);
    return status;
}

static cm_status add_to_slots(cm_tensor *loss, const cm_tensor_list *variables) {
    size_t count = variables->count, changed = 0;
    cm_tensor **sums = cm_temporary(2 * count, sizeof(cm_tensor *));
    if (!sums) return CM_ERROR_MEMORY;
    cm_tensor **slots = sums + count;
    CM_TRY(cm_loss_gradients(loss, variables->items, count, sums, "cm_backward"));
    for (size_t i = 0; i < count; i++) {
        if (!sums[i]) continue;
        cm_tensor *slot = slots[changed] = cm_gradient_slot(variables->items[i]);
        CM_TRY(cm_status_of(slot));
        sums[changed++] = cm_variable_is_filled(slot) ? cm_add(slot, sums[i]) : sums[i];
    }
    return cm_assign_all(slots, sums, changed);
}

cm_status cm_backward(cm_tensor *loss) {
    cm_scope scope = cm_scope_begin();
    cm_tensor_list variables = {0};
    loss = resolve_loss(loss, __func__);
    cm_no_grad();
    if (!cm_status_of(loss) && !list_variables(loss, &variables)) add_to_slots(loss, &variables);
    cm_list_free(&variables);
    return cm_scope_leave(scope);
}
