"""The weights and batches of workloads.c in PyTorch, by the same formula."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import nn

import torch_models as models

PERIOD = 1000003
WORD = 0xFFFFFFFF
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
