#include "nn/module.h"

#include "autograd/recompute.h"
#include "trace/provider.h"
#include "trace/trace.h"
#include "trace/variable.h"

#include <cameo/autograd.h>

#include <stdio.h>
#include <stdlib.h>

struct cm_module {
    cm_object object;
    char *type;
    char *name; /* in its first parent, for paths in messages and graphs */
    cm_forward_function *forward;
    CM_VECTOR(cm_member_entry) members;
    cm_map by_name; /* from the hash of a name to the first member that has it */
    void *failure, *held;
    atomic_int training, recomputed;
    max_align_t settings[];
};

static void destroy_module(void *object) {
    cm_module *module = object;
    for (size_t i = 0; i < module->members.count; i++) {
        free(module->members.items[i].name);
        cm_release(module->members.items[i].handle);
    }
    free(module->members.items);
    cm_map_free(&module->by_name);
    free(module->type);
    free(module->name);
    cm_release(module->failure);
    cm_release(module->held);
}

static const cm_class module_class = {"module", destroy_module};

#define EACH_MEMBER(member, module)                               \
    for (const cm_member_entry *member = (module)->members.items; \
         (member) && (member) < (module)->members.items + (module)->members.count; (member)++)

static cm_status check_own(const cm_module *module, const char *function) {
    CM_TRY(cm_check(module, &module_class, function));
    return cm_pass(module->failure);
}

cm_status cm_check_module(const cm_module *module, const char *function) {
    CM_TRY(check_own(module, function));
    EACH_MEMBER(member, module) {
        if (member->role == CM_MEMBER_CHILD) CM_TRY(cm_check_module(member->handle, function));
    }
    return CM_OK;
}

/* ---- Building ---- */

cm_module *cm_module_new(const char *type, cm_forward_function *forward, const void *settings,
                         size_t settings_size) {
    if (!type || (settings_size && !settings))
        return cm_fail(CM_ERROR_ARGUMENT, "cm_module_new: the %s NULL",
                       type ? "settings are" : "type is");
    cm_module *module =
        cm_object_new(&module_class, sizeof *module + CM_MIN(settings_size, SIZE_MAX / 2));
    if (!module) return cm_failure();
    if (settings_size) memcpy(module->settings, settings, settings_size);
    module->forward = forward;
    module->training = true;
    module->type = cm_copy_string(type);
    return module->type ? module : cm_failure();
}

const void *cm_module_data(const cm_module *module) {
    return cm_check(module, &module_class, __func__) ? NULL : module->settings;
}

const char *cm_module_type(const cm_module *module) {
    return cm_check(module, &module_class, __func__) ? "" : module->type;
}

void cm_module_hold(cm_module *module, void *object) {
    if (cm_is(module, &module_class)) cm_replace(&module->held, object);
}

void *cm_module_held(const cm_module *module) {
    return cm_is(module, &module_class) ? module->held : NULL;
}

void cm_module_set_recomputed(cm_module *module, bool recomputed) {
    module->recomputed = recomputed;
}

static const cm_member_entry *find_own(const cm_module *module, const char *name, size_t length) {
    ptrdiff_t first = cm_map_get_index(&module->by_name, cm_hash_bytes(0, name, length));
    for (size_t i = (size_t)first; first >= 0 && i < module->members.count; i++) {
        const cm_member_entry *member = &module->members.items[i];
        if (!strncmp(member->name, name, length) && !member->name[length]) return member;
    }
    return NULL;
}

static bool contains(const cm_module *module, const cm_module *part) {
    EACH_MEMBER(member, module) {
        if (member->role == CM_MEMBER_CHILD && contains(member->handle, part)) return true;
    }
    return module == part;
}

static void *attach(cm_module *module, const char *name, cm_member_kind role, void *handle) {
    CM_REQUIRE(cm_pass(handle));
    if (!name || !*name)
        return cm_fail(CM_ERROR_ARGUMENT, "a member of a %s needs a name", module->type);
    if (find_own(module, name, strlen(name)))
        return cm_fail(CM_ERROR_ARGUMENT, "a %s already has a member named '%s'", module->type,
                       name);
    uint64_t hash = cm_hash_bytes(0, name, strlen(name));
    cm_member_entry member = {cm_copy_string(name), role, handle};
    if (!member.name || !cm_push(&module->members, member)) {
        free(member.name);
        return cm_failure();
    }
    cm_retain(handle);
    bool indexed = cm_map_get_index(&module->by_name, hash) >= 0 ||
                   cm_map_put_index(&module->by_name, hash, module->members.count - 1);
    return indexed ? cm_share(handle) : cm_failure();
}

