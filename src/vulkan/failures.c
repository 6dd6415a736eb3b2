#include "ops/index.h"
#include "vulkan/device.h"

#include <stdlib.h>

struct cm_vk_sites {
    cm_object object;
    size_t count;
    struct site {
        const cm_op *op;
        char *path;
    } items[];
};

struct cm_vk_report {
    uint64_t thread;
    cm_vk_sites *sites;
    cm_vk_buffer *copy;
    cm_vk_status status;
    struct cm_vk_report *next;
};

static void destroy_sites(void *object) {
    cm_vk_sites *sites = object;
    for (size_t i = 0; i < sites->count; i++) free(sites->items[i].path);
}

cm_vk_sites *cm_vk_sites_new(const cm_task tasks[], size_t count) {
    static const cm_class class = {"sites", destroy_sites};
    cm_vk_sites *sites = cm_allocate(1, sizeof *sites + count * sizeof *sites->items);
    if (!sites) return NULL;
    cm_object_start(&sites->object, &class);
    sites->count = count;
    for (size_t i = 0; i < count; i++) {
        if (!tasks[i].op->can_fail) continue;
        const char *path = tasks[i].path ? tasks[i].path : "";
        sites->items[i] = (struct site){tasks[i].op, cm_copy_string(path)};
        if (sites->items[i].path) continue;
        cm_release(sites);
        return NULL;
    }
    return sites;
}

/* Unlike a pthread_t, it is never that of an earlier thread. */
static uint64_t this_thread(void) {
    static _Thread_local uint64_t id;
    if (!id) id = cm_new_ids(1);
    return id;
}

static void free_report(struct cm_vk_report *report) {
    cm_release(report->sites);
    free(report);
}

cm_status cm_vk_request_report(cm_vk_recording *batch, cm_vk_buffer *status, cm_vk_sites *sites) {
    cm_vk_device *device = batch->device;
    struct cm_vk_report *report = cm_allocate(1, sizeof *report);
    if (!report) return CM_ERROR_MEMORY;
    *report = (struct cm_vk_report){this_thread(), cm_retain(sites)};
    if (cm_vk_check(cm_vk_buffer_new(device, CM_VK_ON_HOST, sizeof report->status, &report->copy),
                    "allocate memory")) {
        free_report(report);
        return cm_last_status();
    }
    /* For a copy that is withdrawn. */
    memset(report->copy->mapped, 0, sizeof report->status);
    if (cm_vk_record_copy(batch, cm_vk_status_range(report->copy), cm_vk_status_range(status))) {
        cm_vk_buffer_free(device, report->copy);
        free_report(report);
        return cm_last_status();
    }
    struct cm_vk_report **end = &device->failures.awaited;
    while (*end) end = &(*end)->next;
    *end = report;
    return CM_OK;
}

/* The link to a thread's failure, or the NULL at the end of the list. */
static struct cm_vk_report **failure_of(cm_vk_device *device, uint64_t thread) {
    struct cm_vk_report **link = &device->failures.failed;
    while (*link && (*link)->thread != thread) link = &(*link)->next;
    return link;
}

void cm_vk_failures_collect(cm_vk_device *device) {
    struct cm_vk_report *report;
    while ((report = device->failures.awaited) &&
           cm_vk_is_done(&device->queue, report->copy->last_use)) {
        device->failures.awaited = report->next;
        report->next = NULL;
        memcpy(&report->status, report->copy->mapped, sizeof report->status);
        cm_vk_buffer_free(device, report->copy);
        struct cm_vk_report **link = failure_of(device, report->thread);
        if (report->status.task && !*link)
            *link = report;
        else
            free_report(report);
    }
}

cm_status cm_vk_raise_failure(cm_vk_device *device) {
    struct cm_vk_report **link = failure_of(device, this_thread()), *report = *link;
    if (!report) return CM_OK;
    *link = report->next;
    const struct site *site = &report->sites->items[report->status.task - 1];
    size_t outer = cm_path_enter(site->path);
    cm_status status = cm_raise_index(site->op, report->status.index, report->status.size);
    cm_path_leave(outer);
    free_report(report);
    return status;
}
