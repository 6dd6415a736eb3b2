#include "text/tokenizer/regex.h"

#include <stdlib.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* Work is items tried and bytes moved over, and is allowed for each byte of text. */
enum { WORK_A_BYTE = 256, WORK_A_PATTERN_BYTE = 2, SPARE_BYTES = 16, HEAP_KIBIBYTES = 256 << 10 };
enum { LONGEST_PATTERN = 1 << 15, LONGEST_TRANSLATION = 1 << 20 };

struct cm_regex {
    cm_object object;
    pcre2_code *code;
    uint64_t work_a_byte;
    char start[64]; /* of the pattern, for messages */
};

/* ---- Translating ---- */

#define SPACE "\\t-\\r\\x{85}\\p{Z}"
#define WORD                                                                                   \
    "\\p{L}\\p{M}\\p{Nd}\\p{Nl}\\p{Pc}\\x{24b6}-\\x{24e9}\\x{1f130}-\\x{1f149}\\x{1f150}-\\x{" \
    "1f169}\\x{1f170}-\\x{1f189}"
#define LATIN_WORD WORD "\\xb2\\xb3\\xb9\\xbc-\\xbe"

/* What differs between the two syntaxes, outside a class and inside one. NULL leaves it as it is.
 */
static const struct difference {
    const char *given, *outside, *inside;
} differences[] = {
    {"\\s", "[" SPACE "]", SPACE},
    {"\\S", "[^" SPACE "]", NULL},
    {"\\w", "[" LATIN_WORD "]", WORD},
    {"\\W", "[^" LATIN_WORD "]", NULL},
    {"\\b", "(?(?<=[" LATIN_WORD "])(?![" LATIN_WORD "])|(?=[" LATIN_WORD "]))", NULL},
    {"\\B", "(?(?<=[" LATIN_WORD "])(?=[" LATIN_WORD "])|(?![" LATIN_WORD "]))", NULL},
    {"\\h", "[0-9A-Fa-f]", "0-9A-Fa-f"},
    {"\\H", "[^0-9A-Fa-f]", NULL},
    {"\\v", "\\x0b", "\\x0b"},
    {"{,", "{0,", NULL},
    {"(?m", "(?s", NULL},
};

static void put(cm_text_buffer *out, const char *text) {
    cm_put_bytes(out, text, strlen(text), (cm_origin){0});
}

/* These return how many bytes they have translated, or 0 for what has no translation. */
static size_t translate_escape(const char *at, size_t left, cm_text_buffer *out) {
    size_t length = CM_MIN(left, (size_t)2);
    if (at[1] == 'u' && strspn(at + 2, "0123456789abcdefABCDEF") >= 4) {
        put(out, "\\x{");
        cm_put_bytes(out, at + 2, 4, (cm_origin){0});
        put(out, "}");
        return 6;
    }
    const char *brace = at[1] && strchr("pPx", at[1]) && at[2] == '{' ? strchr(at, '}') : NULL;
    if (brace) length = (size_t)(brace - at) + 1;
    cm_put_bytes(out, at, length, (cm_origin){0});
    return length;
}

/* A class inside another is merged into it. */
static size_t translate_bracket(const char *at, int *depth, cm_text_buffer *out) {
    size_t length = 1;
    if (*at == ']') {
        if (*depth <= 1) put(out, "]");
        *depth -= *depth > 0;
        return length;
    }
    if (*depth && at[1] == ':') {
        length = 2 + strspn(at + 2, "^abcdefghijklmnopqrstuvwxyz");
        if (strncmp(at + length, ":]", 2) != 0) return 0;
        length += 2;
    } else if (++*depth > 1) {
        return at[1] != '^';
    } else {
        length += at[length] == '^';
        length += at[length] == ']';
    }
    cm_put_bytes(out, at, length, (cm_origin){0});
    return length;
}

static size_t translate_item(const char *at, size_t left, int *depth, cm_text_buffer *out) {
    for (size_t i = 0; i < CM_COUNT(differences); i++) {
        size_t length = strlen(differences[i].given);
        const char *translation = *depth ? differences[i].inside : differences[i].outside;
        if (!translation || strncmp(at, differences[i].given, length) != 0) continue;
        put(out, translation);
        return length;
    }
    if (*at == '\\') return translate_escape(at, left, out);
    if (*at == '[' || *at == ']') return translate_bracket(at, depth, out);
    /* The intersection of classes; and a{1,3}+, which repeats a{1,3} and is not possessive. */
    if (!strncmp(at, *depth ? "&&" : "}+", 2)) return 0;
    cm_put_bytes(out, at, 1, (cm_origin){0});
    return 1;
}

static cm_status translate(const cm_regex *regex, const cm_piece *pattern, cm_text_buffer *out) {
    if (pattern->length > LONGEST_PATTERN)
        return cm_raise(CM_ERROR_UNSUPPORTED, "the pattern '%s' is longer than %d bytes",
                        regex->start, LONGEST_PATTERN);
    int depth = 0;
    for (size_t at = 0, step; at < pattern->length; at += step) {
        step = translate_item(pattern->chars + at, pattern->length - at, &depth, out);
        CM_TRY(out->status);
        if (!step)
            return cm_raise(CM_ERROR_UNSUPPORTED,
                            "'%.2s' at byte %zu of the pattern '%s' is not supported",
                            pattern->chars + at, at + 1, regex->start);
    }
    return CM_OK;
}

