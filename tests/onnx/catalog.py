"""Rewrites the tables of docs/operators.md, from the import rows and from running samples.

An operator's samples are the backend suite's cases of it alone, and any model of it in
catalog_samples.py. SURVEY_OPERATORS names the program that runs them.
"""

import functools
import os
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from catalog_samples import SAMPLES

import onnx

DATA = Path(onnx.__file__).parent / "backend/test/data"
PAGE = Path(__file__).parents[2] / "docs/operators.md"
MARK = "<!-- ./dev operators writes what follows. -->\n"
MOST_SAMPLES = 8


class Row(NamedTuple):
    name: str
    first: int
    last: int
    inputs: str
    attributes: str


def survey(*folders):
    command = [os.environ["SURVEY_OPERATORS"], *folders]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [line.split("\t") for line in lines.splitlines()]


@functools.cache
def rows():
    by_name = defaultdict(list)
    for name, first, last, *rest in survey():
        by_name[name].append(Row(name, int(first), int(last), *rest))
    return dict(by_name)


def row_at(name, version):
    return next((row for row in rows().get(name, []) if row.first <= version <= row.last), None)


def full_name(domain, name):
    return f"{domain}.{name}" if domain else name


def backend_samples():
    """For each operator, models and their serialized inputs."""
    found = defaultdict(list)
    for path in sorted(DATA.glob("node/*/model.onnx")):
        model = onnx.load(path)
        nodes = [node for node in model.graph.node if node.op_type != "Constant"]
        if len(nodes) <= 1 and not path.parent.name.endswith("_expanded"):
            [node] = nodes or model.graph.node
            files = [f"test_data_set_0/input_{i}.pb" for i, _ in enumerate(model.graph.input)]
            inputs = [(path.parent / file).read_bytes() for file in files]
            found[full_name(node.domain, node.op_type)].append((model, inputs))
    return found


def write_sample(folder, model, inputs):
    """Inputs that hold shapes, axes and the like become initializers, as in most files."""
    settings = set()
    for node in model.graph.node:
        version = next(each.version for each in model.opset_import if each.domain == node.domain)
        kinds = row_at(full_name(node.domain, node.op_type), version).inputs.upper()
        settings |= {name for name, kind in zip(node.input, kinds, strict=False) if kind == "H"}
    (folder / "test_data_set_0").mkdir(parents=True)
    kept = []
    for port, data in zip([*model.graph.input], inputs, strict=True):
        if port.name in settings:
            model.graph.initializer.add().ParseFromString(data)
            model.graph.initializer[-1].name = port.name
            model.graph.input.remove(port)
        else:
            (folder / f"test_data_set_0/input_{len(kept)}.pb").write_bytes(data)
            kept.append(port)
    (folder / "model.onnx").write_bytes(model.SerializeToString())


def has_doubles(model):
    ports = [*model.graph.input, *model.graph.output]
    return any(port.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE for port in ports)


def summary(answers, weaker):
    """One word for several samples. The `weaker` answers count only where there is no other."""
    if "no" in answers:
        return "some" if "yes" in answers else "no"
    return next(word for word in ["yes", *weaker] if word in answers)


def measure():
    """For each operator, its CPU, Vulkan and gradient columns."""
    samples, owners = backend_samples(), []
    with tempfile.TemporaryDirectory() as root:
        for name in rows():
            own = [SAMPLES[name], *samples[name]] if name in SAMPLES else samples[name]
            assert own, f"{name} needs a model in catalog_samples.py"
            for model, inputs in own[:: -(-len(own) // MOST_SAMPLES)]:
                write_sample(Path(root, str(len(owners))), model, inputs)
                owners.append((name, has_doubles(model)))
        answers = defaultdict(list)
        lines = survey(*(Path(root, str(number)) for number, _ in enumerate(owners)))
        for (name, doubles), (cpu, vulkan, gradient) in zip(owners, lines, strict=True):
            answers[name].append([cpu, None if doubles else vulkan, gradient])
    weaker = [[], ["host"], ["zero", "-"]]
    return {
        name: [*map(summary, zip(*lines, strict=True), weaker)] for name, lines in answers.items()
    }


def versions(name):
    domain = name.rpartition(".")[0]
    newest = onnx.defs.C.schema_version_map().get(domain, (1, 1))[1]
    spans = []
    for row in sorted(rows()[name]):
        if spans and spans[-1][1] + 1 == row.first:
            spans[-1][1] = row.last
        else:
            spans.append([row.first, row.last])
    ends = [(first, min(last, newest)) for first, last in spans]
    return ", ".join(f"{first}-{last}" if last > first else str(first) for first, last in ends)


def tables():
    measured, text = measure(), ""
    for domain in sorted({name.rpartition(".")[0] for name in measured}):
        text += f"\n### {domain or 'ai.onnx'}\n\n| operator | opsets | CPU | Vulkan | gradient |\n"
        text += "|---|---|---|---|---|\n"
        for name in sorted(name for name in measured if name.rpartition(".")[0] == domain):
            cells = [name.rpartition(".")[2], versions(name), *measured[name]]
            text += f"| {' | '.join(cells)} |\n"
    return text


def fresh_page():
    prose, _ = PAGE.read_text().split(MARK)
    return prose + MARK + tables()


if __name__ == "__main__":
    PAGE.write_text(fresh_page())
