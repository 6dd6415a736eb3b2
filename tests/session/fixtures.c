#include "session/fixtures.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct counts counts;

cm_module *new_net(void) {
    cm_seed(3);
    return cm_nn_sequential(cm_nn_linear(8, 16), cm_nn_tanh(), cm_nn_linear(16, 3));
}

const char *net_file(void) {
    cm_export(new_net(), "net.onnx", ROWS, .outputs = CM_NAMES("y"),
              .metadata = CM_METADATA({"license", "MIT"}));
    return "net.onnx";
}

cm_tensor *rows(int64_t count) {
    return cm_sin(cm_reshape(cm_arange(count * 8), CM_SHAPE(count, 8)));
}

/* ---- Providers ---- */

static bool is(const cm_request *request, const char *name) {
    return !strcmp(cm_request_operator(request), name);
}

/* Matrices, and no broadcasting. */
static bool takes(cm_device *device, const cm_request *request) {
    (void)device;
    cm_tensor *a = cm_request_input(request, 0), *b = cm_request_input(request, 1);
    if (is(request, "Add") || is(request, "Mul")) return cm_rank(a) == cm_rank(b);
    return !is(request, "MatMul") || (cm_rank(a) == 2 && cm_rank(b) == 2);
}

static float *floats(cm_array array) {
    return array.dtype ? (float *)((char *)array.memory + array.offset) : NULL;
}

static cm_status run(cm_device *device, const cm_task *task, cm_storage *const slots[]) {
    (void)device;
    const cm_request *request = cm_task_request(task);
    cm_array first = cm_task_input(task, slots, 0), result = cm_task_output(task, slots, 0);
    const float *a = floats(first), *b = floats(cm_task_input(task, slots, 1));
    const float *bias = floats(cm_task_input(task, slots, 2));
    float *y = floats(result);
    counts.ran++;
    for (int64_t at = 0; at < result.count; at++) {
        if (is(request, "Tanh")) {
            y[at] = tanhf(a[at]);
        } else if (is(request, "Add") || is(request, "Mul")) {
            y[at] = is(request, "Add") ? a[at] + b[at] : a[at] * b[at];
        } else {
            int64_t n = result.sizes[1], k = first.sizes[1], i = at / n, j = at % n;
            y[at] = bias ? bias[j] : 0;
            for (int64_t p = 0; p < k; p++)
                y[at] += a[i * k + p] * b[is(request, "Gemm") ? j * k + p : p * n + j];
        }
    }
    return CM_OK;
}

static bool describe(int index, cm_device_properties *properties) {
    counts.described += !index;
    strcpy(properties->hardware, "a mock");
    if (index == 1) strcpy(properties->problem, "it is unplugged");
    return index < 2;
}

static cm_status open_device(cm_device *device, int index) {
    (void)device, (void)index;
    counts.opened++;
    return CM_OK;
}

static void close_device(cm_device *device) {
    (void)device;
    counts.closed++;
}

static void shut_down(void) {
    counts.shut_down++;
}

static cm_status allocate(cm_device *device, size_t bytes, void **memory) {
    (void)device;
    counts.allocations++;
    *memory = memset(malloc(bytes + 1), 0xff, bytes);
    return CM_OK;
}

static void give_back(cm_device *device, void *memory) {
    (void)device;
    counts.allocations--;
    free(memory);
}

static cm_status copy(cm_device *device, cm_storage *to, size_t to_offset, const cm_storage *from,
                      size_t from_offset, size_t bytes) {
    (void)device;
    counts.uploads += cm_storage_is_host(from);
    counts.downloads += cm_storage_is_host(to);
    memcpy((char *)cm_storage_memory(to) + to_offset, (char *)cm_storage_memory(from) + from_offset,
           bytes);
    return CM_OK;
}

struct program {
    const cm_task *tasks;
    size_t count;
};

static cm_status compile(cm_device *device, const cm_task *tasks, size_t count, void **program) {
    (void)device;
    *program = memcpy(malloc(sizeof(struct program)), &(struct program){tasks, count},
                      sizeof(struct program));
    return CM_OK;
}

