"""The tests that a kit runs on a device. Each kind gives a summary line, and its failures."""

import importlib.util
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

CORES = len(os.sched_getaffinity(0))

# These show that the validation layer is at work, so they cannot run without it.
NEED_VALIDATION = {"validation_notices_a_missing_barrier"}


@dataclass
class Outcome:
    summary: str
    failures: list[str] = field(default_factory=list)


@dataclass
class Checks:
    programs: Path
    device: str
    deadline: float  # on time.monotonic's clock
    words: list[str]

    def wants(self, name: str) -> bool:
        return not self.words or any(word in name for word in self.words)

    def run(self, program: str, *arguments: str | Path, **variables: str) -> tuple[bool, str]:
        """Whether it succeeded, and all that it printed."""
        left = max(self.deadline - time.monotonic(), 0.01)
        # `timeout` also ends the processes that a test has forked.
        command = ["timeout", "-s", "KILL", f"{left:.2f}", self.programs / program, *arguments]
        done = subprocess.run(
            [str(word) for word in command],
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        late = "out of time\n" if time.monotonic() >= self.deadline else ""
        return done.returncode == 0, done.stdout + late

    def tests(self) -> Outcome:
        variables = {"CAMEO_TEST_DEVICE": self.device}
        folders = ["/usr/share", "/usr/local/share", "/etc", f"{Path.home()}/.local/share"]
        layer = "vulkan/explicit_layer.d/VkLayer_khronos_validation.json"
        validated = any(Path(folder, layer).exists() for folder in folders)
        if not validated:
            variables["CAMEO_TEST_WITHOUT_VALIDATION"] = "1"
        cases = [
            (path.name, name)
            for path in sorted(self.programs.glob("test_*"))
            for name in self.run(path.name, "--list")[1].split()
            if validated or name not in NEED_VALIDATION
            if self.wants(f"{path.name} {name}")
        ]
        # The tables of cases take longest, so they start first.
        cases.sort(key=lambda case: not case[1].startswith("every_"))

        def run_case(case: tuple[str, str]) -> str:
            passed, text = self.run(case[0], CK_RUN_CASE=case[1], **variables)
            lines = [line for line in text.splitlines() if not line.startswith(("ok ", "1.."))]
            return "" if passed else f"{case[1]}: " + "\n    ".join(lines[-4:])

        with ThreadPoolExecutor(CORES) as pool:
            failures = [text for text in pool.map(run_case, cases) if text]
        how = "under" if validated else "without"
        summary = f"{len(cases) - len(failures)} of {len(cases)} pass, {how} the validation layer"
        return Outcome(summary, failures if cases else ["no test has such a name"])

    def failing(self, folders: list[Path], *flags: str) -> dict[Path, str]:
        """The ONNX test folders that `cameo test` does not pass, each with the reason."""

        def run_share(share: list[Path]) -> dict[Path, str]:
            lines = self.run("cameo", "test", *flags, *share)[1].splitlines()
            failed = [folder for folder in share if f"PASS {folder}" not in lines]
            reasons = [line for line in lines if not line.startswith(("PASS ", "FAIL "))]
            return {
                folder: next((line for line in reasons if f"{folder}" in line), "no result")
                for folder in failed
            }

        shares = [folders[first::CORES] for first in range(min(CORES, len(folders)))]
        with ThreadPoolExecutor(CORES) as pool:
            return {key: why for each in pool.map(run_share, shares) for key, why in each.items()}

    def gallery(self) -> Outcome:
        with tempfile.TemporaryDirectory() as root:
            exported, text = self.run("export_gallery", root)
            if not exported:
                return Outcome("not exported", [text])
            folders = [folder for folder in sorted(Path(root).iterdir()) if self.wants(folder.name)]
            if not folders:
                return Outcome("none run", ["no model has such a name"])
            flags = ["--provider", self.device, "--no-fallback", "--rtol", "1e-3", "--atol", "1e-4"]
            failed = self.failing(folders, *flags)
        summary = f"{len(folders) - len(failed)} of {len(folders)} run whole and match the CPU"
        return Outcome(summary, [f"{folder.name}: {why}" for folder, why in failed.items()])

    def nodes(self) -> Outcome:
        """A case is wrong if the CPU passes it, and the device fails it even with a fallback."""
        package = importlib.util.find_spec("onnx")
        root = Path(package.origin).parent if package and package.origin else None
        folders = sorted(root.glob("backend/test/data/node/test_*")) if root else []
        if not folders:
            return Outcome("left out: they come with Python's onnx package, up to version 1.21")
        folders = [folder for folder in folders if self.wants(folder.name)]
        if not folders:
            return Outcome("none run", ["no node case has such a name"])
        refused = self.failing(folders, "--provider", self.device, "--no-fallback")
        anywhere = self.failing([*refused], "--provider", "cpu")
        suspects = [folder for folder in refused if folder not in anywhere]
        wrong = self.failing(suspects, "--provider", self.device)
        if time.monotonic() >= self.deadline:  # the CPU would then seem to fail them too
            return Outcome("unfinished", ["the node cases ran out of time"])
        whole = len(folders) - len(refused)
        summary = (
            f"{whole} of {len(folders)} ({whole / len(folders):.0%}) run whole, "
            f"{len(suspects) - len(wrong)} more with a fallback, {len(wrong)} wrong"
        )
        return Outcome(summary, [f"{folder.name}: {why}" for folder, why in wrong.items()])
