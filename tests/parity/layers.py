"""Each layer and loss beside PyTorch's in F64: how it starts, its value, its first and second
gradients, and the state that a call leaves. run_layers.c has Cameo's side, under the same names."""

import functools
import subprocess

import torch
from safetensors.torch import load_file, save_file
from torch import nn, rand, randint, randn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right
from transformers import LlamaConfig
from transformers.models.gptj import modeling_gptj as gptj
from transformers.models.llama import modeling_llama as llama

TOLERANCE = 1e-4

# PyTorch has no second gradient of these.
ONCE_DIFFERENTIABLE = {"hardsigmoid"}


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


class Attention(nn.MultiheadAttention):
    def __init__(self, heads, causal=False, **options):
        super().__init__(16, heads, batch_first=True, **options)
        self.causal = causal

    def forward(self, x, memory=None, mask=None):
        memory = x if memory is None else memory
        mask = torch.ones(5, 5, dtype=torch.bool).tril() if self.causal else mask
        return super().forward(x, memory, memory, attn_mask=None if mask is None else ~mask)[0]


class Joined(nn.Module):
    """A recurrent layer's outputs and last states, end to end."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, *states):
        if isinstance(self.layer, nn.LSTM):
            y, last = self.layer(x, states or None)
        else:
            y, *last = self.layer(x, *states)
        return torch.cat([part.flatten() for part in (y, *last)])


class Llama(nn.Module):
    """The decoder layer of transformers, on weights under Cameo's names."""

    def __init__(self):
        super().__init__()
        self.self_attn = nn.Module()
        self.self_attn.in_proj_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(32, 16)))
        self.self_attn.out_proj = nn.Linear(16, 16, bias=False)
        self.gate, self.linear1 = nn.Linear(16, 24, bias=False), nn.Linear(16, 24, bias=False)
        self.linear2 = nn.Linear(24, 16, bias=False)
        self.norm1, self.norm2 = nn.RMSNorm(16), nn.RMSNorm(16)

    def forward(self, x):
        config = LlamaConfig(
            hidden_size=16,
            intermediate_size=24,
            num_attention_heads=4,
            num_key_value_heads=2,
            rope_parameters={"rope_type": "default", "rope_theta": 500.0},
            attn_implementation="eager",
        )
        query, key, value = self.self_attn.in_proj_weight.split([16, 8, 8])
        weights = {
            "self_attn.q_proj.weight": query,
            "self_attn.k_proj.weight": key,
            "self_attn.v_proj.weight": value,
            "self_attn.o_proj.weight": self.self_attn.out_proj.weight,
            "mlp.gate_proj.weight": self.gate.weight,
            "mlp.up_proj.weight": self.linear1.weight,
            "mlp.down_proj.weight": self.linear2.weight,
            "input_layernorm.weight": self.norm1.weight,
            "post_attention_layernorm.weight": self.norm2.weight,
        }
        others = {
            "position_embeddings": llama.LlamaRotaryEmbedding(config)(x, torch.arange(5)[None]),
            "attention_mask": torch.full((1, 1, 5, 5), -torch.inf).triu(1),
        }
        layer = llama.LlamaDecoderLayer(config, 0)
        return torch.func.functional_call(layer, weights, x, others, strict=True)


def block(**options):
    return nn.TransformerEncoderLayer(16, 4, 24, dropout=0, batch_first=True, **options)


def interleaved_rotary(x):
    sines, cosines = gptj.create_sinusoidal_positions(5, 8)[None].chunk(2, -1)
    return gptj.apply_rotary_pos_emb(x.transpose(1, 2), sines, cosines).transpose(1, 2)


def call(function, **options):
    return Function(lambda *x: function(*x, **options))


def weighted_cross_entropy(**options):
    return Function(lambda x, y, w: F.cross_entropy(x, y, w.detach(), **options))


def weighted_bce(x, y, weight, positive):
    return F.binary_cross_entropy_with_logits(
        x, y, weight.detach(), pos_weight=positive.detach(), reduction="none"
    )


