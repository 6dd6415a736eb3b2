"""cameo classify, embed and generate on published models, beside the transformers library."""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from models import download

HERE = Path(__file__).parent
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
GPT2, SMOL = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = [
    "I loved every minute of it.",
    "A dull, overlong film that wastes a fine cast; I checked my watch twice.",
    "It's not bad, but it isn't good either",
    "Crème brûlée, 東京 and a 🦊 walk into a bar",
    "meh",
    "The ferry left at dawn, and by noon the island had sunk behind the haze. " * 12,
]
PROMPTS = ["The old lighthouse keeper opened the door and", "In 1969,"]
NEW_TOKENS = 64


def run(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def exported(cache, name, repository, task):
    folder, tools = cache / "exports" / f"{name}_optimum", cache / "exporter"
    if not folder.exists():
        if not tools.exists():
            pins = HERE.parent.parent / "requirements/exporter.txt"
            run([sys.executable, "-m", "pip", "install", "--no-deps", "-t", tools, "-r", pins])
        shutil.rmtree(draft := folder.with_suffix(".draft"), ignore_errors=True)
        command = [sys.executable, "-B", HERE / "run_optimum.py", repository, task, draft]
        run(command, env=os.environ | {"PYTHONPATH": str(tools)})
        draft.rename(folder)
    return folder


def in_cameo(build, task, folder, texts, *flags):
    command = [build / "cameo", task, folder, "--jsonl", "--provider", "cpu", *flags]
    printed = run(command, input="".join(json.dumps(text) + "\n" for text in texts))
    return [json.loads(line) for line in printed.splitlines()]


def reference(kind, cache, repository):
    source = download(cache, repository, "config.json", "model.safetensors")
    net = kind.from_pretrained(source, dtype=torch.float32).eval()
    return net, transformers.AutoTokenizer.from_pretrained(repository)


@torch.no_grad()
def classify(build, cache):
    net, tokenizer = reference(transformers.AutoModelForSequenceClassification, cache, SST2)
    texts, error = [*TEXTS, TEXTS[:2]], 0
    results = in_cameo(
        build, "classify", exported(cache, "sst2", SST2, "text-classification"), texts
    )
    for text, result in zip(texts, results, strict=True):
        inputs = tokenizer(*(text if isinstance(text, list) else [text]), return_tensors="pt")
        scores = net(inputs["input_ids"]).logits[0].softmax(0).tolist()
        assert result["label"] == net.config.id2label[int(np.argmax(scores))], text
        for entry in result["scores"]:
            error = max(error, abs(entry["score"] - scores[net.config.label2id[entry["label"]]]))
    assert error < 1e-4, f"the scores are off by {error:.1e}"
    return f"{len(texts)} labels equal, scores within {error:.1e}"


@torch.no_grad()
def embed(build, cache):
    net, tokenizer = reference(
        transformers.AutoModel, cache, "sentence-transformers/all-MiniLM-L6-v2"
    )
    files = ["onnx/model.onnx", "tokenizer.json", "config.json"]
    folder, least = download(cache, "Xenova/all-MiniLM-L6-v2", *files), 1
    tokens = [net(**tokenizer(text, return_tensors="pt")).last_hidden_state[0] for text in TEXTS]
    for pooling, pool in [("mean", lambda x: x.mean(0)), ("first", lambda x: x[0])]:
        results = in_cameo(build, "embed", folder, TEXTS, "--pooling", pooling)
        for vectors, result in zip(tokens, results, strict=True):
            expected = pool(vectors).double().numpy()
            least = min(least, expected @ result["embedding"] / np.linalg.norm(expected))
    assert 0.9999 < least < 1.0001, f"a cosine is {least}"
    return f"cosines of {least:.7f} or more"


@functools.cache
@torch.no_grad()
def greedy(cache, repository):
    """For each prompt, the new ids, their log-probabilities and their text."""
    net, tokenizer = reference(transformers.AutoModelForCausalLM, cache, repository)
    options = {"do_sample": False, "max_new_tokens": NEW_TOKENS, "eos_token_id": None}
    results = []
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        made = net.generate(**inputs, **options, output_logits=True, return_dict_in_generate=True)
        ids = made.sequences[0, -NEW_TOKENS:].tolist()
        scores = [x[0].log_softmax(0)[i].item() for x, i in zip(made.logits, ids, strict=True)]
        results.append((ids, scores, tokenizer.decode(ids, skip_special_tokens=True)))
    return results


def generate(build, cache, repository, make_folder):
    flags = ["--max-tokens", str(NEW_TOKENS), "--ignore-end-tokens"]
    results, error = in_cameo(build, "generate", make_folder(), PROMPTS, *flags), 0
    for (ids, scores, text), result in zip(greedy(cache, repository), results, strict=True):
        assert result["ids"] == ids and result["text"] == text, f"{result['text']!r} for {text!r}"
        error = max(error, np.abs(np.subtract(result["scores"], scores)).max())
    assert error < 1e-3, f"the log-probabilities are off by {error:.1e}"
    return f"{len(PROMPTS)} × {NEW_TOKENS} tokens equal, log-probabilities within {error:.1e}"


def written_by_example(build, scratch, cache):
    source = download(cache, GPT2, "config.json", "model.safetensors", "tokenizer.json")
    (folder := scratch / "gpt2").mkdir()
    for name in ("config.json", "tokenizer.json"):
        shutil.copy(source / name, folder)
    run([build / "examples/gpt2", source / "model.safetensors", folder / "model.onnx"])
    return folder


def checks(build, scratch, cache):
    yield "classify_sst2", functools.partial(classify, build, cache)
    yield "embed_minilm", functools.partial(embed, build, cache)
    example = functools.partial(written_by_example, build, scratch, cache)
    yield "generate_distilgpt2_example", functools.partial(generate, build, cache, GPT2, example)
    for name, repository, task in [
        ("distilgpt2", GPT2, "text-generation-with-past"),
        ("distilgpt2_merged", GPT2, "merged"),
        ("smollm2", SMOL, "text-generation-with-past"),
    ]:
        folder = functools.partial(exported, cache, name, repository, task)
        yield f"generate_{name}", functools.partial(generate, build, cache, repository, folder)
