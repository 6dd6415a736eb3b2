"""Files that others wrote, as ONNX Runtime judges them."""

import json

import numpy as np
import tap
from running import Case, floats, model_of, random

from onnx import TensorProto, helper


class Quantized(Case):
    def dequantized(self, attributes, opset, after="v = Identity(u)", **initializers):
        inputs = "w, s, z" if "z" in initializers else "w, s"
        text = f"""(float[1] x) => (float[] y) {{
            u = DequantizeLinear<{attributes}>({inputs})
            {after}
            y = Mul(v, x)
        }}"""
        model = model_of(text, opset, **initializers)
        model.graph.output[0].type.tensor_type.ClearField("shape")
        return self.check(model, floats(1))

    def test_symmetric_rows_become_parameters(self):
        w = random.integers(-128, 128, (4, 7), np.int8)
        for attributes, s in [("axis = 0", floats(4)), ("block_size = 3", floats(4, 3))]:
            for zeros in [{}, {"z": np.zeros(s.shape, np.int8)}]:
                members = self.dequantized(attributes, 21, w=w, s=s, **zeros)
                self.assertEqual(members, ["parameter w"])

    def test_other_arrangements_follow_the_specification(self):
        w = random.integers(-128, 128, (4, 7, 2), np.int8)
        for attributes, shape in [
            ("axis = 0", ()),
            ("axis = 0", (4,)),
            ("axis = -2", (7,)),
            ("axis = 0, block_size = 3", (2, 7, 2)),
            ("block_size = 2", (4, 4, 2)),
        ]:
            with self.subTest(attributes):
                s, z = random.random(shape, np.float32), random.integers(1, 9, shape, np.int8)
                self.assertEqual(
                    self.dequantized(attributes, 21, w=w, s=s, z=z), ["buffer s"][: s.ndim]
                )

    def test_reshapes_and_slices_that_cut_through_blocks(self):
        w, s = random.integers(-128, 128, (6, 4), np.int8), floats(6)
        for shape in [(3, 8), (4, 6), (8, 3), (24,), (6, 2, 2), (-1, 12)]:
            after = "v = Reshape(u, shape)"
            self.dequantized("axis = 0", 13, after, w=w, s=s, shape=np.array(shape))
        for stop in range(-1, 10):
            after = "t = Reshape(u, shape) v = Slice(t, start, stop, axes)"
            bounds = {"start": [0], "stop": [stop], "axes": [1], "shape": [3, 8]}
            self.dequantized("axis = 0", 13, after, w=w, s=s, **bounds)

    def test_scales_of_the_wrong_shape_are_refused(self):
        text = "() => (float[4, 7] y) { y = DequantizeLinear<block_size = 3>(w, s) }"
        model = model_of(text, 21, w=np.ones((4, 7), np.int8), s=floats(4, 2))
        self.refused(model, "must be [4, 3], not [4, 2]")


