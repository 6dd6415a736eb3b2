#include "base/folder.h"
#include "text/tiny_tokenizers.h"

#include <string.h>

/* The piece for each token and then for the flush, with bars between. */
static const struct example {
    int kind;
    const char *tokens, *pieces;
} examples[] = {
    {BYTE_LEVEL, "a ðŁ ĺ Ģ Ġa", "a|||😀| a|"},
    {BYTE_LEVEL, "Ġa Ġ Ġa", " a| | a|"},
    {BYTE_LEVEL, "a ð Ł", "a|||\ufffd"},
    {BYTE_LEVEL, "ðŁ a Ģ Ģ Ģ Ģ a", "|\ufffda||||\ufffd|\ufffd\ufffd\ufffda|"},
    {BYTE_FALLBACK, "<s> ▁a ▁a ▁ ▁a", "|a| a| | a|"},
    {BYTE_FALLBACK, "▁ ▁a", "| a|"},
    {BYTE_FALLBACK, "<0x0A> <0xF0> <0x9F> <s> <0x98> <0x80> <0x0A>", "\n|||||😀|\n|"},
    {BYTE_FALLBACK, "<0x0A> <0xF0> <0x9F>", "\n|||\ufffd\ufffd"},
    {WORDPIECE, "[CLS] cafe ##s ! a [SEP]", "|cafe|s|!| a||"},
    {UNIGRAM, "▁a a ▁a 😀", "a|a| a|😀|"},
};

TEST_EACH(each_piece_comes_as_soon_as_it_is_whole, COUNT(examples)) {
    cm_tokenizer *tokenizer = tiny_tokenizer(examples[_i].kind);
    cm_text_stream *stream = cm_text_stream_new(tokenizer);
    int64_t ids[16], count = ids_of(tokenizer, examples[_i].tokens, ids);
    const char *pieces = "";
    for (int64_t i = 0; i < count; i++)
        pieces = cm_format("%s%s|", pieces, cm_text_stream_add(stream, &ids[i], 1));
    ck_assert_str_eq(cm_format("%s%s", pieces, cm_text_stream_flush(stream)), examples[_i].pieces);
}

TEST_EACH(the_pieces_of_any_ids_join_to_the_whole, 2 * TINY_COUNT) {
    enum { LENGTH = 3000 };
    cm_tokenizer *tokenizer = tiny_tokenizer(_i / 2);
    const int64_t *ids =
        cm_data(cm_randint(0, cm_vocabulary_size(tokenizer) + 1, CM_SHAPE(LENGTH)));
    size_t length, whole_length, done = 0;
    const char *whole =
        cm_decode(tokenizer, ids, LENGTH, .keep_special_tokens = _i % 2, .length = &whole_length);
    cm_text_stream *stream =
        cm_text_stream_new(tokenizer, .keep_special_tokens = _i % 2, .length = &length);
    bool is_same = true;
    for (int64_t at = 0, step; at <= LENGTH && is_same; at += step, done += length) {
        step = at < LENGTH / 2 ? 1 + ids[at] % 3 : 1;
        const char *piece =
            at < LENGTH ? cm_text_stream_add(stream, ids + at, step) : cm_text_stream_flush(stream);
        is_same =
            done + length <= whole_length && !memcmp(piece, whole + done, length) && !piece[length];
    }
    ck_assert(is_same);
    ck_assert_uint_eq(done, whole_length);
}

TEST(a_stream_continues_a_prompt_and_outlives_its_tokenizer_s_scope) {
    cm_scope scope = cm_scope_begin();
    cm_tokenizer *tokenizer = tiny_tokenizer(BYTE_FALLBACK);
    int64_t ids[4], count = ids_of(tokenizer, "<s> ▁a <0xF0> ▁a", ids);
    cm_text_stream *stream = cm_scope_return(scope, cm_text_stream_new(tokenizer));
    cm_text_stream_add(stream, ids, count - 1);
    cm_text_stream_flush(stream);
    assert_fails(cm_text_stream_add(stream, (int64_t[]){2, -1}, 2), CM_ERROR_RANGE, "at 1 is -1");
    ck_assert_str_eq(cm_text_stream_add(stream, &ids[count - 1], 1), " a");
}
