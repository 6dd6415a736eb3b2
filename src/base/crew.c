/* Each thread is dealt a contiguous share of the items, so that from one kernel to the next it
 * meets data that its own cache holds. It works from the front of that, and then takes from the
 * backs of the others'. So nobody waits for a thread that is asleep or has lost its core, unless it
 * is in the middle of an item. Whoever must wait spins for a moment, and then sleeps. */
#include "base/crew.h"

#include "base/memory.h"
#include "base/system.h"

enum { SPINS_PER_LOOK = 256 };
static const double spin_seconds = 300e-6;

/* ---- Shares ----
 * One word holds the job's width, and the front and the back of a range of lots. A lot is one item,
 * unless there are too many for that. A thread reads a job only once it has claimed a lot, which
 * keeps the job from ending; and a late one sees from the width whether it may take part. */

enum { LOT_BITS = 27, MOST_LOTS = (1 << LOT_BITS) - 1 };

static uint64_t share_of(int width, int64_t front, int64_t back) {
    return (uint64_t)width << 2 * LOT_BITS | (uint64_t)back << LOT_BITS | (uint64_t)front;
}

static int64_t front_of(uint64_t share) {
    return (int64_t)(share & MOST_LOTS);
}

static int64_t back_of(uint64_t share) {
    return front_of(share >> LOT_BITS);
}

static int width_of(uint64_t share) {
    return (int)(share >> 2 * LOT_BITS);
}

static int64_t items_per_lot(int64_t count) {
    return count <= MOST_LOTS ? 1 : cm_ceil_div(count, MOST_LOTS);
}

/* A lot for thread `number`, or -1. */
static int64_t claim(struct cm_seat *seat, int number, bool is_own) {
    uint64_t share = atomic_load_explicit(&seat->share, memory_order_relaxed);
    while (front_of(share) < back_of(share) && number < width_of(share)) {
        uint64_t rest = is_own ? share + 1 : share - ((uint64_t)1 << LOT_BITS);
        if (atomic_compare_exchange_weak(&seat->share, &share, rest))
            return is_own ? front_of(share) : back_of(rest);
    }
    return -1;
}

/* Returns how many lots it did. */
static int64_t drain(struct cm_seat *seat, int number, bool is_own) {
    int64_t done = 0;
    for (int64_t lot; (lot = claim(seat, number, is_own)) >= 0; done++) {
        const cm_crew_job *job = &seat->job;
        char *scratch = job->scratch ? job->scratch + (size_t)number * job->scratch_bytes : NULL;
        int64_t each = items_per_lot(job->count), first = lot * each;
        for (int64_t i = 0; i < CM_MIN(each, job->count - first); i++)
            job->work(job->context, first + i, scratch);
    }
    return done;
}

/* ---- Waiting ---- */

typedef bool condition(struct cm_seat *seat);

static bool has_work(struct cm_seat *seat) {
    uint64_t share = seat->share;
    return front_of(share) < back_of(share);
}

static bool is_finished(struct cm_seat *seat) {
    return !seat->crew->undone;
}

/* An idle worker offers its core to others. A caller does not, since it would then go to the back
 * of the queue with its work nearly done; from a sleep, the system wakes it at once. */
static void await(struct cm_seat *seat, condition *holds, bool yields) {
    for (double end = 0;;) {
        for (int i = 0; i < SPINS_PER_LOOK; i++) {
            if (holds(seat)) return;
            cm_pause();
        }
        double now = cm_seconds();
        if (end == 0) end = now + spin_seconds;
        if (now > end) break;
        if (yields) cm_yield();
    }
    struct cm_bed *bed = &seat->bed;
    cm_lock(&bed->lock);
    bed->occupied = true;
    while (bed->occupied && !holds(seat)) pthread_cond_wait(&bed->wake, &bed->lock);
    bed->occupied = false;
    cm_unlock(&bed->lock);
}

static void wake(struct cm_bed *bed) {
    if (!bed->occupied || !atomic_exchange(&bed->occupied, false)) return;
    cm_lock(&bed->lock); /* by now it is waiting, or has seen that it need not */
    cm_unlock(&bed->lock);
    pthread_cond_signal(&bed->wake);
}

/* ---- Workers ----
 * Workers take the lots that they have done off `undone`, and at the end the caller adds those that
 * it has not. So it is zero between jobs. */

static void *serve(void *context) {
    struct cm_seat *own = context;
    cm_crew *crew = own->crew;
    int number = (int)(own - crew->seats);
    for (;;) {
        await(own, has_work, true);
        int width = width_of(own->share);
        for (int i = 0; i < width; i++) {
            int64_t done = drain(&crew->seats[(number + i) % width], number, !i);
            if (done && atomic_fetch_sub(&crew->undone, done) == done) wake(&crew->seats->bed);
        }
    }
    return NULL;
}

/* A worker that cannot start is done without. Returns the width that is left. */
static int fill_seats(cm_crew *crew, int width) {
    for (; crew->seated < width; crew->seated++) {
        struct cm_seat *seat = &crew->seats[crew->seated];
        seat->share = 0;
        seat->crew = crew;
        seat->bed = (struct cm_bed){false, CM_MUTEX_INIT, PTHREAD_COND_INITIALIZER};
        if (crew->seated && !cm_start_thread(serve, seat)) return crew->seated;
    }
    return width;
}

static void share_out(cm_crew *crew, const cm_crew_job *job, int width) {
    int64_t each = items_per_lot(job->count);
    int64_t lots = each == 1 ? job->count : cm_ceil_div(job->count, each);
    for (int i = width; i--;) {
        struct cm_seat *seat = &crew->seats[i];
        seat->job = *job;
        seat->share =
            share_of(width, cm_ceil_div(lots * i, width), cm_ceil_div(lots * (i + 1), width));
        if (i) wake(&seat->bed);
    }
    for (int i = 0; i < width; i++) lots -= drain(&crew->seats[i], 0, !i);
    if (lots) crew->undone += lots;
    while (lots && crew->undone) await(crew->seats, is_finished, false);
}

void cm_crew_perform(cm_crew *crew, const cm_crew_job *job, int width) {
    if (width > 1 && !atomic_exchange(&crew->taken, true)) {
        share_out(crew, job, fill_seats(crew, width));
        atomic_store_explicit(&crew->taken, false, memory_order_release);
    } else {
        for (int64_t item = 0; item < job->count; item++)
            job->work(job->context, item, job->scratch);
    }
}

void cm_crew_forget(cm_crew *crew) {
    crew->taken = false;
    crew->seated = 0;
    crew->undone = 0;
}
