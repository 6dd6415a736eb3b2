/* What only the library's interface offers. test_pipelines.py judges the numbers. */
#include "base/file.h"
#include "session/fixtures.h"

#include <string.h>

/* A token is a byte, and 0 ends a text. */
enum { TOKENS = 256, WIDTH = 4 };

static cm_status encode_bytes(void *unused, const char *text, size_t length, cm_token_list *list) {
    (void)unused;
    for (size_t i = 0; i < length; i++)
        CM_TRY(cm_token_list_add(list, (unsigned char)text[i], i, i + 1));
    return CM_OK;
}

static size_t decode_bytes(void *unused, const int64_t ids[], int64_t count, char *bytes,
                           size_t capacity) {
    (void)unused;
    for (size_t i = 0; i < (size_t)count && i < capacity; i++) bytes[i] = (char)ids[i];
    return (size_t)count;
}

static cm_tokenizer *new_tokenizer(void) {
    static char names[TOKENS][16];
    const char *vocabulary[TOKENS + 1] = {NULL};
    for (int i = 0; i < TOKENS; i++) {
        snprintf(names[i], sizeof names[i], "<%d>", i);
        vocabulary[i] = names[i];
    }
    return cm_tokenizer_new(vocabulary, encode_bytes, .decode = decode_bytes);
}

#define IDS CM_INPUT("tokens", CM_I64, CM_SHAPE("batch", "length"))

static cm_tensor *look_up(void *table, cm_tensor *const x[]) {
    return cm_embedding(x[0], table);
}

static cm_tensor *look_up_and_pool(void *table, cm_tensor *const x[]) {
    return cm_mean(cm_embedding(x[0], table), .axes = CM_AXES(1));
}

static cm_pipeline *new_encoder(cm_pipeline_kind kind, cm_tensor *table) {
    cm_session *session = cm_session_trace(kind == CM_CLASSIFIER ? look_up_and_pool : look_up,
                                           table, CM_INPUTS(IDS), .provider = "cpu");
    return cm_pipeline_new(kind, session, .tokenizer = new_tokenizer(),
                           .labels = CM_NAMES("zero", "one"));
}

/* Each byte of the script, which are all different, is followed by the next. */
static cm_pipeline *new_reciter(const char *script) {
    static float table[TOKENS][TOKENS];
    for (const unsigned char *at = (const unsigned char *)script; *at; at++) table[*at][at[1]] = 5;
    cm_session *session =
        cm_session_trace(look_up, cm_tensor_new(CM_F32, CM_SHAPE(TOKENS, TOKENS), table),
                         CM_INPUTS(IDS), .provider = "cpu");
    return cm_pipeline_new(CM_GENERATOR, session, .tokenizer = new_tokenizer(),
                           .end_tokens = CM_NAMES("<0>"));
}

/* The logits are the table's rows, summed over all the tokens so far. */
static cm_tensor *accumulate(void *table, cm_tensor *const x[]) {
    cm_tensor *present = cm_concat(CM_TENSORS(x[1], cm_embedding(x[0], table)), 1);
    cm_tensor *sums = cm_slice(cm_cumsum(present, 1), 1, cm_dim_of(x[1], 1), CM_END);
    return cm_tuple(sums, present);
}

static const char *accumulator_file(cm_tensor *table) {
    cm_export_function(
        accumulate, table, "decoder.onnx",
        CM_INPUTS(IDS, CM_INPUT("past_0", CM_F32, CM_SHAPE("batch", "past", TOKENS))),
        .outputs = CM_NAMES("logits", "present_0"));
    return "decoder.onnx";
}

