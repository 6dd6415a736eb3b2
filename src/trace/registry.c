/* The list of providers, and their order. No provider's code runs while a registry is locked. */
#include "trace/registry.h"

#include "base/library.h"
#include "base/system.h"

#include <stdlib.h>

enum { LONGEST_NAME = 32 };

struct cm_registry {
    cm_object object;
    cm_mutex lock;
    CM_VECTOR(struct member {
        cm_entry *entry;
        size_t place; /* in the order that the user gave, from 1; or 0 if that leaves it out */
    })
    members; /* the CPU first */
    bool is_ordered;
};

static void destroy_registry(void *object) {
    cm_registry *registry = object;
    for (size_t i = 0; i < registry->members.count; i++) {
        cm_entry_retire(registry->members.items[i].entry);
        cm_release(registry->members.items[i].entry);
    }
    free(registry->members.items);
    pthread_mutex_destroy(&registry->lock);
}

static const cm_class registry_class = {"registry", destroy_registry};

static cm_status add_builtins(cm_registry *registry) {
    for (size_t i = registry->members.count; cm_builtin_entry(i); i++)
        if (!cm_push(&registry->members, (struct member){cm_builtin_entry(i)}))
            return CM_ERROR_MEMORY;
    return CM_OK;
}

cm_registry *cm_registry_new(void) {
    cm_registry *registry = cm_object_new(&registry_class, sizeof *registry);
    if (!registry) return cm_failure();
    pthread_mutex_init(&registry->lock, NULL);
    return add_builtins(registry) ? cm_failure() : registry;
}

/* A plug-in that is starting may use it, while other threads wait for all of them. */
static cm_registry *default_registry(void) {
    static cm_registry registry = {CM_STATIC_OBJECT(&registry_class), CM_MUTEX_INIT};
    static cm_mutex lock = CM_MUTEX_INIT;
    static atomic_bool is_ready;
    static _Thread_local bool is_filling;
    if (is_ready || is_filling) return &registry;
    cm_lock(&lock);
    if (!is_ready && !add_builtins(&registry)) {
        is_filling = true;
        cm_find_plugins(&registry);
        is_filling = false;
        is_ready = true;
    }
    cm_unlock(&lock);
    return is_ready ? &registry : cm_failure();
}

cm_registry *cm_registry_resolve(cm_registry *registry, const char *function) {
    if (!registry) return default_registry();
    return cm_check(registry, &registry_class, function) ? cm_failure() : registry;
}

/* ---- Adding and removing ---- */

/* The registry is locked. */
static struct member *find(const cm_registry *registry, const char *name) {
    for (size_t i = 0; name && i < registry->members.count; i++) {
        const cm_provider *provider = registry->members.items[i].entry->provider;
        if (provider && !strcmp(provider->name, name)) return &registry->members.items[i];
    }
    return NULL;
}

cm_status cm_raise_no_provider(cm_entry *const entries[], const char *name) {
    if (!entries) return cm_last_status();
    cm_text known = {0}, failed = {0};
    for (; *entries; entries++) {
        const cm_entry *entry = *entries;
        if (entry->provider)
            cm_append(&known, "%s%s", known.length ? ", " : "", entry->provider->name);
        else
            cm_append(&failed, "; %s", entry->problem.chars);
    }
    return cm_raise(CM_ERROR_ARGUMENT, "there is no provider '%s'; there are: %s%s",
                    name ? name : "", known.chars, failed.chars);
}

static const char *flaw_of(const cm_provider *provider) {
    size_t length = strspn(provider->name, "abcdefghijklmnopqrstuvwxyz0123456789-_");
    if (!length || length > LONGEST_NAME || provider->name[length] ||
        !strcmp(provider->name, "gpu"))
        return "a name is 1 to 32 lower-case letters, digits, '-' and '_', and not 'gpu'";
    if (!provider->operators || !provider->run) return "it needs `operators` and `run`";
    if (!provider->allocate != !provider->free || !provider->allocate != !provider->copy)
        return "`allocate`, `free` and `copy` go together";
    if (!provider->compile != !provider->launch || !provider->compile != !provider->discard)
        return "`compile`, `launch` and `discard` go together";
    return NULL;
}

static cm_status insert(cm_registry *registry, cm_entry *entry) {
    CM_TRY(cm_status_of(entry));
    cm_lock(&registry->lock);
    bool is_taken = entry->provider && find(registry, entry->provider->name);
    bool added = !is_taken && cm_push(&registry->members, (struct member){entry});
    if (added) cm_retain(entry);
    cm_unlock(&registry->lock);
    if (!is_taken) return added ? CM_OK : CM_ERROR_MEMORY;
    return cm_raise(CM_ERROR_ARGUMENT, "there is already a provider '%s'", entry->provider->name);
}

cm_status cm_registry_add(cm_registry *registry, const cm_provider *provider) {
    CM_TRY(cm_status_of(registry = cm_registry_resolve(registry, __func__)));
    if (!provider || !provider->name)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: the provider or its name is NULL", __func__);
    if (provider->version < 1 || provider->version > CM_PROVIDER_VERSION)
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "the provider '%s' has a table of version %d, and Cameo %s knows 1 to %d",
                        provider->name, provider->version, cm_version(), CM_PROVIDER_VERSION);
    if (flaw_of(provider))
        return cm_raise(CM_ERROR_ARGUMENT, "cannot add the provider '%s': %s", provider->name,
                        flaw_of(provider));
    cm_scope scope = cm_scope_begin();
    insert(registry, cm_entry_new(provider, cm_starting_plugin()));
    return cm_scope_leave(scope);
}

