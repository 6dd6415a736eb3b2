/* With a cache, a group's rows are padded in front so that they end together, and each run reads
 * only the columns that are new. Without one, each run reads all, and the padding comes last. */
#include "base/options.h"
#include "text/pipeline/pipeline.h"
#include "text/pipeline/sampler.h"
#include "text/pipeline/transcript.h"

#include <cameo/ops.h>

#include <stdlib.h>

/* A run gives logits for each token that it reads, so a long prompt is read in parts. */
enum { DEFAULT_TOKENS = 64, MOST_TOKENS_IN_A_RUN = 512 };

struct job {
    const cm_pipeline *pipeline;
    cm_generate_options options;
    cm_key key; /* of the first prompt */
    cm_arena *arena;
    const cm_generation **results;
};

struct sequence {
    cm_row *row;
    CM_VECTOR(int64_t) ids;   /* the prompt's too */
    CM_VECTOR(double) scores; /* of the new ones */
    cm_transcript transcript;
    cm_ending ending;
};

/* ---- One sequence ---- */

static cm_status push_id(struct sequence *sequence, int64_t id) {
    return cm_push(&sequence->ids, id) ? CM_OK : CM_ERROR_MEMORY;
}

static cm_status start_sequence(const struct job *job, struct sequence *sequence, cm_row *row) {
    sequence->row = row;
    row->types = NULL;
    for (int64_t i = 0; i < row->count; i++) CM_TRY(push_id(sequence, row->ids[i]));
    return cm_transcript_start(&sequence->transcript, job->pipeline->info.tokenizer, row->ids,
                               row->count, job->options.stop);
}

static bool is_end_token(const struct job *job, int64_t id) {
    const cm_text_config *config = &job->pipeline->config;
    for (size_t i = 0; !job->options.ignore_end_tokens && i < config->end_count; i++)
        if (config->end_ids[i] == id) return true;
    return false;
}

static cm_status write_token(const struct job *job, struct sequence *sequence, int64_t id) {
    cm_transcript *transcript = &sequence->transcript;
    int64_t context = job->pipeline->info.context_length;
    if (is_end_token(job, id))
        sequence->ending = CM_ENDED_BY_TOKEN;
    else if ((int64_t)sequence->scores.count == job->options.max_tokens)
        sequence->ending = CM_ENDED_BY_LIMIT;
    else if (context && (int64_t)sequence->ids.count > context)
        sequence->ending = CM_ENDED_BY_CONTEXT;
    if (sequence->ending != CM_ENDED_BY_TOKEN) CM_TRY(cm_transcript_add(transcript, id));
    if (sequence->ending || transcript->has_stopped) CM_TRY(cm_transcript_close(transcript));
    if (transcript->has_stopped) sequence->ending = CM_ENDED_BY_STOP;
    cm_transcript_take(transcript);
    return CM_OK;
}

/* A copy of the bytes that ends in NUL, where `room` is not NULL. */
static char *terminated(char *room, const char *bytes, size_t first, size_t end) {
    if (room && end > first) memcpy(room, bytes + first, end - first);
    if (room) room[end - first] = '\0';
    return room;
}

static cm_status report_token(const struct job *job, struct sequence *sequence, cm_sample sample,
                              size_t first) {
    const cm_transcript *transcript = &sequence->transcript;
    size_t length = transcript->taken - first;
    const char *piece =
        terminated(cm_temporary(length + 1, 1), transcript->text.items, first, transcript->taken);
    if (!piece) return CM_ERROR_MEMORY;
    cm_generated_token token = {
        (int64_t)sequence->row->text, sample.id, sample.score, piece, length, sequence->ending};
    if (job->options.on_token(job->options.context, &token) && !sequence->ending)
        sequence->ending = CM_ENDED_BY_CALLBACK;
    return cm_scope_status();
}

