/* DLPack, the form in which array libraries hand each other tensors. */
#include "trace/apply.h"
#include "trace/provider.h"

#include <cameo/memory.h>

#include <stdlib.h>

/* The layout of DLManagedTensorVersioned, under names that cannot clash with dlpack.h. Only the
 * fields up to `flags` are the same in another major version. */
struct managed {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct managed *self);
    uint64_t flags;

    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* strides count elements, and NULL means row-major */
    uint64_t byte_offset;
};

enum { MAJOR_VERSION = 1, READ_ONLY = 1 };
enum { ON_CPU = 1, PINNED_BY_CUDA = 3, PINNED_BY_ROCM = 11 };

static uint8_t code_of(cm_dtype dtype) {
    static const uint8_t codes[] = {
        [CM_KIND_SIGNED] = 0, [CM_KIND_UNSIGNED] = 1, [CM_KIND_FLOAT] = 2, [CM_KIND_BOOL] = 6};
    static const uint8_t own[CM_DTYPE_LIMIT] = {
        [CM_BF16] = 4,     [CM_F8_E4M3] = 10,     [CM_F8_E4M3FNUZ] = 11,
        [CM_F8_E5M2] = 12, [CM_F8_E5M2FNUZ] = 13, [CM_F8_E8M0] = 14};
    return own[dtype] ? own[dtype] : codes[cm_dtype_kind(dtype)];
}

/* ---- In ---- */

static void give_back(void *context) {
    struct managed *managed = context;
    if (managed->deleter) managed->deleter(managed);
}

static cm_status read_type(const struct managed *managed, cm_type *type) {
    const char *name = "cm_from_dlpack";
    if (managed->major != MAJOR_VERSION)
        return cm_raise(CM_ERROR_UNSUPPORTED, "%s: DLPack %u.%u is not supported", name,
                        managed->major, managed->minor);
    int32_t place = managed->device_type;
    if (place != ON_CPU && place != PINNED_BY_CUDA && place != PINNED_BY_ROCM)
        return cm_raise(CM_ERROR_UNSUPPORTED, "%s: device type %d is not host memory", name, place);
    for (cm_dtype dtype = CM_F32; (int)dtype < CM_DTYPE_LIMIT; dtype++)
        if (managed->bits >= 8 && dtype != CM_STRING && managed->bits == cm_dtype_bits(dtype) &&
            managed->code == code_of(dtype))
            type->dtype = dtype;
    if (!type->dtype || managed->lanes != 1)
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "%s: type code %u with %u bits and %u lanes is not supported", name,
                        managed->code, managed->bits, managed->lanes);
    CM_TRY(cm_check_rank(managed->rank, name));
    if (managed->rank && !managed->shape)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: the shape is NULL", name);
    type->shape.rank = managed->rank;
    for (int axis = 0; axis < managed->rank; axis++)
        type->shape.dims[axis] = cm_fixed(managed->shape[axis]);
    return CM_OK;
}

cm_tensor *cm_from_dlpack(struct DLManagedTensorVersioned *managed) {
    struct managed *given = (struct managed *)managed;
    if (!given) return cm_fail(CM_ERROR_ARGUMENT, "cm_from_dlpack: the tensor is NULL");
    cm_type type = {0};
    if (read_type(given, &type)) {
        cm_tensor *failure = cm_failure();
        give_back(given);
        return failure;
    }
    const char *elements = given->data ? (char *)given->data + given->byte_offset : NULL;
    return cm_tensor_borrow(type.dtype, type.shape, elements, .strides = given->strides,
                            .release = give_back, .context = given);
}

/* ---- Out ---- */

struct lent {
    struct managed managed;
    cm_layout layout;
};

static void take_back(struct managed *self) {
    cm_release(self->manager);
    free(self);
}

/* Not every library can take a negative stride. */
static cm_tensor *shareable(cm_tensor *x) {
    x = cm_transfer(x, cm_cpu());
    for (int axis = 0; !cm_status_of(x) && axis < x->layout.rank; axis++)
        if (x->layout.strides[axis] < 0 && x->layout.sizes[axis] > 1) return cm_dense(x);
    return x;
}

static struct lent *lend(cm_tensor *x) {
    const char *name = "cm_to_dlpack";
    if (cm_check_tensor(x, name)) return NULL;
    if (cm_dtype_bits(x->type.dtype) < 8 || x->type.dtype == CM_STRING) {
        cm_fail(CM_ERROR_UNSUPPORTED, "%s: %s is not supported: cast it first", name,
                cm_dtype_name(x->type.dtype));
        return NULL;
    }
    x = x->storage ? shareable(x) : cm_on_host(x, name);
    struct lent *lent = cm_status_of(x) ? NULL : cm_allocate(1, sizeof *lent);
    if (!lent) return NULL;
    lent->layout = x->layout;
    /* Holding the storage is also what keeps a compiled step from overwriting it. */
    lent->managed = (struct managed){
        .major = MAJOR_VERSION,
        .manager = cm_retain(x->storage),
        .deleter = take_back,
        .flags = READ_ONLY,
        .data = cm_elements(x),
        .device_type = ON_CPU,
        .rank = x->layout.rank,
        .code = code_of(x->type.dtype),
        .bits = (uint8_t)(8 * cm_dtype_size(x->type.dtype)),
        .lanes = 1,
        .shape = lent->layout.sizes,
        .strides = lent->layout.strides,
    };
    return lent;
}

struct DLManagedTensorVersioned *cm_to_dlpack(cm_tensor *x) {
    cm_scope scope = cm_scope_begin();
    struct lent *lent = lend(x);
    cm_scope_leave(scope);
    return (struct DLManagedTensorVersioned *)lent;
}
