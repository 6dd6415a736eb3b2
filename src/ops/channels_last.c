#include "ops/channels_last.h"

const struct cm_channels_first cm_channels_first[] = {
    [CM_LAST_CONV] = {&cm_op_conv, 1, true},
    [CM_LAST_CONV_TRANSPOSE] = {&cm_op_conv_transpose, 1, true},
    [CM_LAST_CONV_WEIGHT] = {&cm_op_conv_weight_gradient, 2, false},
    [CM_LAST_MAX_POOL] = {&cm_op_max_pool, 1, true},
    [CM_LAST_MAX_POOL_GRADIENT] = {&cm_op_max_pool_gradient, 2, true},
};

cm_shape cm_shape_channels_last(cm_shape shape) {
    cm_shape moved = shape;
    for (int axis = 0; axis < shape.rank; axis++)
        moved.dims[cm_axis_when_last(axis, shape.rank)] = shape.dims[axis];
    return moved;
}

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    const cm_channels_last *own = signature->attributes;
    const struct cm_channels_first *plain = &cm_channels_first[signature->op->variant];
    cm_type types[4];
    const cm_type *inputs[4];
    for (int i = 0; i < signature->input_count; i++) {
        const cm_shape *given = &signature->inputs[i]->shape;
        types[i] = *signature->inputs[i];
        inputs[i] = &types[i];
        for (int axis = 0; i >= own->reads_planes && i < plain->images && axis < given->rank;
             axis++)
            types[i].shape.dims[axis] = given->dims[cm_axis_when_last(axis, given->rank)];
    }
    cm_stored_conv stored = {own->packing, own->window};
    cm_signature first = {plain->op, &own->window, inputs, signature->input_count};
    if (signature->input_count > 1 && inputs[1]->dtype != CM_F32)
        first = (cm_signature){&cm_op_stored_conv, &stored, inputs, signature->input_count};
    const char *problem = first.op->infer(&first, outputs);
    if (!problem && plain->gives_image) outputs[0].shape = cm_shape_channels_last(outputs[0].shape);
    return problem;
}

#define FIELD(kind, name) CM_FIELD(cm_channels_last, kind, name)
static const cm_field fields[] = {
    FIELD(INTEGER, packing),          FIELD(INTEGER, window.strides),
    FIELD(INTEGER, window.dilations), FIELD(INTEGER, window.before),
    FIELD(INTEGER, window.after),     FIELD(INTEGER, window.kernels),
    FIELD(INTEGER, window.ceil_mode), FIELD(INTEGER, window.groups),
    FIELD(SHAPE, window.result),      FIELD(INTEGER, reads_planes),
    FIELD(INTEGER, is_direct),        {0},
};

#define OP(its_variant, its_name)                                 \
    [its_variant] = {.name = (its_name),                          \
                     .attributes_size = sizeof(cm_channels_last), \
                     .fields = fields,                            \
                     .infer = infer,                              \
                     .family = CM_FAMILY_CHANNELS_LAST,           \
                     .variant = (its_variant),                    \
                     .no_gradient = "only a plan holds it"}

const cm_op cm_channels_last_ops[] = {
    OP(CM_LAST_CONV, "conv"),
    OP(CM_LAST_CONV_TRANSPOSE, "conv_transpose"),
    OP(CM_LAST_CONV_WEIGHT, "conv_weight_gradient"),
    OP(CM_LAST_MAX_POOL, "max_pool"),
    OP(CM_LAST_MAX_POOL_GRADIENT, "max_pool_gradient"),
};
