/* From texts to rows of ids: truncation, templates and padding. */
#include "base/options.h"
#include "text/tokenizer/tokenizer.h"

#include <stdlib.h>

enum { LONGEST_TEXT = 1 << 30 /* bytes */, LONGEST_PADDING = 1 << 30 };

/* A text or a pair, whose tokens lie among the encoder's. */
struct row {
    const cm_template *items;
    size_t first[2], count[2];
    size_t special_count, truncated;
};

static size_t length_of(const struct row *row) {
    return row->count[0] + row->count[1] + row->special_count;
}

static cm_status check_options(const cm_tokenizer *tokenizer, const cm_encode_options *options,
                               const char *function) {
    CM_TRY(cm_check(tokenizer, &cm_tokenizer_class, function));
    const char *problem = NULL;
    if (options->max_length < 0 || options->pad_to < 0 || options->pad_multiple < 0)
        problem = "max_length, pad_to and pad_multiple cannot be negative";
    else if (options->pad_to > LONGEST_PADDING || options->pad_multiple > LONGEST_PADDING)
        problem = "pad_to and pad_multiple cannot pass 2^30";
    else if ((unsigned)options->truncate > CM_TRUNCATE_SECOND)
        problem = "truncate is no cm_truncation";
    else if (options->truncate && !options->max_length)
        problem = "truncate needs a max_length";
    if (problem) return cm_raise(CM_ERROR_ARGUMENT, "%s: %s", function, problem);
    if (options->pad_token && cm_token_id(tokenizer, options->pad_token) < 0)
        return cm_raise(CM_ERROR_ARGUMENT, "%s: the vocabulary lacks the pad_token '%s'", function,
                        options->pad_token);
    return CM_OK;
}

/* ---- Splitting and truncating ---- */

static cm_status split(cm_encoder *encoder, const char *name, const char *text,
                       const size_t *given_length) {
    size_t length = given_length ? *given_length : strlen(text);
    if (length > LONGEST_TEXT)
        return cm_raise(CM_ERROR_RANGE, "the %s has %zu bytes, and the limit is 1 GiB", name,
                        length);
    size_t valid = cm_valid_prefix(text, length);
    if (valid < length)
        return cm_raise(CM_ERROR_FORMAT, "the %s is not valid UTF-8: byte %zu is 0x%02x", name,
                        valid + 1, (unsigned char)text[valid]);
    return cm_split_text(encoder, (cm_piece){text, length});
}

/* The shorter keeps all that it has, up to half the room. An odd place goes to the longer. */
static void share_room(size_t kept[2], size_t room) {
    int shorter = kept[0] > kept[1];
    kept[shorter] = CM_MIN(kept[shorter], room / 2);
    kept[!shorter] = room - kept[shorter];
}

static cm_status truncate_row(struct row *row, const cm_encode_options *options, bool is_pair) {
    size_t length = length_of(row), most = (size_t)options->max_length;
    if (!most || length <= most) return CM_OK;
    if (!options->truncate)
        return cm_raise(CM_ERROR_RANGE, "the %s has %zu tokens, and the limit is %zu",
                        is_pair ? "pair of texts" : "text", length, most);
    if (most < row->special_count)
        return cm_raise(CM_ERROR_RANGE,
                        "a max_length of %zu has no room for the %zu special tokens", most,
                        row->special_count);
    size_t kept[2] = {row->count[0], row->count[1]};
    int side = options->truncate == CM_TRUNCATE_SECOND;
    row->truncated = length - most;
    if (options->truncate == CM_TRUNCATE_LONGEST)
        share_room(kept, most - row->special_count);
    else if (kept[side] > row->truncated)
        kept[side] -= row->truncated;
    else
        return cm_raise(CM_ERROR_RANGE, "%zu tokens must be cut, but the %s text has only %zu",
                        row->truncated, side ? "second" : "first", kept[side]);
    for (side = 0; side < 2; side++) {
        if (options->truncate_left) row->first[side] += row->count[side] - kept[side];
        row->count[side] = kept[side];
    }
    return CM_OK;
}

