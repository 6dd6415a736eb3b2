"""Runs both sides of the GPU benchmark, checks Cameo's results, and makes the tables."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Report = dict[str, Any]

# How many times PyTorch's speed is aimed for. The rest aim for a share of the copy's bandwidth.
TARGETS = {
    **dict.fromkeys(["mlp", "cnn", "gpt", "resnet18", "encoder"], 1.5),
    "gpt2": 0.5,
    "product_f32": 0.7,
    "product_f16": 0.35,
}
BANDWIDTH_TARGET = 0.75
COUNTS = ["dispatches", "barriers", "submissions", "up", "down"]


@dataclass
class Settings:
    program: Path
    device: str
    torch_device: str
    small: bool
    timed: bool
    kernels: bool
    deadline: float  # on time.monotonic's clock


class Side:
    """A process that answers in lines of JSON, and is ended at the deadline."""

    def __init__(self, command: list[str], deadline: float) -> None:
        self.messages = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.messages, text=True
        )
        self.deadline = deadline
        self.timer = threading.Timer(deadline - time.monotonic(), self.process.kill)
        self.timer.daemon = True
        self.timer.start()

    def read(self) -> Report:
        assert self.process.stdout
        for line in self.process.stdout:
            if line.startswith("{"):
                return dict(json.loads(line))
        status = self.process.wait()
        self.messages.seek(0)
        lines = self.messages.read().splitlines() or [f"it ended with status {status}"]
        return {"error": "out of time" if time.monotonic() >= self.deadline else lines[-1]}

    def go_on(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def end(self) -> None:
        self.go_on()
        self.process.wait()
        self.timer.cancel()
        self.messages.close()


def ask(command: list[str], deadline: float) -> Report:
    """The first answer."""
    side = Side(command, deadline)
    report = side.read()
    side.process.kill()
    side.end()
    return report


def describe(settings: Settings) -> Report:
    return ask([str(settings.program), settings.device], settings.deadline)


def start_pytorch(settings: Settings, names: list[str]) -> Side:
    script = Path(__file__).with_name("torch_side.py")
    size = "small" if settings.small else "full"
    command = [sys.executable, "-B", str(script), settings.torch_device, size, *names]
    return Side(command, settings.deadline)


def finish_pytorch(side: Side, names: list[str]) -> dict[str, Report]:
    side.go_on()
    reports = {name: side.read() for name in names}
    side.end()
    return reports


def command_for(settings: Settings, device: str, name: str) -> list[str]:
    words = {"small": settings.small, "time": settings.timed, "kernels": settings.kernels}
    return [str(settings.program), device, name, *(word for word, on in words.items() if on)]


def cpu_samples(settings: Settings, names: list[str]) -> dict[str, Report]:
    """What to check against where there is no PyTorch. It gets half of the time that is left."""
    deadline = (time.monotonic() + settings.deadline) / 2
    slowest_last = sorted(names, key=lambda name: name == "gpt2")
    return {name: ask(command_for(settings, "cpu", name), deadline) for name in slowest_last}


def measure_cameo(
    settings: Settings, names: list[str], memory: int, peer: Side | None
) -> tuple[dict[str, Report], Report]:
    """Rows get ready together, as many as memory allows, and are timed while nothing else runs.
    So this also waits for PyTorch to start, and returns what it said then."""
    at_once = max(1, min(2 * len(os.sched_getaffinity(0)) - 2, memory >> 32))
    reports: dict[str, Report] = {}
    greeting: Report = {}
    for first in range(0, len(names), at_once):
        sides = {
            name: Side(command_for(settings, settings.device, name), settings.deadline)
            for name in names[first : first + at_once]
        }
        reports |= {name: side.read() for name, side in sides.items()}
        if peer and not first:
            greeting = peer.read()
        for name, side in sides.items():
            if "error" not in reports[name]:
                assert side.process.stdin
                print(file=side.process.stdin, flush=True)
                reports[name] |= side.read()
        with ThreadPoolExecutor(len(sides)) as pool:
            list(pool.map(Side.end, sides.values()))
    return reports, greeting


# ---- Judging ----


def error_of(ours: Report, reference: Report) -> float:
    """Relative, in the Euclidean norm."""
    sample = [math.nan if x is None else x for x in ours["sample"]]
    return math.dist(sample, reference["sample"]) / math.hypot(*reference["sample"])


def tolerance(name: str, ours: Report) -> float:
    if name.endswith("_f16") or name == "gpt2":
        return 3e-3
    # AdamW turns the rounding of a tiny gradient into a whole step.
    return 5e-4 if len(ours["sample"]) == 3 else 2e-5


def verdict(name: str, ours: Report, reference: Report) -> str:
    """Empty if the row's result is right, or if it was only counted."""
    if "error" in ours:
        return f"FAILED: {ours['error']}"
    if "seconds" not in ours:
        return ""
    if "sample" not in reference:
        return f"unchecked: {reference.get('error', 'no reference')}"
    error = error_of(ours, reference)
    if error <= tolerance(name, ours):
        return ""
    return f"WRONG by {error:.1e}: {ours['sample'][:3]} for {reference['sample'][:3]}"


