/* The thread pool of the CPU kernels, and locks. */
#ifndef CM_BASE_THREADS_H
#define CM_BASE_THREADS_H

#include <cameo/base.h>

#include <pthread.h>

typedef pthread_mutex_t cm_mutex;
#define CM_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER

static inline void cm_lock(cm_mutex *mutex) {
    pthread_mutex_lock(mutex);
}

static inline void cm_unlock(cm_mutex *mutex) {
    pthread_mutex_unlock(mutex);
}

/* `scratch` is this worker's alone, and aligned to 64 bytes. */
typedef void cm_work(void *context, int64_t item, void *scratch);

/* Runs `work` for each item from 0 to count - 1, in any order and on any thread, and waits. While
 * the pool serves one caller, others do their own work. `work` must not raise errors or call this.
 * It fails without memory for the scratch, which is kept, or unfinished at the budget's alarm.
 * Of n threads, the k-th starts on the k-th n-th of the items, so kernels that number their items
 * alike find their data in the same core's cache. */
bool cm_parallel(int64_t count, size_t scratch_bytes, cm_work *work, void *context);

/* The same on a pool of its own, for whole kernels: `work` gets no scratch, and may call
 * cm_parallel. If it is left unfinished, cm_budget_check_time fails. */
void cm_parallel_branches(int64_t count, int threads, cm_work *work, void *context);

/* Has cm_threads give `count` on this thread, or the process's count for zero. Returns the one
 * before. */
int cm_use_threads(int count);

/* A detached thread, which leaves signals to the program's own. */
bool cm_start_thread(void *(*function)(void *context), void *context);

/* A second kept area, for what a kernel's workers share. It lasts until this thread asks again.
 * NULL when memory has run out. */
void *cm_shared_scratch(size_t bytes);

#endif
