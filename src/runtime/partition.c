/* Choosing each node's device, and the order of the nodes. */
#include "ops/custom.h"
#include "runtime/plan.h"

#include <stdlib.h>

/* The node that computes `x`, or -1. */
static ptrdiff_t producer_of(const cm_plan *plan, const cm_tensor *x) {
    return x->trace ? plan->values.items[cm_value_number(plan, x)].producer : -1;
}

static cm_device *choose(const cm_plan *plan, const cm_request *request) {
    return cm_runs_a_kernel(request->op) ? cm_first_taker(&plan->target, request) : plan->device;
}

/* Views, and what is made from sizes, go with their first reader, so that their constants do. */
static void follow_readers(cm_plan *plan) {
    cm_node *const *nodes = plan->graph->nodes.items;
    for (size_t n = plan->graph->nodes.count; n--;) {
        for (int i = 0; plan->placement[n] && i < nodes[n]->request.input_count; i++) {
            ptrdiff_t from = producer_of(plan, nodes[n]->request.inputs[i]);
            const cm_op *op = from < 0 ? NULL : nodes[from]->request.op;
            if (op && (op->view || op->generate)) plan->placement[from] = plan->placement[n];
        }
    }
}

/* ---- Islands: connected nodes on one device that has its own memory ---- */

struct island {
    size_t parent;
    bool stays, is_fed, feeds; /* the last two by and to a node on the host */
};

static struct island *island_of(struct island islands[], size_t node) {
    while (islands[node].parent != node)
        node = islands[node].parent = islands[islands[node].parent].parent;
    return &islands[node];
}

/* One pass over its operands, which is no more than a copy of them costs. */
static bool is_light(const cm_request *request) {
    const cm_op *op = request->op;
    if (op->view || op->generate) return true;
    return (op->pointwise || op->family == CM_FAMILY_COPY || op->family == CM_FAMILY_ASSEMBLE) &&
           cm_has_kernel(cm_cpu(), request);
}

static void note_edge(const cm_plan *plan, struct island islands[], size_t from, size_t to) {
    cm_device *giver = plan->placement[from], *taker = plan->placement[to];
    if (giver == taker) return;
    struct island *source = island_of(islands, from), *sink = island_of(islands, to);
    *(giver && !cm_memory_of(giver) ? &sink->is_fed : &sink->stays) = true;
    *(taker && !cm_memory_of(taker) ? &source->feeds : &source->stays) = true;
}

/* An island of light nodes between nodes on the host would copy its operands there and back, to
 * save less than that. So the CPU takes it. */
static cm_status sink_islands(cm_plan *plan) {
    cm_node *const *nodes = plan->graph->nodes.items;
    size_t count = plan->graph->nodes.count;
    struct island *islands = cm_temporary(count, sizeof *islands);
    if (!islands) return CM_ERROR_MEMORY;
    for (size_t n = 0; n < count; n++) {
        islands[n].parent = n;
        for (int i = 0; i < nodes[n]->request.input_count; i++) {
            ptrdiff_t from = producer_of(plan, nodes[n]->request.inputs[i]);
            if (from >= 0 && plan->placement[from] == plan->placement[n])
                island_of(islands, (size_t)from)->parent = island_of(islands, n)->parent;
        }
    }
    for (size_t n = 0; n < count; n++) {
        const cm_request *request = &nodes[n]->request;
        struct island *island = island_of(islands, n);
        island->stays |= !plan->placement[n] || !cm_memory_of(plan->placement[n]);
        island->stays = island->stays || !is_light(request);
        for (int i = 0; i < request->input_count; i++) {
            ptrdiff_t from = producer_of(plan, request->inputs[i]);
            if (from >= 0) note_edge(plan, islands, (size_t)from, n);
        }
        for (int i = 0; i < cm_output_count(request->op); i++)
            island->stays |=
                plan->values.items[cm_value_number(plan, &nodes[n]->outputs[i])].assigns >= 0;
    }
    for (size_t n = 0; n < count; n++) {
        const struct island *island = island_of(islands, n);
        if (!island->stays && island->is_fed && island->feeds) plan->placement[n] = cm_cpu();
    }
    return CM_OK;
}

/* ---- The order ---- */

struct rank {
    size_t stage;     /* the urgent calls that come before it */
    size_t crossings; /* between devices, on the longest way to the node */
    size_t device;    /* its place in the chain */
    size_t depth;     /* kernels on the longest way to it; equal ones are independent */
    size_t node;
};

static int by_rank(const void *a, const void *b) {
    const struct rank *x = a, *y = b;
    if (x->stage != y->stage) return x->stage < y->stage ? -1 : 1;
    if (x->crossings != y->crossings) return x->crossings < y->crossings ? -1 : 1;
    if (x->device != y->device) return x->device < y->device ? -1 : 1;
    if (x->depth != y->depth) return x->depth < y->depth ? -1 : 1;
    return x->node < y->node ? -1 : 1;
}

