"""Files from both of PyTorch's exporters, and published ones, run by the command beside their
source models in the transformers library. The files are kept, since exporting takes minutes."""

import functools
import logging
import shutil
import subprocess
import warnings

import numpy as np
import onnxruntime
import torch
import transformers
from models import download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.optimizer import optimize_model

import onnx

TOLERANCE = 1e-4  # of the largest magnitude in each output


class Flat(torch.nn.Module):
    """A model that takes and gives plain tensors."""

    def __init__(self, net, call):
        super().__init__()
        self.net, self.call = net, call
        self.eval()

    def forward(self, *inputs):
        return self.call(self.net, *inputs)


def pretrained(kind, cache, repository):
    return kind.from_pretrained(download(cache, repository, "config.json", "model.safetensors"))


def tokens(batch, length):
    return torch.randint(1000, 20000, (batch, length))


def padded_text(batch, length):
    lengths = torch.arange(length, length - batch, -1)[:, None]
    return {
        "input_ids": tokens(batch, length),
        "attention_mask": (torch.arange(length) < lengths).long(),
        "token_type_ids": (torch.arange(length) >= lengths // 2).long(),
    }


# Each gives a model, the inputs to export it with, and inputs of other sizes to run the file on.
# Whatever differs between the two is dynamic.


def classifier(net):
    examples = [{"images": torch.randn(batch, 3, 224, 224)} for batch in (2, 3)]
    return Flat(net, lambda net, images: (net(images).logits,)), *examples


def resnet50(cache):
    kind = transformers.ResNetForImageClassification
    return classifier(pretrained(kind, cache, "microsoft/resnet-50"))


def mobilenet_v2(cache):
    """With seeded random weights, and the statistics of one batch so that nothing fades away."""
    config = transformers.MobileNetV2Config(num_labels=1000)
    net = transformers.MobileNetV2ForImageClassification(config).train()
    for module in net.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    net(torch.randn(4, 3, 224, 224))
    return classifier(net)


def vit(cache):
    kind = transformers.ViTForImageClassification
    return classifier(pretrained(kind, cache, "google/vit-base-patch16-224"))


def bert(cache):
    def call(net, ids, mask, types):
        return net(input_ids=ids, attention_mask=mask, token_type_ids=types).to_tuple()

    net = pretrained(transformers.BertModel, cache, "google-bert/bert-base-uncased")
    return Flat(net, call), padded_text(2, 9), padded_text(3, 21)


def gpt2_with_past(cache):
    net = pretrained(transformers.GPT2LMHeadModel, cache, "openai-community/gpt2")

    def call(net, ids, mask, *pasts):
        past = transformers.DynamicCache()
        for layer in range(len(pasts) // 2):
            past.update(pasts[2 * layer], pasts[2 * layer + 1], layer)
        logits = net(input_ids=ids, attention_mask=mask, cache=past).logits
        return logits, *(part for layer in past.layers for part in (layer.keys, layer.values))

    def example(batch, before, length):
        past = net(tokens(batch, before)).past_key_values
        parts = [part.contiguous() for layer in past.layers for part in (layer.keys, layer.values)]
        mask = torch.ones(batch, before + length, dtype=torch.int64)
        mask[0, :2] = 0
        pasts = {f"past_{i}": part for i, part in enumerate(parts)}
        return {"input_ids": tokens(batch, length), "attention_mask": mask} | pasts

    return Flat(net, call), example(2, 5, 4), example(3, 11, 2)


def whisper_tiny(cache):
    def call(net, features, ids):
        mask = torch.ones_like(ids)
        outputs = net(features, decoder_input_ids=ids, decoder_attention_mask=mask, use_cache=False)
        return outputs.logits, outputs.encoder_last_hidden_state

    net = pretrained(transformers.WhisperForConditionalGeneration, cache, "openai/whisper-tiny")
    examples = [{"features": torch.randn(1, 80, 3000), "ids": tokens(1, n)} for n in (4, 7)]
    return Flat(net, call), *examples


def export(model, given, other, path, dynamo, **options):
    axes = {
        name: [axis for axis, size in enumerate(x.shape) if size != other[name].shape[axis]]
        for name, x in given.items()
    }
    if dynamo:
        shapes = tuple(dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes.values())
        options |= {"dynamic_shapes": {"inputs": shapes}, "verbose": False}
    else:
        names = {name: {axis: f"{name}_{axis}" for axis in each} for name, each in axes.items()}
        options |= {"dynamic_axes": names, "opset_version": 17}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model, tuple(given.values()), path, input_names=list(given), dynamo=dynamo, **options
        )


def as_arrays(tensors):
    return {name: x.numpy() for name, x in tensors.items()}


@torch.no_grad()
def exported(cache, source, dynamo):
    """A folder with the file, its inputs, and the source model's outputs."""
    folder = cache / "exports" / f"{source.__name__}_{'dynamo' if dynamo else 'torchscript'}"
    if not folder.exists():
        torch.manual_seed(1)
        model, given, other = source(cache)
        draft = folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        np.savez(draft / "inputs.npz", **as_arrays(other))
        np.savez(draft / "outputs.npz", *(y.numpy() for y in model(*other.values())))
        export(model, given, other, draft / "model.onnx", dynamo)
        draft.rename(folder)
    return folder


def in_runtime(path, inputs):
    options = onnxruntime.SessionOptions()
    # Without this, its products of U8 and I8 saturate on some processors.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


def in_cameo(build, scratch, path, inputs):
    results = scratch / "results"
    shutil.rmtree(results, ignore_errors=True)
    command = [build / "cameo", "run", path, "--provider", "cpu", "--output-dir", results]
    for i, (name, x) in enumerate(inputs.items()):
        np.save(scratch / f"input_{i}.npy", x)
        command += ["--input", f"{name}={scratch}/input_{i}.npy"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return [np.load(results / f"output_{i}.npy") for i, _ in enumerate(results.iterdir())]


def error_of(outputs, expected):
    pairs = list(zip(outputs, expected, strict=True))
    assert all(a.shape == b.shape for a, b in pairs), "the shapes differ"
    return np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in pairs])


