"""cameo train, judged by ONNX Runtime and numpy."""

import csv
import json
import re
import signal
import struct
import subprocess
import zlib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import tap
from command import CAMEO, FLOAT, INT64, CommandTest, save_array, save_model

import onnx
from onnx import helper, numpy_helper

TRAIN = ["train", "model.onnx", "--input", "x.npy", "--labels", "y.npy", "--provider", "cpu"]


def network(width=3, last="Identity", batch="rows", inputs=("x",)):
    """Two layers, body and head, on the sum of the inputs."""
    random = np.random.default_rng(0)
    shapes = {"body.weight": (8, 4), "body.bias": 8, "head.weight": (width, 8), "head.bias": width}
    weights = {name: random.normal(0, 0.5, size).astype("f") for name, size in shapes.items()}
    nodes = [
        helper.make_node("Sum", inputs, ["sum"]),
        helper.make_node("Gemm", ["sum", "body.weight", "body.bias"], ["inner"], transB=1),
        helper.make_node("Tanh", ["inner"], ["hidden"]),
        helper.make_node("Gemm", ["hidden", "head.weight", "head.bias"], ["raw"], transB=1),
        helper.make_node(last, ["raw"], ["scores"]),
    ]
    ports = [(name, FLOAT, [batch, 4]) for name in inputs]
    save_model("model.onnx", nodes, ports, [("scores", FLOAT, [batch, width])], weights)
    return weights


def problem(rows=90):
    x = np.random.default_rng(1).normal(size=(rows, 4)).astype("f")
    labels = x[:, :3].argmax(1)
    save_array("x.npy", x)
    save_array("y.npy", labels, np.int64)
    return x, labels


def predict(x, path="out.onnx"):
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path).run(["scores"], {"x": x})[0]


def written_loss(x):
    shares = np.exp(predict(x))
    return -np.log(shares[np.arange(len(x)), np.load("y.npy")] / shares.sum(1)).mean()


def weights_of(path="out.onnx"):
    return {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}


def history():
    with open("history.csv") as file:
        return list(csv.DictReader(file))


