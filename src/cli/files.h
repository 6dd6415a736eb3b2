/* Data files, read to suit the port that they are for: arrays, tables and images. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include "images.h"

extern const struct flag table_flags[];

/* By its name, and as .npy if that says nothing. A table's may end in ":COLUMN,..." or, for all
 * but those, ":^COLUMN,...". */
cm_tensor *read_data(const char *argument, const cm_port *port);

/* A table's only column, with words numbered as classes. NULL if the argument names no table, or
 * one of several columns or with any number in it. */
cm_tensor *read_classes(const char *argument);

/* Says which label each has. */
void print_classes(const char *const classes[]);

/* Whether the file that such an argument names is there. */
bool data_exists(const char *argument);

#endif
