/* What all sessions share: their life, what they tell of themselves, and their variants. */
#include "session/session.h"

#include "base/options.h"
#include "base/system.h"
#include "trace/registry.h"

#include <math.h>

static void destroy_session(void *object) {
    cm_session *session = object;
    for (int i = 0; i < CM_KEPT_VARIANTS; i++) cm_release(session->variants[i]);
    cm_release(session->main);
    cm_release(session->account);
    cm_release(session->model);
    cm_release(session->graph);
    cm_release(session->options.registry);
    cm_release(session->arena);
    pthread_mutex_destroy(&session->lock);
}

static const cm_class session_class = {"session", destroy_session};

cm_status cm_check_session(const cm_session *session, const char *function) {
    return cm_check(session, &session_class, function);
}

cm_session *cm_session_new(const cm_session_options *given) {
    CM_READ_OPTIONS(cm_session_options, options, given, cm_failure());
    CM_REQUIRE(cm_check_options(&options));
    if (options.registry)
        CM_REQUIRE(cm_status_of(cm_registry_resolve(options.registry, "the option 'registry'")));
    cm_apply_preset(&options);
    cm_session *session = cm_object_new(&session_class, sizeof *session);
    if (!session) return cm_failure();
    pthread_mutex_init(&session->lock, NULL);
    session->options = options;
    cm_retain(options.registry);
    session->arena = cm_retain(cm_arena_new());
    session->account = cm_retain(cm_account_new());
    CM_REQUIRE(!session->arena || cm_status_of(session->account) ||
               !cm_keep_options(session->arena, &session->options) ||
               cm_apply_settings(&session->limits, options.settings));
    return session;
}

/* Several times what a model of that size takes. A traced function is the program's own. */
static double seconds_to_compile(const cm_session *session) {
    return session->model ? 1 + (double)session->model->read_bytes * 1e-7 : INFINITY;
}

cm_budget cm_session_budget(const cm_session *session, const cm_limits *limits,
                            const atomic_bool *cancelled) {
    double deadline = limits->time_limit_ms > 0 ? cm_seconds() + limits->time_limit_ms * 1e-3 : 0;
    return (cm_budget){(size_t)limits->memory_limit_bytes,
                       (int64_t)limits->loop_limit,
                       {cancelled, deadline, seconds_to_compile(session)}};
}

cm_budget *cm_session_spend(cm_budget *budget) {
    cm_budget *outer = cm_budget_switch(NULL);
    bool is_limited = budget->most_bytes || budget->most_steps || budget->alarm.cancelled ||
                      budget->alarm.deadline > 0;
    cm_budget_switch(is_limited ? budget : outer);
    return outer;
}

cm_run cm_session_logger(const cm_session *session) {
    const cm_session_options *options = &session->options;
    return (cm_run){.log = options->log,
                    .log_context = options->log_context,
                    .log_level = options->log_level,
                    .log_id = options->log_id};
}

void *cm_session_list(cm_session *session, size_t count, size_t size) {
    void *list = cm_arena_allocate(session->arena, (count + 1) * size);
    return list ? memset(list, 0, (count + 1) * size) : NULL;
}

/* ---- Variants ---- */

static void destroy_variant(void *object) {
    cm_variant *variant = object;
    cm_release(variant->spare);
    cm_release(variant->function);
    cm_release(variant->chain);
    cm_release(variant->arena);
}

static cm_status keep_choice(const cm_session *session, cm_variant *variant, cm_choice choice) {
    cm_arena *arena = variant->arena = cm_retain(cm_arena_new());
    size_t bytes = (size_t)session->initializer_count * sizeof(bool);
    bool *overrides = arena ? cm_arena_allocate(arena, bytes) : NULL;
    if (!overrides || !cm_keep_text(arena, &choice.provider) ||
        !cm_keep_names(arena, &choice.outputs))
        return CM_ERROR_MEMORY;
    if (choice.overrides) choice.overrides = memcpy(overrides, choice.overrides, bytes);
    variant->choice = choice;
    return CM_OK;
}