class Models(Case):
    def test_a_convolutional_network(self):
        text = """(float[n, 3, h, w] x) => (float[n, 5] y) {
            a = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, first)
            same = Identity(mean)
            b = BatchNormalization<epsilon = 0.001>(a, scale, shift, same, variance)
            c = Clip(b, low, high)
            d = ConvTranspose<strides = [2, 2], pads = [1, 0, 0, 1], output_padding = [1, 0],
                              group = 2>(c, second, shift)
            e = MaxPool<kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_LOWER">(d)
            f = AveragePool<kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 0],
                            ceil_mode = 1>(e)
            g = GlobalAveragePool(f)
            i = Flatten(g)
            y = Gemm<transB = 1>(i, head, bias)
        }"""
        model = model_of(
            text,
            19,
            first=floats(4, 3, 3, 3),
            second=floats(4, 2, 3, 3),
            scale=floats(4),
            shift=floats(4),
            mean=floats(4),
            variance=floats(4) ** 2,
            low=np.float32(0),
            high=np.float32(6),
            head=floats(5, 4),
            bias=floats(5),
        )
        for shape in [(1, 3, 8, 8), (2, 3, 11, 14)]:
            members = self.check(model, floats(*shape))
        parameters = ["first", "second", "scale", "shift", "head", "bias"]
        expected = [f"parameter {name}" for name in parameters] + ["buffer mean", "buffer variance"]
        self.assertEqual(members, expected)

    def test_attention_with_a_chain_of_sizes(self):
        text = """(float[n, 4, 8] x) => (float[n, 4, 8] y) {
            normal = LayerNormalization(x, gain)
            mixed = MatMul(normal, weight)
            q, k = Split<axis = -1, num_outputs = 2>(mixed)
            sizes = Shape(x)
            zero = Constant<value_int = 0>()
            batch = Gather(sizes, zero)
            axes = Constant<value_ints = [0]>()
            first = Unsqueeze(batch, axes)
            shape = Concat<axis = 0>(first, rest)
            q4 = Reshape(q, shape)
            k4 = Reshape(k, shape)
            qt = Transpose<perm = [0, 2, 1, 3]>(q4)
            kt = Transpose<perm = [0, 2, 3, 1]>(k4)
            scores = MatMul(qt, kt)
            masked = Add(scores, mask)
            shares = Softmax(masked)
            heads = MatMul(shares, qt)
            joined = Reshape(heads, sizes)
            y = Gelu<approximate = "tanh">(joined)
        }"""
        mask = np.triu(np.full((4, 4), -np.inf, np.float32), 1)
        model = model_of(text, 20, gain=floats(8), weight=floats(8, 16), rest=[-1, 2, 4], mask=mask)
        odd = "/layer.0/é: [weight]"
        model.graph.initializer[1].name = model.graph.node[1].input[1] = odd
        members = self.check(model, floats(3, 4, 8))
        self.assertEqual(members, ["parameter gain", f"parameter {odd}", "buffer mask"])

    def test_settings_that_the_backend_suite_passes_as_inputs(self):
        lines = [
            ("Reshape(x, a)", {"a": [0, -1]}),
            ("Unsqueeze(x, a)", {"a": [-1, 1]}),
            ("Squeeze(x, a)", {"a": [-2]}),
            ("Expand(x, a)", {"a": [2, 1, 3, 1]}),
            ("Tile(x, a)", {"a": [2, 3, 1]}),
            ("Slice(x, a, b)", {"a": [1], "b": [1000]}),
            ("Slice(x, a, b, c, d)", {"a": [-1, 9], "b": [-9, 0], "c": [0, -1], "d": [-1, -2]}),
            ("Slice(x, a, b, c, d)", {"a": [-9], "b": [-(2**63)], "c": [0], "d": [-1]}),
            ("Pad(x, a, b)", {"a": [1, 0, -1, -2, 1, 2], "b": np.float32(3)}),
            ('Pad<mode = "edge">(x, a)', {"a": [2, 1, 0, 0, 0, 3]}),
            ('Pad<mode = "reflect">(x, a, "", b)', {"a": [2, 3, 1, 0], "b": [0, -1]}),
            ('Pad<mode = "wrap">(x, a)', {"a": [2, 0, 1, 1, 0, 4]}),
            ("ReduceSum<keepdims = 0>(x, a)", {"a": [0, -1]}),
            ("ReduceSum<noop_with_empty_axes = 1>(x)", {}),
            *[
                (f"Reduce{kind}(x, a)", {"a": [-1]})
                for kind in ["Max", "Min", "Mean", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]
            ],
            ("ConstantOfShape<value = float[1] {7}>(a)", {"a": [2, 0, 3]}),
            ("Range(a, b, c)", {"a": np.float32(1), "b": np.float32(-1), "c": np.float32(-0.3)}),
            ("Dropout(x, a, b)", {"a": np.float32(0), "b": True}),
        ]
        for line, settings in lines:
            for sizes in ["3, 1, 5", "n, 1, m"]:
                with self.subTest(line=line, settings=settings, sizes=sizes):
                    text = f"(float[{sizes}] x) => (y) {{ y = {line} }}"
                    self.check(model_of(text, 19, **settings), floats(3, 1, 5) ** 2)

    def test_windows_of_every_kind(self):
        for trial in range(120):
            op = ["Conv", "ConvTranspose", "MaxPool", "AveragePool"][trial % 4]
            kernel = random.integers(1, 5, 2)
            settings = {"kernel_shape": kernel, "strides": random.integers(1, 4, 2)}
            if trial % 3:
                settings["pads"] = random.integers(0, np.tile(kernel, 2))
                settings["dilations"] = random.integers(1, 3, 2)
                if op.endswith("Pool"):
                    settings["ceil_mode"] = random.integers(2)
            else:
                # ONNX Runtime fails, or gives another shape, where a stride skips elements.
                settings["strides"] = np.minimum(settings["strides"], kernel)
                settings["auto_pad"] = random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
            if op == "AveragePool":
                settings["count_include_pad"] = random.integers(2)
            if op == "ConvTranspose" and trial % 3:
                settings["output_padding"] = random.integers(0, settings["strides"])
            written = ", ".join(f"{k} = {json.dumps(v.tolist())}" for k, v in settings.items())
            weights = {"w": floats(2, 2, *kernel)} if op.startswith("Conv") else {}
            x = floats(2, 2, *random.integers(7, 11, 2))
            sizes = "n, 2, h, w" if trial % 5 < 3 else ", ".join(map(str, x.shape))
            line = f"{op}<{written}>({', '.join(['x', *weights])})"
            with self.subTest(line=line, sizes=sizes):
                self.check(
                    model_of(f"(float[{sizes}] x) => (y) {{ y = {line} }}", 22, **weights), x
                )

    def test_resizing_by_every_rule(self):
        places = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
        rules = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        modes = ['mode = "linear"', *(f'nearest_mode = "{rule}"' for rule in rules)]
        for place in places:
            for mode in modes:
                resize = f'Resize<coordinate_transformation_mode = "{place}", {mode}>'
                text = f"""(float[n, 2, h, w] x) => (a, b, c) {{
                    a = {resize}(x, , scales)
                    b = {resize}(x, , , sizes)
                    c = {resize}(x, , , line)
                }}"""
                scales = np.float32([1, 1, 2, 0.75])
                model = model_of(text, scales=scales, sizes=[1, 2, 2, 9], line=[1, 2, 1, 16])
                with self.subTest(resize):
                    self.check(model, floats(1, 2, 4, 8))

    def test_integer_ranges_and_uneven_parts(self):
        text = """(float[n] x) => (up, down, a, b, c, d, e) {
            n = Size(x)
            up = Range(one, n, three)
            down = Range(n, one, back)
            a, b, c = Split<num_outputs = 3>(x)
            d, e = Split(x, parts)
        }"""
        self.check(model_of(text, 18, one=1, three=3, back=-4, parts=[0, 8]), floats(8))

    def test_an_operator_means_what_its_opset_says(self):
        x = floats(2, 3, 4)
        for opset in [11, 13]:
            self.check(model_of("(float[2, 3, 4] x) => (y) { y = Softmax<axis = 1>(x) }", opset), x)
            self.check(model_of("(float[2, 3, 4] x) => (y) { y = LogSoftmax(x) }", opset), x)

    def test_formulas_hold_far_from_zero(self):
        x = np.float32([-1e30, -1e4, -100, -20, 0, 20, 100, 1e4, 1e30])
        wide = x.astype(float)
        for line, expected in [
            ("Gelu(x)", np.maximum(wide, 0)),
            ('Gelu<approximate = "tanh">(x)', np.maximum(wide, 0)),
            ("Softplus(x)", np.logaddexp(wide, 0)),
            ("Elu(x)", np.where(x > 0, x, np.expm1(np.minimum(wide, 0)))),
            ("ReduceLogSumExp(x)", [1e30]),
        ]:
            model = model_of(f"(float[9] x) => (y) {{ y = {line} }}", 20)
            self.check(model, x, expected=[np.float32(expected)])
        model = model_of("(float[4] x) => (y) { y = LayerNormalization(x, a) }", a=np.ones(4, "f"))
        expected = np.float32([-3, -1, 1, 3]) / np.float32(5 + 4e-5) ** 0.5
        self.check(model, np.float32([0, 1, 2, 3]) + 1e5, expected=[expected])

    def test_integer_division_rounds_toward_zero_and_raises_no_signal(self):
        model = model_of("(int32[5] a, int32[5] b) => (y, z) { y = Div(a, b) z = Mod(a, b) }")
        a, b = np.int32([7, -7, 7, -(2**31), 5]), np.int32([-2, 2, 2, -1, 0])
        expected = [np.int32([-3, -3, 3, -(2**31), 0]), np.int32([-1, 1, 1, 0, 5])]
        self.check(model, a, b, expected=expected)

    def test_axis_names_are_only_labels_and_shapes_may_be_left_out(self):
        for inputs in ["float[n] a, float[n] b", "float[?] a, float[?] b", "float[] a, float[] b"]:
            model = model_of(f"({inputs}) => (y, a) {{ y = Concat<axis = 0>(a, b) }}")
            a, b = floats(2), floats(3)
            self.check(model, a, b, expected=[np.concatenate([a, b]), a])

    def test_weights_in_typed_fields(self):
        numbers = [*range(1, 8), *range(9, 14), TensorProto.BFLOAT16]
        for number in numbers:
            dtype = helper.tensor_dtype_to_np_dtype(number)
            values = (np.arange(3000) % 7 - 3 * (dtype.kind != "u")).astype(dtype)
            model = model_of("() => (y) { y = Identity(w) }")
            model.graph.initializer.append(helper.make_tensor("w", number, [3000], values))
            self.assertFalse(model.graph.initializer[0].raw_data)
            self.check(model, expected=[values])


