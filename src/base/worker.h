/* A thread that does errands for its owner, one at a time and in the order given. */
#ifndef CM_BASE_WORKER_H
#define CM_BASE_WORKER_H

#include "base/object.h"

/* The owner's memory, usually the start of a larger struct. `work` runs in a scope of its own. */
typedef struct cm_errand {
    void (*work)(struct cm_errand *errand);
    struct cm_errand *next;
    void *error;
    bool is_pending;
} cm_errand;

typedef struct cm_worker cm_worker;

/* NULL on failure. Releasing it waits for its errands. Its kernels use no other thread. */
cm_worker *cm_worker_new(void);

void cm_worker_post(cm_worker *worker, cm_errand *errand);

/* Waits for an errand, if it was posted, and passes its failure along; or forgets that. */
cm_status cm_worker_await(cm_worker *worker, cm_errand *errand);
void cm_worker_forget(cm_worker *worker, cm_errand *errand);

/* Returns when no errand is left. Rather than wait for the thread, this one does those that it can.
 */
void cm_worker_help(cm_worker *worker);

/* Takes an errand back unless it has been started. */
void cm_worker_withdraw(cm_worker *worker, cm_errand *errand);

#endif