static bool has_shapeless_port(const cm_function *function) {
    for (const cm_port *port = function->ports; port->name; port++)
        if (port->shape.rank < 0) return true;
    return false;
}

static cm_chain *open_chain(const cm_session *session, const cm_choice *choice) {
    if (session->main && !choice->provider) return session->main->chain;
    const cm_session_options *options = &session->options;
    return cm_chain_new(cm_registry_open(options->registry,
                                         choice->provider ? choice->provider : options->provider));
}

static cm_variant *new_variant(const cm_session *session, const cm_choice *choice,
                               cm_chain *chain) {
    static const cm_class class = {"variant", destroy_variant};
    const cm_session_options *options = &session->options;
    cm_variant *variant = cm_object_new(&class, sizeof *variant);
    CM_REQUIRE(!variant || keep_choice(session, variant, *choice));
    CM_REQUIRE(cm_status_of(variant->chain = cm_retain(chain)));
    cm_function *function = variant->function =
        cm_retain((session->model ? cm_function_of_model : cm_function_of_graph)(session, choice));
    CM_REQUIRE(cm_status_of(function));
    function->mode = CM_TRACE_SNAPSHOT;
    function->target = (cm_target){
        .device = cm_chain_home(variant->chain),
        .no_fallback = options->no_fallback,
        .chain = variant->chain,
        .optimization = options->optimization,
        .quantizes = options->quantize_activations,
        .branch_threads = options->branch_threads,
        .no_memory_plan = options->no_memory_plan,
        .no_arena = options->no_arena,
        .is_survey = session->is_survey,
        .account = session->account,
    };
    /* Without a stated shape, tracing waits for each new one at run time. */
    CM_REQUIRE(!has_shapeless_port(function) && cm_function_prepare(function));
    return variant;
}

static bool is_same_text(const char *a, const char *b) {
    return a && b ? !strcmp(a, b) : a == b;
}

static bool is_same_choice(const cm_session *session, const cm_choice *a, const cm_choice *b) {
    if (!is_same_text(a->provider, b->provider) || !a->outputs != !b->outputs ||
        !a->overrides != !b->overrides)
        return false;
    for (size_t i = 0; a->outputs && (a->outputs[i] || b->outputs[i]); i++)
        if (!is_same_text(a->outputs[i], b->outputs[i])) return false;
    return !a->overrides ||
           !memcmp(a->overrides, b->overrides, (size_t)session->initializer_count * sizeof(bool));
}

/* Moves the variant for the choice to the front: one that is there, or else `made`. Returns a
 * reference to it, or NULL if there is neither. */
static cm_variant *bring_forward(cm_session *session, const cm_choice *choice, cm_variant *made) {
    cm_variant **kept = session->variants, *dropped = NULL;
    cm_lock(&session->lock);
    size_t at = 0;
    while (at < CM_KEPT_VARIANTS &&
           !(kept[at] && is_same_choice(session, &kept[at]->choice, choice)))
        at++;
    if (at == CM_KEPT_VARIANTS && made) {
        dropped = kept[--at];
        kept[at] = cm_retain(made);
    }
    cm_variant *found = at < CM_KEPT_VARIANTS ? cm_retain(kept[at]) : NULL;
    if (found) {
        memmove(kept + 1, kept, at * sizeof(cm_variant *));
        kept[0] = found;
    }
    cm_unlock(&session->lock);
    cm_release(dropped);
    return found;
}

/* Other runs go on while one compiles. */
cm_variant *cm_session_variant(cm_session *session, const cm_choice *choice) {
    if (!choice->provider && !choice->outputs && !choice->overrides) return session->main;
    cm_variant *variant = bring_forward(session, choice, NULL);
    if (variant) return cm_own(variant);
    cm_scope scope = cm_scope_begin();
    variant = cm_scope_return(scope, new_variant(session, choice, open_chain(session, choice)));
    return cm_status_of(variant) ? variant : cm_own(bring_forward(session, choice, variant));
}

