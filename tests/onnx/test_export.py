"""The onnx package's checker and ONNX Runtime judge the files that write_cases exports."""

import functools
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import tap
from judges import results, tensors
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

import onnx

FUNCTIONS = ["forward", "backward", "network"]
COMMON_TYPES = ["F32", "F16", "F64", "I32", "I64", "BOOL"]
OTHER_TYPES = ["BF16", "I8", "U8", "I16", "U16", "U32", "U64"]


@functools.cache
def written():
    # Thousands of files are each synced, which takes no time in memory.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    folder = tempfile.TemporaryDirectory(prefix="cameo-cases-", dir=memory)
    environment = os.environ | {"CASES": folder.name}
    run = subprocess.run(os.environ["WRITE_CASES"], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return folder


def files(*kinds):
    found = [path for kind in kinds for path in Path(written().name).glob(f"*.{kind}/*.onnx")]
    assert found
    return sorted(found)


def label(path):
    return f"{path.parent.name}/{path.name}"


def opset_of(path):
    return onnx.load(path).opset_import[0].version


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def assert_agrees(path):
    for actual, expected in results(path):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=True)


class Export(unittest.TestCase):
    def test_the_checker_accepts_every_file(self):
        for path in files("*"):
            with self.subTest(label(path)):
                onnx.checker.check_model(path, full_check=True)

    def test_files_are_tidy(self):
        for path in files("*"):
            with self.subTest(label(path)):
                model = onnx.load(path)
                graph = model.graph
                lowest = onnx.helper.find_min_ir_version_for(model.opset_import)
                self.assertEqual(model.ir_version, lowest)
                used = {name for node in all_nodes(graph) for name in node.input}
                used |= {value.name for value in graph.output}
                self.assertEqual(
                    [node.name for node in graph.node if not used & {*node.output}], []
                )
                self.assertLessEqual({tensor.name for tensor in graph.initializer}, used)
                self.assertEqual(len({node.name for node in graph.node}), len(graph.node))
                values = [*graph.value_info, *graph.output]
                self.assertCountEqual(
                    [value.name for value in values if value.type.tensor_type.HasField("shape")],
                    [name for node in graph.node for name in node.output],
                )

    def test_q8_weights_are_int8_initializers_behind_dequantize_linear(self):
        paths = [path for path in files("network") if "_q8" in path.parent.name]
        self.assertEqual({opset_of(path) for path in paths}, {*range(13, 27)})
        for path in paths:
            with self.subTest(label(path)):
                graph = onnx.load(path).graph
                weights = [each for each in graph.initializer if each.name.endswith(".weight")]
                self.assertEqual({each.data_type for each in weights}, {onnx.TensorProto.INT8})
                self.assertCountEqual(
                    [[*node.input] for node in graph.node if node.op_type == "DequantizeLinear"],
                    [[each.name, each.name + ".scales"] for each in weights],
                )

    def test_onnx_runtime_agrees(self):
        for path in files(*FUNCTIONS, *COMMON_TYPES):
            with self.subTest(label(path)):
                assert_agrees(path)

    def test_onnx_runtime_agrees_on_rare_types_where_it_has_a_kernel(self):
        paths, lacking = files(*OTHER_TYPES), []
        for path in paths:
            with self.subTest(label(path)):
                try:
                    assert_agrees(path)
                except NoKernel:
                    lacking.append(label(path))
        self.assertEqual([name for name in lacking if ".U64/" not in name], [])

    def test_a_custom_op_is_one_node_of_its_domain(self):
        class ScaleAndCount(OpRun):
            op_domain = "com.example"

            def _run(self, x, scale, below, **others):
                seen.update(others)
                return x * np.float32(scale), np.array((x < below).sum())

        seen, folder = {}, Path(written().name) / "custom"
        onnx.checker.check_model(folder / "model.onnx", full_check=True)
        model = onnx.load(folder / "model.onnx")
        self.assertIn(onnx.helper.make_opsetid("com.example", 2), model.opset_import)
        [x], [y] = (tensors(folder / "test_data_set_0", role) for role in ("input", "output"))
        evaluator = ReferenceEvaluator(model, new_ops=[ScaleAndCount])
        np.testing.assert_array_equal(evaluator.run(None, {"x": x})[0], y, strict=True)
        self.assertEqual(
            seen, {"mode": "fast", "sizes": [1, 2], "range": [-0.5, 4], "tags": ["a", ""]}
        )

    def test_random_numbers_are_uniform(self):
        # ONNX Runtime has no kernel for RandomUniformLike as opset 22 revised it.
        for path in [path for path in files("random") if opset_of(path) < 22]:
            for actual, expected in results(path):
                self.assertEqual(actual.shape, expected.shape)
                self.assertTrue(actual.min() >= 0 and actual.max() <= 1)
                # ONNX Runtime seeds itself, so the bounds are ten standard errors wide.
                room = 10 / actual.size**0.5
                self.assertAlmostEqual(actual.mean(), 1 / 2, delta=room / 12**0.5)
                self.assertAlmostEqual(actual.var(), 1 / 12, delta=room / 180**0.5)


if __name__ == "__main__":
    tap.main()
