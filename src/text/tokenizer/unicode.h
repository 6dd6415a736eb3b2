/* The classes of characters that tokenizers go by. */
#ifndef CM_TEXT_TOKENIZER_UNICODE_H
#define CM_TEXT_TOKENIZER_UNICODE_H

#include "base/utf8.h"

typedef bool cm_character_test(int32_t character);

cm_character_test cm_is_space, cm_is_letter, cm_is_number;
cm_character_test cm_is_word_character; /* \w, as Unicode defines it */

/* Vocabularies are made with the `tokenizers` library, which takes these three from Unicode 8, */
cm_character_test cm_is_control, cm_is_punctuation, cm_is_nonspacing_mark;
/* and marks and the normal forms from Unicode 9. */
cm_character_test cm_is_mark, cm_is_after_unicode_9;

/* The byte-level alphabet, which has a visible character for each byte; -1 for any other. */
int32_t cm_character_of_byte(uint8_t byte);
int cm_byte_of_character(int32_t character);

#endif
