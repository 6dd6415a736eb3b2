/* What the three tasks share: the settings of a model, its ports, and batches of rows for it. */
#ifndef CM_TEXT_PIPELINE_PIPELINE_H
#define CM_TEXT_PIPELINE_PIPELINE_H

#include "onnx/arena.h"
#include "session/manager.h"
#include "text/files.h"

#include <cameo/pipeline.h>

typedef enum cm_scoring { CM_SCORE_SOFTMAX, CM_SCORE_SIGMOID, CM_SCORE_LOGIT } cm_scoring;

/* What a folder says beyond the pipeline's info. */
typedef struct cm_text_config {
    cm_scoring scoring;
    cm_pooling pooling;
    const char *pooling_problem; /* why the folder's own way cannot be followed */
    int64_t pad_id, start_id;    /* -1 if unknown */
    const int64_t *end_ids;
    size_t end_count;
    int64_t first_position, max_tokens;
} cm_text_config;

typedef struct cm_text_input {
    enum cm_input_role {
        CM_TAKES_IDS,
        CM_TAKES_MASK,
        CM_TAKES_TYPES,
        CM_TAKES_POSITIONS,
        CM_TAKES_BRANCH,
        CM_TAKES_KEPT_LOGITS,
        CM_TAKES_PAST,
        CM_INPUT_ROLES
    } role;
    int present, batch_axis, length_axis; /* of a past; its batch's axis may be -1 */
} cm_text_input;

typedef struct cm_text_ports {
    cm_text_input *inputs; /* for each of the session's */
    int input_count;
    bool takes[CM_INPUT_ROLES];
    int64_t fixed_rows, fixed_columns; /* 0 if dynamic */
    int output;                        /* the logits, or the tokens' vectors */
    int pooled_output;                 /* or -1 */
    bool mixes_rows;                   /* a row's result would depend on the others */
    bool allows_padding;               /* so that rows of several lengths can run together */
    bool reads_in_parts;               /* it can go on from its cache with any number of tokens */
} cm_text_ports;

struct cm_pipeline {
    cm_service service;
    cm_arena *arena;
    cm_pipeline_info info;
    cm_text_config config;
    cm_text_ports ports;
};

/* `kind` is 0 for any. */
cm_status cm_check_pipeline(const cm_pipeline *pipeline, cm_pipeline_kind kind,
                            const char *function);

static inline cm_status cm_check_text(const char *text, const char *function) {
    return text ? CM_OK : cm_raise(CM_ERROR_ARGUMENT, "%s: the text is NULL", function);
}

cm_status cm_bind_ports(cm_pipeline *pipeline);

/* Sets the config, the labels and the context's length. */
cm_status cm_read_configs(const cm_model_folder *folder, cm_pipeline *pipeline);

/* ---- Batches ---- */

/* A text's tokens, which start at the column `offset`. The other columns are padding. */
typedef struct cm_row {
    size_t text; /* its place among the caller's */
    const int64_t *ids, *types;
    int64_t count, offset;
} cm_row;

/* Rows that run together. */
typedef struct cm_row_group {
    cm_row *rows; /* the longest first */
    int64_t count;
} cm_row_group;

/* Encodes each text, with its element of `seconds` and of the options' lengths. Without a
 * `max_length` there, the context is the limit. The rows come longest first, in the current scope.
 */
cm_status cm_encode_rows(const cm_pipeline *pipeline, const char *const texts[],
                         const char *const seconds[], cm_encode_options options, cm_row_group *all);

/* Takes the next group off the front of `rest`. Each row may yet gain `growth` tokens. */
cm_row_group cm_take_group(const cm_pipeline *pipeline, cm_row_group *rest, int64_t growth);

/* Runs the columns from `first` up to `end`. `previous` is the result of those before, or NULL. */
cm_tensor *cm_run_columns(const cm_pipeline *pipeline, cm_row_group group, int64_t first,
                          int64_t end, cm_tensor *previous, const cm_run_options *given);

/* A checked output of such a run, which has this rank, some width, and at least the group's rows.
 * With three axes, it has at least `columns` too. */
cm_tensor *cm_output_of(const cm_pipeline *pipeline, cm_tensor *result, int output, int rank,
                        cm_row_group group, int64_t columns);

#endif
