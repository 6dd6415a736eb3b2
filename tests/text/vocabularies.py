"""Tiny models for a tokenizer.json, drawn from the corpus, and the same in every run."""

import base64
import collections
import functools
import itertools
import random
import struct

import corpus
from tokenizers import pre_tokenizers

TEXT = " ".join(corpus.SENTENCES)
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
ALPHABET = sorted(pre_tokenizers.ByteLevel.alphabet())
SPECIAL = ["<unk>", "<s>", "</s>", "<pad>"]


def numbered(tokens):
    return {token: i for i, token in enumerate(dict.fromkeys([*SPECIAL, *tokens]))}


@functools.cache
def substrings(text):
    """Every character, and the commonest longer pieces."""
    counts = collections.Counter(text[i : i + n] for n in (2, 3, 4, 6) for i in range(len(text)))
    return sorted(set(text)) + [piece for piece, _ in counts.most_common(500)]


def wordpiece(**settings):
    pieces = substrings(TEXT + TEXT.lower() + " aaaaaa ababab")
    vocab = numbered(pieces + ["##" + piece for piece in pieces if len(piece) < 4])
    defaults = {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    return {"type": "WordPiece", "vocab": vocab, "unk_token": "<unk>"} | defaults | settings


def word_level():
    return {"type": "WordLevel", "vocab": numbered(TEXT.split()), "unk_token": "<unk>"}


def unigram(extra=(), **settings):
    """Few scores differ, so that there are ties."""
    rng = random.Random(3)
    scores = [-rng.uniform(2, 12) for _ in range(12)]
    pieces = numbered([*extra, *substrings(TEXT.replace(" ", "▁") + "aaaaaa" * 9)])
    vocab = [[piece, rng.choice(scores)] for piece in pieces]
    return {"type": "Unigram", "vocab": vocab, "unk_id": 0} | settings


def learn_merges(words, prefix):
    """Each pass merges the commonest pairs."""
    merges = {}
    for _ in range(6):
        counts = collections.Counter(pair for word in words for pair in itertools.pairwise(word))
        merges |= {(a, b): a + b[len(prefix) :] for (a, b), _ in counts.most_common(50)}
        for word in words:
            for i in range(len(word)):
                if merged := merges.get(tuple(word[i : i + 2])):
                    word[i : i + 2] = [merged]
    return merges


def bpe(text, extra=(), prefix="", suffix="", shuffles=False, **settings):
    """Shuffled merges are in no order that training gives."""
    words = [[prefix * bool(i) + c for i, c in enumerate(word)] for word in text.split(" ") if word]
    words = [[*word[:-1], word[-1] + suffix] for word in words]
    symbols = sorted({symbol for word in words for symbol in word})
    merges = learn_merges(words, prefix)
    pairs = [list(pair) for pair in merges]
    if shuffles:
        random.Random(4).shuffle(pairs)
    affixes = {"continuing_subword_prefix": prefix or None, "end_of_word_suffix": suffix or None}
    vocab = numbered([*extra, *symbols, *merges.values()])
    return {"type": "BPE", "vocab": vocab, "merges": pairs} | affixes | settings


def byte_level_bpe(**settings):
    words = pre_tokenizers.ByteLevel().pre_tokenize_str(TEXT + " aaaaaaaa abababab      ." * 4)
    return bpe(" ".join(word for word, _ in words), ALPHABET, **settings)


def fallback_bpe(**settings):
    defaults = {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}
    return bpe(TEXT.replace(" ", " ▁"), BYTE_TOKENS, **defaults | settings)


def charsmap(replacements):
    """SentencePiece's table, as a double array that gives each node a block of its own."""
    keys = {key.encode(): value.encode() + b"\0" for key, value in replacements.items()}
    prefixes = sorted({key[:n] for key in keys for n in range(len(key) + 1)})
    block = {prefix: 256 * (i + 1) for i, prefix in enumerate(prefixes)}
    units, text = [0] * (256 * (len(prefixes) + 1)), b""
    for prefix in prefixes:
        label = prefix[-1] if prefix else 0
        at = block[prefix[:-1]] ^ label if prefix else 0
        units[at] = (at ^ block[prefix]) << 10 | (prefix in keys) << 8 | label
        if prefix in keys:
            units[block[prefix]] = 1 << 31 | len(text)
            text += keys[prefix]
    table = struct.pack(f"<{len(units) + 1}I", 4 * len(units), *units) + text
    return base64.b64encode(table).decode()
