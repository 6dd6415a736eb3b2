"""Runs a file's unittest cases and reports them in TAP, a line for each test.

Each test runs in an empty current folder. Arguments name the tests to run, as for unittest.
"""

import os
import sys
import tempfile
import unittest


def each_test(suite):
    for member in suite:
        yield from each_test(member) if isinstance(member, unittest.TestSuite) else [member]


def main():
    module = sys.modules["__main__"]
    loader = unittest.defaultTestLoader
    names = sys.argv[1:]
    suite = (
        loader.loadTestsFromNames(names, module) if names else loader.loadTestsFromModule(module)
    )
    tests = list(each_test(suite))
    print(f"1..{len(tests)}")
    passed = 0
    for number, test in enumerate(tests, 1):
        result = unittest.TestResult()
        with tempfile.TemporaryDirectory(prefix="cameo-test-") as folder:
            os.chdir(folder)
            test.run(result)
            os.chdir("/")
        verdict = "ok" if result.wasSuccessful() else "not ok"
        skip = f" # SKIP {result.skipped[0][1]}" if result.skipped else ""
        print(f"{verdict} {number} - {test.id().removeprefix('__main__.')}{skip}")
        sys.stdout.flush()
        for case, report in result.errors + result.failures:
            print(case, report, sep="\n", file=sys.stderr)
        passed += result.wasSuccessful()
    sys.exit(0 if tests and passed == len(tests) else 1)
