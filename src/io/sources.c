/* Loaders of tensors in memory, and of a user's callback. */
#include "io/loader.h"
#include "trace/apply.h"

#include <inttypes.h>

struct memory {
    cm_source source;
    int count;
    cm_tensor *tensors[]; /* dense, on the host */
};

static void destroy_memory(void *object) {
    struct memory *memory = object;
    for (int i = 0; i < memory->count; i++) cm_release(memory->tensors[i]);
}

/* A new dense tensor, so that it looks the same to a compiled function whatever it was cut from. */
static cm_tensor *copy_rows(const cm_tensor *x, const int64_t rows[], int64_t count) {
    cm_type type = x->type;
    type.shape.dims[0] = cm_dim_fixed(count);
    cm_tensor *batch = cm_tensor_blank(&type, "cm_loader_next");
    if (cm_status_of(batch)) return batch;
    size_t row_bytes = cm_layout_bytes(&x->layout) / (size_t)x->layout.sizes[0];
    const char *from = cm_elements(x);
    char *to = cm_elements(batch);
    for (int64_t i = 0; i < count; i++, to += row_bytes)
        memcpy(to, from + (size_t)rows[i] * row_bytes, row_bytes);
    return batch;
}

static cm_tensor *read_memory(void *context, const int64_t rows[], int64_t count) {
    const struct memory *memory = context;
    cm_tensor **batch = cm_temporary((size_t)memory->count + 1, sizeof(cm_tensor *));
    if (!batch) return cm_failure();
    for (int i = 0; i < memory->count; i++) batch[i] = copy_rows(memory->tensors[i], rows, count);
    return cm_tuple_list(batch);
}

static cm_source *hold_tensors(cm_tensor *const tensors[]) {
    static const cm_class class = {"source", destroy_memory};
    int count = cm_list_length(tensors);
    if (!count) return cm_fail(CM_ERROR_ARGUMENT, "cm_loader_new: there are no tensors");
    struct memory *memory =
        cm_object_new(&class, sizeof *memory + (size_t)count * sizeof(cm_tensor *));
    if (!memory) return cm_failure();
    cm_source *source = &memory->source;
    source->read = read_memory;
    source->context = memory;
    for (int i = 0; i < count; i++) {
        cm_tensor *x = cm_on_host(tensors[i], "cm_loader_new");
        CM_REQUIRE(cm_status_of(x));
        if (!x->layout.rank)
            return cm_fail(CM_ERROR_SHAPE, "cm_loader_new: tensor %d is a scalar, with no rows", i);
        if (i && x->layout.sizes[0] != source->rows)
            return cm_fail(CM_ERROR_SHAPE, "cm_loader_new: %s and %s differ in their first axis",
                           cm_type_text(&memory->tensors[0]->type).chars,
                           cm_type_text(&x->type).chars);
        source->rows = x->layout.sizes[0];
        /* The storage alone, so that no history is kept alive. */
        memory->tensors[memory->count++] = cm_retain(cm_tensor_over(x->storage, &x->layout));
        CM_REQUIRE(cm_status_of(memory->tensors[i]));
    }
    return source;
}

cm_loader *cm_loader_new_with(cm_tensor *const tensors[], int64_t batch_size,
                              const cm_loader_options *options) {
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(
        scope, cm_loader_over(hold_tensors(tensors), batch_size, options, "cm_loader_new"));
}

cm_loader *cm_callback_loader_with(cm_rows_callback *callback, void *context, int64_t rows,
                                   int64_t batch_size, const cm_loader_options *options) {
    static const cm_class class = {"source", NULL};
    if (!callback) return cm_fail(CM_ERROR_ARGUMENT, "cm_callback_loader: the callback is NULL");
    if (rows < 0)
        return cm_fail(CM_ERROR_ARGUMENT, "cm_callback_loader: there cannot be %" PRId64 " rows",
                       rows);
    cm_scope scope = cm_scope_begin();
    cm_source *source = cm_object_new(&class, sizeof *source);
    if (!source) return cm_scope_return(scope, NULL);
    source->read = callback;
    source->context = context;
    source->rows = rows;
    source->may_draw = true;
    return cm_scope_return(scope,
                           cm_loader_over(source, batch_size, options, "cm_callback_loader"));
}
