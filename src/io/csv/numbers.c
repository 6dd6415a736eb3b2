#include "io/csv/numbers.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_DIGITS = 40, MOST_EXPONENT = 100000 };

/* The value is `digits` times ten to the `exponent`, so that strtod never meets a decimal mark. */
struct scanner {
    const char *at, *end;
    char digits[MOST_DIGITS + 24];
    int count;
    int64_t exponent;
};

static bool at_digit(const char *at, const char *end) {
    return at < end && *at >= '0' && *at <= '9';
}

static bool take(struct scanner *scanner, const char *text) {
    size_t length = strlen(text);
    if ((size_t)(scanner->end - scanner->at) < length || memcmp(scanner->at, text, length) != 0)
        return false;
    scanner->at += length;
    return true;
}

/* Returns whether it is negative. The second is Unicode's minus sign. */
static bool take_sign(struct scanner *scanner) {
    return !take(scanner, "+") && (take(scanner, "-") || take(scanner, "\xe2\x88\x92"));
}

/* Returns how many there were. */
static int64_t take_digits(struct scanner *scanner) {
    const char *start = scanner->at;
    for (; at_digit(scanner->at, scanner->end); scanner->at++) {
        if (scanner->count == MOST_DIGITS)
            scanner->exponent++;
        else if (scanner->count || *scanner->at != '0')
            scanner->digits[scanner->count++] = *scanner->at;
    }
    return scanner->at - start;
}

/* One that stands between groups of thousands, so only if a digit follows. */
static bool take_gap(struct scanner *scanner, char mark) {
    const char *start = scanner->at;
    if (!take(scanner, mark == '.' ? "," : ".") && !take(scanner, "'") &&
        !take(scanner, "\xe2\x80\x99"))
        scanner->at += cm_space_at(start, scanner->end);
    if (!at_digit(scanner->at, scanner->end)) scanner->at = start;
    return scanner->at != start;
}

static bool take_mantissa(struct scanner *scanner, char mark) {
    int64_t whole = take_digits(scanner), fraction = 0;
    bool may_group = whole >= 1 && whole <= 3 && scanner->count == whole;
    while (may_group && scanner->at < scanner->end && take_gap(scanner, mark))
        if (take_digits(scanner) != 3) return false;
    if (take(scanner, mark == '.' ? "." : ",")) fraction = take_digits(scanner);
    scanner->exponent -= fraction;
    return whole || fraction;
}

static bool take_exponent(struct scanner *scanner) {
    if (!take(scanner, "e") && !take(scanner, "E")) return true;
    bool is_negative = take_sign(scanner);
    if (!at_digit(scanner->at, scanner->end)) return false;
    int64_t exponent = 0;
    for (; at_digit(scanner->at, scanner->end); scanner->at++)
        exponent = CM_MIN(exponent * 10 + (*scanner->at - '0'), MOST_EXPONENT);
    scanner->exponent += is_negative ? -exponent : exponent;
    return true;
}

static cm_number evaluate(struct scanner *scanner) {
    cm_number number = {.is_exact = true};
    for (int i = 0; i < scanner->count; i++)
        number.is_exact &=
            !__builtin_mul_overflow(number.magnitude, 10, &number.magnitude) &&
            !__builtin_add_overflow(number.magnitude, scanner->digits[i] - '0', &number.magnitude);
    /* Both sides of the division are exact, so it rounds as strtod would. */
    bool divides = number.is_exact && number.magnitude < (uint64_t)1 << 53 &&
                   scanner->exponent <= 0 && scanner->exponent >= -22;
    number.is_exact &= !scanner->exponent;
    if (divides) {
        double divisor = 1;
        for (int64_t i = scanner->exponent; i < 0; i++) divisor *= 10;
        number.value = (double)number.magnitude / divisor;
    } else {
        snprintf(scanner->digits + scanner->count, sizeof scanner->digits - MOST_DIGITS, "0e%lld",
                 (long long)scanner->exponent - 1);
        number.value = strtod(scanner->digits, NULL);
    }
    return number;
}

bool cm_parse_number(cm_cell cell, char mark, cm_number *number) {
    if (cm_cell_is(cell, "true") || cm_cell_is(cell, "false")) {
        bool is_true = cm_cell_is(cell, "true");
        *number = (cm_number){is_true, true, is_true};
        return true;
    }
    struct scanner scanner = {cell.start, cell.start + cell.length};
    bool is_negative = take_sign(&scanner);
    if (!take_mantissa(&scanner, mark) || !take_exponent(&scanner)) return false;
    scanner.at += cm_space_at(scanner.at, scanner.end);
    if (take(&scanner, "%")) scanner.exponent -= 2;
    if (scanner.at != scanner.end) return false;
    *number = evaluate(&scanner);
    if (is_negative) number->value = -number->value;
    return true;
}

int cm_marks_of(cm_cell cell) {
    cm_number number;
    return (cm_parse_number(cell, '.', &number) ? CM_WITH_POINT : 0) |
           (cm_parse_number(cell, ',', &number) ? CM_WITH_COMMA : 0);
}

bool cm_looks_like_value(cm_cell cell) {
    static const char *const gaps[] = {"-",  "?",   "inf",  "-inf", "n/a",
                                       "na", "nan", "none", "null", "#n/a"};
    for (size_t i = 0; i < CM_COUNT(gaps); i++)
        if (cm_cell_is(cell, gaps[i])) return true;
    if (cell.length && cell.start[0] == '#') return strchr("!?", cell.start[cell.length - 1]);
    size_t digits = 0;
    for (size_t i = 0; i < cell.length; i++)
        digits += at_digit(cell.start + i, cell.start + cell.length);
    /* Mostly digits, unless a letter leads, as in "x10". */
    bool starts_as_name =
        cell.length && (cell.start[0] | 0x20) >= 'a' && (cell.start[0] | 0x20) <= 'z';
    return cm_marks_of(cell) || (!starts_as_name && 2 * digits >= cell.length && digits);
}
