/* Rows of op_cases.c: the ops that only an imported file uses. */
#include "ops/bits.h"
#include "ops/elementwise.h"

/* The result has a type that the other rows take. */
static cm_tensor *shifted(cm_scalar_function function, cm_tensor *const x[]) {
    return cm_cast(CM_MAP(function, cm_cast(x[0], CM_U32), cm_cast(x[1], CM_U32)), CM_I64);
}

/* As bytes, since an old opset takes several nodes for each bit. */
static cm_tensor *bitwise(cm_scalar_function function, cm_tensor *const x[]) {
    return cm_cast(CM_MAP(function, cm_cast(x[0], CM_I8), cm_cast(x[1], CM_I8)), CM_I32);
}

/* clang-format off */
#define OPERATORS_CASES(CASE) \
    CASE(asinh, "f(n,m)", "F32 [3, 5]", CM_MAP(CM_ASINH, x[0]), asinh(A)) \
    CASE(acosh, "p(n,m)", "F32 [3, 5]", CM_MAP(CM_ACOSH, cm_add(x[0], cm_scalar(1))), acosh(A + 1)) \
    CASE(atanh, "f(n,m)", "F32 [3, 5]", CM_MAP(CM_ATANH, cm_mul(x[0], cm_scalar(0.375))), atanh(A * 0.375)) \
    CASE(bit_and, "s(n,m) s(m)", "I32 [3, 5]", bitwise(CM_BIT_AND, x), (int)A & (int)B) \
    CASE(bit_or, "s(n,m) s(m)", "I32 [3, 5]", bitwise(CM_BIT_OR, x), (int)A | (int)B) \
    CASE(bit_xor, "s(n,m) s(m)", "I32 [3, 5]", bitwise(CM_BIT_XOR, x), (int)A ^ (int)B) \
    CASE(bit_cast, "s(n,m)", "I64 [3, 5]", cm_cast(CM_APPLY(&cm_op_bit_cast, &(cm_cast_attributes){CM_U8}, cm_cast(x[0], CM_I8)), CM_I64), (uint8_t)(int)A) \
    CASE(shift_left, "i999(n,m) i9(m)", "I64 [3, 5]", shifted(CM_SHIFT_LEFT, x), (int)A << (int)B) \
    CASE(shift_right, "i999(n,m) i9(m)", "I64 [3, 5]", shifted(CM_SHIFT_RIGHT, x), (int)A >> (int)B)
/* clang-format on */
