/* What the plans of one session have in common: their weights, and the count of their memory. */
#ifndef CM_RUNTIME_ACCOUNT_H
#define CM_RUNTIME_ACCOUNT_H

#include "runtime/plan.h"

typedef struct cm_account {
    cm_object object;
    cm_mutex lock;   /* of all the rest */
    cm_map holdings; /* what its plans hold, by key */
    size_t weight_bytes, arena_bytes, peak_bytes;
} cm_account;

cm_account *cm_account_new(void);

/* Each of these does nothing for a NULL account. */

/* A constant that one of its plans has under that key, in the current scope, or NULL. */
cm_tensor *cm_account_constant(cm_account *account, uint64_t key);

/* Has the plan hold a constant, or else so many bytes of weights. Those count once for each key,
 * until the last plan that holds it has left, as each does before it is freed. */
cm_status cm_account_hold(cm_plan *plan, uint64_t key, cm_tensor *constant, size_t bytes);
void cm_account_leave(cm_plan *plan);

void cm_account_arena(cm_account *account, size_t old_bytes, size_t new_bytes);

#endif
