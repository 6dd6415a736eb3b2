"""Running folders in the ONNX test layout through run_models, and judging what comes back."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime

import onnx
from onnx import numpy_helper

random = np.random.default_rng(1)


def from_dict(items):
    """As numpy_helper's, which takes no strings as keys."""
    message = numpy_helper.from_dict(dict(enumerate(items.values())))
    del message.keys[:]
    if all(isinstance(key, str) for key in items):
        message.key_type = onnx.TensorProto.STRING
        message.string_keys.extend(key.encode() for key in items)
    else:
        message.keys.extend(items)
    return message


# For each kind of value: its message, and the functions from that and to it.
MESSAGES = {
    "tensor": (onnx.TensorProto, numpy_helper.to_array, numpy_helper.from_array),
    "sequence": (onnx.SequenceProto, numpy_helper.to_list, numpy_helper.from_list),
    "optional": (onnx.OptionalProto, numpy_helper.to_optional, numpy_helper.from_optional),
    "map": (onnx.MapProto, numpy_helper.to_dict, from_dict),
}


def floats(*shape):
    return random.standard_normal(shape).astype(np.float32)


def kind_of(port):
    return (port.type.WhichOneof("value") or "tensor").removesuffix("_type")


def read_value(path, kind):
    message, decode, _ = MESSAGES[kind]
    return decode(message.FromString(Path(path).read_bytes()))


def write_value(path, kind, value):
    Path(path).write_bytes(MESSAGES[kind][2](value).SerializeToString())


def run(folders, provider="cpu", flags=()):
    """For each: the verdict, the rest of its line, and the outputs of a session and of a module for
    each data set in turn."""
    folders = list(folders)
    while folders:
        with tempfile.TemporaryDirectory() as results:
            command = [os.environ["RUN_MODELS"], *flags, provider, results, *folders]
            process = subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace")
            written = {}
            for name in sorted(os.listdir(results)):
                number, way, _, kind = name.split(".")
                written.setdefault((int(number), way), []).append((Path(results, name), kind))
            lines = process.stdout.split("\n")[:-1]
            for number, line in enumerate(lines):
                verdict, *details = line.split("\t")
                files = [written.get((number, way), []) for way in ("session", "module")]
                yield verdict, details, [[read_value(*file) for file in way] for way in files]
        assert process.returncode == 0 or len(lines) < len(folders), "run_models failed at its end"
        folders = folders[len(lines) + 1 :]
        if process.returncode:
            yield "crashed", [f"with status {process.returncode}"], []


def assert_same(actual, wanted, rtol, atol):
    if wanted is None or isinstance(wanted, list | dict):
        assert type(actual) is type(wanted), (actual, wanted)
        if isinstance(wanted, dict):
            keys = [key.decode() if isinstance(key, bytes) else key for key in actual]
            assert keys == list(wanted), (actual, wanted)
            dtypes = [value.dtype for value in actual.values()]
            actual, wanted = actual.values(), map(np.asarray, wanted.values(), dtypes)
        for one, other in zip(actual or [], wanted or [], strict=True):
            assert_same(one, other, rtol, atol)
        return
    types = (actual.dtype, actual.shape), (wanted.dtype, wanted.shape)
    assert types[0] == types[1], "it is {}, not {}".format(*types)
    if actual.dtype.kind in "biuO":
        np.testing.assert_array_equal(actual, wanted)
    else:
        np.testing.assert_allclose(actual.astype(float), wanted.astype(float), rtol, atol)


def assert_close(ways, expected, rtol, atol):
    for outputs in ways:
        assert_same(outputs, list(expected), rtol, atol)


def model_of(text, opset=17, **initializers):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "other": 3]> main '
    model = onnx.parser.parse_model(header + text)
    for name, value in initializers.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def write_folder(model, data_sets):
    folder = Path(tempfile.mkdtemp(dir="."))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    given = {tensor.name for tensor in model.graph.initializer}
    ports = [port for port in model.graph.input if port.name not in given]
    for number, inputs in enumerate(data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for i, value in enumerate(inputs):
            write_value(data / f"input_{i}.pb", kind_of(ports[i]), value)
    return folder


def run_sets(model, data_sets, provider="cpu"):
    """One session and one module run each list of inputs in turn."""
    [result] = run([write_folder(model, data_sets)], provider)
    return result


def run_model(model, *inputs):
    return run_sets(model, [inputs])


def judge(model, inputs):
    """What ONNX Runtime gives."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [value.name for value in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


class Case(unittest.TestCase):
    def check(self, model, *inputs, expected=None):
        """Compares with ONNX Runtime, and returns the module's members."""
        verdict, details, ways = run_model(model, *inputs)
        self.assertEqual(verdict, "ran", details)
        assert_close(ways, judge(model, inputs) if expected is None else expected, 1e-4, 1e-5)
        return details

    def check_sets(self, model, data_sets, provider="cpu"):
        verdict, details, ways = run_sets(model, data_sets, provider)
        self.assertEqual(verdict, "ran", details)
        expected = [output for inputs in data_sets for output in judge(model, inputs)]
        assert_close(ways, expected, 1e-4, 1e-5)
        return details

    def refused(self, model, text):
        verdict, details, _ = run_model(model)
        self.assertEqual(verdict, "refused", details)
        self.assertIn(text, details[0])

    def fails(self, model, inputs, text):
        verdict, details, _ = run_model(model, *inputs)
        self.assertEqual(verdict, "failed", details)
        self.assertIn(text, details[0])
