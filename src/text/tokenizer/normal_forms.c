/* NFD, NFKD, NFC and NFKC, from utf8proc's tables. Its own functions lose each character's origin,
 * and take quadratic time over a long run of marks. */
#include "text/tokenizer/steps.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { LONGEST_DECOMPOSITION = 18, FIRST_DECOMPOSED = 0xa0, FIRST_MARK = 0x300, CLASS_COUNT = 256 };

struct unit {
    int32_t character;
    int32_t change; /* for cm_put_aligned */
    uint8_t class;  /* the canonical combining class, which is 0 for a starter */
};

/* The latest starter, unless the text began without one, and the marks after it. */
struct former {
    bool composes;
    cm_aligner aligner;
    CM_VECTOR(struct unit) run;
};

static bool sort_run(struct former *former) {
    size_t count = former->run.count, ordered = 1;
    while (ordered < count &&
           former->run.items[ordered - 1].class <= former->run.items[ordered].class)
        ordered++;
    if (ordered >= count) return true;
    if (!cm_make_room(&former->run, 2 * count)) return false;
    struct unit *units = former->run.items, *spare = units + count;
    size_t starts[CLASS_COUNT + 1] = {0};
    for (size_t i = 0; i < count; i++) starts[units[i].class + 1]++;
    for (size_t class = 1; class < CLASS_COUNT; class ++) starts[class] += starts[class - 1];
    for (size_t i = 0; i < count; i++) spare[starts[units[i].class]++] = units[i];
    memcpy(units, spare, count * sizeof *units);
    return true;
}

/* Merges `next` into `starter`, if one character stands for both. */
static bool compose(struct unit *starter, struct unit next) {
    utf8proc_int32_t pair[] = {starter->character, next.character};
    if (starter->class || next.character < FIRST_MARK ||
        utf8proc_normalize_utf32(pair, 2, UTF8PROC_COMPOSE | UTF8PROC_STABLE) != 1 ||
        *pair == starter->character || cm_is_after_unicode_9(*pair))
        return false;
    starter->character = *pair;
    starter->change += next.change - 1;
    return true;
}

static void compose_run(struct former *former) {
    struct unit *units = former->run.items;
    size_t kept = 1;
    for (size_t i = 1; i < former->run.count; i++) {
        bool is_blocked = units[kept - 1].class == units[i].class;
        if (is_blocked || !compose(units, units[i])) units[kept++] = units[i];
    }
    former->run.count = kept;
}

/* Writes the run out, unless the starter that follows it joins it. `next` is NULL at the end. */
static bool end_run(struct former *former, const struct unit *next) {
    if (!sort_run(former)) return false;
    if (former->composes && former->run.count) compose_run(former);
    if (former->composes && next && former->run.count == 1 && compose(former->run.items, *next))
        return true;
    for (size_t i = 0; i < former->run.count; i++)
        cm_put_aligned(&former->aligner, former->run.items[i].character,
                       former->run.items[i].change);
    former->run.count = 0;
    return !next || cm_push(&former->run, *next);
}

static bool add_character(struct former *former, int32_t character, utf8proc_option_t options) {
    utf8proc_int32_t parts[LONGEST_DECOMPOSITION] = {character};
    bool is_plain = character < FIRST_DECOMPOSED || cm_is_after_unicode_9(character);
    int boundary = 0;
    utf8proc_ssize_t count =
        is_plain
            ? 1
            : utf8proc_decompose_char(character, parts, LONGEST_DECOMPOSITION, options, &boundary);
    for (utf8proc_ssize_t i = 0; i < CM_MIN(count, LONGEST_DECOMPOSITION); i++) {
        struct unit unit = {parts[i], i > 0,
                            is_plain ? 0
                                     : (uint8_t)utf8proc_get_property(parts[i])->combining_class};
        if (!(unit.class ? cm_push(&former->run, unit) : end_run(former, &unit))) return false;
    }
    return true;
}

static void put_in_form(const cm_text_step *step, const cm_rewriting *job) {
    struct former former = {step->flag, {job}};
    bool has_memory = true;
    for (size_t at = 0; has_memory && at < job->piece->length;)
        has_memory = add_character(&former, cm_next_character(job->piece->chars, &at),
                                   (utf8proc_option_t)step->count);
    if (!has_memory || !end_run(&former, NULL)) job->out->status = CM_ERROR_MEMORY;
    free(former.run.items);
}

cm_text_step cm_normal_form_step(bool is_compatible, bool composes) {
    return (cm_text_step){put_in_form, .keeps_ascii = true, .flag = composes,
                          .count = UTF8PROC_DECOMPOSE | (is_compatible ? UTF8PROC_COMPAT : 0)};
}
