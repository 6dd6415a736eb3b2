/* Making a pipeline, and keeping it in a manager. */
#include "text/pipeline/pipeline.h"

#include "base/options.h"
#include "session/session.h"
#include "text/tokenizer/tokenizer.h"

static const char *const kind_names[] = {[CM_CLASSIFIER] = "a classifier",
                                         [CM_EMBEDDER] = "an embedder",
                                         [CM_GENERATOR] = "a generator"};

static void destroy_pipeline(void *object) {
    cm_pipeline *pipeline = object;
    cm_release(pipeline->info.session);
    cm_release(pipeline->info.tokenizer);
    cm_release(pipeline->arena);
}

static const cm_class pipeline_class = {"pipeline", destroy_pipeline};

cm_status cm_check_pipeline(const cm_pipeline *pipeline, cm_pipeline_kind kind,
                            const char *function) {
    CM_TRY(cm_check(pipeline, &pipeline_class, function));
    if (!kind || kind == pipeline->info.kind) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "%s: the pipeline is %s, not %s", function,
                    kind_names[pipeline->info.kind], kind_names[kind]);
}

const cm_pipeline_info *cm_pipeline_describe(const cm_pipeline *pipeline) {
    return cm_check_pipeline(pipeline, 0, __func__) ? NULL : &pipeline->info;
}

/* ---- Making one ---- */

static const cm_benchmark *time_service(cm_service *service, const cm_benchmark_options *options) {
    return cm_pipeline_benchmark_with((cm_pipeline *)service, NULL, options);
}

static cm_pipeline *start_pipeline(cm_pipeline_kind kind, const cm_pipeline_options *options) {
    if (kind < CM_CLASSIFIER || kind > CM_GENERATOR)
        return cm_fail(CM_ERROR_ARGUMENT, "%d is no kind of pipeline", (int)kind);
    if (options->context_length < 0)
        return cm_fail(CM_ERROR_ARGUMENT, "`context_length` must not be negative");
    CM_REQUIRE(cm_pass(options->tokenizer));
    if (options->tokenizer && !cm_vocabulary(options->tokenizer))
        return cm_fail(CM_ERROR_ARGUMENT, "the option 'tokenizer' is another kind of handle");
    static const char *const no_labels[] = {NULL};
    cm_pipeline *pipeline = cm_object_new(&pipeline_class, sizeof *pipeline);
    CM_REQUIRE(!pipeline);
    pipeline->service.benchmark = time_service;
    pipeline->info = (cm_pipeline_info){kind, NULL, cm_retain(options->tokenizer), no_labels};
    pipeline->config = (cm_text_config){.pad_id = -1, .start_id = -1};
    pipeline->arena = cm_retain(cm_arena_new());
    return pipeline->arena ? pipeline : cm_failure();
}

static cm_status set_end_tokens(cm_pipeline *pipeline, const char *const tokens[]) {
    size_t count = 0;
    while (tokens[count]) count++;
    int64_t *ids = cm_arena_allocate(pipeline->arena, count * sizeof *ids);
    if (!ids) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++)
        if ((ids[i] = cm_token_id(pipeline->info.tokenizer, tokens[i])) < 0)
            return cm_raise(CM_ERROR_ARGUMENT, "the end token '%s' is not in the vocabulary",
                            tokens[i]);
    pipeline->config.end_ids = ids;
    pipeline->config.end_count = count;
    return CM_OK;
}

static cm_status finish_pipeline(cm_pipeline *pipeline, cm_session *session,
                                 const cm_pipeline_options *options) {
    cm_pipeline_info *info = &pipeline->info;
    info->session = cm_retain(session);
    if (options->context_length) info->context_length = options->context_length;
    if (options->end_tokens) CM_TRY(set_end_tokens(pipeline, options->end_tokens));
    if (options->labels) {
        info->labels = options->labels;
        if (!cm_keep_names(pipeline->arena, &info->labels)) return CM_ERROR_MEMORY;
    }
    int64_t *pad_id = &pipeline->config.pad_id;
    if (*pad_id < 0 || *pad_id >= cm_vocabulary_size(info->tokenizer))
        *pad_id = info->tokenizer->pad_id;
    if (!cm_bind_ports(pipeline)) return CM_OK;
    if (!session->model) return cm_explain("the session cannot be %s", kind_names[info->kind]);
    return cm_explain("'%s' cannot be %s", session->model->path, kind_names[info->kind]);
}

/* NULL on failure. An encoder-decoder's folder has a generator's last two as well, whose ports are
 * refused. */
