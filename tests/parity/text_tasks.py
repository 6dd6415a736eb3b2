"""cameo classify, embed and generate on published models, beside the transformers library.

They run on the CPU, unless CAMEO_PROVIDER names another provider."""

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
RANKER, E5 = "cross-encoder/ms-marco-MiniLM-L6-v2", "intfloat/e5-small-v2"
MINILM, MINILM_ONNX = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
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
    command = [build / "cameo", task, folder, "--jsonl", *flags]
    lines = "".join(json.dumps(text) + "\n" for text in texts)
    printed = run(command, input=lines, env={"CAMEO_PROVIDER": "cpu"} | os.environ)
    return [json.loads(line) for line in printed.splitlines()]


def reference(kind, cache, repository):
    source = download(cache, repository, "config.json", "model.safetensors")
    net = kind.from_pretrained(source, dtype=torch.float32).eval()
    return net, transformers.AutoTokenizer.from_pretrained(repository)


@torch.no_grad()
def classify(build, cache, repository, make_folder):
    net, tokenizer = reference(transformers.AutoModelForSequenceClassification, cache, repository)
    texts, error = [*TEXTS, TEXTS[:2], TEXTS[-2:]], 0
    results = in_cameo(build, "classify", make_folder(), texts)
    for text, result in zip(texts, results, strict=True):
        inputs = tokenizer(*(text if isinstance(text, list) else [text]), return_tensors="pt")
        logits = net(**inputs).logits[0]
        scores = logits.softmax(0) if len(logits) > 1 else logits.sigmoid()
        assert result["label"] == net.config.id2label[int(logits.argmax())], text
        for entry in result["scores"]:
            i = net.config.label2id[entry["label"]]
            error = max(error, abs(entry["score"] - scores[i]), abs(entry["logit"] - logits[i]))
    assert error < 1e-4, f"the scores or logits are off by {error:.1e}"
    return f"{len(texts)} labels equal, scores and logits within {error:.1e}"


@torch.no_grad()
def embed(build, cache, repository, make_folder):
    net, tokenizer = reference(transformers.AutoModel, cache, repository)
    tokens = [net(**tokenizer(text, return_tensors="pt")).last_hidden_state[0] for text in TEXTS]
    folder, error = make_folder(), 0
    for pooling, pool in [("mean", lambda x: x.mean(0)), ("first", lambda x: x[0])]:
        results = in_cameo(build, "embed", folder, TEXTS, "--pooling", pooling)
        for vectors, result in zip(tokens, results, strict=True):
            expected = pool(vectors).double().numpy()
            error = max(error, abs(1 - expected @ result["embedding"] / np.linalg.norm(expected)))
    assert error < 1e-4, f"a cosine is {error:.1e} from 1"
    return f"cosines within {error:.1e} of 1"


def published(cache):
    return download(cache, MINILM_ONNX, "onnx/model.onnx", "tokenizer.json", "config.json")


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
    def export(*details):
        return functools.partial(exported, cache, *details)

    cached = "text-generation-with-past"
    for task, name, repository, make_folder in [
        (classify, "sst2", SST2, export("sst2", SST2, "text-classification")),
        (classify, "ranker", RANKER, export("ranker", RANKER, "text-classification")),
        (embed, "minilm", MINILM, lambda: published(cache)),
        (embed, "e5", E5, export("e5", E5, "feature-extraction")),
        (generate, "distilgpt2_example", GPT2, lambda: written_by_example(build, scratch, cache)),
        (generate, "distilgpt2", GPT2, export("distilgpt2", GPT2, cached)),
        (generate, "distilgpt2_merged", GPT2, export("distilgpt2_merged", GPT2, "merged")),
        (generate, "smollm2", SMOL, export("smollm2", SMOL, cached)),
    ]:
        check = functools.partial(task, build, cache, repository, make_folder)
        yield f"{task.__name__}_{name}", check
