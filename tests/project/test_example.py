"""examples/fashion_mnist from end to end, on a little of Debian's dataset-fashion-mnist."""

import gzip
import os
import re
import subprocess
import unittest
from pathlib import Path

import numpy as np
import onnxruntime
import tap
from built import PROVIDERS, needs_vulkan

import onnx

DATA = Path("/usr/share/datasets/fashion-mnist")

# The layer prints what it finds on stdout.
VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
    "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1",
}


def read_bytes(name, header_size, count):
    with gzip.open(DATA / name) as file:
        return np.frombuffer(file.read(header_size + count), np.uint8, offset=header_size)


def example(*arguments):
    command = [os.environ["EXAMPLE"], "--output", "net.onnx", *arguments]
    return subprocess.run(
        command, capture_output=True, encoding="utf-8", env=os.environ | VALIDATION
    )


class Example(unittest.TestCase):
    def check_training(self, provider, images, epochs):
        done = example("--provider", provider, "--limit", str(images), "--epochs", str(epochs))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(len(done.stdout.splitlines()), 4, done.stdout)
        self.assertIn(f"epoch {epochs} 100%", done.stderr)
        differences = dict(re.findall(r"largest difference on (\w+): (\S+)", done.stdout))
        self.assertEqual(set(differences), set(PROVIDERS))
        for difference in differences.values():
            self.assertLess(float(difference), 1e-4)

        onnx.checker.check_model("net.onnx", full_check=True)
        session = onnxruntime.InferenceSession("net.onnx")
        ports = [(port.name, port.shape) for port in session.get_inputs() + session.get_outputs()]
        self.assertEqual(ports, [("image", ["batch", 1, 28, 28]), ("logits", ["batch", 10])])

        # Chance is 10%. ONNX Runtime must find the accuracy that was printed, give or take a tie.
        pixels = read_bytes("t10k-images-idx3-ubyte.gz", 16, images * 784).reshape(-1, 1, 28, 28)
        [logits] = session.run(None, {"image": pixels / np.float32(255)})
        right = logits.argmax(1) == read_bytes("t10k-labels-idx1-ubyte.gz", 8, images)
        printed = float(re.search(r"test accuracy: (.*)%", done.stdout)[1])
        self.assertGreater(printed, 40)
        self.assertAlmostEqual(printed, 100 * right.mean(), delta=150 / images)

    def test_on_the_cpu(self):
        self.check_training("cpu", 600, 2)

    @needs_vulkan
    def test_on_vulkan(self):
        self.check_training("vulkan", 300, 2)

    def test_a_folder_without_the_data_is_named(self):
        done = example("nowhere")
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertIn("nowhere/train-images-idx3-ubyte.gz", done.stderr)

    def test_an_output_that_cannot_be_written_is_refused_before_training(self):
        done = example("--output", "nowhere/net.onnx")
        self.assertEqual(done.returncode, 1)
        self.assertIn("cannot write 'nowhere/net.onnx'", done.stderr)
        self.assertNotIn("epoch", done.stderr)


if __name__ == "__main__":
    tap.main()