/* ---- Compiling ---- */

static cm_status fail_as_pcre2(const cm_regex *regex, cm_status status, int code) {
    if (code == PCRE2_ERROR_HEAP_FAILED || code == PCRE2_ERROR_NOMEMORY) status = CM_ERROR_MEMORY;
    PCRE2_UCHAR reason[200];
    pcre2_get_error_message(code, reason, sizeof reason);
    return cm_raise(status, "the pattern '%s' cannot be used: %s", regex->start,
                    (const char *)reason);
}

static cm_status compile(cm_regex *regex, cm_piece pattern) {
    int code;
    PCRE2_SIZE offset;
    uint32_t options =
        PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT;
    regex->code =
        pcre2_compile((PCRE2_SPTR)pattern.chars, pattern.length, options, &code, &offset, NULL);
    if (!regex->code) return fail_as_pcre2(regex, CM_ERROR_FORMAT, code);
    uint32_t references = 0;
    pcre2_pattern_info(regex->code, PCRE2_INFO_BACKREFMAX, &references);
    if (references) /* whose work cannot be counted */
        return cm_raise(CM_ERROR_UNSUPPORTED, "the pattern '%s' has a back reference",
                        regex->start);
    /* Where this fails, the interpreter serves. */
    pcre2_jit_compile(regex->code, PCRE2_JIT_COMPLETE);
    return CM_OK;
}

static void destroy_regex(void *object) {
    pcre2_code_free(((cm_regex *)object)->code);
}

cm_regex *cm_regex_new(const cm_piece *pattern) {
    static const cm_class class = {"pattern", destroy_regex};
    cm_regex *regex = cm_object_new(&class, sizeof *regex);
    if (!regex) return NULL;
    size_t shown = cm_valid_prefix(pattern->chars,
                                   CM_MIN(pattern->length, sizeof regex->start - sizeof "..."));
    memcpy(regex->start, pattern->chars, shown);
    if (shown < pattern->length) memcpy(regex->start + shown, "...", sizeof "...");
    regex->work_a_byte = WORK_A_BYTE + WORK_A_PATTERN_BYTE * (uint64_t)pattern->length;
    cm_text_buffer translation = {.is_bare = true, .allowance = LONGEST_TRANSLATION};
    cm_status status = translate(regex, pattern, &translation);
    if (!status) status = compile(regex, cm_buffer_piece(&translation));
    cm_buffer_free(&translation);
    return status ? NULL : regex;
}

/* ---- Searching ---- */

void cm_matcher_free(cm_matcher *matcher) {
    pcre2_match_data_free(matcher->data);
    pcre2_match_context_free(matcher->context);
}

static bool prepare(cm_matcher *matcher) {
    if (matcher->context) return true;
    if (!matcher->data) matcher->data = pcre2_match_data_create(1, NULL);
    if (!matcher->data || !(matcher->context = pcre2_match_context_create(NULL))) return false;
    pcre2_set_match_limit(matcher->context, UINT32_MAX);
    pcre2_set_heap_limit(matcher->context, HEAP_KIBIBYTES);
    return true;
}

/* PCRE2's own limit starts afresh at each place where a match might, so it cannot bound the sum. */
struct meter {
    uint64_t *work, most;
    size_t position;
};

static int count_work(pcre2_callout_block *block, void *context) {
    struct meter *meter = context;
    size_t now = block->current_position;
    *meter->work += 1 + (now > meter->position ? now - meter->position : 0);
    meter->position = now;
    return *meter->work > meter->most ? PCRE2_ERROR_CALLOUT : 0;
}

static int match(const cm_regex *regex, cm_text_search *search, size_t from) {
    const cm_piece *piece = search->piece;
    cm_matcher *matcher = search->matcher;
    if (!prepare(matcher)) return PCRE2_ERROR_NOMEMORY;
    struct meter meter = {&search->work, regex->work_a_byte * (piece->length + SPARE_BYTES), from};
    pcre2_set_callout(matcher->context, count_work, &meter);
    for (uint32_t options = PCRE2_NO_UTF_CHECK;; options |= PCRE2_NO_JIT) {
        int found = pcre2_match(regex->code, (PCRE2_SPTR)piece->chars, piece->length, from, options,
                                matcher->data, matcher->context);
        if (found != PCRE2_ERROR_JIT_STACKLIMIT) return found;
    }
}

bool cm_regex_next(const cm_regex *regex, cm_text_search *search) {
    for (size_t from = search->end;;) {
        int found = match(regex, search, from);
        if (found == PCRE2_ERROR_CALLOUT)
            search->status = cm_raise(
                CM_ERROR_RANGE, "the tokenizer's pattern '%s' backtracks too much on this text",
                regex->start);
        else if (found < PCRE2_ERROR_NOMATCH)
            search->status = fail_as_pcre2(regex, CM_ERROR_RANGE, found);
        if (found < 0) return false;
        const PCRE2_SIZE *span = pcre2_get_ovector_pointer(search->matcher->data);
        /* An empty match does not count where the last one ended. */
        if (!search->has_matched || span[1] > search->end) {
            search->start = CM_MIN(CM_MAX(span[0], from), span[1]);
            search->end = span[1];
            return search->has_matched = true;
        }
        if (from == search->piece->length) return false;
        from += cm_character_length(search->piece->chars[from]);
    }
}
