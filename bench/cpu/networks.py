"""Networks that only the CPU benchmark times, in plain PyTorch. ../torch_models.py has the rest."""

import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from torch_models import Sizes, Transformer

Activation = Callable[[], nn.Module]


class Wired(nn.Module):  # type: ignore[misc, unused-ignore]
    """Named parts, and a function of them and of the inputs."""

    def __init__(self, wiring: Callable[..., Tensor], **parts: nn.Module) -> None:
        super().__init__()
        self.wiring = wiring
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.wiring(self, *inputs)


def unit(
    inputs: int,
    outputs: int,
    kernel: int = 1,
    stride: int = 1,
    groups: int = 1,
    activation: Activation = nn.ReLU,
) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation())


def residual(*layers: nn.Module) -> nn.Module:
    return Wired(lambda self, x: x + self.body(x), body=nn.Sequential(*layers))


def classifier(*layers: nn.Module, width: int) -> nn.Module:
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000))


# ---- Bottlenecks ----


def bottleneck(inputs: int, middle: int, outputs: int, stride: int, groups: int) -> nn.Module:
    last = unit(middle, outputs, activation=nn.Identity)
    body = nn.Sequential(unit(inputs, middle), unit(middle, middle, 3, stride, groups), last)
    same = inputs == outputs
    shortcut = nn.Identity() if same else unit(inputs, outputs, 1, stride, 1, nn.Identity)
    return Wired(
        lambda self, x: (self.body(x) + self.shortcut(x)).relu(), body=body, shortcut=shortcut
    )


def resnet(depths: tuple[int, ...], groups: int = 1, middle: int = 64) -> nn.Module:
    """ResNet-50 has the depths 3, 4, 6, 3. ResNeXt has 32 groups, and a middle of 128."""
    layers, width = [unit(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)], 64
    for stage, depth in enumerate(depths):
        for block in range(depth):
            stride = 2 if stage and not block else 1
            layers.append(bottleneck(width, middle << stage, 256 << stage, stride, groups))
            width = 256 << stage
    return classifier(*layers, width=width)


def squeeze_and_excite(width: int, squeezed: int) -> nn.Module:
    gate = [nn.Conv2d(width, squeezed, 1), nn.SiLU(), nn.Conv2d(squeezed, width, 1), nn.Sigmoid()]
    return Wired(
        lambda self, x: x * self.gate(x), gate=nn.Sequential(nn.AdaptiveAvgPool2d(1), *gate)
    )


