"""PyTorch's ways to do each kind of work, for peers.py. The first is plain eager code."""

import copy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cpu.contenders import Message
from cpu.export import MODELS
from torch_workloads import model_and_batch, set_weights

Run = Callable[[], Any]


def source_of(request: Message) -> nn.Module:
    folder = Path(request["model"]).parent
    with torch.device("meta"):
        net = MODELS[folder.name].make()
    net.load_state_dict(torch.load(folder / "weights.pt"), assign=True)
    return net


def channels_last(net: nn.Module, images: Tensor) -> tuple[nn.Module, list[Tensor]]:
    layout: Any = {"memory_format": torch.channels_last}
    return copy.deepcopy(net).to(**layout), [images.to(**layout)]


def inference(net: Callable[..., Any], inputs: list[Tensor]) -> Run:
    def run() -> Any:
        with torch.inference_mode():
            return net(*inputs)

    return run


def caller(request: Message) -> Callable[[list[Tensor]], Any]:
    net = source_of(request).eval()
    return lambda inputs: inference(net, inputs)()


def infer(request: Message, inputs: list[Tensor]) -> Iterator[Run]:
    net = source_of(request).eval()
    yield inference(net, inputs)
    if inputs[0].dim() == 4:
        yield inference(*channels_last(net, inputs[0]))


def training(net: nn.Module, inputs: list[Tensor], labels: Tensor) -> Run:
    optimizer = torch.optim.AdamW(net.parameters(), fused=True)

    def step() -> float:
        optimizer.zero_grad()
        loss = functional.cross_entropy(net(*inputs).flatten(0, -2), labels.flatten())
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def training_ways(net: nn.Module, inputs: list[Tensor], labels: Tensor) -> Iterator[Run]:
    yield training(net, inputs, labels)
    if inputs[0].dim() == 4:
        yield training(*channels_last(net, inputs[0]), labels)


def train(request: Message, inputs: list[Tensor]) -> Iterator[Run]:
    return training_ways(source_of(request), inputs, torch.from_numpy(np.load(request["labels"])))


def train_modules(request: Message, _: list[Tensor]) -> Iterator[Run]:
    net, (inputs, labels) = model_and_batch(request["model"], False)
    set_weights(net)
    return training_ways(net, [inputs], labels)
