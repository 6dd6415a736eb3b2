/* Tokenizers: UTF-8 text to ids and back, as Hugging Face's tokenizer.json describes it.
 *
 *     cm_tokenizer *tokenizer = cm_tokenizer_open("bert-base-uncased");
 *     const cm_encoding *encoding = cm_encode(tokenizer, "Hello, world!");
 *     if (encoding) puts(cm_decode(tokenizer, encoding->ids, encoding->count));
 *
 * A tokenizer never changes, so any number of threads may share one. Encodings and decoded text
 * last as long as the current scope. On failure they are NULL, and the scope fails. */
#ifndef CAMEO_TOKENIZER_H
#define CAMEO_TOKENIZER_H

#include <cameo/tensor.h>

typedef struct cm_tokenizer cm_tokenizer;

/* `path` is a tokenizer.json, or a folder that holds one at its root or in onnx/. The file's own
 * truncation and padding are not applied: those happen only when a call asks for them. */
CM_API cm_tokenizer *cm_tokenizer_open(const char *path);

/* ---- The vocabulary, with the added tokens. Its text lasts as long as the tokenizer. ---- */

/* The highest id, plus one. */
CM_API int64_t cm_vocabulary_size(const cm_tokenizer *tokenizer);
/* Every token by id, ending in NULL. An id that the file leaves out has "". */
CM_API const char *const *cm_vocabulary(const cm_tokenizer *tokenizer);

/* -1 and NULL if there is no such token, which is no error. */
CM_API int64_t cm_token_id(const cm_tokenizer *tokenizer, const char *token);
CM_API const char *cm_token_text(const cm_tokenizer *tokenizer, int64_t id);

/* ---- Encoding ---- */

/* Which text of a pair loses tokens. A single text is its own first and longest. */
typedef enum cm_truncation {
    CM_TRUNCATE_NONE = 0,
    CM_TRUNCATE_LONGEST,
    CM_TRUNCATE_FIRST,
    CM_TRUNCATE_SECOND,
} cm_truncation;

typedef struct cm_encode_options {
    size_t struct_size;
    /* In bytes, one for each text, which may then hold NUL and need not end in it. */
    const size_t *lengths, *second_lengths;
    bool no_special_tokens; /* add none, such as [CLS] and [SEP], around the text */
    bool as_plain_text;     /* "[SEP]" inside the text is five characters, not a special token */
    int64_t max_length;     /* in tokens, special ones included; more is an error, unless */
    cm_truncation truncate; /* this says what to cut, */
    bool truncate_left;     /* from the start instead of the end */
    int64_t pad_to;         /* the least length; a batch is also padded to its longest */
    int64_t pad_multiple;   /* and then to a multiple of this */
    bool pad_left;
    const char *pad_token; /* by default the file's, else [PAD] or <pad>, else id 0 */
    char end_;
} cm_encode_options;

/* Bytes of a text, from `start` up to `end`. */
typedef struct cm_span {
    size_t start, end;
} cm_span;

/* Each array has `count` elements. Later releases may add fields at the end. */
typedef struct cm_encoding {
    int64_t count;
    const int64_t *ids;
    const int64_t *type_ids;
    const int64_t *attention_mask; /* 0 for padding, else 1 */
    const cm_span *offsets;        /* whole characters of the token's own text, or {0, 0} */
    const int8_t *sources;         /* 0 or 1 for that text, or -1 for a token that was put in */
    int64_t truncated;             /* how many tokens were cut */
} cm_encoding;

#define cm_encode(...) CM_ENCODE_(__VA_ARGS__, CM_SIZED_(cm_encode_options))
#define CM_ENCODE_(tokenizer, text, ...) CM_ENCODE_PAIR_(tokenizer, text, NULL, __VA_ARGS__)
#define cm_encode_pair(...) CM_ENCODE_PAIR_(__VA_ARGS__, CM_SIZED_(cm_encode_options))
#define CM_ENCODE_PAIR_(tokenizer, text, second, ...) \
    cm_encode_with(tokenizer, text, second, CM_OPTIONS_(cm_encode_options, __VA_ARGS__))
CM_API const cm_encoding *cm_encode_with(cm_tokenizer *tokenizer, const char *text,
                                         const char *second, const cm_encode_options *options);

/* Later releases may add fields at the end. */
typedef struct cm_encoded_batch {
    cm_tensor *ids, *type_ids, *attention_mask; /* I64 [texts, length], on the host */
    const cm_encoding *const *encodings;        /* the rows, padding included, ending in NULL */
} cm_encoded_batch;