static void *remember_failure(cm_module *module, void *result) {
    if (cm_status_of(result) && !module->failure) module->failure = cm_retain(result);
    return result;
}

static cm_module *add_child(cm_module *module, const char *name, cm_module *child) {
    CM_REQUIRE(check_own(child, "cm_add_child"));
    if (contains(child, module))
        return cm_fail(CM_ERROR_ARGUMENT, "cm_add_child: a %s cannot contain itself", module->type);
    child = attach(module, name, CM_MEMBER_CHILD, child);
    if (cm_status_of(child) || child->name) return child;
    child->name = cm_copy_string(name);
    return child->name ? child : cm_failure();
}

cm_module *cm_add_child(cm_module *module, const char *name, cm_module *child) {
    CM_REQUIRE(cm_check(module, &module_class, __func__));
    return remember_failure(module, add_child(module, name, child));
}

static cm_tensor *add_variable(cm_module *module, const char *name, cm_member_kind role,
                               cm_tensor *value, const char *function) {
    CM_REQUIRE(cm_check(module, &module_class, function));
    if (cm_check_tensor(value, function))
        value = cm_failure();
    else if (!value->slot)
        value = role == CM_MEMBER_PARAMETER ? cm_parameter(value) : cm_variable(value);
    return remember_failure(module, attach(module, name, role, value));
}

cm_tensor *cm_add_parameter(cm_module *module, const char *name, cm_tensor *value) {
    return add_variable(module, name, CM_MEMBER_PARAMETER, value, __func__);
}

cm_tensor *cm_add_buffer(cm_module *module, const char *name, cm_tensor *value) {
    return add_variable(module, name, CM_MEMBER_BUFFER, value, __func__);
}

/* ---- Running ---- */

cm_tensor *cm_forward_list(cm_module *module, cm_tensor *const inputs[]) {
    CM_REQUIRE(check_own(module, "cm_forward"));
    for (int i = 0; inputs && inputs[i]; i++) CM_REQUIRE(cm_pass(inputs[i]));
    if (!module->forward)
        return cm_fail(CM_ERROR_ARGUMENT, "cm_forward: a %s has no forward", module->type);
    cm_scope scope = cm_scope_begin();
    size_t outer = cm_path_enter(module->name);
    uint64_t block = cm_read_flag(module, &module->recomputed) ? cm_block_begin() : 0;
    bool was_adapting = cm_set_adapting(true);
    cm_tensor *result = module->forward(module, inputs ? inputs : (cm_tensor *const[]){NULL});
    if (!result) cm_fail(CM_ERROR_ARGUMENT, "the forward of a %s returned NULL", module->type);
    cm_set_adapting(was_adapting);
    if (block && !cm_scope_status()) result = cm_block_result(block, result);
    cm_path_leave(outer);
    return cm_scope_return(scope, result);
}

cm_tensor *cm_module_callback(void *module, cm_tensor *const inputs[]) {
    return cm_forward_list(module, inputs);
}

cm_status cm_set_training(cm_module *module, bool training) {
    CM_TRY(check_own(module, __func__));
    module->training = training;
    EACH_MEMBER(member, module) {
        if (member->role == CM_MEMBER_CHILD) CM_TRY(cm_set_training(member->handle, training));
    }
    return CM_OK;
}

bool cm_is_training(cm_module *module) {
    if (check_own(module, __func__) || (cm_tracing() && cm_tracing()->inference)) return false;
    return cm_read_flag(module, &module->training);
}

cm_module *cm_module_to(cm_module *module, cm_device *device) {
    CM_REQUIRE(check_own(module, __func__) || cm_check(device, &cm_device_class, __func__));
    cm_scope scope = cm_scope_begin();
    for (const cm_named *named = cm_variables(module); named->name; named++) {
        cm_tensor *gradient = named->tensor->slot->gradient;
        if (cm_variable_move(named->tensor, device) ||
            (gradient && cm_variable_move(gradient, device)))
            break;
    }
    return cm_scope_return(scope, module);
}

/* ---- Looking inside ---- */

