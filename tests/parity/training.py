"""A hundred steps of each optimizer, clipping and schedule, and of groups, accumulation and mixed
precision, beside PyTorch's. run_training.c has Cameo's side, under the same names."""

import functools
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.optim import SGD, Adam, AdamW
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, SequentialLR, StepLR

STEPS = 100
TOLERANCE = 1e-3


@dataclass
class Run:
    optimizer: Callable
    schedule: Callable | None = None
    clip: Callable | None = None
    mixed: bool = False
    interval: int = 1  # steps to one of the schedule's


def warm_up(optimizer, steps):
    return LinearLR(optimizer, 1 / steps, 1, steps - 1)


def after_warm_up(decay):
    return lambda optimizer: SequentialLR(
        optimizer, [warm_up(optimizer, 10), decay(optimizer)], [10]
    )


def grouped(parameters):
    first_weight, first_bias, second_weight, second_bias = parameters
    return [
        {"params": [second_weight]},
        {"params": [first_bias, second_bias], "weight_decay": 0},
        {"params": [first_weight], "lr": 0.002, "weight_decay": 0.5},
    ]


RUNS = {
    "sgd": Run(lambda p: SGD(p, 0.3, weight_decay=0.01)),
    "momentum": Run(lambda p: SGD(p, 0.05, momentum=0.9)),
    "nesterov": Run(lambda p: SGD(p, 0.05, momentum=0.9, nesterov=True)),
    "adam": Run(lambda p: Adam(p, 0.01, weight_decay=0.01)),
    "adamw": Run(lambda p: AdamW(p, 0.01, weight_decay=0.1)),
    "clip_norm": Run(lambda p: SGD(p, 0.3, 0.5), clip=lambda p: clip_grad_norm_(p, 0.1)),
    "clip_value": Run(lambda p: SGD(p, 0.3, 0.5), clip=lambda p: clip_grad_value_(p, 0.003)),
    "warmup": Run(lambda p: AdamW(p, 0.01), lambda o: warm_up(o, 30)),
    "linear_decay": Run(lambda p: AdamW(p, 0.01), after_warm_up(lambda o: LinearLR(o, 1, 0.1, 70))),
    "cosine_decay": Run(
        lambda p: AdamW(p, 0.01), after_warm_up(lambda o: CosineAnnealingLR(o, 90))
    ),
    "step_decay": Run(lambda p: SGD(p, 0.3), lambda o: StepLR(o, 40)),
    "manual_schedule": Run(lambda p: SGD(p, 0.3), lambda o: CosineAnnealingLR(o, 10), interval=10),
    "groups": Run(lambda p: AdamW(grouped(p), 0.01, weight_decay=0.1), lambda o: warm_up(o, 30)),
    "accumulation": Run(lambda p: Adam(p, 0.01), clip=lambda p: clip_grad_norm_(p, 0.1)),
    "mixed_precision": Run(
        lambda p: AdamW(p, 0.003), clip=lambda p: clip_grad_norm_(p, 0.2), mixed=True
    ),
}


def train(run, net, x, labels):
    optimizer = run.optimizer(net.parameters())
    schedule = run.schedule(optimizer) if run.schedule else None
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24, growth_interval=8, enabled=run.mixed)
    for step in range(1, STEPS + 1):
        rate = optimizer.param_groups[0]["lr"]
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16, enabled=run.mixed):
            loss = nn.functional.cross_entropy(net(x), labels)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        if run.clip:
            run.clip(net.parameters())
        scaler.step(optimizer)
        scaler.update()
        if schedule and step % run.interval == 0:
            schedule.step()
        yield loss.item(), rate, scaler.get_scale()


def check(program, folder, name):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 8))
    x, labels = torch.randn(64, 16), torch.randint(8, (64,))
    save_file(net.state_dict(), folder / "state.safetensors")
    save_file({"x": x, "labels": labels}, folder / "data.safetensors")
    printed = subprocess.check_output([program, name], cwd=folder, text=True)
    losses, rates, scales = np.loadtxt(printed.splitlines()).T
    expected = np.array(list(train(RUNS[name], net, x, labels))).T
    np.testing.assert_allclose(losses, expected[0], rtol=TOLERANCE)
    np.testing.assert_allclose(rates, expected[1], rtol=1e-6)
    np.testing.assert_array_equal(scales, expected[2])
    error = np.max(np.abs(losses / expected[0] - 1))
    skipped = f", {np.sum(np.diff(scales) < 0)} overflows" if RUNS[name].mixed else ""
    return f"loss {losses[0]:.3f} to {losses[-1]:.3f}, within {error:.1e}{skipped}"


def checks(build, folder):
    program = build / "tests/parity/run_training"
    names = subprocess.check_output(program, text=True).split()
    assert sorted(names) == sorted(RUNS), f"only one side has {set(names) ^ set(RUNS)}"
    for name in names:
        yield f"train_{name}", functools.partial(check, program, folder, name)