class Train(CommandTest):
    def train(self, *arguments, **options):
        return self.cameo(*TRAIN, "-o", "out.onnx", *arguments, **options)

    def changed(self, before):
        after = weights_of()
        return {name for name in before if not np.array_equal(before[name], after[name])}

    def test_it_learns_and_keeps_the_names_and_axes(self):
        network()
        x, labels = problem()
        flags = ["--epochs", "15", "--learning-rate", "0.05", "--schedule", "cosine"]
        flags += ["--validation", "0.2", "--history", "history.csv", "--plot", "loss.svg"]
        done = self.train(*flags)
        self.assertGreater(np.mean(predict(x).argmax(1) == labels), 0.9)
        self.assertIn("training 67 of 67 values:\n  body.weight: F32 [8, 4]\n", done.stdout)
        self.assertIn("cross_entropy on 72 rows, with 18 held out", done.stdout)
        self.assertIn("epoch 15/15  loss", done.stderr)
        old, new = (onnx.load(path).graph for path in ("model.onnx", "out.onnx"))
        self.assertEqual((old.input, old.node, old.output), (new.input, new.node, new.output))
        self.assertFalse(Path("out.onnx.checkpoint").exists())

        rows = history()
        self.assertEqual([int(row["step"]) for row in rows], list(range(3, 46, 3)))
        self.assertAlmostEqual(float(rows[4]["rate"]), 0.05 * 0.75)
        plot = ElementTree.parse("loss.svg")
        lines = [
            np.array([point.split(",") for point in line.get("points").split()], float)
            for line in plot.iterfind(".//{*}polyline")
        ]
        self.assertEqual([len(line) for line in lines], [45, 15])
        losses = [float(row["val_loss"]) for row in rows]
        self.assertAlmostEqual(np.corrcoef(lines[1][:, 1], losses)[0, 1], -1, 5)

    def test_a_step_is_that_of_numpy(self):
        for batch, flags in [("rows", ["90"]), ("rows", ["40", "--accumulate", "3"]), (1, ["90"])]:
            with self.subTest(batch=batch, flags=flags):
                w = network(batch=batch)
                x, labels = problem()
                hidden = np.tanh(x @ w["body.weight"].T + w["body.bias"])
                shares = np.exp(hidden @ w["head.weight"].T + w["head.bias"])
                error = shares / shares.sum(1, keepdims=True) - np.eye(3)[labels]
                self.train("--optimizer", "sgd", "--learning-rate", "0.5", "--batch-size", *flags)
                expected = w["head.weight"] - 0.5 * error.T @ hidden / 90
                np.testing.assert_allclose(weights_of()["head.weight"], expected, atol=1e-5)

    def test_the_loss_suits_the_labels_and_the_model(self):
        x, classes = problem()
        one_hot, yes = np.eye(3)[classes], x[:, 0] > 0

        def picked(shares):
            return -np.log(shares[np.arange(90), classes]).mean()

        def binary(shares):
            return -np.log(np.where(yes, shares[:, 0], 1 - shares[:, 0])).mean()

        def of_logits(y):
            return picked(np.exp(y) / np.exp(y).sum(1, keepdims=True))

        cases = [
            ("cross_entropy", 3, "Identity", classes[:, None].astype("f"), of_logits),
            ("cross_entropy", 3, "Identity", one_hot, of_logits),
            ("log_loss", 3, "Softmax", classes.astype("u1"), picked),
            ("binary_log_loss", 1, "Sigmoid", yes, binary),
            ("binary_cross_entropy", 1, "Identity", yes, lambda y: binary(1 / (1 + np.exp(-y)))),
            ("mse", 1, "Identity", x[:, 0], lambda y: np.mean((y[:, 0] - x[:, 0]) ** 2)),
        ]
        for name, width, last, labels, loss in cases:
            with self.subTest(name):
                network(width, last)
                save_array("y.npy", labels, labels.dtype)
                done = self.train("--batch-size", "90", "--history", "history.csv")
                self.assertIn(f"\n{name} on 90 rows", done.stdout)
                expected = loss(predict(x, "model.onnx"))
                self.assertAlmostEqual(float(history()[0]["loss"]), expected, 5)

    def test_it_trains_only_what_it_lists(self):
        before = network()
        problem()
        cases = [
            (["--trainable", "head.*"], ["head.weight", "head.bias"]),
            (["--freeze", "*.weight"], ["body.bias", "head.bias"]),
            (["--trainable", "*.weight", "--freeze", "head*"], ["body.weight"]),
        ]
        for flags, names in cases:
            listed = [line for line in self.train(*flags).stdout.splitlines() if line[0] == " "]
            self.assertEqual([line.split(":")[0].strip() for line in listed], names)
            self.assertEqual(self.changed(before), set(names))

        done = self.train("--lora", "body.weight", "--lora-rank", "2", "--trainable", "head.bias")
        self.assertIn("body.weight.lora_A: F32 [2, 4]", done.stdout)
        self.assertEqual(self.changed(before), {"body.weight", "head.bias"})
        self.assertEqual(set(weights_of()), set(before))
        update = weights_of()["body.weight"] - before["body.weight"]
        self.assertEqual(np.linalg.matrix_rank(update, 1e-6), 2)

    def test_another_head_is_left_alone_unless_it_is_chosen(self):
        before = network() | {"other.weight": np.ones((8, 3), "f")}
        problem()
        nodes = [
            *onnx.load("model.onnx").graph.node,
            helper.make_node("MatMul", ["hidden", "other.weight"], ["other"]),
        ]
        outputs = [(name, FLOAT, ["n", 3]) for name in ("other", "scores")]
        save_model("model.onnx", nodes, [("x", FLOAT, ["n", 4])], outputs, before)
        for flags, names in [
            ([], {"body.weight", "body.bias", "other.weight"}),
            (["--loss-output", "scores"], set(before) - {"other.weight"}),
            (["--loss-output", "scores", "--lora", "*"], {"body.weight", "head.weight"}),
        ]:
            done = self.train(*flags)
            listed = re.findall(r"^  (\w+\.\w+)", done.stdout, re.MULTILINE)
            self.assertEqual((set(listed), self.changed(before)), (names, names))
            self.assertIn("which will not change", done.stderr)
        self.assert_fails([*TRAIN, "-o", "out.onnx", "--loss-output", "y"], "only other, scores")

    def test_an_output_whose_name_is_not_utf_8(self):
        network()
        problem()
        model = Path("model.onnx")
        model.write_bytes(model.read_bytes().replace(b"scores", b"sc\xffres"))
        self.train("--epochs", "2")
        self.assertIn(b"sc\xffres", Path("out.onnx").read_bytes())

    def test_what_cannot_be_trained_is_said(self):
        before = network()
        problem()
        model = onnx.load("model.onnx")
        model.graph.node[2].op_type = "Round"
        onnx.save(model, "model.onnx")
        done = self.train("--train-dropout")
        self.assertIn("no gradient of 'scores' reaches 2 parameters", done.stderr)
        self.assertIn("the model has no Dropout node", done.stderr)
        self.assertIn("training 27 of 67", done.stdout)
        self.assertEqual(self.changed(before), {"head.weight", "head.bias"})
        self.assert_fails([*TRAIN, "-o", "out.onnx", "--trainable", "body.*"], "nothing is left")

    def test_the_last_operator_is_the_one_that_leads_to_the_output(self):
        x, _ = problem()
        save_array("y.npy", x[:, 0] > 0)
        weights = network(1) | {"axes": np.int64([1])}
        for source, loss in [("share", "binary_log_loss"), ("raw", "binary_cross_entropy")]:
            nodes = [
                *onnx.load("model.onnx").graph.node[:4],
                helper.make_node("Sigmoid", ["raw"], ["share"]),
                helper.make_node("Identity", [source], ["column"]),
                helper.make_node("Squeeze", ["column", "axes"], ["y"]),
            ]
            ports = [("x", FLOAT, ["n", 4])], [("y", FLOAT, ["n"])]
            save_model("model.onnx", nodes, *ports, weights)
            self.assertIn(f"\n{loss} on 90 rows", self.train().stdout)

    def test_mixed_precision_keeps_the_types_that_the_file_states(self):
        x, _ = problem()
        save_array("x.npy", x.reshape(90, 2, 2))
        shapes = {"a": (2, 4), "b": 4, "w": (1, 4, 4), "r": (1, 4, 4), "head": (4, 3)}
        random = np.random.default_rng(4)
        weights = {name: random.normal(0, 0.5, size).astype("f") for name, size in shapes.items()}
        nodes = [
            helper.make_node("MatMul", ["x", "a"], ["product"]),
            helper.make_node("Add", ["product", "b"], ["q"]),
            helper.make_node("Transpose", ["q"], ["k"], perm=[0, 2, 1]),
            helper.make_node("MatMul", ["q", "k"], ["likeness"]),
            helper.make_node("Softmax", ["likeness"], ["shares"]),
            helper.make_node("MatMul", ["shares", "q"], ["seen"]),
            helper.make_node("Add", ["seen", "q"], ["sum"]),
            helper.make_node("Transpose", ["sum"], ["steps"], perm=[1, 0, 2]),
            helper.make_node("RNN", ["steps", "w", "r"], ["", "last"], hidden_size=4),
            helper.make_node("Flatten", ["last"], ["flat"], axis=2),
            helper.make_node("Gemm", ["flat", "head"], ["scores"]),
        ]
        ports = [("x", FLOAT, ["n", 2, 2])], [("scores", FLOAT, ["n", 3])]
        save_model("model.onnx", nodes, *ports, weights)
        losses = []
        for flags in [[], ["--mixed"]]:
            self.train(
                *flags, "--epochs", "3", "--learning-rate", "0.02", "--history", "history.csv"
            )
            losses.append([float(row["loss"]) for row in history()])
        self.assertLess(losses[1][-1], 0.9 * losses[1][0])
        self.assertNotEqual(*losses)
        np.testing.assert_allclose(*losses, rtol=2e-3)

    def test_an_image_has_a_class_for_each_pixel(self):
        random = np.random.default_rng(3)

        def start(classes, height, width):
            weight = random.normal(size=(classes, 2, 1, 1)).astype("f")
            ports = [("x", FLOAT, ["n", 2, "h", "w"])], [("y", FLOAT, ["n", classes, "h", "w"])]
            node = helper.make_node("Conv", ["x", "k"], ["y"])
            save_model("model.onnx", [node], *ports, {"k": weight})
            save_array("x.npy", x := random.normal(size=(6, 2, height, width)))
            labels = random.integers(0, max(classes, 2), (6, height, width))
            save_array("y.npy", labels, np.uint8)
            odds = np.exp(np.einsum("nihw,oi->nohw", x, weight[..., 0, 0]))
            odds = odds if classes > 1 else np.concatenate([np.ones_like(odds), odds], 1)
            return -np.log(np.take_along_axis(odds, labels[:, None], 1)[:, 0] / odds.sum(1)).mean()

        for sizes, flags in [((5, 5, 3), []), ((1, 4, 4), []), ((3, 3, 3), ["--class-axis", "1"])]:
            with self.subTest(sizes):
                expected = start(*sizes)
                self.train(*flags, "--history", "history.csv")
                self.assertAlmostEqual(float(history()[0]["loss"]), expected, 5)
        self.assert_fails([*TRAIN, "-o", "out.onnx"], "axis 1 or 3: say which with --class-axis")

    def test_a_fixed_batch_holds_out_whole_batches(self):
        network(batch=4)
        problem()
        self.assertIn("on 82 rows, with 8 held out", self.train("--validation", "0.1").stdout)

    def test_small_weights_stay_small_unless_merged(self):
        x, _ = problem()
        for storage, kept in [("f16", np.float16), ("q8", np.int8)]:
            network()
            self.cameo("convert", "model.onnx", "--weights", storage, "-o", "model.onnx")
            flags = ["--lora", "body.weight", "--batch-size", "90", "--learning-rate", "0.05"]
            self.train(*flags, "--epochs", "4", "--history", "history.csv")
            self.train(*flags, "--epochs", "3")
            self.assertEqual(weights_of()["head.weight"].dtype, kept)
            self.assertAlmostEqual(written_loss(x), float(history()[3]["loss"]), 2)
            self.assertLess(float(history()[3]["loss"]), float(history()[0]["loss"]) - 0.1)

    def test_branches_and_sizes_from_data_are_kept(self):
        x, _ = problem()
        weights = network() | {"zero": np.float32(0)}
        branches = {
            f"{name}_branch": helper.make_graph(
                [helper.make_node(op, ["raw", "head.bias"], [name])],
                name,
                [],
                [helper.make_tensor_value_info(name, FLOAT, None)],
            )
            for name, op in [("then", "Add"), ("else", "Sub")]
        }
        nodes = [
            *onnx.load("model.onnx").graph.node[:-1],
            helper.make_node("ReduceMax", ["x"], ["most"], keepdims=0),
            helper.make_node("Greater", ["most", "zero"], ["positive"]),
            helper.make_node("If", ["positive"], ["scores"], **branches),
            helper.make_node("NonZero", ["x"], ["places"]),
        ]
        outputs = [("scores", FLOAT, ["n", 3]), ("places", INT64, [2, "found"])]
        save_model("model.onnx", nodes, [("x", FLOAT, ["n", 4])], outputs, weights)
        flags = ["--batch-size", "90", "--learning-rate", "0.05"]
        self.train(*flags, "--epochs", "3", "--history", "history.csv")
        self.train(*flags, "--epochs", "2")
        self.assertAlmostEqual(written_loss(x), float(history()[2]["loss"]), 5)
        old, new = (onnx.load(path).graph for path in ("model.onnx", "out.onnx"))
        self.assertEqual((old.node, old.output), (new.node, new.output))

    def test_a_file_in_training_mode_is_written_for_inference(self):
        x, _ = problem()
        ones, zeros = np.ones(4, "f"), np.zeros(4, "f")
        weights = {"scale": ones, "shift": zeros, "ratio": np.float32(0.5), "on": np.array(True)}
        given = ["x", "scale", "shift", "mean", "variance"]
        nodes = [
            helper.make_node("Identity", ["shift"], ["mean"]),
            helper.make_node("Identity", ["scale"], ["variance"]),
            helper.make_node("BatchNormalization", given, ["y", "m", "v"], training_mode=1),
            helper.make_node("Dropout", ["y", "ratio", "on"], ["scores"]),
        ]
        ports = [("x", FLOAT, ["n", 4])], [("scores", FLOAT, ["n", 4])]
        save_model("model.onnx", nodes, *ports, weights)
        self.train("--train-batch-norm", "--train-dropout", "--batch-size", "90")
        w = weights_of()
        np.testing.assert_allclose(w["mean"], 0.1 * x.mean(0), atol=1e-6)
        expected = (x - w["mean"]) / np.sqrt(w["variance"] + 1e-5) * w["scale"] + w["shift"]
        np.testing.assert_allclose(predict(x), expected, atol=1e-5)

    def test_inputs_go_by_name(self):
        network(inputs=("x", "other"))
        problem()
        self.assert_fails([*TRAIN, "-o", "out.onnx"], "input 'other' (F32 [rows, 4]) is missing")
        save_array("short.npy", np.zeros((5, 4)))
        self.assert_fails([*TRAIN, "-o", "out.onnx", "--input", "other=short.npy"], "90 rows", "5")
        self.train("--input", "other=x.npy")

    def test_early_stopping_writes_the_best_epoch(self):
        network()
        problem()
        save_array("y.npy", np.random.default_rng(2).integers(0, 3, 90), np.int64)
        flags = ["--learning-rate", "0.05", "--validation", "0.3", "--history", "history.csv"]
        done = self.train(*flags, "--epochs", "99", "--patience", "3")
        best = np.argmin([float(row["val_loss"]) for row in history()]) + 1
        self.assertIn(f"epoch {best} of {best + 3} was the best", done.stdout)
        stopped = Path("out.onnx").read_bytes()
        self.train(*flags, "--epochs", str(best))
        self.assertEqual(Path("out.onnx").read_bytes(), stopped)

    def test_ctrl_c_saves_and_resume_goes_on_exactly(self):
        network()
        problem()
        flags = ["--batch-size", "4", "--history", "history.csv", "--seed", "3"]
        command = [CAMEO, *TRAIN, "-o", "out.onnx", *flags, "--epochs", "1000000"]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **pipes) as process:
            self.assertIn("epoch 1/", process.stderr.readline())
            process.send_signal(signal.SIGINT)
            self.assertIn("add --resume to go on", process.stderr.read())
        self.assertEqual(process.returncode, 1)
        self.assertFalse(Path("out.onnx").exists())

        flags += ["--epochs", str(len(history()) + 2)]
        self.assert_fails([*TRAIN, "-o", "out.onnx"], "exists: go on from it with --resume")
        self.assert_fails(
            [*TRAIN, "-o", "out.onnx", "--resume", "--learning-rate", "1"], "--learning-rate 0.001"
        )
        self.assertIn("going on after step", self.train(*flags, "--resume").stderr)
        resumed = Path("out.onnx").read_bytes(), history()
        self.train(*flags)
        self.assertEqual((Path("out.onnx").read_bytes(), history()), resumed)

    def test_a_checkpoint_is_as_the_manual_says(self):
        network()
        problem()
        self.train("--checkpoint", "run.safetensors", "--epochs", "2")
        data = Path("run.safetensors").read_bytes()
        start = 8 + struct.unpack("<Q", data[:8])[0]
        header = json.loads(data[8:start])
        metadata = header.pop("__metadata__")
        stated = metadata.pop("cameo.checksum")
        covered = "".join(f"{key}\0{value}\0" for key, value in sorted(metadata.items())).encode()
        elements = {}
        for name, entry in sorted(header.items()):
            first, end = entry["data_offsets"]
            elements[name] = data[start + first : start + end]
            sizes = np.array([len(entry["shape"]), *entry["shape"]], "<i8").tobytes()
            covered += f"{name}\0{entry['dtype']}\0".encode() + sizes + elements[name]
        self.assertEqual(stated, f"crc32:{zlib.crc32(covered):08x}")
        self.assertEqual((metadata["cameo.checkpoint"], metadata["int.steps"]), ("1", "6"))
        self.assertEqual(elements["head.weight"], weights_of()["head.weight"].tobytes())

        Path("run.safetensors").write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
        again = [*TRAIN, "-o", "out.onnx", "--checkpoint", "run.safetensors", "--resume"]
        self.assert_fails(again, "'run.safetensors' is damaged")

    def test_a_nan_stops_it_with_the_step_and_the_op(self):
        network(last="Log")
        problem()
        done = self.train(status=1)
        self.assertRegex(done.stderr, r"step 1: .* not finite: log.* made a NaN")
        self.assertFalse(Path("out.onnx").exists())

    def test_bad_labels_and_flags_are_named(self):
        network()
        _, labels = problem()
        command = [*TRAIN, "-o", "out.onnx"]
        self.assert_fails([*command, "--freeze", "fc.*"], "no parameter matches 'fc.*'")
        self.assert_fails([*command, "--freeze", "*"], "nothing is left to train")
        self.assert_fails([*TRAIN, "-o", "absent/out.onnx"], "cannot write 'absent/out.onnx'")
        self.assert_fails(TRAIN, "needs -o", status=2)
        for flags in [
            ["--loss", "hinge"],
            ["--optimizer", "lion"],
            ["--schedule", "cyclic"],
            ["--momentum", "0.9"],
            ["--validation", "20"],
            ["--lora-rank", "4"],
            ["--decay-steps", "5"],
        ]:
            self.assert_fails([*command, *flags], flags[0].strip("-"), status=2)
        for values, cause in [
            (np.r_[labels[:89], 3], "row 90 of 'y.npy' holds 3, which is not one of the model's"),
            (labels + 0.5, "row 1 of"),
            (np.full((90, 3), np.nan), "holds nan, which is not a finite number"),
            (labels[:80], "the inputs have 90 rows, but 'y.npy' holds F32 [80]"),
        ]:
            save_array("y.npy", values)
            self.assert_fails(command, cause)


if __name__ == "__main__":
    tap.main()
