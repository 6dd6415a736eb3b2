/* Computing one request now, on the device of its inputs. */
#include "trace/apply.h"
#include "trace/provider.h"
#include "trace/shortcut.h"
#include "trace/trace.h"

#include <cameo/autograd.h>

static cm_tensor *take_view(const cm_request *request, const cm_type *type) {
    cm_tensor *x = request->inputs[0];
    cm_layout layout;
    cm_layout_of(type, &layout);
    if (!request->op->view(request->attributes, &x->layout, &layout)) {
        x = cm_dense(x);
        if (cm_status_of(x)) return x;
        request->op->view(request->attributes, &x->layout, &layout);
    }
    /* An empty view must not point outside its storage. */
    if (!cm_layout_count(&layout)) layout.offset = 0;
    return cm_tensor_over(x->storage, &layout);
}

static cm_tensor *generate(const cm_request *request, const cm_type *type) {
    cm_tensor *x = cm_tensor_blank(type, request->op->name);
    if (!cm_status_of(x)) request->op->generate(request->attributes, cm_elements(x));
    return x;
}

static bool follows_others(const cm_tensor *x) {
    int64_t first;
    return !x->storage->device && cm_layout_span(&x->layout, &first) <= 1;
}

static cm_device *choose_device(const cm_request *request) {
    cm_device *device = NULL;
    for (int i = 0; !device && i < request->input_count; i++)
        device = request->inputs[i]->storage->device;
    for (int i = 0; device && i < request->input_count; i++) {
        const cm_tensor *x = request->inputs[i];
        if (x->storage->device != device && !follows_others(x))
            return cm_fail(CM_ERROR_DEVICE, "%s: the inputs are on %s and %s; move one with cm_to",
                           cm_request_text(request).chars, device->name,
                           cm_storage_device(x->storage)->name);
    }
    return device ? device : cm_cpu();
}

static cm_tensor *run_kernel(cm_device *device, const cm_request *request, const cm_type types[]) {
    const cm_op *op = request->op;
    int input_count = request->input_count, output_count = cm_output_count(op);
    cm_operand few_operands[CM_FEW_INPUTS + CM_MAX_OUTPUTS];
    cm_storage *few_slots[CM_FEW_INPUTS + CM_MAX_OUTPUTS];
    cm_operand *operands = CM_ROOM(few_operands, input_count + output_count);
    cm_storage **slots = CM_ROOM(few_slots, input_count + output_count);
    if (!operands || !slots) return cm_failure();

    cm_tensor *outputs[CM_MAX_OUTPUTS];
    bool empty = true;
    for (int i = 0; i < input_count + output_count; i++) {
        cm_tensor *x;
        if (i < input_count) {
            x = cm_transfer(request->inputs[i], device);
            if (!cm_reads_any_layout(op, i) || cm_is_plugin(device)) x = cm_dense(x);
        } else {
            x = outputs[i - input_count] = cm_tensor_on(device, &types[i - input_count]);
        }
        if (cm_status_of(x)) return x;
        empty &= i < input_count || !x->storage->bytes;
        operands[i] = (cm_operand){x->layout, i};
        slots[i] = x->storage;
    }
    cm_task task = {op,          request->attributes, operands,          operands + input_count,
                    input_count, .path = "",          .request = request};
    if (!empty) CM_REQUIRE(cm_provider_status(device, device->provider->run(device, &task, slots)));
    /* Waiting here keeps a failure with its op, and away from the optimizer. */
    if (op->can_fail) CM_REQUIRE(cm_device_finish(device));
    return cm_pack(outputs, output_count);
}

/* A plug-in knows nothing of layouts, so the CPU makes its tensors dense. */
static cm_tensor *copy_on_host(cm_device *device, const cm_request *request) {
    cm_tensor *x = cm_transfer(request->inputs[0], cm_cpu());
    if (cm_status_of(x)) return x;
    return cm_transfer(cm_evaluate(&(cm_request){request->op, request->attributes, &x, 1}), device);
}

static bool converts_follower(const cm_request *request, const cm_type *result) {
    if (request->op != &cm_op_cast) return false;
    const cm_tensor *x = request->inputs[0];
    return x->type.dtype != result->dtype && follows_others(x) && cm_layout_count(&x->layout) > 1;
}

/* Only its one stored element is converted, so that the result follows others too. */
static cm_tensor *convert_follower(const cm_request *request) {
    cm_layout layout = request->inputs[0]->layout;
    cm_tensor *one =
        cm_tensor_over(request->inputs[0]->storage, &(cm_layout){layout.dtype, 0, layout.offset});
    if (cm_status_of(one)) return one;
    one = cm_evaluate(&(cm_request){request->op, request->attributes, &one, 1});
    if (cm_status_of(one)) return one;
    layout.dtype = one->layout.dtype;
    layout.offset = one->layout.offset;
    return cm_tensor_over(one->storage, &layout);
}

static cm_tensor *run_body(const cm_request *request) {
    cm_trace *trace = cm_trace_switch(NULL);
    bool history = cm_set_grad_enabled(false);
    cm_tensor *result = cm_decompose(request);
    cm_set_grad_enabled(history);
    cm_trace_switch(trace);
    return result;
}

static cm_tensor *take_long_way(const cm_request *request) {
    const cm_op *op = request->op;
    cm_type types[CM_MAX_OUTPUTS];
    CM_REQUIRE(cm_infer_request(request, types));
    if (!cm_attributes_are_fixed(op, request->attributes))
        return cm_fail(CM_ERROR_TRACE, "%s: a named axis has a size only under a trace", op->name);
    if (op->view) return take_view(request, &types[0]);
    if (op->generate) return generate(request, &types[0]);
    if (converts_follower(request, &types[0])) return convert_follower(request);

    cm_device *device = choose_device(request);
    CM_REQUIRE(cm_status_of(device));
    if (op == &cm_op_cast && cm_is_plugin(device)) return copy_on_host(device, request);
    if (cm_has_kernel(device, request)) return run_kernel(device, request, types);
    if (cm_can_decompose(request)) return run_body(request);
    return cm_fail(CM_ERROR_UNSUPPORTED, "%s: %s has no kernel for this",
                   cm_request_text(request).chars, device->name);
}

static _Atomic(cm_shortcut *) offered_shortcut;

void cm_offer_shortcut(cm_shortcut *offered) {
    offered_shortcut = offered;
}

cm_tensor *cm_evaluate(const cm_request *request) {
    cm_shortcut *shortcut = request->op->family == CM_FAMILY_ELEMENTWISE ? offered_shortcut : NULL;
    cm_tensor *result = shortcut ? shortcut(request) : NULL;
    return result ? result : take_long_way(request);
}
