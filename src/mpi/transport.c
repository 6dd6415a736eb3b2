/* A cluster's transport over MPI.
 *
 * Before each exchange the ranks meet, and compare what they are about to do. Leaving is one such
 * thing, so a rank that has failed or strayed gives the others an error and not an endless wait.
 * They sleep while they wait to meet, since MPI would spin on a core that backward needs. */
#include <cameo/mpi.h>
#include <cameo/scope.h>

#include <limits.h>
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

enum {
    POLLS_AWAKE = 500,
    NAP_NANOSECONDS = 40000,
    LONG_NAP_NANOSECONDS = 1000000,
    SHORT_NAPS = 2000
};

enum purpose { SUM_F32, SUM_F64, BROADCAST, LEAVE };

struct link {
    struct link *next;
    MPI_Comm communicator; /* MPI_COMM_NULL once the ranks have parted */
    int rank;
};

/* The lock is held during every call of MPI's. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct link *links;
static bool started_mpi, is_exit_handled;

static cm_status check(int code) {
    if (code == MPI_SUCCESS) return CM_OK;
    char message[MPI_MAX_ERROR_STRING] = "";
    MPI_Error_string(code, message, &(int){0});
    return cm_status_of(cm_fail(CM_ERROR_DEVICE, "MPI failed: %s", message));
}

static bool is_finalized(void) {
    int finalized = 0;
    MPI_Finalized(&finalized);
    return finalized;
}

/* ---- Meeting ---- */

/* Each field becomes its largest value on any rank, so a negated one gives the least. */
struct intention {
    int64_t purpose, negated_purpose, count, negated_count;
    int64_t leaver; /* its rank, or -1 */
};

static int compare_intentions(const struct link *link, struct intention *intention) {
    MPI_Request request = MPI_REQUEST_NULL;
    int code = MPI_Iallreduce(MPI_IN_PLACE, intention, sizeof *intention / sizeof(int64_t),
                              MPI_INT64_T, MPI_MAX, link->communicator, &request);
    int is_done = 0;
    for (int64_t polls = 0; code == MPI_SUCCESS && !is_done; polls++) {
        long nap = polls < POLLS_AWAKE + SHORT_NAPS ? NAP_NANOSECONDS : LONG_NAP_NANOSECONDS;
        if (polls >= POLLS_AWAKE)
            nanosleep(&(struct timespec){0, nap}, NULL);
        else if (polls)
            sched_yield();
        code = MPI_Request_get_status(request, &is_done, MPI_STATUS_IGNORE);
    }
    int waited = MPI_Wait(&request, MPI_STATUS_IGNORE);
    return code == MPI_SUCCESS ? waited : code;
}

/* All ranks see a disagreement at once, and all part. */
static cm_status meet(struct link *link, enum purpose purpose, size_t count) {
    if (link->communicator == MPI_COMM_NULL || is_finalized())
        return cm_status_of(cm_fail(CM_ERROR_DEVICE, "the cluster has broken up"));
    struct intention all = {purpose, -(int64_t)purpose, (int64_t)count, -(int64_t)count,
                            purpose == LEAVE ? link->rank : -1};
    cm_status status = check(compare_intentions(link, &all));
    bool agrees = all.purpose == -all.negated_purpose && all.count == -all.negated_count;
    if (!status && agrees && purpose != LEAVE) return CM_OK;
    MPI_Comm_free(&link->communicator);
    link->communicator = MPI_COMM_NULL;
    if (status || purpose == LEAVE) return status;
    if (all.leaver >= 0)
        return cm_status_of(
            cm_fail(CM_ERROR_DEVICE, "rank %d has left the cluster", (int)all.leaver));
    return cm_status_of(cm_fail(CM_ERROR_DEVICE, "the ranks are out of step: they must train the "
                                                 "same model, and make the same calls"));
}

static void leave(struct link *link) {
    if (link->communicator == MPI_COMM_NULL || is_finalized()) return;
    cm_scope scope = cm_scope_begin();
    meet(link, LEAVE, 0);
    cm_scope_end(scope);
}

/* ---- The transport ---- */

