/* The outer shape of a tokenizer.json. Nearly all of a file is the model's "vocab" and "merges",
 * which are read here straight into their tables; jansson, which takes several times as long and
 * refuses NUL in a key, reads every other value. */
#include "io/json.h"
#include "text/tokenizer/tokenizer.h"

#include <math.h>
#include <stdlib.h>

struct scanner {
    const char *start, *at, *end;
    cm_tokenizer *tokenizer;
    cm_model_lists *lists;
    json_t *model;
    cm_piece string; /* the latest, which lasts until the next */
    cm_text_buffer unescaped;
};

static size_t line_of(const struct scanner *scanner) {
    size_t line = 1;
    for (const char *at = scanner->start; at < scanner->at; at++) line += *at == '\n';
    return line;
}

static cm_status fail_here(const struct scanner *scanner, const char *problem) {
    size_t left = (size_t)(scanner->end - scanner->at);
    if (!left ||
        (left < cm_character_length(*scanner->at) && cm_broken_length(scanner->at, left) == left))
        return cm_raise(CM_ERROR_FORMAT, "the file is cut off");
    return cm_raise(CM_ERROR_FORMAT, "line %zu, at byte %td of the file: %s", line_of(scanner),
                    scanner->at - scanner->start + 1, problem);
}

/* The next byte that is no space, or NUL at the end. */
static inline char peek(struct scanner *scanner) {
    for (; scanner->at < scanner->end; scanner->at++) {
        char byte = *scanner->at;
        if (byte != ' ' && byte != '\n' && byte != '\r' && byte != '\t') return byte;
    }
    return '\0';
}

static inline bool take(struct scanner *scanner, char wanted) {
    bool is_there = peek(scanner) == wanted;
    scanner->at += is_there;
    return is_there;
}

/* With no space before it. */
static bool take_at_once(struct scanner *scanner, char wanted) {
    return scanner->at < scanner->end && *scanner->at == wanted && scanner->at++;
}

#define EXPECT(scanner, wanted) \
    CM_TRY(take(scanner, *(wanted)) ? CM_OK : fail_here(scanner, "expected '" wanted "'"))

/* ---- Strings and numbers ---- */

/* The four digits after \u, or -1. */
static int32_t scan_code_unit(struct scanner *scanner) {
    int32_t unit = 0;
    for (int i = 0; i < 4; i++, scanner->at++) {
        int digit = scanner->at < scanner->end ? *scanner->at : 0, letter = digit | 0x20;
        if (digit >= '0' && digit <= '9')
            unit = unit << 4 | (digit - '0');
        else if (letter >= 'a' && letter <= 'f')
            unit = unit << 4 | (letter - 'a' + 10);
        else
            return -1;
    }
    return unit;
}

/* The character for what follows a backslash, or -1. */
static int32_t scan_escape(struct scanner *scanner) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (!take_at_once(scanner, 'u')) {
        for (size_t i = 0; letters[i]; i++)
            if (take_at_once(scanner, letters[i])) return meanings[i];
        return -1;
    }
    int32_t high = scan_code_unit(scanner);
    if (high < 0xd800 || high > 0xdfff) return high;
    int32_t low = high < 0xdc00 && take_at_once(scanner, '\\') && take_at_once(scanner, 'u')
                      ? scan_code_unit(scanner)
                      : -1;
    return low >= 0xdc00 && low <= 0xdfff ? 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00) : -1;
}

static cm_status scan_string(struct scanner *scanner) {
    if (!take(scanner, '"')) return fail_here(scanner, "expected a string");
    cm_text_buffer *unescaped = &scanner->unescaped;
    cm_buffer_restart(unescaped, (size_t)(scanner->end - scanner->at));
    for (;;) {
        const char *run = scanner->at, *at = run;
        uint8_t all = 0;
        for (; at < scanner->end && *at != '"' && *at != '\\' && (uint8_t)*at >= ' '; at++)
            all |= (uint8_t)*at;
        size_t length = (size_t)(at - run);
        scanner->at = all < 0x80 || at == scanner->end ? at : run + cm_valid_prefix(run, length);
        if (scanner->at < at) return fail_here(scanner, "the text is not valid UTF-8");
        bool is_done = take_at_once(scanner, '"');
        scanner->string = (cm_piece){run, length};
        if (is_done && !unescaped->chars.count) return CM_OK;
        cm_put_bytes(unescaped, run, length, (cm_origin){0});
        scanner->string = cm_buffer_piece(unescaped);
        if (is_done) return unescaped->status;
        if (!take_at_once(scanner, '\\'))
            return fail_here(scanner, "a string holds a control character");
        int32_t character = scan_escape(scanner);
        if (character < 0) return fail_here(scanner, "an escape is wrong");
        cm_put_character(unescaped, character, (cm_origin){0});
        CM_TRY(unescaped->status);
    }
}

