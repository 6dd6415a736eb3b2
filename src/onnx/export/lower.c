#include "onnx/export/lower.h"

#include "onnx/export/rows.h"
#include "ops/elementwise.h"
#include "trace/repeats.h"

#include <cameo/ops.h>

struct lowering {
    int opset;
    cm_repeats recorded;
};

/* The type that a row must take: that of the first input which is not a condition. */
static cm_dtype working_dtype(const cm_request *request) {
    if (!request->input_count) return CM_I64;
    return request->inputs[request->op == &cm_elementwise_ops[CM_WHERE].op]->type.dtype;
}

/* Computes it in a type that the row takes, and that holds every value of its own. */
static cm_tensor *widen(const cm_request *request, const cm_export_row *row, cm_dtype result) {
    cm_dtype dtype = working_dtype(request);
    cm_dtype wide = cm_dtype_is_half(dtype) ? CM_F32 : row->dtypes >> CM_I64 & 1 ? CM_I64 : CM_F64;
    if (cm_dtype_is_narrow(dtype)) wide = cm_dtype_widened(dtype);
    if (cm_dtype_bits(dtype) >= cm_dtype_bits(wide))
        return cm_fail(CM_ERROR_UNSUPPORTED, "%s: ONNX has no %s of %s",
                       cm_request_text(request).chars, row->op_type, cm_dtype_name(dtype));
    cm_tensor *few[CM_FEW_INPUTS], **inputs = CM_ROOM(few, request->input_count);
    if (!inputs) return cm_failure();
    for (int i = 0; i < request->input_count; i++) {
        cm_tensor *x = request->inputs[i];
        bool is_condition = !i && request->op == &cm_elementwise_ops[CM_WHERE].op;
        inputs[i] = x->type.dtype == dtype && !is_condition ? cm_cast(x, wide) : x;
    }
    return cm_cast(cm_apply(request->op, request->attributes, inputs, request->input_count),
                   result);
}

int cm_first_opset_of(cm_dtype dtype) {
    static const int since[CM_DTYPE_LIMIT] = {
        [CM_F8_E4M3] = 19, [CM_F8_E4M3FNUZ] = 19, [CM_F8_E5M2] = 19, [CM_F8_E5M2FNUZ] = 19,
        [CM_U4] = 21,      [CM_I4] = 21,          [CM_F4_E2M1] = 23, [CM_F8_E8M0] = 24,
        [CM_U2] = 25,      [CM_I2] = 25};
    return cm_dtype_is_narrow(dtype) ? since[dtype] : 1;
}

static cm_status check_dtype(cm_dtype dtype, int opset) {
    if (opset >= cm_first_opset_of(dtype)) return CM_OK;
    return cm_raise(CM_ERROR_UNSUPPORTED, "%s needs opset %d or later, not %d",
                    cm_dtype_name(dtype), cm_first_opset_of(dtype), opset);
}

/* Few operators take the narrow types. */
static bool takes(const cm_export_row *row, const cm_op *op, cm_dtype dtype) {
    if (cm_dtype_is_narrow(dtype)) return op == &cm_op_cast || op == &cm_op_identity || op->owner;
    return row->dtypes >> dtype & 1;
}

static cm_tensor *lower(const cm_request *request, struct lowering *lowering) {
    int opset = lowering->opset;
    cm_type outputs[CM_MAX_OUTPUTS];
    CM_REQUIRE(cm_infer_request(request, outputs));
    CM_REQUIRE(check_dtype(working_dtype(request), opset) || check_dtype(outputs[0].dtype, opset));
    if (cm_is_small_constant(request, outputs)) return cm_evaluate(request);

    const cm_export_row *row = cm_find_export_row(request->op);
    if (!row || opset < row->lowest_opset) {
        if (request->op->body) return cm_decompose(request);
        if (!row)
            return cm_fail(CM_ERROR_UNSUPPORTED, "%s has no ONNX operator", request->op->name);
        return cm_fail(CM_ERROR_UNSUPPORTED, "%s needs opset %d or later, not %d",
                       request->op->name, row->lowest_opset, opset);
    }
    cm_tensor *other = row->fallback ? row->fallback(request, opset) : NULL;
    if (other) return other;
    if (takes(row, request->op, working_dtype(request)))
        return cm_record_once(&lowering->recorded, request);
    return widen(request, row, outputs[0].dtype);
}

/* Constants come to the host first, so that the file is the same wherever they were. */
static cm_tensor *export_rule(void *lowering, const cm_request *request) {
    cm_tensor *few[CM_FEW_INPUTS], **inputs = CM_ROOM(few, request->input_count);
    if (!inputs) return cm_failure();
    cm_trace *trace = cm_trace_switch(NULL);
    bool fine = true;
    for (int i = 0; fine && i < request->input_count; i++) {
        cm_tensor *x = request->inputs[i];
        inputs[i] = x->storage && x->storage->device ? cm_on_host(x, "cm_export") : x;
        fine = !cm_status_of(inputs[i]);
    }
    cm_trace_switch(trace);
    if (!fine) return cm_failure();
    return lower(&(cm_request){request->op, request->attributes, inputs, request->input_count},
                 lowering);
}

cm_graph *cm_lower_for_export(const cm_graph *graph, int opset) {
    struct lowering lowering = {opset};
    cm_graph *result = cm_graph_rewrite(graph, export_rule, &lowering);
    cm_repeats_free(&lowering.recorded);
    return result;
}
