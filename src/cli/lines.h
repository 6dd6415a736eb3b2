/* The lines of standard input, of any length, however an editor has saved them. */
#ifndef CLI_LINES_H
#define CLI_LINES_H

#include <cameo/base.h>

/* It starts zeroed, and free(lines.buffer) ends it. */
struct lines {
    char *buffer;
    size_t capacity;
    size_t start, searched, end; /* no line ends in [start, searched) */
    int64_t count;
    bool follows_return, has_ended;
    int failure; /* an errno */
};

/* Without its LF, CRLF or CR, or a byte-order mark. It ends in NUL, and lasts until either
 * function is called again. */
struct line {
    const char *chars;
    size_t length;
    int64_t number;
};

/* False at the end, or after a failure. */
bool next_line(struct lines *lines, struct line *line);

/* Whether next_line would return without waiting. */
bool line_is_ready(struct lines *lines);

#endif
