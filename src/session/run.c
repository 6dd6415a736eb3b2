/* One run of a session. Once warm, it allocates nothing. */
#include "base/options.h"
#include "base/system.h"
#include "runtime/cache.h"
#include "runtime/profile.h"
#include "session/session.h"
#include "tensor/values.h"
#include "trace/apply.h"

enum { FEW_INPUTS = 128 };

/* ---- Cancelling ---- */

struct cm_canceller {
    cm_object object;
    atomic_bool is_set;
};

static const cm_class canceller_class = {"canceller", NULL};

cm_canceller *cm_canceller_new(void) {
    cm_canceller *canceller = cm_object_new(&canceller_class, sizeof *canceller);
    return canceller ? canceller : cm_failure();
}

void cm_cancel(cm_canceller *canceller) {
    if (!cm_check(canceller, &canceller_class, __func__)) canceller->is_set = true;
}

/* ---- Inputs by name ---- */

static int find_port(const cm_port ports[], const char *name) {
    for (int i = 0; ports[i].name; i++)
        if (!strcmp(ports[i].name, name)) return i;
    return -1;
}

/* `values` has a place for each input, and then for each initializer. */
static cm_status place_named(const cm_session *session, const cm_named *named,
                             cm_tensor *values[]) {
    const cm_session_info *info = &session->info;
    int place = find_port(info->inputs, named->name);
    int initializer = place < 0 ? find_port(info->initializers, named->name) : -1;
    if (initializer >= 0) place = session->input_count + initializer;
    if (place < 0)
        return cm_raise(CM_ERROR_ARGUMENT, "there is no input '%s'; the inputs are: %s%s%s",
                        named->name, cm_port_names(info->inputs).chars,
                        session->initializer_count ? "; and these initializers may be given: " : "",
                        session->initializer_count ? cm_port_names(info->initializers).chars : "");
    if (values[place] || !named->tensor)
        return cm_raise(CM_ERROR_ARGUMENT, "input '%s' is %s", named->name,
                        values[place] ? "given twice" : "NULL");
    values[place] = named->tensor;
    return CM_OK;
}

static bool is_optional(const cm_port *port) {
    return port->container && port->container->kind == CM_VALUE_OPTIONAL;
}

/* A list of inputs may then stop short. */
static bool ends_in_optional(const cm_session *session) {
    return session->input_count && is_optional(&session->info.inputs[session->input_count - 1]);
}

/* Leaves in `values` the list that the variant's function takes. */
static cm_status gather(const cm_session *session, cm_tensor *const unnamed[],
                        const cm_named named[], cm_tensor *values[], bool overrides[]) {
    int count = session->input_count;
    memset(values, 0, (size_t)(count + session->initializer_count + 1) * sizeof(cm_tensor *));
    for (; named && named->name; named++) CM_TRY(place_named(session, named, values));
    for (int i = 0; i < count; i++) {
        const cm_port *port = &session->info.inputs[i];
        if (!values[i] && unnamed && *unnamed) values[i] = *unnamed++;
        if (!values[i] && is_optional(port)) CM_TRY(cm_status_of(values[i] = cm_optional(NULL)));
        if (!values[i])
            return cm_raise(CM_ERROR_ARGUMENT, "input '%s' (%s) is missing", port->name,
                            cm_port_text(port).chars);
    }
    if (unnamed && *unnamed)
        return cm_raise(CM_ERROR_ARGUMENT, "there are too many inputs; the model's are: %s",
                        cm_port_names(session->info.inputs).chars);
    for (int i = 0; i < session->initializer_count; i++) {
        overrides[i] = values[session->input_count + i];
        if (overrides[i]) values[count++] = values[session->input_count + i];
    }
    values[count] = NULL;
    return CM_OK;
}

/* ---- Outputs ---- */

static bool is_on_device(const cm_tensor *x) {
    return cm_is_numeric(x) && x->storage && x->storage->device;
}

static bool can_overwrite(cm_tensor *spare, cm_tensor *result) {
    if (!spare || !cm_is_unshared(spare)) return false;
    for (int i = 0; i < cm_tuple_size(result); i++) {
        const cm_tensor *x = cm_member_at(spare, i), *like = cm_member_at(result, i);
        if (!cm_is_unshared(x) || !cm_is_unshared(x->storage) ||
            x->type.dtype != like->type.dtype || !cm_shape_same(&x->type.shape, &like->type.shape))
            return false;
    }
    return true;
}

