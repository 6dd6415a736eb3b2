/* cameo bench */
#include "inputs.h"
#include "print.h"
#include "step.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { DEFAULT_SECONDS = 3, MOST_PROFILED_RUNS = 20 };

static const char *profile_path, *labels_path;
static double seconds;
static int runs, warmup = 3;
static bool trains, as_json;

static const struct flag flags[] = {
    {"seconds", "S", "run for this long (3)", .real = &seconds},
    {"runs", "N", "run this many times instead", .count = &runs},
    {"warmup", "N", "runs beforehand that do not count (3)", .count = &warmup, .may_be_zero = true},
    {"profile", "FILE", "then time each node, and save Chrome trace JSON", .text = &profile_path},
    {"train", NULL, "time a training step: cross-entropy and AdamW", .on = &trains},
    {"labels", "FILE", "its labels, as .npy or .pb", .text = &labels_path},
    {"json", NULL, "print one JSON object", .on = &as_json},
    {0},
};

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

/* Linux carries getrusage's figure over from the parent process, so its own is asked first. */
static int64_t peak_resident_bytes(void) {
    static const char key[] = "VmHWM:";
    int64_t kibibytes = 0;
    FILE *status = fopen("/proc/self/status", "re");
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (!strncmp(line, key, strlen(key))) kibibytes = strtoll(line + strlen(key), NULL, 10);
    if (status) fclose(status);
    struct rusage usage;
    if (!kibibytes && !getrusage(RUSAGE_SELF, &usage)) kibibytes = usage.ru_maxrss;
    return kibibytes * 1024;
}

static json_t *json_loss(cm_tensor *loss) {
    return isfinite(cm_item(loss)) ? json_real(cm_item(loss)) : json_null();
}

static json_t *report(const struct step *step, const cm_benchmark *times, double load_ms) {
    int64_t peak_bytes = peak_resident_bytes();
    cm_session *session = step->runner.session;
    const cm_memory_use *memory =
        trains ? cm_function_memory(step->function) : cm_session_memory(session);
    if (!memory) return NULL;
    cm_device *device = trains ? step->device : cm_session_device(session);
    json_t *object = or_exit(json_object());
    json_put(object, "provider", json_name(cm_device_name(device)));
    json_put(object, "device", json_name(cm_device_description(device)));
    json_put(object, "threads", json_integer(cm_threads()));
    json_put(object, "runs", json_integer(times->runs));
    json_put(object, "median_ms", json_real(times->median_ms));
    json_put(object, "mean_ms", json_real(times->mean_ms));
    json_put(object, "min_ms", json_real(times->min_ms));
    json_put(object, "p90_ms", json_real(times->p90_ms));
    json_put(object, "p99_ms", json_real(times->p99_ms));
    json_put(object, "max_ms", json_real(times->max_ms));
    json_put(object, "runs_per_second", json_real(times->runs_per_second));
    json_put(object, "load_ms", json_real(load_ms));
    json_put(object, "first_run_ms", json_real(times->first_run_ms));
    json_put(object, "peak_bytes", json_integer(peak_bytes));
    json_put(object, "weight_bytes", json_integer((json_int_t)memory->weight_bytes));
    json_put(object, "arena_bytes", json_integer((json_int_t)memory->arena_bytes));
    json_put(object, "free_bytes", json_integer((json_int_t)memory->device_free_bytes));
    if (!trains) return object;
    json_put(object, "first_loss", json_loss(times->first_result));
    json_put(object, "last_loss", json_loss(times->last_result));
    json_put(object, "steps", json_integer(warmup + times->runs));
    return object;
}

static json_t *profile_json(const cm_profile_entry *const entries[]) {
    json_t *list = or_exit(json_array());
    for (; entries && *entries; entries++) {
        json_t *entry = or_exit(json_object());
        json_put(entry, "node", json_name((*entries)->node));
        json_put(entry, "op", json_name((*entries)->op));
        json_put(entry, "device", json_name((*entries)->device));
        json_put(entry, "output", json_name((*entries)->output));
        json_put(entry, "calls", json_integer((*entries)->calls));
        json_put(entry, "total_ms", json_real((*entries)->total_ms));
        json_add(list, entry);
    }
    return list;
}

