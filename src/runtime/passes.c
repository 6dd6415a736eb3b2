#include "runtime/passes.h"

#include "ops/stored.h"
#include "trace/repeats.h"

/* A folded constant may be this large, or as large as what it is made from. Past that it is cheaper
 * to compute than to keep: a broadcast stays one element, and small weights stay small. */
enum { FREE_FOLDED_BYTES = 1 << 16 };

struct optimizer {
    cm_device *device;
    bool no_fallback;
    cm_repeats recorded;
};

static bool is_worth_folding(const cm_request *request, const cm_type outputs[]) {
    if (request->op->view) return true;
    if (cm_is_unpacking(request)) return false;
    size_t budget = FREE_FOLDED_BYTES;
    for (int i = 0; i < request->input_count; i++) budget += request->inputs[i]->storage->bytes;
    size_t count = (size_t)cm_shape_count(&outputs[0].shape).size;
    return count * cm_dtype_size(outputs[0].dtype) <= budget;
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
        return cm_record_once(&optimizer->recorded, request);
    if (cm_can_decompose(request)) return cm_decompose(request);
    bool on_cpu = cm_has_kernel(cm_cpu(), request);
    if (on_cpu && !optimizer->no_fallback) return cm_record_once(&optimizer->recorded, request);
    return cm_fail(CM_ERROR_UNSUPPORTED, "%s: %s has no kernel for this%s",
                   cm_request_text(request).chars, optimizer->device->name,
                   on_cpu ? ", and falling back to the CPU is turned off" : "");
}

cm_graph *cm_optimize(const cm_graph *graph, cm_device *device, bool no_fallback) {
    struct optimizer optimizer = {device, no_fallback};
    cm_graph *result = cm_graph_rewrite(graph, optimize, &optimizer);
    cm_repeats_free(&optimizer.recorded);
    return result;
}