def inverted_bottlenecks(
    stages: list[tuple[int, int, int, int, int]], activation: Activation, excites: bool
) -> nn.Module:
    """A stage is its expansion, channels, blocks, stride and kernel."""
    layers, width = [unit(3, 32, 3, 2, 1, activation)], 32
    for expansion, outputs, blocks, first_stride, kernel in stages:
        for stride in [first_stride] + [1] * (blocks - 1):
            wide = width * expansion
            body = [unit(width, wide, activation=activation)] if expansion > 1 else []
            body.append(unit(wide, wide, kernel, stride, wide, activation))
            body += [squeeze_and_excite(wide, width // 4)] if excites else []
            body.append(unit(wide, outputs, activation=nn.Identity))
            layers.append((residual if width == outputs else nn.Sequential)(*body))
            width = outputs
    return classifier(*layers, unit(width, 1280, activation=activation), width=1280)


def mobilenet_v2() -> nn.Module:
    early = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2)]
    late = [(6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    return inverted_bottlenecks([(*stage, 3) for stage in early + late], nn.ReLU6, False)


def efficientnet_b0() -> nn.Module:
    early = [(1, 16, 1, 1, 3), (6, 24, 2, 2, 3), (6, 40, 2, 2, 5), (6, 80, 3, 2, 3)]
    late = [(6, 112, 3, 1, 5), (6, 192, 4, 2, 5), (6, 320, 1, 1, 3)]
    return inverted_bottlenecks(early + late, nn.SiLU, True)


# ---- Splitting and joining channels ----


def shuffle_block(inputs: int, outputs: int) -> nn.Module:
    half, stride = outputs // 2, 1 if inputs == outputs else 2

    def separable(width: int) -> list[nn.Module]:
        return [unit(width, width, 3, stride, width, nn.Identity), unit(width, half)]

    def wiring(self: nn.Module, x: Tensor) -> Tensor:
        left, right = x.chunk(2, 1) if stride == 1 else (x, x)
        x = torch.cat([self.left(left), self.right(right)], 1)
        batch, _, height, width = x.shape
        return x.view(batch, 2, half, height, width).transpose(1, 2).flatten(1, 2)

    left = nn.Identity() if stride == 1 else nn.Sequential(*separable(inputs))
    right = nn.Sequential(unit(half if stride == 1 else inputs, half), *separable(half))
    return Wired(wiring, left=left, right=right)


def shufflenet_v2() -> nn.Module:
    widths = [24] + [116] * 4 + [232] * 8 + [464] * 4
    blocks = itertools.starmap(shuffle_block, itertools.pairwise(widths))
    stem = [unit(3, 24, 3, 2), nn.MaxPool2d(3, 2, 1)]
    return classifier(*stem, *blocks, unit(464, 1024), width=1024)


def densenet(depths: tuple[int, ...], growth: int = 32) -> nn.Module:
    def preactivated(inputs: int, outputs: int, kernel: int) -> list[nn.Module]:
        conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
        return [nn.BatchNorm2d(inputs), nn.ReLU(), conv]

    layers, width = [unit(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)], 64
    for stage, depth in enumerate(depths):
        if stage:
            layers += [*preactivated(width, width // 2, 1), nn.AvgPool2d(2)]
            width //= 2
        for _ in range(depth):
            body = preactivated(width, 4 * growth, 1) + preactivated(4 * growth, growth, 3)
            layers.append(
                Wired(lambda self, x: torch.cat([x, self.body(x)], 1), body=nn.Sequential(*body))
            )
            width += growth
    return classifier(*layers, nn.BatchNorm2d(width), nn.ReLU(), width=width)


def unet(width: int, levels: int) -> nn.Module:
    """Its levels grow again by transposed convolutions and by interpolation, in turn."""

    def twice(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(unit(inputs, outputs, 3), unit(outputs, outputs, 3))

    def level(width: int, below: int) -> nn.Module:
        if not below:
            return nn.Identity()
        wide = 2 * width
        up = [nn.ConvTranspose2d(wide, width, 2, 2)]
        if below % 2 == 0:
            up = [nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(wide, width, 1)]
        return Wired(
            lambda self, x: self.join(torch.cat([x, self.inner(x)], 1)),
            inner=nn.Sequential(nn.MaxPool2d(2), twice(width, wide), level(wide, below - 1), *up),
            join=twice(wide, width),
        )

    return nn.Sequential(twice(3, width), level(width, levels), nn.Conv2d(width, 2, 1))


# ---- Other convolutions ----


def convnext(width: int, depths: tuple[int, ...]) -> nn.Module:
    def channels_last(width: int, *layers: nn.Module) -> nn.Module:
        return Wired(
            lambda self, x: self.body(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2),
            body=nn.Sequential(nn.LayerNorm(width, 1e-6), *layers),
        )

    layers = [nn.Conv2d(3, width, 4, 4), channels_last(width)]
    for stage, depth in enumerate(depths):
        if stage:
            layers += [channels_last(width), nn.Conv2d(width, 2 * width, 2, 2)]
            width *= 2
        for _ in range(depth):
            mix = [nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)]
            depthwise = nn.Conv2d(width, width, 7, padding=3, groups=width)
            layers.append(residual(depthwise, channels_last(width, *mix)))
    return classifier(*layers, width=width)


def temporal(features: int, width: int) -> nn.Module:
    """Dilated convolutions over (batch, features, time)."""
    layers = [nn.Conv1d(features, width, 5, 2, 2), nn.GELU()]
    for dilation in (1, 2, 4, 8, 1, 2, 4, 8):
        wide = nn.Conv1d(width, width, 3, padding=dilation, dilation=dilation)
        layers.append(residual(wide, nn.BatchNorm1d(width), nn.ReLU(), nn.Conv1d(width, width, 1)))
    return nn.Sequential(*layers, nn.Conv1d(width, 29, 1))


def odd() -> nn.Module:
    """No size is a multiple of a vector or of a tile."""
    return nn.Sequential(
        unit(3, 19, 5, 2, activation=nn.LeakyReLU),
        unit(19, 37, 3),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        residual(nn.Conv2d(37, 53, (1, 7), padding=(0, 3)), nn.ReLU(), unit(53, 37, 3)),
        unit(37, 75, 3, 2, activation=nn.Hardswish),
        residual(unit(75, 75, 3, groups=5), nn.Conv2d(75, 75, 3, padding=2, dilation=2)),
        nn.AvgPool2d(3, 2, 1),
        unit(75, 131, 3),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(131, 333),
        nn.Tanh(),
        nn.Linear(333, 77),
    )


# ---- Sequences ----


def recurrent(layer: type[nn.RNNBase], features: int, width: int, both_ways: bool) -> nn.Module:
    return Wired(
        lambda self, x: self.head(self.layers(x)[0]),
        layers=layer(features, width, 2, batch_first=True, bidirectional=both_ways),
        head=nn.Linear(2 * width if both_ways else width, 32),
    )


def attention(width: int, heads: int) -> nn.Module:
    """Written out, with a projection for each of the query, the key and the value."""

    def wiring(self: nn.Module, x: Tensor, mask: Tensor | None = None) -> Tensor:
        query, key, value = (
            part(x).view(*x.shape[:2], heads, width // heads).transpose(1, 2)
            for part in (self.query, self.key, self.value)
        )
        scores = query @ key.transpose(2, 3) / math.sqrt(width // heads)
        weights = (scores if mask is None else scores + mask).softmax(-1)
        return self.out((weights @ value).transpose(1, 2).flatten(2))

    names = ("query", "key", "value", "out")
    return Wired(wiring, **{name: nn.Linear(width, width) for name in names})


def feed_forward(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


def vit(layers: int, width: int, heads: int, patches: int) -> nn.Module:
    def wiring(self: nn.Module, images: Tensor) -> Tensor:
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.first.weight.expand(x.shape[0], 1, -1), x], 1) + self.positions.weight
        return self.head(self.blocks(x)[:, 0])

    parts = [part for _ in range(layers) for part in (attention(width, heads), feed_forward(width))]
    blocks = [residual(nn.LayerNorm(width), part) for part in parts]
    return Wired(
        wiring,
        patches=nn.Conv2d(3, width, 16, 16),
        first=nn.Embedding(1, width),
        positions=nn.Embedding(patches + 1, width),
        blocks=nn.Sequential(*blocks, nn.LayerNorm(width)),
        head=nn.Linear(width, 1000),
    )


def bert(sizes: Sizes) -> nn.Module:
    """Of tokens, and of a mask that is 0 for padding."""
    width = sizes.width

    def block() -> nn.Module:
        return Wired(
            lambda self, x, mask: self.rest(x + self.attention(x, mask)),
            attention=attention(width, sizes.heads),
            rest=nn.Sequential(
                nn.LayerNorm(width), residual(feed_forward(width)), nn.LayerNorm(width)
            ),
        )

    def wiring(self: nn.Module, tokens: Tensor, mask: Tensor) -> Tensor:
        x = self.norm(self.tokens(tokens) + self.positions.weight[: tokens.shape[1]])
        penalty = (1 - mask[:, None, None, :].float()) * -10000.0
        for each in self.blocks:
            x = each(x, penalty)
        return x

    return Wired(
        wiring,
        tokens=nn.Embedding(sizes.vocabulary, width),
        positions=nn.Embedding(sizes.positions, width),
        norm=nn.LayerNorm(width),
        blocks=nn.ModuleList(block() for _ in range(sizes.layers)),
    )


class CachedGPT(Transformer):
    """Tokens, and each layer's past keys and values, to logits and the present ones."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes, True)

    def forward(self, tokens: Tensor, *pasts: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override, unused-ignore]
        before = pasts[0].shape[2]
        seen = torch.arange(before + tokens.shape[1])
        visible = seen <= seen[before:, None]
        x = self.tokens(tokens) + self.positions[seen[before:]]
        presents: list[Tensor] = []
        for block, old_key, old_value in zip(self.blocks, pasts[::2], pasts[1::2], strict=True):
            own = block.self_attn
            packed = functional.linear(block.norm1(x), own.in_proj_weight, own.in_proj_bias)
            query, key, value = (
                part.view(*x.shape[:2], own.num_heads, own.head_dim).transpose(1, 2)
                for part in packed.split(own.embed_dim, 2)
            )
            key, value = torch.cat([old_key, key], 2), torch.cat([old_value, value], 2)
            presents += [key, value]
            mixed = functional.scaled_dot_product_attention(query, key, value, visible)
            x = x + own.out_proj(mixed.transpose(1, 2).flatten(2))
            hidden = functional.gelu(block.linear1(block.norm2(x)), approximate="tanh")
            x = x + block.linear2(hidden)
        return functional.linear(self.norm(x), self.tokens.weight), *presents


def deep(blocks: int) -> nn.Module:
    """Many nodes with little work: four in each block."""
    return nn.Sequential(
        *(residual(nn.LayerNorm(16), nn.Linear(16, 16), nn.Tanh()) for _ in range(blocks))
    )
