"""Resizing, sampling and windows."""

import numpy as np
from operator_trials import Trial, setting

from .dice import FLOATS, draws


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
