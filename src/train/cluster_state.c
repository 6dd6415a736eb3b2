/* Giving every rank the state of rank 0. */
#include "io/json.h"
#include "ops/random.h"
#include "trace/variable.h"
#include "train/checkpoint.h"
#include "train/cluster.h"
#include "train/optimizer.h"

#include <stdlib.h>

/* Rank 0's value of `x`, on the host. */
static cm_tensor *shared_value(cm_cluster *cluster, cm_tensor *x) {
    const void *own = cm_data(x);
    cm_tensor *copy = own ? cm_tensor_new(x->type.dtype, x->type.shape, own) : cm_failure();
    CM_REQUIRE(cm_status_of(copy) ||
               cm_broadcast(cluster, cm_elements(copy), cm_layout_bytes(&copy->layout)));
    return copy;
}

/* A weight in small storage goes as it is stored. */
static cm_status share_variable(cm_cluster *cluster, cm_tensor *variable) {
    const cm_store *store = variable->slot->store;
    for (int i = 0; store && i < store->count; i++)
        CM_TRY(share_variable(cluster, store->parts[i]));
    if (store || variable->type.dtype == CM_STRING) return CM_OK;
    cm_scope scope = cm_scope_begin();
    cm_tensor *value = shared_value(cluster, variable);
    if (cluster->transport.rank) cm_assign(variable, cm_to(value, cm_device_of(variable)));
    return cm_scope_leave(scope);
}

cm_status cm_share_variables(cm_cluster *cluster, const cm_named variables[]) {
    CM_TRY(cm_scope_status());
    for (; variables->name; variables++)
        if (share_variable(cluster, variables->tensor)) return cm_explain("%s", variables->name);
    return CM_OK;
}

static cm_status share_optimizer(cm_cluster *cluster, cm_optimizer *optimizer) {
    CM_TRY(cm_share_variables(cluster, cm_optimizer_variables(optimizer)));
    CM_TRY(cm_broadcast(cluster, &optimizer->learning_rate, sizeof optimizer->learning_rate));
    cm_key key = cm_generator_state();
    CM_TRY(cm_broadcast(cluster, &key, sizeof key));
    cm_set_generator_state(key);
    cm_set_generator_stream(cluster->transport.rank);
    cm_replace(&optimizer->cluster, cluster);
    optimizer->clusters_joined++;
    return CM_OK;
}

static cm_status distribute(cm_cluster *cluster, cm_module *model, cm_optimizer *optimizer,
                            cm_loader *loader) {
    if (model) CM_TRY(cm_share_variables(cluster, cm_variables(model)));
    if (optimizer) CM_TRY(share_optimizer(cluster, optimizer));
    if (!loader) return CM_OK;
    if (cm_loader_restore(loader, shared_value(cluster, cm_loader_state(loader))))
        return cm_explain("taking the place of rank 0's loader");
    return cm_loader_shard(loader, cluster->transport.rank, cluster->transport.ranks);
}

cm_status cm_distribute(cm_cluster *cluster, cm_module *model, cm_optimizer *optimizer,
                        cm_loader *loader) {
    CM_TRY(cm_check_cluster(cluster, __func__));
    CM_TRY(cm_pass(model));
    CM_TRY(cm_pass(optimizer));
    CM_TRY(cm_pass(loader));
    if (cm_cluster_size(cluster) == 1) return CM_OK;
    cm_scope scope = cm_scope_begin();
    distribute(cluster, model, optimizer, loader);
    return cm_scope_leave(scope);
}

/* ---- Checkpoints ---- */

/* Rank 0's, in the current scope. NULL on failure. */
static const char *shared_text(cm_cluster *cluster, const char *own) {
    uint64_t size = strlen(own);
    char *text = cm_broadcast(cluster, &size, sizeof size) ? NULL : cm_temporary(size + 1, 1);
    if (text && !cluster->transport.rank) memcpy(text, own, size + 1);
    return text && !cm_broadcast(cluster, text, size) ? text : NULL;
}

static cm_status share_notes(cm_cluster *cluster, cm_checkpoint *checkpoint) {
    const char *own = cm_json_text(checkpoint->metadata, 0);
    const char *text = own ? shared_text(cluster, own) : NULL;
    json_t *notes = text ? cm_json_parse(text, strlen(text), 0) : NULL;
    if (!notes) return cm_last_status();
    return json_object_update(checkpoint->metadata, notes) ? cm_status_of(cm_fail_memory()) : CM_OK;
}

/* `own` is NULL on the other ranks, which add the tensor to their checkpoint. */
static cm_status share_tensor(cm_cluster *cluster, cm_checkpoint *checkpoint, const cm_named *own) {
    cm_type type = own ? own->tensor->type : (cm_type){0};
    const char *name = shared_text(cluster, own ? own->name : "");
    if (!name || cm_broadcast(cluster, &type, sizeof type)) return cm_last_status();
    cm_tensor *x = shared_value(cluster, own ? own->tensor : cm_tensor_blank(&type, name));
    return own ? cm_status_of(x) : cm_checkpoint_add(checkpoint, "", name, x);
}

cm_checkpoint *cm_open_shared_checkpoint(cm_cluster *cluster, const char *path) {
    bool is_first = !cm_cluster_rank(cluster);
    cm_checkpoint *checkpoint = is_first ? cm_checkpoint_open(path) : cm_checkpoint_empty();
    if (cm_status_of(checkpoint) || cm_cluster_size(cluster) == 1) return checkpoint;
    uint64_t count = checkpoint->tensors.count;
    CM_REQUIRE(share_notes(cluster, checkpoint) || cm_broadcast(cluster, &count, sizeof count));
    for (size_t i = 0; i < count; i++) {
        cm_scope scope = cm_scope_begin();
        share_tensor(cluster, checkpoint, is_first ? &checkpoint->tensors.items[i] : NULL);
        CM_REQUIRE(cm_scope_leave(scope));
    }
    return checkpoint;
}
