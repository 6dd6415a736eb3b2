/* Normalizers, pre-tokenizers and decoders are lists of small steps. A component of the file adds
 * one or several, and steps of the same work are shared among the three. */
#ifndef CM_TEXT_TOKENIZER_STEPS_H
#define CM_TEXT_TOKENIZER_STEPS_H

#include "text/tokenizer/regex.h"
#include "text/tokenizer/settings.h"

typedef struct cm_text_step cm_text_step;

/* What a step that rewrites is given. The piece is empty only in a decoder. */
typedef struct cm_rewriting {
    const cm_piece *piece;
    cm_text_buffer *out;
    cm_matcher *matcher;
    bool is_first, is_last; /* of the tokens, in a decoder */
} cm_rewriting;

/* A failure goes into the buffer's status. */
typedef void cm_rewriter(const cm_text_step *step, const cm_rewriting *job);
/* Moves to the next match. False at the end, or on failure. */
typedef bool cm_finder(const cm_text_step *step, cm_text_search *search);

/* In the order of their names in a file. */
typedef enum cm_split_behavior {
    CM_SPLIT_REMOVED,
    CM_SPLIT_ISOLATED,
    CM_SPLIT_MERGED_WITH_PREVIOUS,
    CM_SPLIT_MERGED_WITH_NEXT,
    CM_SPLIT_CONTIGUOUS,
} cm_split_behavior;

/* How a decoder's step first joins tokens. */
typedef enum cm_joining {
    CM_JOIN_NONE,
    CM_JOIN_ALL,
    CM_JOIN_BYTES,   /* each run of tokens such as <0x0A> */
    CM_JOIN_REPEATS, /* into one of them */
} cm_joining;

enum { CM_MOST_MAPPED = 4 };

/* A step with no `rewrite` splits at what `find` finds. The other fields serve those two. */
struct cm_text_step {
    cm_rewriter *rewrite;
    cm_finder *find;
    bool keeps_ascii; /* so text that is all ASCII can pass it by */
    cm_split_behavior behavior;
    bool inverts;
    cm_joining joins;

    cm_character_test *test;
    int (*map)(int32_t character, int32_t mapped[CM_MOST_MAPPED]); /* returns how many */
    cm_piece sought, content;
    int32_t left, right, count;
    bool flag;
    void *handle; /* which the step retains */
};

typedef CM_VECTOR(cm_text_step) cm_text_steps;

/* A failure fails the scope, as a wrong setting does. */
void cm_add_text_step(cm_text_steps *steps, cm_text_step step);
void cm_free_text_steps(cm_text_steps *steps);

/* Finders: of each character that passes `test`, and of the text `sought`. */
cm_finder cm_find_character, cm_find_text;
/* A step whose `find` finds the setting "pattern". */
cm_text_step cm_pattern_step(const json_t *settings);

/* Rewriters: by `map`; by putting `content` for whatever `find` finds; by putting it first. */
cm_rewriter cm_map_characters, cm_replace_found, cm_prepend_content;

/* Of one text with another; and as the settings of a Replace say. */
cm_text_step cm_replacing_step(cm_piece sought, cm_piece content);
cm_text_step cm_replace_step(const json_t *settings);
#define CM_LITERAL(text) ((cm_piece){text, sizeof(text) - 1})

/* Into the byte-level alphabet. */
cm_text_step cm_byte_level_step(void);
cm_text_step cm_normal_form_step(bool is_compatible, bool composes);
/* SentencePiece's table of replacements. */
cm_text_step cm_precompiled_step(const json_t *settings);

/* The "prepend_scheme" of a Metaspace, in the order of its names. */
typedef enum cm_prepending { CM_PREPEND_ALWAYS, CM_PREPEND_FIRST, CM_PREPEND_NEVER } cm_prepending;
cm_prepending cm_read_prepending(const json_t *settings);

/* Gives origins to characters that stand for an unequal number of others. Each takes the origin of
 * the next old character, and passes over -change more; or with a change above zero, it is new and
 * shares the origin of the one before. */
typedef struct cm_aligner {
    const cm_rewriting *job;
    size_t at;
} cm_aligner;

void cm_put_aligned(cm_aligner *aligner, int32_t character, int64_t change);

#endif
