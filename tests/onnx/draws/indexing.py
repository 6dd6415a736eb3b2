"""Operators that move elements."""

import numpy as np
from operator_trials import Trial, setting

from .dice import COMMON, FLOATS, draws


def reduction(d, opset):
    return d.maybe(*["add", "mul"] * (opset >= 16), *["max", "min"] * (opset >= 18))


@draws
def scatter_elements(d):
    shape, dtype, opset = d.numbers(1, 4, d.number(1, 3)), d.pick(*COMMON), d.pick(11, 16, 18, 18)
    axis, how = d.axis(len(shape)), reduction(d, opset)
    some = [d.number(1, size) for size in shape]
    some[axis] = d.number(0, 9 if how else 1)
    index = d.places(-shape[axis], shape[axis] - 1, *some).astype(d.pick("int32", "int64"))
    inputs = [d.values(dtype, *shape), index, d.values(dtype, *some)]
    return Trial("ScatterElements", opset, inputs, {"axis": axis, "reduction": how})


def coordinates(d, sizes, *lists):
    return np.stack([d.places(-size, size - 1, *lists) for size in sizes], -1)


@draws
def scatter_slices(d):
    shape, dtype, opset = d.numbers(1, 4, d.number(1, 4)), d.pick(*COMMON), d.pick(11, 16, 18, 18)
    used, how = d.number(1, len(shape)), reduction(d, opset)
    lists = d.shape(d.number(1, 2)) if how else [1]
    updates = d.values(dtype, *lists, *shape[used:])
    inputs = [d.values(dtype, *shape), coordinates(d, shape[:used], *lists), updates]
    return Trial("ScatterND", opset, inputs, {"reduction": how})


@draws
def gather_slices(d):
    shape, opset = d.numbers(1, 4, d.number(1, 4)), d.pick(11, 12, 13)
    batches = d.number(0, len(shape) - 1) if opset > 11 else 0
    used, lists = d.number(batches + 1, len(shape)), d.shape(d.number(0, 2))
    index = coordinates(d, shape[batches:used], *shape[:batches], *lists)
    inputs = [d.values(d.pick(*COMMON, "bool"), *shape), index]
    return Trial("GatherND", opset, inputs, {"batch_dims": batches or None})


@draws
def tensor_scatter(d):
    shape, dtype, mode = d.numbers(3, 4, d.number(3, 4)), d.pick(*COMMON), d.maybe("circular")
    axis = d.maybe(1, -1)
    some = [*shape]
    room, some[axis or -2] = shape[axis or -2], d.number(0, 3)
    starts = d.places(0, 9 if mode else room - some[axis or -2], shape[0])
    inputs = [d.values(dtype, *shape), d.values(dtype, *some), d.maybe(starts, starts)]
    return Trial("TensorScatter", 24, inputs, {"axis": axis, "mode": mode})


@draws
def reverse_sequence(d):
    shape, time = d.numbers(1, 4, d.number(2, 4)), d.number(0, 1)
    inputs = [d.values(d.pick(*COMMON), *shape), d.places(0, shape[time], shape[1 - time])]
    return Trial("ReverseSequence", 10, inputs, {"time_axis": time, "batch_axis": 1 - time})


@draws
def pad(d):
    x, mode = d.values(d.pick(*COMMON), 4, 5, 4), d.maybe("edge", "reflect", "wrap")
    axes = d.maybe(d.axes(3))
    counts = setting(d.numbers(0, 7 if mode else 3, 2 * len(axes or x.shape))) - (mode is None)
    value = None if mode else d.maybe(d.values(x.dtype))
    return Trial("Pad", 19, [x, counts, value, axes and setting(axes)], {"mode": mode})


@draws
def slices(d):
    x, axes = d.values(d.pick(*COMMON, "bool"), *d.shape(3, 6)), d.axes(3)
    bounds = [[d.pick(*range(-7, 8), -(2**62), 2**62) for _ in axes] for _ in range(2)]
    steps = d.maybe([d.pick(1, 2, -1, -3) for _ in axes])
    lists = [np.int64(each) if each else None for each in (*bounds, axes, steps)]
    return Trial("Slice", 13, [x, *(each if each is None else setting(each) for each in lists)])


@draws
def center_crop_pad(d):
    x, axes = d.values(d.pick(*COMMON), *d.numbers(1, 6, 3)), d.maybe(d.axes(3))
    sizes = setting(d.numbers(1, 7, len(axes or x.shape)))
    return Trial("CenterCropPad", 18, [x, sizes], {"axes": axes})


@draws
def depth_and_space(d):
    side, (n, c, h, w), dtype = d.number(1, 3), d.shape(4, 3), d.pick(*FLOATS)
    if d.pick(False, True):
        x = d.values(dtype, n, c, h * side, w * side)
        return Trial("SpaceToDepth", d.pick(1, 13), [x], {"blocksize": side})
    options = {"blocksize": side, "mode": d.maybe("DCR", "CRD")}
    return Trial("DepthToSpace", 13, [d.values(dtype, n, c * side * side, h, w)], options)
