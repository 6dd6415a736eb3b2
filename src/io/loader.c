/* Which rows make each batch. That follows from the key, the epoch and the number of rows taken,
 * which are therefore the whole state; batches read ahead can be thrown away at any time. */
#include "io/loader.h"

#include "base/options.h"
#include "base/worker.h"
#include "ops/random.h"
#include "trace/provider.h"
#include "trace/trace.h"

#include <cameo/autograd.h>
#include <cameo/image.h>

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_PREFETCHED = 1024 };

/* A batch that is read ahead. */
struct fetch {
    cm_errand errand;
    const cm_loader *loader;
    int64_t start;
    cm_tensor *batch;
};

struct cm_loader {
    cm_object object;
    cm_source *source;
    cm_loader_options options;
    int64_t batch_size, rows;
    int64_t *members; /* the source's rows that it has; NULL for all */
    int64_t *order;   /* of the members in `ordered_epoch`; NULL unless shuffling */
    int64_t ordered_epoch;
    int rank, ranks;
    bool is_exact;    /* see cm_loader_shard_exactly */
    bool is_held_out; /* all its epochs are the first */

    cm_key key;
    int64_t epoch, taken; /* rows, by all ranks */
    CM_VECTOR(cm_tensor *) batch;

    cm_worker *worker;
    struct fetch *fetches; /* a ring of `options.prefetch` */
    int first_fetch, fetch_count;
};

/* ---- Places in an epoch ---- */

/* How many rows all ranks take from `start` on: none at the end of the epoch. */
static int64_t stride_at(const cm_loader *loader, int64_t start) {
    int64_t left = loader->rows - start;
    if (left / loader->ranks >= loader->batch_size) return loader->batch_size * loader->ranks;
    return loader->options.drop_last ? 0 : left;
}

/* This rank's part of those. It may reach past the epoch's end, and so round to its start. */
static int64_t share_at(const cm_loader *loader, int64_t start, int64_t *first) {
    int64_t stride = stride_at(loader, start), each = cm_ceil_div(stride, loader->ranks);
    *first = start + each * loader->rank;
    return loader->is_exact ? CM_MAX(CM_MIN(each, start + stride - *first), 0) : each;
}

/* How many batches this rank has from `start` on. */
static int64_t batches_from(const cm_loader *loader, int64_t start) {
    int64_t whole = (loader->rows - start) / loader->ranks / loader->batch_size, first;
    return whole + !!share_at(loader, start + whole * loader->batch_size * loader->ranks, &first);
}

static uint64_t random_word(cm_key key, uint64_t block) {
    uint32_t words[4];
    cm_philox(key, block, words);
    return (uint64_t)words[1] << 32 | words[0];
}

/* Fisher and Yates's shuffle, inside out. */
static void shuffle(cm_loader *loader) {
    uint64_t rows = (uint64_t)loader->rows, first_block = (uint64_t)loader->epoch * rows;
    for (uint64_t i = 0; i < rows; i++) {
        uint64_t place = random_word(loader->key, first_block + i) % (i + 1);
        loader->order[i] = loader->order[place];
        loader->order[place] = (int64_t)i;
    }
    loader->ordered_epoch = loader->epoch;
}

static int64_t member_at(const cm_loader *loader, int64_t index) {
    return loader->members ? loader->members[index] : index;
}

/* ---- Reading ---- */

/* Its tensors without their history, as a list. NULL on failure. */
static cm_tensor **unpack_batch(cm_tensor *batch, int64_t count, const char *maker) {
    if (cm_pass(batch)) return NULL;
    int size = batch ? cm_tuple_size(batch) : 0;
    if (!size) cm_fail(CM_ERROR_ARGUMENT, "cm_loader_next: the %s gave NULL or no tensors", maker);
    cm_tensor **items = cm_temporary((size_t)size + 1, sizeof(cm_tensor *));
    for (int i = 0; i < size && !cm_scope_status(); i++) {
        cm_tensor *x = items[i] = cm_detach(cm_at(batch, i));
        if (!cm_status_of(x) && (!cm_rank(x) || cm_size(x, 0) != count))
            cm_fail(CM_ERROR_SHAPE, "cm_loader_next: the %s gave %s for %" PRId64 " rows", maker,
                    cm_type_text(&x->type).chars, count);
    }
    return cm_scope_status() ? NULL : items;
}

static cm_tensor *read_rows(const cm_loader *loader, const int64_t rows[], int64_t count) {
    const cm_loader_options *options = &loader->options;
    const cm_source *source = loader->source;
    cm_tensor **items = unpack_batch(source->read(source->context, rows, count), count, "callback");
    if (items && options->transform)
        items =
            unpack_batch(options->transform(options->transform_context, items, loader->is_held_out),
                         count, "transform");
    return items ? cm_tuple_list(items) : NULL;
}

