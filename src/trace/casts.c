#include "trace/casts.h"

#include "trace/provider.h"

#include <cameo/ops.h>

static const cm_request *maker_of(const cm_tensor *x) {
    return x->node && !x->storage ? &x->node->request : NULL;
}

/* The request with these inputs and a result of this type, or NULL if the device lacks a kernel. */
static cm_tensor *apply_as(const cm_request *request, cm_tensor *const inputs[], cm_dtype dtype,
                           cm_device *device) {
    const cm_op *op = request->op;
    char *attributes = cm_temporary(1, op->attributes_size + 1);
    if (!attributes) return cm_failure();
    if (op->attributes_size) memcpy(attributes, request->attributes, op->attributes_size);
    for (const cm_field *field = op->fields; field && field->name; field++)
        if (!strcmp(field->name, "dtype"))
            memcpy(attributes + field->offset, &(int64_t){dtype}, sizeof(int64_t));
    cm_request changed = {op, attributes, inputs, request->input_count};
    cm_type outputs[CM_MAX_OUTPUTS];
    CM_REQUIRE(cm_infer_request(&changed, outputs));
    if (outputs[0].dtype != dtype || cm_is_plugin(device) || !cm_has_kernel(device, &changed))
        return NULL;
    /* The CPU would be asked to fold it, and may have no such kernel. */
    if (cm_is_constant(&changed) && !cm_has_kernel(cm_cpu(), &changed)) return NULL;
    return cm_apply(op, attributes, inputs, request->input_count);
}

static cm_tensor *same_view(const cm_request *view, cm_tensor *x) {
    return x ? cm_apply(view->op, view->attributes, &x, 1) : NULL;
}

/* NULL unless `x` is a cast of F16 to F32, or a view of one. */
static cm_tensor *before_widening(const cm_tensor *x) {
    const cm_request *maker = maker_of(x);
    if (!maker || x->type.dtype != CM_F32) return NULL;
    if (maker->op->view) return same_view(maker, before_widening(maker->inputs[0]));
    bool widens = maker->op == &cm_op_cast && maker->inputs[0]->type.dtype == CM_F16;
    return widens ? maker->inputs[0] : NULL;
}

cm_tensor *cm_fuse_widening(const cm_request *request, cm_device *device) {
    if (!device || !cm_has_kernel(device, request)) return NULL;
    cm_tensor *inputs[CM_FEW_INPUTS];
    bool found = false;
    for (int i = 0; i < request->input_count; i++) {
        cm_tensor *narrow = before_widening(request->inputs[i]);
        CM_REQUIRE(cm_status_of(narrow));
        inputs[i] = narrow ? narrow : request->inputs[i];
        found |= narrow != NULL;
    }
    if (!found) return NULL;
    cm_type outputs[CM_MAX_OUTPUTS];
    CM_REQUIRE(cm_infer_request(request, outputs));
    return apply_as(request, inputs, outputs[0].dtype, device);
}

/* An op of several outputs would have to run a second time for the others. */
static bool can_write_halves(const cm_op *op) {
    return op->fuse == cm_fuse_widening && !op->extra_outputs;
}

cm_tensor *cm_fuse_narrowing(const cm_request *request, cm_device *device) {
    cm_dtype dtype = (cm_dtype)((const cm_cast_attributes *)request->attributes)->dtype;
    cm_tensor *x = request->inputs[0], *whole = x;
    if (x->type.dtype != CM_F32 || !cm_dtype_is_half(dtype)) return NULL;
    const cm_request *maker;
    while (
        (maker = maker_of(whole)) && maker->op->view &&
        cm_dim_same(cm_shape_count(&x->type.shape), cm_shape_count(&maker->inputs[0]->type.shape)))
        whole = maker->inputs[0];
    bool undoes = maker && maker->op == &cm_op_cast && maker->inputs[0]->type.dtype == dtype;
    bool folds = maker && device && dtype == CM_F16 && can_write_halves(maker->op);
    if (maker && !undoes && !folds) return NULL;
    if (whole != x) return same_view(maker_of(x), cm_cast(maker_of(x)->inputs[0], dtype));
    if (undoes) return cm_share(maker->inputs[0]);
    return folds ? apply_as(maker, maker->inputs, dtype, device) : NULL;
}
