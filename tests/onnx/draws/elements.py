"""Elementwise operators, reductions and products."""

import numpy as np
from operator_trials import Trial, setting

import onnx

from .dice import COMMON, FLOATS, INTEGERS, draws


@draws
def inverse_hyperbolics(d):
    x = d.values(d.pick(*FLOATS), *d.shape(2))
    scale = d.pick(1, 1e-4, 1e4)
    return Trial(d.pick("Asinh", "Acosh", "Atanh"), d.pick(9, 22), [x * scale], smooth=scale <= 1)


@draws
def bitwise(d):
    name, dtype = d.pick("And", "Or", "Xor", "Not"), d.pick(*INTEGERS)
    shape = d.shape(3)
    inputs = [d.bits(dtype, *shape), d.bits(dtype, *shape[d.number(0, 3) :])]
    return Trial("Bitwise" + name, 18, inputs[: 1 + (name != "Not")])


@draws
def bit_shift(d):
    dtype = np.dtype(d.pick(*INTEGERS[1::2]))
    x, by = d.bits(dtype, 3, 4), d.places(0, 8 * dtype.itemsize + 2, 4).astype(dtype)
    return Trial("BitShift", 11, [x, by], {"direction": d.pick("LEFT", "RIGHT")})


@draws
def bit_cast(d):
    bits = d.pick(16, 32, 64)
    old, new = (np.dtype(d.pick("float", "int", "uint") + str(bits)) for _ in range(2))
    x = d.values(old, *d.shape(d.number(0, 3)))
    to = onnx.helper.np_dtype_to_tensor_dtype(new)
    return Trial("BitCast", 26, [x], {"to": to}, expected=[x.view(new)], smooth=False)


@draws
def mod(d):
    dtype = d.pick(*FLOATS, *INTEGERS)
    a, b = d.values(dtype, *d.shape(2), 3), d.values(dtype, 3)
    fmod = 1 if dtype in FLOATS else d.maybe(1)
    return Trial("Mod", d.pick(10, 13), [a, np.where(b == 0, 3, b)], {"fmod": fmod})


@draws
def shrink(d):
    x = d.values(d.pick(*FLOATS, "int32"), *d.shape(2))
    return Trial("Shrink", 9, [x], {"lambd": d.maybe(1.5), "bias": d.maybe(0.25, 1.0)})


@draws
def hardmax(d):
    x = d.values(d.pick(*FLOATS), *d.numbers(1, 4, 3)).round()
    opset, axis = d.pick(1, 11, 13), d.number(0, 2)
    rows = x if opset >= 13 else x.reshape(*x.shape[:axis], -1)
    y = np.moveaxis(np.eye(rows.shape[axis], dtype=x.dtype)[rows.argmax(axis)], -1, axis)
    return Trial("Hardmax", opset, [x], {"axis": axis}, expected=[y.reshape(x.shape)], smooth=False)


@draws
def one_hot(d):
    labels = d.places(-5, 5, *d.shape(2)).astype(d.pick("int64", "float32"))
    inputs = [labels, setting(d.number(1, 5), labels.dtype), d.values("float32", 2)]
    return Trial("OneHot", 11, inputs, {"axis": d.maybe(d.axis(3))})


@draws
def eye_like(d):
    x = d.values(d.pick(*COMMON), *d.shape(2))
    return Trial("EyeLike", d.pick(9, 22), [x], {"k": d.number(-5, 5), "dtype": d.maybe(1, 6, 11)})


@draws
def running(d):
    name, opset = d.pick(("CumSum", 14), ("CumProd", 26), ("CumProd", 26))
    x = d.values(d.pick(*COMMON), *d.shape(2, 9))
    options = {"exclusive": d.maybe(1), "reverse": d.maybe(1)}
    return Trial(name, opset, [x, setting(d.axis(2))], options)


@draws
def determinant(d):
    size = d.number(1, 6)
    x = d.values(d.pick(*FLOATS), *d.shape(d.number(0, 2)), size, size)
    whole = d.pick(False, True)  # then some are singular, or need a pivot
    return Trial("Det", d.pick(11, 22), [x.round() if whole else x], smooth=not whole)


@draws
def reductions(d):
    name = d.pick(
        "Sum", "Prod", "Max", "Min", "Mean", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"
    )
    x = d.values(
        d.pick(*COMMON if name in ("Sum", "Prod", "Max", "Min", "L1") else FLOATS), *d.shape(3)
    )
    if name == "LogSum":
        x = np.abs(x) + 1
    if name == "Mean" and not x.size:  # which is undefined
        x = d.values(x.dtype, 2, 1, 3)
    opset, axes, options = d.pick(1, 11, 13, 18), d.maybe(d.axes(3)), {"keepdims": d.maybe(0)}
    if opset < (13 if name == "Sum" else 18):
        return Trial("Reduce" + name, opset, [x], options | {"axes": axes})
    options["noop_with_empty_axes"] = d.maybe(1)
    return Trial("Reduce" + name, opset, [x, axes and setting(axes)], options)


@draws
def extremes(d):
    x, axis = d.values(d.pick(*COMMON), *d.numbers(2, 5, 3)).round(), d.axis(3)
    if d.pick(False, True):
        options = {"axis": axis, "keepdims": d.maybe(0), "select_last_index": d.maybe(1)}
        return Trial(d.pick("ArgMax", "ArgMin"), 13, [x], options)
    inputs = [x, setting([d.number(1, x.shape[axis])])]
    return Trial("TopK", 11, inputs, {"axis": axis, "largest": d.maybe(0)}, 2, smooth=False)


@draws
def gemm(d):
    dtype, (m, k, n) = d.pick(*FLOATS), d.shape(3)
    turns = {"transA": d.maybe(1), "transB": d.maybe(1)}
    a, b = d.values(dtype, m, k), d.values(dtype, k, n)
    c = d.maybe(d.values(dtype, *d.pick([], [n], [m, 1], [m, n])))
    inputs = [a.T if turns["transA"] else a, b.T if turns["transB"] else b, c]
    return Trial("Gemm", 13, inputs, turns | {"alpha": d.maybe(0.5), "beta": d.maybe(-2.0)})
