#include "onnx/names.h"

#include <stdlib.h>
#include <string.h>

/* Leaves `*key` at the name's key, or at the first free one. */
static ptrdiff_t probe(const cm_names *names, const char *name, uint64_t *key) {
    for (*key = cm_hash_bytes(0, name, strlen(name));; *key = CM_MAX(*key + 1, 1)) {
        ptrdiff_t place = cm_map_get_index(&names->places, *key);
        if (place < 0 || !strcmp(names->list.items[place].name, name)) return place;
    }
}

ptrdiff_t cm_names_find(const cm_names *names, const char *name) {
    uint64_t key;
    return probe(names, name, &key);
}

int64_t cm_names_number(const cm_names *names, const char *name, int64_t otherwise) {
    ptrdiff_t place = cm_names_find(names, name);
    return place < 0 ? otherwise : names->list.items[place].value;
}

cm_tally *cm_names_enter(cm_names *names, const char *name) {
    uint64_t key;
    ptrdiff_t place = probe(names, name, &key);
    if (place >= 0) return &names->list.items[place];
    size_t last = names->list.count;
    if (!cm_push(&names->list, (cm_tally){name, 0})) return NULL;
    return cm_map_put_index(&names->places, key, last) ? &names->list.items[last] : NULL;
}

void cm_names_free(cm_names *names) {
    free(names->list.items);
    cm_map_free(&names->places);
    *names = (cm_names){0};
}
