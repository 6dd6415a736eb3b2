import os
from pathlib import Path

import numpy as np
import onnxruntime
import tap
from built import PROVIDERS
from command import (
    FLOAT,
    INT64,
    CommandTest,
    identity_model,
    save_array,
    save_model,
    two_way_model,
    unknown_operator_model,
)
from numpy.testing import assert_allclose, assert_array_equal

import onnx
from onnx import TensorProto, helper, numpy_helper

A, B = np.float32([[5, 7, 9]]), np.float32([[1, 2, 3]])


def run_arguments(model, *inputs):
    return ["run", model, "--output-dir", "out", *(f"--input={each}" for each in inputs)]


class Run(CommandTest):
    def assert_output(self, arguments, expected):
        done = self.cameo(*arguments)
        assert_array_equal(np.load("out/output_0.npy"), expected, strict=True)
        return done

    def test_a_layer_matches_onnx_runtime_on_each_provider(self):
        random = np.random.default_rng(1)
        x, w = random.standard_normal((5, 4), np.float32), random.random((4, 3), np.float32)
        nodes = [
            helper.make_node("MatMul", ["x", "w"], ["h"]),
            helper.make_node("Tanh", ["h"], ["y"]),
        ]
        # As in old files, the weight is listed among the inputs, and first.
        inputs = [("w", FLOAT, [4, 3]), ("x", FLOAT, ["batch", 4])]
        model = save_model("m.onnx", nodes, inputs, [("y", FLOAT, ["batch", 3])], {"w": w})
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        [expected] = onnxruntime.InferenceSession(model, options).run(None, {"x": x})
        for provider in (*PROVIDERS, f"{PROVIDERS[-1]}:0"):
            with self.subTest(provider):
                flags = ["--provider", provider, "--no-fallback", "--threads", "1"]
                self.cameo(*run_arguments(model, save_array("x.npy", x)), *flags)
                assert_allclose(np.load("out/output_0.npy"), expected, atol=1e-5)

    def test_named_inputs_go_first_and_the_rest_fill_in_order(self):
        model, a, b = two_way_model(), save_array("a.npy", A), save_array("b.pb", B)
        for inputs in [(a, b), (f"b={b}", f"a={a}"), (b, f"a={a}"), (f"b={b}", a)]:
            with self.subTest(inputs):
                self.assertEqual(
                    self.assert_output(run_arguments(model, *inputs), A - B).stderr, ""
                )
                assert_array_equal(np.load("out/output_1.npy"), A + B)

    def test_paths_and_names_may_hold_an_equals_sign(self):
        for name, argument, path in [
            ("x", "lr=0.1.npy", "lr=0.1.npy"),
            ("x", "x=lr=0.2.npy", "lr=0.2.npy"),
            ("x", "x=3.npy", "x=3.npy"),
            ("k=v", "k=v=dé jà.npy", "dé jà.npy"),
        ]:
            with self.subTest(argument):
                expected = np.float32([len(argument)])
                save_array(path, expected)
                self.assert_output(run_arguments(identity_model(name=name), argument), expected)

    def test_an_input_may_come_through_a_pipe(self):
        contents = Path(save_array("x.npy", [1, 2])).read_bytes()
        done = self.cameo("run", identity_model(), "--input", "/dev/stdin", input=contents)
        self.assertIn("  1 2\n", done.stdout)

    def test_pb_outputs_go_into_new_folders_under_their_names(self):
        inputs = ["--input", save_array("a.npy", A), "--input", save_array("b.npy", B)]
        self.cameo("run", two_way_model(), *inputs, "--output-dir", "p/q/", "--format", "pb")
        self.assertEqual(sorted(os.listdir("p/q")), ["output_0.pb", "output_1.pb"])
        second = onnx.load_tensor("p/q/output_1.pb")
        self.assertEqual(second.name, "sum")
        assert_array_equal(numpy_helper.to_array(second), A + B, strict=True)

    def test_summaries_and_no_files_without_a_folder(self):
        for element, values, dtype, expected in [
            (
                FLOAT,
                [1, np.nan, 4],
                "f4",
                "F32 [3]\n  1 nan 4\n  min 1, max 4, mean 2.5\n  NaN in 1 of 3",
            ),
            (FLOAT, [], "f4", "F32 [0]"),
            (INT64, [2**53 + 1], "i8", "I64 [1]\n  9007199254740993"),
            (
                INT64,
                range(11),
                "i8",
                "I64 [11]\n  0 1 2 3 4 5 6 7 8 9 ...\n  min 0, max 10, mean 5",
            ),
        ]:
            model, array = identity_model(element), save_array("x.npy", values, dtype)
            self.assertEqual(self.cameo("run", model, "--input", array).stdout, f"y: {expected}\n")
            self.assertEqual(sorted(os.listdir()), ["model.onnx", "x.npy"])

    def test_other_widths_are_converted_with_a_notice(self):
        for element, given, wanted, notice in [
            (FLOAT, np.float64([0.1, -np.inf]), np.float32, "from F64 to F32"),
            (INT64, np.int32([-7, 2**31 - 1]), np.int64, "from I32 to I64"),
            (TensorProto.INT32, np.int64([-7]), np.int32, "from I64 to I32"),
        ]:
            arguments = run_arguments(identity_model(element), save_array("x.npy", given, None))
            self.assertIn(notice, self.assert_output(arguments, given.astype(wanted)).stderr)

    def test_a_conversion_that_would_lose_a_value_is_refused(self):
        for element, given, cause in [
            (FLOAT, np.float64([1e300]), "F32, which cannot hold the 1e+300"),
            (TensorProto.INT32, np.int64([2**40]), "I32, which cannot hold the 1099511627776"),
            (TensorProto.UINT64, np.int64([-1]), "U64, which cannot hold the -1"),
        ]:
            array = save_array("x.npy", given, None)
            self.assert_fails(run_arguments(identity_model(element), array), cause)

    def test_wrong_inputs_say_what_was_expected(self):
        model, a = two_way_model(), save_array("a.npy", A)
        listed = "'a' F32 [batch, 3], 'b' F32 [batch, 3]"
        wanted = "input 'b' must be F32 [batch, 3], but"
        for inputs, *causes in [
            ([a], "input 'b' (F32 [batch, 3]) is missing"),
            ([a, a, a], "one input too many", listed),
            ([f"c={a}"], "names no input", listed),
            ([f"a={a}", f"a={a}"], "'a' is given twice"),
            ([a, "b=absent.npy"], "'absent.npy': No such file"),
            ([a, save_array("bytes.npy", B, "u1")], wanted, "'bytes.npy' holds U8 [1, 3]"),
            ([a, save_array("flat.npy", B[0])], wanted, "F32 [3]"),
            ([a, save_array("wide.npy", [[1, 2, 3, 4]], "f8")], wanted, "F64 [1, 4]"),
        ]:
            with self.subTest(inputs):
                self.assert_fails(run_arguments(model, *inputs), *causes)
        self.assertFalse(Path("out").exists())

    def test_an_unknown_operator_is_named(self):
        array = save_array("x.npy", [1])
        self.assert_fails(run_arguments(unknown_operator_model(), array), "Mystery")

    def test_outputs_that_cannot_be_written(self):
        arguments = run_arguments(identity_model(), save_array("x.npy", [1]))
        identity_model(TensorProto.BFLOAT16)
        self.assert_fails(arguments, "BF16", "--format pb")
        identity_model()
        Path("out").touch()
        self.assert_fails(arguments, "cannot make the folder 'out'")


if __name__ == "__main__":
    tap.main()
