"""Plug-ins and the options of sessions, through the command: providers, diff, run and bench."""

import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import tap
from built import HAS_VULKAN, PROVIDERS
from command import CAMEO, FLOAT, INT64, CommandTest, save_array, save_model

from onnx import TensorProto, helper

EXAMPLE, OPERATORS, FAULTY = (os.environ[f"{n}_PLUGIN"] for n in ("PROVIDER", "OPERATOR", "FAULTY"))
NO_VULKAN = {"VK_ICD_FILENAMES": "/none.json", "VK_DRIVER_FILES": "/none.json"}
RANDOM = np.random.default_rng(0)
WEIGHTS = {
    "w": RANDOM.normal(size=(70, 4)).astype(np.float32),
    "b": RANDOM.normal(size=70).astype(np.float32),
}


def environment(**variables):
    return {"env": {**os.environ, **NO_VULKAN, **variables}}


def net_model():
    nodes = [
        helper.make_node("Gemm", ["x", "w", "b"], ["sum"], "dense", transB=1),
        helper.make_node("Relu", ["sum"], ["kept"]),
        helper.make_node("Tanh", ["kept"], ["bent"], "bend"),
        helper.make_node("Softmax", ["bent"], ["y"], "odds\x1b"),
    ]
    inputs = [("x", FLOAT, ["batch", 4]), ("b", FLOAT, [70])]
    return save_model("net.onnx", nodes, inputs, [("y", FLOAT, ["batch", 70])], WEIGHTS)


def judge(model, **inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options).run(None, inputs)[0]


