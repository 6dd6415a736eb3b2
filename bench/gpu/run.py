"""Tests a Vulkan device, and times it beside PyTorch's eager CUDA if that is there."""

import argparse
import json
import sys
import time
from pathlib import Path

import benchmark
from benchmark import Report, Settings
from checks import Checks

PARTS = ["bench", "tests", "gallery", "nodes"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default, all")
    add("--device", default="vulkan", help="as for cm_device_open (default: vulkan)")
    add("--rows", type=words, default=[], help="benchmark only these: mlp,softmax_f16 or softmax")
    add("--only", type=words, default=[], help="the tests, models and nodes with these in the name")
    add("--kernels", action="store_true", help="list the device's time for each kind of kernel")
    add("--in-order", action="store_true", help="with --kernels, list each task as it runs")
    add(
        "--counts",
        action="store_true",
        help="only count commands, and run no shaders: it needs no GPU",
    )
    add("--small", action="store_true", help="tiny sizes, to try the benchmark without a GPU")
    add("--torch", default="cuda", metavar="DEVICE", help="PyTorch's device (default: cuda)")
    add("--peer", type=Path, metavar="FILE", help="keep PyTorch's results here, and reuse them")
    add("--unchecked", action="store_true", help="run no reference: for tuning only")
    add("--json", type=Path, metavar="FILE", help="write all of the benchmark's figures here")
    add("--seconds", type=float, default=470, help="give up on what is left then (default: 470)")
    add("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"there is no part '{unknown[0]}'")
    return options


def words(text: str) -> list[str]:
    return text.split(",")


def chosen_rows(known: list[str], wanted: list[str]) -> list[str]:
    """The copy comes along with any row that is judged by it."""
    rows = set() if wanted else set(known)
    for word in wanted:
        matches = {name for name in known if word in (name, name.rpartition("_")[0])}
        if not matches:
            sys.exit(f"there is no row '{word}'; there are {', '.join(known)}")
        rows |= matches
    if rows - benchmark.TARGETS.keys():
        rows.add("copy")
    return [name for name in known if name in rows]


def run_benchmark(
    options: argparse.Namespace, settings: Settings, facts: Report
) -> tuple[str, bool]:
    """Its table, and whether no row failed."""
    names = chosen_rows(facts["workloads"], options.rows)
    size = "small" if settings.small else "full"
    saved = json.loads(options.peer.read_text()) if options.peer and options.peer.exists() else {}
    peers = saved.setdefault(size, {}) if settings.timed else {}
    needed = (
        [] if options.unchecked or options.counts else [name for name in names if name not in peers]
    )
    side = benchmark.start_pytorch(settings, needed) if needed else None
    ours, greeting = benchmark.measure_cameo(settings, names, facts["memory"], side)
    origin = f"{saved['peer']}, from {options.peer}" if "peer" in saved else "nothing"
    references = peers
    if side and "error" in greeting:
        side.end()
        origin = f"Cameo on the CPU (no PyTorch on {options.torch}: {greeting['error']})"
        references = peers | benchmark.cpu_samples(settings, needed)
    elif side:
        origin = saved["peer"] = greeting["peer"]
        references = peers | benchmark.finish_pytorch(side, needed)
        peers |= {name: report for name, report in references.items() if "error" not in report}
        if options.peer:
            options.peer.write_text(json.dumps(saved))
    verdicts = {
        name: benchmark.verdict(name, ours[name], references.get(name, {})) for name in ours
    }
    for name, report in ours.items():
        if "kernels" in report:
            print(f"{name}\n{benchmark.kernel_table(report['kernels'], options.in_order)}\n")
    if options.json:
        options.json.write_text(json.dumps({"cameo": ours, "peer": peers, "verdicts": verdicts}))
    text = benchmark.results_table(ours, peers, verdicts)
    legend = (
        "Scores are multiples of PyTorch's speed, or shares of the faster copy's bandwidth.\n"
        "Counts, and bytes up and down, are for one run."
    )
    if options.counts:
        return f"counted only\n\n{text}", not any(verdicts.values())
    sound = not any(each[:1].isupper() for each in verdicts.values())
    return f"checked against {origin}\n\n{text}\n\n{legend}", sound


def main() -> int:
    options, start = parse(), time.monotonic()
    parts, deadline = options.parts or PARTS, start + options.seconds
    settings = Settings(
        program=options.programs / "measure",
        device=options.device,
        torch_device=options.torch,
        small=options.small,
        timed=not options.counts,
        kernels=options.kernels,
        # The benchmark leaves some time to the tests that follow it.
        deadline=deadline if parts == ["bench"] else start + 0.6 * options.seconds,
    )
    facts = benchmark.describe(settings)
    if "error" in facts:
        sys.exit(facts["error"])
    lines, results, passed = [f"device   {facts['device']}"], "", True
    if "bench" in parts:
        results, passed = run_benchmark(options, settings, facts)
        results = f"bench    {time.monotonic() - start:.0f} s, {results}"
    checks = Checks(options.programs, options.device, deadline, options.only)
    kinds = {"tests": checks.tests, "gallery": checks.gallery, "nodes": checks.nodes}
    for part in (part for part in kinds if part in parts):
        before = time.monotonic()
        outcome = kinds[part]()
        print(*(f"FAILED {text}\n" for text in outcome.failures), sep="", end="", flush=True)
        lines.append(f"{part:8} {time.monotonic() - before:.0f} s, {outcome.summary}")
        passed &= not outcome.failures
    print(*lines, results, sep="\n")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
