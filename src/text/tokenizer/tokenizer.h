/* A tokenizer, and the parts that it is made of. Text passes through them in this order:
 *
 *     added tokens -> normalizer -> added tokens -> pre-tokenizer -> model -> template
 *
 * Each piece goes all the way down before the next is looked for, so no list of pieces is kept. */
#ifndef CM_TEXT_TOKENIZER_TOKENIZER_H
#define CM_TEXT_TOKENIZER_TOKENIZER_H

#include "text/tokenizer/steps.h"
#include "text/tokenizer/trie.h"

extern const cm_class cm_tokenizer_class;

/* ---- One call's tokens, and the memory that it works in. It starts with two fields set. ---- */

typedef struct cm_found_token {
    int32_t id;
    cm_origin origin;
} cm_found_token;

typedef struct cm_encoder {
    const cm_tokenizer *tokenizer;
    bool as_plain_text;
    CM_VECTOR(cm_found_token) tokens; /* of all the texts so far */
    const char *text;                 /* the one in hand, */
    size_t first_token;               /* and where its tokens start */
    cm_text_buffer normalized[2];
    cm_text_buffer *rewritten; /* one for each step of the pre-tokenizer */
    cm_matcher matcher;
    CM_VECTOR(char) scratch[4];
} cm_encoder;

/* Adds the tokens of valid UTF-8. */
cm_status cm_split_text(cm_encoder *encoder, cm_piece text);
void cm_encoder_free(cm_encoder *encoder);

/* Replaces `*piece` with its normal form, which lasts until the next call. */
cm_status cm_normalize_piece(cm_encoder *encoder, cm_piece *piece);

/* For models: a token for those bytes of the word, of which there is at least one. */
cm_status cm_emit_token(cm_encoder *encoder, int32_t id, const cm_piece *word, size_t start,
                        size_t end);

/* And room in one of the scratch areas, which keeps its contents as it grows. NULL on failure. */
static inline void *cm_model_scratch(cm_encoder *encoder, int area, size_t count, size_t size) {
    if (count > SIZE_MAX / 2 / size) return cm_fail_memory(), NULL;
    return cm_make_room(&encoder->scratch[area], count * size) ? encoder->scratch[area].items
                                                               : NULL;
}

/* ---- Models: each is an object that starts with this. ---- */

typedef struct cm_token_model cm_token_model;
struct cm_token_model {
    cm_object object;
    cm_status (*split)(const cm_token_model *model, cm_encoder *encoder, const cm_piece *word);
    cm_decode_callback *decode; /* a user's, in place of the decoder's steps */
    void *context;
};

/* What a file lists beside the vocabulary, kept while it is loaded. */
typedef struct cm_model_lists {
    CM_VECTOR(double) scores; /* by id */
    CM_VECTOR(char) halves;   /* of the merges, end to end, */
    CM_VECTOR(uint32_t) ends; /* and where each of them ends */
} cm_model_lists;

/* Makes the tokenizer's model, zeroed but for `split`. NULL on failure. */
void *cm_token_model_new(cm_tokenizer *tokenizer, const cm_class *class, size_t size,
                         cm_status (*split)(const cm_token_model *, cm_encoder *,
                                            const cm_piece *));

/* An id, or -1. A model knows nothing of the added tokens, whose ids follow its own. */
int32_t cm_model_id(const cm_tokenizer *tokenizer, const char *chars, size_t length);
/* Those of <0x00> to <0xFF>. */
void cm_find_byte_tokens(const cm_tokenizer *tokenizer, int32_t ids[256]);
bool cm_has_byte_tokens(const int32_t ids[256], const char *bytes, size_t length);
/* Raises the error for text that needs an unknown token, in a vocabulary that has none. */
cm_status cm_fail_unknown(const cm_piece *word, size_t start, size_t end);

void cm_read_wordpiece(cm_tokenizer *tokenizer, const json_t *settings);
void cm_read_word_level(cm_tokenizer *tokenizer, const json_t *settings);
void cm_read_bpe(cm_tokenizer *tokenizer, const json_t *settings);
void cm_read_unigram(cm_tokenizer *tokenizer, const json_t *settings);

/* ---- Added tokens ---- */

typedef struct cm_added_token {
    int32_t id;
    bool is_special, is_normalized, is_single_word, strips_left, strips_right;
} cm_added_token;

/* Those that are sought in the text as it is given, or as it is normalized. */
typedef struct cm_added_set {
    cm_lexicon spellings; /* whose ids are indices in the tokenizer's `added` */
    cm_trie trie;
} cm_added_set;

/* Gives the token its id, which is the next unless the vocabulary has it. The normalizer must be
 * there already. */
cm_status cm_add_token(cm_tokenizer *tokenizer, cm_piece content, cm_added_token token);

/* The next added token from `search->end` on, or NULL. `taken` is the end of the one before, and
 * becomes this one's; it starts at `search->start`. Both count the spaces that are stripped. */
const cm_added_token *cm_next_added(const cm_encoder *encoder, const cm_added_set *set,
                                    cm_text_search *search, size_t *taken);

/* ---- Templates ---- */

enum { CM_FIRST_TEXT = -1, CM_SECOND_TEXT = -2 };

typedef struct cm_template_item {
    int32_t id; /* or one of the two texts */
    int32_t type_id;
} cm_template_item;

typedef CM_VECTOR(cm_template_item) cm_template;

/* From the form in cameo/tokenizer.h. A failure fails the scope, as a wrong setting does. */
void cm_parse_template(const cm_tokenizer *tokenizer, const char *text, cm_template *into);
/* Whether it has the first text once, and the second once in a pair and otherwise never. */
bool cm_template_fits(const cm_template *items, bool is_pair);

/* ---- The whole ---- */

struct cm_tokenizer {
    cm_object object;
    json_t *settings; /* which the steps' texts point into */
    const cm_model_lists *lists;

    cm_lexicon lexicon;
    int32_t model_size;  /* the ids from here on are of added tokens alone */
    const char **tokens; /* for cm_vocabulary */

    CM_VECTOR(cm_added_token) added;
    uint32_t *added_by_id; /* an index in `added` plus one, or 0 */
    cm_added_set as_given, as_normalized;

    cm_text_steps normalizer, pre_tokenizer, decoder;
    cm_token_model *model;

    cm_template templates[2]; /* for one text, and for a pair */
    bool trims_offsets, keeps_prefix_space;
    int32_t pad_id, pad_type_id;
};

extern const cm_component_family cm_normalizers, cm_pre_tokenizers, cm_post_processors, cm_decoders;

/* What a file with no decoder gets. */
void cm_decode_with_spaces(cm_tokenizer *tokenizer);

/* A new one of the current scope, or NULL on failure; and the last step in making it. A negative
 * `pad_id` is then replaced with the default. */
cm_tokenizer *cm_tokenizer_start(void);
cm_status cm_tokenizer_finish(cm_tokenizer *tokenizer);

/* Reads a tokenizer.json into the tokenizer's lexicon and settings, and into `lists`. */
cm_status cm_scan_tokenizer(cm_tokenizer *tokenizer, const char *json, size_t length,
                            cm_model_lists *lists);

#endif
