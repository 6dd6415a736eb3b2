/* The calls that encode. test_components.py compares what they find with another library. */
#include "base/folder.h"
#include "base/threads.h"
#include "text/tiny_tokenizers.h"

#include <stdlib.h>
#include <string.h>

static const struct example {
    int kind;
    const char *text, *tokens, *offsets;
} examples[] = {
    {WORDPIECE, " CAFÉs! x", "[CLS] cafe ##s ! [UNK] [SEP]", "0-0 1-6 6-7 7-8 9-10 0-0"},
    {WORDPIECE, "a[SEP]a <NEW>", "[CLS] a [SEP] a <new> [SEP]", "0-0 0-1 1-6 6-7 8-13 0-0"},
    {WORDPIECE, "", "[CLS] [SEP]", "0-0 0-0"},
    {BYTE_LEVEL, "aaa a😀", "aa a Ġa ðŁ ĺ Ģ", "0-2 2-3 4-5 5-9 5-9 5-9"},
    {BYTE_LEVEL, "", "", ""},
    {BYTE_FALLBACK, "a😀<s> a", "<s> ▁a <0xF0> <0x9F> <0x98> <0x80> <s> ▁a",
     "0-0 0-1 1-5 1-5 1-5 1-5 5-9 9-10"},
    {UNIGRAM, "\1a xé😀", "▁a a ▁ <unk> 😀", "0-1 1-2 2-3 3-6 6-10"},
};

TEST_EACH(tokens_and_their_offsets_in_bytes, COUNT(examples)) {
    cm_tokenizer *tokenizer = tiny_tokenizer(examples[_i].kind);
    const cm_encoding *encoding = cm_encode(tokenizer, examples[_i].text);
    ck_assert_str_eq(tokens_of(tokenizer, encoding), examples[_i].tokens);
    ck_assert_str_eq(offsets_of(encoding), examples[_i].offsets);
}

TEST(the_vocabulary_has_the_added_tokens_and_may_have_gaps) {
    cm_tokenizer *tokenizer = tiny_tokenizer(WORDPIECE);
    const char *const *tokens = cm_vocabulary(tokenizer);
    ck_assert_int_eq(cm_vocabulary_size(tokenizer), 12);
    ck_assert_str_eq(tokens[6], "cafe");
    ck_assert_str_eq(tokens[9], "");
    ck_assert_str_eq(tokens[11], "<new>");
    ck_assert_ptr_null(tokens[12]);
    ck_assert_int_eq(cm_token_id(tokenizer, "<new>"), 11);
    ck_assert_int_eq(cm_token_id(tokenizer, "caf"), -1);
    for (const int64_t *id = (int64_t[]){-1, 9, 12, INT64_MAX, 0}; *id; id++)
        ck_assert_ptr_null(cm_token_text(tokenizer, *id));
}

TEST(a_text_with_a_length_may_hold_nul) {
    cm_tokenizer *tokenizer = tiny_tokenizer(BYTE_LEVEL);
    const cm_encoding *encoding = cm_encode(tokenizer, "a\0aa", .lengths = &(size_t){3});
    ck_assert_str_eq(tokens_of(tokenizer, encoding), "a Ā a");
    size_t length;
    ck_assert_mem_eq(cm_decode(tokenizer, encoding->ids, encoding->count, .length = &length),
                     "a\0a", 4);
    ck_assert_uint_eq(length, 3);
}

