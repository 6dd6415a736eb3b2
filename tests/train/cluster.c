/* Clusters whose other rank is made up. tests/mpi has real ones. */
#include "support/test.h"

#include "base/system.h"
#include "ops/custom.h"

#include <string.h>

/* The other rank adds `addend` to every element, and as rank 0 sends bytes of zero. */
static struct {
    double addend;
    cm_status failure;
    atomic_int sums, closings;
    size_t counts[16];
    atomic_bool waits_for_backward, backward_has_ended, overlapped;
} other;

static bool soon(const atomic_bool *flag) {
    for (double end = cm_seconds() + 30; !*flag && cm_seconds() < end;) cm_yield();
    return *flag;
}

static atomic_bool first_sum_began;

static cm_status add(void *context, cm_dtype dtype, void *elements, size_t count) {
    (void)context;
    first_sum_began = true;
    if (other.waits_for_backward && !other.sums) other.overlapped = soon(&other.backward_has_ended);
    other.counts[other.sums++ % 16] = count;
    for (size_t i = 0; i < count; i++) {
        char *element = (char *)elements + i * cm_dtype_size(dtype);
        cm_element_store(dtype, element, cm_element_load(dtype, element) + other.addend);
    }
    return other.failure;
}

static cm_status keep(void *context, void *bytes, size_t size) {
    if (context) memset(bytes, 0, size);
    return CM_OK;
}

static void count_closing(void *context) {
    (void)context;
    other.closings++;
}

static cm_cluster *pair(int rank) {
    return cm_cluster_new(&(cm_transport){CM_OPTIONS_SIZE(cm_transport), rank, 2, rank,
                                          rank ? &other : NULL, add, keep, count_closing});
}

struct job {
    cm_module *net;
    cm_optimizer *sgd;
};

static cm_tensor *sum_of_all(void *context, cm_tensor *const inputs[]) {
    const struct job *job = context;
    cm_tensor *loss = cm_sum(inputs[0]);
    for (const cm_named *named = cm_parameters(job->net); named->name; named++)
        if (strcmp(named->name, "unused") != 0)
            loss = cm_add(loss, cm_cast(cm_sum(named->tensor), CM_F32));
    cm_minimize(job->sgd, loss);
    return loss;
}

static struct job mixed_job(void) {
    cm_module *net = cm_module_new("Mixed", NULL, NULL, 0);
    cm_add_parameter(net, "matrix", cm_zeros(CM_SHAPE(2, 3)));
    cm_add_parameter(net, "scalar", cm_zeros(CM_SCALAR_SHAPE));
    cm_add_parameter(net, "empty", cm_zeros(CM_SHAPE(0)));
    cm_add_parameter(net, "half", cm_full(CM_F16, CM_SHAPE(2), 0));
    cm_add_parameter(net, "double", cm_full(CM_F64, CM_SHAPE(2), 0));
    cm_add_parameter(net, "unused", cm_zeros(CM_SHAPE(2)));
    return (struct job){net, cm_sgd(net, 1)};
}

static void assert_all_are(cm_module *net, double value) {
    for (const cm_named *named = cm_parameters(net); named->name; named++) {
        cm_tensor *x = named->tensor;
        assert_close_in(
            named->name, x,
            cm_full(cm_dtype_of(x), cm_shape_of(x), strcmp(named->name, "unused") ? value : 0), 0);
    }
}

/* The gradients here are constants of 1, and the other rank's are 6. */
TEST_EACH(a_step_takes_the_mean_from_when_it_is_distributed, 2) {
    static struct job job;
    job = mixed_job();
    cm_function *step = cm_compile(sum_of_all, &job);
    other.addend = 3;
    for (int i = 0; i < 3; i++) {
        if (i == 1) cm_distribute(pair(0), job.net, job.sgd, NULL);
        _i ? cm_call(step, CM_TENSORS(FLOATS(1))) : sum_of_all(&job, CM_TENSORS(FLOATS(1)));
        assert_all_are(job.net, -1 - 3.5 * i);
    }
}

TEST_EACH(a_failed_exchange_changes_nothing, 2) {
    static struct job job;
    job = mixed_job();
    cm_distribute(pair(0), job.net, job.sgd, NULL);
    cm_function *step = cm_compile(sum_of_all, &job);
    cm_tensor *const inputs[] = {FLOATS(1), NULL};
    other.failure = CM_ERROR_DEVICE;
    assert_fails(_i ? cm_call(step, inputs) : sum_of_all(&job, inputs), CM_ERROR_DEVICE,
                 "averaging gradients: the cluster's transport failed");
    assert_all_are(job.net, 0);
}

