"""The float operators of the domain com.microsoft, judged by ONNX Runtime."""

import itertools

import numpy as np
import running
import tap
from one_node import Case
from running import floats, random

M = "com.microsoft."


def ids(limit, *shape):
    return random.integers(0, limit, shape, np.int32)


def present(inputs, *constants):
    return [i for i, x in enumerate(inputs) if x is not None and i not in constants]


class Layers(Case):
    def test_activations(self):
        x = floats(2, 3, 8) * 3
        self.check(M + "Gelu", x)
        self.check(M + "BiasGelu", x, floats(8))
        self.check(M + "FastGelu", x)
        self.check(M + "FastGelu", x, floats(8))
        self.check(M + "QuickGelu", x)
        self.check(M + "QuickGelu", x, alpha=1.0)

    def test_convolutions(self):
        inputs = floats(2, 4, 5, 5), floats(6, 2, 3, 3), floats(6), floats(2, 6, 5, 5)
        how = {"group": 2, "pads": [1, 1, 1, 1]}
        self.check(M + "FusedConv", *inputs, **how)
        for name in ("Relu", "Tanh", "Sigmoid"):
            self.check(M + "FusedConv", *inputs, activation=name, **how)
        for name, given in {
            "LeakyRelu": [0.2],
            "Clip": [0.0, 6.0],
            "HardSigmoid": [0.3, 0.4],
        }.items():
            self.check(
                M + "FusedConv", *inputs[:2], activation=name, activation_params=given, **how
            )
        self.refused("'Cube' is not supported", M + "FusedConv", *inputs, activation="Cube", **how)
        self.refused("needs 2 parameters", M + "FusedConv", *inputs, activation="Clip", **how)

    def test_gemm(self):
        for name, given in {
            "Relu": {},
            "Softplus": {},
            "LeakyRelu": {"activation_alpha": 0.2},
            "Elu": {"activation_alpha": 0.7},
            "HardSigmoid": {"activation_alpha": 0.3, "activation_beta": 0.4},
            "Selu": {"activation_alpha": 1.5, "activation_gamma": 1.1},
        }.items():
            inputs = floats(3, 4), floats(5, 4), floats(5)
            self.check(M + "FusedGemm", *inputs, transB=1, beta=0.5, activation=name, **given)

    def test_matmul(self):
        names = ["transA", "transB", "transBatchA", "transBatchB"]
        for flags in itertools.product([0, 1], repeat=4):
            how = dict(zip(names, flags, strict=True))
            a, b = floats(3, 3, 3, 3), floats(3, 3, 3, 3)
            self.check(M + "FusedMatMul", a, b, given=(0, 1), alpha=0.25, **how)

    def test_norms(self):
        x, weight = floats(2, 3, 8) + 2, floats(8)
        self.check("LayerNormalization", x, weight, floats(8), opset=11, epsilon=0.1)
        self.check("SimplifiedLayerNormalization", x, weight, opset=14, outputs=("y", "inverse"))
        self.check("SimplifiedLayerNormalization", x, floats(3, 8), axis=1, epsilon=0.1)
        for skip in (floats(2, 3, 8), floats(3, 8)):
            how = {"given": (0, 1), "outputs": ("y", "", "", "sum"), "epsilon": 0.1}
            self.check(M + "SkipLayerNormalization", x, skip, weight, floats(8), floats(8), **how)
            self.check(M + "SkipLayerNormalization", x, skip, weight)
            self.check(M + "SkipSimplifiedLayerNormalization", x, skip, weight, floats(8), **how)
        self.refused(
            "statistics", M + "SkipLayerNormalization", x, x, weight, outputs=("y", "mean")
        )

    def test_halves_are_summed_in_f32(self):
        self.tolerance = 2e-3
        x = (floats(2, 3, 8) * 3000 + 40000).astype(np.float16)
        wide = 2 * x.astype(float)
        expected = [(wide / np.sqrt((wide**2).mean(2, keepdims=True))).astype(np.float16)]
        name = M + "SkipSimplifiedLayerNormalization"
        self.check(name, x, x, np.ones(8, np.float16), expected=expected)

    def test_embeddings(self):
        mask = np.int32([[1, 1, 1], [1, 0, 0]])
        for segments, extra in ((floats(2, 8), [mask, ids(6, 2, 3)]), (None, [])):
            kinds = None if segments is None else ids(2, 2, 3)
            inputs = [
                ids(9, 2, 3),
                kinds,
                floats(9, 8),
                floats(6, 8),
                segments,
                floats(8),
                floats(8),
                *extra,
            ]
            how = {"given": present(inputs, 2, 3, 4, 5, 6), "outputs": ("y", "lengths", "sum")}
            self.check(M + "EmbedLayerNormalization", *inputs, **how)


def masks(queries, keys):
    rows = np.int32([[1] * keys, [0] + [1] * (keys - 2) + [0]])
    whole = ids(2, 2, queries, keys) | np.int32(np.arange(keys) == 0)
    return [None, np.int32([keys, 2]), rows, whole]


