/* Text pipelines: a model and its tokenizer, from text to labels, vectors or more text.
 *
 *     cm_pipeline *gpt2 = cm_pipeline_open(CM_GENERATOR, "distilgpt2");
 *     const cm_generation *story = cm_generate(gpt2, "Once upon a time", .top_p = 0.9);
 *     if (story) puts(story->text);
 *
 * Many threads may use one pipeline. Results last as long as the current scope. On failure they are
 * NULL, or a tensor that carries the error, and the scope fails. Later releases may add fields at
 * their ends. A batch may be of any size, and gives what each of its texts would alone. */
#ifndef CAMEO_PIPELINE_H
#define CAMEO_PIPELINE_H

#include <cameo/manager.h>
#include <cameo/tokenizer.h>

typedef struct cm_pipeline cm_pipeline;

typedef enum cm_pipeline_kind {
    CM_CLASSIFIER = 1,
    CM_EMBEDDER,
    CM_GENERATOR,
} cm_pipeline_kind;

/* Each but the first stands in for what a folder says. */
typedef struct cm_pipeline_options {
    size_t struct_size;
    const cm_session_options *session; /* as in CM_SESSION_OPTIONS(.provider = "vulkan") */
    cm_tokenizer *tokenizer;
    const char *const *labels;     /* a class without one is LABEL_n */
    const char *const *end_tokens; /* as in the vocabulary, such as "<|endoftext|>" */
    int64_t context_length;        /* the most tokens that the model reads */
    char end_;
} cm_pipeline_options;

/* `path` is a model's folder as huggingface.co publishes it, or one of the ONNX files in that. With
 * a `tokenizer` it may be any ONNX file, and then nothing else is read. */
#define cm_pipeline_open(...) CM_PIPELINE_OPEN_(__VA_ARGS__, CM_SIZED_(cm_pipeline_options))
#define CM_PIPELINE_OPEN_(kind, path, ...) \
    cm_pipeline_open_with(kind, path, CM_OPTIONS_(cm_pipeline_options, __VA_ARGS__))
CM_API cm_pipeline *cm_pipeline_open_with(cm_pipeline_kind kind, const char *path,
                                          const cm_pipeline_options *options);

/* Around a session that is open already, such as one of a traced model. It needs a `tokenizer`. */
#define cm_pipeline_new(...) CM_PIPELINE_NEW_(__VA_ARGS__, CM_SIZED_(cm_pipeline_options))
#define CM_PIPELINE_NEW_(kind, session, ...) \
    cm_pipeline_new_with(kind, session, CM_OPTIONS_(cm_pipeline_options, __VA_ARGS__))
CM_API cm_pipeline *cm_pipeline_new_with(cm_pipeline_kind kind, cm_session *session,
                                         const cm_pipeline_options *options);

typedef struct cm_pipeline_info {
    cm_pipeline_kind kind;
    cm_session *session;
    cm_tokenizer *tokenizer;
    const char *const *labels; /* those that were given or read, ending in NULL */
    int64_t context_length;    /* 0 if nothing says */
    bool has_cache;            /* of keys and values */
} cm_pipeline_info;

/* It lasts as long as the pipeline. */
CM_API const cm_pipeline_info *cm_pipeline_describe(const cm_pipeline *pipeline);

/* ---- What the options of all three tasks have ----
 *   lengths   in bytes, one for each text, which may then hold NUL and need not end in it
 *   truncate  cuts a text that is longer than the context, which is otherwise an error
 *   run       a canceller, a profile, a tag and so on, for each run of the session */

/* ---- Classifying ---- */

typedef struct cm_classify_options {
    size_t struct_size;
    const size_t *lengths, *second_lengths;
    bool truncate; /* the end of the longer text */
    const cm_run_options *run;
    char end_;
} cm_classify_options;

/* A score is the softmax of the logits. It is the sigmoid if there is one class, or the config says
 * that several may hold at once; and for a regression it is the logit. */
typedef struct cm_class_score {
    const char *label;
    int64_t index;
    double score, logit;
} cm_class_score;

typedef struct cm_classification {
    const char *label; /* the best */
    double score;
    int64_t count;
    const cm_class_score *classes; /* all, the best first */
} cm_classification;

