"""Compares every layer, loss and optimizer, and the examples on published weights, with PyTorch.

PARITY_PYTHON names an interpreter to use, in place of installing requirements/parity.txt."""

import argparse
import sys
import tempfile
from pathlib import Path

import layers
import models
import training


def main():
    build = Path(sys.argv[1]).resolve()
    parser = argparse.ArgumentParser(prog="./dev parity", description=__doc__)
    parser.add_argument("names", nargs="*", help="the checks to run; all by default")
    parser.add_argument(
        "--models", type=Path, default=build / "models", help="where to keep 400 MB of downloads"
    )
    options = parser.parse_args(sys.argv[2:])
    with tempfile.TemporaryDirectory(prefix="cameo-parity-") as scratch:
        checks = dict(layers.checks(build, Path(scratch)))
        checks |= dict(training.checks(build, Path(scratch)))
        checks |= dict(models.checks(build, Path(scratch), options.models))
        if unknown := set(options.names) - set(checks):
            parser.error(f"there is no check named {', '.join(sorted(unknown))}")
        names, failures = options.names or list(checks), 0
        for name in names:
            try:
                print(f"ok      {name}: {checks[name]()}", flush=True)
            except Exception as error:
                failures += 1
                print(f"FAILED  {name}: {type(error).__name__}: {error}", flush=True)
    print(f"{len(names) - failures} passed, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
