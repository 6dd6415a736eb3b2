"""Runs the ONNX backend suite, as sessions and as modules, and reports in TAP.

Every case must give its stored answer, but for those in backend_exceptions.txt. One of those that
does give it fails too, so the list can only shrink.
"""

import argparse
import json
import sys
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

from running import assert_close, kind_of, read_value, run

import onnx

DATA = Path(onnx.__file__).parent / "backend/test/data"
EXCEPTIONS = Path(__file__).with_name("backend_exceptions.txt")


def read_exceptions():
    """Each case's verdict."""
    lines = [line for line in EXCEPTIONS.read_text().splitlines() if line and line[0] != "#"]
    entries = [line.split(maxsplit=2) for line in lines]
    return {name: verdict.removesuffix(":") for name, verdict, _reason in entries}


def judge_case(folder, verdict, details, ways):
    """The verdict, with "ran" made "right" or "differs", and what to say about it."""
    if verdict != "ran":
        return verdict, details[0]
    settings = folder / "data.json"
    given = json.loads(settings.read_text()) if settings.exists() else {}
    expected = [
        read_value(data / f"output_{i}.pb", kind_of(port))
        for data in sorted(folder.glob("test_data_set_*"))
        for i, port in enumerate(onnx.load(folder / "model.onnx").graph.output)
    ]
    try:
        assert_close(ways, expected, given.get("rtol", 1e-3), given.get("atol", 1e-7))
    except (AssertionError, ValueError) as error:
        return "differs", " ".join(str(error).split())[:400]
    return "right", "take it off the list of exceptions"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=[""], help="parts of names; * and ? work")
    parser.add_argument("--provider", default="cpu", help="for the sessions")
    parser.add_argument("--prune", action="store_true", help="unlist the cases that are right")
    parser.add_argument("--all", action="store_true", help="show the listed cases' messages too")
    options = parser.parse_args()

    cases = {path.parent.name: path.parent for path in sorted(DATA.glob("*/*/model.onnx"))}
    exceptions = read_exceptions()
    faults = [f"{name} is listed, but is no case" for name in exceptions if name not in cases]
    chosen = [
        folder
        for name, folder in cases.items()
        if any(fnmatchcase(name, f"*{pattern}*") for pattern in options.patterns)
    ]
    counts, mended = Counter(), set()
    for folder, result in zip(chosen, run(chosen, options.provider), strict=True):
        verdict, message = judge_case(folder, *result)
        counts[verdict] += 1
        report = f"{folder.name} {verdict}: {message.replace(f'{folder}/', '')}"
        if verdict == "right" and options.prune:
            mended.add(folder.name)
        elif verdict != exceptions.get(folder.name, "right") or verdict == "crashed":
            faults.append(report)
        elif verdict != "right" and options.all:
            print("#", report)
    if mended:
        lines = EXCEPTIONS.read_text().splitlines(keepends=True)
        EXCEPTIONS.write_text("".join(line for line in lines if line.split(" ")[0] not in mended))

    for fault in faults:
        print(fault, file=sys.stderr)
    summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    passed = chosen and not faults
    print(f"1..1\n{'ok' if passed else 'not ok'} 1 - of {len(chosen)} backend cases: {summary}")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
