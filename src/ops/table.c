#include "ops/table.h"

#include "ops/activation.h"
#include "ops/arrange.h"
#include "ops/attention.h"
#include "ops/bits.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/embedding.h"
#include "ops/forest.h"
#include "ops/index.h"
#include "ops/lines.h"
#include "ops/low_rank.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/packed.h"
#include "ops/random.h"
#include "ops/recurrent.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/softmax.h"
#include "ops/step_controls.h"
#include "ops/stored.h"
#include "ops/view.h"
#include "ops/window.h"

static const cm_op *const singles[] = {
    &cm_op_identity,
    &cm_op_cast,
    &cm_op_bit_cast,
    &cm_op_dims,
    &cm_op_arange,
    &cm_op_uniform,
    &cm_op_dropout,
    &cm_op_reshape,
    &cm_op_expand,
    &cm_op_permute,
    &cm_op_slice,
    &cm_op_concat,
    &cm_op_pad,
    &cm_op_gather,
    &cm_op_scatter_add,
    &cm_op_index_select,
    &cm_op_scatter,
    &cm_op_tile,
    &cm_op_pad_edges,
    &cm_op_triangle,
    &cm_op_clamp,
    &cm_op_argsort,
    &cm_op_cumsum,
    &cm_op_mean,
    &cm_op_logsumexp,
    &cm_op_norm,
    &cm_op_moments,
    &cm_op_matmul,
    &cm_op_linear,
    &cm_op_low_rank_sum,
    &cm_op_dequantize,
    &cm_op_stored_product,
    &cm_op_stored_conv,
    &cm_op_packed_product,
    &cm_op_forest,
    &cm_op_conv,
    &cm_op_conv_transpose,
    &cm_op_conv_weight_gradient,
    &cm_op_max_pool,
    &cm_op_max_pool_indices,
    &cm_op_max_pool_gradient,
    &cm_op_average_pool,
    &cm_op_average_pool_gradient,
    &cm_op_global_average_pool,
    &cm_op_biased_conv_transpose,
    &cm_op_resize,
    &cm_op_batch_norm,
    &cm_op_group_norm,
    &cm_op_instance_norm,
    &cm_op_layer_norm,
    &cm_op_rms_norm,
    &cm_op_standardize,
    &cm_op_layer_norm_gradient,
    &cm_op_rms_norm_gradient,
    &cm_op_standardize_gradient,
    &cm_op_row_number,
    &cm_op_attention,
    &cm_op_attention_gradient,
    &cm_op_rotary,
    &cm_op_softmax,
    &cm_op_log_softmax,
    &cm_op_softmax_gradient,
    &cm_op_log_softmax_gradient,
    &cm_op_cross_entropy,
    &cm_op_cross_entropy_gradient,
    &cm_op_lstm,
    &cm_op_gru,
    &cm_update_ops[CM_UPDATE_SGD],
    &cm_update_ops[CM_UPDATE_MOMENTUM],
    &cm_update_ops[CM_UPDATE_ADAM],
    &cm_update_ops[CM_UPDATE_REPLACE],
    &cm_op_step_controls,
    &cm_op_sum_of_squares,
};

const cm_op *cm_op_at(size_t index) {
    if (index < CM_SCALAR_FUNCTION_COUNT) return &cm_elementwise_ops[index].op;
    index -= CM_SCALAR_FUNCTION_COUNT;
    if (index < CM_REDUCER_COUNT) return &cm_reduce_ops[index];
    index -= CM_REDUCER_COUNT;
    if (index < CM_ACTIVATION_COUNT) return &cm_activation_ops[index];
    index -= CM_ACTIVATION_COUNT;
    return index < CM_COUNT(singles) ? singles[index] : NULL;
}
