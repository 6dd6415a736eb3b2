#include "faults/shortage.h"

#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { FRAMES = 9, MOST_PLACES = 1 << 18 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_on;
static shortage present;
static bool has_failed, counts;
static uint64_t count, tried[MOST_PLACES];

/* Adds it to the table. */
static bool is_new(uint64_t place) {
    size_t at = place % MOST_PLACES;
    while (tried[at] && tried[at] != place) at = (at + 1) % MOST_PLACES;
    bool is_absent = !tried[at];
    tried[at] = place;
    return is_absent;
}

static uint64_t place_in_code(void) {
    void *frames[FRAMES];
    uint64_t place = 0;
    for (int i = backtrace(frames, FRAMES); i--;) place = place * 1000003 + (uintptr_t)frames[i];
    return place;
}

extern const char program_start[] __asm__("__executable_start"), program_end[] __asm__("etext");

static bool fails(const char *caller) {
    /* A sanitizer allocates as it starts a thread, and aborts if it cannot. */
    static _Thread_local bool has_started;
    bool is_own = caller >= program_start && caller < program_end;
    has_started |= is_own;
    if (!is_own && !(present.is_universal && has_started)) return false;
    pthread_mutex_lock(&lock);
    bool strikes = has_failed ? present.lasts : is_new(counts ? ++count : place_in_code());
    if (strikes) has_failed = true;
    pthread_mutex_unlock(&lock);
    if (strikes) errno = ENOMEM;
    return strikes;
}

void begin_shortage(shortage kind) {
    place_in_code(); /* its first call allocates */
    present = kind;
    counts = getenv("EVERY_ALLOCATION");
    has_failed = false;
    count = 0;
    is_on = true;
}

bool end_shortage(void) {
    is_on = false;
    return has_failed;
}

/* Each stands in front of the sanitizer's function if there is one, or else of the C library's. A
 * sanitizer calls them before it is ready to check anything. */
#define REPLACE(type, name, parameters, arguments, in_libc)                                  \
    type sanitizers_##name parameters __asm__("__interceptor_" #name) __attribute__((weak)); \
    type systems_##name parameters __asm__(in_libc);                                         \
    __attribute__((visibility("default"), no_sanitize("address", "thread")))                 \
    type name parameters {                                                                   \
        if (is_on && fails(__builtin_return_address(0))) return NULL;                        \
        return sanitizers_##name ? sanitizers_##name arguments : systems_##name arguments;   \
    }
REPLACE(void *, malloc, (size_t size), (size), "__libc_malloc")
REPLACE(void *, calloc, (size_t nmemb, size_t size), (nmemb, size), "__libc_calloc")
REPLACE(void *, realloc, (void *ptr, size_t size), (ptr, size), "__libc_realloc")
REPLACE(char *, strdup, (const char *s), (s), "__strdup")
