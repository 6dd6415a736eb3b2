"""The import rows against every schema of the onnx package, and docs/operators.md against both."""

import unittest
from itertools import pairwise

import tap
from built import needs_vulkan
from catalog import PAGE, fresh_page, full_name, row_at, rows

import onnx
from onnx import AttributeProto

LETTERS = {
    AttributeProto.FLOAT: "f",
    AttributeProto.INT: "i",
    AttributeProto.STRING: "s",
    AttributeProto.TENSOR: "t",
    AttributeProto.GRAPH: "g",
    AttributeProto.TYPE_PROTO: "p",
    AttributeProto.FLOATS: "F",
    AttributeProto.INTS: "I",
    AttributeProto.STRINGS: "S",
}

# By the operator, and the version that its schema starts at.
LEFT_OUT = {
    ("ImageDecoder", 20): "it would tie the library to seven image codecs",
    ("Scatter", 11): "it was withdrawn, for ScatterElements",
    ("Upsample", 10): "it was withdrawn, for Resize",
}

# Where a row is stricter than its schema.
EXPLAINED = {
    "Constant: it lacks the attribute sparse_value": "loading has made that a dense value",
    "Constant: its attribute value is optional": "likewise",
    "ai.onnx.ml.FeatureVectorizer: its attribute inputdimensions is optional": "it has no default",
    "ai.onnx.ml.TreeEnsembleClassifier: its attribute class_ids is optional": "it has no default",
}


def schemas():
    """Each with its name, at every version of its domain that it holds for."""
    history = sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: s.since_version)
    newest, holding = onnx.defs.C.schema_version_map(), {}
    for schema in history:
        for version in range(schema.since_version, newest[schema.domain][1] + 1):
            holding[full_name(schema.domain, schema.name), version] = schema
    return holding


def faults(schema, row):
    entries = dict(entry.split(":") for entry in row.attributes.split())
    for name, attribute in schema.attributes.items():
        entry = entries.get(name)
        if not entry:
            yield f"it lacks the attribute {name}"
        elif entry[0].replace("b", "i") != LETTERS.get(int(attribute.type), entry[0]):
            yield f"its attribute {name} has another type"
        elif entry.endswith("!") and not attribute.required:
            yield f"its attribute {name} is optional"
    letters = row.inputs.removesuffix("*")
    for i, given in enumerate(schema.inputs):
        letter = letters[min(i, len(letters) - 1)] if "*" in row.inputs else letters[i : i + 1]
        if not letter:
            yield f"it lacks the input {given.name}"
        elif letter.isupper() and given.option == given.option.Optional:
            yield f"its input {given.name} is optional"
        elif given.option == given.option.Variadic and "*" not in row.inputs:
            yield f"its input {given.name} may repeat"


class Catalog(unittest.TestCase):
    def test_no_version_input_or_attribute_is_missing_without_a_reason(self):
        found, missing = set(), set()
        for (name, version), schema in schemas().items():
            if row := row_at(name, version):
                found |= {f"{name}: {fault}" for fault in faults(schema, row)}
            else:
                missing.add((name, schema.since_version))
        self.assertEqual(found, {*EXPLAINED})
        self.assertEqual(missing, {*LEFT_OUT})

    def test_no_two_rows_share_a_version(self):
        for own in map(sorted, rows().values()):
            for earlier, later in pairwise(own):
                self.assertLess(earlier.last, later.first, later)

    @needs_vulkan
    def test_the_page_of_operators_is_up_to_date(self):
        self.maxDiff = None
        lines = PAGE.read_text().splitlines()
        self.assertEqual(lines, fresh_page().splitlines(), "./dev operators rewrites it")


if __name__ == "__main__":
    tap.main()
