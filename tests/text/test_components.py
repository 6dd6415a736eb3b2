"""Every component of a tokenizer.json, against the `tokenizers` library."""

import itertools
import json
import os
import random
import unittest
from pathlib import Path

import binding
import corpus
import tap
import tokenizers
import vocabularies as made

# Below this, every release of utf8proc and PCRE2 that the project supports knows the same letters.
OLD_CHARACTERS = 0x860
LINES = corpus.varied_lines(150, [*made.SPECIAL, "<mask>", "Fox", "the"], OLD_CHARACTERS)
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def part(kind, **settings):
    return {"type": kind, **settings}


def sequence(key, *members):
    return part("Sequence", **{key: members})


def added(content, **flags):
    names = ["single_word", "lstrip", "rstrip", "normalized", "special"]
    return {"id": 0, "content": content} | dict.fromkeys(names, False) | flags


def replace(content, **pattern):
    return part("Replace", pattern=pattern, content=content)


def split(behavior="Isolated", invert=False, **pattern):
    return part("Split", pattern=pattern, behavior=behavior, invert=invert)


def byte_level(**settings):
    return part("ByteLevel", **{"add_prefix_space": False, "trim_offsets": True} | settings)


def metaspace(scheme="always", split=True):
    return part("Metaspace", replacement="▁", prepend_scheme=scheme, split=split)


def bert_normalizer(**settings):
    defaults = dict.fromkeys(["clean_text", "handle_chinese_chars", "lowercase"], True)
    return part("BertNormalizer", **defaults | {"strip_accents": None} | settings)


def template(single, pair):
    def item(word):
        name, _, type_id = word.partition(":")
        kind = "Sequence" if name in "AB" else "SpecialToken"
        return {kind: {"id": name, "type_id": int(type_id or 0)}}

    meanings = {"start": [1], "end": [2], "both": [2, 1]}
    return part(
        "TemplateProcessing",
        single=list(map(item, single.split())),
        pair=list(map(item, pair.split())),
        special_tokens={
            k: {"id": k, "ids": v, "tokens": [k] * len(v)} for k, v in meanings.items()
        },
    )


def load(model, escapes=False, **parts):
    """Ours and theirs."""
    whole = {"added_tokens": [added(token, special=True) for token in made.SPECIAL], **parts}
    text = json.dumps(whole | {"model": model}, ensure_ascii=escapes)
    Path("tokenizer.json").write_text(text, encoding="utf-8")
    return binding.Tokenizer(os.environ["LIBRARY"], "."), tokenizers.Tokenizer.from_str(text)


AROUND = {"cls": ["<s>", 1], "sep": ["</s>", 2]}
BERT = {
    "model": made.wordpiece(),
    "normalizer": bert_normalizer(),
    "pre_tokenizer": part("BertPreTokenizer"),
    "post_processor": part("BertProcessing", **AROUND),
    "decoder": part("WordPiece", prefix="##", cleanup=True),
}
GPT_2 = {"model": made.byte_level_bpe(), "pre_tokenizer": byte_level(), "decoder": byte_level()}
LLAMA = {
    "model": made.fallback_bpe(),
    "normalizer": sequence("normalizers", part("Prepend", prepend="▁"), replace("▁", String=" ")),
    "post_processor": template("start A", "start A start:1 B:1"),
    "decoder": sequence(
        "decoders",
        replace(" ", String="▁"),
        part("ByteFallback"),
        part("Fuse"),
        part("Strip", content=" ", start=1, stop=0),
    ),
}
REPLACEMENTS = {"\t": " ", "\x01": "", "\x7f": "", "\xa0": " ", "…": "...", "ﬁ": "fi", "ﷺ": "a b c"}
REPLACEMENTS |= {"e\u0301": "é", "a\u0300": "à", "\r": " ", "½": "1/2", "\u200b": " ", "\ufeff": ""}
T5 = {
    "model": made.unigram(),
    "normalizer": part("Precompiled", precompiled_charsmap=made.charsmap(REPLACEMENTS)),
    "pre_tokenizer": sequence("pretokenizers", part("WhitespaceSplit"), metaspace()),
    "post_processor": template("A end", "B:2 both A:1 end:3"),
    "decoder": metaspace(),
}
# Each piece is one token, whose offsets show where it lies.
REVEALING = {"model": made.word_level()}


