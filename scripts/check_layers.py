"""Checks what the C files named as arguments include. Run it from the project's root.

A layer of the library includes only from itself and those before it in src/meson.build. The public
headers, the command and the examples include only public headers and their own neighbours. A
benchmark may also include an example, and those in bench/gpu look inside the provider.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def read_layers() -> list[str]:
    text = Path("src/meson.build").read_text()
    return re.findall(r"'(\w+)'", text.split("foreach layer :")[1].split("]")[0])


def part_of(path: Path) -> str:
    """A folder under src/, such as "ops", or else the top folder."""
    return path.parts[1] if path.parts[0] == "src" else path.parts[0]


def locate(name: str, includer: Path) -> Path | None:
    """The project's file that an include names, if any."""
    root = Path.cwd()
    for folder in (includer.parent, "include", "src", "tests"):
        path = Path(folder, name).resolve()
        if path.is_file() and path.is_relative_to(root):
            return path.relative_to(root)
    return None


def faults(path: Path, layers: list[str]) -> Iterator[str]:
    part = part_of(path)
    if part == "tests" or path.parts[:2] == ("bench", "gpu"):
        return
    allowed = {"include", part, *(layers[: layers.index(part)] if part in layers else [])}
    if part == "bench":
        allowed.add("examples")
    for number, line in enumerate(path.read_text().splitlines(), 1):
        match = INCLUDE.match(line)
        included = locate(match[1], path) if match else None
        if included and part_of(included) not in allowed:
            yield f"{path}:{number}: {part} may not include {included}"


def main(paths: list[str]) -> int:
    layers = read_layers()
    found = [fault for path in paths for fault in faults(Path(path), layers)]
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
