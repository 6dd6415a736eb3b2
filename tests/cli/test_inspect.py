import json
import shutil
import subprocess
import unittest
from pathlib import Path

import numpy as np
import tap
from command import FLOAT, CommandTest, identity_model, save_model, unknown_operator_model

import onnx
from onnx import TensorProto, helper


def layers_model():
    nodes = [
        helper.make_node("Relu", ["x"], ["a"]),
        helper.make_node("Gemm", ["a", "w", "b"], ["c"]),
        helper.make_node("Relu", ["c"], ["y"]),
    ]
    weights = {"w": np.ones((4, 3), np.float32), "b": np.ones(3, np.float32)}
    inputs = [("x", FLOAT, ["batch", 4]), ("w", FLOAT, [4, 3])]
    return save_model("m.onnx", nodes, inputs, [("y", FLOAT, ["batch", 3])], weights)


class Inspect(CommandTest):
    def describe(self, model):
        return json.loads(self.cameo("inspect", model, "--json").stdout)

    def test_text(self):
        expected = [
            "IR version: 8",
            *["opsets:", "  ai.onnx: 17"],
            *["inputs:", "  x: F32 [batch, 4]"],
            *["outputs:", "  y: F32 [batch, 3]"],
            *["operators:", "  Gemm: 1", "  Relu: 2"],
            "parameters: 15",
        ]
        self.assertEqual(self.cameo("inspect", layers_model()).stdout.splitlines(), expected)

    def test_json(self):
        expected = {
            "producer": "",
            "domain": "",
            "model_version": 0,
            "doc": "",
            "metadata": {},
            "ir_version": 8,
            "opsets": {"ai.onnx": 17},
            "inputs": [{"name": "x", "type": "F32", "shape": ["batch", 4]}],
            "outputs": [{"name": "y", "type": "F32", "shape": ["batch", 3]}],
            "operators": {"Gemm": 1, "Relu": 2},
            "parameters": 15,
        }
        self.assertEqual(self.describe(layers_model()), expected)

    def test_a_model_that_cannot_run(self):
        operators = self.describe(unknown_operator_model())["operators"]
        self.assertEqual(operators, {"com.example.Mystery": 1})
        inputs = self.describe(identity_model(TensorProto.COMPLEX64, None))["inputs"]
        self.assertEqual(inputs, [{"name": "x", "type": None, "shape": None}])

    def test_json_keeps_any_text(self):
        name = 'é"\\\n\x1b[2J\x7f\x9b\u202e😀'
        [port] = self.describe(identity_model(shape=[name], name=name))["inputs"]
        self.assertEqual((port["name"], port["shape"]), (name, [name]))

    def test_control_characters_are_spelled_out(self):
        model = identity_model(name="é\x1b[2J\n\x9b\u202e")
        spelled = r"é\x1b[2J\x0a\xc2\x9b\xe2\x80\xae"
        self.assertIn(spelled, self.cameo("inspect", model).stdout)
        self.assert_fails(["run", model], spelled)

    def test_bytes_that_are_not_utf_8(self):
        # Stray, overlong, a surrogate, past the last code point, and cut short.
        name = b"\xff\x80 \xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82"
        stand_in = "Q" * len(name)
        path = Path(unknown_operator_model(operator=stand_in))
        path.write_bytes(path.read_bytes().replace(stand_in.encode(), name))
        spelled = name.decode(errors="backslashreplace")
        self.assertEqual(self.describe(path)["operators"], {f"com.example.{spelled}": 1})
        self.assertIn(spelled, self.cameo("inspect", path).stdout)

    def test_what_a_model_says_of_itself(self):
        model = onnx.load(layers_model())
        model.domain, model.doc_string, model.model_version = "org.example", "Two\nlines", 7
        helper.set_model_props(model, {"license": "MIT"})
        onnx.save(model, "m.onnx")
        facts = self.describe("m.onnx")
        described = [facts[key] for key in ("domain", "doc", "model_version", "metadata")]
        self.assertEqual(described, ["org.example", "Two\nlines", 7, {"license": "MIT"}])
        expected = [
            "domain: org.example",
            "model version: 7",
            r"doc: Two\x0alines",
            "metadata:",
            "  license: MIT",
        ]
        self.assertEqual(self.cameo("inspect", "m.onnx").stdout.splitlines()[:5], expected)


@unittest.skipUnless(shutil.which("dot"), "Graphviz is not installed")
class Dot(CommandTest):
    def draw(self, model):
        """The text that Graphviz shows in each box, and the edges between their first lines."""
        text = self.cameo("inspect", model, "--dot").stdout
        done = subprocess.run(["dot", "-Tjson"], input=text, capture_output=True, text=True)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        graph = json.loads(done.stdout)
        boxes = [
            [step["text"] for step in box["_ldraw_"] if "text" in step] for box in graph["objects"]
        ]
        return boxes, sorted((boxes[e["tail"]][0], boxes[e["head"]][0]) for e in graph["edges"])

    def test_nodes_weights_and_edges(self):
        boxes, edges = self.draw(layers_model())
        gemm = ["Gemm", "w: F32 [4, 3]", "b: F32 [3]"]
        self.assertEqual(
            boxes, [["x", "F32 [batch, 4]"], ["Relu"], gemm, ["Relu"], ["y", "F32 [batch, 3]"]]
        )
        self.assertEqual(edges, [("Gemm", "Relu"), ("Relu", "Gemm"), ("Relu", "y"), ("x", "Relu")])

    def test_names_stay_text(self):
        for name in ['"]; 9 -> 8 [URL="x', "\\N\\", "<b>&amp;{a|b}", "é😀"]:
            boxes, edges = self.draw(identity_model(shape=[name], name=name))
            self.assertEqual(boxes[0], [name, f"F32 [{name}]"])
            self.assertEqual(len(edges), 2)
        self.assertEqual(self.draw(identity_model(name="a\nb"))[0][0][0], r"a\x0ab")
        self.assertEqual(self.draw(identity_model(name="é" * 20000))[0][0][0], "é" * 100 + "...")

    def test_a_subgraph_reads_from_outside(self):
        text = """<ir_version: 8, opset_import: ["": 17]>
            main (bool c, float[2] x) => (float[2] y) {
            y = If(c) <then_branch = a () => (float[2] p) { p = Neg(x) },
                       else_branch = b () => (float[2] q) { q = Abs(x) }> }"""
        onnx.save(onnx.parser.parse_model(text), "m.onnx")
        expected = "Abs q, If y, Neg p, c If, p If, q If, x Abs, x Neg"
        self.assertEqual(", ".join(map(" ".join, self.draw("m.onnx")[1])), expected)


if __name__ == "__main__":
    tap.main()
