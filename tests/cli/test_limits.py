"""Small files that ask for too much. The command runs under caps on memory and processor time, so
a refusal that comes late is a failure."""

import gzip
import json
import os
import resource
import struct
from pathlib import Path

import numpy as np
import tap
from command import FLOAT, CommandTest, identity_model, save_array, save_model

import onnx
from onnx import helper, numpy_helper

MEMORY, SECONDS = 1 << 30, 20
HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]> '


def saved(model):
    model = onnx.parser.parse_model(HEADER + model) if isinstance(model, str) else model
    Path("model.onnx").write_bytes(model.SerializeToString())
    return "model.onnx"


def function(name, body):
    return f'<domain: "local", opset_import: ["": 18, "local": 1]> {name} (a) => (b) {{ {body} }}'


def field(number, payload):
    """A message's field of bytes, whose length takes five digits."""
    digits = [len(payload) >> shift & 0x7F | 0x80 for shift in range(0, 28, 7)]
    return bytes([number << 3 | 2, *digits, 0]) + payload


def tower(body, height):
    """A model whose calls expand to 2 ** height copies of `body`."""
    main = "main (float[1] x) => (float[1] y) { y = local.F0 (x) }"
    twice = [
        function(f"F{i}", f"t = local.F{i + 1} (a) b = local.F{i + 1} (t)") for i in range(height)
    ]
    return onnx.parser.parse_model(HEADER + " ".join([main, *twice, function(f"F{height}", body)]))


def with_sparse(*tensors):
    """Each is a value and a length."""
    model = onnx.load(identity_model())
    for number, (value, length) in enumerate(tensors):
        values = numpy_helper.from_array(np.array([value]), f"w{number}")
        sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([0])), [length])
        model.graph.sparse_initializer.append(sparse)
    return model


class Capped(CommandTest):
    memory = MEMORY

    def cap(self):
        # A sanitizer reserves far more than it uses.
        if os.environ["SANITIZE"] == "none":
            resource.setrlimit(resource.RLIMIT_DATA, (self.memory, self.memory))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    def cameo(self, *arguments, **options):
        # OpenBLAS reserves memory for each core.
        alone = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        return super().cameo(*arguments, preexec_fn=self.cap, env=alone, **options)

    def running(self, model, *arguments, **settings):
        Path("options.json").write_text(json.dumps({"settings": settings, "threads": 1}))
        return ["run", saved(model), "--provider", "cpu", "--options", "options.json", *arguments]