TEST(a_traced_model_classifies_and_embeds_with_a_tokenizer_of_ones_own) {
    cm_tensor *table = cm_randn(CM_SHAPE(TOKENS, WIDTH));
    cm_tensor *mean = cm_mean(cm_embedding(INTEGERS('a', 0, 'b'), table), .axes = CM_AXES(0));
    cm_pipeline *embedder = new_encoder(CM_EMBEDDER, table);
    assert_close(cm_embed(embedder, "a\0bc", .lengths = &(size_t){3}, .no_normalize = true), mean,
                 1e-6);
    assert_type(cm_embed_batch(embedder, CM_NAMES("a", "bc", "d")), "F32 [3, 4]");
    assert_type(cm_embed_batch(embedder, (const char *[]){NULL}), "F32 [0, 4]");

    /* The result outlasts its pipeline. */
    cm_scope scope = cm_scope_begin();
    cm_pipeline *classifier = cm_retain(new_encoder(CM_CLASSIFIER, table));
    ck_assert(!cm_scope_end(scope));
    const cm_classification *result =
        cm_classify_pair(classifier, "a", "\0b", .second_lengths = &(size_t){2});
    ck_assert(!*cm_classify_batch(classifier, (const char *[]){NULL}, NULL));
    cm_release(classifier);
    const char *const labels[] = {"zero", "one", "LABEL_2", "LABEL_3"};
    ck_assert_int_eq(result->count, WIDTH);
    ck_assert_str_eq(result->label, labels[(int)cm_item(cm_argmax(mean, 0))]);
    for (const cm_class_score *class = result->classes; class < result->classes + WIDTH; class ++) {
        ck_assert_str_eq(class->label, labels[class->index]);
        ck_assert_double_eq_tol(class->logit, cm_item(cm_select(mean, 0, class->index)), 1e-6);
    }
}

struct listener {
    char pieces[2][64]; /* each prompt's, with a bar after each */
    int tokens[2], most;
    cm_ending endings[2];
};

static bool listen_to(void *context, const cm_generated_token *token) {
    struct listener *listener = context;
    char *pieces = listener->pieces[token->prompt];
    ck_assert(!listener->endings[token->prompt] && strlen(token->piece) == token->length);
    snprintf(pieces + strlen(pieces), sizeof *listener->pieces - strlen(pieces), "%s|",
             token->piece);
    listener->endings[token->prompt] = token->ending;
    return ++listener->tokens[token->prompt] == listener->most;
}

static const struct {
    const char *stops[3], *pieces, *text;
    int max_tokens, cancel_at;
    cm_ending ending;
} recitals[] = {
    {{NULL}, "a| ||||🦊|b|c||", "a 🦊bc", 0, 0, CM_ENDED_BY_TOKEN},
    {{"🦊b"}, "a| ||||||", "a ", 0, 0, CM_ENDED_BY_STOP},
    {{"🦊x", "cd"}, "a| |||||🦊b||c|", "a 🦊bc", 0, 0, CM_ENDED_BY_TOKEN},
    {{"c", " 🦊bc"}, "a||||||||", "a", 0, 0, CM_ENDED_BY_STOP},
    {{">a"}, "a| |", "a ", 2, 0, CM_ENDED_BY_LIMIT},
    {{NULL}, "a| ||\xef\xbf\xbd|", "a \xef\xbf\xbd", 4, 0, CM_ENDED_BY_LIMIT},
    {{" !"}, "a||", "a", 0, 2, CM_ENDED_BY_CALLBACK},
};

TEST_EACH(pieces_are_whole_characters_that_no_stop_string_takes_back, COUNT(recitals)) {
    struct listener listener = {.most = recitals[_i].cancel_at};
    const cm_generation *result = cm_generate(
        new_reciter(">a 🦊bc"), ">", .stop = recitals[_i].stops,
        .max_tokens = recitals[_i].max_tokens, .on_token = listen_to, .context = &listener);
    assert_ok();
    ck_assert_str_eq(listener.pieces[0], recitals[_i].pieces);
    ck_assert_str_eq(result->text, recitals[_i].text);
    ck_assert(result->length == strlen(result->text) && result->count == listener.tokens[0]);
    ck_assert_int_eq(result->ending, recitals[_i].ending);
    ck_assert_int_eq(listener.endings[0], listener.most ? CM_NOT_ENDED : result->ending);
}

TEST(a_callback_ends_one_prompt_of_a_batch) {
    struct listener listener = {.tokens = {9}, .most = 2};
    const cm_generation *const *results = cm_generate_batch(
        new_reciter("abcdefg"), CM_NAMES("c", "xxa"), .on_token = listen_to, .context = &listener);
    ck_assert(!strcmp(results[0]->text, "defg") && !strcmp(results[1]->text, "bc") && !results[2]);
    ck_assert_str_eq(listener.pieces[1], "b|c|");
    ck_assert_int_eq(results[1]->prompt_count, 3);
}

