"""The first opsets, which the judges know by their later forms."""

from operator_trials import Trial, setting

from .dice import draws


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
