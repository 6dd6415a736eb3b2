/* A table's cells as numbers or as classes. */
#include "base/map.h"
#include "io/csv/numbers.h"
#include "io/csv/table.h"
#include "tensor/tensor.h"

#include <math.h>
#include <stdlib.h>

/* ---- The decimal mark ---- */

static bool has_mark(cm_cell cell) {
    return memchr(cell.start, '.', cell.length) || memchr(cell.start, ',', cell.length);
}

/* The first cell that is a number with one mark alone decides. If "1.234" is all there is to go by,
 * only commas as separators make it plain. */
static cm_status find_mark(cm_table *table, char *mark) {
    *mark = table->options.decimal_mark;
    if (*mark) return CM_OK;
    *mark = '.';
    const cm_csv_record *record = &table->record;
    cm_cursor doubtful = {0};
    size_t doubtful_column = 0;
    int elsewhere = 0;
    for (cm_cursor cursor = table->body; cm_table_next(table, &cursor);) {
        for (size_t i = 0; i < table->chosen.count; i++) {
            cm_cell cell = cm_cell_at(record, table->chosen.items[i]);
            int marks = has_mark(cell) ? cm_marks_of(cell) : 0;
            if (marks == CM_WITH_COMMA) *mark = ',';
            if (marks == CM_WITH_COMMA || marks == CM_WITH_POINT) return CM_OK;
            bool is_plain = !cell.is_quoted && cursor.separator == ',';
            if (!marks || doubtful.at || is_plain) continue;
            doubtful = record->start;
            doubtful_column = table->chosen.items[i];
        }
        for (size_t i = 0; i < record->cells.count; i++) {
            int marks = has_mark(record->cells.items[i]) ? cm_marks_of(record->cells.items[i]) : 0;
            if (marks != CM_WITH_EITHER) elsewhere |= marks;
        }
    }
    CM_TRY(cm_scope_status());
    if (!doubtful.at || elsewhere == CM_WITH_POINT) return CM_OK;
    *mark = ',';
    if (elsewhere == CM_WITH_COMMA || !cm_table_next(table, &doubtful)) return cm_scope_status();
    return cm_refuse_cell(table, doubtful_column,
                          "'%s' may have decimals or thousands: set decimal_mark",
                          cm_cell_text(cm_cell_at(record, doubtful_column)).chars);
}

/* ---- Classes ---- */

struct classes {
    cm_object object;
    CM_VECTOR(const char *) names;
    cm_map places; /* by the hash of a name, or the next free key after that */
};

static void destroy_classes(void *object) {
    struct classes *classes = object;
    free(classes->names.items);
    cm_map_free(&classes->places);
}

static struct classes *new_classes(void) {
    static const cm_class class = {"classes", destroy_classes};
    return cm_object_new(&class, sizeof(struct classes));
}

/* Returns its place, or -1 and the key that it would have. */
static ptrdiff_t find_class(const struct classes *classes, const char *name, uint64_t *key) {
    for (*key = cm_hash_bytes(1, name, strlen(name));; *key = cm_hash(*key, 1)) {
        ptrdiff_t place = cm_map_get_index(&classes->places, *key);
        if (place < 0 || !strcmp(classes->names.items[place], name)) return place;
    }
}

static cm_status add_class(struct classes *classes, const char *name, uint64_t key) {
    bool added = cm_push(&classes->names, name) &&
                 cm_map_put_index(&classes->places, key, classes->names.count - 1);
    return added ? CM_OK : CM_ERROR_MEMORY;
}

static ptrdiff_t class_of(const struct classes *classes, cm_cell cell, uint64_t *key) {
    cm_scope scope = cm_scope_begin();
    const char *name = cm_cell_string(cell);
    ptrdiff_t place = name ? find_class(classes, name, key) : 0;
    cm_scope_leave(scope);
    return place;
}

