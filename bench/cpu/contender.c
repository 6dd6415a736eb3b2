/* Cameo's side of the CPU benchmark, on the public interface. contenders.py has the protocol. */
#include "../workloads.h"
#include "machine.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_INPUTS = 64, MOST_SAMPLES = 1 << 14, ADDS = 1000, TOKENS = 64, LENGTHS = 8 };

static struct {
    json_t *request;
    cm_tensor *inputs[MOST_INPUTS + 1], *labels;
    cm_session *session;
    workload training;
    cm_tensor *presents; /* of the last token, retained */
    int tokens;
} work;

static const char *asked(const char *key) {
    return json_string_value(json_object_get(work.request, key));
}

/* ---- Kinds of work ---- */

static void open_session(void) {
    work.session = cm_session_open(asked("model"), .provider = "cpu", .quantize_activations = true);
}

static cm_tensor *infer(void) {
    return cm_at(cm_session_run(work.session, work.inputs), 0);
}

/* The cache grows for a number of tokens, and then starts again from the given one. */
static cm_tensor *decode(void) {
    cm_tensor *inputs[MOST_INPUTS + 1] = {work.inputs[0]};
    bool restarts = work.tokens++ % TOKENS == 0;
    for (int i = 1; work.inputs[i]; i++)
        inputs[i] = restarts ? work.inputs[i] : cm_at(work.presents, i);
    cm_tensor *result = cm_retain(cm_session_run(work.session, inputs));
    cm_release(work.presents);
    return cm_at(work.presents = result, 0);
}

static cm_tensor *train_loaded(void *unused, cm_tensor *const batch[]) {
    (void)unused;
    cm_tensor *loss = cm_cross_entropy(cm_forward(work.training.net, batch[0]), batch[1]);
    cm_minimize(work.training.optimizer, loss);
    return loss;
}

static void import_model(void) {
    cm_module *net = cm_import(asked("model"));
    work.training = (workload){.net = net,
                               .optimizer = cm_adamw(net, 1e-3),
                               .function = cm_compile(train_loaded, NULL),
                               .inputs = {work.inputs[0], work.labels}};
}

static void build_model(void) {
    const workload_recipe *recipe = find_workload(asked("model"));
    if (recipe)
        start_workload(&work.training, recipe, cm_cpu(), false);
    else
        cm_fail(CM_ERROR_ARGUMENT, "there is no workload '%s'", asked("model"));
}

static cm_tensor *train(void) {
    return run_workload(&work.training);
}

static void make_operands(void) {
    float counting[16];
    for (int i = 0; i < 16; i++) counting[i] = (float)i;
    for (int i = 0; i < 2; i++) work.inputs[i] = cm_tensor_new(CM_F32, CM_SHAPE(16), counting);
}

/* Each sum is freed before the next, as in Python. */
static cm_tensor *add(void) {
    for (int i = 1; i < ADDS; i++) {
        cm_scope scope = cm_scope_begin();
        cm_add(work.inputs[0], work.inputs[1]);
        cm_scope_end(scope);
    }
    return cm_add(work.inputs[0], work.inputs[1]);
}

/* ---- Ways to time it ---- */

struct kind {
    const char *name;
    void (*start)(void);
    cm_tensor *(*run)(void);
    double (*time)(const struct kind *kind, double seconds);
    int checked_runs; /* whose results are judged */
};

