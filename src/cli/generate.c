/* cameo generate */
#include "pipelines.h"
#include "print.h"
#include "runtime.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Prompts whose text is not streamed run together. */
enum { PROMPTS_IN_A_BATCH = 16 };

static struct words stops, end_tokens;
static const char *seed_text;
static double temperature = -1, top_p, repetition_penalty;
static int max_tokens, top_k;
static bool ignores_end, no_special_tokens;

static const struct flag flags[] = {
    {"max-tokens", "N", "the most new tokens (as the config says, else 64)", .count = &max_tokens,
     .letter = 'n'},
    {"temperature", "T", "sample; 0 takes the likeliest token, as is the default",
     .real = &temperature, .may_be_zero = true},
    {"top-k", "N", "sample among the N likeliest", .count = &top_k, .may_be_zero = true},
    {"top-p", "P", "sample among the likeliest that have this probability", .real = &top_p},
    {"repetition-penalty", "R", "above 1, makes tokens less likely to come again",
     .real = &repetition_penalty},
    {"seed", "N", "for sampling (a new one each time)", .text = &seed_text},
    {"stop", "TEXT", "end before this text; may be repeated", .repeated = &stops},
    {"end-token", "TOKEN", "end at this token (the config's); may be repeated",
     .repeated = &end_tokens},
    {"ignore-end-tokens", NULL, "go on past them", .on = &ignores_end},
    {"no-special-tokens", NULL, "add none to the prompt", .on = &no_special_tokens},
    {0},
};

static cm_generate_options options = {CM_OPTIONS_SIZE(cm_generate_options)};

/* Of all the prompts. The wait for a prompt's first token is mostly that for reading the prompt. */
static struct tally {
    int64_t tokens;
    double seconds;
} first_tokens, later_tokens;

struct call {
    double latest; /* the time of its start, or of its last token */
    bool has_started[PROMPTS_IN_A_BATCH];
};

static double now_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool on_token(void *context, const cm_generated_token *token) {
    struct call *call = context;
    struct tally *tally = call->has_started[token->prompt] ? &later_tokens : &first_tokens;
    double now = now_seconds();
    *tally = (struct tally){tally->tokens + 1, tally->seconds + now - call->latest};
    call->latest = now;
    call->has_started[token->prompt] = true;
    if (!wants_json_results()) print_piece(token->piece, token->length);
    return printing_has_failed();
}

static void print_as_json(const cm_generation *result) {
    static const char *const endings[] = {[CM_ENDED_BY_TOKEN] = "token",
                                          [CM_ENDED_BY_STOP] = "stop",
                                          [CM_ENDED_BY_LIMIT] = "limit",
                                          [CM_ENDED_BY_CONTEXT] = "context",
                                          [CM_ENDED_BY_CALLBACK] = "callback"};
    json_t *object = or_exit(json_object());
    json_t *ids = or_exit(json_array()), *scores = or_exit(json_array());
    for (int64_t i = 0; i < result->count; i++) {
        json_add(ids, json_integer(result->ids[i]));
        json_add(scores, json_real(result->scores[i]));
    }
    json_put(object, "text", json_stringn(result->text, result->length));
    json_put(object, "ids", ids);
    json_put(object, "scores", scores);
    json_put(object, "prompt_tokens", json_integer(result->prompt_count));
    json_put(object, "ending", json_string(endings[result->ending]));
    print_text_result(object);
}

static cm_status generate_texts(void *pipeline, const struct texts *texts) {
    struct call call = {now_seconds()};
    cm_generate_options own = options;
    own.lengths = texts->lengths;
    own.context = &call;
    const cm_generation *const *results = cm_generate_batch_with(pipeline, texts->items, &own);
    if (*call.has_started && !wants_json_results()) print_piece("\n", 1);
    if (!results) return cm_last_status();
    for (; *results; results++) {
        if (wants_json_results())
            print_as_json(*results);
        else if ((*results)->ending == CM_ENDED_BY_CONTEXT)
            print_message("the text ends here because the model's context of %" PRId64
                          " tokens is full",
                          cm_pipeline_describe(pipeline)->context_length);
    }
    return CM_OK;
}

/* The words as a list that ends in NULL, for the caller to free. NULL if there are none. */
static const char **as_list(struct words words) {
    if (!words.count) return NULL;
    const char **list = or_exit(calloc((size_t)words.count + 1, sizeof *list));
    return memcpy(list, words.items, (size_t)words.count * sizeof *list);
}

/* Each prompt draws from the process's generator in turn, however the prompts are batched. Returns
 * the seed, or -1 if nothing is drawn. */
static int64_t set_sampling(void) {
    int64_t seed = (int64_t)(now_seconds() * 1e9) % INT32_MAX;
    if (seed_text && !parse_whole_number(seed_text, INT64_MAX, &seed))
        wrong_usage("--seed takes a whole number, not '%s'", seed_text);
    if (top_p > 1) wrong_usage("--top-p takes a number up to 1, not %g", top_p);
    if (temperature == 0 || (temperature < 0 && !top_k && top_p == 0)) return -1;
    options.temperature = temperature < 0 ? 1 : temperature;
    options.top_k = top_k;
    options.top_p = top_p;
    cm_seed((uint64_t)seed);
    return seed;
}

/* The rate leaves out each prompt's first token, if there are others. */
static void report_speed(int64_t seed) {
    int64_t count = first_tokens.tokens + later_tokens.tokens;
    struct tally rated = later_tokens.tokens ? later_tokens : first_tokens;
    char *note = seed < 0 ? NULL : format_text("; seed %" PRId64, seed);
    print_message("%" PRId64 " token%s, %.1f tokens a second, after %.1f ms for the first%s", count,
                  count == 1 ? "" : "s", (double)rated.tokens / rated.seconds,
                  first_tokens.seconds / (double)first_tokens.tokens * 1e3, note ? note : "");
    free(note);
}

static cm_status generate(struct words operands) {
    int64_t seed = set_sampling();
    const char **stop_list = as_list(stops), **end_list = as_list(end_tokens);
    options.repetition_penalty = repetition_penalty;
    options.max_tokens = max_tokens;
    options.ignore_end_tokens = ignores_end;
    options.stop = stop_list;
    options.on_token = on_token;
    options.no_special_tokens = no_special_tokens;
    options.truncate = wants_truncation();
    options.run = pipeline_run_options();
    struct text_job job = {wants_json_results() ? PROMPTS_IN_A_BATCH : 1, false, generate_texts};
    cm_status status = run_pipeline(CM_GENERATOR, operands, job, end_list);
    if (!status && first_tokens.tokens) report_speed(seed);
    free(stop_list);
    free(end_list);
    return status;
}

const struct command generate_command = {
    .name = "generate",
    .operand = "DIR",
    .usage = "DIR [TEXT]",
    .many_operands = true,
    .summary = "continue texts",
    .description = "Prints what follows TEXT, or else each line of standard input, as it comes.\n"
                   "DIR is a model's folder, or an ONNX file in one.",
    .flags = {flags, text_flags, pipeline_flags, runtime_flags},
    .run = generate,
};
