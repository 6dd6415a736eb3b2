"""Nothing here depends on how fast the machine is."""

import json

import numpy as np
import tap
from command import FLOAT, INT64, CommandTest, identity_model, save_array, save_model, two_way_model

from onnx import helper

MEBIBYTE = 1 << 20


class Bench(CommandTest):
    def bench(self, *arguments):
        done = self.cameo("bench", "--json", "--provider", "cpu", *arguments)
        return json.loads(done.stdout), done.stderr

    def test_the_figures_agree_with_each_other(self):
        report, _ = self.bench(two_way_model(), "--runs", "20", "--threads", "3")
        self.assertEqual((report["runs"], report["threads"], report["provider"]), (20, 3, "cpu"))
        self.assertTrue(0 < report["median_ms"] <= report["p99_ms"] <= 20 * report["mean_ms"])
        self.assertAlmostEqual(report["runs_per_second"] * report["mean_ms"], 1000, places=3)
        self.assertGreater(report["load_ms"], 0)

    def test_one_run_with_no_warm_up_is_every_figure(self):
        report, _ = self.bench(two_way_model(), "--runs", "1", "--warmup", "0")
        keys = ["median_ms", "mean_ms", "p99_ms", "first_run_ms"]
        self.assertEqual(len({report[key] for key in keys}), 1)

    def classifier(self):
        """Returns its weights, with a batch in x.npy and its labels in y.npy."""
        random = np.random.default_rng(0)
        weights, x = random.normal(size=(5, 3)), random.normal(size=(2, 4, 5))
        labels = random.integers(3, size=(2, 4))
        node = helper.make_node("MatMul", ["x", "w"], ["scores"])
        ports = [("x", FLOAT, ["n", 4, 5])], [("scores", FLOAT, ["n", 4, 3])]
        save_model("net.onnx", [node], *ports, {"w": weights.astype(np.float32)})
        save_array("x.npy", x)
        save_array("y.npy", labels, np.int32)
        return weights, x.reshape(8, 5), np.eye(3)[labels.ravel()]

    def test_training_takes_the_steps_of_adamw(self):
        weights, x, wanted = self.classifier()
        mean, square, losses = 0, 0, []
        for step in range(1, 44):
            odds = np.exp(x @ weights)
            odds /= odds.sum(1, keepdims=True)
            losses.append(-np.mean(np.log((odds * wanted).sum(1))))
            gradient = x.T @ (odds - wanted) / len(x)
            mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
            change = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
            weights = weights * (1 - 1e-5) - 1e-3 * change
        save_array("odds.npy", wanted.reshape(2, 4, 3))
        for labels in ("y.npy", "odds.npy"):
            arguments = ["--train", "--labels", labels, "--runs", "40", "--profile", "trace.json"]
            report, _ = self.bench("net.onnx", "--input", "x.npy", *arguments)
            self.assertEqual((report["runs"], report["steps"]), (40, 43))
            self.assertAlmostEqual(report["first_loss"], losses[0], delta=1e-5)
            self.assertAlmostEqual(report["last_loss"], losses[-1], delta=1e-5)
        plain, _ = self.bench("net.onnx", "--runs", "1")
        self.assertEqual([*report], [*plain, "first_loss", "last_loss", "steps", "profile"])
        self.assertGreaterEqual(report["weight_bytes"], 3 * plain["weight_bytes"])
        self.assertGreater(report["arena_bytes"], 0)
        self.assertEqual({entry["calls"] for entry in report["profile"]}, {20})

    def test_training_refuses_what_it_cannot_do(self):
        self.classifier()
        train = ["bench", "net.onnx", "--input", "x.npy", "--runs", "1", "--train"]
        self.assert_fails(train, "--labels", status=2)
        self.assert_fails([*train[:-1], "--labels", "y.npy"], "--train", status=2)
        self.assert_fails([*train, "--labels", "none.npy"], "none.npy")
        self.assert_fails([*train, "--labels", save_array("y.npy", [1, 2], np.int64)], "[2, 4, 3]")
        self.assert_fails([*train, "--labels", save_array("y.npy", [[7] * 4] * 2, np.int64)], "7")
        self.assert_fails(["bench", identity_model(), "--train", "--labels", "y.npy"], "no param")

    def test_a_loss_that_is_not_finite_is_null(self):
        self.classifier()
        save_array("x.npy", np.full((2, 4, 5), np.nan))
        arguments = ["--input", "x.npy", "--train", "--labels", "y.npy", "--runs", "1"]
        self.assertIsNone(self.bench("net.onnx", *arguments)[0]["last_loss"])

    def test_seconds_are_filled(self):
        report, _ = self.bench(two_way_model(), "--seconds", "0.05")
        self.assertGreaterEqual(report["runs"] * report["mean_ms"], 49.999)

    def test_the_table_has_what_the_json_has(self):
        lines = self.cameo("bench", two_way_model(), "--runs", "1").stdout.splitlines()
        report, _ = self.bench(two_way_model(), "--runs", "1")
        self.assertEqual([line.split()[0] for line in lines], list(report))

    def test_the_peak_is_of_this_process_and_follows_its_inputs(self):
        ballast = np.ones(256 * MEBIBYTE, np.uint8)
        small, _ = self.bench(identity_model(), "--runs", "70000")
        large, _ = self.bench(identity_model(), "--runs", "1", "--dim", f"n={16 * MEBIBYTE}")
        self.assertTrue(MEBIBYTE < small["peak_bytes"] < ballast.size)
        self.assertTrue(0 < small["median_ms"] <= small["p99_ms"])
        self.assertGreater(large["peak_bytes"], 64 * MEBIBYTE)

    def test_made_up_inputs_are_announced(self):
        model, a = two_way_model(), save_array("a.npy", np.ones((5, 3)))
        for flags, expected in [
            ([], ["'a' as F32 [1, 3]", "'b' as F32 [1, 3]"]),
            (["--dim", "batch=7"], ["'a' as F32 [7, 3]", "'b' as F32 [7, 3]"]),
            (["--input", f"b={a}"], ["'a' as F32 [5, 3]"]),
            (["--input", a, "--input", a], []),
        ]:
            _, messages = self.bench(model, "--runs", "1", *flags)
            lines = [f"cameo: made up input {each}, uniform from 0 to 1" for each in expected]
            self.assertEqual(messages.splitlines(), lines)

    def test_a_failing_run_gives_no_figures(self):
        nodes = [helper.make_node("Gather", ["table", "i"], ["y"])]
        ports = [("i", INT64, [1])], [("y", FLOAT, [1])]
        model = save_model("m.onnx", nodes, *ports, {"table": np.ones(4, np.float32)})
        self.assertIn("all ones", self.bench(model, "--runs", "1")[1])
        self.assert_fails(["bench", model, "--input", save_array("i.npy", [9], "i8")], "9")

    def test_sizes_that_cannot_be(self):
        model, a = two_way_model(), save_array("a.npy", np.ones((5, 3)))
        self.assert_fails(["bench", model, "--dim", "bacth=2"], "no input has", "[batch, 3]")
        self.assert_fails(["bench", model, "--dim", "batch=2", "--input", a], "where it is 5")
        self.assert_fails(["bench", model, "--dim", f"batch={2**62}"], "too large")
        self.assert_fails(["bench", identity_model(shape=None)], "'x'", "shape")


if __name__ == "__main__":
    tap.main()
