"""The domain ai.onnx.ml, judged by ONNX Runtime."""

import itertools

import numpy as np
import tap
from one_node import Case, build
from running import floats, judge, random

from onnx import TensorProto, helper, numpy_helper

ML = "ai.onnx.ml."
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
BOTH = ("label", "scores")


def numbers(count):
    return floats(count).tolist()


def strings(*items):
    return np.array(items, object)


class Features(Case):
    def test_scaling(self):
        for x in (floats(3, 4), floats(4).astype(float), np.int64([[1, -2, 3, 4], [0, 0, 0, 0]])):
            self.check(ML + "Scaler", x, offset=numbers(4), scale=numbers(4))
            self.check(ML + "Scaler", x, offset=[0.5], scale=[3.0])
            for norm in ("MAX", "L1", "L2"):
                self.check(ML + "Normalizer", x, norm=norm)

    def test_replacing(self):
        x = np.float32([[1, np.nan, 0], [np.nan, 2, -1]])
        for marker, values in itertools.product([np.nan, 0.0, 2.0], [[7.0], [7.0, 8.0, 9.0]]):
            self.check(ML + "Imputer", x, replaced_value_float=marker, imputed_value_floats=values)
        how = {"replaced_value_int64": -1, "imputed_value_int64s": [2**60 + 1, 5]}
        self.check(ML + "Imputer", np.int64([[-1, 3], [4, -1]]), **how)
        self.check(ML + "Binarizer", np.float32([[0.5, 0.6], [-1, 2]]), threshold=0.5)

    def test_choosing_and_joining(self):
        for x in (floats(2, 3, 4), floats(4), strings(["a", "b", "c"], ["d", "e", "f"])):
            self.check(ML + "ArrayFeatureExtractor", x, np.int64([[2], [0]]), given=(0, 1))
        for place in (-1, 4):
            inputs, how = (floats(2, 4), np.int64([place])), {"given": (0, 1), "verdict": "failed"}
            self.refused("out of range", ML + "ArrayFeatureExtractor", *inputs, **how)
        parts = floats(2, 3), floats(2, 1), floats(2, 2)
        self.check(ML + "FeatureVectorizer", *parts, given=(0, 1, 2), inputdimensions=[2, 3, 2])


def mapping(keys, values, items):
    tensor = helper.make_tensor_type_proto(values, [])
    return helper.make_map_type_proto(keys, tensor), items


class Lookups(Case):
    def test_labels(self):
        lists = {
            "strings": ["b", "a", "é"],
            "int64s": [2**60 + 1, -4, 0],
            "floats": [0.5, np.nan, 0.0],
        }
        inputs = {
            "strings": strings(["a", "é"], ["", "b"]),
            "int64s": np.int64([0, 2**60, 2**60 + 1, -4]),
            "floats": np.float32([np.nan, -0.0, 0.5, 3]),
        }
        for keys, values in itertools.product(lists, repeat=2):
            how = {f"keys_{keys}": lists[keys], f"values_{values}": lists[values]}
            # ONNX Runtime finds a NaN only from version 4.
            self.check(ML + "LabelEncoder", inputs[keys], opset=4 if keys == "floats" else 2, **how)
        how = {"keys_int64s": [1, 2, 1], "values_floats": [1.0, 2.0, 3.0], "default_float": 9.0}
        last_wins = [np.float32([3, 9])]
        self.check(ML + "LabelEncoder", np.int64([1, 5]), opset=4, expected=last_wins, **how)
        self.refused("cannot look up F32", ML + "LabelEncoder", floats(2), opset=4, **how)

    def test_categories(self):
        defaults = {"default_int64": -7, "default_string": "none"}
        for x in (strings("b", "z", "a"), np.int64([[1, 9], [0, 5]])):
            self.check(ML + "LabelEncoder", x, classes_strings=["a", "b"], **defaults)
            self.check(
                ML + "CategoryMapper", x, cats_strings=["a", "b"], cats_int64s=[9, 1], **defaults
            )

    def test_one_hot(self):
        self.check(ML + "OneHotEncoder", strings(["b"], ["z"]), cats_strings=["a", "b"])
        for x in (np.int64([4, 2, 3]), np.float32([[4.5, 1]])):
            self.check(ML + "OneHotEncoder", x, cats_int64s=[2, 4, 1])
        how = {"cats_int64s": [4], "zeros": 0, "verdict": "failed"}
        self.refused("element 1 is none of its", ML + "OneHotEncoder", np.int64([4, 2]), **how)

    def test_from_maps(self):
        words = mapping(
            TensorProto.STRING, TensorProto.FLOAT, {"c": np.float32(8), "a": np.float32(4)}
        )
        self.check(ML + "DictVectorizer", words, string_vocabulary=["a", "c", "b"])
        places = mapping(
            TensorProto.INT64, TensorProto.FLOAT, {3: np.float32(2.5), 1: np.float32(-1)}
        )
        self.check(ML + "DictVectorizer", places, int64_vocabulary=[1, 2, 3])
        for to, form in itertools.product(["TO_FLOAT", "TO_INT64"], ["DENSE", "SPARSE"]):
            self.check(ML + "CastMap", places, cast_to=to, map_form=form, max_map=5)

    def test_to_maps(self):
        for x in (floats(3, 2), floats(2)):
            self.check(ML + "ZipMap", x, classlabels_strings=["no", "yes"])
            self.check(ML + "ZipMap", x, classlabels_int64s=[3, 7])


