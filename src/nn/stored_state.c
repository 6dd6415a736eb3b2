/* Variables in small storage as plain named tensors, and back. */
#include "base/map.h"
#include "nn/storage.h"
#include "trace/apply.h"

#include <stdio.h>

static const char block_suffix[] = ".block";

static size_t length_of(const cm_named list[]) {
    size_t count = 0;
    while (list[count].name) count++;
    return count;
}

/* NULL on failure. */
static const char *with_suffix(const char *name, const char *suffix) {
    size_t size = strlen(name) + strlen(suffix) + 1;
    char *joined = cm_temporary(size, 1);
    if (joined) snprintf(joined, size, "%s%s", name, suffix);
    return joined;
}

const cm_named *cm_split_stored(const cm_named list[]) {
    cm_named *split = cm_temporary(3 * length_of(list) + 1, sizeof *split), *next = split;
    for (; split && list->name; list++) {
        const cm_packing *packing = cm_packing_of(list->tensor);
        cm_tensor *const *parts = packing ? list->tensor->slot->store->parts : &list->tensor;
        *next++ = (cm_named){list->name, parts[0]};
        if (!packing || !packing->block) continue;
        *next++ = (cm_named){with_suffix(list->name, CM_SCALES_SUFFIX), parts[1]};
        *next++ = (cm_named){with_suffix(list->name, block_suffix),
                             cm_tensor_new(CM_I64, CM_SCALAR_SHAPE, &packing->block)};
    }
    return cm_scope_status() ? NULL : split;
}

static uint64_t hash_of(const char *name) {
    return cm_hash_bytes(0, name, strlen(name));
}

static cm_named *find(const cm_map *entries, const char *stem, const char *suffix) {
    const char *name = with_suffix(stem, suffix);
    cm_named *entry = name ? cm_map_get(entries, hash_of(name)) : NULL;
    return entry && entry->tensor && !strcmp(entry->name, name) ? entry : NULL;
}

/* Takes the tensors out of the entries that it uses up. */
static cm_status join(const cm_map *entries, cm_named *values) {
    if (!cm_is(values->tensor, &cm_tensor_class) || values->tensor->type.dtype != CM_I8)
        return CM_OK;
    cm_named *scales = find(entries, values->name, CM_SCALES_SUFFIX);
    cm_named *size = find(entries, values->name, block_suffix);
    if (!scales || !size) return cm_scope_status();
    const cm_shape *shape = &values->tensor->type.shape;
    double block = cm_item(size->tensor);
    int64_t length = cm_shape_product(shape, 1, shape->rank).size;
    if (!cm_scope_status() &&
        (size->tensor->type.dtype != CM_I64 || block < 1 || block > (double)CM_MAX(length, 1)))
        cm_fail(CM_ERROR_FORMAT, "%g is not a block size for rows of %lld", block,
                (long long)length);
    cm_packing packing = {cm_scope_status() ? 1 : (int64_t)block};
    cm_tensor *parts[] = {values->tensor, scales->tensor};
    if (cm_scope_status() || cm_status_of(cm_weight_from(&packing, parts)))
        return cm_explain("the Q8 tensor '%s'", values->name);
    values->tensor = cm_stored_variable(&packing, parts);
    scales->tensor = size->tensor = NULL;
    return cm_status_of(values->tensor);
}

const cm_named *cm_join_stored(const cm_named list[]) {
    size_t count = length_of(list), kept = 0;
    cm_named *joined = cm_temporary(count + 1, sizeof *joined);
    if (!joined) return NULL;
    cm_map entries = {0};
    for (size_t i = 0; i < count; i++) {
        joined[i] = list[i];
        cm_map_put(&entries, hash_of(list[i].name), &joined[i]);
    }
    cm_status status = cm_scope_status();
    for (size_t i = 0; !status && i < count; i++) status = join(&entries, &joined[i]);
    cm_map_free(&entries);
    for (size_t i = 0; i < count; i++)
        if (joined[i].tensor || !list[i].tensor) joined[kept++] = joined[i];
    joined[kept].name = NULL;
    return status ? NULL : joined;
}
