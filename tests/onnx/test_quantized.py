"""The narrow types, judged by ml_dtypes, and the quantised operators."""

import itertools

import ml_dtypes
import numpy as np
import tap
from one_node import Case, integers, scales, type_number
from running import floats, random

from onnx import helper

EIGHT_BIT_FLOATS = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]
NARROW_INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
BYTE_PAIRS = list(itertools.product([np.uint8, np.int8], repeat=2))


class Exact(Case):
    tolerance = 0


class NarrowTypes(Exact):
    # Every tie of every narrow float is a BF16, and so are its neighbours.
    numbers = np.arange(65536, dtype=np.uint16).view(ml_dtypes.bfloat16).astype(np.float32)

    def cast(self, x, expected, opset=25, **attributes):
        to = type_number(expected.dtype)
        self.check("Cast", x, opset=opset, to=to, expected=[expected], **attributes)

    def test_every_bit_pattern_is_read(self):
        for dtype in [*EIGHT_BIT_FLOATS, ml_dtypes.float8_e8m0fnu, ml_dtypes.float4_e2m1fn]:
            x = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
            self.cast(x, x.astype(np.float32))

    @np.errstate(all="ignore")
    def test_floats_round_and_saturate(self):
        x = self.numbers
        for dtype in EIGHT_BIT_FLOATS:
            largest = float(ml_dtypes.finfo(dtype).max)
            self.cast(x, x.astype(dtype), saturate=0)
            self.cast(x, x.clip(-largest, largest).astype(dtype))
        self.cast(x[~np.isnan(x)], x[~np.isnan(x)].astype(ml_dtypes.float4_e2m1fn))
        # Before opset 24, a type without a negative zero makes NaN of an infinity.
        expected = np.array([np.nan, 240], ml_dtypes.float8_e4m3fnuz)
        self.cast(np.float32([np.inf, 1e9]), expected, opset=23)

    def test_powers_of_two_round_as_told(self):
        x = np.float32([0, 1e-30, 0.75, 1, 1.01, 1.49, 1.5, 1.99, 2.0**127, 3e38, np.inf, np.nan])
        with np.errstate(divide="ignore"):
            exponents = np.log2(x.astype(float))
        nearest = np.floor(exponents + np.log2(4 / 3) + 1e-9)
        rounded = {"up": np.ceil(exponents), "down": np.floor(exponents), "nearest": nearest}
        for mode, powers in rounded.items():
            expected = np.exp2(powers.clip(-127, 127))
            self.cast(x, expected.astype(ml_dtypes.float8_e8m0fnu), round_mode=mode)
            expected[np.abs(exponents) > 127] = np.nan
            self.cast(x, expected.astype(ml_dtypes.float8_e8m0fnu), round_mode=mode, saturate=0)

    def test_integers_wrap_and_are_packed(self):
        x = np.arange(-20, 21, dtype=np.int32)
        for dtype in NARROW_INTEGERS:
            self.cast(x, x.astype(dtype))
            self.cast(x.astype(dtype), x.astype(dtype).astype(np.int64))
            typed = helper.make_tensor("", type_number(dtype), [41], x.astype(dtype))
            self.assertTrue(typed.int32_data)
            self.check("Constant", opset=25, value=typed, expected=[x.astype(dtype)])

    def test_elements_move(self):
        for dtype in [ml_dtypes.float8_e5m2, ml_dtypes.int4, ml_dtypes.uint2]:
            x, pads = random.integers(0, 4, (3, 5)).astype(dtype), np.int64([1, 0, 0, 2])
            self.check("Transpose", x, opset=25, expected=[x.T])
            self.check("Reshape", x, np.int64([-1]), opset=25, expected=[x.ravel()])
            self.check("Pad", x, pads, opset=25, expected=[np.pad(x, [(1, 0), (0, 2)])])
        x = np.array([1, np.inf, np.nan], ml_dtypes.float8_e5m2)
        self.check("IsNaN", x, opset=20, expected=[np.array([False, False, True])])
        self.check("IsInf", x, opset=20, expected=[np.array([False, True, False])])


