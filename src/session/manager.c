/* No session is opened, run or freed while a manager is locked. */
#include "session/manager.h"

#include "base/folder.h"
#include "base/options.h"
#include "session/session.h"

#include <stdlib.h>

struct member {
    char *name;
    cm_session *session;
    cm_service *service; /* may be NULL */
};

struct cm_manager {
    cm_object object;
    cm_arena *arena;
    cm_session_options defaults; /* it holds the registry */
    cm_mutex lock;
    CM_VECTOR(struct member) members;
};

static void destroy_manager(void *object) {
    cm_manager *manager = object;
    for (size_t i = 0; i < manager->members.count; i++) {
        free(manager->members.items[i].name);
        cm_release(manager->members.items[i].session);
        cm_release(manager->members.items[i].service);
    }
    free(manager->members.items);
    cm_release(manager->defaults.registry);
    cm_release(manager->arena);
    pthread_mutex_destroy(&manager->lock);
}

static const cm_class manager_class = {"manager", destroy_manager};

cm_manager *cm_manager_new_with(const cm_session_options *given) {
    CM_READ_OPTIONS(cm_session_options, defaults, given, cm_failure());
    CM_REQUIRE(cm_check_options(&defaults) || cm_pass(defaults.registry));
    if (defaults.optimized_path)
        return cm_fail(CM_ERROR_ARGUMENT, "a manager's models cannot share an `optimized_path`");
    cm_manager *manager = cm_object_new(&manager_class, sizeof *manager);
    if (!manager) return cm_failure();
    pthread_mutex_init(&manager->lock, NULL);
    manager->defaults = defaults;
    cm_retain(defaults.registry);
    manager->arena = cm_retain(cm_arena_new());
    CM_REQUIRE(!manager->arena || !cm_keep_options(manager->arena, &manager->defaults));
    return manager;
}

static cm_status check_name(cm_manager *manager, const char *name, const char *function) {
    CM_TRY(cm_check(manager, &manager_class, function));
    return name && *name ? CM_OK : cm_raise(CM_ERROR_ARGUMENT, "%s: the name is empty", function);
}

/* The manager is locked. */
static struct member *find(const cm_manager *manager, const char *name) {
    for (size_t i = 0; i < manager->members.count; i++)
        if (!strcmp(manager->members.items[i].name, name)) return &manager->members.items[i];
    return NULL;
}

static cm_status raise_taken(const char *name) {
    return cm_raise(CM_ERROR_ARGUMENT, "there is already a model '%s'", name);
}

cm_status cm_manager_put(cm_manager *manager, const char *name, cm_session *session,
                         cm_service *service, const char *function) {
    CM_TRY(check_name(manager, name, function));
    CM_TRY(cm_check_session(session, function));
    struct member member = {cm_copy_string(name), session, service};
    if (!member.name) return CM_ERROR_MEMORY;
    cm_lock(&manager->lock);
    bool is_taken = find(manager, name), added = !is_taken && cm_push(&manager->members, member);
    if (added) cm_retain(session);
    if (added) cm_retain(service);
    cm_unlock(&manager->lock);
    if (added) return CM_OK;
    free(member.name);
    return is_taken ? raise_taken(name) : CM_ERROR_MEMORY;
}

cm_status cm_manager_add(cm_manager *manager, const char *name, cm_session *session) {
    return cm_manager_put(manager, name, session, NULL, __func__);
}

cm_status cm_manager_prepare(cm_manager *manager, const char *name, cm_session_options *options,
                             const char *function) {
    CM_TRY(check_name(manager, name, function));
    cm_lock(&manager->lock);
    bool is_taken = find(manager, name);
    cm_unlock(&manager->lock);
    if (is_taken) return raise_taken(name);
    cm_apply_preset(options);
    cm_fill_options(options, &manager->defaults);
    if (!options->log_id) options->log_id = name;
    return CM_OK;
}

cm_status cm_manager_load_with(cm_manager *manager, const char *name, const char *path,
                               const cm_session_options *given) {
    CM_TRY_OPTIONS(cm_session_options, options, given);
    CM_TRY(cm_manager_prepare(manager, name, &options, "cm_manager_load"));
    cm_scope scope = cm_scope_begin();
    cm_manager_add(manager, name, cm_session_open_with(path, &options));
    return cm_scope_leave(scope);
}

