/* A decoder's steps rewrite each token. Some first join tokens, which decode.c sees to. */
#include "text/tokenizer/tokenizer.h"

/* ---- Rewriters ---- */

static void keep(const cm_text_step *step, const cm_rewriting *job) {
    (void)step;
    cm_put_part(job->out, job->piece, 0, job->piece->length);
}

/* With `flag`, a token that starts with `sought` loses that instead. */
static void put_space_before(const cm_text_step *step, const cm_rewriting *job) {
    bool continues = !job->is_first && step->flag && cm_starts_with(job->piece, &step->sought);
    if (!job->is_first && !continues) cm_put_character(job->out, ' ', (cm_origin){0});
    cm_put_part(job->out, job->piece, continues ? step->sought.length : 0, job->piece->length);
}

/* But by nothing in the first token if `left` is set, and in the last if `right` is. */
static void replace_with_space(const cm_text_step *step, const cm_rewriting *job) {
    bool is_outermost = (step->left && job->is_first) || (step->right && job->is_last);
    cm_text_step replacing = cm_replacing_step(step->sought, (cm_piece){" ", !is_outermost});
    cm_replace_found(&replacing, job);
}

static void strip(const cm_text_step *step, const cm_rewriting *job) {
    cm_piece token = *job->piece;
    size_t length = step->sought.length;
    for (int32_t i = 0; i < step->left && cm_starts_with(&token, &step->sought); i++)
        token = cm_piece_part(&token, length, token.length);
    for (int32_t i = 0; i < step->right && token.length >= length &&
                        !memcmp(token.chars + token.length - length, step->sought.chars, length);
         i++)
        token.length -= length;
    cm_put_part(job->out, &token, 0, token.length);
}

/* A token with any other character, as an added one may have, stays as it is. */
static void from_byte_level(const cm_text_step *step, const cm_rewriting *job) {
    size_t before = job->out->chars.count;
    for (size_t at = 0; at < job->piece->length;) {
        int byte = cm_byte_of_character(cm_next_character(job->piece->chars, &at));
        if (byte < 0) {
            job->out->chars.count = before;
            keep(step, job);
            return;
        }
        cm_put_bytes(job->out, &(char){(char)byte}, 1, (cm_origin){0});
    }
}

static void repair(const cm_text_step *step, const cm_rewriting *job) {
    cm_put_repaired(job->out, job->piece->chars, job->piece->length, step->flag);
}

/* Takes out the space before punctuation and English endings. */
static void add_cleanup(cm_tokenizer *tokenizer) {
    static const char *const changes[][2] = {
        {" .", "."},   {" ?", "?"},     {" !", "!"},     {" ,", ","},
        {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},   {" do not", " don't"},
        {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
    };
    for (size_t i = 0; i < CM_COUNT(changes); i++) {
        cm_piece sought = {changes[i][0], strlen(changes[i][0])},
                 content = {changes[i][1], strlen(changes[i][1])};
        cm_add_text_step(&tokenizer->decoder, cm_replacing_step(sought, content));
    }
}

/* ---- Reading ---- */

static void add(cm_tokenizer *tokenizer, cm_text_step step) {
    cm_add_text_step(&tokenizer->decoder, step);
}

void cm_decode_with_spaces(cm_tokenizer *tokenizer) {
    add(tokenizer, (cm_text_step){put_space_before});
}

static void read_wordpiece(cm_tokenizer *tokenizer, const json_t *settings) {
    add(tokenizer,
        (cm_text_step){put_space_before, .sought = cm_text_setting(settings, "prefix", "##"),
                       .flag = true});
    if (cm_flag_setting(settings, "cleanup", true)) add_cleanup(tokenizer);
}

static void read_metaspace(cm_tokenizer *tokenizer, const json_t *settings) {
    cm_piece mark = cm_character_setting(settings, "replacement");
    add(tokenizer, (cm_text_step){replace_with_space, .sought = mark,
                                  .left = cm_read_prepending(settings) != CM_PREPEND_NEVER});
}

static void read_bpe(cm_tokenizer *tokenizer, const json_t *settings) {
    add(tokenizer,
        (cm_text_step){replace_with_space, .sought = cm_text_setting(settings, "suffix", "</w>"),
                       .right = true});
}

static void read_byte_level(cm_tokenizer *tokenizer, const json_t *settings) {
    (void)settings;
    add(tokenizer, (cm_text_step){from_byte_level});
    add(tokenizer, (cm_text_step){repair, .joins = CM_JOIN_ALL});
}

static void read_byte_fallback(cm_tokenizer *tokenizer, const json_t *settings) {
    (void)settings;
    add(tokenizer, (cm_text_step){repair, .joins = CM_JOIN_BYTES, .flag = true});
}

static void read_fuse(cm_tokenizer *tokenizer, const json_t *settings) {
    (void)settings;
    add(tokenizer, (cm_text_step){keep, .joins = CM_JOIN_ALL});
}

static void read_strip(cm_tokenizer *tokenizer, const json_t *settings) {
    cm_text_step step = {strip, .sought = cm_character_setting(settings, "content")};
    step.left = cm_count_setting(settings, "start", 0);
    step.right = cm_count_setting(settings, "stop", 0);
    add(tokenizer, step);
}

static void read_replace(cm_tokenizer *tokenizer, const json_t *settings) {
    add(tokenizer, cm_replace_step(settings));
}

static void read_ctc(cm_tokenizer *tokenizer, const json_t *settings) {
    cm_text_step step =
        cm_replacing_step(cm_text_setting(settings, "pad_token", "<pad>"), CM_LITERAL(""));
    step.joins = CM_JOIN_REPEATS;
    add(tokenizer, step);
    if (!cm_flag_setting(settings, "cleanup", true)) return;
    add_cleanup(tokenizer);
    add(tokenizer,
        cm_replacing_step(cm_text_setting(settings, "word_delimiter_token", "|"), CM_LITERAL(" ")));
}

static const cm_component components[] = {
    {"BPEDecoder", read_bpe},
    {"ByteFallback", read_byte_fallback},
    {"ByteLevel", read_byte_level},
    {"CTC", read_ctc},
    {"Fuse", read_fuse},
    {"Metaspace", read_metaspace},
    {"Replace", read_replace},
    {"Strip", read_strip},
    {"WordPiece", read_wordpiece},
    {0},
};

const cm_component_family cm_decoders = {"decoder", "decoders", components};