/* The row of a sequence that has ended stays as it is, so what follows there is padding. */
static cm_status advance(const struct job *job, struct sequence *sequence, cm_tensor *logits) {
    cm_row *row = sequence->row;
    cm_history history = {
        sequence->ids.items, row->count, {job->key.seed, job->key.draw + row->text}};
    cm_sample sample;
    CM_TRY(cm_sample_token(logits, &history, &job->options, &sample));
    CM_TRY(push_id(sequence, sample.id));
    if (!cm_push(&sequence->scores, sample.score)) return CM_ERROR_MEMORY;
    row->ids = sequence->ids.items;
    size_t first = sequence->transcript.taken;
    CM_TRY(write_token(job, sequence, sample.id));
    if (job->options.on_token) CM_TRY(report_token(job, sequence, sample, first));
    row->count += !sequence->ending;
    return CM_OK;
}

static cm_status keep_result(const struct job *job, const struct sequence *sequence) {
    size_t count = sequence->scores.count, length = sequence->transcript.taken;
    size_t prompt_count = sequence->ids.count - count;
    cm_generation *result = cm_arena_allocate(job->arena, sizeof *result);
    int64_t *ids = cm_arena_allocate(job->arena, count * sizeof *ids);
    double *scores = cm_arena_allocate(job->arena, count * sizeof *scores);
    const char *text = terminated(cm_arena_allocate(job->arena, length + 1),
                                  sequence->transcript.text.items, 0, length);
    if (!result || !ids || !scores || !text) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        ids[i] = sequence->ids.items[prompt_count + i];
        scores[i] = sequence->scores.items[i];
    }
    *result = (cm_generation){
        text, length, (int64_t)count, ids, scores, (int64_t)prompt_count, sequence->ending};
    job->results[sequence->row->text] = result;
    return CM_OK;
}

/* ---- A group ---- */

struct progress {
    cm_row_group group;
    struct sequence *sequences;
    int64_t cached;      /* columns */
    cm_tensor *previous; /* the result that holds them, with a reference */
};

/* The columns that the sequences have which go on; 0 if there are none. */
static int64_t columns_needed(const struct progress *progress) {
    int64_t columns = 0;
    for (int64_t i = 0; i < progress->group.count; i++) {
        const cm_row *row = progress->sequences[i].row;
        if (!progress->sequences[i].ending) columns = CM_MAX(columns, row->offset + row->count);
    }
    return columns;
}

static int64_t end_of_run(const cm_text_ports *ports, const struct progress *progress,
                          int64_t needed) {
    int64_t most = ports->fixed_columns ? 1 : MOST_TOKENS_IN_A_RUN / progress->group.count;
    return ports->reads_in_parts ? CM_MIN(needed, progress->cached + CM_MAX(most, 1)) : needed;
}

static cm_status run_once(const struct job *job, struct progress *progress, int64_t needed) {
    const cm_pipeline *pipeline = job->pipeline;
    int64_t first = progress->cached, end = end_of_run(&pipeline->ports, progress, needed);
    cm_tensor *result =
        cm_run_columns(pipeline, progress->group, first, end, progress->previous, job->options.run);
    cm_tensor *logits = cm_output_of(pipeline, result, pipeline->ports.output, 3, progress->group,
                                     pipeline->info.has_cache ? 1 : end);
    CM_TRY(cm_status_of(logits));
    if (pipeline->info.has_cache) {
        cm_replace(&progress->previous, result);
        progress->cached = end;
    }
    for (int64_t i = 0; end == needed && i < progress->group.count; i++) {
        struct sequence *sequence = &progress->sequences[i];
        if (sequence->ending) continue;
        int64_t last = pipeline->info.has_cache ? -1 : sequence->row->count - 1;
        cm_scope scope = cm_scope_begin();
        advance(job, sequence, cm_select(cm_select(logits, 0, i), 0, last));
        CM_TRY(cm_scope_leave(scope));
    }
    return CM_OK;
}

