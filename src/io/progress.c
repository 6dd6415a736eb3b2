/* epoch 1  42% [============>                 ] 394/938  0:17 left  loss 0.4123
 *
 * It is ASCII, redrawn with a carriage return alone, so that any terminal shows it. */
#include "base/object.h"
#include "base/system.h"
#include "base/text.h"

#include <cameo/progress.h>

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

enum { WIDEST_BAR = 30, NARROWEST_BAR = 5 };
static const double seconds_between_draws = 0.1;

struct cm_progress {
    cm_object object;
    FILE *stream;
    bool on_terminal;
    int64_t done, total;
    double started, drawn;
    int drawn_length;
    char title[80], note[160];
};

/* How many of `parts` equal parts are done. */
static int share(const cm_progress *bar, int parts) {
    if (bar->done == bar->total) return parts;
    return CM_MIN((int)((double)bar->done * parts / (double)bar->total), parts - 1);
}

static void append_duration(cm_text *text, double seconds) {
    int whole = (int)CM_MIN(seconds + 0.5, 1e9);
    if (whole >= 3600)
        cm_append(text, "%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
    else
        cm_append(text, "%d:%02d", whole / 60, whole % 60);
}

/* What follows the bar. Its width stays the same from step to step, so that the bar keeps still. */
static cm_text figures(const cm_progress *bar) {
    cm_text text = {0};
    int digits = snprintf(NULL, 0, "%" PRId64, bar->total);
    cm_append(&text, "%*" PRId64 "/%" PRId64, digits, bar->done, bar->total);
    double elapsed = cm_seconds() - bar->started;
    if (bar->done == bar->total) {
        cm_append(&text, "  took ");
        append_duration(&text, elapsed);
    } else if (bar->done) {
        cm_append(&text, "  ");
        append_duration(&text, elapsed / (double)bar->done * (double)(bar->total - bar->done));
        cm_append(&text, " left");
    }
    if (*bar->note) cm_append(&text, "  %s", bar->note);
    return text;
}

/* The bar takes what the text leaves of `columns`, and is left out if that is too little. */
static cm_text compose(const cm_progress *bar, int columns) {
    cm_text line = {0}, tail = figures(bar);
    cm_append(&line, "%s%s%3d%% ", bar->title, *bar->title ? " " : "", share(bar, 100));
    int width = CM_MIN(columns - (int)(line.length + tail.length + strlen("[] ")), WIDEST_BAR);
    if (width >= NARROWEST_BAR) {
        int filled = share(bar, width);
        cm_append(&line, "[");
        for (int i = 0; i < width; i++) cm_append(&line, i < filled ? "=" : i > filled ? " " : ">");
        cm_append(&line, "] ");
    }
    cm_append(&line, "%s", tail.chars);
    for (size_t i = 0; i < line.length; i++)
        if ((unsigned char)line.chars[i] < ' ') line.chars[i] = ' ';
    return line;
}

/* Dots show the cut, so that part of a number is not taken for the whole. Returns the length. */
static int shorten(cm_text *line, int columns) {
    if ((int)line->length <= columns) return (int)line->length;
    size_t kept = (size_t)CM_MAX(columns - 3, 0);
    while (kept && (line->chars[kept] & 0xc0) == 0x80) kept--; /* inside a UTF-8 character */
    line->length = kept;
    cm_append(line, "...");
    return CM_MIN((int)line->length, columns);
}

static void draw(cm_progress *bar, bool last) {
    /* A line that reached the last column would wrap. Bytes are counted as columns, which can only
     * make it shorter than it might be. */
    int columns = cm_terminal_columns(bar->stream) - 1;
    cm_text line = compose(bar, columns);
    int length = shorten(&line, columns);
    fprintf(bar->stream, "\r%-*.*s%s", CM_MIN(bar->drawn_length, columns), length, line.chars,
            last ? "\n" : "");
    fflush(bar->stream);
    bar->drawn_length = length;
    bar->drawn = cm_seconds();
}

static void destroy_progress(void *object) {
    cm_progress *bar = object;
    if (bar->on_terminal && bar->done < bar->total) draw(bar, true);
}

static const cm_class progress_class = {"progress bar", destroy_progress};

cm_progress *cm_progress_new(FILE *stream, int64_t total, const char *title_format, ...) {
    if (!stream) return cm_fail(CM_ERROR_ARGUMENT, "%s: the stream is NULL", __func__);
    if (total < 0)
        return cm_fail(CM_ERROR_ARGUMENT, "%s: there cannot be %" PRId64 " steps", __func__, total);
    cm_progress *bar = cm_object_new(&progress_class, sizeof *bar);
    if (!bar) return cm_failure();
    bar->stream = stream;
    bar->on_terminal = cm_is_terminal(stream);
    bar->total = total;
    bar->started = cm_seconds();

    va_list arguments;
    va_start(arguments, title_format);
    if (title_format) vsnprintf(bar->title, sizeof bar->title, title_format, arguments);
    va_end(arguments);
    if (bar->on_terminal && total) draw(bar, false);
    return bar;
}

void cm_progress_step(cm_progress *bar, const char *note_format, ...) {
    if (cm_check(bar, &progress_class, __func__) || bar->done == bar->total) return;
    va_list arguments;
    va_start(arguments, note_format);
    if (note_format) vsnprintf(bar->note, sizeof bar->note, note_format, arguments);
    va_end(arguments);

    int tenths = share(bar, 10);
    bool last = ++bar->done == bar->total;
    if (bar->on_terminal) {
        if (last || cm_seconds() - bar->drawn >= seconds_between_draws) draw(bar, last);
    } else if (share(bar, 10) > tenths) {
        fprintf(bar->stream, "%s\n", compose(bar, 0).chars);
        fflush(bar->stream);
    }
}
