#include "text/tokenizer/tokenizer.h"

#include <utf8proc.h>

/* ---- What a character becomes ---- */

static int one(int32_t mapped[CM_MOST_MAPPED], int32_t character) {
    *mapped = character;
    return 1;
}

static int clean(int32_t character, int32_t mapped[CM_MOST_MAPPED]) {
    if (character > ' ' && character < 0x7f) return one(mapped, character);
    bool is_layout = character == '\t' || character == '\n' || character == '\r';
    if (character == 0xfffd || (!is_layout && cm_is_control(character))) return 0;
    return one(mapped, cm_is_space(character) ? ' ' : character);
}

/* BERT's list, which leaves out the start of extension E and all the later ones. */
static int set_ideograph_apart(int32_t character, int32_t mapped[CM_MOST_MAPPED]) {
    static const int32_t ranges[][2] = {
        {0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},   {0x20000, 0x2a6df},
        {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf}, {0x2f800, 0x2fa1f},
    };
    for (size_t i = 0; i < CM_COUNT(ranges) && character >= ranges[i][0]; i++) {
        if (character > ranges[i][1]) continue;
        mapped[0] = mapped[2] = ' ';
        mapped[1] = character;
        return 3;
    }
    return one(mapped, character);
}

static int drop_nonspacing_mark(int32_t character, int32_t mapped[CM_MOST_MAPPED]) {
    return character >= 0x80 && cm_is_nonspacing_mark(character) ? 0 : one(mapped, character);
}

static int drop_mark(int32_t character, int32_t mapped[CM_MOST_MAPPED]) {
    return cm_is_mark(character) ? 0 : one(mapped, character);
}

static int lower(int32_t character, int32_t mapped[CM_MOST_MAPPED]) {
    enum { CAPITAL_I_WITH_DOT = 0x130, DOT_ABOVE = 0x307 };
    if (character < 0x80)
        return one(mapped, character >= 'A' && character <= 'Z' ? character | 0x20 : character);
    if (character != CAPITAL_I_WITH_DOT) return one(mapped, utf8proc_tolower(character));
    mapped[0] = 'i';
    mapped[1] = DOT_ABOVE;
    return 2;
}

static int clean_for_translation(int32_t character, int32_t mapped[CM_MOST_MAPPED]) {
    static const int32_t spaces[] = {'\t',   '\n',   '\f',   '\r',   0x1680, 0x200b, 0x200c, 0x200d,
                                     0x200e, 0x200f, 0x2028, 0x2029, 0x2581, 0xfeff, 0xfffd};
    for (size_t i = 0; i < CM_COUNT(spaces); i++)
        if (character == spaces[i]) return one(mapped, ' ');
    bool is_dropped = (character && character < ' ') || character == 0x7f || character == 0x8f ||
                      character == 0x9f;
    return is_dropped ? 0 : one(mapped, character);
}

static void strip_spaces(const cm_text_step *step, const cm_rewriting *job) {
    const cm_piece *piece = job->piece;
    size_t start = 0, end = piece->length;
    for (size_t at = start;
         step->left && at < end && cm_is_space(cm_next_character(piece->chars, &at));)
        start = at;
    for (size_t at = end;
         step->right && at > start && cm_is_space(cm_previous_character(piece->chars, &at));)
        end = at;
    cm_put_part(job->out, piece, start, end);
}

/* ---- Reading ---- */

static void add(cm_tokenizer *tokenizer, cm_text_step step) {
    cm_add_text_step(&tokenizer->normalizer, step);
}

static void read_bert(cm_tokenizer *tokenizer, const json_t *settings) {
    bool lowers = cm_flag_setting(settings, "lowercase", true);
    if (cm_flag_setting(settings, "clean_text", true))
        add(tokenizer, (cm_text_step){cm_map_characters, .map = clean});
    if (cm_flag_setting(settings, "handle_chinese_chars", true))
        add(tokenizer,
            (cm_text_step){cm_map_characters, .keeps_ascii = true, .map = set_ideograph_apart});
    if (cm_flag_setting(settings, "strip_accents", lowers)) {
        add(tokenizer, cm_normal_form_step(false, false));
        add(tokenizer,
            (cm_text_step){cm_map_characters, .keeps_ascii = true, .map = drop_nonspacing_mark});
    }
    if (lowers) add(tokenizer, (cm_text_step){cm_map_characters, .map = lower});
}

/* The components that have no settings but their type. */
static void read_simple(cm_tokenizer *tokenizer, const json_t *settings) {
    const char *const *types =
        CM_NAMES("NFD", "NFC", "NFKD", "NFKC", "Lowercase", "StripAccents", "Nmt", "ByteLevel");
    const cm_text_step steps[] = {
        cm_normal_form_step(false, false),
        cm_normal_form_step(false, true),
        cm_normal_form_step(true, false),
        cm_normal_form_step(true, true),
        {cm_map_characters, .map = lower},
        {cm_map_characters, .keeps_ascii = true, .map = drop_mark},
        {cm_map_characters, .map = clean_for_translation},
        cm_byte_level_step(),
    };
    add(tokenizer, steps[cm_choice_setting(settings, "type", types, NULL)]);
}

static void read_strip(cm_tokenizer *tokenizer, const json_t *settings) {
    add(tokenizer,
        (cm_text_step){strip_spaces, .left = cm_flag_setting(settings, "strip_left", true),
                       .right = cm_flag_setting(settings, "strip_right", true)});
}

static void read_replace(cm_tokenizer *tokenizer, const json_t *settings) {
    add(tokenizer, cm_replace_step(settings));
}

static void read_prepend(cm_tokenizer *tokenizer, const json_t *settings) {
    add(tokenizer,
        (cm_text_step){cm_prepend_content, .content = cm_text_setting(settings, "prepend", NULL)});
}

static void read_precompiled(cm_tokenizer *tokenizer, const json_t *settings) {
    add(tokenizer, cm_precompiled_step(settings));
}

static const cm_component components[] = {
    {"BertNormalizer", read_bert},
    {"ByteLevel", read_simple},
    {"Lowercase", read_simple},
    {"NFC", read_simple},
    {"NFD", read_simple},
    {"NFKC", read_simple},
    {"NFKD", read_simple},
    {"Nmt", read_simple},
    {"Precompiled", read_precompiled},
    {"Prepend", read_prepend},
    {"Replace", read_replace},
    {"Strip", read_strip},
    {"StripAccents", read_simple},
    {0},
};

const cm_component_family cm_normalizers = {"normalizer", "normalizers", components};
