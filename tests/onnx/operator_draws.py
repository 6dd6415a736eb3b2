"""Random trials. Each function here draws one, with any attributes, types, sizes and opset."""

import numpy as np
from operator_trials import TRAINING, Trial, answers, setting

import onnx

FLOATS = ["float32", "float32", "float64", "float16"]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
COMMON = [*FLOATS, "int32", "int64"]
DRAWS = []


def draws(function):
    DRAWS.append(function)
    return function


class Dice:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def maybe(self, *options):
        return self.pick(None, *options)

    def number(self, lowest, highest):
        return int(self.random.integers(lowest, highest + 1))

    def numbers(self, lowest, highest, count):
        return [self.number(lowest, highest) for _ in range(count)]

    def shape(self, rank, largest=4):
        """Now and then it is empty."""
        return [0 if self.number(0, 19) == 0 else self.number(1, largest) for _ in range(rank)]

    def axis(self, rank):
        return self.number(-rank, rank - 1)

    def axes(self, rank):
        chosen = self.random.permutation(rank)[: self.number(1, rank)]
        return [int(axis) - rank * self.number(0, 1) for axis in chosen]

    def values(self, dtype, *shape):
        if np.dtype(dtype).kind == "f":
            return np.asarray(self.random.standard_normal(shape)).astype(dtype)
        lowest = 0 if np.dtype(dtype).kind in "ub" else -4
        return self.places(lowest, 1 if dtype == "bool" else 5, *shape).astype(dtype)

    def places(self, lowest, highest, *shape):
        return np.asarray(self.random.integers(lowest, highest + 1, shape))

    def bits(self, dtype, *shape):
        data = self.random.bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        return np.frombuffer(data, dtype).reshape(shape)

    def within(self, lowest, highest, dtype, *shape):
        return np.asarray(self.random.uniform(lowest, highest, shape)).astype(dtype)


# ---- Elements ----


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


# ---- The first opsets, which the judges know by their later forms ----


@draws
def old_broadcasting(d):
    name = d.pick("Add", "Sub", "Mul", "Div", "Pow", "Less", "Greater", "Equal", "And", "Or", "Xor")
    dtype = "bool" if name in ("And", "Or", "Xor") else "int32" if name == "Equal" else "float32"
    shape, axis = d.numbers(2, 3, 4), d.maybe(0, 1, 2)
    first = 2 if axis is None else axis
    a, b = d.values(dtype, *shape), d.values(dtype, *shape[first : first + 2])
    twin = Trial(name, 13, [a, b.reshape(*b.shape, *[1] * (2 - first))])
    return Trial(name, d.pick(1, 6), [a, b], {"broadcast": 1, "axis": axis}, twin=twin)


@draws
def old_hints(d):
    plain = ["Abs", "Ceil", "Exp", "Floor", "Log", "Neg", "Reciprocal", "Relu", "Sigmoid", "Sqrt"]
    others = ["Tanh", "Clip", "Elu", "HardSigmoid", "LeakyRelu", "Max", "Mean", "Min", "Sum"]
    name = d.pick(*plain, *others)
    x = d.values("float32", *d.shape(2))
    return Trial(name, d.pick(1, 5), [x], {"consumed_inputs": [0]}, twin=Trial(name, 13, [x]))


