#include "tensor/tensor.h"

#include "tensor/strings.h"

#include "tensor/narrow.h"

enum { ALIGNMENT = 64 };

static void destroy_tensor(void *object) {
    cm_tensor *x = object;
    cm_release(x->storage);
    cm_release(x->slot);
}

const cm_class cm_tensor_class = {"tensor", destroy_tensor};

uint64_t cm_new_ids(int count) {
    static atomic_uint_fast64_t next = 1;
    return atomic_fetch_add_explicit(&next, (uint64_t)count, memory_order_relaxed);
}

cm_storage *cm_storage_on_host(size_t bytes) {
    static const cm_class class = {"storage", NULL};
    cm_storage *storage =
        cm_allocate_raw(sizeof *storage + ALIGNMENT + CM_MIN(bytes, SIZE_MAX / 2));
    if (!storage) return NULL;
    char *after = (char *)(storage + 1);
    cm_object_start(&storage->object, &class);
    storage->device = NULL;
    storage->memory = after + (-(uintptr_t)after & (ALIGNMENT - 1));
    storage->bytes = bytes;
    storage->id = cm_new_ids(1);
    return storage;
}

struct part {
    cm_storage storage, *whole;
};

static void destroy_part(void *object) {
    cm_release(((struct part *)object)->whole);
}

cm_storage *cm_storage_within(cm_storage *whole, size_t offset, size_t bytes) {
    static const cm_class class = {"storage", destroy_part};
    struct part *part = cm_allocate_raw(sizeof *part);
    if (!part) return NULL;
    *part = (struct part){{.memory = (char *)whole->memory + offset, bytes, cm_new_ids(1)},
                          cm_retain(whole)};
    cm_object_start(&part->storage.object, &class);
    return &part->storage;
}

cm_tensor *cm_tensor_bare(const cm_type *type) {
    cm_tensor *x = cm_allocate_raw(sizeof *x);
    if (!x) return cm_failure();
    *x = (cm_tensor){.id = cm_new_ids(1), .type = *type};
    cm_object_start(&x->object, &cm_tensor_class);
    return cm_own(x);
}

cm_tensor *cm_tensor_over(cm_storage *storage, const cm_layout *layout) {
    cm_type type = {0};
    cm_type_of(layout, &type);
    cm_tensor *x = cm_tensor_bare(&type);
    if (cm_status_of(x)) return x;
    x->storage = cm_retain(storage);
    x->layout = *layout;
    return x;
}

cm_tensor *cm_tensor_blank(const cm_type *type, const char *function) {
    CM_REQUIRE(cm_check_type(type, function));
    if (!cm_shape_is_fixed(&type->shape))
        return cm_fail(CM_ERROR_SHAPE, "%s: the shape %s is dynamic, and elements need a fixed one",
                       function, cm_shape_text(&type->shape).chars);
    cm_tensor *x = cm_tensor_bare(type);
    if (cm_status_of(x)) return x;
    cm_layout_of(type, &x->layout);
    x->storage = cm_storage_on_host(cm_layout_bytes(&x->layout));
    return x->storage ? x : cm_failure();
}

cm_tensor *cm_tensor_new(cm_dtype dtype, cm_shape shape, const void *elements) {
    if (dtype == CM_STRING) return cm_strings_copy(shape, elements);
    cm_tensor *x = cm_tensor_blank(&(cm_type){dtype, shape}, __func__);
    if (cm_status_of(x) || !x->storage->bytes) return x;
    if (!elements) return cm_fail(CM_ERROR_ARGUMENT, "%s: the elements are NULL", __func__);
    uint8_t *bytes = memcpy(cm_elements(x), elements, x->storage->bytes);
    /* Kernels count on a bool being 0 or 1. */
    for (size_t i = 0; dtype == CM_BOOL && i < x->storage->bytes; i++) bytes[i] = bytes[i] != 0;
    for (size_t i = 0; cm_dtype_bits(dtype) < 8 && i < x->storage->bytes; i++)
        if (!cm_is_element(dtype, bytes[i]))
            return cm_fail(CM_ERROR_RANGE, "%s: element %zu is the byte 0x%02x, which is no %s",
                           __func__, i, bytes[i], cm_dtype_name(dtype));
    return x;
}

cm_tensor *cm_constant(cm_dtype dtype, double value) {
    cm_tensor *x = cm_tensor_blank(&(cm_type){.dtype = dtype}, "a constant");
    if (!cm_status_of(x)) cm_element_store(dtype, cm_elements(x), value);
    return x;
}

cm_tensor *cm_scalar(double value) {
    cm_tensor *x = cm_constant(CM_F32, value);
    if (cm_status_of(x)) return x;
    x->is_literal = true;
    x->literal = value;
    return x;
}

cm_dtype cm_dtype_of(const cm_tensor *x) {
    return cm_check_tensor(x, __func__) ? CM_NO_DTYPE : x->type.dtype;
}

int cm_rank(const cm_tensor *x) {
    return cm_check_tensor(x, __func__) ? 0 : x->type.shape.rank;
}

cm_shape cm_shape_of(const cm_tensor *x) {
    return cm_check_tensor(x, __func__) ? CM_SCALAR_SHAPE : x->type.shape;
}

static cm_dim dim_of(const cm_tensor *x, int axis, const char *function) {
    if (cm_check_tensor(x, function) || cm_resolve_axis(&axis, x->type.shape.rank, function))
        return cm_dim_invalid();
    return x->type.shape.dims[axis];
}

static int64_t plain(cm_dim dim, const char *function) {
    if (dim.expression && !cm_dim_is_invalid(dim))
        cm_fail(CM_ERROR_TRACE,
                "%s: the size %s is dynamic, and an integer would freeze it: use cm_dim_of",
                function, cm_dim_text(dim).chars);
    return dim.expression ? 0 : dim.size;
}

cm_dim cm_dim_of(const cm_tensor *x, int axis) {
    return dim_of(x, axis, __func__);
}

int64_t cm_size(const cm_tensor *x, int axis) {
    return plain(dim_of(x, axis, __func__), __func__);
}

int64_t cm_element_count(const cm_tensor *x) {
    return cm_check_tensor(x, __func__) ? 0 : plain(cm_shape_count(&x->type.shape), __func__);
}
