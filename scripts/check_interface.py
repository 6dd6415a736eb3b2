"""Compares the public headers with the recorded interface, or records it.

usage: check_interface.py [--record]

abidiff reads a stand-in for the library, which has a pointer to each public function and a byte for
each public macro. So it sees every public type, and nothing private. A new function, macro or
enumerator passes. A new field does not, though it may be no break: CONTRIBUTING.md says when.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RECORD = ROOT / "packaging/interface.abi"
OMITTED = "architecture", "comp-dir-path", "corpus-path", "elf-needed", "show-locs"


def stand_in(headers: Path) -> str:
    text = "".join(header.read_text("utf-8") for header in sorted(headers.glob("cameo/*.h")))
    functions = re.findall(r"^CM_API [^(;]*\b(cm_\w+)\(", text, re.MULTILINE)
    macros = re.findall(r"^#define ((?:cm|CM)_\w*[^\W_])\b", text, re.MULTILINE)
    types = re.findall(r"^\} (cm_\w+);|^typedef .*\} (cm_\w+);", text, re.MULTILINE)
    lines = ["#include <cameo/cameo.h>", "#include <cameo/mpi.h>"]
    lines += sorted(f"__typeof__({name}) *function_{name};" for name in functions)
    lines += sorted(f"char macro_{name};" for name in set(macros))
    lines += sorted(f"{name} *type_{name};" for name in map("".join, types))
    return "\n".join(lines)


def build(headers: Path, folder: str) -> Path:
    Path(folder, "interface.c").write_text(stand_in(headers))
    command = ["gcc", "-shared", "-g", "-Werror", f"-I{headers}", "interface.c", "-o", "interface"]
    subprocess.run(command, cwd=folder, check=True)
    return Path(folder, "interface")


def changes(headers: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        command = ["abidiff", "--no-added-syms", "--no-architecture", "--leaf-changes-only"]
        done = subprocess.run(
            [*command, RECORD, build(headers, folder)], capture_output=True, text=True
        )
    return done.stdout + done.stderr or "abidiff failed" if done.returncode else ""


def record(headers: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--type-id-style", "hash", *(f"--no-{part}" for part in OMITTED)]
        RECORD.write_bytes(subprocess.check_output(["abidw", *options, build(headers, folder)]))


if __name__ == "__main__":
    if sys.argv[1:] == ["--record"]:
        record(ROOT / "include")
    else:
        sys.exit(changes(ROOT / "include") or None)