static double time_once(cm_tensor *(*run)(void)) {
    double start = now();
    cm_scope scope = cm_scope_begin();
    run();
    cm_scope_return(scope, NULL);
    return now() - start;
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double samples[], size_t count) {
    qsort(samples, count, sizeof *samples, ascending);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

/* As in peers.py. */
static double time_runs(const struct kind *kind, double seconds) {
    static double samples[MOST_SAMPLES];
    size_t count = 0;
    double end = now() + seconds;
    time_once(kind->run);
    while (!count || (count < MOST_SAMPLES && now() < end)) samples[count++] = time_once(kind->run);
    return median(samples, count) / (kind->run == add ? ADDS : 1);
}

/* Not seconds, but the ratio of a length's first run to its next. The lengths end at "length". */
static double time_new_lengths(const struct kind *kind, double seconds) {
    (void)seconds;
    int64_t longest = json_integer_value(json_object_get(work.request, "length"));
    cm_tensor *whole[] = {work.inputs[0], work.inputs[1]};
    double ratios[LENGTHS];
    time_once(kind->run);
    for (int i = 0; i < LENGTHS; i++) {
        cm_shape shape = CM_SHAPE(1, longest - i * 3 % LENGTHS);
        for (int j = 0; j < 2; j++)
            work.inputs[j] = cm_tensor_new(CM_I64, shape, cm_data(whole[j]));
        ratios[i] = time_once(kind->run);
        ratios[i] /= time_once(kind->run);
    }
    return median(ratios, LENGTHS);
}

static double time_machine(const struct kind *kind, double seconds) {
    (void)seconds;
    return (strcmp(kind->name, "read") ? seconds_per_operation : seconds_per_byte)(cm_threads());
}

static const struct kind kinds[] = {
    {"infer", open_session, infer, time_runs, 1},
    {"decode", open_session, decode, time_runs, 1},
    {"lengths", open_session, infer, time_new_lengths, 1},
    {"train", import_model, train, time_runs, 3},
    {"train_modules", build_model, train, time_runs, 3},
    {"add", make_operands, add, time_runs, 1},
    {"multiply", .time = time_machine},
    {"read", .time = time_machine},
    {NULL},
};

/* ---- Serving ---- */

static double status_bytes(const char *key) {
    double kibibytes = 0;
    FILE *status = fopen("/proc/self/status", "re");
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (!strncmp(line, key, strlen(key))) kibibytes = strtod(line + strlen(key), NULL);
    if (status) fclose(status);
    return kibibytes * 1024;
}

static json_t *load(const struct kind *kind) {
    cm_set_threads((int)json_integer_value(json_object_get(work.request, "threads")));
    json_t *inputs = json_object_get(work.request, "inputs");
    for (size_t i = 0; i < json_array_size(inputs) && i < MOST_INPUTS; i++)
        work.inputs[i] = cm_read_npy(json_string_value(json_array_get(inputs, i)));
    if (asked("labels")) work.labels = cm_read_npy(asked("labels"));

    double resident = status_bytes("VmRSS:"), start = now();
    if (kind->start) kind->start();
    cm_tensor *results[4] = {NULL};
    for (int i = 0; i < kind->checked_runs; i++) results[i] = kind->run();
    double opening = now() - start, memory = status_bytes("VmHWM:") - resident;
    if (*results) cm_write_npy(asked("result"), cm_stack(results, 0));
    return json_pack("{sf sf ss++}", "opening", opening, "memory", memory, "version", cm_version(),
                     " on ", cm_device_description(cm_cpu()));
}

static void answer(json_t *object) {
    if (cm_scope_status() || !object) {
        json_decref(object);
        object = json_pack("{ss}", "error", cm_scope_status() ? cm_last_error() : "no figure");
    }
    json_dumpf(object, stdout, JSON_COMPACT);
    json_decref(object);
    putchar('\n');
    fflush(stdout);
}

static json_t *next_request(void) {
    return json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL);
}

int main(void) {
    work.request = next_request();
    const struct kind *kind = kinds;
    while (kind->name && (!asked("kind") || strcmp(kind->name, asked("kind")) != 0)) kind++;
    if (!kind->name) {
        fputs("contender: this program is for ./dev bench to run\n", stderr);
        return 2;
    }
    cm_scope scope = cm_scope_begin();
    answer(load(kind));
    for (json_t *request; (request = next_request()); json_decref(request)) {
        double seconds = json_number_value(json_object_get(request, "seconds"));
        answer(json_pack("{sf}", "seconds", kind->time(kind, seconds)));
    }
    cm_release(work.presents);
    json_decref(work.request);
    return cm_scope_end(scope) != CM_OK;
}