static cm_status make_row(cm_encoder *encoder, const char *const texts[2], size_t index,
                          const cm_encode_options *options, struct row *row) {
    bool is_pair = texts[1];
    row->items = &encoder->tokenizer->templates[is_pair];
    if (!cm_template_fits(row->items, is_pair))
        return cm_raise(CM_ERROR_UNSUPPORTED,
                        "the tokenizer's template for a pair does not have each text once");
    row->special_count = options->no_special_tokens ? 0 : row->items->count - 1 - is_pair;
    for (int side = 0; side <= is_pair; side++) {
        const size_t *lengths = side ? options->second_lengths : options->lengths;
        row->first[side] = encoder->tokens.count;
        CM_TRY(split(encoder, side ? "second text" : "text", texts[side],
                     lengths ? &lengths[index] : NULL));
        row->count[side] = encoder->tokens.count - row->first[side];
    }
    return truncate_row(row, options, is_pair);
}

/* ---- Laying rows out. Each array holds all of the rows, one after another. ---- */

struct sheet {
    int64_t *ids, *type_ids, *attention_mask;
    cm_span *offsets;
    int8_t *sources;
    size_t at;
};

static void put(struct sheet *sheet, cm_found_token token, int32_t type_id, int source,
                bool is_real) {
    size_t at = sheet->at++;
    sheet->ids[at] = token.id;
    sheet->type_ids[at] = type_id;
    sheet->attention_mask[at] = is_real;
    sheet->offsets[at] = (cm_span){token.origin.start, token.origin.end};
    sheet->sources[at] = (int8_t)source;
}

static void put_padding(struct sheet *sheet, const cm_tokenizer *tokenizer,
                        const cm_encode_options *options, size_t count) {
    int32_t id = options->pad_token ? (int32_t)cm_token_id(tokenizer, options->pad_token)
                                    : tokenizer->pad_id;
    while (count--) put(sheet, (cm_found_token){id}, tokenizer->pad_type_id, -1, false);
}

static void put_row(struct sheet *sheet, const cm_encoder *encoder, const struct row *row,
                    const cm_encode_options *options, size_t width) {
    if (options->pad_left) put_padding(sheet, encoder->tokenizer, options, width - length_of(row));
    for (size_t i = 0; i < row->items->count; i++) {
        cm_template_item item = row->items->items[i];
        int side = item.id == CM_SECOND_TEXT;
        if (item.id >= 0 && !options->no_special_tokens)
            put(sheet, (cm_found_token){item.id}, item.type_id, -1, true);
        for (size_t j = 0; item.id < 0 && j < row->count[side]; j++)
            put(sheet, encoder->tokens.items[row->first[side] + j], item.type_id, side, true);
    }
    if (!options->pad_left) put_padding(sheet, encoder->tokenizer, options, width - length_of(row));
}

/* An encoding for each of one or more rows, or NULL on failure. */
static const cm_encoding *lay_out(const cm_encoder *encoder, const struct row rows[], size_t count,
                                  const cm_encode_options *options) {
    size_t width = (size_t)options->pad_to;
    for (size_t i = 0; i < count; i++) width = CM_MAX(width, length_of(&rows[i]));
    if (options->pad_multiple) width = cm_round_up(width, (size_t)options->pad_multiple);
    size_t cell_bytes = 3 * sizeof(int64_t) + sizeof(cm_span) + sizeof(int8_t),
           cells = count * width;
    if (width > SIZE_MAX / 2 / cell_bytes) return cm_fail_memory(), NULL;
    cm_encoding *encodings = cm_temporary(count, sizeof *encodings + width * cell_bytes);
    if (!encodings) return NULL;

    struct sheet sheet = {(int64_t *)(encodings + count)};
    sheet.type_ids = sheet.ids + cells;
    sheet.attention_mask = sheet.type_ids + cells;
    sheet.offsets = (cm_span *)(sheet.attention_mask + cells);
    sheet.sources = (int8_t *)(sheet.offsets + cells);
    for (size_t i = 0; i < count; i++) {
        encodings[i] = (cm_encoding){(int64_t)width,
                                     sheet.ids + sheet.at,
                                     sheet.type_ids + sheet.at,
                                     sheet.attention_mask + sheet.at,
                                     sheet.offsets + sheet.at,
                                     sheet.sources + sheet.at,
                                     (int64_t)rows[i].truncated};
        put_row(&sheet, encoder, &rows[i], options, width);
    }
    return encodings;
}

