"""Cameo through ctypes, as any language's foreign-function interface would call it.

usage: from_python.py MODEL NUMBER...

Runs an ONNX model on one row of numbers, and prints its first output.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, c_char_p, c_float, c_int, c_int64, c_uint64, c_void_p

F32 = 1
MAX_RANK = 8


class Scope(ctypes.Structure):
    _fields_ = (("private", c_uint64 * 8),)


class Dim(ctypes.Structure):
    _fields_ = (("size", c_int64), ("expression", c_void_p))


class Shape(ctypes.Structure):
    _fields_ = (("rank", c_int), ("dims", Dim * MAX_RANK))


cameo = ctypes.CDLL("libcameo.so.0")


def declare(name: str, result: type, *arguments: type) -> None:
    function = getattr(cameo, name)
    function.restype, function.argtypes = result, arguments


# Every handle is a pointer. So are options, which may be None.
declare("cm_scope_begin", Scope)
declare("cm_scope_end", c_int, Scope)
declare("cm_last_error", c_char_p)
declare("cm_tensor_new", c_void_p, c_int, Shape, c_void_p)
declare("cm_session_open_with", c_void_p, c_char_p, c_void_p)
declare("cm_session_run_with", c_void_p, c_void_p, c_void_p, c_void_p)
declare("cm_at", c_void_p, c_void_p, c_int)
declare("cm_cast", c_void_p, c_void_p, c_int)
declare("cm_element_count", c_int64, c_void_p)
declare("cm_data", POINTER(c_float), c_void_p)


@contextmanager
def scope() -> Iterator[None]:
    """Releases the handles that were made in it, and raises the first failure."""
    token = cameo.cm_scope_begin()
    try:
        yield
    finally:
        if cameo.cm_scope_end(token):
            raise RuntimeError(cameo.cm_last_error().decode(errors="replace"))


def run(model: str, row: list[float]) -> list[float]:
    with scope():
        shape = Shape(2, (Dim(1), Dim(len(row))))
        x = cameo.cm_tensor_new(F32, shape, (c_float * len(row))(*row))
        session = cameo.cm_session_open_with(model.encode(), None)
        outputs = cameo.cm_session_run_with(session, (c_void_p * 2)(x, None), None)
        y = cameo.cm_cast(cameo.cm_at(outputs, 0), F32)
        elements = cameo.cm_data(y)
        return list(elements[: cameo.cm_element_count(y)]) if elements else []


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    try:
        print(*run(sys.argv[1], [float(word) for word in sys.argv[2:]]))
    except (RuntimeError, ValueError) as error:
        sys.exit(str(error))
