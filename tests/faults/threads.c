/* Eight threads at once. ./dev sanitize runs this under ThreadSanitizer too. */
#include "faults/world.h"

#include <pthread.h>

enum { THREADS = 8, ROUNDS = 3 };

struct worker {
    struct world world;
    int number;
    cm_session *shared;
    cm_tensor *weights, *traced, *answer; /* retained */
    char error[200];
};

static pthread_barrier_t start;

/* Each traces with an axis name of its own and with one that all use. */
static void work_alone(struct worker *w) {
    struct world *world = &w->world;
    char name[16];
    snprintf(name, sizeof name, "rows%d", w->number);
    cm_function *step = cm_compile(train_step, world);
    for (int round = 0; round < ROUNDS; round++) {
        cm_tensor *const *batch = CM_TENSORS(world->images, world->labels);
        cm_call(step, batch);
        train_step(world, batch);
    }
    cm_export(world->net, name, IMAGES);
    cm_session *own =
        cm_session_trace(predict, world, CM_INPUTS(CM_INPUT("x", CM_F32, CM_SHAPE(name, 2, 6, 6))),
                         .provider = "cpu");
    w->traced = cm_retain(cm_session_run(own, CM_TENSORS(world->images)));
    cm_tensor *large = cm_expand(cm_mean(world->images), CM_SHAPE(200, 200)); /* for the pool */
    w->weights =
        cm_retain(cm_add(cm_member(world->net, "0.weight"), cm_mean(cm_matmul(large, large))));
}

static cm_status never_runs(cm_device *device, const cm_task *task, cm_storage *const slots[]) {
    (void)device, (void)task, (void)slots;
    return CM_ERROR_DEVICE;
}

/* A registry keeps no copy of them. */
static cm_provider providers[THREADS];

static void make_provider(int number) {
    static const char *const operators[] = {"Tanh", NULL};
    static const cm_dtype dtypes[] = {CM_F32, 0};
    static char names[THREADS][16];
    snprintf(names[number], sizeof *names, "mine%d", number);
    providers[number] =
        (cm_provider){CM_PROVIDER_VERSION, names[number], operators, dtypes, .run = never_runs};
}

static void share(struct worker *w) {
    const char *name = providers[w->number].name;
    for (int round = 0; round < ROUNDS; round++) {
        cm_registry_add(NULL, &providers[w->number]);
        cm_session_run(w->shared, CM_TENSORS(cm_slice(w->world.images, 0, 0, 1 + round)));
        cm_device_open(name);
        cm_registry_remove(NULL, name);
    }
    w->answer = cm_retain(cm_session_run(w->shared, CM_TENSORS(w->world.images)));
}

static void *work(void *context) {
    struct worker *w = context;
    pthread_barrier_wait(&start);
    cm_scope scope = cm_scope_begin();
    (w->number % 2 ? share : work_alone)(w);
    (w->number % 2 ? work_alone : share)(w);
    if (cm_scope_end(scope)) snprintf(w->error, sizeof w->error, "%s", cm_last_error());
    return NULL;
}

TEST(threads_trace_train_and_share_a_session_and_the_registry) {
    cm_set_threads(3);
    cm_export(new_world(99).net, "shared.onnx", IMAGES);
    cm_session *shared = cm_session_open("shared.onnx", .provider = "cpu");
    struct worker workers[THREADS];
    pthread_t threads[THREADS];
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        make_provider(i);
        workers[i] = (struct worker){new_world((uint64_t)i), i, shared};
        ck_assert(!pthread_create(&threads[i], NULL, work, &workers[i]));
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) {
        ck_assert_str_eq(workers[i].error, "");
        struct worker alone = {new_world((uint64_t)i), i, shared};
        work_alone(&alone);
        share(&alone);
        cm_tensor *results[][2] = {{workers[i].weights, alone.weights},
                                   {workers[i].traced, alone.traced},
                                   {workers[i].answer, alone.answer}};
        for (size_t r = 0; r < COUNT(results); r++) {
            assert_equal(results[r][0], results[r][1]);
            cm_release(results[r][0]);
            cm_release(results[r][1]);
        }
    }
}
