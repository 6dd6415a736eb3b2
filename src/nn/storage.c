#include "nn/storage.h"

#include "base/options.h"
#include "nn/module.h"
#include "trace/deferred.h"
#include "trace/provider.h"
#include "trace/trace.h"

#include <cameo/autograd.h>

#include <math.h>

enum { DEFAULT_BLOCK = 32, LEAST_ROW_LENGTH = 4 };

struct store {
    cm_store base;
    cm_packing packing;
};

/* ---- Rounding ---- */

static bool quantize_block(int8_t values[], float *scale, const float x[], int64_t count) {
    float largest = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(x[i])) return false;
        largest = CM_MAX(largest, fabsf(x[i]));
    }
    *scale = largest / 127;
    if (isinf(*scale * 127)) *scale = nextafterf(*scale, 0);
    for (int64_t i = 0; i < count; i++) {
        /* A subnormal scale is coarse enough to overshoot. */
        float steps = *scale > 0 ? rintf(x[i] / *scale) : 0;
        values[i] = (int8_t)CM_MAX(CM_MIN(steps, 127), -127);
    }
    return true;
}

/* The values and the scales, on the host. NULL if an element is not finite. */
static cm_tensor *quantize(cm_tensor *x, int64_t block) {
    x = cm_on_host(cm_cast(x, CM_F32), "rounding to Q8");
    CM_REQUIRE(cm_status_of(x));
    const cm_shape *shape = &x->type.shape;
    int64_t rows = shape->dims[0].size, length = cm_shape_product(shape, 1, shape->rank).size;
    int64_t blocks = cm_ceil_div(length, block);
    cm_tensor *values = cm_tensor_blank(&(cm_type){CM_I8, *shape}, "Q8");
    cm_tensor *scales = cm_tensor_blank(&(cm_type){CM_F32, CM_SHAPE(rows, blocks)}, "Q8");
    CM_REQUIRE(cm_status_of(values) || cm_status_of(scales));
    for (int64_t i = 0; i < rows * blocks; i++) {
        int64_t column = i % blocks * block, at = i / blocks * length + column;
        if (!quantize_block((int8_t *)cm_elements(values) + at, (float *)cm_elements(scales) + i,
                            (const float *)cm_elements(x) + at, CM_MIN(block, length - column)))
            return NULL;
    }
    return cm_tuple(values, scales);
}

/* NULL if a finite element would overflow. */
static cm_tensor *narrow(cm_tensor *x, cm_dtype dtype) {
    x = cm_on_host(x, "cm_store_as");
    cm_tensor *y = cm_on_host(cm_cast(x, dtype), "cm_store_as");
    CM_REQUIRE(cm_status_of(y));
    const char *before = cm_elements(x), *after = cm_elements(y);
    size_t wide = cm_dtype_size(x->type.dtype), size = cm_dtype_size(dtype);
    for (size_t i = 0, count = (size_t)cm_layout_count(&y->layout); i < count; i++)
        if (isinf(cm_element_load(dtype, after + i * size)) &&
            !isinf(cm_element_load(x->type.dtype, before + i * wide)))
            return NULL;
    return y;
}

static cm_tensor *fail_to_fit(const cm_tensor *x, cm_dtype storage, const char *function) {
    return cm_fail(CM_ERROR_RANGE, "%s: %s has values that %s cannot hold", function,
                   cm_type_text(&x->type).chars, cm_dtype_name(storage));
}

/* ---- Stores ---- */

const cm_packing *cm_packing_of(const cm_tensor *variable) {
    const cm_store *store = variable->slot ? variable->slot->store : NULL;
    return store ? &((const struct store *)store)->packing : NULL;
}

static cm_tensor *decode(const cm_tensor *variable) {
    const cm_packing *packing = cm_packing_of(variable);
    cm_tensor *const *parts = variable->slot->store->parts;
    cm_tensor *x = packing->block ? cm_weight_from(packing, parts) : parts[0];
    if (cm_status_of(x) || x->type.dtype == variable->type.dtype) return x;
    return cm_defer(&cm_op_cast, &(cm_cast_attributes){variable->type.dtype}, &x, 1);
}

