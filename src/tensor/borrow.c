/* Tensors over memory that belongs to the program. */
#include "base/options.h"
#include "tensor/narrow.h"
#include "tensor/tensor.h"

#include <cameo/memory.h>

struct loan {
    cm_storage storage;
    void (*release)(void *context);
    void *context;
};

static void end_loan(void *object) {
    const struct loan *loan = object;
    if (loan->release) loan->release(loan->context);
}

static const cm_class loan_class = {"storage", end_loan};

bool cm_storage_is_borrowed(const cm_storage *storage) {
    return cm_is(storage, &loan_class);
}

/* Whether the bytes from the lowest element to the highest can be counted. */
static bool set_strides(cm_layout *layout, const int64_t strides[]) {
    int64_t room = INT64_MAX / (int64_t)cm_dtype_size(layout->dtype) - 1;
    for (int axis = 0; axis < layout->rank; axis++) {
        int64_t steps = layout->sizes[axis] - 1;
        if (!steps) continue;
        if (strides[axis] > room / steps || strides[axis] < -room / steps) return false;
        layout->strides[axis] = strides[axis];
        room -= steps * CM_MAX(strides[axis], -strides[axis]);
    }
    return true;
}

static bool holds_only_elements(const cm_storage *storage, cm_layout layout) {
    for (int axis = 0; axis < layout.rank; axis++)
        if (!layout.strides[axis]) layout.sizes[axis] = 1;
    for (int64_t i = 0, count = cm_layout_count(&layout); i < count; i++)
        if (!cm_is_element(layout.dtype,
                           ((const uint8_t *)storage->memory)[cm_layout_locate(&layout, i)]))
            return false;
    return true;
}

static cm_tensor *over_loan(cm_storage *storage, const cm_type *type, const void *elements,
                            const int64_t strides[]) {
    const char *name = "cm_tensor_borrow";
    CM_REQUIRE(cm_check_type(type, name));
    if (!cm_shape_is_fixed(&type->shape) || cm_dim_is(cm_shape_count(&type->shape), 0))
        return cm_tensor_blank(type, name);
    size_t size = cm_dtype_size(type->dtype);
    if (!elements || (uintptr_t)elements % size)
        return cm_fail(CM_ERROR_ARGUMENT, "%s: the elements of %s are %s", name,
                       cm_type_text(type).chars, elements ? "not aligned to their size" : "NULL");
    cm_layout layout;
    cm_layout_of(type, &layout);
    if (strides && !set_strides(&layout, strides))
        return cm_fail(CM_ERROR_ARGUMENT, "%s: the strides are too large", name);

    int64_t lowest;
    storage->bytes = (size_t)cm_layout_span(&layout, &lowest) * size;
    storage->memory = (char *)elements + lowest * (int64_t)size;
    storage->id = cm_new_ids(1);
    layout.offset = -lowest;
    if (cm_has_spare_bits(type->dtype) && !holds_only_elements(storage, layout))
        return type->dtype == CM_BOOL
                   ? cm_fail(CM_ERROR_ARGUMENT, "%s: a BOOL must be 0 or 1", name)
                   : cm_fail(CM_ERROR_RANGE, "%s: one of the bytes is no %s", name,
                             cm_dtype_name(type->dtype));
    return cm_tensor_over(storage, &layout);
}

cm_tensor *cm_tensor_borrow_with(cm_dtype dtype, cm_shape shape, const void *elements,
                                 const cm_borrow_options *options) {
    CM_READ_OPTIONS(cm_borrow_options, terms, options, cm_failure());
    struct loan *loan = cm_allocate(1, sizeof *loan);
    if (!loan) {
        if (terms.release) terms.release(terms.context);
        return cm_failure();
    }
    cm_object_start(&loan->storage.object, &loan_class);
    loan->release = terms.release;
    loan->context = terms.context;
    cm_tensor *x = over_loan(&loan->storage, &(cm_type){dtype, shape}, elements, terms.strides);
    cm_release(loan);
    return x;
}
