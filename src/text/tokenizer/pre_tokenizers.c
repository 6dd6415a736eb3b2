#include "text/tokenizer/tokenizer.h"

/* ---- Finders ---- */

enum kind { SPACE, LETTER, NUMBER, OTHER };

static enum kind kind_for_bytes(int32_t character) {
    return cm_is_letter(character)   ? LETTER
           : cm_is_space(character)  ? SPACE
           : cm_is_number(character) ? NUMBER
                                     : OTHER;
}

static enum kind kind_for_words(int32_t character) {
    return cm_is_word_character(character) ? LETTER : cm_is_space(character) ? SPACE : OTHER;
}

/* Moves `*at` over the characters of one kind that start there. */
static inline enum kind pass_run(const cm_piece *piece, size_t *at, enum kind (*kind_of)(int32_t)) {
    enum kind kind = kind_of(cm_next_character(piece->chars, at));
    for (size_t next = *at;
         next < piece->length && kind_of(cm_next_character(piece->chars, &next)) == kind;)
        *at = next;
    return kind;
}

static size_t contraction_length(cm_piece rest) {
    static const char *const endings[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (size_t i = 0; *rest.chars == '\'' && i < CM_COUNT(endings); i++) {
        cm_piece ending = {endings[i], strlen(endings[i])};
        if (cm_starts_with(&rest, &ending)) return ending.length;
    }
    return 0;
}

/* GPT-2's pattern: 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+ */
static bool find_byte_level_word(const cm_text_step *step, cm_text_search *search) {
    (void)step;
    const cm_piece *piece = search->piece;
    size_t start = search->start = search->end;
    if (start == piece->length) return false;
    if ((search->end += contraction_length(cm_piece_part(piece, start, piece->length))) > start)
        return true;
    search->end += piece->chars[start] == ' ' && start + 1 < piece->length;
    if (pass_run(piece, &search->end, kind_for_bytes) == SPACE && search->end < piece->length) {
        size_t last = cm_character_start(piece->chars, search->end - 1);
        if (last > start) search->end = last;
    }
    return true;
}

/* \w+|[^\w\s]+ */
static bool find_word(const cm_text_step *step, cm_text_search *search) {
    (void)step;
    while ((search->start = search->end) < search->piece->length)
        if (pass_run(search->piece, &search->end, kind_for_words) != SPACE) return true;
    return false;
}

static bool find_fixed_length(const cm_text_step *step, cm_text_search *search) {
    search->start = search->end;
    for (int32_t i = 0; i < step->count && search->end < search->piece->length; i++)
        search->end += cm_character_length(search->piece->chars[search->end]);
    return search->end > search->start;
}

/* ---- Rewriters ---- */

static void start_with_space(const cm_text_step *step, const cm_rewriting *job) {
    (void)step;
    if (*job->piece->chars != ' ') cm_put_character(job->out, ' ', cm_origin_at(job->piece, 0));
    cm_put_part(job->out, job->piece, 0, job->piece->length);
}

/* `count` is the cm_prepending. */
static void mark_spaces(const cm_text_step *step, const cm_rewriting *job) {
    cm_origin first = cm_origin_at(job->piece, 0);
    bool has_mark = *job->piece->chars == ' ' || cm_starts_with(job->piece, &step->content);
    if (!has_mark &&
        (step->count == CM_PREPEND_ALWAYS || (step->count == CM_PREPEND_FIRST && !first.start)))
        cm_put_bytes(job->out, step->content.chars, step->content.length, first);
    cm_replace_found(step, job);
}

/* ---- Reading ---- */

static void add(cm_tokenizer *tokenizer, cm_text_step step) {
    cm_add_text_step(&tokenizer->pre_tokenizer, step);
}

static void split_at(cm_tokenizer *tokenizer, cm_character_test *test, cm_split_behavior behavior) {
    add(tokenizer, (cm_text_step){.find = cm_find_character, .test = test, .behavior = behavior});
}

static cm_split_behavior read_behavior(const json_t *settings, const char *otherwise) {
    const char *const *names =
        CM_NAMES("Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous");
    return (cm_split_behavior)cm_choice_setting(settings, "behavior", names, otherwise);
}

static void read_whitespace_split(cm_tokenizer *tokenizer, const json_t *settings) {
    (void)settings;
    split_at(tokenizer, cm_is_space, CM_SPLIT_REMOVED);
}

static void read_bert(cm_tokenizer *tokenizer, const json_t *settings) {
    read_whitespace_split(tokenizer, settings);
    split_at(tokenizer, cm_is_punctuation, CM_SPLIT_ISOLATED);
}

static void read_whitespace(cm_tokenizer *tokenizer, const json_t *settings) {
    (void)settings;
    add(tokenizer,
        (cm_text_step){.find = find_word, .behavior = CM_SPLIT_REMOVED, .inverts = true});
}

static void read_punctuation(cm_tokenizer *tokenizer, const json_t *settings) {
    split_at(tokenizer, cm_is_punctuation, read_behavior(settings, "Isolated"));
}

static void read_digits(cm_tokenizer *tokenizer, const json_t *settings) {
    bool is_each = cm_flag_setting(settings, "individual_digits", false);
    split_at(tokenizer, cm_is_number, is_each ? CM_SPLIT_ISOLATED : CM_SPLIT_CONTIGUOUS);
}

static void read_delimiter(cm_tokenizer *tokenizer, const json_t *settings) {
    add(tokenizer, (cm_text_step){.find = cm_find_text,
                                  .behavior = CM_SPLIT_REMOVED,
                                  .sought = cm_character_setting(settings, "delimiter")});
}

static void read_fixed_length(cm_tokenizer *tokenizer, const json_t *settings) {
    int32_t length = cm_count_setting(settings, "length", 5);
    if (!length) cm_reject(CM_ERROR_FORMAT, "'length' must be 1 or more");
    add(tokenizer,
        (cm_text_step){.find = find_fixed_length, .behavior = CM_SPLIT_ISOLATED, .count = length});
}

static void read_split(cm_tokenizer *tokenizer, const json_t *settings) {
    cm_text_step step = cm_pattern_step(settings);
    step.behavior = read_behavior(settings, NULL);
    step.inverts = cm_flag_setting(settings, "invert", false);
    add(tokenizer, step);
}

static void read_byte_level(cm_tokenizer *tokenizer, const json_t *settings) {
    if (cm_flag_setting(settings, "add_prefix_space", true))
        add(tokenizer, (cm_text_step){start_with_space});
    if (cm_flag_setting(settings, "use_regex", true))
        add(tokenizer, (cm_text_step){.find = find_byte_level_word, .behavior = CM_SPLIT_ISOLATED});
    add(tokenizer, cm_byte_level_step());
}

static void read_metaspace(cm_tokenizer *tokenizer, const json_t *settings) {
    cm_piece mark = cm_character_setting(settings, "replacement");
    cm_text_step step = cm_replacing_step(CM_LITERAL(" "), mark);
    step.rewrite = mark_spaces;
    step.count = (int32_t)cm_read_prepending(settings);
    add(tokenizer, step);
    if (cm_flag_setting(settings, "split", true))
        add(tokenizer, (cm_text_step){.find = cm_find_text,
                                      .behavior = CM_SPLIT_MERGED_WITH_NEXT,
                                      .sought = mark});
}

static const cm_component components[] = {
    {"BertPreTokenizer", read_bert},
    {"ByteLevel", read_byte_level},
    {"CharDelimiterSplit", read_delimiter},
    {"Digits", read_digits},
    {"FixedLength", read_fixed_length},
    {"Metaspace", read_metaspace},
    {"Punctuation", read_punctuation},
    {"Split", read_split},
    {"Whitespace", read_whitespace},
    {"WhitespaceSplit", read_whitespace_split},
    {0},
};

const cm_component_family cm_pre_tokenizers = {"pre-tokenizer", "pretokenizers", components};
