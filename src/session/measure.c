#include "base/options.h"
#include "base/system.h"
#include "runtime/profile.h"
#include "session/session.h"
#include "tensor/values.h"
#include "trace/variable.h"

#include <cameo/measure.h>
#include <cameo/ops.h>

#include <math.h>
#include <stdlib.h>

enum { DEFAULT_WARMUP = 3, MOST_SAMPLES = 1 << 15 };

/* ---- Inputs that are made up ---- */

/* Ones suit masks, divisors and nearly all indices. Floats step by the golden ratio, which spreads
 * them evenly and leaves the random generator alone. */
static cm_tensor *make_up(const cm_port *port) {
    if (port->shape.rank < 0 || port->container || port->dtype == CM_STRING)
        return cm_fail(CM_ERROR_ARGUMENT, "cannot make up input '%s', which is %s", port->name,
                       cm_port_text(port).chars);
    cm_type type = {port->dtype, port->shape};
    for (cm_dim *dim = type.shape.dims; dim < type.shape.dims + type.shape.rank; dim++)
        if (dim->expression) *dim = cm_fixed(1);
    cm_tensor *x = cm_tensor_blank(&type, port->name);
    if (cm_status_of(x)) return x;
    char *element = cm_elements(x);
    for (int64_t i = 1, count = cm_layout_count(&x->layout); i <= count; i++) {
        cm_element_store(type.dtype, element,
                         cm_dtype_is_float(type.dtype) ? fmod((double)i * 0.618033988749895, 1)
                                                       : 1);
        element += cm_dtype_size(type.dtype);
    }
    return x;
}

static cm_tensor **make_up_all(const cm_session *session) {
    cm_tensor **inputs = cm_temporary((size_t)session->input_count + 1, sizeof(cm_tensor *));
    for (int i = 0; inputs && i < session->input_count; i++)
        if (cm_status_of(inputs[i] = make_up(&session->info.inputs[i]))) return NULL;
    return inputs;
}

/* ---- Timing ---- */

/* They are of every `stride`-th run, so that they never take much memory. */
struct samples {
    int64_t stride;
    size_t count;
    double ms[MOST_SAMPLES];
};

