/* From ids to text, at once or as a stream. */
#include "base/options.h"
#include "text/tokenizer/tokenizer.h"

#include <inttypes.h>
#include <stdlib.h>

/* Tokens, end to end. */
struct row {
    cm_text_buffer text;
    CM_VECTOR(size_t) ends;
};

/* It starts with the first two fields set. */
struct decoding {
    cm_tokenizer *tokenizer;
    cm_decode_options options;
    CM_VECTOR(int64_t) ids; /* those that give text */
    struct row rows[2];
    int current;
    size_t given; /* bytes in the tokens, which set each step's allowance */
    cm_matcher matcher;
};

static void free_decoding(struct decoding *decoding) {
    free(decoding->ids.items);
    for (size_t i = 0; i < CM_COUNT(decoding->rows); i++) {
        cm_buffer_free(&decoding->rows[i].text);
        free(decoding->rows[i].ends.items);
    }
    cm_matcher_free(&decoding->matcher);
}

/* ---- Rows ---- */

static cm_piece token_at(const struct row *row, size_t index) {
    cm_piece all = cm_buffer_piece(&row->text);
    return cm_piece_part(&all, index ? row->ends.items[index - 1] : 0, row->ends.items[index]);
}

/* Empties the other row, and makes it the current one. */
static struct row *turn(struct decoding *decoding) {
    struct row *row = &decoding->rows[decoding->current ^= 1];
    row->text.is_bare = true;
    row->text.status = CM_OK;
    row->ends.count = 0;
    cm_buffer_restart(&row->text, decoding->given);
    return row;
}

static cm_status end_token(struct row *row) {
    CM_TRY(row->text.status);
    return cm_push(&row->ends, row->text.chars.count) ? CM_OK : CM_ERROR_MEMORY;
}

/* ---- Steps ---- */

/* Of a token such as <0x0A>, or -1. */
static int byte_of(cm_piece token) {
    if (token.length != strlen("<0x0A>") || memcmp(token.chars, "<0x", 3) != 0 ||
        token.chars[5] != '>')
        return -1;
    const char digits[] = {token.chars[3], token.chars[4], '\0'};
    return strspn(digits, "0123456789ABCDEFabcdef") == 2 ? (int)strtol(digits, NULL, 16) : -1;
}

static cm_status join(struct decoding *decoding, cm_joining joins) {
    const struct row *from = &decoding->rows[decoding->current];
    struct row *to = turn(decoding);
    cm_piece last = {0};
    for (size_t i = 0; i < from->ends.count; i++) {
        cm_piece token = token_at(from, i);
        if (joins == CM_JOIN_REPEATS && i && last.length == token.length &&
            cm_starts_with(&last, &token))
            continue;
        int byte = joins == CM_JOIN_BYTES ? byte_of(token) : -1;
        if (byte >= 0)
            cm_put_bytes(&to->text, &(char){(char)byte}, 1, (cm_origin){0});
        else
            cm_put_part(&to->text, &token, 0, token.length);
        if (i && (joins == CM_JOIN_ALL || (byte >= 0 && byte_of(last) >= 0))) to->ends.count--;
        CM_TRY(end_token(to));
        last = token;
    }
    return CM_OK;
}

static cm_status apply_step(struct decoding *decoding, const cm_text_step *step) {
    if (step->joins) CM_TRY(join(decoding, step->joins));
    const struct row *from = &decoding->rows[decoding->current];
    /* Most replacements find nothing, which one search can tell. */
    cm_piece all = cm_buffer_piece(&from->text);
    if (step->find == cm_find_text && !cm_find_text(step, &(cm_text_search){&all})) return CM_OK;
    struct row *to = turn(decoding);
    for (size_t i = 0; i < from->ends.count; i++) {
        cm_piece token = token_at(from, i);
        step->rewrite(step, &(cm_rewriting){&token, &to->text, &decoding->matcher, !i,
                                            i + 1 == from->ends.count});
        CM_TRY(end_token(to));
    }
    return CM_OK;
}

