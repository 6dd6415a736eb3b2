/* A profile as a table, and as Chrome trace JSON. */
#include "base/c_locale.h"
#include "base/file.h"
#include "base/text.h"
#include "io/json.h"
#include "runtime/profile.h"

#include <errno.h>
#include <inttypes.h>

/* It lasts as long as the current scope. NULL on failure. */
static const char *printable(const char *name) {
    size_t size = cm_make_printable(NULL, 0, name) + 1;
    char *text = cm_temporary(size, 1);
    if (text) cm_make_printable(text, size, name);
    return text;
}

static cm_status print_table(const cm_profile_entry *const entries[], FILE *stream) {
    double total_ms = 0;
    int op_width = (int)strlen("op"), device_width = (int)strlen("device");
    int output_width = (int)strlen("output");
    for (const cm_profile_entry *const *entry = entries; *entry; entry++) {
        total_ms += (*entry)->total_ms;
        op_width = CM_MAX(op_width, (int)strlen((*entry)->op));
        device_width = CM_MAX(device_width, (int)strlen((*entry)->device));
        output_width = CM_MAX(output_width, (int)strlen((*entry)->output));
    }
    bool fine = fprintf(stream, "%6s %11s %10s %7s  %-*s  %-*s  %-*s  %s\n", "%", "total_ms",
                        "mean_ms", "calls", op_width, "op", device_width, "device", output_width,
                        "output", "node") >= 0;
    for (; fine && *entries; entries++) {
        const cm_profile_entry *entry = *entries;
        const char *node = printable(entry->node), *op = printable(entry->op);
        if (!node || !op) return CM_ERROR_MEMORY;
        fine = fprintf(stream, "%6.1f %11.3f %10.4f %7" PRId64 "  %-*s  %-*s  %-*s  %s\n",
                       total_ms > 0 ? 100 * entry->total_ms / total_ms : 0, entry->total_ms,
                       entry->total_ms / (double)entry->calls, entry->calls, op_width, op,
                       device_width, entry->device, output_width, entry->output,
                       *node ? node : "-") >= 0;
    }
    return fine ? CM_OK : cm_raise(CM_ERROR_FILE, "cannot print the profile: %s", strerror(errno));
}

cm_status cm_print_profile(FILE *stream, cm_profile *profile) {
    CM_TRY(cm_check_profile(profile, __func__));
    if (!stream) return cm_raise(CM_ERROR_ARGUMENT, "%s: the stream is NULL", __func__);
    cm_scope scope = cm_scope_begin();
    const cm_profile_entry *const *entries = cm_profile_entries(profile);
    if (entries) print_table(entries, stream);
    return cm_scope_leave(scope);
}

static int write_piece(const char *text, size_t size, void *writer) {
    cm_write(writer, text, size);
    return 0;
}

/* A complete event, less its time. NULL on failure. */
static json_t *event_of(const cm_profile_entry *entry) {
    const char *node = printable(entry->node), *op = printable(entry->op);
    if (!node || !op) return NULL;
    return cm_json_own(json_pack("{ss ss ss si s{ss ss ss}}", "name", *node ? node : op, "cat",
                                 entry->device, "ph", "X", "pid", 1, "args", "op", op, "device",
                                 entry->device, "output", entry->output));
}

/* The profile is locked. Events are written one by one, since all would take much memory. */
static cm_status write_events(const cm_profile *profile, cm_writer *writer) {
    json_t **events = cm_temporary(profile->entries.count, sizeof(json_t *));
    for (size_t i = 0; events && i < profile->entries.count; i++)
        if (!(events[i] = event_of(&profile->entries.items[i]))) return CM_ERROR_MEMORY;
    if (!events) return CM_ERROR_MEMORY;
    static const char head[] = "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n", tail[] = "\n]}\n";
    cm_write(writer, head, strlen(head));
    for (size_t i = 0; i < profile->events.count; i++) {
        const cm_profile_event *call = &profile->events.items[i];
        json_t *event = events[call->entry];
        if (i) cm_write(writer, ",\n", 2);
        if (json_object_set_new(event, "tid", json_integer(call->thread)) ||
            json_object_set_new(event, "ts", json_real(call->time.start * 1e6)) ||
            json_object_set_new(event, "dur", json_real(call->time.duration * 1e6)) ||
            json_dump_callback(event, write_piece, writer, JSON_COMPACT | JSON_REAL_PRECISION(13)))
            return cm_status_of(cm_fail_memory());
    }
    cm_write(writer, tail, strlen(tail));
    return CM_OK;
}

cm_status cm_profile_save(cm_profile *profile, const char *path) {
    CM_TRY(cm_check_profile(profile, __func__));
    cm_scope scope = cm_scope_begin();
    cm_writer *writer = cm_writer_open(path);
    cm_lock(&profile->lock);
    locale_t before = cm_enter_c_locale();
    bool written = writer && before && !write_events(profile, writer);
    cm_leave_c_locale(before);
    cm_unlock(&profile->lock);
    if (written) cm_writer_commit(writer);
    return cm_scope_leave(scope);
}
