"""Compares layers, losses, optimizers and whole models with PyTorch and scikit-learn.

PARITY_PYTHON names an interpreter to use, in place of installing requirements/parity.txt."""

import argparse
import fnmatch
import sys
import tempfile
from pathlib import Path

import exports
import gradients
import layers
import models
import pipelines
import text_tasks
import training
import tuning

import tokenizing


def main():
    build = Path(sys.argv[1]).resolve()
    parser = argparse.ArgumentParser(prog="./dev parity", description=__doc__)
    parser.add_argument("names", nargs="*", help="the checks to run, or patterns; all by default")
    parser.add_argument(
        "--models",
        type=Path,
        default=build / "models",
        help="where to keep 9 GB of downloads and exports",
    )
    options = parser.parse_args(sys.argv[2:])
    with tempfile.TemporaryDirectory(prefix="cameo-parity-") as scratch:
        checks = dict(layers.checks(build, Path(scratch)))
        checks |= dict(training.checks(build, Path(scratch)))
        checks |= dict(tuning.checks(build, Path(scratch)))
        checks |= dict(models.checks(build, Path(scratch), options.models))
        checks |= dict(exports.checks(build, Path(scratch), options.models))
        checks |= dict(gradients.checks(build, Path(scratch), options.models))
        checks |= dict(pipelines.checks(build, Path(scratch)))
        checks |= dict(tokenizing.checks(build, options.models))
        checks |= dict(text_tasks.checks(build, Path(scratch), options.models))
        if unknown := [name for name in options.names if not fnmatch.filter(checks, name)]:
            parser.error(f"there is no check named {', '.join(unknown)}")
        patterns, failures = options.names or ["*"], 0
        names = [name for name in checks if any(fnmatch.fnmatch(name, p) for p in patterns)]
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