#define cm_classify(...) CM_CLASSIFY_(__VA_ARGS__, CM_SIZED_(cm_classify_options))
#define CM_CLASSIFY_(pipeline, text, ...) CM_CLASSIFY_PAIR_(pipeline, text, NULL, __VA_ARGS__)
#define cm_classify_pair(...) CM_CLASSIFY_PAIR_(__VA_ARGS__, CM_SIZED_(cm_classify_options))
#define CM_CLASSIFY_PAIR_(pipeline, text, second, ...) \
    cm_classify_with(pipeline, text, second, CM_OPTIONS_(cm_classify_options, __VA_ARGS__))
CM_API const cm_classification *cm_classify_with(cm_pipeline *pipeline, const char *text,
                                                 const char *second,
                                                 const cm_classify_options *options);

/* `seconds` is as for cm_encode_batch. The list ends in NULL. */
#define cm_classify_batch(...) CM_CLASSIFY_BATCH_(__VA_ARGS__, CM_SIZED_(cm_classify_options))
#define CM_CLASSIFY_BATCH_(pipeline, texts, seconds, ...) \
    cm_classify_batch_with(pipeline, texts, seconds, CM_OPTIONS_(cm_classify_options, __VA_ARGS__))
CM_API const cm_classification *const *cm_classify_batch_with(cm_pipeline *pipeline,
                                                              const char *const texts[],
                                                              const char *const seconds[],
                                                              const cm_classify_options *options);

/* ---- Embedding ---- */

typedef enum cm_pooling {
    CM_POOLING_DEFAULT, /* the model's own, else as its 1_Pooling/config.json says, else the mean */
    CM_POOLING_MEAN,
    CM_POOLING_FIRST,
    CM_POOLING_LAST,
} cm_pooling;

typedef struct cm_embed_options {
    size_t struct_size;
    cm_pooling pooling;
    bool no_normalize; /* to length 1 */
    const size_t *lengths;
    bool truncate; /* the end */
    const cm_run_options *run;
    char end_;
} cm_embed_options;

/* F32 [width], and F32 [texts, width], on the host. */
#define cm_embed(...) CM_EMBED_(__VA_ARGS__, CM_SIZED_(cm_embed_options))
#define CM_EMBED_(pipeline, text, ...) \
    cm_embed_with(pipeline, text, CM_OPTIONS_(cm_embed_options, __VA_ARGS__))
CM_API cm_tensor *cm_embed_with(cm_pipeline *pipeline, const char *text,
                                const cm_embed_options *options);

#define cm_embed_batch(...) CM_EMBED_BATCH_(__VA_ARGS__, CM_SIZED_(cm_embed_options))
#define CM_EMBED_BATCH_(pipeline, texts, ...) \
    cm_embed_batch_with(pipeline, texts, CM_OPTIONS_(cm_embed_options, __VA_ARGS__))
CM_API cm_tensor *cm_embed_batch_with(cm_pipeline *pipeline, const char *const texts[],
                                      const cm_embed_options *options);

/* ---- Generating ---- */

typedef enum cm_ending {
    CM_NOT_ENDED,
    CM_ENDED_BY_TOKEN,    /* an end token, which is the last id and has no text */
    CM_ENDED_BY_STOP,     /* a stop string, before which the text ends */
    CM_ENDED_BY_LIMIT,    /* `max_tokens` */
    CM_ENDED_BY_CONTEXT,  /* the model can read no more */
    CM_ENDED_BY_CALLBACK, /* the text is what the callback has been given */
} cm_ending;

/* The pieces of a prompt join to its text. One may be "": a token can be part of a character, or
 * what might become a stop string. */
typedef struct cm_generated_token {
    int64_t prompt; /* its place in the batch */
    int64_t id;
    double score;
    const char *piece; /* whole characters */
    size_t length;
    cm_ending ending;
} cm_generated_token;

/* It runs on the caller's thread, for each new token. True stops that prompt, which is no error. */
typedef bool cm_token_callback(void *context, const cm_generated_token *token);

/* It takes the likeliest token, unless one of the first three is set. The steps come in the order
 * of transformers: the penalty, the temperature, top-k, top-p. */
