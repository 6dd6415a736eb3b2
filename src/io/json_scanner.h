/* Reading JSON a piece at a time. Errors are CM_ERROR_FORMAT, and say where. */
#ifndef CM_IO_JSON_SCANNER_H
#define CM_IO_JSON_SCANNER_H

#include "base/error.h"
#include "base/memory.h"

/* Set the first three, and free(unescaped.items) at the end. */
typedef struct cm_json_scanner {
    const char *start, *at, *end;
    const char *string; /* the latest, which lasts until the next and need not end in NUL */
    size_t length;
    CM_VECTOR(char) unescaped;
} cm_json_scanner;

cm_status cm_json_fail(const cm_json_scanner *scanner, const char *problem);

/* The next byte that is no space, or NUL at the end. */
static inline char cm_json_peek(cm_json_scanner *scanner) {
    for (; scanner->at < scanner->end; scanner->at++) {
        char byte = *scanner->at;
        if (byte != ' ' && byte != '\n' && byte != '\r' && byte != '\t') return byte;
    }
    return '\0';
}

static inline bool cm_json_take(cm_json_scanner *scanner, char wanted) {
    bool is_there = cm_json_peek(scanner) == wanted;
    scanner->at += is_there;
    return is_there;
}

#define CM_JSON_EXPECT(scanner, wanted)             \
    CM_TRY(cm_json_take(scanner, *(wanted)) ? CM_OK \
                                            : cm_json_fail(scanner, "expected '" wanted "'"))

/* A key is a string and its colon. */
cm_status cm_json_scan_string(cm_json_scanner *scanner);
cm_status cm_json_scan_key(cm_json_scanner *scanner);
bool cm_json_string_is(const cm_json_scanner *scanner, const char *text);

/* As many of its digits as 64 bits hold, times a power of ten. */
typedef struct cm_json_number {
    uint64_t digits;
    int64_t exponent;
    bool is_negative;
    bool is_whole; /* it is written with no point and no exponent */
} cm_json_number;

cm_status cm_json_scan_number(cm_json_scanner *scanner, cm_json_number *number);

/* What follows an opening bracket, up to `closer`. */
typedef cm_status cm_json_member_scanner(cm_json_scanner *scanner, void *context);
cm_status cm_json_scan_members(cm_json_scanner *scanner, char closer,
                               cm_json_member_scanner *scan_member, void *context);

/* Fails if more than space is left. */
cm_status cm_json_scan_end(cm_json_scanner *scanner);

#endif
