#include "base/object.h"
#include "support/test.h"

#include <math.h>
#include <pthread.h>

static atomic_int destroyed;

static void count_destroyed(void *object) {
    (void)object;
    destroyed++;
}

static void *counted(void) {
    static const cm_class class = {"counted", count_destroyed};
    return cm_object_new(&class, sizeof(cm_object));
}

TEST(a_scope_releases_what_was_made_in_it) {
    cm_scope scope = cm_scope_begin();
    counted();
    void *kept = cm_retain(counted());
    ck_assert_int_eq(cm_scope_end(scope), CM_OK);
    ck_assert_int_eq(destroyed, 1);
    cm_release(kept);
    ck_assert_int_eq(destroyed, 2);
}

TEST(a_result_moves_out_one_scope) {
    cm_scope outer = cm_scope_begin(), inner = cm_scope_begin();
    counted();
    void *result = counted();
    ck_assert_ptr_eq(cm_scope_return(inner, result), result);
    ck_assert_int_eq(destroyed, 1);
    cm_scope_end(outer);
    ck_assert_int_eq(destroyed, 2);
}

TEST(ending_a_scope_ends_those_inside_and_restores_the_gradient_mode) {
    cm_scope outer = cm_scope_begin();
    cm_no_grad();
    cm_scope inner = cm_scope_begin();
    counted();
    ck_assert(!cm_grad_enabled());
    cm_scope_end(outer);
    ck_assert_int_eq(destroyed, 1);
    ck_assert(cm_grad_enabled());
    assert_fails(cm_scope_end(inner), CM_ERROR_ARGUMENT, "already ended");
}

TEST(a_stale_token_cannot_end_scopes_from_outside) {
    cm_scope stale = cm_scope_begin();
    cm_scope_end(stale);
    cm_scope outer = cm_scope_begin();
    counted();
    assert_fails(cm_scope_end(stale), CM_ERROR_ARGUMENT, "already ended");
    assert_fails(cm_scope_end((cm_scope){{0}}), CM_ERROR_ARGUMENT, "already ended");
    ck_assert_int_eq(destroyed, 0);
    ck_assert(!cm_scope_end(outer));
}

TEST(a_stale_token_cannot_end_a_later_scope) {
    cm_scope first = cm_scope_begin();
    cm_scope_end(first);
    cm_scope second = cm_scope_begin();
    counted();
    ck_assert_int_eq(cm_scope_end(first), CM_ERROR_ARGUMENT);
    ck_assert_int_eq(destroyed, 0);
    cm_scope_end(second);
}

static void *leave_in_the_root_scope(void *unused) {
    counted();
    cm_fail(CM_ERROR_FILE, "another thread's");
    return unused;
}

TEST(a_thread_releases_its_root_scope_and_keeps_its_errors) {
    pthread_t thread;
    ck_assert(!pthread_create(&thread, NULL, leave_in_the_root_scope, NULL) &&
              !pthread_join(thread, NULL));
    ck_assert_int_eq(destroyed, 1);
    ck_assert_str_eq(cm_last_error(), "");
}

TEST(the_first_cause_outlives_its_scope) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *wrong = cm_matmul(cm_ones(CM_SHAPE(2, 3)), cm_ones(CM_SHAPE(4, 5)));
    ck_assert_ptr_eq(cm_sum(cm_relu(wrong)), wrong);
    cm_fail(CM_ERROR_FILE, "a later one");
    ck_assert_str_eq(cm_last_error(), "a later one");
    ck_assert_int_eq(cm_scope_end(scope), CM_ERROR_SHAPE);
    ck_assert_str_eq(cm_last_error(),
                     "matmul of F32 [2, 3] and F32 [4, 5]: the inner sizes differ");
    assert_ok();
}

TEST(an_old_error_fails_the_scope_that_uses_it) {
    cm_scope scope = cm_scope_begin();
    cm_module *broken = cm_retain(cm_nn_sequential(cm_nn_relu(), cm_nn_dropout(2)));
    cm_scope_end(scope);
    assert_fails(cm_forward(broken, cm_scalar(1)), CM_ERROR_ARGUMENT, "2 is not a probability");
    assert_fails(cm_adamw(broken, 1), CM_ERROR_ARGUMENT, "2 is not a probability");
    cm_release(broken);
}

TEST(returning_from_a_failed_scope_returns_the_failure) {
    cm_scope outer = cm_scope_begin(), inner = cm_scope_begin();
    cm_fail(CM_ERROR_RANGE, "ignored");
    ck_assert_str_eq(cm_error_of(cm_scope_return(inner, cm_scalar(1))), "ignored");
    ck_assert_int_eq(cm_scope_end(outer), CM_ERROR_RANGE);
}

TEST(accessors_are_neutral_for_an_error) {
    cm_scope scope = cm_scope_begin();
    void *error = cm_fail(CM_ERROR_FILE, "gone");
    ck_assert(isnan(cm_item(error)) && isnan(cm_learning_rate(error)));
    ck_assert(!cm_data(error) && !cm_rank(error) && !cm_size(error, 0) && !cm_dtype_of(error));
    ck_assert(!cm_tuple_size(error) && !cm_parameters(error)->name &&
              !cm_session_inputs(error)->name);
    ck_assert_str_eq(cm_device_name(error), "");
    ck_assert_int_eq(cm_scope_end(scope), CM_ERROR_FILE);
}

TEST(a_wrong_handle_is_named) {
    assert_fails(cm_relu(NULL), CM_ERROR_ARGUMENT, "cm_relu: expected a tensor, got NULL");
    assert_fails(cm_relu((cm_tensor *)cm_nn_relu()), CM_ERROR_ARGUMENT,
                 "expected a tensor, got a module");
    assert_fails(cm_relu(cm_tuple(cm_scalar(1))), CM_ERROR_ARGUMENT,
                 "expected a tensor, got a tuple");
}

static void count_errors(void *count, cm_status status, const char *message) {
    ck_assert(status == CM_ERROR_SHAPE && strstr(message, "broadcast"));
    ++*(int *)count;
}

TEST(the_callback_runs_once_for_each_cause) {
    int count = 0;
    cm_on_error(count_errors, &count);
    assert_fails(cm_item(cm_exp(cm_add(FLOATS(1, 2), FLOATS(1, 2, 3)))), CM_ERROR_SHAPE,
                 "broadcast");
    ck_assert_int_eq(count, 1);
}

static void count_one_error(void *count, cm_status status, const char *message) {
    count_errors(count, status, message);
    cm_on_error(NULL, NULL);
}

TEST(the_callback_may_remove_itself) {
    int count = 0;
    cm_on_error(count_one_error, &count);
    for (int i = 0; i < 2; i++)
        assert_fails(cm_add(FLOATS(1, 2), FLOATS(1, 2, 3)), CM_ERROR_SHAPE, "broadcast");
    ck_assert_int_eq(count, 1);
}

TEST(an_explanation_replaces_its_cause) {
    assert_fails((cm_fail(CM_ERROR_FORMAT, "cut off"), cm_explain("file '%s'", "a")),
                 CM_ERROR_FORMAT, "file 'a': cut off");
}

TEST(options_from_an_older_program_keep_their_defaults) {
    cm_reduce_options old = {offsetof(cm_reduce_options, keep_dims), CM_AXES(0), .keep_dims = true};
    assert_type(cm_sum_with(cm_ones(CM_SHAPE(2, 3)), &old), "F32 [3]");
    assert_type(cm_sum_with(cm_ones(CM_SHAPE(2, 3)), NULL), "F32 []");
}
