/* A hash table from nonzero 64-bit keys, such as ids, to pointers. A zeroed one is empty. */
#ifndef CM_BASE_MAP_H
#define CM_BASE_MAP_H

#include <cameo/base.h>

typedef struct cm_map {
    struct cm_map_entry *entries;
    size_t count, capacity;
} cm_map;

/* NULL if the key is absent. */
void *cm_map_get(const cm_map *map, uint64_t key);
/* Returns false when memory has run out. NULL removes the key, which cannot fail. */
bool cm_map_put(cm_map *map, uint64_t key, void *value);
void cm_map_each(const cm_map *map, void (*visit)(void *value));
void cm_map_free(cm_map *map);

/* The same table holding positions in an array. An absent key gives -1. */
ptrdiff_t cm_map_get_index(const cm_map *map, uint64_t key);
bool cm_map_put_index(cm_map *map, uint64_t key, size_t index);

/* Fold more into a hash, which is never zero and is the same in every run. */
uint64_t cm_hash(uint64_t hash, uint64_t value);
uint64_t cm_hash_bytes(uint64_t hash, const void *bytes, size_t size);

#endif
