"""The onnx checker and ONNX Runtime judge what `cameo convert` writes."""

import os
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
import tap
from command import CAMEO, CommandTest, identity_model, unknown_operator_model

import onnx
from onnx import TensorProto, helper, numpy_helper

random = np.random.default_rng(1)


def floats(*shape):
    return random.standard_normal(shape).astype(np.float32)


def save(text, opset=17, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> main {text}')
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items()
    )
    for number, node in enumerate(model.graph.node):
        node.name = f"/block/{number}"
    model.doc_string, model.graph.doc_string, model.producer_name = "model", "graph", "someone"
    helper.set_model_props(model, {"license": "MIT"})
    onnx.save(onnx.shape_inference.infer_shapes(model), "in.onnx")
    return onnx.load("in.onnx")


def network(opset=17):
    text = """(float[batch, 8, height, 6] image) => (float[batch, 10] scores) {
        a = Conv <pads = [1, 1, 1, 1]> (image, kernel, bias)
        b = HardSigmoid(a)
        c = ReduceL2 <axes = [2, 3], keepdims = 0> (b)
        d = MatMul(c, matrix)
        e = Gemm <alpha = 0.01> (d, head, offset)
        scores = Softplus(e) }"""
    shapes = {
        "kernel": (64, 8, 3, 3),
        "bias": (64,),
        "matrix": (64, 256),
        "head": (256, 10),
        "offset": (10,),
    }
    return save(text, opset, **{name: floats(*shape) / 8 for name, shape in shapes.items()})


def run(path, *inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return session.run(
        None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)}
    )


def operators(model):
    return " ".join(node.op_type for node in model.graph.node)


def types(model):
    return {tensor.name: tensor.data_type for tensor in model.graph.initializer}


class Case(CommandTest):
    def convert(self, *flags, inputs, tolerance=1e-6, source="in.onnx"):
        self.assertEqual(self.cameo("convert", source, "-o", "out.onnx", *flags).stdout, "")
        onnx.checker.check_model("out.onnx", full_check=True)
        for actual, expected in zip(run("out.onnx", *inputs), run("in.onnx", *inputs), strict=True):
            scale = np.abs(expected).max()
            np.testing.assert_allclose(actual, expected, 0, tolerance * scale, strict=True)
        old, new = onnx.load("in.onnx"), onnx.load("out.onnx")
        for field in ["input", "output", "name", "doc_string"]:
            self.assertEqual(getattr(new.graph, field), getattr(old.graph, field))
        for field in ["metadata_props", "doc_string", "producer_name"]:
            self.assertEqual(getattr(new, field), getattr(old, field))
        return new