class ControlFlow(Case):
    def test_a_branch_reads_values_from_two_graphs_out(self):
        text = """(float[n] x, bool p, bool q) => (float[n] y) {
            twice = Add(x, x)
            y = If<then_branch = t () => (float[n] a) {
                a = If<then_branch = tt () => (float[n] b) { b = Mul(twice, w) },
                       else_branch = te () => (float[n] c) { c = Neg(x) }>(q)
            }, else_branch = e () => (float[n] d) { d = Identity(twice) }>(p)
        }"""
        for p, q in [(True, True), (True, False), (False, True)]:
            self.check(model_of(text, w=floats(1)), floats(3), np.array(p), np.array(q))

    def test_a_loop_stops_at_its_limit_or_its_condition(self):
        text = """(float x, int64 limit) => (float y) {
            y = Loop<body = b (int64 i, bool c, float s) => (bool go, float next) {
                count = Cast<to = 1>(i)
                next = Add(s, count)
                go = Less(next, bound)
            }>(limit, yes, x)
        }"""
        for limit in (0, 3, 50):
            model = model_of(text, yes=True, bound=np.float32(20))
            self.check(model, np.array(1, np.float32), np.array(limit))

    def test_a_counted_loop_stacks_its_outputs(self):
        text = """(float[n, 2] x) => (float[2] last, float[n, 2] all) {
            sizes = Shape(x)
            count = Gather(sizes, zero)
            last, all = Loop<body = b (int64 i, bool c, float[2] s)
                                   => (bool go, float[2] next, float[2] out) {
                row = Gather(x, i)
                next = Add(s, row)
                out = Mul(next, row)
                go = Identity(c)
            }>(count, yes, start)
        }"""
        self.check(model_of(text, yes=True, zero=np.int64(0), start=floats(2)), floats(5, 2))

    def test_a_scan_along_other_axes_and_backwards(self):
        text = """(float[2, 3, n] x) => (float[2, 3] last, float[2, n, 3] all) {
            last, all = Scan<num_scan_inputs = 1, scan_input_axes = [-1], scan_output_axes = [1],
                             scan_input_directions = [1], scan_output_directions = [1],
                             body = b (float[2, 3] s, float[2, 3] v)
                                    => (float[2, 3] next, float[2, 3] out) {
                next = Sub(v, s)
                out = Tanh(next)
            }>(start, x)
        }"""
        self.check(model_of(text, start=floats(2, 3)), floats(2, 3, 4))

    def test_recurrent_operators_in_each_direction(self):
        for name, gates, outputs in [("LSTM", 4, "y, h, c"), ("GRU", 3, "y, h")]:
            for direction, count in [("reverse", 1), ("bidirectional", 2)]:
                text = f"""(float[t, n, 3] x) => ({outputs}) {{
                    {outputs} = {name}<hidden_size = 2, direction = "{direction}">(x, w, r, b)
                }}"""
                w, r = floats(count, 2 * gates, 3), floats(count, 2 * gates, 2)
                self.check(model_of(text, w=w, r=r, b=floats(count, 4 * gates)), floats(5, 4, 3))


