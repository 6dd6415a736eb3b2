"""For tests that use Cameo as another project would, by the manual's own recipes."""

import os
import re
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Meson points it at the build's own libraries.
os.environ.pop("LD_LIBRARY_PATH", None)


def block(page, language, holding=""):
    """The first block of code on a page that is in that language and holds that text."""
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    return next(each for each in blocks if holding in each)


def recipe(language, holding=""):
    return block("docs/installing.md", language, holding)


class OutsideTest(unittest.TestCase):
    def attempt(self, *command, **variables):
        return subprocess.run(
            command,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    def output_of(self, *command, **variables):
        done = self.attempt(*command, **variables)
        self.assertEqual(done.returncode, 0, done.stdout)
        return done.stdout

    def write_first_program(self):
        Path("first.c").write_text(block("README.md", "c"))

    def check_first_program(self, program, **variables):
        printed = self.output_of(program, **variables)
        self.assertLess(float(re.findall(r"loss (\S+)", printed)[-1]), 0.1)
        self.assertGreater(Path("circle.onnx").stat().st_size, 4 * (2 * 32 + 32 * 2))

    def needed_by(self, binary):
        return re.findall(r"NEEDED +(\S+)", self.output_of("objdump", "-p", binary))