/* A name may hold dots itself, as those in an imported file do. */
static const cm_member_entry *find(const cm_module *module, const char *path) {
    const cm_member_entry *whole = find_own(module, path, strlen(path));
    for (const char *dot = path; !whole && (dot = strchr(dot, '.')); dot++) {
        const cm_member_entry *step = find_own(module, path, (size_t)(dot - path));
        if (step && step->role == CM_MEMBER_CHILD) whole = find(step->handle, dot + 1);
    }
    return whole;
}

static void *look_up(cm_module *module, const char *path, bool child, const char *function) {
    CM_REQUIRE(check_own(module, function));
    const cm_member_entry *member = path ? find(module, path) : NULL;
    if (member && (member->role == CM_MEMBER_CHILD) == child) return cm_share(member->handle);
    return cm_fail(CM_ERROR_ARGUMENT, "%s: a %s has no %s '%s'", function, module->type,
                   child ? "child" : "parameter or buffer", path ? path : "");
}

cm_module *cm_child(cm_module *module, const char *path) {
    return look_up(module, path, true, __func__);
}

cm_tensor *cm_member(cm_module *module, const char *path) {
    return look_up(module, path, false, __func__);
}

cm_tensor *cm_optional_member(cm_module *module, const char *name) {
    const cm_member_entry *member = find(module, name);
    return member && member->role != CM_MEMBER_CHILD ? cm_share(member->handle) : NULL;
}

cm_module *cm_child_at(const cm_module *module, size_t index) {
    bool exists =
        index < module->members.count && module->members.items[index].role == CM_MEMBER_CHILD;
    return exists ? module->members.items[index].handle : NULL;
}

const cm_member_entry *cm_entry_at(const cm_module *module, size_t index) {
    return index < module->members.count ? &module->members.items[index] : NULL;
}

struct listing {
    bool with_buffers;
    cm_map seen;
    CM_VECTOR(cm_named) found;
};

static cm_status list_member(struct listing *listing, const cm_member_entry *member,
                             const char *prefix);

static cm_status list_module(struct listing *listing, const cm_module *module, const char *prefix) {
    CM_TRY(cm_pass(module->failure));
    for (cm_member_kind role = CM_MEMBER_PARAMETER; role < CM_MEMBER_KINDS; role++) {
        EACH_MEMBER(member, module) {
            if (member->role == role && (role != CM_MEMBER_BUFFER || listing->with_buffers))
                CM_TRY(list_member(listing, member, prefix));
        }
    }
    return CM_OK;
}

static cm_status list_member(struct listing *listing, const cm_member_entry *member,
                             const char *prefix) {
    size_t size = strlen(prefix) + strlen(member->name) + 2;
    char *path = cm_temporary(size, 1);
    if (!path) return CM_ERROR_MEMORY;
    snprintf(path, size, "%s%s%s", prefix, member->name,
             member->role == CM_MEMBER_CHILD ? "." : "");
    if (member->role == CM_MEMBER_CHILD) return list_module(listing, member->handle, path);
    cm_tensor *variable = member->handle;
    if (cm_map_get(&listing->seen, variable->id)) return CM_OK;
    bool added = cm_share(variable) == variable &&
                 cm_map_put(&listing->seen, variable->id, variable) &&
                 cm_push(&listing->found, (cm_named){path, variable});
    return added ? CM_OK : CM_ERROR_MEMORY;
}

static const cm_named *list(cm_module *module, bool with_buffers, const char *function) {
    static const cm_named none;
    struct listing listing = {with_buffers};
    cm_named *result = NULL;
    if (!check_own(module, function) && !list_module(&listing, module, ""))
        result = cm_temporary(listing.found.count + 1, sizeof *result);
    for (size_t i = 0; result && i < listing.found.count; i++) result[i] = listing.found.items[i];
    cm_map_free(&listing.seen);
    free(listing.found.items);
    return result ? result : &none;
}

const cm_named *cm_parameters(cm_module *module) {
    return list(module, false, __func__);
}

const cm_named *cm_variables(cm_module *module) {
    return list(module, true, __func__);
}

int64_t cm_parameter_count(cm_module *module) {
    cm_scope scope = cm_scope_begin();
    int64_t count = 0;
    for (const cm_named *named = list(module, false, __func__); named->name; named++)
        count += cm_element_count(named->tensor);
    cm_scope_leave(scope);
    return count;
}
