"""Makes the benchmark's models, with seeded random weights, and checks each against its source.

usage: python -m cpu.export FOLDER NAME...

FOLDER/NAME gets model.onnx; its inputs, in order, as input_0.npy and so on; PyTorch's first output
as expected.npy; and the weights as weights.pt. A model to be trained also gets labels.npy.
"""

import dataclasses
import functools
import shutil
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

import torch_models
from cpu import networks
from cpu.accuracy import TOLERANCES, relative_error
from torch_models import Sizes

Inputs = Callable[[], dict[str, Tensor]]
ENCODER = Sizes(6, 384, 12, 30522, 512)
DISTILGPT2 = Sizes(6, 768, 12, 50257, 1024)
CACHES = [f"{layer}.{part}" for layer in range(DISTILGPT2.layers) for part in ("key", "value")]


@dataclasses.dataclass(frozen=True)
class Model:
    make: Callable[[], nn.Module]
    inputs: Inputs
    other_sizes: Inputs | None = None  # the axes in which these differ are dynamic
    outputs: tuple[str, ...] = ("output",)
    opset: int = 17
    trained: bool = False


def floats(*shape: int) -> Inputs:
    return lambda: {"input": torch.randn(shape)}


def tokens(limit: int, *shape: int) -> Inputs:
    return lambda: {"input_ids": torch.randint(limit, shape)}


def padded(*lengths: int) -> Inputs:
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    return lambda: tokens(8000, *mask.shape)() | {"attention_mask": mask.long()}


def continued_text(before: int, length: int) -> Inputs:
    return lambda: (
        tokens(DISTILGPT2.vocabulary, 1, length)()
        | {f"past_key_values.{name}": torch.randn(1, 12, before, 64) for name in CACHES}
    )


IMAGE = floats(1, 3, 224, 224)
mlp = functools.partial(torch_models.mlp, 512)
cnn = functools.partial(torch_models.cnn, 32)
resnet18 = functools.partial(torch_models.resnet18, 64)
encoder = functools.partial(torch_models.Transformer, ENCODER, False)
gpt = functools.partial(torch_models.Transformer, Sizes(4, 128, 4, 256, 128), True)

MODELS = {
    "mlp": Model(mlp, floats(1, 784)),
    "resnet18": Model(resnet18, IMAGE),
    "resnet50": Model(lambda: networks.resnet((3, 4, 6, 3)), IMAGE),
    "mobilenet_v2": Model(networks.mobilenet_v2, IMAGE),
    "encoder": Model(encoder, tokens(30522, 1, 128)),
    # An export of PyTorch's own encoder layer fixes the length.
    "encoder_dynamic": Model(lambda: networks.bert(ENCODER), padded(128), padded(37, 20)),
    "train_mlp": Model(mlp, floats(128, 784), trained=True),
    "train_cnn": Model(cnn, floats(64, 1, 28, 28), trained=True),
    "train_gpt": Model(gpt, tokens(256, 16, 128), trained=True),
    "distilgpt2": Model(
        lambda: networks.CachedGPT(DISTILGPT2),
        continued_text(32, 1),
        continued_text(5, 3),
        ("logits", *(f"present.{name}" for name in CACHES)),
    ),
    "efficientnet_b0": Model(networks.efficientnet_b0, IMAGE),
    "resnext26": Model(lambda: networks.resnet((2, 2, 2, 2), 32, 128), floats(1, 3, 160, 160)),
    "shufflenet_v2": Model(networks.shufflenet_v2, IMAGE),
    "densenet": Model(lambda: networks.densenet((4, 8, 12, 8)), floats(1, 3, 192, 192)),
    "unet": Model(lambda: networks.unet(16, 4), floats(1, 3, 160, 160)),
    "convnext": Model(lambda: networks.convnext(64, (2, 2, 6, 2)), IMAGE),
    "conv1d": Model(lambda: networks.temporal(80, 192), floats(1, 80, 1000)),
    "lstm": Model(lambda: networks.recurrent(nn.LSTM, 80, 256, False), floats(1, 100, 80)),
    "gru": Model(lambda: networks.recurrent(nn.GRU, 64, 128, True), floats(16, 50, 64)),
    "vit": Model(lambda: networks.vit(12, 192, 3, 196), IMAGE),
    # Before opset 17, an exporter writes a layer norm out in pieces.
    "bert_batch4": Model(
        lambda: networks.bert(Sizes(4, 256, 4, 8000, 64)), padded(64, 50, 33, 61), opset=14
    ),
    "odd": Model(networks.odd, floats(3, 3, 151, 203)),
    "mlp_batch256": Model(mlp, floats(256, 784)),
    "resnet18_batch8": Model(resnet18, floats(8, 3, 112, 112)),
    "mobilenet_v2_batch8": Model(networks.mobilenet_v2, floats(8, 3, 160, 160)),
    "cnn_batch64": Model(cnn, floats(64, 1, 28, 28)),
    "cnn_batch640": Model(cnn, floats(640, 1, 28, 28)),
    "nodes200": Model(lambda: networks.deep(50), floats(1, 16)),
    "nodes2000": Model(lambda: networks.deep(500), floats(1, 16)),
}


