/* Matching named tensors with a module's variables. */
#include "base/map.h"
#include "base/options.h"
#include "nn/module.h"
#include "nn/storage.h"
#include "trace/apply.h"
#include "trace/trace.h"
#include "trace/variable.h"

#include <cameo/autograd.h>
#include <cameo/ops.h>
#include <cameo/state_dict.h>

#include <stdlib.h>

enum { MOST_NAMED = 4 };

cm_status cm_save_state_with(cm_module *module, const char *path, const cm_save_options *given) {
    CM_TRY_OPTIONS(cm_save_options, options, given);
    CM_TRY(cm_check_module(module, "cm_save_state"));
    cm_scope scope = cm_scope_begin();
    const cm_named *variables = cm_variables(module);
    if (!options.dtype) variables = cm_split_stored(variables);
    if (!cm_scope_status()) cm_write_safetensors_with(path, variables, given);
    return cm_scope_leave(scope);
}

/* ---- Loading ---- */

struct match {
    cm_tensor **variables, **values; /* side by side */
    const char **keys;               /* where each value came from */
    size_t count;
    cm_map places; /* in those lists, by a variable's id */
    CM_VECTOR(const char *) missing, unexpected;
};

static size_t length_of(const cm_named list[]) {
    size_t count = 0;
    while (list[count].name) count++;
    return count;
}

static cm_status check_fit(const cm_tensor *variable, const cm_named *given) {
    CM_TRY(cm_check_tensor(given->tensor, given->name));
    const cm_type *have = &given->tensor->type, *want = &variable->type;
    bool alike = cm_dtype_is_float(want->dtype) ? cm_dtype_is_float(have->dtype)
                                                : have->dtype == want->dtype;
    if (alike && cm_shape_same(&have->shape, &want->shape)) return CM_OK;
    return cm_raise(CM_ERROR_SHAPE, "'%s' is %s, where the module has %s", given->name,
                    cm_type_text(have).chars, cm_type_text(want).chars);
}

static cm_status check_tie(cm_tensor *earlier, const char *key, const cm_named *given) {
    const cm_type *type = &earlier->type;
    size_t size = (size_t)cm_shape_count(&type->shape).size * cm_dtype_size(type->dtype);
    const void *a = cm_data(earlier), *b = cm_data(cm_cast(given->tensor, type->dtype));
    CM_TRY(cm_scope_status());
    if (!size || !memcmp(a, b, size)) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "'%s' and '%s' differ, but are one variable in the module",
                    key, given->name);
}

static cm_status match_one(struct match *match, cm_module *module, const char *prefix,
                           const cm_named *given) {
    size_t skipped = strlen(prefix);
    cm_tensor *variable = strncmp(given->name, prefix, skipped)
                              ? NULL
                              : cm_optional_member(module, given->name + skipped);
    if (!variable) return cm_push(&match->unexpected, given->name) ? CM_OK : CM_ERROR_MEMORY;
    CM_TRY(cm_status_of(variable));
    CM_TRY(check_fit(variable, given));
    ptrdiff_t place = cm_map_get_index(&match->places, variable->id);
    if (place >= 0) return check_tie(match->values[place], match->keys[place], given);
    if (!cm_map_put_index(&match->places, variable->id, match->count)) return CM_ERROR_MEMORY;
    match->variables[match->count] = variable;
    match->keys[match->count] = given->name;
    /* A stored value is not expanded, so that a variable of the same storage can take its parts. */
    bool as_it_is = cm_packing_of(given->tensor) &&
                    given->tensor->type.dtype == variable->type.dtype &&
                    cm_device_of(given->tensor) == cm_cpu();
    match->values[match->count++] =
        as_it_is ? given->tensor
                 : cm_to(cm_cast(given->tensor, variable->type.dtype), cm_device_of(variable));
    return cm_scope_status();
}

static cm_status match_all(struct match *match, cm_module *module, const cm_named tensors[],
                           const char *prefix) {
    size_t count = length_of(tensors);
    match->variables = cm_temporary(count, sizeof(cm_tensor *));
    match->values = cm_temporary(count, sizeof(cm_tensor *));
    match->keys = cm_temporary(count, sizeof *match->keys);
    CM_TRY(cm_scope_status());
    for (size_t i = 0; i < count; i++) CM_TRY(match_one(match, module, prefix, &tensors[i]));
    for (const cm_named *own = cm_variables(module); own->name; own++)
        if (cm_map_get_index(&match->places, own->tensor->id) < 0 &&
            !cm_push(&match->missing, own->name))
            break;
    return cm_scope_status();
}

