/* Files that are saved oddly, damaged, or made to do harm. */
#include "base/folder.h"
#include "base/map.h"
#include "text/tiny_tokenizers.h"

#include <string.h>

#define MODEL "`model`: {`unk_token`: `a`, `vocab`: {`a`: 0}}"
#define WITH(part) "{" MODEL ", " part "}"
#define SPLIT(regex)                                                                               \
    WITH("`pre_tokenizer`: {`type`: `Split`, `behavior`: `Isolated`, `pattern`: {`Regex`: `" regex \
         "`}}")
#define TABLE(base_64) \
    WITH("`normalizer`: {`type`: `Precompiled`, `precompiled_charsmap`: `" base_64 "`}")

static const struct refusal {
    const char *json;
    cm_status status;
    const char *cause;
} refusals[] = {
    {"", CM_ERROR_FORMAT, "it is empty"},
    {"version https://git-lfs.github.com/spec/v1\n", CM_ERROR_FORMAT, "a Git LFS pointer"},
    {"\n<!DOCTYPE html><html>", CM_ERROR_FORMAT, "an HTML page"},
    {"\xff\xfe{", CM_ERROR_FORMAT, "UTF-16"},
    {"{`model_max_length`: 1000000000000000019884624838656}", CM_ERROR_FORMAT, "has no model"},
    {"{`model`: 7}", CM_ERROR_FORMAT, "has no model"},
    {"{`model`: {}}", CM_ERROR_FORMAT, "no 'vocab'"},
    {"{" MODEL "} {", CM_ERROR_FORMAT, "more follows"},
    {"{" MODEL ",\n\n}", CM_ERROR_FORMAT, "line 3"},
    {WITH(MODEL), CM_ERROR_FORMAT, "two models"},
    {WITH("`x`: [\n1 2]"), CM_ERROR_FORMAT, "line 2"},
    {"{`model`: {`vocab`: [], `vocab`: {}}}", CM_ERROR_FORMAT, "twice"},
    {"{`model`: {`vocab`: {`\xe9`: 0}}}", CM_ERROR_FORMAT, "not valid UTF-8"},
    {"{`model`: {`vocab`: {`\\ud800`: 0}}}", CM_ERROR_FORMAT, "an escape is wrong"},
    {"{`model`: {`vocab`: {`a`: -1}}}", CM_ERROR_FORMAT, "an id must be a whole number"},
    {"{`model`: {`vocab`: {`a`: 0.5}}}", CM_ERROR_FORMAT, "an id must be a whole number"},
    {"{`model`: {`vocab`: {`a`: 16000000}}}", CM_ERROR_UNSUPPORTED, "of only 1 tokens"},
    {"{`model`: {`vocab`: {`a`: 99999999999999999999999}}}", CM_ERROR_UNSUPPORTED, "limit of"},
    {"{`model`: {`vocab`: [[`a`, 1e999]]}}", CM_ERROR_FORMAT, "a finite number"},
    {"{`model`: {`vocab`: [[`a`, 1]], `unk_id`: 1}}", CM_ERROR_FORMAT, "'unk_id' is past"},
    {"{`model`: {`type`: `Unigram`, `vocab`: {`a`: 0}}}", CM_ERROR_FORMAT, "with its score"},
    {"{`model`: {`vocab`: {`a`: 0}, `merges`: [`a`]}}", CM_ERROR_FORMAT, "two tokens"},
    {"{`model`: {`vocab`: {`a`: 0}, `merges`: [`a a`]}}", CM_ERROR_FORMAT,
     "merge 1 needs the token 'aa'"},
    {"{`model`: {`vocab`: {}, `merges`: [], `dropout`: 0.1}}", CM_ERROR_UNSUPPORTED,
     "BPE: 'dropout'"},
    {"{`model`: {`type`: `Morse`, `vocab`: {}}}", CM_ERROR_UNSUPPORTED, "model 'Morse'"},
    {WITH("`normalizer`: {`type`: `Sequence`, `normalizers`: [{`type`: `Rot13`}]}"),
     CM_ERROR_UNSUPPORTED, "the normalizer 'Rot13' is not supported"},
    {WITH("`pre_tokenizer`: {`type`: `UnicodeScripts`}"), CM_ERROR_UNSUPPORTED, "'UnicodeScripts'"},
    {WITH("`post_processor`: {`type`: `Frame`}"), CM_ERROR_UNSUPPORTED, "post-processor 'Frame'"},
    {WITH("`decoder`: {`type`: `Oracle`}"), CM_ERROR_UNSUPPORTED, "decoder 'Oracle'"},
    {WITH("`decoder`: []"), CM_ERROR_FORMAT, "the decoder has no type"},
    {WITH("`decoder`: {`type`: `Strip`, `content`: `ab`}"), CM_ERROR_FORMAT, "one character"},
    {WITH("`normalizer`: {`type`: `Strip`, `strip_left`: 1}"), CM_ERROR_FORMAT,
     "the normalizer Strip: 'strip_left' must be true or false"},
    {WITH("`pre_tokenizer`: {`type`: `FixedLength`, `length`: 0}"), CM_ERROR_FORMAT, "1 or more"},
    {WITH("`pre_tokenizer`: {`type`: `Punctuation`, `behavior`: `Odd`}"), CM_ERROR_UNSUPPORTED,
     "behavior 'Odd'"},
    {WITH("`added_tokens`: [{`id`: 1}]"), CM_ERROR_FORMAT, "added_tokens[0]: 'content' is missing"},
    {WITH("`post_processor`: {`type`: `TemplateProcessing`, `single`: [], `pair`: []}"),
     CM_ERROR_FORMAT, "sequence A once"},
    {WITH("`post_processor`: {`type`: `TemplateProcessing`, `single`: [{`SpecialToken`: {`id`: "
          "`x`}}]}"),
     CM_ERROR_FORMAT, "lacks 'x'"},
    {SPLIT("(a"), CM_ERROR_FORMAT, "the pattern '(a' cannot be used"},
    {SPLIT("[a&&b]"), CM_ERROR_UNSUPPORTED, "'&&' at byte 3"},
    {SPLIT("a{1,3}+"), CM_ERROR_UNSUPPORTED, "'}+'"},
    {SPLIT("(a)\\\\1"), CM_ERROR_UNSUPPORTED, "back reference"},
    {TABLE("!"), CM_ERROR_FORMAT, "is damaged"},
    {TABLE("/P///w=="), CM_ERROR_FORMAT, "is damaged"},
};

