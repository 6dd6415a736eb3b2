#include "files.h"

#include "print.h"

#include <cameo/csv.h>

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *separator, *decimal_mark;
static int header_line = -1;

const struct flag table_flags[] = {
    {"separator", "CHAR", "of a table's cells, or 'tab' (as the file shows)", .text = &separator},
    {"decimal-mark", ".|,", "of its numbers (as the file shows)", .text = &decimal_mark},
    {"header-line", "N", "of its names, or 0 for none (as the file shows)", .count = &header_line,
     .may_be_zero = true},
    {0},
};

/* ---- Tables ---- */

static bool ends_as_table(const char *start, const char *end) {
    static const char *const endings[] = {".csv", ".tsv", ".txt"};
    for (size_t i = 0; end - start >= 4 && i < COUNT(endings); i++)
        if (!strncasecmp(end - 4, endings[i], 4)) return true;
    return false;
}

/* The colon that follows a table's name, or NULL. A file of the whole name comes first. */
static const char *find_columns(const char *argument) {
    if (!access(argument, F_OK)) return NULL;
    const char *colon = strchr(argument, ':');
    while (colon && !ends_as_table(argument, colon)) colon = strchr(colon + 1, ':');
    return colon;
}

static bool names_table(const char *argument) {
    return find_columns(argument) || ends_as_table(argument, argument + strlen(argument));
}

/* For the caller to free. */
static char *path_of(const char *argument) {
    const char *colon = find_columns(argument);
    return format_text("%.*s", (int)(colon ? (size_t)(colon - argument) : strlen(argument)),
                       argument);
}

bool data_exists(const char *argument) {
    char *path = path_of(argument);
    bool exists = !access(path, F_OK);
    free(path);
    return exists;
}

static char character_of(const char *flag, const char *text) {
    if (!text) return '\0';
    if (!strcmp(text, "tab")) return '\t';
    if (text[1]) wrong_usage("--%s takes one character, not '%s'", flag, text);
    return text[0];
}

/* A row fills whatever follows the port's first axis, if it has as many cells. */
static cm_tensor *shape_rows(const cm_port *port, cm_tensor *table) {
    cm_shape shape = port->shape;
    if (cm_status_of(table) || shape.rank < 1) return table;
    double cells = 1;
    for (int axis = 1; axis < shape.rank; axis++)
        cells *= shape.dims[axis].expression ? 0 : (double)shape.dims[axis].size;
    shape.dims[0] = cm_dim_of(table, 0);
    return cells == (double)cm_size(table, 1) ? cm_reshape(table, shape) : table;
}

/* `read` is given the path and the options that the argument and the flags come to. */
static cm_tensor *with_table(const char *argument, cm_dtype dtype,
                             cm_tensor *(*read)(const char *path, const cm_csv_options *options)) {
    cm_csv_options options = {CM_OPTIONS_SIZE(cm_csv_options), .dtype = dtype,
                              .separator = character_of("separator", separator),
                              .decimal_mark = character_of("decimal-mark", decimal_mark),
                              .header_line = header_line > 0 ? header_line : 0};
    if (!header_line) options.header_line = -1;
    const char *colon = find_columns(argument);
    bool excepts = colon && colon[1] == '^';
    char *path = path_of(argument), *list = format_text("%s", colon ? colon + 1 + excepts : "");
    const char **names = or_exit(calloc(strlen(list) + 2, sizeof *names)), **next = names;
    for (char *rest = list; rest;) *next++ = strsep(&rest, ",");
    if (colon) *(excepts ? &options.exclude : &options.columns) = names;
    cm_tensor *table = read(path, &options);
    free(path);
    free(list);
    free(names);
    return table;
}

static cm_tensor *read_table(const char *argument, const cm_port *port) {
    return shape_rows(port, with_table(argument, port->dtype, cm_read_csv_with));
}

void print_classes(const char *const classes[]) {
    char *list = NULL;
    for (int i = 0; classes[i]; i++) {
        char *item = format_text("%d '%s'", i, classes[i]);
        join_text(&list, ", ", item);
        free(item);
    }
    if (list) print_message("the classes are %s", list);
    free(list);
}

static cm_tensor *read_words(const char *path, const cm_csv_options *given) {
    cm_csv_options options = *given;
    options.classes = cm_csv_classes_with(path, given);
    for (const char *const *name = options.classes; *name; name++)
        if (!(*name)[strspn(*name, "0123456789+-.,eE% ")] && strpbrk(*name, "0123456789"))
            return NULL;
    cm_tensor *table = cm_read_csv_with(path, &options);
    if (cm_status_of(table)) return table;
    if (cm_size(table, 1) != 1) return NULL;
    print_classes(options.classes);
    return cm_squeeze(table, 1);
}

cm_tensor *read_classes(const char *argument) {
    return names_table(argument) ? with_table(argument, CM_I64, read_words) : NULL;
}

/* ---- The rest ---- */

static cm_tensor *read_idx(const char *path, const cm_port *port) {
    cm_tensor *x = cm_read_idx(path);
    bool are_images = !cm_status_of(x) && cm_dtype_of(x) == CM_U8 && cm_rank(x) == 3;
    return are_images && cm_dtype_is_float(port->dtype) ? prepare_pixels(path, port, x) : x;
}

static const struct {
    const char *pattern;
    cm_tensor *(*read)(const char *argument, const cm_port *port);
} readers[] = {
    {"*.png", read_image}, {"*.jpg", read_image},  {"*.jpeg", read_image}, {"*.jfif", read_image},
    {"*.idx", read_idx},   {"*.idx.gz", read_idx}, {"*ubyte", read_idx},   {"*ubyte.gz", read_idx},
};

cm_tensor *read_data(const char *argument, const cm_port *port) {
    if (names_table(argument)) return read_table(argument, port);
    for (size_t i = 0; i < COUNT(readers); i++)
        if (!fnmatch(readers[i].pattern, argument, FNM_CASEFOLD))
            return readers[i].read(argument, port);
    return cm_read_npy(argument);
}
