#include "io/csv/records.h"

#include "base/text.h"
#include "base/utf8.h"
#include "io/foreign.h"

#include <string.h>

static bool starts_with(const char *at, const char *end, const char *prefix) {
    size_t length = strlen(prefix);
    return (size_t)(end - at) >= length && !memcmp(at, prefix, length);
}

static bool is_line_end(char c) {
    return c == '\n' || c == '\r';
}

/* Moves past one character, or past CR LF. */
static void advance(cm_cursor *cursor) {
    cursor->line += is_line_end(*cursor->at);
    cursor->at += 1 + (*cursor->at == '\r' && starts_with(cursor->at, cursor->end, "\r\n"));
}

/* ---- Text ---- */

/* What Excel saves as "Unicode text". Two bytes of it make at most three of UTF-8. */
static cm_status convert_utf16(const char *path, cm_bytes *text) {
    char *start = cm_temporary(2, text->size), *to = start;
    if (!start) return CM_ERROR_MEMORY;
    size_t at = 2, upper = *text->data == 0xff;
    for (int32_t high = 0; at + 1 < text->size; at += 2) {
        int32_t unit = text->data[at + upper] << 8 | text->data[at + !upper];
        if ((unit >> 10 == 0xdc00 >> 10) != (high != 0)) break;
        if (unit >> 10 == 0xd800 >> 10) {
            if (at + 3 >= text->size) break;
            high = unit;
            continue;
        }
        to += cm_write_character(high ? cm_join_surrogates(high, unit) : unit, to);
        high = 0;
    }
    if (at < text->size)
        return cm_raise(CM_ERROR_FORMAT, "'%s' is damaged: it stops being UTF-16 at byte %zu", path,
                        at);
    *text = (cm_bytes){(const uint8_t *)start, (size_t)(to - start)};
    return CM_OK;
}

cm_status cm_csv_text(const char *path, cm_cursor *cursor) {
    cm_bytes text;
    CM_TRY(cm_read_file(path, &text));
    if (text.size >= 2 && (!memcmp(text.data, "\xff\xfe", 2) || !memcmp(text.data, "\xfe\xff", 2)))
        CM_TRY(convert_utf16(path, &text));
    const char *kind = cm_recognize_file(text);
    if (kind && strcmp(kind, "text") != 0) return cm_refuse_foreign(path, text, "CSV text");
    if (memchr(text.data, 0, text.size))
        return cm_raise(CM_ERROR_FORMAT, "'%s' is not CSV text: it holds a zero byte", path);
    text = cm_skip_order_mark(text);
    const char *at = (const char *)text.data, *end = at + text.size;
    *cursor = (cm_cursor){at, end, 1};
    if (starts_with(at, end, "sep=") && end - at > 5 && is_line_end(at[5])) {
        cursor->separator = at[4];
        cursor->at += 5;
    }
    return CM_OK;
}

size_t cm_space_at(const char *at, const char *end) {
    if (at == end) return 0;
    if (*at == ' ' || *at == '\t') return 1;
    if (!(*at & 0x80)) return 0;
    if (starts_with(at, end, "\xc2\xa0")) return 2;
    return starts_with(at, end, "\xe2\x80\xaf") || starts_with(at, end, "\xe2\x80\x89") ? 3 : 0;
}

/* ---- Records ---- */

static cm_cell trimmed(const char *start, const char *end, bool is_quoted) {
    for (size_t space; (space = cm_space_at(start, end));) start += space;
    for (size_t space = 1; space <= 3 && space <= (size_t)(end - start); space++) {
        if (cm_space_at(end - space, end) != space) continue;
        end -= space;
        space = 0;
    }
    return (cm_cell){start, (size_t)(end - start), is_quoted};
}

static bool ends_cell(const cm_cursor *cursor) {
    return cursor->at == cursor->end || *cursor->at == cursor->separator ||
           is_line_end(*cursor->at);
}

static cm_cell read_unquoted(cm_cursor *cursor) {
    const char *start = cursor->at;
    while (!ends_cell(cursor)) cursor->at++;
    return trimmed(start, cursor->at, false);
}

static cm_cell read_cell(cm_cursor *cursor, cm_csv_record *record) {
    while (!ends_cell(cursor) && *cursor->at == ' ') cursor->at++;
    if (cursor->at == cursor->end || *cursor->at != '"') return read_unquoted(cursor);
    const char *start = ++cursor->at;
    for (; cursor->at < cursor->end; advance(cursor)) {
        if (*cursor->at != '"') continue;
        if (!starts_with(cursor->at, cursor->end, "\"\"")) break;
        cursor->at++;
    }
    cm_cell cell = trimmed(start, cursor->at, true);
    if (cursor->at == cursor->end) {
        record->fault = "a quote is never closed";
        return cell;
    }
    cursor->at++;
    if (read_unquoted(cursor).length) record->fault = "a cell goes on after its closing quote";
    return cell;
}

bool cm_next_record(cm_cursor *cursor, cm_csv_record *record) {
    while (cursor->at < cursor->end) {
        record->cells.count = record->filled = 0;
        record->start = *cursor;
        record->fault = NULL;
        for (bool goes_on = true; goes_on;) {
            cm_cell cell = read_cell(cursor, record);
            if (!cm_push(&record->cells, cell)) return false;
            record->filled += cell.length > 0;
            goes_on = cursor->at < cursor->end && !is_line_end(*cursor->at);
            if (cursor->at < cursor->end) advance(cursor);
        }
        if (record->filled || record->fault) return true;
    }
    return false;
}

bool cm_cell_is(cm_cell cell, const char *text) {
    return cell.length == strlen(text) && !cm_compare_caseless(cell.start, text, cell.length);
}

char *cm_cell_string(cm_cell cell) {
    char *string = cm_temporary(cell.length + 1, 1), *to = string;
    for (size_t i = 0; string && i < cell.length; i++) {
        *to++ = cell.start[i];
        i += cell.is_quoted && cell.start[i] == '"';
    }
    return string;
}

cm_text cm_cell_text(cm_cell cell) {
    enum { SHOWN = 40 };
    size_t length = 0;
    while (length < cell.length && !is_line_end(cell.start[length]) &&
           (length < SHOWN || (length < SHOWN + 3 && (cell.start[length] & 0xc0) == 0x80)))
        length++;
    cm_text text = {0};
    cm_append(&text, "%.*s%s", (int)length, cell.start, length < cell.length ? "..." : "");
    return text;
}
