/* Finding the table in a text: its separator, header, columns and first row. */
#ifndef CM_IO_CSV_TABLE_H
#define CM_IO_CSV_TABLE_H

#include "io/csv/records.h"

#include <cameo/csv.h>

/* A place in the records. One that is empty throughout is no column of the table. */
typedef struct cm_column {
    size_t filled, numbers; /* cells, among the first records */
    bool is_used, is_numeric;
    const char *name; /* NULL without a header */
} cm_column;

typedef struct cm_table {
    cm_object object;
    const char *path;
    cm_csv_options options;
    cm_cursor body; /* at the first row of data */
    cm_csv_record record;
    CM_VECTOR(cm_column) columns;
    CM_VECTOR(size_t) chosen;
} cm_table;

/* It and its text last as long as the current scope. NULL on failure. */
cm_table *cm_table_open(const char *path, const cm_csv_options *given);

/* Reads the next row into `record`. False at the end, and on a failure, which fails the scope. */
bool cm_table_next(cm_table *table, cm_cursor *cursor);

/* Raises "'PATH', line 3, column 'x': PROBLEM" of the current row. */
cm_status cm_refuse_cell(const cm_table *table, size_t column, const char *format, ...)
    CM_PRINTF_(3, 4);

#endif
