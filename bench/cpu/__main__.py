"""Checks Cameo's results on the CPU, times it and its peers in turn, and prints the ratios.

docs/performance.md has the method. The exit status is 1 if Cameo fails or gives a wrong result.
"""

import argparse
import fnmatch
import importlib.util
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

from cpu.accuracy import TOLERANCES, relative_error
from cpu.cache import Cache
from cpu.contenders import Contender, ContenderError
from cpu.report import table_text
from cpu.rows import CAMEO, PEERS, TABLES, Entry, Measured, Outcome, Row, Table


class Referee:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.cache = Cache(options.models.resolve(), options.build.resolve() / "cameo")
        self.contenders: dict[str, Contender] = {}
        self.versions: dict[str, str] = {}
        self.notes: list[str] = []
        self.failed = False

    def entries(self, row: Row) -> dict[str, Entry]:
        engines = ["cameo", *self.options.peers]
        return {who: entry for who, entry in row.entries.items() if entry.engine in engines}

    def contender(self, who: str, entry: Entry) -> Contender:
        command = [sys.executable, "-B", "-m", "cpu.peers", entry.engine]
        if entry.engine == "cameo":
            command = [str(self.options.build.resolve() / "bench/contender")]
        # numpy's threads would only be in the way.
        threads = {"OMP_NUM_THREADS": str(self.options.threads), "OPENBLAS_NUM_THREADS": "1"}
        return self.contenders.setdefault(who, Contender(command, os.environ | threads))

    def load(self, row: Row, who: str, measured: Measured) -> None:
        entry = row.entries[who]
        contender, result = self.contender(who, entry), self.scratch / f"{row.name} {who}.npy"
        if row.fresh or entry.engine == "cameo":
            contender.end()
        request = self.cache.request_for(entry)
        answer = contender.ask(request | {"threads": self.options.threads, "result": result})
        self.versions[PEERS.get(entry.engine, CAMEO)] = answer["version"]
        measured.opening.append(answer["opening"])
        measured.memory.append(answer["memory"])
        expected = self.expected(row, entry)
        if expected is not None:
            measured.error.append(relative_error(np.load(result), expected))
            if not measured.error[-1] < TOLERANCES[entry.weights]:
                raise ContenderError(f"its result is wrong by {measured.error[-1]:.2g}")

    def expected(self, row: Row, entry: Entry) -> np.ndarray | None:
        """PyTorch's result: kept from the export, or for a training its first losses just now."""
        if entry.kind == "add":
            return 2 * np.arange(16.0)
        path = self.cache.folder / entry.model / "expected.npy"
        if entry.kind.startswith("train"):
            path = self.scratch / f"{row.name} {PEERS['torch']}.npy"
            if not path.exists():
                self.notes.append(f"{row.name}: without PyTorch, the losses were not checked")
                return None
        return np.load(path) if entry.model else None

    def measure(self, row: Row) -> Outcome:
        # Peers load first, since one may be the judge. Then the order turns round each time.
        order = [*self.entries(row)][::-1]
        outcome = {who: Measured() for who in order}
        for turn in range(self.options.rounds):
            for who in [who for who in order if who in outcome]:
                entry = row.entries[who]
                try:
                    if row.fresh or not turn:
                        self.load(row, who, outcome[who])
                    answer = self.contender(who, entry).ask({"seconds": self.options.seconds})
                    outcome[who].seconds.append(answer["seconds"])
                except ContenderError as error:
                    self.notes.append(f"{row.name}: {who} is left out: {error}")
                    self.failed |= entry.engine == "cameo"
                    del outcome[who]
            order.reverse()
        return outcome

    def run(self, chosen: list[tuple[Table, list[Row]]]) -> None:
        rows = [row for _, rows in chosen for row in rows]
        self.cache.fill([entry for row in rows for entry in self.entries(row).values()])
        for table, rows in chosen:
            print(table_text(table, [(row, self.measure(row)) for row in rows]), flush=True)
        names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        engines = ", ".join(f"{who} {version}" for who, version in sorted(self.versions.items()))
        print(f"{engines}; {self.options.threads} threads of {names[0] if names else 'the CPU'}.")
        print(*(f"\n- {note}" for note in self.notes), sep="")


def choose(patterns: list[str]) -> list[tuple[Table, list[Row]]]:
    def matches(*names: str) -> bool:
        return any(fnmatch.filter(names, pattern) for pattern in patterns or ["*"])

    chosen = [(each, [row for row in each.rows if matches(each.name, row.name)]) for each in TABLES]
    return [(table, rows) for table, rows in chosen if rows]


def parse() -> argparse.Namespace:
    listing = (f"  {each.name}: {' '.join(row.name for row in each.rows)}" for each in TABLES)
    parser = argparse.ArgumentParser(
        "./dev bench",
        description=__doc__,
        epilog="\n".join(["tables and their rows:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("patterns", nargs="*", metavar="PATTERN", help="tables or rows, with * and ? (all)")
    add("--peers", help=f"some of {','.join(PEERS)}, or none (all that are installed)")
    add("--threads", type=int, default=2, help="for every contender (2)")
    add("--rounds", type=int, default=5, help="in which each has a turn (5)")
    add("--seconds", type=float, default=0.12, help="of a turn, which has two runs at least (0.12)")
    add("--build", type=Path, required=True, help=argparse.SUPPRESS)
    add("--models", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    installed = [peer for peer in PEERS if importlib.util.find_spec(peer)]
    options.peers = options.peers.split(",") if options.peers else installed
    for peer in set(options.peers) - {"none", *installed}:
        parser.error(f"{peer} is not a peer that is installed: those are {', '.join(installed)}")
    for pattern in options.patterns:
        if not choose([pattern]):
            parser.error(f"no table or row matches '{pattern}'; --help lists them")
    if options.threads < 1 or options.rounds < 1:
        parser.error("--threads and --rounds must be 1 or more")
    return options


def main() -> int:
    options = parse()
    with tempfile.TemporaryDirectory() as scratch:
        referee = Referee(options, Path(scratch))
        try:
            referee.run(choose(options.patterns))
        finally:
            for contender in referee.contenders.values():
                contender.end()
    return int(referee.failed)


if __name__ == "__main__":
    sys.exit(main())