TEST(a_long_prompt_is_read_in_parts_and_each_token_once) {
    enum { PROMPT = 600 };
    char prompt[PROMPT + 1] = "";
    int64_t ids[PROMPT];
    for (int i = 0; i < PROMPT; i++) ids[i] = (unsigned char)(prompt[i] = (char)('a' + i * i % 23));
    cm_tensor *table = cm_mul(cm_randn(CM_SHAPE(TOKENS, TOKENS)), cm_scalar(0.01));
    cm_pipeline *pipeline =
        cm_pipeline_open(CM_GENERATOR, accumulator_file(table), .tokenizer = new_tokenizer(),
                         .session = CM_SESSION_OPTIONS(.provider = "cpu"));
    const cm_generation *result = cm_generate(pipeline, prompt, .max_tokens = 3);
    cm_tensor *logits = cm_sum(cm_embedding(cm_tensor_new(CM_I64, CM_SHAPE(PROMPT), ids), table),
                               .axes = CM_AXES(0));
    for (int i = 0; i < 3; i++) {
        ck_assert_double_eq_tol(result->scores[i], cm_item(cm_max(cm_log_softmax(logits, 0))),
                                1e-4);
        logits = cm_add(logits, cm_select(table, 0, result->ids[i]));
    }
    const cm_pipeline_info *info = cm_pipeline_describe(pipeline);
    ck_assert(info->has_cache && cm_session_statistics(info->session)->runs == 4);
    ck_assert_uint_ge(cm_pipeline_memory(pipeline)->peak_bytes, sizeof(float) * PROMPT * TOKENS);
}

static cm_tensor *sampled_ids(cm_pipeline *pipeline, uint64_t seed) {
    const cm_generation *result =
        cm_generate(pipeline, "ab", .temperature = 1, .seed = seed, .max_tokens = 12);
    return result ? cm_cast(cm_tensor_new(CM_I64, CM_SHAPE(result->count), result->ids), CM_F32)
                  : NULL;
}

struct shared {
    cm_pipeline *pipeline;
    cm_tensor *expected[4];
};

static void sample_again(void *context, int number) {
    const struct shared *shared = context;
    expect_close(sampled_ids(shared->pipeline, (uint64_t)number + 1), shared->expected[number]);
}

TEST(threads_share_a_generator_and_a_seed_fixes_its_text) {
    cm_tensor *table = cm_mul(cm_randn(CM_SHAPE(TOKENS, TOKENS)), cm_scalar(0.1));
    struct shared shared = {cm_pipeline_open(CM_GENERATOR, accumulator_file(table),
                                             .tokenizer = new_tokenizer(),
                                             .session = CM_SESSION_OPTIONS(.provider = "cpu"))};
    for (int i = 0; i < 4; i++) shared.expected[i] = sampled_ids(shared.pipeline, (uint64_t)i + 1);
    on_threads(4, sample_again, &shared);
    cm_seed(3);
    assert_equal(sampled_ids(shared.pipeline, 0), shared.expected[2]);
    cm_tensor *next = sampled_ids(shared.pipeline, 0);
    ck_assert(cm_item(cm_max(cm_abs(cm_sub(next, shared.expected[2])))) > 0);
}

static void note_log(void *text, cm_log_level level, const char *id, const char *tag,
                     const char *message) {
    (void)level, (void)message;
    snprintf(text, 64, "%s/%s", id, tag);
}

