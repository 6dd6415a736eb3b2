"""Makes one page of Markdown from the public headers: their comments are its prose.

usage: make_reference.py FOLDER OUTPUT DEPFILE
"""

import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

INTRODUCTION = """# Cameo's reference

A macro that is shown as `NAME(...)` takes the arguments of `NAME_with`, and then any fields of its
options, as in `cm_sum(x, .keep_dims = true)`.
"""

COMMENT = r"/\*(?:(?!\*/).)*\*/"
ITEM = re.compile(
    rf"(?P<comment>{COMMENT})"
    r"|(?P<directive>#(?:\\\n|[^\n])*)"
    r"|(?P<code>[^\s](?:[^\n]*\{\n.*?\n\}[^\n]*|[^;]*;[^\n]*))",
    re.DOTALL,
)
PLUMBING = re.compile(r"\b(?:CM|cm)_\w+_\b")
PLUMBING_FOLLOWS = "/* What follows makes the macros above work. */"


def prose(comment: str) -> str:
    """Lines that are indented in it are code or a table, and keep their form."""
    lines = [re.sub(r"^ \*(?: |$)", "", line) for line in comment[3:-2].rstrip().split("\n")]
    lines[0] = re.sub(r"^---- (.*?)(?: ----)?$", r"### \1\n", lines[0])
    text = re.sub(r" ----$", "", "\n".join(lines), flags=re.MULTILINE)
    return re.sub(
        r"(?:^  .*(?:\n+|\Z))+",
        lambda block: f"\n```\n{textwrap.dedent(block[0]).strip()}\n```\n\n",
        text,
        flags=re.MULTILINE,
    )


def public_part(item: re.Match[str]) -> str:
    if item["code"]:
        code = re.sub(
            r"\s+CM_PRINTF_\(.*?\)|\n +char end_;|\n +size_t size;(?=.*end_)",
            "",
            item[0],
            flags=re.DOTALL,
        )
        return re.sub(r"\n {7}", "\n", code[7:]) if code.startswith("CM_API ") else code
    macro = re.match(r"#define ((?:CM|cm)_\w*[^\W_]\b(?:\(.*?\))?)", item[0])
    if not macro or macro[1] == "CM_API":
        return ""
    return macro[0] if PLUMBING.search(item[0]) else item[0]


def sections(header: Path) -> Iterator[str]:
    yield f"## {header.name}"
    code: list[str] = []
    for item in ITEM.finditer(header.read_text("utf-8").partition(PLUMBING_FOLLOWS)[0] + "/* */"):
        if not item["comment"]:
            code += filter(None, [public_part(item)])
            continue
        if code:
            yield "\n".join(["```c", *code, "```"])
        code = []
        yield prose(item[0])


def main(folder: Path, output: Path, depfile: Path) -> None:
    first = ["base", "scope", "error", "shape", "tensor"]
    headers = sorted(
        folder.glob("*.h"), key=lambda header: ([*first, header.stem].index(header.stem), header)
    )
    contents = " · ".join(f"[{header.name}](#{header.stem}h)" for header in headers)
    parts = [INTRODUCTION, contents, *(part for header in headers for part in sections(header))]
    output.write_text(re.sub(r"\n{3,}", "\n\n", "\n\n".join(parts)).strip() + "\n", "utf-8")
    inputs = (str(header).replace(" ", "\\ ") for header in headers)
    depfile.write_text(f"{output}: {' '.join(inputs)}\n", "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
