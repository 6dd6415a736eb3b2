"""Recurrent layers and attention."""

import numpy as np
from operator_trials import Trial, answers

from .dice import FLOATS, draws


@draws
def recurrent(d):
    name, gates, states, each = d.pick(("RNN", 1, 1, 1), ("GRU", 3, 1, 2), ("LSTM", 4, 2, 3))
    direction, dtype = d.maybe("reverse", "bidirectional"), d.pick(*FLOATS)
    count, (steps, batch, hidden) = 1 + (direction == "bidirectional"), d.numbers(1, 4, 3)
    inputs = [
        d.values(dtype, steps, batch, 3),
        d.values(dtype, count, gates * hidden, 3) / 2,
        d.values(dtype, count, gates * hidden, hidden) / 2,
        d.maybe(d.values(dtype, count, 2 * gates * hidden)),
        d.maybe(d.places(0, steps, batch).astype("int32")),
        *(d.maybe(d.values(dtype, count, batch, hidden)) for _ in range(states)),
        d.maybe(d.values(dtype, count, 3 * hidden)) if name == "LSTM" else None,
    ]
    options = {
        "hidden_size": hidden,
        "direction": direction,
        "clip": d.pick(None, None, 0.7),
        "input_forget": d.pick(None, None, 1) if name == "LSTM" else None,
        "linear_before_reset": d.maybe(1) if name == "GRU" else None,
    }
    if d.pick(False, True):
        plain = ["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"]
        tuned = ["Affine", "ScaledTanh", "HardSigmoid", "LeakyRelu", "ThresholdedRelu", "Elu"]
        # ONNX Runtime's RNN gives every activation a setting, whether or not it takes one.
        names = [
            d.pick(*tuned[:3] if name == "RNN" else tuned, *plain) for _ in range(count * each)
        ]
        names.sort(key=lambda one: name == "RNN" and one in plain)
        options["activations"] = names
        options["activation_alpha"] = d.within(0.2, 0.7, float, count * each).tolist()
        options["activation_beta"] = d.within(0.2, 0.7, float, count * each).tolist()
    return Trial(name, d.pick(7, 14), inputs, options, 1 + states)


@draws
def recurrent_with_the_batch_first(d):
    """Neither judge has this layout with every option."""
    trial = recurrent(d)
    judged = [outputs for _, outputs, _ in answers(trial) if isinstance(outputs, list)]
    if trial.inputs[0].dtype == "float32" and judged:
        y, *states = judged[0]
        trial.expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
        trial.opset, trial.attributes["layout"] = 14, 1
        for i in (0, 5, 6):
            if trial.inputs[i] is not None:
                trial.inputs[i] = trial.inputs[i].swapaxes(0, 1)
    return trial


@draws
def attention(d):
    dtype, opset = d.pick(*FLOATS), d.pick(23, 24)
    batch, heads, each, queries, keys = d.numbers(1, 3, 5)
    past, options = d.pick(0, 0, 2), {"is_causal": d.maybe(1), "scale": d.maybe(0.3)}
    if options["is_causal"]:
        keys = queries + d.pick(0, 0, 2) * (not past)
    shapes = [(heads * each, queries, 4), (heads, keys, 4), (heads, keys, 2)]
    inputs = [d.values(dtype, batch, *shape) for shape in shapes]
    if d.pick(False, True):
        inputs = [x.swapaxes(1, 2).reshape(batch, x.shape[2], -1) for x in inputs]
        options |= {"q_num_heads": heads * each, "kv_num_heads": heads}
    kind = d.maybe(dtype, "bool")
    mask = kind and d.values(kind, *d.pick([], [batch, 1]), queries, past + keys)
    if kind == "bool":
        mask[..., 0] = True
    inputs += [mask, *(d.values(dtype, batch, heads, past, n) if past else None for n in (4, 2))]
    counts = d.maybe(d.places(1, keys, batch)) if opset == 24 and not past else None
    if counts is not None and options["is_causal"]:
        counts = np.maximum(counts, queries)
    inputs.append(counts)
    # The reference lets a cap uncover what is hidden.
    if kind != "bool" and not options["is_causal"] and counts is None:
        options["softcap"] = d.maybe(1.5)
    options["qk_matmul_output_mode"] = stage = d.maybe(0, 1, 2, 3)
    trial = Trial("Attention", opset, inputs, options, 4 if stage is not None else 3 if past else 1)
    # The reference gives NaN for a causal mask of bools, and fails on most counts of keys.
    if kind == "bool" or counts is not None:
        added = np.where(mask, 0, -np.inf) if kind == "bool" else 0 if mask is None else mask
        if counts is not None:
            later = np.arange(queries)[::-1, None] * (options["is_causal"] or 0)
            seen = np.arange(keys) < counts[:, None, None, None] - later
            added, options = np.where(seen, added, -np.inf), options | {"is_causal": None}
        twin = {"inputs": [*inputs[:3], added.astype(dtype), *inputs[4:6]], "attributes": options}
        trial.twin = Trial(**vars(trial) | twin)
    return trial


@draws
def rotary(d):
    dtype, turning, (batch, heads, length) = d.pick(*FLOATS), d.maybe(4), d.numbers(1, 3, 3)
    x = d.values(dtype, *d.pick((batch, heads, length, 6), (batch, length, heads * 6)))
    positions = d.maybe(d.places(0, 6, batch, length))
    shape = [*((batch, length) if positions is None else [7]), (turning or 6) // 2]
    options = {"interleaved": d.maybe(1), "rotary_embedding_dim": turning, "num_heads": heads}
    inputs = [x, d.values(dtype, *shape), d.values(dtype, *shape), positions]
    return Trial("RotaryEmbedding", 23, inputs, options)
