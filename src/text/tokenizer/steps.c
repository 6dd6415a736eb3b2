#include "text/tokenizer/steps.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_STEPS = 256 };

void cm_add_text_step(cm_text_steps *steps, cm_text_step step) {
    if (steps->count == MOST_STEPS)
        cm_reject(CM_ERROR_UNSUPPORTED, "it passes the limit of %d steps", MOST_STEPS);
    if (!cm_scope_status() && cm_push(steps, step)) cm_retain(step.handle);
}

void cm_free_text_steps(cm_text_steps *steps) {
    for (size_t i = 0; i < steps->count; i++) cm_release(steps->items[i].handle);
    free(steps->items);
}

/* ---- Finding ---- */

bool cm_find_character(const cm_text_step *step, cm_text_search *search) {
    const cm_piece *piece = search->piece;
    for (size_t at = search->end; at < piece->length;) {
        size_t start = at;
        if (!step->test(cm_next_character(piece->chars, &at))) continue;
        search->start = start;
        search->end = at;
        return true;
    }
    return false;
}

bool cm_find_text(const cm_text_step *step, cm_text_search *search) {
    const cm_piece *piece = search->piece;
    size_t left = piece->length - search->end, length = step->sought.length;
    if (!length || left < length) return false;
    const char *found = memmem(piece->chars + search->end, left, step->sought.chars, length);
    if (!found) return false;
    search->start = (size_t)(found - piece->chars);
    search->end = search->start + length;
    return true;
}

static bool find_regex(const cm_text_step *step, cm_text_search *search) {
    return search->piece->length && cm_regex_next(step->handle, search);
}

cm_text_step cm_pattern_step(const json_t *settings) {
    const json_t *pattern = cm_find_setting(settings, "pattern");
    bool is_regex = cm_find_setting(pattern, "Regex");
    if (!is_regex && !cm_find_setting(pattern, "String"))
        cm_reject(CM_ERROR_FORMAT, "'pattern' must hold a String or a Regex");
    cm_piece text = cm_text_setting(pattern, is_regex ? "Regex" : "String", NULL);
    /* An empty string is found between any two characters, as an empty expression is. */
    if ((!is_regex && text.length) || cm_scope_status())
        return (cm_text_step){.find = cm_find_text, .sought = text};
    return (cm_text_step){.find = find_regex, .handle = cm_regex_new(&text)};
}

/* ---- Rewriting ---- */

void cm_map_characters(const cm_text_step *step, const cm_rewriting *job) {
    const cm_piece *piece = job->piece;
    size_t copied = 0;
    for (size_t at = 0; at < piece->length;) {
        size_t start = at;
        int32_t character = cm_next_character(piece->chars, &at), mapped[CM_MOST_MAPPED];
        int count = step->map(character, mapped);
        if (count == 1 && *mapped == character) continue;
        cm_put_part(job->out, piece, copied, start);
        for (int i = 0; i < count; i++)
            cm_put_character(job->out, mapped[i], cm_origin_at(piece, start));
        copied = at;
    }
    cm_put_part(job->out, piece, copied, piece->length);
}

/* The origin of what is put in after `at` bytes. */
static cm_origin origin_before(const cm_piece *piece, size_t at) {
    if (at) return cm_origin_at(piece, at - 1);
    uint32_t start = cm_origin_at(piece, 0).start;
    return (cm_origin){start, start};
}

void cm_replace_found(const cm_text_step *step, const cm_rewriting *job) {
    cm_text_search search = {job->piece, job->matcher};
    size_t copied = 0;
    for (; !job->out->status && step->find(step, &search); copied = search.end) {
        cm_put_part(job->out, job->piece, copied, search.start);
        cm_put_bytes(job->out, step->content.chars, step->content.length,
                     origin_before(job->piece, search.end));
    }
    if (search.status) job->out->status = search.status;
    cm_put_part(job->out, job->piece, copied, job->piece->length);
}

cm_text_step cm_replacing_step(cm_piece sought, cm_piece content) {
    return (cm_text_step){cm_replace_found, cm_find_text, .sought = sought, .content = content};
}

cm_text_step cm_replace_step(const json_t *settings) {
    cm_text_step step = cm_pattern_step(settings);
    step.rewrite = cm_replace_found;
    step.content = cm_text_setting(settings, "content", NULL);
    return step;
}

void cm_prepend_content(const cm_text_step *step, const cm_rewriting *job) {
    cm_put_bytes(job->out, step->content.chars, step->content.length, cm_origin_at(job->piece, 0));
    cm_put_part(job->out, job->piece, 0, job->piece->length);
}

static int to_byte_level(int32_t character, int32_t mapped[CM_MOST_MAPPED]) {
    char bytes[4] = {(char)character};
    size_t count = character < 0x80 ? 1 : cm_write_character(character, bytes);
    for (size_t i = 0; i < count; i++) mapped[i] = cm_character_of_byte((uint8_t)bytes[i]);
    return (int)count;
}

cm_text_step cm_byte_level_step(void) {
    return (cm_text_step){cm_map_characters, .map = to_byte_level};
}

cm_prepending cm_read_prepending(const json_t *settings) {
    int scheme = cm_choice_setting(settings, "prepend_scheme", CM_NAMES("always", "first", "never"),
                                   "always");
    return cm_flag_setting(settings, "add_prefix_space", true) ? (cm_prepending)scheme
                                                               : CM_PREPEND_NEVER;
}

void cm_put_aligned(cm_aligner *aligner, int32_t character, int64_t change) {
    const cm_piece *piece = aligner->job->piece;
    bool is_new = change > 0 || aligner->at == piece->length;
    cm_put_character(aligner->job->out, character,
                     is_new ? origin_before(piece, aligner->at) : cm_origin_at(piece, aligner->at));
    for (; change <= 0 && aligner->at < piece->length; change++)
        aligner->at += cm_character_length(piece->chars[aligner->at]);
}