# ---- Tables ----


def table(rows: list[list[str]], left: tuple[int, ...] = (0,)) -> str:
    """The last column is not padded."""
    widths = [max(len(row[i]) for row in rows) for i in range(len(rows[0]) - 1)] + [0]
    lines = (
        "  ".join(
            cell.ljust(widths[i]) if i in left else cell.rjust(widths[i])
            for i, cell in enumerate(row)
        )
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)


def microseconds(seconds: float | None) -> str:
    return f"{seconds * 1e6:.1f}" if seconds else "-"


def speed_cells(name: str, ours: Report, peer: Report, bandwidth: float | None) -> list[str]:
    seconds, theirs = ours.get("seconds"), peer.get("seconds")
    rate, score, target = "", None, TARGETS.get(name, BANDWIDTH_TARGET)
    if seconds and ours["operations"]:
        rate = f"{ours['operations'] / seconds / 1e12:.3g} TFLOP/s"
    if seconds and ours["bytes"]:
        rate = f"{ours['bytes'] / seconds / 1e9:.0f} GB/s"
        score = ours["bytes"] / seconds / bandwidth if bandwidth else None
    elif seconds and theirs:
        score = theirs / seconds
    form = "{:.2f}x" if name in TARGETS else "{:.0%}"
    cells = [
        microseconds(seconds),
        microseconds(theirs),
        rate,
        form.format(score) if score else "-",
    ]
    if name == "copy":
        return [*cells, "", ""]
    return [*cells, form.format(target), "" if not score else "yes" if score >= target else "NO"]


def results_table(
    ours: dict[str, Report], peers: dict[str, Report], verdicts: dict[str, str]
) -> str:
    """A wrong result has no time. Bandwidths are shares of the faster of the two sides' copies."""
    sound = {name: {} if verdicts[name][:1].isupper() else ours[name] for name in ours}
    copies = [
        each["copy"]["seconds"] for each in (sound, peers) if "seconds" in each.get("copy", {})
    ]
    copied = ours.get("copy", {}).get("bytes")
    bandwidth = copied / min(copies) if copies and copied else None
    rows = [["", "Cameo us", "PyTorch us", "rate", "score", "target", "met", *COUNTS, ""]]
    for name, report in ours.items():
        counts = [str(report.get("counts", {}).get(key, "-")) for key in COUNTS]
        speeds = speed_cells(name, sound[name], peers.get(name, {}), bandwidth)
        rows.append([name, *speeds, *counts, verdicts[name]])
    return table(rows)


def kernel_table(runs: list[list[Report]], in_order: bool) -> str:
    """Each task's median over the runs: one by one, or else summed by op and shapes."""
    groups: dict[tuple[str, ...], list[Report]] = defaultdict(list)
    for number, same in enumerate(zip(*runs, strict=True)):
        task = same[0] | {"seconds": statistics.median(each["seconds"] for each in same)}
        key = (task["op"], f"{task['inputs']} -> {task['output']}", str(number * in_order))
        groups[key].append(task)

    def total(tasks: list[Report], key: str) -> float:
        return float(sum(task[key] for task in tasks))

    ordered = [*groups.items()]
    if not in_order:
        ordered.sort(key=lambda item: -total(item[1], "seconds"))
    ordered.insert(0, (("all", ""), [task for tasks in groups.values() for task in tasks]))
    rows = [["op", "count", "us", "us each", "dispatches", "barriers", "operands (' is strided)"]]
    for (op, operands, *_), tasks in ordered:
        seconds = total(tasks, "seconds")
        times = [microseconds(seconds), microseconds(seconds / max(len(tasks), 1))]
        counts = [f"{total(tasks, each):.0f}" for each in ("dispatches", "barriers")]
        rows.append([op, str(len(tasks)), *times, *counts, operands])
    return table(rows)
