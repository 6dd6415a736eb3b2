"""examples/char_gpt from end to end, on a text that a tiny model learns by heart."""

import os
import re
import subprocess
import unittest
from pathlib import Path

import numpy as np
import onnxruntime
import tap
from built import needs_vulkan
from test_example import VALIDATION

import onnx

LINE = "Größe zählt: 猫!\n"
TEXT = LINE.encode() * 50
CONTEXT, BATCH = 8, 16
TINY = f"--context {CONTEXT} --batch {BATCH} --layers 1 --width 32 --heads 2 --rate 0.01".split()


def char_gpt(*arguments, text=TEXT):
    Path("text").write_bytes(text)
    return subprocess.run(
        [os.environ["CHAR_GPT"], *TINY, "--sample", "40", *arguments],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | VALIDATION | {"LC_ALL": "C.UTF-8"},
    )


def held_out_loss(model):
    text = np.fromfile("text", np.uint8).astype(np.int64)
    text = text[-(len(text) // 10) :]
    starts = np.arange(BATCH) * (len(text) - CONTEXT) // BATCH
    rows = text[starts[:, None] + np.arange(CONTEXT + 1)]
    [logits] = onnxruntime.InferenceSession(model).run(None, {"tokens": rows[:, :-1]})
    chosen = np.take_along_axis(logits, rows[:, 1:, None], 2)[..., 0]
    return np.mean(np.logaddexp.reduce(logits, 2) - chosen)


class CharGpt(unittest.TestCase):
    def check_training(self, *options, tolerance):
        greedy = ["--temperature", "0", "--prompt", "Grö"]
        done = char_gpt("text", "--steps", "100", "--report", "60", *greedy, *options)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("steps 61 to 100 100%", done.stderr)
        first, last, saved, exported, sample = done.stdout.split("\n", 4)
        self.assertRegex(first, "^step 60: held-out loss")
        self.assertEqual((saved, exported), ("wrote char_gpt.safetensors", "wrote char_gpt.onnx"))
        self.assertEqual(sample, 2 * LINE + "Gr\n")

        onnx.checker.check_model("char_gpt.onnx", full_check=True)
        printed = float(re.match(r"step 100: held-out loss ([\d.]+)", last)[1])
        self.assertLess(printed, 0.3)
        self.assertAlmostEqual(held_out_loss("char_gpt.onnx"), printed, delta=tolerance)
        session = onnxruntime.InferenceSession("char_gpt.onnx")
        [logits] = session.run(None, {"tokens": np.array([list(b"z\xc3\xa4")])})
        self.assertEqual(logits[0, -1].argmax(), ord("h"))

        again = char_gpt("text", "--steps", "0", "--load", "char_gpt.safetensors", *greedy)
        self.assertEqual(again.stdout, f"{exported}\n{sample}")

    def test_on_the_cpu(self):
        self.check_training("--provider", "cpu", tolerance=1e-4)

    @needs_vulkan
    def test_on_vulkan_in_mixed_precision(self):
        self.check_training("--provider", "vulkan", "--mixed", tolerance=1e-3)

    def test_any_bytes_give_a_printable_sample(self):
        done = char_gpt("text", "--steps", "2", "--sample", "300", text=bytes(range(256)))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertNotRegex(done.stdout, "[\0-\x08\x0b-\x1f\x7f-\x9f]")

    def test_what_cannot_be_trained_on_is_named(self):
        for arguments, text, message in [
            (["nowhere"], b"", "cannot read 'nowhere': No such file"),
            (["."], b"", "cannot read '.': Is a directory"),
            (["text"], b"", "'text' is empty"),
            (["text"], b"too short", "'text' has 9 bytes, and a context of 8 needs 18"),
            (["text", "--output", "nowhere/gpt"], b"x" * 18, "cannot write 'nowhere/gpt.onnx'"),
            (["text", "--heads", "5"], b"x" * 18, "5 heads"),
            (["text", "--steps", "-1"], b"x" * 18, "no value for --steps"),
            (["text", "--steps", "9", "--rate", "1e30"], b"xy" * 9, "try a lower --rate"),
        ]:
            done = char_gpt(*arguments, text=text)
            self.assertIn(message, done.stderr)
            self.assertEqual((done.returncode > 0, done.stdout), (True, ""))


if __name__ == "__main__":
    tap.main()
