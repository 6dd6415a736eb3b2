"""What the CPU benchmark measures, and its targets."""

import dataclasses
import math
import statistics
from collections.abc import Callable, Sequence

CAMEO, ONNX_RUNTIME, PYTORCH = "Cameo", "ONNX Runtime", "PyTorch"
PEERS = {"onnxruntime": ONNX_RUNTIME, "torch": PYTORCH, "openvino": "OpenVINO", "ncnn": "ncnn"}
MEMORY, TENTH = "memory", "a tenth"


@dataclasses.dataclass(frozen=True)
class Entry:
    """One contender's part in a row."""

    engine: str  # "cameo", or a key of PEERS
    kind: str
    model: str = ""
    weights: str = "f32"  # or "f16" and "q8" by `cameo convert`, or "int8" by ONNX Runtime
    length: int = 0


@dataclasses.dataclass(frozen=True)
class Row:
    name: str
    entries: dict[str, Entry]
    fresh: bool = False  # each round has new processes
    streamed_bytes: float = 0


@dataclasses.dataclass
class Measured:
    """Each list has a figure for each round, or for each process."""

    seconds: list[float] = dataclasses.field(default_factory=list)
    opening: list[float] = dataclasses.field(default_factory=list)
    memory: list[float] = dataclasses.field(default_factory=list)
    error: list[float] = dataclasses.field(default_factory=list)


Outcome = dict[str, Measured]
Formula = Callable[[Row, Outcome], float]  # a KeyError means that a contender was left out


@dataclasses.dataclass(frozen=True)
class Column:
    title: str
    formula: Formula
    unit: str = "ratio"  # a key of report.UNITS
    least: float = 0
    most: float = math.inf
    least_mean: float = 0


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    title: str
    rows: Sequence[Row]
    columns: Sequence[Column]


# ---- Formulas ----


def median(who: str, figure: str = "seconds") -> Formula:
    return lambda _, outcome: float(statistics.median(getattr(outcome[who], figure)))


def ratio(over: str, under: str = CAMEO, figure: str = "seconds") -> Formula:
    """Taken within each round, since a machine's speed drifts."""

    def formula(_: Row, outcome: Outcome) -> float:
        pairs = zip(getattr(outcome[over], figure), getattr(outcome[under], figure), strict=True)
        return float(statistics.median(a / b if b else math.inf for a, b in pairs))

    return formula


def share_of_bandwidth(row: Row, outcome: Outcome) -> float:
    return row.streamed_bytes * ratio(MEMORY)(row, outcome)


def races(judge: str, *others: str, least: float, least_mean: float = 0) -> list[Column]:
    """The times, and how many times as fast as each peer Cameo is. The targets are the judge's."""
    return [
        *(Column(who, median(who), "time") for who in (CAMEO, judge)),
        Column(f"× {judge}", ratio(judge), least=least, least_mean=least_mean),
        *(Column(f"× {who}", ratio(who)) for who in others),
    ]


# ---- Rows ----


def race(name: str, kind: str, model: str, *engines: str, fresh: bool = False) -> Row:
    peers = {PEERS[engine]: Entry(engine, kind, model) for engine in engines}
    return Row(name, {CAMEO: Entry("cameo", kind, model)} | peers, fresh)


def inferences(names: str) -> list[Row]:
    return [race(name, "infer", name, *PEERS) for name in names.split()]


def decoding(weights: str, bytes_each: float) -> Row:
    """The products of a token read each block's matrices, and the vocabulary's."""
    entries = {
        CAMEO: Entry("cameo", "decode", "distilgpt2", weights),
        ONNX_RUNTIME: Entry("onnxruntime", "decode", "distilgpt2"),
        MEMORY: Entry("cameo", "read"),
    }
    if weights == "q8":
        entries[ONNX_RUNTIME] = Entry("onnxruntime", "decode", "distilgpt2", "int8")
    if weights == "f32":
        entries |= {PEERS[key]: Entry(key, "decode", "distilgpt2") for key in ("torch", "openvino")}
    return Row(f"distilgpt2_{weights}", entries, False, (6 * 12 * 768 + 50257) * 768 * bytes_each)


def new_lengths(longest: int) -> Row:
    entry = Entry("cameo", "lengths", "encoder_dynamic", length=longest)
    return Row(f"lengths_{longest - 7}_to_{longest}", {CAMEO: entry}, fresh=True)


def scaling(large: str, small: str) -> Row:
    entries = {CAMEO: Entry("cameo", "infer", large), TENTH: Entry("cameo", "infer", small)}
    return Row(large, entries, fresh=True)