typedef struct cm_generate_options {
    size_t struct_size;
    double temperature; /* 1; so zero is greedy only without the next two */
    int64_t top_k;      /* keeps this many of the likeliest, and any that tie with the last */
    double top_p;       /* then the fewest of the likeliest that have this much probability */
    /* Above 1, it lowers the logits of the tokens in the prompt and the text so far. */
    double repetition_penalty;
    /* By default each prompt takes a draw from the process's generator: see cm_seed. With a seed
     * it is as if that had just been given it. So equal prompts in a batch come out differently. */
    uint64_t seed;

    int64_t max_tokens; /* new ones: the config's max_new_tokens, else 64 */
    bool ignore_end_tokens;
    const char *const *stop;

    cm_token_callback *on_token;
    void *context;

    bool no_special_tokens; /* add none to the prompt, as for one that a chat template has made */
    const size_t *lengths;
    bool truncate; /* the start, to leave `max_tokens` of the context free, or half of it */
    const cm_run_options *run;
    char end_;
} cm_generate_options;

typedef struct cm_generation {
    const char *text; /* what follows the prompt */
    size_t length;
    int64_t count;
    const int64_t *ids;
    const double *scores; /* each token's log-probability by the model, before any of the steps */
    int64_t prompt_count; /* in tokens */
    cm_ending ending;
} cm_generation;

#define cm_generate(...) CM_GENERATE_(__VA_ARGS__, CM_SIZED_(cm_generate_options))
#define CM_GENERATE_(pipeline, prompt, ...) \
    cm_generate_with(pipeline, prompt, CM_OPTIONS_(cm_generate_options, __VA_ARGS__))
CM_API const cm_generation *cm_generate_with(cm_pipeline *pipeline, const char *prompt,
                                             const cm_generate_options *options);

/* The list ends in NULL. */
#define cm_generate_batch(...) CM_GENERATE_BATCH_(__VA_ARGS__, CM_SIZED_(cm_generate_options))
#define CM_GENERATE_BATCH_(pipeline, prompts, ...) \
    cm_generate_batch_with(pipeline, prompts, CM_OPTIONS_(cm_generate_options, __VA_ARGS__))
CM_API const cm_generation *const *cm_generate_batch_with(cm_pipeline *pipeline,
                                                          const char *const prompts[],
                                                          const cm_generate_options *options);

/* ---- Measuring ---- */

/* Does the task on a short text, so that the first real call has nothing left to compile. */
CM_API cm_status cm_pipeline_warm_up(cm_pipeline *pipeline);

/* A run is one call on the batch `texts`, or on a short text if that is NULL, tokenizing included.
 * A generator makes 16 tokens for each, if its context has room. */
#define cm_pipeline_benchmark(...) \
    CM_PIPELINE_BENCHMARK_(__VA_ARGS__, CM_SIZED_(cm_benchmark_options))
#define CM_PIPELINE_BENCHMARK_(pipeline, texts, ...) \
    cm_pipeline_benchmark_with(pipeline, texts, CM_OPTIONS_(cm_benchmark_options, __VA_ARGS__))
CM_API const cm_benchmark *cm_pipeline_benchmark_with(cm_pipeline *pipeline,
                                                      const char *const texts[],
                                                      const cm_benchmark_options *options);

/* Its session's, in which caches of keys and values count as working memory. */
CM_API const cm_memory_use *cm_pipeline_memory(cm_pipeline *pipeline);

/* ---- In a manager, which lists, times and unloads it like any model. The session's options that
 * are left at zero take the manager's, and cm_manager_find gives the session. ---- */

#define cm_manager_load_pipeline(...) \
    CM_MANAGER_LOAD_PIPELINE_(__VA_ARGS__, CM_SIZED_(cm_pipeline_options))
#define CM_MANAGER_LOAD_PIPELINE_(manager, name, kind, path, ...) \
    cm_manager_load_pipeline_with(manager, name, kind, path,      \
                                  CM_OPTIONS_(cm_pipeline_options, __VA_ARGS__))
CM_API cm_status cm_manager_load_pipeline_with(cm_manager *manager, const char *name,
                                               cm_pipeline_kind kind, const char *path,
                                               const cm_pipeline_options *options);
CM_API cm_status cm_manager_add_pipeline(cm_manager *manager, const char *name,
                                         cm_pipeline *pipeline);
CM_API cm_pipeline *cm_manager_find_pipeline(cm_manager *manager, const char *name);

#endif
