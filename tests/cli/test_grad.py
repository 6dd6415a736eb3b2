"""The onnx checker and ONNX Runtime judge what `cameo grad` writes, at several sizes."""

import os

import numpy as np
import onnx.parser
import tap
from command import CommandTest
from differences import Judge, random, session_of

import onnx
from onnx import numpy_helper

SIZES = [
    {"n": 2, "h": 7, "w": 10, "t": 4, "s": 3},
    {"n": 3, "h": 12, "w": 9, "t": 2, "s": 6},
    {"n": 1, "h": 8, "w": 5, "t": 1, "s": 1},
]
IMAGE = "(float[n, 4, h, w] x) => (float[?, ?, ?, ?] y)"
STEPS = "(float[t, n, 3] x) => (float[?, ?, ?, ?] y, float[?, ?, ?] last)"


def floats(*shape):
    return random.uniform(-1, 1, shape).astype(np.float32)


def apart(*shape):
    """No two are so close that a difference would change which is the larger."""
    count = np.prod(shape, dtype=int)
    return np.float32(random.permutation(count).reshape(shape) * 4 / count - 2)


def save(text, opset=17, **weights):
    """A weight is an array, or the shape of a random one."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 3]>'
    model = onnx.parser.parse_model(f"{header} main {text}")
    for name, value in weights.items():
        array = floats(*value) if isinstance(value, tuple) else np.asarray(value)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    onnx.save(model, "in.onnx")
    return model


def shape_of(port):
    return [axis.dim_param or axis.dim_value for axis in port.type.tensor_type.shape.dim]


def names(ports):
    return [port.name for port in ports]


class Gradients(CommandTest):
    def grad(self, *flags):
        self.assertEqual(self.cameo("grad", "in.onnx", "-o", "out.onnx", *flags).stdout, "")
        return onnx.load("out.onnx")

    def check(self, text, opset=17, make=None, **weights):
        """With respect to every float. `make` gives other inputs for each set of sizes."""
        with self.subTest(text):
            model = save(text, opset, **weights)
            judge = Judge(model, self.grad("--wrt", "*"))
            for sizes in SIZES:
                inputs = {
                    port.name: apart(*[sizes.get(axis, axis) for axis in shape_of(port)])
                    for port in model.graph.input
                }
                judge.check(inputs | (make(sizes) if make else {}))


class Operators(Gradients):
    def test_convolutions(self):
        for settings, weight in [
            ("pads = [1, 0, 2, 1]", (3, 4, 3, 2)),
            ("strides = [2, 3], pads = [1, 1, 1, 1]", (3, 4, 3, 3)),
            ("dilations = [2, 1], strides = [3, 2], group = 2", (6, 2, 3, 2)),
            ('group = 4, strides = [2, 2], auto_pad = "SAME_UPPER"', (8, 1, 3, 3)),
            ('strides = [3, 2], auto_pad = "SAME_LOWER"', (2, 4, 2, 3)),
            ("strides = [2, 2]", (5, 4, 1, 1)),
        ]:
            self.check(f"{IMAGE} {{ y = Conv<{settings}>(x, k, b) }}", k=weight, b=weight[:1])
        line = "(float[n, 2, h] x) => (float[?, ?, ?] y) { y = Conv<strides = [2]>(x, k) }"
        self.check(line, 11, k=(3, 2, 3))
        volume = "(float[n, 2, h, 3, w] x) => (float[?, ?, ?, ?, ?] y)"
        self.check(volume + "{ y = Conv<strides = [2, 1, 3]>(x, k) }", k=(2, 2, 2, 2, 2))

    def test_transposed_convolutions(self):
        for settings, weight, channels in [
            ("strides = [1, 1]", (4, 3, 3, 2), 3),
            ("strides = [2, 3], pads = [1, 0, 0, 1], output_padding = [1, 2]", (4, 2, 3, 3), 2),
            ("strides = [2, 2], dilations = [2, 1], group = 2", (4, 3, 2, 3), 6),
            ('strides = [2, 2], auto_pad = "SAME_UPPER"', (4, 1, 3, 3), 1),
        ]:
            text = f"{IMAGE} {{ y = ConvTranspose<{settings}>(x, k, b) }}"
            self.check(text, k=weight, b=(channels,))

    def test_pools(self):
        window = "kernel_shape = [3, 2], strides = [2, 2]"
        for node in [
            f"MaxPool<{window}, pads = [1, 1, 1, 0]>",
            f"MaxPool<{window}, ceil_mode = 1>",
            "MaxPool<kernel_shape = [2, 2], dilations = [2, 1]>",
            f'MaxPool<{window}, auto_pad = "SAME_UPPER">',
            f"AveragePool<{window}, pads = [1, 1, 1, 0]>",
            f"AveragePool<{window}, pads = [1, 0, 1, 0], count_include_pad = 1>",
            f"AveragePool<{window}, ceil_mode = 1>",
            f"LpPool<{window}>",
            "GlobalAveragePool",
            "GlobalMaxPool",
        ]:
            self.check(f"{IMAGE} {{ y = {node}(x) }}")

    def test_resizing(self):
        modes = ['mode = "nearest"', 'mode = "linear"', 'mode = "cubic"']
        modes.append('mode = "linear", coordinate_transformation_mode = "align_corners"')
        for mode in modes:
            for scales in ([1, 1, 2, 2], [1, 1, 0.5, 1.5]):
                self.check(f"{IMAGE} {{ y = Resize<{mode}>(x, , by) }}", by=np.float32(scales))
            to_sizes = f"""{IMAGE} {{
                first = Shape<end = 2>(x)
                sizes = Concat<axis = 0>(first, plane)
                y = Resize<{mode}>(x, , , sizes)
            }}"""
            self.check(to_sizes, plane=np.int64([9, 6]))

    def test_norms(self):
        each = {"g": (4,), "b": (4,)}
        statistics = {"mean": (4,), "variance": np.float32([1, 2, 0.5, 3])}
        self.check(
            IMAGE + "{ y = BatchNormalization(x, g, b, mean, variance) }", **each, **statistics
        )
        by_batch = "{ y, m, v = BatchNormalization<training_mode = 1>(x, g, b, mean, variance) }"
        self.check(IMAGE + by_batch, **each, **statistics)
        self.check(IMAGE + "{ y = InstanceNormalization(x, g, b) }", **each)
        self.check(IMAGE + "{ y = GroupNormalization<num_groups = 2>(x, g, b) }", 21, **each)
        self.check(IMAGE + "{ y = LRN<size = 3, alpha = 0.5>(x) }")
        self.check(IMAGE + "{ y = LpNormalization<axis = 1>(x) }")
        rows = "(float[n, t, 4] x) => (float[n, t, 4] y)"
        self.check(rows + "{ y = LayerNormalization(x, g, b) }", **each)
        self.check(rows + "{ y = RMSNormalization(x, g) }", 23, g=(4,))

    def test_attention(self):
        heads = "float[n, 4, t, 4] q, float[n, 2, s, 4] k, float[n, 2, s, 3] v"
        result = "float[?, ?, ?, ?] y"
        self.check(f"({heads}) => ({result}) {{ y = Attention<is_causal = 1>(q, k, v) }}", 23)
        self.check(f"({heads}, float[t, s] m) => ({result}) {{ y = Attention(q, k, v, m) }}", 23)
        past = "float[n, 2, h, 4] old_k, float[n, 2, h, 3] old_v"
        cached = f"""({heads}, {past}) => ({result}, {result}k, {result}v) {{
            y, yk, yv = Attention<softcap = 2.0>(q, k, v, , old_k, old_v)
        }}"""
        self.check(cached, 23)
        self.check(
            cached,
            23,
            lambda s: {"old_k": floats(s["n"], 2, 0, 4), "old_v": floats(s["n"], 2, 0, 3)},
        )
        spelled_out = """(float[n, t, 6] x) => (float[n, t, 6] y) {
            projected = MatMul(x, w)
            q = Reshape(projected, split)
            keys = Transpose<perm = [0, 2, 3, 1]>(q)
            queries = Transpose<perm = [0, 2, 1, 3]>(q)
            scores = MatMul(queries, keys)
            shares = Softmax(scores)
            seen = MatMul(shares, queries)
            back = Transpose<perm = [0, 2, 1, 3]>(seen)
            shape = Shape(x)
            y = Reshape(back, shape)
        }"""
        self.check(spelled_out, 13, w=(6, 6), split=np.int64([0, 0, 2, 3]))

    def test_recurrent_operators(self):
        def lengths(sizes):
            return {"lengths": np.int32(random.integers(1, sizes["t"] + 1, sizes["n"]))}

        for operator, gates, more in [
            ("RNN", 1, ""),
            ("GRU", 3, ""),
            ("LSTM", 4, ""),
            ("GRU", 3, ", linear_before_reset = 1"),
        ]:
            rows = 2 * gates
            weights = {"w": (1, rows, 3), "r": (1, rows, 2), "b": (1, 2 * rows)}
            node = f"{operator}<hidden_size = 2{more}"
            self.check(f"{STEPS} {{ y, last = {node}>(x, w, r, b) }}", **weights)
            both = {name: (2, *shape[1:]) for name, shape in weights.items()}
            ragged = STEPS.replace(" x)", " x, int32[n] lengths, float[2, n, 2] start)")
            body = f'{node}, direction = "bidirectional">(x, w, r, b, lengths, start)'
            self.check(f"{ragged} {{ y, last = {body} }}", make=lengths, **both)

    def test_look_ups_and_control_flow(self):
        looked_up = "(int64[n, t] ids) => (float[n, t, 3] y) { y = Gather(table, ids) }"
        self.check(
            looked_up, 11, lambda s: {"ids": random.integers(-5, 5, (s["n"], s["t"]))}, table=(5, 3)
        )
        looped = """(float[n, 3] x) => (float[n, 3] y) {
            y = Loop<body = b (int64 i, bool go, float[n, 3] h) => (bool on, float[n, 3] next) {
                on = Identity(go)
                product = MatMul(h, w)
                next = Tanh(product)
            }>(count, , x)
        }"""
        self.check(looped, w=(3, 3), count=np.int64(3))


class Interface(Gradients):
    def network(self, opset=13):
        text = """(float[n, 3] x, float[n] spare) => (int64[n] label, float[n, 2] y, float total) {
            tied = Identity(first)
            hidden = Gemm(x, weight, first)
            shifted = Mul(hidden, tied)
            y = Mul(shifted, factor)
            total = ReduceSum<keepdims = 0>(hidden)
            ranked = Add(y, nudge)
            label = ArgMax<axis = 1, keepdims = 0>(ranked)
        }"""
        return save(text, opset, weight=(3, 2), first=(2,), factor=(), nudge=(2,), idle=(2,))

    def test_by_default_each_weight_that_matters_has_a_gradient(self):
        model, written = self.network(), self.grad()
        self.assertEqual(names(written.graph.input), ["x", "spare", "y.grad", "total.grad"])
        self.assertEqual(names(written.graph.output), ["weight.grad", "first.grad", "factor.grad"])
        self.assertEqual(
            [shape_of(port) for port in written.graph.input[::2]], [["n", 3], ["n", 2]]
        )
        self.assertIn("first", names(written.graph.initializer))
        Judge(model, written).check({"x": floats(4, 3), "spare": floats(4)})

    def test_patterns_choose_among_weights_and_inputs(self):
        model = self.network()
        written = self.grad("--wrt", "?", "--wrt", "*i*")
        self.assertEqual(
            names(written.graph.output), ["weight.grad", "first.grad", "idle.grad", "x.grad"]
        )
        Judge(model, written).check({"x": floats(1, 3), "spare": floats(1)})

    def test_untied_weights_have_gradients_of_their_own(self):
        self.network()
        given = {
            "x": floats(4, 3),
            "spare": floats(4),
            "y.grad": floats(4, 2),
            "total.grad": floats(),
        }
        [whole] = session_of(self.grad()).run(["first.grad"], given)
        parts = session_of(self.grad("--untie")).run(["first.grad", "tied.grad"], given)
        np.testing.assert_allclose(parts[0] + parts[1], whole, 1e-5, 1e-6)
        self.assertTrue(np.abs(parts).min() > 0)

    def test_the_opset_rises_only_where_it_must(self):
        def opset(*flags):
            return self.grad(*flags).opset_import[0].version

        self.network(18)
        self.assertEqual([opset(), opset("--opset", "21")], [18, 21])
        save("(int64[2] ids) => (float[2, 3] y) { y = Gather(table, ids) }", 11, table=(5, 3))
        self.assertEqual(opset(), 16)
        self.assert_fails(["grad", "in.onnx", "-o", "out.onnx", "--opset", "13"], "needs opset 16")

    def test_a_dropout_has_one_mask_forward_and_backward(self):
        text = "(float[n] x) => (float[n] y) { z = Dropout(x, half, on) y = Mul(z, z) }"
        save(text, 22, half=np.float32(0.5), on=True)
        ones = np.ones(1000, np.float32)
        [slopes] = session_of(self.grad("--wrt", "x")).run(None, {"x": ones, "y.grad": ones})
        self.assertEqual(set(slopes), {0, 8})
        self.assertAlmostEqual(slopes.mean(), 4, delta=1)

    def test_gradients_pass_through_small_weights(self):
        save("(float[n, 8] x) => (float[n, 4] y) { y = Gemm(x, w, b) }", w=(8, 4), b=(4,))
        self.cameo("convert", "in.onnx", "-o", "in.onnx", "--weights", "q8")
        written = self.grad("--wrt", "x", "--wrt", "b")
        Judge(onnx.load("in.onnx"), written).check({"x": floats(3, 8)})

    def test_what_has_no_gradient_is_named(self):
        command = ["grad", "in.onnx", "-o", "out.onnx"]
        self.network()
        self.assert_fails([*command, "--wrt", "nudge"], "'nudge'", "ArgMax has no gradient")
        self.assert_fails([*command, "--wrt", "spare"], "'spare': no output is computed from it")
        self.assert_fails(
            [*command, "--wrt", "bias*"], "no float initializer or input matches 'bias*'"
        )
        self.assert_fails(command[:2], "needs -o", status=2)
        save("(float[n] x) => (float[n] y) { z = Mul(x, w) y = Floor(z) }", w=(1,))
        self.assert_fails(command, "in.onnx", "'w'", "Floor has no gradient")
        stump = """(float[n, 1] x) => (float[n, 1] y) { y = ai.onnx.ml.TreeEnsembleRegressor<
            n_targets = 1, nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2],
            nodes_featureids = [0, 0, 0], nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"],
            nodes_values = [0.5, 0.0, 0.0], nodes_truenodeids = [1, 0, 0],
            nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0], target_nodeids = [1, 2],
            target_ids = [0, 0], target_weights = [1.0, 2.0]>(x) }"""
        save(stump)
        self.assert_fails([*command, "--wrt", "x"], "TreeEnsembleRegressor has no gradient")
        save("(float[n] x) => (float[?] y) { y = Unique(x) }")
        self.assert_fails(command, "no float weights")
        self.assert_fails([*command, "--wrt", "x"], "Unique")
        self.assertFalse(os.path.exists("out.onnx"))


if __name__ == "__main__":
    tap.main()