static cm_tensor *blank_like(cm_tensor *result) {
    int count = cm_tuple_size(result);
    cm_tensor *few[CM_FEW_INPUTS] = {NULL}, **outputs = CM_ROOM(few, count);
    if (!outputs) return cm_failure();
    for (int i = 0; i < count; i++)
        outputs[i] = cm_tensor_on(cm_cpu(), &cm_member_at(result, i)->type);
    return cm_is_tuple(result) ? cm_tuple_new(outputs, count) : outputs[0];
}

static cm_tensor *all_but_caches_to_host(cm_tensor *result, cm_device *device) {
    int count = cm_tuple_size(result);
    cm_tensor *few[FEW_INPUTS], **outputs = CM_ROOM(few, count);
    if (!outputs) return cm_failure();
    for (int i = 0; i < count; i++) {
        cm_tensor *x = cm_member_at(result, i);
        outputs[i] = is_on_device(x) && !cm_is_in_cache(x) ? cm_transfer(x, cm_cpu()) : x;
    }
    /* If nothing was read, the device may yet have a failure to report. */
    CM_REQUIRE(cm_scope_status() || cm_device_finish(device));
    return cm_is_tuple(result) ? cm_tuple_new(outputs, count) : result;
}

/* Apart from caches, a plan gives dense tensors on one device, and stages give their results on the
 * host. */
static cm_tensor *to_host(const cm_session *session, cm_variant *variant, cm_tensor *result) {
    for (int i = 0; i < cm_tuple_size(result); i++) {
        const cm_tensor *x = cm_member_at(result, i);
        if (is_on_device(x) && cm_is_in_cache(x))
            return all_but_caches_to_host(result, x->storage->device);
    }
    if (!cm_tuple_size(result) || !is_on_device(cm_member_at(result, 0))) return result;
    cm_tensor *spare = atomic_exchange(&variant->spare, NULL);
    cm_tensor *host = can_overwrite(spare, result) ? cm_share(spare) : blank_like(result);
    cm_release(spare);
    CM_REQUIRE(cm_status_of(host));
    for (int i = 0; i < cm_tuple_size(result); i++) {
        cm_storage *to = cm_member_at(host, i)->storage;
        CM_REQUIRE(cm_storage_copy(to, 0, cm_member_at(result, i)->storage, 0, to->bytes));
    }
    if (!session->options.no_arena) cm_release(atomic_exchange(&variant->spare, cm_retain(host)));
    return host;
}

static cm_status check_buffers(const cm_session *session, const cm_run_options *options,
                               cm_tensor *result) {
    int count = 0;
    while (options->buffers[count].data) count++;
    if (count != cm_tuple_size(result))
        return cm_raise(CM_ERROR_ARGUMENT, "there are %d buffers for %d outputs", count,
                        cm_tuple_size(result));
    for (int i = 0; i < count; i++) {
        const cm_tensor *x = cm_member_at(result, i);
        const char *name = options->outputs ? options->outputs[i] : session->info.outputs[i].name;
        if (!cm_is_numeric(x))
            return cm_raise(CM_ERROR_ARGUMENT, "output '%s' is %s, which no buffer can hold", name,
                            cm_value_text(x).chars);
        if (cm_layout_bytes(&x->layout) > options->buffers[i].size)
            return cm_raise(CM_ERROR_SHAPE,
                            "output '%s' is %s, of %zu bytes, but its buffer has %zu", name,
                            cm_type_text(&x->type).chars, cm_layout_bytes(&x->layout),
                            options->buffers[i].size);
    }
    return CM_OK;
}

static cm_status fill_buffers(const cm_output_buffer buffers[], cm_tensor *result) {
    for (int i = 0; buffers[i].data; i++) {
        const cm_tensor *x = cm_dense(cm_member_at(result, i));
        CM_TRY(cm_status_of(x));
        cm_storage to = {.memory = buffers[i].data, .bytes = buffers[i].size};
        size_t offset = (size_t)x->layout.offset * cm_dtype_size(x->type.dtype);
        if (x->storage->device)
            CM_TRY(cm_storage_copy(&to, 0, x->storage, offset, cm_layout_bytes(&x->layout)));
        else /* An output may be an input that lies in the buffer itself. */
            memmove(to.memory, cm_elements(x), cm_layout_bytes(&x->layout));
    }
    return CM_OK;
}

