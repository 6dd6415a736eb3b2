#include "runtime/profile.h"

#include "base/system.h"
#include "runtime/run.h"

#include <stdlib.h>

enum { MOST_EVENTS = 200000 };

static void destroy_profile(void *object) {
    cm_profile *profile = object;
    for (size_t i = 0; i < profile->entries.count; i++)
        free((char *)profile->entries.items[i].node);
    free(profile->entries.items);
    free(profile->events.items);
    cm_map_free(&profile->places);
    pthread_mutex_destroy(&profile->lock);
}

static const cm_class profile_class = {"profile", destroy_profile};

cm_status cm_check_profile(const cm_profile *profile, const char *function) {
    return cm_check(profile, &profile_class, function);
}

cm_profile *cm_profile_new(void) {
    cm_profile *profile = cm_object_new(&profile_class, sizeof *profile);
    if (!profile) return cm_failure();
    pthread_mutex_init(&profile->lock, NULL);
    profile->start = cm_seconds();
    return profile;
}

cm_tensor *cm_profile_call(cm_profile *profile, cm_function *function, cm_tensor *const inputs[]) {
    CM_REQUIRE(cm_check_profile(profile, __func__));
    cm_run run = {.profile = profile};
    const cm_run *outer = cm_run_switch(&run);
    cm_tensor *result = cm_call(function, inputs);
    cm_run_switch(outer);
    return result;
}

const char *cm_op_label(const cm_op *op, const cm_request *request) {
    const char *name = request ? cm_request_operator(request) : NULL;
    return name ? name : op->name;
}

static bool add_entry(cm_profile *profile, const cm_profiled *what) {
    cm_type type;
    cm_type_of(what->output, &type);
    cm_text output = cm_type_text(&type);
    const char *texts[] = {what->node, what->op, what->device, output.chars};
    size_t size = 0;
    for (size_t i = 0; i < CM_COUNT(texts); i++) size += strlen(texts[i]) + 1;
    char *copies = cm_allocate_raw(size), *end = copies;
    for (size_t i = 0; copies && i < CM_COUNT(texts); i++) {
        size = strlen(texts[i]) + 1;
        texts[i] = memcpy(end, texts[i], size);
        end += size;
    }
    if (copies &&
        cm_push(&profile->entries, (cm_profile_entry){copies, texts[1], texts[2], texts[3]}))
        return cm_map_put_index(&profile->places, what->key, profile->entries.count - 1);
    free(copies);
    return false;
}

static int thread_number(void) {
    static atomic_int threads;
    static _Thread_local int number;
    if (!number) number = ++threads;
    return number;
}

cm_status cm_profile_add(cm_profile *profile, const cm_profiled *what, cm_interval time) {
    time.start -= profile->start;
    cm_lock(&profile->lock);
    bool fine = cm_map_get_index(&profile->places, what->key) >= 0 || add_entry(profile, what);
    if (fine) {
        size_t place = (size_t)cm_map_get_index(&profile->places, what->key);
        profile->entries.items[place].calls++;
        profile->entries.items[place].total_ms += time.duration * 1e3;
        fine = profile->events.count == MOST_EVENTS ||
               cm_push(&profile->events, (cm_profile_event){place, thread_number(), time});
    }
    cm_unlock(&profile->lock);
    return fine ? CM_OK : CM_ERROR_MEMORY;
}

static int slowest_first(const void *a, const void *b) {
    const cm_profile_entry *x = *(cm_profile_entry *const *)a, *y = *(cm_profile_entry *const *)b;
    return x->total_ms > y->total_ms || (x->total_ms == y->total_ms && x < y) ? -1 : 1;
}

const cm_profile_entry *const *cm_profile_entries(cm_profile *profile) {
    if (cm_check_profile(profile, __func__) || cm_status_of(cm_share(profile))) return NULL;
    cm_lock(&profile->lock);
    size_t count = profile->entries.count;
    cm_profile_entry *copies = cm_temporary(count, sizeof *copies);
    const cm_profile_entry **list = copies ? cm_temporary(count + 1, sizeof(void *)) : NULL;
    for (size_t i = 0; list && i < count; i++) {
        copies[i] = profile->entries.items[i];
        list[i] = &copies[i];
    }
    cm_unlock(&profile->lock);
    if (list) qsort(list, count, sizeof(void *), slowest_first);
    return list;
}