static void print_table(json_t *object) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (json_is_string(value)) print_line("%-16s %s", key, json_string_value(value));
        if (json_is_real(value)) print_line("%-16s %.6g", key, json_real_value(value));
        if (json_is_null(value)) print_line("%-16s not finite", key);
        if (json_is_integer(value)) print_line("%-16s %lld", key, json_integer_value(value));
    }
    json_decref(object);
}

static const cm_benchmark *time_runs(const struct step *step, cm_tensor *const inputs[],
                                     cm_benchmark_options options, cm_profile *profile) {
    cm_run_options run = {CM_OPTIONS_SIZE(cm_run_options), .profile = profile};
    options.struct_size = CM_OPTIONS_SIZE(cm_benchmark_options);
    options.no_warmup = !options.warmup;
    options.run = &run;
    if (trains) return cm_function_benchmark_with(step->function, inputs, &options);
    cm_named *named = name_inputs(&step->runner, inputs);
    run.inputs = named;
    const cm_benchmark *times = cm_session_benchmark_with(step->runner.session, NULL, &options);
    free(named);
    return times;
}

/* Apart from the timed runs, which it would slow. */
static cm_profile *take_profile(const struct step *step, cm_tensor *const inputs[], int64_t count) {
    cm_profile *profile = cm_profile_new();
    if (count > MOST_PROFILED_RUNS) count = MOST_PROFILED_RUNS;
    time_runs(step, inputs, (cm_benchmark_options){.runs = count}, profile);
    return cm_scope_status() || cm_profile_save(profile, profile_path) ? NULL : profile;
}

static cm_status measure(const struct step *step, cm_tensor *const inputs[], double load_ms) {
    cm_benchmark_options options = {.runs = runs, .seconds = seconds, .warmup = warmup};
    const cm_benchmark *times = time_runs(step, inputs, options, NULL);
    json_t *figures = times ? report(step, times, load_ms) : NULL;
    cm_profile *profile = figures && profile_path ? take_profile(step, inputs, times->runs) : NULL;
    if (cm_scope_status()) {
        json_decref(figures);
        return cm_last_status();
    }
    if (as_json && profile) json_put(figures, "profile", profile_json(cm_profile_entries(profile)));
    (as_json ? print_json : print_table)(figures);
    if (as_json || !profile) return CM_OK;
    print_line("%s", "");
    return cm_print_profile(stdout, profile);
}

static cm_status bench(struct words operands) {
    if (runs && seconds > 0) wrong_usage("--seconds and --runs exclude each other");
    if (!runs && seconds <= 0) seconds = DEFAULT_SECONDS;
    if (trains != (labels_path != NULL)) wrong_usage("--train and --labels go together");
    check_dim_flags();

    TRY(start_runtime());
    struct step step; /* inference needs only its runner */
    const char *path = operands.items[0];
    double start = now_ms();
    TRY(trains ? open_step(path, &step) : open_runner(path, &step.runner));
    double load_ms = now_ms() - start;

    cm_tensor **inputs = blank_inputs(&step.runner);
    cm_status status = gather_inputs(&step.runner, inputs);
    if (!status && trains)
        status = cm_status_of(inputs[step.runner.input_count] = read_labels(labels_path));
    if (!status) status = measure(&step, inputs, load_ms);
    free(inputs);
    return status;
}

const struct command bench_command = {
    .name = "bench",
    .operand = "MODEL",
    .summary = "measure a model's speed and memory",
    .description = "Times an ONNX model, and measures the process's peak resident memory.\n"
                   "Inputs that are not given are made up. With --train it repeats a training\n"
                   "step on that one batch, and the file is not changed.",
    .flags = {input_flags, dim_flags, flags, image_flags, table_flags, runtime_flags},
    .run = bench,
};