class Components(unittest.TestCase):
    def check(self, base, lines=LINES, **changes):
        with self.subTest(**{k: str(v)[:200] for k, v in changes.items()}):
            self.assertGreater(binding.compare(*load(**base | changes), lines), 0)

    def test_wordpiece(self):
        self.check(BERT, escapes=True)
        self.check(BERT, model=made.wordpiece(max_input_chars_per_word=6))
        self.check(BERT, model=made.wordpiece(continuing_subword_prefix=""), decoder=None)
        self.check(BERT, model=made.word_level())

    def test_byte_level_bpe(self):
        self.check(GPT_2, escapes=True)
        self.check(GPT_2, pre_tokenizer=byte_level(add_prefix_space=True))
        self.check(GPT_2, pre_tokenizer=byte_level(use_regex=False))
        self.check(GPT_2, model=made.byte_level_bpe(shuffles=True, ignore_merges=True))

    def test_bpe_with_byte_fallback(self):
        self.check(LLAMA)
        self.check(LLAMA, normalizer=None, pre_tokenizer=metaspace("first", split=False))

    def test_bpe_with_affixes_and_unknown_characters(self):
        base = {"pre_tokenizer": part("Whitespace"), "decoder": part("BPEDecoder", suffix="</w>")}
        for settings in [
            {},
            {"unk_token": "<unk>", "suffix": "</w>"},
            {"unk_token": "<unk>", "prefix": "##", "fuse_unk": True},
            {"unk_token": "<unk>", "byte_fallback": True, "extra": made.BYTE_TOKENS[:0xE0]},
        ]:
            self.check(base, model=made.bpe(made.TEXT, **settings))

    def test_unigram(self):
        self.check(T5, escapes=True)
        self.check(T5, pre_tokenizer=metaspace("first", split=False), added_tokens=[])
        self.check(LLAMA, model=made.unigram(made.BYTE_TOKENS, byte_fallback=True))

    def test_files_from_before_models_had_types(self):
        for base in (BERT, GPT_2, T5):
            model = {key: value for key, value in base["model"].items() if key != "type"}
            if "merges" in model:
                model["merges"] = ["#version: 0.2", *map(" ".join, model["merges"])]
            self.check(base, LINES[:30], model=model)

    def test_long_words(self):
        words = corpus.long_words(3000)
        for base in (GPT_2, LLAMA, T5):
            self.check(base, words)
        self.check(BERT, corpus.long_words(200), model=made.wordpiece(max_input_chars_per_word=999))

    def test_merges_that_reach_back_across_windows(self):
        rng = random.Random(5)
        dense = " ".join("".join(rng.choices("ab", k=40)) for _ in range(40))
        words = ["".join(rng.choices("ab", k=2000)) for _ in range(8)]
        self.check({}, words, model=made.bpe(dense, shuffles=True))
        # Each merge comes before the one to its left, so the last letter settles them all.
        letters = [chr(0x4E00 + i) for i in range(900)]
        pairs = list(itertools.pairwise(letters))[::-1]
        vocab = made.numbered(letters + ["".join(pair) for pair in pairs])
        words = ["".join(letters[:end]) for end in (257, 258, 899, 900)]
        self.check({}, words, model=part("BPE", vocab=vocab, merges=pairs))

    def test_normalizers(self):
        simple = ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"]
        for normalizer in [
            *map(part, simple),
            *(part("Strip", strip_left=left, strip_right=not left) for left in (True, False)),
            bert_normalizer(lowercase=False),
            bert_normalizer(clean_text=False, strip_accents=False),
            bert_normalizer(handle_chinese_chars=False, lowercase=False, strip_accents=True),
            replace("", String="``"),
            replace(" ", Regex=" {2,}"),
            replace("<>", Regex=r"^\s+|\s+$"),
            T5["normalizer"],
        ]:
            self.check(LLAMA, normalizer=normalizer)

    def check_pre_tokenizers(self, *variants, lines=LINES):
        for pre_tokenizer in variants:
            self.check(REVEALING, lines, pre_tokenizer=pre_tokenizer)

    def test_pre_tokenizers(self):
        self.check_pre_tokenizers(
            *map(part, ["BertPreTokenizer", "Whitespace", "WhitespaceSplit", "Punctuation"]),
            *(part("Digits", individual_digits=each) for each in (True, False)),
            *(metaspace(scheme) for scheme in ("always", "first", "never")),
            part("CharDelimiterSplit", delimiter="é"),
            part("FixedLength", length=3),
            byte_level(),
        )

    def test_each_way_to_split(self):
        lines = ["-a--b-", "a-b", "---", "ab", "-", "a---é--"]
        for behavior, invert in itertools.product(BEHAVIORS, [False, True]):
            variants = split(behavior, invert, String="-"), split(behavior, invert, Regex="-*")
            self.check_pre_tokenizers(*variants, lines=lines)

    def test_patterns_mean_what_they_do_in_oniguruma(self):
        patterns = [
            LLAMA_3,
            r" ?[^(\s|[.,!?…。])]+",
            r"\w+",
            r"[^\w\s]+",
            r"\b",
            r"\h{,2}\u00e9|\S\W",
        ]
        self.check_pre_tokenizers(*(split(Regex=pattern) for pattern in patterns))

    def test_post_processors(self):
        tokens = [added("<mask>", lstrip=True, special=True), added("Fox", rstrip=True)]
        for spaced, trims in itertools.product([False, True], repeat=2):
            flags = {"add_prefix_space": spaced, "trim_offsets": trims}
            roberta = part("RobertaProcessing", **AROUND, **flags)
            self.check(
                GPT_2,
                pre_tokenizer=byte_level(**flags),
                post_processor=roberta,
                added_tokens=tokens,
            )
        self.check(GPT_2, post_processor=sequence("processors", byte_level(), T5["post_processor"]))

    def test_added_tokens(self):
        for flag in ["single_word", "lstrip", "rstrip", "normalized", "special"]:
            tokens = [
                added(content, **{flag: True}) for content in ["Fox", "the", "th", "<mask>", "é"]
            ]
            self.check(BERT, added_tokens=tokens)
        self.check(LLAMA, added_tokens=[added("<mask>", normalized=True), added("  "), added("\0")])

    def test_the_vocabulary(self):
        ours, theirs = load(**T5, added_tokens=[added("new"), added("<s>"), added("newer")])
        expected = [theirs.id_to_token(i) for i in range(theirs.get_vocab_size())]
        self.assertEqual(ours.vocabulary(), expected)

    def test_options_for_special_tokens(self):
        ours, theirs = load(**BERT, added_tokens=[added("<s>", special=True), added("<mask>")])
        theirs.encode_special_tokens = True
        for texts in itertools.pairwise(LINES[:60]):
            expected = binding.fields_of(theirs.encode(*texts, add_special_tokens=False))
            self.assertEqual(
                ours.encode(*texts, no_special_tokens=True, as_plain_text=True), expected
            )

    def test_truncation_and_padding(self):
        ours, theirs = load(**BERT)
        strategies = enumerate(["longest_first", "only_first", "only_second"], 1)
        counts = itertools.product([0, 2, 3, 7], [None, 0, 2, 3, 7])
        for (truncate, strategy), side, most, (a, b) in itertools.product(
            strategies, ["left", "right"], [4, 7, 8], counts
        ):
            texts = [",.!?;:-"[:count] for count in (a, b) if count is not None]
            theirs.enable_truncation(most, strategy=strategy, direction=side)
            theirs.enable_padding(direction=side, pad_id=3, length=8, pad_to_multiple_of=3)
            options = {"max_length": most, "truncate": truncate, "pad_to": 8, "pad_multiple": 3}
            options |= {"truncate_left": side == "left", "pad_left": side == "left"}
            with self.subTest(texts=texts, **options):
                try:
                    expected = binding.fields_of(theirs.encode(*texts))
                except Exception:
                    self.assertRaisesRegex(
                        RuntimeError, "must be cut", ours.encode, *texts, **options
                    )
                else:
                    self.assertEqual(ours.encode(*texts, **options), expected)

    def test_decoding_any_ids(self):
        ctc = part("CTC", pad_token="<pad>", word_delimiter_token="e", cleanup=True)
        strip = part("Strip", content="▁", start=2, stop=0)
        changes = [{"decoder": decoder} for decoder in (ctc, strip, metaspace("never"), None)]
        rng = random.Random(6)
        for parts in [BERT, GPT_2, T5, *(T5 | change for change in changes)]:
            ours, theirs = load(**parts)
            for keep in [False, True] * 10:
                choices = rng.choices(range(theirs.get_vocab_size() + 9), k=20)
                ids = rng.choices([*choices, 1, 3], k=rng.randrange(90))
                expected = theirs.decode(ids, skip_special_tokens=not keep)
                self.assertEqual(ours.decode(ids, keep), expected)
                self.assertEqual(ours.decode(ids, keep, streams=True), expected)


if __name__ == "__main__":
    tap.main()