static void record(cm_benchmark *result, struct samples *samples, double ms) {
    result->min_ms = result->runs ? fmin(result->min_ms, ms) : ms;
    result->max_ms = fmax(result->max_ms, ms);
    if (result->runs++ % samples->stride) return;
    if (samples->count == MOST_SAMPLES) {
        samples->count /= 2;
        samples->stride *= 2;
        for (size_t i = 0; i < samples->count; i++) samples->ms[i] = samples->ms[2 * i];
    }
    samples->ms[samples->count++] = ms;
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Of sorted samples, interpolating between the two nearest. */
static double quantile(const struct samples *samples, double fraction) {
    double place = fraction * (double)(samples->count - 1);
    size_t below = (size_t)place, above = below + (below + 1 < samples->count);
    return samples->ms[below] + (place - (double)below) * (samples->ms[above] - samples->ms[below]);
}

/* It has a session, a function or work. */
struct subject {
    cm_session *session;
    cm_function *function;
    cm_tensor *const *inputs;
    const cm_run_options *run;
    void (*work)(void *context);
    void *context;
};

/* The last result is let go first, so that the call can write over it. */
static void call_function(const struct subject *subject, cm_benchmark *result) {
    cm_replace(&result->last_result, NULL);
    const cm_run run = {.profile = subject->run->profile}, *outer = cm_run_switch(&run);
    cm_tensor *value = cm_call(subject->function, subject->inputs);
    cm_run_switch(outer);
    if (cm_status_of(value)) return;
    for (int i = 0; i < cm_tuple_size(value); i++) cm_data(cm_member_at(value, i));
    result->last_result = cm_retain(value);
    if (!result->first_result) result->first_result = cm_retain(value);
}

static cm_status measure(const struct subject *subject, const cm_benchmark_options *options,
                         cm_benchmark *result) {
    struct samples *samples = cm_temporary(1, sizeof *samples);
    if (!samples) return CM_ERROR_MEMORY;
    samples->stride = 1;
    double total_ms = 0;
    for (int64_t i = 0;
         options->runs ? result->runs < options->runs : total_ms < options->seconds * 1e3; i++) {
        double start = cm_seconds();
        cm_scope scope = cm_scope_begin();
        if (subject->session)
            cm_session_run_with(subject->session, subject->inputs, subject->run);
        else if (subject->function)
            call_function(subject, result);
        else
            subject->work(subject->context);
        CM_TRY(cm_scope_leave(scope));
        double ms = (cm_seconds() - start) * 1e3;
        if (!i) result->first_run_ms = ms;
        if (i < options->warmup) continue;
        record(result, samples, ms);
        total_ms += ms;
    }
    qsort(samples->ms, samples->count, sizeof *samples->ms, ascending);
    result->median_ms = quantile(samples, 0.5);
    result->p90_ms = quantile(samples, 0.9);
    result->p99_ms = quantile(samples, 0.99);
    result->mean_ms = total_ms / (double)result->runs;
    result->runs_per_second = total_ms > 0 ? 1e3 / result->mean_ms : 0;
    return CM_OK;
}

cm_status cm_complete_benchmark_options(cm_benchmark_options *options) {
    if (options->runs < 0 || options->warmup < 0 || options->seconds < 0 ||
        !isfinite(options->seconds))
        return cm_raise(CM_ERROR_ARGUMENT, "`runs`, `warmup` and `seconds` must be 0 or more");
    if (options->runs && options->seconds > 0)
        return cm_raise(CM_ERROR_ARGUMENT, "give `runs` or `seconds`, not both");
    if (!options->runs && options->seconds == 0) options->seconds = 1;
    if (!options->warmup) options->warmup = DEFAULT_WARMUP;
    if (options->no_warmup) options->warmup = 0;
    return CM_OK;
}

static const cm_benchmark *benchmark(struct subject subject, const cm_benchmark_options *given) {
    CM_READ_OPTIONS(cm_benchmark_options, options, given, NULL);
    CM_READ_OPTIONS(cm_run_options, run, options.run, NULL);
    subject.run = &run;
    if (cm_complete_benchmark_options(&options) ||
        (run.profile && cm_check_profile(run.profile, "the option 'profile'")))
        return NULL;
    cm_benchmark *result = cm_temporary(1, sizeof *result);
    if (!result) return NULL;
    cm_scope scope = cm_scope_begin();
    bool makes_up = subject.session && !subject.inputs && !run.inputs;
    if (!makes_up || (subject.inputs = make_up_all(subject.session)))
        measure(&subject, &options, result);
    bool fine = !cm_scope_leave(scope);
    if (result->first_result) fine &= !cm_status_of(cm_own(result->first_result));
    if (result->last_result) fine &= !cm_status_of(cm_own(result->last_result));
    return fine ? result : NULL;
}

const cm_benchmark *cm_session_benchmark_with(cm_session *session, cm_tensor *const inputs[],
                                              const cm_benchmark_options *options) {
    if (cm_check_session(session, "cm_session_benchmark")) return NULL;
    return benchmark((struct subject){session, NULL, inputs}, options);
}

const cm_benchmark *cm_function_benchmark_with(cm_function *function, cm_tensor *const inputs[],
                                               const cm_benchmark_options *options) {
    if (cm_check_function(function, "cm_function_benchmark")) return NULL;
    return benchmark((struct subject){NULL, function, inputs}, options);
}

const cm_benchmark *cm_time_work(void (*work)(void *context), void *context,
                                 const cm_benchmark_options *options) {
    return benchmark((struct subject){.work = work, .context = context}, options);
}

/* ---- Counts ---- */

const cm_memory_use *cm_session_memory(cm_session *session) {
    cm_memory_use *use = cm_check_session(session, __func__) ? NULL : cm_temporary(1, sizeof *use);
    if (!use) return NULL;
    cm_account *account = session->account;
    cm_lock(&account->lock);
    *use = (cm_memory_use){account->weight_bytes, account->arena_bytes, account->peak_bytes};
    cm_unlock(&account->lock);
    cm_scope scope = cm_scope_begin();
    use->device_free_bytes = cm_device_memory_of(session->main->chain->devices[0]).free;
    return cm_scope_leave(scope) ? NULL : use;
}

static size_t weight_bytes(const cm_plan *plan) {
    size_t bytes = 0;
    for (size_t i = 0; i < plan->weights.count; i++) bytes += plan->weights.items[i]->bytes;
    for (size_t i = 0; i < plan->graph->states.count; i++) {
        const cm_tensor *value = plan->graph->states.items[i].variable->slot->value;
        bytes += value ? value->storage->bytes : 0;
    }
    return bytes;
}

const cm_memory_use *cm_function_memory(cm_function *function) {
    cm_memory_use *use =
        cm_check_function(function, __func__) ? NULL : cm_temporary(1, sizeof *use);
    if (!use) return NULL;
    cm_scope scope = cm_scope_begin();
    cm_lock(&function->lock);
    cm_plan *plan = cm_share(function->traces[0].plan);
    cm_unlock(&function->lock);
    if (plan && !cm_status_of(plan)) {
        size_t weights = weight_bytes(plan), arenas = cm_plan_arena_bytes(plan);
        *use = (cm_memory_use){weights, arenas, weights + arenas,
                               cm_device_memory_of(plan->device).free};
    }
    return cm_scope_leave(scope) ? NULL : use;
}

const cm_run_statistics *cm_session_statistics(cm_session *session) {
    cm_run_statistics *sums =
        cm_check_session(session, __func__) ? NULL : cm_temporary(1, sizeof *sums);
    if (sums)
        *sums = (cm_run_statistics){session->runs, session->failed_runs,
                                    (double)session->total_nanoseconds * 1e-6,
                                    (double)session->most_nanoseconds * 1e-6};
    return sums;
}
