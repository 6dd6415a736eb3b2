/* Placing temporaries in one block of memory, by lifetime. */
#ifndef CM_RUNTIME_ARENA_H
#define CM_RUNTIME_ARENA_H

#include <cameo/error.h>

/* It is in use from step `first` to step `last`, both included. */
typedef struct cm_lease {
    size_t bytes, first, last;
    /* Another of the same size, which this may overwrite at `first` if that is the other's last. */
    struct cm_lease *inherits;
    size_t rest;   /* how many steps more pass before any other may have its place */
    size_t offset; /* the result */
    bool handed_on;
} cm_lease;

/* Sets each offset, to a multiple of CM_ARENA_ALIGNMENT, and the size of the arena. */
cm_status cm_arena_place(cm_lease *leases[], size_t count, size_t *arena_bytes);

#endif
