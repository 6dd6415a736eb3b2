/* What the library asks of the operating system, apart from files and threads. */
#ifndef CM_BASE_SYSTEM_H
#define CM_BASE_SYSTEM_H

#include "base/text.h"

#include <stdio.h>

/* From a clock that never goes back. */
double cm_seconds(void);

/* The cores that this process may run on, or its container's quota, rounded up, if that is less. */
int cm_core_count(void);

/* Whether the processor has a feature such as "avx2"; and the names of all that it has. */
bool cm_has_feature(const char *name);
cm_text cm_feature_names(void);

/* As its maker calls it, or "". */
cm_text cm_processor_name(void);

/* In bytes, and zero where the system does not say. `resident` is this process's. */
typedef struct cm_host_memory {
    uint64_t total, available, resident;
} cm_host_memory;
cm_host_memory cm_host_memory_now(void);

/* Asks that the whole huge pages in this memory be used as such, which spares a kernel that streams
 * through it most of its address translations, and first use most of its faults. */
#define CM_HUGE_PAGE ((size_t)2 << 20)
void cm_want_huge_pages(void *memory, size_t bytes);

/* False if no GPU's driver has a file in `devices`, the system's folder of them, so that none need
 * be started to find out. */
bool cm_shows_gpu(const char *devices);

bool cm_is_terminal(FILE *stream);
/* Of a terminal, or 80 if it does not say. */
int cm_terminal_columns(FILE *stream);

/* For a thread that is waiting: give up the core, or only ease off it. */
void cm_yield(void);

static inline void cm_pause(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