TRAINED = ("mlp", "cnn", "gpt")
OTHERS = (PYTORCH, "OpenVINO", "ncnn")
ERRORS = [Column(f"{who}'s error", median(who, "error"), "error") for who in (CAMEO, ONNX_RUNTIME)]
FAMILIES = """efficientnet_b0 resnext26 shufflenet_v2 densenet unet convnext conv1d lstm gru vit
    bert_batch4 odd mlp_batch256 resnet18_batch8 mobilenet_v2_batch8"""
ENCODER_Q8 = {
    CAMEO: Entry("cameo", "infer", "encoder", "q8"),
    ONNX_RUNTIME: Entry("onnxruntime", "infer", "encoder", "int8"),
}

TABLES = [
    Table(
        "machine",
        "The machine's limits",
        [Row("machine", {"FMA": Entry("cameo", "multiply"), MEMORY: Entry("cameo", "read")})],
        [
            Column("FMA peak", lambda _, outcome: 1 / min(outcome["FMA"].seconds), "operations"),
            Column("memory reads", lambda _, outcome: 1 / min(outcome[MEMORY].seconds), "rate"),
        ],
    ),
    Table(
        "inference",
        "Inference in F32, at batch 1",
        inferences("mlp resnet18 resnet50 mobilenet_v2 encoder"),
        races(ONNX_RUNTIME, *OTHERS, least=1, least_mean=1.25),
    ),
    Table(
        "families",
        "Inference in other families",
        inferences(FAMILIES),
        races(ONNX_RUNTIME, *OTHERS, least=0.8, least_mean=1.1),
    ),
    Table(
        "training",
        "An AdamW step of a loaded file",
        [race(f"train_{name}", "train", f"train_{name}", "torch") for name in TRAINED],
        races(PYTORCH, least=1.2, least_mean=1.5),
    ),
    Table(
        "modules",
        "An AdamW step of modules written in C",
        [race(f"modules_{name}", "train_modules", name, "torch") for name in TRAINED],
        races(PYTORCH, least=1.2, least_mean=1.5),
    ),
    Table(
        "decoding",
        "A token at a time, with a cache; ONNX Runtime has F32 weights, or int8 against Q8",
        [decoding("f32", 4), decoding("f16", 2), decoding("q8", 36 / 32)],
        [
            *races(ONNX_RUNTIME, PYTORCH, "OpenVINO", least=1),
            Column("of bandwidth", share_of_bandwidth, "share", least=0.75),
            *ERRORS,
        ],
    ),
    Table(
        "quantized",
        "Q8 weights, against ONNX Runtime's dynamic int8",
        [Row("encoder_q8", ENCODER_Q8)],
        [
            *races(ONNX_RUNTIME, least=1),
            *ERRORS,
            Column("× as accurate", ratio(ONNX_RUNTIME, figure="error"), least=1),
        ],
    ),
    Table(
        "opening",
        "Opening a file, up to the first result",
        [race("open_resnet50", "infer", "resnet50", "onnxruntime", fresh=True)],
        [
            *(Column(who, median(who, "opening"), "time") for who in (CAMEO, ONNX_RUNTIME)),
            Column(f"× {ONNX_RUNTIME}", ratio(ONNX_RUNTIME, figure="opening"), least=2),
            *(Column(f"{who}'s peak", median(who, "memory"), "bytes") for who in ENCODER_Q8),
            Column("of its peak", ratio(CAMEO, ONNX_RUNTIME, "memory"), "share", most=1),
        ],
    ),
    Table(
        "eager",
        "An eager add of 16 floats",
        [race("add", "add", "", "torch")],
        [
            Column(CAMEO, median(CAMEO), "time", most=150e-9),
            Column(PYTORCH, median(PYTORCH), "time"),
            Column(f"× {PYTORCH}", ratio(PYTORCH)),
        ],
    ),
    Table(
        "lengths",
        "A length that the encoder has not seen",
        [new_lengths(127), new_lengths(16)],
        [Column("of a repeated one's time", median(CAMEO), "share", most=1.05)],
    ),
    Table(
        "scaling",
        "Ten times the batch, and ten times the nodes; in proportion is 10",
        [scaling("cnn_batch640", "cnn_batch64"), scaling("nodes2000", "nodes200")],
        [
            Column("a run", median(CAMEO), "time"),
            *(
                Column(f"× {title}", ratio(CAMEO, TENTH, figure), most=12)
                for title, figure in (("the run", "seconds"), ("the opening", "opening"))
            ),
            Column("× the memory", ratio(CAMEO, TENTH, "memory"), most=12),
        ],
    ),
]