static cm_status run_to_the_end(const struct job *job, struct progress *progress) {
    cm_row *rows = progress->group.rows;
    for (int64_t i = 0; i < progress->group.count; i++) {
        if (job->pipeline->info.has_cache) rows[i].offset = rows->count - rows[i].count;
        CM_TRY(start_sequence(job, &progress->sequences[i], &rows[i]));
    }
    for (int64_t needed; (needed = columns_needed(progress));) {
        cm_scope scope = cm_scope_begin();
        run_once(job, progress, needed);
        CM_TRY(cm_scope_leave(scope));
    }
    for (int64_t i = 0; i < progress->group.count; i++)
        CM_TRY(keep_result(job, &progress->sequences[i]));
    return CM_OK;
}

static cm_status generate_group(const struct job *job, cm_row_group group) {
    cm_scope scope = cm_scope_begin();
    struct progress progress = {group, cm_temporary((size_t)group.count, sizeof(struct sequence))};
    if (progress.sequences) run_to_the_end(job, &progress);
    for (int64_t i = 0; progress.sequences && i < group.count; i++) {
        free(progress.sequences[i].ids.items);
        free(progress.sequences[i].scores.items);
        free(progress.sequences[i].transcript.text.items);
    }
    cm_release(progress.previous);
    return cm_scope_leave(scope);
}

/* ---- A call ---- */

static cm_status complete_options(struct job *job) {
    cm_generate_options *options = &job->options;
    CM_TRY(cm_check_sampling(options));
    if (options->max_tokens < 0)
        return cm_raise(CM_ERROR_ARGUMENT, "`max_tokens` must not be negative");
    for (const char *const *stop = options->stop; stop && *stop; stop++)
        CM_TRY(cm_check_stop(*stop));
    if (!options->max_tokens) options->max_tokens = job->pipeline->config.max_tokens;
    if (!options->max_tokens) options->max_tokens = DEFAULT_TOKENS;
    return CM_OK;
}

static cm_status generate(struct job *job, const char *const prompts[]) {
    CM_TRY(complete_options(job));
    const cm_generate_options *options = &job->options;
    int64_t context = job->pipeline->info.context_length;
    cm_encode_options encoding = {.lengths = options->lengths,
                                  .no_special_tokens = options->no_special_tokens};
    if (options->truncate) {
        encoding.truncate = CM_TRUNCATE_LONGEST;
        encoding.truncate_left = true;
        encoding.max_length = context - CM_MIN(options->max_tokens, context / 2);
    }
    cm_row_group rest;
    CM_TRY(cm_encode_rows(job->pipeline, prompts, NULL, encoding, &rest));
    job->results =
        cm_arena_allocate(job->arena, (size_t)(rest.count + 1) * sizeof(cm_generation *));
    if (!job->results) return CM_ERROR_MEMORY;
    job->results[rest.count] = NULL;
    job->key = (cm_key){options->seed};
    if (!options->seed && cm_draws_tokens(options)) job->key = cm_take_draws(rest.count);
    int64_t growth = CM_MIN(options->max_tokens - 1, INT32_MAX);
    while (rest.count) CM_TRY(generate_group(job, cm_take_group(job->pipeline, &rest, growth)));
    return CM_OK;
}

const cm_generation *const *cm_generate_batch_with(cm_pipeline *pipeline,
                                                   const char *const prompts[],
                                                   const cm_generate_options *given) {
    CM_READ_OPTIONS(cm_generate_options, options, given, NULL);
    if (cm_check_pipeline(pipeline, CM_GENERATOR, "cm_generate")) return NULL;
    struct job job = {pipeline, options, .arena = cm_arena_new()};
    if (!job.arena) return NULL;
    cm_scope scope = cm_scope_begin();
    generate(&job, prompts);
    return cm_scope_leave(scope) ? NULL : job.results;
}

const cm_generation *cm_generate_with(cm_pipeline *pipeline, const char *prompt,
                                      const cm_generate_options *options) {
    if (cm_check_text(prompt, "cm_generate")) return NULL;
    const cm_generation *const *results =
        cm_generate_batch_with(pipeline, CM_NAMES(prompt), options);
    return results ? *results : NULL;
}
