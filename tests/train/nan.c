#include "support/test.h"

#include <math.h>
#include <string.h>

#define assert_found(text, part) \
    ck_assert_msg((text) && strstr(text, part), "found: %s", (text) ? (text) : cm_last_error())

static cm_tensor *function_layer(cm_module *self, cm_tensor *const x[]) {
    return (*(cm_tensor * (*const *)(cm_tensor *)) cm_module_data(self))(x[0]);
}

struct job {
    cm_module *net;
    cm_optimizer *sgd;
};

static struct job job_with(cm_tensor *(*function)(cm_tensor *)) {
    cm_module *net = cm_nn_sequential(
        cm_nn_linear(2, 2), cm_module_new("Function", function_layer, &function, sizeof function),
        cm_nn_linear(2, 1));
    cm_assign(cm_member(net, "0.weight"), cm_ones(CM_SHAPE(2, 2)));
    cm_assign(cm_member(net, "0.bias"), cm_zeros(CM_SHAPE(2)));
    return (struct job){net, cm_sgd(net, 0.1)};
}

static cm_tensor *step(void *context, cm_tensor *const x[]) {
    const struct job *job = context;
    cm_tensor *loss = cm_sum(cm_forward(job->net, x[0]));
    cm_backward(loss);
    cm_optimizer_step(job->sgd);
    cm_zero_grad(job->sgd);
    return loss;
}

static const char *search(struct job job, float a, float b) {
    return cm_find_nan(step, &job, CM_TENSORS(cm_unsqueeze(FLOATS(a, b), 0)));
}

TEST(the_op_that_makes_a_nan_is_named_and_nothing_changes) {
    struct job job = job_with(cm_log);
    const char *text = search(job, -1, -2);
    ck_assert_str_eq(text, "log of F32 [1, 2] in 1 made a NaN");
    ck_assert_str_eq(search(job, 1, 2), "");
    assert_equal(cm_member(job.net, "0.weight"), cm_ones(CM_SHAPE(2, 2)));
    text = search(job, 0, 0);
    assert_found(text, "log of F32 [1, 2] in 1 made an infinity");
    ck_assert_str_eq(search(job, NAN, 1), "input 0 holds a NaN");
    cm_assign(cm_member(job.net, "2.bias"), FLOATS(NAN));
    text = search(job, 1, 2);
    assert_found(text, "F32 [1] that linear reads in 2 holds a NaN");
}

static cm_tensor *guarded_root(cm_tensor *x) {
    return cm_where(cm_less(x, cm_scalar(0)), x, cm_sqrt(cm_detach(x)));
}

TEST(a_harmless_nan_is_not_blamed_and_one_in_a_gradient_is) {
    ck_assert_str_eq(search(job_with(guarded_root), -1, -2), "");
    const char *text = search(job_with(cm_sqrt), 0, 0);
    assert_found(text, " in 0 made a NaN, after ");
    assert_found(text, " in 1 made an infinity");
}

static cm_tensor *unlucky(void *unused, cm_tensor *const x[]) {
    (void)unused;
    return cm_sqrt(cm_sub(cm_dropout(x[0], 0.5), cm_rand(CM_SHAPE(1))));
}

TEST(the_search_has_the_random_numbers_of_the_last_run) {
    cm_function *compiled = cm_compile(unlucky, NULL);
    cm_tensor *inputs[] = {FLOATS(1), NULL};
    int failures = 0;
    for (int i = 0; i < 24; i++) {
        bool failed = isnan(cm_item(i % 2 ? cm_call(compiled, inputs) : unlucky(NULL, inputs)));
        ck_assert_str_eq(cm_find_nan(unlucky, NULL, inputs),
                         failed ? "sqrt of F32 [1] made a NaN" : "");
        failures += failed;
    }
    ck_assert(failures > 4 && failures < 20);
}