TEST(a_manager_keeps_times_and_unloads_pipelines) {
    char logged[64] = "";
    cm_manager *manager = cm_manager_new(.provider = "cpu", .log = note_log, .log_context = logged,
                                         .log_level = CM_LOG_VERBOSE);
    cm_tensor *table = cm_randn(CM_SHAPE(TOKENS, TOKENS));
    cm_manager_load_pipeline(manager, "writer", CM_GENERATOR, accumulator_file(table),
                             .tokenizer = new_tokenizer());
    cm_manager_add_pipeline(manager, "judge", new_encoder(CM_CLASSIFIER, table));
    cm_manager_add_pipeline(manager, "index", new_encoder(CM_EMBEDDER, table));
    cm_manager_load(manager, "net", net_file());
    const cm_managed *const *models = cm_manager_benchmark(manager, .runs = 2, .no_warmup = true);
    for (int i = 0; i < 4; i++) {
        ck_assert_msg(models[i]->benchmark, "%s", models[i]->problem);
        ck_assert_int_eq(cm_session_statistics(models[i]->session)->runs, i ? 2 : 2 * 16);
    }
    cm_pipeline *writer = cm_manager_find_pipeline(manager, "writer");
    ck_assert_ptr_eq(cm_pipeline_describe(writer)->session, cm_manager_find(manager, "writer"));
    assert_fails(cm_manager_find_pipeline(manager, "net"), CM_ERROR_ARGUMENT, "not a pipeline");
    assert_fails(cm_manager_add_pipeline(manager, "net", writer), CM_ERROR_ARGUMENT, "already");
    cm_manager_unload(manager, "writer");
    assert_fails(cm_manager_find_pipeline(manager, "writer"), CM_ERROR_ARGUMENT, "no model");

    ck_assert(!cm_pipeline_warm_up(writer));
    cm_run_options run = {CM_OPTIONS_SIZE(cm_run_options), .tag = "trial"};
    ck_assert_int_eq(
        cm_pipeline_benchmark(writer, CM_NAMES("a", "b"), .runs = 3, .run = &run)->runs, 3);
    ck_assert_str_eq(logged, "writer/trial");
}

static bool fail_to_listen(void *unused, const cm_generated_token *token) {
    (void)unused, (void)token;
    return !cm_fail(CM_ERROR_FILE, "the line went dead");
}

TEST(wrong_calls_are_refused_by_name) {
    cm_pipeline *writer = new_reciter("abc");
    const cm_pipeline_info *info = cm_pipeline_describe(writer);
    cm_run_options run = {CM_OPTIONS_SIZE(cm_run_options), .canceller = cm_canceller_new()};
    cm_cancel(run.canceller);
    assert_fails(cm_generate(writer, "a", .run = &run), CM_ERROR_CANCELLED, "cancelled");
    assert_fails(cm_generate(writer, "a", .on_token = fail_to_listen), CM_ERROR_FILE, "went dead");
    assert_fails(cm_embed(writer, "a"), CM_ERROR_ARGUMENT, "is a generator, not an embedder");
    assert_fails(cm_classify(writer, "a"), CM_ERROR_ARGUMENT, "not a classifier");
    assert_fails(cm_generate(writer, NULL), CM_ERROR_ARGUMENT, "the text is NULL");
    assert_fails(cm_generate_batch(writer, NULL), CM_ERROR_ARGUMENT, "texts is NULL");
    assert_fails(cm_generate_batch(writer, CM_NAMES("a", "\xff")), CM_ERROR_FORMAT, "texts[1]");
    assert_fails(cm_generate(writer, "a", .top_p = 2), CM_ERROR_ARGUMENT, "top_p");
    assert_fails(cm_generate(writer, "a", .temperature = -1), CM_ERROR_ARGUMENT, "temperature");
    assert_fails(cm_generate(writer, "a", .max_tokens = -1), CM_ERROR_ARGUMENT, "max_tokens");
    assert_fails(cm_generate(writer, "a", .stop = CM_NAMES("")), CM_ERROR_ARGUMENT, "is empty");
    assert_fails(cm_generate(writer, "a", .stop = CM_NAMES("\x9f")), CM_ERROR_FORMAT, "UTF-8");
    assert_fails(cm_generate(cm_pipeline_open(CM_GENERATOR, "none"), "a"), CM_ERROR_FILE, "'none'");
    assert_fails(cm_pipeline_new(CM_GENERATOR, info->session), CM_ERROR_ARGUMENT, "tokenizer");
    assert_fails(cm_pipeline_new(CM_GENERATOR, info->session, .tokenizer = info->tokenizer,
                                 .end_tokens = CM_NAMES("</s>")),
                 CM_ERROR_ARGUMENT, "'</s>' is not in the vocabulary");
    assert_fails(cm_pipeline_new(CM_EMBEDDER, cm_session_open(net_file(), .provider = "cpu"),
                                 .tokenizer = info->tokenizer),
                 CM_ERROR_UNSUPPORTED, "'x' is F32 [batch, 8], not the ids");
}
