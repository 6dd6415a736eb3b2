"""Folders of tiny text models, laid out and named as the usual exporters do it."""

import json
from pathlib import Path

import numpy as np
import onnxruntime

import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
CONTEXT, HEADS, HEAD_WIDTH, LAYERS, CLASSES = 48, 2, 8, 2, 3
WIDTH = HEADS * HEAD_WIDTH
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
WORDS += ["the", "a", "cat", "dog", "sat", "ran", "on", "far", "mat", "."]
END = 256  # of the vocabulary of bytes


# ---- Tokenizers ----


def special(token, number):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {"id": number, "content": token, "special": True} | flags


def word_tokenizer(**more):
    return {
        "added_tokens": [special(word, i) for i, word in enumerate(WORDS[:4])],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: i for i, word in enumerate(WORDS)},
        },
    } | more


def word_ids(text):
    return [WORDS.index(word) for word in text.split()]


def byte_tokenizer():
    """An id is a byte. Those that are not visible stand in the vocabulary from U+0100 up."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    vocabulary = {chr(b if b in visible else 256 + hidden.index(b)): b for b in range(256)}
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    return {
        "added_tokens": [special("<end>", END)],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }


# ---- Graphs ----


class Graph:
    """`graph.Add(a, b)` adds a node and gives its output. Other operands become constants."""

    def __init__(self, prefix="", weights=None):
        self.prefix, self.nodes, self.weights = prefix, [], {} if weights is None else weights

    def constant(self, value):
        name = f"constant_{len(self.weights)}"
        array = np.asarray(value)
        self.weights[name] = array.astype(np.float32) if array.dtype == np.float64 else array
        return name

    def __getattr__(self, operator):
        def add(*operands, name=None, **attributes):
            inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
            name = self.prefix + (name or f"value_{len(self.nodes)}")
            self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
            return name

        return add

    def save(self, path, inputs, outputs):
        weights = [numpy_helper.from_array(array, name) for name, array in self.weights.items()]
        graph = helper.make_graph(self.nodes, "tiny", ports(inputs), ports(outputs), weights)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def ports(listed):
    return [helper.make_tensor_value_info(*port) for port in listed]


def weight(seed, *shape, scale=1.0):
    return np.random.default_rng(seed).normal(0, scale, shape)


def attention(g, x, layer, seen, cache=None):
    """`cache` is None, or else whether to read the past as well as give the present."""
    query, key, value = (
        g.Transpose(
            g.Reshape(g.MatMul(x, weight([layer, i], WIDTH, WIDTH, scale=0.3)), [0, 0, HEADS, -1]),
            perm=[0, 2, 1, 3],
            name=f"present.{layer}.{kind}" if cache is False and i else None,
        )
        for i, kind in enumerate(["query", "key", "value"])
    )
    if cache:
        key, value = (
            g.Concat(f"past_key_values.{layer}.{kind}", new, axis=2, name=f"present.{layer}.{kind}")
            for kind, new in [("key", key), ("value", value)]
        )
    scores = g.Mul(g.MatMul(query, g.Transpose(key, perm=[0, 1, 3, 2])), HEAD_WIDTH**-0.5)
    weights = g.Softmax(g.Where(seen, scores, -1e9) if seen else scores)
    heads = g.Transpose(g.MatMul(weights, value), perm=[0, 2, 1, 3])
    return g.Add(x, g.Tanh(g.Reshape(heads, [0, 0, WIDTH])))


def grouped_attention(g, x, layer):
    """The same, as ONNX Runtime's operator."""
    parts = [g.MatMul(x, weight([layer, i], WIDTH, WIDTH, scale=0.3)) for i in range(3)]
    sizes = (
        g.Sub(g.ReduceSum("attention_mask", [1], keepdims=0), 1),
        g.Gather(g.Shape("attention_mask"), 1),
    )
    heads = g.GroupQueryAttention(
        *parts,
        *(f"past_key_values.{layer}.{kind}" for kind in ("key", "value")),
        *(g.Cast(size, to=TensorProto.INT32) for size in sizes),
        domain="com.microsoft",
        num_heads=HEADS,
        kv_num_heads=HEADS,
    )
    g.nodes[-1].output.extend(f"present.{layer}.{kind}" for kind in ("key", "value"))
    return g.Add(x, g.Tanh(heads))


def mask_of(g):
    return g.Unsqueeze(g.Cast("attention_mask", to=TensorProto.BOOL), [1, 2])


def save_folder(folder, tokenizer, **configs):
    for name, contents in (configs | {"tokenizer": tokenizer}).items():
        (Path(folder) / f"{name}.json").write_text(json.dumps(contents))
    return folder


def quantized(g, x):
    """To 8 bits, by the range of all of `x`."""
    integers = g.DynamicQuantizeLinear(x)
    g.nodes[-1].output.extend(["scale", "zero"])
    return g.DequantizeLinear(integers, "scale", "zero")


