import os
from pathlib import Path

import numpy as np
import tap
from command import CommandTest, identity_model, save_array, two_way_model, unknown_operator_model
from onnx.helper import np_dtype_to_tensor_dtype

NAN, INF = np.nan, np.inf


def case(folder, actual, expected, number=0):
    """A model that gives `actual`."""
    element = np_dtype_to_tensor_dtype(actual.dtype)
    identity_model(element, actual.shape, f"{folder}/model.onnx")
    save_array(f"{folder}/test_data_set_{number}/input_0.pb", actual, None)
    save_array(f"{folder}/test_data_set_{number}/output_0.pb", expected, None)
    return folder


def good_case(folder, number=0):
    return case(folder, np.float32([1]), np.float32([1]), number)


class Test(CommandTest):
    def assert_folder_fails(self, folder, cause):
        done = self.cameo("test", folder, status=1)
        self.assertEqual(done.stdout, f"FAIL {folder}\n0 passed, 1 failed\n")
        self.assertIn(cause, done.stderr)

    def test_verdicts_on_floats_are_numpy_s(self):
        pairs = [(1000.9, 1000), (1001.1, 1000), (999.0005, 1000), (1000, 999.0005), (9e-8, 0)]
        pairs += [(2e-7, 0), (NAN, NAN), (NAN, 1), (1, NAN), (INF, INF), (-INF, INF), (1, INF)]
        pairs += [(INF, 1), (-0.0, 0.0)]
        folders = [case(str(i), *np.float32(pair)) for i, pair in enumerate(pairs)]
        for flags, rtol, atol in [
            ([], 1e-3, 1e-7),
            (["--rtol", "0", "--atol", "0"], 0, 0),
            (["--rtol", "0.01"], 0.01, 1e-7),
            (["--rtol=0", "--atol=1"], 0, 1),
        ]:
            close = np.isclose(*np.float32(pairs).astype(float).T, rtol, atol, equal_nan=True)
            lines = [f"{'PASS' if each else 'FAIL'} {i}" for i, each in enumerate(close)]
            lines.append(f"{sum(close)} passed, {sum(~close)} failed")
            done = self.cameo("test", *folders, *flags, status=1)
            self.assertEqual(done.stdout.splitlines(), lines)

    def test_success_is_status_0_and_no_message(self):
        empty = case("b", np.float32([]), np.float32([]))
        done = self.cameo("test", good_case("a"), empty, "--provider", "cpu")
        self.assertEqual((done.stdout, done.stderr), ("PASS a\nPASS b\n2 passed, 0 failed\n", ""))

    def test_integers_must_be_equal(self):
        folder = case("a", np.int64([2**60]), np.int64([2**60 + 1]))
        self.assert_folder_fails(folder, f"is {2**60}, but should be {2**60 + 1}")

    def test_a_difference_is_located(self):
        folder = case("a", np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[1, 2, 3], [9, 5, 0]]))
        cause = "a/test_data_set_0: output 'y' differs in 2 of 6 elements; the first, at [1, 0]"
        self.assert_folder_fails(folder, cause)

    def test_types_and_shapes_must_be_equal(self):
        ones = np.float32([1, 1])
        self.assert_folder_fails(case("a", ones, np.float64(ones)), "should be F64 [2]")
        self.assert_folder_fails(case("b", ones, ones[None]), "should be F32 [1, 2]")

    def test_every_data_set_is_checked_past_gaps_and_failures(self):
        good_case("a", 0)
        for number in (2, 10):
            case("a", np.float32([1]), np.float32([2]), number)
        good_case("a", 11)
        messages = self.cameo("test", "a/", status=1).stderr.splitlines()
        places = [message.split(": ")[1] for message in messages]
        self.assertEqual(places, ["a/test_data_set_2", "a/test_data_set_10"])

    def test_every_output_is_checked(self):
        two_way_model("a/model.onnx")
        for name, value in {"input_0": 5, "input_1": 2, "output_0": 3, "output_1": 8}.items():
            save_array(f"a/test_data_set_0/{name}.pb", [[value] * 3])
        self.assert_folder_fails("a", "output 'sum'")

    def test_a_folder_that_checks_too_little_fails(self):
        self.assert_folder_fails("absent", "No such file")
        identity_model(path="bare/model.onnx")
        self.assert_folder_fails("bare", "no test_data_set_N")
        for name in ["model.onnx", "test_data_set_0/input_0.pb", "test_data_set_0/output_0.pb"]:
            os.remove(Path(good_case("a"), name))
            self.assert_folder_fails("a", name)
        for role in ("input", "output"):
            save_array(f"{good_case(role)}/test_data_set_0/{role}_1.pb", [1])
            self.assert_folder_fails(role, f"2 {role} files")

    def test_it_goes_on_after_a_model_that_does_not_load(self):
        unknown_operator_model(f"{good_case('a')}/model.onnx")
        done = self.cameo("test", "a", good_case("b"), status=1)
        self.assertEqual(done.stdout, "FAIL a\nPASS b\n1 passed, 1 failed\n")
        self.assertIn("Mystery", done.stderr)


if __name__ == "__main__":
    tap.main()
