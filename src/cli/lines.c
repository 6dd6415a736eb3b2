#include "lines.h"

#include "print.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LEAST_READ = 1 << 16 };

static bool wait_for_input(int milliseconds) {
    return poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, milliseconds) > 0;
}

static void read_more(struct lines *lines) {
    if (lines->start) {
        memmove(lines->buffer, lines->buffer + lines->start, lines->end -= lines->start);
        lines->searched -= lines->start;
        lines->start = 0;
    }
    if (lines->capacity - lines->end < LEAST_READ) {
        lines->capacity = 2 * (lines->capacity + LEAST_READ);
        lines->buffer = or_exit(realloc(lines->buffer, lines->capacity));
    }
    ssize_t count =
        read(STDIN_FILENO, lines->buffer + lines->end, lines->capacity - lines->end - 1);
    if (count > 0)
        lines->end += (size_t)count;
    else if (count && errno == EAGAIN)
        wait_for_input(-1);
    else if (!count || errno != EINTR) {
        lines->has_ended = true;
        lines->failure = count ? errno : 0;
    }
}

/* Moves `searched` to the end of the next line, if that has been read. */
static bool find_end(struct lines *lines) {
    if (lines->follows_return && lines->start < lines->end) {
        lines->follows_return = false;
        if (lines->buffer[lines->start] == '\n') lines->searched = ++lines->start;
    }
    for (; lines->searched < lines->end; lines->searched++) {
        char byte = lines->buffer[lines->searched];
        if (byte == '\n' || byte == '\r') return true;
    }
    return lines->has_ended;
}

bool line_is_ready(struct lines *lines) {
    while (!find_end(lines)) {
        if (!wait_for_input(0)) return false;
        read_more(lines);
    }
    return true;
}

bool next_line(struct lines *lines, struct line *line) {
    while (!find_end(lines)) read_more(lines);
    if (lines->failure || lines->start == lines->end) return false;
    *line =
        (struct line){lines->buffer + lines->start, lines->searched - lines->start, ++lines->count};
    bool has_ending = lines->searched < lines->end;
    lines->follows_return = has_ending && lines->buffer[lines->searched] == '\r';
    lines->buffer[lines->searched] = '\0';
    lines->start = lines->searched += has_ending;
    /* On any line, since files get joined. */
    if (!strncmp(line->chars, "\xef\xbb\xbf", 3)) {
        line->chars += 3;
        line->length -= 3;
    }
    return true;
}
