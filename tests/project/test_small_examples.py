"""The examples that need no data. ONNX Runtime judges what they make."""

import os
import re
import subprocess
import unittest

import numpy as np
import onnxruntime
import tap


class Examples(unittest.TestCase):
    def trained(self, example):
        done = subprocess.run([os.environ[example], "out.onnx"], capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout, onnxruntime.InferenceSession("out.onnx")

    def test_the_autoencoder_tells_faulty_signals_from_healthy_ones(self):
        printed, encoder = self.trained("AUTOENCODER")
        healthy, faulty = map(float, re.findall(r"([\d.]+)%", printed))
        self.assertLess(healthy, 2)
        self.assertGreater(faulty, 95)
        [code] = encoder.run(["code"], {"signal": np.zeros((3, 1, 64), np.float32)})
        self.assertEqual(code.shape, (3, 8))

    def test_the_gan_draws_all_of_the_ring(self):
        _, generator = self.trained("GAN")
        noise = np.random.default_rng(0).standard_normal((4000, 4), np.float32)
        x, y = generator.run(["points"], {"noise": noise})[0].T
        self.assertLess(np.median(abs(np.hypot(x, y) - 2)), 0.15)
        eighths, _ = np.histogram(np.arctan2(y, x), 8, (-np.pi, np.pi))
        self.assertGreater(eighths.min(), 250)


if __name__ == "__main__":
    tap.main()
