/* The first records show which separator leaves numbers whole, and which columns hold numbers. The
 * header is then the first record that has a name for every column; what is above it is a title.
 * Nothing that could be data is passed over. */
#include "io/csv/table.h"

#include "base/options.h"
#include "io/csv/numbers.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLED_RECORDS = 100 };

static cm_status refuse_line(const cm_table *table, const char *problem) {
    return cm_raise(CM_ERROR_FORMAT, "'%s', line %lld: %s", table->path,
                    (long long)table->record.start.line, problem);
}

cm_status cm_refuse_cell(const cm_table *table, size_t column, const char *format, ...) {
    char problem[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    const char *name = column < table->columns.count ? table->columns.items[column].name : NULL;
    size_t number = column + 1;
    for (size_t i = 0; i < CM_MIN(column, table->columns.count); i++)
        number -= !table->columns.items[i].is_used;
    cm_text label = {0};
    if (name && *name)
        cm_append(&label, "'%s'", cm_cell_text((cm_cell){name, strlen(name)}).chars);
    else
        cm_append(&label, "%zu", number);
    return cm_raise(CM_ERROR_FORMAT, "'%s', line %lld, column %s: %s", table->path,
                    (long long)table->record.start.line, label.chars, problem);
}

/* ---- The separator ---- */

/* How well a separator cuts the first records: mainly, how much of them it leaves as numbers. One
 * that most of them lack gets nothing. */
static size_t merit_of(cm_table *table, char separator) {
    enum { NUMBER_WORTH = 1024 };
    cm_cursor cursor = table->body;
    cursor.separator = separator;
    cm_csv_record *record = &table->record;
    size_t records = 0, divided = 0, merit = 0;
    for (; records < SAMPLED_RECORDS && cm_next_record(&cursor, record); records++) {
        if (record->fault || record->cells.count < 2) continue;
        divided++;
        for (const cm_cell *cell = record->cells.items;
             cell < record->cells.items + record->cells.count; cell++)
            merit += 1 + (cm_marks_of(*cell) ? NUMBER_WORTH * cell->length : 0);
    }
    return 3 * divided >= records ? merit : 0;
}

static char find_separator(cm_table *table) {
    char best = table->options.decimal_mark == ',' ? ';' : ',';
    size_t most = 0;
    for (const char *candidate = "\t;|,"; *candidate; candidate++) {
        if (*candidate == ',' && table->options.decimal_mark == ',' &&
            !memchr(table->body.at, '"', (size_t)(table->body.end - table->body.at)))
            continue;
        size_t merit = merit_of(table, *candidate);
        if (merit > most) best = *candidate;
        most = CM_MAX(most, merit);
    }
    return best;
}

/* ---- The columns ---- */

static cm_status cover_record(cm_table *table) {
    while (table->columns.count < table->record.cells.count)
        if (!cm_push(&table->columns, (cm_column){0})) return CM_ERROR_MEMORY;
    return CM_OK;
}

/* Titles may outnumber the rows of a short table, so only the later half of the sample counts. */
static cm_status survey_columns(cm_table *table) {
    cm_cursor cursor = table->body;
    size_t records = 0;
    while (records < SAMPLED_RECORDS && cm_next_record(&cursor, &table->record)) records++;
    cursor = table->body;
    for (size_t r = 0; r < records && cm_next_record(&cursor, &table->record); r++) {
        if (table->record.fault) return refuse_line(table, table->record.fault);
        CM_TRY(cover_record(table));
        for (size_t i = 0; r >= records / 2 && i < table->record.cells.count; i++) {
            cm_cell cell = table->record.cells.items[i];
            table->columns.items[i].filled += cell.length > 0;
            table->columns.items[i].numbers += cm_looks_like_value(cell);
        }
    }
    for (size_t i = 0; i < table->columns.count; i++) {
        cm_column *column = &table->columns.items[i];
        column->is_used = 2 * column->filled >= records - records / 2;
        column->is_numeric = column->is_used && 2 * column->numbers >= column->filled;
    }
    return cm_scope_status();
}

/* What the current record has in the table's columns. */
struct tally {
    size_t columns, numeric, filled;
    size_t values, words; /* in the numeric ones */
    bool lacks_first;
};

static struct tally tally_record(const cm_table *table) {
    struct tally tally = {0};
    for (size_t i = 0; i < table->columns.count; i++) {
        const cm_column *column = &table->columns.items[i];
        cm_cell cell = cm_cell_at(&table->record, i);
        if (!column->is_used) continue;
        if (!tally.columns++) tally.lacks_first = !cell.length;
        tally.numeric += column->is_numeric;
        tally.filled += cell.length > 0;
        if (cell.length && column->is_numeric)
            ++*(cm_looks_like_value(cell) ? &tally.values : &tally.words);
    }
    return tally;
}

/* ---- The header ---- */

static cm_status take_header(cm_table *table, cm_cursor after) {
    CM_TRY(cover_record(table));
    for (size_t i = 0; i < table->columns.count; i++) {
        cm_column *column = &table->columns.items[i];
        column->name = cm_cell_string(cm_cell_at(&table->record, i));
        if (!column->name) return CM_ERROR_MEMORY;
        column->is_used |= *column->name != '\0';
    }
    /* Cells past the last name are more likely the halves of numbers than a column. */
    for (size_t i = table->columns.count; i-- && !*table->columns.items[i].name;)
        table->columns.items[i].is_used = false;
    table->body = after;
    return CM_OK;
}

static bool is_column_number(const char *name, long long *number) {
    char *end;
    *number = strtoll(name, &end, 10);
    return end != name && !*end;
}

/* Whether the record has a name that the caller asks for. */
static bool has_wanted_name(const cm_table *table) {
    const cm_csv_options *options = &table->options;
    const char *const *lists[] = {options->columns, options->exclude, CM_NAMES(options->column)};
    for (size_t list = 0; list < CM_COUNT(lists); list++) {
        const char *name = lists[list] ? lists[list][0] : NULL;
        if (!name || is_column_number(name, &(long long){0})) continue;
        for (size_t i = 0; i < table->record.cells.count; i++) {
            cm_cell cell = table->record.cells.items[i];
            if (cm_cell_is(cell, name)) return true;
        }
    }
    return false;
}

/* In a table of one column, a title looks like a header, which is then the last before the data. */
static cm_status find_header(cm_table *table) {
    cm_csv_record *record = &table->record;
    cm_cursor first_value = {0}, short_header = {0};
    size_t records = 0, numeric = 0;
    for (cm_cursor cursor = table->body; cm_next_record(&cursor, record); records++) {
        struct tally tally = tally_record(table);
        numeric = tally.numeric;
        /* pandas gives its index no name. */
        bool is_full = tally.filled && tally.filled + tally.lacks_first == tally.columns;
        if (is_full && has_wanted_name(table)) return take_header(table, cursor);
        if (is_full && tally.words && tally.values)
            return refuse_line(table, "it has both words and numbers where the rows below have "
                                      "numbers; if it is the header, set header_line");
        if (is_full && tally.words) CM_TRY(take_header(table, cursor));
        if (is_full && tally.words && tally.columns > 1) return CM_OK;
        /* Names that stop short of the rows' cells must not pass for a title. */
        if (tally.words > 1 && !tally.values && record->filled == record->cells.count)
            short_header = record->start;
        if (tally.values && !first_value.at) first_value = record->start;
        if (tally.values && tally.values == numeric) break;
    }
    if (short_header.at && cm_next_record(&short_header, record))
        return take_header(table, short_header);
    CM_TRY(cm_scope_status());
    if (first_value.at) table->body = first_value;
    if (numeric) return CM_OK;
    return cm_raise(CM_ERROR_FORMAT,
                    records == 1 ? "'%s' has no rows of numbers"
                                 : "'%s' has no column of numbers to tell its header by: name a "
                                   "column of it, or set header_line",
                    table->path);
}

/* "x", "1,5", "2,5" is one column with decimal commas, or two under a title. */
static cm_status check_commas(cm_table *table, cm_cursor start) {
    cm_cursor cursor = table->body;
    if (cursor.separator != ',' || table->columns.count != 2 || table->columns.items[0].name ||
        !cm_next_record(&start, &table->record) || start.at > cursor.at ||
        table->record.cells.count != 1 || !cm_next_record(&cursor, &table->record))
        return CM_OK;
    const cm_cell *cells = table->record.cells.items, *last = cells + table->record.cells.count - 1;
    if (!cm_marks_of((cm_cell){cells->start, (size_t)(last->start - cells->start) + last->length}))
        return CM_OK;
    return refuse_line(table, "its comma may be a decimal mark or a separator: set decimal_mark or "
                              "separator");
}

static cm_status find_body(cm_table *table) {
    const cm_csv_options *options = &table->options;
    bool guesses = !options->separator && !table->body.separator;
    if (options->separator) table->body.separator = options->separator;
    while (table->body.line < options->header_line && table->body.at < table->body.end) {
        char c = *table->body.at++;
        bool is_paired = c == '\r' && table->body.at < table->body.end && *table->body.at == '\n';
        table->body.line += (c == '\n' || c == '\r') && !is_paired;
    }
    if (guesses) table->body.separator = find_separator(table);
    cm_cursor start = table->body;
    CM_TRY(survey_columns(table));
    if (!table->columns.count || options->header_line < 0) return CM_OK;
    if (options->header_line)
        return cm_next_record(&start, &table->record) ? take_header(table, start) : CM_ERROR_MEMORY;
    CM_TRY(find_header(table));
    return guesses && !options->decimal_mark ? check_commas(table, start) : CM_OK;
}

/* ---- Choosing columns ---- */

/* Returns how many columns have that name, and sets `found` to the last. */
static long long match_name(const cm_table *table, const char *name,
                            int (*compare)(const char *, const char *, size_t), size_t *found) {
    long long matches = 0;
    for (size_t i = 0; i < table->columns.count; i++) {
        const cm_column *column = &table->columns.items[i];
        if (!column->is_used || !column->name || compare(column->name, name, SIZE_MAX)) continue;
        matches++;
        *found = i;
    }
    return matches;
}

static cm_status find_column(const cm_table *table, const char *name, size_t *found) {
    const cm_column *columns = table->columns.items;
    long long number, used = 0, matches = match_name(table, name, strncmp, found);
    if (!matches) matches = match_name(table, name, cm_compare_caseless, found);
    cm_text names = {0};
    for (size_t i = 0; i < table->columns.count; i++) {
        used += columns[i].is_used;
        if (columns[i].is_used && columns[i].name)
            cm_append(&names, "%s'%s'", names.length ? ", " : ": ", columns[i].name);
    }
    if (matches > 1)
        return cm_raise(CM_ERROR_FORMAT, "'%s' has %lld columns named '%s': give one's number",
                        table->path, matches, name);
    if (matches) return CM_OK;
    if (!is_column_number(name, &number)) number = 0;
    if (number < 0) number += used + 1;
    for (*found = 0; number > 0 && *found < table->columns.count; ++*found)
        if (columns[*found].is_used && !--number) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "'%s' has no column '%s'; it has %lld%s", table->path, name,
                    used, names.length ? names.chars : ", and no header");
}

