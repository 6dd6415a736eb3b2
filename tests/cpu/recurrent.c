/* The kernel of a recurrent layer's steps, against its body in F64. */
#include "ops/recurrent.h"

#include "cpu/trials.h"
#include "support/test.h"

struct layer {
    const cm_op *op;
    cm_recurrent_attributes attributes;
};

static cm_tensor *recur(void *context, cm_tensor *const x[]) {
    const struct layer *layer = context;
    return cm_recur(layer->op, layer->attributes, x, false);
}

TEST_EACH(recurrent_steps_match_their_body_on_any_threads, 3 * kernel_count()) {
    /* Steps, batch and hidden units: shared by nothing, by units, and by sequences. */
    static const int64_t sizes[][3] = {{3, 1, 1}, {4, 2, 150}, {3, 5, 83}, {2, 29, 21}, {0, 3, 5}};
    cm_use_kernels(cm_kernels_at((size_t)_i / 3));
    for (size_t i = 0; i < COUNT(sizes); i++) {
        int64_t batch = sizes[i][1], hidden = sizes[i][2];
        struct layer layer = {_i % 3 ? &cm_op_gru : &cm_op_lstm, {hidden, _i % 3 == 2}};
        int64_t units = cm_gate_count(layer.op) * hidden;
        cm_shape shapes[] = {CM_SHAPE(sizes[i][0], batch, 3), CM_SHAPE(1, units, 3),
                             CM_SHAPE(1, units, hidden),      CM_SHAPE(1, 2 * units),
                             CM_SHAPE(1, batch, hidden),      CM_SHAPE(1, batch, hidden)};
        cm_tensor *inputs[7] = {NULL}, *wide[7] = {NULL};
        for (size_t n = 0; n < COUNT(shapes); n++)
            wide[n] = cm_cast(inputs[n] = cm_mul(cm_randn(shapes[n]), cm_scalar(0.3)), CM_F64);
        cm_set_threads(1);
        cm_tensor *alone = cm_call(cm_compile(recur, &layer), inputs),
                  *wanted = recur(&layer, wide);
        for (int n = 0; n < cm_output_count(layer.op); n++)
            assert_close(cm_at(alone, n), cm_cast(cm_at(wanted, n), CM_F32), 5e-6);
        cm_set_threads(5);
        assert_equal(cm_call(cm_compile(recur, &layer), inputs), alone);
    }
}
