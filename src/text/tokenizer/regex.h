/* A file's regular expressions. They are written for Oniguruma, and run on PCRE2. */
#ifndef CM_TEXT_TOKENIZER_REGEX_H
#define CM_TEXT_TOKENIZER_REGEX_H

#include "text/tokenizer/piece.h"

typedef struct cm_regex cm_regex;

/* A handle of the current scope, or NULL on failure. */
cm_regex *cm_regex_new(const cm_piece *pattern);

/* What one thread's searches share, made when first needed. It starts zeroed. */
typedef struct cm_matcher {
    void *data, *context;
} cm_matcher;

void cm_matcher_free(cm_matcher *matcher);

/* A walk over the matches in a piece. It starts with the first two fields set. */
typedef struct cm_text_search {
    const cm_piece *piece;
    cm_matcher *matcher;
    size_t start, end; /* of the latest match; the next starts at `end` or later */
    bool has_matched;
    uint64_t work;
    cm_status status;
} cm_text_search;

/* False at the end, or on failure. Work is bounded in proportion to the piece: a pattern that
 * backtracks past that is a failure. */
bool cm_regex_next(const cm_regex *regex, cm_text_search *search);

#endif
