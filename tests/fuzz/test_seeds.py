"""A fuzzer gets far only from files that its target takes."""

import os
import subprocess
import unittest
from pathlib import Path

import seeds
import tap

REPLAY = os.environ["REPLAY"]


def replay(*arguments):
    return subprocess.check_output([REPLAY, *arguments], text=True).splitlines()


class Seeds(unittest.TestCase):
    def test_each_target_takes_most_of_its_seeds(self):
        for target in replay("--list"):
            files = seeds.of(target, REPLAY)
            files = files[:: 1 + len(files) // 200]
            for number, contents in enumerate(files):
                Path(str(number)).write_bytes(contents)
            outcomes = replay(target, *map(str, range(len(files))))
            with self.subTest(target):
                self.assertGreater(outcomes.count("ok"), 0.7 * len(files), set(outcomes))


if __name__ == "__main__":
    tap.main()
