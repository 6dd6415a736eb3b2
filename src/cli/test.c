/* cameo test */
#include "inputs.h"
#include "print.h"
#include "tensors.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static double relative_tolerance = 1e-3, absolute_tolerance = 1e-7;

static const struct flag flags[] = {
    {"rtol", "R", "relative tolerance (1e-3)", .real = &relative_tolerance, .may_be_zero = true},
    {"atol", "A", "absolute tolerance (1e-7)", .real = &absolute_tolerance, .may_be_zero = true},
    {0},
};

/* ---- Comparing ---- */

static bool matches(const struct elements *actual, const struct elements *expected, int64_t i) {
    size_t size = cm_dtype_size(expected->dtype), offset = (size_t)i * size;
    if (expected->dtype == CM_STRING)
        return !strcmp(((const char *const *)actual->stored)[i],
                       ((const char *const *)expected->stored)[i]);
    if (!cm_dtype_is_float(expected->dtype))
        return !memcmp((const char *)actual->stored + offset,
                       (const char *)expected->stored + offset, size);
    double got = actual->values[i], wanted = expected->values[i];
    if (!isfinite(got) || !isfinite(wanted)) return got == wanted || (isnan(got) && isnan(wanted));
    return fabs(got - wanted) <= absolute_tolerance + relative_tolerance * fabs(wanted);
}

/* The coordinates of an element, as "[1, 0]". */
static struct text place_text(cm_shape shape, int64_t index) {
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        int64_t size = shape.dims[axis].size;
        shape.dims[axis].size = index % size;
        index /= size;
    }
    struct text text;
    cm_shape_format(shape, text.chars, sizeof text.chars);
    return text;
}

static cm_status compare_tensors(const char *name, cm_tensor *output, cm_tensor *reference) {
    struct elements actual, expected;
    TRY(read_elements(reference, &expected));
    TRY(read_elements(output, &actual));
    int64_t wrong = 0, first = 0;
    for (int64_t i = 0; i < expected.count; i++)
        if (!matches(&actual, &expected, i) && !wrong++) first = i;
    if (!wrong) return CM_OK;
    int digits = expected.dtype == CM_F64 ? 17 : 9;
    return FAIL(CM_ERROR_RANGE,
                "output '%s' differs in %" PRId64 " of %" PRId64
                " elements; the first, at %s, is %s, but should be %s",
                name, wrong, expected.count, place_text(cm_shape_of(output), first).chars,
                element_text(&actual, first, digits).chars,
                element_text(&expected, first, digits).chars);
}

static cm_status compare(const char *name, cm_tensor *output, cm_tensor *reference);

static cm_status compare_part(const char *name, const char *part, cm_tensor *output,
                              cm_tensor *reference) {
    char *inner = format_text("%s%s", name, part);
    cm_status status = compare(inner, output, reference);
    free(inner);
    return status;
}

static cm_status compare(const char *name, cm_tensor *output, cm_tensor *reference) {
    TRY(cm_status_of(reference));
    cm_value_kind kind = cm_kind_of(reference);
    if (strcmp(tensor_type(output).chars, tensor_type(reference).chars) != 0)
        return FAIL(CM_ERROR_SHAPE, "output '%s' is %s, but should be %s", name,
                    tensor_type(output).chars, tensor_type(reference).chars);
    if (kind == CM_VALUE_TENSOR) return compare_tensors(name, output, reference);
    if (kind == CM_VALUE_MAP) {
        TRY(compare_part(name, " (keys)", cm_map_keys(output), cm_map_keys(reference)));
        return compare_part(name, " (values)", cm_map_values(output), cm_map_values(reference));
    }
    if (kind == CM_VALUE_OPTIONAL) {
        cm_tensor *value = cm_optional_value(reference);
        return value ? compare(name, cm_optional_value(output), value) : CM_OK;
    }
    for (int64_t i = 0; i < cm_sequence_length(reference); i++) {
        struct text part;
        snprintf(part.chars, sizeof part.chars, "[%" PRId64 "]", i);
        TRY(compare_part(name, part.chars, cm_sequence_at(output, i),
                         cm_sequence_at(reference, i)));
    }
    return CM_OK;
}

/* ---- The layout: DIR/model.onnx, DIR/test_data_set_N/{input,output}_N.pb ---- */

/* Entries of a folder, in numerical order. */
struct listing {
    struct dirent **entries;
    int count;
};

static cm_status list_folder(const char *path, int (*wanted)(const struct dirent *),
                             struct listing *listing) {
    listing->count = scandir(path, &listing->entries, wanted, versionsort);
    if (listing->count >= 0) return CM_OK;
    *listing = (struct listing){0};
    return FAIL(CM_ERROR_FILE, "cannot read the folder: %s", strerror(errno));
}