class Refusals(Case):
    def test_every_missing_operator_is_named_at_once(self):
        text = """(float[2] x, bool c) => (y) {
            a = Gelu(x)
            b = other.Relu(a)
            d = Gelu(b)
            y = If<then_branch = t () => (e) { e = Other(d) }, else_branch = u () => (d) {}>(c)
        }"""
        listed = "Gelu (opset 17), other.Relu (opset 3), Other (opset 17)"
        self.refused(model_of(text), f"these operators are not supported: {listed}")
        self.refused(model_of("(float[2] x) => (y) { y = Gelu(x) }", 19), "Gelu (opset 19)")
        self.refused(model_of("(float[2] x) => (y) { y = Relu(x) }", 27), "opset 27 is not")

    def test_nodes(self):
        for body, text in [
            ("y = Relu<alpha = 1.0>(x)", "node 0 (Relu, opset 17): the attribute 'alpha' is not"),
            ("y = Softmax<axis = 1.0>(x)", "the attribute 'axis' has the wrong type"),
            ("y = Softmax<axis = 4294967296>(x)", "axis 4294967296 is out of range"),
            ("y = Concat(x, x)", "the attribute 'axis' is missing"),
            ("y = Add(x)", "input 1 is missing"),
            ("y = Relu(x, x)", "2 inputs are too many"),
            ("y, z = Relu(x)", "output 1 is not supported"),
            ("y = Add(x, s)", "the types differ"),
            ("y = Relu(z) z = Relu(x)", "nothing before it computes its input 'z'"),
            ("y = Relu(x) y = Relu(x)", "two values are named 'y'"),
            ("z = Relu(x)", "the output 'y': nothing computes it"),
            ("y = Cast<to = 14>(x)", "the type COMPLEX64 is not supported"),
            ('y = ScatterElements<reduction = "max">(x, s, x)', "the reduction 'max' is not"),
        ]:
            with self.subTest(body):
                self.refused(model_of(f"(float[2] x, int64[2] s) => (y) {{ {body} }}"), text)

    def test_ports_and_initializers(self):
        self.refused(model_of("(complex64[2] x) => (x) {}"), "the input 'x': the type COMPLEX64")
        self.refused(model_of("(sparse_tensor(float[2]) x) => (x) {}"), "sparse and opaque values")
        self.refused(model_of("(float[2] x) => (int64[2] y) { y = Relu(x) }"), "declared as I64")
        model = model_of("() => (y) { y = Relu(w) }", w=floats(2))
        model.graph.initializer[0].dims[0] = 3
        self.refused(model, "the initializer 'w': F32 [3] needs 12 bytes of data, but there are 8")
        model.graph.initializer[0].data_location = TensorProto.EXTERNAL
        self.refused(model, "the external data of 'w': it has no location")


if __name__ == "__main__":
    tap.main()
