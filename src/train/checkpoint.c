#include "train/checkpoint.h"

#include "base/folder.h"
#include "base/options.h"
#include "base/utf8.h"
#include "io/loader.h"
#include "nn/module.h"
#include "nn/storage.h"
#include "ops/random.h"
#include "trace/trace.h"
#include "train/optimizer.h"

#include <cameo/autograd.h>
#include <cameo/ops.h>
#include <cameo/state_dict.h>

#include <stdlib.h>

#define OPTIMIZER CM_RESERVED "optimizer/"
#define RATE OPTIMIZER "optimizer.learning_rate"
#define LOADER CM_RESERVED "loader"
#define RANDOM CM_RESERVED "random"

static const char method_key[] = "cameo.optimizer";

/* ---- Its contents ---- */

static void destroy_checkpoint(void *object) {
    cm_checkpoint *checkpoint = object;
    for (size_t i = 0; i < checkpoint->tensors.count; i++) {
        free((char *)checkpoint->tensors.items[i].name);
        cm_release(checkpoint->tensors.items[i].tensor);
    }
    free(checkpoint->tensors.items);
    json_decref(checkpoint->metadata);
    free(checkpoint->path);
}

const cm_class cm_checkpoint_class = {"checkpoint", destroy_checkpoint};

cm_checkpoint *cm_checkpoint_empty(void) {
    cm_checkpoint *checkpoint = cm_object_new(&cm_checkpoint_class, sizeof *checkpoint);
    if (!checkpoint) return cm_failure();
    checkpoint->metadata = json_object();
    return checkpoint->metadata ? checkpoint : cm_fail_memory();
}

/* On the host this copies nothing: a step copies a value that is still held before changing it. */
cm_status cm_checkpoint_add(cm_checkpoint *checkpoint, const char *prefix, const char *name,
                            cm_tensor *x) {
    cm_scope scope = cm_scope_begin();
    cm_no_grad();
    const char *joined = cm_format("%s%s", prefix, name);
    cm_named named = {joined ? cm_copy_string(joined) : NULL, cm_to(cm_detach(x), cm_cpu())};
    if (!cm_scope_status() && cm_push(&checkpoint->tensors, named))
        cm_retain(named.tensor);
    else
        free((char *)named.name);
    checkpoint->is_sorted = false;
    return cm_scope_leave(scope);
}

cm_status cm_checkpoint_add_all(cm_checkpoint *checkpoint, const char *prefix,
                                const cm_named list[]) {
    list = list ? cm_split_stored(list) : NULL;
    if (!list) return cm_last_status();
    for (; list->name; list++)
        CM_TRY(cm_checkpoint_add(checkpoint, prefix, list->name, list->tensor));
    return CM_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const cm_named *)a)->name, ((const cm_named *)b)->name);
}

void cm_checkpoint_sort(cm_checkpoint *checkpoint) {
    if (!checkpoint->is_sorted && checkpoint->tensors.count)
        qsort(checkpoint->tensors.items, checkpoint->tensors.count, sizeof(cm_named), by_name);
    checkpoint->is_sorted = true;
}

cm_tensor *cm_checkpoint_find(cm_checkpoint *checkpoint, const char *name) {
    if (!checkpoint->tensors.count) return NULL;
    cm_checkpoint_sort(checkpoint);
    const cm_named *found = bsearch(&(cm_named){name}, checkpoint->tensors.items,
                                    checkpoint->tensors.count, sizeof(cm_named), by_name);
    return found ? found->tensor : NULL;
}

static bool starts_with(const char *name, const char *prefix) {
    return !strncmp(name, prefix, strlen(prefix));
}

const cm_named *cm_checkpoint_section(const cm_checkpoint *checkpoint, const char *prefix) {
    cm_named *list = cm_temporary(checkpoint->tensors.count + 1, sizeof *list), *next = list;
    for (size_t i = 0; list && i < checkpoint->tensors.count; i++) {
        const cm_named *named = &checkpoint->tensors.items[i];
        if (*prefix ? starts_with(named->name, prefix) : !starts_with(named->name, CM_RESERVED))
            *next++ = (cm_named){named->name + strlen(prefix), named->tensor};
    }
    return list;
}