class Linear(Case):
    def test_classifiers_and_regressors(self):
        for x, transform in itertools.product([floats(5, 4), floats(4)], TRANSFORMS):
            how = {
                "coefficients": numbers(12),
                "intercepts": numbers(3),
                "post_transform": transform,
            }
            self.check(ML + "LinearClassifier", x, outputs=BOTH, classlabels_ints=[4, 2, 9], **how)
            if x.ndim == 2:
                self.check(ML + "LinearRegressor", x, targets=3, **how)
        x = np.int64([[1, -2, 0, 3], [0, 2, 2, -1]])
        self.check(
            ML + "LinearClassifier", x, outputs=BOTH, classlabels_strings=["a", "b", "c"], **how
        )
        self.check(ML + "LinearRegressor", floats(5, 4), coefficients=numbers(4))

    def test_one_row_of_coefficients_scores_the_second_class(self):
        how = {"coefficients": [2.0], "intercepts": [1.0], "classlabels_ints": [5, 6]}
        expected = [np.int64([6, 5]), np.float32([[-3, 3], [1, -1]])]
        self.check(
            ML + "LinearClassifier", np.float32([[1], [-1]]), outputs=BOTH, expected=expected, **how
        )

    def test_probit_inverts_the_normal_distribution(self):
        z = np.float32([[-3], [-1.2], [0], [0.01], [2.5]])
        p = np.float32([[0.001349898], [0.11506967], [0.5], [0.503989356], [0.993790335]])
        self.check(
            ML + "LinearRegressor", p, coefficients=[1.0], post_transform="PROBIT", expected=[z]
        )

    def test_support_vectors(self):
        x = floats(7, 4)
        for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID"):
            how = {
                "kernel_type": kernel,
                "kernel_params": [0.3, 0.2, 3.0],
                "support_vectors": numbers(24),
            }
            for one_class in (0, 1):
                rest = {
                    "n_supports": 6,
                    "coefficients": numbers(6),
                    "rho": [0.1],
                    "one_class": one_class,
                }
                self.check(ML + "SVMRegressor", x, **how, **rest)
            for counts in ([2, 4], [1, 2, 2, 1]):
                classes, pairs = len(counts), len(counts) * (len(counts) - 1) // 2
                rest = {
                    "vectors_per_class": counts,
                    "classlabels_ints": [7, 3, 5, 1][:classes],
                    "outputs": BOTH,
                }
                rest |= {"coefficients": numbers(6 * (classes - 1)), "rho": numbers(pairs)}
                self.check(ML + "SVMClassifier", x, **how, **rest)
                self.check(
                    ML + "SVMClassifier",
                    x,
                    **how,
                    **rest,
                    prob_a=numbers(pairs),
                    prob_b=numbers(pairs),
                )
        how = {"kernel_params": [0.0, 0.0, 0.0], "rho": [0.5]}
        self.check(ML + "SVMRegressor", x, coefficients=numbers(4), **how)
        how |= {"classlabels_strings": ["a", "b", "c"], "rho": [0.5] * 3, "outputs": BOTH}
        self.check(ML + "SVMClassifier", x, coefficients=numbers(12), **how)


def samples():
    """Few values, so that many lie on a split."""
    x = random.integers(-2, 3, (70, 4)).astype(np.float32)
    x[random.random(x.shape) < 0.1] = np.nan
    return x


def forest(prefix, targets, positive=False):
    """Three full trees, each of 7 branches and 8 leaves, and one that is a leaf alone."""
    nodes = [(tree, i) for tree in (0, 1, 2) for i in range(15)] + [(3, 0)]
    leaves = [(tree, i) for tree, i in nodes if i >= 7 or tree == 3]
    weights = [(*leaf, target) for leaf in leaves for target in targets]
    values = floats(len(weights))
    return {
        "nodes_treeids": [tree for tree, _ in nodes],
        "nodes_nodeids": [i for _, i in nodes],
        "nodes_modes": ["LEAF" if node in leaves else str(random.choice(MODES)) for node in nodes],
        "nodes_featureids": random.integers(0, 4, len(nodes)).tolist(),
        "nodes_values": random.integers(-1, 2, len(nodes)).astype(float).tolist(),
        "nodes_missing_value_tracks_true": random.integers(0, 2, len(nodes)).tolist(),
        "nodes_truenodeids": [0 if node in leaves else 2 * node[1] + 1 for node in nodes],
        "nodes_falsenodeids": [0 if node in leaves else 2 * node[1] + 2 for node in nodes],
        f"{prefix}_treeids": [tree for tree, _, _ in weights],
        f"{prefix}_nodeids": [i for _, i, _ in weights],
        f"{prefix}_ids": [target for _, _, target in weights],
        f"{prefix}_weights": (np.abs(values) / 6 if positive else values).tolist(),
    }


