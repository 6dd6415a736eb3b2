"""Normalizations, losses and optimizers."""

import numpy as np
from operator_trials import TRAINING, Trial

from .dice import FLOATS, draws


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