/* The batch at `start` in this epoch, as a tuple. */
static cm_tensor *read_batch(const cm_loader *loader, int64_t start) {
    cm_scope scope = cm_scope_begin();
    cm_no_grad();
    cm_set_precision(NULL);
    int64_t first, count = share_at(loader, start, &first);
    int64_t *rows = cm_temporary((size_t)count, sizeof *rows);
    if (!rows) return cm_scope_return(scope, NULL);
    for (int64_t i = 0; i < count; i++) {
        int64_t place = (first + i) % loader->rows;
        rows[i] = member_at(loader, loader->order ? loader->order[place] : place);
    }
    /* From the last block down, as the shuffles go up from the first. */
    uint64_t block = ~((uint64_t)loader->epoch * (uint64_t)loader->rows + (uint64_t)first);
    cm_key generator = {random_word(loader->key, block)}, *outer = cm_use_generator(&generator);
    cm_lock(&loader->source->lock);
    cm_tensor *batch = read_rows(loader, rows, count);
    cm_unlock(&loader->source->lock);
    cm_use_generator(outer);
    return cm_scope_return(scope, batch);
}

static void run_fetch(cm_errand *errand) {
    struct fetch *fetch = (struct fetch *)errand;
    fetch->batch = cm_retain(read_batch(fetch->loader, fetch->start));
}

static struct fetch *fetch_at(const cm_loader *loader, int index) {
    return &loader->fetches[(loader->first_fetch + index) % loader->options.prefetch];
}

/* Has the worker read the batches from `start` on, as far as the ring has room. */
static void read_ahead(cm_loader *loader, int64_t start) {
    for (int i = 0; i < loader->options.prefetch && batches_from(loader, start); i++) {
        if (i == loader->fetch_count) {
            struct fetch *fetch = fetch_at(loader, loader->fetch_count++);
            *fetch = (struct fetch){{run_fetch}, loader, start};
            cm_worker_post(loader->worker, &fetch->errand);
        }
        start += stride_at(loader, start);
    }
}

/* The worker reads the loader's fields, so this comes before any change to them. */
static void stop_reading(cm_loader *loader) {
    for (int i = loader->fetch_count; i--;)
        cm_worker_withdraw(loader->worker, &fetch_at(loader, i)->errand);
    while (loader->fetch_count) {
        struct fetch *fetch = fetch_at(loader, --loader->fetch_count);
        cm_worker_forget(loader->worker, &fetch->errand);
        cm_release(fetch->batch);
    }
}

static cm_tensor *next_batch(cm_loader *loader) {
    if (loader->order && loader->ordered_epoch != loader->epoch) shuffle(loader);
    if (!loader->worker) return read_batch(loader, loader->taken);
    read_ahead(loader, loader->taken);
    struct fetch *fetch = fetch_at(loader, 0);
    CM_REQUIRE(cm_worker_await(loader->worker, &fetch->errand));
    cm_tensor *batch = cm_own(fetch->batch);
    loader->first_fetch = (loader->first_fetch + 1) % loader->options.prefetch;
    loader->fetch_count--;
    read_ahead(loader, loader->taken + stride_at(loader, loader->taken));
    return batch;
}

static void release_batch(cm_loader *loader) {
    while (loader->batch.count) cm_release(loader->batch.items[--loader->batch.count]);
}

static cm_status hold_batch(cm_loader *loader, cm_tensor *batch) {
    CM_TRY(cm_status_of(batch));
    for (int i = 0, size = cm_tuple_size(batch); i <= size; i++) {
        cm_tensor *x = i < size ? cm_to(cm_member_at(batch, i), loader->options.device) : NULL;
        CM_TRY(cm_status_of(x));
        if (!cm_push(&loader->batch, x)) return CM_ERROR_MEMORY;
        cm_retain(x);
    }
    return CM_OK;
}

/* ---- Making ---- */

static void destroy_loader(void *object) {
    cm_loader *loader = object;
    stop_reading(loader);
    release_batch(loader);
    cm_release(loader->worker);
    cm_release(loader->source);
    cm_release(loader->options.device);
    free(loader->batch.items);
    free(loader->fetches);
    free(loader->members);
    free(loader->order);
}

static const cm_class loader_class = {"loader", destroy_loader};

