/* Cutting text into records and cells, by RFC 4180 with any separator and any line ends. */
#ifndef CM_IO_CSV_RECORDS_H
#define CM_IO_CSV_RECORDS_H

#include "base/file.h"
#include "base/text.h"

/* Without its quotes and the white space around it. Quotes within it are still doubled. */
typedef struct cm_cell {
    const char *start;
    size_t length;
    bool is_quoted;
} cm_cell;

/* A place in the text, which a copy can come back to. */
typedef struct cm_cursor {
    const char *at, *end;
    int64_t line;
    char separator;
} cm_cursor;

/* A zeroed one is ready to be read into; free(record.cells.items) ends it. */
typedef struct cm_csv_record {
    CM_VECTOR(cm_cell) cells;
    size_t filled; /* cells that are not empty */
    cm_cursor start;
    const char *fault; /* what is wrong with its quotes, or NULL */
} cm_csv_record;

/* The start of a file as UTF-8, past any byte-order mark and "sep=" line. It sets the separator
 * only if there is such a line. The text lasts as long as the current scope. */
cm_status cm_csv_text(const char *path, cm_cursor *cursor);

/* Reads the next record that is not empty. False at the end, and when memory runs out. */
bool cm_next_record(cm_cursor *cursor, cm_csv_record *record);

/* An empty one past the record's end. */
static inline cm_cell cm_cell_at(const cm_csv_record *record, size_t column) {
    return column < record->cells.count ? record->cells.items[column] : (cm_cell){""};
}

/* Whether it is that text, in any case. */
bool cm_cell_is(cm_cell cell, const char *text);

/* The length of the white space at `at`, which may be a space that does not break; or zero. */
size_t cm_space_at(const char *at, const char *end);

/* Its text in the current scope, or NULL; and the start of that on one line, for a message. */
char *cm_cell_string(cm_cell cell);
cm_text cm_cell_text(cm_cell cell);

#endif