static struct classes *index_classes(const char *const names[]) {
    struct classes *classes = new_classes();
    for (uint64_t key; classes && *names; names++) {
        if (find_class(classes, *names, &key) >= 0) {
            cm_fail(CM_ERROR_ARGUMENT, "cm_read_csv: the class '%s' is listed twice", *names);
            return NULL;
        }
        if (add_class(classes, *names, key)) return NULL;
    }
    return classes;
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* As a tensor of strings. */
static cm_tensor *collect_classes(const char *path, const cm_csv_options *options) {
    cm_table *table = cm_table_open(path, options);
    struct classes *classes = table ? new_classes() : NULL;
    if (!classes) return cm_failure();
    for (cm_cursor cursor = table->body; cm_table_next(table, &cursor);) {
        for (size_t i = 0; i < table->chosen.count; i++) {
            cm_cell cell = cm_cell_at(&table->record, table->chosen.items[i]);
            uint64_t key = 0;
            if (class_of(classes, cell, &key) >= 0) continue;
            const char *name = cm_cell_string(cell);
            CM_REQUIRE(!name || add_class(classes, name, key));
        }
    }
    CM_REQUIRE(cm_scope_status() || !classes->names.count);
    qsort(classes->names.items, classes->names.count, sizeof(char *), by_name);
    return cm_tensor_new(CM_STRING, CM_SHAPE(classes->names.count), classes->names.items);
}

const char *const *cm_csv_classes_with(const char *path, const cm_csv_options *options) {
    static const char *const none[] = {NULL};
    cm_scope scope = cm_scope_begin();
    cm_tensor *strings = cm_scope_return(scope, collect_classes(path, options));
    if (cm_status_of(strings)) return none;
    size_t count = (size_t)cm_size(strings, 0);
    const char **names = cm_temporary(count + 1, sizeof *names);
    const void *elements = cm_data(strings);
    return names && elements ? memcpy(names, elements, count * sizeof *names) : none;
}

/* ---- Numbers ---- */

/* False if the type cannot hold it, other than by rounding a float. */
static bool store(cm_dtype dtype, void *element, cm_number number) {
    bool is_negative = number.value < 0;
    if (number.is_exact && (dtype == CM_I64 || dtype == CM_U64)) {
        uint64_t bits = is_negative ? -number.magnitude : number.magnitude;
        memcpy(element, &bits, sizeof bits);
        return dtype == CM_U64 ? !is_negative : is_negative == (bits >> 63);
    }
    cm_element_store(dtype, element, number.value);
    double stored = cm_element_load(dtype, element);
    if (cm_dtype_is_float(dtype)) return isfinite(stored);
    return stored == number.value && fabs(stored) <= 0x1p53;
}

struct reader {
    cm_table *table;
    cm_dtype dtype;
    char mark;
    struct classes *classes;
};

static cm_status read_cell(const struct reader *reader, size_t column, void *element) {
    const cm_table *table = reader->table;
    cm_cell cell = cm_cell_at(&table->record, column);
    cm_number number;
    if (reader->classes) {
        ptrdiff_t place = class_of(reader->classes, cell, &(uint64_t){0});
        if (place < 0)
            return cm_refuse_cell(table, column, "'%s' is none of the classes",
                                  cm_cell_text(cell).chars);
        number = (cm_number){(double)place};
    } else if (!cm_parse_number(cell, reader->mark, &number)) {
        if (!cm_marks_of(cell))
            return cm_refuse_cell(table, column, "'%s' is not a number", cm_cell_text(cell).chars);
        return cm_refuse_cell(table, column, "'%s' is not a number where the decimal mark is '%c'",
                              cm_cell_text(cell).chars, reader->mark);
    }
    if (store(reader->dtype, element, number)) return CM_OK;
    return cm_refuse_cell(table, column, "%s cannot hold '%s'", cm_dtype_name(reader->dtype),
                          cm_cell_text(cell).chars);
}

static cm_tensor *read_table(cm_table *table) {
    const cm_csv_options *options = &table->options;
    struct reader reader = {table, options->dtype ? options->dtype : CM_F32};
    if (!cm_dtype_kind(reader.dtype) || reader.dtype == CM_STRING ||
        cm_dtype_is_narrow(reader.dtype))
        return cm_fail(CM_ERROR_ARGUMENT, "cm_read_csv: cells cannot be read as %s",
                       cm_dtype_name(reader.dtype));
    if (options->classes) reader.classes = index_classes(options->classes);
    CM_REQUIRE(options->classes ? !reader.classes : find_mark(table, &reader.mark) != CM_OK);

    int64_t rows = 0;
    for (cm_cursor cursor = table->body; cm_table_next(table, &cursor);) rows++;
    CM_REQUIRE(cm_scope_status());
    cm_type type = {reader.dtype, CM_SHAPE(rows, table->chosen.count)};
    if (options->column) type.shape.rank = 1;
    cm_tensor *x = cm_tensor_blank(&type, table->path);
    CM_REQUIRE(cm_status_of(x));
    char *element = cm_elements(x);
    for (cm_cursor cursor = table->body; cm_next_record(&cursor, &table->record);)
        for (size_t i = 0; i < table->chosen.count; i++, element += cm_dtype_size(reader.dtype))
            CM_REQUIRE(read_cell(&reader, table->chosen.items[i], element));
    return x;
}

cm_tensor *cm_read_csv_with(const char *path, const cm_csv_options *options) {
    cm_scope scope = cm_scope_begin();
    cm_table *table = cm_table_open(path, options);
    return cm_scope_return(scope, table ? read_table(table) : NULL);
}
