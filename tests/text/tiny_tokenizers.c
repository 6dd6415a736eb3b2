#include "text/tiny_tokenizers.h"

#include "base/folder.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* clang-format off */
const char *const tiny_json[TINY_COUNT] = {
    [WORDPIECE] =
        "{`added_tokens`: [{`content`: `[PAD]`, `special`: true}, {`content`: `[CLS]`, `special`: true},"
        "   {`content`: `[SEP]`, `special`: true}, {`content`: `<new>`, `single_word`: true}],"
        " `truncation`: {`max_length`: 3}, `padding`: {`strategy`: {`Fixed`: 128}, `pad_id`: 1},"
        " `normalizer`: {`type`: `BertNormalizer`}, `pre_tokenizer`: {`type`: `BertPreTokenizer`},"
        " `post_processor`: {`type`: `BertProcessing`, `cls`: [`[CLS]`, 2], `sep`: [`[SEP]`, 3]},"
        " `decoder`: {`type`: `WordPiece`},"
        " `model`: {`type`: `WordPiece`, `max_input_chars_per_word`: 1e9, `vocab`: {`[UNK]`: 0, `[PAD]`: 1,"
        "   `[CLS]`: 2, `[SEP]`: 3, `a`: 4, `##a`: 5, `cafe`: 6, `##s`: 7, `!`: 8, `##aaaaaaaa`: 10}}}",
    [BYTE_LEVEL] =
        "{`pre_tokenizer`: {`type`: `Sequence`, `pretokenizers`: ["
        "   {`type`: `Split`, `pattern`: {`Regex`: ` ?\\\\p{L}+|\\\\s*[\\\\r\\\\n]+|\\\\s+(?!\\\\S)`}, `behavior`: `Isolated`},"
        "   {`type`: `ByteLevel`, `add_prefix_space`: false}]},"
        " `normalizer`: {`type`: `NFC`}, `post_processor`: {`type`: `ByteLevel`}, `decoder`: {`type`: `ByteLevel`},"
        " `model`: {`type`: `BPE`, `merges`: [[`a`, `a`], `aa aa`, `aaaa aaaa`, `Ġ a`, `ð Ł`],"
        "   `vocab`: {`a`: 0, `aa`: 1, `aaaa`: 2, `aaaaaaaa`: 3, `Ġ`: 4, `\\u0120a`: 5, `ð`: 6, `Ł`: 7, `ĺ`: 8,"
        "     `Ģ`: 9, `ðŁ`: 10, `Ā`: 11}}}",
    [BYTE_FALLBACK] =
        "{`added_tokens`: [{`content`: `<s>`, `special`: true, `rstrip`: true}],"
        " `normalizer`: {`type`: `Sequence`, `normalizers`: [{`type`: `Prepend`, `prepend`: `▁`},"
        "   {`type`: `Replace`, `pattern`: {`String`: ` `}, `content`: `▁`}]},"
        " `post_processor`: {`type`: `TemplateProcessing`, `special_tokens`: {`<s>`: {`ids`: [0]}}, `pair`: [],"
        "   `single`: [{`SpecialToken`: {`id`: `<s>`}}, {`Sequence`: {`id`: `A`}}]},"
        " `decoder`: {`type`: `Sequence`, `decoders`: [{`type`: `Replace`, `pattern`: {`String`: `▁`}, `content`: ` `},"
        "   {`type`: `ByteFallback`}, {`type`: `Fuse`}, {`type`: `Strip`, `content`: ` `, `start`: 1}]},"
        " `model`: {`type`: `BPE`, `byte_fallback`: true, `merges`: [`a a`, `aa aa`, `aaaa aaaa`, `▁ a`],"
        "   `vocab`: {`<s>`: 0, `▁`: 1, `a`: 2, `aa`: 3, `aaaa`: 4, `aaaaaaaa`: 5, `▁a`: 6, `<0xF0>`: 7,"
        "     `<0x9F>`: 8, `<0x98>`: 9, `<0x80>`: 10, `<0x0A>`: 11}}}",
    /* The table, of three units, replaces U+0001 with "a". */
    [UNIGRAM] =
        "{`normalizer`: {`type`: `Precompiled`, `precompiled_charsmap`: `DAAAAAAAAAABDQAAAAAAgGEA`},"
        " `pre_tokenizer`: {`type`: `Metaspace`, `replacement`: `▁`}, `decoder`: {`type`: `Metaspace`, `replacement`: `▁`},"
        " `model`: {`type`: `Unigram`, `unk_id`: 0, `vocab`: [[`<unk>`, 0], [`▁`, -1], [`a`, -2.5], [`▁a`, -30e-1],"
        "   [`aaaaaaaa`, -4.0], [`\\ud83d\\ude00`, -0.5E+1], [`\\u0000`, -6.00000000000000000000001]]}}",
};
/* clang-format on */

cm_tokenizer *load_bytes(const char *json, size_t length) {
    FILE *file = fopen("tokenizer.json", "wb");
    if (!file) abort();
    for (size_t i = 0; i < length; i++) fputc(json[i] == '`' ? '"' : json[i], file);
    fclose(file);
    return cm_tokenizer_open("tokenizer.json");
}

cm_tokenizer *load_json(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *json;
    if (vasprintf(&json, format, arguments) < 0) abort();
    va_end(arguments);
    cm_tokenizer *tokenizer = load_bytes(json, strlen(json));
    free(json);
    return tokenizer;
}

const char *tokens_of(const cm_tokenizer *tokenizer, const cm_encoding *encoding) {
    const char *text = encoding ? "" : cm_last_error();
    for (int64_t i = 0; encoding && i < encoding->count; i++)
        text = cm_format("%s%s%s", text, i ? " " : "", cm_token_text(tokenizer, encoding->ids[i]));
    return text;
}

int64_t ids_of(const cm_tokenizer *tokenizer, const char *tokens, int64_t ids[]) {
    int64_t count = 0;
    for (char *rest = cm_format("%s", tokens); rest;)
        ids[count++] = cm_token_id(tokenizer, strsep(&rest, " "));
    return count;
}

const char *offsets_of(const cm_encoding *encoding) {
    const char *text = "";
    for (int64_t i = 0; i < encoding->count; i++)
        text = cm_format("%s%s%zu-%zu", text, i ? " " : "", encoding->offsets[i].start,
                         encoding->offsets[i].end);
    return text;
}
