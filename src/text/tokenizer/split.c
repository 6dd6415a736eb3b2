/* From one text to its tokens. */
#include "text/tokenizer/tokenizer.h"

#include <stdlib.h>

void cm_encoder_free(cm_encoder *encoder) {
    free(encoder->tokens.items);
    for (size_t i = 0; i < CM_COUNT(encoder->normalized); i++)
        cm_buffer_free(&encoder->normalized[i]);
    for (size_t i = 0; encoder->rewritten && i < encoder->tokenizer->pre_tokenizer.count; i++)
        cm_buffer_free(&encoder->rewritten[i]);
    free(encoder->rewritten);
    cm_matcher_free(&encoder->matcher);
    for (size_t i = 0; i < CM_COUNT(encoder->scratch); i++) free(encoder->scratch[i].items);
}

/* ---- Tokens ---- */

static bool shows_space(int32_t character) {
    return character == cm_character_of_byte(' ') || cm_is_space(character);
}

/* Moves each end in by a character for each space that the token has there. */
static cm_origin trim(const cm_encoder *encoder, cm_origin origin, const cm_piece *token) {
    size_t leading = 0, trailing = 0, start = origin.start, end = origin.end;
    for (size_t at = 0; at < token->length && shows_space(cm_next_character(token->chars, &at));)
        leading++;
    for (size_t at = token->length; at && shows_space(cm_previous_character(token->chars, &at));)
        trailing++;
    bool is_first = encoder->tokens.count == encoder->first_token || !start;
    if (is_first && leading == 1 && encoder->tokenizer->keeps_prefix_space) leading = 0;
    for (; leading && start < end; leading--) cm_next_character(encoder->text, &start);
    for (; trailing && start < end; trailing--) cm_previous_character(encoder->text, &end);
    return (cm_origin){(uint32_t)start, (uint32_t)end};
}

static cm_status emit_as(cm_encoder *encoder, int32_t id, const cm_piece *piece, size_t start,
                         size_t end, cm_piece spelling) {
    cm_origin origin = {cm_origin_at(piece, start).start, cm_origin_at(piece, end - 1).end};
    if (encoder->tokenizer->trims_offsets) origin = trim(encoder, origin, &spelling);
    if (!cm_make_room(&encoder->tokens, encoder->tokens.count + 1)) return CM_ERROR_MEMORY;
    encoder->tokens.items[encoder->tokens.count++] = (cm_found_token){id, origin};
    return CM_OK;
}

cm_status cm_emit_token(cm_encoder *encoder, int32_t id, const cm_piece *word, size_t start,
                        size_t end) {
    const cm_tokenizer *tokenizer = encoder->tokenizer;
    return emit_as(encoder, id, word, start, end,
                   tokenizer->trims_offsets ? cm_lexicon_token(&tokenizer->lexicon, id)
                                            : (cm_piece){0});
}

/* ---- The pre-tokenizer ---- */

static cm_status pre_tokenize(cm_encoder *encoder, size_t stage, cm_piece piece);

/* A piece is cut into stretches that are matches or lie between them. The latest ones wait here,
 * since the next may join them. */
struct cutter {
    cm_encoder *encoder;
    size_t stage;
    const cm_piece *piece;
    size_t start, end;
    bool was_match;
};

static cm_status pass_on(const struct cutter *cutter, const cm_text_step *step) {
    if (cutter->was_match && step->behavior == CM_SPLIT_REMOVED) return CM_OK;
    return pre_tokenize(cutter->encoder, cutter->stage + 1,
                        cm_piece_part(cutter->piece, cutter->start, cutter->end));
}

static cm_status add_stretch(struct cutter *cutter, const cm_text_step *step, size_t end,
                             bool is_match) {
    /* By whether the stretch before is a match, and whether this one is. */
    static const bool joins[][2][2] = {
        [CM_SPLIT_MERGED_WITH_PREVIOUS][false][true] = true,
        [CM_SPLIT_MERGED_WITH_NEXT][true][false] = true,
        [CM_SPLIT_CONTIGUOUS][false][false] = true,
        [CM_SPLIT_CONTIGUOUS][true][true] = true,
    };
    is_match ^= step->inverts;
    if (!joins[step->behavior][cutter->was_match][is_match]) {
        CM_TRY(pass_on(cutter, step));
        cutter->start = cutter->end;
    }
    cutter->end = end;
    cutter->was_match = is_match;
    return CM_OK;
}