static const char *find_model(cm_pipeline_kind kind, const cm_model_folder *folder) {
    const char *const names[] = {"model.onnx", "decoder_model_merged.onnx", "decoder_model.onnx"};
    const char *path = NULL;
    for (size_t i = 0; !path && i < (kind == CM_GENERATOR ? CM_COUNT(names) : 1); i++)
        path = cm_find_in(folder, names[i]);
    if (!path) cm_raise_missing(folder, *names);
    return path;
}

static cm_session *open_session(cm_pipeline_kind kind, const char *path,
                                const cm_session_options *options) {
    cm_scope scope = cm_scope_begin();
    cm_model *model = cm_model_open(path);
    if (!cm_status_of(model)) model->caches_only_grow = kind == CM_GENERATOR;
    return cm_scope_return(scope, cm_model_session_with(model, options));
}

/* What lies beside the model is its own, so the other files are sought there first. */
static cm_status read_folder(cm_pipeline *pipeline, const char *path,
                             const cm_pipeline_options *options) {
    if (!path || !*path) return cm_raise(CM_ERROR_ARGUMENT, "cm_pipeline_open: the path is empty");
    cm_pipeline_info *info = &pipeline->info;
    cm_model_folder folder;
    CM_TRY(cm_open_folder(path, &folder));
    bool stands_alone = folder.is_one_file && options->tokenizer;
    if (!folder.is_one_file && !(path = find_model(info->kind, &folder))) return cm_last_status();
    CM_TRY(cm_open_folder(path, &folder));
    if (!stands_alone) CM_TRY(cm_read_configs(&folder, pipeline));
    if (!options->tokenizer)
        CM_TRY(cm_status_of(info->tokenizer = cm_retain(cm_tokenizer_open(*folder.places))));
    cm_session *session = open_session(info->kind, path, options->session);
    CM_TRY(cm_status_of(session));
    return finish_pipeline(pipeline, session, options);
}

cm_pipeline *cm_pipeline_open_with(cm_pipeline_kind kind, const char *path,
                                   const cm_pipeline_options *given) {
    CM_READ_OPTIONS(cm_pipeline_options, options, given, cm_failure());
    cm_scope scope = cm_scope_begin();
    cm_pipeline *pipeline = start_pipeline(kind, &options);
    if (!cm_status_of(pipeline)) read_folder(pipeline, path, &options);
    return cm_scope_return(scope, pipeline);
}

cm_pipeline *cm_pipeline_new_with(cm_pipeline_kind kind, cm_session *session,
                                  const cm_pipeline_options *given) {
    CM_READ_OPTIONS(cm_pipeline_options, options, given, cm_failure());
    CM_REQUIRE(cm_check_session(session, "cm_pipeline_new"));
    if (!options.tokenizer || options.session)
        return cm_fail(CM_ERROR_ARGUMENT, "cm_pipeline_new: %s",
                       options.session ? "a session that is open takes no options"
                                       : "it needs the option 'tokenizer'");
    cm_scope scope = cm_scope_begin();
    cm_pipeline *pipeline = start_pipeline(kind, &options);
    if (!cm_status_of(pipeline)) finish_pipeline(pipeline, session, &options);
    return cm_scope_return(scope, pipeline);
}

/* ---- In a manager ---- */

cm_status cm_manager_add_pipeline(cm_manager *manager, const char *name, cm_pipeline *pipeline) {
    CM_TRY(cm_check_pipeline(pipeline, 0, __func__));
    return cm_manager_put(manager, name, pipeline->info.session, &pipeline->service, __func__);
}

cm_status cm_manager_load_pipeline_with(cm_manager *manager, const char *name,
                                        cm_pipeline_kind kind, const char *path,
                                        const cm_pipeline_options *given) {
    CM_TRY_OPTIONS(cm_pipeline_options, options, given);
    CM_TRY_OPTIONS(cm_session_options, session, options.session);
    CM_TRY(cm_manager_prepare(manager, name, &session, "cm_manager_load_pipeline"));
    options.session = &session;
    cm_scope scope = cm_scope_begin();
    cm_manager_add_pipeline(manager, name, cm_pipeline_open_with(kind, path, &options));
    return cm_scope_leave(scope);
}

cm_pipeline *cm_manager_find_pipeline(cm_manager *manager, const char *name) {
    cm_service *service = cm_manager_service(manager, name, __func__);
    if (cm_status_of(service) || cm_is(service, &pipeline_class)) return (cm_pipeline *)service;
    return cm_fail(CM_ERROR_ARGUMENT, "the model '%s' is a session, not a pipeline", name);
}