class Linear(Exact):
    def test_per_tensor_per_axis_and_in_blocks(self):
        x = floats(3, 10, 4) * 3
        ways = [((), {}), ((4,), {"axis": -1}), ((3, 3, 4), {"block_size": 4})]
        for dtype, (shape, how) in itertools.product([np.uint8, np.int8, np.int16], ways):
            factors = scales(*shape), integers(dtype, *shape)
            self.check("QuantizeLinear", x, *factors, opset=21, **how)
            self.check("DequantizeLinear", integers(dtype, *x.shape), *factors, opset=21, **how)
        self.check("QuantizeLinear", x, scales(), opset=10)
        self.check("QuantizeLinear", x, scales(10), opset=21, output_dtype=type_number(np.int8))
        self.check("com.microsoft.QuantizeLinear", x, scales(), integers(np.int8))
        self.check("com.microsoft.DequantizeLinear", integers(np.uint8, 5), scales())

    def test_ties_go_to_even_and_extremes_saturate(self):
        x = np.float32([1, 3, 5, -1, -3, 1e30, -1e30, np.inf])
        expected = np.array([0, 2, 2, 0, -2, 7, -8, 7], ml_dtypes.int4)
        zero = np.array(0, ml_dtypes.int4)
        self.check("QuantizeLinear", x, np.float32(2), zero, opset=21, expected=[expected])

    def test_the_division_has_the_precision_asked_for(self):
        x, one, zero = np.float32([2049]), np.float32(1), np.int16(0)
        for dtype, y in ((np.float32, 2049), (np.float16, 2048)):
            how = {"precision": type_number(dtype), "expected": [np.int16([y])]}
            self.check("QuantizeLinear", x, one, zero, opset=23, **how)

    def test_dynamic_ranges(self):
        for x in (floats(4, 9), np.abs(floats(9)), -np.abs(floats(9)), np.zeros(3, np.float32)):
            self.check("DynamicQuantizeLinear", x, outputs=("y", "scale", "zero"))

    def test_types_must_agree(self):
        x, how = floats(3), {"opset": 21, "output_dtype": type_number(np.int8)}
        self.refused("must be I8", "QuantizeLinear", x, scales(), np.uint8(0), **how)
        self.refused("must be [3]", "QuantizeLinear", x, scales(2), opset=13, axis=0)


def extremes(dtype, *shape):
    """Mostly one end of the range, so that sums grow as fast as they can, and are odd."""
    limits = np.iinfo(dtype)
    return np.where(random.random(shape) < 0.98, limits.max, integers(dtype, *shape)).astype(dtype)


def weights(dtype, *shape):
    """Of 7 bits: ONNX Runtime's products of U8 and I8 saturate on some processors."""
    return integers(dtype, *shape) // dtype(2)


def lowest(dtype):
    return dtype(np.iinfo(dtype).min)