class Trees(Case):
    def test_regressors(self):
        name = ML + "TreeEnsembleRegressor"
        for aggregate in ("SUM", "AVERAGE", "MIN", "MAX"):
            how = {"aggregate_function": aggregate, "opset": 3}
            self.check(name, samples(), n_targets=1, **forest("target", [0]), **how)
            self.check(
                name,
                samples(),
                n_targets=3,
                base_values=[1.0, 0.0, 2.0],
                **forest("target", [0, 2]),
                **how,
            )

    def test_f64_splits_stay_wide(self):
        trees = forest("target", [0])
        for key in ("nodes_values", "target_weights"):
            trees[f"{key}_as_tensor"] = numpy_helper.from_array(np.array(trees.pop(key)) + 1e-12)
        self.check(
            ML + "TreeEnsembleRegressor", samples().astype(float), n_targets=1, opset=3, **trees
        )

    def test_classifiers(self):
        name, x = ML + "TreeEnsembleClassifier", samples()
        for transform in TRANSFORMS:
            how = {"outputs": BOTH, "post_transform": transform, "base_values": numbers(3)}
            self.check(
                name, x, classlabels_strings=["x", "y", "z"], **forest("class", [0, 1, 2]), **how
            )
        how = {"outputs": BOTH, "classlabels_int64s": [4, 8]}
        self.check(name, x, **forest("class", [0], positive=True), **how)
        self.check(name, x, **forest("class", [0]), **how)
        self.check(
            name, x, **forest("class", [0]), base_values=[0.3], post_transform="LOGISTIC", **how
        )

    def test_lists_and_sets(self):
        for aggregate, dtype in itertools.product(range(4), [np.float32, np.float64]):
            trees = {
                "tree_roots": [0, 3],
                "nodes_modes": numpy_helper.from_array(np.uint8([6, 1, 6, 5])),
                "nodes_featureids": [0, 1, 2, 3],
                "nodes_splits": numpy_helper.from_array(np.array([0, 1, 0, -1], dtype)),
                "membership_values": numpy_helper.from_array(
                    np.array([-2, 0, 1, np.nan, 2, np.nan], dtype)
                ),
                "nodes_missing_value_tracks_true": [0, 1, 1, 0],
                "nodes_truenodeids": [1, 0, 2, 4],
                "nodes_trueleafs": [0, 1, 1, 1],
                "nodes_falsenodeids": [2, 1, 3, 5],
                "nodes_falseleafs": [0, 1, 1, 1],
                "leaf_targetids": [0, 1, 0, 1, 1, 0],
                "leaf_weights": numpy_helper.from_array(floats(6).astype(dtype)),
            }
            how = {"opset": 5, "n_targets": 2, "aggregate_function": aggregate}
            x = samples().astype(dtype)
            self.check(ML + "TreeEnsemble", x, **trees, **how)
        # ONNX Runtime takes 1 for the logistic function, and the specification for softmax.
        powers = np.exp(judge(*build(ML + "TreeEnsemble", [x], False, **trees, **how))[0])
        expected = [powers / powers.sum(1, keepdims=True)]
        self.check(ML + "TreeEnsemble", x, **trees, **how, post_transform=1, expected=expected)

    def test_damaged_trees_are_refused(self):
        for key, value, text in [
            ("nodes_truenodeids", 0, "form a cycle"),
            ("nodes_falsenodeids", 99, "leads to no node"),
            ("nodes_nodeids", 1, "have the same id"),
            ("nodes_featureids", -1, "feature of a node is out of range"),
            ("nodes_featureids", 4, "read 5 features"),
            ("nodes_modes", "BRANCH_ODD", "mode of a node is not supported"),
            ("target_ids", 1, "target of a weight is out of range"),
            ("target_nodeids", 99, "is at no leaf"),
        ]:
            trees = forest("target", [0])
            trees[key][0] = value
            self.refused(text, ML + "TreeEnsembleRegressor", samples(), **trees)
        trees["nodes_values"].pop()
        self.refused(
            "'nodes_values' must have 46", ML + "TreeEnsembleRegressor", samples(), **trees
        )


if __name__ == "__main__":
    tap.main()
