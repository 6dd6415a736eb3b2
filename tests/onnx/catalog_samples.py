"""A model and its serialized inputs, where the backend suite has no case in F32 to offer."""

import numpy as np
from operator_trials import TRAINING, Trial
from running import MESSAGES, kind_of, model_of

from onnx import helper

SAMPLES = {}


def floats(*shape):
    return np.sin(np.arange(1, np.prod(shape) + 1, dtype=np.float32)).reshape(shape)


def bytes_(*shape):
    return np.full(shape, 3, np.uint8)


def add(name, model, inputs):
    messages = [
        MESSAGES[kind_of(port)][2](value)
        for port, value in zip(model.graph.input, inputs, strict=True)
    ]
    SAMPLES[name] = model, [message.SerializeToString() for message in messages]


def node(name, *inputs, outputs=1, **attributes):
    trial = Trial(name, 22, inputs, attributes, outputs)
    add(name, trial.model(), trial.feeds().values())


def graph(name, text, *inputs):
    model = model_of(text, 22, first=np.int64(0))
    model.opset_import.extend(helper.make_opsetid(domain, 1) for domain in (TRAINING, "ai.onnx.ml"))
    add(name, model, inputs)


ROWS, IMAGE, TOKENS = floats(2, 4), floats(1, 2, 3, 3), floats(1, 2, 32)

node("Einsum", ROWS, ROWS, equation="ij,kj")
node("GlobalLpPool", IMAGE)
node("MaxRoiPool", IMAGE, np.float32([[0, 0, 0, 2, 2]]), pooled_shape=[2, 2])
node("Multinomial", ROWS)
node("ReduceLogSumExp", ROWS)
node("Trilu", ROWS)
node("SimplifiedLayerNormalization", ROWS, floats(4))
for name in ("RandomNormal", "RandomUniform"):
    node(name, shape=[2])
    node(name + "Like", ROWS)

for name, line in {
    "Optional": "y = Optional(x)",
    "SequenceEmpty": "y = SequenceEmpty()",
    "SequenceInsert": "s = SequenceEmpty() y = SequenceInsert(s, x)",
    "Loop": """two = Constant<value_int = 2>()
        y = Loop<body = b (int64 i, bool c, float[2, 4] s) => (c, t) { t = Sin(s) }>(two, , x)""",
    "If": """sum = ReduceSum<keepdims = 0>(x) c = IsNaN(sum)
        y = If<then_branch = t () => (a) { a = Sin(x) },
               else_branch = e () => (b) { b = Cos(x) }>(c)""",
    "SequenceConstruct": "y = SequenceConstruct(x, x)",
    f"{TRAINING}.Gradient": f'z = Exp(x) y = {TRAINING}.Gradient<xs = ["x"], y = "z">(x)',
}.items():
    graph(name, f"(float[2, 4] x) => (y) {{ {line} }}", ROWS)
for call in ("SequenceLength(x)", "SequenceAt(x, first)", "SequenceErase(x)"):
    graph(call.split("(")[0], f"(seq(float[2, 4]) x) => (y) {{ y = {call} }}", [ROWS, ROWS])
joining = "(seq(float[2, 4]) x) => (y) { y = ConcatFromSequence<axis = 0>(x) }"
graph("ConcatFromSequence", joining, [ROWS, ROWS])


def microsoft(name, *inputs, **attributes):
    node("com.microsoft." + name, *inputs, **attributes)


SCALE = [np.array(0.5, np.float32), np.array(1, np.uint8)]  # with its zero point
PACKED, SQUARE, PLACES = [bytes_(1, 2, 3, 3), *SCALE], floats(4, 4), np.int32([[0, 1]])

for name in ("Gelu", "FastGelu", "QuickGelu"):
    microsoft(name, ROWS)
microsoft("BiasGelu", ROWS, floats(4))
microsoft("FusedConv", IMAGE, floats(2, 2, 1, 1), activation="Tanh")
microsoft("FusedGemm", ROWS, SQUARE, activation="Tanh")
microsoft("FusedMatMul", ROWS, SQUARE)
for name in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"):
    microsoft(name, TOKENS, TOKENS, floats(32))