def compare(build, scratch, path, inputs, expected, tolerance=TOLERANCE):
    """ONNX Runtime goes first, since an exporter can spoil a model silently. A file of few bits is
    far from its source in any runtime, so Cameo may not be much farther than that one."""
    theirs = error_of(in_runtime(path, inputs), expected)
    assert theirs < tolerance, f"the file is at fault: ONNX Runtime is off by {theirs:.1e}"
    ours = error_of(in_cameo(build, scratch, path, inputs), expected)
    limit = max(TOLERANCE, min(tolerance, 2 * theirs))
    assert ours < limit, f"off by {ours:.1e}, and ONNX Runtime by {theirs:.1e}"
    return f"within {ours:.1e}; ONNX Runtime {theirs:.1e}"


def check_export(build, scratch, cache, source, dynamo):
    folder = exported(cache, source, dynamo)
    inputs, outputs = np.load(folder / "inputs.npz"), np.load(folder / "outputs.npz")
    return compare(build, scratch, folder / "model.onnx", dict(inputs), list(outputs.values()))


# ---- Published files, and what ONNX Runtime's own tools make of them ----


def as_f16(path):
    return convert_float_to_float16(onnx.load(path), keep_io_types=True)


def fused(path):
    model = optimize_model(str(path), num_heads=12, hidden_size=384, opt_level=0).model
    assert {"Attention", "SkipLayerNormalization"} <= {node.op_type for node in model.graph.node}
    return model


def in_4_bits(path):
    quantizer = MatMulNBitsQuantizer(onnx.load(path), block_size=32)
    quantizer.process()
    assert "MatMulNBits" in {node.op_type for node in quantizer.model.model.graph.node}
    return quantizer.model.model


MINILM = {
    "minilm": ("model", None, TOLERANCE),
    "minilm_quantized": ("model_quantized", None, 0.1),
    "minilm_f16": ("model", as_f16, 5e-3),
    "minilm_fused": ("model", fused, TOLERANCE),
    "minilm_4_bits": ("model", in_4_bits, 0.3),
}


@torch.no_grad()
def check_minilm(build, scratch, cache, name, change, tolerance):
    name = f"onnx/{name}.onnx"
    path = download(cache, "Xenova/all-MiniLM-L6-v2", name) / name
    if change:
        with warnings.catch_warnings(action="ignore"):
            onnx.save(change(path), path := scratch / "changed.onnx")
    net = pretrained(transformers.BertModel, cache, "sentence-transformers/all-MiniLM-L6-v2")
    torch.manual_seed(1)
    text = padded_text(3, 21)
    expected = [net(**text).last_hidden_state.numpy()]
    return compare(build, scratch, path, as_arrays(text), expected, tolerance)


def checks(build, scratch, cache):
    logging.disable(logging.WARNING)
    for source in (resnet50, mobilenet_v2, vit, bert, gpt2_with_past, whisper_tiny):
        for exporter in ("torchscript", "dynamo"):
            arguments = (build, scratch, cache, source, exporter == "dynamo")
            yield f"{source.__name__}_{exporter}", functools.partial(check_export, *arguments)
    for name, details in MINILM.items():
        yield name, functools.partial(check_minilm, build, scratch, cache, *details)