static cm_status cut(cm_encoder *encoder, size_t stage, const cm_piece *piece) {
    const cm_text_step *step = &encoder->tokenizer->pre_tokenizer.items[stage];
    struct cutter cutter = {encoder, stage, piece};
    cm_text_search search = {piece, &encoder->matcher};
    while (step->find(step, &search)) {
        if (search.start > cutter.end) CM_TRY(add_stretch(&cutter, step, search.start, false));
        CM_TRY(add_stretch(&cutter, step, search.end, true));
    }
    CM_TRY(search.status);
    if (cutter.end < piece->length) CM_TRY(add_stretch(&cutter, step, piece->length, false));
    return pass_on(&cutter, step);
}

static cm_status pre_tokenize(cm_encoder *encoder, size_t stage, cm_piece piece) {
    const cm_tokenizer *tokenizer = encoder->tokenizer;
    if (!piece.length) return CM_OK;
    if (stage == tokenizer->pre_tokenizer.count)
        return tokenizer->model->split(tokenizer->model, encoder, &piece);
    const cm_text_step *step = &tokenizer->pre_tokenizer.items[stage];
    if (!step->rewrite) return cut(encoder, stage, &piece);
    /* Its allowance is for all the pieces of a text together. */
    cm_text_buffer *out = &encoder->rewritten[stage];
    out->chars.count = 0;
    step->rewrite(step, &(cm_rewriting){&piece, out, &encoder->matcher});
    CM_TRY(out->status);
    return pre_tokenize(encoder, stage + 1, cm_buffer_piece(out));
}

/* ---- The normalizer, and the added tokens on either side of it ---- */

static bool is_ascii(const cm_piece *piece) {
    uint8_t all = 0;
    for (size_t i = 0; i < piece->length; i++) all |= (uint8_t)piece->chars[i];
    return all < 0x80;
}

cm_status cm_normalize_piece(cm_encoder *encoder, cm_piece *piece) {
    const cm_text_steps *steps = &encoder->tokenizer->normalizer;
    size_t given = piece->length, turn = 0;
    for (size_t i = 0; i < steps->count && piece->length; i++) {
        if (steps->items[i].keeps_ascii && is_ascii(piece)) continue;
        cm_text_buffer *out = &encoder->normalized[turn ^= 1];
        cm_buffer_restart(out, given);
        steps->items[i].rewrite(&steps->items[i], &(cm_rewriting){piece, out, &encoder->matcher});
        CM_TRY(out->status);
        *piece = cm_buffer_piece(out);
    }
    return CM_OK;
}

typedef cm_status piece_handler(cm_encoder *encoder, cm_piece piece);

static cm_status split_at_added(cm_encoder *encoder, const cm_added_set *set, const cm_piece *piece,
                                piece_handler *handle_rest) {
    cm_text_search search = {piece};
    size_t done = 0, taken = 0;
    for (const cm_added_token *token; (token = cm_next_added(encoder, set, &search, &taken));
         done = taken) {
        if (done < search.start)
            CM_TRY(handle_rest(encoder, cm_piece_part(piece, done, search.start)));
        CM_TRY(emit_as(encoder, token->id, piece, search.start, taken,
                       cm_piece_part(piece, search.start, taken)));
    }
    return done < piece->length ? handle_rest(encoder, cm_piece_part(piece, done, piece->length))
                                : CM_OK;
}

static cm_status split_normalized(cm_encoder *encoder, cm_piece piece) {
    for (size_t i = 0; i < encoder->tokenizer->pre_tokenizer.count; i++)
        cm_buffer_restart(&encoder->rewritten[i], piece.length);
    return pre_tokenize(encoder, 0, piece);
}

static cm_status split_given(cm_encoder *encoder, cm_piece piece) {
    CM_TRY(cm_normalize_piece(encoder, &piece));
    return split_at_added(encoder, &encoder->tokenizer->as_normalized, &piece, split_normalized);
}

cm_status cm_split_text(cm_encoder *encoder, cm_piece text) {
    const cm_tokenizer *tokenizer = encoder->tokenizer;
    if (!encoder->rewritten && !(encoder->rewritten = cm_allocate(tokenizer->pre_tokenizer.count,
                                                                  sizeof *encoder->rewritten)))
        return CM_ERROR_MEMORY;
    encoder->text = text.chars;
    encoder->first_token = encoder->tokens.count;
    return split_at_added(encoder, &tokenizer->as_given, &text, split_given);
}
