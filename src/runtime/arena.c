/* Steps through time with a list of gaps, taking the tightest that fits. */
#include "runtime/arena.h"

#include "trace/provider.h"

#include <stdlib.h>

struct gap {
    size_t offset, bytes;
};

struct arena {
    struct gap *gaps; /* by offset, and never touching */
    size_t count, bytes;
};

static size_t room_for(const cm_lease *lease) {
    return cm_round_up(lease->bytes, CM_ARENA_ALIGNMENT);
}

static void remove_gap(struct arena *arena, struct gap *gap) {
    memmove(gap, gap + 1, (size_t)(arena->gaps + --arena->count - gap) * sizeof *gap);
}

static size_t take(struct arena *arena, size_t bytes) {
    struct gap *best = NULL, *end = arena->gaps + arena->count;
    for (struct gap *gap = arena->gaps; gap < end; gap++)
        if (gap->bytes >= bytes && (!best || gap->bytes < best->bytes)) best = gap;
    if (!best) {
        bool at_top = arena->count && end[-1].offset + end[-1].bytes == arena->bytes;
        size_t offset = at_top ? arena->gaps[--arena->count].offset : arena->bytes;
        arena->bytes = offset + bytes;
        return offset;
    }
    size_t offset = best->offset;
    best->offset += bytes;
    best->bytes -= bytes;
    if (!best->bytes) remove_gap(arena, best);
    return offset;
}

static void give_back(struct arena *arena, struct gap freed) {
    struct gap *at = arena->gaps;
    while (at < arena->gaps + arena->count && at->offset < freed.offset) at++;
    if (at < arena->gaps + arena->count && freed.offset + freed.bytes == at->offset) {
        freed.bytes += at->bytes;
        remove_gap(arena, at);
    }
    if (at > arena->gaps && at[-1].offset + at[-1].bytes == freed.offset) {
        at[-1].bytes += freed.bytes;
        return;
    }
    memmove(at + 1, at, (size_t)(arena->gaps + arena->count++ - at) * sizeof *at);
    *at = freed;
}

/* Ties go by address: the leases of one schedule are in one array, in the order they were made. */
static int compare(size_t a, size_t b, const cm_lease *first, const cm_lease *second) {
    return a != b ? (a < b ? -1 : 1) : first < second ? -1 : 1;
}

static int by_first(const void *a, const void *b) {
    const cm_lease *x = *(cm_lease *const *)a, *y = *(cm_lease *const *)b;
    return compare(x->first, y->first, x, y);
}

static size_t end_of(const cm_lease *lease) {
    return lease->last + CM_MIN(lease->rest, SIZE_MAX - lease->last);
}

static int by_end(const void *a, const void *b) {
    const cm_lease *x = *(cm_lease *const *)a, *y = *(cm_lease *const *)b;
    return compare(end_of(x), end_of(y), x, y);
}

cm_status cm_arena_place(cm_lease *leases[], size_t count, size_t *arena_bytes) {
    struct arena arena = {.gaps = cm_temporary(count + 1, sizeof(struct gap))};
    cm_lease **ending = cm_temporary(count, sizeof(cm_lease *));
    if (!arena.gaps || !ending) return CM_ERROR_MEMORY;
    memcpy(ending, leases, count * sizeof(cm_lease *));
    qsort(leases, count, sizeof(cm_lease *), by_first);
    qsort(ending, count, sizeof(cm_lease *), by_end);

    for (size_t i = 0; i < count; i++) {
        cm_lease *lease = leases[i], *before = lease->inherits;
        for (; end_of(*ending) < lease->first; ending++)
            if (!(*ending)->handed_on)
                give_back(&arena, (struct gap){(*ending)->offset, room_for(*ending)});
        if (before && before->first < lease->first && before->last == lease->first &&
            !before->handed_on) {
            before->handed_on = true;
            lease->offset = before->offset;
        } else {
            if (room_for(lease) > SIZE_MAX / 2 - arena.bytes) return cm_status_of(cm_fail_memory());
            lease->offset = take(&arena, room_for(lease));
        }
    }
    *arena_bytes = arena.bytes;
    return CM_OK;
}
