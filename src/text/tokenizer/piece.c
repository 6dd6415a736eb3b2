#include "text/tokenizer/piece.h"

#include <stdlib.h>
#include <string.h>

/* NFKD, the most that real steps do, makes text 11 times as long. */
enum { MOST_GROWTH = 32, SPARE_BYTES = 1024 };

bool cm_starts_with(const cm_piece *piece, const cm_piece *prefix) {
    return piece->length >= prefix->length && !memcmp(piece->chars, prefix->chars, prefix->length);
}

void cm_buffer_restart(cm_text_buffer *buffer, size_t length) {
    buffer->chars.count = 0;
    buffer->allowance = (size_t)CM_MIN((uint64_t)length * MOST_GROWTH + SPARE_BYTES, INT32_MAX);
}

void cm_buffer_free(cm_text_buffer *buffer) {
    free(buffer->chars.items);
    free(buffer->origins.items);
}

/* Lengthens the text, and leaves the new bytes to the caller. */
static inline bool extend(cm_text_buffer *buffer, size_t length) {
    if (buffer->status || !length) return false;
    size_t wanted = buffer->chars.count + length;
    if (length > buffer->allowance)
        buffer->status =
            cm_raise(CM_ERROR_RANGE,
                     "the tokenizer's rules make the text over %d times as long, or over 2 GiB",
                     MOST_GROWTH);
    else if (!cm_make_room(&buffer->chars, wanted) ||
             (!buffer->is_bare && !cm_make_room(&buffer->origins, wanted)))
        buffer->status = CM_ERROR_MEMORY;
    if (buffer->status) return false;
    buffer->allowance -= length;
    buffer->chars.count = wanted;
    return true;
}

void cm_put_bytes(cm_text_buffer *buffer, const char *bytes, size_t length, cm_origin origin) {
    size_t at = buffer->chars.count;
    if (!extend(buffer, length)) return;
    for (size_t i = 0; i < length; i++) buffer->chars.items[at + i] = bytes[i];
    for (size_t i = 0; !buffer->is_bare && i < length; i++) buffer->origins.items[at + i] = origin;
}

void cm_put_character(cm_text_buffer *buffer, int32_t character, cm_origin origin) {
    char bytes[4] = {(char)character};
    cm_put_bytes(buffer, bytes, character < 0x80 ? 1 : cm_write_character(character, bytes),
                 origin);
}

void cm_put_part(cm_text_buffer *buffer, const cm_piece *piece, size_t start, size_t end) {
    size_t at = buffer->chars.count;
    if (!extend(buffer, end - start)) return;
    memcpy(buffer->chars.items + at, piece->chars + start, end - start);
    for (size_t i = start; !buffer->is_bare && i < end; i++)
        buffer->origins.items[at++] = cm_origin_at(piece, i);
}

void cm_put_repaired(cm_text_buffer *buffer, const char *bytes, size_t length, bool by_byte) {
    for (size_t at = 0; at < length;) {
        size_t valid = cm_valid_prefix(bytes + at, length - at);
        cm_put_bytes(buffer, bytes + at, valid, (cm_origin){0});
        if ((at += valid) == length) break;
        cm_put_character(buffer, 0xfffd, (cm_origin){0});
        at += by_byte ? 1 : cm_broken_length(bytes + at, length - at);
    }
}
