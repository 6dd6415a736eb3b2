"""Models of one node, run in Cameo and judged by ONNX Runtime and the ONNX reference evaluator.

Each judge has faults and gaps of its own, so a result is right if either gives it. A trial can name
another judge instead: a model that the specification says is the same, or the answer itself.
"""

import os
import subprocess
import tempfile
import unittest
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnxruntime
from onnx.reference import ReferenceEvaluator

import onnx
from onnx import helper, numpy_helper

TRAINING = "ai.onnx.preview.training"
TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-6}  # the judges round settings to F32


class Setting(np.ndarray):
    """An input that is an initializer, as shapes and axes mostly are."""


def setting(values, dtype=np.int64):
    return np.asarray(values, dtype).view(Setting)


@dataclass
class Trial:
    operator: str
    opset: int
    inputs: list  # with None for one that is left out
    attributes: dict = field(default_factory=dict)  # likewise
    outputs: int = 1
    twin: "Trial | None" = None
    expected: list | None = None
    dynamic: bool = False  # whether the model leaves its inputs' sizes open
    smooth: bool = True  # whether differences can judge its gradient

    def __str__(self):
        inputs = [
            x if x is None else x.tolist() if isinstance(x, Setting) else f"{x.dtype}{[*x.shape]}"
            for x in self.inputs
        ]
        return f"{self.operator}-{self.opset} {self.given()} of {inputs}, dynamic={self.dynamic}"

    def given(self):
        return {name: value for name, value in self.attributes.items() if value is not None}

    def feeds(self):
        named = {f"x{i}": x for i, x in enumerate(self.inputs) if x is not None}
        return {name: np.asarray(x) for name, x in named.items() if not isinstance(x, Setting)}

    def model(self):
        domain, _, operator = self.operator.rpartition(".")
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        while names and not names[-1]:
            names.pop()
        results = [f"y{i}" for i in range(self.outputs)]
        node = helper.make_node(operator, names, results, domain=domain, **self.given())
        ports = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                [None] * x.ndim if self.dynamic else x.shape,
            )
            for name, x in self.feeds().items()
        ]
        settings = [
            numpy_helper.from_array(np.asarray(x), name)
            for name, x in zip(names, self.inputs, strict=False)
            if isinstance(x, Setting)
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in results]
        opsets = [("", self.opset), *([(domain, 1)] if domain else [])]
        return helper.make_model(
            helper.make_graph([node], "trial", ports, outputs, settings),
            opset_imports=[helper.make_opsetid(*pair) for pair in opsets],
            ir_version=10,
        )


def in_onnx_runtime(trial):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(trial.model().SerializeToString(), options)
    return session.run(None, trial.feeds())


def in_reference(trial):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        feeds = {name: x.copy() for name, x in trial.feeds().items()}
        return ReferenceEvaluator(trial.model()).run(None, feeds)


def with_type(trial, old, new):
    """The same with inputs of another type, for a judge that lacks a kernel or rounds too often."""
    inputs = [x if x is None or x.dtype != old else x.astype(new) for x in trial.inputs]
    return Trial(**vars(trial) | {"inputs": inputs})


def answers(trial):
    """Each judge's name and outputs, or else its error; and the tolerance that they call for."""
    if trial.expected is not None:
        yield "the specification", trial.expected, 0
        return
    trial = trial.twin or trial
    types = {x.dtype for x in trial.feeds().values()}
    others = [dtype for dtype in (np.float16, np.float64) if np.dtype(dtype) in types][:1]
    for other in [None, *others]:
        for judge in (in_onnx_runtime, in_reference):
            try:
                outputs = judge(with_type(trial, other, np.float32) if other else trial)
            except Exception as error:
                yield judge.__name__, error, 0
                continue
            outputs = [np.asarray(y) for y in outputs]
            if other:
                outputs = [y.astype(other) if y.dtype == np.float32 else y for y in outputs]
            yield judge.__name__, outputs, TOLERANCES["float32"] if other else 0


def difference(actual, expected, least_tolerance=0):
    """What is wrong, or None. Floats may be off by a share of the largest of them."""
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"output {index} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
        if got.dtype.name in TOLERANCES:
            scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=1))
            room = scale * max(TOLERANCES[got.dtype.name], least_tolerance)
            right = np.isclose(got.astype(float), wanted.astype(float), 0, room, equal_nan=True)
        else:
            right = got == wanted
        if not right.all():
            at = tuple(np.argwhere(~right)[0].tolist()) if right.ndim else ()
            return f"output {index} has {got[at]} at {at}, not {wanted[at]}"
    return None


@dataclass
class Result:
    error: str
    session: list
    module: list
    slopes: list


def run(trials, provider="cpu"):
    """A Result for each. A trial needs only `model` and `feeds`."""
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="cameo-trials-", dir=memory) as name:
        folder = Path(name)
        for number, trial in enumerate(trials):
            (folder / f"{number}.onnx").write_bytes(trial.model().SerializeToString())
            for i, x in enumerate(trial.feeds().values()):
                onnx.save_tensor(numpy_helper.from_array(x), folder / f"{number}_input_{i}.pb")
        command = [os.environ["RUN_OPERATORS"], provider, folder, str(len(trials))]
        process = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        lines = process.stdout.splitlines()
        if process.returncode == 77:
            raise unittest.SkipTest(f"there is no {provider} device")
        assert not process.returncode, f"it ended with {process.returncode} after {len(lines)}"

        def read(number, role):
            tensors = []
            while (path := folder / f"{number}_{role}_{len(tensors)}.pb").exists():
                tensors.append(numpy_helper.to_array(onnx.load_tensor(path)))
            return tensors

        return [
            Result(line, *(read(number, role) for role in ("session", "module", "slopes")))
            for number, line in enumerate(lines)
        ]


def verdict(trial, result):
    """None if it is right, "unjudged" if no judge can run it, and else what is wrong."""
    complaints = []
    for judge, outputs, tolerance in answers(trial):
        if isinstance(outputs, Exception):
            continue
        wrong = (
            result.error
            or difference(result.session, outputs, tolerance)
            or difference(result.module, outputs, tolerance)
        )
        if wrong:
            complaints.append(f"by {judge}: {wrong}")
        elif trial.smooth and result.slopes:
            [slopes] = result.slopes
            agree = np.allclose(slopes, slopes[2], 1e-4, 1e-4) or not np.isfinite(slopes[2])
            return None if agree else f"its slopes are {slopes}"
        else:
            return None
    return "; ".join(complaints) or "unjudged"
