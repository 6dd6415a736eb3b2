"""Random graphs on each instruction set, beside ONNX Runtime.

A gradient, and a run with small weights, are judged by eager code, which lays nothing out and fuses
nothing. SEEDS=0:1000 tries more, and KEEP=FOLDER saves the graphs that fail.
"""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import graphs
import numpy as np
import onnxruntime
import tap

import onnx
from onnx import numpy_helper

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:30").split(":")))
KERNELS = ["avx512", "avx2", "avx512", "portable"]  # what a machine lacks becomes its best
JUDGES = {"stored": "rounded", "gradient": "eager_gradient"}


class Trial:
    """A graph, and the data sets that ONNX Runtime can run, with what it gives."""

    def __init__(self, family, seed):
        self.name = f"{family.__name__}_{seed}"
        g = graphs.Graph(seed)
        result, is_dynamic, shapes = family(g), g.chance(0.5), g.draw_shapes()
        self.model = g.model(result, is_dynamic, shapes)
        self.sets, self.expected, self.unsteadiness = [], [], []
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        try:
            judge = onnxruntime.InferenceSession(self.model.SerializeToString(), options)
        except Exception:
            return
        for mean in (0, g.pick(0, 0, 30)):
            self.add_set(judge, g.random, g.draw_shapes() if is_dynamic else shapes, mean)
        if self.sets and not g.attends:
            self.add_spoiled_set(g)

    def add_set(self, judge, random, shapes, mean):
        """It notes how far the outputs move when the inputs move by a few roundings."""

        def noise(shape, size=1.0):
            return size * random.standard_normal(shape, "f4")

        feeds = {name: mean + noise(shape) for name, shape in shapes.items()}
        moved = {name: x + noise(x.shape, 1e-6 * (1 + mean)) for name, x in feeds.items()}
        try:
            outputs, others = judge.run(None, feeds), judge.run(None, moved)
        except Exception:
            return
        self.sets.append(list(feeds.values()))
        self.expected.append(outputs)
        self.unsteadiness.append(list(map(distance, others, outputs)))

    def add_spoiled_set(self, g):
        """ONNX leaves open what NaN does to a maximum, so eager code is the judge."""
        inputs = [x.copy() for x in self.sets[0]]
        if (x := g.pick(*inputs)).size:
            x.flat[g.random.integers(x.size)] = g.pick(np.nan, np.inf, -np.inf)
        self.sets.append(inputs)
        self.expected.append(None)
        self.unsteadiness.append(self.unsteadiness[0])

    def write(self, folder, number):
        onnx.save(self.model, folder / f"{number}.onnx")
        for place, inputs in enumerate(self.sets):
            for i, x in enumerate(inputs):
                path = folder / f"{number}_{place}_input_{i}.pb"
                onnx.save_tensor(numpy_helper.from_array(x), path)

    def faults(self, read):
        for place in range(len(self.sets)):
            expected = self.expected[place] or read(place, "eager")
            for role in ("session", "eager"):
                found = zip(read(place, role), expected, self.unsteadiness[place], strict=True)
                for i, (actual, wanted, unsteadiness) in enumerate(found):
                    if (error := distance(actual, wanted)) > 1e-4 + 20 * unsteadiness:
                        yield f"{role} {i} of set {place} is off by {error:.2g}"
        for role, judge in JUDGES.items():
            for i, pair in enumerate(zip(read(0, role), read(0, judge), strict=True)):
                if (error := distance(*pair)) > 1e-3 + 100 * max(self.unsteadiness[0]):
                    yield f"{role} {i} is off by {error:.2g}"


def distance(actual, wanted):
    """The largest difference, as a share of the largest element or of 1."""
    if (actual.shape, actual.dtype) != (wanted.shape, wanted.dtype):
        return np.inf
    actual, wanted = actual.astype(float), wanted.astype(float)
    finite = np.isfinite(wanted)
    if not np.array_equal(actual[~finite], wanted[~finite], equal_nan=True):
        return np.inf
    difference = np.nan_to_num(np.abs(actual[finite] - wanted[finite]), nan=np.inf)
    return difference.max(initial=0) / np.abs(wanted[finite]).max(initial=1)


def complaints(trials, kernels):
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="cameo-graphs-", dir=memory) as name:
        folder = Path(name)
        for number, trial in enumerate(trials):
            trial.write(folder, number)
        process = subprocess.run(
            [os.environ["RUN_GRAPHS"], folder, str(len(trials))],
            env=os.environ | {"CAMEO_CPU_KERNELS": kernels},
            stdout=subprocess.PIPE,
            text=True,
        )
        lines = process.stdout.splitlines()
        lines += [f"it ended with status {process.returncode}"] * (process.returncode != 0)
        for number, (trial, line) in enumerate(zip(trials, lines, strict=False)):

            def read(place, role, number=number):
                tensors = []
                while (path := folder / f"{number}_{place}_{role}_{len(tensors)}.pb").exists():
                    tensors.append(numpy_helper.to_array(onnx.load_tensor(path)))
                return tensors

            if "the kernel is larger than the padded input" in line:
                continue  # ONNX Runtime makes something of that
            if fault := line or ", ".join(trial.faults(read)):
                yield f"{trial.name} with {kernels}: {fault}"
                if "KEEP" in os.environ:
                    keep(folder, number, Path(os.environ["KEEP"], trial.name))
        assert len(lines) <= len(trials), lines[-1]


def keep(folder, number, place):
    place.mkdir(parents=True, exist_ok=True)
    for path in folder.glob(f"{number}[._]*"):
        shutil.copy(path, place / f"0{path.name.removeprefix(str(number))}")


class Graphs(unittest.TestCase):
    def check(self, family):
        found, count, batches = [], 0, len(KERNELS) * (1 + len(SEEDS) // 100)
        for batch in range(batches):
            trials = [Trial(family, seed) for seed in SEEDS[batch::batches]]
            trials = [trial for trial in trials if trial.sets]
            found += complaints(trials, KERNELS[batch % len(KERNELS)])
            count += len(trials)
        self.assertFalse(len(found), "\n" + "\n".join(found))
        self.assertGreater(count, len(SEEDS) // 2)

    def test_images(self):
        self.check(graphs.images)

    def test_sequences(self):
        self.check(graphs.sequences)

    def test_products(self):
        self.check(graphs.products)

    def test_elementwise(self):
        self.check(graphs.tangle)


if __name__ == "__main__":
    tap.main()
