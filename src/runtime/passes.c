#include "runtime/passes.h"

#include "ops/stored.h"

/* A folded constant may be this large, or as large as what it is made from. Past that it is cheaper
 * to compute than to keep: a broadcast stays one element, and small weights stay small. */
enum { FREE_FOLDED_BYTES = 1 << 16 };

struct optimizer {
    cm_device *device;
    bool no_fallback;
    cm_map recorded; /* nodes by the hash of their request; each holds a reference */
};

static bool is_worth_folding(const cm_request *request, const cm_type outputs[]) {
    if (request->op->view) return true;
    if (cm_is_unpacking(request)) return false;
    size_t budget = FREE_FOLDED_BYTES;
    for (int i = 0; i < request->input_count; i++) budget += request->inputs[i]->storage->bytes;
    size_t count = (size_t)cm_shape_count(&outputs[0].shape).size;
    return count * cm_dtype_size(outputs[0].dtype) <= budget;
}

static uint64_t hash_of(const cm_request *request) {
    uint64_t hash = cm_attributes_hash((uintptr_t)request->op, request->op, request->attributes);
    for (int i = 0; i < request->input_count; i++) hash = cm_hash(hash, request->inputs[i]->id);
    return cm_hash(hash, 0);
}

static bool is_repeat(const cm_request *a, const cm_request *b) {
    if (a->op != b->op || a->input_count != b->input_count) return false;
    for (int i = 0; i < a->input_count; i++)
        if (a->inputs[i]->id != b->inputs[i]->id) return false;
    return cm_attributes_same(a->op, a->attributes, b->attributes);
}

static cm_tensor *record_once(struct optimizer *optimizer, const cm_request *request) {
    uint64_t hash = hash_of(request);
    cm_node *earlier = cm_map_get(&optimizer->recorded, hash);
    if (earlier && is_repeat(&earlier->request, request)) return cm_node_result(cm_share(earlier));
    cm_tensor *result = cm_record(request);
    if (earlier || cm_status_of(result)) return result;
    cm_node *node = cm_member_at(result, 0)->node;
    if (!cm_map_put(&optimizer->recorded, hash, node)) return cm_failure();
    cm_retain(node);
    return result;
}

static cm_tensor *optimize(void *context, const cm_request *request) {
    struct optimizer *optimizer = context;
    if (cm_is_constant(request)) {
        cm_type outputs[CM_MAX_OUTPUTS];
        CM_REQUIRE(cm_infer_request(request, outputs));
        if (is_worth_folding(request, outputs)) return cm_evaluate(request);
    }
    cm_tensor *fused = request->op->fuse ? request->op->fuse(request, optimizer->device) : NULL;
    if (fused) return fused;
    bool is_control = request->op->owner && !request->op->body;
    if (request->op->view || request->op->generate || is_control ||
        cm_has_kernel(optimizer->device, request))
        return record_once(optimizer, request);
    if (cm_can_decompose(request)) return cm_decompose(request);
    bool on_cpu = cm_has_kernel(cm_cpu(), request);
    if (on_cpu && !optimizer->no_fallback) return record_once(optimizer, request);
    return cm_fail(CM_ERROR_UNSUPPORTED, "%s: %s has no kernel for this%s",
                   cm_request_text(request).chars, optimizer->device->name,
                   on_cpu ? ", and falling back to the CPU is turned off" : "");
}

cm_graph *cm_optimize(const cm_graph *graph, cm_device *device, bool no_fallback) {
    struct optimizer optimizer = {device, no_fallback};
    cm_graph *result = cm_graph_rewrite(graph, optimize, &optimizer);
    cm_map_each(&optimizer.recorded, cm_release);
    cm_map_free(&optimizer.recorded);
    return result;
}