static void name_some(cm_text *text, const char *kind, const char *const names[], size_t count) {
    if (!count) return;
    cm_append(text, "%s%zu %s %s:", text->length ? "; " : "", count,
              count == 1 ? "key is" : "keys are", kind);
    for (size_t i = 0; i < CM_MIN(count, MOST_NAMED); i++)
        cm_append(text, "%s '%s'", i ? "," : "", names[i]);
    if (count > MOST_NAMED) cm_append(text, ", ...");
}

static cm_status check_keys(const struct match *match, const cm_load_options *options) {
    cm_text text = {0};
    if (!options->allow_missing)
        name_some(&text, "missing", match->missing.items, match->missing.count);
    if (!options->allow_unexpected)
        name_some(&text, "unexpected", match->unexpected.items, match->unexpected.count);
    return text.length ? cm_raise(CM_ERROR_ARGUMENT, "%s", text.chars) : CM_OK;
}

/* A list and its strings in one block to free, or NULL with the failure raised. */
static char **pack(const char *const names[], size_t count) {
    size_t size = (count + 1) * sizeof(char *);
    for (size_t i = 0; i < count; i++) size += strlen(names[i]) + 1;
    char **list = cm_allocate(size, 1);
    if (!list) return NULL;
    char *next = (char *)(list + count + 1);
    for (size_t i = 0; i < count; i++) next = stpcpy(list[i] = next, names[i]) + 1;
    return list;
}

/* What a report points into. It outlives the scope that holds the file's tensors. */
struct report {
    cm_object object;
    char **missing, **unexpected;
};

static void destroy_report(void *object) {
    struct report *report = object;
    free(report->missing);
    free(report->unexpected);
}

static cm_status load(struct match *match, cm_module *module, const cm_named tensors[],
                      const cm_load_options *options, struct report *report) {
    tensors = cm_join_stored(tensors);
    if (!tensors) return cm_last_status();
    CM_TRY(match_all(match, module, tensors, options->prefix ? options->prefix : ""));
    if (report) {
        report->missing = pack(match->missing.items, match->missing.count);
        report->unexpected = pack(match->unexpected.items, match->unexpected.count);
        CM_TRY(cm_scope_status());
        *options->report = (cm_load_report){(const char *const *)report->missing,
                                            (const char *const *)report->unexpected};
    }
    CM_TRY(check_keys(match, options));
    return cm_assign_all(match->variables, match->values, match->count);
}

/* From `tensors`, or else from the file. */
static cm_status load_from(cm_module *module, const cm_named tensors[], const char *path,
                           const cm_load_options *given, const char *function) {
    static const cm_class class = {"report", destroy_report};
    static const char *const nothing[] = {NULL};
    CM_TRY_OPTIONS(cm_load_options, options, given);
    if (options.report) *options.report = (cm_load_report){nothing, nothing};
    CM_TRY(cm_check_module(module, function));
    if (cm_tracing()) return cm_raise(CM_ERROR_TRACE, "%s: load before tracing", function);
    if (!tensors && !path) return cm_raise(CM_ERROR_ARGUMENT, "%s: what to load is NULL", function);
    struct report *report = options.report ? cm_object_new(&class, sizeof *report) : NULL;
    if (options.report && !report) return CM_ERROR_MEMORY;

    cm_scope scope = cm_scope_begin();
    cm_no_grad();
    struct match match = {0};
    if (path) tensors = cm_read_safetensors(path);
    if (!cm_scope_status() && load(&match, module, tensors, &options, report)) {
        if (path)
            cm_explain("cannot load '%s' into a %s", path, cm_module_type(module));
        else
            cm_explain("cannot set the state of a %s", cm_module_type(module));
    }
    cm_map_free(&match.places);
    free(match.missing.items);
    free(match.unexpected.items);
    return cm_scope_leave(scope);
}

cm_status cm_load_state_with(cm_module *module, const char *path, const cm_load_options *options) {
    return load_from(module, NULL, path, options, "cm_load_state");
}

cm_status cm_set_state_with(cm_module *module, const cm_named tensors[],
                            const cm_load_options *options) {
    return load_from(module, tensors, NULL, options, "cm_set_state");
}
