#include "text/pipeline/transcript.h"

#include <string.h>
#include <utf8proc.h>

cm_status cm_check_stop(const char *stop) {
    if (!*stop) return cm_raise(CM_ERROR_ARGUMENT, "a stop string is empty");
    if (utf8proc_decompose((const uint8_t *)stop, 0, NULL, 0, UTF8PROC_NULLTERM) >= 0) return CM_OK;
    return cm_raise(CM_ERROR_FORMAT, "a stop string is not valid UTF-8");
}

cm_status cm_transcript_start(cm_transcript *transcript, cm_tokenizer *tokenizer,
                              const int64_t prompt[], int64_t count, const char *const stops[]) {
    static const char *const none[] = {NULL};
    transcript->stops = stops ? stops : none;
    transcript->stream = cm_text_stream_new(tokenizer, .length = &transcript->decoded);
    bool is_primed = cm_text_stream_add(transcript->stream, prompt, count) &&
                     cm_text_stream_flush(transcript->stream);
    return is_primed ? CM_OK : cm_last_status();
}

/* The first place, not yet taken, at which a stop string starts; or else the text's end. Unless
 * `whole`, the text may end inside that string. */
static size_t find_stop(const cm_transcript *transcript, bool whole) {
    size_t at = transcript->taken;
    for (; at < transcript->text.count; at++) {
        size_t rest = transcript->text.count - at;
        for (const char *const *stop = transcript->stops; *stop; stop++) {
            size_t length = strlen(*stop);
            if ((length <= rest || !whole) &&
                !memcmp(transcript->text.items + at, *stop, CM_MIN(length, rest)))
                return at;
        }
    }
    return at;
}

static cm_status append(cm_transcript *transcript, const char *piece) {
    if (!piece) return cm_last_status();
    for (size_t i = 0; i < transcript->decoded; i++)
        if (!cm_push(&transcript->text, piece[i])) return CM_ERROR_MEMORY;
    size_t end = find_stop(transcript, true);
    transcript->has_stopped = end < transcript->text.count;
    transcript->text.count = end;
    return CM_OK;
}

cm_status cm_transcript_add(cm_transcript *transcript, int64_t id) {
    return append(transcript, cm_text_stream_add(transcript->stream, &id, 1));
}

cm_status cm_transcript_close(cm_transcript *transcript) {
    transcript->is_closed = true;
    if (transcript->has_stopped) return CM_OK;
    return append(transcript, cm_text_stream_flush(transcript->stream));
}

void cm_transcript_take(cm_transcript *transcript) {
    transcript->taken =
        transcript->is_closed ? transcript->text.count : find_stop(transcript, false);
}
