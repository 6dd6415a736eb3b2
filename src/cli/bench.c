/* cameo bench */
#include "inputs.h"
#include "print.h"
#include "tensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { DEFAULT_SECONDS = 3, MOST_SAMPLES = 1 << 15 };

static struct words dims;
static double seconds;
static int runs, warmup = 3;
static bool as_json;

static const struct flag flags[] = {
    {"dim", "NAME=N", "the size of a dynamic axis in made-up inputs (1)", .repeated = &dims},
    {"seconds", "S", "run for this long (3)", .real = &seconds},
    {"runs", "N", "run this many times instead", .count = &runs},
    {"warmup", "N", "runs beforehand that do not count (3)", .count = &warmup, .may_be_zero = true},
    {"json", NULL, "print one JSON object", .on = &as_json},
    {0},
};

/* ---- Inputs ---- */

/* Splits NAME=N at its last '='. Returns the length of the name. */
static size_t split_dim(const char *argument, int64_t *size) {
    const char *equals = strrchr(argument, '=');
    if (!equals || equals == argument || !parse_whole_number(equals + 1, INT64_MAX, size))
        wrong_usage("--dim takes NAME=N, with a whole number, not '%s'", argument);
    return (size_t)(equals - argument);
}

/* Whether an input has a dynamic axis of that name. If a given one has, it sets `*size`. */
static bool find_axis(const struct runner *runner, cm_tensor *const inputs[], const char *name,
                      int64_t *size) {
    bool found = false;
    for (int i = 0; i < runner->input_count; i++) {
        const cm_shape *shape = &runner->inputs[i].shape;
        for (int axis = 0; axis < shape->rank; axis++) {
            cm_dim dim = shape->dims[axis];
            if (!dim.expression || strcmp(axis_name(dim).chars, name) != 0) continue;
            found = true;
            if (inputs[i]) *size = cm_size(inputs[i], axis);
        }
    }
    return found;
}

static cm_status check_dim(const struct runner *runner, cm_tensor *const given[],
                           const char *argument) {
    int64_t asked;
    char *name = or_exit(strndup(argument, split_dim(argument, &asked)));
    char *list = list_inputs(runner);
    int64_t size = asked;
    if (!find_axis(runner, given, name, &size))
        cm_fail(CM_ERROR_ARGUMENT, "no input has a dynamic axis '%s'; the model's inputs are: %s",
                name, list);
    else if (size != asked)
        cm_fail(CM_ERROR_SHAPE, "--dim %s disagrees with a given input, where it is %" PRId64,
                argument, size);
    free(list);
    free(name);
    return cm_scope_status();
}

/* From a given input, else from the last --dim that names it, else 1. */
static int64_t axis_size(const struct runner *runner, cm_tensor *const inputs[], const char *name) {
    int64_t size = 1;
    for (int i = 0; i < dims.count; i++) {
        int64_t asked;
        size_t length = split_dim(dims.items[i], &asked);
        if (length == strlen(name) && !strncmp(dims.items[i], name, length)) size = asked;
    }
    find_axis(runner, inputs, name, &size);
    return size;
}

/* Ones suit masks, divisors and nearly all indices. */
static cm_tensor *make_up(const struct runner *runner, cm_tensor *const inputs[],
                          const cm_port *port) {
    if (port->shape.rank < 0)
        return cm_fail(CM_ERROR_SHAPE, "the model gives input '%s' no shape: give it with --input",
                       port->name);
    cm_shape shape = port->shape;
    for (cm_dim *dim = shape.dims; dim < shape.dims + shape.rank; dim++)
        if (dim->expression) *dim = cm_dim_fixed(axis_size(runner, inputs, axis_name(*dim).chars));

    cm_scope scope = cm_scope_begin();
    bool random = cm_dtype_is_float(port->dtype);
    cm_tensor *x = random ? cm_cast(cm_rand(shape), port->dtype) : cm_full(port->dtype, shape, 1);
    /* Stored in full, as a real input is. */
    x = cm_scope_return(scope, cm_tensor_new(port->dtype, shape, cm_data(x)));
    if (!cm_status_of(x))
        print_message("made up input '%s' as %s, %s", port->name, tensor_type(x).chars,
                      random ? "uniform from 0 to 1" : "all ones");
    return x;
}

static cm_status gather_inputs(const struct runner *runner, cm_tensor *inputs[]) {
    TRY(read_inputs(runner, inputs));
    for (int i = 0; i < dims.count; i++) TRY(check_dim(runner, inputs, dims.items[i]));
    for (int i = 0; i < runner->input_count; i++) {
        if (!inputs[i]) inputs[i] = make_up(runner, inputs, &runner->inputs[i]);
        TRY(cm_status_of(inputs[i]));
    }
    return CM_OK;
}

