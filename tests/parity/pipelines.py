"""scikit-learn's pipelines, converted by skl2onnx and run by the command."""

import functools
import subprocess
import warnings

import numpy as np
from skl2onnx import to_onnx
from sklearn import (
    compose,
    datasets,
    decomposition,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.pipeline import make_pipeline

import onnx
from onnx import numpy_helper

TOLERANCE = 1e-4  # of the largest magnitude in each output


def scaled(estimator):
    return make_pipeline(preprocessing.StandardScaler(), estimator)


def by_column(estimator):
    """The first column holds categories, and the others have gaps."""
    numbers = make_pipeline(impute.SimpleImputer(), preprocessing.RobustScaler())
    encoder = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = compose.make_column_transformer((encoder, [0]), (numbers, [1, 2, 3, 4]))
    return make_pipeline(columns, estimator)


def split(x, y):
    order = np.random.default_rng(1).permutation(len(x))
    x, y = x[order].astype(np.float32), y[order]
    return x[50:], y[50:], x[:50]


def three_names():
    x, y = datasets.load_wine(return_X_y=True)
    return split(x, np.array(["barolo", "grignolino", "barbera"])[y])


def two_numbers():
    return split(*datasets.load_breast_cancer(return_X_y=True))


def amounts():
    return split(*datasets.load_diabetes(return_X_y=True))


def with_gaps():
    x, y = datasets.load_wine(return_X_y=True)
    x[np.random.default_rng(1).random(x.shape) < 0.1] = np.nan
    x[:, 0] = np.arange(len(x)) % 4
    return split(x[:, :5], y)


CLASSIFIERS = {
    "logistic": scaled(linear_model.LogisticRegression()),
    "linear_svc": svm.LinearSVC(),
    "svc": scaled(svm.SVC(probability=True)),
    "tree": tree.DecisionTreeClassifier(),
    "forest": ensemble.RandomForestClassifier(),
    "boosting": ensemble.GradientBoostingClassifier(),
    "bayes": scaled(naive_bayes.GaussianNB()),
    "neighbors": scaled(neighbors.KNeighborsClassifier()),
    "perceptron": scaled(neural_network.MLPClassifier()),
}
PIPELINES = {
    f"{name}_{kind}": (estimator, data)
    for name, estimator in CLASSIFIERS.items()
    for kind, data in (("binary", two_numbers), ("named", three_names))
} | {
    "ridge": (
        make_pipeline(preprocessing.Normalizer(), decomposition.PCA(5), linear_model.Ridge()),
        amounts,
    ),
    "binarized": (
        make_pipeline(preprocessing.Binarizer(), linear_model.LinearRegression()),
        amounts,
    ),
    "svr": (scaled(svm.SVR(kernel="poly")), amounts),
    "extra_trees": (ensemble.ExtraTreesRegressor(), amounts),
    "boosted_amounts": (ensemble.GradientBoostingRegressor(), amounts),
    # No trees here: the file's scaler rounds differently, and moves samples across splits.
    "columns": (by_column(linear_model.LogisticRegression()), with_gaps),
}


def read_output(path, port):
    """ZipMap's maps become rows again."""
    if port.type.HasField("tensor_type"):
        return numpy_helper.to_array(onnx.load_tensor(path))
    maps = numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    return np.array([list(row.values()) for row in maps])


def answers(estimator, x):
    if hasattr(estimator, "predict_proba"):
        return [estimator.predict(x), estimator.predict_proba(x)]
    return [estimator.predict(x)]


def check(build, folder, estimator, data):
    train, targets, x = data()
    np.random.seed(1)
    with warnings.catch_warnings(action="ignore"):
        model = to_onnx(estimator.fit(train, targets), x)
    onnx.save(model, folder / "pipeline.onnx")
    np.save(folder / "samples.npy", x)
    command = [build / "cameo", "run", folder / "pipeline.onnx", "--input", folder / "samples.npy"]
    command += ["--provider", "cpu", "--output-dir", folder, "--format", "pb"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    findings = []
    for i, expected in enumerate(answers(estimator, x)):
        actual = read_output(folder / f"output_{i}.pb", model.graph.output[i]).reshape(
            expected.shape
        )
        if expected.dtype.kind == "f":
            error = np.abs(actual - expected).max() / np.abs(expected).max()
            assert error < TOLERANCE, f"output {i} is off by {error:.1e}"
            findings.append(f"within {error:.1e}")
        else:
            assert np.array_equal(actual, expected), "the labels differ"
            findings.append("labels equal")
    return ", ".join(findings)


def checks(build, folder):
    for name, details in PIPELINES.items():
        yield f"sklearn_{name}", functools.partial(check, build, folder, *details)
