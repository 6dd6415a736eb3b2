/* Allocation and growable arrays. A failure is raised here, so callers only pass it on. */
#ifndef CM_BASE_MEMORY_H
#define CM_BASE_MEMORY_H

#include <cameo/base.h>

#define CM_COUNT(array) (sizeof(array) / sizeof *(array))
#define CM_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CM_MAX(a, b) ((a) > (b) ? (a) : (b))

/* For a >= 0 and b > 0. */
static inline int64_t cm_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}

static inline size_t cm_round_up(size_t size, size_t multiple) {
    return (size + multiple - 1) / multiple * multiple;
}

/* Zeroed, and left as it comes. Both are freed with free. */
void *cm_allocate(size_t count, size_t size);
void *cm_allocate_raw(size_t bytes);
char *cm_copy_string(const char *text);

/* How many allocations this thread has made. */
uint64_t cm_allocation_count(void);

/* A zeroed one is empty; free(vector.items) ends it. */
#define CM_VECTOR(type)         \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Appends, or returns false when memory has run out. */
#define cm_push(vector, ...)                                                      \
    (((vector)->count < (vector)->capacity ||                                     \
      cm_grow(&(vector)->items, &(vector)->capacity, sizeof *(vector)->items)) && \
     ((vector)->items[(vector)->count] = (__VA_ARGS__), ++(vector)->count))

bool cm_grow(void *items_address, size_t *capacity, size_t item_size);

/* Makes room for `wanted` items in a CM_VECTOR, or returns false when memory has run out. */
#define cm_make_room(vector, wanted)   \
    ((wanted) <= (vector)->capacity || \
     cm_grow_to(&(vector)->items, &(vector)->capacity, sizeof *(vector)->items, wanted))
bool cm_grow_to(void *items_address, size_t *capacity, size_t item_size, size_t wanted);

#endif
