/* Einstein summation, as diagonals, sums and batched matrix products. */
#include "ops/assemble.h"
#include "ops/view.h"

#include <cameo/ops.h>

/* A label is a number below 64: those of the ellipsis, which end at FIRST_LETTER, then A to Z and a
 * to z. So the rising order is that of an implicit result. */
enum { FIRST_LETTER = CM_MAX_RANK, LABEL_COUNT = FIRST_LETTER + 52 };
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

typedef uint64_t label_set;
static const label_set ellipsis_labels = (1 << FIRST_LETTER) - 1;

/* A tensor with a label on each axis. */
struct term {
    cm_tensor *x;
    cm_axes labels;
};

static label_set set_of(cm_axes labels) {
    label_set set = 0;
    for (int i = 0; i < labels.count; i++) set |= (label_set)1 << labels.items[i];
    return set;
}

static int place_of(cm_axes labels, int label) {
    int place = 0;
    while (place < labels.count && labels.items[place] != label) place++;
    return place;
}

static cm_status append(cm_axes *labels, int label) {
    if (labels->count == CM_MAX_RANK)
        return cm_raise(CM_ERROR_SHAPE, "it needs a tensor of more than %d axes", CM_MAX_RANK);
    labels->items[labels->count++] = label;
    return CM_OK;
}

/* Appends those of `source` that are in `set`, in their order. */
static cm_status append_those(cm_axes *labels, cm_axes source, label_set set) {
    for (int i = 0; i < source.count; i++)
        if (set >> source.items[i] & 1) CM_TRY(append(labels, source.items[i]));
    return CM_OK;
}

/* ---- The equation ---- */

/* Reads up to `end`, where an ellipsis stands for `unnamed` axes. */
static cm_status read_labels(const char *text, const char *end, int unnamed, cm_axes *labels) {
    bool has_ellipsis = false;
    for (*labels = (cm_axes){0}; text < end; text++) {
        const char *letter = strchr(letters, *text);
        if (letter) {
            CM_TRY(append(labels, FIRST_LETTER + (int)(letter - letters)));
        } else if (!has_ellipsis && !strncmp(text, "...", 3)) {
            for (int i = unnamed; i > 0; i--) CM_TRY(append(labels, FIRST_LETTER - i));
            has_ellipsis = true;
            text += 2;
        } else if (*text != ' ') {
            return cm_raise(CM_ERROR_ARGUMENT, "expected a letter or one \"...\" at \"%s\"", text);
        }
    }
    return CM_OK;
}

static cm_status read_operands(const char *text, const char *end, struct term terms[], int count) {
    int named = 1;
    for (const char *at = text; at < end; at++) named += *at == ',';
    if (named != count)
        return cm_raise(CM_ERROR_ARGUMENT, "it is for %d operands, not %d", named, count);
    for (int i = 0; i < count; i++) {
        const char *stop = i + 1 < count ? strchr(text, ',') : end;
        const cm_type *type = &terms[i].x->type;
        cm_axes *labels = &terms[i].labels;
        CM_TRY(read_labels(text, stop, 0, labels));
        CM_TRY(read_labels(text, stop, type->shape.rank - labels->count, labels));
        if (labels->count != type->shape.rank)
            return cm_raise(CM_ERROR_SHAPE, "operand %d has %d labels, but is %s", i, labels->count,
                            cm_type_text(type).chars);
        text = stop + 1;
    }
    return CM_OK;
}

/* `text` follows the arrow, or is NULL. */
static cm_status read_result(const char *text, const struct term terms[], int count,
                             cm_axes *result) {
    label_set used = 0, repeated = 0;
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < terms[i].labels.count; axis++) {
            label_set label = (label_set)1 << terms[i].labels.items[axis];
            repeated |= used & label & ~ellipsis_labels;
            used |= label;
        }
    }
    if (!text) {
        for (int label = 0; label < LABEL_COUNT; label++)
            if ((used & ~repeated) >> label & 1) CM_TRY(append(result, label));
        return CM_OK;
    }
    int unnamed = __builtin_popcountll(used & ellipsis_labels);
    CM_TRY(read_labels(text, text + strlen(text), unnamed, result));
    for (int i = 0; i < result->count; i++) {
        int label = result->items[i];
        if (!(used >> label & 1) || place_of(*result, label) < i)
            return cm_raise(CM_ERROR_ARGUMENT, "the result's label '%c' is %s",
                            letters[label - FIRST_LETTER],
                            used >> label & 1 ? "repeated" : "on no operand");
    }
    return CM_OK;
}

