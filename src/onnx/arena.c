#include "onnx/arena.h"

#include "base/map.h"
#include "base/system.h"

#include <stdarg.h>
#include <stdio.h>

enum { CHUNK_BYTES = 1 << 16, LARGE_BYTES = 1 << 12, ALIGNMENT = 8 };

struct cm_arena {
    cm_object object;
    cm_map chunks, large; /* storages, by the address of their memory */
    char *next;
    size_t left, given;
    cm_storage *reserve;
    size_t reserve_used;
};

static void destroy_arena(void *object) {
    cm_arena *arena = object;
    cm_map_each(&arena->chunks, cm_release);
    cm_map_each(&arena->large, cm_release);
    cm_map_free(&arena->chunks);
    cm_map_free(&arena->large);
    cm_release(arena->reserve);
}

cm_arena *cm_arena_new(void) {
    static const cm_class class = {"arena", destroy_arena};
    return cm_object_new(&class, sizeof(cm_arena));
}

static void *add_storage(cm_map *storages, cm_storage *storage) {
    if (storage && cm_map_put(storages, (uintptr_t)storage->memory, storage))
        return storage->memory;
    cm_release(storage);
    return NULL;
}

cm_status cm_arena_reserve(cm_arena *arena, size_t bytes) {
    if (arena->reserve || bytes < 2 * CM_HUGE_PAGE) return CM_OK;
    return (arena->reserve = cm_storage_on_host(bytes)) ? CM_OK : CM_ERROR_MEMORY;
}

static cm_storage *new_large(cm_arena *arena, size_t bytes) {
    size_t start = cm_round_up(arena->reserve_used, 64),
           room = arena->reserve ? arena->reserve->bytes : 0;
    if (start > room || bytes > room - start) return cm_storage_on_host(bytes);
    arena->reserve_used = start + bytes;
    return cm_storage_within(arena->reserve, start, bytes);
}

void *cm_arena_allocate(cm_arena *arena, size_t bytes) {
    arena->given += bytes;
    if (bytes >= LARGE_BYTES) return add_storage(&arena->large, new_large(arena, bytes));
    bytes = cm_round_up(CM_MAX(bytes, 1), ALIGNMENT);
    if (bytes > arena->left) {
        char *chunk = add_storage(&arena->chunks, cm_storage_on_host(CHUNK_BYTES));
        if (!chunk) return NULL;
        arena->next = chunk;
        arena->left = CHUNK_BYTES;
    }
    arena->next += bytes;
    arena->left -= bytes;
    return arena->next - bytes;
}

size_t cm_arena_bytes(const cm_arena *arena) {
    return arena->given;
}

char *cm_arena_format(cm_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    size_t size = (size_t)CM_MAX(length, 0) + 1;
    char *text = cm_arena_allocate(arena, size);
    if (!text) return NULL;
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

cm_storage *cm_arena_storage(const cm_arena *arena, const void *memory) {
    return memory ? cm_map_get(&arena->large, (uintptr_t)memory) : NULL;
}