@draws
def old_forms(d):
    x, slopes = d.values("float32", 2, 3, 3), d.values("float32", 3)
    pads, rounded = d.numbers(0, 2, 6), {"alpha": 1.6732, "gamma": 1.0507}
    options, parts = {"axis": 1}, setting([1, 2])
    old, new = d.pick(
        (Trial("Reshape", 1, [x], {"shape": [0, -1]}), Trial("Reshape", 13, [x, setting([0, -1])])),
        (Trial("Concat", 1, [x, x]), Trial("Concat", 13, [x, x], options)),
        (Trial("Pad", 1, [x], {"paddings": pads}), Trial("Pad", 13, [x, setting(pads)])),
        (Trial("Cast", 1, [x], {"to": "INT32"}), Trial("Cast", 13, [x], {"to": 6})),
        (Trial("PRelu", 6, [x, slopes]), Trial("PRelu", 16, [x, slopes[:, None]])),
        (Trial("Selu", 1, [x]), Trial("Selu", 13, [x], rounded)),
        (Trial("Dropout", 6, [x], {"is_test": 1}), Trial("Identity", 13, [x])),
        (
            Trial("Split", 1, [x, parts.astype("float32")], options, 2),
            Trial("Split", 13, [x, parts], options, 2),
        ),
        (
            Trial("Tile", 1, [x, setting(3, "float32"), setting(1, "float32")]),
            Trial("Tile", 13, [x, setting([1, 3, 1])]),
        ),
        (
            Trial("Upsample", 1, [x[None]], {"height_scale": 2.0, "width_scale": 3.0}),
            Trial("Upsample", 7, [x[None]], {"scales": [1.0, 1.0, 2.0, 3.0]}),
        ),
    )
    old.twin = new
    return old


# ---- Indexing ----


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


# ---- Images ----


@draws
def resize(d):
    opset, mode = d.pick(11, 13, 18, 19, 19), d.pick("nearest", "linear", "cubic")
    x = d.values(d.pick(*FLOATS, "uint8"), 1, 2, *d.numbers(2, 7, 2))
    place = d.pick(
        *["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"],
        *["tf_half_pixel_for_nn"] * (opset < 13 and mode == "nearest"),
        *["half_pixel_symmetric"] * (opset >= 19),
    )
    if x.dtype == "uint8" and mode != "nearest":  # the judges round such halves either way
        x = x.astype("float32")
    axes = d.maybe([2, 3], [3, 2]) if opset >= 18 else None
    crops = place == "tf_crop_and_resize"
    whole = [] if axes else [1, 1]
    starts, ends = d.within(-0.2, 0.4, "float32", 2), d.within(0.5, 1.2, "float32", 2)
    roi = np.float32([*[0] * len(whole), *starts, *whole, *ends] if crops else [])
    roi = d.pick(roi, setting(roi, "float32")) if crops else setting(roi, "float32")
    roi = roi if crops or opset < 13 else None
    # With any other sizes, the judges take a neighbour by how their floats round.
    sizes = [d.pick(1, 2, 4, 8) if mode == "nearest" else d.number(2, 9) for _ in range(2)]
    if mode == "nearest" and place == "align_corners":
        sizes = [size + 1 for size in sizes]
    policy = d.maybe("not_larger", "not_smaller") if axes and not crops else None
    if d.pick(False, True) or place == "align_corners" or crops:
        scales, sizes = [], setting([*x.shape[: len(whole)], *sizes])
        if place == "align_corners" or mode == "nearest":
            policy = None
        if mode == "nearest" and place != "align_corners":
            sizes[-2:] = [d.pick(1, 2, 4) * x.shape[axis] for axis in axes or [2, 3]]
    else:
        choices = [0.5, 1, 2, 4] if mode == "nearest" else [0.5, 0.7, 1, 1.3, 2, 2.5]
        scales, sizes, policy = [*whole, d.pick(*choices), d.pick(*choices)], None, None
    # The reference misplaces a single position, where ONNX Runtime has no antialiasing to offer.
    smooths = mode != "nearest" and (place != "pytorch_half_pixel" or min(x.shape[2:]) > 3)
    scales = setting(scales, "float32") if scales or opset < 13 else None
    options = {
        "mode": mode,
        "coordinate_transformation_mode": place,
        "nearest_mode": d.maybe("round_prefer_ceil", "floor", "ceil"),
        "cubic_coeff_a": d.maybe(-0.5),
        "exclude_outside": d.maybe(1) if mode == "cubic" else None,
        "extrapolation_value": d.maybe(7.0),
        "antialias": d.maybe(1) if opset >= 18 and smooths else None,
        "axes": axes,
        "keep_aspect_ratio_policy": policy,
    }
    return Trial("Resize", opset, [x, roi, scales, sizes], options)


