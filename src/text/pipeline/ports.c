/* Telling what a model's inputs and outputs are, by the names that exporters give them. */
#include "session/session.h"
#include "tensor/values.h"
#include "text/pipeline/pipeline.h"

static int find_port(const cm_port ports[], const char *const names[]) {
    for (; *names; names++)
        for (int i = 0; ports[i].name; i++)
            if (!strcmp(ports[i].name, *names)) return i;
    return -1;
}

/* What follows the first of the prefixes that the name has, or NULL. */
static const char *after(const char *name, const char *const prefixes[]) {
    for (; *prefixes; prefixes++)
        if (!strncmp(name, *prefixes, strlen(*prefixes))) return name + strlen(*prefixes);
    return NULL;
}

#define PAST CM_NAMES("past_key_values", "past")
#define PRESENT CM_NAMES("present_key_values", "present")

/* ---- Inputs ---- */

static cm_status bind_past(const cm_pipeline *pipeline, const cm_port *port, cm_text_input *input) {
    const cm_port *outputs = cm_session_outputs(pipeline->info.session);
    *input = (cm_text_input){CM_TAKES_PAST, -1, -1, -1};
    for (int i = 0; outputs[i].name; i++) {
        const char *rest = after(outputs[i].name, PRESENT);
        if (rest && !strcmp(rest, after(port->name, PAST))) input->present = i;
    }
    if (input->present < 0 && pipeline->info.kind == CM_GENERATOR)
        return cm_raise(CM_ERROR_UNSUPPORTED, "its input '%s' has no output 'present%s'",
                        port->name, after(port->name, PAST));
    int dynamic = 0;
    for (int axis = 0; axis < port->shape.rank; axis++) {
        if (!port->shape.dims[axis].expression) continue;
        input->batch_axis = input->length_axis;
        input->length_axis = axis;
        dynamic++;
    }
    if (dynamic == 2 || (dynamic == 1 && pipeline->ports.fixed_rows)) return CM_OK;
    return cm_raise(CM_ERROR_UNSUPPORTED,
                    "its input '%s' is %s, but a cache needs a dynamic length, and fixed sizes "
                    "apart from that and the batch",
                    port->name, cm_port_text(port).chars);
}

static cm_status bind_input(const cm_pipeline *pipeline, const cm_port *port,
                            cm_text_input *input) {
    static const struct {
        const char *name;
        enum cm_input_role role;
    } roles[] = {
        {"attention_mask", CM_TAKES_MASK},
        {"input_mask", CM_TAKES_MASK},
        {"token_type_ids", CM_TAKES_TYPES},
        {"segment_ids", CM_TAKES_TYPES},
        {"position_ids", CM_TAKES_POSITIONS},
        {"use_cache_branch", CM_TAKES_BRANCH},
        {"num_logits_to_keep", CM_TAKES_KEPT_LOGITS},
    };
    if (after(port->name, CM_NAMES("encoder_", "decoder_")))
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "its input '%s' is an encoder-decoder's, and those are not supported",
                        port->name);
    if (after(port->name, PAST)) return bind_past(pipeline, port, input);
    for (size_t i = 0; i < CM_COUNT(roles); i++) {
        if (strcmp(port->name, roles[i].name) != 0) continue;
        input->role = roles[i].role;
        return CM_OK;
    }
    return cm_raise(CM_ERROR_UNSUPPORTED,
                    "its input '%s' is not one of input_ids, attention_mask, token_type_ids, "
                    "position_ids, use_cache_branch, num_logits_to_keep and past_key_values",
                    port->name);
}

static int64_t fixed_size(const cm_port *port, int axis) {
    return port->shape.rank < 0 || port->shape.dims[axis].expression ? 0
                                                                     : port->shape.dims[axis].size;
}

/* Without their usual name, the ids come first. */
static cm_status bind_inputs(cm_pipeline *pipeline) {
    const cm_port *inputs = cm_session_inputs(pipeline->info.session);
    cm_text_ports *ports = &pipeline->ports;
    int named = find_port(inputs, CM_NAMES("input_ids"));
    const cm_port *ids = &inputs[CM_MAX(named, 0)];
    if (!ids->name) return cm_raise(CM_ERROR_UNSUPPORTED, "it has no inputs");
    if (ids->container || (ids->dtype != CM_I64 && ids->dtype != CM_I32) ||
        (ids->shape.rank >= 0 && ids->shape.rank != 2))
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "its input '%s' is %s, not the ids of tokens as [batch, length]", ids->name,
                        cm_port_text(ids).chars);
    ports->fixed_rows = fixed_size(ids, 0);
    ports->fixed_columns = fixed_size(ids, 1);
    ports->input_count = cm_port_count(inputs);
    ports->inputs =
        cm_arena_allocate(pipeline->arena, (size_t)ports->input_count * sizeof *ports->inputs);
    if (!ports->inputs) return CM_ERROR_MEMORY;
    for (int i = 0; i < ports->input_count; i++) {
        ports->inputs[i] = (cm_text_input){CM_TAKES_IDS};
        if (&inputs[i] != ids) CM_TRY(bind_input(pipeline, &inputs[i], &ports->inputs[i]));
        ports->takes[ports->inputs[i].role] = true;
    }
    return CM_OK;
}

