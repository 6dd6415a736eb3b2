/* Running a schedule whose slots are filled: its copies, and its segments of tasks. */
#include "base/budget.h"
#include "base/system.h"
#include "runtime/profile.h"
#include "runtime/run.h"
#include "runtime/schedule.h"
#include "trace/apply.h"

#include <math.h>

static cm_status compute(const cm_schedule *schedule, cm_device *device, const cm_task *task) {
    if (!cm_runs_a_kernel(task->op)) return cm_run_control(schedule, task);
    return cm_provider_status(device, device->provider->run(device, task, schedule->slots.items));
}

/* ---- Watching ---- */

static cm_status note_task(const cm_schedule *schedule, cm_device *device, const cm_task *task,
                           cm_profile *profile, cm_interval time) {
    cm_profiled what = {cm_hash(schedule->plan->id, (uint64_t)(task - schedule->tasks.items)),
                        task->path, task->request ? cm_op_label(task->op, task->request) : "copy",
                        device->name, &task->outputs->layout};
    what.key = cm_hash(what.key, (uintptr_t)task->request);
    return cm_profile_add(profile, &what, time);
}

static cm_status check_output(const cm_schedule *schedule, const cm_task *task, int index) {
    const cm_operand *output = &task->outputs[index];
    cm_dtype dtype = output->layout.dtype;
    if (!cm_dtype_is_float(dtype)) return CM_OK;
    cm_tensor *x = cm_tensor_over(schedule->slots.items[output->slot], &output->layout);
    x = cm_transfer(x, cm_cpu());
    CM_TRY(cm_status_of(x));
    const char *elements = cm_elements(x);
    for (size_t at = 0; at < cm_layout_bytes(&x->layout); at += cm_dtype_size(dtype))
        if (isnan(cm_element_load(dtype, elements + at)))
            return cm_raise(CM_ERROR_RANGE, "check_nan: %s gave a NaN",
                            cm_op_label(task->op, task->request));
    return CM_OK;
}

/* The nodes in the body of a condition or a loop are profiled, and so it is not. */
static cm_status compute_watched(const cm_schedule *schedule, cm_device *device,
                                 const cm_task *task, const cm_run *run) {
    double start = cm_seconds();
    CM_TRY(compute(schedule, device, task));
    CM_TRY(cm_device_finish(device));
    if (run->profile && cm_runs_a_kernel(task->op))
        CM_TRY(note_task(schedule, device, task, run->profile,
                         (cm_interval){start, cm_seconds() - start}));
    if (!run->check_nan || !task->request) return CM_OK;
    cm_scope scope = cm_scope_begin();
    for (int i = 0; i < cm_output_count(task->op); i++)
        if (check_output(schedule, task, i)) break;
    return cm_scope_leave(scope);
}

static cm_status launch_timed(const cm_schedule *schedule, const cm_segment *segment,
                              cm_profile *profile) {
    cm_device *device = segment->device;
    cm_scope scope = cm_scope_begin();
    cm_interval *times = cm_temporary(segment->count, sizeof *times);
    double start = cm_seconds();
    bool fine =
        times && !cm_provider_status(device, device->provider->time(device, segment->program,
                                                                    schedule->slots.items, times));
    for (size_t i = 0; fine && i < segment->count; i++)
        fine = !note_task(schedule, device, &schedule->tasks.items[segment->first + i], profile,
                          (cm_interval){start + times[i].start, times[i].duration});
    return cm_scope_leave(scope);
}

/* ---- Tasks ---- */

static cm_status run_task(const cm_schedule *schedule, cm_device *device, const cm_task *task,
                          const cm_run *run) {
    if (run) CM_TRY(cm_budget_check_time());
    size_t outer = cm_path_enter(task->path);
    cm_status status = run && (run->profile || run->check_nan)
                           ? compute_watched(schedule, device, task, run)
                           : compute(schedule, device, task);
    cm_path_leave(outer);
    return status;
}

struct branches {
    const cm_schedule *schedule;
    const cm_segment *segment;
    const cm_run *run;
    int threads;
    cm_mutex lock;
    void *error; /* of the earliest task that failed, as without threads */
    int64_t failed;
};

