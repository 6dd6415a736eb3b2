"""How results are judged."""

import math

import numpy as np

# By how the weights are stored.
TOLERANCES = {"f32": 1e-3, "f16": 5e-3, "q8": 0.05, "int8": 0.25}


def relative_error(result: np.ndarray, expected: np.ndarray) -> float:
    """The norm of the difference, over that of what was expected."""
    if result.size != expected.size:
        return math.inf
    wanted = expected.astype(np.float64).ravel()
    return float(np.linalg.norm(result.ravel() - wanted) / np.linalg.norm(wanted))
