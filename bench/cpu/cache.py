"""The folder of models. What is missing is made, and what is there is trusted."""

import dataclasses
import subprocess
import sys
from pathlib import Path

from cpu.contenders import Message
from cpu.rows import Entry

# `onnx` comes first, since some builds of it fail to load after ONNX Runtime. Its defaults would be
# no faster, and far less accurate where the sums of 8-bit products saturate.
QUANTIZE = """import logging, sys, onnx, onnxruntime.quantization
logging.disable(logging.WARNING)
onnxruntime.quantization.quantize_dynamic(*sys.argv[1:], per_channel=True, reduce_range=True)"""


def is_exported(entry: Entry) -> bool:
    return bool(entry.model) and entry.kind != "train_modules"


@dataclasses.dataclass
class Cache:
    folder: Path
    cameo: Path

    def file_of(self, entry: Entry) -> Path:
        name = "model" if entry.weights == "f32" else entry.weights
        return self.folder / entry.model / f"{name}.onnx"

    def fill(self, entries: list[Entry]) -> None:
        entries = [entry for entry in entries if is_exported(entry)]
        missing = {entry.model for entry in entries if not (self.folder / entry.model).exists()}
        if missing:
            command = [sys.executable, "-B", "-m", "cpu.export", str(self.folder), *sorted(missing)]
            subprocess.run(command, cwd=Path(__file__).parent.parent, check=True)
        for entry in entries:
            if not self.file_of(entry).exists():
                self.convert(self.file_of(entry), entry.weights)

    def convert(self, path: Path, weights: str) -> None:
        print(f"converting {path.parent.name} to {weights}", file=sys.stderr)
        source, partial = str(path.with_name("model.onnx")), path.with_suffix(".part")
        command = [str(self.cameo), "convert", source, "--weights", weights, "-o"]
        if weights == "int8":
            command = [sys.executable, "-c", QUANTIZE, source]
        subprocess.run([*command, str(partial)], check=True)
        partial.rename(path)

    def request_for(self, entry: Entry) -> Message:
        request = {"kind": entry.kind, "model": entry.model, "inputs": [], "length": entry.length}
        if is_exported(entry):
            folder = self.folder / entry.model
            count = len([*folder.glob("input_*.npy")])
            request["model"] = self.file_of(entry)
            request["inputs"] = [folder / f"input_{number}.npy" for number in range(count)]
            if entry.kind == "train":
                request["labels"] = folder / "labels.npy"
        return request
