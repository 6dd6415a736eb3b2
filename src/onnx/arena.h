/* The memory of one tree of messages, which all goes at once. */
#ifndef CM_ONNX_ARENA_H
#define CM_ONNX_ARENA_H

#include "tensor/tensor.h"

typedef struct cm_arena cm_arena;

/* An object in the current scope, or NULL on failure. */
cm_arena *cm_arena_new(void);

/* Aligned for any field, and not zeroed. NULL on failure. */
void *cm_arena_allocate(cm_arena *arena, size_t bytes);
char *cm_arena_format(cm_arena *arena, const char *format, ...) CM_PRINTF_(2, 3);

/* All that it has given out. */
size_t cm_arena_bytes(const cm_arena *arena);

/* Has the next large allocations lie side by side, up to so many bytes, where they can have huge
 * pages. They are then freed together. It does nothing for a few bytes, or a second time. */
cm_status cm_arena_reserve(cm_arena *arena, size_t bytes);

/* A large allocation has a storage to itself, which a tensor can share. NULL for the others. */
cm_storage *cm_arena_storage(const cm_arena *arena, const void *memory);

#endif
