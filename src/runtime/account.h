/* What the plans of one session have in common: their weights, and the count of their memory. */
#ifndef CM_RUNTIME_ACCOUNT_H
#define CM_RUNTIME_ACCOUNT_H

#include "runtime/plan.h"

typedef struct cm_account {
    cm_object object;
    cm_mutex lock;                    /* of all the rest */
    CM_VECTOR(const cm_plan *) plans; /* each leaves before it is freed */
    size_t weight_bytes, arena_bytes, peak_bytes;
} cm_account;

cm_account *cm_account_new(void);

/* Each of these does nothing for a NULL account. */

/* A constant that one of its plans has under that key, in the current scope, or NULL. */
cm_tensor *cm_account_constant(cm_account *account, uint64_t key);

cm_status cm_account_join(cm_account *account, const cm_plan *plan);
void cm_account_leave(cm_account *account, const cm_plan *plan);

void cm_account_arena(cm_account *account, size_t old_bytes, size_t new_bytes);

#endif
