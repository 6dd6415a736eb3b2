"""The networks of models.h in PyTorch, with the same paths."""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional


def mlp(width: int) -> nn.Module:
    hidden = [nn.Linear(784, width), nn.ReLU(), nn.Linear(width, width // 2), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(width // 2, 10))


def cnn(width: int) -> nn.Module:
    first = [nn.Conv2d(1, width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(width, 2 * width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    head = [nn.Linear(2 * width * 7 * 7, 4 * width), nn.ReLU(), nn.Linear(4 * width, 10)]
    return nn.Sequential(*first, *second, nn.Flatten(), *head)


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Residual(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = conv_norm(inputs, outputs, 3, outputs // inputs)
        self.second = conv_norm(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if inputs == outputs else conv_norm(inputs, outputs, 1, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


def resnet18(width: int) -> nn.Module:
    widths = [width, *(width << block // 2 for block in range(8))]
    stem = [conv_norm(3, width, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 1000)]
    return nn.Sequential(*stem, *map(Residual, widths[:-1], widths[1:]), *head)


class Sizes(NamedTuple):
    layers: int
    width: int
    heads: int
    vocabulary: int
    positions: int


class CausalBlock(nn.TransformerEncoderLayer):  # type: ignore[misc, unused-ignore]
    """Written out as GPTs usually are, which spares the transposes of nn.MultiheadAttention."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:  # type: ignore[override, unused-ignore]
        attention = self.self_attn
        packed = functional.linear(self.norm1(x), attention.in_proj_weight, attention.in_proj_bias)
        query, key, value = (
            part.unflatten(2, (attention.num_heads, -1)).transpose(1, 2)
            for part in packed.chunk(3, 2)
        )
        seen = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + attention.out_proj(seen.transpose(1, 2).flatten(2))
        return x + self.linear2(functional.gelu(self.linear1(self.norm2(x)), approximate="tanh"))


class Transformer(nn.Module):  # type: ignore[misc, unused-ignore]
    """A GPT, or else an encoder, whose layers take PyTorch's fused path in inference."""

    def __init__(self, sizes: Sizes, decodes: bool) -> None:
        super().__init__()
        block = CausalBlock if decodes else nn.TransformerEncoderLayer
        arguments = (sizes.width, sizes.heads, 4 * sizes.width, 0.0, "gelu")
        self.decodes = decodes
        self.positions = nn.Parameter(torch.zeros(sizes.positions, sizes.width))
        self.tokens = nn.Embedding(sizes.vocabulary, sizes.width)
        self.blocks = nn.Sequential(
            *(block(*arguments, batch_first=True) for _ in range(sizes.layers))
        )
        self.norm = nn.LayerNorm(sizes.width)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x = self.tokens(tokens) + self.positions[: tokens.shape[1]]
        if not self.decodes:
            return self.blocks(self.norm(x))
        return functional.linear(self.norm(self.blocks(x)), self.tokens.weight)
