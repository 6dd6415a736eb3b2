"""Random ONNX graphs of the kinds that the CPU lays out, recognises and fuses, and near misses.

A graph knows the sizes of its channels alone, so that it can be fed the other sizes afresh.
"""

import numpy as np

import onnx
from onnx import helper, numpy_helper

CHANNELS = [1, 2, 3, 4, 5, 7, 8, 12, 15, 16, 17, 20, 24, 32, 33, 48, 65, 80]


class Graph:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.exposed = [], [], []
        self.inputs = {}  # each name's shape, in which a string is an axis of `sizes`
        self.sizes = {}  # what each such axis may be
        self.attends = False  # if so, a NaN may spread less far than it does through the pieces
        self.exposure = self.pick(0, 0, 0.1)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, count, *choices):
        return [self.pick(*choices) for _ in range(count)]

    def input(self, *shape):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = shape
        return name

    def constant(self, value):
        """A node's, so that it is neither trained nor rounded. Lists are of integers."""
        dtype = np.int64 if isinstance(value, list | int) else np.float32
        value = value if isinstance(value, np.ndarray) else np.asarray(value, dtype)
        self.nodes.append(
            helper.make_node(
                "Constant", [], [f"c{len(self.nodes)}"], value=numpy_helper.from_array(value)
            )
        )
        return self.nodes[-1].output[0]

    def weight(self, *shape, depth=1):
        name = f"w{len(self.weights)}"
        values = self.random.standard_normal(shape) / np.sqrt(max(depth, 1))
        self.weights.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def __call__(self, operator, *inputs, results=1, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        outputs = [f"v{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        self.exposed += [name for name in outputs if self.chance(self.exposure)]
        return outputs[0] if results == 1 else outputs

    def either(self, operator, a, b):
        return self(operator, *self.pick((a, b), (b, a)))

    def model(self, result, is_dynamic, shapes):
        ports = [
            helper.make_tensor_value_info(
                name, onnx.TensorProto.FLOAT, shape if is_dynamic else shapes[name]
            )
            for name, shape in self.inputs.items()
        ]
        results = [self("Identity", name) for name in [result, *self.exposed]]
        outputs = [onnx.ValueInfoProto(name=name) for name in results]
        graph = helper.make_graph(self.nodes, "random", ports, outputs, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)

    def draw_shapes(self):
        sizes = {axis: self.pick(*choices) for axis, choices in self.sizes.items()}
        return {name: [sizes.get(n, n) for n in shape] for name, shape in self.inputs.items()}


# ---- Elementwise ----


def near(g, value):
    return g.pick(*[value] * 15, value * 1.01)


def gelu(g, x):
    other = x if g.chance(0.9) else g("Neg", x)
    if g.chance(0.5):
        inner = g.pick(g("Div", other, near(g, 2**0.5)), g.either("Mul", other, near(g, 0.5**0.5)))
        step = g("Erf", inner)
    else:
        cube = g("Pow", x, g.pick(3.0, 3.0, 2.0)) if g.chance(0.5) else g("Mul", g("Mul", x, x), x)
        bent = g.either("Add", other, g.either("Mul", cube, near(g, 0.044715)))
        step = g("Tanh", g.either("Mul", bent, near(g, 0.7978845608)))
    factors = [x, near(g, 0.5), g.either("Add", step, near(g, 1.0))]
    first, second, third = (factors[i] for i in g.random.permutation(3))
    return g.either("Mul", g("Mul", first, second), third)


def activation(g, x):
    plain = "Relu Relu Sigmoid Tanh HardSwish HardSigmoid LeakyRelu Elu Softplus Gelu Abs Neg Sin"
    return g.pick(
        *[lambda: g(g.pick(*plain.split()), x)] * 6,
        lambda: g("Clip", x, g.pick(0.0, -1.0, 2.0), g.pick(6.0, 0.5, -0.5)),
        lambda: g.either("Min", g.either("Max", x, g.pick(0.0, 1.0, -1.0)), g.pick(0.5, 6.0)),
        lambda: g.either("Mul", x, g("Sigmoid", x)),
        lambda: g("Where", g("Less", x, 0.0), g("Mul", x, 0.1), x),
        lambda: g.either(g.pick("Add", "Sub", "Mul"), x, g.pick(0.5, 2.0, -1.0)),
        lambda: gelu(g, x),
    )()


def combination(g, a, b):
    return g.either(g.pick("Add", "Add", "Add", "Sub", "Mul", "Max", "Min"), a, b)


def tangle(g):
    """Elementwise ops on operands that broadcast, and lie in many ways."""
    rank = g.pick(1, 2, 3, 3, 4)
    largest = [5000, 300, 40, 17][rank - 1]
    axes = [f"n{axis}" for axis in range(rank)]
    g.sizes = dict.fromkeys(axes, (1, 2, 3, 8, 15, 16, 17, largest - 1, largest))

    def operand():
        shape = [g.pick(axis, axis, 1) for axis in axes][g.pick(0, 0, g.random.integers(rank)) :]
        order = g.random.permutation(len(shape)) if g.chance(0.3) else np.arange(len(shape))
        x = g("Transpose", g.input(*(shape[i] for i in order)), perm=np.argsort(order).tolist())
        return g("Slice", x, [-1], [-(1 << 30)], [-1], [-1]) if g.chance(0.15) else x

    values = [g.input(*axes), *(operand() for _ in range(g.pick(1, 2, 4, 9)))]
    for _ in range(g.pick(2, 5, 12, 40)):
        a, b = g.pick(*values[-3:]), g.pick(*values)
        reduction = g.pick("ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2")
        if g.chance(0.08):
            values.append(combination(g, a, g(reduction, b, [-1])))
        elif g.chance(0.08):
            values.append(g("Reshape", activation(g, g("Reshape", a, [-1])), g("Shape", a)))
        else:
            values.append(combination(g, a, b) if g.chance(0.5) else activation(g, a))
    return g("Add", values[-1], values[0])


# ---- Images: a layer takes and gives an image and the number of its channels ----


def window(g, rank, keeps_size):
    kernels = g.pick([3] * rank, [3] * rank, [1] * rank, g.some(rank, 1, 2, 3, 4, 5))
    dilations = g.some(rank, 1, 2, 3) if g.chance(0.2) else [1] * rank
    strides = g.some(rank, 1, 2, 2, 3) if g.chance(0.4) and not keeps_size else [1] * rank
    spans = [(kernel - 1) * dilation for kernel, dilation in zip(kernels, dilations, strict=True)]
    before = [g.pick(span // 2, int(g.random.integers(span + 1))) for span in spans]
    after = [span - count for span, count in zip(spans, before, strict=True)]
    pads = before + after if keeps_size or g.chance(0.5) else g.some(2 * rank, 0, 0, 1, 2, 3)
    return {"kernel_shape": kernels, "dilations": dilations, "strides": strides, "pads": pads}


def divisor(g, count):
    return g.pick(*(n for n in range(1, count + 1) if count % n == 0))


def convolution(g, x, channels, rank, keeps_size=False):
    groups = g.pick(1, 1, 1, channels, divisor(g, channels))
    each = g.pick(*CHANNELS) if groups == 1 else g.pick(1, 1, 2, 4, 5, 17 if groups < 5 else 1)
    each = channels // groups if keeps_size else each
    settings = window(g, rank, keeps_size)
    kernels, inner = settings["kernel_shape"], channels // groups
    depth = inner * np.prod(kernels)
    bias = [g.weight(groups * each)] * g.pick(0, 1)
    if g.chance(0.75):
        w = g.weight(groups * each, inner, *kernels, depth=depth)
        return g("Conv", x, w, *bias, group=groups, **settings), groups * each
    limits = map(max, settings["strides"], settings["dilations"])
    settings["output_padding"] = [0 if keeps_size else int(g.random.integers(n)) for n in limits]
    w = g.weight(channels, each, *kernels, depth=depth)
    return g("ConvTranspose", x, w, *bias, group=groups, **settings), groups * each


def pool(g, x, channels, rank):
    settings = window(g, rank, False) | {"ceil_mode": g.pick(0, 0, 1)}
    kernels = settings["kernel_shape"] * 2
    settings["pads"] = [min(n, k - 1) for n, k in zip(settings["pads"], kernels, strict=True)]
    settings["dilations"] = [1] * rank
    if g.chance(0.5):
        return g("MaxPool", x, **settings), channels
    return g("AveragePool", x, count_include_pad=g.pick(0, 1), **settings), channels


def residual(g, x, channels, rank):
    y, _ = convolution(g, x, channels, rank, True)
    if g.chance(0.4):
        y, _ = convolution(g, activation(g, y), channels, rank, True)
    return combination(g, x, y), channels


def branches(g, x, channels, rank):
    y, _ = convolution(g, x, channels, rank, True)
    axis = g.pick(1, 1, 1, 0, -1, 2)
    return g("Concat", *g.pick((x, y), (y, x)), axis=axis), channels * (1 + (axis == 1))


def gate(g, x, channels, rank):
    if g.chance(0.5):
        squeezed = g(g.pick("GlobalAveragePool", "GlobalMaxPool"), x)
        squeezed = g("Conv", squeezed, g.weight(channels, channels, *[1] * rank, depth=channels))
    else:
        axes = sorted(set(g.some(g.pick(1, 2, 3), *range(rank + 2))))
        squeezed = g(g.pick("ReduceMean", "ReduceMax", "ReduceMin"), x, axes)
    return combination(g, x, g("Sigmoid", squeezed)), channels


def image_norm(g, x, channels, rank):
    pair = g.weight(channels), g.weight(channels)
    groups = divisor(g, channels)

    def as_pytorch_writes_it():
        grouped = g("Reshape", x, [0, groups, -1])
        y = g("InstanceNormalization", grouped, g.weight(groups), g.weight(groups), epsilon=0.01)
        return g("Reshape", y, g("Shape", x))

    return g.pick(
        lambda: g("BatchNormalization", x, *pair, g.weight(channels), np.ones(channels, "f4") * 2),
        lambda: g("InstanceNormalization", x, *pair, epsilon=0.01),
        lambda: g("PRelu", x, g.weight(channels, *[1] * rank)),
        lambda: g(g.pick("Softmax", "LogSoftmax"), x, axis=g.pick(1, -1)),
        as_pytorch_writes_it,
    )(), channels


def movement(g, x, channels, rank):
    groups, first = divisor(g, channels), int(g.random.integers(channels))
    step, axis = g.pick(1, 1, 2, -1), g.pick(*range(2, rank + 2))
    end = -(1 << 30) if step < 0 else 1 << 30
    pads = [0, 0, *g.some(rank, 0, 1, 2, -1), 0, 0, *g.some(rank, 0, 1, 2)]
    scales = np.array([1, 1, *g.some(rank, 1, 2, 2, 0.6, 1.5)], "f4")
    order = [0, 1, *(2 + g.random.permutation(rank)).tolist()]

    def filled():
        """ONNX Runtime aborts if it reverses or resizes an empty axis."""
        return g("Pad", x, [0, 0, *[1] * rank, 0, 0, *[0] * rank])

    def cut():
        return g("Slice", filled() if step < 0 else x, [g.pick(0, 1, -2)], [end], [axis], [step])

    def shuffle():
        parts = g("Concat", g("Shape", x, end=1), [groups, channels // groups], axis=0)
        y = g("Reshape", x, g("Concat", parts, g("Shape", x, start=2), axis=0))
        return g("Reshape", g("Transpose", y, perm=[0, 2, 1, *range(3, rank + 3)]), g("Shape", x))

    def along_channels():
        y = g("Transpose", x, perm=[0, *range(2, rank + 2), 1])
        y, count = g.pick(linear, norm)(g, y, channels, rank + 2)
        return g("Transpose", y, perm=[0, rank + 1, *range(1, rank + 1)]), count

    return g.pick(
        lambda: (g("Slice", x, [first], [end], [1], [step]), len(range(channels)[first::step])),
        lambda: (cut(), channels),
        lambda: (g("Gather", x, g.some(5, *range(-channels, channels)), axis=1), 5),
        lambda: (g("Pad", x, pads, g.pick(0.0, 0.0, 1.0)), channels),
        lambda: (g("Pad", x, [abs(n) for n in pads], mode=g.pick("edge", "reflect")), channels),
        lambda: (g("Pad", x, [0, 1, *[0] * rank, 0, 2, *[0] * rank]), channels + 3),
        lambda: (g("Resize", filled(), "", scales, mode=g.pick("nearest", "linear")), channels),
        lambda: (g("Transpose", x, perm=order), channels),
        lambda: (shuffle(), channels),
        along_channels,
    )()


def images(g):
    rank, channels = g.pick(1, 2, 2, 2, 3), g.pick(*CHANNELS)
    sides = [(1, 5, 16, 37, 130), (1, 4, 7, 8, 13, 18, 23), (1, 3, 4, 7)][rank - 1]
    g.sizes = {"batch": (0, 1, 1, 1, 2, 2, 3)} | {f"side{axis}": sides for axis in range(rank)}
    x = g.input("batch", channels, *list(g.sizes)[1:])
    layers = [convolution] * 4 + [pool, residual, residual, branches, gate, image_norm]
    for layer in [convolution, *g.some(g.pick(0, 1, 2, 4), *layers, *[movement] * 3)]:
        x, channels = layer(g, x, channels, rank)
        x = activation(g, x) if g.chance(0.4) else x
    if g.chance(0.15):
        axes = sorted(set(g.some(g.pick(1, 2, 4), *range(rank + 2))))
        return g(g.pick("ReduceSum", "ReduceMax"), x, axes, keepdims=0)
    return x


# ---- Sequences: a layer takes and gives (batch, length, width) and its width ----


def dense(g, x, width, result):
    if g.chance(0.7):
        return g("MatMul", x, g.weight(width, result, depth=width))
    return g("MatMul", x, g("Transpose", g.weight(result, width, depth=width)))


def linear(g, x, width, rank=3):
    result = g.pick(*CHANNELS, width, width, 130, 400)
    y = dense(g, x, width, result)
    y = g.either("Add", y, g.weight(result)) if g.chance(0.6) else y
    y = activation(g, y) if g.chance(0.5) else y
    return combination(g, x, y) if result == width else y, result


def norm(g, x, width, rank=3):
    if g.chance(0.2):
        return g("LayerNormalization", x, g.weight(width), g.weight(width), epsilon=0.01), width

    def mean(y):
        return g("ReduceMean", y, g.pick(*[[-1]] * 12, [rank - 1], [-2], [-2, -1]))

    centred = g("Sub", x, mean(x)) if g.chance(0.7) else x
    measured = centred if g.chance(0.9) else x
    square = g("Pow", measured, 2.0) if g.chance(0.5) else g("Mul", measured, measured)
    root = g("Sqrt", g("Add", mean(square), g.pick(0.01, np.full([1] * rank, 0.1, "f4"))))
    y = g.pick(
        lambda: g("Div", centred, root),
        lambda: g.either("Mul", centred, g("Reciprocal", root)),
        lambda: g.either("Mul", centred, g("Div", near(g, 1.0), root)),
    )()
    shapes = [[width]] * 6 + [[1], [1, width]]
    y = g.either("Mul", y, g.weight(*g.pick(*shapes)))
    return g.either("Add", y, g.weight(*g.pick(*shapes))) if g.chance(0.7) else y, width


def hide(g, scores, length):
    """Every query keeps a key, since the pieces give NaN for a row that has none."""
    places = g("Range", 0, g("Squeeze", length), 1)
    last = g("Add", g("Unsqueeze", places, [1]), g.pick(0, 0, 2))
    seen = g.pick(g("LessOrEqual", places, last), g("Less", places, g.pick(1, 3, 40)))
    low = g.pick(-np.inf, -np.inf, -3.4e38, -1e4)
    return g.pick(
        lambda: g("Where", seen, scores, low),
        lambda: g("Where", g("Not", seen), low, scores),
        lambda: g.either("Add", scores, g("Where", seen, 0.0, low)),
        lambda: g(g.pick("Add", "Sub"), scores, g("Sin", g("Cast", places, to=1))),
    )()


def attention(g, x, width):
    g.attends = True
    heads, size = g.pick(1, 2, 4), g.pick(1, 3, 8, 16, 17, 40)
    shared, value_size = g.pick(heads, heads, divisor(g, heads)), g.pick(size, size, 5, 33)
    batch, length = g("Shape", x, end=1), g("Shape", x, start=1, end=2)

    def split(source, count, size):
        y = g("Reshape", dense(g, source, width, count * size), [0, 0, count, size])
        y = g("Transpose", y, perm=[0, 2, 1, 3])
        if count == heads or (count == 1 and g.chance(0.5)):
            return y
        copies = g("Concat", batch, [count, heads // count], length, [size], axis=0)
        y = g("Expand", g("Unsqueeze", y, [2]), copies)
        return g("Reshape", y, g("Concat", batch, [heads], length, [size], axis=0))

    def scaled(y):
        factor = g.pick(0.5, 0.5, 1.5, -0.5, 0.0)
        return g.pick(y, y, g.either("Mul", y, factor), g("Div", y, 2.0))

    query, key, value = split(x, heads, size), split(x, shared, size), split(x, shared, value_size)
    scores = g("MatMul", scaled(query), scaled(g("Transpose", key, perm=[0, 1, 3, 2])))
    scores, axis = scaled(g("Mul", scores, size**-0.5)), g.pick(*[-1] * 9, 2)
    weights = g(
        "Softmax", hide(g, scores, length) if axis < 0 and g.chance(0.7) else scores, axis=axis
    )
    if g.chance(0.2):
        weights = g("Where", g("IsNaN", weights), 0.0, weights)
    y = g("Transpose", g("MatMul", weights, value), perm=[0, 2, 1, 3])
    return g("Reshape", y, [0, 0, heads * value_size]), heads * value_size


def mixture(g, x, width):
    """Like attention, but its factors are weights, or its scores are a sum that broadcasts."""
    g.attends, count = True, g.pick(1, 5, 17)
    if g.chance(0.5):
        scores = g("Add", dense(g, x, width, g.pick(1, count)), g.weight(count))
        return dense(g, g("Softmax", scores), count, width), width
    across = g("Transpose", g("Tanh", dense(g, x, width, 1)), perm=[0, 2, 1])
    return g("MatMul", g("Softmax", g.either("Add", dense(g, x, width, 1), across)), x), width


def recurrent(g, x, width):
    g.sizes["batch"] = (1, 2, 3, 9)  # ONNX Runtime aborts at 0
    operator, gates = g.pick(("LSTM", 4), ("GRU", 3), ("GRU", 3), ("RNN", 1))
    hidden, direction = g.pick(*CHANNELS, 130), g.pick("forward", "reverse", "bidirectional")
    ways = 1 + (direction == "bidirectional")
    weights = [g.weight(ways, gates * hidden, n, depth=2 * n) for n in (width, hidden)]
    weights += [g.weight(ways, 2 * gates * hidden, depth=4)] * g.pick(0, 1)
    settings = {"linear_before_reset": g.pick(0, 1)} if operator == "GRU" else {}
    x = g("Transpose", x, perm=[1, 0, 2])
    y, _ = g(operator, x, *weights, results=2, hidden_size=hidden, direction=direction, **settings)
    return g("Reshape", g("Transpose", y, perm=[2, 0, 1, 3]), [0, 0, ways * hidden]), ways * hidden


def sequences(g):
    width = g.pick(*CHANNELS)
    g.sizes = {"batch": (0, 1, 1, 1, 2, 2, 3, 9), "length": (1, 2, 3, 4, 5, 7, 16, 33, 67)}
    x = g.input("batch", "length", width)
    layers = [linear, norm, attention] * 2 + [mixture, recurrent]
    for layer in g.some(g.pick(1, 2, 3), *layers):
        x, width = layer(g, x, width)
    return x


# ---- Products ----


def products(g):
    """Of two inputs, or of an input and a weight, with sizes that are odd, long or zero."""
    sizes = (0, 1, 1, 2, 3, 4, 6, 7, 15, 16, 17, 33, 64, 65, 129)
    depth, columns = g.pick(*sizes, 400, 1030, 2100), g.pick(*sizes, 300, 1100)
    columns = min(columns, 129) if depth > 400 else columns
    g.sizes = {"rows": (*sizes, 600 if depth * columns < 5000 else 5), "batch": (1, 2, 3, 9)}

    def matrix(make, batch, height, width):
        if g.chance(0.6):
            return make(*batch, height, width)
        order = [*range(len(batch)), len(batch) + 1, len(batch)]
        return g("Transpose", make(*batch, width, height), perm=order)

    a = matrix(g.input, g.pick([], [], ["batch"], [2, 1]), "rows", depth)
    if g.chance(0.5):
        b = matrix(lambda *shape: g.weight(*shape, depth=depth), [], depth, columns)
    else:
        b = matrix(g.input, g.pick([], ["batch"]), depth, columns)
    y = g("MatMul", a, b)
    for _ in range(g.pick(0, 1, 2, 3)):
        shape = g.pick([columns], [columns], ["rows", 1], [1], ["rows", columns])
        y = combination(g, y, g.input(*shape)) if g.chance(0.6) else activation(g, y)
    return y


FAMILIES = [images, sequences, products, tangle]