static cm_tensor *encode(const cm_tensor *variable, cm_tensor *value) {
    int64_t block = cm_packing_of(variable)->block;
    if (!block) return cm_cast(value, cm_stored_as(variable));
    if (cm_tracing())
        return cm_fail(CM_ERROR_TRACE, "cm_assign: a traced function cannot change a Q8 variable");
    cm_tensor *parts = quantize(value, block);
    return parts ? parts : fail_to_fit(value, CM_Q8, "cm_assign");
}

static bool is_like(const cm_tensor *variable, const cm_tensor *other) {
    return cm_stored_as(variable) == cm_stored_as(other) &&
           cm_packing_of(variable)->block == cm_packing_of(other)->block &&
           variable->type.dtype == other->type.dtype &&
           cm_shape_same(&variable->type.shape, &other->type.shape);
}

static void destroy_store(void *object) {
    cm_store *store = object;
    for (int i = 0; i < store->count; i++) cm_release(store->parts[i]);
}

static cm_store *new_store(const cm_packing *packing, cm_tensor *parts, cm_device *device) {
    static const cm_class class = {"store", destroy_store};
    CM_REQUIRE(cm_status_of(parts));
    struct store *store = cm_object_new(&class, sizeof *store);
    if (!store) return cm_failure();
    store->packing = *packing;
    store->base.frozen = packing->block != 0;
    store->base.decode = decode;
    store->base.encode = encode;
    store->base.is_like = is_like;
    for (int i = 0; i < cm_part_count(packing); i++) {
        cm_tensor *part = cm_variable(cm_to(cm_member_at(parts, i), device));
        CM_REQUIRE(cm_status_of(part));
        store->base.parts[store->base.count++] = cm_retain(part);
    }
    return &store->base;
}

cm_tensor *cm_stored_variable(const cm_packing *packing, cm_tensor *const parts[]) {
    cm_store *store = new_store(packing, cm_pack(parts, cm_part_count(packing)), cm_cpu());
    CM_REQUIRE(cm_status_of(store));
    cm_tensor *variable = cm_variable_empty(&(cm_type){CM_F32, parts[0]->type.shape});
    if (!cm_status_of(variable)) cm_variable_restock(variable, NULL, store);
    return variable;
}

cm_dtype cm_stored_as(const cm_tensor *x) {
    if (cm_check_tensor(x, __func__)) return CM_NO_DTYPE;
    if (!cm_packing_of(x)) return x->type.dtype;
    return cm_packing_of(x)->block ? CM_Q8 : x->slot->store->parts[0]->type.dtype;
}

int64_t cm_stored_bytes(const cm_tensor *x) {
    if (cm_check_tensor(x, __func__)) return 0;
    if (!cm_packing_of(x)) return cm_element_count(x) * (int64_t)cm_dtype_size(x->type.dtype);
    int64_t bytes = 0;
    for (int i = 0; i < x->slot->store->count; i++)
        bytes += cm_stored_bytes(x->slot->store->parts[i]);
    return bytes;
}

/* ---- Converting ---- */

static cm_status check_request(cm_dtype storage, const cm_store_options *options,
                               const char *function) {
    if (cm_tracing()) return cm_raise(CM_ERROR_TRACE, "%s: convert before tracing", function);
    if (storage != CM_Q8 && storage != CM_F32 && !cm_dtype_is_half(storage))
        return cm_raise(CM_ERROR_ARGUMENT, "%s: the storage must be F32, F16, BF16 or Q8, not %s",
                        function, cm_dtype_name(storage));
    if (options->block < 0)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: %d is not a block size", function, options->block);
    if (storage != CM_Q8 && (options->block || options->quantize_activations))
        return cm_raise(CM_ERROR_ARGUMENT, "%s: block and quantize_activations are for Q8",
                        function);
    return CM_OK;
}

static int64_t row_length(const cm_tensor *x) {
    return cm_shape_product(&x->type.shape, 1, x->type.shape.rank).size;
}

