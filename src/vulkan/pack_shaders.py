"""Writes SPIR-V files as the C table cm_vk_shaders, in a sixth of their size.

usage: pack_shaders.py OUTPUT.c NAME.BUILD.spv...

Most words of SPIR-V are ids: each is one more than the last, and is used again soon after. That
hides the code's repetition from zlib, so each word first becomes a number that does not depend on
where the code stands. shaders.c undoes it.

    0, then N    a word not seen before: N is its difference from the last such, with the sign in
                 the lowest bit
    N < NEAR     the Nth newest of the distinct words
    NEAR + N     the Nth oldest, from 0

Numbers are written seven bits to a byte, the lowest first.
"""

import struct
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

NEAR = 32


def numbers_for(code: bytes) -> Iterator[int]:
    places: dict[int, int] = {}
    newest = 0
    for (word,) in struct.iter_unpack("<I", code):
        if word in places:
            age = len(places) - places[word]
            yield age if age < NEAR else NEAR + places[word]
        else:
            yield 0
            yield 2 * (word - newest) if word >= newest else 2 * (newest - word) - 1
            places[word], newest = len(places), word


def encode(code: bytes) -> bytes:
    encoded = bytearray()
    for number in numbers_for(code):
        while number > 0x7F:
            encoded.append(number & 0x7F | 0x80)
            number >>= 7
        encoded.append(number)
    return bytes(encoded)


def main(output: Path, inputs: list[Path]) -> None:
    lines = ['#include "vulkan/shaders.h"']
    fields = defaultdict(list)
    for path in inputs:
        name, build = path.stem.split(".")
        code = path.read_bytes()
        encoded = encode(code)
        packed = zlib.compress(encoded, 9)
        array = f"{name}_{build}"
        lines.append(f"static const uint8_t {array}[] = {{")
        lines += [",".join(map(str, packed[i : i + 32])) + "," for i in range(0, len(packed), 32)]
        lines.append("};")
        fields[name].append(f".{build} = {{{array}, {len(packed)}, {len(encoded)}, {len(code)}}}")
    lines.append("const cm_vk_builds cm_vk_shaders[CM_VK_SHADER_COUNT] = {")
    for name, builds in fields.items():
        lines.append(f'[CM_VK_{name.upper()}] = {{"{name}", {", ".join(builds)}}},')
    output.write_text("\n".join([*lines, "};\n"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
