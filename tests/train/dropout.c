#include "support/test.h"

/* At ones, the result is its own gradient. */
static cm_tensor *drop_and_back(void *unused, cm_tensor *const inputs[]) {
    (void)unused;
    cm_tensor *x = cm_watch(inputs[0]), *y = cm_dropout(x, 0.5);
    return cm_tuple(y, cm_gradient(y, x));
}

TEST(the_gradient_has_the_mask_of_its_own_draw) {
    cm_tensor *const *ones = CM_TENSORS(cm_ones(CM_SHAPE(1000)));
    cm_export_function(drop_and_back, NULL, "dropout.onnx",
                       CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n"))));
    cm_tensor *results[] = {drop_and_back(NULL, ones),
                            cm_call(cm_compile(drop_and_back, NULL), ones),
                            cm_session_run(cm_session_open("dropout.onnx"), ones)};
    for (size_t i = 0; i < COUNT(results); i++) {
        assert_equal(cm_at(results[i], 1), cm_at(results[i], 0));
        assert_equal(cm_max(cm_at(results[i], 0)), cm_scalar(2));
        assert_close(cm_mean(cm_at(results[i], 0)), cm_scalar(1), 0.1);
    }
}
