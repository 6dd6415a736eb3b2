/* What every C test uses. A test registers itself, and runs in a process of its own, inside a
 * scope, with seed 1 and an empty current folder. An error that it leaves in that scope fails it.
 */
#ifndef TESTS_SUPPORT_TEST_H
#define TESTS_SUPPORT_TEST_H

#include <cameo/cameo.h>

#include <check.h>

/* TEST(name) { ... }, and one that runs `count` times, with `_i` from 0. */
#define TEST(name) TEST_EACH(name, 1)
#define TEST_EACH(name, count)                                       \
    static void name(int _i);                                        \
    __attribute__((constructor)) static void register_##name(void) { \
        static const TTest test = {#name, name, __FILE__, __LINE__}; \
        register_test(&test, (int)(count));                          \
    }                                                                \
    static void name(int _i CK_ATTRIBUTE_UNUSED)

void register_test(const TTest *test, int count);

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* An F32 or I64 vector. */
#define FLOATS(...) VECTOR_(CM_F32, float, __VA_ARGS__)
#define INTEGERS(...) VECTOR_(CM_I64, int64_t, __VA_ARGS__)
#define VECTOR_(dtype, type, ...) \
    cm_tensor_new(dtype, CM_SHAPE(COUNT(((type[]){__VA_ARGS__}))), (type[]){__VA_ARGS__})

/* Nothing has failed so far in the current scope. */
#define assert_ok() ck_assert_msg(!cm_scope_status(), "%s", cm_last_error())

/* The statement fails with that code, and a message that holds `text`. */
#define assert_fails(statement, code, text)                                  \
    do {                                                                     \
        cm_scope scope_ = cm_scope_begin();                                  \
        statement;                                                           \
        check_failure(cm_scope_end(scope_), code, text, __FILE__, __LINE__); \
    } while (0)

/* Two tensors, or tuples, have the same types and shapes, and each pair of elements is within
 * tolerance * (1 + |expected|). NaN matches NaN. */
#define assert_close(actual, expected, tolerance) \
    check_close(actual, expected, tolerance, "", __FILE__, __LINE__)
#define assert_equal(actual, expected) assert_close(actual, expected, 0)
/* The same, naming the case in the message. */
#define assert_close_in(label, actual, expected, tolerance) \
    check_close(actual, expected, tolerance, label, __FILE__, __LINE__)

/* A tensor's type, as in "F32 [2, 3]". */
#define assert_type(x, text) check_type(x, text, __FILE__, __LINE__)

void check_failure(cm_status status, cm_status code, const char *text, const char *file, int line);
void check_close(cm_tensor *actual, cm_tensor *expected, double tolerance, const char *label,
                 const char *file, int line);
void check_type(cm_tensor *x, const char *text, const char *file, int line);

#endif
