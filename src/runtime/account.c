#include "runtime/account.h"

#include <stdlib.h>

static void destroy_account(void *object) {
    cm_account *account = object;
    free(account->plans.items);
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
    cm_tensor *found = NULL;
    cm_lock(&account->lock);
    for (size_t i = 0; !found && i < account->plans.count; i++)
        found = cm_retain(cm_map_get(&account->plans.items[i]->constants, key));
    cm_unlock(&account->lock);
    return found ? cm_own(found) : NULL;
}

/* Of the plan's weights, those that none of the account's plans has. */
static size_t own_bytes(const cm_account *account, const cm_plan *plan) {
    size_t bytes = 0;
    for (size_t w = 0; w < plan->weights.count; w++) {
        const cm_storage *storage = plan->weights.items[w];
        bool is_shared = false;
        for (size_t i = 0; !is_shared && i < account->plans.count; i++)
            is_shared = cm_map_get(&account->plans.items[i]->weight_ids, storage->id);
        if (!is_shared) bytes += storage->bytes;
    }
    return bytes;
}

static void note_peak(cm_account *account) {
    account->peak_bytes = CM_MAX(account->peak_bytes, account->weight_bytes + account->arena_bytes);
}

cm_status cm_account_join(cm_account *account, const cm_plan *plan) {
    if (!account) return CM_OK;
    cm_lock(&account->lock);
    size_t bytes = own_bytes(account, plan);
    bool joined = cm_push(&account->plans, plan);
    if (joined) account->weight_bytes += bytes;
    note_peak(account);
    cm_unlock(&account->lock);
    return joined ? CM_OK : CM_ERROR_MEMORY;
}

void cm_account_leave(cm_account *account, const cm_plan *plan) {
    if (!account) return;
    cm_lock(&account->lock);
    for (size_t i = 0; i < account->plans.count; i++) {
        if (account->plans.items[i] != plan) continue;
        account->plans.items[i] = account->plans.items[--account->plans.count];
        account->weight_bytes -= own_bytes(account, plan);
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
