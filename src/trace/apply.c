#include "trace/apply.h"

#include "trace/casts.h"
#include "trace/closure.h"
#include "trace/deferred.h"
#include "trace/precision.h"
#include "trace/strings.h"
#include "trace/variable.h"

#include <cameo/autograd.h>
#include <cameo/ops.h>

/* Tracing computes constants of up to this many elements, so that sizes and axes stay readable. */
enum { MOST_FOLDED = 64 };

cm_tensor *cm_refer(cm_tensor *x, const char *function) {
    CM_REQUIRE(cm_check_tensor(x, function));
    if (cm_is_outside(x)) return cm_capture(x, function);
    if (x->slot) return cm_variable_read(x);
    if (cm_is_deferred(x) && cm_tracing()) {
        const cm_request *request = &x->node->request;
        return cm_apply(request->op, request->attributes, request->inputs, request->input_count);
    }
    if (x->trace && x->trace != cm_trace_id())
        return cm_fail(CM_ERROR_TRACE,
                       "%s: the tensor %s has no data, and its trace is not running", function,
                       cm_type_text(&x->type).chars);
    return x;
}

cm_tensor *cm_resolve(cm_tensor *x, const char *function) {
    x = cm_refer(x, function);
    if (cm_status_of(x) || !cm_is_deferred(x)) return x;
    return cm_with_history(&(cm_request){&cm_op_identity, NULL, &x, 1}, cm_compute(x));
}

bool cm_is_constant(const cm_request *request) {
    for (int i = 0; i < request->input_count; i++)
        if (!request->inputs[i]->storage || request->inputs[i]->storage->device) return false;
    return !request->op->owner && cm_attributes_are_fixed(request->op, request->attributes);
}

static bool is_small(const cm_type *type) {
    return cm_shape_count(&type->shape).size <= MOST_FOLDED;
}

bool cm_is_small_constant(const cm_request *request, const cm_type outputs[]) {
    bool small = cm_is_constant(request) && is_small(&outputs[0]);
    for (int i = 0; small && i < request->input_count; i++)
        small = is_small(&request->inputs[i]->type);
    return small;
}

static cm_tensor *trace_request(const cm_request *request) {
    cm_type outputs[CM_MAX_OUTPUTS];
    CM_REQUIRE(cm_infer_request(request, outputs));
    if (cm_is_small_constant(request, outputs))
        return cm_with_history(request, cm_evaluate(request));
    cm_tensor *folded = cm_fold_dims(request);
    return folded ? folded : cm_record(request);
}

static cm_tensor *run_eagerly(const cm_request *request) {
    const cm_op *op = request->op;
    /* Its gradient would only apply the body a second time. */
    if (op->body && !op->family && !op->gradient && cm_keeps_history(request)) {
        cm_type outputs[CM_MAX_OUTPUTS];
        return cm_infer_request(request, outputs) ? cm_failure() : cm_decompose(request);
    }
    return cm_with_history(request, cm_evaluate(request));
}

/* Whether there is nothing to check, read, capture, convert or remember before computing on it. */
static bool is_ready(const cm_tensor *x) {
    return cm_is(x, &cm_tensor_class) && x->storage && !x->trace && !x->requires_grad &&
           x->type.dtype == CM_F32;
}

cm_tensor *cm_apply(const cm_op *op, const void *attributes, cm_tensor *const inputs[], int count) {
    int ready = 0;
    while (ready < count && is_ready(inputs[ready])) ready++;
    if (ready == count && !cm_tracing() && !cm_current_precision())
        return cm_evaluate(&(cm_request){op, attributes, inputs, count});

    cm_tensor *few[CM_FEW_INPUTS], **resolved = CM_ROOM(few, count);
    if (!resolved) return cm_failure();
    for (int i = 0; i < count; i++) {
        resolved[i] = cm_refer(inputs[i], op->name);
        if (cm_status_of(resolved[i])) return resolved[i];
    }
    cm_precision *mode = cm_current_precision();
    if (mode) CM_REQUIRE(mode->convert(mode, op, inputs, resolved, count));
    cm_request request = {op, attributes, resolved, count};
    for (int i = 0; i < count; i++)
        if (resolved[i]->type.dtype == CM_STRING) return cm_apply_to_strings(&request);
    for (int i = 0; i < count; i++)
        if (cm_is_deferred(resolved[i])) return cm_apply_deferred(&request);
    const cm_trace *trace = cm_tracing();
    if (!trace) return run_eagerly(&request);
    if (!trace->rule) return trace_request(&request);
    /* An identity only marks history, which a rewritten graph has no more use for. */
    return op == &cm_op_identity && count == 1 ? resolved[0]
                                               : trace->rule(trace->rule_context, &request);
}

cm_tensor *cm_record(const cm_request *request) {
    cm_type outputs[CM_MAX_OUTPUTS];
    CM_REQUIRE(cm_infer_request(request, outputs));
    cm_node *node = cm_node_new(request, outputs);
    if (!node) return cm_failure();
    for (int i = 0; i < cm_output_count(request->op); i++) node->outputs[i].trace = cm_trace_id();
    return cm_node_result(node);
}