/* ---- The run ---- */

static cm_tensor *compute(cm_session *session, cm_tensor *const inputs[],
                          const cm_run_options *options) {
    cm_choice choice = {options->provider, options->outputs};
    cm_tensor *few_values[FEW_INPUTS];
    bool few_overrides[FEW_INPUTS];
    if (options->inputs || ends_in_optional(session)) {
        cm_tensor **values =
            CM_ROOM(few_values, session->input_count + session->initializer_count + 1);
        bool *overrides = CM_ROOM(few_overrides, session->initializer_count);
        CM_REQUIRE(!values || !overrides ||
                   gather(session, inputs, options->inputs, values, overrides));
        if (values[session->input_count]) choice.overrides = overrides;
        inputs = values;
    }
    cm_variant *variant = cm_session_variant(session, &choice);
    CM_REQUIRE(cm_status_of(variant));
    cm_tensor *result = cm_function_run(variant->function, inputs, "cm_session_run");
    CM_REQUIRE(cm_status_of(result));
    if (!options->buffers) return to_host(session, variant, result);
    CM_REQUIRE(check_buffers(session, options, result) || fill_buffers(options->buffers, result));
    return result;
}

cm_status cm_check_run_options(const cm_session *session, const cm_run_options *options,
                               cm_limits *limits) {
    if (options->canceller)
        CM_TRY(cm_check(options->canceller, &canceller_class, "the option 'canceller'"));
    if (options->profile) CM_TRY(cm_check_profile(options->profile, "the option 'profile'"));
    if (options->outputs && !*options->outputs)
        return cm_raise(CM_ERROR_ARGUMENT, "the option 'outputs' names none");
    CM_TRY(cm_check_log_level(options->log_level));
    *limits = session->limits;
    return cm_apply_settings(limits, options->settings);
}

static cm_tensor *compute_within(const cm_limits *limits, cm_session *session,
                                 cm_tensor *const inputs[], const cm_run_options *options) {
    cm_budget budget =
        cm_session_budget(session, limits, options->canceller ? &options->canceller->is_set : NULL);
    cm_budget *outer = cm_session_spend(&budget);
    cm_tensor *result = cm_budget_check_time() ? NULL : compute(session, inputs, options);
    cm_budget_switch(outer);
    return result;
}

static void count_run(cm_session *session, const cm_tensor *result, double seconds) {
    session->runs++;
    if (cm_status_of(result)) {
        session->failed_runs++;
        cm_log_message(CM_LOG_ERROR, "%s", cm_error_of(result));
        return;
    }
    int_fast64_t nanoseconds = (int_fast64_t)(seconds * 1e9), most = session->most_nanoseconds;
    session->total_nanoseconds += nanoseconds;
    while (nanoseconds > most &&
           !atomic_compare_exchange_weak(&session->most_nanoseconds, &most, nanoseconds))
        continue;
    cm_log_message(CM_LOG_VERBOSE, "ran in %.3f ms", seconds * 1e3);
}

cm_tensor *cm_session_run_with(cm_session *session, cm_tensor *const inputs[],
                               const cm_run_options *given) {
    CM_REQUIRE(cm_check_session(session, "cm_session_run"));
    if (cm_tracing())
        return cm_fail(CM_ERROR_TRACE,
                       "cm_session_run: a session cannot be traced; its module can");
    CM_READ_OPTIONS(cm_run_options, options, given, cm_failure());
    double start = cm_seconds();
    cm_run run = cm_session_logger(session);
    run.tag = options.tag;
    if (options.log_level) run.log_level = options.log_level;
    const cm_run *outer = cm_run_switch(&run);
    int threads = cm_use_threads(session->options.threads);

    cm_scope scope = cm_scope_begin();
    cm_limits limits;
    cm_tensor *result = NULL;
    if (!cm_check_run_options(session, &options, &limits)) {
        run.memory_limit = (size_t)limits.memory_limit_bytes;
        run.check_nan = limits.check_nan > 0;
        run.profile = options.profile;
        result = compute_within(&limits, session, inputs, &options);
    }
    result = cm_scope_return(scope, result);

    count_run(session, result, cm_seconds() - start);
    cm_use_threads(threads);
    cm_run_switch(outer);
    return result;
}
