"""Runs the ONNX node cases on Vulkan with no fallback. Of those that are right on the CPU, each
must be right there too, or else be refused for want of a kernel. With --all, it lists those."""

import sys
from collections import Counter

from running import run
from test_backend import DATA, judge_case, read_exceptions

LEAST_SHARE = 0.9


def main():
    cases = sorted(DATA.glob("node/*"))
    exceptions = read_exceptions()
    chosen = [folder for folder in cases if folder.name not in exceptions]
    counts = Counter()
    for folder, result in zip(chosen, run(chosen, "vulkan", ["--no-fallback"]), strict=True):
        verdict, message = judge_case(folder, *result)
        if verdict != "right":
            verdict = "refused" if "no kernel" in message else "wrong"
        if verdict == "wrong" or (verdict == "refused" and "--all" in sys.argv):
            print(f"{folder.name} {verdict}: {message.replace(f'{folder}/', '')}", file=sys.stderr)
        counts[verdict] += 1
    passed = not counts["wrong"] and counts["right"] >= LEAST_SHARE * len(cases) > 0
    summary = ", ".join(f"{counts[each]} {each}" for each in ("right", "refused", "wrong"))
    print(f"1..1\n{'ok' if passed else 'not ok'} 1 - of {len(cases)} node cases: {summary}")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
