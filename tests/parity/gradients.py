"""`cameo grad` of files that PyTorch exports, run by Cameo and by ONNX Runtime, beside PyTorch's
autograd of the same models."""

import functools
import subprocess

import exports
import models
import numpy as np
import onnxruntime
import tokenizers
import torch
import transformers

import onnx

TOLERANCE = 1e-3  # of each gradient's length, or of a thousandth of the longest's if that is more


def classifier(net):
    """The export of MobileNetV2 fixes its padding, which is right for multiples of 32."""
    examples = [{"images": torch.randn(shape)} for shape in [(2, 3, 64, 64), (1, 3, 32, 96)]]
    return exports.Flat(net, lambda net, images: (net(images).logits,)), *examples


def resnet18(cache):
    return classifier(models.resnet18(cache)[1])


def mobilenet_v2(cache):
    return classifier(exports.mobilenet_v2(cache)[0].net)


def bert(cache):
    model, given, _ = exports.bert(cache)
    return model, given, exports.padded_text(3, 6)


def gpt2(cache):
    def call(net, ids, mask):
        return (net(input_ids=ids, attention_mask=mask, use_cache=False).logits,)

    net = exports.pretrained(transformers.GPT2LMHeadModel, cache, "openai-community/gpt2")
    examples = [exports.padded_text(*sizes) for sizes in [(2, 9), (3, 6)]]
    for example in examples:
        del example["token_type_ids"]
    return exports.Flat(net, call), *examples


def worst_error(found, expected):
    """Some gradients are zero but for rounding, such as that of the keys' bias."""
    least = 1e-3 * max(np.linalg.norm(each) for each in expected.values())
    return max(
        (np.linalg.norm(found[name] - each) / max(np.linalg.norm(each), least), name)
        for name, each in expected.items()
    )


def check(build, scratch, cache, source):
    torch.manual_seed(1)
    model, given, other = source(cache)
    path, written = scratch / "forward.onnx", scratch / "gradients.onnx"
    # Without folding, so that each initializer is a parameter, under its own name.
    exports.export(model, given, other, path, dynamo=False, do_constant_folding=False)
    command = [build / "cameo", "grad", path, "-o", written, "--untie"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    onnx.checker.check_model(written)

    outputs = model(*other.values())
    theirs = exports.in_runtime(path, exports.as_arrays(other))
    error = exports.error_of(theirs, [y.detach().numpy() for y in outputs])
    assert error < TOLERANCE, f"the exported file is at fault: it is off by {error:.1e}"
    seeds = [torch.randn_like(y) for y in outputs]
    torch.autograd.backward(outputs, seeds)
    expected = {f"{name}.grad": x.grad.numpy() for name, x in model.named_parameters()}

    session = onnxruntime.InferenceSession(written)
    values = [x.numpy() for x in [*other.values(), *seeds]]
    inputs = dict(zip([port.name for port in session.get_inputs()], values, strict=True))
    names = [port.name for port in session.get_outputs()]
    runs = {
        "ONNX Runtime": lambda: session.run(None, inputs),
        "Cameo": lambda: exports.in_cameo(build, scratch, written, inputs),
    }
    verdicts = []
    for runtime, gradients in runs.items():
        error, name = worst_error(dict(zip(names, gradients(), strict=True)), expected)
        assert error < TOLERANCE, f"in {runtime}, {name} is off by {error:.1e}"
        verdicts.append(f"{error:.1e} in {runtime}")
    return f"{len(expected)} gradients within {' and '.join(verdicts)}"


@torch.no_grad()
def lora_example(build, scratch, cache):
    """The export, in ONNX Runtime, must have learnt a text that its source does not know."""
    names = ["config.json", "model.safetensors", "tokenizer.json"]
    source = models.download(cache, "distilbert/distilgpt2", *names)
    text, tuned = scratch / "text.txt", scratch / "tuned.onnx"
    text.write_text("The keeper of the lighthouse counts herons, and files them under tides. " * 9)
    command = [build / "examples/lora_gpt2", source, text, tuned, "16"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    onnx.checker.check_model(tuned)

    tokenizer = tokenizers.Tokenizer.from_file(str(source / "tokenizer.json"))
    ids = torch.tensor([tokenizer.encode(text.read_text()).ids[:16]])
    session = onnxruntime.InferenceSession(tuned)
    inputs = {port.name: np.zeros((1, 12, 0, 64), np.float32) for port in session.get_inputs()}
    [logits] = session.run(["logits"], inputs | {"input_ids": ids.numpy()})
    before = transformers.GPT2LMHeadModel.from_pretrained(source)(ids, labels=ids).loss
    after = torch.nn.functional.cross_entropy(torch.from_numpy(logits[0, :-1]), ids[0, 1:])
    assert after < before / 2, f"the loss went from {before:.2f} to {after:.2f}"
    return f"the loss went from {before:.2f} to {after:.2f}; {run.stdout.splitlines()[-1]}"


def checks(build, scratch, cache):
    for source in (resnet18, mobilenet_v2, bert, gpt2):
        yield (
            f"gradients_{source.__name__}",
            functools.partial(check, build, scratch, cache, source),
        )
    yield "lora_gpt2", functools.partial(lora_example, build, scratch, cache)