def encoder(
    folder, head, config=None, shape=("batch", "length"), masked=True, element=INT64, rounds=False
):
    """`head` is "logits", "last_hidden_state" or "sentence_embedding"."""
    g = Graph()
    positions = g.Range(0, g.Gather(g.Shape("input_ids"), 1), 1)
    x = g.Add(
        g.Add(
            g.Gather(weight(1, len(WORDS), WIDTH), "input_ids"),
            g.Gather(weight(2, CONTEXT, WIDTH), positions),
        ),
        g.Gather(weight(3, 2, WIDTH), "token_type_ids"),
    )
    x = quantized(g, x) if rounds else x
    x = g.Identity(attention(g, x, 0, masked and mask_of(g)), name="last_hidden_state")
    outputs = [] if head == "logits" else [("last_hidden_state", FLOAT, [*shape, WIDTH])]
    if head != "last_hidden_state":
        classes = len((config or {}).get("id2label", range(CLASSES)))
        g.MatMul(g.Gather(x, 0, axis=1), weight(4, WIDTH, classes, scale=0.2), name=head)
        outputs.append((head, FLOAT, [shape[0], classes]))
    names = ["token_type_ids", "input_ids"] + ["attention_mask"] * masked
    g.save(f"{folder}/onnx/model.onnx", [(name, element, shape) for name in names], outputs)
    config = {"max_position_embeddings": CONTEXT} | (config or {})
    return save_folder(folder, word_tokenizer(), config=config)


def decode(g, inputs, cache):
    length = g.Gather(g.Shape("input_ids"), 1)
    past = g.Gather(g.Shape("past_key_values.0.key"), 2) if cache else g.Identity(0)
    total = g.Add(past, length)
    own = g.Range(past, total, 1)
    seen = g.LessOrEqual(g.Range(0, total, 1), g.Unsqueeze(own, [1]))
    if "attention_mask" in inputs:
        seen = g.And(seen, mask_of(g))
    x = g.Add(
        g.Gather(weight(1, END + 1, WIDTH), "input_ids"),
        g.Gather(weight(2, CONTEXT, WIDTH), "position_ids" if "position_ids" in inputs else own),
    )
    for layer in range(LAYERS):
        is_grouped = cache == "grouped"
        x = grouped_attention(g, x, layer) if is_grouped else attention(g, x, layer, seen, cache)
    if "num_logits_to_keep" in inputs:
        x = g.Slice(x, g.Unsqueeze(g.Neg("num_logits_to_keep"), [0]), [2**62], [1])
    g.MatMul(x, weight(5, WIDTH, END + 1, scale=0.5), name="logits")


def decoder(folder, inputs=(), cache=False, merged=False, shape=("batch", "length"), **configs):
    g, kinds = (
        Graph(),
        [f"{i}.{kind}" for i in range(LAYERS * bool(cache)) for kind in ("key", "value")],
    )
    given = [("input_ids", INT64, shape)]
    given += [(f"past_key_values.{x}", FLOAT, [shape[0], HEADS, "past", HEAD_WIDTH]) for x in kinds]
    shapes = {"attention_mask": [shape[0], "total"], "num_logits_to_keep": []}
    given += [(name, INT64, shapes.get(name, shape)) for name in inputs]
    kept = "kept" if "num_logits_to_keep" in inputs else shape[1]
    outputs = [("logits", FLOAT, [shape[0], kept, END + 1])]
    outputs += [
        (f"present.{x}", FLOAT, [shape[0], HEADS, "total", HEAD_WIDTH]) for x in kinds[::-1]
    ]
    if merged:
        branches = {}
        for name in ("then_branch", "else_branch"):
            decode(branch := Graph(name, g.weights), inputs, name == "then_branch")
            results = ports((name + output, *rest) for output, *rest in outputs)
            branches[name] = helper.make_graph(branch.nodes, name, [], results)
        given.append(("use_cache_branch", TensorProto.BOOL, [1]))
        names = [name for name, *_ in outputs]
        g.nodes.append(helper.make_node("If", ["use_cache_branch"], names, **branches))
    else:
        decode(g, inputs, cache or None)
    g.save(f"{folder}/{'onnx/decoder_model_merged' if merged else 'model'}.onnx", given, outputs)
    return save_folder(folder, byte_tokenizer(), **({"config": {"n_positions": CONTEXT}} | configs))


def scripted(folder, tokenizer, size, chain):
    """Each id of the chain is followed by the next."""
    table = np.zeros((size, size))
    table[chain[:-1], chain[1:]] = 9
    g = Graph()
    g.Gather(table, "input_ids", name="logits")
    shape = ["batch", "length"]
    g.save(
        f"{folder}/model.onnx", [("input_ids", INT64, shape)], [("logits", FLOAT, [*shape, size])]
    )
    return save_folder(folder, tokenizer, config={"eos_token_id": chain[-1]})


# ---- What ONNX Runtime makes of one text, with no padding and no cache ----


def open_reference(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def encoded(folder, text, second=None, output=-1):
    first = [2, *word_ids(text), 3]
    ids = first + ([*word_ids(second), 3] if second else [])
    inputs = {
        "input_ids": [ids],
        "token_type_ids": [[int(i >= len(first)) for i in range(len(ids))]],
        "attention_mask": [[1] * len(ids)],
    }
    return open_reference(f"{folder}/onnx/model.onnx").run(None, inputs)[output][0]


def greedy(prompt, count, penalty=1):
    """The new ids, and their log-probabilities."""
    session = open_reference(decoder("reference") + "/model.onnx")
    ids, scores = list(prompt.encode()), []
    for _ in range(count):
        logits = session.run(None, {"input_ids": [ids]})[0][0, -1].astype(np.float64)
        changed = logits.copy()
        changed[ids] = np.where(logits < 0, logits * penalty, logits / penalty)[ids]
        ids.append(int(changed.argmax()))
        scores.append(logits[ids[-1]] - np.logaddexp.reduce(logits))
    return ids[-count:], scores
