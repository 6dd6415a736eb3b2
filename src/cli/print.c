#include "print.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The cause of the first failed write to stdout. */
static int write_failure;

void *or_exit(void *memory) {
    if (memory) return memory;
    fputs("cameo: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

CM_PRINTF_(1, 0) static char *format_list(const char *format, va_list arguments) {
    char *text;
    return or_exit(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *format_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

void join_text(char **text, const char *joint, const char *part) {
    char *joined = format_text("%s%s%s", *text ? *text : "", *text ? joint : "", part);
    free(*text);
    *text = joined;
}

/* The length of the UTF-8 character at `text`, or 0 if there is no valid one. */
static size_t decode(const unsigned char *text, uint32_t *code) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = *text;
    if (*text < 0x80) return 1;
    if (*text < 0xc0 || *text >= 0xf8) return 0;
    size_t length = *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        *code = *code << 6 | (text[i] & 0x3fU);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code >= lowest[length] && *code <= 0x10ffff && !is_surrogate ? length : 0;
}

/* C0, C1, the line and paragraph separators, and what reorders text from right to left. */
static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static char *escape(const char *text, bool keep_controls) {
    char *escaped = or_exit(calloc(strlen(text) + 1, 4)), *end = escaped;
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        uint32_t code;
        size_t length = decode(at, &code);
        if (!length || (is_control(code) && !keep_controls))
            end += snprintf(end, sizeof "\\xNN", "\\x%02x", *at++);
        else
            while (length--) *end++ = (char)*at++;
    }
    return escaped;
}

static void check_write(int result) {
    if (result < 0 && !write_failure) write_failure = errno;
}

CM_PRINTF_(1, 0) static char *format_line(const char *format, va_list arguments) {
    char *text = format_list(format, arguments), *line = escape(text, false);
    free(text);
    return line;
}

/* Each line is flushed, to keep its place among messages and to show a long job's progress. */
void print_line(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *line = format_line(format, arguments);
    va_end(arguments);
    check_write(puts(line));
    check_write(fflush(stdout));
    free(line);
}

void print_piece(const char *text, size_t length) {
    bool escapes = isatty(STDOUT_FILENO);
    for (size_t at = 0, step; at < length; at += step) {
        uint32_t code;
        step = decode((const unsigned char *)text + at, &code);
        bool is_plain = step && (!escapes || !is_control(code) || code == '\n' || code == '\t');
        if (!is_plain) step = 1;
        check_write(is_plain ? (fwrite(text + at, step, 1, stdout) ? 0 : EOF)
                             : printf("\\x%02x", (unsigned char)text[at]));
    }
    check_write(fflush(stdout));
}

void print_message_list(const char *format, va_list arguments) {
    char *line = format_line(format, arguments);
    fprintf(stderr, "cameo: %s\n", line);
    free(line);
}

void print_message(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message_list(format, arguments);
    va_end(arguments);
}

json_t *json_name(const char *name) {
    char *text = escape(name, true);
    json_t *string = or_exit(json_string(text));
    free(text);
    return string;
}

void json_add(json_t *array, json_t *value) {
    if (json_array_append_new(array, value)) or_exit(NULL);
}

void json_put(json_t *object, const char *key, json_t *value) {
    char *text = escape(key, true);
    if (json_object_set_new(object, text, value)) or_exit(NULL);
    free(text);
}

/* Takes over `value`. DEL is the one control character that jansson leaves as it is. */
static char *format_json(json_t *value, size_t style) {
    char *text = or_exit(json_dumps(value, style | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9)));
    json_decref(value);
    if (!strchr(text, 0x7f)) return text;
    char *escaped = or_exit(calloc(strlen(text) + 1, strlen("\\u007f"))), *end = escaped;
    for (const char *at = text; *at; at++) {
        if (*at == 0x7f)
            end = stpcpy(end, "\\u007f");
        else
            *end++ = *at;
    }
    free(text);
    return escaped;
}

void print_json(json_t *value) {
    char *text = format_json(value, JSON_INDENT(2));
    check_write(puts(text));
    free(text);
}

char *format_json_line(json_t *value) {
    return format_json(value, 0);
}

size_t valid_utf8_length(const char *text, size_t length) {
    size_t valid = 0;
    for (size_t step = 1; valid < length && step; valid += step) {
        uint32_t code;
        step = decode((const unsigned char *)text + valid, &code);
    }
    return valid;
}

bool printing_has_failed(void) {
    return write_failure;
}

void finish(int status) {
    check_write(fflush(stdout));
    if (!write_failure && !ferror(stdout)) exit(status);
    print_message("cannot write to standard output: %s",
                  strerror(write_failure ? write_failure : errno));
    exit(EXIT_FAILURE);
}