/* `options` has no defaults left in it. */
static cm_loader *make(cm_source *source, int64_t batch_size, cm_loader_options options) {
    cm_loader *loader = cm_object_new(&loader_class, sizeof *loader);
    if (!loader) return cm_failure();
    loader->source = cm_retain(source);
    loader->options = options;
    cm_retain(options.device);
    loader->batch_size = batch_size;
    loader->rows = source->rows;
    loader->ordered_epoch = -1;
    loader->ranks = 1;
    if (options.shuffle) {
        loader->order = cm_allocate((size_t)loader->rows, sizeof *loader->order);
        if (!loader->order) return cm_failure();
    }
    if (options.prefetch > 0) {
        loader->fetches = cm_allocate((size_t)options.prefetch, sizeof *loader->fetches);
        loader->worker = cm_retain(cm_worker_new());
        if (!loader->fetches || !loader->worker) return cm_failure();
    }
    return loader;
}

cm_loader *cm_loader_over(cm_source *source, int64_t batch_size, const cm_loader_options *given,
                          const char *function) {
    CM_READ_OPTIONS(cm_loader_options, options, given, cm_failure());
    CM_REQUIRE(cm_pass(source));
    if (!options.device) options.device = cm_cpu();
    CM_REQUIRE(cm_check(options.device, &cm_device_class, function));
    if (batch_size < 1)
        return cm_fail(CM_ERROR_ARGUMENT, "%s: a batch cannot have %" PRId64 " rows", function,
                       batch_size);
    if (options.prefetch < -1 || options.prefetch > MOST_PREFETCHED)
        return cm_fail(CM_ERROR_ARGUMENT, "%s: prefetch is %d, and must be from -1 to %d", function,
                       options.prefetch, MOST_PREFETCHED);
    if (!options.prefetch) options.prefetch = source->prefetch;
    source->lock = (cm_mutex)CM_MUTEX_INIT;
    cm_loader *loader = make(source, batch_size, options);
    CM_REQUIRE(cm_status_of(loader));
    if (options.shuffle || options.transform || source->may_draw) loader->key = cm_take_draws(1);
    return loader;
}

/* ---- Using ---- */

cm_tensor *const *cm_loader_next(cm_loader *loader) {
    if (cm_check(loader, &loader_class, __func__)) return NULL;
    if (cm_tracing()) {
        cm_fail(CM_ERROR_TRACE, "cm_loader_next: a batch taken while tracing would be frozen into "
                                "the graph; pass it as an input");
        return NULL;
    }
    release_batch(loader);
    if (!batches_from(loader, loader->taken)) {
        loader->epoch += !loader->is_held_out;
        loader->taken = 0;
        return NULL;
    }
    cm_scope scope = cm_scope_begin();
    hold_batch(loader, next_batch(loader));
    if (cm_scope_leave(scope)) {
        stop_reading(loader);
        return NULL;
    }
    loader->taken += stride_at(loader, loader->taken);
    return loader->batch.items;
}

cm_status cm_loader_rewind(cm_loader *loader) {
    CM_TRY(cm_check(loader, &loader_class, __func__));
    stop_reading(loader);
    loader->taken = 0;
    return CM_OK;
}

int64_t cm_loader_rows(const cm_loader *loader) {
    return cm_check(loader, &loader_class, __func__) ? 0 : loader->rows;
}

int64_t cm_loader_batches(const cm_loader *loader) {
    return cm_check(loader, &loader_class, __func__) ? 0 : batches_from(loader, 0);
}

int64_t cm_loader_position(const cm_loader *loader) {
    if (cm_check(loader, &loader_class, __func__)) return 0;
    return batches_from(loader, 0) - batches_from(loader, loader->taken);
}

const char *const *cm_loader_classes(const cm_loader *loader) {
    static const char *const none[] = {NULL};
    if (cm_check(loader, &loader_class, __func__)) return none;
    return loader->source->classes ? loader->source->classes : none;
}

/* ---- Dividing ---- */

static cm_loader *split(cm_loader *loader, int64_t count) {
    cm_loader_options options = loader->options;
    options.shuffle = options.drop_last = false;
    cm_loader *part = make(loader->source, loader->batch_size, options);
    CM_REQUIRE(cm_status_of(part));
    part->members = cm_allocate((size_t)count, sizeof *part->members);
    int64_t *rest =
        part->members ? cm_allocate((size_t)(loader->rows - count), sizeof *rest) : NULL;
    if (!rest) return cm_failure();
    part->is_held_out = true;
    part->rows = 0;
    /* Each row is picked with the chance of those still wanted among those still to come. */
    for (int64_t i = 0, kept = 0; i < loader->rows; i++) {
        uint64_t draw = random_word((cm_key){0, UINT64_MAX}, (uint64_t)i);
        bool is_picked = draw % (uint64_t)(loader->rows - i) < (uint64_t)(count - part->rows);
        *(is_picked ? &part->members[part->rows++] : &rest[kept++]) = member_at(loader, i);
    }
    stop_reading(loader);
    free(loader->members);
    loader->members = rest;
    loader->rows -= count;
    loader->ordered_epoch = -1;
    return part;
}

