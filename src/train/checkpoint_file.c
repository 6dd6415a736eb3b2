/* A checkpoint as a safetensors file with a version and a checksum. */
#include "base/file.h"
#include "base/folder.h"
#include "io/safetensors.h"
#include "tensor/tensor.h"
#include "trace/trace.h"
#include "train/checkpoint.h"

#include <stdlib.h>
#include <zlib.h>

enum { VERSION = 1 };

static const char version_key[] = "cameo.checkpoint", checksum_key[] = "cameo.checksum";

/* ---- The checksum is of the contents, not of their layout, so other tools may rewrite a file ----
 */

static void add_bytes(uLong *sum, const void *bytes, size_t size) {
    if (size) *sum = crc32_z(*sum, bytes, size);
}

static void add_text(uLong *sum, const char *text) {
    add_bytes(sum, text, strlen(text) + 1);
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static cm_status add_metadata(uLong *sum, json_t *metadata) {
    const char **keys = cm_temporary(json_object_size(metadata), sizeof *keys);
    if (!keys) return CM_ERROR_MEMORY;
    size_t count = 0;
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at))
        if (strcmp(json_object_iter_key(at), checksum_key) != 0)
            keys[count++] = json_object_iter_key(at);
    qsort(keys, count, sizeof *keys, by_text);
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_object_get(metadata, keys[i]);
        add_text(sum, keys[i]);
        if (json_is_string(value))
            add_bytes(sum, json_string_value(value), json_string_length(value) + 1);
    }
    return CM_OK;
}

static cm_status add_tensor(uLong *sum, const cm_named *named) {
    const cm_type *type = &named->tensor->type;
    add_text(sum, named->name);
    add_text(sum, cm_dtype_name(type->dtype));
    add_bytes(sum, &(int64_t){type->shape.rank}, sizeof(int64_t));
    for (int axis = 0; axis < type->shape.rank; axis++)
        add_bytes(sum, &type->shape.dims[axis].size, sizeof(int64_t));
    const void *elements = cm_data(named->tensor);
    if (elements)
        add_bytes(sum, elements,
                  (size_t)cm_element_count(named->tensor) * cm_dtype_size(type->dtype));
    return cm_scope_status();
}

/* NULL on failure. */
static const char *checksum_of(cm_checkpoint *checkpoint) {
    uLong sum = 0;
    cm_checkpoint_sort(checkpoint);
    cm_status status = add_metadata(&sum, checkpoint->metadata);
    for (size_t i = 0; !status && i < checkpoint->tensors.count; i++)
        status = add_tensor(&sum, &checkpoint->tensors.items[i]);
    return status ? NULL : cm_format("crc32:%08lx", sum);
}

/* ---- Saving ---- */

/* A save that was killed leaves a draft as large as a checkpoint. */
static void remove_drafts(const char *folder) {
    for (const char *const *name = cm_list_folder(folder); name && *name; name++)
        cm_remove_if_abandoned(folder, *name);
}

static cm_status save(cm_checkpoint *checkpoint, const char *path) {
    if (!path) return cm_raise(CM_ERROR_ARGUMENT, "cm_checkpoint_save: the path is NULL");
    const char *version = cm_format("%d", VERSION), *folder = cm_folder_of(path);
    cm_named *list = cm_temporary(checkpoint->tensors.count + 1, sizeof *list);
    if (!version || !folder || !list) return CM_ERROR_MEMORY;
    CM_TRY(cm_checkpoint_set_note(checkpoint, "format", "pt"));
    CM_TRY(cm_checkpoint_set_note(checkpoint, version_key, version));
    const char *checksum = checksum_of(checkpoint);
    CM_TRY(checksum ? cm_checkpoint_set_note(checkpoint, checksum_key, checksum)
                    : cm_last_status());
    for (size_t i = 0; i < checkpoint->tensors.count; i++) list[i] = checkpoint->tensors.items[i];
    remove_drafts(folder);
    CM_TRY(cm_write_annotated(path, list, CM_NO_DTYPE, checkpoint->metadata));
    cm_sync_folder(folder);
    return CM_OK;
}

cm_status cm_checkpoint_save(cm_checkpoint *checkpoint, const char *path) {
    CM_TRY(cm_check(checkpoint, &cm_checkpoint_class, __func__));
    cm_scope scope = cm_scope_begin();
    save(checkpoint, path);
    return cm_scope_leave(scope);
}

/* ---- Opening ---- */

static cm_status check_version(const cm_checkpoint *checkpoint, const char *path) {
    const char *text = cm_checkpoint_note(checkpoint, version_key);
    if (!*text && !*cm_checkpoint_note(checkpoint, checksum_key))
        return cm_raise(CM_ERROR_FORMAT,
                        "'%s' is not a checkpoint: it is a plain safetensors file, such as "
                        "cm_load_state reads",
                        path);
    char *end;
    long version = strtol(text, &end, 10);
    if (*end || version < 1)
        return cm_raise(CM_ERROR_FORMAT, "'%s' is damaged: it states no version", path);
    if (version <= VERSION) return CM_OK;
    return cm_raise(CM_ERROR_UNSUPPORTED,
                    "'%s' is a checkpoint of version %ld, and Cameo %s reads only up to version %d",
                    path, version, cm_version(), VERSION);
}

/* A later version may hold what this one cannot read, so its number is the better message. */
static cm_status read_tensors(cm_checkpoint *checkpoint, const char *path) {
    cm_scope scope = cm_scope_begin();
    const cm_named *list;
    if (!cm_read_annotated(path, &list, checkpoint->metadata))
        while (list->name && !cm_checkpoint_add(checkpoint, "", list->name, list->tensor)) list++;
    if (cm_scope_status() != CM_ERROR_UNSUPPORTED ||
        strtol(cm_checkpoint_note(checkpoint, version_key), NULL, 10) <= VERSION)
        return cm_scope_leave(scope);
    cm_scope_end(scope);
    return CM_OK;
}

static cm_checkpoint *open_file(const char *path) {
    if (cm_tracing()) return cm_fail(CM_ERROR_TRACE, "cm_checkpoint_open: call it outside a trace");
    cm_checkpoint *checkpoint = cm_checkpoint_empty();
    CM_REQUIRE(cm_status_of(checkpoint) || read_tensors(checkpoint, path) ||
               check_version(checkpoint, path));
    const char *checksum = checksum_of(checkpoint);
    checkpoint->path = cm_copy_string(path);
    CM_REQUIRE(!checksum || !checkpoint->path);
    if (!strcmp(checksum, cm_checkpoint_note(checkpoint, checksum_key))) return checkpoint;
    return cm_fail(CM_ERROR_FORMAT, "'%s' is damaged: its contents do not match its checksum",
                   path);
}

cm_checkpoint *cm_checkpoint_open(const char *path) {
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, open_file(path));
}
