/* SentencePiece's "precompiled_charsmap". In base 64, it is a byte count, a double-array trie of
 * that size in little-endian 32-bit units, and then the replacements, each ending in NUL. */
#include "text/tokenizer/steps.h"

#include <string.h>
#include <utf8proc.h>

/* A grapheme of up to this many bytes is looked up whole, and otherwise a character at a time. */
enum { LONGEST_WHOLE = 5, UNIT_BYTES = 4 };

struct table {
    cm_object object;
    size_t unit_count, text_length;
    const uint8_t *units;
    const char *text;
    bool keeps[128]; /* the characters of ASCII that have no replacement */
    uint8_t bytes[];
};

static uint32_t read_unit(const uint8_t *bytes) {
    return (uint32_t)bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 |
           (uint32_t)bytes[3] << 24;
}

static uint32_t unit_at(const struct table *table, uint32_t index) {
    return index < table->unit_count ? read_unit(table->units + (size_t)index * UNIT_BYTES) : 0;
}

/* A unit holds its label in bits 0 to 7, whether a key ends there in bit 8, and from bit 10 the
 * offset to its children, which bit 9 multiplies by 256. A value has bit 31 set instead. */
static uint32_t offset_of(uint32_t unit) {
    return unit >> 10 << (unit & 0x200 ? 8 : 0);
}

/* The replacement for the shortest key that the bytes start with, or NULL. */
static const char *look_up(const struct table *table, const char *bytes, size_t length) {
    uint32_t at = offset_of(unit_at(table, 0));
    for (size_t i = 0; i < length && bytes[i]; i++) {
        uint32_t unit = unit_at(table, at ^= (uint8_t)bytes[i]);
        if ((unit & 0x800000ffu) != (uint8_t)bytes[i]) return NULL;
        at ^= offset_of(unit);
        if (!(unit & 0x100)) continue;
        uint32_t value = unit_at(table, at) & 0x7fffffffu;
        return value < table->text_length && !cm_continues_character(table->text[value])
                   ? table->text + value
                   : NULL;
    }
    return NULL;
}

/* ---- Applying it ---- */

/* The latest character waits, since it takes the place of any that are dropped after it. */
struct writer {
    cm_aligner aligner;
    int32_t character; /* -1 before the first */
    int64_t change;
};

static void write_next(struct writer *writer, int32_t character, int64_t change) {
    if (writer->character >= 0) cm_put_aligned(&writer->aligner, writer->character, writer->change);
    writer->character = character;
    writer->change = change;
}

static void write_replacement(struct writer *writer, const char *replacement, int64_t old_count) {
    int64_t count = 0;
    for (size_t at = 0; replacement[at] && !writer->aligner.job->out->status; count++)
        write_next(writer, cm_next_character(replacement, &at), count >= old_count);
    if (count < old_count) writer->change += count - old_count;
}

static void write_grapheme(const struct table *table, struct writer *writer, const char *chars,
                           size_t length, int64_t count) {
    const char *whole = count > 1 && length <= LONGEST_WHOLE ? look_up(table, chars, length) : NULL;
    if (whole) write_replacement(writer, whole, count);
    for (size_t at = 0; !whole && at < length;) {
        size_t start = at;
        int32_t character = cm_next_character(chars, &at);
        const char *replacement = character < 0x80 && table->keeps[character]
                                      ? NULL
                                      : look_up(table, chars + start, at - start);
        if (replacement)
            write_replacement(writer, replacement, 1);
        else
            write_next(writer, character, 0);
    }
}

static bool ends_grapheme(int32_t last, int32_t next, utf8proc_int32_t *state) {
    if (last >= 0x80 || next >= 0x80) return utf8proc_grapheme_break_stateful(last, next, state);
    return last != '\r' || next != '\n';
}

static void apply_table(const cm_text_step *step, const cm_rewriting *job) {
    const cm_piece *piece = job->piece;
    struct writer writer = {{job}, -1, 0};
    for (size_t start = 0, end = 0; start < piece->length && !job->out->status; start = end) {
        int32_t last = cm_next_character(piece->chars, &end);
        utf8proc_int32_t state = 0;
        int64_t count = 1;
        for (size_t at = end; at < piece->length; end = at, count++) {
            int32_t next = cm_next_character(piece->chars, &at);
            if (ends_grapheme(last, next, &state)) break;
            last = next;
        }
        write_grapheme(step->handle, &writer, piece->chars + start, end - start, count);
    }
    write_next(&writer, -1, 0);
}

/* ---- Reading it ---- */

/* Returns false for a character that is no digit. */
static bool decode_base_64(cm_piece text, uint8_t bytes[], size_t *count) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t values[256] = {0}; /* plus one */
    for (uint8_t i = 0; digits[i]; i++) values[(uint8_t)digits[i]] = (uint8_t)(i + 1);
    while (text.length && text.chars[text.length - 1] == '=') text.length--;
    uint32_t bits = 0, bit_count = 0;
    for (size_t i = 0; i < text.length; i++) {
        uint32_t value = values[(uint8_t)text.chars[i]];
        if (!value) return false;
        bits = (bits & 0xff) << 6 | (value - 1);
        if ((bit_count += 6) >= 8) bytes[(*count)++] = (uint8_t)(bits >> (bit_count -= 8));
    }
    return true;
}

static bool read_table(struct table *table, cm_piece text) {
    size_t count = 0;
    if (!decode_base_64(text, table->bytes, &count)) return false;
    if (!count) return true;
    if (count < UNIT_BYTES) return false;
    size_t trie_size = read_unit(table->bytes);
    if (trie_size > count - UNIT_BYTES || trie_size % UNIT_BYTES) return false;
    table->units = table->bytes + UNIT_BYTES;
    table->unit_count = trie_size / UNIT_BYTES;
    table->text = (const char *)table->units + trie_size;
    table->text_length = count - UNIT_BYTES - trie_size;
    for (size_t i = 0; i < CM_COUNT(table->keeps); i++)
        table->keeps[i] = !look_up(table, &(char){(char)i}, 1);
    return cm_valid_prefix(table->text, table->text_length) == table->text_length;
}

cm_text_step cm_precompiled_step(const json_t *settings) {
    static const cm_class class = {"table of replacements", NULL};
    cm_piece text = cm_text_setting(settings, "precompiled_charsmap", "");
    /* What is left over stays zero, which ends the last replacement. */
    struct table *table = cm_object_new(&class, sizeof *table + text.length + 1);
    if (table && !read_table(table, text))
        cm_reject(CM_ERROR_FORMAT, "'precompiled_charsmap' is damaged");
    return (cm_text_step){apply_table, .handle = table};
}