static void run_branch(void *context, int64_t item, void *scratch) {
    (void)scratch;
    struct branches *branches = context;
    const cm_task *tasks = branches->schedule->tasks.items + branches->segment->first;
    int threads = cm_use_threads(branches->threads);
    cm_scope scope = cm_scope_begin();
    if (run_task(branches->schedule, cm_cpu(), &tasks[item], branches->run)) {
        cm_lock(&branches->lock);
        if (!branches->error || item < branches->failed) {
            cm_replace(&branches->error, cm_failure());
            branches->failed = item;
        }
        cm_unlock(&branches->lock);
    }
    cm_scope_end(scope);
    cm_use_threads(threads);
}

static cm_status run_together(const cm_schedule *schedule, const cm_segment *segment,
                              const cm_run *run) {
    struct branches branches = {schedule, segment, run, cm_threads(), CM_MUTEX_INIT};
    cm_parallel_branches((int64_t)segment->count, schedule->plan->target.branch_threads, run_branch,
                         &branches);
    cm_status status = cm_pass(branches.error);
    cm_release(branches.error);
    return status ? status : cm_budget_check_time();
}

static cm_status run_segment(const cm_schedule *schedule, const cm_segment *segment,
                             const cm_run *run) {
    cm_device *device = segment->device;
    const cm_provider *provider = device->provider;
    atomic_fetch_add_explicit(&device->executed_nodes, (int64_t)segment->nodes,
                              memory_order_relaxed);
    if (segment->is_concurrent) return run_together(schedule, segment, run);
    if (segment->program && !(run && (run->check_nan || (run->profile && !provider->time)))) {
        CM_TRY(cm_budget_check_time());
        if (run && run->profile) return launch_timed(schedule, segment, run->profile);
        CM_TRY(cm_provider_status(
            device, provider->launch(device, segment->program, schedule->slots.items)));
    } else {
        for (size_t i = segment->first; i < segment->first + segment->count; i++)
            CM_TRY(run_task(schedule, device, &schedule->tasks.items[i], run));
    }
    /* In host memory, no copy stands between its work and the next reader. */
    return provider->finish && !provider->allocate ? cm_device_finish(device) : CM_OK;
}

/* ---- Copies ---- */

static cm_status run_move(const cm_schedule *schedule, const cm_move *move, const cm_run *run) {
    cm_storage *to = schedule->slots.items[move->to], *from = schedule->slots.items[move->from];
    cm_device *device = cm_storage_device(to->device ? to : from);
    bool is_timed = run && run->profile;
    double start = is_timed ? cm_seconds() : 0;
    CM_TRY(cm_storage_copy(to, move->to_offset, from, move->from_offset, move->bytes));
    if (to->device != from->device) {
        atomic_fetch_add_explicit(&device->copies, 1, memory_order_relaxed);
        atomic_fetch_add_explicit(&device->copied_bytes, (int64_t)move->bytes,
                                  memory_order_relaxed);
    }
    if (!is_timed) return CM_OK;
    CM_TRY(cm_device_finish(device));
    cm_profiled what = {cm_hash(~schedule->plan->id, (uint64_t)(move - schedule->moves.items)), "",
                        to->device == from->device ? "copy"
                        : to->device               ? "upload"
                                                   : "download",
                        device->name, &(cm_layout){CM_U8, 1, .sizes = {(int64_t)move->bytes}}};
    return cm_profile_add(run->profile, &what, (cm_interval){start, cm_seconds() - start});
}

cm_status cm_schedule_run(const cm_schedule *schedule) {
    const cm_run *run = cm_current_run();
    for (size_t s = 0, m = 0; s <= schedule->segments.count; s++) {
        const cm_segment *segment =
            s < schedule->segments.count ? &schedule->segments.items[s] : NULL;
        for (; m < schedule->moves.count; m++) {
            if (segment && schedule->moves.items[m].before > segment->first) break;
            CM_TRY(run_move(schedule, &schedule->moves.items[m], run));
        }
        /* A device holds back commits only for a failure in the same program. */
        if (s && segment && schedule->tasks.items[segment->first + segment->count - 1].commits)
            CM_TRY(cm_device_finish(schedule->plan->device));
        if (segment) CM_TRY(run_segment(schedule, segment, run));
    }
    return CM_OK;
}