static void discard(cm_device *device, void *program) {
    (void)device;
    free(program);
}

static cm_status launch(cm_device *device, void *compiled, cm_storage *const slots[]) {
    const struct program *program = compiled;
    counts.launched++;
    for (size_t i = 0; i < program->count; i++) run(device, cm_task_at(program->tasks, i), slots);
    return CM_OK;
}

/* By its clock, each task takes two seconds. */
static cm_status time_tasks(cm_device *device, void *program, cm_storage *const slots[],
                            cm_interval times[]) {
    for (size_t i = 0; i < ((struct program *)program)->count; i++)
        times[i] = (cm_interval){2.0 * (double)i, 2};
    return launch(device, program, slots);
}

static cm_status tell_memory(cm_device *device, cm_device_memory *memory) {
    (void)device;
    memory->free = 12345;
    return CM_OK;
}

cm_provider *new_provider(const char *name, const char *const operators[], bool own_memory) {
    static const cm_dtype dtypes[] = {CM_F32, CM_NO_DTYPE};
    static const char *const options[] = {"mode", "path", NULL};
    static struct {
        cm_provider provider;
        const char *operators[8];
    } made[32];
    static atomic_int count;
    int place = count++;
    for (int i = 0; operators[i]; i++) made[place].operators[i] = operators[i];
    cm_provider *provider = &made[place].provider;
    *provider = (cm_provider){CM_PROVIDER_VERSION,
                              name,
                              made[place].operators,
                              dtypes,
                              .options = options,
                              .describe = describe,
                              .open = open_device,
                              .close = close_device,
                              .shutdown = shut_down,
                              .takes = takes,
                              .run = run};
    if (!own_memory) return provider;
    provider->allocate = allocate;
    provider->free = give_back;
    provider->discard = discard;
    provider->copy = copy;
    provider->compile = compile;
    provider->launch = launch;
    provider->time = time_tasks;
    provider->memory = tell_memory;
    return provider;
}

/* ---- Helpers ---- */

const char *placement_text(const cm_placement *const nodes[]) {
    static char text[2048];
    ck_assert_msg(nodes, "%s", cm_last_error());
    char *end = text;
    for (*end = '\0'; *nodes; nodes++)
        end += sprintf(end, "%s%s:%s", end == text ? "" : " ", (*nodes)->op,
                       (*nodes)->device ? (*nodes)->device : "nobody");
    return text;
}

int64_t calls_of(cm_profile *profile, const char *op) {
    int64_t calls = 0;
    for (const cm_profile_entry *const *entry = cm_profile_entries(profile); *entry; entry++)
        if (!op || !strcmp((*entry)->op, op)) calls += (*entry)->calls;
    return calls;
}

struct worker {
    void (*work)(void *context, int number);
    void *context;
    int number;
    char error[400];
};

static void *work_in_scope(void *context) {
    struct worker *worker = context;
    cm_scope scope = cm_scope_begin();
    worker->work(worker->context, worker->number);
    if (cm_scope_end(scope)) snprintf(worker->error, sizeof worker->error, "%s", cm_last_error());
    return NULL;
}

void on_threads(int count, void (*work)(void *context, int number), void *context) {
    struct worker workers[8];
    pthread_t threads[8];
    for (int i = 0; i < count; i++) {
        workers[i] = (struct worker){work, context, i};
        ck_assert(!pthread_create(&threads[i], NULL, work_in_scope, &workers[i]));
    }
    for (int i = 0; i < count; i++) ck_assert(!pthread_join(threads[i], NULL));
    for (int i = 0; i < count; i++) ck_assert_msg(!*workers[i].error, "%s", workers[i].error);
}

void expect_close(cm_tensor *actual, cm_tensor *expected) {
    double error = cm_item(cm_max(cm_abs(cm_sub(actual, expected))));
    if (!(error < 1e-5)) cm_fail(CM_ERROR_RANGE, "a result is off by %g", error);
}
