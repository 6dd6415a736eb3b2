"""What a loaded file trains, and its batch norms and dropouts as layers, beside numpy."""

import ctypes
import os
import unittest

import numpy as np
import onnx.parser
import tap

import onnx
from onnx import numpy_helper

random = np.random.default_rng(1)
library = ctypes.CDLL(os.environ["LIBRARY"])


class Named(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("tensor", ctypes.c_void_p))


class Options(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        *((name, ctypes.c_bool) for name in ("train_batch_norm", "train_dropout", "untie")),
    )


class Handle(ctypes.c_void_p):
    """Unlike its base, it is not turned into an integer when it is returned."""


def call(name, *arguments, gives=Handle):
    function = getattr(library, f"cm_{name}")
    function.restype = gives
    result = function(*arguments)
    if gives is Handle and library.cm_status_of(result):
        raise ValueError(call("error_of", result, gives=ctypes.c_char_p).decode())
    return result


def array_of(tensor):
    call("write_npy", b"value.npy", tensor, gives=int)
    return np.load("value.npy")


class Module:
    def __init__(self, **options):
        given = Options(Options.untie.offset + 1, **options)
        self.handle = call("import_with", b"model.onnx", ctypes.byref(given))

    def listed(self, what):
        found, entries = {}, call(what, self.handle, gives=ctypes.POINTER(Named))
        while (entry := entries[len(found)]).name:
            found[entry.name.decode()] = Handle(entry.tensor)
        return found

    def trained(self):
        parameters = self.listed("parameters").items()
        return {name for name, x in parameters if call("requires_grad", x, gives=ctypes.c_bool)}

    def __getitem__(self, name):
        return array_of(self.listed("variables")[name])

    def __call__(self, x, training):
        np.save("x.npy", x)
        call("set_training", self.handle, ctypes.c_bool(training), gives=int)
        inputs = (Handle * 2)(call("read_npy", b"x.npy"))
        return array_of(call("forward_list", self.handle, inputs))


def floats(*shape):
    return random.standard_normal(shape).astype(np.float32)


def save(nodes, opset=17, **weights):
    text = f'<ir_version: 8, opset_import: ["": {opset}]> main (float[n, 4] x) => (y) {{{nodes}}}'
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()
    )
    onnx.save(model, "model.onnx")


NEW_NORM = {"weight": np.ones(4, np.float32), "bias": np.zeros(4, np.float32)}
MERGED = "mean = Identity(bias) variance = Identity(weight)"


