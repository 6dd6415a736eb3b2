/* Sessions of ONNX models. */
#include "onnx/convert/convert.h"
#include "onnx/import/program.h"
#include "session/session.h"

#include <cameo/partition.h>

/* ---- Variants ---- */

/* A file's axis names are only labels, so each axis gets a name of its own: the second `batch`
 * becomes `batch'2`. */
static cm_status separate_axes(cm_function *function) {
    cm_map uses = {0};
    for (int i = 0; i < function->port_count; i++) {
        cm_shape *shape = &function->types[i].shape;
        for (int axis = 0; axis < shape->rank; axis++) {
            const cm_expression *label = shape->dims[axis].expression;
            if (!label) continue;
            size_t earlier = (size_t)(cm_map_get_index(&uses, label->hash) + 1);
            cm_text name = {0};
            cm_append(&name, "%.300s'%zu", cm_dim_text(shape->dims[axis]).chars, earlier + 1);
            if (earlier) shape->dims[axis] = cm_dim_named(name.chars);
            cm_map_put_index(&uses, label->hash, earlier);
        }
    }
    cm_map_free(&uses);
    return cm_scope_status();
}

static cm_model *model_for(const cm_session *session, const cm_choice *choice) {
    if (!choice->outputs && !choice->overrides) return session->model;
    size_t count = (size_t)session->input_count;
    cm_port *inputs = cm_temporary(count + (size_t)session->initializer_count + 1, sizeof *inputs);
    if (!inputs) return cm_failure();
    memcpy(inputs, session->info.inputs, count * sizeof *inputs);
    for (int i = 0; choice->overrides && i < session->initializer_count; i++)
        if (choice->overrides[i]) inputs[count++] = session->info.initializers[i];
    return cm_model_part(session->model, inputs, choice->outputs);
}

cm_function *cm_function_of_model(const cm_session *session, const cm_choice *choice) {
    static const cm_class class = {"function of a model", cm_function_destroy};
    cm_model *model = model_for(session, choice);
    cm_program *program = cm_status_of(model) ? cm_failure() : cm_program_new(model);
    CM_REQUIRE(cm_status_of(program));
    cm_function *function = cm_function_new(&class, cm_program_trace, program, model->info.inputs);
    CM_REQUIRE(cm_status_of(function));
    function->in_stages = cm_program_run_in_stages;
    function->holds_context = cm_retain(program);
    return separate_axes(function) ? cm_failure() : function;
}

/* ---- Opening ---- */

cm_status cm_save_optimized(const cm_session *session, cm_model *model) {
    const cm_session_options *options = &session->options;
    CM_TRY(cm_status_of(model));
    return cm_convert_model(
        model, options->optimized_path,
        (cm_convert_options){.optimize = options->optimization != CM_OPTIMIZE_NONE});
}

static cm_session *new_session(cm_model *model, const cm_session_options *options, bool is_survey) {
    cm_session *session = cm_session_new(options);
    CM_REQUIRE(cm_status_of(session));
    const cm_model_info *info = &model->info;
    session->model = cm_retain(model);
    session->is_survey = is_survey;
    session->info =
        (cm_session_info){info->inputs, info->outputs, info->initializers,
                          .metadata = info->metadata, .parameter_count = info->parameter_count};
    return cm_session_compile(session) ? cm_failure() : session;
}

cm_session *cm_survey_model(cm_model *model, const cm_session_options *options) {
    return new_session(model, options, true);
}

/* Saving uses up a model, so it reads the file, or else `bytes`, again. */
static cm_status save(const cm_session *session, const cm_exported_bytes *bytes) {
    if (!session->options.optimized_path) return CM_OK;
    if (bytes) return cm_save_optimized(session, cm_model_open_memory(bytes->data, bytes->size));
    if (session->model->is_file)
        return cm_save_optimized(session, cm_model_open(session->model->path));
    return cm_raise(CM_ERROR_ARGUMENT,
                    "`optimized_path` needs a whole model from a file, or cm_session_open_memory");
}

static cm_session *open_session(cm_model *model, const cm_exported_bytes *bytes,
                                const cm_session_options *options, const char *function) {
    CM_REQUIRE(cm_check_model(model, function));
    cm_scope scope = cm_scope_begin();
    cm_session *session = new_session(model, options, false);
    if (cm_status_of(session))
        cm_explain("cannot load '%s'", model->path);
    else
        save(session, bytes);
    return cm_scope_return(scope, session);
}

cm_session *cm_model_session_with(cm_model *model, const cm_session_options *options) {
    return open_session(model, NULL, options, "cm_model_session");
}

cm_session *cm_session_open_with(const char *path, const cm_session_options *options) {
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope, cm_model_session_with(cm_model_open(path), options));
}

cm_session *cm_session_open_memory_with(const void *data, size_t size,
                                        const cm_session_options *options) {
    cm_scope scope = cm_scope_begin();
    return cm_scope_return(scope,
                           open_session(cm_model_open_memory(data, size),
                                        &(cm_exported_bytes){data, size}, options, __func__));
}
