"""Operators over random attributes, types, sizes and opsets, against the judges of operator_trials.

SEEDS=0:500 tries more, and DRAWS=resize,pad only those functions of draws/.
"""

import os
import unittest
import zlib
from collections import Counter

import numpy as np
import tap
from built import PROVIDERS, needs_vulkan
from draws import DRAWS, Dice
from operator_trials import TRAINING, Trial, difference, run, setting, verdict
from running import floats, model_of

from onnx import helper


def drawn(seeds):
    names = os.environ.get("DRAWS", "").split(",")
    for draw in [draw for draw in DRAWS if draw.__name__ in names] or DRAWS:
        for seed in range(*map(int, os.environ.get("SEEDS", seeds).split(":"))):
            dice = Dice([zlib.crc32(draw.__name__.encode()), seed])
            trial = draw(dice)
            trial.dynamic = dice.pick(False, True)
            yield draw.__name__, seed, trial


class RandomTrials(unittest.TestCase):
    def judge(self, trials, provider):
        tried, unjudged = Counter(), Counter()
        results = run([trial for _, _, trial in trials], provider)
        for (name, seed, trial), result in zip(trials, results, strict=True):
            wrong = verdict(trial, result)
            tried[name] += 1
            unjudged[name] += wrong == "unjudged"
            if wrong and (wrong != "unjudged" or result.error):
                with self.subTest(f"{name}, seed {seed}"):
                    self.fail(f"{trial}: {result.error or wrong}")
        print(f"# {tried.total()} trials on {provider}, of which no judge ran {unjudged.total()}")
        self.assertEqual([name for name in tried if unjudged[name] > 1 + tried[name] / 5], [])

    def test_on_the_cpu(self):
        self.judge([*drawn("0:16")], "cpu")

    @needs_vulkan
    def test_on_vulkan_with_no_fallback(self):
        def is_single(trial):
            inputs = [x.dtype for x in trial.inputs if x is not None]
            return "float64" not in inputs and 11 not in trial.attributes.values()

        self.judge([each for each in drawn("0:1") if is_single(each[2])], "vulkan")


class Graph:
    """A trial of several nodes."""

    def __init__(self, text, opset, inputs, **initializers):
        self.proto, self.inputs = model_of(text, opset, **initializers), inputs
        self.proto.opset_import.append(helper.make_opsetid(TRAINING, 1))

    def model(self):
        return self.proto

    def feeds(self):
        return dict(enumerate(self.inputs))


class Case(unittest.TestCase):
    def outputs(self, *trials):
        results = run(trials)
        self.assertEqual([result.error for result in results if result.error], [])
        return [result.session for result in results]

    def assert_gives(self, pairs, provider="cpu"):
        results = run([trial for trial, _ in pairs], provider)
        for number, ((trial, expected), result) in enumerate(zip(pairs, results, strict=True)):
            with self.subTest(number=number, trial=str(trial)):
                self.assertEqual(result.error, "")
                self.assertIsNone(difference(result.session, expected))
                self.assertIsNone(difference(result.module, expected))

    def assert_fail(self, pairs):
        results = run([trial for trial, _ in pairs])
        for (trial, text), result in zip(pairs, results, strict=True):
            with self.subTest(str(trial)):
                self.assertIn(text, result.error)


def single(*values):
    return np.float32(values)