microsoft("EmbedLayerNormalization", PLACES, None, ROWS, ROWS, None, floats(4), floats(4))
microsoft("Attention", TOKENS, floats(32, 12), floats(12), num_heads=2)
microsoft("MultiHeadAttention", TOKENS, TOKENS, TOKENS, num_heads=2)
lengths = [np.int32([1]), np.array(2, np.int32)]
microsoft("GroupQueryAttention", *[TOKENS] * 3, None, None, *lengths, num_heads=2, kv_num_heads=2)
microsoft("RotaryEmbedding", TOKENS, np.int64([[0, 1]]), floats(2, 8), floats(2, 8))
microsoft("MatMulNBits", TOKENS, bytes_(4, 1, 16), floats(4), K=32, N=4, bits=4, block_size=32)
microsoft("GatherBlockQuantized", bytes_(4, 16), PLACES, floats(4, 1), bits=8, block_size=16)
microsoft("MatMulIntegerToFloat", bytes_(2, 4), bytes_(4, 4), SCALE[0], SCALE[0])
microsoft("DynamicQuantizeMatMul", ROWS, bytes_(4, 4), SCALE[0])
microsoft("QGemm", bytes_(2, 4), *SCALE, bytes_(4, 4), *SCALE)
for name in ("QLinearAdd", "QLinearMul"):
    microsoft(name, *PACKED, *PACKED, *SCALE)
for name in ("QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool"):
    microsoft(name, *PACKED, *SCALE)
microsoft("QLinearAveragePool", *PACKED, *SCALE, kernel_shape=[2, 2])
microsoft("QLinearSoftmax", *PACKED, *SCALE, opset=13)
microsoft("QLinearConcat", *SCALE, *PACKED, *PACKED, axis=0)
microsoft("DequantizeLinear", *PACKED)
microsoft("QuantizeLinear", ROWS, *SCALE)


def learned(name, *inputs, **attributes):
    node("ai.onnx.ml." + name, *inputs, **attributes)


FOUR, CLASSES = [1.0, -2.0, 0.5, 3.0], {"outputs": 2, "classlabels_ints": [0, 1]}
STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_values": [0.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}
LEAVES = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 0], "weights": [0.25, 0.75]}

learned("CategoryMapper", np.int64([1]), cats_int64s=[1], cats_strings=["a"])
learned("FeatureVectorizer", ROWS, ROWS, inputdimensions=[4, 4])
learned("Imputer", ROWS, imputed_value_floats=[1.0])
learned("LinearClassifier", ROWS, coefficients=FOUR * 2, intercepts=[0.0, 1.0], **CLASSES)
learned("LinearRegressor", ROWS, coefficients=FOUR, intercepts=[1.0])
learned("Normalizer", ROWS, norm="L2")
learned("OneHotEncoder", np.int64([1]), cats_int64s=[0, 1])
learned("Scaler", ROWS, offset=FOUR, scale=FOUR)
vectors = {"kernel_type": "RBF", "kernel_params": [0.1, 0.0, 3.0], "support_vectors": FOUR * 2}
vectors |= {"coefficients": [1.0, -2.0], "rho": [0.5]}
learned("SVMClassifier", ROWS, vectors_per_class=[1, 1], **vectors, **CLASSES)
learned("SVMRegressor", ROWS, n_supports=2, **vectors)
votes = {f"class_{name}": values for name, values in LEAVES.items()}
learned("TreeEnsembleClassifier", ROWS, outputs=2, classlabels_int64s=[0, 1], **STUMP, **votes)
shares = {f"target_{name}": values for name, values in LEAVES.items()}
learned("TreeEnsembleRegressor", ROWS, n_targets=1, **STUMP, **shares)
learned("ZipMap", ROWS, classlabels_int64s=[0, 1, 2, 3])
for call in ("CastMap", "DictVectorizer<int64_vocabulary = [0, 1]>"):
    text = f"(map(int64, float) x) => (y) {{ y = ai.onnx.ml.{call}(x) }}"
    graph("ai.onnx.ml." + call.split("<")[0], text, {1: np.array(2, np.float32)})
