/* Numbers as spreadsheets write them, whatever the process's locale. */
#ifndef CM_IO_CSV_NUMBERS_H
#define CM_IO_CSV_NUMBERS_H

#include "io/csv/records.h"

typedef struct cm_number {
    double value;
    bool is_exact; /* it is written as a whole number, and its size is `magnitude` */
    uint64_t magnitude;
} cm_number;

/* `mark` is the decimal one. Takes "-1.5e3", thousands in groups ("1,234.5", "1 234", "1'234"),
 * "12%", "TRUE" and "FALSE". */
bool cm_parse_number(cm_cell cell, char mark, cm_number *number);

/* The decimal marks with which a cell is a number, as bits. With both, it may yet be two numbers.
 */
enum { CM_WITH_POINT = 1, CM_WITH_COMMA = 2, CM_WITH_EITHER = 3 };
int cm_marks_of(cm_cell cell);

/* Whether it was meant as a value, and not as a name: "1.2.3", "N/A", "#DIV/0!". */
bool cm_looks_like_value(cm_cell cell);

#endif
