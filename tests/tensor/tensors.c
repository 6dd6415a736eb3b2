#include "support/test.h"
#include "tensor/tensor.h"

#include <math.h>

TEST(every_half_survives_a_round_trip_and_midpoints_go_to_even) {
    for (uint16_t bits = 0; bits < 0x7c00; bits++) {
        int exponent = bits >> 10, fraction = bits & 0x3ff;
        float value = exponent ? ldexpf((float)(1024 + fraction), exponent - 25)
                               : ldexpf((float)fraction, -24);
        float middle = value + ldexpf(1, (exponent ? exponent : 1) - 26);
        bool right = cm_f16_to_float(bits) == value && cm_float_to_f16(-value) == (bits | 0x8000) &&
                     cm_float_to_f16(middle) == bits + (bits & 1) &&
                     cm_float_to_f16(nextafterf(middle, 0)) == bits &&
                     cm_float_to_f16(nextafterf(middle, INFINITY)) == bits + 1;
        if (!right) ck_abort_msg("F16 %#x", bits);
    }
    ck_assert(isnan(cm_f16_to_float(cm_float_to_f16(NAN))) &&
              isnan(cm_bf16_to_float(cm_float_to_bf16(NAN))));
    ck_assert_uint_eq(cm_float_to_bf16(1 + 0x1p-8f), 0x3f80);
    ck_assert_uint_eq(cm_float_to_bf16(1 + 0x3p-8f), 0x3f82);
}

TEST(views_share_their_storage) {
    cm_tensor *x = cm_reshape(cm_arange(24), CM_SHAPE(2, 3, 4));
    cm_tensor *view = cm_reshape(cm_slice(cm_transpose(x, 0, 2), 1, 1, 3), CM_SHAPE(2, 2, 2, 2));
    ck_assert_ptr_eq(view->storage, x->storage);
    assert_equal(cm_flatten(view, 0),
                 INTEGERS(4, 16, 8, 20, 5, 17, 9, 21, 6, 18, 10, 22, 7, 19, 11, 23));
    ck_assert_uint_eq(cm_zeros(CM_SHAPE(1 << 20, 1 << 20))->storage->bytes, 4);
}

TEST(a_tensor_copies_its_elements) {
    float elements[] = {1, 2};
    cm_tensor *x = cm_tensor_new(CM_F32, CM_SHAPE(2), elements);
    elements[0] = 9;
    assert_equal(x, FLOATS(1, 2));
    assert_equal(cm_sum(cm_tensor_new(CM_BOOL, CM_SHAPE(2), (uint8_t[]){7, 0})),
                 cm_constant(CM_I64, 1));
    assert_fails(cm_tensor_new(CM_F32, CM_SHAPE(2), NULL), CM_ERROR_ARGUMENT, "NULL");
    assert_fails(cm_tensor_new((cm_dtype)14, CM_SHAPE(2), elements), CM_ERROR_ARGUMENT,
                 "not an element type");
    assert_fails(cm_item(x), CM_ERROR_SHAPE, "expected one number, got F32 [2]");
    assert_fails(cm_size(x, 1), CM_ERROR_SHAPE, "axis 1 is out of range for rank 1");
}

TEST(tuples_hold_their_items) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *pair = cm_scope_return(scope, cm_tuple(FLOATS(1), INTEGERS(2)));
    ck_assert_int_eq(cm_tuple_size(pair), 2);
    assert_equal(cm_at(cm_at(pair, 1), 0), INTEGERS(2));
    assert_fails(cm_at(pair, 2), CM_ERROR_RANGE, "no item 2");
}
