#include "runtime/passes.h"

#include "base/budget.h"
#include "ops/stored.h"
#include "runtime/fusion.h"
#include "runtime/layout.h"
#include "runtime/patterns.h"
#include "runtime/plan.h"
#include "trace/repeats.h"

/* A folded constant may be this large, or as large as what it is made from. Past that it is cheaper
 * to compute than to keep: a broadcast stays one element, and small weights stay small. */
enum { FREE_FOLDED_BYTES = 1 << 16 };

/* Nor is a vast broadcast read, so that a plan is quick to make whatever its runs would take. */
enum { MOST_BROADCAST_BYTES = 1 << 24 };

struct optimizer {
    const cm_target *target;
    bool simplifies, recognizes, lays_out;
    cm_mover mover;
    cm_repeats recorded;
};

static bool is_worth_folding(const cm_request *request, const cm_type outputs[]) {
    if (request->op->view) return true;
    if (cm_is_unpacking(request)) return false;
    size_t budget = FREE_FOLDED_BYTES;
    for (int i = 0; i < request->input_count; i++) budget += request->inputs[i]->storage->bytes;
    for (int i = 0; i < request->input_count; i++)
        if (cm_layout_bytes(&request->inputs[i]->layout) > budget + MOST_BROADCAST_BYTES)
            return false;
    size_t count = (size_t)cm_shape_count(&outputs[0].shape).size;
    return count * cm_dtype_size(outputs[0].dtype) <= budget;
}

static cm_tensor *keep(struct optimizer *optimizer, const cm_request *request) {
    return cm_optimizes(optimizer->target, CM_OPTIMIZE_BASIC)
               ? cm_record_once(&optimizer->recorded, request)
               : cm_record(request);
}

/* The body of what it finds must not be found again. */
static cm_tensor *recognize(struct optimizer *optimizer, const cm_request *request) {
    optimizer->recognizes = false;
    cm_tensor *whole = cm_recognize(request, optimizer->target->device);
    optimizer->recognizes = true;
    return whole;
}

static cm_tensor *optimize(void *context, const cm_request *request) {
    struct optimizer *optimizer = context;
    const cm_target *target = optimizer->target;
    const cm_op *op = request->op;
    CM_REQUIRE(cm_budget_check_time());
    if (cm_is_constant(request)) {
        cm_type outputs[CM_MAX_OUTPUTS];
        CM_REQUIRE(cm_infer_request(request, outputs));
        if (cm_optimizes(target, CM_OPTIMIZE_BASIC) ? is_worth_folding(request, outputs)
                                                    : cm_is_small_constant(request, outputs))
            return cm_evaluate(request);
    }
    if (cm_plugin_takes(target, request)) return keep(optimizer, request);
    bool is_home_used = cm_target_allows(target, target->device);
    if (op->fuse && is_home_used && cm_optimizes(target, CM_OPTIMIZE_EXTENDED)) {
        cm_tensor *fused = op->fuse(request, target->device);
        if (fused) return fused;
    }
    const cm_stored_product *product = op == &cm_op_stored_product ? request->attributes : NULL;
    if (target->quantizes && product && product->packing.block && !product->packing.quantizes)
        return cm_apply(op, &(cm_stored_product){{product->packing.block, true}, product->by_rows},
                        request->inputs, request->input_count);
    cm_tensor *better = optimizer->simplifies ? cm_simplify(request) : NULL;
    if (!better && optimizer->recognizes) better = recognize(optimizer, request);
    if (!better && optimizer->lays_out) better = cm_lay_out(&optimizer->mover, request);
    if (better) return better;
    if (op->view || op->generate || (op->owner && !op->body) ||
        (is_home_used && cm_has_kernel(target->device, request)))
        return keep(optimizer, request);
    if (cm_can_decompose(request)) return cm_decompose(request);
    if (cm_first_taker(target, request) || target->is_survey) return keep(optimizer, request);
    cm_raise_untaken(target, request);
    return cm_failure();
}

static cm_graph *run(const cm_graph *graph, struct optimizer optimizer) {
    cm_graph *result = cm_graph_rewrite(graph, optimize, &optimizer);
    cm_repeats_free(&optimizer.recorded);
    cm_map_free(&optimizer.mover.results);
    return result;
}

cm_graph *cm_optimize(const cm_graph *graph, const cm_target *target) {
    return run(graph, (struct optimizer){target});
}

static bool assigns(const cm_graph *graph) {
    for (size_t i = 0; i < graph->states.count; i++)
        if (graph->states.items[i].assigned) return true;
    return false;
}

/* A pattern could take pieces from a device that comes first, and a training step needs them. */
cm_graph *cm_optimize_and_fuse(const cm_graph *graph, const cm_target *target) {
    CM_REQUIRE(cm_pass(graph));
    if (!cm_optimizes(target, CM_OPTIMIZE_ALL) || !cm_target_allows(target, target->device))
        return cm_optimize(graph, target);
    bool is_first = cm_target_at(target, 0) == target->device;
    cm_graph *better =
        run(graph, (struct optimizer){target, is_first, is_first && !assigns(graph)});
    if (is_first && target->device == cm_cpu() && !cm_status_of(better) &&
        cm_gains_by_layout(better))
        better = run(better, (struct optimizer){target, .lays_out = true});
    return cm_fuse_chains(better, target);
}
