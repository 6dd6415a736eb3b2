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


def cap():
    # A sanitizer reserves far more than it uses.
    if os.environ["SANITIZE"] == "none":
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))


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


class Capped(CommandTest):
    def cameo(self, *arguments, **options):
        # OpenBLAS reserves memory for each core.
        alone = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        return super().cameo(*arguments, preexec_fn=cap, env=alone, **options)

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
        for grow, cause in [
            (lambda m: m.graph.node[0].input.extend(["x"] * 100_000), "a node has 100001 inputs"),
            (lambda m: m.graph.node[0].output.extend([""] * 100_000), "a node has 100001 outputs"),
            (lambda m: [m.graph.node[0].attribute.add() for _ in range(1001)], "1001 attributes"),
            (lambda m: [m.opset_import.add() for _ in range(1000)], "it has 1001 opsets"),
        ]:
            model = onnx.load(identity_model())
            grow(model)
            self.refused(model, cause)

    def test_functions_that_double_call_themselves_or_nest(self):
        main = "main (float[1] x) => (float[1] y) { y = local.F0 (x) }"
        twice = [
            function(f"F{i}", f"t = local.F{i + 1} (a) b = local.F{i + 1} (t)") for i in range(50)
        ]
        self.refused(" ".join([main, *twice, function("F50", "b = Neg (a)")]), "expand to too many")
        ring = [function(f"F{i}", f"b = local.F{(i + 1) % 3} (a)") for i in range(3)]
        self.refused(" ".join([main, *ring]), "'local.F0' calls itself")
        line = [function(f"F{i}", f"b = local.F{i + 1} (a)") for i in range(5000)]
        self.refused(" ".join([main, *line]), "nested over 64 deep")

    def test_a_cycle(self):
        for nodes in ["y = Neg (y)", "t = Neg (y) y = Neg (t)"]:
            model = f"main () => (float[1] y) {{ {nodes} }}"
            self.assert_fails(self.running(model), "nothing before it computes its input 'y'")

    def test_sparse_tensors_count_together(self):
        model = onnx.load(identity_model())
        for name in "abc":
            parts = (
                numpy_helper.from_array(np.float32([1]), name),
                numpy_helper.from_array(np.int64([0])),
            )
            model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [1 << 25]))
        self.refused(model, "its sparse tensors come to 402653184 bytes, over the limit")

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
        start = {"SequenceConstruct" if state != "float" else "Identity"} (x)
        y{", z" if more else ""} = Loop (steps, go, start)
            <body = step (int64 i, bool on, {state} s) => (bool again, {state} r{more}) {{
                again = Less (i, steps) {body} }}> }}"""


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