const char *cm_checkpoint_note(const cm_checkpoint *checkpoint, const char *key) {
    const char *text = json_string_value(json_object_get(checkpoint->metadata, key));
    return text ? text : "";
}

cm_status cm_checkpoint_set_note(cm_checkpoint *checkpoint, const char *key, const char *text) {
    if (!json_object_set_new(checkpoint->metadata, key, json_string(text))) return CM_OK;
    if (cm_is_utf8(key) && cm_is_utf8(text)) return cm_status_of(cm_fail_memory());
    return cm_raise(CM_ERROR_ARGUMENT, "a checkpoint cannot hold '%s': its text must be UTF-8",
                    key);
}

static cm_status check_parts(cm_module *module, const cm_checkpoint_options *options,
                             const char *function) {
    CM_TRY(cm_check_module(module, function));
    if (options->optimizer) CM_TRY(cm_check(options->optimizer, &cm_optimizer_class, function));
    if (cm_tracing()) return cm_raise(CM_ERROR_TRACE, "%s: call it outside a trace", function);
    for (const cm_named *named = cm_variables(module); named->name; named++)
        if (starts_with(named->name, CM_RESERVED))
            return cm_raise(CM_ERROR_ARGUMENT, "%s: the path '%s' is one that checkpoints reserve",
                            function, named->name);
    return cm_scope_status();
}

/* The gradient norm is only a report, so clipping may be turned on or off between runs. */
static bool is_kept(const cm_optimizer *optimizer, const cm_tensor *variable) {
    return variable != optimizer->controls[CM_STEP_NORM];
}

/* ---- Taking ---- */

/* The rate is kept as it was given, so that a program computes the same next one from it. */
static cm_status take_optimizer(cm_checkpoint *checkpoint, cm_optimizer *optimizer) {
    for (const cm_named *named = cm_optimizer_variables(optimizer); named->name; named++) {
        cm_tensor *value = named->tensor == optimizer->controls[CM_STEP_RATE]
                               ? cm_constant(CM_F64, cm_learning_rate(optimizer))
                               : named->tensor;
        if (is_kept(optimizer, value))
            CM_TRY(cm_checkpoint_add(checkpoint, OPTIMIZER, named->name, value));
    }
    return cm_checkpoint_set_note(checkpoint, method_key, optimizer->method.name);
}

static cm_checkpoint *take(cm_module *module, const cm_checkpoint_options *options) {
    CM_REQUIRE(check_parts(module, options, "cm_checkpoint_new"));
    cm_checkpoint *checkpoint = cm_checkpoint_empty();
    CM_REQUIRE(cm_status_of(checkpoint) ||
               cm_checkpoint_add_all(checkpoint, "", cm_variables(module)));
    if (options->optimizer) take_optimizer(checkpoint, options->optimizer);
    if (options->loader)
        cm_checkpoint_add(checkpoint, "", LOADER, cm_loader_state(options->loader));
    cm_key key = cm_generator_state();
    if (options->random)
        cm_checkpoint_add(checkpoint, "", RANDOM, cm_tensor_new(CM_I64, CM_SHAPE(2), &key));
    return checkpoint;
}

cm_checkpoint *cm_checkpoint_new_with(cm_module *module, const cm_checkpoint_options *given) {
    CM_READ_OPTIONS(cm_checkpoint_options, options, given, cm_failure());
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, take(module, &options));
}

/* ---- Restoring: every check comes first, and then one assignment ---- */

struct restoration {
    cm_checkpoint *checkpoint;
    cm_module *target; /* has every variable to set, under its name in the checkpoint */
    CM_VECTOR(cm_named) values;
};

static cm_status lacks(const char *part) {
    return cm_raise(CM_ERROR_ARGUMENT, "it was saved without the state of %s", part);
}

static cm_status push_value(struct restoration *job, cm_named value) {
    return cm_push(&job->values, value) ? CM_OK : CM_ERROR_MEMORY;
}

