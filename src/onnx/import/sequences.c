/* Operators on sequences and optionals. Under a trace these hold traced tensors, so a sequence that
 * is made and taken apart at known places leaves nothing in the graph. */
#include "base/budget.h"
#include "onnx/import/run.h"
#include "onnx/tensor.h"
#include "ops/control.h"
#include "ops/view.h"
#include "tensor/values.h"

#include <inttypes.h>

static cm_tensor *identity(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    return x[0];
}

/* ---- Optionals. Files pass a bare value for one that is there, and the other way round. ---- */

static cm_tensor *contents(cm_tensor *x) {
    return x && cm_kind_of(x) == CM_VALUE_OPTIONAL ? cm_optional_value(x) : x;
}

static cm_tensor *optional(const cm_onnx_node *node, cm_tensor *const x[]) {
    if (x[0] || cm_attribute(node, "type")) return cm_optional(x[0]);
    return cm_fail(CM_ERROR_FORMAT, "it needs an input or a type");
}

static cm_tensor *has_element(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    return cm_constant(CM_BOOL, contents(x[0]) != NULL);
}

static cm_tensor *get_element(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    cm_tensor *value = contents(x[0]);
    return value ? value : cm_fail(CM_ERROR_RANGE, "the optional is empty");
}

/* ---- Sequences ---- */

/* NULL on failure. */
static const cm_holder *sequence_in(cm_tensor *x) {
    const cm_holder *sequence = cm_holder_of(contents(x));
    if (sequence && sequence->kind == CM_VALUE_SEQUENCE) return sequence;
    cm_fail(CM_ERROR_SHAPE, "it needs a sequence, not %s", cm_value_text(x).chars);
    return NULL;
}

/* From 0 to `last`, which it is if the input is absent. */
static cm_status read_position(const cm_holder *sequence, cm_tensor *x, int64_t last, size_t *at) {
    if (!sequence) return cm_last_status();
    int64_t length = (int64_t)sequence->count, position = last += length;
    if (x && (!(cm_dtype_kind(x->type.dtype) & CM_KIND_INTEGER) ||
              cm_dim_differs(cm_shape_count(&x->type.shape), cm_fixed(1))))
        return cm_raise(CM_ERROR_SHAPE, "the position must be one integer, not %s",
                        cm_type_text(&x->type).chars);
    const int64_t *given = x ? cm_data(cm_cast(x, CM_I64)) : &position;
    if (!given) return cm_last_status();
    if (*given < -length || *given > last)
        return cm_raise(CM_ERROR_RANGE,
                        "position %" PRId64 " is out of range for a sequence of %" PRId64, *given,
                        length);
    *at = (size_t)(*given < 0 ? *given + length : *given);
    return CM_OK;
}

static cm_tensor *construct(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_dtype dtype;
    CM_REQUIRE(cm_require_dtype(cm_integer_attribute(node, "dtype", CM_F32), &dtype));
    return cm_sequence_list(x);
}

static cm_tensor *length(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    const cm_holder *sequence = sequence_in(x[0]);
    return sequence ? cm_constant(CM_I64, (double)sequence->count) : cm_failure();
}

static cm_tensor *item_at(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    const cm_holder *sequence = sequence_in(x[0]);
    size_t at = 0;
    CM_REQUIRE(read_position(sequence, x[1], -1, &at));
    return sequence->items[at];
}

/* Inserts `item` or, if that is NULL, erases one. */
static cm_tensor *splice(cm_tensor *x, cm_tensor *position, cm_tensor *item) {
    const cm_holder *sequence = sequence_in(x);
    size_t at = 0;
    CM_REQUIRE(read_position(sequence, position, item ? 0 : -1, &at));
    cm_tensor **items = cm_temporary(sequence->count + 2, sizeof(cm_tensor *));
    if (!items) return cm_failure();
    memcpy(items, sequence->items, at * sizeof(cm_tensor *));
    items[at] = item;
    memcpy(items + at + !!item, sequence->items + at + !item,
           (sequence->count - at - !item) * sizeof(cm_tensor *));
    return cm_sequence_list(items);
}

static cm_tensor *insert(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    return splice(x[0], x[2], x[1]);
}

static cm_tensor *erase(const cm_onnx_node *node, cm_tensor *const x[]) {
    (void)node;
    return splice(x[0], x[1], NULL);
}

static cm_tensor *join(const cm_onnx_node *node, cm_tensor *const x[]) {
    const cm_holder *sequence = sequence_in(x[0]);
    if (!sequence) return cm_failure();
    if (!sequence->count) return cm_fail(CM_ERROR_SHAPE, "the sequence is empty");
    bool is_new = cm_integer_attribute(node, "new_axis", 0);
    int axis;
    CM_REQUIRE(cm_axis_attribute(node, 0, sequence->items[0]->type.shape.rank + is_new, &axis));
    return cm_join(node->frame, sequence->items, axis, is_new);
}

