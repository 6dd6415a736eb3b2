#include "onnx/export/sizes.h"

struct known_size {
    const char *name; /* of an I64 [1] that holds it, once written */
    const char *owner;
    int rank, axis;     /* of the owner, and where it has the size */
    const char *scalar; /* the same as `name`, of rank 0 */
};

struct known_list {
    const char *name;
    const char *parts[2 * CM_MAX_RANK + 1];
};

static cm_type vector_type(int count) {
    return (cm_type){CM_I64, CM_SHAPE(count)};
}

static struct known_size *entry_for(cm_builder *builder, cm_dim size) {
    struct known_size *known = cm_map_get(&builder->sizes, (uintptr_t)size.expression);
    if (known) return known;
    known = cm_arena_allocate(builder->arena, sizeof *known);
    bool fine = known && cm_map_put(&builder->sizes, (uintptr_t)size.expression, known);
    if (!cm_builder_check(builder, fine)) return NULL;
    /* A subgraph sees the sizes around it, and keeps what it learns to itself. */
    const struct known_size *inherited = NULL;
    for (const cm_builder *outer = builder->outer; outer && !inherited; outer = outer->outer)
        inherited = cm_map_get(&outer->sizes, (uintptr_t)size.expression);
    *known = inherited ? *inherited : (struct known_size){0};
    return known;
}

void cm_note_sizes(cm_builder *builder, const char *name, const cm_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!shape->dims[axis].expression) continue;
        struct known_size *known = entry_for(builder, shape->dims[axis]);
        if (known && !known->name && !known->owner)
            *known = (struct known_size){NULL, name, shape->rank, axis};
    }
}

/* The Shape of one value, or the Concat of several, written once. A name has one address. */
static const char *emit_list(cm_builder *builder, const struct known_list *list, int count) {
    uint64_t key = cm_hash_bytes(0, list->parts, sizeof list->parts);
    struct known_list *known = cm_map_get(&builder->lists, key);
    if (known && !memcmp(known->parts, list->parts, sizeof list->parts)) return known->name;
    known = cm_arena_allocate(builder->arena, sizeof *known);
    if (!cm_builder_check(builder, known && cm_map_put(&builder->lists, key, known))) return "";
    *known = *list;
    bool joins = list->parts[1];
    known->name =
        cm_emit_step(builder, joins ? "Concat" : "Shape", list->parts, vector_type(count));
    if (joins) cm_emit_integer(builder, "axis", 0);
    return known->name;
}

static const char *read_size(cm_builder *builder, const struct known_size *known) {
    if (builder->opset >= 15) {
        const char *size = cm_emit_step(builder, "Shape", CM_NAMES(known->owner), vector_type(1));
        cm_emit_integer(builder, "start", known->axis);
        cm_emit_integer(builder, "end", known->axis + 1);
        return size;
    }
    const char *shape =
        emit_list(builder, &(struct known_list){.parts = {known->owner}}, known->rank);
    const char *axis = cm_emit_vector(builder, &(int64_t){known->axis}, 1);
    return cm_emit_step(builder, "Gather", CM_NAMES(shape, axis), vector_type(1));
}

static const char *combine(cm_builder *builder, const char *op_type, const char *a, const char *b) {
    return cm_emit_step(builder, op_type, CM_NAMES(a, b), vector_type(1));
}

static const char *emit_size(cm_builder *builder, cm_dim size);

static const char *compute_size(cm_builder *builder, const cm_expression *formula) {
    static const char *const op_types[] = {[CM_DIM_ADD] = "Add",
                                           [CM_DIM_MUL] = "Mul",
                                           [CM_DIM_DIV] = "Div",
                                           [CM_DIM_MIN] = "Min",
                                           [CM_DIM_MAX] = "Max"};
    if (formula->kind == CM_DIM_NAMED || formula->kind == CM_DIM_INVALID) {
        cm_fail(CM_ERROR_SHAPE, "no input has an axis named '%s', so its size is unknown",
                cm_dim_text((cm_dim){0, formula}).chars);
        builder->failed = true;
        return "";
    }
    const char *a = emit_size(builder, formula->a);
    const char *b = emit_size(builder, formula->b);
    if (formula->kind == CM_DIM_BROADCAST) {
        /* The larger of the two, unless one is zero. */
        const char *one = emit_size(builder, cm_fixed(1));
        const char *unless_empty =
            cm_emit_step(builder, "Min", CM_NAMES(a, b, one), vector_type(1));
        return combine(builder, "Mul", combine(builder, "Max", a, b), unless_empty);
    }
    /* Div rounds toward zero, and Mod leaves what rounding down would. */
    if (formula->kind == CM_DIM_DIV && !formula->nonnegative)
        a = combine(builder, "Sub", a, combine(builder, "Mod", a, b));
    return combine(builder, op_types[formula->kind], a, b);
}

static const char *emit_size(cm_builder *builder, cm_dim size) {
    if (!size.expression) return cm_emit_vector(builder, &size.size, 1);
    struct known_size *known = entry_for(builder, size);
    if (known && !known->name)
        known->name =
            known->owner ? read_size(builder, known) : compute_size(builder, size.expression);
    return known ? known->name : "";
}

const char *cm_emit_sizes(cm_builder *builder, const cm_dim sizes[], int count) {
    struct known_list list = {0};
    int part_count = 0, at = 0;
    do {
        int64_t run[2 * CM_MAX_RANK] = {0};
        int length = 0;
        while (at < count && !sizes[at].expression) run[length++] = sizes[at++].size;
        list.parts[part_count++] = length || !count ? cm_emit_vector(builder, run, length)
                                                    : emit_size(builder, sizes[at++]);
    } while (at < count);
    return part_count == 1 ? list.parts[0] : emit_list(builder, &list, count);
}

const char *cm_emit_size_scalar(cm_builder *builder, cm_dim size) {
    cm_type scalar = {.dtype = CM_I64};
    if (!size.expression)
        return cm_emit_constant(builder, cm_tensor_new(CM_I64, scalar.shape, &size.size));
    struct known_size *known = entry_for(builder, size);
    if (known && !known->scalar)
        known->scalar =
            cm_emit_step(builder, "Squeeze", CM_NAMES(emit_size(builder, size)), scalar);
    return known ? known->scalar : "";
}