/* An added token reads as it is found in text. */
static cm_piece spelling_of(const cm_tokenizer *tokenizer, int64_t id) {
    uint32_t added = tokenizer->added_by_id[id];
    if (added && tokenizer->added.items[added - 1].is_normalized)
        return cm_lexicon_token(&tokenizer->as_normalized.spellings, added - 1);
    return cm_lexicon_token(&tokenizer->lexicon, id);
}

static cm_status run_steps(struct decoding *decoding) {
    const cm_tokenizer *tokenizer = decoding->tokenizer;
    decoding->given = 0;
    for (size_t i = 0; i < decoding->ids.count; i++)
        decoding->given += spelling_of(tokenizer, decoding->ids.items[i]).length + 1;
    struct row *row = turn(decoding);
    for (size_t i = 0; i < decoding->ids.count; i++) {
        cm_piece token = spelling_of(tokenizer, decoding->ids.items[i]);
        cm_put_part(&row->text, &token, 0, token.length);
        CM_TRY(end_token(row));
    }
    for (size_t i = 0; i < tokenizer->decoder.count; i++)
        CM_TRY(apply_step(decoding, &tokenizer->decoder.items[i]));
    return CM_OK;
}

static cm_status run_callback(struct decoding *decoding) {
    const cm_token_model *model = decoding->tokenizer->model;
    cm_text_buffer *bytes = &turn(decoding)->text;
    size_t length = decoding->ids.count;
    for (bool fits = !length; !fits; fits = length <= bytes->chars.capacity) {
        if (!cm_make_room(&bytes->chars, length)) return CM_ERROR_MEMORY;
        length = model->decode(model->context, decoding->ids.items, (int64_t)decoding->ids.count,
                               bytes->chars.items, bytes->chars.capacity);
        if (length > INT32_MAX)
            return cm_raise(CM_ERROR_RANGE,
                            "the decode callback gave %zu bytes, which is over 2 GiB", length);
    }
    decoding->given = length;
    cm_text_buffer *text = &turn(decoding)->text;
    cm_put_repaired(text, bytes->chars.items, length, false);
    return text->status;
}

/* The text of the ids so far, which ends in NUL and lasts until the next call. */
static cm_status decode(struct decoding *decoding, cm_piece *text) {
    CM_TRY(decoding->tokenizer->model->decode ? run_callback(decoding) : run_steps(decoding));
    cm_text_buffer *buffer = &decoding->rows[decoding->current].text;
    if (!cm_make_room(&buffer->chars, buffer->chars.count + 1)) return CM_ERROR_MEMORY;
    buffer->chars.items[buffer->chars.count] = '\0';
    *text = cm_buffer_piece(buffer);
    return CM_OK;
}

/* On failure it has added none. */
static cm_status add_ids(struct decoding *decoding, const int64_t ids[], int64_t count,
                         const char *function) {
    const cm_tokenizer *tokenizer = decoding->tokenizer;
    if (count < 0 || (count && !ids))
        return cm_raise(CM_ERROR_ARGUMENT, "%s: the ids are NULL, or their count is negative",
                        function);
    for (int64_t i = 0; i < count; i++)
        if (ids[i] < 0)
            return cm_raise(CM_ERROR_RANGE, "%s: the id at %" PRId64 " is %" PRId64, function, i,
                            ids[i]);
    if (!cm_make_room(&decoding->ids, decoding->ids.count + (size_t)count)) return CM_ERROR_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        if (!cm_lexicon_token(&tokenizer->lexicon, ids[i]).chars) continue;
        uint32_t added = tokenizer->added_by_id[ids[i]];
        if (!added || !tokenizer->added.items[added - 1].is_special ||
            decoding->options.keep_special_tokens)
            decoding->ids.items[decoding->ids.count++] = ids[i];
    }
    return CM_OK;
}