/* ---- Measuring ---- */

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

/* The samples are of every `stride`-th run, so that they never add much to the peak. */
struct timings {
    double load_ms, first_run_ms, total_ms;
    int64_t runs, stride;
    size_t count;
    double samples[MOST_SAMPLES];
};

static void record(struct timings *timings, double ms) {
    timings->total_ms += ms;
    if (timings->runs++ % timings->stride) return;
    if (timings->count == MOST_SAMPLES) {
        timings->count /= 2;
        timings->stride *= 2;
        for (size_t i = 0; i < timings->count; i++) timings->samples[i] = timings->samples[2 * i];
    }
    timings->samples[timings->count++] = ms;
}

static cm_status measure(cm_session *session, cm_tensor *const inputs[], struct timings *timings) {
    for (int64_t i = 0; runs ? timings->runs < runs : timings->total_ms < seconds * 1e3; i++) {
        double start = now_ms();
        cm_scope scope = cm_scope_begin();
        cm_session_run(session, inputs);
        TRY(cm_status_of(cm_scope_return(scope, NULL)));
        double ms = now_ms() - start;
        if (!i) timings->first_run_ms = ms;
        if (i >= warmup) record(timings, ms);
    }
    return CM_OK;
}

/* ---- Reporting ---- */

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Of sorted samples, interpolating between the two nearest. */
static double quantile(const struct timings *timings, double fraction) {
    double place = fraction * (double)(timings->count - 1);
    size_t below = (size_t)place, above = below + (below + 1 < timings->count);
    const double *samples = timings->samples;
    return samples[below] + (place - (double)below) * (samples[above] - samples[below]);
}

static json_t *report(cm_device *device, struct timings *timings) {
    int64_t peak_bytes = peak_resident_bytes();
    qsort(timings->samples, timings->count, sizeof *timings->samples, ascending);
    double mean_ms = timings->total_ms / (double)timings->runs;
    json_t *object = or_exit(json_object());
    json_put(object, "provider", json_name(cm_device_name(device)));
    json_put(object, "device", json_name(cm_device_description(device)));
    json_put(object, "threads", json_integer(cm_threads()));
    json_put(object, "runs", json_integer(timings->runs));
    json_put(object, "median_ms", json_real(quantile(timings, 0.5)));
    json_put(object, "mean_ms", json_real(mean_ms));
    json_put(object, "p99_ms", json_real(quantile(timings, 0.99)));
    json_put(object, "runs_per_second", mean_ms > 0 ? json_real(1e3 / mean_ms) : json_null());
    json_put(object, "load_ms", json_real(timings->load_ms));
    json_put(object, "first_run_ms", json_real(timings->first_run_ms));
    json_put(object, "peak_bytes", json_integer(peak_bytes));
    return object;
}

static void print_table(json_t *object) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (json_is_string(value)) print_line("%-16s %s", key, json_string_value(value));
        if (json_is_real(value)) print_line("%-16s %.6g", key, json_real_value(value));
        if (json_is_integer(value)) print_line("%-16s %lld", key, json_integer_value(value));
    }
    json_decref(object);
}

static cm_status bench(struct words operands) {
    static struct timings timings;
    if (runs && seconds > 0) wrong_usage("--seconds and --runs exclude each other");
    if (seconds <= 0) seconds = DEFAULT_SECONDS;
    for (int i = 0; i < dims.count; i++) split_dim(dims.items[i], &(int64_t){0});

    TRY(start_runtime());
    struct runner runner;
    double start = now_ms();
    TRY(open_runner(operands.items[0], &runner));
    timings.load_ms = now_ms() - start;
    timings.stride = 1;

    cm_tensor **inputs = blank_inputs(&runner);
    cm_status status = gather_inputs(&runner, inputs);
    if (!status) status = measure(runner.session, inputs, &timings);
    free(inputs);
    TRY(status);
    (as_json ? print_json : print_table)(report(cm_session_device(runner.session), &timings));
    return CM_OK;
}

const struct command bench_command = {
    .name = "bench",
    .operand = "MODEL",
    .summary = "measure a model's speed and memory",
    .description = "Times an ONNX model, and measures the process's peak resident memory.\n"
                   "Inputs that are not given are made up.",
    .flags = {input_flags, flags, runtime_flags},
    .run = bench,
};
