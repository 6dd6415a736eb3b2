/* Rows of op_cases.c: Q8 and packed weights, and trees. */
#include "ops/forest.h"
#include "ops/packed.h"
#include "ops/stored.h"

static const cm_packing in_fours = {.block = 4};

static cm_tensor *as_i8(cm_tensor *x) {
    return cm_cast(x, CM_I8);
}

static cm_tensor *unpacked(cm_tensor *values, cm_tensor *scales) {
    return cm_weight_from(&in_fours, CM_TENSORS(as_i8(values), scales));
}

/* The weight whose values are `parts[0]` and whose scales are `parts[1]`. */
static struct array *dequantized(const struct array parts[]) {
    struct array *weight = memcpy(cm_temporary(1, sizeof *weight), parts, sizeof *weight);
    int64_t length = 1;
    for (int axis = 1; axis < weight->rank; axis++) length *= weight->sizes[axis];
    double *values = cm_temporary((size_t)(weight->sizes[0] * length), sizeof *values);
    for (int64_t i = 0; i < weight->sizes[0] * length; i++)
        values[i] = parts[0].values[i] *
                    parts[1].values[i / length * parts[1].sizes[1] + i % length / in_fours.block];
    weight->values = values;
    return weight;
}

/* Small enough that the cases' sums keep their digits. */
static cm_tensor *sixteenth(cm_tensor *x) {
    return cm_mul(x, cm_scalar(0.0625));
}

/* Row i of x[0] times row j of the nibbles of x[1], less 8, with a scale in x[2] for each 8. */
static double packed_dot(const struct array x[], int64_t i, int64_t j) {
    double sum = 0;
    for (int64_t k = 0; k < x[0].sizes[1]; k++) {
        int nibble = (int)x[1].values[j * 8 + k / 2] >> k % 2 * 4 & 15;
        sum += x[0].values[i * x[0].sizes[1] + k] * (nibble - 8) * x[2].values[j * 2 + k / 8];
    }
    return sum;
}

/* One tree reaches leaf 0 if feature 2 is negative, and else the other, which chooses between
 * leaves 1 and 2 by the sign of feature 0. */
static cm_tensor *two_trees(cm_combination combination, cm_tensor *x, cm_tensor *leaves) {
    static const int32_t roots[] = {3, 4}, features[] = {0, 0, 0, 2, 0};
    static const int32_t next[5][4] = {
        {0, 0, 0, 0}, {1, 1, 1, 1}, {2, 2, 2, 2}, {0, 4, 4, 4}, {1, 2, 2, 2}};
    cm_device *device = cm_device_of(x);
    return CM_APPLY(&cm_op_forest, (&(cm_forest_attributes){combination, 2, 3}), x,
                    cm_to(cm_tensor_new(CM_I32, CM_SHAPE(2), roots), device),
                    cm_to(cm_tensor_new(CM_I32, CM_SHAPE(5), features), device),
                    cm_full(cm_dtype_of(x), CM_SHAPE(5), 0),
                    cm_to(cm_tensor_new(CM_I32, CM_SHAPE(5, 4), next), device),
                    cm_reshape(leaves, CM_SHAPE(3, cm_dim_of(leaves, 1))));
}

static double leaf_of(const struct array x[], int tree, int64_t row, int64_t target) {
    const double *features = x[0].values + row * 3;
    int64_t leaf = !tree && features[2] < 0 ? 0 : features[0] < 0 ? 1 : 2;
    return x[1].values[leaf * 2 + target];
}

/* clang-format off */
#define QUANTIZED_CASES(CASE) \
    CASE(dequantize, "s(n,2,3) p(n,2)", "F32 [3, 2, 3]", unpacked(x[0], x[1]), element(dequantized(x), at)) \
    CASE(dequantize_whole_blocks, "s(3,8) p(3,2)", "F32 [3, 8]", unpacked(x[0], x[1]), element(dequantized(x), at)) \
    CASE(dequantize_one_block, "s(n,2,2) p(n,1)", "F32 [3, 2, 2]", unpacked(x[0], x[1]), element(dequantized(x), at)) \
    CASE(linear_of_q8, "f(n,6) s(4,6) p(4,2) f(4)", "F32 [3, 4]", cm_linear(x[0], unpacked(x[1], sixteenth(x[2])), x[3]), \
         dot(&x[0], i * 6, 1, dequantized(x + 1), j * 6, 1, 6) / 16 + X(3, j)) \
    CASE(rows_of_q8, "s(4,6) p(4,2) i4(n,m)", "F32 [3, 5, 6]", cm_index_select(unpacked(x[0], sixteenth(x[1])), 0, x[2]), \
         dequantized(x)->values[(int64_t)X(2, i, j) * 6 + k] / 16) \
    CASE(stored_product, "f(n,4) s(4,6) p(4,2)", "F32 [3, 6]", \
         CM_APPLY(&cm_op_stored_product, &(cm_stored_product){in_fours}, x[0], as_i8(x[1]), sixteenth(x[2])), \
         dot(&x[0], i * 4, 1, dequantized(x + 1), j, 6, 4) / 16) \
    CASE(packed_product, "f(n,11) i256(4,2,4) p(4,2)", "F32 [3, 4]", \
         CM_APPLY(&cm_op_packed_product, &(cm_packed_attributes){4}, x[0], cm_cast(x[1], CM_U8), sixteenth(x[2])), \
         packed_dot(x, i, j) / 16) \
    CASE(forest, "f(n,3) f(3,2)", "F32 [3, 2]", two_trees(CM_COMBINE_SUM, x[0], x[1]), leaf_of(x, 0, i, j) + leaf_of(x, 1, i, j)) \
    CASE(forest_max, "f(n,3) f(3,2)", "F32 [3, 2]", two_trees(CM_COMBINE_MAX, x[0], x[1]), fmax(leaf_of(x, 0, i, j), leaf_of(x, 1, i, j))) \
    CASE(stored_conv, "f(n,3,m) s(3,1,3) p(3,1)", "F32 [3, 3, 2]", \
         CM_APPLY(&cm_op_stored_conv, (&(cm_stored_conv){in_fours, lopsided}), x[0], as_i8(x[1]), sixteenth(x[2])), \
         convolved(&x[0], dequantized(x + 1), &lopsided, at) / 16)
/* clang-format on */