static cm_tensor *wrap(const cm_request *request, cm_tensor *values) {
    cm_type types[CM_MAX_OUTPUTS];
    int count = cm_output_count(request->op);
    types[0] = cm_member_at(values, 0)->type;
    for (int i = 1; i < count; i++) types[i] = cm_member_at(values, i)->type;
    cm_node *node = cm_node_new(request, types);
    if (!node) return cm_failure();
    for (int i = 0; i < count; i++) {
        const cm_tensor *value = cm_member_at(values, i);
        node->outputs[i].storage = cm_retain(value->storage);
        node->outputs[i].layout = value->layout;
        node->outputs[i].trace = value->trace;
    }
    return cm_node_result(node);
}

cm_tensor *cm_with_history(const cm_request *request, cm_tensor *values) {
    if (cm_status_of(values) || !cm_keeps_history(request)) return values;
    /* A comparison or an argmax ends the history, and must not keep it alive. */
    if (!cm_is_tuple(values) && !cm_dtype_is_float(values->type.dtype)) return values;
    return wrap(request, values);
}

cm_tensor *cm_alias(cm_tensor *x, bool requires_grad) {
    if (cm_status_of(x)) return x;
    if (x->storage && !requires_grad) return cm_tensor_over(x->storage, &x->layout);
    cm_tensor *alias = wrap(&(cm_request){&cm_op_identity, NULL, &x, 1}, x);
    if (!cm_status_of(alias)) alias->requires_grad = requires_grad;
    return alias;
}

/* ---- Decomposing ---- */

static bool can_widen(const cm_request *request) {
    const cm_op *op = request->op;
    if (cm_computes_narrow(request)) return true;
    /* Moving halves rounds nothing, and a stored weight's op does its own widening. */
    if (op == &cm_op_cast || op->owner || (op->moves && op->body) || op->family == CM_FAMILY_STORED)
        return false;
    for (int i = 0; i < request->input_count; i++)
        if (cm_dtype_is_half(request->inputs[i]->type.dtype)) return true;
    return false;
}

static cm_tensor *widen(const cm_request *request) {
    cm_type types[CM_MAX_OUTPUTS];
    CM_REQUIRE(cm_infer_request(request, types));
    cm_tensor *few[CM_FEW_INPUTS], **inputs = CM_ROOM(few, request->input_count);
    if (!inputs) return cm_failure();
    for (int i = 0; i < request->input_count; i++) {
        cm_tensor *x = request->inputs[i];
        inputs[i] = cm_dtype_is_narrow(x->type.dtype) ? cm_cast(x, cm_dtype_widened(x->type.dtype))
                                                      : cm_widened(x);
    }
    cm_tensor *wide = cm_apply(request->op, request->attributes, inputs, request->input_count);
    cm_tensor *outputs[CM_MAX_OUTPUTS] = {NULL};
    int count = cm_output_count(request->op);
    for (int i = 0; i < count; i++) outputs[i] = cm_cast(cm_member_at(wide, i), types[i].dtype);
    return cm_pack(outputs, count);
}

bool cm_can_decompose(const cm_request *request) {
    return request->op->body || can_widen(request);
}

cm_tensor *cm_decompose(const cm_request *request) {
    cm_scope scope = cm_scope_begin();
    cm_set_precision(NULL);
    return cm_scope_return(scope, can_widen(request) ? widen(request) : request->op->body(request));
}

static cm_tensor *apply_in_pieces(void *context, cm_tensor *const inputs[]) {
    const cm_pullback *pullback = context;
    return cm_decompose(
        &(cm_request){pullback->op, pullback->attributes, inputs, pullback->input_count});
}

void cm_differentiate_body(const cm_pullback *pullback) {
    pullback->through(apply_in_pieces, (void *)pullback, pullback->inputs, pullback->needs,
                      pullback->input_count, pullback->upstream, pullback->results);
}

/* ---- Identity and cast ---- */

static bool view_identity(const void *attributes, const cm_layout *input, cm_layout *output) {
    (void)attributes;
    *output = *input;
    return true;
}

void cm_pass_gradient(const cm_pullback *pullback) {
    pullback->results[0] = pullback->upstream[0];
}

const cm_op cm_op_identity = {
    .name = "identity",
    .infer = cm_infer_same,
    .view = view_identity,
    .gradient = cm_pass_gradient,
    .moves = 1,
};

static const char *infer_cast(const cm_signature *signature, cm_type outputs[]) {
    const cm_cast_attributes *cast = signature->attributes;
    outputs[0] = (cm_type){(cm_dtype)cast->dtype, signature->inputs[0]->shape};
    return NULL;
}

const cm_op cm_op_cast = {
    .name = "cast",
    CM_ATTRIBUTES(cm_cast_attributes, CM_FIELD(cm_cast_attributes, INTEGER, dtype)),
    .infer = infer_cast,
    .family = CM_FAMILY_COPY,
    .fuse = cm_fuse_narrowing,
    .gradient = cm_pass_gradient,
    .strided = true,
};

cm_tensor *cm_cast(cm_tensor *x, cm_dtype dtype) {
    CM_REQUIRE_TENSOR(x);
    if (x->is_literal) return cm_constant(dtype, x->literal);
    if (x->type.dtype == dtype) return cm_share(cm_resolve(x, __func__));
    return CM_APPLY(&cm_op_cast, &(cm_cast_attributes){dtype}, x);
}

cm_tensor *cm_dense(cm_tensor *x) {
    if (cm_status_of(x) || cm_layout_is_dense(&x->layout)) return x;
    return cm_evaluate(&(cm_request){&cm_op_cast, &(cm_cast_attributes){x->type.dtype}, &x, 1});
}
