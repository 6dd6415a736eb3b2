#include "support/test.h"

#include <math.h>
#include <stdlib.h>

#define assert_prints(expected, ...)                             \
    do {                                                         \
        char *text_;                                             \
        size_t length_;                                          \
        FILE *stream_ = open_memstream(&text_, &length_);        \
        ck_assert_int_eq(cm_print(stream_, __VA_ARGS__), CM_OK); \
        fclose(stream_);                                         \
        ck_assert_str_eq(text_, expected);                       \
        free(text_);                                             \
    } while (0)

TEST(columns_line_up_in_one_notation) {
    cm_tensor *x = cm_reshape(FLOATS(1, -2.5f, 3, 0.125f, NAN, 10), CM_SHAPE(2, 3));
    assert_prints("F32 [2, 3]\n[[ 1.0000, -2.5000,  3.0000],\n [ 0.1250,     nan, 10.0000]]\n", x);
    assert_prints("F32 [2]\n[-2.5,  nan]\n", cm_select(x, 1, 1), .precision = 1);
    assert_prints("F32 [3]\n[  1., -20., -inf]\n", FLOATS(1, -20, -INFINITY));
    assert_prints("F32 [2]\n[1.0000e+00, 2.5000e-07]\n", FLOATS(1, 2.5e-7f));
    assert_prints("F64 []\n-1.0000e+300\n", cm_full(CM_F64, CM_SCALAR_SHAPE, -1e300));
    assert_prints("F16 [1]\n[0.1000]\n", cm_full(CM_F16, CM_SHAPE(1), 0.1));
}

TEST(integers_are_printed_exactly) {
    assert_prints("I64 [2]\n[               -1, 72057594037927937]\n",
                  INTEGERS(-1, (1LL << 56) + 1));
    assert_prints("U64 [1]\n[18446744073709551615]\n", cm_cast(INTEGERS(-1), CM_U64));
    assert_prints("BOOL [2]\n[ true, false]\n", cm_cast(INTEGERS(1, 0), CM_BOOL));
}

TEST(blocks_are_set_apart_and_long_rows_wrap) {
    assert_prints("I64 [2, 2, 1]\n[[[0],\n  [1]],\n\n [[2],\n  [3]]]\n",
                  cm_reshape(cm_arange(4), CM_SHAPE(2, 2, 1)));
    assert_prints("I64 [7]\n[0, 1, 2, 3,\n 4, 5, 6]\n", cm_arange(7), .width = 12);
    assert_prints("F32 [3, 0]\n[]\n", cm_zeros(CM_SHAPE(3, 0)));
    assert_prints("0: F32 [1]\n[2.]\n1: I64 [1]\n[1]\n", cm_topk(FLOATS(1, 2), 1, 0));
}

TEST(a_large_tensor_shows_only_its_corners) {
    assert_prints("I64 [1001]\n[   0,    1,    2, ...,  998,  999, 1000]\n", cm_arange(1001));
    cm_tensor *vast = cm_expand(cm_parameter(FLOATS(1, 2)), CM_SHAPE(1LL << 40, 2));
    assert_prints("F32 [1099511627776, 2]\n[[1., 2.],\n [1., 2.],\n [1., 2.],\n ...,\n"
                  " [1., 2.],\n [1., 2.],\n [1., 2.]]\n",
                  vast);
    FILE *file = fopen("all.txt", "w");
    cm_print(file, cm_zeros(CM_SHAPE(1001)), .full = true, .width = 10000);
    ck_assert_int_eq(ftell(file), (long)strlen("F32 [1001]\n") + 1001L * 4 + 1);
    fclose(file);
}

static cm_tensor *printing(void *variable, cm_tensor *const x[]) {
    assert_prints("F32 [batch], traced\n", x[0]);
    assert_prints("F32 [1], traced\n", variable);
    return x[0];
}

TEST(a_traced_value_shows_its_type) {
    cm_function *function =
        cm_compile(printing, cm_variable(FLOATS(1)),
                   .inputs = CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE("batch"))));
    assert_equal(cm_call(function, CM_TENSORS(FLOATS(4, 5))), FLOATS(4, 5));
}

TEST(printing_reports_its_failures) {
    fclose(fopen("closed.txt", "w"));
    FILE *read_only = fopen("closed.txt", "r");
    assert_fails(cm_print(read_only, FLOATS(1)), CM_ERROR_FILE, "cannot write");
    fclose(read_only);
    assert_fails(cm_print(NULL, FLOATS(1)), CM_ERROR_ARGUMENT, "the stream is NULL");
    assert_fails(cm_print(stdout, FLOATS(1), .precision = 18), CM_ERROR_ARGUMENT, "at most 17");
    assert_fails(cm_print(stdout, cm_select(FLOATS(1), 0, 1)), CM_ERROR_RANGE, "index 1");
}
