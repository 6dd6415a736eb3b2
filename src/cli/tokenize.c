/* cameo tokenize */
#include "print.h"
#include "texts.h"

#include <inttypes.h>
#include <stdlib.h>

static bool shows_tokens, adds_nothing, as_plain_text;
static int max_length;

static const struct flag flags[] = {
    {"tokens", NULL, "show each token's text, offsets and type too", .on = &shows_tokens},
    {"no-special-tokens", NULL, "put no [CLS], </s> or the like around the text",
     .on = &adds_nothing},
    {"plain", NULL, "read special tokens inside the text as plain text", .on = &as_plain_text},
    {"max-length", "N", "cut to N tokens", .count = &max_length},
    {0},
};

static const char *token_text(const cm_tokenizer *tokenizer, int64_t id) {
    const char *text = cm_token_text(tokenizer, id);
    return text ? text : "";
}

static json_t *integers_json(const int64_t values[], int64_t count) {
    json_t *list = or_exit(json_array());
    for (int64_t i = 0; i < count; i++) json_add(list, json_integer(values[i]));
    return list;
}

static void print_as_json(const cm_tokenizer *tokenizer, const cm_encoding *encoding) {
    json_t *object = or_exit(json_object());
    json_put(object, "ids", integers_json(encoding->ids, encoding->count));
    if (shows_tokens) {
        json_t *tokens = or_exit(json_array()), *offsets = or_exit(json_array());
        for (int64_t i = 0; i < encoding->count; i++) {
            cm_span span = encoding->offsets[i];
            json_add(tokens, json_name(token_text(tokenizer, encoding->ids[i])));
            json_add(offsets,
                     integers_json((int64_t[]){(int64_t)span.start, (int64_t)span.end}, 2));
        }
        json_put(object, "tokens", tokens);
        json_put(object, "offsets", offsets);
        json_put(object, "type_ids", integers_json(encoding->type_ids, encoding->count));
    }
    print_text_result(object);
}

static void print_table(const cm_tokenizer *tokenizer, const cm_encoding *encoding) {
    print_line("%7s %5s %7s %7s  %s", "id", "type", "start", "end", "token");
    for (int64_t i = 0; i < encoding->count; i++)
        print_line("%7" PRId64 " %5" PRId64 " %7zu %7zu  %s", encoding->ids[i],
                   encoding->type_ids[i], encoding->offsets[i].start, encoding->offsets[i].end,
                   token_text(tokenizer, encoding->ids[i]));
}

static void print_ids(const cm_encoding *encoding) {
    size_t room = sizeof " 2147483647";
    char *line = or_exit(calloc((size_t)encoding->count + 1, room)), *end = line;
    for (int64_t i = 0; i < encoding->count; i++)
        end += snprintf(end, room, "%s%d", i ? " " : "", (int)encoding->ids[i]);
    print_line("%s", line);
    free(line);
}

static cm_status tokenize_one(void *tokenizer, const struct texts *texts) {
    const cm_encoding *encoding = cm_encode_pair(
        tokenizer, *texts->items, texts->seconds ? *texts->seconds : NULL,
        .lengths = texts->lengths, .second_lengths = texts->second_lengths,
        .no_special_tokens = adds_nothing, .as_plain_text = as_plain_text, .max_length = max_length,
        .truncate = max_length ? CM_TRUNCATE_LONGEST : CM_TRUNCATE_NONE);
    if (!encoding) return cm_last_status();
    if (wants_json_results())
        print_as_json(tokenizer, encoding);
    else if (shows_tokens)
        print_table(tokenizer, encoding);
    else
        print_ids(encoding);
    return CM_OK;
}

static cm_status tokenize(struct words operands) {
    check_text_usage(operands);
    cm_tokenizer *tokenizer = cm_tokenizer_open(operands.items[0]);
    TRY(cm_status_of(tokenizer));
    return each_text(operands, &(struct text_job){1, true, tokenize_one, tokenizer});
}

const struct command tokenize_command = {
    .name = "tokenize",
    .operand = "DIR",
    .usage = "DIR [TEXT]",
    .many_operands = true,
    .summary = "turn text into token ids",
    .description =
        "Prints the ids of TEXT, or of each line of standard input. DIR is a folder that\n"
        "holds a tokenizer.json, or that file itself.",
    .flags = {flags, text_flags, pair_flags},
    .run = tokenize,
};
