/* From texts to rows of tokens, from rows to groups, and from a group to a run of the session. */
#include "base/options.h"
#include "tensor/values.h"
#include "text/pipeline/pipeline.h"

#include <cameo/ops.h>

#include <inttypes.h>
#include <stdlib.h>

/* A group is large enough to keep a device busy, and small enough to bound the memory of a run,
 * in which a generator gives a row of logits for each token. */
enum { MOST_ROWS = 32, MOST_TOKENS = 4096, MOST_LOGIT_ROWS = 1024, FREE_PADDING = 8 };

/* ---- Rows ---- */

static cm_status encode_row(const cm_pipeline *pipeline, const char *text, const char *second,
                            const cm_encode_options *options, cm_row *row) {
    const cm_encoding *encoding = cm_encode_with(pipeline->info.tokenizer, text, second, options);
    if (!encoding) return cm_last_status();
    int64_t context = pipeline->info.context_length;
    if (context && encoding->count > context)
        return cm_raise(CM_ERROR_RANGE,
                        "the text has %" PRId64 " tokens, but the model's context holds %" PRId64
                        "; shorten it, or ask for it to be truncated",
                        encoding->count, context);
    *row = (cm_row){row->text, encoding->ids, encoding->type_ids, encoding->count};
    if (row->count) return CM_OK;
    if (pipeline->config.start_id < 0)
        return cm_raise(CM_ERROR_ARGUMENT, "the text has no tokens, and the model needs one");
    *row = (cm_row){row->text, &pipeline->config.start_id, NULL, 1};
    return CM_OK;
}

static int longest_first(const void *a, const void *b) {
    const cm_row *x = a, *y = b;
    if (x->count != y->count) return x->count > y->count ? -1 : 1;
    return x->text < y->text ? -1 : 1;
}

cm_status cm_encode_rows(const cm_pipeline *pipeline, const char *const texts[],
                         const char *const seconds[], cm_encode_options options,
                         cm_row_group *all) {
    if (!texts) return cm_raise(CM_ERROR_ARGUMENT, "the list of texts is NULL");
    if (options.truncate && !pipeline->info.context_length) options.truncate = CM_TRUNCATE_NONE;
    if (options.truncate && !options.max_length) options.max_length = pipeline->info.context_length;
    options.struct_size = CM_OPTIONS_SIZE(cm_encode_options);
    size_t count = 0;
    while (texts[count]) count++;
    *all = (cm_row_group){cm_temporary(count, sizeof(cm_row)), (int64_t)count};
    if (!all->rows) return CM_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        all->rows[i].text = i;
        if (encode_row(pipeline, texts[i], seconds ? seconds[i] : NULL, &options, &all->rows[i]))
            return count > 1 ? cm_explain("texts[%zu]", i) : cm_last_status();
        if (options.lengths) options.lengths++;
        if (options.second_lengths) options.second_lengths++;
    }
    qsort(all->rows, count, sizeof(cm_row), longest_first);
    return CM_OK;
}

/* ---- Groups ---- */

cm_row_group cm_take_group(const cm_pipeline *pipeline, cm_row_group *rest, int64_t growth) {
    const cm_text_ports *ports = &pipeline->ports;
    int64_t longest = rest->rows->count, context = pipeline->info.context_length;
    int64_t columns = CM_MAX(longest, ports->fixed_columns);
    if (!pipeline->info.has_cache) columns += growth;
    bool is_wide = pipeline->info.kind == CM_GENERATOR && !ports->reads_in_parts;
    int64_t most = CM_MIN(MOST_ROWS, (is_wide ? MOST_LOGIT_ROWS : MOST_TOKENS) / columns);
    if (ports->fixed_rows) most = ports->fixed_rows;
    if (ports->mixes_rows) most = 1;
    /* Padding in front takes up context, which a shorter row might come to need. */
    bool pads = ports->allows_padding && (!context || growth <= context - longest);
    int64_t least = !pads                      ? longest
                    : ports->fixed_columns > 1 ? 0
                                               : longest - longest / 4 - FREE_PADDING - growth;
    cm_row_group group = {rest->rows, 1};
    while (group.count < CM_MIN(rest->count, most) && rest->rows[group.count].count >= least)
        group.count++;
    *rest = (cm_row_group){rest->rows + group.count, rest->count - group.count};
    return group;
}

/* ---- Runs ---- */

static int64_t element_of(const cm_pipeline *pipeline, enum cm_input_role role, const cm_row *row,
                          int64_t column) {
    int64_t at = column - row->offset;
    bool is_token = at >= 0 && at < row->count;
    if (role == CM_TAKES_IDS) return is_token ? row->ids[at] : pipeline->config.pad_id;
    if (role == CM_TAKES_TYPES) return is_token && row->types ? row->types[at] : 0;
    if (role == CM_TAKES_POSITIONS) return is_token ? pipeline->config.first_position + at : 0;
    return is_token;
}

