/* Tables of numbers in text, as programs and spreadsheets save them. The separator, the decimal
 * mark and the header are worked out from the file; where it could be read in two ways, the error
 * names the line and the option that decides. See docs/data.md.
 *
 *     cm_tensor *x = cm_read_csv("iris.csv", .exclude = CM_NAMES("species"));
 *     cm_tensor *y = cm_read_csv("iris.csv", .column = "species", .dtype = CM_I64,
 *                                .classes = cm_csv_classes("iris.csv", .column = "species"));
 */
#ifndef CAMEO_CSV_H
#define CAMEO_CSV_H

#include <cameo/tensor.h>

/* A column is named as in the header, or else by its number: "1" is the first, "-1" the last. */
typedef struct cm_csv_options {
    size_t struct_size;
    const char *const *columns; /* those to read, in this order: all by default */
    const char *const *exclude; /* those to leave out */
    const char *column;         /* or just this one, as a vector */
    cm_dtype dtype;             /* F32; a number that it cannot hold is an error */
    const char *const *classes; /* every cell is one of these, and reads as its place among them */

    char separator, decimal_mark;
    int64_t header_line; /* counted from 1; or -1 if there is no header */
    char end_;
} cm_csv_options;

#define CM_CSV_(function, path, ...) function(path, CM_OPTIONS_(cm_csv_options, __VA_ARGS__))

/* [rows, columns]. An empty cell is an error, and an empty row is passed over. */
#define cm_read_csv(...) CM_CSV_(cm_read_csv_with, __VA_ARGS__, CM_SIZED_(cm_csv_options))
CM_API cm_tensor *cm_read_csv_with(const char *path, const cm_csv_options *options);

/* The different texts in those columns, sorted. The list is empty on failure, and lasts as long as
 * the current scope. */
#define cm_csv_classes(...) CM_CSV_(cm_csv_classes_with, __VA_ARGS__, CM_SIZED_(cm_csv_options))
CM_API const char *const *cm_csv_classes_with(const char *path, const cm_csv_options *options);

#endif