@draws
def upsample(d):
    name, opset = d.pick(("Upsample", 7), ("Upsample", 9), ("Resize", 10), ("Resize", 10))
    x, choices = d.values("float32", 2, 2, 4, 5), [1, 1.5, 2, 4] + [0.6, 0.75] * (opset == 10)
    scales, options = [1.0, 1.0, d.pick(*choices), d.pick(*choices)], {"mode": d.maybe("linear")}
    if opset == 7:
        return Trial(name, opset, [x], options | {"scales": [*map(float, scales)]})
    return Trial(name, opset, [x, setting(scales, "float32")], options)


@draws
def grid_sample(d):
    opset, dtype, batch = d.pick(16, 20, 22), d.pick(*FLOATS), d.number(1, 2)
    count = 2 if opset == 16 else d.number(1, 3)
    x = d.values(dtype, batch, 2, *d.numbers(2, 4, count))
    grid = d.within(*d.pick((-1, 1), (-3, 3)), dtype, batch, *d.numbers(1, 3, count), count)
    old = "bi" * (opset == 16)
    options = {
        "mode": d.maybe("nearest", old + "linear", old + "cubic"),
        "padding_mode": d.maybe("border", "reflection"),
        "align_corners": d.maybe(1),
    }
    # Out there the reference clamps the point, and ONNX Runtime each element, as PyTorch does.
    if options["mode"] == "cubic" and options["padding_mode"] == "border" and count != 2:
        grid = grid / 3
    return Trial("GridSample", opset, [x, grid], options)


@draws
def affine_grid(d):
    count, batch = d.number(2, 3), d.number(1, 3)
    theta = d.values(d.pick(*FLOATS), batch, count, count + 1)
    sizes = setting([batch, 3, *d.numbers(2, 5, count)])
    return Trial("AffineGrid", 20, [theta, sizes], {"align_corners": d.maybe(1)})


def boxes(d, dtype, count):
    """Some reach far outside an image of 8 by 9, and some are smaller than an element."""
    corners = d.within(*d.pick((0, 7), (-3, 9), (-60, 9)), dtype, count, 2)
    return np.concatenate([corners, corners + d.within(0, d.pick(1, 8, 90), dtype, count, 2)], 1)


@draws
def roi_align(d):
    dtype, count, opset = d.pick(*FLOATS), d.number(0, 4), d.pick(10, 16, 22)
    inputs = [d.values(dtype, 2, 3, 8, 9), boxes(d, dtype, count), d.places(0, 1, count)]
    options = {
        "mode": d.maybe("max"),
        "output_height": d.maybe(2, 3),
        "output_width": d.maybe(2, 3),
        "sampling_ratio": d.maybe(0, 2, 5),
        "spatial_scale": d.maybe(0.5),
        "coordinate_transformation_mode": d.maybe("output_half_pixel") if opset > 10 else None,
    }
    unshifted = {"coordinate_transformation_mode": "output_half_pixel"}
    twin = Trial("RoiAlign", 16, inputs, options | unshifted) if opset == 10 else None
    return Trial("RoiAlign", opset, inputs, options, twin=twin)


@draws
def max_roi_pool(d):
    dtype, count = d.pick(*FLOATS), d.number(1, 4)
    rois = np.concatenate([d.places(0, 1, count, 1).astype(dtype), boxes(d, dtype, count)], 1)
    options = {"pooled_shape": [d.pick(1, 2, 4), d.pick(1, 2, 4)], "spatial_scale": d.maybe(0.5)}
    return Trial("MaxRoiPool", 1, [d.values(dtype, 2, 3, 8, 9), setting(rois, dtype)], options)