static void free_listing(struct listing listing) {
    for (int i = 0; i < listing.count; i++) free(listing.entries[i]);
    free(listing.entries);
}

static int is_data_set(const struct dirent *entry) {
    return !fnmatch("test_data_set_[0-9]*", entry->d_name, 0);
}

static int is_input(const struct dirent *entry) {
    return !fnmatch("input_[0-9]*.pb", entry->d_name, 0);
}

static int is_output(const struct dirent *entry) {
    return !fnmatch("output_[0-9]*.pb", entry->d_name, 0);
}

/* A file too many would go unchecked. One too few is reported by name, when it is read. */
static cm_status refuse_spare_files(const char *set, const char *role,
                                    int (*has_role)(const struct dirent *), int count) {
    struct listing files;
    TRY(list_folder(set, has_role, &files));
    free_listing(files);
    if (files.count <= count) return CM_OK;
    return FAIL(CM_ERROR_FORMAT, "there are %d %s files, but the model has %d", files.count, role,
                count);
}

static cm_status check_data_set(const struct runner *runner, const char *set, cm_tensor *inputs[]) {
    TRY(refuse_spare_files(set, "input", is_input, runner->input_count));
    TRY(refuse_spare_files(set, "output", is_output, runner->output_count));
    for (int i = 0; i < runner->input_count; i++) {
        char *path = format_text("%s/input_%d.pb", set, i);
        inputs[i] = read_proto(path, &runner->inputs[i]);
        cm_status status = check_input(&runner->inputs[i], inputs[i], path);
        free(path);
        TRY(status);
    }
    cm_tensor *outputs = cm_session_run(runner->session, inputs);
    TRY(cm_status_of(outputs));
    for (int i = 0; i < runner->output_count; i++) {
        char *path = format_text("%s/output_%d.pb", set, i);
        cm_tensor *reference = cm_read_value_proto(path, cm_kind_of(cm_at(outputs, i)));
        free(path);
        TRY(compare(runner->outputs[i].name, cm_at(outputs, i), reference));
    }
    return CM_OK;
}

/* Ends a scope, and reports its failure as one of `place`. */
static bool passes(cm_scope scope, const char *place) {
    if (!cm_scope_end(scope)) return true;
    print_message("%s: %s", place, cm_last_error());
    return false;
}

static char *path_in(const char *folder, const char *name) {
    bool has_slash = *folder && folder[strlen(folder) - 1] == '/';
    return format_text("%s%s%s", folder, has_slash ? "" : "/", name);
}

static cm_status open_folder(const char *folder, struct listing *sets, struct runner *runner) {
    TRY(list_folder(folder, is_data_set, sets));
    if (!sets->count) return FAIL(CM_ERROR_FORMAT, "there is no test_data_set_N folder in it");
    char *path = path_in(folder, "model.onnx");
    cm_status status = open_runner(path, runner);
    free(path);
    return status;
}

static bool folder_passes(const char *folder) {
    cm_scope scope = cm_scope_begin();
    struct listing sets;
    struct runner runner;
    bool opened = !open_folder(folder, &sets, &runner), all_match = true;
    for (int i = 0; opened && i < sets.count; i++) {
        char *set = path_in(folder, sets.entries[i]->d_name);
        cm_tensor **inputs = blank_inputs(&runner);
        cm_scope inner = cm_scope_begin();
        check_data_set(&runner, set, inputs);
        all_match &= passes(inner, set);
        free(inputs);
        free(set);
    }
    free_listing(sets);
    return passes(scope, folder) && all_match;
}

static cm_status test(struct words folders) {
    TRY(start_runtime());
    int failed = 0;
    for (int i = 0; i < folders.count; i++) {
        bool passed = folder_passes(folders.items[i]);
        print_line("%s %s", passed ? "PASS" : "FAIL", folders.items[i]);
        failed += !passed;
    }
    print_line("%d passed, %d failed", folders.count - failed, failed);
    return failed ? CM_ERROR_RANGE : CM_OK;
}

const struct command test_command = {
    .name = "test",
    .operand = "DIR",
    .many_operands = true,
    .summary = "check models against their stored outputs",
    .description = "Runs folders in the ONNX test layout, and compares types, shapes and values:\n"
                   "  DIR/model.onnx, DIR/test_data_set_N/input_N.pb and output_N.pb\n"
                   "A float matches within A + R * |expected|, and NaN matches NaN. Integers must\n"
                   "be equal.",
    .flags = {flags, runtime_flags},
    .run = test,
};
