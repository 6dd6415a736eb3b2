"""Has gcc and clang-tidy read C files with the build's own flags, and fails on any warning.

usage: analyze.py BUILD_FOLDER FILE...

clang-tidy reports clang's warnings along with its own, so neither compiler generates code here.
A file that passed is not read again until it, a header, a flag, a tool or .clang-tidy changes.
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Those about output, and how many values follow each.
DROPPED_FLAGS = {"-MD": 0, "-MQ": 1, "-MF": 1, "-o": 1, "-c": 1, "-fdiagnostics-color=always": 0}


def flags_of(command: str) -> Iterator[str]:
    words = shlex.split(command)
    first = next(i for i, word in enumerate(words) if word.startswith("-"))
    rest = iter(words[first:])
    for word in rest:
        if word not in DROPPED_FLAGS:
            yield word
        for _ in range(DROPPED_FLAGS.get(word, 0)):
            next(rest)


@functools.cache
def tools() -> bytes:
    settings = Path(__file__).resolve().parent.parent / ".clang-tidy"
    versions = (subprocess.check_output([tool, "--version"]) for tool in ("gcc", "clang-tidy"))
    return b"".join(versions) + settings.read_bytes()


def record_of_passing(build: Path, source: Path, flags: list[str]) -> Path:
    """Its name covers every file that the source includes."""
    rule = subprocess.run(["gcc", "-M", *flags, str(source)], cwd=build, capture_output=True).stdout
    digest = hashlib.sha256(tools() + " ".join(flags).encode() + source.read_bytes())
    for name in shlex.split(os.fsdecode(rule).replace("\\\n", " "))[1:]:
        digest.update((build / name).read_bytes())
    return build / "analyzed" / digest.hexdigest()


def complaints(build: Path, source: Path, flags: list[str]) -> str:
    record = record_of_passing(build, source, flags)
    if record.exists():
        return ""
    found = ""
    for command in (
        ["gcc", "-fsyntax-only", "-Werror", *flags, str(source)],
        ["clang-tidy", "--quiet", str(source), "--", "-Wno-unknown-warning-option", *flags],
    ):
        done = subprocess.run(command, cwd=build, capture_output=True, text=True, errors="replace")
        if done.returncode:
            found += done.stdout + done.stderr or f"{source}: {command[0]} failed\n"
    if not found:
        record.parent.mkdir(exist_ok=True)
        record.touch()
    return found


def main(build: Path, sources: set[Path]) -> int:
    jobs = [
        (source, list(flags_of(entry["command"])))
        for entry in json.loads((build / "compile_commands.json").read_text())
        if (source := (build / entry["file"]).resolve()) in sources
        and "-DCM_ISA=halves" not in entry["command"]  # the same code as for AVX-512
    ]
    unbuilt = sources - {source for source, _ in jobs}
    for source in sorted(unbuilt):
        print(f"{source}: no target builds this file, so it cannot be checked")
    failed = bool(unbuilt)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for found in pool.map(lambda job: complaints(build, *job), jobs):
            print(found, end="", flush=True)
            failed |= bool(found)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), {Path(name).resolve() for name in sys.argv[2:]}))