static cm_status choose_columns(cm_table *table) {
    const cm_csv_options *options = &table->options;
    const char *const one[] = {options->column, NULL};
    const char *const *names = options->column ? one : options->columns;
    bool *is_left_out = cm_temporary(table->columns.count, sizeof(bool));
    if (!is_left_out) return CM_ERROR_MEMORY;
    size_t column = 0;
    for (size_t i = 0; options->exclude && options->exclude[i]; i++) {
        CM_TRY(find_column(table, options->exclude[i], &column));
        is_left_out[column] = true;
    }
    for (size_t i = 0; names ? names[i] != NULL : i < table->columns.count; i++) {
        column = i;
        if (names) CM_TRY(find_column(table, names[i], &column));
        if (table->columns.items[column].is_used && !is_left_out[column] &&
            !cm_push(&table->chosen, column))
            return CM_ERROR_MEMORY;
    }
    if (table->chosen.count) return CM_OK;
    return cm_raise(CM_ERROR_ARGUMENT, "no column of '%s' is left to read", table->path);
}

/* ---- The whole ---- */

static cm_status check_options(const cm_csv_options *options) {
    const char *problem = NULL;
    if (options->column && options->columns) problem = "give column or columns, not both";
    if (options->header_line < -1) problem = "header_line is counted from 1, or is -1 for none";
    if (!strchr(".,", options->decimal_mark)) problem = "the decimal mark is '.' or ','";
    if (options->separator && strchr("\"\r\n", options->separator))
        problem = "a quote or a line end cannot be the separator";
    return problem ? cm_raise(CM_ERROR_ARGUMENT, "cm_read_csv: %s", problem) : CM_OK;
}

