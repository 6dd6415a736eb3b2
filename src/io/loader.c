/* Batches of rows. A batch is a new dense tensor, so it keeps its value if a program retains it,
 * and looks the same to a compiled function whatever it was cut from. */
#include "ops/random.h"
#include "trace/provider.h"
#include "trace/trace.h"

#include <cameo/data.h>

#include <inttypes.h>
#include <stdlib.h>

struct cm_loader {
    cm_object object;
    int count;
    cm_tensor **sources; /* dense, on the host */
    cm_tensor **batch;   /* ends in NULL */
    cm_device *device;
    int64_t rows, batch_size, batches;
    int64_t *order; /* of this epoch's rows; NULL unless shuffling */
    cm_key key;
    int64_t epoch, next_batch;
};

static void destroy_loader(void *object) {
    cm_loader *loader = object;
    for (int i = 0; i < loader->count; i++) {
        cm_release(loader->sources[i]);
        cm_release(loader->batch[i]);
    }
    free(loader->sources);
    free(loader->batch);
    free(loader->order);
}

static const cm_class loader_class = {"loader", destroy_loader};

static cm_status hold_sources(cm_loader *loader, cm_tensor *const tensors[]) {
    int count = cm_list_length(tensors);
    if (!count) return cm_raise(CM_ERROR_ARGUMENT, "cm_loader_new: there are no tensors");
    loader->sources = cm_allocate((size_t)count, sizeof(cm_tensor *));
    loader->batch = cm_allocate((size_t)count + 1, sizeof(cm_tensor *));
    if (!loader->sources || !loader->batch) return CM_ERROR_MEMORY;
    loader->count = count;
    for (int i = 0; i < count; i++) {
        cm_tensor *x = cm_on_host(tensors[i], "cm_loader_new");
        CM_TRY(cm_status_of(x));
        if (!x->layout.rank)
            return cm_raise(CM_ERROR_SHAPE, "cm_loader_new: tensor %d is a scalar, with no rows",
                            i);
        if (i && x->layout.sizes[0] != loader->rows)
            return cm_raise(CM_ERROR_SHAPE, "cm_loader_new: %s and %s differ in their first axis",
                            cm_type_text(&loader->sources[0]->type).chars,
                            cm_type_text(&x->type).chars);
        loader->rows = x->layout.sizes[0];
        /* The storage alone, so that no history is kept alive. */
        loader->sources[i] = cm_retain(cm_tensor_over(x->storage, &x->layout));
        CM_TRY(cm_status_of(loader->sources[i]));
    }
    return CM_OK;
}

static cm_status start(cm_loader *loader, cm_tensor *const tensors[], int64_t batch_size,
                       const cm_loader_options *options) {
    CM_TRY(hold_sources(loader, tensors));
    loader->device = options->device ? options->device : cm_cpu();
    CM_TRY(cm_check(loader->device, &cm_device_class, "cm_loader_new"));
    if (batch_size < 1)
        return cm_raise(CM_ERROR_ARGUMENT, "cm_loader_new: a batch cannot have %" PRId64 " rows",
                        batch_size);
    loader->batch_size = batch_size;
    loader->batches =
        options->drop_last ? loader->rows / batch_size : cm_ceil_div(loader->rows, batch_size);
    if (!options->shuffle) return CM_OK;
    loader->key = cm_take_draws(1);
    loader->order = cm_allocate((size_t)loader->rows, sizeof *loader->order);
    return loader->order ? CM_OK : CM_ERROR_MEMORY;
}

cm_loader *cm_loader_new_with(cm_tensor *const tensors[], int64_t batch_size,
                              const cm_loader_options *options) {
    CM_READ_OPTIONS(cm_loader_options, known, options);
    cm_scope scope = cm_scope_begin();
    cm_loader *loader = cm_object_new(&loader_class, sizeof *loader);
    if (loader) start(loader, tensors, batch_size, &known);
    return cm_scope_return(scope, loader);
}

/* Fisher and Yates's shuffle, inside out. An order depends on the key and the epoch alone. */
static void shuffle(cm_loader *loader) {
    uint64_t rows = (uint64_t)loader->rows, first_block = (uint64_t)loader->epoch * rows;
    for (uint64_t i = 0; i < rows; i++) {
        uint32_t words[4];
        cm_philox(loader->key, first_block + i, words);
        uint64_t place = ((uint64_t)words[1] << 32 | words[0]) % (i + 1);
        loader->order[i] = loader->order[place];
        loader->order[place] = (int64_t)i;
    }
}

static cm_tensor *take_rows(const cm_loader *loader, const cm_tensor *source) {
    int64_t first = loader->next_batch * loader->batch_size;
    int64_t count = CM_MIN(loader->batch_size, loader->rows - first);
    cm_type type = source->type;
    type.shape.dims[0] = cm_dim_fixed(count);
    cm_tensor *rows = cm_tensor_blank(&type, "cm_loader_next");
    if (cm_status_of(rows)) return rows;

    size_t row_bytes = cm_layout_bytes(&source->layout) / (size_t)loader->rows;
    const char *from = cm_elements(source);
    char *to = cm_elements(rows);
    for (int64_t i = first; i < first + count; i++, to += row_bytes)
        memcpy(to, from + (size_t)(loader->order ? loader->order[i] : i) * row_bytes, row_bytes);
    return cm_transfer(rows, loader->device);
}

cm_tensor *const *cm_loader_next(cm_loader *loader) {
    if (cm_check(loader, &loader_class, __func__)) return NULL;
    if (cm_tracing()) {
        cm_fail(CM_ERROR_TRACE, "cm_loader_next: a batch taken while tracing would be frozen into "
                                "the graph; pass it as an input");
        return NULL;
    }
    for (int i = 0; i < loader->count; i++) cm_replace(&loader->batch[i], NULL);
    if (loader->next_batch == loader->batches) {
        loader->epoch++;
        loader->next_batch = 0;
        return NULL;
    }
    if (loader->order && !loader->next_batch) shuffle(loader);

    cm_scope scope = cm_scope_begin();
    for (int i = 0; i < loader->count; i++)
        loader->batch[i] = cm_retain(take_rows(loader, loader->sources[i]));
    if (cm_scope_leave(scope)) return NULL;
    loader->next_batch++;
    return loader->batch;
}

int64_t cm_loader_batches(const cm_loader *loader) {
    return cm_check(loader, &loader_class, __func__) ? 0 : loader->batches;
}
