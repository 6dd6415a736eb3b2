/* Copies that take vectors, tiles or one dispatch for several parts. */
#include "trace/apply.h"
#include "vulkan/harness.h"

static cm_tensor *numbers(cm_dtype dtype, cm_shape shape) {
    return cm_cast(indices(shape, 250), dtype);
}

static uint64_t dispatches(cm_device *vulkan) {
    cm_device_finish(vulkan);
    return state_of(vulkan)->counts.dispatches;
}

TEST(transposes_go_through_tiles) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_tensor *even = numbers(CM_F32, CM_SHAPE(3, 68, 2, 132));
    cm_tensor *odd = numbers(CM_F16, CM_SHAPE(131, 3, 67)), *bytes = cm_cast(even, CM_U8);
    assert_agrees(cm_dense(cm_transpose(ON(even), 1, 3)), 0);
    assert_agrees(cm_dense(cm_transpose(ON(bytes), 1, 3)), 0);
    assert_agrees(cm_cast(cm_transpose(ON(even), 1, 3), CM_F16), 0);
    assert_agrees(cm_dense(cm_transpose(ON(odd), 0, 2)), 0);
    assert_agrees(cm_neg(cm_transpose(cm_slice(ON(odd), 2, 1, 60), 0, 2)), 0);
}

TEST(parts_share_a_dispatch) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_tensor *heads = numbers(CM_F16, CM_SHAPE(2, 3, 5, 8));
    cm_tensor *part = cm_transpose(cm_to(heads, vulkan), 1, 2), *same = cm_transpose(heads, 1, 2);
    uint64_t before = dispatches(vulkan);
    cm_tensor *joined = cm_concat(CM_TENSORS(part, part, part), 2);
    cm_tensor *padded = cm_pad(part, CM_SHAPE(1, 0, 2), CM_SHAPE(2, 0, 1), 7);
    ck_assert_uint_eq(dispatches(vulkan) - before, 2);
    assert_equal(joined, cm_concat(CM_TENSORS(same, same, same), 2));
    assert_equal(padded, cm_pad(same, CM_SHAPE(1, 0, 2), CM_SHAPE(2, 0, 1), 7));

    cm_tensor *x = numbers(CM_I64, CM_SHAPE(3, 4)), *none = numbers(CM_I64, CM_SHAPE(3, 0));
    assert_agrees(cm_concat(CM_TENSORS(ON(none), ON(x), cm_flip(ON(x), CM_AXES(1)), ON(x), ON(none),
                                       ON(x), cm_slice(ON(x), 1, 1, 2), ON(x), ON(x), ON(x)),
                            1),
                  0);
}

/* So many that an invocation takes several vectors, of which the very last is short. */
TEST(large_operands_take_turns) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    cm_tensor *x = numbers(CM_F16, CM_SHAPE(1027, 1025)), *row = numbers(CM_F16, CM_SHAPE(1025));
    assert_agrees(cm_cast(ON(x), CM_F32), 0);
    assert_agrees(cm_sub(ON(x), ON(row)), 0);
}

TEST(chains_are_cut_to_the_binding_range) {
    cm_device *vulkan = open_vulkan(AS_GPU);
    state_of(vulkan)->limits.binding_range = 1 << 16;
    cm_tensor *x = numbers(CM_F32, CM_SHAPE(190, 256)), *row = numbers(CM_F32, CM_SHAPE(190));
    assert_agrees(cm_add(cm_transpose(ON(x), 0, 1), ON(row)), 0);
    assert_agrees(cm_concat(CM_TENSORS(ON(x), ON(x)), 1), 0);
}
