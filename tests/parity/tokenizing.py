"""Published tokenizers, against the `tokenizers` library."""

import functools
import sys
from pathlib import Path

import tokenizers
from huggingface_hub import hf_hub_download

sys.path.append(str(Path(__file__).parents[1] / "text"))
import binding
import corpus

LINES = 10_000
MODELS = {
    "bert_cased": "google-bert/bert-base-cased",
    "bert_uncased": "google-bert/bert-base-uncased",
    "gpt2": "openai-community/gpt2",
    "roberta": "FacebookAI/roberta-base",
    "xlm_roberta": "FacebookAI/xlm-roberta-base",
    "t5": "google-t5/t5-small",
    "flan_t5": "google/flan-t5-small",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}


def check(build, models, repository):
    path = hf_hub_download(repository, "tokenizer.json", local_dir=models / repository)
    ours = binding.Tokenizer(build / "src/libcameo.so", path)
    theirs = tokenizers.Tokenizer.from_file(path)
    vocabulary = [theirs.id_to_token(i) for i in range(theirs.get_vocab_size())]
    if ours.vocabulary() != vocabulary:
        raise AssertionError("the vocabularies differ")
    added = [token.content for token in theirs.get_added_tokens_decoder().values()]
    lines = corpus.varied_lines(LINES, added) + corpus.long_words(5000) + corpus.every_character()
    tokens = binding.compare(ours, theirs, lines)
    return f"equal ids, offsets and text for {len(lines):,} lines of {tokens:,} tokens"


def checks(build, models):
    for name, repository in MODELS.items():
        yield f"tokenizer_{name}", functools.partial(check, build, models, repository)