class Convert(Case):
    IMAGES = (floats(3, 8, 5, 6),)

    def assert_keeps_nodes(self, old, new):
        kept = [
            (node.name, node.op_type, node.output)
            for node in new.graph.node
            if node.name.startswith("/block")
        ]
        self.assertEqual(kept, [(node.name, node.op_type, node.output) for node in old.graph.node])
        self.assertLessEqual(set(types(old)), set(types(new)))

    def test_with_no_flags_nothing_changes(self):
        self.assertEqual(network(), self.convert(inputs=self.IMAGES))

    def test_opsets_keep_operators_and_names(self):
        for start in 11, 17:
            old = network(start)
            for opset in 13, 18, 26, 14:
                new = self.convert(
                    "--opset",
                    str(opset),
                    inputs=self.IMAGES,
                    source="out.onnx" if opset == 14 else "in.onnx",
                )
                self.assert_keeps_nodes(old, new)
                self.assertEqual(
                    (operators(new), new.opset_import[0].version), (operators(old), opset)
                )
                self.assertEqual(new.ir_version, helper.find_min_ir_version_for(new.opset_import))

    def test_an_initializer_that_may_be_folded_is_no_longer_an_input(self):
        text = "(float[2] x, float[2] w) => (float[2] y) { n = Neg(w) y = Sum(x, n, w, w) }"
        save(text, w=np.float32([1, 2]))
        for flags, inputs in [([], ["x", "w"]), (["--optimize"], ["x"])]:
            self.cameo("convert", "in.onnx", "-o", "out.onnx", *flags)
            self.assertEqual([port.name for port in onnx.load("out.onnx").graph.input], inputs)
            self.assertEqual(run("out.onnx", np.float32([3, 4]))[0].tolist(), [4, 6])

    def test_f16(self):
        old = network()
        new = self.convert("--weights", "f16", inputs=self.IMAGES, tolerance=2e-3)
        self.assert_keeps_nodes(old, new)
        for before, after in zip(old.graph.initializer, new.graph.initializer, strict=True):
            self.assertEqual(
                after.raw_data, numpy_helper.to_array(before).astype(np.float16).tobytes()
            )
        self.cameo("convert", "out.onnx", "-o", "out.onnx", "--weights", "f32")
        back = onnx.load("out.onnx")
        self.assertEqual((types(back), back.graph.node), (types(old), old.graph.node))

    def test_q8_there_and_back_and_across_opsets(self):
        old = network(11)
        new = self.convert("--weights", "q8", inputs=self.IMAGES, tolerance=2e-2)
        self.assertEqual(new.opset_import[0].version, 13)
        self.assertLess(os.path.getsize("out.onnx"), 0.36 * os.path.getsize("in.onnx"))
        [first] = run("out.onnx", *self.IMAGES)
        for flags in ["--opset", "21"], ["--optimize"], ["--opset", "17"], ["--weights", "q8"]:
            new = self.convert(*flags, inputs=self.IMAGES, tolerance=2e-2, source="out.onnx")
            self.assert_keeps_nodes(old, new)
            self.assertEqual(
                [types(new)[name] for name in ("kernel", "kernel.scales", "bias")],
                [TensorProto.INT8, TensorProto.FLOAT, TensorProto.FLOAT],
            )
            np.testing.assert_array_equal(run("out.onnx", *self.IMAGES)[0], first)
        new = self.convert(
            "--weights", "f32", inputs=self.IMAGES, tolerance=2e-2, source="out.onnx"
        )
        self.assertEqual(types(new), types(old))
        self.assertEqual([n.input for n in new.graph.node], [n.input for n in old.graph.node])

    def test_an_operator_that_the_opset_lacks_is_written_out(self):
        text = """(float[n, m, 4] x) => (float[n, m, 4] y) {
            a = LayerNormalization(x, gain)  b = Gelu(a)  s = Shape <start = -2> (b)
            c = Expand(b, s)  y = Elu(c) }"""
        save(text, 20, gain=floats(4))
        inputs = [floats(2, 3, 4)]
        self.assertIn("LayerNormalization", operators(self.convert("--opset", "17", inputs=inputs)))
        new = self.convert("--opset", "13", "--weights", "f16", inputs=inputs, tolerance=2e-3)
        self.assertTrue(operators(new).endswith("Expand Elu") and "Erf" in operators(new))
        self.assertLess({f"/block/{n}" for n in range(5)}, {node.name for node in new.graph.node})
        self.assertEqual(types(new)["gain"], TensorProto.FLOAT16)

    def test_optimize(self):
        text = """(float[n, 40] x) => (float[n, 30] y, float[n, 40] same, float[n, 40] noise) {
            same = Identity(x)  a = Relu(same)  b = Relu(x)  unused = Exp(x)  c = Add(a, b)
            two = Constant <value_float = 2.0> ()  d = Dropout(c)  t = Transpose(w)  u = Mul(t, two)
            y = MatMul(d, u)  r = RandomUniformLike(x)  q = RandomUniformLike(x)
            e = Sub(r, q)  f = Abs(e)  noise = Ceil(f) }"""
        save(text, w=floats(30, 40))
        new = self.convert("--optimize", "--weights", "f16", inputs=[floats(2, 40)], tolerance=2e-3)
        self.assertEqual(
            operators(new),
            "Cast Relu Add MatMul RandomUniformLike RandomUniformLike Sub Abs Ceil Identity",
        )
        self.assertEqual(types(new), {"u": TensorProto.FLOAT16})

    def test_optimize_leaves_what_would_grow(self):
        text = """(float[1] x) => (float[500, 500] y) {
            big = Expand(w, sizes)  more = Neg(big)  y = Add(more, x) }"""
        save(text, w=floats(1), sizes=[500, 500])
        self.assertEqual(
            operators(self.convert("--optimize", inputs=[floats(1)])), "Expand Neg Add"
        )

    def test_subgraphs_follow(self):
        text = """(bool c, float[n, 8] x) => (float[n, 1] y) {
            same = Identity(x)
            y = If(c) <
                then_branch = a () => (float[n, 1] p) {
                    m = MatMul(same, w)  p = ReduceMax <axes = [1]> (m) },
                else_branch = b () => (float[n, 1] q) { q = ReduceL1 <axes = [1]> (same) }> }"""
        save(text, w=floats(8, 8))
        for inputs in [np.array(True), floats(3, 8)], [np.array(False), floats(2, 8)]:
            new = self.convert(
                "--opset", "21", "--optimize", "--weights", "q8", inputs=inputs, tolerance=2e-2
            )
            self.assertEqual(operators(new), "DequantizeLinear If")
            self.assertIn(b"ReduceL1", new.SerializeToString())
            self.convert("--opset", "13", inputs=inputs, tolerance=2e-2, source="out.onnx")

    def test_external_data_comes_and_goes(self):
        old = network()
        for source in "in.onnx", "out.onnx":
            self.convert("--external-data", inputs=self.IMAGES, source=source)
            self.assertLess(os.path.getsize("out.onnx"), 2000)
            self.assertEqual(len(os.listdir()), 3)
        self.assertEqual(self.convert(inputs=self.IMAGES, source="out.onnx"), old)
        self.assertEqual(len(os.listdir()), 2)

    def test_refusals_leave_the_output(self):
        Path("out.onnx").write_text("earlier")
        start = ["convert", "in.onnx", "-o", "out.onnx"]
        self.assert_fails(start, "cannot read 'in.onnx'")
        unknown_operator_model("in.onnx")
        self.assert_fails(start, "com.example.Mystery")
        identity_model(shape=None, path="in.onnx")
        self.assert_fails([*start, "--opset", "18"], "the input 'x' states no shape")
        text = """(float[4] x, int64[4] i) => (float[4] y) {
            y = ScatterElements <reduction = "add"> (x, i, x) }"""
        save(text)
        self.assert_fails([*start, "--opset", "13"], "needs opset 16")
        self.assert_fails(start[:2], "needs -o", status=2)
        self.assert_fails(start[:3], "-o needs a value", status=2)
        self.assert_fails([*start, "--weights", "q4"], "f32, f16 or q8", status=2)
        self.assert_fails([*start, "--opset", "12"], "13 to 26", status=2)
        self.assertEqual(Path("out.onnx").read_text(), "earlier")