/* Digits, as many as 64 bits hold. */
struct digits {
    uint64_t value;
    int64_t kept, dropped;
};

static bool scan_digits(struct scanner *scanner, struct digits *digits) {
    const char *start = scanner->at;
    for (; scanner->at < scanner->end && *scanner->at >= '0' && *scanner->at <= '9';
         scanner->at++) {
        unsigned digit = (unsigned)(*scanner->at - '0');
        bool fits = !digits->dropped &&
                    (digits->value < UINT64_MAX / 10 || digits->value <= (UINT64_MAX - digit) / 10);
        if (fits) digits->value = digits->value * 10 + digit;
        ++*(fits ? &digits->kept : &digits->dropped);
    }
    return scanner->at > start;
}

/* The digits as a whole number, times or over a power of ten. That can be a bit away from the
 * nearest double, but it is the number that `tokenizers` breaks ties with. */
static cm_status scan_score(struct scanner *scanner, double *score) {
    enum { MOST_EXPONENT = 9999 };
    bool is_negative = take(scanner, '-');
    struct digits digits = {0}, power = {0};
    bool is_number = scan_digits(scanner, &digits);
    int64_t exponent = digits.dropped, whole = digits.kept;
    if (take_at_once(scanner, '.')) is_number &= scan_digits(scanner, &digits);
    exponent -= digits.kept - whole;
    if (take_at_once(scanner, 'e') || take_at_once(scanner, 'E')) {
        int64_t sign = !take_at_once(scanner, '+') && take_at_once(scanner, '-') ? -1 : 1;
        is_number &= scan_digits(scanner, &power);
        exponent += sign * (int64_t)CM_MIN(power.value, (uint64_t)MOST_EXPONENT);
    }
    double scale = pow(10, fabs((double)exponent)), value = (double)digits.value;
    value = exponent < 0 ? value / scale : value * scale;
    *score = is_negative ? -value : value;
    return is_number && isfinite(value) ? CM_OK
                                        : fail_here(scanner, "a score must be a finite number");
}

/* ---- Lists and objects ---- */

typedef cm_status member_scanner(struct scanner *scanner);

static cm_status scan_members(struct scanner *scanner, char closer, member_scanner *scan_member) {
    if (take(scanner, closer)) return CM_OK;
    do CM_TRY(scan_member(scanner));
    while (take(scanner, ','));
    return take(scanner, closer)
               ? CM_OK
               : fail_here(scanner, closer == '}' ? "expected ',' or '}'" : "expected ',' or ']'");
}

static cm_status scan_key(struct scanner *scanner) {
    CM_TRY(scan_string(scanner));
    EXPECT(scanner, ":");
    return CM_OK;
}

static bool key_is(const struct scanner *scanner, const char *key) {
    return scanner->string.length == strlen(key) &&
           !memcmp(scanner->string.chars, key, strlen(key));
}

/* Takes over the value, and sets it under the latest key. */
static cm_status set_member(const struct scanner *scanner, json_t *object, json_t *value) {
    char *key = cm_allocate(scanner->string.length + 1, 1);
    if (!key) return json_decref(value), CM_ERROR_MEMORY;
    bool has_failed = json_object_set_new_nocheck(
        object, memcpy(key, scanner->string.chars, scanner->string.length), value);
    free(key);
    return has_failed ? cm_status_of(cm_fail_memory()) : CM_OK;
}

static cm_status leave_to_jansson(struct scanner *scanner, json_t *object) {
    size_t flags =
        JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL;
    json_error_t error;
    json_t *value = cm_json_parse(scanner->at, (size_t)(scanner->end - scanner->at), flags, &error);
    scanner->at += CM_MIN(error.position, scanner->end - scanner->at);
    return value ? set_member(scanner, object, value) : fail_here(scanner, error.text);
}

/* ---- The model ---- */

static cm_status scan_numbered_token(struct scanner *scanner) {
    CM_TRY(scan_key(scanner));
    struct digits id = {0};
    peek(scanner);
    if (!scan_digits(scanner, &id) || peek(scanner) == '.')
        return fail_here(scanner, "an id must be a whole number, 0 or more");
    return cm_lexicon_add(&scanner->tokenizer->lexicon, scanner->string.chars,
                          scanner->string.length, (int64_t)CM_MIN(id.value, (uint64_t)INT32_MAX));
}