/* In pieces, since MPI counts in int. */
static cm_status exchange(struct link *link, enum purpose purpose, char *data, size_t count) {
    size_t width = purpose == SUM_F32 ? sizeof(float) : purpose == SUM_F64 ? sizeof(double) : 1;
    MPI_Datatype type = purpose == SUM_F32 ? MPI_FLOAT : MPI_DOUBLE;
    pthread_mutex_lock(&lock);
    cm_status status = meet(link, purpose, count);
    for (size_t done = 0, most = INT_MAX / 2 / width; !status && done < count; done += most) {
        int piece = (int)(count - done < most ? count - done : most);
        void *start = data + done * width;
        status =
            check(purpose == BROADCAST ? MPI_Bcast(start, piece, MPI_BYTE, 0, link->communicator)
                                       : MPI_Allreduce(MPI_IN_PLACE, start, piece, type, MPI_SUM,
                                                       link->communicator));
    }
    pthread_mutex_unlock(&lock);
    return status;
}

static cm_status sum(void *link, cm_dtype dtype, void *elements, size_t count) {
    return exchange(link, dtype == CM_F32 ? SUM_F32 : SUM_F64, elements, count);
}

static cm_status broadcast(void *link, void *bytes, size_t size) {
    return exchange(link, BROADCAST, bytes, size);
}

static void close_link(void *link) {
    pthread_mutex_lock(&lock);
    leave(link);
    struct link **place = &links;
    while (*place && *place != link) place = &(*place)->next;
    if (*place) *place = (*place)->next;
    pthread_mutex_unlock(&lock);
    free(link);
}

/* ---- Starting and ending ---- */

static void at_exit(void) {
    pthread_mutex_lock(&lock);
    for (struct link *link = links; link; link = link->next) leave(link);
    if (started_mpi && !is_finalized()) MPI_Finalize();
    pthread_mutex_unlock(&lock);
}

static cm_status start_mpi(void) {
    if (is_finalized()) return cm_status_of(cm_fail(CM_ERROR_DEVICE, "MPI has been finalized"));
    int is_started = 0, level = MPI_THREAD_SINGLE;
    MPI_Initialized(&is_started);
    cm_status status =
        check(is_started ? MPI_Query_thread(&level)
                         : MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level));
    if (status) return status;
    started_mpi |= !is_started;
    if (!is_exit_handled) is_exit_handled = !atexit(at_exit);
    if (level >= MPI_THREAD_SERIALIZED) return CM_OK;
    return cm_status_of(cm_fail(CM_ERROR_UNSUPPORTED, "a cluster needs MPI_THREAD_SERIALIZED or "
                                                      "more: start MPI with MPI_Init_thread"));
}

/* A communicator of its own keeps it apart from the program's messages. */
static cm_status open_link(struct link *link, cm_transport *transport) {
    MPI_Comm machine;
    if (start_mpi() || check(MPI_Comm_dup(MPI_COMM_WORLD, &link->communicator)) ||
        check(MPI_Comm_set_errhandler(link->communicator, MPI_ERRORS_RETURN)) ||
        check(MPI_Comm_split_type(link->communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL,
                                  &machine)))
        return cm_last_status();
    MPI_Comm_rank(machine, &transport->local_rank);
    MPI_Comm_free(&machine);
    MPI_Comm_rank(link->communicator, &link->rank);
    MPI_Comm_size(link->communicator, &transport->ranks);
    transport->rank = link->rank;
    link->next = links;
    links = link;
    return CM_OK;
}

cm_cluster *cm_mpi_cluster(void) {
    struct link *link = calloc(1, sizeof *link);
    if (!link) return cm_fail(CM_ERROR_MEMORY, "out of memory");
    link->communicator = MPI_COMM_NULL;
    cm_transport transport = {CM_OPTIONS_SIZE(cm_transport), .context = link, .sum = sum,
                              .broadcast = broadcast, .close = close_link};
    cm_scope scope = cm_scope_begin();
    pthread_mutex_lock(&lock);
    cm_status status = open_link(link, &transport);
    pthread_mutex_unlock(&lock);
    if (status) close_link(link);
    return cm_scope_return(scope, status ? NULL : cm_cluster_new(&transport));
}