def set_weights(net: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    """No two vectors are equal, or the exporter would merge them. Batch norms get statistics near
    their inputs' own, as training leaves them, so that nothing fades into subnormal numbers."""
    for name, x in net.named_parameters():
        if x.dim() == 1:
            x.uniform_(*((-0.1, 0.1) if "bias" in name else (0.5, 1.0)))
        elif name.startswith(("tokens", "positions")):
            x.normal_(0, 0.05)
    norms = [each for each in net.modules() if isinstance(each, nn.BatchNorm1d | nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    if norms:
        net.train()(*inputs)
    for norm in norms:
        spread = norm.running_var.sqrt()
        norm.running_mean += 0.1 * spread * torch.randn_like(spread)
        norm.running_var *= torch.empty_like(spread).uniform_(1, 1.5)


def first_output(net: nn.Module, inputs: dict[str, Tensor]) -> Tensor:
    result = net(*inputs.values())
    return result[0] if isinstance(result, tuple) else result


def dynamic_axes(samples: list[dict[str, Tensor]]) -> dict[str, dict[int, str]]:
    """The samples are the usual inputs, and perhaps ones of other sizes."""
    return {
        name: {
            axis: ("batch", "sequence", "past")[axis]
            for axis, size in enumerate(x.shape)
            if size != samples[-1][name].shape[axis]
        }
        for name, x in samples[0].items()
    }


def export(name: str, folder: Path) -> None:
    model = MODELS[name]
    torch.manual_seed(0)
    net = model.make().requires_grad_(False)
    samples = [each() for each in (model.inputs, model.other_sizes) if each]
    inputs = tuple(samples[0].values())
    set_weights(net, inputs)
    net.eval()
    # Folding would transpose the weights to be trained, and untie those that are shared.
    torch.onnx.export(
        net,
        inputs,
        folder / "model.onnx",
        dynamo=False,
        opset_version=model.opset,
        input_names=[*samples[0]],
        output_names=[*model.outputs],
        dynamic_axes=dynamic_axes(samples),
        do_constant_folding=not model.trained,
    )

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    expected = [first_output(net, sample).numpy() for sample in samples]
    for sample, wanted in zip(samples, expected, strict=True):
        result = session.run(None, {key: x.numpy() for key, x in sample.items()})[0]
        error = relative_error(result, wanted)
        if not error < TOLERANCES["f32"]:
            sys.exit(f"the export of {name} differs from its source by {error:.2g}")

    torch.save(net.state_dict(), folder / "weights.pt")
    np.save(folder / "expected.npy", expected[0])
    for number, x in enumerate(inputs):
        np.save(folder / f"input_{number}.npy", x.numpy())
    if model.trained:
        *shape, classes = expected[0].shape
        np.save(folder / "labels.npy", torch.randint(classes, shape).numpy())


def main(cache: str, *names: str) -> None:
    warnings.simplefilter("ignore")
    torch.backends.mha.set_fastpath_enabled(False)  # which has no export
    for name in names:
        print(f"exporting {name}", file=sys.stderr)
        folder, partial = Path(cache, name), Path(cache, name + ".part")
        partial.mkdir(parents=True, exist_ok=True)
        export(name, partial)
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
