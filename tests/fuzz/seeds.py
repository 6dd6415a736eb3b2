"""Small whole files for each fuzz target to start from. Each function gives their bytes."""

import functools
import gzip
import io
import json
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

import onnx
from onnx import numpy_helper

TESTS = Path(__file__).resolve().parent.parent
sys.path += [str(TESTS / folder) for folder in ("support", "onnx", "text")]

LONGEST = 8192
BACKEND = Path(onnx.__file__).parent / "backend/test/data"
NUMBERS = np.arange(6).reshape(2, 3)

WITH_FUNCTIONS = """
<ir_version: 10, opset_import: ["": 18, "local": 1]>
main (float[n, 2] x, bool c) => (float[n, 2] y) <int64 steps = {3}> {
    t = local.Twice <alpha = 0.5> (x, c)
    y = Loop (steps, , t) <body = step (int64 i, bool go, float[] s) => (bool on, float[] r) {
        on = Identity (go)
        r = local.Twice (s, c)
    }>
}
<domain: "local", opset_import: ["": 18]>
Twice <alpha: float = 0.1> (a, c) => (b) {
    b = If (c) <
        then_branch = yes () => (float[n, 2] p) { p = LeakyRelu <alpha: float = @alpha> (a) },
        else_branch = no () => (float[n, 2] q) { q = Add (a, a) }>
}
"""


def with_settings_inside(model, inputs):
    """Short inputs become initializers, since shapes and axes that are made up seldom fit."""
    for port, tensor in list(zip(model.graph.input, inputs, strict=False)):
        if port.type.HasField("tensor_type") and np.prod(tensor.dims) <= 8:
            tensor.name = port.name
            model.graph.initializer.append(tensor)
            model.graph.input.remove(port)
    return model


def backend_models():
    for folder in sorted(BACKEND.glob("[ns]*/test_*")):
        if folder.name.endswith("_expanded") or (folder / "model.onnx").stat().st_size > LONGEST:
            continue
        model = onnx.load(folder / "model.onnx")
        paths = sorted(folder.glob("test_data_set_0/input_*.pb"))
        are_tensors = all(port.type.HasField("tensor_type") for port in model.graph.input)
        yield with_settings_inside(model, map(onnx.load_tensor, paths if are_tensors else []))


def drawn_models():
    from test_operators import drawn

    return [trial.model() for _, _, trial in drawn("0:4")]


def models_of_other_domains():
    """Those that the tests of one node would check."""
    import one_node

    models = []

    def keep(_, name, *inputs, expected=None, **options):
        models.append(one_node.build(name, inputs, len(models) % 2, **options)[0])

    suite = unittest.defaultTestLoader.loadTestsFromNames(["test_microsoft", "test_ml"])
    # The tests that check in other ways stop where they would first write a file.
    with (
        mock.patch.multiple(one_node.Case, check=keep, refused=mock.Mock()),
        mock.patch("tempfile.mkdtemp", side_effect=unittest.SkipTest),
    ):
        suite.run(unittest.TestResult())
    return models


def unusual_models():
    yield onnx.parser.parse_model(WITH_FUNCTIONS)
    header = '<ir_version: 10, opset_import: ["": 18]> '
    sparse, external = (
        onnx.parser.parse_model(header + "main () => (float[2, 3] y) { y = Neg (w) }") for _ in "ab"
    )
    values = numpy_helper.from_array(np.float32([1, 2]), "w")
    places = numpy_helper.from_array(np.int64([1, 4]))
    sparse.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [2, 3]))
    # Its data is the model's own file, by the name that the fuzzer gives that.
    tensor = numpy_helper.from_array(np.float32(NUMBERS), "w")
    onnx.external_data_helper.set_external_data(tensor, "input", offset=4, length=24)
    tensor.ClearField("raw_data")
    external.graph.initializer.append(tensor)
    yield from (sparse, external)


@functools.cache
def models():
    sources = unusual_models, backend_models, drawn_models, models_of_other_domains
    return [model.SerializeToString() for source in sources for model in source()]


def pb():
    for code in range(1, 27):
        if code not in (8, 14, 15):
            yield onnx.helper.make_tensor("x", code, [2, 3], [1] * 6).SerializeToString()
    floats, words = np.float32(NUMBERS), np.array(["a", "é"], object)
    for array in (floats, words, NUMBERS > 2):
        yield numpy_helper.from_array(array).SerializeToString()
    yield numpy_helper.from_list([floats, floats]).SerializeToString()
    yield numpy_helper.from_optional([floats]).SerializeToString()
    yield numpy_helper.from_dict({1: floats[0, 0], 2: floats[0, 1]}).SerializeToString()