/* ---- One term ---- */

static cm_tensor *in_order(const struct term *term, cm_axes labels) {
    for (int i = 0; i < labels.count; i++)
        labels.items[i] = place_of(term->labels, labels.items[i]);
    return cm_permute(term->x, labels);
}

/* Replaces two axes by their diagonal, at the end. In rows of n + 1, it is the first column. */
static cm_status take_diagonal(struct term *term, int first, int second) {
    cm_dim size = cm_dim_of(term->x, first);
    int label = term->labels.items[first], last = term->labels.count - 2;
    if (cm_dim_differs(size, cm_dim_of(term->x, second)))
        return cm_raise(CM_ERROR_SHAPE, "the axes '%c' of %s differ in size",
                        letters[label - FIRST_LETTER], cm_type_text(&term->x->type).chars);
    cm_axes order = {0}, labels = {0};
    for (int axis = 0; axis < term->labels.count; axis++) {
        if (axis == first || axis == second) continue;
        order.items[order.count++] = axis;
        labels.items[labels.count++] = term->labels.items[axis];
    }
    order.items[order.count++] = first;
    order.items[order.count++] = second;
    labels.items[labels.count++] = label;
    cm_tensor *flat = cm_flatten(cm_permute(term->x, order), last);
    cm_tensor *rows = cm_reshape_axes(cm_pad_axis(flat, last, cm_fixed(0), size), last, 1,
                                      CM_SHAPE(size, cm_dim_add(size, cm_fixed(1))));
    *term = (struct term){cm_select(rows, -1, 0), labels};
    return cm_status_of(term->x);
}

/* Leaves one axis for each label that is `needed`, and sums over the others. */
static cm_status simplify(struct term *term, label_set needed) {
    for (int axis = 0; axis < term->labels.count; axis++) {
        int first = place_of(term->labels, term->labels.items[axis]);
        if (first == axis) continue;
        CM_TRY(take_diagonal(term, first, axis));
        axis = 0;
    }
    cm_axes summed = {0}, kept = {0};
    for (int axis = 0; axis < term->labels.count; axis++)
        if (!(needed >> term->labels.items[axis] & 1)) summed.items[summed.count++] = axis;
    CM_TRY(append_those(&kept, term->labels, needed));
    if (summed.count) term->x = cm_cast(cm_sum(term->x, .axes = summed), cm_dtype_of(term->x));
    term->labels = kept;
    return cm_status_of(term->x);
}

/* ---- Two terms ---- */

static cm_shape shape_for(cm_axes labels, const cm_dim sizes[]) {
    cm_shape shape = {.rank = labels.count};
    for (int i = 0; i < labels.count; i++) shape.dims[i] = sizes[labels.items[i]];
    return shape;
}

/* The term as (batch, rows, columns), where each is a group of labels. */
static cm_tensor *as_matrices(const struct term *term, const cm_axes groups[3],
                              const cm_dim sizes[]) {
    cm_axes order = {0};
    cm_shape merged = {0};
    for (int i = 0; i < 3; i++) {
        cm_shape group = shape_for(groups[i], sizes);
        CM_REQUIRE(append_those(&order, groups[i], ~(label_set)0));
        if (i || group.rank) merged.dims[merged.rank++] = cm_shape_count(&group);
    }
    return cm_reshape(cm_expand(in_order(term, order), shape_for(order, sizes)), merged);
}

static cm_status find_sizes(const struct term *a, const struct term *b, cm_dim sizes[]) {
    for (int label = 0; label < LABEL_COUNT; label++) sizes[label] = cm_fixed(1);
    for (int axis = 0; axis < a->labels.count; axis++)
        sizes[a->labels.items[axis]] = cm_dim_of(a->x, axis);
    for (int axis = 0; axis < b->labels.count; axis++) {
        int label = b->labels.items[axis];
        cm_shape joint = CM_SHAPE(sizes[label]), own = CM_SHAPE(cm_dim_of(b->x, axis));
        if (!cm_shape_broadcast(&joint, &own))
            return cm_raise(CM_ERROR_SHAPE, "'%.*s' has the sizes %lld and %lld",
                            label < FIRST_LETTER ? 3 : 1,
                            label < FIRST_LETTER ? "..." : letters + (label - FIRST_LETTER),
                            (long long)sizes[label].size, (long long)own.dims[0].size);
        sizes[label] = joint.dims[0];
    }
    return CM_OK;
}