/* ---- Outputs ---- */

/* Without a usual name it is the first, unless that has the name of another task's. */
static cm_status bind_outputs(cm_pipeline *pipeline) {
    const cm_port *outputs = cm_session_outputs(pipeline->info.session);
    cm_text_ports *ports = &pipeline->ports;
    bool embeds = pipeline->info.kind == CM_EMBEDDER;
    int logits = find_port(outputs, CM_NAMES("logits"));
    int vectors = find_port(outputs, CM_NAMES("token_embeddings", "last_hidden_state"));
    int pooled = find_port(outputs, CM_NAMES("sentence_embedding"));
    if (vectors < 0) vectors = pooled;
    ports->output = embeds ? vectors : logits;
    if (ports->output < 0 && (!outputs->name || (embeds ? logits : vectors) == 0))
        return cm_raise(CM_ERROR_UNSUPPORTED, "it gives no %s; its outputs are: %s",
                        embeds ? "last_hidden_state" : "logits", cm_port_names(outputs).chars);
    ports->output = CM_MAX(ports->output, 0);
    const cm_port *port = &outputs[ports->output];
    ports->pooled_output = pooled < 0 && port->shape.rank == 2 ? ports->output : pooled;
    bool classifies = pipeline->info.kind == CM_CLASSIFIER;
    if (port->shape.rank < 0 || port->shape.rank == (classifies ? 2 : 3) ||
        (embeds && port->shape.rank == 2))
        return CM_OK;
    return cm_raise(CM_ERROR_UNSUPPORTED, "its output '%s' is %s, not %s", port->name,
                    cm_port_text(port).chars,
                    classifies ? "[batch, classes]" : "[batch, length, width]");
}

/* ---- Which rows can run together ---- */

static bool has_operator(const cm_pipeline *pipeline, const char *part_of_name) {
    const cm_model *model = pipeline->info.session->model;
    const cm_tally *tally = model ? model->info.operators : NULL;
    while (tally && tally->name && !strstr(tally->name, part_of_name)) tally++;
    return tally && tally->name;
}

/* Without a cache, a generator's padding comes last, where no token can see it. With one it comes
 * first, so the model must be told the positions; and GroupQueryAttention, which takes the sum of
 * the mask for the length, would misplace it. */
static bool allows_padding(const cm_pipeline *pipeline) {
    const bool *takes = pipeline->ports.takes;
    if (pipeline->info.kind != CM_GENERATOR)
        return takes[CM_TAKES_MASK] || pipeline->ports.fixed_columns;
    return !takes[CM_TAKES_PAST] || (takes[CM_TAKES_MASK] && takes[CM_TAKES_POSITIONS] &&
                                     !has_operator(pipeline, "GroupQueryAttention"));
}

cm_status cm_bind_ports(cm_pipeline *pipeline) {
    CM_TRY(bind_inputs(pipeline));
    CM_TRY(bind_outputs(pipeline));
    cm_pipeline_info *info = &pipeline->info;
    int64_t columns = pipeline->ports.fixed_columns;
    /* These scale activations by their range over the whole batch. */
    pipeline->ports.mixes_rows = has_operator(pipeline, "DynamicQuantize");
    pipeline->ports.allows_padding = allows_padding(pipeline);
    info->has_cache = info->kind == CM_GENERATOR && pipeline->ports.takes[CM_TAKES_PAST];
    /* A merged decoder's branch for the cache may have been traced for one token alone. */
    pipeline->ports.reads_in_parts =
        info->has_cache && (columns || !pipeline->ports.takes[CM_TAKES_BRANCH]);
    if (info->has_cache && columns > 1)
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "it has a cache, but takes %lld tokens at a time and never one",
                        (long long)columns);
    if (!info->has_cache && columns && (!info->context_length || columns < info->context_length))
        info->context_length = columns;
    return CM_OK;
}
