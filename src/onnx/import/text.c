/* Operators that look into text, which is UTF-8. */
#include "onnx/import/strings.h"
#include "onnx/tensor.h"
#include "tensor/strings.h"

#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

/* Reads one character, and returns its length. A byte that starts none is the character -1. */
static size_t read_character(const char *text, utf8proc_int32_t *character) {
    utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text,
                                               (utf8proc_ssize_t)strnlen(text, 4), character);
    if (length < 0) *character = -1;
    return length < 0 ? 1 : (size_t)length;
}

static cm_string text_attribute(const cm_onnx_node *node, const char *name) {
    const cm_attribute_proto *attribute = cm_attribute(node, name);
    if (!attribute || !attribute->s.len) return (cm_string){"", 0};
    return (cm_string){(const char *)attribute->s.data, attribute->s.len};
}

/* ---- StringSplit, as Python splits ---- */

static bool is_space(utf8proc_int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return (character >= '\t' && character <= '\r') || character == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

static const char *skip(const char *text, bool spaces) {
    for (utf8proc_int32_t character; *text;) {
        size_t length = read_character(text, &character);
        if (is_space(character) != spaces) break;
        text += length;
    }
    return text;
}

/* Counts the parts, and lists them unless `parts` is NULL. A negative `cuts` is no limit. */
static int64_t split_one(const char *text, cm_string delimiter, int64_t cuts, cm_string parts[]) {
    const char *last = text + strlen(text);
    for (int64_t count = 0;; count++) {
        if (!delimiter.length && !*(text = skip(text, true))) return count;
        const char *end = count == cuts      ? NULL
                          : delimiter.length ? memmem(text, (size_t)(last - text), delimiter.chars,
                                                      delimiter.length)
                                             : skip(text, false);
        if (parts) parts[count] = (cm_string){text, (size_t)((end ? end : last) - text)};
        if (!end) return count + 1;
        text = end + delimiter.length;
    }
}

static cm_tensor *split(const cm_onnx_node *node, cm_tensor *const x[]) {
    cm_string delimiter = text_attribute(node, "delimiter");
    int64_t cuts = cm_integer_attribute(node, "maxsplit", -1), most = 0;
    size_t count = 0;
    const char *const *strings = cm_read_strings(x[0], &count);
    cm_shape shape = x[0]->type.shape;
    cm_tensor *counts = cm_tensor_blank(&(cm_type){CM_I64, shape}, "StringSplit");
    CM_REQUIRE(!strings || cm_status_of(counts));
    for (size_t i = 0; i < count; i++) {
        int64_t found = split_one(strings[i], delimiter, cuts, NULL);
        ((int64_t *)cm_elements(counts))[i] = found;
        most = CM_MAX(most, found);
    }
    cm_string *parts = cm_temporary(count, (size_t)most * sizeof *parts);
    if (!parts) return cm_failure();
    for (size_t i = 0; i < count; i++)
        split_one(strings[i], delimiter, cuts, parts + i * (size_t)most);
    return cm_tuple(cm_strings_new(cm_shape_splice(shape, shape.rank, 0, CM_SHAPE(most)), parts),
                    counts);
}

/* ---- StringNormalizer ---- */

enum letter_case { SAME_CASE, LOWER_CASE, UPPER_CASE };

/* The result lasts as long as the current scope. NULL on failure. */
static const char *in_case(const char *text, int letter_case) {
    if (letter_case == SAME_CASE || !text) return text;
    /* No character's other case takes twice as many bytes. */
    char *changed = cm_temporary(strlen(text) + 1, 2), *next = changed;
    for (utf8proc_int32_t character; changed && *text;) {
        text += read_character(text, &character);
        if (character < 0) {
            cm_fail(CM_ERROR_RANGE, "a string is not UTF-8");
            return NULL;
        }
        character = (letter_case == LOWER_CASE ? utf8proc_tolower : utf8proc_toupper)(character);
        next += utf8proc_encode_char(character, (utf8proc_uint8_t *)next);
    }
    return changed;
}

static int alphabetically(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static cm_status read_cases(const cm_onnx_node *node, int *compared, int *written) {
    *compared = cm_integer_attribute(node, "is_case_sensitive", 0) ? SAME_CASE : LOWER_CASE;
    return cm_choice_attribute(node, "case_change_action", CM_NAMES("NONE", "LOWER", "UPPER"),
                               written);
}

/* The stop words, sorted, in the case that they are compared in. */
static void *prepare_stop_words(const cm_onnx_node *node) {
    int compared, written;
    CM_REQUIRE(read_cases(node, &compared, &written));
    cm_string locale = text_attribute(node, "locale");
    if (locale.length >= 2 && (!memcmp(locale.chars, "tr", 2) || !memcmp(locale.chars, "az", 2)))
        return cm_fail(CM_ERROR_UNSUPPORTED, "the locale '%.*s' is not supported",
                       (int)CM_MIN(locale.length, 100), locale.chars);
    const cm_attribute_proto *given = cm_attribute(node, "stopwords");
    size_t count = given ? given->n_strings : 0;
    const char *const *words =
        cm_read_strings(cm_decode_strings(CM_SHAPE(count), given ? given->strings : NULL), &count);
    const char **sorted = cm_temporary(count, sizeof *sorted);
    CM_REQUIRE(!words || !sorted);
    for (size_t i = 0; i < count; i++) sorted[i] = in_case(words[i], compared);
    CM_REQUIRE(cm_scope_status());
    qsort(sorted, count, sizeof *sorted, alphabetically);
    return cm_strings_copy(CM_SHAPE(count), sorted);
}

static cm_tensor *normalize(const cm_onnx_node *node, cm_tensor *const x[]) {
    int compared, written;
    size_t count = 0, stop_count = 0, kept = 0;
    const char *const *words = cm_read_strings(x[0], &count);
    const char *const *stop_words = cm_read_strings((cm_tensor *)node->prepared, &stop_count);
    const char **results = cm_temporary(count + 1, sizeof *results);
    CM_REQUIRE(!words || !stop_words || !results || read_cases(node, &compared, &written));
    cm_shape shape = x[0]->type.shape;
    if (shape.rank != 1 && (shape.rank != 2 || shape.dims[0].size != 1))
        return cm_fail(CM_ERROR_SHAPE, "its input must be [C] or [1, C], not %s",
                       cm_shape_text(&shape).chars);
    for (size_t i = 0; i < count; i++) {
        const char *key = stop_count ? in_case(words[i], compared) : words[i];
        if (key && bsearch(&key, stop_words, stop_count, sizeof key, alphabetically)) continue;
        results[kept] = in_case(words[i], written);
        CM_REQUIRE(!key || !results[kept++]);
    }
    if (!kept) results[kept++] = "";
    shape.dims[shape.rank - 1] = cm_fixed((int64_t)kept);
    return cm_strings_copy(shape, results);
}

/* ---- RegexFullMatch. The pattern is RE2's, which promises no backtracking; so this uses PCRE2's
 * matcher that has none. ---- */

struct pattern {
    cm_object object;
    pcre2_code *code;
};

static void destroy_pattern(void *object) {
    pcre2_code_free(((struct pattern *)object)->code);
}

static void *fail_as_pcre2(cm_status status, const char *what, int code) {
    if (code == PCRE2_ERROR_HEAP_FAILED || code == PCRE2_ERROR_NOMEMORY) return cm_fail_memory();
    PCRE2_UCHAR reason[200];
    pcre2_get_error_message(code, reason, sizeof reason);
    return cm_fail(status, "%s: %s", what, (const char *)reason);
}

static void *prepare_pattern(const cm_onnx_node *node) {
    static const cm_class class = {"pattern", destroy_pattern};
    struct pattern *pattern = cm_object_new(&class, sizeof *pattern);
    if (!pattern) return cm_failure();
    cm_string text = text_attribute(node, "pattern");
    int code;
    PCRE2_SIZE offset;
    pattern->code = pcre2_compile((PCRE2_SPTR)text.chars, text.length,
                                  PCRE2_UTF | PCRE2_ANCHORED | PCRE2_DOLLAR_ENDONLY |
                                      PCRE2_NO_AUTO_POSSESS | PCRE2_NEVER_BACKSLASH_C,
                                  &code, &offset, NULL);
    if (!pattern->code) return fail_as_pcre2(CM_ERROR_FORMAT, "the pattern is wrong", code);
    uint32_t references = 0;
    pcre2_pattern_info(pattern->code, PCRE2_INFO_BACKREFMAX, &references);
    return references ? cm_fail(CM_ERROR_FORMAT, "the pattern has a back reference") : pattern;
}

static cm_tensor *match_each(const pcre2_code *code, cm_tensor *x, pcre2_match_data *match) {
    size_t count = 0, room = 1 << 10;
    const char *const *strings = cm_read_strings(x, &count);
    int *workspace = cm_temporary(room, sizeof *workspace);
    cm_tensor *y = cm_tensor_blank(&(cm_type){CM_BOOL, x->type.shape}, "a match");
    CM_REQUIRE(!strings || !workspace || cm_status_of(y));
    for (size_t i = 0; i < count;) {
        size_t length = strlen(strings[i]);
        int found = pcre2_dfa_match(code, (PCRE2_SPTR)strings[i], length, 0, 0, match, NULL,
                                    workspace, room);
        if (found == PCRE2_ERROR_DFA_WSSIZE) {
            workspace = cm_temporary(room *= 4, sizeof *workspace);
            CM_REQUIRE(!workspace);
            continue;
        }
        if (found < PCRE2_ERROR_NOMATCH)
            return fail_as_pcre2(CM_ERROR_RANGE, "a string cannot be matched", found);
        /* The longest match comes first. */
        ((bool *)cm_elements(y))[i++] = found >= 0 && pcre2_get_ovector_pointer(match)[1] == length;
    }
    return y;
}

static cm_tensor *full_match(const cm_onnx_node *node, cm_tensor *const x[]) {
    const struct pattern *pattern = node->prepared;
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    cm_tensor *y = match ? match_each(pattern->code, x[0], match) : cm_fail_memory();
    pcre2_match_data_free(match);
    return y;
}

const cm_operator cm_text_operators[] = {
    {"StringSplit", 20, 0, "D", "delimiter:s maxsplit:i", split},
    {"StringNormalizer", 10, 0, "D",
     "case_change_action:s is_case_sensitive:b locale:s stopwords:S", normalize,
     .prepare = prepare_stop_words},
    {"RegexFullMatch", 20, 0, "D", "pattern:s", full_match, .prepare = prepare_pattern},
    {0},
};
