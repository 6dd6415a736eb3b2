"""The command on models that take and give sequences, optionals, maps and strings."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
import tap
from command import CommandTest, save_array

import onnx
from onnx import numpy_helper

DATA = Path(onnx.__file__).parent / "backend/test/data/node"
PORTS = "(seq(float[n]) s, optional(float[2]) o, map(string, float) m, string[k] w)"


def save(text, opset=18, functions=""):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "f": 1]> main '
    onnx.save(onnx.parser.parse_model(header + text + functions), "model.onnx")
    return "model.onnx"


def save_message(path, message):
    Path(path).write_bytes(message.SerializeToString())
    return path


def read(kind, path):
    return kind.FromString(Path(path).read_bytes())


class Values(CommandTest):
    def test_run_reads_prints_and_writes_each_kind(self):
        items = [np.float32([1]), np.float32([2, 4])]
        shares = numpy_helper.from_list([np.array(share, "f") for share in (0.25, 0.75)])
        pairs = onnx.helper.make_map("m", onnx.TensorProto.STRING, [b"cat", b"dog"], shares)
        inputs = [
            save_message("s.pb", numpy_helper.from_list(items)),
            save_message("o.pb", numpy_helper.from_optional(None)),
            save_message("m.pb", pairs),
            save_array("w.pb", ["é", "a\nb"], object),
        ]
        run = ["run", save(f"{PORTS} => {PORTS} {{}}"), "--output-dir", "out"]
        self.assertEqual(
            self.cameo(*run, *(f"--input={path}" for path in inputs)).stdout.splitlines(),
            [
                "s: sequence of 2 F32",
                "s[0]: F32 [1]",
                "  1",
                "s[1]: F32 [2]",
                "  2 4",
                "  min 2, max 4, mean 3",
                "o: empty optional",
                "m: map from STRING to F32",
                '  "cat": 0.25, "dog": 0.75',
                "w: STRING [2]",
                '  "é" "a\\x0ab"',
            ],
        )
        written = numpy_helper.to_list(read(onnx.SequenceProto, "out/output_0.pb"))
        self.assertEqual([item.tolist() for item in written], [[1], [2, 4]])
        self.assertIsNone(numpy_helper.to_optional(read(onnx.OptionalProto, "out/output_1.pb")))
        written = numpy_helper.to_dict(read(onnx.MapProto, "out/output_2.pb"))
        self.assertEqual(written, {b"cat": 0.25, b"dog": 0.75})
        written = numpy_helper.to_array(onnx.load_tensor("out/output_3.pb"))
        self.assertEqual(written.tolist(), ["é", "a\nb"])

        named = [f"--input={path[0]}={path}" for path in inputs if path != "o.pb"]
        self.assertIn("o: empty optional", self.cameo(*run, *named).stdout)

        given = [f"--input={path}" for path in inputs]
        self.cameo("bench", "model.onnx", *given, "--runs", "2")
        self.cameo("diff", "model.onnx", *given, "--provider", "cpu", "--against", "none")
        self.assert_fails(["bench", "model.onnx"], "(sequence of F32 [n]) cannot be made up")

        inputs[1] = save_array("o.npy", [5, 6])
        self.cameo(*run, *(f"--input={path}" for path in inputs))
        written = numpy_helper.to_optional(read(onnx.OptionalProto, "out/output_1.pb"))
        self.assertEqual(written.tolist(), [5, 6])
        inputs[0] = save_array("tensor.pb", [1])
        self.assert_fails([*run, *(f"--input={path}" for path in inputs)], "not a SequenceProto")

    def test_test_compares_inside_values(self):
        names = ["sequence_insert_at_front", "identity_opt", "loop16_seq_none", "string_concat"]
        self.cameo("test", *(DATA / f"test_{name}" for name in names))
        output = shutil.copytree(DATA / f"test_{names[0]}", "case") + "/test_data_set_0/output_0.pb"
        items = numpy_helper.to_list(read(onnx.SequenceProto, output))
        for changed, cause in [
            (items[1:], "is sequence of 4 I64, but should be sequence of 3 I64"),
            ([*items[:3], items[3] + 1], "output 'output_sequence[3]' differs"),
        ]:
            save_message(output, numpy_helper.from_list(changed))
            self.assertIn(cause, self.cameo("test", "case", status=1).stderr)
        output = shutil.copytree(DATA / "test_string_concat", "s") + "/test_data_set_0/output_0.pb"
        save_array(output, ["abc.com", "x"], object)
        self.assertIn('but should be "x"', self.cameo("test", "s", status=1).stderr)

    def test_inspect_shows_the_types(self):
        model = save(f"{PORTS} => (seq(map(int64, float)) y) {{ y = Identity(s) }}")
        printed = self.cameo("inspect", model).stdout
        for line in [
            "s: sequence of F32 [n]",
            "o: optional F32 [2]",
            "m: map from STRING to F32",
            "w: STRING [k]",
            "y: sequence of map from I64 to F32",
        ]:
            self.assertIn(f"  {line}\n", printed)
        self.assertIn(
            "sequence of map from I64 to F32", self.cameo("inspect", model, "--dot").stdout
        )
        [output] = json.loads(self.cameo("inspect", model, "--json").stdout)["outputs"]
        self.assertEqual(
            output["containers"], [{"kind": "sequence"}, {"kind": "map", "keys": "I64"}]
        )

    def test_convert_keeps_what_depends_on_data_and_inlines_functions(self):
        text = """(float[n, 3] x) => (float[m, 3] y) {
            a = f.Old(x)
            least = Constant<value_float = 0.1>()
            big = Greater(a, least)
            at = NonZero(big)
            zero = Constant<value_int = 0>()
            rows = Gather(at, zero)
            y = Gather(a, rows)
        }"""
        old = '<domain: "f", opset_import: ["": 11]> Old (x) => (y) { y = Softmax<axis = 0>(x) }'
        x = np.float32([[0, 2, 1], [0, 0, 0]])
        shares = np.exp(x) / np.exp(x).sum()
        for flags in [[], ["--optimize"], ["--opset", "13"], ["--opset", "21", "--weights", "f16"]]:
            with self.subTest(flags):
                self.cameo("convert", save(text, 18, old), "-o", "out.onnx", *flags)
                onnx.checker.check_model("out.onnx", full_check=True)
                [y] = onnxruntime.InferenceSession("out.onnx").run(None, {"x": x})
                np.testing.assert_allclose(y, shares[[0, 0]], 1e-5)
        model = save("(float[2] x, int64[1] a) => (float[k] y) { y = ReduceMax(x, a) }")
        arguments = ["convert", model, "-o", "out.onnx", "--opset", "17"]
        self.assert_fails(
            arguments, "ReduceMax cannot be written at opset 17", "known only when it runs"
        )


if __name__ == "__main__":
    tap.main()
