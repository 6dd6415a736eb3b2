"""Builds the GPU benchmark and the Vulkan tests, and gathers them with all that they need.

usage: make_gpu_kit.py BUILD KIT

BUILD is a meson folder that has the tests. KIT is replaced.
"""

import hashlib
import json
import lzma
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "bench/gpu"
MOST_BYTES = 50e6

# The C library is the machine's own.
SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread))\.so")
# What is opened at run time: the loader, and what NVIDIA's driver needs and containers leave out.
OPENED = ["libvulkan.so.1", "libEGL.so.1", "libX11.so.6", "libXext.so.6"]


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def programs(build: Path) -> list[Path]:
    targets = json.loads((build / "meson-info/intro-targets.json").read_text())
    wanted = re.compile(r"cameo|measure|export_gallery|test_vulkan_.*|test_onnx_devices")
    return [
        Path(target["filename"][0])
        for target in targets
        if target["type"] == "executable" and wanted.fullmatch(target["name"])
    ]


def libraries(files: list[Path]) -> dict[str, Path]:
    """By the names that they are asked for by."""
    installed = dict(re.findall(r"\t(\S+) .* => (\S+)", output("/sbin/ldconfig", "-p"))[::-1])
    if OPENED[0] not in installed:
        sys.exit("the Vulkan loader is not installed")
    found = {name: installed[name] for name in OPENED if name in installed}
    found |= dict(re.findall(r"\t(\S+) => (/\S+)", output("ldd", *files, *found.values())))
    return {name: Path(path).resolve() for name, path in found.items() if not SYSTEM.match(name)}


def archive(files: dict[str, Path], build: Path) -> Path:
    """OpenBLAS packs to a third of its size. That takes seconds, so the result is kept."""
    recipe = str([(name, path.stat().st_mtime) for name, path in sorted(files.items())])
    kept = build / f"kit-libraries-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}.tar.gz"
    if not kept.exists():
        partial = kept.with_suffix(".part")
        with tarfile.open(partial, "w:gz", compresslevel=6) as tar:
            for name, path in files.items():
                tar.add(path, name)
        partial.rename(kept)
    return kept


def pack_programs(files: dict[str, Path], to: Path) -> None:
    """Most hold the same shaders, which a dictionary longer than any of them stores only once."""
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 32 << 20}]
    with (
        tempfile.TemporaryDirectory() as folder,
        lzma.open(to, "wb", filters=filters) as packed,
        tarfile.open(fileobj=packed, mode="w|") as tar,
    ):
        for name, path in files.items():
            output("strip", "-o", Path(folder, name), path)
            tar.add(Path(folder, name), name)


def main(build: Path, kit: Path) -> None:
    if kit.exists() and any(kit.iterdir()) and not (kit / "libraries.tar.gz").exists():
        sys.exit(f"{kit} is not a kit, so it will not be replaced")
    subprocess.run(["ninja", "-C", build, "build.ninja"], check=True, stdout=subprocess.DEVNULL)
    built = programs(build)
    if subprocess.call(["ninja", "-C", build, *(path.relative_to(build) for path in built)]):
        sys.exit(1)
    needed = libraries(built)
    own = {name: needed.pop(name) for name in [*needed] if name.startswith("libcameo")}
    shutil.rmtree(kit, ignore_errors=True)
    kit.mkdir(parents=True)
    shutil.copy(archive(needed, build), kit / "libraries.tar.gz")
    pack_programs(own | {path.name: path for path in built}, kit / "programs.tar.xz")
    for script in [*SOURCES.glob("*.py"), *SOURCES.parent.glob("torch_*.py")]:
        shutil.copy(script, kit)
    shutil.copy(SOURCES / "run.sh", kit / "run")
    size = sum(path.stat().st_size for path in kit.rglob("*"))
    print(f"{kit} has {size / 1e6:.0f} MB. Copy it to a machine with a GPU, and start its ./run.")
    if size > MOST_BYTES:
        sys.exit(f"a kit should be under {MOST_BYTES / 1e6:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
