"""PyTorch's side of the GPU benchmark, for run.py: the workloads of ../workloads.c, eagerly.

usage: torch_side.py DEVICE full|small WORKLOAD...

It prints lines of JSON: one when it has started, and after a line of input, one for each workload.
"""

import functools
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from torch_workloads import TRAINED, model_and_batch, set_weights, uniform

Step = Callable[[], torch.Tensor]

KERNELS: dict[str, Callable[..., torch.Tensor]] = {
    "product": torch.matmul,
    "copy": torch.clone,
    "add": torch.add,
    "gelu": functional.gelu,
    "softmax": lambda x: functional.softmax(x, 1),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
}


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
