#include "ops/view.h"
#include "support/test.h"
#include "trace/trace.h"

#include <pthread.h>

static cm_graph *trace(cm_callback *callback, void *context) {
    return cm_trace_function(callback, context, &(cm_type){CM_F32, CM_SHAPE("batch", "width", 6)},
                             1, CM_TRACE_STATEFUL);
}

#define TRACED(name, result)                                      \
    static cm_tensor *name(void *context, cm_tensor *const x[]) { \
        (void)context, (void)x;                                   \
        return result;                                            \
    }

TRACED(reads_data, cm_scalar(cm_item(cm_sum(x[0]))))
TRACED(reads_a_variable, cm_scalar(cm_item(context)))
TRACED(reads_a_dynamic_size, cm_reshape(x[0], CM_SHAPE(cm_size(x[0], 0), -1)))
TRACED(reads_a_fixed_size, cm_reshape(x[0], CM_SHAPE(-1, cm_size(x[0], 2))))
TRACED(makes_a_variable, cm_variable(x[0]))
TRACED(makes_a_small_variable, cm_add(x[0], cm_variable(cm_scalar(0))))
TRACED(returns_nothing, NULL)
TRACED(leaks_its_input, *(cm_tensor **)context = cm_retain(x[0]))
TRACED(is_enormous, cm_exp(cm_ones(CM_SHAPE(1 << 20, 1 << 20))))

TEST(nothing_is_frozen_into_a_trace_without_a_word) {
    assert_fails(trace(reads_data, NULL), CM_ERROR_TRACE, "cm_item: cannot read the traced tensor");
    assert_fails(trace(reads_a_variable, cm_variable(cm_scalar(1))), CM_ERROR_TRACE,
                 "cannot read the variable");
    assert_fails(trace(reads_a_dynamic_size, NULL), CM_ERROR_TRACE,
                 "cm_size: the size batch is dynamic");
    assert_fails(trace(makes_a_small_variable, NULL), CM_ERROR_TRACE, "before tracing");
    assert_fails(trace(makes_a_variable, NULL), CM_ERROR_TRACE, "before tracing");
    assert_fails(trace(returns_nothing, NULL), CM_ERROR_ARGUMENT, "got NULL");
    ck_assert_ptr_null(cm_tracing());
    ck_assert_int_eq(cm_size(trace(reads_a_fixed_size, NULL)->outputs.items[0], 1), 6);
}

TEST(a_traced_tensor_is_useless_outside_its_trace) {
    cm_tensor *leaked;
    trace(leaks_its_input, &leaked);
    assert_fails(cm_relu(leaked), CM_ERROR_TRACE, "its trace is not running");
    cm_release(leaked);
}

TEST(tracing_computes_nothing_large) {
    assert_type(trace(is_enormous, NULL)->outputs.items[0], "F32 [1048576, 1048576]");
}

static cm_tensor *reshapes_by_a_tensor(void *context, cm_tensor *const x[]) {
    (void)context;
    cm_tensor *sizes = cm_dims_tensor(cm_shape_of(x[0]), false);
    cm_tensor *width = cm_unsqueeze(cm_index_select(sizes, 0, cm_constant(CM_I64, -2)), 0);
    cm_tensor *target = cm_concat(
        CM_TENSORS(cm_slice(sizes, 0, 0, 1), cm_mul(width, cm_scalar(2)), INTEGERS(3)), 0);
    cm_shape shape;
    ck_assert(cm_known_dims(target, &shape));
    return cm_reshape(x[0], shape);
}

TEST(arithmetic_on_sizes_folds_away) {
    cm_graph *graph = trace(reshapes_by_a_tensor, NULL);
    assert_type(graph->outputs.items[0], "F32 [batch, 2*width, 3]");
    ck_assert_uint_eq(graph->nodes.count, 1);
}

static pthread_barrier_t all_tracing;

static cm_tensor *waits_for_the_others(void *length, cm_tensor *const x[]) {
    cm_tensor *y = x[0];
    pthread_barrier_wait(&all_tracing);
    for (size_t i = 0; i < *(size_t *)length; i++) y = cm_tanh(y);
    pthread_barrier_wait(&all_tracing);
    return y;
}

static void *trace_a_chain(void *length) {
    cm_graph *graph = trace(waits_for_the_others, length);
    return !cm_status_of(graph) && graph->nodes.count == *(size_t *)length ? length : NULL;
}

TEST(threads_trace_at_once_while_another_computes) {
    pthread_t threads[3];
    size_t lengths[] = {100, 200, 300};
    pthread_barrier_init(&all_tracing, NULL, 4);
    for (int i = 0; i < 3; i++)
        ck_assert(!pthread_create(&threads[i], NULL, trace_a_chain, &lengths[i]));
    pthread_barrier_wait(&all_tracing);
    ck_assert(cm_item(cm_sum(cm_ones(CM_SHAPE(1000)))) == 1000);
    pthread_barrier_wait(&all_tracing);
    for (int i = 0; i < 3; i++) {
        void *result;
        ck_assert(!pthread_join(threads[i], &result) && result);
    }
}

TEST(assigning_leaves_earlier_reads_alone) {
    cm_tensor *variable = cm_variable(FLOATS(1, 2)), *before = cm_detach(variable);
    ck_assert(!cm_assign(variable, cm_mul(variable, variable)));
    assert_equal(variable, FLOATS(1, 4));
    assert_equal(before, FLOATS(1, 2));
    assert_fails(cm_assign(variable, FLOATS(1)), CM_ERROR_SHAPE,
                 "the variable is F32 [2], but the value is F32 [1]");
    assert_fails(cm_assign(before, before), CM_ERROR_ARGUMENT, "expected a variable");
}

TEST(devices_are_found_by_name) {
    ck_assert_ptr_eq(cm_device_open("cpu"), cm_cpu());
    ck_assert_ptr_eq(cm_device_of(cm_scalar(1)), cm_cpu());
    assert_fails(cm_device_open("cuda"), CM_ERROR_ARGUMENT,
                 "there is no provider 'cuda'; there are: cpu");
    assert_fails(cm_device_open("cpu:"), CM_ERROR_ARGUMENT, "a number or a name must follow");
    ck_assert(!cm_device_exists("cpu:1"));
}