/* What the slot is to hold: a store, or a tensor of its own type. NULL if the values do not fit. */
static void *new_contents(cm_tensor *variable, cm_dtype storage, const cm_store_options *options) {
    cm_device *device = cm_device_of(variable);
    cm_packing packing = {0, options->quantize_activations};
    if (storage == CM_Q8)
        packing.block = CM_MIN(options->block ? options->block : DEFAULT_BLOCK,
                               CM_MAX(row_length(variable), 1));
    const cm_packing *old = cm_packing_of(variable);
    cm_tensor *parts;
    if (packing.block && old && old->block == packing.block) {
        cm_tensor *const *kept = variable->slot->store->parts;
        parts = cm_tuple(kept[0]->slot->value, kept[1]->slot->value);
    } else {
        parts = packing.block ? quantize(variable, packing.block) : narrow(variable, storage);
    }
    if (!parts || cm_status_of(parts)) return parts;
    if (storage == variable->type.dtype) return cm_compact(parts, device);
    return new_store(&packing, parts, device);
}

/* The same, in a scope that lets go of the steps on the way. */
static void *convert(cm_tensor *variable, cm_dtype storage, const cm_store_options *options) {
    cm_scope scope = cm_scope_begin();
    cm_no_grad();
    return cm_scope_return(scope, new_contents(variable, storage, options));
}

static void restock(cm_tensor *variable, void *contents) {
    bool plain = cm_is(contents, &cm_tensor_class);
    cm_variable_restock(variable, plain ? contents : NULL, plain ? NULL : contents);
}

cm_tensor *cm_store_as_with(cm_tensor *variable, cm_dtype storage, const cm_store_options *given) {
    const char *function = "cm_store_as";
    CM_READ_OPTIONS(cm_store_options, options, given, cm_failure());
    CM_REQUIRE(cm_check_variable(variable, function) || check_request(storage, &options, function));
    if (!cm_dtype_is_float(variable->type.dtype) ||
        (storage == CM_Q8 && variable->type.shape.rank < 2))
        return cm_fail(CM_ERROR_SHAPE, "%s: %s needs floats%s, not %s", function,
                       cm_dtype_name(storage), storage == CM_Q8 ? " with two or more axes" : "",
                       cm_type_text(&variable->type).chars);
    cm_scope scope = cm_scope_begin();
    void *contents = convert(variable, storage, &options);
    if (!contents) contents = fail_to_fit(variable, storage, function);
    if (!cm_status_of(contents)) restock(variable, contents);
    return cm_scope_return(scope, variable);
}

static bool is_wanted(const cm_tensor *x, cm_dtype storage) {
    if (!cm_dtype_is_float(x->type.dtype)) return false;
    if (storage != CM_Q8) return cm_stored_as(x) != storage;
    /* A file may shape a bias or a norm as (1, channels, 1, 1). */
    int long_axes = 0;
    for (int axis = 0; axis < x->type.shape.rank; axis++)
        long_axes += x->type.shape.dims[axis].size > 1;
    return long_axes > 1 && row_length(x) >= LEAST_ROW_LENGTH;
}

static cm_status convert_all(const cm_named parameters[], cm_dtype storage,
                             const cm_store_options *options) {
    size_t count = 0;
    while (parameters[count].name) count++;
    void **contents = cm_temporary(count, sizeof *contents);
    CM_TRY(cm_scope_status());
    for (size_t i = 0; i < count; i++) {
        if (!is_wanted(parameters[i].tensor, storage)) continue;
        contents[i] = convert(parameters[i].tensor, storage, options);
        if (cm_status_of(contents[i])) return cm_explain("converting '%s'", parameters[i].name);
    }
    for (size_t i = 0; i < count; i++)
        if (contents[i]) restock(parameters[i].tensor, contents[i]);
    return CM_OK;
}

cm_status cm_convert_weights_with(cm_module *module, cm_dtype storage,
                                  const cm_store_options *given) {
    CM_TRY_OPTIONS(cm_store_options, options, given);
    CM_TRY(cm_check_module(module, "cm_convert_weights"));
    CM_TRY(check_request(storage, &options, "cm_convert_weights"));
    cm_scope scope = cm_scope_begin();
    convert_all(cm_parameters(module), storage, &options);
    return cm_scope_leave(scope);
}