def cases():
    """From each name to PyTorch's layer and its inputs."""
    rows, sequence, line = randn(3, 5, 20), randn(3, 5, 16), randn(2, 8, 9)
    image, volume = randn(2, 6, 12, 12), randn(2, 6, 4, 5, 6)
    tokens = torch.cat([randint(30, (3, 7)), torch.zeros(3, 1, dtype=torch.long)], 1)
    # The kinks, and values far out.
    numbers = torch.cat([3 * randn(60), torch.tensor([0.0, -3, 3, 6, -90, 90, -1e4, 1e4])])
    heads = randn(2, 4, 3, 8), randn(2, 4, 5, 8), randn(2, 4, 5, 6)
    blind = (rand(2, 1, 3, 5) < 0.6) & torch.tensor([[True], [False], [True]])
    seen = (rand(5, 7) < 0.6) | (torch.arange(7) == 0)
    logits, labels, shares = 3 * randn(12, 5), torch.arange(12) % 5, rand(12, 5).softmax(1)
    logits[0, 0], weights = 0, rand(5) + 0.5
    attend, bce = F.scaled_dot_product_attention, F.binary_cross_entropy_with_logits
    layers = {
        "identity": (nn.Identity(), rows),
        "flatten": (nn.Flatten(), image),
        "unflatten": (nn.Unflatten(-1, (4, -1)), rows),
        "dropout_evaluating": (nn.Dropout().eval(), rows),
        "linear": (nn.Linear(20, 30), rows),
        "sequential": (nn.Sequential(nn.Linear(20, 30), nn.Tanh(), nn.Linear(30, 4, False)), rows),
        "embedding": (nn.Embedding(30, 20), tokens),
        "embedding_padded": (nn.Embedding(30, 20, padding_idx=0), tokens),
        "conv1d": (nn.Conv1d(8, 16, 3, 2, 1), line),
        "conv2d": (nn.Conv2d(8, 16, 3, 1, (2, 1), 2, 2), randn(2, 8, 6, 7)),
        "conv3d": (nn.Conv3d(4, 8, 2, bias=False), volume[:, :4]),
        "conv_transpose1d": (nn.ConvTranspose1d(8, 16, 3, 3, output_padding=2), line),
        "conv_transpose2d": (nn.ConvTranspose2d(8, 16, 3, 2, 1, (1, 0), 2), randn(2, 8, 4, 5)),
        "conv_transpose3d": (nn.ConvTranspose3d(4, 8, 2, dilation=2, bias=False), volume[:, :4]),
        "max_pool": (nn.MaxPool2d(3, 2, 1, ceil_mode=True), image),
        "avg_pool1d": (nn.AvgPool1d(2, padding=1, ceil_mode=True), line),
        "avg_pool2d": (nn.AvgPool2d(3, 2, 1, True), image),
        "avg_pool2d_without_padding": (nn.AvgPool2d(3, 2, 1, True, False), image),
        "avg_pool3d": (nn.AvgPool3d(2), volume),
        "adaptive_avg_pool_global": (nn.AdaptiveAvgPool2d(1), image),
        "adaptive_avg_pool_even": (nn.AdaptiveAvgPool2d((4, 6)), image),
        "adaptive_avg_pool_12_to_7": (nn.AdaptiveAvgPool2d(7), image),
        "adaptive_avg_pool_larger": (nn.AdaptiveAvgPool3d((2, 7, 5)), volume),
        "adaptive_max_pool": (nn.AdaptiveMaxPool2d((7, 5)), image.round()),
        "nearest": (nn.Upsample(scale_factor=2), image),
        "nearest_by_a_fraction": (nn.Upsample(scale_factor=1.7), line),
        "nearest_to_a_size": (nn.Upsample((11, 4)), image),
        "linear_upsample": (nn.Upsample(scale_factor=1.7, mode="linear"), line),
        "bilinear": (nn.Upsample((11, 1), mode="bilinear"), image),
        "bilinear_by_corners": (nn.UpsamplingBilinear2d(scale_factor=2), image),
        "trilinear": (nn.Upsample(scale_factor=0.7, mode="trilinear"), volume),
        "batch_norm1d": (nn.BatchNorm1d(6, affine=False), randn(7, 6)),
        "batch_norm2d": (nn.BatchNorm2d(6, 1e-2, 0.3), 2 * image + 1),
        "batch_norm3d_evaluating": (nn.BatchNorm3d(6).eval(), volume),
        "batch_norm_frozen": (nn.BatchNorm2d(6).eval(), image),
        "group_norm": (nn.GroupNorm(3, 6), image),
        "group_norm_by_channel": (nn.GroupNorm(6, 6, affine=False), volume),
        "layer_norm": (nn.LayerNorm(20), rows + 30),
        "layer_norm_of_two_axes": (nn.LayerNorm((5, 20), bias=False), rows),
        "rms_norm": (nn.RMSNorm(20, torch.finfo(torch.float32).eps), rows / 1000),
        "lstm": (Joined(nn.LSTM(16, 8)), sequence),
        "lstm_with_all": (
            Joined(nn.LSTM(16, 8, 2, bidirectional=True, batch_first=True)),
            sequence,
            *randn(2, 4, 3, 8),
        ),
        "gru": (Joined(nn.GRU(16, 8, 2, bias=False)), sequence),
        "gru_both_ways": (Joined(nn.GRU(16, 8, bidirectional=True)), sequence, randn(2, 5, 8)),
        "self_attention": (Attention(4), sequence),
        "causal_attention": (Attention(4, causal=True, bias=False), sequence),
        "masked_cross_attention": (Attention(2), sequence, randn(3, 7, 16), seen),
        "block": (block(), sequence),
        "block_norm_first": (
            block(norm_first=True, activation="gelu", layer_norm_eps=1e-3),
            sequence,
        ),
        "llama_block": (Llama(), sequence),
        # PyTorch takes the two gradients at zero from opposite sides.
        "elu": (nn.ELU(0.7), numbers[numbers != 0]),
        "selu": (nn.SELU(), numbers[numbers != 0]),
        # Its second gradient overflows farther out.
        "mish": (nn.Mish(), numbers[numbers < 100]),
        "softmax": (nn.Softmax(1), rows),
        "log_softmax": (nn.LogSoftmax(-1), rows),
        "grouped_attention": (
            call(attend, is_causal=True, scale=0.3, enable_gqa=True),
            heads[0],
            heads[1][:, :2],
            heads[2][:, :2],
        ),
        "attention_with_blind_rows": (call(attend), *heads, blind),
        "attention_with_a_bias": (call(attend), *heads, randn(4, 1, 5)),
        "attention_with_a_past": (call(attend, attn_mask=causal_lower_right(3, 5)), *heads),
        "rotary_interleaved": (Function(interleaved_rotary), heads[1]),
        "cross_entropy": (nn.CrossEntropyLoss(), logits, labels),
        "cross_entropy_weighted": (weighted_cross_entropy(), logits, labels, weights),
        "cross_entropy_ignoring": (nn.CrossEntropyLoss(), logits, labels.where(labels != 2, -100)),
        "cross_entropy_smoothed": (
            nn.CrossEntropyLoss(label_smoothing=0.1, reduction="none"),
            logits,
            labels,
        ),
        "cross_entropy_with_all": (
            weighted_cross_entropy(ignore_index=0, label_smoothing=0.2),
            logits,
            labels,
            weights,
        ),
        "cross_entropy_of_probabilities": (
            weighted_cross_entropy(label_smoothing=0.2),
            logits,
            shares,
            weights,
        ),
        "mse_loss": (nn.MSELoss(), logits, shares),
        "l1_loss": (nn.L1Loss(reduction="sum"), logits, shares),
        "huber_loss": (nn.HuberLoss(), logits, shares),
        "huber_loss_with_delta": (nn.HuberLoss("none", 0.4), logits, shares),
        "bce_with_logits": (call(bce), 20 * logits, shares),
        "bce_with_weights": (Function(weighted_bce), logits, shares, rand(12, 1), weights),
        "kl_div": (nn.KLDivLoss(reduction="batchmean"), logits.log_softmax(1), shares),
        "kl_div_of_logarithms": (
            nn.KLDivLoss(reduction="sum", log_target=True),
            logits.log_softmax(1),
            shares.log(),
        ),
    }
    activations = {
        "relu": nn.ReLU(),
        "relu6": nn.ReLU6(),
        "leaky_relu": nn.LeakyReLU(0.1),
        "gelu": nn.GELU(),
        "gelu_tanh": nn.GELU("tanh"),
        "silu": nn.SiLU(),
        "softplus": nn.Softplus(),
        "hardsigmoid": nn.Hardsigmoid(),
        "hardswish": nn.Hardswish(),
        "tanh": nn.Tanh(),
        "sigmoid": nn.Sigmoid(),
    }
    return layers | {name: (layer, numbers) for name, layer in activations.items()}