class Modes(unittest.TestCase):
    def test_constants_are_frozen_and_weights_that_look_like_them_are_not(self):
        nodes = """
            normal = BatchNormalization(x, weight, bias, mean, variance)
            kept = Mul(normal, keep)
            hidden = Add(kept, hide)
            halved = Mul(hidden, half)
            third = Div(halved, three)
            extra = DequantizeLinear(steps, scales, zeros)
            both = Add(third, extra)
            same = MatMul(both, eye)
            score = MatMul(same, column)
            y = Add(score, offset)"""
        weights = NEW_NORM | {"mean": floats(4), "variance": floats(4) ** 2}
        weights |= {"keep": np.float32([[1, 0, 1, 1]]), "hide": np.float32([0, -np.inf, 0, 0])}
        weights |= {"half": np.float32(0.5), "three": np.float32([3]), "scales": floats(4)}
        weights |= {"steps": np.uint8([[1, 2, 3, 4]]), "zeros": np.uint8([1, 1, 1, 1])}
        save(nodes, eye=np.eye(4, dtype="f"), column=floats(4, 1), offset=floats(1), **weights)
        module = Module()
        self.assertEqual(module.trained(), {"weight", "bias", "eye", "column", "offset"})
        self.assertEqual(set(module.listed("parameters")) - module.trained(), {"three"})

    def test_merged_parameters_are_untied_when_asked(self):
        nodes = "b = Identity(a) c = Identity(b) h = Add(x, a) g = Mul(h, b) y = Sub(g, c)"
        save(nodes, a=(a := floats(4)))
        self.assertEqual(Module().trained(), {"a"})
        module, x = Module(untie=True), floats(2, 4)
        self.assertEqual(module.trained(), {"a", "b", "c"})
        b = module.listed("parameters")["b"]
        call("assign", b, call("neg", b), gives=int)
        np.testing.assert_allclose(module(x, training=False), (x + a) * -a - a, 1e-6)

    def test_adapters_find_layers_by_the_names_of_either_exporter(self):
        nodes = "h = MatMul(x, val_1) t = Transpose(val_2) g = MatMul(h, t) y = MatMul(g, val_3)"
        save(nodes, val_1=floats(4, 5), val_2=floats(6, 5), val_3=floats(6, 2))
        model = onnx.load("model.onnx")
        model.graph.node[0].name = "/block.0/query/MatMul"
        scopes = ": Net/block.1: Block/block.1.query: torch.nn.Linear/linear: aten.linear.default"
        model.graph.node[2].metadata_props.add(key="trace", value="long " * 100)
        model.graph.node[2].metadata_props.add(key="namespace", value=scopes)
        onnx.save(model, "model.onnx")
        module, patterns = Module(), (ctypes.c_char_p * 3)(b"*/query/*", b"*.query")
        self.assertEqual(call("add_lora_with", module.handle, patterns, 3, None, gives=int), 0)
        shapes = {name: module[name].shape for name in module.trained()}
        first = {"val_1.lora_A": (3, 4), "val_1.lora_B": (5, 3)}
        self.assertEqual(shapes, first | {"val_2.lora_A": (3, 5), "val_2.lora_B": (6, 3)})
        blocks = (ctypes.c_char_p * 3)(b"/block.*", b"block.*")
        self.assertEqual(call("recompute", module.handle, blocks, gives=int), 0)

    def test_a_batch_norm_follows_the_mode(self):
        settings = "BatchNormalization<momentum = 0.75, epsilon = 0.01"
        for outputs, form in (("y", ">"), ("y, m, v", ", training_mode = 1>")):
            save(
                f"{MERGED} {outputs} = {settings}{form}(x, weight, bias, mean, variance)",
                **NEW_NORM,
            )
            module, x = Module(train_batch_norm=True), floats(6, 4)
            self.assertEqual(module.trained(), {"weight", "bias"})
            by_batch = (x - x.mean(0)) / np.sqrt(x.var(0) + 0.01)
            np.testing.assert_allclose(module(x, training=True), by_batch, 1e-5, 1e-6)
            mean, variance = x.mean(0) / 4, 0.75 + x.var(0, ddof=1) / 4
            expected = (x - mean) / np.sqrt(variance + 0.01)
            for _ in range(2):
                np.testing.assert_allclose(module(x, training=False), expected, 1e-5, 1e-6)
            np.testing.assert_array_equal(module["bias"], 0)

    def test_a_batch_norm_keeps_its_statistics_unless_asked(self):
        save(f"{MERGED} y = BatchNormalization(x, weight, bias, mean, variance)", **NEW_NORM)
        x = floats(6, 4)
        np.testing.assert_allclose(Module(untie=True)(x, training=True), x, 1e-4)

    def test_statistics_that_cannot_be_updated_are_refused(self):
        save("y = BatchNormalization(x, weight, bias, bias, weight)", **NEW_NORM)
        with self.assertRaisesRegex(ValueError, "'bias': it is used as something else too"):
            Module(train_batch_norm=True)
        save("m = Neg(bias) y = BatchNormalization(x, weight, bias, m, weight)", **NEW_NORM)
        with self.assertRaisesRegex(ValueError, "'m': it is not an initializer"):
            Module(train_batch_norm=True)

    def test_a_dropout_follows_the_mode(self):
        ones, ratio = np.ones((500, 4), np.float32), np.float32(0.75)
        for nodes, opset, weights in [
            ("y = Dropout<ratio = 0.75>(x)", 10, {}),
            ("y = Dropout<seed = 3>(x, ratio)", 13, {"ratio": ratio}),
            ("y = Dropout(x, ratio, on)", 13, {"ratio": ratio, "on": True}),
        ]:
            save(nodes, opset, **weights)
            module = Module(train_dropout=True)
            first, second = module(ones, training=True), module(ones, training=True)
            self.assertEqual(set(first.ravel()), {0, 4})
            self.assertAlmostEqual(first.mean(), 1, delta=0.15)
            self.assertFalse(np.array_equal(first, second))
            np.testing.assert_array_equal(module(ones, training=False), ones)
            self.assertEqual(
                np.array_equal(Module()(ones, training=True), ones), "on" not in weights
            )


if __name__ == "__main__":
    tap.main()
