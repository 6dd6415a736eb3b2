"""Random programs give the same eagerly, in Cameo's runtime and in ONNX Runtime.

SEEDS=0:10000 asks for other programs than the usual ones, and KEEP=FOLDER for a copy of each that
fails. A file's doc string lists its steps.
"""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import tap
from judges import results

import onnx

USUAL_SEEDS = "0:400"
SEEDS = range(*map(int, os.environ.get("SEEDS", USUAL_SEEDS).split(":")))
BATCH = 100
TOLERANCE = 1e-4  # of an output's largest magnitude, or of 1, as in random_program.h


def run_case(name, seeds, folder=""):
    settings = {"CK_RUN_CASE": name, "PROGRAMS": folder, "FIRST": seeds.start, "END": seeds.stop}
    environment = os.environ | {key: str(value) for key, value in settings.items()}
    command = os.environ["WRITE_PROGRAMS"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def judge(folder):
    report = folder.with_suffix(".txt")
    assert not report.exists(), report.read_text()
    path = folder / "model.onnx"
    onnx.checker.check_model(path, full_check=True)
    for actual, expected in results(path):
        is_float = expected.dtype.kind == "f"
        room = TOLERANCE * max(1, np.abs(expected).max()) if is_float else 0
        np.testing.assert_allclose(actual, expected, rtol=0, atol=room, strict=True)


class Programs(unittest.TestCase):
    def test_the_usual_programs_reach_every_op(self):
        run_case("every_op_is_reached", range(*map(int, USUAL_SEEDS.split(":"))))

    def test_all_three_agree(self):
        self.assertTrue(SEEDS)
        # Thousands of files are each synced, which takes no time in memory.
        memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        for start in range(0, len(SEEDS), BATCH):
            batch = SEEDS[start : start + BATCH]
            with tempfile.TemporaryDirectory(prefix="cameo-programs-", dir=memory) as root:
                run_case("programs", batch, root)
                for seed in batch:
                    self.check(Path(root, str(seed)))

    def check(self, folder):
        with self.subTest(seed=folder.name):
            try:
                judge(folder)
            except Exception:
                if "KEEP" in os.environ and folder.exists():
                    copy = Path(os.environ["KEEP"], folder.name)
                    shutil.copytree(folder, copy, dirs_exist_ok=True)
                raise


if __name__ == "__main__":
    tap.main()
