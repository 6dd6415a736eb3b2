#include "base/memory.h"

#include "base/budget.h"
#include "base/error.h"
#include "base/system.h"

#include <stdlib.h>
#include <string.h>

static _Thread_local uint64_t allocations;

static void *checked(void *memory) {
    allocations++;
    if (!memory) cm_fail_memory();
    return memory;
}

void *cm_allocate(size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes)) return checked(NULL);
    if (cm_budgets_are_used() && cm_budget_check(bytes)) return NULL;
    return checked(calloc(bytes ? bytes : 1, 1));
}

void *cm_allocate_raw(size_t bytes) {
    if (cm_budgets_are_used() && cm_budget_check(bytes)) return NULL;
    void *memory = malloc(bytes ? bytes : 1);
    if (memory && bytes > CM_HUGE_PAGE) cm_want_huge_pages(memory, bytes);
    return checked(memory);
}

char *cm_copy_string(const char *text) {
    return checked(strdup(text));
}

uint64_t cm_allocation_count(void) {
    return allocations;
}

bool cm_grow(void *items_address, size_t *capacity, size_t item_size) {
    size_t wanted = *capacity ? *capacity * 2 : 8;
    void *items;
    memcpy(&items, items_address, sizeof items);
    if (wanted > SIZE_MAX / item_size) return checked(NULL);
    if (cm_budget_check(wanted * item_size)) return false;
    items = checked(realloc(items, wanted * item_size));
    if (!items) return false;
    memcpy(items_address, &items, sizeof items);
    *capacity = wanted;
    return true;
}

bool cm_grow_to(void *items_address, size_t *capacity, size_t item_size, size_t wanted) {
    enum { LEAST_CAPACITY = 128 };
    /* cm_grow doubles this. */
    size_t half = CM_MAX(CM_MAX(wanted / 2 + 1, *capacity), (size_t)LEAST_CAPACITY);
    if (!cm_grow(items_address, &half, item_size)) return false;
    *capacity = half;
    return true;
}