/* ---- Overlap ---- */

static cm_status note_the_end(const cm_operator_node *node, const cm_array inputs[],
                              const cm_array outputs[]) {
    (void)node;
    other.backward_has_ended = soon(&first_sum_began);
    memcpy(outputs[0].data, inputs[0].data, (size_t)inputs[0].count * sizeof(float));
    return CM_OK;
}

static cm_tensor *pass_through(void *context, cm_tensor *const inputs[]) {
    (void)context;
    return inputs[0];
}

static cm_tensor *noting_gradient(void *context, cm_tensor *const inputs[],
                                  cm_tensor *const outputs[], cm_tensor *const upstream[]) {
    (void)context, (void)outputs;
    return cm_apply_call_out(&(cm_call_out){"probe", note_the_end, NULL, inputs[0]->type},
                             upstream);
}

/* The layers run in the reverse of their listed order. */
static cm_tensor *probed_step(void *context, cm_tensor *const inputs[]) {
    const struct job *job = context;
    cm_tensor *x = cm_forward(cm_child(job->net, "1"), inputs[0]);
    x = cm_custom_call(cm_custom_op_new("Probe", pass_through, NULL, .gradient = noting_gradient),
                       CM_TENSORS(x));
    cm_tensor *loss = cm_mean(cm_tanh(cm_forward(cm_child(job->net, "0"), x)));
    cm_minimize(job->sgd, loss);
    return loss;
}

/* The first sum and the end of backward each wait for the other. */
TEST(a_bucket_is_summed_while_backward_still_runs) {
    static struct job job;
    job.net = cm_nn_sequential(cm_nn_linear(256, 256, .no_bias = true), cm_nn_linear(3, 256));
    job.sgd = cm_sgd(job.net, 1);
    cm_distribute(pair(0), job.net, job.sgd, NULL);
    other.waits_for_backward = true;
    cm_call(cm_compile(probed_step, &job), CM_TENSORS(cm_randn(CM_SHAPE(4, 3))));
    assert_ok();
    ck_assert(other.overlapped);
    ck_assert(other.sums == 2 && other.counts[0] == 256 * 256 && other.counts[1] == 4 * 256);
}

/* ---- The rest ---- */

TEST(another_rank_takes_the_first_s_values_and_draws_its_own) {
    cm_module *net = cm_nn_sequential(cm_nn_linear(32, 2), cm_nn_batch_norm(2));
    cm_convert_weights(net, CM_Q8);
    cm_optimizer *adam = cm_adam(net, 1);
    ck_assert(!cm_distribute(pair(1), net, adam, NULL));
    for (const cm_named *named = cm_variables(net); named->name; named++)
        ck_assert_double_eq(cm_item(cm_sum(cm_abs(named->tensor))), 0);
    ck_assert_double_eq(cm_learning_rate(adam), 0);
    cm_tensor *own = cm_rand(CM_SHAPE(8));
    cm_distribute(pair(0), NULL, adam, NULL);
    cm_seed(0);
    ck_assert_double_eq(cm_item(cm_sum(cm_equal(own, cm_rand(CM_SHAPE(8))))), 0);
}

TEST(no_cluster_is_one_process) {
    double value = 2;
    ck_assert(cm_cluster_rank(NULL) == 0 && cm_cluster_size(NULL) == 1);
    ck_assert(!cm_cluster_sum(NULL, &value, 1) && value == 2);
    ck_assert(!cm_distribute(NULL, cm_nn_linear(1, 1), NULL, NULL));
}

static cm_tensor *sum_while_tracing(void *cluster, cm_tensor *const inputs[]) {
    cm_cluster_sum(cluster, &(double){1}, 1);
    return inputs[0];
}

TEST(a_cluster_s_misuse_is_explained) {
    assert_fails(pair(2), CM_ERROR_ARGUMENT, "no rank 2");
    ck_assert_int_eq(other.closings, 1);
    assert_fails(cm_cluster_new(NULL), CM_ERROR_ARGUMENT, "sum and broadcast");
    assert_fails(cm_distribute(pair(1), NULL, NULL, cm_loader_new(CM_TENSORS(FLOATS(1)), 1)),
                 CM_ERROR_SHAPE, "rank 0's loader");
    assert_fails(cm_call(cm_compile(sum_while_tracing, pair(0)), CM_TENSORS(FLOATS(1))),
                 CM_ERROR_TRACE, "once");
}
