/* Everything that the command prints: results on stdout, and messages on stderr.
 *
 * Names come from strangers' files. So each function writes exactly one line, in which control
 * characters and bytes that are not UTF-8 appear as \xNN. */
#ifndef CLI_PRINT_H
#define CLI_PRINT_H

#include <cameo/base.h>

#include <jansson.h>
#include <stdarg.h>

void print_line(const char *format, ...) CM_PRINTF_(1, 2);

/* The exception: part of a text of any lines, which is UTF-8. A file or a pipe gets it as it is,
 * and a terminal with only its newlines and tabs unescaped. */
void print_piece(const char *text, size_t length);

/* "cameo: ..." on stderr. */
void print_message(const char *format, ...) CM_PRINTF_(1, 2);
void print_message_list(const char *format, va_list arguments) CM_PRINTF_(1, 0);

/* A JSON string of any bytes: those that are not UTF-8 become the text \xNN. */
json_t *json_name(const char *name);

/* Add to an array or an object. They take over `value`, and a key may hold any bytes. */
void json_add(json_t *array, json_t *value);
void json_put(json_t *object, const char *key, json_t *value);

/* Prints ASCII, on several lines. It takes over `value`. */
void print_json(json_t *value);

/* The same on one line, as text for the caller to free. */
char *format_json_line(json_t *value);

/* How many bytes at the start of `text`, which ends in NUL, are UTF-8. */
size_t valid_utf8_length(const char *text, size_t length);

/* Whether a result could not be written, so that a long job may as well stop. */
bool printing_has_failed(void);

/* Exits with `status`, or with a failure if any result could not be written. */
_Noreturn void finish(int status);

/* The command's own allocations are small, so it exits if one gives NULL. */
void *or_exit(void *memory);

/* Both are for the caller to free. The second replaces `*text`, which may start as NULL, and puts
 * `joint` between the old text and the new. */
char *format_text(const char *format, ...) CM_PRINTF_(1, 2);
void join_text(char **text, const char *joint, const char *part);

#endif
