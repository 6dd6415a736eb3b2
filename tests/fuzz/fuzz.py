"""Runs libFuzzer on each target, or on one, from its seeds and from what earlier runs kept."""

import argparse
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import seeds


def fuzz(build, target, seconds):
    """Whether it found nothing."""
    corpus, found = build / "corpus" / target, build / "found" / target
    for folder in (corpus, found):
        folder.mkdir(parents=True, exist_ok=True)
    if not any(corpus.iterdir()):
        for seed in seeds.of(target, build / "tests/fuzz/replay"):
            if len(seed) <= seeds.LONGEST:
                (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    flags = {
        "max_total_time": seconds,
        "max_len": seeds.LONGEST,
        "timeout": 20,
        "mutate_depth": 3,
        "entropic": 0,  # with this much code, its sums take half of the time
        "artifact_prefix": f"{found}/",
    }
    command = [build / "tests/fuzz/fuzzer", *(f"-{k}={v}" for k, v in flags.items()), corpus]
    log = build / f"fuzz-{target}.log"
    with tempfile.TemporaryDirectory() as scratch, log.open("wb") as output:
        settings = {"FUZZ_TARGET": target, "FUZZ_FILE": f"{scratch}/input"}
        status = subprocess.run(command, env=os.environ | settings, stderr=output).returncode
    lines = log.read_text(errors="replace").splitlines()
    report = [line for line in lines if not re.match(r"#\d+\t|INFO|\tNEW_FUNC", line)]
    print(f"{target}:", "\n".join(report if status else report[-1:]), flush=True)
    return not status


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("words", nargs="*", metavar="[TARGET] [SECONDS]")
    arguments = parser.parse_args()
    build, words = arguments.build.resolve(), arguments.words
    seconds = int(words.pop()) if words and words[-1].isdigit() else 600
    known = subprocess.check_output([build / "tests/fuzz/replay", "--list"], text=True).split()
    if not set(words) <= set(known) or not seconds:
        parser.error(f"it takes 1 second or more, and the targets are: {', '.join(known)}")
    failed = [target for target in words or known if not fuzz(build, target, seconds)]
    sys.exit(f"there are findings for: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
