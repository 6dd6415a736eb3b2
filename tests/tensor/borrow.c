#include "support/test.h"

static void count_release(void *count) {
    ++*(int *)count;
}

TEST(borrowed_memory_is_shared_until_its_last_view_goes) {
    static const float elements[] = {1, 2, 3, 4, 5, 6};
    int releases = 0;
    cm_scope outer = cm_scope_begin(), inner = cm_scope_begin();
    cm_tensor *x = cm_tensor_borrow(CM_F32, CM_SHAPE(2, 3), elements, .release = count_release,
                                    .context = &releases);
    cm_tensor *row = cm_scope_return(inner, cm_select(x, 0, 1));
    ck_assert_ptr_eq(cm_data(row), elements + 3);
    ck_assert_int_eq(releases, 0);
    ck_assert(!cm_scope_end(outer));
    ck_assert_int_eq(releases, 1);
}

TEST(borrowed_strides_may_skip_repeat_and_run_backward) {
    static const float elements[] = {1, 2, 3, 4, 5};
    const int64_t strides[] = {0, -2};
    cm_tensor *x = cm_tensor_borrow(CM_F32, CM_SHAPE(2, 3), elements + 4, .strides = strides);
    assert_equal(cm_flatten(x, 0), FLOATS(5, 3, 1, 5, 3, 1));
}

static cm_tensor *accumulate(void *total, cm_tensor *const x[]) {
    cm_assign(total, cm_add(total, x[0]));
    return x[0];
}

/* With nothing else holding it, a variable's storage is what a compiled step writes in place. */
TEST(a_compiled_step_reads_borrowed_memory_and_never_writes_it) {
    float start[] = {1, 2}, input[] = {10, 20};
    cm_scope scope = cm_scope_begin();
    cm_tensor *total =
        cm_scope_return(scope, cm_variable(cm_tensor_borrow(CM_F32, CM_SHAPE(2), start)));
    cm_function *step = cm_compile(accumulate, total);
    cm_tensor *x = cm_tensor_borrow(CM_F32, CM_SHAPE(2), input);
    cm_call(step, CM_TENSORS(x));
    input[0] = 100;
    cm_call(step, CM_TENSORS(x));
    assert_equal(total, FLOATS(111, 42));

    scope = cm_scope_begin();
    cm_assign(total, cm_tensor_borrow(CM_F32, CM_SHAPE(2), start));
    ck_assert(!cm_scope_end(scope));
    start[1] = 7;
    cm_call(step, CM_TENSORS(x));
    assert_equal(total, FLOATS(101, 22));
    ck_assert(start[0] == 1 && start[1] == 7 && input[0] == 100 && input[1] == 20);
}

TEST(a_value_lent_by_dlpack_outlasts_a_compiled_step) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *total = cm_scope_return(scope, cm_variable(FLOATS(1, 2)));
    struct DLManagedTensorVersioned *lent = cm_to_dlpack(total);
    cm_call(cm_compile(accumulate, total), CM_TENSORS(FLOATS(10, 20)));
    assert_equal(cm_from_dlpack(lent), FLOATS(1, 2));
    assert_equal(total, FLOATS(11, 22));
}

TEST(a_loan_that_is_refused_is_still_released) {
    static const int64_t numbers[] = {2, INT64_MAX}, *const huge = numbers + 1;
    const char *bytes = (const char *)numbers;
    int releases = 0;
#define BORROW(...) cm_tensor_borrow(__VA_ARGS__, .release = count_release, .context = &releases)
    assert_fails(BORROW(CM_F32, CM_SHAPE(1), NULL), CM_ERROR_ARGUMENT, "are NULL");
    assert_fails(BORROW(CM_F32, CM_SHAPE(1), bytes + 1), CM_ERROR_ARGUMENT, "not aligned");
    assert_fails(BORROW(CM_BOOL, CM_SHAPE(8), bytes), CM_ERROR_ARGUMENT, "0 or 1");
    assert_fails(BORROW(CM_F32, CM_SHAPE(2), bytes, .strides = huge), CM_ERROR_ARGUMENT, "strides");
    assert_fails(BORROW(CM_F32, CM_SHAPE("batch"), bytes), CM_ERROR_SHAPE, "is dynamic");
    assert_type(BORROW(CM_F32, CM_SHAPE(0, 2), NULL), "F32 [0, 2]");
    ck_assert_int_eq(releases, 6);
}
