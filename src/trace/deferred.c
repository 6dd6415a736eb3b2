#include "trace/deferred.h"

#include "trace/trace.h"

#include <cameo/autograd.h>

cm_tensor *cm_defer(const cm_op *op, const void *attributes, cm_tensor *const inputs[], int count) {
    if (cm_tracing()) return cm_apply(op, attributes, inputs, count);
    cm_tensor *few[CM_FEW_INPUTS], **referred = CM_ROOM(few, count);
    if (!referred) return cm_failure();
    for (int i = 0; i < count; i++) {
        referred[i] = cm_refer(inputs[i], op->name);
        CM_REQUIRE(cm_status_of(referred[i]));
    }
    return cm_record(&(cm_request){op, attributes, referred, count});
}

cm_tensor *cm_widened(cm_tensor *x) {
    if (!cm_is(x, &cm_tensor_class) || !cm_dtype_is_half(x->type.dtype)) return x;
    return cm_defer(&cm_op_cast, &(cm_cast_attributes){CM_F32}, &x, 1);
}

static cm_tensor *fuse_or_evaluate(const cm_request *request) {
    cm_type types[CM_MAX_OUTPUTS];
    CM_REQUIRE(cm_infer_request(request, types));
    cm_tensor *fused = request->op->fuse ? request->op->fuse(request, NULL) : NULL;
    if (fused) return cm_resolve(fused, request->op->name);
    cm_tensor *few[CM_FEW_INPUTS], **inputs = CM_ROOM(few, request->input_count);
    if (!inputs) return cm_failure();
    for (int i = 0; i < request->input_count; i++) {
        inputs[i] = cm_resolve(request->inputs[i], request->op->name);
        CM_REQUIRE(cm_status_of(inputs[i]));
    }
    return cm_evaluate(
        &(cm_request){request->op, request->attributes, inputs, request->input_count});
}

/* The scope lets go of whatever was expanded on the way. */
static cm_tensor *evaluate(const cm_request *request) {
    cm_scope scope = cm_scope_begin();
    cm_trace *trace = cm_trace_switch(NULL);
    cm_no_grad();
    cm_set_precision(NULL);
    cm_tensor *result = fuse_or_evaluate(request);
    cm_trace_switch(trace);
    return cm_scope_return(scope, result);
}

cm_tensor *cm_compute(cm_tensor *x) {
    return evaluate(&x->node->request);
}

/* History keeps the deferred inputs, so a gradient rule gets the small form as well. */
cm_tensor *cm_apply_deferred(const cm_request *request) {
    return request->op->view ? cm_record(request) : cm_with_history(request, evaluate(request));
}