def blocks(d, count):
    """An image, a kernel, how many places that has in it, and the attributes."""
    image, kernel = np.array(d.numbers(5, 7, count)), np.array(d.numbers(1, 3, count))
    steps = {name: d.numbers(1, 2, count) for name in ("strides", "dilations")}
    pads = d.numbers(0, 2, 2 * count)
    room = image + pads[:count] + pads[count:] - (kernel - 1) * steps["dilations"] - 1
    return image, kernel, room // steps["strides"] + 1, steps | {"pads": pads}


@draws
def columns_to_image(d):
    image, kernel, places, options = blocks(d, d.number(1, 3))
    x = d.values(d.pick(*FLOATS), d.number(1, 2), 2 * kernel.prod(), places.prod())
    return Trial("Col2Im", 18, [x, setting(image), setting(kernel)], options)


@draws
def deform_conv(d):
    image, kernel, places, options = blocks(d, 2)
    dtype, groups, shifts = d.pick(*FLOATS), d.pick(1, 2), d.pick(1, 2, 4)
    inputs = [
        d.values(dtype, 2, 4, *image),
        d.values(dtype, 2, 4 // groups, *kernel),
        d.values(dtype, 2, shifts * kernel.prod() * 2, *places),
        d.maybe(d.values(dtype, 2)),
        d.maybe(d.values(dtype, 2, shifts * kernel.prod(), *places)),
    ]
    options |= {"group": groups, "offset_group": shifts, "kernel_shape": d.maybe(kernel.tolist())}
    return Trial("DeformConv", d.pick(19, 22), inputs, options)


def pool(d, count):
    kernel = d.numbers(2, 3, count)
    automatic = d.pick(None, None, None, "SAME_UPPER", "SAME_LOWER", "VALID")
    return {
        "kernel_shape": kernel,
        "strides": d.numbers(1, 2, count),
        "auto_pad": automatic,
        "pads": None if automatic else d.numbers(0, 1, 2 * count),
        "dilations": None if automatic else d.maybe(d.numbers(1, 2, count)),
        "ceil_mode": None if automatic else d.maybe(1),
    }


@draws
def norm_pool(d):
    count = d.number(1, 3)
    x, p = d.values(d.pick(*FLOATS), 2, 2, *d.numbers(5, 7, count)), {"p": d.maybe(1, 3)}
    if d.number(0, 3):
        return Trial("LpPool", 18, [x], pool(d, count) | p)
    return Trial("GlobalLpPool", 2, [x], p)


@draws
def max_pool_indices(d):
    count = d.number(1, 3)
    x = d.values(d.pick("float32", "float64"), 2, 2, *d.numbers(5, 7, count))
    return Trial("MaxPool", 22, [x], pool(d, count) | {"storage_order": d.maybe(1)}, 2)


@draws
def max_unpool(d):
    count = d.number(1, 3)
    x = d.values(d.pick(*FLOATS), 2, 2, *d.numbers(2, 3, count))
    strides, pads = d.numbers(2, 3, count), d.numbers(0, 1, 2 * count)
    sizes = (np.array(x.shape[2:]) - 1) * strides + 4 - pads[:count] - pads[count:]
    given = d.maybe(setting([2, 2, *sizes + 1]))
    y = np.zeros([2, 2, *sizes] if given is None else given, x.dtype)
    index = d.random.permutation(y.size)[: x.size].reshape(x.shape)
    y.flat[index] = x
    options = {"kernel_shape": [4] * count, "strides": strides, "pads": pads}
    expected = None if given is None else [y]
    return Trial("MaxUnpool", d.pick(9, 11, 22), [x, index, given], options, expected=expected)


@draws
def conv_transpose_with_automatic_padding(d):
    x, w = d.values("float32", 1, 2, 4, 5), d.values("float32", 2, 3, *d.numbers(3, 4, 2))
    options = {"strides": d.numbers(1, 3, 2), "auto_pad": d.pick("SAME_UPPER", "SAME_LOWER")}
    return Trial("ConvTranspose", d.pick(10, 11), [x, w], options)


# ---- Normalizations and losses ----


@draws
def batch_norm(d):
    dtype, shape = d.pick(*FLOATS), d.numbers(2, 4, d.number(2, 4))
    opset, options, outputs = d.pick(
        (15, {"training_mode": 1}, 3), (14, {}, 1), (7, {"spatial": 0}, 1), (9, {}, 1)
    )
    each = shape[1:] if opset == 7 else shape[1:2]
    inputs = [d.values(dtype, *shape), *(d.within(0.5, 2, dtype, *each) for _ in range(4))]
    options |= {"epsilon": d.maybe(0.1), "momentum": d.maybe(0.7) if outputs > 1 else None}
    return Trial("BatchNormalization", opset, inputs, options, outputs)


@draws
def group_norm(d):
    dtype, groups, opset = d.pick(*FLOATS), d.pick(1, 2, 3), d.pick(18, 21)
    x, options = d.values(dtype, 2, 6, 3, 2), {"num_groups": groups}
    weights = [d.values(dtype, groups if opset == 18 else 6) for _ in range(2)]
    twin = Trial("GroupNormalization", 21, [x, *(w.repeat(6 // w.size) for w in weights)], options)
    stash = {"stash_type": d.maybe(11) if opset == 21 else None}
    return Trial("GroupNormalization", opset, [x, *weights], options | stash, twin=twin)


@draws
def norms_without_weights(d):
    x = d.values(d.pick(*FLOATS), *d.numbers(3, 5, 4))
    response = {"alpha": d.maybe(0.5), "beta": d.maybe(0.4), "bias": d.maybe(2.0)}
    lengths = {"axis": d.maybe(d.axis(4)), "p": d.maybe(1, 2)}
    return d.pick(
        Trial("LRN", d.pick(1, 13), [x], response | {"size": d.pick(1, 3, 5, 9)}),
        Trial("LpNormalization", d.pick(1, 22), [x * (x > 0)], lengths, smooth=False),
        Trial("MeanVarianceNormalization", 13, [x], {"axes": d.maybe([0, 1], [1, 3])}),
    )


@draws
def losses(d):
    name = d.pick("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
    dtype, rest, ignored = d.pick(*FLOATS), d.numbers(1, 3, d.number(0, 2)), d.maybe(-1, 2)
    labels = d.places(min(ignored or 0, 0), 3, 5, *rest)
    weights = d.maybe(d.within(0.5, 2, dtype, 4))
    options = {"reduction": d.maybe("sum", "none"), "ignore_index": ignored}
    return Trial(name, 13, [d.values(dtype, 5, 4, *rest), labels, weights], options)


# ---- Sequences ----


@draws
def recurrent(d):
    name, gates, states, each = d.pick(("RNN", 1, 1, 1), ("GRU", 3, 1, 2), ("LSTM", 4, 2, 3))
    direction, dtype = d.maybe("reverse", "bidirectional"), d.pick(*FLOATS)
    count, (steps, batch, hidden) = 1 + (direction == "bidirectional"), d.numbers(1, 4, 3)
    inputs = [
        d.values(dtype, steps, batch, 3),
        d.values(dtype, count, gates * hidden, 3) / 2,
        d.values(dtype, count, gates * hidden, hidden) / 2,
        d.maybe(d.values(dtype, count, 2 * gates * hidden)),
        d.maybe(d.places(0, steps, batch).astype("int32")),
        *(d.maybe(d.values(dtype, count, batch, hidden)) for _ in range(states)),
        d.maybe(d.values(dtype, count, 3 * hidden)) if name == "LSTM" else None,
    ]
    options = {
        "hidden_size": hidden,
        "direction": direction,
        "clip": d.pick(None, None, 0.7),
        "input_forget": d.pick(None, None, 1) if name == "LSTM" else None,
        "linear_before_reset": d.maybe(1) if name == "GRU" else None,
    }
    if d.pick(False, True):
        plain = ["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"]
        tuned = ["Affine", "ScaledTanh", "HardSigmoid", "LeakyRelu", "ThresholdedRelu", "Elu"]
        # ONNX Runtime's RNN gives every activation a setting, whether or not it takes one.
        names = [
            d.pick(*tuned[:3] if name == "RNN" else tuned, *plain) for _ in range(count * each)
        ]
        names.sort(key=lambda one: name == "RNN" and one in plain)
        options["activations"] = names
        options["activation_alpha"] = d.within(0.2, 0.7, float, count * each).tolist()
        options["activation_beta"] = d.within(0.2, 0.7, float, count * each).tolist()
    return Trial(name, d.pick(7, 14), inputs, options, 1 + states)


@draws
def recurrent_with_the_batch_first(d):
    """Neither judge has this layout with every option."""
    trial = recurrent(d)
    judged = [outputs for _, outputs, _ in answers(trial) if isinstance(outputs, list)]
    if trial.inputs[0].dtype == "float32" and judged:
        y, *states = judged[0]
        trial.expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
        trial.opset, trial.attributes["layout"] = 14, 1
        for i in (0, 5, 6):
            if trial.inputs[i] is not None:
                trial.inputs[i] = trial.inputs[i].swapaxes(0, 1)
    return trial


@draws
def attention(d):
    dtype, opset = d.pick(*FLOATS), d.pick(23, 24)
    batch, heads, each, queries, keys = d.numbers(1, 3, 5)
    past, options = d.pick(0, 0, 2), {"is_causal": d.maybe(1), "scale": d.maybe(0.3)}
    if options["is_causal"]:
        keys = queries + d.pick(0, 0, 2) * (not past)
    shapes = [(heads * each, queries, 4), (heads, keys, 4), (heads, keys, 2)]
    inputs = [d.values(dtype, batch, *shape) for shape in shapes]
    if d.pick(False, True):
        inputs = [x.swapaxes(1, 2).reshape(batch, x.shape[2], -1) for x in inputs]
        options |= {"q_num_heads": heads * each, "kv_num_heads": heads}
    kind = d.maybe(dtype, "bool")
    mask = kind and d.values(kind, *d.pick([], [batch, 1]), queries, past + keys)
    if kind == "bool":
        mask[..., 0] = True
    inputs += [mask, *(d.values(dtype, batch, heads, past, n) if past else None for n in (4, 2))]
    counts = d.maybe(d.places(1, keys, batch)) if opset == 24 and not past else None
    if counts is not None and options["is_causal"]:
        counts = np.maximum(counts, queries)
    inputs.append(counts)
    # The reference lets a cap uncover what is hidden.
    if kind != "bool" and not options["is_causal"] and counts is None:
        options["softcap"] = d.maybe(1.5)
    options["qk_matmul_output_mode"] = stage = d.maybe(0, 1, 2, 3)
    trial = Trial("Attention", opset, inputs, options, 4 if stage is not None else 3 if past else 1)
    # The reference gives NaN for a causal mask of bools, and fails on most counts of keys.
    if kind == "bool" or counts is not None:
        added = np.where(mask, 0, -np.inf) if kind == "bool" else 0 if mask is None else mask
        if counts is not None:
            later = np.arange(queries)[::-1, None] * (options["is_causal"] or 0)
            seen = np.arange(keys) < counts[:, None, None, None] - later
            added, options = np.where(seen, added, -np.inf), options | {"is_causal": None}
        twin = {"inputs": [*inputs[:3], added.astype(dtype), *inputs[4:6]], "attributes": options}
        trial.twin = Trial(**vars(trial) | twin)
    return trial


@draws
def rotary(d):
    dtype, turning, (batch, heads, length) = d.pick(*FLOATS), d.maybe(4), d.numbers(1, 3, 3)
    x = d.values(dtype, *d.pick((batch, heads, length, 6), (batch, length, heads * 6)))
    positions = d.maybe(d.places(0, 6, batch, length))
    shape = [*((batch, length) if positions is None else [7]), (turning or 6) // 2]
    options = {"interleaved": d.maybe(1), "rotary_embedding_dim": turning, "num_heads": heads}
    inputs = [x, d.values(dtype, *shape), d.values(dtype, *shape), positions]
    return Trial("RotaryEmbedding", 23, inputs, options)


# ---- Signals ----


@draws
def fourier(d):
    shape, opset = d.numbers(1, 3, d.number(2, 3)), d.pick(17, 20)
    axis, inverse, one_sided = d.number(1, len(shape) - 1), d.maybe(1), d.maybe(1)
    lengths = [2, 5, 12, 64, 67, 100, 134, 400, 1009, 37 * 37]
    shape[axis], length = d.pick(*lengths), d.maybe(setting(d.pick(1, *lengths)))
    x = d.values(d.pick(*FLOATS), *shape, 1 + bool(inverse) if one_sided else d.number(1, 2))
    options, axis = {"inverse": inverse, "onesided": one_sided}, d.pick(axis, axis - x.ndim)
    if opset == 17:
        return Trial("DFT", opset, [x, length], options | {"axis": axis})
    return Trial("DFT", opset, [x, length, setting(axis)], options)


@draws
def short_time_fourier(d):
    dtype, length, one_sided = d.pick(*FLOATS), d.pick(4, 7, 80), d.maybe(0)
    x = d.values(dtype, 2, length + d.number(0, 20), 1)
    window = d.maybe(d.values(dtype, length))
    size = setting(length) if window is None else d.maybe(setting(length))
    return Trial("STFT", 17, [x, setting(d.number(1, 9)), window, size], {"onesided": one_sided})


@draws
def windows(d):
    options = {"periodic": d.maybe(0), "output_datatype": d.maybe(11)}
    name = d.pick("Hann", "Hamming", "Blackman") + "Window"
    return Trial(name, 17, [setting(d.number(2, 40), d.pick("int32", "int64"))], options)


@draws
def mel_weights(d):
    sizes = [d.number(1, 40), d.pick(16, 255, 400), d.pick(8000, 16000)]
    edges = [setting(d.number(*span), "float32") for span in [(0, 300), (2000, 3900)]]
    options = {"output_datatype": d.maybe(11)}
    return Trial("MelWeightMatrix", 17, [*map(setting, sizes), *edges], options)


# ---- Training ----


@draws
def optimizers(d):
    name, states = d.pick(("Adagrad", 1), ("Adam", 2), ("Momentum", 1))
    # For a single weight, the reference's Adam may give F64.
    shapes = [d.shape(2) for _ in range(d.number(1 + (name == "Adam"), 3))]
    inputs = [np.array(0.1, "float32"), np.array(d.pick(0, 1, 7))]
    inputs += [d.values("float32", *shape) for shape in shapes * 2]
    inputs += [d.within(0, 1, "float32", *shape) for shape in shapes * states]
    options = {
        "Adagrad": {"decay_factor": d.maybe(0.1), "epsilon": d.maybe(0.01)},
        "Adam": {"alpha": d.maybe(0.8), "beta": 0.9, "norm_coefficient_post": d.maybe(0.1)},
        "Momentum": {"alpha": 0.9, "beta": 0.5, "mode": d.pick("standard", "nesterov")},
    }[name] | {"norm_coefficient": d.pick(0.0, 0.1)}
    return Trial(f"{TRAINING}.{name}", 17, inputs, options, len(shapes) * (1 + states))
