/* Each of the library's allocations fails in turn. The work must then either succeed all the same,
 * or say that memory ran out and succeed when it is tried again. Under ./dev sanitize a leak fails
 * the test too. Of the allocations that have the same few callers only the first fails, unless
 * EVERY_ALLOCATION is set. */
#include "faults/world.h"

#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* ---- The linker sends the library's calls here ---- */

enum { CALLERS = 7, MOST_PLACES = 1 << 18 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_armed, has_failed;
static bool stays_short, counts;
static uint64_t count, tried[MOST_PLACES];

/* Adds it to the table. */
static bool is_new(uint64_t place) {
    size_t at = place % MOST_PLACES;
    while (tried[at] && tried[at] != place) at = (at + 1) % MOST_PLACES;
    bool is_absent = !tried[at];
    tried[at] = place;
    return is_absent;
}

static uint64_t place_in_code(void) {
    void *frames[CALLERS + 2];
    uint64_t place = 0;
    for (int i = backtrace(frames, COUNT(frames)); i--;)
        place = place * 1000003 + (uintptr_t)frames[i];
    return place;
}

static bool fails(void) {
    if (!is_armed) return false;
    pthread_mutex_lock(&lock);
    bool strikes = has_failed ? stays_short : is_new(counts ? ++count : place_in_code());
    if (strikes) has_failed = true;
    pthread_mutex_unlock(&lock);
    if (strikes) errno = ENOMEM;
    return strikes;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#define WRAP(type, name, parameters, arguments)          \
    type __real_##name parameters;                       \
    type __wrap_##name parameters;                       \
    type __wrap_##name parameters {                      \
        return fails() ? NULL : __real_##name arguments; \
    }
WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t items, size_t size), (items, size))
WRAP(void *, realloc, (void *old, size_t size), (old, size))
WRAP(char *, strdup, (const char *text), (text))
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* ---- The work. Each gives what it made, or NULL for the world's weights. ---- */

static cm_tensor *build(struct world *world) {
    cm_seed(2);
    cm_module *net = new_network();
    cm_adamw(net, 0.01);
    return cm_forward(net, world->images);
}

static cm_tensor *train_eagerly(struct world *world) {
    train_step(world, CM_TENSORS(world->images, world->labels));
    return NULL;
}

static cm_tensor *train_compiled(struct world *world) {
    cm_call(cm_compile(train_step, world), CM_TENSORS(world->images, world->labels));
    return NULL;
}

static cm_tensor *export(struct world *world) {
    cm_export(world->net, "net.onnx", IMAGES, .external_data = true);
    return NULL;
}

static cm_tensor *load_and_run(struct world *world) {
    cm_session *session = cm_session_open("net.onnx", .provider = "cpu");
    return cm_session_run(session, CM_TENSORS(world->images));
}

static cm_tensor *quantize(struct world *world) {
    cm_module *net = cm_import("net.onnx");
    cm_convert_weights(net, CM_Q8);
    return cm_forward(net, world->images);
}

static cm_tensor *save_and_restore(struct world *world) {
    cm_checkpoint *checkpoint = cm_checkpoint_new(world->net, .optimizer = world->adamw);
    cm_set_string_property(checkpoint, "name", "first");
    if (cm_checkpoint_save(checkpoint, "run")) return NULL;
    cm_checkpoint_restore(cm_checkpoint_open("run"), world->net, .optimizer = world->adamw);
    return NULL;
}

static cm_tensor *validate(struct world *world) {
    cm_loader *loader = cm_loader_new(CM_TENSORS(world->images, world->labels), 4, .prefetch = 1);
    cm_trainer *trainer = cm_trainer_new(world->net, NULL, .loss = {"cross_entropy"});
    return cm_scalar(cm_score_of(cm_validate(trainer, loader), "loss"));
}

static cm_tensor *(*const works[])(struct world *) = {
    build,        train_eagerly, train_compiled,   export,
    load_and_run, quantize,      save_and_restore, validate,
};

/* Returns the result, or NULL on failure. */
static cm_tensor *attempt(int work, struct world *world, bool is_struck, cm_status *status) {
    cm_scope scope = cm_scope_begin();
    count = 0;
    is_armed = is_struck;
    cm_tensor *result = cm_retain(works[work](world));
    is_armed = false;
    *status = cm_scope_end(scope);
    cm_tensor *kept = *status ? NULL : result ? cm_detach(result) : weights_of(world->net);
    cm_release(result);
    return kept;
}

/* First one allocation fails, and then every one from that on. */
TEST_EACH(any_allocation_may_fail, 2 * COUNT(works)) {
    int work = _i / 2;
    stays_short = _i % 2;
    counts = getenv("EVERY_ALLOCATION");
    struct world first = new_world(1);
    export(&first);
    cm_status status;
    cm_tensor *expected = attempt(work, &first, false, &status);
    ck_assert_msg(!status, "%s", cm_last_error());
    int descriptors = entry_count("/proc/self/fd", "");
    long failure = 0, refusals = 0;
    do {
        cm_scope scope = cm_scope_begin();
        struct world world = new_world(1);
        has_failed = false;
        failure++;
        cm_tensor *result = attempt(work, &world, true, &status);
        ck_assert_int_eq(entry_count(".", ".part"), 0);
        if (works[work] == export) ck_assert(!cm_status_of(cm_model_open("net.onnx")));
        if (status) {
            ck_assert_msg(status == CM_ERROR_MEMORY, "at %ld: %s", failure, cm_last_error());
            result = attempt(work, &world, false, &status);
            ck_assert_msg(!status, "after %ld: %s", failure, cm_last_error());
            refusals++;
        }
        char label[32];
        snprintf(label, sizeof label, "at %ld", failure);
        assert_close_in(label, result, expected, 0);
        ck_assert_int_eq(entry_count("/proc/self/fd", ""), descriptors);
        ck_assert(!cm_scope_end(scope));
    } while (has_failed);
    ck_assert_int_gt(refusals, failure / 2);
}
