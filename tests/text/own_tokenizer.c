/* A user's tokenizer, with a token for each byte. */
#include "base/folder.h"
#include "text/tiny_tokenizers.h"

#include <string.h>

enum { START = 256, END, PAD };

static cm_status encode_bytes(void *context, const char *text, size_t length,
                              cm_token_list *tokens) {
    (void)context;
    for (size_t i = 0; i < length; i++)
        CM_TRY(cm_token_list_add(tokens, (unsigned char)text[i], i, i + 1));
    return CM_OK;
}

static size_t decode_bytes(void *context, const int64_t ids[], int64_t count, char *bytes,
                           size_t capacity) {
    (void)context;
    size_t length = 0;
    for (int64_t i = 0; i < count; i++)
        for (int times = ids[i] == END ? 1000 : 1; times; times--, length++)
            if (length < capacity) bytes[length] = (char)(ids[i] == END ? '.' : ids[i]);
    return length;
}

static void count_release(void *context) {
    ++*(int *)context;
}

static const char *const *byte_names(void) {
    static const char *names[PAD + 2] = {[START] = "<s>", [END] = "</s>", [PAD] = "_"};
    for (int byte = 0; byte < START; byte++) names[byte] = cm_format("%02x", byte);
    return names;
}

TEST(a_user_s_tokenizer_gets_templates_batches_and_streams) {
    cm_tokenizer *tokenizer =
        cm_tokenizer_new(byte_names(), encode_bytes, .decode = decode_bytes,
                         .special_tokens = CM_NAMES("<s>", "</s>"), .single = "<s> $A",
                         .pair = "$A </s> $B:1 </s>:12", .pad_token = "_");
    const cm_encoding *encoding = cm_encode(tokenizer, "a</s>é", .pad_to = 6);
    ck_assert_str_eq(tokens_of(tokenizer, encoding), "<s> 61 </s> c3 a9 _");
    ck_assert_str_eq(offsets_of(encoding), "0-0 0-1 1-5 5-7 5-7 0-0");
    ck_assert_str_eq(cm_decode(tokenizer, encoding->ids, 5), "aé");
    ck_assert_uint_eq(
        strlen(cm_decode(tokenizer, encoding->ids + 1, 2, .keep_special_tokens = true)), 1001);
    assert_equal(cm_encode_batch(tokenizer, CM_NAMES("a"), CM_NAMES("b"))->type_ids,
                 cm_reshape(INTEGERS(0, 0, 1, 12), CM_SHAPE(1, 4)));

    cm_text_stream *stream = cm_text_stream_new(tokenizer);
    ck_assert_str_eq(cm_text_stream_add(stream, encoding->ids, 1), "");
    ck_assert_str_eq(cm_text_stream_add(stream, encoding->ids + 1, 3), "a");
    ck_assert_str_eq(cm_text_stream_add(stream, encoding->ids + 4, 1), "é");
}

TEST(without_a_decode_callback_the_tokens_are_joined) {
    cm_tokenizer *tokenizer = cm_tokenizer_new(byte_names(), encode_bytes);
    const cm_encoding *encoding = cm_encode_pair(tokenizer, "a", "b");
    ck_assert_str_eq(cm_decode(tokenizer, encoding->ids, encoding->count), "6162");
}

static cm_status misbehave(void *context, const char *text, size_t length, cm_token_list *tokens) {
    (void)context;
    if (!strcmp(text, "id")) cm_token_list_add(tokens, 2, 0, 1);
    if (!strcmp(text, "end")) cm_token_list_add(tokens, 0, 0, length + 1);
    if (!strcmp(text, "own")) cm_fail(CM_ERROR_FORMAT, "my own words");
    return !strcmp(text, "silent") ? CM_ERROR_UNSUPPORTED
                                   : cm_token_list_add(tokens, 0, length, length);
}

TEST(a_callback_s_failures_are_reported) {
    cm_tokenizer *tokenizer = cm_tokenizer_new(CM_NAMES("a", "b"), misbehave);
    ck_assert_str_eq(offsets_of(cm_encode(tokenizer, "fine")), "4-4");
    assert_fails(cm_encode(tokenizer, "id"), CM_ERROR_RANGE, "the id 2 is outside");
    assert_fails(cm_encode(tokenizer, "end"), CM_ERROR_RANGE, "bytes 0 to 4");
    assert_fails(cm_encode(tokenizer, "own"), CM_ERROR_FORMAT, "my own words");
    assert_fails(cm_encode(tokenizer, "silent"), CM_ERROR_UNSUPPORTED, "callback failed");
}

TEST(the_context_is_released_once_whether_or_not_the_tokenizer_is_made) {
    int releases = 0;
#define MAKE(...) cm_tokenizer_new(__VA_ARGS__, .context = &releases, .release = count_release)
    const char *const *names = CM_NAMES("a");
    assert_fails(MAKE(names, NULL), CM_ERROR_ARGUMENT, "NULL");
    assert_fails(MAKE(CM_NAMES("\xff"), misbehave), CM_ERROR_ARGUMENT, "vocabulary[0] is not");
    assert_fails(MAKE(names, misbehave, .single = "b $A"), CM_ERROR_ARGUMENT, "has 'b'");
    assert_fails(MAKE(names, misbehave, .pair = "a $A"), CM_ERROR_ARGUMENT, "$B once");
    assert_fails(MAKE(names, misbehave, .special_tokens = CM_NAMES("b")), CM_ERROR_ARGUMENT,
                 "special token 'b'");
    cm_scope scope = cm_scope_begin();
    MAKE(names, misbehave);
    ck_assert_int_eq(releases, 5);
    ck_assert(!cm_scope_end(scope));
    ck_assert_int_eq(releases, 6);
}