const char *cm_decode_with(cm_tokenizer *tokenizer, const int64_t ids[], int64_t count,
                           const cm_decode_options *options) {
    CM_READ_OPTIONS(cm_decode_options, read, options, NULL);
    struct decoding decoding = {tokenizer, read};
    cm_piece text = {0};
    bool has_failed = cm_check(tokenizer, &cm_tokenizer_class, "cm_decode") ||
                      add_ids(&decoding, ids, count, "cm_decode") || decode(&decoding, &text);
    char *copy = has_failed ? NULL : cm_temporary(text.length + 1, 1);
    if (copy) memcpy(copy, text.chars, text.length);
    if (read.length) *read.length = copy ? text.length : 0;
    free_decoding(&decoding);
    return copy;
}

/* ---- Streams. Each call decodes the latest ids again, and hands out what is new. ---- */

/* A character is unfinished for three bytes at most, each of which may show as U+FFFD. */
enum { MOST_UNFINISHED = 3, CONTEXT = 16 /* ids */ };

struct cm_text_stream {
    cm_object object;
    struct decoding decoding;
    size_t held;   /* bytes at the end of the ids' text that have not been handed out */
    size_t length; /* of that text */
};

static void destroy_stream(void *object) {
    cm_text_stream *stream = object;
    free_decoding(&stream->decoding);
    cm_release(stream->decoding.tokenizer);
}

static const cm_class stream_class = {"text stream", destroy_stream};

cm_text_stream *cm_text_stream_new_with(cm_tokenizer *tokenizer, const cm_decode_options *options) {
    CM_READ_OPTIONS(cm_decode_options, read, options, cm_failure());
    if (cm_check(tokenizer, &cm_tokenizer_class, "cm_text_stream_new")) return cm_failure();
    cm_text_stream *stream = cm_object_new(&stream_class, sizeof *stream);
    if (!stream) return cm_failure();
    stream->decoding = (struct decoding){cm_retain(tokenizer), read};
    return stream;
}

/* What the first of the remaining ids then loses or gains stays the same from here on. */
static cm_status forget_old_ids(cm_text_stream *stream) {
    struct decoding *decoding = &stream->decoding;
    if (decoding->ids.count < 2 * CONTEXT) return CM_OK;
    memmove(decoding->ids.items, decoding->ids.items + decoding->ids.count - CONTEXT,
            CONTEXT * sizeof *decoding->ids.items);
    decoding->ids.count = CONTEXT;
    cm_piece text;
    CM_TRY(decode(decoding, &text));
    stream->length = text.length;
    stream->held = CM_MIN(stream->held, text.length);
    return CM_OK;
}

static const char *advance(cm_text_stream *stream, const int64_t ids[], int64_t count,
                           int most_held, const char *function) {
    if (cm_check(stream, &stream_class, function)) return NULL;
    struct decoding *decoding = &stream->decoding;
    cm_piece text;
    if (decoding->options.length) *decoding->options.length = 0;
    if (forget_old_ids(stream) || add_ids(decoding, ids, count, function) ||
        decode(decoding, &text))
        return NULL;

    size_t start = CM_MIN(stream->length - stream->held, text.length), end = text.length;
    while (cm_continues_character(text.chars[start])) start++;
    for (size_t at = end;
         most_held-- && at > start && cm_previous_character(text.chars, &at) == 0xfffd;)
        end = at;
    stream->length = text.length;
    stream->held = text.length - end;
    decoding->rows[decoding->current].text.chars.items[end] = '\0';
    if (decoding->options.length) *decoding->options.length = end - start;
    return text.chars + start;
}

const char *cm_text_stream_add(cm_text_stream *stream, const int64_t ids[], int64_t count) {
    return advance(stream, ids, count, MOST_UNFINISHED, __func__);
}

const char *cm_text_stream_flush(cm_text_stream *stream) {
    return advance(stream, NULL, 0, 0, __func__);
}
