/* Cameo's side of the GPU benchmark, for run.py: it measures one workload, and prints lines of
 * JSON. The first has a sample of the results. Then it waits for a line, or the end of its input,
 * so that many can get ready at once and yet be timed alone. The second has the measurements. */
#include "../workloads.h"
#include "probe.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char usage[] =
    "usage: measure DEVICE [WORKLOAD [small] [time] [kernels]]\n"
    "With only a device, it describes that, and lists the workloads.\n"
    "  small    use the sizes that tests use\n"
    "  time     take the median time of a run; without it, Vulkan only counts its commands\n"
    "  kernels  list the tasks of a few runs, with their times on the device\n";

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void print(json_t *value) {
    if (!cm_scope_status()) {
        json_dumpf(value, stdout, JSON_COMPACT | JSON_REAL_PRECISION(9));
        putchar('\n');
        fflush(stdout);
    }
    json_decref(value);
}

static void describe(cm_device *device) {
    json_t *names = json_array();
    for (const workload_recipe *recipe = workload_recipes; recipe->name; recipe++)
        json_array_append_new(names, json_string(recipe->name));
    print(json_pack("{ss sI so}", "device", cm_device_description(device), "memory",
                    (json_int_t)cm_device_memory_of(device).total, "workloads", names));
}

/* What is not finite becomes null. */
static json_t *list_of(cm_tensor *vector) {
    json_t *list = json_array();
    const float *elements = cm_data(vector);
    for (int64_t i = 0; elements && i < cm_size(vector, 0); i++) {
        json_t *number = json_real(elements[i]);
        json_array_append_new(list, number ? number : json_null());
    }
    return list;
}

static void run(const workload *work, int count) {
    for (int i = 0; i < count && !cm_scope_status(); i++) {
        cm_scope scope = cm_scope_begin();
        cm_tensor *result = run_workload(work);
        if (work->recipe->kind == INFERENCE) cm_data(result);
        cm_scope_return(scope, NULL);
    }
}

static double seconds_each(const workload *work, cm_device *device, int count) {
    double start = now();
    run(work, count);
    cm_device_finish(device);
    return (now() - start) / count;
}

static int compare(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* As in torch_side.py: rounds of about 20 ms, of which the first two only warm up. */
static double median_seconds(const workload *work, cm_device *device) {
    enum { WARMING = 2, MOST_ROUNDS = 9 };
    double times[MOST_ROUNDS], each = seconds_each(work, device, 1);
    for (int i = 0; i < WARMING && each < 0.1; i++)
        each = seconds_each(work, device, (int)(0.02 / each) + 1);
    int rounds = each < 0.1 ? MOST_ROUNDS : 3;
    for (int i = 0; i < rounds; i++) times[i] = seconds_each(work, device, (int)(0.02 / each) + 1);
    qsort(times, (size_t)rounds, sizeof *times, compare);
    return times[rounds / 2];
}

/* Of a run that follows another, with nothing read unless the workload does so. */
static json_t *counts_of_a_run(const workload *work, cm_device *device) {
    run(work, 1);
    json_t *before = device_counts(device), *value;
    run(work, 1);
    json_t *counts = device_counts(device);
    const char *key;
    json_object_foreach(counts, key, value) json_integer_set(
        value, json_integer_value(value) - json_integer_value(json_object_get(before, key)));
    json_decref(before);
    cm_device_finish(device);
    return counts;
}

static json_t *kernels_of_runs(const workload *work, cm_device *device, int count) {
    json_t *runs = json_array();
    for (int i = 0; i < count; i++) {
        json_t *list = json_array();
        time_kernels(device, list);
        run(work, 1);
        time_kernels(device, NULL);
        json_array_append_new(runs, list);
    }
    return runs;
}

static bool has(char *const words[], const char *word) {
    while (*words && strcmp(*words, word) != 0) words++;
    return *words;
}

static void measure(const workload_recipe *recipe, cm_device *device, char *const words[]) {
    workload work;
    if (!has(words, "time")) stop_computing(device);
    if (start_workload(&work, recipe, device, has(words, "small"))) return;
    print(json_pack("{so}", "sample", list_of(sample_workload(&work))));
    if (cm_scope_status()) return;
    for (int letter = 0; letter != '\n' && letter != EOF;) letter = getchar();

    json_t *report = json_pack("{sf sf so}", "operations", work.operations, "bytes", work.bytes,
                               "counts", counts_of_a_run(&work, device));
    if (has(words, "time"))
        json_object_set_new(report, "seconds", json_real(median_seconds(&work, device)));
    if (has(words, "kernels"))
        json_object_set_new(report, "kernels",
                            kernels_of_runs(&work, device, has(words, "time") ? 3 : 1));
    print(report);
    /* A driver takes a while to close, which would disturb the next to be timed. */
    while (getchar() != EOF) continue;
}

int main(int count, char **arguments) {
    const workload_recipe *recipe = count > 2 ? find_workload(arguments[2]) : NULL;
    if (count < 2 || arguments[1][0] == '-' || (count > 2 && !recipe)) {
        fputs(usage, stderr);
        return 2;
    }
    cm_scope scope = cm_scope_begin();
    cm_device *device = cm_device_open(arguments[1]);
    if (!cm_status_of(device) && recipe) measure(recipe, device, arguments + 3);
    if (!cm_status_of(device) && !recipe) describe(device);
    if (!cm_scope_end(scope)) return 0;
    fprintf(stderr, "%s\n", cm_last_error());
    return 1;
}
