"""`cameo train` on small models from both of PyTorch's exporters, beside the same steps in PyTorch.
The files are exported at other sizes than they are trained at."""

import functools
import subprocess

import exports
import numpy as np
import torch
from torch import nn
from torch.nn import functional

ROWS, STEPS = 9, 4
TOLERANCE = 1e-4


class Model(nn.Module):
    def __init__(self, call, **members):
        super().__init__()
        self.call = call
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, *inputs):
        return self.call(self, *inputs)


def of_tokens(logits, labels):
    return functional.cross_entropy(logits.transpose(1, 2), labels)


# Each gives a model, its loss, and a function from a count of rows and a length to the inputs and
# the labels.


def batch_norms():
    layers = [nn.Conv2d(3, 5, 3, 2, 1), nn.BatchNorm2d(5, momentum=0.3), nn.ReLU()]
    layers += [nn.MaxPool2d(3, 2, 1), nn.Conv2d(5, 10, (3, 2), groups=5), nn.Hardswish()]
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(10, 7), nn.BatchNorm1d(7)]
    return (
        Model(lambda m, x: m.body(x), body=nn.Sequential(*layers)),
        functional.cross_entropy,
        lambda n, t: (torch.randn(n, 3, 3 * t, 2 * t + 1), torch.randint(7, (n,))),
    )


def lstm():
    model = Model(
        lambda m, ids: m.head(m.lstm(m.table(ids))[0]),
        table=nn.Embedding(11, 6),
        lstm=nn.LSTM(6, 5, 2, batch_first=True, bidirectional=True),
        head=nn.Linear(10, 4),
    )
    return model, of_tokens, lambda n, t: (torch.randint(11, (n, t)), torch.randint(4, (n, t)))


def tied_and_padded():
    def call(m, ids):
        x = m.table(ids)
        q, k, v = m.mix(m.first(x)).unflatten(2, (3, 2, 4)).permute(2, 0, 3, 1, 4)
        seen = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return m.head(m.last(functional.gelu(x + seen.transpose(1, 2).flatten(2))))

    def rows(n, t):
        is_padding = torch.arange(t) > torch.arange(n)[:, None]
        return torch.randint(13, (n, t)), torch.randint(13, (n, t)).masked_fill(is_padding, -100)

    norms = {"first": nn.LayerNorm(8), "last": nn.LayerNorm(8)}
    model = Model(
        call, table=nn.Embedding(13, 8), mix=nn.Linear(8, 24), head=nn.Linear(8, 13), **norms
    )
    model.head.weight = model.table.weight
    return model, of_tokens, rows


def segmentation():
    def call(m, x):
        inner = m.norm(m.down(x))
        wide = functional.interpolate(inner, scale_factor=2.0, mode="bilinear")
        return m.head(torch.cat([wide, m.up(inner), x], 1))

    model = Model(
        call,
        down=nn.Conv2d(2, 4, 3, 2, 1, padding_mode="reflect"),
        norm=nn.GroupNorm(2, 4),
        up=nn.ConvTranspose2d(4, 3, 3, 2, 1, 1),
        head=nn.Conv2d(9, 3, 1),
    )
    return (
        model,
        functional.cross_entropy,
        lambda n, t: (torch.randn(n, 2, 2 * t, 4 * t), torch.randint(3, (n, 2 * t, 4 * t))),
    )


def two_inputs_and_heads():
    def call(m, steps, extra):
        last = m.gru(steps)[1][0] + m.mix(extra)
        return torch.sigmoid(m.head(last)).squeeze(1), m.other(last)

    heads = {"head": nn.Linear(5, 1), "other": nn.Linear(5, 2)}
    return (
        Model(call, gru=nn.GRU(3, 5, batch_first=True), mix=nn.Linear(7, 5), **heads),
        functional.binary_cross_entropy,
        lambda n, t: (torch.randn(n, t, 3), torch.randn(n, 7), torch.randint(2, (n,)).float()),
    )


def first_of(outputs):
    return outputs[0] if isinstance(outputs, tuple) else outputs


def export(model, given, other, path, dynamo):
    """As docs/gradients.md advises, so that the file has the model's parameters."""
    unfolded = {"optimize": False} if dynamo else {"do_constant_folding": False}
    exports.export(model.eval(), given, other, path, dynamo, **unfolded)


def check(build, scratch, source, dynamo):
    torch.manual_seed(1)
    model, loss_of, rows = source()
    (*example, _), (*inputs, labels) = rows(2, 5), rows(ROWS, 6)
    given, other = ({f"x{i}": x for i, x in enumerate(each)} for each in (example, inputs))
    path, tuned, history = scratch / "model.onnx", scratch / "tuned.onnx", scratch / "history.csv"
    export(model, given, other, path, dynamo)

    command = [build / "cameo", "train", path, "-o", tuned, "--history", history]
    for name, x in [*other.items(), ("labels", labels)]:
        np.save(file := scratch / f"{name}.npy", x.numpy())
        command += ["--labels" if x is labels else "--input", file]
    command += ["--provider=cpu", f"--epochs={STEPS}"]
    command += ["--optimizer=sgd", "--learning-rate=0.05", "--momentum=0.9"]
    in_parts = ["--untie", "--batch-size", "4", "--accumulate", "3"]
    command += ["--train-batch-norm"] if source is batch_norms else in_parts
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr

    optimizer, losses = torch.optim.SGD(model.train().parameters(), 0.05, 0.9), []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = loss_of(first_of(model(*inputs)), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    found = np.genfromtxt(history, delimiter=",", names=True)["loss"]
    np.testing.assert_allclose(found, losses, rtol=TOLERANCE)
    outputs = exports.in_runtime(tuned, exports.as_arrays(other))[:1]
    error = exports.error_of(outputs, [first_of(model.eval()(*inputs)).detach().numpy()])
    assert error < TOLERANCE, f"the tuned file is off by {error:.1e}"
    return f"losses within {np.abs(found / losses - 1).max():.1e}, and the tuned file {error:.1e}"


def checks(build, scratch):
    for source in (batch_norms, lstm, tied_and_padded, segmentation, two_inputs_and_heads):
        for exporter in ("torchscript", "dynamo"):
            name = f"tune_{source.__name__}_{exporter}"
            yield name, functools.partial(check, build, scratch, source, exporter == "dynamo")
