/* Tokenizers small enough to work out by hand. In their JSON, a backquote stands for a quote. */
#ifndef TESTS_TEXT_TINY_TOKENIZERS_H
#define TESTS_TEXT_TINY_TOKENIZERS_H

#include "support/test.h"

enum { WORDPIECE, BYTE_LEVEL, BYTE_FALLBACK, UNIGRAM, TINY_COUNT };
extern const char *const tiny_json[TINY_COUNT];

/* Through the file tokenizer.json. */
cm_tokenizer *load_bytes(const char *json, size_t length);
cm_tokenizer *load_json(const char *format, ...) CM_PRINTF_(1, 2);
#define tiny_tokenizer(kind) load_json("%s", tiny_json[kind])

/* The tokens with spaces between; and the ids of such text, whose count is returned. */
const char *tokens_of(const cm_tokenizer *tokenizer, const cm_encoding *encoding);
int64_t ids_of(const cm_tokenizer *tokenizer, const char *tokens, int64_t ids[]);

/* As in "0-2 3-5". */
const char *offsets_of(const cm_encoding *encoding);

#endif
