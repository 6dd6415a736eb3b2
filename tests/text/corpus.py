"""Seeded lines of text, made to find where tokenizers differ."""

# ruff: noqa: RUF001

import random

SENTENCES = [
    "The quick brown fox doesn't jump; we're sure it's 3.14159 times lazier than you'd think.",
    "I do not know what they've said, but I'M told she'll pay $1,234.50 (about 20%) on 2024-02-29!",
    "    if (count[i] >= 0x7F && !done) { return -1; } // see https://example.com/a_b?c=d#e",
    "Où est l'hôtel ? À côté du café, près de la forêt : ça coûte 12,50 €.",
    "Die Straße ist größer als die Fußgängerüberführung, sagte İsmail in İstanbul.",
    "Tiếng Việt có nhiều dấu: ắ ằ ẳ ẵ ặ ề ể ễ ệ.",
    "Съешь ещё этих мягких французских булок, да выпей же чаю.",
    "Ο ΟΔΥΣΣΕΥΣ ταξίδεψε πολλά χρόνια· ἐν ἀρχῇ ἦν ὁ λόγος.",
    "今天天气很好，我们去公园散步吧。𠮷野家と𩸽。",
    "東京でｶﾞｲﾄﾞブックを買いました。ＡＢＣ１２３、㍿、㌔。",
    "안녕하세요, 만나서 반갑습니다. \u1112\u1161\u11ab\u1100\u1173\u11af",
    "مَرْحَبًا بالعالم، السنة ٢٠٢٤ ﷺ ﻻ",
    "שָׁלוֹם עוֹלָם, מה שלומך?",
    "नमस्ते दुनिया, क्षत्रिय और ज़िंदगी १२३।",
    "สวัสดีครับ น้ำใจงาม தமிழ் மொழி বাংলা ভাষা አማርኛ ქართული",
    "ﬁne ﬂour… ½ of x² ≤ Ⅻ™ “quoted” — ǅ Å Ω ẛ̣ ①",
]
EMOJI = [
    "😀",
    "👍🏽",
    "👨\u200d👩\u200d👧\u200d👦",
    "🇫🇷",
    "❤\ufe0f",
    "1\ufe0f\u20e3",
    "🫠",
    "☃",
    "🏳\ufe0f\u200d🌈",
]
MARKS = "\u0300\u0301\u0308\u0323\u0327\u0334\u0345\u05b0\u064e\u093c\u094d\u0e48\u20d7\u3099\ufe0f"
SPACES = (
    "  \t\n\r\v\f\x85\xa0\u1680\u180e\u2003\u2009\u200b\u2028\u2029\u202f\u205f\u3000\ufeff\u2581"
)
CONTROLS = "\0\0\x01\x1b\x1c\x7f\x8f\xad\u200c\u200d\u200e\u202e\ue000\ufffd\uffff\U0010ffff"
ODD_WORDS = ["##ing", "<0x41>", "Ġ", "'", "''s", "\r\n", "</w>", "|", "[", "<", "aa", "...", "00"]


def any_character(rng, limit):
    code = rng.randrange(rng.choice([0x250, min(0x3400, limit), min(0x10000, limit), limit]))
    return "?" if 0xD800 <= code < 0xE000 else chr(code)


def fragment(rng, special_tokens, limit):
    sentence = rng.choice(SENTENCES)
    start = rng.randrange(len(sentence))
    kinds = [
        lambda: sentence[start : start + rng.randint(1, 40)],
        lambda: rng.choice(sentence.split()),
        lambda: rng.choice([str.upper, str.title, str.lower])(rng.choice(sentence.split())),
        lambda: rng.choice(EMOJI),
        lambda: sentence[start] + "".join(rng.choices(MARKS, k=rng.randint(1, 4))),
        lambda: "".join(rng.choices(SPACES, k=rng.randint(1, 3))),
        lambda: rng.choice(CONTROLS),
        lambda: rng.choice(ODD_WORDS),
        lambda: rng.choice(special_tokens or ["<s>"]),
        lambda: "".join(any_character(rng, limit) for _ in range(rng.randint(1, 4))),
        lambda: rng.choice([sentence[start], " ", "ab", "-"]) * rng.choice([2, 3, 5, 9, 17, 101]),
    ]
    return rng.choices(kinds, [6, 6, 2, 2, 2, 3, 1, 1, 2, 2, 0.5])[0]()


def varied_lines(count, special_tokens=(), limit=0x20000):
    """Characters drawn at random are below `limit`."""
    rng = random.Random(1)
    lines = ["", " ", "\0", *SENTENCES, *special_tokens]
    while len(lines) < count:
        parts = [fragment(rng, special_tokens, limit) for _ in range(rng.randint(1, 9))]
        lines.append("".join(part + rng.choice(["", " ", " "]) for part in parts))
    return lines[:count]


def every_character():
    """Those of the first two planes, each between letters."""
    characters = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    return [
        " ".join(f"a{c}s" for c in characters[i : i + 64]) for i in range(0, len(characters), 64)
    ]


def long_words(length):
    rng = random.Random(2)
    letters = "".join(filter(str.isalpha, SENTENCES[0]))
    return [
        "a" * length,
        " " * length,
        "".join(rng.choices("ab", k=length)),
        "".join(rng.choices(letters, k=length)),
        (letters * length)[:length],
        "e" + "".join(rng.choices(MARKS, k=length)),
    ]
