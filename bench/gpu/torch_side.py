"""PyTorch's side of the GPU benchmark, for run.py: the workloads of ../workloads.c, eagerly.

usage: torch_side.py DEVICE full|small WORKLOAD...

It prints lines of JSON: one when it has started, and after a line of input, one for each workload.
"""

import functools
import json
import math
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch_models as models
from torch import nn
from torch.nn import functional

PERIOD = 1000003
WORD = 0xFFFFFFFF
Step = Callable[[], torch.Tensor]

KERNELS: dict[str, Callable[..., torch.Tensor]] = {
    "product": torch.matmul,
    "copy": torch.clone,
    "add": torch.add,
    "gelu": functional.gelu,
    "softmax": lambda x: functional.softmax(x, 1),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
}
TRAINED = ("mlp", "cnn", "gpt", "gpt2")


def uniform(
    name: str, dtype: torch.dtype, shape: Sequence[int], centre: float, reach: float
) -> torch.Tensor:
    count = math.prod(shape)
    seed = functools.reduce(lambda seed, letter: seed * 31 + letter, name.encode(), 0)
    x = (torch.arange(min(count, PERIOD)) + (seed * 40503 & WORD)) & WORD
    for _ in range(3):
        x = (x ^ x >> 15) * 0x2C1B3C6D & WORD
    period = (centre + reach * ((x >> 8).double() / 2**23 - 1)).to(dtype)
    return period.repeat(-(-count // PERIOD))[:count].view(*shape)


def integers(name: str, shape: Sequence[int], limit: int) -> torch.Tensor:
    return uniform(name, torch.int64, shape, limit / 2, limit / 2)


def set_weights(net: nn.Module) -> None:
    for name, x in net.state_dict().items():
        centre, reach = 0 if "bias" in name or "mean" in name else 1, 0.1
        if x.dim() > 1:
            centre, reach = 0, math.sqrt(3 * x.shape[0] / x.numel())
        if x.is_floating_point():
            x.copy_(uniform(name, x.dtype, x.shape, centre, reach))


def model_and_batch(name: str, small: bool) -> tuple[nn.Module, list[torch.Tensor]]:
    classifiers = {
        "mlp": (models.mlp, (512, (128, 784)), (32, (8, 784))),
        "cnn": (models.cnn, (32, (64, 1, 28, 28)), (4, (2, 1, 28, 28))),
        "resnet18": (models.resnet18, (64, (1, 3, 224, 224)), (4, (1, 3, 32, 32))),
    }
    if name in classifiers:
        make, full, reduced = classifiers[name]
        width, shape = reduced if small else full
        images = uniform("input", torch.float32, shape, 0, 1)
        return make(width), [images, integers("labels", shape[:1], 10)]
    sizes, batch, length = {
        "gpt": (models.Sizes(4, 128, 4, 256, 128), 16, 128),
        "gpt2": (models.Sizes(12, 768, 12, 50257, 1024), 8, 512),
        "encoder": (models.Sizes(6, 384, 12, 30522, 512), 1, 128),
    }[name]
    if small:
        sizes, batch, length = models.Sizes(2, 32, 2, 50, 16), min(batch, 2), 16
    tokens = [integers(each, (batch, length), sizes.vocabulary) for each in ("input", "labels")]
    return models.Transformer(sizes, name in TRAINED), tokens


def model_step(name: str, small: bool, device: torch.device) -> Step:
    with device:
        net, batch = model_and_batch(name, small)
        set_weights(net)
    inputs, labels = (x.cpu().pin_memory() if x.is_cuda else x for x in batch)
    net.train(name in TRAINED)

    def infer() -> torch.Tensor:
        with torch.inference_mode():
            return net(inputs.to(device, non_blocking=True)).cpu()

    if name not in TRAINED:
        return infer
    optimizer = torch.optim.AdamW(net.parameters(), 1e-3, fused=True)
    scaler = torch.amp.GradScaler(device.type) if name == "gpt2" else None

    def loss_of_batch() -> torch.Tensor:
        x, y = inputs.to(device, non_blocking=True), labels.to(device, non_blocking=True)
        return functional.cross_entropy(net(x).flatten(0, -2), y.flatten())

    def train() -> torch.Tensor:
        optimizer.zero_grad()
        if scaler:
            with torch.autocast(device.type, torch.float16):
                loss = loss_of_batch()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        else:
            loss = loss_of_batch()
            loss.backward()
            optimizer.step()
        return loss

    return train


def kernel_step(name: str, small: bool, device: torch.device) -> Step:
    op = name.removesuffix("_f32").removesuffix("_f16")
    dtype = torch.float16 if name.endswith("_f16") else torch.float32
    width = 1024 if op == "layer_norm" else 4096
    shape = [(1 << 16 if small else 1 << 28) // dtype.itemsize // width, width]
    if op == "product":
        shape = [64, 64] if small else [4096, 4096]
    shapes = {"x": shape}
    if op in ("product", "add"):
        shapes["y"] = shape
    if op == "layer_norm":
        shapes |= {"weight": [width], "bias": [width]}
    with device:
        operands = [uniform(key, dtype, each, 0, 2) for key, each in shapes.items()]
    return functools.partial(KERNELS[op], *operands)


def sample(name: str, step: Step) -> list[float]:
    if name in TRAINED:
        return [step().item() for _ in range(3)]
    result = step().flatten()
    places = len(result) - 1 - torch.arange(1024, device=result.device) * 2654435761 % len(result)
    return list(result[places].float().tolist())


def median_seconds(step: Step, device: torch.device) -> float:
    """As in measure.c."""

    def seconds_each(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            step()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return (time.perf_counter() - start) / count

    seconds_each(2)
    each = seconds_each(1)
    for _ in range(2 if each < 0.1 else 0):
        each = seconds_each(int(0.02 / each) + 1)
    rounds = 9 if each < 0.1 else 3
    return statistics.median(seconds_each(int(0.02 / each) + 1) for _ in range(rounds))


def measure(name: str, small: bool, device: torch.device) -> dict[str, Any]:
    is_model = name in (*TRAINED, "resnet18", "encoder")
    step = (model_step if is_model else kernel_step)(name, small, device)
    # On CUDA the encoder's fused path, which is what is timed, only approximates GELU.
    torch.backends.mha.set_fastpath_enabled(False)
    results = sample(name, step)
    torch.backends.mha.set_fastpath_enabled(True)
    return {"sample": results, "seconds": median_seconds(step, device)}


def main(device_name: str, size: str, *names: str) -> None:
    device = torch.device(device_name)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    # The first optimizer imports much of PyTorch, which is better done while others get ready.
    torch.optim.AdamW([torch.zeros(1, device=device)])
    print(json.dumps({"peer": f"PyTorch {torch.__version__} on {hardware}"}), flush=True)
    sys.stdin.readline()
    for name in names:
        try:
            report = measure(name, size == "small", device)
        except RuntimeError as error:
            report = {"error": str(error)}
        print(json.dumps(report), flush=True)
        torch.cuda.empty_cache()


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