cm_loader *cm_loader_split(cm_loader *loader, double fraction) {
    CM_REQUIRE(cm_check(loader, &loader_class, __func__));
    if (loader->taken)
        return cm_fail(CM_ERROR_ARGUMENT, "cm_loader_split: the loader is in mid-epoch");
    double count = round(fraction * (double)loader->rows);
    if (!(count >= 1 && count < (double)loader->rows))
        return cm_fail(CM_ERROR_ARGUMENT,
                       "cm_loader_split: a fraction of %g of %" PRId64
                       " rows leaves one of the parts empty",
                       fraction, loader->rows);
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, split(loader, (int64_t)count));
}

static cm_status shard(cm_loader *loader, int rank, int ranks, bool is_exact) {
    CM_TRY(cm_check(loader, &loader_class, "cm_loader_shard"));
    if (rank < 0 || rank >= ranks)
        return cm_raise(CM_ERROR_ARGUMENT, "cm_loader_shard: there is no rank %d among %d", rank,
                        ranks);
    stop_reading(loader);
    loader->rank = rank;
    loader->ranks = ranks;
    loader->is_exact = is_exact;
    return CM_OK;
}

cm_status cm_loader_shard(cm_loader *loader, int rank, int ranks) {
    return shard(loader, rank, ranks, false);
}

cm_status cm_loader_shard_exactly(cm_loader *loader, int rank, int ranks) {
    return shard(loader, rank, ranks, true);
}

/* ---- State ---- */

/* Checkpoints hold it in this order. */
struct state {
    int64_t rows, shuffles;
    cm_key key;
    int64_t epoch, taken;
};
enum { STATE_LENGTH = sizeof(struct state) / sizeof(int64_t) };

cm_tensor *cm_loader_state(const cm_loader *loader) {
    CM_REQUIRE(cm_check(loader, &loader_class, __func__));
    struct state state = {loader->rows, loader->options.shuffle, loader->key, loader->epoch,
                          loader->taken};
    return cm_tensor_new(CM_I64, CM_SHAPE(STATE_LENGTH), &state);
}

static cm_status read_state(const cm_loader *loader, cm_tensor *x, struct state *state) {
    CM_TRY(cm_check(loader, &loader_class, "cm_loader_restore"));
    CM_TRY(cm_check_tensor(x, "cm_loader_restore"));
    if (cm_dtype_of(x) != CM_I64 || cm_rank(x) != 1 || cm_size(x, 0) != STATE_LENGTH)
        return cm_raise(CM_ERROR_FORMAT, "%s is not a loader's state",
                        cm_type_text(&x->type).chars);
    cm_scope scope = cm_scope_begin();
    const void *elements = cm_data(x);
    if (elements) memcpy(state, elements, sizeof *state);
    CM_TRY(cm_scope_leave(scope));
    if (state->rows != loader->rows)
        return cm_raise(CM_ERROR_SHAPE,
                        "the saved loader had %" PRId64 " rows, and this one has %" PRId64,
                        state->rows, loader->rows);
    if (state->shuffles != loader->options.shuffle)
        return cm_raise(CM_ERROR_ARGUMENT, "the saved loader %s",
                        loader->options.shuffle ? "did not shuffle, and this one does"
                                                : "shuffled, and this one does not");
    if (state->epoch < 0 || state->epoch > INT64_MAX / 2 || state->taken < 0 ||
        state->taken > state->rows)
        return cm_raise(CM_ERROR_FORMAT,
                        "a loader's state is damaged: it is at row %" PRId64 " of epoch %" PRId64,
                        state->taken, state->epoch);
    return CM_OK;
}

cm_status cm_loader_check_state(const cm_loader *loader, cm_tensor *state) {
    return read_state(loader, state, &(struct state){0});
}

cm_status cm_loader_restore(cm_loader *loader, cm_tensor *saved) {
    struct state state = {0};
    CM_TRY(read_state(loader, saved, &state));
    stop_reading(loader);
    loader->key = state.key;
    loader->epoch = state.epoch;
    loader->taken = state.taken;
    loader->ordered_epoch = -1;
    return CM_OK;
}
