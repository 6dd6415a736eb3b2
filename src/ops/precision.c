/* Which ops change their inputs' type under cm_autocast. */
#include "trace/precision.h"

#include "base/map.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/lines.h"
#include "ops/matmul.h"
#include "ops/recurrent.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "ops/window.h"
#include "trace/deferred.h"
#include "trace/trace.h"
#include "trace/variable.h"

#include <cameo/ops.h>
#include <cameo/precision.h>

enum rule { AS_GIVEN, HALF, FULL, WIDEST };

#define SCALAR(function) &cm_elementwise_ops[function].op

static const struct {
    const cm_op *op;
    enum rule rule;
} rules[] = {
    {&cm_op_matmul, HALF},
    {&cm_op_linear, HALF},
    {&cm_op_conv, HALF},
    {&cm_op_conv_transpose, HALF},
    {&cm_op_biased_conv_transpose, HALF},
    {&cm_op_attention, HALF},
    {&cm_op_lstm, HALF},
    {&cm_op_gru, HALF},
    /* Their results can leave a half's range, or lose too much to its rounding. */
    {&cm_reduce_ops[CM_REDUCE_SUM], FULL},
    {&cm_reduce_ops[CM_REDUCE_PRODUCT], FULL},
    {&cm_op_cumsum, FULL},
    {&cm_op_norm, FULL},
    {&cm_op_logsumexp, FULL},
    {&cm_op_softmax, FULL},
    {&cm_op_log_softmax, FULL},
    {&cm_activation_ops[CM_SOFTPLUS], FULL},
    {SCALAR(CM_EXP), FULL},
    {SCALAR(CM_EXPM1), FULL},
    {SCALAR(CM_LOG), FULL},
    {SCALAR(CM_LOG1P), FULL},
    {SCALAR(CM_LOG2), FULL},
    {SCALAR(CM_LOG10), FULL},
    {SCALAR(CM_POW), FULL},
    {SCALAR(CM_RECIPROCAL), FULL},
    {SCALAR(CM_TAN), FULL},
    {SCALAR(CM_ASIN), FULL},
    {SCALAR(CM_ACOS), FULL},
    {SCALAR(CM_SINH), FULL},
    {SCALAR(CM_COSH), FULL},
    /* These refuse mixed types, which the mode brings about. */
    {&cm_op_scatter, WIDEST},
    {&cm_op_scatter_add, WIDEST},
};

static enum rule rule_of(const cm_op *op) {
    for (size_t i = 0; i < CM_COUNT(rules); i++)
        if (rules[i].op == op) return rules[i].rule;
    return AS_GIVEN;
}

/* ---- Eager code's converted weights. A graph needs none: its repeated casts are one node. ---- */

struct mode {
    cm_precision base;
    /* By a variable's id, the tuple of a value and its conversion. Holding the value keeps a
     * compiled step from writing over it. */
    cm_map weights;
};

static void destroy_mode(void *object) {
    struct mode *mode = object;
    cm_map_each(&mode->weights, cm_release);
    cm_map_free(&mode->weights);
}

/* The variable whose present value `x` is, or is a view of. */
static cm_tensor *variable_behind(cm_tensor *given, const cm_tensor *x) {
    cm_tensor *variable = given->slot ? given : NULL;
    for (const cm_node *node = x->node; !variable && node && node->request.op->view;
         node = node->request.inputs[0]->node)
        variable = node->variable;
    const cm_tensor *value = variable ? variable->slot->value : NULL;
    return value && value->storage == x->storage ? variable : NULL;
}

static cm_tensor *converted_weight(struct mode *mode, cm_tensor *variable, cm_tensor *x) {
    cm_cast_attributes cast = {mode->base.dtype};
    cm_tensor *value = variable->slot->value, *pair = cm_map_get(&mode->weights, variable->id);
    if (!pair || cm_member_at(pair, 0) != value) {
        cm_tensor *old = pair;
        pair = cm_tuple(value, cm_evaluate(&(cm_request){&cm_op_cast, &cast, &value, 1}));
        CM_REQUIRE(cm_status_of(pair) || !cm_map_put(&mode->weights, variable->id, pair));
        cm_retain(pair);
        cm_release(old);
    }
    cm_layout layout = x->layout;
    layout.dtype = mode->base.dtype;
    return cm_with_history(&(cm_request){&cm_op_cast, &cast, &x, 1},
                           cm_tensor_over(cm_member_at(pair, 1)->storage, &layout));
}

/* ---- Converting ---- */

static cm_dtype wanted_dtype(const cm_precision *mode, enum rule rule, cm_tensor *const inputs[],
                             int count) {
    if (rule != WIDEST) return rule == HALF ? mode->dtype : CM_F32;
    cm_dtype widest = inputs[0]->type.dtype;
    for (int i = 1; i < count; i++)
        if (cm_dtype_is_float(inputs[i]->type.dtype))
            widest = cm_dtype_promote(widest, inputs[i]->type.dtype);
    return widest;
}

static cm_status convert(cm_precision *mode, const cm_op *op, cm_tensor *const given[],
                         cm_tensor *inputs[], int count) {
    enum rule rule = rule_of(op);
    if (rule == AS_GIVEN) return CM_OK;
    cm_dtype wanted = wanted_dtype(mode, rule, inputs, count);
    for (int i = 0; i < count; i++) {
        cm_tensor *x = inputs[i];
        cm_dtype dtype = x->type.dtype;
        if (dtype == wanted || (dtype != CM_F32 && !cm_dtype_is_half(dtype))) continue;
        cm_tensor *variable = rule == HALF && !cm_tracing() ? variable_behind(given[i], x) : NULL;
        inputs[i] =
            variable ? converted_weight((struct mode *)mode, variable, x) : cm_cast(x, wanted);
        CM_TRY(cm_status_of(inputs[i]));
    }
    return CM_OK;
}

cm_status cm_autocast(cm_dtype dtype) {
    static const cm_class class = {"precision", destroy_mode};
    if (dtype != CM_F32 && !cm_dtype_is_half(dtype))
        return cm_raise(CM_ERROR_ARGUMENT, "cm_autocast: it takes F16, BF16 or F32, not %s",
                        cm_dtype_name(dtype));
    if (dtype == cm_autocast_dtype()) return CM_OK;
    struct mode *mode = NULL;
    if (dtype != CM_F32) {
        mode = cm_object_new(&class, sizeof *mode);
        if (!mode) return CM_ERROR_MEMORY;
        mode->base.dtype = dtype;
        mode->base.convert = convert;
    }
    cm_set_precision(mode ? &mode->base : NULL);
    return CM_OK;
}
