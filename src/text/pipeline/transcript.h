/* The text that a generator makes, as it grows: it ends before a stop string, and is handed out in
 * pieces that no later token can take back. */
#ifndef CM_TEXT_PIPELINE_TRANSCRIPT_H
#define CM_TEXT_PIPELINE_TRANSCRIPT_H

#include "base/object.h"

#include <cameo/tokenizer.h>

/* It must not move once it has started. free(text.items) ends it. */
typedef struct cm_transcript {
    cm_text_stream *stream; /* in the scope that it was started in */
    size_t decoded;         /* the length of the stream's last piece */
    const char *const *stops;
    CM_VECTOR(char) text;
    size_t taken;
    bool has_stopped, is_closed;
} cm_transcript;

/* A stop string is some characters of UTF-8, so that it never cuts one. */
cm_status cm_check_stop(const char *stop);

/* `stops` may be NULL. */
cm_status cm_transcript_start(cm_transcript *transcript, cm_tokenizer *tokenizer,
                              const int64_t prompt[], int64_t count, const char *const stops[]);

cm_status cm_transcript_add(cm_transcript *transcript, int64_t id);

/* No more is to come, so nothing is held back. */
cm_status cm_transcript_close(cm_transcript *transcript);

/* Moves `taken` on over all that is final. */
void cm_transcript_take(cm_transcript *transcript);

#endif