class Files(Capped):
    def refused(self, model, cause):
        self.assert_fails(["inspect", saved(model)], "model.onnx", cause)

    def test_a_file_over_2_gib_is_not_read(self):
        for start, cause in [(b"\x08\x08\x3a", "limit of 2 GiB"), (b"GGUF", "it is a GGUF file")]:
            Path("large.onnx").write_bytes(start)
            os.truncate("large.onnx", 5 << 30)
            self.assert_fails(["inspect", "large.onnx"], cause)

    def test_too_many_nodes(self):
        graph = field(7, b"\x0a\x05\x22\x03Neg" * 2_000_001)
        Path("model.onnx").write_bytes(b"\x08\x08" + graph + b"\x42\x02\x10\x11")
        self.assert_fails(["inspect", "model.onnx"], "2000001 nodes or more, over the limit")

    def test_lists_that_are_too_long(self):
        def more(messages, count):
            for _ in range(count):
                # A message of no bytes would unpack to too much for its size.
                added = messages.add()
                setattr(added, "name" if hasattr(added, "name") else "domain", "some name")

        for grow, cause in [
            (lambda m: m.graph.node[0].input.extend(["x"] * 100_000), "a node has 100001 inputs"),
            (lambda m: m.graph.node[0].output.extend([""] * 100_000), "a node has 100001 outputs"),
            (lambda m: [m.graph.node[0].attribute.add() for _ in range(1001)], "1001 attributes"),
            (lambda m: [m.opset_import.add() for _ in range(1000)], "it has 1001 opsets"),
            (lambda m: more(m.graph.input, 100_000), "a graph has 100001 inputs"),
            (lambda m: more(m.graph.output, 100_000), "a graph has 100001 outputs"),
            (lambda m: more(m.functions, 100_001), "it has 100001 functions"),
            (lambda m: more(m.functions.add().opset_import, 1001), "a function has 1001 opsets"),
            (lambda m: more(m.functions.add().attribute_proto, 1001), "function has 1001 attr"),
        ]:
            model = onnx.load(identity_model())
            grow(model)
            self.refused(model, cause)

    def test_functions_that_double_call_themselves_or_nest(self):
        main = "main (float[1] x) => (float[1] y) { y = local.F0 (x) }"
        self.refused(tower("b = Neg (a)", 50), "expand to too many")
        ring = [function(f"F{i}", f"b = local.F{(i + 1) % 3} (a)") for i in range(3)]
        self.refused(" ".join([main, *ring]), "'local.F0' calls itself")
        line = [function(f"F{i}", f"b = local.F{i + 1} (a)") for i in range(5000)]
        self.refused(" ".join([main, *line]), "nested over 64 deep")

    def test_what_calls_share_counts_for_each(self):
        long = "d" * 100_000
        port = helper.make_tensor_value_info("a", FLOAT, [long])
        crowd = helper.make_graph([helper.make_node("Neg", [], [])] * 10_000, "crowd", [], [])
        for value in [
            helper.make_graph([], "branch", [], [port]),
            [crowd],
            numpy_helper.from_array(np.ones(25_000, np.float32)),
            long,
        ]:
            model = tower("b = Neg (a)", 16)
            model.functions[-1].node[0].attribute.append(helper.make_attribute("large", value))
            self.refused(model, "expand to too many")
        model = tower(f"b = Sum ({', '.join('a' * 100_000)})", 0)
        model.graph.input[0].name = model.graph.node[0].input[0] = long
        self.refused(model, "expand to too many")

    def test_a_wide_node_with_many_subgraphs(self):
        self.memory = MEMORY // 2
        model = onnx.load(identity_model())
        model.graph.node[0].input.extend([""] * 99_000)
        for _ in range(1000):
            model.graph.node[0].attribute.add(name="a").g.output.add(name="x")
        self.cameo("inspect", saved(model))

    def test_values_that_are_read_through_many_subgraphs(self):
        model = onnx.load(identity_model())
        node = model.graph.node[0]
        for _ in range(25):
            node = node.attribute.add(name="body").g.node.add()
        node.input.extend(map(str, range(20_001)))
        self.refused(model, "its subgraphs read over 500000 values")

    def test_a_cycle(self):
        for nodes in ["y = Neg (y)", "t = Neg (y) y = Neg (t)"]:
            model = f"main () => (float[1] y) {{ {nodes} }}"
            self.assert_fails(self.running(model), "nothing before it computes its input 'y'")

    def test_sparse_tensors_count_together(self):
        model = with_sparse(*[(np.float32(1), 1 << 25)] * 3)
        self.refused(model, "its sparse tensors come to 402653184 bytes, over the limit")

    def test_sparse_tensors_take_no_more_than_they_count_for(self):
        self.memory = MEMORY // 2
        for value, most in [(np.float32(1), 1 << 26), ("a", (1 << 28) // 48), (True, 1 << 27)]:
            self.cameo("inspect", saved(with_sparse((value, most))))
            self.refused(with_sparse((value, most + 100_000)), "its sparse tensors come to")

    def test_one_sparse_tensor_of_2_gib(self):
        model = with_sparse((np.float32(1), 1 << 29))
        model.doc_string = "." * (8 << 20)
        self.refused(model, "a sparse tensor of over 2 GiB")

    def test_external_data_that_is_named_again_and_again(self):
        Path("data").write_bytes(bytes(1 << 20))
        model = onnx.load(identity_model())
        for i in range(5000):
            tensor = model.graph.initializer.add(name=f"w{i}", data_type=FLOAT, dims=[1 << 18])
            tensor.data_location = tensor.EXTERNAL
            tensor.external_data.add(key="location", value="./" * (i % 50) + "data")
        self.assert_fails(self.running(model), "come to over 8 times its size")

    def test_gzip_is_inflated_only_as_far_as_the_header_says(self):
        start = gzip.compress(struct.pack(">HBBI", 0, 8, 1, 3))
        Path("x.idx.gz").write_bytes(start + gzip.compress(bytes(1 << 24)) * 256)
        self.assert_fails(["run", identity_model(), "--input", "x.idx.gz"], "is too long")

    def test_sizes_do_not_overflow(self):
        for nodes in [
            "y = ConstantOfShape (s)",
            "y = Expand (x, s)",
            "y = Tile (x, s)",
            "p = Concat <axis = 0> (s, s) y = Pad (x, p)",
            "y = Resize (x, , , s)",
        ]:
            for size in (1 << 32, 1 << 62, (1 << 63) - 1):
                given = f"<int64[2] s = {{{size}, {size}}}, float[1, 1] x = {{1}}>"
                model = f"main () => (float[a, b] y) {given} {{ {nodes} }}"
                done = self.cameo(*self.running(model), status=1)
                self.assertRegex(done.stderr, "too large|out of range")


def loop(body, outputs="float y", steps=2**62, state="float"):
    """It starts from the initializer x. Its body makes r of s, and perhaps more."""
    more = ", float[] more" if "more" in body else ""
    return f"""main () => ({outputs}) <int64 steps = {{{steps}}}, float x = {{1}}, bool go = {{1}},
        int64[1] wide = {{20000}}> {{
        start = {"SequenceConstruct" if "seq" in state else "Identity"} (x)
        y{", z" if more else ""} = Loop (steps, go, start)
            <body = step (int64 i, bool on, {state} s) => (bool again, {state} r{more}) {{
                again = Less (i, steps) {body} }}> }}"""


def recasing(inputs, constants):
    """Minutes of work on strings, which no plan can hold, from the scalar x."""
    nodes = " ".join(
        f't{i + 1} = StringNormalizer <case_change_action = "UPPER"> (t{i})' for i in range(10_000)
    )
    return f"""main {inputs} => (y) <{constants}int64[1] s = {{100000}}> {{
        text = Cast <to = 8> (x) t0 = Expand (text, s) {nodes} y = Cast <to = 1> (t10000) }}"""


class Runs(Capped):
    def test_a_loop_takes_as_many_steps_as_the_limit_and_no_more(self):
        model = loop("r = Add (s, x)", steps=100)
        self.assertIn("101", self.cameo(*self.running(model, loop_limit=100)).stdout)
        self.assert_fails(self.running(model, loop_limit=99), "its loop_limit of 99")

    def test_a_while_loop_may_have_the_largest_limit(self):
        model = loop("r = Neg (s) more = Neg (s)", "float y, float[n] z", steps=2**63 - 1)
        model = model.replace("Less (i, steps)", "Less (s, x)")
        self.assertIn("z: F32 [1]", self.cameo(*self.running(model)).stdout)

    def test_endless_loops_of_each_kind(self):
        inner = """r = Loop (wide, , s)
            <body = inner (int64 j, bool b, float t) => (bool c, float u)
            { c = Identity (b) u = Neg (t) }>"""
        for model in [
            loop("r = Neg (s)"),
            loop(inner, steps=20000),
            loop("r = Neg (s) more = Neg (s)", "float y, float[n] z"),
            loop("r = Identity (s)", "seq(float) y", state="seq(float)"),
        ]:
            self.assert_fails(self.running(model, loop_limit=1000), "its loop_limit of 1000")
            self.assert_fails(self.running(model, time_limit_ms=20), "time_limit_ms")

    def test_values_that_hold_each_other(self):
        for body, cause in [
            ("r = Optional (s)", "nested over 32 deep"),
            ("r = SequenceConstruct (s)", "nested over 32 deep"),
            (f"r = SequenceConstruct ({', '.join('s' * 300)})", "over the limit of 16777216"),
        ]:
            self.assert_fails(self.running(loop(body, "y", 50_000, state="")), cause)

    def test_nodes_that_run_on_the_host(self):
        arguments = self.running(
            recasing("(float x)", ""), "--input", save_array("x.npy", 1), time_limit_ms=20
        )
        self.assert_fails(arguments, "the run took longer than its time_limit_ms")

    def test_one_long_kernel(self):
        """Each would take minutes."""
        for element, shape, node in [
            ("float", "1, 1, 3000, 3000", "MaxPool <kernel_shape = [1500, 1500]> (t)"),
            ("int8", "1, 1, 1000, 1000", "MaxPool <kernel_shape = [500, 500]> (t)"),
            ("float", "1, 1, 1000, 1000", "Conv <pads = [500, 500, 500, 500]> (t, t)"),
            ("double", "1, 1, 1000, 1000", "Conv <pads = [500, 500, 500, 500]> (t, t)"),
            ("float", "1, 1, 1, 2000000", "Conv <pads = [0, 1000000, 1, 1000000]> (t, t)"),
            ("float", "500, 100000000", "Gemm <transB = 1> (t, t)"),
            ("int32", "4000, 4000", "MatMul (t, t)"),
        ]:
            with self.subTest(node):
                given = f"<int64[{shape.count(',') + 1}] s = {{{shape}}}>"
                model = f"main ({element} x) => (y) {given} {{ t = Expand (x, s) y = {node} }}"
                x = save_array("x.npy", 1, element.replace("float", "f"))
                self.assert_fails(
                    self.running(model, "--input", x, time_limit_ms=100), "time_limit_ms"
                )

    def test_a_long_kernel_gives_the_same_under_a_limit(self):
        random = np.random.default_rng(1)
        weights = {"w": random.random((3, 1, 1, 1 << 15), "f"), "b": np.float32([1e3, 2e3, 3e3])}
        nodes = [
            helper.make_node("Conv", ["x", "w", "b"], ["c"], pads=[0, 0, 1, 0]),
            helper.make_node("MaxPool", ["c"], ["y"], kernel_shape=[1, 1000]),
        ]
        x = random.random((1, 1, 1, 80_000), "f")
        ports = [("x", FLOAT, x.shape)], [("c", FLOAT, None), ("y", FLOAT, None)]
        model = onnx.load(save_model("m.onnx", nodes, *ports, weights))
        files = "--input", save_array("x.npy", x), "--output-dir", "out"
        self.cameo(*self.running(model, *files, time_limit_ms=1e6))
        c, y = (np.load(f"out/output_{i}.npy")[0, :, 0] for i in range(2))
        rows = [np.correlate(x.ravel(), w.ravel()) for w in weights["w"]]
        np.testing.assert_allclose(c, rows + weights["b"][:, None], 1e-4)
        windows = np.lib.stride_tricks.sliding_window_view(c, 1000, axis=1)
        np.testing.assert_array_equal(y, windows.max(2))

    def test_compiling(self):
        """It is stopped in a kernel, between two nodes, and within a run."""
        given = "<float one = {1}, int64[4] s = {1, 1, 2000, 2000}>"
        pool = "t = Expand (one, s) p = MaxPool <kernel_shape = [1900, 1900]> (t)"
        for model, place in [
            (f"main (float x) => (y) {given} {{ {pool} y = Add (p, x) }}", "cannot load"),
            (recasing("(float unused)", "float x = {1}, "), "cannot load"),
            (f"main (float x) => (y) {given} {{ u = Unique (x) {pool} y = Add (p, u) }}", ""),
        ]:
            arguments = self.running(model, "--input", save_array("x.npy", 1), time_limit_ms=20)
            self.assert_fails(arguments, place, "compiling took longer than time_limit_ms")

    def test_a_short_limit_leaves_time_to_open(self):
        nodes = " ".join(f"v{i + 1} = Softmax (v{i})" for i in range(1000))
        model = f"main (float[2] v0) => (v1000) {{ {nodes} }}"
        self.assert_fails(
            self.running(model, time_limit_ms=1e-6), "input 'v0' (F32 [2]) is missing"
        )

    def test_many_stages(self):
        count = 15_000
        nodes = " ".join(f"u{i} = Unique (v{i}) v{i + 1} = Add (u{i}, w{i})" for i in range(count))
        weights = ", ".join(f"float w{i} = {{1}}" for i in range(count))
        model = f"main (float[1] v0) => (v{count}) <{weights}> {{ {nodes} }}"
        done = self.cameo(*self.running(model, "--input", save_array("x.npy", [7])))
        self.assertIn(str(count + 7), done.stdout)

    def test_memory_that_grows_from_step_to_step(self):
        fresh = "c = Cast <to = 1> (i) e = Expand (c, wide) t = Neg (e)"
        for model in [
            loop(f"{fresh} r = Neg (s) more = Neg (t)", "float y, float[n, m] z"),
            loop(f"{fresh} r = SequenceInsert (s, t)", "seq(float) y", state="seq(float)"),
        ]:
            self.assert_fails(self.running(model, memory_limit_bytes=10**7), "memory_limit_bytes")

    def test_memory_that_is_given_back_does_not_count(self):
        body = "t = Expand (s, wide) u = Sin (t) k = NonZero (u) n = Size (k) r = Cast <to = 1> (n)"
        done = self.cameo(*self.running(loop(body, steps=200), memory_limit_bytes=10**6))
        self.assertIn("20000", done.stdout)

    def test_values_that_are_too_large_whether_or_not_they_are_stored(self):
        for nodes in [
            "y = ConstantOfShape (s)",
            "t = Expand (x, s) y = ReduceSum (t)",
            "t = Expand (x, s) y = NonZero (t)",
            "t = Expand (x, s) u = Cast <to = 8> (t) y = Cast <to = 1> (u)",
        ]:
            kind = "int64" if "NonZero" in nodes else "float"
            given = "<int64[2] s = {1000000, 1000000}, float x = {1}>"
            fed = "(int64[2] s, float x)"
            files = [
                "--input",
                save_array("s.npy", [10**6] * 2, np.int64),
                "--input",
                save_array("x.npy", 1),
            ]
            for model, inputs in [
                (f"main () => ({kind}[a, b] y) {given} {{ {nodes} }}", []),
                (f"main {fed} => ({kind}[a, b] y) {{ {nodes} }}", files),
            ]:
                arguments = self.running(model, *inputs, memory_limit_bytes=10**8)
                self.assert_fails(arguments, "memory_limit_bytes")

    def test_weights_and_inputs_do_not_count(self):
        nodes = [helper.make_node("Gemm", ["x", "w"], ["y"], transB=1)]
        ports = [("x", FLOAT, [1, 1 << 20])], [("y", FLOAT, [1, 2])]
        model = onnx.load(save_model("m.onnx", nodes, *ports, {"w": np.ones((2, 1 << 20), "f")}))
        arguments = "--input", save_array("x.npy", np.ones((1, 1 << 20)))
        self.cameo(*self.running(model, *arguments, memory_limit_bytes=1000))

    def test_opening_computes_nothing_vast(self):
        given = "<int64[2] s = {1000000, 1000000}, float x = {1}>"
        model = (
            f"main (float w) => (float[a, b] y) {given} {{ t = Expand (x, s) y = ReduceSum (t) }}"
        )
        self.assert_fails(self.running(model), "input 'w' (F32 []) is missing")


if __name__ == "__main__":
    tap.main()
