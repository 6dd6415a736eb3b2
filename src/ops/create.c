#include "ops/create.h"

#include <cameo/ops.h>

#include <math.h>

cm_tensor *cm_full(cm_dtype dtype, cm_shape shape, double value) {
    return cm_expand(cm_constant(dtype, value), shape);
}

cm_tensor *cm_zeros(cm_shape shape) {
    return cm_full(CM_F32, shape, 0);
}

cm_tensor *cm_ones(cm_shape shape) {
    return cm_full(CM_F32, shape, 1);
}

static cm_tensor *like(cm_tensor *x, double value, const char *function) {
    CM_REQUIRE(cm_check_tensor(x, function));
    return cm_expand(cm_to(cm_constant(x->type.dtype, value), cm_device_of(x)), x->type.shape);
}

cm_tensor *cm_full_like(cm_tensor *x, double value) {
    return like(x, value, __func__);
}

cm_tensor *cm_zeros_like(cm_tensor *x) {
    return like(x, 0, __func__);
}

cm_tensor *cm_ones_like(cm_tensor *x) {
    return like(x, 1, __func__);
}

cm_tensor *cm_dim_tensor(cm_dim size) {
    return cm_dims_tensor(CM_SHAPE(size), true);
}

static const char *infer_arange(const cm_signature *signature, cm_type outputs[]) {
    const cm_arange_attributes *arange = signature->attributes;
    outputs[0] = (cm_type){CM_I64, CM_SHAPE(arange->count)};
    return NULL;
}

static void generate_arange(const void *attributes, void *elements) {
    int64_t count = ((const cm_arange_attributes *)attributes)->count.size;
    for (int64_t i = 0; i < count; i++) ((int64_t *)elements)[i] = i;
}

const cm_op cm_op_arange = {
    .name = "arange",
    CM_ATTRIBUTES(cm_arange_attributes, CM_FIELD(cm_arange_attributes, DIM, count)),
    .infer = infer_arange,
    .generate = generate_arange,
    .no_gradient = "it has no inputs",
};

cm_tensor *cm_arange_dim(cm_dim count) {
    return cm_apply(&cm_op_arange, &(cm_arange_attributes){count}, NULL, 0);
}

cm_tensor *cm_places_along(cm_tensor *x, int axis) {
    CM_REQUIRE_TENSOR(x);
    cm_shape line = {.rank = x->type.shape.rank - axis};
    for (int i = 0; i < line.rank; i++) line.dims[i] = i ? cm_fixed(1) : x->type.shape.dims[axis];
    return cm_reshape(cm_to(cm_arange(line.dims[0]), cm_device_of(x)), line);
}

cm_tensor *cm_arange_by_dims(cm_dim start, cm_dim stop, int64_t step) {
    if (!step || step == INT64_MIN)
        return cm_fail(CM_ERROR_ARGUMENT, "cm_arange_by: %lld is not a step", (long long)step);
    cm_dim distance = step > 0 ? cm_dim_sub(stop, start) : cm_dim_sub(start, stop);
    cm_dim last = cm_dim_div(cm_dim_sub(cm_dim_max(distance, cm_fixed(0)), cm_fixed(1)),
                             cm_fixed(step > 0 ? step : -step));
    cm_tensor *y = cm_arange(cm_dim_add(last, cm_fixed(1)));
    if (step != 1) y = cm_mul(y, cm_dim_tensor(cm_fixed(step)));
    return cm_dim_is(start, 0) ? y : cm_add(y, cm_dim_tensor(start));
}

cm_tensor *cm_arange_float(double start, double stop, double step) {
    double count = ceil((stop - start) / step);
    if (!isfinite(count) || !isfinite(step))
        return cm_fail(CM_ERROR_ARGUMENT, "%s: cannot go from %g to %g by %g", __func__, start,
                       stop, step);
    int64_t size = CM_SATURATE(int64_t, 0, INT64_MAX, count);
    cm_tensor *y = cm_tensor_blank(&(cm_type){CM_F32, CM_SHAPE(size)}, __func__);
    if (cm_status_of(y)) return y;
    float *elements = cm_elements(y);
    for (int64_t i = 0; i < size; i++) elements[i] = (float)(start + (double)i * step);
    return y;
}

/* Each half counts from its own end. */
cm_tensor *cm_linspace_dim(double start, double stop, cm_dim count) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *done = cm_arange(count);
    cm_tensor *gaps = cm_dim_tensor(cm_dim_max(cm_dim_sub(count, cm_fixed(1)), cm_fixed(1)));
    cm_tensor *left = cm_sub(gaps, done), *length = cm_constant(CM_F32, stop - start);
    cm_tensor *rising = cm_add(cm_scalar(start), cm_mul(cm_div(done, gaps), length));
    cm_tensor *falling = cm_sub(cm_scalar(stop), cm_mul(cm_div(left, gaps), length));
    return cm_scope_return(scope, cm_where(cm_less(done, left), rising, falling));
}

cm_tensor *cm_eye_dims(cm_dim rows, cm_dim columns) {
    return cm_cast(cm_equal(cm_unsqueeze(cm_arange(rows), 1), cm_arange(columns)), CM_F32);
}
