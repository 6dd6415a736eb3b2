#include "base/map.h"

#include "base/memory.h"

#include <stdlib.h>

struct cm_map_entry {
    uint64_t key;
    union {
        void *pointer;
        size_t index;
    };
};

uint64_t cm_hash(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15u + 0x632be59bd9b4e019u;
    hash ^= hash >> 29;
    return hash ? hash : 1;
}

uint64_t cm_hash_bytes(uint64_t hash, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) hash = cm_hash(hash, ((const unsigned char *)bytes)[i]);
    return cm_hash(hash, size);
}

/* The key's entry, or the empty one where it would go. The table is never more than half full. */
static struct cm_map_entry *probe(const cm_map *map, uint64_t key) {
    size_t mask = map->capacity - 1, at = cm_hash(0, key) & mask;
    while (map->entries[at].key && map->entries[at].key != key) at = (at + 1) & mask;
    return &map->entries[at];
}

static const struct cm_map_entry *find(const cm_map *map, uint64_t key) {
    const struct cm_map_entry *entry = map->count ? probe(map, key) : NULL;
    return entry && entry->key ? entry : NULL;
}

static bool put(cm_map *map, struct cm_map_entry entry) {
    if (2 * map->count >= map->capacity) {
        cm_map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 32};
        grown.entries = cm_allocate(grown.capacity, sizeof *grown.entries);
        if (!grown.entries) return false;
        for (size_t i = 0; i < map->capacity; i++)
            if (map->entries[i].key) *probe(&grown, map->entries[i].key) = map->entries[i];
        free(map->entries);
        *map = grown;
    }
    struct cm_map_entry *place = probe(map, entry.key);
    map->count += !place->key;
    *place = entry;
    return true;
}

void *cm_map_get(const cm_map *map, uint64_t key) {
    const struct cm_map_entry *entry = find(map, key);
    return entry ? entry->pointer : NULL;
}

/* The entries behind it are placed again, since a probe would end at the gap. */
static void remove_key(cm_map *map, uint64_t key) {
    if (!find(map, key)) return;
    size_t at = (size_t)(probe(map, key) - map->entries);
    map->entries[at].key = 0;
    map->count--;
    while (map->entries[at = (at + 1) & (map->capacity - 1)].key) {
        struct cm_map_entry moved = map->entries[at];
        map->entries[at].key = 0;
        *probe(map, moved.key) = moved;
    }
}

bool cm_map_put(cm_map *map, uint64_t key, void *value) {
    if (value) return put(map, (struct cm_map_entry){.key = key, .pointer = value});
    remove_key(map, key);
    return true;
}

ptrdiff_t cm_map_get_index(const cm_map *map, uint64_t key) {
    const struct cm_map_entry *entry = find(map, key);
    return entry ? (ptrdiff_t)entry->index : -1;
}

bool cm_map_put_index(cm_map *map, uint64_t key, size_t index) {
    return put(map, (struct cm_map_entry){.key = key, .index = index});
}

void cm_map_each(const cm_map *map, void (*visit)(void *value)) {
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].key) visit(map->entries[i].pointer);
}

void cm_map_free(cm_map *map) {
    free(map->entries);
    *map = (cm_map){0};
}
