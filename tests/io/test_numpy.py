"""NumPy judges the .npy reader and writer, and the IDX reader."""

import gzip
import io
import os
import pickle
import struct
import subprocess
import unittest
from itertools import product
from pathlib import Path

import numpy as np
import tap

DTYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]


def sample(dtype, shape):
    """Random bits, so that floats include NaNs and subnormals."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    bits = np.random.default_rng(1).integers(0, 2 if "?" in dtype else 256, size, np.uint8)
    return bits.view(dtype).reshape(shape)


def saved(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def with_header(header, elements=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + elements


def convert(kind, contents):
    Path("in file é").write_bytes(contents)
    command = [os.environ["CONVERT_ARRAY"], kind, "in file é", "out.npy"]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


class Arrays(unittest.TestCase):
    def assert_reads(self, contents, expected, kind="npy"):
        done = convert(kind, contents)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        actual = np.load("out.npy")
        native = expected.astype(expected.dtype.newbyteorder("="))
        self.assertEqual((actual.dtype, actual.shape), (native.dtype, native.shape))
        self.assertEqual(actual.tobytes(), native.tobytes())

    def assert_refuses(self, contents, cause):
        done = convert("npy", contents)
        self.assertEqual(done.returncode, 1)
        self.assertIn("'in file é'", done.stderr)
        self.assertIn(cause, done.stderr)

    def test_every_type_in_both_byte_orders_and_axis_orders(self):
        for dtype, order, layout in product(DTYPES, "<>", "CF"):
            with self.subTest(dtype=order + dtype, layout=layout):
                array = sample(order + dtype, (2, 3, 5)).copy(layout)
                self.assert_reads(saved(array), array)

    def test_every_version(self):
        array = sample("f4", (4, 3))
        for major in (1, 2, 3):
            self.assert_reads(saved(array, (major, 0)), array)

    def test_shapes(self):
        for shape, layout in product([(), (1,), (0,), (3, 0, 2), (2,) * 8, (100_000, 3)], "CF"):
            with self.subTest(shape=shape, layout=layout):
                array = sample("i2", shape).copy(layout)
                self.assert_reads(saved(array), array)

    def test_elements_are_written_at_a_multiple_of_64(self):
        for rank in range(9):
            array = sample("u1", (1,) * rank)
            self.assert_reads(saved(array), array)
            self.assertEqual(Path("out.npy").stat().st_size % 64, 1)

    def test_headers_as_other_writers_spell_them(self):
        array = np.arange(6, dtype="<i4").reshape(2, 3)
        for header in [
            '{"shape":(2,3),"descr":"<i4","fortran_order":False}',
            "{'descr': '<i4', 'fortran_order': False, 'shape': (2L, 3L), }\n",
            "{ 'descr' : '=i4' ,\n\t'fortran_order' : False , 'shape' : ( 2 , 3 , ) }",
        ]:
            with self.subTest(header):
                self.assert_reads(with_header(header, array.tobytes()), array)

    def test_arrays_that_a_tensor_cannot_hold(self):
        for array, cause in [
            (np.zeros(2, complex), "complex numbers"),
            (np.array(["a"]), "strings"),
            (np.array([None]), "pickled Python objects"),
            (np.zeros(2, "M8[s]"), "dates"),
            (np.zeros(2, [("a", "f4")]), "records"),
            (np.zeros((1,) * 9), "more than 8 axes"),
        ]:
            with self.subTest(cause):
                self.assert_refuses(saved(array), cause)

    def test_other_files_are_named(self):
        archive = io.BytesIO()
        np.savez(archive, a=np.ones(3))
        for contents, cause in [
            (archive.getvalue(), ".npz"),
            (pickle.dumps(np.ones(3)), "a Python pickle"),
            (gzip.compress(saved(np.ones(3))), "gzip"),
            (b"1.0, 2.0\n3.0, 4.0\n", "it is text"),
            (saved(np.ones(3)) * 2, "too long"),
        ]:
            with self.subTest(cause):
                self.assert_refuses(contents, cause)

    def test_idx_of_every_type_plain_and_gzipped(self):
        codes = {"u1": 8, "i1": 9, ">i2": 11, ">i4": 12, ">f4": 13, ">f8": 14}
        for (dtype, code), pack in product(codes.items(), [bytes, gzip.compress]):
            with self.subTest(dtype=dtype, pack=pack):
                array = sample(dtype, (300, 2, 70))
                header = struct.pack(">HBB3I", 0, code, 3, *array.shape)
                self.assert_reads(pack(header + array.tobytes()), array, "idx")


if __name__ == "__main__":
    tap.main()
