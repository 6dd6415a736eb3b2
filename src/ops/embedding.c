#include "ops/embedding.h"

#include "base/options.h"
#include "ops/index.h"

#include <cameo/autograd.h>

static const char *infer(const cm_signature *signature, cm_type outputs[]) {
    if (signature->inputs[0]->dtype != CM_I64) return "the indices must be integers";
    return cm_infer_same(signature, outputs);
}

static cm_tensor *body(const cm_request *request) {
    cm_tensor *index = request->inputs[0];
    cm_dim count = ((const cm_row_number_attributes *)request->attributes)->count;
    return cm_where(cm_less(index, cm_scalar(0)), cm_dim_tensor(count), index);
}

const cm_op cm_op_row_number = {
    .name = "row_number",
    CM_ATTRIBUTES(cm_row_number_attributes, CM_FIELD(cm_row_number_attributes, DIM, count)),
    .infer = infer,
    .body = body,
};

cm_tensor *cm_index_equals(cm_tensor *indices, int64_t value) {
    return cm_equal(indices, cm_tensor_new(CM_I64, CM_SCALAR_SHAPE, &value));
}

cm_status cm_resolve_padding_index(cm_optional_int *index, cm_dim count) {
    index->is_set = cm_index_is_set(*index);
    if (!index->is_set || (count.expression && index->value >= 0)) return CM_OK;
    int64_t row = index->value < 0 ? index->value + count.size : index->value;
    if (count.expression || row < 0 || row >= count.size)
        return cm_raise(CM_ERROR_RANGE, "embedding: the padding index %lld is not one of %s rows",
                        (long long)index->value, cm_dim_text(count).chars);
    index->value = row;
    return CM_OK;
}

cm_tensor *cm_embedding_with(cm_tensor *indices, cm_tensor *weight,
                             const cm_embedding_options *given) {
    CM_READ_OPTIONS(cm_embedding_options, options, given, cm_failure());
    indices = cm_as_index(indices, "cm_embedding");
    CM_REQUIRE(cm_status_of(indices) || cm_check_tensor(weight, "cm_embedding"));
    if (weight->type.shape.rank != 2 || indices->type.dtype != CM_I64)
        return cm_fail(CM_ERROR_SHAPE, "embedding of %s and %s: it needs integers and a matrix",
                       cm_type_text(&indices->type).chars, cm_type_text(&weight->type).chars);
    cm_row_number_attributes rows = {weight->type.shape.dims[0]};
    CM_REQUIRE(cm_resolve_padding_index(&options.padding_index, rows.count));
    cm_tensor *y = cm_index_select(weight, 0, CM_APPLY(&cm_op_row_number, &rows, indices));
    if (!options.padding_index.is_set || !cm_requires_grad(y)) return y;
    cm_tensor *is_padding = cm_index_equals(indices, options.padding_index.value);
    return cm_where(cm_unsqueeze(is_padding, -1), cm_detach(y), y);
}
