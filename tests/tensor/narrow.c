/* The narrow types from C. test_quantized.py checks every value against another implementation. */
#include "support/test.h"

#include <math.h>

static cm_tensor *through(cm_dtype dtype, cm_tensor *x) {
    return cm_cast(cm_cast(x, dtype), cm_dtype_of(x));
}

TEST(a_narrow_element_is_one_byte) {
    cm_tensor *floats = cm_tensor_new(CM_F8_E4M3, CM_SHAPE(3), (uint8_t[]){0x38, 0xfe, 0x01});
    assert_equal(cm_cast(floats, CM_F32), FLOATS(1, -448, 0x1p-9f));
    ck_assert_mem_eq(cm_data(cm_cast(FLOATS(-8, 7), CM_I4)), ((int8_t[]){-8, 7}), 2);
    assert_fails(cm_tensor_new(CM_I4, CM_SHAPE(2), ((int8_t[]){7, 8})), CM_ERROR_RANGE,
                 "element 1 is the byte 0x08, which is no I4");
    assert_fails(cm_tensor_borrow(CM_U2, CM_SHAPE(1), (uint8_t[]){4}), CM_ERROR_RANGE, "no U2");
}

TEST(narrow_casts_follow_the_rules_of_the_wide_ones) {
    assert_equal(through(CM_I4, FLOATS(-9, -1.9f, 7.9f, 100, NAN)), FLOATS(-8, -1, 7, 7, 0));
    assert_equal(through(CM_I4, INTEGERS(-9, 8, 17)), INTEGERS(7, -8, 1));
    assert_equal(through(CM_F8_E5M2, FLOATS(1.125f, 1e6f)), FLOATS(1, INFINITY));
    assert_equal(through(CM_F8_E4M3, FLOATS(464, 465)), FLOATS(448, NAN));
    assert_equal(through(CM_F8_E8M0, FLOATS(0, 1.4f, 1.5f, 3)), FLOATS(0x1p-127f, 1, 2, 4));
}

TEST(ops_compute_on_narrow_types_in_wide_ones) {
    cm_tensor *x = cm_cast(FLOATS(1, 2, 16, 0.5f), CM_F8_E4M3), *y = cm_cast(x, CM_U4);
    assert_equal(cm_add(x, cm_flip(x, CM_AXES(0))),
                 cm_cast(FLOATS(1.5f, 18, 18, 1.5f), CM_F8_E4M3));
    assert_equal(cm_matmul(x, x), cm_full(CM_F8_E4M3, CM_SCALAR_SHAPE, 256));
    assert_equal(cm_mul(y, y), cm_cast(INTEGERS(1, 4, 1, 0), CM_U4));
    assert_equal(cm_sum(y), cm_full(CM_I64, CM_SCALAR_SHAPE, 18));
    assert_type(cm_add(x, cm_cast(x, CM_F8_E5M2)), "F32 [4]");
    assert_type(cm_concat(CM_TENSORS(y, y), 0), "U4 [8]");
    assert_type(cm_concat(CM_TENSORS(y, cm_cast(y, CM_U8)), 0), "U8 [8]");
}

TEST(safetensors_hold_whole_bytes_only) {
    cm_tensor *x = cm_cast(FLOATS(1, -3), CM_F8_E5M2);
    cm_write_safetensors("a.safetensors", ((cm_named[]){{"x", x}, {0}}));
    assert_equal(cm_read_safetensors("a.safetensors")->tensor, x);
    assert_fails(
        cm_write_safetensors("a.safetensors", ((cm_named[]){{"x", cm_cast(x, CM_I2)}, {0}})),
        CM_ERROR_UNSUPPORTED, "'x' cannot be written as I2");
}