class FaultsOfOtherRuntimes(Case):
    """Each stands for a kind of fault that users have met elsewhere."""

    def trials(self):
        ones, values = np.ones((1, 1, 2, 2), "f"), single([[[1, 2], [3, 4]]])[0]
        blind = [ones, ones, values[None], np.array([[True, True], [False, False]])]
        window = {"kernel_shape": [2], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
        far, near = single(-90, -14, 0, 21, 90), single([0, 1, 2, 3])
        bytes_ = [np.full((4, 64), 255, np.uint8), np.full((64, 16), 127, np.int8)]
        integers = [np.int64([9, -9, 5, -5, 1, -(2**63)]), np.int64([-4, 4, -3, 3, 0, -1])]
        long_sums = """(float[1] x) => (float y) {
            ones = Expand(x, shape)
            same = Relu(ones)
            rows = ReduceSum<keepdims = 0>(same, last)
            y = ReduceMin<keepdims = 0>(rows)
        }"""
        padded_pool = """(float[1, 1, 1, 2] x) => (y) {
            padded = Pad(x, pads)
            y = MaxPool<kernel_shape = [1, 2]>(padded)
        }"""
        one_input_twice = "(float[1] x) => (float[1] y, float[1] x) { y = Neg(x) }"
        return [
            (Graph(one_input_twice, 17, [single(4.5)]), [single(-4.5), single(4.5)]),
            (Trial("MaxPool", 22, [single([[1, 2, 3, 4, 5]])], window), [single([[1, 3, 5]])]),
            (Trial("Softmax", 11, [np.zeros((2, 3, 4), "f")]), [np.full((2, 3, 4), 1 / 12, "f")]),
            (Trial("Div", 17, integers), [np.int64([-2, -2, -1, -1, 0, -(2**63)])]),
            (
                Graph(padded_pool, 17, [single([[[-1, -2]]])], pads=[0, 0, 0, 1, 0, 0, 0, 0]),
                [single([[[0, -1]]])],
            ),
            (
                Trial("LayerNormalization", 17, [near + 50000, np.ones(4, "f")]),
                [(near - 1.5) / np.float32(1.25001**0.5)],
            ),
            (Trial("Gelu", 20, [far], {"approximate": "tanh"}), [np.maximum(far, 0)]),
            (Trial("Attention", 23, blind), [single([[[2, 3], [0, 0]]])]),
            (Trial("Attention", 23, blind, {"softcap": 2.0}), [single([[[2, 3], [0, 0]]])]),
            (Trial("MatMulInteger", 17, bytes_), [np.full((4, 16), 64 * 255 * 127, np.int32)]),
            (Trial("MatMul", 17, [floats(3, 0), floats(0, 5)]), [np.zeros((3, 5), "f")]),
            *(
                (Graph(long_sums, 17, [single(1)], shape=shape, last=[-1]), [single(shape[1])[0]])
                for shape in ([70000, 260], [2, 9000000])
            ),
        ]

    def test_on_the_cpu(self):
        self.assert_gives(self.trials())

    @needs_vulkan
    def test_on_vulkan_with_no_fallback(self):
        self.assert_gives(self.trials(), "vulkan")


class RandomNumbers(Case):
    """The bounds are five standard errors wide, and the draws are the same in every test run."""

    COUNT = 20000

    def assert_near(self, samples, mean, variance):
        self.assertAlmostEqual(
            samples.mean(dtype=float), mean, delta=5 * (variance / samples.size) ** 0.5
        )

    def draws(self, operator, opset, inputs, options, outputs=1, seeds=(None, 3.0)):
        trials = [Trial(operator, opset, inputs, options | {"seed": s}, outputs) for s in seeds]
        return self.outputs(*trials)

    def test_uniform_and_normal_numbers(self):
        like, shape = [np.zeros(self.COUNT, np.int32)], {"shape": [self.COUNT]}
        for suffix, inputs, options in [("", [], shape), ("Like", like, {"dtype": 11})]:
            for [y] in self.draws(
                "RandomUniform" + suffix, 22, inputs, options | {"low": -1.0, "high": 3.0}
            ):
                self.assertEqual(y.dtype, "float64" if suffix else "float32")
                self.assertTrue(y.min() >= -1 and y.max() < 3)
                for share in (0.1, 0.5, 0.9):
                    self.assert_near(y < 4 * share - 1, share, share * (1 - share))
            for [y] in self.draws(
                "RandomNormal" + suffix, 1, inputs, options | {"mean": 2.0, "scale": 3.0}
            ):
                z = (y - 2) / 3
                for samples, mean, variance in [
                    (z, 0, 1),
                    (z**2, 1, 2),
                    (z**4, 3, 96),
                    (z[1:] * z[:-1], 0, 1),
                ]:
                    self.assert_near(samples, mean, variance)

    def test_bernoulli(self):
        chances = np.tile(single(0, 0.2, 0.9, 1), (self.COUNT, 1))
        for [y] in self.draws("Bernoulli", 15, [chances], {"dtype": 9}):
            self.assertEqual(y.dtype, bool)
            for column, chance in zip(y.T, chances[0], strict=True):
                self.assert_near(column, chance, chance * (1 - chance))

    def test_multinomial(self):
        chances = np.array([[0, 0.1, 0.6, 0.3, 0], [0.5, 0, 0, 0.25, 0.25]])
        logits = np.where(chances, np.log(chances + 1e-30) + 500, -np.inf).astype("f")
        for [y] in self.draws("Multinomial", 7, [logits], {"sample_size": self.COUNT}):
            self.assertEqual((y.dtype, y.shape), (np.int32, (2, self.COUNT)))
            for (row, outcome), chance in np.ndenumerate(chances):
                self.assert_near(y[row] == outcome, chance, chance * (1 - chance))

    def test_dropout_in_training(self):
        x = floats(self.COUNT)
        new = self.draws("Dropout", 13, [x, single(0.2)[0, ...], np.array(True)], {}, 2, (None, 3))
        for y, kept in new + self.draws("Dropout", 6, [x], {"ratio": 0.2}, 2, [None]):
            self.assert_near(kept, 0.8, 0.16)
            np.testing.assert_allclose(y, x * kept / 0.8, 1e-6)

    def test_only_a_seed_repeats_its_numbers(self):
        trials = [Trial("RandomNormal", 1, [], {"shape": [9], "seed": s}) for s in (None, 1.0, 2.0)]
        for provider in PROVIDERS:
            free, first, second = run(trials, provider)
            self.assertIsNotNone(difference(free.session, free.module))
            self.assertIsNone(difference(first.session, first.module))
            self.assertIsNotNone(difference(first.session, second.session))


class WhatNoJudgeRuns(Case):
    def test_long_transforms(self):
        """A matrix for either length would take terabytes."""
        pairs = []
        for length in (2**19, 200003):
            x = floats(1, length, 2)
            y = np.fft.fft(x.astype(float).view(complex), axis=1).view(float).astype("f")
            pairs.append((Trial("DFT", 20, [x]), [y]))
        self.assert_gives(pairs)

    def test_batch_norm_in_training_before_opset_14(self):
        x, [scale, shift, mean, variance] = floats(5, 3), floats(4, 3) ** 2
        own = [x.mean(0), x.var(0)]
        y = (x - own[0]) / np.sqrt(own[1] + 1e-5) * scale + shift
        expected = [y, 0.9 * mean + 0.1 * own[0], 0.9 * variance + 0.1 * own[1], *own]
        inputs = [x, scale, shift, mean, variance]
        self.assert_gives(
            [(Trial("BatchNormalization", v, inputs, {}, 5), expected) for v in (6, 9)]
        )

    def test_local_response_of_an_even_size(self):
        x = single([1, 2, 3]).reshape(1, 3, 1)
        trial = Trial("LRN", 13, [x], {"size": 2, "alpha": 2.0, "beta": 1.0, "bias": 0.0})
        self.assert_gives([(trial, [x / single([[5], [13], [9]])])])

    def test_local_response_of_nothing(self):
        empties = [floats(*shape) for shape in [(0, 2, 3), (2, 0, 3), (2, 3, 0), (1, 2, 2, 0)]]
        self.assert_gives(
            [
                (Trial("LRN", 13, [x], {"size": 3}, dynamic=dynamic), [x])
                for x in empties
                for dynamic in (False, True)
            ]
        )

    def test_blended_integers_are_rounded_and_saturate(self):
        x, sizes = np.uint8([0, 0, 255, 255]), setting([7])
        options = {"coordinate_transformation_mode": "align_corners"}
        self.assert_gives(
            [
                (
                    Trial("Resize", 19, [x, None, None, sizes], options | {"mode": mode}),
                    [np.uint8(y)],
                )
                for mode, y in [
                    ("linear", [0, 0, 0, 128, 255, 255, 255]),
                    ("cubic", [0, 0, 0, 128, 255, 255, 255]),
                ]
            ]
        )

    def test_bit_casts_inside_a_chain_that_fuses(self):
        text = """(float[n] x) => (y) {
            twice = Add(x, x)
            bits = BitCast<to = 6>(twice)
            cleared = BitwiseAnd(bits, mask)
            size = BitCast<to = 1>(cleared)
            y = Add(size, x)
        }"""
        x = floats(99)
        for provider in PROVIDERS:
            trial = Graph(text, 26, [x], mask=np.int32(2**31 - 1))
            self.assert_gives([(trial, [np.abs(2 * x) + x])], provider)

    def test_a_huge_region_takes_no_longer_than_the_image(self):
        inputs = [np.ones((1, 1, 4, 4), "f"), single([-1e6, -1e6, 1e6, 1e6]), np.int64([0])]
        [[y]] = self.outputs(Trial("RoiAlign", 16, inputs))
        self.assertAlmostEqual(y.item() * 4e12, 36, delta=0.01)

    def test_gradients_of_inner_values_at_other_points_and_twice(self):
        text = f"""(float[3] x, float[3] w, float[3] other) => (a, b, c) {{
            h = Mul(x, w)
            y = Sin(h)
            a = {TRAINING}.Gradient<xs = ["h"], y = "y">(other)
            b = {TRAINING}.Gradient<xs = ["x"], zs = ["w"], y = "y">(x, w)
            c = {TRAINING}.Gradient<xs = ["x"], zs = ["w"], y = "b">(x, w)
        }}"""
        x, w, other = floats(3, 3)
        expected = [np.cos(other), w * np.cos(x * w), -w * w * np.sin(x * w)]
        self.assert_gives([(Graph(text, 17, [x, w, other]), expected)])
        self.assert_fail(
            [
                (Graph(text.replace(old, new), 17, [x, w, other]), message)
                for old, new, message in [
                    ('["h"]', '["x"]', "'y' depends on 'w', which is in neither"),
                    ('y = "b"', 'y = "c"', "nothing before it computes 'c'"),
                    ("(other)", "(other, x)", "it needs an input for each"),
                ]
            ]
        )


class BadInput(Case):
    def test_an_index_out_of_range_is_an_error(self):
        x, image, box = floats(2, 3, 4), floats(1, 1, 2, 2), floats(1, 4)
        cell = [x, floats(1, 1, 4), floats(1, 1, 1), None]
        trials = [
            Trial("GatherND", 13, [x, np.int64([0, 3])]),
            Trial("GatherND", 13, [x, np.int64([1, -4])]),
            Trial("ScatterND", 18, [x, np.int64([[0, 3]]), box]),
            Trial(
                "ScatterElements",
                18,
                [box, np.int64([[0, 0, 0, 4]]), box],
                {"axis": 1, "reduction": "max"},
            ),
            Trial("TensorScatter", 24, [x, x[:, :2], np.int64([0, 2])]),
            Trial("TensorScatter", 24, [x, x[:, :1], np.int64([0, -1])]),
            Trial("ReverseSequence", 10, [x, np.int64([1, 3, 1])]),
            Trial("RNN", 14, [*cell, np.int32([1, 3, 1])]),
            Trial("RNN", 14, [*cell, np.int32([1, -1, 1])]),
            Trial("RoiAlign", 16, [image, box, np.int64([1])]),
            Trial("MaxRoiPool", 1, [image, single([-1, 0, 0, 1, 1])], {"pooled_shape": [1, 1]}),
            Trial("MaxUnpool", 11, [image, np.full(image.shape, 9)], {"kernel_shape": [2, 2]}),
        ]
        self.assert_fail([(trial, "out of range") for trial in trials])

    def test_messages_say_what_is_wrong(self):
        x, image = floats(2, 3, 1), floats(1, 4, 3, 3)
        self.assert_fail(
            [
                (Trial("Det", 11, [x]), "it needs square matrices"),
                (Trial("DFT", 20, [x, setting(0)]), "the length must be positive"),
                (Trial("DFT", 20, [x, None, setting(-1)]), "which is not the last"),
                (Trial("STFT", 17, [x, setting(1), floats(4)]), "a frame must fit the signal"),
                (Trial("GridSample", 20, [image, floats(1, 2, 2, 3)]), "must be [1, 2, 2, 2], not"),
                (Trial("GridSample", 20, [image, image], {"mode": "bicubic"}), "'bicubic' is not"),
                (Trial("DepthToSpace", 13, [image], {"blocksize": 0}), "'blocksize' cannot hold 0"),
                (Trial("Attention", 23, [image] * 3, {"is_causal": 2}), "must be 0 or 1, not 2"),
                (Trial("ReduceSum", 13, [x], {"keepdims": -1}), "'keepdims' must be 0 or 1"),
                (Trial("BitCast", 26, [x], {"to": 11}), "F64 has another width"),
                (Trial("BitShift", 11, [x, x], {"direction": "LEFT"}), "not defined for F32"),
                (Trial("RNN", 14, [x, x, x], {"activations": ["Cosh"]}), "'Cosh' is not supported"),
            ]
        )

    def test_a_region_cannot_have_endless_points(self):
        inputs = [floats(1, 1, 2, 2), floats(1, 4), np.int64([0])]
        trial = Trial("RoiAlign", 16, inputs, {"sampling_ratio": 2**31 - 1})
        self.assert_fail([(trial, "a sampling_ratio of over 64")])

    def test_shapes_that_would_broadcast_or_be_cut_to_fit(self):
        def labels(*shape):
            return np.zeros(shape, np.int64)

        scores, heads, table = floats(2, 3, 4, 5), floats(2, 2, 3, 4), floats(5, 2)
        losses = [
            [scores, labels(1, 4, 5)],
            [scores, labels(2, 3, 5)],
            [scores, labels(2, 5, 4)],
            [scores, labels(2, 4, 5), floats(4)],
            [scores, labels(2, 4, 5), floats(3, 1)],
        ]
        turns = [
            ([heads, floats(5, 3), floats(5, 3), labels(2, 3)], {}),
            ([heads, table, table, labels(2, 1)], {}),
            ([heads, table, table, labels(3)], {}),
            ([heads, floats(3, 2), floats(3, 2)], {}),
            ([heads, floats(2, 1, 2), floats(2, 1, 2)], {}),
            ([heads, table, table, labels(2, 3)], {"rotary_embedding_dim": 6}),
        ]
        attentions = [
            [heads, heads[:1], heads[:1]],
            [heads, heads, heads[:, :1]],
            [heads, heads, heads, floats(3, 4)],
            [heads, heads, heads, None, heads],
            [heads, heads, heads, None, heads, heads, labels(2)],
            [floats(2, 3, 8), heads, heads],
            [heads, heads.astype(np.float16), heads],
        ]
        trials = [
            *(Trial("NegativeLogLikelihoodLoss", 13, inputs) for inputs in losses),
            *(Trial("SoftmaxCrossEntropyLoss", 13, inputs) for inputs in losses),
            *(Trial("RotaryEmbedding", 23, *turn) for turn in turns),
            *(
                Trial("Attention", 24, inputs, {"softcap": cap, "q_num_heads": 2})
                for inputs in attentions
                for cap in (0.0, 2.0)
            ),
        ]
        trials += [Trial(**vars(trial) | {"dynamic": True}) for trial in trials]
        for trial, result in zip(trials, run(trials), strict=True):
            with self.subTest(str(trial)):
                self.assertTrue(result.error and not result.session and not result.module)


if __name__ == "__main__":
    tap.main()
