"""What the tests of the command share: running it, and making models for it."""

import os
import subprocess
import unittest
from pathlib import Path

import numpy as np

import onnx
from onnx import TensorProto, helper, numpy_helper

CAMEO = os.environ["CAMEO"]
FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


def save_model(path, nodes, inputs, outputs, weights=None, opsets=None):
    """Inputs and outputs are (name, type, shape), and weights are arrays by name."""
    graph = helper.make_graph(
        nodes,
        "graph",
        [helper.make_tensor_value_info(*port) for port in inputs],
        [helper.make_tensor_value_info(*port) for port in outputs],
        [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()],
    )
    imports = [helper.make_opsetid(*opset) for opset in (opsets or {"": 17}).items()]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=imports, ir_version=8), path)
    return path


def identity_model(element=FLOAT, shape=("n",), path="model.onnx", name="x"):
    nodes = [helper.make_node("Identity", [name], ["y"])]
    return save_model(path, nodes, [(name, element, shape)], [("y", element, shape)])


def two_way_model(path="model.onnx"):
    """Takes a and b, and gives a - b and a + b."""
    nodes = [
        helper.make_node("Add", ["a", "b"], ["sum"]),
        helper.make_node("Sub", ["a", "b"], ["difference"]),
    ]
    a, b, *outputs = [(name, FLOAT, ["batch", 3]) for name in ("a", "b", "difference", "sum")]
    return save_model(path, nodes, [a, b], outputs)


def unknown_operator_model(path="model.onnx", operator="Mystery"):
    nodes = [helper.make_node(operator, ["x"], ["y"], domain="com.example")]
    ports = [("x", FLOAT, [1])], [("y", FLOAT, [1])]
    return save_model(path, nodes, *ports, opsets={"": 17, "com.example": 1})


def save_array(path, values, dtype=np.float32):
    array = np.asarray(values, dtype)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        if path.endswith(".pb"):
            file.write(numpy_helper.from_array(array).SerializeToString())
        else:
            np.save(file, array)
    return path


class CommandTest(unittest.TestCase):
    def cameo(self, *arguments, status=0, **options):
        """Whatever else a test checks, all output must be printable UTF-8."""
        options.setdefault("stdout", subprocess.PIPE)
        done = subprocess.run([CAMEO, *arguments], stderr=subprocess.PIPE, **options)
        done.stdout, done.stderr = (done.stdout or b"").decode(), done.stderr.decode()
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        printed = (done.stdout + done.stderr).replace("\n", "")
        self.assertTrue(printed.isprintable(), repr(printed))
        return done

    def assert_fails(self, arguments, *causes, status=1):
        done = self.cameo(*arguments, status=status)
        self.assertEqual(done.stdout, "")
        for cause in causes:
            self.assertIn(cause, done.stderr)
