"""The examples on published weights, and the files that they export, beside the same weights in
the transformers library."""

import functools
import gzip
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx.checker
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

TOLERANCE = 1e-3
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")

# From timm's names to those of transformers.
RESNET_NAMES = [
    (r"^conv1", "resnet.embedder.embedder.convolution"),
    (r"^bn1", "resnet.embedder.embedder.normalization"),
    (r"^layer(\d)", lambda match: f"resnet.encoder.stages.{int(match[1]) - 1}.layers"),
    (r"\.conv(\d)", lambda match: f".layer.{int(match[1]) - 1}.convolution"),
    (r"\.bn(\d)", lambda match: f".layer.{int(match[1]) - 1}.normalization"),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
    (r"^fc", "classifier.1"),
]


def download(cache, repository, *names):
    folder = cache / repository
    for name in names:
        if not (folder / name).exists():
            hf_hub_download(repository, name, local_dir=folder)
    return folder


def distance(what, actual, expected):
    assert actual.shape == expected.shape, f"{what} is {actual.shape}, not {expected.shape}"
    error = np.abs(actual - expected.numpy()).max()
    assert error < TOLERANCE, f"{what} is off by {error:.1e}"
    return f"{what} within {error:.1e}"


def run_example(program, weights, folder, x):
    """Its logits, what it printed, and a session of the file that it exported."""
    model, given, logits = folder / "model.onnx", folder / "input.npy", folder / "logits.npy"
    np.save(given, x.numpy())
    run = subprocess.run([program, weights, model, given, logits], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    onnx.checker.check_model(model, full_check=True)
    return np.load(logits), run.stdout, onnxruntime.InferenceSession(model)


def renamed(key):
    for pattern, replacement in RESNET_NAMES:
        key = re.sub(pattern, replacement, key)
    return key


def resnet18(cache):
    """The file of weights, and a model with them."""
    weights = download(cache, "timm/resnet18.a1_in1k", "model.safetensors") / "model.safetensors"
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    net = transformers.ResNetForImageClassification(config).eval()
    net.load_state_dict({renamed(key): value for key, value in load_file(weights).items()})
    return weights, net


@torch.no_grad()
def resnet(build, folder, cache):
    weights, net = resnet18(cache)
    images, others = torch.randn(2, 3, 224, 224), torch.randn(3, 3, 97, 150)
    logits, _, session = run_example(build / "examples/resnet", weights, folder, images)
    [exported] = session.run(["logits"], {"images": others.numpy()})
    eager = distance("logits", logits, net(images).logits)
    return f"{eager}, {distance('the export at 97x150', exported, net(others).logits)}"


def finetune_resnet(build, folder, cache):
    """ONNX Runtime must find the accuracy that the example reports."""
    weights = download(cache, "timm/resnet18.a1_in1k", "model.safetensors") / "model.safetensors"
    pretrained, tuned = folder / "resnet18.onnx", folder / "fashion.onnx"
    subprocess.run(
        [build / "examples/resnet", weights, pretrained], check=True, capture_output=True
    )
    command = [build / "examples/finetune_resnet", pretrained, tuned, "1200"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    reported = float(re.search(r"accuracy: (.*)%", run.stdout)[1]) / 100

    def read(name, header):
        data = gzip.decompress((FASHION_MNIST / f"t10k-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header)

    pixels, labels = read("images-idx3", 16).reshape(-1, 28, 28)[:200], read("labels-idx1", 8)[:200]
    onnx.checker.check_model(tuned, full_check=True)
    [logits] = onnxruntime.InferenceSession(tuned).run(["logits"], {"pixels": pixels})
    accuracy = np.mean(logits.argmax(1) == labels)
    assert abs(accuracy - reported) < 0.006, f"{reported:.1%} reported, and {accuracy:.1%} found"
    assert accuracy > 0.7, f"the accuracy is only {accuracy:.1%}"
    return f"{accuracy:.1%} right in ONNX Runtime, after 1,200 images"


@torch.no_grad()
def gpt2(build, folder, cache):
    source = download(cache, "distilbert/distilgpt2", "config.json", "model.safetensors")
    net = transformers.GPT2LMHeadModel.from_pretrained(source).eval()
    tokens = torch.tensor(
        [[464, 3139, 286, 4881, 318, 6342, 11], [40, 588, 284, 4483, 22514, 290, 257]]
    )
    logits, printed, session = run_example(
        build / "examples/gpt2", source / "model.safetensors", folder, tokens
    )
    eager = distance("logits", logits, net(tokens).logits)

    followers = np.array([line.split() for line in printed.splitlines()], dtype=np.int64)
    whole = torch.cat([tokens, torch.from_numpy(followers)], 1)
    expected = net(whole).logits
    likeliest = expected[:, tokens.shape[1] - 1 : -1].argmax(2).numpy()
    assert followers.size and np.array_equal(followers, likeliest), "it generated other tokens"

    # The text in pieces of several lengths, each given the cache that the one before has left.
    pasts = [value.name for value in session.get_inputs()[1:]]
    presents = [name.replace("past_key_values", "present") for name in pasts]
    caches, pieces = [np.zeros((2, 12, 0, 64), np.float32)] * len(pasts), []
    for piece in whole.tensor_split([5, 6, 9], 1):
        feeds = {"input_ids": piece.numpy()} | dict(zip(pasts, caches, strict=True))
        piece_logits, *caches = session.run(["logits", *presents], feeds)
        pieces.append(piece_logits)
    exported = distance("the export with its cache", np.concatenate(pieces, 1), expected)
    return f"{eager}, {followers.size} generated tokens equal, {exported}"


def checks(build, folder, cache):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for check in (resnet, finetune_resnet, gpt2):
        yield check.__name__, functools.partial(check, build, folder, cache)
