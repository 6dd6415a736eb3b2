"""Times tokenizing on one thread against the `tokenizers` library, for each kind of model.

It needs `tokenizers` and `huggingface_hub`, and the program bench/tokenize of a build.
"""

import argparse
import json
import os
import runpy
import subprocess
import tempfile
import time
from pathlib import Path

os.environ["TOKENIZERS_PARALLELISM"] = "false"

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

ROOT = Path(__file__).parents[1]
ROUNDS = 3
MODELS = {
    "BERT uncased (WordPiece)": "google-bert/bert-base-uncased",
    "GPT-2 (byte-level BPE)": "openai-community/gpt2",
    "SmolLM2 (byte-level BPE)": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "T5 (Unigram)": "google-t5/t5-small",
    "XLM-RoBERTa (Unigram)": "FacebookAI/xlm-roberta-base",
}


def corpora() -> dict[str, list[str]]:
    """The paragraphs of the manual, and the tests' lines in many scripts."""
    pages = "\n\n".join(page.read_text() for page in sorted((ROOT / "docs").glob("*.md")))
    varied_lines = runpy.run_path(str(ROOT / "tests/text/corpus.py"))["varied_lines"]
    return {"English": pages[:150_000].split("\n\n"), "mixed": varied_lines(1500)}


def train_like_llama(texts: list[str], path: Path) -> Path:
    """BPE with byte fallback, which takes a whole text as one word."""
    tokenizer = Tokenizer(models.BPE(byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    byte_tokens = [f"<0x{byte:02X}>" for byte in range(256)]
    trainer = trainers.BpeTrainer(
        vocab_size=8000, limit_alphabet=200, special_tokens=byte_tokens, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    settings = json.loads(tokenizer.to_str()) | {"pre_tokenizer": None, "added_tokens": []}
    path.write_text(json.dumps(settings))
    return path


def time_theirs(tokenizer: Tokenizer, texts: list[str]) -> tuple[float, int]:
    """Its fastest call, which gives no offsets, and which has its cache of words warm."""
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        encodings = tokenizer.encode_batch_fast(texts)
        times.append(time.perf_counter() - start)
    return min(times), sum(sum(encoding.ids) for encoding in encodings)


def time_ours(program: Path, path: Path, texts: list[str]) -> tuple[float, float, int]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"".join(text.encode() + b"\xff" for text in texts))
        file.flush()
        loading, encoding, total = subprocess.check_output([program, path, file.name]).split()
    return float(loading), float(encoding), int(total)


def row(program: Path, path: Path, texts_by_name: dict[str, list[str]]) -> list[str]:
    start = time.perf_counter()
    tokenizer = Tokenizer.from_file(str(path))
    their_loading, cells = time.perf_counter() - start, []
    for name, texts in texts_by_name.items():
        loading, ours, our_total = time_ours(program, path, texts)
        theirs, their_total = time_theirs(tokenizer, texts)
        if our_total != their_total:
            raise SystemExit(f"{path}: the ids of the {name} text differ")
        megabytes = sum(len(text.encode()) for text in texts) / 1e6
        cells.append(f"{megabytes / ours:.1f} : {megabytes / theirs:.1f} ({theirs / ours:.1f}x)")
    return [*cells, f"{1e3 * loading:.1f} : {1e3 * their_loading:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="more tokenizer.json files to time")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--models", type=Path, default=ROOT / "build/models", help="for downloads")
    options = parser.parse_args()
    paths = {name: options.models / place / "tokenizer.json" for name, place in MODELS.items()}
    for name, path in paths.items():
        if not path.exists():
            hf_hub_download(MODELS[name], path.name, local_dir=path.parent)
    texts = corpora()
    trained = train_like_llama(texts["English"], options.models / "trained_tokenizer.json")
    paths["trained here (BPE with byte fallback)"] = trained
    print("| Cameo : tokenizers | English, MB/s | mixed, MB/s | loading, ms |\n|---|---|---|---|")
    for name, path in (paths | {str(path): path for path in options.files}).items():
        print("|", " | ".join([name, *row(options.build / "bench/tokenize", path, texts)]), "|")


if __name__ == "__main__":
    main()