/* A parameter that was never trained has no moments in the checkpoint: they are zero. */
static cm_status gather_moments(struct restoration *job, cm_optimizer *optimizer, size_t i) {
    cm_tensor *parameter = optimizer->variables[i];
    for (size_t moment = 1; moment < optimizer->width; moment++) {
        const char *name = cm_format(OPTIMIZER "%s.%s", optimizer->trainees[i].path,
                                     optimizer->method.moments[moment - 1]);
        if (!name) return CM_ERROR_MEMORY;
        bool is_saved = cm_checkpoint_find(job->checkpoint, name);
        if (is_saved || cm_requires_grad(parameter)) CM_TRY(cm_make_moments(optimizer, i));
        if (!is_saved && optimizer->variables[moment * optimizer->count + i])
            CM_TRY(push_value(job, (cm_named){name, cm_full(CM_F32, parameter->type.shape, 0)}));
    }
    return CM_OK;
}

static cm_status gather_optimizer(struct restoration *job, cm_optimizer *optimizer) {
    const char *method = cm_checkpoint_note(job->checkpoint, method_key);
    if (!*method) return lacks("an optimizer");
    if (strcmp(method, optimizer->method.name) != 0)
        return cm_raise(CM_ERROR_ARGUMENT, "its optimizer is %s, and this one is %s", method,
                        optimizer->method.name);
    for (size_t i = 0; i < optimizer->count; i++) CM_TRY(gather_moments(job, optimizer, i));
    for (const cm_named *named = cm_optimizer_variables(optimizer); named->name; named++)
        if (is_kept(optimizer, named->tensor))
            cm_add_buffer(job->target, cm_format(OPTIMIZER "%s", named->name), named->tensor);
    return cm_scope_status();
}

static cm_status gather(struct restoration *job, cm_module *module, cm_optimizer *optimizer) {
    job->target = cm_module_new(cm_module_type(module), NULL, NULL, 0);
    for (const cm_named *named = cm_variables(module); named->name; named++)
        cm_add_buffer(job->target, named->name, named->tensor);
    CM_TRY(cm_scope_status());
    if (optimizer) CM_TRY(gather_optimizer(job, optimizer));
    for (size_t i = 0; i < job->checkpoint->tensors.count; i++) {
        cm_named named = job->checkpoint->tensors.items[i];
        if (!starts_with(named.name, CM_RESERVED) ||
            (optimizer && starts_with(named.name, OPTIMIZER)))
            CM_TRY(push_value(job, named));
    }
    return push_value(job, (cm_named){0});
}

static cm_status read_key(cm_checkpoint *checkpoint, cm_key *key) {
    cm_tensor *state = cm_checkpoint_find(checkpoint, RANDOM);
    if (!state) return lacks("the random generator");
    if (state->type.dtype != CM_I64 || cm_element_count(state) != 2)
        return cm_raise(CM_ERROR_FORMAT, "'" RANDOM "' is not two integers");
    const void *words = cm_data(state);
    if (words) memcpy(key, words, sizeof *key);
    return cm_scope_status();
}

static cm_status restore(struct restoration *job, cm_module *module,
                         const cm_checkpoint_options *options) {
    cm_tensor *place = cm_checkpoint_find(job->checkpoint, LOADER);
    if (options->loader)
        CM_TRY(place ? cm_loader_check_state(options->loader, place) : lacks("a loader"));
    cm_key key = {0};
    if (options->random) CM_TRY(read_key(job->checkpoint, &key));
    CM_TRY(gather(job, module, options->optimizer));
    CM_TRY(cm_set_state(job->target, job->values.items));

    if (options->random) cm_set_generator_state(key);
    if (options->optimizer)
        options->optimizer->learning_rate = cm_item(cm_checkpoint_find(job->checkpoint, RATE));
    return options->loader ? cm_loader_restore(options->loader, place) : CM_OK;
}

cm_status cm_checkpoint_restore_with(cm_checkpoint *checkpoint, cm_module *module,
                                     const cm_checkpoint_options *given) {
    CM_TRY_OPTIONS(cm_checkpoint_options, options, given);
    CM_TRY(cm_check(checkpoint, &cm_checkpoint_class, "cm_checkpoint_restore"));
    cm_scope scope = cm_scope_begin();
    struct restoration job = {checkpoint};
    if (!check_parts(module, &options, "cm_checkpoint_restore") && restore(&job, module, &options))
        cm_explain("cannot restore '%s'", checkpoint->path ? checkpoint->path : "a checkpoint");
    free(job.values.items);
    return cm_scope_leave(scope);
}