class Products(Exact):
    def test_long_matrix_products_are_exact(self):
        shapes = [((9, 1100), (1100, 5)), ((2, 1, 1100), (1100, 3)), ((2, 3, 700), (2, 700, 4))]
        for (left, right), (a_shape, b_shape) in itertools.product(BYTE_PAIRS, shapes):
            a, b = extremes(left, *a_shape), extremes(right, *b_shape)
            zeros = lowest(left), lowest(right)
            expected = [(a.astype(np.int32) - zeros[0]) @ (b.astype(np.int32) - zeros[1])]
            for given in ((0,), (0, 1, 2, 3)):
                self.check("MatMulInteger", a, b, *zeros, given=given, expected=expected)

    def test_zero_points_by_row_and_column(self):
        for depth in (0, 7):
            a, b = integers(np.uint8, 3, depth), integers(np.int8, depth, 4)
            rows, columns = integers(np.uint8, 3), integers(np.int8, 4)
            expected = (a.astype(np.int32) - rows[:, None]) @ (b.astype(np.int32) - columns)
            self.check("MatMulInteger", a, b, rows, columns, expected=[expected])
            self.check("MatMulInteger", a, b, expected=[a.astype(np.int32) @ b])
        self.check("MatMulInteger", a[0], b, expected=[a[0].astype(np.int32) @ b])
        self.refused("matmul of", "MatMulInteger", a, b[:5])

    def test_long_convolutions_are_exact(self):
        ways = [
            ((2, 70, 5, 5), (3, 70, 3, 3), {"pads": [1, 0, 1, 2], "strides": [2, 1]}),
            ((1, 140, 9), (4, 70, 5), {"group": 2, "auto_pad": "SAME_UPPER"}),
            ((1, 2, 20, 20), (2, 2, 17, 17), {}),
            ((1, 44, 10, 10), (16, 44, 3, 3), {}),  # as floats, this would go by Winograd
        ]
        for x_shape, w_shape, how in ways:
            x, w = extremes(np.uint8, *x_shape), extremes(np.uint8, *w_shape)
            self.check("ConvInteger", x, w, np.uint8(3), np.uint8(0), **how)

    def test_quantised_results(self):
        for left, right in BYTE_PAIRS[:2] + BYTE_PAIRS[3:]:
            zero, result = integers(left), (np.float32(0.37), integers(left) // left(4))
            a, b = integers(left, 2, 5, 30), weights(right, 30, 4)
            b_factors = scales(4), integers(right, 4)
            self.check("QLinearMatMul", a, scales(), zero, b, *b_factors, *result)
            x, w = integers(left, 2, 6, 5, 5), weights(right, 4, 3, 3, 3)
            inputs = x, scales(), zero, w, scales(4), np.zeros(4, right), *result
            bias = integers(np.int16, 4).astype(np.int32)
            self.check("QLinearConv", *inputs, bias, group=2, pads=[1, 1, 1, 1])
            self.check("QLinearConv", *inputs, group=2, dilations=[2, 1])


class Microsoft(Case):
    def test_products_to_floats(self):
        for left, right in BYTE_PAIRS[:2]:
            a, b, zero = integers(left, 2, 5, 30), weights(right, 30, 4), integers(left)
            for shape in ((), (4,)):
                scale, b_zero = scales(*shape), integers(right, *shape)
                name = "com.microsoft.MatMulIntegerToFloat"
                self.check(name, a, b, scales(), scale, zero, b_zero, floats(4))
                self.check(name, a, b, scales(), scale)
                name = "com.microsoft.DynamicQuantizeMatMul"
                self.check(name, floats(2, 5, 30), b, scale, b_zero, floats(4))
                self.check(name, floats(5, 30), b, scale)

    def test_gemm(self):
        a, b = integers(np.uint8, 6, 6), weights(np.int8, 4, 6)
        inputs = (
            a,
            scales(),
            np.uint8(9),
            b,
            scales(4),
            integers(np.int8, 4),
            np.int32([5, 0, 7, 90]),
        )
        self.check("com.microsoft.QGemm", *inputs, transA=1, transB=1, alpha=0.5)
        self.check("com.microsoft.QGemm", *inputs, np.float32(0.21), np.uint8(99), transB=1)

    def test_packed_weights(self):
        self.tolerance = 1e-4
        for bits, (k, block) in itertools.product([2, 4, 8], [(40, 16), (1100, 128), (64, 32)]):
            n, blocks = 13, -(-k // block)
            weight = integers(np.uint8, n, blocks, block * bits // 8), scales(n, blocks) / 2**bits
            zeros = integers(np.uint8, n, -(-blocks * bits // 8))
            how = {"K": k, "N": n, "bits": bits, "block_size": block}
            self.check("com.microsoft.MatMulNBits", floats(1, k), *weight, **how)
            inputs = floats(2, 3, k), *weight, zeros, None, floats(n)
            self.check("com.microsoft.MatMulNBits", *inputs, **how)
        weight, how = (integers(np.uint8, n, 2, 16), scales(n * 2)), how | {"bits": 4}
        self.check("com.microsoft.MatMulNBits", floats(3, k), *weight, floats(n * 2), **how)
        groups = np.zeros(k, np.int32)
        self.refused("g_idx", "com.microsoft.MatMulNBits", floats(k), *weight, None, groups, **how)

    def test_packed_embeddings(self):
        name, rows = "com.microsoft.GatherBlockQuantized", np.int64([[4, 0, -1], [2, 2, 1]])
        how = {"given": (1,), "block_size": 16}
        for bits, zeros in (
            (4, None),
            (4, integers(np.uint8, 5, 1)),
            (8, integers(np.uint8, 5, 2)),
        ):
            self.check(
                name, integers(np.uint8, 5, 4 * bits), rows, scales(5, 2), zeros, bits=bits, **how
            )
        data, zeros = (integers(np.int8, 5, size).astype(ml_dtypes.int4) for size in (24, 2))
        self.check(name, data, rows, scales(5, 2), zeros, **how)

    def test_between_quantised_tensors(self):
        for dtype in (np.uint8, np.int8):
            x, y = ((integers(dtype, *s), scales(), integers(dtype)) for s in ([2, 3, 4, 5], [5]))
            result = np.float32(0.031), integers(dtype) // dtype(2)
            for name, how in [
                ("Sigmoid", {}),
                ("LeakyRelu", {"alpha": 0.3}),
                ("GlobalAveragePool", {}),
                ("GlobalAveragePool", {"channels_last": 1}),
                ("AveragePool", {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1]}),
                ("AveragePool", {"kernel_shape": [2, 2], "channels_last": 1}),
            ]:
                self.check(f"com.microsoft.QLinear{name}", *x, *result, **how)
            self.check("com.microsoft.QLinearAdd", *x, *y, *result)
            self.check("com.microsoft.QLinearMul", *x, *y, *result)
            self.check(
                "com.microsoft.QLinearConcat", *result, *x, x[0], *y[1:], given=(2, 5), axis=1
            )

    def test_softmax(self):
        x, result = (
            (integers(np.uint8, 2, 3, 4), scales(), np.uint8(7)),
            (np.float32(1 / 256), np.uint8(0)),
        )
        for version in (11, 13):
            self.check("com.microsoft.QLinearSoftmax", *x, *result, axis=1, opset_=version)


if __name__ == "__main__":
    tap.main()
