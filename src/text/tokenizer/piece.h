/* Text on its way through a tokenizer, in which each byte knows where it came from. */
#ifndef CM_TEXT_TOKENIZER_PIECE_H
#define CM_TEXT_TOKENIZER_PIECE_H

#include "base/object.h"
#include "text/tokenizer/unicode.h"

/* Bytes of the caller's text. */
typedef struct cm_origin {
    uint32_t start, end;
} cm_origin;

/* Valid UTF-8, which need not end in NUL. */
typedef struct cm_piece {
    const char *chars;
    size_t length;
    const cm_origin *origins; /* one for each byte, or NULL if this is the caller's own text, */
    size_t offset;            /* from here on */
} cm_piece;

static inline cm_piece cm_piece_part(const cm_piece *piece, size_t start, size_t end) {
    return (cm_piece){piece->chars + start, end - start,
                      piece->origins ? piece->origins + start : NULL, piece->offset + start};
}

static inline cm_origin cm_origin_at(const cm_piece *piece, size_t at) {
    if (piece->origins) return piece->origins[at];
    at = cm_character_start(piece->chars, at);
    size_t start = piece->offset + at;
    return (cm_origin){(uint32_t)start, (uint32_t)(start + cm_character_length(piece->chars[at]))};
}

bool cm_starts_with(const cm_piece *piece, const cm_piece *prefix);

/* Where a step writes. A failure is raised once and kept, and what is put after it is dropped. */
typedef struct cm_text_buffer {
    CM_VECTOR(char) chars;
    CM_VECTOR(cm_origin) origins;
    bool is_bare;     /* it keeps no origins */
    size_t allowance; /* the bytes that it may yet take, which bounds what a hostile file can do */
    cm_status status;
} cm_text_buffer;

/* Empties it, and allows for any real step's work on `length` bytes. */
void cm_buffer_restart(cm_text_buffer *buffer, size_t length);
void cm_buffer_free(cm_text_buffer *buffer);

static inline cm_piece cm_buffer_piece(const cm_text_buffer *buffer) {
    return (cm_piece){buffer->chars.items ? buffer->chars.items : "", buffer->chars.count,
                      buffer->origins.items, 0};
}

/* Bytes that share one origin; a character; and part of a piece as it is. */
void cm_put_bytes(cm_text_buffer *buffer, const char *bytes, size_t length, cm_origin origin);
void cm_put_character(cm_text_buffer *buffer, int32_t character, cm_origin origin);
void cm_put_part(cm_text_buffer *buffer, const cm_piece *piece, size_t start, size_t end);

/* Copies any bytes, with U+FFFD for each unfinished character, or else for each stray byte. */
void cm_put_repaired(cm_text_buffer *buffer, const char *bytes, size_t length, bool by_byte);

#endif
