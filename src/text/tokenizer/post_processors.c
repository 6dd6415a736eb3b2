/* Every post-processor comes down to two templates, and whether offsets leave out spaces. */
#include "text/tokenizer/tokenizer.h"

#include <stdlib.h>

enum { MOST_ITEMS = 1024 };

static void add_item(cm_template *into, int32_t id, int32_t type_id) {
    if (into->count == MOST_ITEMS)
        cm_reject(CM_ERROR_UNSUPPORTED, "a template passes the limit of %d tokens", MOST_ITEMS);
    if (!cm_scope_status()) (void)cm_push(into, (cm_template_item){id, type_id});
}

bool cm_template_fits(const cm_template *items, bool is_pair) {
    int firsts = 0, seconds = 0;
    for (size_t i = 0; i < items->count; i++) {
        firsts += items->items[i].id == CM_FIRST_TEXT;
        seconds += items->items[i].id == CM_SECOND_TEXT;
    }
    return firsts == 1 && seconds == is_pair;
}

/* ---- From a user's text ---- */

static void parse_item(const cm_tokenizer *tokenizer, const char *word, size_t length,
                       cm_template *into) {
    const char *colon = memrchr(word, ':', length);
    size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
    bool has_type = digits && digits < 10 && colon + 1 + digits == word + length;
    if (has_type) length = (size_t)(colon - word);
    int32_t id = cm_lexicon_find(&tokenizer->lexicon, word, length);
    if (length == 2 && *word == '$' && (word[1] == 'A' || word[1] == 'B'))
        id = word[1] == 'A' ? CM_FIRST_TEXT : CM_SECOND_TEXT;
    else if (id < 0)
        cm_reject(CM_ERROR_ARGUMENT, "a template has '%.*s', which the vocabulary lacks",
                  (int)length, word);
    add_item(into, id, has_type ? (int32_t)strtol(colon + 1, NULL, 10) : 0);
}

void cm_parse_template(const cm_tokenizer *tokenizer, const char *text, cm_template *into) {
    for (size_t length; *(text += strspn(text, " ")); text += length)
        parse_item(tokenizer, text, length = strcspn(text, " "), into);
}

/* ---- From a file ---- */

static void start_templates(const cm_tokenizer *tokenizer) {
    if (tokenizer->templates[0].count)
        cm_reject(CM_ERROR_UNSUPPORTED,
                  "a second post-processor that adds tokens is not supported");
}

static void read_item(const json_t *item, const json_t *special_tokens, cm_template *into) {
    const json_t *text = cm_find_setting(item, "Sequence"),
                 *token = cm_find_setting(item, "SpecialToken");
    int32_t type_id = cm_count_setting(text ? text : token, "type_id", 0);
    if (text) {
        add_item(into,
                 cm_choice_setting(text, "id", CM_NAMES("A", "B"), NULL) ? CM_SECOND_TEXT
                                                                         : CM_FIRST_TEXT,
                 type_id);
        return;
    }
    const char *name = cm_text_setting(token, "id", NULL).chars;
    const json_t *meaning = cm_find_setting(special_tokens, name);
    if (!meaning) cm_reject(CM_ERROR_FORMAT, "'special_tokens' lacks '%.100s'", name);
    const json_t *ids = cm_list_setting(meaning, "ids");
    for (size_t i = 0; i < json_array_size(ids) && !cm_scope_status(); i++)
        add_item(into, cm_count_of(json_array_get(ids, i), "ids"), type_id);
}

static void read_template(cm_tokenizer *tokenizer, const json_t *settings) {
    start_templates(tokenizer);
    for (int is_pair = 0; is_pair < 2; is_pair++) {
        const json_t *items = cm_list_setting(settings, is_pair ? "pair" : "single");
        for (size_t i = 0; i < json_array_size(items); i++)
            read_item(json_array_get(items, i), cm_find_setting(settings, "special_tokens"),
                      &tokenizer->templates[is_pair]);
    }
    if (!cm_template_fits(&tokenizer->templates[0], false))
        cm_reject(CM_ERROR_FORMAT, "'single' must have sequence A once, and no B");
}

/* A form has C for "cls", S for "sep", A and B for the texts, and | where type 1 starts. */
static void read_forms(cm_tokenizer *tokenizer, const json_t *settings, const char *pair_form) {
    start_templates(tokenizer);
    static const char letters[] = "CSAB";
    int32_t ids[] = {0, 0, CM_FIRST_TEXT, CM_SECOND_TEXT};
    ids[0] = cm_count_of(json_array_get(cm_find_setting(settings, "cls"), 1), "cls");
    ids[1] = cm_count_of(json_array_get(cm_find_setting(settings, "sep"), 1), "sep");
    for (int is_pair = 0; is_pair < 2; is_pair++) {
        int32_t type_id = 0;
        for (const char *at = is_pair ? pair_form : "CAS"; *at; at++) {
            if (*at == '|')
                type_id = 1;
            else
                add_item(&tokenizer->templates[is_pair], ids[strchr(letters, *at) - letters],
                         type_id);
        }
    }
}

static void read_bert(cm_tokenizer *tokenizer, const json_t *settings) {
    read_forms(tokenizer, settings, "CAS|BS");
}

static void read_byte_level(cm_tokenizer *tokenizer, const json_t *settings) {
    if (!cm_flag_setting(settings, "trim_offsets", true)) return;
    tokenizer->trims_offsets = true;
    tokenizer->keeps_prefix_space = cm_flag_setting(settings, "add_prefix_space", true);
}

static void read_roberta(cm_tokenizer *tokenizer, const json_t *settings) {
    read_byte_level(tokenizer, settings);
    read_forms(tokenizer, settings, "CASSBS");
}

static const cm_component components[] = {
    {"BertProcessing", read_bert},
    {"ByteLevel", read_byte_level},
    {"RobertaProcessing", read_roberta},
    {"TemplateProcessing", read_template},
    {0},
};

const cm_component_family cm_post_processors = {"post-processor", "processors", components};
