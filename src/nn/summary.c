/* A table of a model, with a row for each module. */
#include "base/map.h"
#include "nn/module.h"
#include "trace/variable.h"

#include <cameo/storage.h>

#include <errno.h>
#include <stdlib.h>

enum { NAME, TYPE, SHAPES, COUNT, COLUMNS };

struct row {
    cm_text cells[COLUMNS];
};

struct table {
    CM_VECTOR(struct row) rows;
    cm_map seen; /* variables, by id */
    int64_t parameters, trainable, bytes;
};

/* As in 1,234,567. */
static void append_count(cm_text *text, int64_t count) {
    if (count >= 1000) append_count(text, count / 1000);
    cm_append(text, count >= 1000 ? ",%03d" : "%d", (int)(count % 1000));
}

/* A shared variable counts where it is first met. */
static cm_status add_variable(struct table *table, const cm_member_entry *member, cm_text *shapes) {
    cm_tensor *variable = member->handle;
    bool tied = cm_map_get(&table->seen, variable->id);
    if (!cm_map_put(&table->seen, variable->id, variable)) return CM_ERROR_MEMORY;
    if (!tied) table->bytes += cm_stored_bytes(variable);
    if (member->role != CM_MEMBER_PARAMETER) return CM_OK;
    cm_dtype storage = cm_stored_as(variable);
    bool trainable = cm_variable_is_trainable(variable);
    cm_append(shapes, "%s%s %s%s%s%s", shapes->length ? ", " : "",
              cm_printable_text(member->name).chars,
              storage == CM_F32 ? "" : cm_dtype_name(storage), storage == CM_F32 ? "" : " ",
              cm_shape_text(&variable->type.shape).chars,
              tied        ? " tied"
              : trainable ? ""
                          : " frozen");
    int64_t count = tied ? 0 : cm_element_count(variable);
    table->parameters += count;
    table->trainable += trainable ? count : 0;
    return CM_OK;
}

static cm_status add_module(struct table *table, const cm_module *module, const char *name,
                            int depth) {
    size_t place = table->rows.count;
    if (!cm_push(&table->rows, (struct row){0})) return CM_ERROR_MEMORY;
    cm_text *cells = table->rows.items[place].cells;
    cm_append(&cells[NAME], "%*s%s", 2 * depth, "", cm_printable_text(name).chars);
    cm_append(&cells[TYPE], "%s", cm_printable_text(cm_module_type(module)).chars);
    int64_t before = table->parameters;
    const cm_member_entry *member;
    for (size_t i = 0; (member = cm_entry_at(module, i)); i++)
        if (member->role != CM_MEMBER_CHILD) CM_TRY(add_variable(table, member, &cells[SHAPES]));
    for (size_t i = 0; (member = cm_entry_at(module, i)); i++)
        if (member->role == CM_MEMBER_CHILD)
            CM_TRY(add_module(table, member->handle, member->name, depth + 1));
    if (table->parameters > before)
        append_count(&table->rows.items[place].cells[COUNT], table->parameters - before);
    return CM_OK;
}

static void print_rows(const struct table *table, FILE *stream) {
    int widths[COLUMNS] = {0};
    for (size_t i = 0; i < table->rows.count; i++)
        for (int column = 0; column < COLUMNS; column++)
            widths[column] = CM_MAX(widths[column], (int)table->rows.items[i].cells[column].length);
    for (size_t i = 0; i < table->rows.count; i++) {
        const cm_text *cells = table->rows.items[i].cells;
        fprintf(stream, "%-*s  ", widths[NAME], cells[NAME].chars);
        if (cells[SHAPES].length || cells[COUNT].length)
            fprintf(stream, "%-*s  %*s", widths[TYPE], cells[TYPE].chars, widths[COUNT],
                    cells[COUNT].chars);
        else
            fputs(cells[TYPE].chars, stream);
        fprintf(stream, "%s%s\n", cells[SHAPES].length ? "  " : "", cells[SHAPES].chars);
    }
}

static cm_status summarize(struct table *table, const cm_module *module, FILE *stream) {
    static const char *const titles[COLUMNS] = {"module", "type", "shapes", "parameters"};
    struct row heading = {0};
    for (int column = 0; column < COLUMNS; column++)
        cm_append(&heading.cells[column], "%s", titles[column]);
    if (!cm_push(&table->rows, heading)) return CM_ERROR_MEMORY;
    CM_TRY(add_module(table, module, "(all)", 0));
    print_rows(table, stream);
    cm_text totals = {0};
    append_count(&totals, table->parameters);
    cm_append(&totals, " parameters, ");
    append_count(&totals, table->trainable);
    cm_append(&totals, " trainable; ");
    append_count(&totals, table->bytes);
    if (fprintf(stream, "%s bytes with the buffers\n", totals.chars) >= 0 && !fflush(stream))
        return CM_OK;
    return cm_raise(CM_ERROR_FILE, "cannot print the summary: %s", strerror(errno));
}

cm_status cm_print_summary(FILE *stream, cm_module *module) {
    CM_TRY(cm_check_module(module, __func__));
    if (!stream) return cm_raise(CM_ERROR_ARGUMENT, "cm_print_summary: the stream is NULL");
    struct table table = {0};
    cm_status status = summarize(&table, module, stream);
    free(table.rows.items);
    cm_map_free(&table.seen);
    return status;
}