static cm_status scan_scored_token(struct scanner *scanner) {
    double score;
    EXPECT(scanner, "[");
    CM_TRY(scan_string(scanner));
    EXPECT(scanner, ",");
    CM_TRY(scan_score(scanner, &score));
    EXPECT(scanner, "]");
    CM_TRY(cm_lexicon_add(&scanner->tokenizer->lexicon, scanner->string.chars,
                          scanner->string.length, (int64_t)scanner->lists->scores.count));
    return cm_push(&scanner->lists->scores, score) ? CM_OK : CM_ERROR_MEMORY;
}

static cm_status add_half(cm_model_lists *lists, const char *chars, size_t length) {
    if (!cm_make_room(&lists->halves, lists->halves.count + length + 1)) return CM_ERROR_MEMORY;
    memcpy(lists->halves.items + lists->halves.count, chars, length);
    lists->halves.count += length;
    return cm_push(&lists->ends, (uint32_t)lists->halves.count) ? CM_OK : CM_ERROR_MEMORY;
}

/* ["a", "b"], or in older files "a b". */
static cm_status scan_merge(struct scanner *scanner) {
    const cm_piece *string = &scanner->string;
    bool is_list = take(scanner, '[');
    CM_TRY(scan_string(scanner));
    if (is_list) {
        CM_TRY(add_half(scanner->lists, string->chars, string->length));
        EXPECT(scanner, ",");
        CM_TRY(scan_string(scanner));
        EXPECT(scanner, "]");
        return add_half(scanner->lists, string->chars, string->length);
    }
    if (cm_starts_with(string, &CM_LITERAL("#version"))) return CM_OK;
    const char *space = memchr(string->chars, ' ', string->length);
    if (!space) return fail_here(scanner, "a merge must be two tokens");
    size_t left = (size_t)(space - string->chars);
    CM_TRY(add_half(scanner->lists, string->chars, left));
    return add_half(scanner->lists, space + 1, string->length - left - 1);
}

/* The two long lists leave empty ones among the settings, by which an old file's model is known. */
static cm_status scan_model_member(struct scanner *scanner) {
    CM_TRY(scan_key(scanner));
    bool is_vocabulary = key_is(scanner, "vocab");
    if (!is_vocabulary && !key_is(scanner, "merges"))
        return leave_to_jansson(scanner, scanner->model);
    if (json_object_get(scanner->model, is_vocabulary ? "vocab" : "merges"))
        return fail_here(scanner, "the model has this list twice");
    bool is_object = is_vocabulary && take(scanner, '{');
    if (!is_object) EXPECT(scanner, "[");
    CM_TRY(set_member(scanner, scanner->model, is_object ? json_object() : json_array()));
    if (is_object) return scan_members(scanner, '}', scan_numbered_token);
    return scan_members(scanner, ']', is_vocabulary ? scan_scored_token : scan_merge);
}

static cm_status scan_file_member(struct scanner *scanner) {
    CM_TRY(scan_key(scanner));
    json_t *settings = scanner->tokenizer->settings;
    if (!key_is(scanner, "model") || peek(scanner) != '{')
        return leave_to_jansson(scanner, settings);
    if (scanner->model) return fail_here(scanner, "the file has two models");
    CM_TRY(set_member(scanner, settings, scanner->model = json_object()));
    EXPECT(scanner, "{");
    return scan_members(scanner, '}', scan_model_member);
}

static cm_status scan_file(struct scanner *scanner) {
    if (!(scanner->tokenizer->settings = json_object())) return cm_status_of(cm_fail_memory());
    EXPECT(scanner, "{");
    CM_TRY(scan_members(scanner, '}', scan_file_member));
    peek(scanner);
    if (scanner->at < scanner->end) return fail_here(scanner, "more follows the end of the JSON");
    return cm_lexicon_index(&scanner->tokenizer->lexicon);
}

cm_status cm_scan_tokenizer(cm_tokenizer *tokenizer, const char *json, size_t length,
                            cm_model_lists *lists) {
    struct scanner scanner = {json,      json,  json + length,
                              tokenizer, lists, .unescaped.is_bare = true};
    cm_status status = scan_file(&scanner);
    cm_buffer_free(&scanner.unescaped);
    return status;
}