/* `seconds` is NULL, or has an element for each text: its second, or NULL if it has none. */
#define cm_encode_batch(...) CM_ENCODE_BATCH_(__VA_ARGS__, CM_SIZED_(cm_encode_options))
#define CM_ENCODE_BATCH_(tokenizer, texts, seconds, ...) \
    cm_encode_batch_with(tokenizer, texts, seconds, CM_OPTIONS_(cm_encode_options, __VA_ARGS__))
CM_API const cm_encoded_batch *cm_encode_batch_with(cm_tokenizer *tokenizer,
                                                    const char *const texts[],
                                                    const char *const seconds[],
                                                    const cm_encode_options *options);

/* ---- Decoding. The text is always valid UTF-8: stray bytes become U+FFFD. An id past the
 * vocabulary gives no text, since models often have spare ones; a negative id is an error. ---- */

typedef struct cm_decode_options {
    size_t struct_size;
    bool keep_special_tokens;
    size_t *length; /* where each call puts its text's length, since text can hold NUL */
    char end_;
} cm_decode_options;

#define cm_decode(...) CM_DECODE_(__VA_ARGS__, CM_SIZED_(cm_decode_options))
#define CM_DECODE_(tokenizer, ids, count, ...) \
    cm_decode_with(tokenizer, ids, count, CM_OPTIONS_(cm_decode_options, __VA_ARGS__))
CM_API const char *cm_decode_with(cm_tokenizer *tokenizer, const int64_t ids[], int64_t count,
                                  const cm_decode_options *options);

/* Decodes ids as they come, for one thread at a time. Its pieces join to what cm_decode gives for
 * all of the ids, and none splits a character. A piece may be "", and lasts until the next call. */
typedef struct cm_text_stream cm_text_stream;

#define cm_text_stream_new(...) CM_TEXT_STREAM_NEW_(__VA_ARGS__, CM_SIZED_(cm_decode_options))
#define CM_TEXT_STREAM_NEW_(tokenizer, ...) \
    cm_text_stream_new_with(tokenizer, CM_OPTIONS_(cm_decode_options, __VA_ARGS__))
CM_API cm_text_stream *cm_text_stream_new_with(cm_tokenizer *tokenizer,
                                               const cm_decode_options *options);

CM_API const char *cm_text_stream_add(cm_text_stream *stream, const int64_t ids[], int64_t count);

/* Gives what is held back as an unfinished character. Call it at the end. To continue a prompt,
 * with the right space before the next word, add the prompt's ids, flush, and drop both pieces. */
CM_API const char *cm_text_stream_flush(cm_text_stream *stream);

/* ---- A tokenizer of your own, which then serves wherever a loaded one does. Its callbacks may
 * run on several threads at once, if you share it among them. ---- */

typedef struct cm_token_list cm_token_list;

/* Splits a stretch between special tokens, which is valid UTF-8 and ends in NUL, and adds each
 * token in turn, with the bytes of `text` that it stands for. It fails by raising an error with
 * cm_fail. */
typedef cm_status cm_encode_callback(void *context, const char *text, size_t length,
                                     cm_token_list *tokens);
CM_API cm_status cm_token_list_add(cm_token_list *tokens, int64_t id, size_t start, size_t end);

/* Returns how many bytes the ids stand for, and writes them if there is room. */
typedef size_t cm_decode_callback(void *context, const int64_t ids[], int64_t count, char *bytes,
                                  size_t capacity);

typedef struct cm_tokenizer_options {
    size_t struct_size;
    void *context;
    void (*release)(void *context); /* runs when the tokenizer is freed, or cannot be made */
    cm_decode_callback *decode;     /* by default, the tokens with nothing between */
    /* Tokens that are found in text before `encode` sees it, and that decoding leaves out. */
    const char *const *special_tokens;
    /* What goes around a text and a pair, with any type id after a colon. The defaults are "$A"
     * and "$A $B:1", and BERT's pair is "[CLS] $A [SEP] $B:1 [SEP]:1". */
    const char *single, *pair;
    const char *pad_token;
    char end_;
} cm_tokenizer_options;

/* It copies `vocabulary`, which lists the tokens by id. */
#define cm_tokenizer_new(...) CM_TOKENIZER_NEW_(__VA_ARGS__, CM_SIZED_(cm_tokenizer_options))
#define CM_TOKENIZER_NEW_(vocabulary, encode, ...) \
    cm_tokenizer_new_with(vocabulary, encode, CM_OPTIONS_(cm_tokenizer_options, __VA_ARGS__))
CM_API cm_tokenizer *cm_tokenizer_new_with(const char *const vocabulary[],
                                           cm_encode_callback *encode,
                                           const cm_tokenizer_options *options);

#endif