/* ---- The calls ---- */

const cm_encoding *cm_encode_with(cm_tokenizer *tokenizer, const char *text, const char *second,
                                  const cm_encode_options *options) {
    CM_READ_OPTIONS(cm_encode_options, read, options, NULL);
    if (check_options(tokenizer, &read, "cm_encode")) return NULL;
    if (!text) return cm_fail(CM_ERROR_ARGUMENT, "cm_encode: the text is NULL"), NULL;
    cm_encoder encoder = {tokenizer, read.as_plain_text};
    struct row row = {0};
    const cm_encoding *encoding = make_row(&encoder, (const char *[]){text, second}, 0, &read, &row)
                                      ? NULL
                                      : lay_out(&encoder, &row, 1, &read);
    cm_encoder_free(&encoder);
    return encoding;
}

static const cm_encoding *encode_all(cm_tokenizer *tokenizer, const char *const texts[],
                                     const char *const seconds[], size_t count,
                                     const cm_encode_options *options) {
    cm_encoder encoder = {tokenizer, options->as_plain_text};
    struct row *rows = cm_allocate(count, sizeof *rows);
    cm_status status = rows ? CM_OK : CM_ERROR_MEMORY;
    for (size_t i = 0; i < count && !status; i++) {
        status = make_row(&encoder, (const char *[]){texts[i], seconds ? seconds[i] : NULL}, i,
                          options, &rows[i]);
        if (status && count > 1) cm_explain("texts[%zu]", i);
    }
    const cm_encoding *encodings = status ? NULL : lay_out(&encoder, rows, count, options);
    cm_encoder_free(&encoder);
    free(rows);
    return encodings;
}

const cm_encoded_batch *cm_encode_batch_with(cm_tokenizer *tokenizer, const char *const texts[],
                                             const char *const seconds[],
                                             const cm_encode_options *options) {
    CM_READ_OPTIONS(cm_encode_options, read, options, NULL);
    if (check_options(tokenizer, &read, "cm_encode_batch")) return NULL;
    if (!texts)
        return cm_fail(CM_ERROR_ARGUMENT, "cm_encode_batch: the list of texts is NULL"), NULL;
    size_t count = 0;
    while (texts[count]) count++;
    static const cm_encoding none;
    const cm_encoding *encodings =
        count ? encode_all(tokenizer, texts, seconds, count, &read) : &none;
    const cm_encoding **list = encodings ? cm_temporary(count + 1, sizeof(cm_encoding *)) : NULL;
    cm_encoded_batch *batch = list ? cm_temporary(1, sizeof *batch) : NULL;
    if (!batch) return NULL;
    for (size_t i = 0; i < count; i++) list[i] = &encodings[i];
    cm_shape shape = CM_SHAPE(count, encodings->count);
    *batch = (cm_encoded_batch){cm_tensor_new(CM_I64, shape, encodings->ids),
                                cm_tensor_new(CM_I64, shape, encodings->type_ids),
                                cm_tensor_new(CM_I64, shape, encodings->attention_mask), list};
    return cm_status_of(batch->ids) || cm_status_of(batch->type_ids) ||
                   cm_status_of(batch->attention_mask)
               ? NULL
               : batch;
}