/* Parts of one length, but for a shorter last one. */
static cm_status even_lengths(cm_tensor *x, int axis, cm_dim each, cm_dim_list *lengths) {
    int64_t size = cm_size(x, axis);
    CM_TRY(cm_scope_status());
    if (each.expression) return cm_raise(CM_ERROR_TRACE, "the number of parts depends on a size");
    if (each.size < 1) return cm_raise(CM_ERROR_SHAPE, "the length of a part must be positive");
    lengths->count = (size_t)cm_ceil_div(size, each.size);
    lengths->items = cm_temporary(lengths->count, sizeof(cm_dim));
    for (size_t i = 0; lengths->items && i < lengths->count; i++)
        lengths->items[i] = cm_fixed(CM_MIN(each.size, size - (int64_t)i * each.size));
    return cm_scope_status();
}

static cm_tensor *split(const cm_onnx_node *node, cm_tensor *const x[]) {
    int axis;
    cm_dim_list lengths;
    CM_REQUIRE(cm_axis_attribute(node, 0, x[0]->type.shape.rank, &axis) ||
               cm_read_list(node, "split", x[1], &lengths));
    if (!x[1] || !x[1]->type.shape.rank)
        CM_REQUIRE(even_lengths(x[0], axis, x[1] ? lengths.items[0] : cm_fixed(1), &lengths));
    cm_tensor **parts = cm_temporary(lengths.count + 1, sizeof(cm_tensor *));
    if (!parts) return cm_failure();
    cm_dim start = cm_fixed(0);
    for (size_t i = 0; i < lengths.count; i++) {
        parts[i] = cm_narrow(x[0], axis, start, lengths.items[i]);
        if (!x[1] && !cm_integer_attribute(node, "keepdims", 1))
            parts[i] = cm_squeeze(parts[i], axis);
        CM_REQUIRE(cm_status_of(parts[i]));
        start = cm_dim_add(start, lengths.items[i]);
    }
    if (cm_dim_same(start, x[0]->type.shape.dims[axis])) return cm_sequence_list(parts);
    bool is_known = cm_dim_differs(start, x[0]->type.shape.dims[axis]);
    return cm_fail(is_known ? CM_ERROR_SHAPE : CM_ERROR_TRACE,
                   "the parts %s add up to axis %d of %s", is_known ? "do not" : "may not", axis,
                   cm_shape_text(&x[0]->type.shape).chars);
}

/* The body takes an item of each sequence, and each tensor whole. */
static cm_tensor *map_sequences(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_subgraph body;
    size_t own = cm_find_subgraph(node, x, "body", &body);
    if (!own) return cm_fail(CM_ERROR_FORMAT, "input 0 is missing");
    const cm_holder *first = sequence_in(x[0]);
    if (!first) return cm_failure();
    size_t count = body.program->model->proto->graph->n_output, row = first->count + 1;
    cm_tensor **inputs = cm_temporary(own + 1, sizeof(cm_tensor *));
    cm_tensor **items = cm_temporary(count, row * sizeof(cm_tensor *)); /* (count, row) */
    cm_tensor **results = cm_temporary(count, sizeof(cm_tensor *));
    for (size_t i = 0; i < own; i++) {
        const cm_holder *other = cm_holder_of(x[i]) ? sequence_in(x[i]) : NULL;
        if (other && other->count != first->count)
            return cm_fail(CM_ERROR_SHAPE, "the sequences have lengths %zu and %zu", first->count,
                           other->count);
    }
    CM_REQUIRE(cm_scope_status());
    for (size_t at = 0; at < first->count; at++) {
        CM_REQUIRE(cm_budget_step());
        for (size_t i = 0; i < own; i++)
            inputs[i] = cm_holder_of(x[i]) ? sequence_in(x[i])->items[at] : x[i];
        cm_tensor *result = cm_run_subgraph(&body, inputs);
        CM_REQUIRE(cm_status_of(result));
        for (size_t i = 0; i < count; i++) items[i * row + at] = cm_member_at(result, (int)i);
    }
    for (size_t i = 0; i < count; i++) results[i] = cm_sequence_list(items + i * row);
    return cm_tuple_new(results, (int)count);
}

const cm_operator cm_sequence_operators[] = {
    {"Identity", 1, 0, "V", "", identity},
    {"Optional", 15, 0, "v", "type:p", optional},
    {"OptionalHasElement", 15, 17, "V", "", has_element},
    {"OptionalHasElement", 18, 0, "v", "", has_element},
    {"OptionalGetElement", 15, 0, "V", "", get_element},
    {"SequenceEmpty", 11, 0, "", "dtype:i", construct},
    {"SequenceConstruct", 11, 0, "V*", "", construct},
    {"SequenceLength", 11, 0, "V", "", length},
    {"SequenceAt", 11, 0, "VH", "", item_at},
    {"SequenceInsert", 11, 0, "VVh", "", insert},
    {"SequenceErase", 11, 0, "Vh", "", erase},
    {"ConcatFromSequence", 11, 0, "V", "axis:i! new_axis:b", join},
    {"SplitToSequence", 11, 0, "Th", "axis:i keepdims:b", split},
    {"SequenceMap", 17, 0, "V*", "body:g!", map_sequences},
    {0},
};