class Attention(Case):
    def test_rotary(self):
        name, positions = M + "RotaryEmbedding", ids(9, 2, 3).astype(np.int64)
        for interleaved, x, places in itertools.product(
            [0, 1], [floats(2, 3, 16), floats(2, 2, 3, 8)], [positions, np.int64([4])]
        ):
            how = {"given": (0, 1), "interleaved": interleaved}
            self.check(name, x, places, floats(9, 4), floats(9, 4), **how)
            part = {"rotary_embedding_dim": 4, "num_heads": 2}
            self.check(name, x, places, floats(9, 2), floats(9, 2), **how, **part)
        self.refused("a scale", name, x, places, floats(9, 4), floats(9, 4), scale=2.0)

    def test_with_its_own_projection(self):
        name, first = M + "Attention", [floats(2, 3, 6), floats(6, 24), floats(24)]
        for mask, causal in itertools.product([*masks(3, 3), np.int32([3, 2, 0, 1])], [0, 1]):
            if causal and mask is not None and mask.ndim < 3:
                mask = np.int32([3, 2])  # the first query must see something
            inputs = [*first, mask]
            self.check(
                name, *inputs, given=present(inputs, 1, 2), num_heads=2, unidirectional=causal
            )
        self.check(name, *first, None, None, floats(1, 2, 3, 3), num_heads=2, scale=0.2)
        self.check(name, *first, masks(3, 3)[2], num_heads=2, mask_filter_value=-1.5)
        self.check(name, *first, num_heads=2, qkv_hidden_sizes=[6, 6, 12])
        how = {"given": (0, 3, 4), "outputs": ("y", "present"), "num_heads": 2, "unidirectional": 1}
        self.check(name, *first, masks(3, 8)[2], floats(2, 2, 2, 5, 4), **how)
        self.refused("do_rotary", name, *first, num_heads=2, do_rotary=1)

    def test_multi_head(self):
        name, query = M + "MultiHeadAttention", floats(2, 3, 8)
        for mask, bias in itertools.product(masks(3, 5), [None, floats(28)]):
            inputs = [query, floats(2, 5, 8), floats(2, 5, 12), bias, mask, floats(2, 1, 3, 5)]
            self.check(name, *inputs, given=present(inputs, 3), num_heads=2, scale=0.3)
        self.check(
            name, query, floats(2, 2, 5, 4), floats(2, 2, 5, 4), given=(0, 1, 2), num_heads=2
        )
        for causal, past in itertools.product([0, 1], [0, 4]):
            inputs = [query, floats(2, 3, 8), floats(2, 3, 8), floats(24), None, None]
            inputs += [floats(2, 2, past, 4), floats(2, 2, past, 4)]
            how = {"given": present(inputs, 3), "outputs": ("y", "keys", "values")}
            self.check(name, *inputs, num_heads=2, unidirectional=causal, **how)
        self.refused("packed keys", name, floats(2, 3, 2, 3, 4), num_heads=2)

    def grouped(self, length, pasts, capacity, *extra, packed=False, **how):
        """`pasts` are the numbers of tokens that the rows of a cache of that capacity hold."""
        batch, total = len(pasts), max(pasts) + length
        new = [floats(batch, length, heads * 16) for heads in (4, 2, 2)]
        used = np.arange(capacity)[:, None] < np.reshape(pasts, (-1, 1, 1, 1))
        inputs = [np.concatenate(new, 2), None, None] if packed else new
        inputs += [floats(batch, 2, capacity, 16) * used for _ in range(2)]
        inputs += [np.int32(pasts) + length - 1, np.array(total, np.int32), *extra]
        how |= {"given": present(inputs, 6, 7, 8, 11), "outputs": ("y", "keys", "values")}
        self.check(M + "GroupQueryAttention", *inputs, num_heads=4, kv_num_heads=2, **how)

    def test_grouped_queries(self):
        tables = floats(12, 8), floats(12, 8)
        for step in [(5, [0, 0], 0), (5, [0], 9), (1, [4, 2], 4), (1, [3, 6], 9), (3, [4], 4)]:
            length, pasts, _ = step
            bias = floats(1, 4, length, max(pasts) + length)
            positions = ids(6, len(pasts), 1) + np.arange(length)
            self.grouped(*step)
            self.grouped(*step, *tables, packed=True, do_rotary=1, scale=0.1)
            self.grouped(
                *step,
                *tables,
                positions * any(pasts) + np.arange(length) * (not any(pasts)),
                do_rotary=1,
                rotary_interleaved=1,
            )
            self.grouped(*step, None, None, None, bias, local_window_size=2)
            self.grouped(*step, None, None, None, bias, softcap=1.5, smooth_softmax=1)
            self.grouped(*step, None, None, None, None, floats(4))

    def test_a_quantised_cache_is_refused(self):
        inputs = [floats(1, 1, 48), *[None] * 4, np.int32([0]), np.int32(1), *[None] * 5, floats(1)]
        how = {"num_heads": 1, "kv_num_heads": 1}
        self.refused("input 12 is not supported", M + "GroupQueryAttention", *inputs, **how)


class Generation(running.Case):
    def test_a_total_length_that_comes_from_the_mask(self):
        """As in published decoders. Some of those also leave out the domain's import."""
        text = """(float[b, s, 64] q, float[b, s, 32] k, float[b, 2, p, 16] past, int64[b, t] mask)
            => (float[b, s, 64] y, float[b, 2, t, 16] keys, float[b, 2, t, 16] values) {
            shape = Shape(mask)
            length = Gather(shape, one)
            total = Cast<to = 6>(length)
            counts = ReduceSum(mask, ones)
            places = Sub(counts, ones)
            last = Cast<to = 6>(places)
            y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(
                q, k, k, past, past, last, total)
        }"""
        steps = [
            [floats(1, s, 64), floats(1, s, 32), floats(1, 2, p, 16), np.ones((1, s + p), np.int64)]
            for s, p in ((4, 0), (1, 4), (1, 5))
        ]
        self.check_sets(running.model_of(text, one=np.int64(1), ones=np.int64([1])), steps)


if __name__ == "__main__":
    tap.main()