TEST(a_batch_is_padded_to_its_longest_and_not_as_the_file_says) {
    cm_tokenizer *tokenizer = tiny_tokenizer(WORDPIECE);
    const cm_encoded_batch *batch =
        cm_encode_batch(tokenizer, CM_NAMES("a", "cafe"), CM_NAMES(NULL, "!"));
    cm_shape shape = CM_SHAPE(2, 5);
    assert_equal(batch->ids, cm_reshape(INTEGERS(2, 4, 3, 1, 1, 2, 6, 3, 8, 3), shape));
    assert_equal(batch->attention_mask, cm_reshape(INTEGERS(1, 1, 1, 0, 0, 1, 1, 1, 1, 1), shape));
    assert_equal(batch->type_ids, cm_reshape(INTEGERS(0, 0, 0, 0, 0, 0, 0, 0, 1, 1), shape));
    ck_assert_mem_eq(batch->encodings[1]->sources, ((int8_t[]){-1, 0, -1, 1, -1}), 5);
    ck_assert_ptr_null(batch->encodings[2]);

    batch = cm_encode_batch(tokenizer, CM_NAMES("a!", "a a a"), NULL, .lengths = (size_t[]){1, 5},
                            .no_special_tokens = true, .pad_multiple = 2, .pad_left = true,
                            .pad_token = "!");
    ck_assert_str_eq(tokens_of(tokenizer, batch->encodings[0]), "! ! ! a");
    ck_assert_str_eq(tokens_of(tokenizer, batch->encodings[1]), "! a a a");
    assert_type(cm_encode_batch(tokenizer, CM_NAMES(""), NULL, .no_special_tokens = true)->ids,
                "I64 [1, 0]");
}

TEST(a_batch_may_be_empty) {
    const cm_encoded_batch *batch =
        cm_encode_batch(tiny_tokenizer(WORDPIECE), CM_NAMES(NULL), NULL);
    assert_type(batch->ids, "I64 [0, 0]");
    ck_assert_ptr_null(*batch->encodings);
}

TEST(a_long_text_is_cut_only_when_that_is_asked_for) {
    cm_tokenizer *tokenizer = tiny_tokenizer(WORDPIECE);
    assert_fails(cm_encode(tokenizer, "a cafe !", .max_length = 4), CM_ERROR_RANGE,
                 "the text has 5 tokens, and the limit is 4");
    assert_fails(cm_encode_batch(tokenizer, CM_NAMES("a", "a a a"), NULL, .max_length = 4),
                 CM_ERROR_RANGE, "texts[1]: the text has 5");
    const cm_encoding *encoding =
        cm_encode(tokenizer, "a cafe !", .max_length = 4, .truncate = CM_TRUNCATE_LONGEST);
    ck_assert_str_eq(tokens_of(tokenizer, encoding), "[CLS] a cafe [SEP]");
    ck_assert_int_eq(encoding->truncated, 1);
    assert_fails(cm_encode(tokenizer, "a", .max_length = 1, .truncate = CM_TRUNCATE_LONGEST),
                 CM_ERROR_RANGE, "no room for the 2 special tokens");
}

static const char *const not_utf8[] = {"\x80",         "\xc0\x80",     "\xe0\x9f\xbf",
                                       "\xed\xa0\x80", "\xf0\x9f\x98", "\xf4\x90\x80\x80",
                                       "\xff",         "\xe9 "};

TEST_EACH(invalid_utf8_is_refused, COUNT(not_utf8)) {
    cm_tokenizer *tokenizer = tiny_tokenizer(WORDPIECE);
    const char *text = cm_format("é%s", not_utf8[_i]);
    assert_fails(cm_encode(tokenizer, text), CM_ERROR_FORMAT,
                 "the text is not valid UTF-8: byte 3");
    assert_fails(cm_encode_pair(tokenizer, "a", text), CM_ERROR_FORMAT, "the second text is not");
}

TEST(wrong_calls_are_refused) {
    cm_tokenizer *tokenizer = tiny_tokenizer(BYTE_FALLBACK);
    assert_fails(cm_encode(tokenizer, NULL), CM_ERROR_ARGUMENT, "the text is NULL");
    assert_fails(cm_encode(NULL, "a"), CM_ERROR_ARGUMENT, "tokenizer");
    assert_fails(cm_encode(tokenizer, "a", .pad_to = -1), CM_ERROR_ARGUMENT, "negative");
    assert_fails(cm_encode(tokenizer, "a", .pad_multiple = INT64_MAX), CM_ERROR_ARGUMENT, "2^30");
    assert_fails(cm_encode(tokenizer, "a", .truncate = CM_TRUNCATE_FIRST), CM_ERROR_ARGUMENT,
                 "needs a max_length");
    assert_fails(cm_encode(tokenizer, "a", .pad_token = "?"), CM_ERROR_ARGUMENT,
                 "lacks the pad_token '?'");
    assert_fails(cm_encode_batch(tokenizer, NULL, NULL), CM_ERROR_ARGUMENT, "texts is NULL");
    assert_fails(cm_decode(tokenizer, (int64_t[]){-100}, 1), CM_ERROR_RANGE, "is -100");
    assert_fails(cm_decode(tokenizer, NULL, 1), CM_ERROR_ARGUMENT, "NULL");
    assert_fails(cm_encode(load_json("{`model`: {`vocab`: {}}}"), "what"), CM_ERROR_RANGE,
                 "no token for 'what'");
}

