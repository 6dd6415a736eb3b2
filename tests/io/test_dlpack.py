"""numpy hands arrays to the shared library by DLPack, and takes tensors back."""

import ctypes
import os
import sys
import unittest
from ctypes import c_char_p, c_int, c_void_p, py_object

import numpy as np
import tap

FRESH, USED = b"dltensor_versioned", b"used_dltensor_versioned"


class Scope(ctypes.Structure):
    _fields_ = (("private", ctypes.c_uint64 * 8),)


class Axes(ctypes.Structure):
    _fields_ = (("count", c_int), ("items", c_int * 8))


def declare(library, name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, library))


cameo, python = ctypes.CDLL(os.environ["LIBRARY"]), ctypes.pythonapi
scope_begin = declare(cameo, "cm_scope_begin", Scope)
scope_end = declare(cameo, "cm_scope_end", c_int, Scope)
last_error = declare(cameo, "cm_last_error", c_char_p)
dtype_of = declare(cameo, "cm_dtype_of", c_int, c_void_p)
dtype_name = declare(cameo, "cm_dtype_name", c_char_p, c_int)
from_dlpack = declare(cameo, "cm_from_dlpack", c_void_p, c_void_p)
to_dlpack = declare(cameo, "cm_to_dlpack", c_void_p, c_void_p)
add = declare(cameo, "cm_add", c_void_p, c_void_p, c_void_p)
flip = declare(cameo, "cm_flip", c_void_p, c_void_p, Axes)
new_capsule = declare(python, "PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
open_capsule = declare(python, "PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
rename_capsule = declare(python, "PyCapsule_SetName", c_int, py_object, c_char_p)


def to_cameo(array):
    capsule = array.__dlpack__(max_version=(1, 0))
    managed = open_capsule(capsule, FRESH)
    rename_capsule(capsule, USED)
    return from_dlpack(managed)


class Offer:
    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **_):
        managed = to_dlpack(self.tensor)
        assert managed, last_error()
        return new_capsule(managed, FRESH, None)


def to_numpy(tensor):
    return np.from_dlpack(Offer(tensor))


class DLPack(unittest.TestCase):
    def test_each_type_goes_there_and_back_without_a_copy(self):
        integers = {
            f"{kind}{size}": f"{kind.upper()}{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)
        }
        for code, name in ({"f2": "F16", "f4": "F32", "f8": "F64", "?": "BOOL"} | integers).items():
            with self.subTest(name):
                array = np.arange(6).reshape(2, 3).astype(code)
                tensor = to_cameo(array)
                self.assertEqual(dtype_name(dtype_of(tensor)).decode(), name)
                back = to_numpy(tensor)
                np.testing.assert_array_equal(back, array, strict=True)
                self.assertTrue(np.shares_memory(back, array))
                self.assertFalse(back.flags.writeable)

    def test_views_are_computed_with_as_numpy_sees_them(self):
        cube = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
        spread = np.broadcast_to(cube[0, 0], (2, 5))
        for view in [
            cube.T,
            cube[1:, ::2, 3],
            cube[::-1, :, ::-2],
            cube[1, 2, 3, ...],
            cube[:0],
            spread,
        ]:
            with self.subTest(view.shape):
                tensor = to_cameo(view)
                np.testing.assert_array_equal(to_numpy(tensor), view, strict=True)
                np.testing.assert_array_equal(
                    to_numpy(add(tensor, tensor)), view + view, strict=True
                )

    def test_a_reversed_axis_goes_out_as_a_copy(self):
        back = to_numpy(flip(to_cameo(np.arange(4)), Axes(1)))
        self.assertEqual((back.tolist(), back.strides), ([3, 2, 1, 0], (8,)))

    def test_memory_is_held_until_both_sides_let_go(self):
        array = np.arange(5.0)
        before = sys.getrefcount(array)
        scope = scope_begin()
        back = to_numpy(to_cameo(array))
        self.assertEqual(scope_end(scope), 0)
        self.assertEqual(sys.getrefcount(array), before + 1)
        del back
        self.assertEqual(sys.getrefcount(array), before)

    def test_what_cannot_be_held_is_refused_and_given_back(self):
        refusals = [
            (np.zeros(2, np.complex64), b"type code 5 with 64 bits"),
            (np.zeros((1,) * 9), b"0 to 8 axes, not 9"),
            (np.zeros(9, np.uint8)[1:].view(np.float32), b"not aligned"),
        ]
        for array, message in refusals:
            before = sys.getrefcount(array)
            scope = scope_begin()
            to_cameo(array)
            self.assertNotEqual(scope_end(scope), 0)
            self.assertIn(message, last_error())
            self.assertEqual(sys.getrefcount(array), before)


if __name__ == "__main__":
    tap.main()
