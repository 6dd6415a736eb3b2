/* cameo run */
#include "inputs.h"
#include "print.h"
#include "tensors.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { VALUES_SHOWN = 10, DIGITS = 6 };

static const char *folder, *format_name;

static const struct flag flags[] = {
    {"output-dir", "DIR", "write DIR/output_N.npy, making DIR if need be", .text = &folder},
    {"format", "npy|pb", "of the files written (npy)", .text = &format_name},
    {0},
};

/* With the folders that lead to it. */
static cm_status make_folder(const char *path) {
    char *start = format_text("%s/", path);
    int cause = 0;
    for (char *slash = strchr(start + 1, '/'); slash && !cause; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        struct stat facts;
        if (!stat(start, &facts))
            cause = S_ISDIR(facts.st_mode) ? 0 : ENOTDIR;
        else if (mkdir(start, 0777) && errno != EEXIST)
            cause = errno;
        *slash = '/';
    }
    free(start);
    if (!cause) return CM_OK;
    return FAIL(CM_ERROR_FILE, "cannot make the folder '%s': %s", path, strerror(cause));
}

static cm_status write_outputs(const struct runner *runner, cm_tensor *outputs,
                               const struct format *format) {
    for (int i = 0; i < runner->output_count; i++)
        if (format->lacks && holds_numbers(cm_at(outputs, i)) &&
            cm_dtype_of(cm_at(outputs, i)) >= format->lacks)
            return FAIL(CM_ERROR_UNSUPPORTED, "output '%s' is %s, which .%s lacks: use --format pb",
                        runner->outputs[i].name, cm_dtype_name(cm_dtype_of(cm_at(outputs, i))),
                        format->extension);
    TRY(make_folder(folder));
    for (int i = 0; i < runner->output_count; i++) {
        const struct format *own = holds_numbers(cm_at(outputs, i)) ? format : find_format("pb");
        char *path = format_text("%s/output_%d.%s", folder, i, own->extension);
        cm_status status = own->write(path, cm_at(outputs, i), runner->outputs[i].name);
        free(path);
        TRY(status);
    }
    return CM_OK;
}

static void print_values(const struct elements *elements) {
    char *line = NULL;
    for (int64_t i = 0; i < elements->count && i < VALUES_SHOWN; i++)
        join_text(&line, " ", element_text(elements, i, DIGITS).chars);
    if (line) print_line("  %s%s", line, elements->count > VALUES_SHOWN ? " ..." : "");
    free(line);
}

/* Of the elements that are not NaN. */
static void print_statistics(const struct elements *elements) {
    const double *values = elements->values;
    int64_t lowest = -1, highest = -1, numbers = 0;
    double sum = 0;
    for (int64_t i = 0; i < elements->count; i++) {
        if (isnan(values[i])) continue;
        if (!numbers || values[i] < values[lowest]) lowest = i;
        if (!numbers || values[i] > values[highest]) highest = i;
        sum += values[i];
        numbers++;
    }
    if (numbers > 1)
        print_line("  min %s, max %s, mean %.*g", element_text(elements, lowest, DIGITS).chars,
                   element_text(elements, highest, DIGITS).chars, DIGITS, sum / (double)numbers);
    if (numbers < elements->count)
        print_line("  NaN in %" PRId64 " of %" PRId64, elements->count - numbers, elements->count);
}

static cm_status summarize_tensor(cm_tensor *x) {
    struct elements elements;
    TRY(read_elements(x, &elements));
    print_values(&elements);
    if (elements.values) print_statistics(&elements);
    return CM_OK;
}

/* Of a map from keys to single elements. */
static cm_status print_pairs(cm_tensor *map) {
    struct elements keys, values;
    TRY(read_elements(cm_map_keys(map), &keys));
    TRY(read_elements(cm_map_values(map), &values));
    char *line = NULL;
    for (int64_t i = 0; i < keys.count && i < VALUES_SHOWN; i++) {
        join_text(&line, ", ", element_text(&keys, i, DIGITS).chars);
        join_text(&line, ": ", element_text(&values, i, DIGITS).chars);
    }
    if (line) print_line("  %s%s", line, keys.count > VALUES_SHOWN ? ", ..." : "");
    free(line);
    return CM_OK;
}

/* The items of a container follow it, under names such as "boxes[0]". */
static cm_status summarize(const char *name, cm_tensor *x) {
    print_line("%s: %s", name, tensor_type(x).chars);
    while (x && cm_kind_of(x) == CM_VALUE_OPTIONAL) x = cm_optional_value(x);
    if (!x) return CM_OK;
    if (cm_kind_of(x) == CM_VALUE_TENSOR) return summarize_tensor(x);
    bool is_map = cm_kind_of(x) == CM_VALUE_MAP;
    cm_tensor *items = is_map ? cm_map_values(x) : x;
    if (cm_kind_of(items) == CM_VALUE_TENSOR) return print_pairs(x);
    struct elements keys = {0};
    if (is_map) TRY(read_elements(cm_map_keys(x), &keys));
    int64_t count = cm_sequence_length(items);
    for (int64_t i = 0; i < count && i < VALUES_SHOWN; i++) {
        char *inner = is_map ? format_text("%s[%s]", name, element_text(&keys, i, DIGITS).chars)
                             : format_text("%s[%" PRId64 "]", name, i);
        cm_status status = summarize(inner, cm_sequence_at(items, i));
        free(inner);
        TRY(status);
    }
    if (count > VALUES_SHOWN) print_line("%s: %" PRId64 " more", name, count - VALUES_SHOWN);
    return CM_OK;
}

static cm_tensor *compute(const struct runner *runner, cm_tensor *inputs[]) {
    cm_scope scope = cm_scope_begin();
    if (read_inputs(runner, inputs)) return cm_scope_return(scope, NULL);
    for (int i = 0; i < runner->input_count; i++) {
        const cm_port *port = &runner->inputs[i];
        if (inputs[i] || (port->container && port->container->kind == CM_VALUE_OPTIONAL)) continue;
        cm_fail(CM_ERROR_ARGUMENT, "input '%s' (%s) is missing: give it with --input", port->name,
                port_type(port).chars);
        return cm_scope_return(scope, NULL);
    }
    cm_named *named = name_inputs(runner, inputs);
    cm_tensor *outputs = cm_session_run(runner->session, NULL, .inputs = named);
    free(named);
    return cm_scope_return(scope, outputs);
}

static cm_status run(struct words operands) {
    const struct format *format = find_format(format_name ? format_name : "npy");
    if (!format) wrong_usage("--format takes npy or pb, not '%s'", format_name);
    if (format_name && !folder) print_message("no files are written without --output-dir");

    struct runner runner;
    TRY(start_runtime());
    TRY(open_runner(operands.items[0], &runner));
    cm_tensor **inputs = blank_inputs(&runner);
    cm_tensor *outputs = compute(&runner, inputs);
    free(inputs);
    TRY(cm_status_of(outputs));

    if (folder) TRY(write_outputs(&runner, outputs, format));
    for (int i = 0; i < runner.output_count; i++)
        TRY(summarize(runner.outputs[i].name, cm_at(outputs, i)));
    return CM_OK;
}

const struct command run_command = {
    .name = "run",
    .operand = "MODEL",
    .summary = "run a model on inputs from files",
    .description = "Runs an ONNX model once, and prints a summary of each output.",
    .flags = {input_flags, flags, image_flags, table_flags, runtime_flags},
    .run = run,
};
