"""The ONNX checker, ONNX Runtime and `cameo test` judge what export_gallery writes."""

import functools
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import tap
from built import needs_vulkan
from judges import results, tensors

import onnx

OPSETS = range(13, 27)

# The operators by which each model is known, at the default opset and at the newest.
OPERATORS = {
    "mlp": ("Gemm Relu", ""),
    "residual_cnn": ("Conv BatchNormalization MaxPool GlobalAveragePool", ""),
    "depthwise_cnn": ("Conv Clip HardSwish", ""),
    "unet": ("ConvTranspose Resize Concat", "GroupNormalization"),
    "vision_transformer": ("Conv LayerNormalization Softmax", "Attention Gelu"),
    "bert": ("Gather LayerNormalization Softmax Erf", "Attention Gelu"),
    "gpt": ("Gather LayerNormalization Softmax", "Attention Gelu"),
    "llama": ("Concat Softmax", "Attention RMSNormalization RotaryEmbedding"),
    "lstm": ("LSTM", ""),
    "gru": ("GRU", ""),
    "loop": ("Loop", ""),
    "gradient": ("Tanh Neg", ""),
}
STORED = {"f16": onnx.TensorProto.FLOAT16, "q8": onnx.TensorProto.INT8}
VARIED = ["residual_cnn", "gpt", "llama", "lstm"]


def export(*arguments):
    return subprocess.run([os.environ["GALLERY"], *arguments], capture_output=True, text=True)


@functools.cache
def written():
    # Thousands of files are each synced, which takes no time in memory.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    root = tempfile.TemporaryDirectory(prefix="cameo-gallery-", dir=memory)
    for opset in OPSETS:
        run = export("--opset", str(opset), f"{root.name}/{opset}")
        assert run.returncode == 0, f"opset {opset}: {run.stderr}"
    return root


def folders(opset="*"):
    found = sorted(Path(written().name).glob(f"{opset}/*"))
    assert found
    return found


def model_of(opset, name):
    return onnx.load(f"{written().name}/{opset}/{name}/model.onnx")


class Gallery(unittest.TestCase):
    def test_every_model_is_there_at_three_sizes(self):
        variants = [f"{name}_{storage}" for name in VARIED for storage in STORED]
        for opset in OPSETS:
            self.assertCountEqual([each.name for each in folders(opset)], [*OPERATORS, *variants])
            self.assertEqual(model_of(opset, "mlp").opset_import[0].version, opset)
        for folder in folders(17):
            sizes = {tensors(each, "input")[0].shape for each in folder.glob("test_data_set_*")}
            self.assertEqual(len(sizes), 3, folder)

    def test_the_checker_accepts_every_file(self):
        for folder in folders():
            with self.subTest(folder):
                onnx.checker.check_model(folder / "model.onnx", full_check=True)

    def test_onnx_runtime_agrees(self):
        # Relative to each element, with a floor for those that are small beside the largest.
        for folder in folders():
            tolerance = 2e-2 if folder.name.endswith(("_f16", "_q8")) else 1e-4
            with self.subTest(folder):
                for actual, expected in results(folder / "model.onnx"):
                    floor = tolerance * np.abs(expected).max() / 10
                    np.testing.assert_allclose(
                        actual, expected, rtol=tolerance, atol=floor, equal_nan=False, strict=True
                    )

    def test_the_command_agrees(self):
        command = [os.environ["CAMEO"], "test", "--rtol", "1e-4", "--atol", "1e-5", *folders()]
        run = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stderr)
        self.assertIn(f"{len(folders())} passed, 0 failed", run.stdout)

    @needs_vulkan
    def test_every_model_runs_whole_on_vulkan(self):
        chosen = [*folders(17), *folders(OPSETS[-1])]
        flags = ["--provider", "vulkan", "--no-fallback", "--rtol", "1e-3", "--atol", "1e-4"]
        command = [os.environ["CAMEO"], "test", *flags, *chosen]
        run = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stderr)
        self.assertIn(f"{len(chosen)} passed, 0 failed", run.stdout)

    def test_operators_are_idiomatic(self):
        for name, lists in OPERATORS.items():
            for opset, wanted in zip((17, 26), lists, strict=True):
                used = {node.op_type for node in model_of(opset, name).graph.node}
                self.assertEqual({*wanted.split()} - used, set(), f"{name} at opset {opset}")

    def test_no_node_repeats_another(self):
        for folder in folders():
            graph = onnx.load(folder / "model.onnx").graph
            seen = set()
            for node in graph.node:
                work = (node.op_type, *node.input, *map(str, node.attribute))
                self.assertFalse(work in seen, f"{folder}: {node.name}")
                seen.add(work)

    def test_variants_keep_their_weights_small(self):
        for opset in OPSETS:
            for name in VARIED:
                for storage, dtype in STORED.items():
                    weights = model_of(opset, f"{name}_{storage}").graph.initializer
                    sizes = [(each.data_type, np.prod(each.dims)) for each in weights]
                    small = sum(size for kind, size in sizes if kind == dtype)
                    share = small / sum(size for _, size in sizes)
                    self.assertGreater(share, 0.8, f"{name}_{storage} at opset {opset}")

    def test_models_can_be_chosen(self):
        self.assertEqual(export("out", "gru", "mlp").returncode, 0)
        self.assertCountEqual(os.listdir("out"), ["gru", "mlp"])

    def test_mistakes_are_explained(self):
        for arguments, status, text in [
            ([], 2, "usage:"),
            (["out", "resnet"], 2, "no model 'resnet'"),
            (["--opset", "new", "out"], 2, "'new' is not an opset"),
            (["--opset", "12", "out"], 1, "opset"),
        ]:
            run = export(*arguments)
            self.assertEqual(run.returncode, status, arguments)
            self.assertIn(text, run.stderr)
        self.assertEqual(os.listdir(), [])


if __name__ == "__main__":
    tap.main()
