#include "runtime/account.h"

#include <stdlib.h>

struct holding {
    size_t plans, bytes;
    cm_tensor *constant; /* or NULL */
};

static void destroy_account(void *object) {
    cm_account *account = object;
    cm_map_free(&account->holdings);
    pthread_mutex_destroy(&account->lock);
}

cm_account *cm_account_new(void) {
    static const cm_class class = {"account", destroy_account};
    cm_account *account = cm_object_new(&class, sizeof *account);
    if (!account) return cm_failure();
    pthread_mutex_init(&account->lock, NULL);
    return account;
}

cm_tensor *cm_account_constant(cm_account *account, uint64_t key) {
    if (!account) return NULL;
    cm_lock(&account->lock);
    const struct holding *holding = cm_map_get(&account->holdings, key);
    cm_tensor *found = holding ? cm_retain(holding->constant) : NULL;
    cm_unlock(&account->lock);
    return found ? cm_own(found) : NULL;
}

static void note_peak(cm_account *account) {
    account->peak_bytes = CM_MAX(account->peak_bytes, account->weight_bytes + account->arena_bytes);
}

/* NULL on failure. */
static struct holding *new_holding(cm_account *account, uint64_t key, cm_tensor *constant,
                                   size_t bytes) {
    struct holding *holding = cm_allocate(1, sizeof *holding);
    if (!holding || !cm_map_put(&account->holdings, key, holding)) {
        free(holding);
        return NULL;
    }
    *holding = (struct holding){0, bytes, cm_retain(constant)};
    account->weight_bytes += bytes;
    note_peak(account);
    return holding;
}

cm_status cm_account_hold(cm_plan *plan, uint64_t key, cm_tensor *constant, size_t bytes) {
    cm_account *account = plan->target.account;
    if (!account) return CM_OK;
    if (!cm_push(&plan->held, key)) return CM_ERROR_MEMORY;
    cm_lock(&account->lock);
    struct holding *holding = cm_map_get(&account->holdings, key);
    if (!holding) holding = new_holding(account, key, constant, bytes);
    if (holding)
        holding->plans++;
    else
        plan->held.count--;
    cm_unlock(&account->lock);
    return holding ? CM_OK : CM_ERROR_MEMORY;
}

void cm_account_leave(cm_plan *plan) {
    cm_account *account = plan->target.account;
    if (!account) return;
    cm_lock(&account->lock);
    while (plan->held.count) {
        uint64_t key = plan->held.items[--plan->held.count];
        struct holding *holding = cm_map_get(&account->holdings, key);
        if (--holding->plans) continue;
        account->weight_bytes -= holding->bytes;
        cm_map_put(&account->holdings, key, NULL);
        cm_release(holding->constant);
        free(holding);
    }
    cm_unlock(&account->lock);
}

void cm_account_arena(cm_account *account, size_t old_bytes, size_t new_bytes) {
    if (!account) return;
    cm_lock(&account->lock);
    account->arena_bytes += new_bytes - old_bytes;
    note_peak(account);
    cm_unlock(&account->lock);
}
