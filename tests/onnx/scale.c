/* Long chains on a small stack, and large weights in little more memory than their own.
 * bench/scale.c times the first, and measures the second at 3 GB. */
#include "support/test.h"

#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- A recursion over these nodes, of even 16 bytes a call, would overflow the stack ---- */

enum { NODES = 100000, STACK_BYTES = 1 << 20 };

/* y = -(y + x / 2) stays exact: it is x after an even number of steps. So is the slope. */
static cm_tensor *chain(void *unused, cm_tensor *const x[]) {
    (void)unused;
    cm_tensor *y = x[0], *half = cm_mul(x[0], cm_scalar(0.5));
    for (int i = 0; i < NODES / 2; i++) y = cm_neg(cm_add(y, half));
    return y;
}

static cm_tensor *slope(void *unused, cm_tensor *const x[]) {
    cm_tensor *watched = cm_watch(x[0]);
    return cm_gradient(cm_sum(chain(unused, CM_TENSORS(watched))), watched);
}

static void *go_through_the_chain(void *unused) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *x = FLOATS(1, 2, 3), *ones = FLOATS(1, 1, 1);
    assert_equal(slope(NULL, CM_TENSORS(x)), ones);
    assert_equal(cm_call(cm_compile(slope, NULL), CM_TENSORS(x)), ones);
    cm_export_function(chain, NULL, "chain.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("n"))));
    cm_model *model = cm_model_open("chain.onnx");
    assert_ok();
    ck_assert_int_eq(cm_model_describe(model)->operators[0].value, NODES / 2);
    assert_equal(cm_session_run(cm_model_session(model, .provider = "cpu"), CM_TENSORS(x)), x);
    assert_equal(cm_forward(cm_model_module(model), x), x);
    ck_assert(!cm_scope_end(scope));
    return unused;
}

TEST(a_long_chain_needs_no_deep_stack) {
    pthread_attr_t small;
    pthread_t thread;
    ck_assert(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, STACK_BYTES));
    ck_assert(!pthread_create(&thread, &small, go_through_the_chain, NULL));
    ck_assert(!pthread_join(thread, NULL) && !pthread_attr_destroy(&small));
}

/* ---- Memory ---- */

enum { WIDTH = 1024, LAYERS = 32, WEIGHT_BYTES = 4 * LAYERS * WIDTH * WIDTH };

static double kilobytes_of(const char *key) {
    double value = 0;
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[200]; status && fgets(line, sizeof line, status);)
        if (!strncmp(line, key, strlen(key))) value = strtod(line + strlen(key), NULL);
    ck_assert(status && !fclose(status) && value > 0);
    return value;
}

static cm_tensor *export_and_run(cm_tensor *x, bool external) {
    cm_scope scope = cm_scope_begin();
    cm_module *layers[LAYERS + 1] = {NULL};
    for (int i = 0; i < LAYERS; i++) {
        cm_scope making = cm_scope_begin();
        layers[i] = cm_scope_return(making, cm_nn_linear(WIDTH, WIDTH));
    }
    cm_module *net = cm_nn_sequential_list(layers);
    cm_export(net, "large.onnx", CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch", WIDTH))),
              .external_data = external);
    cm_no_grad();
    return cm_scope_return(scope, cm_forward(net, x));
}

TEST_EACH(weights_are_in_memory_only_once, 2) {
    /* meson has malloc fill what it gives, which would count memory that is never touched. */
    mallopt(M_PERTURB, 0);
    cm_set_threads(1);
    cm_tensor *x = cm_randn(CM_SHAPE(8, WIDTH));
    double before = kilobytes_of("VmRSS:");
    cm_tensor *y = export_and_run(x, _i);
    malloc_trim(0);
    cm_model *model = cm_model_open("large.onnx");
    assert_close(cm_session_run(cm_model_session(model, .provider = "cpu"), CM_TENSORS(x)), y,
                 1e-5);
    assert_close(cm_forward(cm_model_module(model), x), y, 1e-5);
    double share = 1024 * (kilobytes_of("VmHWM:") - before) / (double)WEIGHT_BYTES;
    /* A sanitizer keeps what is freed, and a shadow of the rest. */
    const char *sanitizers = getenv("SANITIZE");
    if (sanitizers && strcmp(sanitizers, "none") != 0) return;
    ck_assert_msg(share > 1 && share < 1.2, "the peak is %.2f times the weights", share);
}