def npy():
    for version, code in [(1, "<f4"), (2, ">i8"), (3, "|b1"), (1, ">f2")]:
        for array in (NUMBERS, NUMBERS.T, NUMBERS[0, 0]):
            file = io.BytesIO()
            np.lib.format.write_array(file, np.asarray(array).astype(code), (version, 0))
            yield file.getvalue()


def idx():
    for number, code in [(8, "u1"), (11, ">i2"), (13, ">f4"), (14, ">f8")]:
        plain = struct.pack(">HBBII", 0, number, 2, 2, 3) + NUMBERS.astype(code).tobytes()
        yield plain
        yield gzip.compress(plain, 0, mtime=0)
        yield gzip.compress(plain[:7], mtime=0) + gzip.compress(plain[7:], mtime=0)


def safetensors():
    for name, size in [("F32", 4), ("BF16", 2), ("BOOL", 1), ("I64", 8)]:
        header = {
            "__metadata__": {"format": "pt"},
            "a": {"dtype": name, "shape": [2, 1], "data_offsets": [0, 2 * size]},
            "b": {"dtype": "U8", "shape": [], "data_offsets": [2 * size, 2 * size + 1]},
        }
        text = json.dumps(header).encode()
        yield struct.pack("<Q", len(text)) + text + bytes(2 * size + 1)


def checkpoint(replay):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([replay, "--checkpoint", Path(folder, "seed")], check=True)
        yield Path(folder, "seed").read_bytes()


def csv():
    yield b"1,2\n3,4.5e-1\n"
    yield b'x,"y, z",label\r\n1.5,"2",0\r\n-3,4%,1\r\n'
    yield "\ufeffsep=;\na;b\n1,5;2\n3;4,25\n".encode()
    yield "a\tb\n1\t2\n".encode("utf-16")


def image():
    pixels = Image.fromarray(np.arange(9 * 8 * 3, dtype=np.uint8).reshape(9, 8, 3))
    turned = Image.Exif()
    turned[0x112] = 6
    forms = [("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGBA")]
    forms += [("JPEG", mode, {}) for mode in ("L", "RGB", "CMYK")]
    forms += [("PNG", "RGB", {"exif": turned}), ("JPEG", "RGB", {"exif": turned, "progressive": 1})]
    for kind, mode, options in forms:
        file = io.BytesIO()
        pixels.convert(mode).save(file, kind, **options)
        yield file.getvalue()


def tokenizer():
    import test_components as made

    tokens = [*made.made.SPECIAL, "a", "aa", "##a", "▁", "▁a", "Ġ", "Ġa", "<0x0A>"]
    vocab = {token: i for i, token in enumerate(tokens)}
    pairs = {"vocab": vocab, "merges": [["a", "a"], "▁ a", "Ġ a"], "unk_token": "<unk>"}
    for parts, model in [
        (made.BERT, made.part("WordPiece", vocab=vocab, unk_token="<unk>")),
        (made.GPT_2 | {"pre_tokenizer": made.split(Regex=made.LLAMA_3)}, made.part("BPE", **pairs)),
        (made.GPT_2, made.part("BPE", **pairs)),
        (made.LLAMA, made.part("BPE", byte_fallback=True, **pairs)),
        (made.T5, made.part("Unigram", unk_id=0, vocab=[[t, -len(t) / 2] for t in tokens])),
        ({"normalizer": made.part("NFKC")}, made.part("WordLevel", vocab=vocab, unk_token="<unk>")),
    ]:
        added = [made.added("<s>", special=True, rstrip=True), made.added("ab", single_word=True)]
        whole = parts | {"added_tokens": added, "model": model}
        yield json.dumps(whole, ensure_ascii=False).encode()


def options():
    yield b'{"preset": "cpu", "provider": "vulkan,cpu", "threads": 2, "no_arena": true}'
    yield b'\xef\xbb\xbf{"log_level": "info", "settings": {"time_limit_ms": 0.5, "loop_limit": 9}}'


def of(target, replay):
    special = {"onnx": models, "run": models, "checkpoint": lambda: checkpoint(replay)}
    return list(special.get(target, globals().get(target))())
