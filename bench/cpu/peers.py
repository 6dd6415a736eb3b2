"""A peer's side of the CPU benchmark. contenders.py has the protocol.

usage: python -m cpu.peers ENGINE

An engine gives one or more ways to do the work, and the fastest of them is timed.
"""

import functools
import importlib.util
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cpu.contenders import Message

Run = Callable[[], Any]
Arrays = list[np.ndarray]
ADDS, TOKENS = 1000, 64  # as in contender.c


def decoding(step: Callable[[list[Any]], Any], inputs: list[Any]) -> Run:
    """The cache grows for a number of tokens, and then starts again from the given one."""

    def logits() -> Iterator[Any]:
        while True:
            pasts = inputs[1:]
            for _ in range(TOKENS):
                result, *pasts = step([inputs[0], *pasts])
                yield result

    return logits().__next__


def run_onnxruntime(request: Message, inputs: Arrays) -> Iterator[Run]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = request["threads"]
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(request["model"], options, ["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]

    def step(values: Arrays) -> Any:
        return session.run(None, dict(zip(names, values, strict=True)))

    if request["kind"] == "decode":
        yield decoding(step, inputs)
        return
    yield lambda: step(inputs)[0]

    # Bound buffers spare it most of what a call from Python costs.
    result, binding = step(inputs)[0], session.io_binding()
    for name, x in zip(names, inputs, strict=True):
        binding.bind_cpu_input(name, x)
    output = onnxruntime.OrtValue.ortvalue_from_numpy(result)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, output)
    yield lambda: session.run_with_iobinding(binding) or result


def run_openvino(request: Message, inputs: Arrays) -> Iterator[Run]:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": request["threads"],
        "INFERENCE_PRECISION_HINT": "f32",
    }
    model = openvino.Core().compile_model(request["model"], "CPU", settings)
    runner = model.create_infer_request()
    if request["kind"] == "decode":
        yield decoding(lambda values: runner.infer(values, True).to_tuple(), inputs)
        return
    result = runner.infer(inputs, True, True)[0]
    # Its base class has no Python between the call and the engine.
    infer = super(type(runner), runner).infer
    yield lambda: (infer({}, True, True), result)[1]


def ncnn_files(model: Path) -> list[str]:
    """Its converter's, kept beside the model."""
    kept = [model.with_suffix(suffix) for suffix in (".ncnn.param", ".ncnn.bin")]
    if not kept[-1].exists():
        package = importlib.util.find_spec("pnnx")  # importing it would bring PyTorch in
        if not package or not package.origin:
            raise ModuleNotFoundError("pnnx is not installed")
        with tempfile.TemporaryDirectory(dir=model.parent) as folder:
            Path(folder, model.name).symlink_to(model)
            command = [str(Path(package.origin).with_name("pnnx")), model.name, "fp16=0"]
            subprocess.run(command, cwd=folder, capture_output=True, check=True)
            for path in kept:
                Path(folder, path.name).rename(path)
    return [str(path) for path in kept]


def run_ncnn(request: Message, inputs: Arrays) -> Iterator[Run]:
    import ncnn

    if len(inputs[0]) > 1 or inputs[0].dtype != np.float32:
        raise ValueError("it is timed only on one row of floats")
    net = ncnn.Net()
    net.opt.num_threads = request["threads"]
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    graph, weights = ncnn_files(Path(request["model"]))
    if net.load_param(graph) or net.load_model(weights):
        raise ValueError("it cannot load what its converter wrote")
    x = ncnn.Mat(inputs[0][0]).clone()

    def run() -> Any:
        with net.create_extractor() as extractor:
            extractor.input("in0", x)
            return extractor.extract("out0")[1]

    yield run


def run_torch(request: Message, inputs: Arrays) -> Iterator[Run]:
    import torch

    from cpu import torch_runs

    torch.set_num_threads(request["threads"])
    tensors = [torch.from_numpy(x) for x in inputs]
    if request["kind"] == "decode":
        yield decoding(torch_runs.caller(request), tensors)
    elif request["kind"] == "add":
        yield functools.partial(add, torch.arange(16.0), torch.arange(16.0))
    else:
        yield from getattr(torch_runs, request["kind"])(request, tensors)


def add(a: Any, b: Any) -> Any:
    for _ in itertools.repeat(None, ADDS - 1):
        a + b
    return a + b


ENGINES = {
    "onnxruntime": run_onnxruntime,
    "torch": run_torch,
    "openvino": run_openvino,
    "ncnn": run_ncnn,
}


def time_runs(run: Run, seconds: float) -> float:
    """The median, after one run that brings its data back into the caches."""
    end = time.perf_counter() + seconds
    run()
    marks = [time.perf_counter()]
    while len(marks) == 1 or marks[-1] < end:
        run()
        marks.append(time.perf_counter())
    return statistics.median(after - before for before, after in itertools.pairwise(marks))


def status_bytes(key: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(key))


class Server:
    def __init__(self, engine: str) -> None:
        self.engine = engine
        self.runs: list[Run] = []
        self.ways: Iterator[Run] = iter([])
        self.repeats = 1

    def load(self, request: Message) -> Message:
        self.runs, self.ways = [], iter([])
        self.repeats = ADDS if request["kind"] == "add" else 1
        version = importlib.import_module(self.engine).__version__
        inputs = [np.load(path) for path in request["inputs"]]
        resident, start = status_bytes("VmRSS"), time.perf_counter()
        self.ways = ENGINES[self.engine](request, inputs)
        self.runs = [next(self.ways)]
        results = [self.runs[0]() for _ in range(3 if request["kind"].startswith("train") else 1)]
        opening, memory = time.perf_counter() - start, status_bytes("VmHWM") - resident
        np.save(request["result"], np.stack([np.array(result) for result in results]))
        return {"opening": opening, "memory": memory, "version": version}

    def time(self, seconds: float) -> Message:
        self.runs += self.ways
        if len(self.runs) > 1:
            self.runs = [min(self.runs, key=lambda run: time_runs(run, seconds / 2))]
        return {"seconds": time_runs(self.runs[0], seconds) / self.repeats}


def main(engine: str) -> None:
    warnings.simplefilter("ignore")
    # Whatever an engine prints must stay out of the answers.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    server = Server(engine)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer = server.load(request) if "kind" in request else server.time(request["seconds"])
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in ENGINES:
        sys.exit(__doc__)
    main(sys.argv[1])