TEST(a_failed_load_is_passed_along) {
    cm_scope scope = cm_scope_begin();
    cm_tokenizer *tokenizer = cm_tokenizer_open(".");
    ck_assert_ptr_null(cm_encode(tokenizer, "a"));
    ck_assert_ptr_null(cm_decode(tokenizer, NULL, 0));
    ck_assert_ptr_null(cm_text_stream_flush(cm_text_stream_new(tokenizer)));
    ck_assert_ptr_null(cm_vocabulary(tokenizer));
    ck_assert_int_eq(cm_vocabulary_size(tokenizer), 0);
    ck_assert_int_eq(cm_token_id(tokenizer, "a"), -1);
    check_failure(cm_scope_end(scope), CM_ERROR_FILE, "'./' has no tokenizer.json", __FILE__,
                  __LINE__);
}

/* Returns the tokenizer if every text came back. */
static void *round_trips(void *tokenizer) {
    for (int i = 0; i < 300; i++) {
        cm_scope scope = cm_scope_begin();
        const char *text = cm_format("%.*s a😀", i % 9, "aaaaaaaaa");
        const cm_encoding *encoding = cm_encode(tokenizer, text);
        bool is_same =
            encoding && !strcmp(cm_decode(tokenizer, encoding->ids, encoding->count), text);
        if (cm_scope_end(scope) || !is_same) return NULL;
    }
    return tokenizer;
}

TEST(threads_share_a_tokenizer) {
    cm_tokenizer *tokenizer = tiny_tokenizer(BYTE_LEVEL);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        ck_assert(!pthread_create(&threads[i], NULL, round_trips, tokenizer));
    for (size_t i = 0; i < COUNT(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        ck_assert_ptr_eq(result, tokenizer);
    }
}

/* ---- Work that grew as the square of these would take days. ---- */

static char *repeated(const char *start, const char *unit, size_t count) {
    char *text = cm_temporary(strlen(start) + count * strlen(unit) + 1, 1),
         *end = stpcpy(text, start);
    while (count--) end = stpcpy(end, unit);
    return text;
}

TEST_EACH(a_word_of_ten_megabytes, TINY_COUNT) {
    /* A tenth of it shows the sanitizers as much. */
    const char *sanitizers = getenv("SANITIZE");
    size_t eights = sanitizers && strcmp(sanitizers, "none") != 0 ? 125000 : 1250000;
    static const int64_t others[] = {
        [WORDPIECE] = 3, [BYTE_LEVEL] = 1, [BYTE_FALLBACK] = 3, [UNIGRAM] = 1};
    cm_tokenizer *tokenizer = tiny_tokenizer(_i);
    const char *word = repeated("a", "aaaaaaaa", eights);
    const cm_encoding *encoding = cm_encode(tokenizer, word);
    ck_assert_int_eq(encoding->count, (int64_t)eights + others[_i]);
    ck_assert(!strcmp(cm_decode(tokenizer, encoding->ids, encoding->count), word));
}

TEST(long_runs_of_marks_and_of_spaces) {
    enum { LENGTH = 500000 };
    cm_tokenizer *tokenizer = tiny_tokenizer(WORDPIECE);
    ck_assert_str_eq(
        tokens_of(tokenizer, cm_encode(tokenizer, repeated("a", "\u0301\u0323", LENGTH))),
        "[CLS] a [SEP]");
    ck_assert_int_eq(cm_encode(tiny_tokenizer(BYTE_LEVEL), repeated("", " ", LENGTH))->count,
                     LENGTH);
    tokenizer = load_json("{`added_tokens`: [{`content`: ` `, `lstrip`: true, `rstrip`: true}], "
                          "`model`: {`vocab`: {}}}");
    ck_assert_int_eq(cm_encode(tokenizer, repeated("", " ", LENGTH))->count, 1);
}