/* References to the session and the service of that name, which `removes` takes from the manager.
 * Both are NULL, with the error raised, if there is none. */
static struct member take(cm_manager *manager, const char *name, bool removes) {
    cm_text known = {0};
    cm_lock(&manager->lock);
    struct member *member = find(manager, name), *members = manager->members.items;
    cm_session *session = member ? member->session : NULL;
    cm_service *service = member ? member->service : NULL;
    if (member && removes) {
        free(member->name);
        memmove(member, member + 1,
                (--manager->members.count - (size_t)(member - members)) * sizeof *member);
    } else {
        cm_retain(session);
        cm_retain(service);
    }
    for (size_t i = 0; !session && i < manager->members.count; i++)
        cm_append(&known, "%s'%s'", i ? ", " : "", members[i].name);
    cm_unlock(&manager->lock);
    if (!session)
        cm_fail(CM_ERROR_ARGUMENT, "there is no model '%s'; there are: %s", name,
                known.length ? known.chars : "none");
    return (struct member){NULL, session, service};
}

cm_session *cm_manager_find(cm_manager *manager, const char *name) {
    CM_REQUIRE(check_name(manager, name, __func__));
    struct member found = take(manager, name, false);
    cm_release(found.service);
    return found.session ? cm_own(found.session) : cm_failure();
}

cm_service *cm_manager_service(cm_manager *manager, const char *name, const char *function) {
    CM_REQUIRE(check_name(manager, name, function));
    struct member found = take(manager, name, false);
    CM_REQUIRE(!found.session);
    cm_release(found.session);
    return found.service ? cm_own(found.service) : NULL;
}

cm_status cm_manager_unload(cm_manager *manager, const char *name) {
    CM_TRY(check_name(manager, name, __func__));
    struct member found = take(manager, name, true);
    cm_release(found.service);
    cm_release(found.session);
    return found.session ? CM_OK : CM_ERROR_ARGUMENT;
}

/* ---- All at once ---- */

/* One that cannot be timed does not stop the others. */
static bool time_one(cm_managed *model, cm_service *service, const cm_benchmark_options *options) {
    cm_benchmark *kept = cm_temporary(1, sizeof *kept);
    if (!kept) return false;
    cm_scope scope = cm_scope_begin();
    const cm_benchmark *measured = service
                                       ? service->benchmark(service, options)
                                       : cm_session_benchmark_with(model->session, NULL, options);
    if (measured) *kept = *measured;
    if (cm_scope_end(scope)) return (model->problem = cm_format("%s", cm_last_error()));
    model->benchmark = kept;
    return true;
}

/* `options` is NULL to time nothing. */
static const cm_managed *const *list(cm_manager *manager, const cm_benchmark_options *options) {
    cm_lock(&manager->lock);
    size_t count = manager->members.count;
    cm_managed *models = cm_temporary(count, sizeof *models);
    const cm_managed **all = cm_temporary(count + 1, sizeof(cm_managed *));
    cm_service **services = cm_temporary(count, sizeof(cm_service *));
    bool fine = models && all && services;
    for (size_t i = 0; fine && i < count; i++) {
        const struct member *member = &manager->members.items[i];
        models[i] =
            (cm_managed){cm_format("%s", member->name), cm_share(member->session), .problem = ""};
        if (member->service) services[i] = cm_share(member->service);
        fine = models[i].name && !cm_status_of(models[i].session) && !cm_status_of(services[i]);
    }
    cm_unlock(&manager->lock);
    for (size_t i = 0; fine && i < count; i++) {
        all[i] = &models[i];
        fine = (!options || time_one(&models[i], services[i], options)) &&
               (models[i].memory = cm_session_memory(models[i].session));
    }
    return fine ? all : NULL;
}

const cm_managed *const *cm_manager_list(cm_manager *manager) {
    return cm_check(manager, &manager_class, __func__) ? NULL : list(manager, NULL);
}

const cm_managed *const *cm_manager_benchmark_with(cm_manager *manager,
                                                   const cm_benchmark_options *given) {
    CM_READ_OPTIONS(cm_benchmark_options, options, given, NULL);
    if (cm_check(manager, &manager_class, "cm_manager_benchmark") ||
        cm_complete_benchmark_options(&options))
        return NULL;
    return list(manager, &options);
}
