/* Averaging gradients over ranks, in buckets. Each bucket is two calls out of the graph: an urgent
 * one that hands its gradients to the cluster's thread, and one that waits for their sum. A ticket
 * runs through all the first calls and into all the second, so buckets leave in the same order on
 * every rank, and nothing waits until backward has ended. */
#include "ops/custom.h"
#include "trace/trace.h"
#include "train/cluster.h"
#include "train/optimizer.h"

#include <cameo/ops.h>

#include <stdlib.h>

/* Smaller buckets would overlap more, but each costs a round trip and, on a GPU, a wait. */
enum { MOST_BUCKETS = 8, LEAST_BUCKET_ELEMENTS = 1 << 16 };

struct bucket {
    cm_object object;
    cm_exchange exchange;
};

static void destroy_bucket(void *object) {
    cm_exchange *exchange = &((struct bucket *)object)->exchange;
    cm_worker_forget(exchange->cluster->worker, &exchange->errand);
    cm_release(exchange->cluster);
    free(exchange->data);
}

/* ---- At each run ---- */

/* From a ticket and gradients, to a ticket. A run that failed may have left an exchange behind. */
static cm_status send(const cm_operator_node *node, const cm_array inputs[],
                      const cm_array outputs[]) {
    cm_exchange *exchange = &((struct bucket *)node->context)->exchange;
    cm_worker_forget(exchange->cluster->worker, &exchange->errand);
    char *to = exchange->data;
    for (const cm_array *gradient = inputs + 1; gradient < inputs + node->input_count; gradient++) {
        size_t bytes = (size_t)gradient->count * cm_dtype_size(exchange->dtype);
        memcpy(to, gradient->data, bytes);
        to += bytes;
    }
    cm_start_exchange(exchange);
    *(float *)outputs[0].data = 0;
    return CM_OK;
}

/* From a ticket to the sums, end to end. */
static cm_status receive(const cm_operator_node *node, const cm_array inputs[],
                         const cm_array outputs[]) {
    (void)inputs;
    cm_exchange *exchange = &((struct bucket *)node->context)->exchange;
    cm_worker_help(exchange->cluster->worker);
    CM_TRY(cm_worker_await(exchange->cluster->worker, &exchange->errand));
    memcpy(outputs[0].data, exchange->data, exchange->count * cm_dtype_size(exchange->dtype));
    return CM_OK;
}

/* ---- In the graph ---- */

struct member {
    cm_tensor **gradient;
    cm_tensor *parameter;
    uint64_t first_use;
    int64_t count;
    struct bucket *bucket;
};

/* Backward reaches first what forward used last. */
static int by_readiness(const void *a, const void *b) {
    const struct member *x = a, *y = b;
    if (x->first_use != y->first_use) return x->first_use > y->first_use ? -1 : 1;
    return x->gradient > y->gradient ? -1 : 1;
}

static uint64_t first_use_of(const cm_tensor *parameter) {
    const cm_state *state = cm_tracing() ? cm_trace_find_state(parameter) : NULL;
    return state && state->input ? state->input->id : 0;
}

/* Returns the next ticket. */
static cm_tensor *send_bucket(cm_cluster *cluster, struct member members[], size_t count,
                              cm_tensor *ticket) {
    static const cm_class class = {"bucket", destroy_bucket};
    struct bucket *bucket = cm_object_new(&class, sizeof *bucket);
    if (!bucket) return cm_failure();
    cm_exchange *exchange = &bucket->exchange;
    *exchange = (cm_exchange){{0}, cm_retain(cluster), cm_working_dtype(members->parameter)};
    cm_tensor **inputs = cm_temporary(count + 2, sizeof(cm_tensor *));
    if (!inputs) return cm_failure();
    inputs[0] = ticket;
    /* Dividing first keeps a sum of scaled gradients from overflowing, and is done during backward.
     */
    cm_tensor *ranks = cm_scalar(cluster->transport.ranks);
    for (size_t i = 0; i < count; i++) {
        inputs[1 + i] =
            cm_to(cm_div(cm_cast(*members[i].gradient, exchange->dtype), ranks), cm_cpu());
        exchange->count += (size_t)members[i].count;
        members[i].bucket = bucket;
    }
    exchange->data = cm_allocate(exchange->count, cm_dtype_size(exchange->dtype));
    if (!exchange->data) return cm_failure();
    cm_call_out call = {
        "sending gradients", send, bucket, {CM_F32, CM_SCALAR_SHAPE}, .is_urgent = true};
    return cm_apply_call_out(&call, inputs);
}

static cm_status receive_buckets(const struct member members[], size_t count, cm_tensor *ticket) {
    cm_tensor *means = NULL;
    int64_t start = 0;
    for (const struct member *member = members; member < members + count; member++) {
        const cm_exchange *exchange = &member->bucket->exchange;
        if (member == members || member->bucket != member[-1].bucket) {
            cm_call_out call = {"averaging gradients",
                                receive,
                                member->bucket,
                                {exchange->dtype, CM_SHAPE(exchange->count)}};
            means = cm_apply_call_out(&call, CM_TENSORS(ticket));
            start = 0;
        }
        cm_tensor *mean = cm_slice(means, 0, start, start + member->count);
        *member->gradient =
            cm_to(cm_reshape(mean, member->parameter->type.shape), cm_device_of(member->parameter));
        CM_TRY(cm_status_of(*member->gradient));
        start += member->count;
    }
    return CM_OK;
}

cm_status cm_average_gradients(cm_cluster *cluster, cm_tensor *const parameters[],
                               cm_tensor *gradients[], size_t count) {
    struct member *members = cm_temporary(count, sizeof *members);
    if (!members) return CM_ERROR_MEMORY;
    size_t member_count = 0;
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t elements = gradients[i] ? cm_element_count(parameters[i]) : 0;
        if (elements)
            members[member_count++] = (struct member){&gradients[i], parameters[i],
                                                      first_use_of(parameters[i]), elements};
        total += elements;
    }
    qsort(members, member_count, sizeof *members, by_readiness);

    cm_tensor *ticket = cm_constant(CM_F32, 0);
    int64_t enough = CM_MAX(total / MOST_BUCKETS, LEAST_BUCKET_ELEMENTS), filled = 0;
    for (size_t first = 0, end = 1; end <= member_count; end++) {
        filled += members[end - 1].count;
        if (filled < enough && end < member_count &&
            cm_working_dtype(members[end].parameter) == cm_working_dtype(members[first].parameter))
            continue;
        ticket = send_bucket(cluster, members + first, end - first, ticket);
        CM_TRY(cm_status_of(ticket));
        first = end;
        filled = 0;
    }
    return receive_buckets(members, member_count, ticket);
}
