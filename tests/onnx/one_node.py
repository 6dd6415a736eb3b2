"""Models of one node, judged by ONNX Runtime or a given answer.

PROVIDER=vulkan runs their sessions there.
"""

import os
import unittest

import numpy as np
from running import assert_close, judge, random, run, write_folder

import onnx
from onnx import helper, numpy_helper


def scales(*shape):
    return np.asarray(random.uniform(0.01, 0.03, shape), np.float32)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def type_number(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def build(name, inputs, dynamic, given=(0,), outputs=("y",), opset=0, **attributes):
    """A model, and what to feed it: the inputs whose places are in `given`. The rest are its
    initializers. An input that is no tensor is a pair of its type and its value."""
    domain, _, op_type = name.rpartition(".")
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    attributes = {key.rstrip("_"): value for key, value in attributes.items()}  # as in opset_
    node = helper.make_node(op_type, names, outputs, domain=domain, **attributes)
    graph, fed = helper.make_graph([node], "main", [], []), []
    graph.output.extend(onnx.ValueInfoProto(name=output) for output in outputs if output)
    for i, x in enumerate(inputs):
        if isinstance(x, tuple):
            graph.input.append(helper.make_value_info(names[i], x[0]))
            fed.append(x[1])
        elif x is not None and i in given:
            shape = [f"size_{i}_{axis}" for axis in range(x.ndim)] if dynamic else x.shape
            graph.input.append(helper.make_tensor_value_info(names[i], type_number(x.dtype), shape))
            fed.append(np.asarray(x))
        elif x is not None:
            graph.initializer.append(numpy_helper.from_array(np.asarray(x), names[i]))
    versions = {"": 17} | {domain: opset or (1 if domain else 17)}
    opsets = [helper.make_opsetid(*pair) for pair in versions.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), fed


class Case(unittest.TestCase):
    """A test's checks are run together at its end."""

    tolerance = 2e-5

    def setUp(self):
        self.checks = {}

    def tearDown(self):
        results = run(self.checks, os.environ.get("PROVIDER", "cpu"))
        for (label, expected), (verdict, details, ways) in zip(
            self.checks.values(), results, strict=True
        ):
            with self.subTest(label):
                self.assertEqual(verdict, "ran", details)
                assert_close(ways, expected, self.tolerance, self.tolerance)

    def check(self, name, *inputs, expected=None, **options):
        """Once with fixed sizes, and once with every size of the graph's inputs dynamic."""
        label = f"{name} of {[getattr(x, 'shape', None) for x in inputs]} with {options}"[:400]
        for dynamic in (False, True):
            model, fed = build(name, inputs, dynamic, **options)
            expected = judge(model, fed) if expected is None else expected
            self.checks[write_folder(model, [fed])] = label, expected

    def refused(self, text, name, *inputs, verdict="refused", **options):
        model, fed = build(name, inputs, False, **options)
        [(outcome, details, _)] = run([write_folder(model, [fed])])
        self.assertEqual(outcome, verdict, details)
        self.assertIn(text, details[0])
