#include "io/json_scanner.h"

#include "base/utf8.h"

#include <string.h>

cm_status cm_json_fail(const cm_json_scanner *scanner, const char *problem) {
    size_t line = 1, left = (size_t)(scanner->end - scanner->at);
    for (const char *at = scanner->start; at < scanner->at; at++) line += *at == '\n';
    if (!left ||
        (left < cm_character_length(*scanner->at) && cm_broken_length(scanner->at, left) == left))
        problem = "it is cut off";
    return cm_raise(CM_ERROR_FORMAT, "line %zu, at byte %td: %s", line,
                    scanner->at - scanner->start + 1, problem);
}

/* With no space before it. */
static bool take_at_once(cm_json_scanner *scanner, char wanted) {
    return scanner->at < scanner->end && *scanner->at == wanted && scanner->at++;
}

/* ---- Strings ---- */

/* The four digits after \u, or -1. */
static int32_t scan_code_unit(cm_json_scanner *scanner) {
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
static int32_t scan_escape(cm_json_scanner *scanner) {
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
    return low >= 0xdc00 && low <= 0xdfff ? cm_join_surrogates(high, low) : -1;
}

/* Adds to the string that is being unescaped. */
static cm_status append(cm_json_scanner *scanner, const char *bytes, size_t length) {
    size_t before = scanner->unescaped.count;
    if (!cm_make_room(&scanner->unescaped, before + length + 1)) return CM_ERROR_MEMORY;
    memcpy(scanner->unescaped.items + before, bytes, length);
    scanner->string = scanner->unescaped.items;
    scanner->length = scanner->unescaped.count = before + length;
    return CM_OK;
}

cm_status cm_json_scan_string(cm_json_scanner *scanner) {
    if (!cm_json_take(scanner, '"')) return cm_json_fail(scanner, "expected a string");
    scanner->unescaped.count = 0;
    for (;;) {
        const char *run = scanner->at, *at = run;
        uint8_t all = 0;
        for (; at < scanner->end && *at != '"' && *at != '\\' && (uint8_t)*at >= ' '; at++)
            all |= (uint8_t)*at;
        size_t length = (size_t)(at - run);
        scanner->at = all < 0x80 || at == scanner->end ? at : run + cm_valid_prefix(run, length);
        if (scanner->at < at) return cm_json_fail(scanner, "the text is not valid UTF-8");
        bool is_done = take_at_once(scanner, '"');
        scanner->string = run;
        scanner->length = length;
        if (!is_done || scanner->unescaped.count) CM_TRY(append(scanner, run, length));
        if (is_done) return CM_OK;
        if (!take_at_once(scanner, '\\'))
            return cm_json_fail(scanner, "a string holds a control character");
        int32_t character = scan_escape(scanner);
        if (character < 0) return cm_json_fail(scanner, "an escape is wrong");
        char bytes[4];
        CM_TRY(append(scanner, bytes, cm_write_character(character, bytes)));
    }
}

cm_status cm_json_scan_key(cm_json_scanner *scanner) {
    CM_TRY(cm_json_scan_string(scanner));
    CM_JSON_EXPECT(scanner, ":");
    return CM_OK;
}

bool cm_json_string_is(const cm_json_scanner *scanner, const char *text) {
    return scanner->length == strlen(text) && !memcmp(scanner->string, text, scanner->length);
}

/* ---- Numbers ---- */

/* Digits, as many as 64 bits hold. */
struct digits {
    uint64_t value;
    int64_t kept, dropped;
};

static bool scan_digits(cm_json_scanner *scanner, struct digits *digits) {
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

cm_status cm_json_scan_number(cm_json_scanner *scanner, cm_json_number *number) {
    enum { MOST_EXPONENT = 9999 };
    bool is_negative = cm_json_take(scanner, '-');
    struct digits digits = {0}, power = {0};
    bool is_number = take_at_once(scanner, '0') || scan_digits(scanner, &digits);
    const char *point = scanner->at;
    int64_t exponent = digits.dropped, whole = digits.kept;
    if (take_at_once(scanner, '.')) is_number &= scan_digits(scanner, &digits);
    exponent -= digits.kept - whole;
    if (take_at_once(scanner, 'e') || take_at_once(scanner, 'E')) {
        int64_t sign = !take_at_once(scanner, '+') && take_at_once(scanner, '-') ? -1 : 1;
        is_number &= scan_digits(scanner, &power);
        exponent += sign * (int64_t)CM_MIN(power.value, (uint64_t)MOST_EXPONENT);
    }
    *number = (cm_json_number){digits.value, exponent, is_negative, scanner->at == point};
    return is_number ? CM_OK : cm_json_fail(scanner, "expected a number");
}

/* ---- Lists and objects ---- */

cm_status cm_json_scan_members(cm_json_scanner *scanner, char closer,
                               cm_json_member_scanner *scan_member, void *context) {
    if (cm_json_take(scanner, closer)) return CM_OK;
    do CM_TRY(scan_member(scanner, context));
    while (cm_json_take(scanner, ','));
    if (cm_json_take(scanner, closer)) return CM_OK;
    return cm_json_fail(scanner, closer == '}' ? "expected ',' or '}'" : "expected ',' or ']'");
}

cm_status cm_json_scan_end(cm_json_scanner *scanner) {
    cm_json_peek(scanner);
    if (scanner->at == scanner->end) return CM_OK;
    return cm_json_fail(scanner, "more follows the end of the JSON");
}