void cm_registry_note_failure(cm_registry *registry, const char *library, const char *problem) {
    cm_entry *entry = cm_entry_new(NULL, library);
    if (cm_status_of(entry)) return;
    entry->is_detected = true;
    cm_append(&entry->problem, "%s", problem);
    insert(registry, entry);
}

/* Takes out the one of that name or, for NULL, the last. False if there is none but the CPU. */
static bool take_out(cm_registry *registry, const char *name) {
    cm_lock(&registry->lock);
    struct member *first = registry->members.items, *last = first + registry->members.count - 1;
    struct member *member = name ? find(registry, name) : last;
    cm_entry *entry = member && member != first ? member->entry : NULL;
    if (entry) {
        memmove(member, member + 1, (size_t)(last - member) * sizeof *member);
        registry->members.count--;
    }
    cm_unlock(&registry->lock);
    if (entry) cm_entry_retire(entry);
    cm_release(entry);
    return entry;
}

cm_status cm_registry_remove(cm_registry *registry, const char *name) {
    CM_TRY(cm_status_of(registry = cm_registry_resolve(registry, __func__)));
    if (name && take_out(registry, name)) return CM_OK;
    if (name && !strcmp(name, cm_cpu()->name))
        return cm_raise(CM_ERROR_ARGUMENT, "the provider 'cpu' cannot be removed");
    cm_scope scope = cm_scope_begin();
    cm_raise_no_provider(cm_registry_entries(registry, false), name);
    return cm_scope_leave(scope);
}

cm_status cm_registry_shutdown(cm_registry *registry) {
    CM_TRY(cm_status_of(registry = cm_registry_resolve(registry, __func__)));
    while (take_out(registry, NULL)) continue;
    return CM_OK;
}

/* ---- The order ---- */

/* Starting Vulkan only to find a software driver takes longer than many whole runs. Drivers that
 * the environment names may be anywhere. */
static bool may_have_gpu(void) {
    return cm_environment("VK_DRIVER_FILES") || cm_environment("VK_ICD_FILENAMES") ||
           cm_environment("VK_ADD_DRIVER_FILES") || cm_shows_gpu("/dev");
}

/* Lower comes first. What the user's order leaves out follows it, as it was added. */
static size_t rank_of(const struct member *member, bool is_ordered) {
    if (is_ordered) return member->place ? member->place : SIZE_MAX;
    if (member->entry == cm_builtin_entry(1) && !may_have_gpu())
        return CM_SPEED_DISCRETE_GPU - CM_SPEED_SLOW;
    if (!cm_entry_is_usable(member->entry)) return SIZE_MAX;
    return CM_SPEED_DISCRETE_GPU - CM_MIN(cm_entry_speed(member->entry), CM_SPEED_DISCRETE_GPU);
}

cm_entry **cm_registry_entries(cm_registry *registry, bool by_preference) {
    cm_lock(&registry->lock);
    size_t count = registry->members.count;
    bool is_ordered = registry->is_ordered;
    struct member *members = cm_temporary(count, sizeof *members);
    cm_entry **entries = cm_temporary(count + 1, sizeof(cm_entry *));
    bool fine = members && entries;
    for (size_t i = 0; fine && i < count; i++) {
        members[i] = registry->members.items[i];
        fine = !cm_status_of(cm_share(members[i].entry));
    }
    cm_unlock(&registry->lock);
    if (!fine) return NULL;
    for (size_t i = 0; by_preference && i < count; i++) {
        struct member next = {members[i].entry, rank_of(&members[i], is_ordered)};
        size_t at = i;
        for (; at && members[at - 1].place > next.place; at--) members[at] = members[at - 1];
        members[at] = next;
    }
    for (size_t i = 0; i < count; i++) entries[i] = members[i].entry;
    return entries;
}

const char *const *cm_registry_order(cm_registry *registry) {
    registry = cm_registry_resolve(registry, __func__);
    cm_entry **entries = cm_status_of(registry) ? NULL : cm_registry_entries(registry, true);
    size_t count = 0;
    while (entries && entries[count]) count++;
    const char **names = entries ? cm_temporary(count + 1, sizeof *names) : NULL;
    for (count = 0; names && *entries; entries++)
        if ((*entries)->provider) names[count++] = (*entries)->provider->name;
    return names;
}

cm_status cm_registry_set_order(cm_registry *registry, const char *const names[]) {
    CM_TRY(cm_status_of(registry = cm_registry_resolve(registry, __func__)));
    cm_lock(&registry->lock);
    size_t count = 0;
    while (names && find(registry, names[count])) count++;
    bool fine = !names || !names[count];
    if (fine) {
        registry->is_ordered = names;
        for (size_t i = 0; i < registry->members.count; i++) registry->members.items[i].place = 0;
        for (; count; count--) find(registry, names[count - 1])->place = count;
    }
    cm_unlock(&registry->lock);
    if (fine) return CM_OK;
    cm_scope scope = cm_scope_begin();
    cm_raise_no_provider(cm_registry_entries(registry, false), names[count]);
    return cm_scope_leave(scope);
}