TEST(a_refusal_names_the_file_and_the_cause) {
    for (size_t i = 0; i < COUNT(refusals); i++) {
        assert_fails(load_json("%s", refusals[i].json), refusals[i].status, refusals[i].cause);
        ck_assert_ptr_nonnull(strstr(cm_last_error(), "'tokenizer.json'"));
    }
    assert_fails(cm_tokenizer_open(NULL), CM_ERROR_ARGUMENT, "NULL");
    assert_fails(cm_tokenizer_open("absent"), CM_ERROR_FILE, "no folder or file 'absent'");
}

TEST(a_byte_order_mark_and_crlf_change_nothing) {
    cm_tokenizer *tokenizer = load_json(
        "\xef\xbb\xbf\r\n{\r\n\t`model` :\r\n{`vocab`:{\r\n`a`\t:\r\n1\r\n}}\r\n}\r\n\r\n");
    ck_assert_int_eq(cm_token_id(tokenizer, "a"), 1);
}

TEST_EACH(a_file_that_is_cut_off_anywhere_is_called_so, TINY_COUNT) {
    for (size_t length = 1; length < strlen(tiny_json[_i]); length++)
        assert_fails(load_bytes(tiny_json[_i], length), CM_ERROR_FORMAT, "is cut off");
}

/* The sanitizers judge this one too. */
TEST_EACH(a_file_with_any_byte_changed_is_refused_or_works, TINY_COUNT) {
    static const char bytes[] = "019-.aA/`\\ {[,\xc4";
    size_t length = strlen(tiny_json[_i]), working = 0;
    for (size_t at = 0; at < length; at++) {
        cm_scope scope = cm_scope_begin();
        char *json = cm_format("%s", tiny_json[_i]);
        json[at] = bytes[cm_hash(1, at) % sizeof bytes];
        cm_tokenizer *tokenizer = load_bytes(json, length);
        const cm_encoding *encoding = cm_encode(tokenizer, "aaa\1 <s> [SEP]é\u0323😀");
        bool works = encoding && cm_decode(tokenizer, encoding->ids, encoding->count);
        ck_assert_int_eq(works, !cm_scope_end(scope));
        working += works;
    }
    ck_assert_uint_gt(working, 0);
}

static const char *listed(const char *item, const char *joint, int count) {
    char *text = cm_temporary((size_t)count, strlen(item) + strlen(joint) + 1), *end = text;
    for (int i = 0; i < count; i++) end = stpcpy(stpcpy(end, i ? joint : ""), item);
    return text;
}

static cm_tokenizer *with_sequence(const char *part, const char *members, const char *item,
                                   int count) {
    return load_json(WITH("`%s`: {`type`: `Sequence`, `%s`: [%s]}"), part, members,
                     listed(item, ",", count));
}

TEST(sizes_have_limits) {
    assert_fails(load_json("{`model`: {`vocab`: {`%s`: 0}}}", listed("a", "", 4097)),
                 CM_ERROR_UNSUPPORTED, "4097 bytes");
    assert_fails(load_json(WITH("`x`: %s "), listed("[", "", 100000)), CM_ERROR_FORMAT,
                 "too deeply");
    assert_fails(with_sequence("decoder", "decoders", "{`type`: `Fuse`}", 257),
                 CM_ERROR_UNSUPPORTED, "256 steps");
}

TEST(rules_that_double_the_text_again_and_again_are_stopped) {
    const char *doubling = "{`type`: `Replace`, `pattern`: {`String`: `a`}, `content`: `aa`}";
    assert_fails(cm_encode(with_sequence("normalizer", "normalizers", doubling, 64), "a"),
                 CM_ERROR_RANGE, "times as long");
    assert_fails(cm_decode(with_sequence("decoder", "decoders", doubling, 64), &(int64_t){0}, 1),
                 CM_ERROR_RANGE, "times as long");
    assert_fails(
        cm_encode(with_sequence("pre_tokenizer", "pretokenizers", "{`type`: `ByteLevel`}", 64),
                  "é"),
        CM_ERROR_RANGE, "times as long");
}

TEST(a_pattern_may_backtrack_only_in_proportion_to_the_text) {
    const char *text = cm_format("%s!", listed("a", "", 100000));
    assert_fails(cm_encode(load_json(SPLIT("(a|aa)+$")), text + 99900), CM_ERROR_RANGE,
                 "backtracks too much");
    assert_fails(cm_encode(load_json(SPLIT("a(?=a*!)")), text), CM_ERROR_RANGE,
                 "backtracks too much");
    /* This one needs more than the stack that compiled patterns have. */
    ck_assert_str_eq(offsets_of(cm_encode(load_json(SPLIT("(?:aa|b)+")), text)),
                     "0-100000 100000-100001");
}
