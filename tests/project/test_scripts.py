"""The scripts that judge everything else must be able to fail."""

import json
import subprocess
import sys
import unittest
from pathlib import Path

import tap

SCRIPTS = Path(__file__).parents[2] / "scripts"


def script(name, *arguments):
    command = [sys.executable, SCRIPTS / name, *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    return done.returncode, done.stdout


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return path


class Scripts(unittest.TestCase):
    def test_counting(self):
        for programs, status, last_line in [
            ([("OK", 0, "ok 1\nok 2\n1..2"), ("OK", 0, "1..1\nok 1")], 0, "3 passed, 0 failed"),
            ([("OK", 0, "ok 1\nok 2 # SKIP why")], 0, "1 passed, 0 failed"),
            ([("FAIL", 1, "ok 1\nnot ok 2\nnot ok 3")], 1, "1 passed, 2 failed"),
            ([("ERROR", -11, "ok 1\nnot ok 2")], 1, "1 passed, 2 failed"),
            ([("ERROR", 0, "1..2\nok 1")], 1, "1 passed, 1 failed"),
            ([("TIMEOUT", -15, "ok 1")], 1, "1 passed, 1 failed"),
            ([("OK", 0, "ok 1"), ("SKIP", 0, "")], 1, "1 passed, 1 failed"),
            ([], 1, "0 passed, 0 failed"),
        ]:
            with self.subTest(programs):
                keys = ("result", "returncode", "stdout")
                records = [json.dumps(dict(zip(keys, each, strict=True))) for each in programs]
                found, printed = script("count_tests.py", write("log", "\n".join(records)))
                self.assertEqual((found, printed.splitlines()[-1]), (status, last_line))

    def test_layers(self):
        write("src/meson.build", "foreach layer : [\n  'low', 'high',\n]")
        for header in ["src/low/low.h", "src/high/high.h", "src/cli/cli.h", "include/cameo/a.h"]:
            write(header)
        for path, include, allowed in [
            ("src/high/a.c", '"low/low.h"', True),
            ("src/low/a.c", "<stdio.h>", True),
            ("src/low/a.c", '"high/high.h"', False),
            ("src/low/deep/a.c", '"../../high/high.h"', False),
            ("src/high/a.c", '"cli/cli.h"', False),
            ("src/cli/a.c", '"cli.h"', True),
            ("src/cli/a.c", "<cameo/a.h>", True),
            ("src/cli/a.c", "<low/low.h>", False),
            ("examples/a.c", '"low/low.h"', False),
            ("include/cameo/b.h", '"low/low.h"', False),
        ]:
            with self.subTest(path=path, include=include):
                status, printed = script("check_layers.py", write(path, f"#include {include}\n"))
                self.assertEqual((status, f"{path}:1:" in printed), (int(not allowed), not allowed))


if __name__ == "__main__":
    tap.main()
