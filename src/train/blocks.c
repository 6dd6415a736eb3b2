/* Choosing the blocks to compute again: see autograd/recompute.h. */
#include "base/folder.h"
#include "base/pattern.h"
#include "nn/module.h"
#include "onnx/import/module.h"

#include <cameo/finetune.h>

/* The modules are gone through twice, so that a bad pattern changes nothing. */
struct choosing {
    const char *const *patterns;
    bool *used; /* for each pattern */
    bool applies;
};

/* A cm_block_namer: the length of the shortest start of the name that a pattern matches. */
static size_t block_of(void *context, const char *name, char separator) {
    const struct choosing *choosing = context;
    size_t shortest = 0;
    for (size_t i = 0; choosing->patterns[i]; i++) {
        size_t length = cm_matching_start(choosing->patterns[i], name, separator);
        choosing->used[i] |= length != 0;
        if (length && (!shortest || length < shortest)) shortest = length;
    }
    return shortest;
}

static cm_status choose_within(struct choosing *choosing, cm_module *module, const char *prefix) {
    if (cm_imported_model(module))
        return cm_imported_choose_blocks(module, prefix, block_of, choosing, choosing->applies);
    const cm_member_entry *entry;
    for (size_t i = 0; (entry = cm_entry_at(module, i)); i++) {
        if (entry->role != CM_MEMBER_CHILD) continue;
        const char *path = cm_format("%s%s", prefix, entry->name);
        const char *inner = cm_format("%s%s.", prefix, entry->name);
        if (!path || !inner) return CM_ERROR_MEMORY;
        /* A match that ends within the prefix is a block around this one. */
        bool is_block = block_of(choosing, path, '.') > strlen(prefix);
        if (choosing->applies) cm_module_set_recomputed(entry->handle, is_block);
        CM_TRY(choose_within(choosing, entry->handle, inner));
    }
    return CM_OK;
}

static cm_status choose(cm_module *module, const char *const patterns[]) {
    size_t count = 0;
    while (patterns[count]) count++;
    struct choosing choosing = {patterns, cm_temporary(count, sizeof(bool))};
    if (!choosing.used) return CM_ERROR_MEMORY;
    CM_TRY(choose_within(&choosing, module, ""));
    for (size_t i = 0; i < count; i++)
        if (!choosing.used[i])
            return cm_raise(CM_ERROR_ARGUMENT, "cm_recompute: no block matches '%s'", patterns[i]);
    choosing.applies = true;
    return choose_within(&choosing, module, "");
}

cm_status cm_recompute(cm_module *module, const char *const patterns[]) {
    CM_TRY(cm_check_module(module, __func__));
    cm_scope scope = cm_scope_begin();
    choose(module, patterns ? patterns : (const char *const[]){NULL});
    return cm_scope_leave(scope);
}