class BackendSuite(CommandTest):
    def test_every_case_that_passes_still_does_at_the_oldest_and_newest_opset(self):
        data = Path(onnx.__file__).parent / "backend/test/data"
        folders = [str(path.parent) for path in sorted(data.glob("*/*/model.onnx"))]
        report = self.cameo("test", *folders, "--provider", "cpu", status=1).stdout
        passing = [Path(line[5:]) for line in report.splitlines() if line.startswith("PASS")]
        self.assertGreater(len(passing), 1700)
        # Each file is synced, which takes no time in memory.
        memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        counts = Counter()
        with tempfile.TemporaryDirectory(dir=memory) as results:
            for number, folder in enumerate(passing):
                for flags in ["--opset", "13"], ["--opset", "26", *["--optimize"] * (number % 2)]:
                    with self.subTest(folder.name, flags=flags):
                        result = Path(results, folder.parent.name + folder.name + flags[1])
                        counts[flags[1], self.convert(folder, result, flags)] += 1
            self.cameo("test", *Path(results).iterdir(), "--provider", "cpu")
        # Opset 13 lacks types and operators, and inputs for some settings, that later cases use.
        self.assertLess(counts["13", "refused"], len(passing) / 50)
        self.assertGreater(counts["13", "written"], 1300)
        self.assertGreater(counts["26", "written"], len(passing) - 3)

    def convert(self, source, folder, flags):
        folder.mkdir()
        command = [CAMEO, "convert", source / "model.onnx", "-o", folder / "model.onnx", *flags]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            folder.rmdir()
            if re.search(r"known only when it runs|: [FIU][248]\w* needs opset", done.stderr):
                return "too new"
            self.assertRegex(done.stderr, "needs opset|ONNX has no|states no shape")
            return "refused"
        # The checker's own definition of this one fails, in the original too.
        onnx.checker.check_model(folder / "model.onnx", full_check=source.name != "test_mvn")
        for examples in source.glob("test_data_set_*"):
            (folder / examples.name).symlink_to(examples)
        return "written"


if __name__ == "__main__":
    tap.main()
