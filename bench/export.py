"""Times exporting ResNet-18 with Cameo, and then with torch.onnx.export, to the same folder.

usage: export.py PROGRAM [FOLDER]

PROGRAM comes from `ninja -C build bench/export`. Each side writes a new file with a dynamic batch
at opset 17, and its median counts. PyTorch uses its TorchScript exporter, and does not sync its
file, so Cameo's sync is shown apart.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import torch
from torch import nn

RUNS = 7


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Block(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = conv_norm(inputs, outputs, 3, stride)
        self.second = conv_norm(outputs, outputs, 3, 1)
        self.shortcut = conv_norm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.second(torch.relu(self.first(x))) + self.shortcut(x))


def resnet() -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [conv_norm(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)]
    return nn.Sequential(*stem, *map(Block, widths[:-1], widths[1:]), *head).eval()


def time_pytorch(net: nn.Module, path: Path) -> float:
    path.unlink(missing_ok=True)
    images = torch.randn(1, 3, 224, 224)
    start = time.perf_counter()
    torch.onnx.export(
        net,
        (images,),
        str(path),
        input_names=["images"],
        dynamic_axes={"images": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    return time.perf_counter() - start


def main(program: str, folder: str | None = None) -> None:
    warnings.simplefilter("ignore", DeprecationWarning)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        ours, theirs = Path(scratch, "cameo.onnx"), Path(scratch, "torch.onnx")
        lines = subprocess.check_output([program, ours, str(RUNS)], text=True).splitlines()
        net = resnet()
        pytorch = statistics.median(time_pytorch(net, theirs) for _ in range(RUNS))
        sizes = [path.stat().st_size / 1e6 for path in (ours, theirs)]
    runs = [json.loads(line) for line in lines]
    cameo, sync = (statistics.median(run[key] for run in runs) for key in ("seconds", "sync"))
    extra, weights = runs[-1]["extra"], runs[-1]["weights"]
    print(
        f"Cameo    {cameo * 1e3:7.1f} ms for {sizes[0]:.1f} MB, and {sync * 1e3:.1f} ms to sync it"
    )
    print(f"PyTorch  {pytorch * 1e3:7.1f} ms for {sizes[1]:.1f} MB")
    print(f"ratio    {pytorch / cameo:7.1f}, or {pytorch / (cameo + sync):.1f} with the sync")
    print(f"memory   {extra / 1e6:7.1f} MB beyond the weights, or {extra / weights:.1%} of them")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
