/* Tensors and their storage. A tensor is one of four things:
 *   concrete    it has `storage` and `layout`
 *   traced      it has only a type, and the id of its `trace`
 *   deferred    it has only a type, and the `node` that would compute it: see trace/deferred.h
 *   a variable  it has a `slot`, which holds a concrete tensor */
#ifndef CM_TENSOR_TENSOR_H
#define CM_TENSOR_TENSOR_H

#include "base/object.h"
#include "tensor/layout.h"

#include <cameo/device.h>

typedef struct cm_storage {
    cm_object object;
    cm_device *device; /* NULL for the host */
    void *memory;      /* on the host, bytes aligned to 64; else the provider's own handle */
    size_t bytes;
    uint64_t id;
} cm_storage;

struct cm_tensor {
    cm_object object;
    uint64_t id; /* never reused, and higher than that of anything it was computed from */
    cm_type type;
    cm_storage *storage;
    cm_layout layout;
    uint64_t trace;
    struct cm_slot *slot;
    struct cm_node *node; /* what computed it, if traced or with history; the tensor lives in it */
    bool requires_grad;
    bool is_literal; /* made by cm_scalar, from `literal` */
    double literal;
};

extern const cm_class cm_tensor_class;

/* The first of `count` new ids. */
uint64_t cm_new_ids(int count);

/* For the caller to release; NULL on failure. The contents are not set. */
cm_storage *cm_storage_on_host(size_t bytes);
/* The same for a part of such a storage, which it holds, from a multiple of 64. */
cm_storage *cm_storage_within(cm_storage *whole, size_t offset, size_t bytes);

/* Whether its memory is the program's, which may be aligned only to its elements. It must never be
 * written, nor become a variable's. */
bool cm_storage_is_borrowed(const cm_storage *storage);

/* A tensor of a checked type with nothing else yet, and one over `storage`, which it retains. */
cm_tensor *cm_tensor_bare(const cm_type *type);
cm_tensor *cm_tensor_over(cm_storage *storage, const cm_layout *layout);

/* A dense host tensor for the caller to fill in through cm_elements. */
cm_tensor *cm_tensor_blank(const cm_type *type, const char *function);

/* The first element of a concrete host tensor. */
static inline void *cm_elements(const cm_tensor *x) {
    return (char *)x->storage->memory + x->layout.offset * (int64_t)cm_dtype_size(x->type.dtype);
}

/* A host tensor of rank 0. */
cm_tensor *cm_constant(cm_dtype dtype, double value);

static inline cm_status cm_check_tensor(const cm_tensor *x, const char *function) {
    return cm_is(x, &cm_tensor_class) ? CM_OK : cm_check(x, &cm_tensor_class, function);
}

/* How a function that returns a handle starts: a bad argument becomes its result. */
#define CM_REQUIRE(status)               \
    do {                                 \
        if (status) return cm_failure(); \
    } while (0)
#define CM_REQUIRE_TENSOR(x) CM_REQUIRE(cm_check_tensor(x, __func__))

/* The length of a list that ends in NULL, or that is NULL. */
static inline int cm_list_length(cm_tensor *const list[]) {
    int length = 0;
    while (list && list[length]) length++;
    return length;
}

/* A tuple of `count` checked tensors; and the same, or the tensor itself if there is one. */
cm_tensor *cm_tuple_new(cm_tensor *const items[], int count);
cm_tensor *cm_pack(cm_tensor *const items[], int count);
bool cm_is_tuple(const cm_tensor *value);

/* Borrows a member of a tuple, or the tensor itself. */
cm_tensor *cm_member_at(cm_tensor *value, int index);

#endif