def gradients(y, leaves):
    if not y.requires_grad:
        return {name: torch.zeros_like(leaf) for name, leaf in leaves.items()}
    found = torch.autograd.grad(y, list(leaves.values()), create_graph=True, materialize_grads=True)
    return dict(zip(leaves, found, strict=True))


def expected_results(name, layer, inputs):
    inputs = [x.double().requires_grad_() if x.is_floating_point() else x for x in inputs]
    leaves = {str(i): x for i, x in enumerate(inputs) if x.requires_grad}
    leaves |= dict(layer.double().named_parameters())
    with sdpa_kernel(SDPBackend.MATH):
        y = layer(*inputs)
    first = gradients(
        ((y.flatten() / 4).sin() * torch.arange(y.numel()).double().cos()).sum(), leaves
    )
    results = {"value": y} | {f"first/{key}": value for key, value in first.items()}
    if name not in ONCE_DIFFERENTIABLE:
        second = gradients(sum(value.square().sum() for value in first.values()), leaves)
        results |= {f"second/{key}": value for key, value in second.items()}
    return results


def check_start(ours, theirs):
    """Constants are the same, and draws come from much the same distribution."""
    assert sorted(ours) == sorted(theirs), f"the state has {sorted(ours)}"
    for key, expected in theirs.items():
        actual = ours[key]
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), key
        assert torch.equal(actual == 0, expected == 0), f"{key} starts with other zeros"
        if expected.unique().numel() == 1:
            assert torch.equal(actual, expected), f"{key} starts at another value"
        elif expected.numel() >= 100:
            assert 0.85 < actual.std() / expected.std() < 1.18, f"{key} starts at another scale"


