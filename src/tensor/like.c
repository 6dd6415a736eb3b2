#include "tensor/like.h"

enum { ALIGNMENT = 64 };

struct pair {
    cm_object object;
    cm_tensor tensor;
    cm_storage storage;
    char elements[];
};

cm_tensor *cm_tensor_like(const cm_tensor *x, size_t bytes) {
    static const cm_class class = {"storage", NULL};
    struct pair *pair = cm_allocate_raw(sizeof *pair + ALIGNMENT + bytes);
    if (!pair) return cm_failure();
    uint64_t id = cm_new_ids(2);
    cm_object_start(&pair->object, &class);
    pair->storage = (cm_storage){
        .object = {.class = &class, .whole = &pair->object},
        .memory = pair->elements + (-(uintptr_t)pair->elements & (ALIGNMENT - 1)),
        .bytes = bytes,
        .id = id,
    };
    /* Compilers clear a struct of this size with an instruction that is slow to start. */
    static const volatile size_t size = sizeof(cm_tensor);
    cm_tensor *y = memset(&pair->tensor, 0, size);
    y->object = (cm_object){.class = &cm_tensor_class, .whole = &pair->object};
    y->id = id + 1;
    y->type = x->type;
    y->storage = &pair->storage;
    y->layout = x->layout;
    y->layout.offset = 0;
    return cm_own(y);
}
