#include "onnx/save.h"

#include "base/folder.h"
#include "onnx/external.h"
#include "onnx/wire.h"

#include <inttypes.h>

enum { HASH_DIGITS = 16 };

cm_status cm_draft_model(cm_model_proto *model, cm_arena *arena, const char *path, bool external,
                         cm_model_draft *draft) {
    *draft = (cm_model_draft){cm_writer_open(path), NULL};
    if (!draft->model) return cm_last_status();
    uint64_t hash =
        external || !cm_message_fits(&model->base) ? cm_hash_external_data(model->graph) : 0;
    if (hash) {
        const char *data_path = cm_arena_format(arena, "%s.%0*" PRIx64 ".data",
                                                cm_writer_target(draft->model), HASH_DIGITS, hash);
        draft->data = data_path ? cm_writer_open(data_path) : NULL;
        if (!draft->data) return cm_last_status();
        cm_writer_imitate(draft->data, draft->model);
        CM_TRY(cm_write_external_data(model->graph, arena, draft->data, cm_base_name(data_path)));
        CM_TRY(cm_writer_sync(draft->data));
    }
    CM_TRY(cm_stream_message(draft->model, &model->base));
    return cm_writer_sync(draft->model);
}

/* ---- Committing ----
 * A data file that may lose its model first gets an empty mark, NAME.loose, so that the next save
 * can finish the tidying if this one is killed. An unmarked one may belong to a model that the user
 * has renamed, and is left alone. */

#define MARK ".loose"

struct place {
    const char *path, *folder, *name; /* the model's */
};

/* Whether `name` is the model's, then a hash, then `ending`. */
static bool belongs(const struct place *place, const char *name, const char *ending) {
    size_t length = strlen(place->name);
    if (strncmp(name, place->name, length) != 0 || name[length] != '.') return false;
    const char *hash = name + length + 1;
    return strspn(hash, "0123456789abcdef") == HASH_DIGITS && !strcmp(hash + HASH_DIGITS, ending);
}

/* Whether the model that is there now names the data file; `otherwise` if it cannot be read. */
static bool is_in_use(const struct place *place, const char *data_name, bool otherwise) {
    if (!cm_exists(place->path)) return false;
    cm_scope scope = cm_scope_begin();
    cm_bytes model;
    bool found = cm_read_file(place->path, &model)
                     ? otherwise
                     : memmem(model.data, model.size, data_name, strlen(data_name)) != NULL;
    cm_scope_end(scope);
    return found;
}

static cm_status mark(const struct place *place, const char *data_name) {
    const char *path = cm_format("%s%s" MARK, place->folder, data_name);
    if (path) cm_try_create(path);
    return path ? CM_OK : CM_ERROR_MEMORY;
}

static cm_status switch_over(const struct place *place, const cm_model_draft *draft) {
    const char *const *names = cm_list_folder(place->folder);
    if (!names) return CM_ERROR_MEMORY;
    for (; *names; names++) {
        cm_remove_if_abandoned(place->folder, *names);
        if (belongs(place, *names, ".data") && is_in_use(place, *names, false))
            CM_TRY(mark(place, *names));
    }
    if (draft->data) {
        const char *data_path = cm_writer_target(draft->data);
        if (!cm_exists(data_path)) CM_TRY(mark(place, cm_base_name(data_path)));
        CM_TRY(cm_writer_commit(draft->data));
        cm_sync_folder(place->folder);
    }
    return cm_writer_commit(draft->model);
}

/* `used` is the name of the model's data file, "" if it has none, or NULL if that is not known. */
static void remove_marked(const struct place *place, const char *used) {
    for (const char *const *names = cm_list_folder(place->folder); names && *names; names++) {
        char *path =
            belongs(place, *names, ".data" MARK) ? cm_format("%s%s", place->folder, *names) : NULL;
        const char *data_path =
            path ? cm_format("%.*s", (int)(strlen(path) - strlen(MARK)), path) : NULL;
        if (!data_path) continue;
        const char *data_name = cm_base_name(data_path);
        if (used ? strcmp(data_name, used) != 0 : !is_in_use(place, data_name, true)) {
            cm_sync_folder(place->folder);
            cm_try_remove(data_path);
        }
        cm_try_remove(path);
    }
}

cm_status cm_commit_model(const cm_model_draft *draft) {
    cm_scope scope = cm_scope_begin();
    const char *path = cm_writer_target(draft->model);
    struct place place = {path, cm_folder_of(path), cm_base_name(path)};
    if (place.folder) cm_lock_folder(place.folder);
    if (!cm_scope_status()) {
        const char *used = draft->data ? cm_base_name(cm_writer_target(draft->data)) : "";
        if (switch_over(&place, draft)) used = NULL;
        /* Tidying cannot change the outcome. */
        cm_scope tidying = cm_scope_begin();
        remove_marked(&place, used);
        cm_scope_end(tidying);
    }
    return cm_scope_leave(scope);
}
