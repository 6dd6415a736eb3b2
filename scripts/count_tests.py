"""Adds up the TAP results in meson's testlog.json, and prints "N passed, N failed".

Meson counts programs, not tests. A program that crashes, times out, breaks its plan or reports
nothing counts as one more failure. The exit status is 1 if anything failed or nothing passed.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any


def count_program(record: dict[str, Any]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for line in record["stdout"].splitlines():
        if re.match(r"not ok\b", line):
            counts["failed"] += 1
        elif re.match(r"ok\b", line):
            counts["skipped" if re.search(r"#\s*skip", line, re.IGNORECASE) else "passed"] += 1
    broke_off = record["result"] in ("TIMEOUT", "INTERRUPT") or record["returncode"] < 0
    unexplained = record["result"] not in ("OK", "SKIP") and not counts["failed"]
    if broke_off or unexplained or not counts:
        counts["failed"] += 1
    return counts


def main(log: Path) -> int:
    total: Counter[str] = Counter()
    for line in log.read_bytes().splitlines() if log.exists() else []:
        total += count_program(json.loads(line))
    if total["skipped"]:
        print(f"{total['skipped']} skipped, and not counted below")
    print(f"{total['passed']} passed, {total['failed']} failed")
    return 0 if total["passed"] and not total["failed"] else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