def install(plugin, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(plugin, path)
    return str(Path(path).parent.resolve())


class Providers(CommandTest):
    def listed(self, *arguments, **variables):
        done = self.cameo("providers", "--json", *arguments, **environment(**variables))
        return {provider["name"]: provider for provider in json.loads(done.stdout)["providers"]}

    def test_a_missing_driver_means_the_cpu_and_gives_the_reason(self):
        reason = "driver" if HAS_VULKAN else "built without its vulkan option"
        printed = self.cameo("providers", "--plugin", FAULTY, **environment()).stdout
        self.assertRegex(printed, r"^cpu\n  cpu: .*CPU; \d+ MiB")
        self.assertRegex(printed, rf"\nvulkan\n  unusable: .*{reason}")
        self.assertIn("\nabsent\n  unusable: the driver is too old\n", printed)
        self.assertTrue(printed.endswith("default: cpu\n"))

    def test_json_has_devices_and_capabilities(self):
        report = json.loads(self.cameo("providers", "--json", "--plugin", EXAMPLE).stdout)
        listed = {provider["name"]: provider for provider in report["providers"]}
        self.assertEqual(listed["vulkan"]["usable"], HAS_VULKAN)
        if HAS_VULKAN:
            self.assertTrue(listed["vulkan"]["own_memory"])
            self.assertEqual(listed["vulkan"]["devices"][0]["name"], "vulkan:0")
        self.assertLessEqual({"Conv", "com.microsoft.Gelu"}, set(listed["cpu"]["operators"]))
        example = listed["example"]
        self.assertEqual((example["operators"], example["types"]), (["Gemm", "Relu"], ["F32"]))
        self.assertEqual((example["options"], example["library"]), (["tile"], EXAMPLE))

    def test_plugins_are_found_on_the_path_and_one_that_is_broken_is_listed(self):
        folder = install(EXAMPLE, "found é/cameo-example.so")
        install(FAULTY, "found é/cameo-faulty.so")
        install(FAULTY, "found é/other.so")
        Path(folder, "cameo-text.so").write_text("not a library")
        before = sorted(Path().rglob("*"))
        listed = self.listed(CAMEO_PLUGIN_PATH=f"/none:{folder}:{folder}/", FAULTY_REFUSES="1")
        broken = [f"{folder}/cameo-faulty.so", f"{folder}/cameo-text.so"]
        self.assertCountEqual(listed, ["cpu", "vulkan", "example", *broken])
        self.assertIn("no licence", listed[broken[0]]["problem"])
        self.assertFalse(listed[broken[1]]["usable"])
        self.assertEqual(sorted(Path().rglob("*")), before)

    def test_plugins_are_never_found_in_the_current_folder(self):
        install(EXAMPLE, "cameo-example.so")
        install(EXAMPLE, "below/cameo-example.so")
        for path in ("", ":", ".", "below", "/none::./below"):
            self.assertNotIn("example", self.listed(CAMEO_PLUGIN_PATH=path))
        self.assertIn("example", self.listed("--plugin", "cameo-example.so"))
        os.remove("cameo-example.so")

    def test_plugins_are_found_beside_the_library_however_it_was_reached(self):
        install(EXAMPLE, "lib/cameo-example.so")
        shutil.copy(os.environ["LIBRARY"], "lib/libcameo.so.0")
        install(CAMEO, "bin/cameo")
        variables = environment(LD_LIBRARY_PATH="../lib", PATH=".")
        done = subprocess.run(["cameo", "providers"], cwd="bin", capture_output=True, **variables)
        self.assertIn(f"library: {Path('lib').resolve()}/cameo-example.so", done.stdout.decode())

    def test_a_plugin_that_does_not_load_is_named(self):
        self.assert_fails(["providers", "--plugin", "none.so"], "plug-in 'none.so'")
        self.assert_fails(["providers", "--plugin", os.environ["LIBRARY"]], "cameo_plugin_start")

    def test_it_says_who_takes_each_node(self):
        arguments = ["providers", net_model(), "--plugin", EXAMPLE, "--provider", "example"]
        nodes = json.loads(self.cameo(*arguments, "--json").stdout)["nodes"]
        self.assertEqual(
            [tuple(node.values()) for node in nodes],
            [
                ("dense", "Gemm", "example:0"),
                ("kept", "Relu", "example:0"),
                ("bend", "Tanh", "cpu"),
                ("odds\x1b", "Softmax", "cpu"),
            ],
        )
        self.assertRegex(self.cameo(*arguments, "--no-fallback").stdout, r"nobody +Tanh +bend")


class Running(CommandTest):
    def output_of(self, *arguments, **options):
        self.cameo("run", *arguments, "--output-dir", "out", **options)
        return np.load("out/output_0.npy")

    def test_the_example_provider_matches_onnx_runtime(self):
        x = RANDOM.normal(size=(3, 4)).astype(np.float32)
        arguments = [net_model(), "--input", save_array("x.npy", x), "--plugin", EXAMPLE]
        y = self.output_of(*arguments, **environment(CAMEO_PROVIDER="example:tile=32"))
        np.testing.assert_allclose(y, judge("net.onnx", x=x), rtol=1e-5)
        done = self.cameo("run", *arguments, "--provider", "example", "--log", "info")
        self.assertIn("2 on example:0", done.stderr)
        self.assertRegex(done.stderr, "warning: 2 nodes fall back to the CPU")
        self.assert_fails(["run", *arguments, "--provider", "example:tile=0"], "a tile", status=2)
        self.assert_fails(["run", *arguments, "--provider", "cuda"], "vulkan, example", status=2)

    def test_the_example_operators(self):
        nodes = [
            helper.make_node("SoftCap", ["x"], ["capped"], domain="com.example", cap=2.0),
            helper.make_node("Peaks", ["capped"], ["y"], domain="com.example", margin=0.5),
        ]
        ports = [("x", FLOAT, ["n", 50])], [("y", INT64, ["n"])]
        save_model("peaks.onnx", nodes, *ports, opsets={"": 17, "com.example": 1})
        x = RANDOM.normal(size=(6, 50)) * 2
        arguments = ["peaks.onnx", "--input", save_array("x.npy", x), "--provider", "cpu"]
        self.assert_fails(["run", *arguments], "com.example.SoftCap", "com.example.Peaks")
        capped = 2 * np.tanh(x / 2)
        peaks = capped[:, 1:-1] > np.maximum(capped[:, :-2], capped[:, 2:]) + 0.5
        y = self.output_of(*arguments, "--plugin", OPERATORS)
        np.testing.assert_array_equal(y, peaks.sum(1))

    def test_an_initializer_that_is_an_input_can_be_overridden(self):
        x, b = (RANDOM.normal(size=size).astype(np.float32) for size in ((2, 4), 70))
        arguments = [net_model(), "--provider", "cpu", "--input", save_array("x.npy", x)]
        y = self.output_of(*arguments, "--input", f"b={save_array('b.npy', b)}")
        np.testing.assert_allclose(y, judge("net.onnx", x=x, b=b), rtol=1e-5)
        self.assert_fails(["run", *arguments, "--input", "b=x.npy"], "input 'b' must be F32 [70]")
        self.assert_fails(["run", *arguments, "--input", "w=x.npy"], "names no input")

    def test_an_overridden_initializer_may_be_a_shape_that_a_subgraph_reads(self):
        def branch(name, source):
            node = helper.make_node("Reshape", [source, "shape"], [name])
            output = helper.make_tensor_value_info(name, FLOAT, None)
            return helper.make_graph([node], name, [], [output])

        branches = {"then_branch": branch("a", "x"), "else_branch": branch("b", "less")}
        nodes = [
            helper.make_node("Neg", ["x"], ["less"]),
            helper.make_node("If", ["c"], ["y"], **branches),
        ]
        inputs = [("x", FLOAT, [6]), ("shape", INT64, [2]), ("c", TensorProto.BOOL, [])]
        weights = {"shape": np.array([2, 3]), "c": np.array(True)}
        save_model("if.onnx", nodes, inputs, [("y", FLOAT, None)], weights)
        x = np.arange(6, dtype=np.float32)
        arguments = ["if.onnx", "--provider", "cpu", "--input", save_array("x.npy", x)]
        np.testing.assert_array_equal(self.output_of(*arguments), x.reshape(2, 3))
        arguments += ["--input", f"shape={save_array('s.npy', [6, 1], np.int64)}"]
        arguments += ["--input", f"c={save_array('c.npy', False, bool)}"]
        np.testing.assert_array_equal(self.output_of(*arguments), -x.reshape(6, 1))

    def test_a_time_limit_ends_a_loop_that_runs_in_stages(self):
        ports = [("i", INT64, []), ("go", TensorProto.BOOL, []), ("word", TensorProto.STRING, [])]
        values = [helper.make_tensor_value_info(*port) for port in ports]
        body = helper.make_graph([], "body", values, values[1:])
        nodes = [helper.make_node("Loop", ["steps", "", "first"], ["last"], body=body)]
        outputs = [("last", TensorProto.STRING, [])]
        weights = {"steps": np.array(2**60), "first": np.array("a", object)}
        save_model("loop.onnx", nodes, [], outputs, weights)
        Path("limit.json").write_text('{"preset": "cpu", "settings": {"time_limit_ms": 20}}')
        self.assert_fails(["run", "loop.onnx", "--options", "limit.json"], "time_limit_ms")

    def test_options_come_from_a_file(self):
        x = np.ones((1, 4), np.float32)
        options = {"preset": "cpu", "optimized_path": "saved.onnx", "log_level": "verbose"}
        Path("options.json").write_text(json.dumps({**options, "log_id": "net"}))
        arguments = ["run", net_model(), "--input", save_array("x.npy", x), "--options"]
        self.assertIn("verbose: net: ran in", self.cameo(*arguments, "options.json").stderr)
        np.testing.assert_allclose(judge("saved.onnx", x=x), judge("net.onnx", x=x), rtol=1e-5)
        Path("wrong.json").write_text('{"threads": "two"}')
        self.assert_fails([*arguments, "wrong.json"], "wrong.json", "'threads' must be")

    def test_bench_profiles_each_node(self):
        arguments = ["bench", net_model(), "--provider", "cpu", "--optimization", "none"]
        arguments += ["--runs", "4", "--profile", "trace.json"]
        self.assertRegex(self.cameo(*arguments).stdout, r" 4  Softmax +cpu +F32 \[1, 70\] +odds")
        report = json.loads(self.cameo(*arguments, "--json").stdout)
        self.assertEqual(report["weight_bytes"], sum(w.nbytes for w in WEIGHTS.values()))
        self.assertIn(("bend", 4), [(entry["node"], entry["calls"]) for entry in report["profile"]])
        events = json.loads(Path("trace.json").read_text())["traceEvents"]
        self.assertEqual([event["name"] for event in events].count("dense"), 4)
        for earlier, later in itertools.pairwise(events):
            self.assertLessEqual(earlier["ts"] + earlier["dur"], later["ts"] + 1e-3)


class Diff(CommandTest):
    def test_it_names_the_first_node_that_differs(self):
        arguments = ["diff", net_model(), "--plugin", FAULTY, "--provider", "faulty"]
        printed = self.cameo(*arguments, "--against", "cpu", status=1).stdout
        self.assertIn("first at node 2, 'bend' (Tanh)\nvalue 'bent': ", printed)
        self.assertIn("is 0.76159", printed)
        self.assertIn("agree on all 4", self.cameo(*arguments, "--atol", "0.3").stdout)

    def test_it_finds_a_fault_that_asking_for_every_value_hides(self):
        arguments = ["diff", net_model(), "--plugin", FAULTY, "--provider", "careless"]
        printed = self.cameo(*arguments, "--against", "extended", status=1).stdout
        self.assertIn("first at node 3, 'odds\\x1b' (Softmax)", printed)

    def test_providers_and_levels_agree(self):
        for a, b in ((PROVIDERS[-1], "cpu"), ("cpu", "none"), ("basic", "all")):
            printed = self.cameo("diff", net_model(), "--provider", a, "--against", b).stdout
            self.assertRegex(printed, rf"{a}.* and .*{b}.* agree on all 4 values")
        self.assert_fails(["diff", "net.onnx", "--against", "tpu"], "cpu, vulkan", status=2)


if __name__ == "__main__":
    tap.main()