/* An urgent call ends a stage, which has what that call needs and no earlier one did. A node that
 * none needs is in the stage of its latest input, or in the next if that is the call itself. */
static void set_stages(const cm_plan *plan, struct rank ranks[]) {
    cm_node *const *nodes = plan->graph->nodes.items;
    size_t count = plan->graph->nodes.count, calls = 0;
    for (size_t n = 0; n < count; n++)
        ranks[n].stage = cm_is_urgent(nodes[n]->request.op) ? calls++ : SIZE_MAX;
    for (size_t n = calls ? count : 0; n--;) {
        for (int i = 0; i < nodes[n]->request.input_count; i++) {
            ptrdiff_t from = producer_of(plan, nodes[n]->request.inputs[i]);
            if (from >= 0) ranks[from].stage = CM_MIN(ranks[from].stage, ranks[n].stage);
        }
    }
    for (size_t n = 0; n < count; n++) {
        if (ranks[n].stage != SIZE_MAX) continue;
        ranks[n].stage = 0;
        for (int i = 0; calls && i < nodes[n]->request.input_count; i++) {
            ptrdiff_t from = producer_of(plan, nodes[n]->request.inputs[i]);
            if (from < 0) continue;
            size_t stage = ranks[from].stage + cm_is_urgent(nodes[from]->request.op);
            ranks[n].stage = CM_MAX(ranks[n].stage, stage);
        }
    }
}

/* Gathers each device's nodes into as few stretches as their inputs allow and, for threads across
 * branches, independent nodes side by side. With neither to do, the order is the graph's. */
static cm_status order_nodes(cm_plan *plan) {
    const cm_target *target = &plan->target;
    size_t count = plan->graph->nodes.count;
    bool gathers = cm_optimizes(target, CM_OPTIMIZE_ALL), spreads = target->branch_threads > 1;
    struct rank *ranks = cm_temporary(count, sizeof *ranks);
    if (!ranks) return CM_ERROR_MEMORY;
    for (size_t n = 0; n < count; n++) {
        const cm_request *request = &plan->graph->nodes.items[n]->request;
        struct rank *rank = &ranks[n];
        rank->node = n;
        while (gathers && cm_target_at(target, rank->device) &&
               cm_target_at(target, rank->device) != plan->placement[n])
            rank->device++;
        for (int i = 0; i < request->input_count; i++) {
            ptrdiff_t from = producer_of(plan, request->inputs[i]);
            if (from < 0) continue;
            size_t crossings = ranks[from].crossings + (ranks[from].device != rank->device);
            rank->crossings = CM_MAX(rank->crossings, crossings);
            rank->depth = CM_MAX(rank->depth, ranks[from].depth);
        }
        rank->depth += spreads && !request->op->view;
    }
    set_stages(plan, ranks);
    qsort(ranks, count, sizeof *ranks, by_rank);
    for (size_t n = 0; n < count; n++) plan->order[n] = ranks[n].node;
    return CM_OK;
}

static cm_status add_side(cm_plan *plan, cm_device *device) {
    if (!device || cm_side_of(plan, device) < plan->side_count) return CM_OK;
    if (plan->side_count == CM_SIDES)
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "a graph cannot be split among more than %d separate memories", CM_SIDES);
    plan->sides[plan->side_count++] = cm_memory_of(device) ? device : cm_cpu();
    return CM_OK;
}

cm_status cm_partition(cm_plan *plan) {
    size_t count = plan->graph->nodes.count;
    plan->placement = cm_allocate(count, sizeof(cm_device *));
    plan->order = cm_allocate(count, sizeof *plan->order);
    if (!plan->placement || !plan->order) return CM_ERROR_MEMORY;
    bool is_split = false;
    for (size_t n = 0; n < count; n++) {
        const cm_request *request = &plan->graph->nodes.items[n]->request;
        plan->placement[n] = choose(plan, request);
        is_split |= plan->placement[n] != plan->device;
        if (!plan->placement[n] && !plan->target.is_survey)
            return cm_raise_untaken(&plan->target, request);
    }
    follow_readers(plan);
    if (is_split && cm_optimizes(&plan->target, CM_OPTIMIZE_ALL) &&
        cm_target_allows(&plan->target, cm_cpu()))
        CM_TRY(sink_islands(plan));
    CM_TRY(add_side(plan, plan->device));
    if (is_split) CM_TRY(add_side(plan, cm_cpu()));
    for (size_t n = 0; n < count; n++) CM_TRY(add_side(plan, plan->placement[n]));
    return order_nodes(plan);
}