/* ---- Opening ---- */

static cm_status list_axes(cm_session *session) {
    cm_names names = {0};
    for (const cm_port *port = session->info.inputs; port->name; port++)
        for (int axis = 0; axis < port->shape.rank; axis++) {
            const cm_expression *label = port->shape.dims[axis].expression;
            if (label && label->kind == CM_DIM_NAMED) cm_names_enter(&names, label->name);
        }
    const char **axes = cm_session_list(session, names.list.count, sizeof *axes);
    for (size_t i = 0; axes && i < names.list.count; i++) axes[i] = names.list.items[i].name;
    cm_names_free(&names);
    session->info.axes = axes;
    return cm_scope_status();
}

/* Says why the default chain has no GPU, where one could not be used. */
static void log_unusable(const cm_session *session) {
    cm_scope scope = cm_scope_begin();
    const cm_provider_info *const *providers = cm_registry_list(session->options.registry);
    for (; providers && *providers; providers++)
        if (*(*providers)->problem)
            cm_log_message(CM_LOG_INFO, "%s cannot be used: %s", (*providers)->name,
                           (*providers)->problem);
    cm_scope_end(scope);
}

static cm_variant *first_variant(const cm_session *session) {
    /* A device may be slow to start, which is not the model's doing. */
    cm_chain *chain = open_chain(session, &(cm_choice){0});
    cm_budget budget = cm_session_budget(session, &session->limits, NULL);
    budget.most_steps = 0;
    budget.alarm.is_compiling = true;
    cm_budget *outer = cm_session_spend(&budget);
    cm_variant *variant = new_variant(session, &(cm_choice){0}, chain);
    cm_budget_switch(outer);
    return variant;
}

cm_status cm_session_compile(cm_session *session) {
    session->input_count = cm_port_count(session->info.inputs);
    session->initializer_count = cm_port_count(session->info.initializers);
    CM_TRY(list_axes(session));
    cm_run logger = cm_session_logger(session);
    const cm_run *outer = cm_run_switch(&logger);
    int threads = cm_use_threads(session->options.threads);
    if (!session->options.provider && cm_logs(CM_LOG_INFO)) log_unusable(session);
    cm_variant *variant = first_variant(session);
    if (cm_status_of(variant)) {
        cm_log_message(CM_LOG_ERROR, "%s", cm_error_of(variant));
    } else {
        session->main = cm_retain(variant);
        cm_log_message(CM_LOG_INFO, "opened %s on %s",
                       session->model ? session->model->path : "a traced function",
                       cm_target_text(&variant->function->target).chars);
    }
    cm_use_threads(threads);
    cm_run_switch(outer);
    return cm_status_of(variant);
}

/* ---- Asking ---- */

cm_text cm_port_names(const cm_port ports[]) {
    cm_text text = {0};
    for (; ports->name; ports++) cm_append(&text, "%s'%s'", text.length ? ", " : "", ports->name);
    if (!text.length) cm_append(&text, "none");
    return text;
}

static const cm_port no_ports;

const cm_session_info *cm_session_describe(const cm_session *session) {
    return cm_check_session(session, __func__) ? NULL : &session->info;
}

const cm_port *cm_session_inputs(const cm_session *session) {
    return cm_check_session(session, __func__) ? &no_ports : session->info.inputs;
}

const cm_port *cm_session_outputs(const cm_session *session) {
    return cm_check_session(session, __func__) ? &no_ports : session->info.outputs;
}

cm_device *cm_session_device(cm_session *session) {
    CM_REQUIRE(cm_check_session(session, __func__));
    return cm_share(session->main->chain->devices[0]);
}