/* The rows that a fixed batch has to spare repeat the first. */
static cm_tensor *matrix_of(const cm_pipeline *pipeline, enum cm_input_role role,
                            cm_row_group group, int64_t first, int64_t end) {
    int64_t rows = CM_MAX(group.count, pipeline->ports.fixed_rows);
    cm_tensor *x = cm_tensor_blank(&(cm_type){CM_I64, CM_SHAPE(rows, end - first)}, "a batch");
    CM_REQUIRE(cm_status_of(x));
    int64_t *element = cm_elements(x);
    for (int64_t r = 0; r < rows; r++)
        for (int64_t column = first; column < end; column++)
            *element++ = element_of(pipeline, role, &group.rows[r < group.count ? r : 0], column);
    return x;
}

static cm_tensor *empty_past(const cm_port *port, const cm_text_input *input, int64_t rows) {
    cm_shape shape = port->shape;
    if (input->batch_axis >= 0) shape.dims[input->batch_axis] = cm_fixed(rows);
    shape.dims[input->length_axis] = cm_fixed(0);
    return cm_tensor_new(port->dtype, shape, NULL);
}

static cm_tensor *number_for(const cm_port *port, int64_t number) {
    cm_shape shape = port->shape.rank ? CM_SHAPE(1) : CM_SCALAR_SHAPE;
    return cm_cast(cm_tensor_new(CM_I64, shape, &number), port->dtype);
}

static cm_tensor *input_of(const cm_pipeline *pipeline, int index, cm_row_group group,
                           int64_t first, int64_t end, cm_tensor *previous) {
    const cm_port *port = &cm_session_inputs(pipeline->info.session)[index];
    const cm_text_input *input = &pipeline->ports.inputs[index];
    if (input->role == CM_TAKES_PAST)
        return previous ? cm_member_at(previous, input->present)
                        : empty_past(port, input, CM_MAX(group.count, pipeline->ports.fixed_rows));
    if (input->role == CM_TAKES_BRANCH) return number_for(port, previous != NULL);
    /* The last, or 0 for all of them. */
    if (input->role == CM_TAKES_KEPT_LOGITS) return number_for(port, pipeline->info.has_cache);
    if (input->role == CM_TAKES_MASK) first = 0;
    return cm_cast(matrix_of(pipeline, input->role, group, first, end), port->dtype);
}

cm_tensor *cm_run_columns(const cm_pipeline *pipeline, cm_row_group group, int64_t first,
                          int64_t end, cm_tensor *previous, const cm_run_options *given) {
    CM_READ_OPTIONS(cm_run_options, run, given, cm_failure());
    if (run.inputs || run.outputs || run.buffers)
        return cm_fail(CM_ERROR_ARGUMENT, "a pipeline's runs take no inputs, outputs or buffers");
    const cm_text_ports *ports = &pipeline->ports;
    end = CM_MAX(end, first + ports->fixed_columns);
    cm_tensor **inputs = cm_temporary((size_t)ports->input_count + 1, sizeof(cm_tensor *));
    CM_REQUIRE(!inputs);
    for (int i = 0; i < ports->input_count; i++)
        CM_REQUIRE(cm_status_of(inputs[i] = input_of(pipeline, i, group, first, end, previous)));
    cm_tensor *result = cm_session_run_with(pipeline->info.session, inputs, &run);
    cm_status status = cm_status_of(result);
    if (status != CM_ERROR_RANGE && status != CM_ERROR_SHAPE) return result;
    cm_explain("the model failed on %" PRId64 " tokens; its context may be shorter, or the "
               "tokenizer may not be its own",
               end);
    return cm_failure();
}

cm_tensor *cm_output_of(const cm_pipeline *pipeline, cm_tensor *result, int output, int rank,
                        cm_row_group group, int64_t columns) {
    CM_REQUIRE(cm_status_of(result));
    cm_tensor *x = cm_member_at(result, output);
    if (cm_is_numeric(x) && x->type.shape.rank == rank && cm_size(x, 0) >= group.count &&
        cm_size(x, -1) && (rank == 2 || cm_size(x, 1) >= columns))
        return x;
    return cm_fail(CM_ERROR_SHAPE, "the model's output '%s' is %s, not [batch, %swidth]",
                   cm_session_outputs(pipeline->info.session)[output].name, cm_value_text(x).chars,
                   rank == 2 ? "" : "length, ");
}