static void destroy_table(void *object) {
    cm_table *table = object;
    free(table->record.cells.items);
    free(table->columns.items);
    free(table->chosen.items);
}

cm_table *cm_table_open(const char *path, const cm_csv_options *given) {
    static const cm_class class = {"table", destroy_table};
    CM_READ_OPTIONS(cm_csv_options, options, given, NULL);
    cm_table *table = cm_object_new(&class, sizeof *table);
    if (!table) return NULL;
    table->path = path;
    table->options = options;
    if (check_options(&options) || cm_csv_text(path, &table->body) || find_body(table)) return NULL;
    cm_cursor cursor = table->body;
    if (cm_next_record(&cursor, &table->record)) return choose_columns(table) ? NULL : table;
    if (!cm_scope_status()) cm_fail(CM_ERROR_FORMAT, "'%s' has no rows of data", path);
    return NULL;
}

/* A spreadsheet's last row, whose label is in a column that is not read. */
static bool is_total(const cm_table *table, cm_cursor after) {
    const cm_cell *label = table->record.cells.items;
    while (!label->length) label++;
    for (; after.at < after.end; after.at++)
        if (*after.at != after.separator && !strchr(" \r\n", *after.at)) return false;
    for (size_t i = 0; i < table->chosen.count; i++)
        if (table->chosen.items[i] == (size_t)(label - table->record.cells.items)) return false;
    return cm_cell_is(*label, "total") || cm_cell_is(*label, "grand total");
}

bool cm_table_next(cm_table *table, cm_cursor *cursor) {
    cm_csv_record *record = &table->record;
    if (!cm_next_record(cursor, record)) return false;
    if (record->fault) return !refuse_line(table, record->fault);
    if (is_total(table, *cursor)) return !refuse_line(table, "it holds totals: remove it");
    for (size_t i = 0; i < record->cells.count; i++) {
        cm_cell cell = record->cells.items[i];
        if (cell.length && (i >= table->columns.count || !table->columns.items[i].is_used))
            return !cm_refuse_cell(table, i, "'%s' is outside the table; does a cell need quotes?",
                                   cm_cell_text(cell).chars);
    }
    for (size_t i = 0; i < table->chosen.count; i++) {
        size_t column = table->chosen.items[i];
        if (!cm_cell_at(record, column).length)
            return !cm_refuse_cell(table, column, "%s",
                                   column < record->cells.count ? "the cell is empty"
                                                                : "the line ends before it");
    }
    return true;
}