/* Multiplies `a` by `b`, summing over the labels that are not `needed` later. */
static cm_status contract(struct term *a, struct term *b, label_set needed) {
    CM_TRY(simplify(a, needed | set_of(b->labels)));
    CM_TRY(simplify(b, needed | set_of(a->labels)));
    cm_dim sizes[LABEL_COUNT];
    CM_TRY(find_sizes(a, b, sizes));
    label_set shared = set_of(a->labels) & set_of(b->labels);
    cm_axes batch = {0}, rows = {0}, depth = {0}, columns = {0};
    append_those(&batch, a->labels, shared & needed);
    append_those(&depth, a->labels, shared & ~needed);
    append_those(&rows, a->labels, ~shared);
    append_those(&columns, b->labels, ~shared);
    cm_axes labels = batch;
    CM_TRY(append_those(&labels, rows, needed));
    CM_TRY(append_those(&labels, columns, needed));

    cm_tensor *left = as_matrices(a, (cm_axes[]){batch, rows, depth}, sizes);
    cm_tensor *right = as_matrices(b, (cm_axes[]){batch, depth, columns}, sizes);
    cm_tensor *product = depth.count ? cm_matmul(left, right) : cm_mul(left, right);
    *a = (struct term){cm_reshape(product, shape_for(labels, sizes)), labels};
    return cm_status_of(a->x);
}

/* ---- The whole ---- */

static cm_tensor *evaluate(const char *equation, cm_tensor *const operands[], int count) {
    struct term *terms = cm_temporary((size_t)count, sizeof *terms);
    if (!terms) return cm_failure();
    cm_dtype dtype = CM_BOOL;
    for (int i = 0; i < count; i++) dtype = cm_dtype_promote(dtype, operands[i]->type.dtype);
    for (int i = 0; i < count; i++) {
        terms[i].x = cm_cast(operands[i], dtype == CM_BOOL ? CM_I64 : dtype);
        CM_REQUIRE(cm_status_of(terms[i].x));
    }
    const char *arrow = strstr(equation, "->");
    cm_axes result = {0};
    CM_REQUIRE(read_operands(equation, arrow ? arrow : equation + strlen(equation), terms, count) ||
               read_result(arrow ? arrow + 2 : NULL, terms, count, &result));
    for (int i = 1; i < count; i++) {
        label_set needed = set_of(result);
        for (int later = i + 1; later < count; later++) needed |= set_of(terms[later].labels);
        CM_REQUIRE(contract(&terms[0], &terms[i], needed));
    }
    CM_REQUIRE(simplify(&terms[0], set_of(result)));
    return cm_cast(in_order(&terms[0], result), dtype);
}

cm_tensor *cm_einsum_list(const char *equation, cm_tensor *const operands[]) {
    int count = cm_list_length(operands);
    for (int i = 0; i < count; i++) CM_REQUIRE(cm_check_tensor(operands[i], "cm_einsum"));
    if (!equation || !count)
        return cm_fail(CM_ERROR_ARGUMENT, "cm_einsum: it needs an equation and an operand");
    cm_scope scope = cm_scope_begin();
    cm_tensor *y = evaluate(equation, operands, count);
    if (cm_status_of(y)) cm_explain("einsum \"%s\"", equation);
    return cm_scope_return(scope, y);
}

cm_tensor *cm_outer(cm_tensor *a, cm_tensor *b) {
    CM_REQUIRE_TENSOR(a);
    CM_REQUIRE_TENSOR(b);
    if (a->type.shape.rank == 1 && b->type.shape.rank == 1) return cm_mul(cm_unsqueeze(a, 1), b);
    return cm_fail(CM_ERROR_SHAPE, "outer of %s and %s: it needs vectors",
                   cm_type_text(&a->type).chars, cm_type_text(&b->type).chars);
}
