"""The tables, in Markdown. A figure that misses its target is bold."""

import math
import statistics
from collections.abc import Callable

from cpu.rows import Column, Outcome, Row, Table


def time_text(seconds: float) -> str:
    units = [(1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1, "s")]
    scale, unit = next((each for each in units if seconds < 999.5 * each[0]), units[-1])
    return f"{seconds / scale:.3g} {unit}"


UNITS: dict[str, Callable[[float], str]] = {
    "ratio": "{:.2f}".format,
    "share": "{:.0%}".format,
    "error": "{:.1e}".format,
    "time": time_text,
    "bytes": lambda count: f"{count / 1e6:.0f} MB",
    "rate": lambda count: f"{count / 1e9:.1f} GB/s",
    "operations": lambda count: f"{count / 1e9:.0f} GFLOP/s",
}


def value_of(column: Column, row: Row, outcome: Outcome) -> float | None:
    try:
        return column.formula(row, outcome)
    except KeyError:
        return None


def cell(column: Column, value: float | None, least: float) -> str:
    if value is None:
        return ""
    text = UNITS[column.unit](value)
    return text if least <= value <= column.most else f"**{text}**"


def target(column: Column) -> str:
    text = UNITS[column.unit]
    if column.least_mean:
        return f"each ≥ {text(column.least)}, mean ≥ {text(column.least_mean)}"
    if column.least:
        return f"≥ {text(column.least)}"
    return f"≤ {text(column.most)}" if column.most < math.inf else ""


def mean_cell(column: Column, values: list[float | None]) -> str:
    known = [value for value in values if value is not None]
    if column.unit != "ratio":
        return ""
    mean = cell(column, statistics.geometric_mean(known), column.least_mean)
    return mean if len(known) == len(values) else f"{mean} of {len(known)}"


def table_text(table: Table, outcomes: list[tuple[Row, Outcome]]) -> str:
    columns = [["work", *(row.name for row, _ in outcomes), "geometric mean", "target"]]
    has_mean = len(outcomes) > 1 and any(column.least_mean for column in table.columns)
    for column in table.columns:
        values = [value_of(column, *each) for each in outcomes]
        if any(value is not None for value in values):
            cells = [cell(column, value, column.least) for value in values]
            mean = mean_cell(column, values) if has_mean else ""
            columns.append([column.title, *cells, mean, target(column)])
    head, *lines = zip(*columns, strict=True)
    lines = [head, ("---",) * len(head), *(line for line in lines if any(line[1:]))]
    return "\n".join([f"### {table.title}\n", *(f"| {' | '.join(line)} |" for line in lines), ""])
