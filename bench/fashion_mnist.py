"""Times the Fashion-MNIST example, and then the same training in PyTorch, on the same threads.

usage: fashion_mnist.py EXAMPLE [FOLDER]

Cameo's time is that of its whole process, export and checks included. PyTorch's is that of the two
epochs alone.
"""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch import nn

EPOCHS, BATCH, RATE = 2, 64, 2e-3


def read(folder: Path, part: str) -> tuple[torch.Tensor, torch.Tensor]:
    def elements(name: str, header: int) -> torch.Tensor:
        data = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(data[header:]), dtype=torch.uint8)

    images = elements("images-idx3", 16).reshape(-1, 1, 28, 28) / 255
    return images, elements("labels-idx1", 8).long()


def time_cameo(example: str, folder: Path, threads: int) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["--provider", "cpu", "--threads", str(threads), "--output", f"{scratch}/net.onnx"]
        start = time.perf_counter()
        done = subprocess.run([example, *flags, folder], check=True, capture_output=True, text=True)
        return time.perf_counter() - start, done.stdout.splitlines()[0]


def time_pytorch(folder: Path, threads: int) -> tuple[float, str]:
    torch.set_num_threads(threads)
    torch.manual_seed(1)
    images, labels = read(folder, "train")
    net = nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10)),
    )
    adamw = torch.optim.AdamW(net.parameters(), RATE, fused=True)
    batches = [rows for _ in range(EPOCHS) for rows in torch.randperm(len(labels)).split(BATCH)]

    start = time.perf_counter()
    for step, rows in enumerate(batches):
        adamw.param_groups[0]["lr"] = RATE * min(1, EPOCHS * (1 - step / len(batches)))
        adamw.zero_grad()
        nn.functional.cross_entropy(net(images[rows]), labels[rows]).backward()
        adamw.step()
    seconds = time.perf_counter() - start

    images, labels = read(folder, "t10k")
    with torch.no_grad():
        guesses = torch.cat([net(part).argmax(1) for part in images.split(100)])
    return seconds, f"test accuracy: {(guesses == labels).float().mean():.2%}"


def main(example: str, folder: str = "/usr/share/datasets/fashion-mnist") -> None:
    threads = len(os.sched_getaffinity(0))
    ours, our_score = time_cameo(example, Path(folder), threads)
    theirs, their_score = time_pytorch(Path(folder), threads)
    print(f"Cameo: {ours:.1f} s, {our_score}")
    print(f"PyTorch {torch.__version__}: {theirs:.1f} s, {their_score}")
    print(f"Cameo is {theirs / ours:.2f} times as fast, on {threads} threads")


if __name__ == "__main__":
    main(*sys.argv[1:])