def error_of(key, actual, expected):
    """Relative to each element, or to the typical one where that is larger."""
    assert actual.shape == expected.shape, f"{key} is {actual.shape}, not {expected.shape}"
    expected = expected.detach().double()
    sizes = expected.abs()
    floor = sizes.clamp(max=10).mean().clamp(min=1e-2)
    error = ((actual - expected).abs() / (sizes + floor)).max().item()
    assert error < TOLERANCE, f"{key} is off by {error:.1e}"
    return error


def check(program, folder, name, layer, *inputs):
    torch.manual_seed(1)
    start = {key: value.clone() for key, value in layer.state_dict().items()}
    for value in layer.state_dict().values():
        value += torch.rand_like(value) / 5 if value.is_floating_point() else 3
    save_file(layer.state_dict(), folder / "state.safetensors")
    save_file(
        {str(i): x.contiguous().clone() for i, x in enumerate(inputs)},
        folder / "inputs.safetensors",
    )
    run = subprocess.run([program, name], cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr

    check_start(load_file(folder / "fresh.safetensors"), start)
    expected = expected_results(name, layer, inputs) | layer.state_dict()
    actual = load_file(folder / "results.safetensors") | load_file(folder / "after.safetensors")
    worst = max(error_of(key, actual[key], value) for key, value in expected.items())
    return f"{len(expected)} tensors within {worst:.1e}"


def checks(build, folder):
    program = build / "tests/parity/run_layers"
    torch.manual_seed(0)
    table = cases()
    names = subprocess.check_output(program, text=True).split()
    assert sorted(names) == sorted(table), f"only one side has {set(names) ^ set(table)}"
    for name in names:
        yield name, functools.partial(check, program, folder, name, *table[name])
