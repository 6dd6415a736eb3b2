#include "train/cluster.h"

#include "base/folder.h"
#include "base/library.h"
#include "base/options.h"
#include "trace/provider.h"
#include "trace/trace.h"

#include <cameo/registry.h>

static void destroy_cluster(void *object) {
    cm_cluster *cluster = object;
    cm_release(cluster->worker);
    if (cluster->transport.close) cluster->transport.close(cluster->transport.context);
}

static const cm_class cluster_class = {"cluster", destroy_cluster};

cm_cluster *cm_cluster_new(const cm_transport *given) {
    CM_READ_OPTIONS(cm_transport, transport, given, cm_failure());
    cm_scope scope = cm_scope_begin();
    cm_cluster *cluster = cm_object_new(&cluster_class, sizeof *cluster);
    if (!cluster) {
        if (transport.close) transport.close(transport.context);
        return cm_scope_return(scope, NULL);
    }
    cluster->transport = transport;
    if (!transport.sum || !transport.broadcast)
        cm_fail(CM_ERROR_ARGUMENT, "cm_cluster_new: a transport needs sum and broadcast");
    else if (transport.rank < 0 || transport.rank >= transport.ranks || transport.local_rank < 0)
        cm_fail(CM_ERROR_ARGUMENT, "cm_cluster_new: there is no rank %d (locally %d) among %d",
                transport.rank, transport.local_rank, transport.ranks);
    else
        cluster->worker = cm_retain(cm_worker_new());
    return cm_scope_return(scope, cluster);
}

cm_status cm_check_cluster(const cm_cluster *cluster, const char *function) {
    return cluster ? cm_check(cluster, &cluster_class, function) : CM_OK;
}

int cm_cluster_rank(const cm_cluster *cluster) {
    return !cluster || cm_check_cluster(cluster, __func__) ? 0 : cluster->transport.rank;
}

int cm_cluster_size(const cm_cluster *cluster) {
    return !cluster || cm_check_cluster(cluster, __func__) ? 1 : cluster->transport.ranks;
}

/* ---- Devices ---- */

/* A provider lists its best devices first. */
static int count_best_devices(const char *provider) {
    const cm_provider_info *const *info = cm_registry_list(NULL);
    while (*info && strcmp((*info)->name, provider) != 0) info++;
    const cm_device_properties *const *devices = *info ? (*info)->devices : NULL;
    int count = 0;
    while (devices && devices[count] && devices[count]->speed == devices[0]->speed &&
           !*devices[count]->problem)
        count++;
    return count;
}

static cm_device *pick_device(int local_rank) {
    cm_device *device = cm_device_open(NULL);
    const char *named = cm_environment("CAMEO_PROVIDER");
    if (cm_status_of(device) || !local_rank || device == cm_cpu() || (named && strchr(named, ':')))
        return device;
    int count = count_best_devices(device->provider->name);
    if (count < 2) return device;
    const char *name = cm_format("%s:%d", device->provider->name, local_rank % count);
    return name ? cm_device_open(name) : NULL;
}

cm_device *cm_cluster_device(const cm_cluster *cluster) {
    CM_REQUIRE(cm_check_cluster(cluster, __func__));
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, pick_device(cluster ? cluster->transport.local_rank : 0));
}

/* ---- Exchanges ---- */

static void perform(cm_errand *errand) {
    const cm_exchange *exchange = (cm_exchange *)errand;
    const cm_transport *transport = &exchange->cluster->transport;
    cm_status status =
        exchange->dtype
            ? transport->sum(transport->context, exchange->dtype, exchange->data, exchange->count)
            : transport->broadcast(transport->context, exchange->data, exchange->count);
    if (status && !cm_scope_status()) cm_fail(status, "the cluster's transport failed");
}

void cm_start_exchange(cm_exchange *exchange) {
    exchange->errand.work = perform;
    cm_worker_post(exchange->cluster->worker, &exchange->errand);
}

static cm_status exchange_now(cm_cluster *cluster, cm_dtype dtype, void *data, size_t count) {
    if (cm_tracing())
        return cm_raise(CM_ERROR_TRACE, "the ranks would exchange this once, and not at each call");
    if (cm_cluster_size(cluster) == 1) return CM_OK;
    cm_exchange exchange = {{0}, cluster, dtype, data, count};
    cm_worker_help(cluster->worker);
    cm_scope scope = cm_scope_begin();
    perform(&exchange.errand);
    return cm_scope_leave(scope);
}

cm_status cm_broadcast(cm_cluster *cluster, void *bytes, size_t size) {
    return exchange_now(cluster, CM_NO_DTYPE, bytes, size);
}

cm_status cm_cluster_sum(cm_cluster *cluster, double values[], size_t count) {
    CM_TRY(cm_check_cluster(cluster, __func__));
    if (count && !values) return cm_raise(CM_ERROR_ARGUMENT, "cm_cluster_sum: the values are NULL");
    return exchange_now(cluster, CM_F64, values, count);
}
