"""What a training will cost, in closed forms that need no torch.

The parameter count is exact. Memory and time are rough, and meant for choosing a machine.
"""

import math
from dataclasses import dataclass

from morphlm.settings import (
    BertSettings,
    LstmSettings,
    NetworkSettings,
    TransformerSettings,
    TransformerXLSettings,
)


@dataclass(frozen=True)
class Gpu:
    name: str
    half_flops: float
    """Per second, as sustained in training in bfloat16 or float16; `single_flops` in float32."""
    single_flops: float
    step_seconds: float
    """With `layer_seconds` for each layer of each pass, the least that a step takes: a small batch
    is done sooner than the host can launch its kernels."""
    layer_seconds: float
    spare_bytes: float
    """The CUDA context and the libraries' workspaces."""


# Fitted to the steps in docs/benchmarks.md, which are not compiled. The float32 rate is a guess.
REFERENCE_GPU = Gpu(
    "H200",
    half_flops=140e12,
    single_flops=35e12,
    step_seconds=6e-3,
    layer_seconds=6e-3,
    spare_bytes=1e9,
)
PAPERS_VOCABULARY = 34_519
LOGITS_AT_ONCE = 2**27
"""The largest chunk of the loss on a GPU."""

_CPU_FLOPS = 300e9  # two cores in bfloat16
_SECONDS_THAT_REPAY = 900
"""Of plain training. The fast path takes two or three minutes to start, and may save a fifth."""


@dataclass(frozen=True)
class Corpus:
    """The training split under one marking. `tokens` leaves out sentence starts and ends."""

    vocabulary: int
    tokens: int
    sentences: int


@dataclass(frozen=True)
class Memory:
    """One worker's bytes."""

    weights: float
    gradients: float
    optimizer: float
    activations: float
    loss: float
    spare: float

    @property
    def total(self) -> float:
        return math.fsum(vars(self).values())


@dataclass(frozen=True)
class Estimate:
    parameters: int
    tokens_per_step: float
    steps: int
    epochs: float
    memory: Memory
    gpu_hours: float
    """Over all workers."""


def estimate(
    settings: NetworkSettings, corpus: Corpus, workers: int = 1, gpu: Gpu = REFERENCE_GPU
) -> Estimate:
    train, batch = settings.train, _Batch.of(settings, corpus, workers)
    count = parameters(settings, corpus.vocabulary)
    seconds = _step_seconds(settings, count, batch, gpu)
    if train.steps:
        steps = train.steps
    elif train.epochs:
        steps = math.ceil(train.epochs * batch.steps_per_epoch)
    else:
        steps = math.ceil(60 * (train.minutes or 0) / seconds)
    memory = _memory(settings, corpus.vocabulary, batch, gpu)
    hours = steps * seconds * workers / 3600
    return Estimate(count, batch.tokens, steps, steps / batch.steps_per_epoch, memory, hours)


def repays_compiling(settings: NetworkSettings, corpus: Corpus, device: str) -> bool:
    """Whether the whole budget, on one worker, is long enough for the fast path to save time."""
    train, guess = settings.train, estimate(settings, corpus)
    if train.minutes:
        seconds = 60 * train.minutes
    elif device == "cuda":
        seconds = 3600 * guess.gpu_hours
    else:
        seconds = 6 * guess.parameters * guess.tokens_per_step * guess.steps / _CPU_FLOPS
    return seconds >= _SECONDS_THAT_REPAY


def parameters(settings: NetworkSettings, vocabulary_size: int) -> int:
    """A transformer's output layer shares the token embedding, and adds only its bias."""
    if isinstance(settings, LstmSettings):
        biases = (4 * settings.layers + 2 * settings.highway_layers + 1) * settings.hidden
        tables = vocabulary_size * (settings.width + settings.hidden + 1)
        return tables + _matrices(settings) + biases
    assert isinstance(settings, TransformerSettings)
    D, norm = settings.width, 2 * settings.width
    layer = _layer_matrices(settings) + settings.feed_forward + D + 2 * norm
    shared = vocabulary_size * (D + 1) + settings.layers * layer
    if isinstance(settings, BertSettings):
        embeddings = (settings.window + 2) * D + norm  # positions, and two token types
        head = D * D + D + norm
        return shared + settings.layers * 4 * D + embeddings + head
    assert isinstance(settings, TransformerXLSettings)
    return shared + 2 * _attention_width(settings) + (norm if settings.norm == "pre" else 0)


def _matrices(settings: NetworkSettings) -> int:
    """The weights in all the layers' matrices."""
    if isinstance(settings, LstmSettings):
        H = settings.hidden
        recurrent = 4 * H * (settings.width + (2 * settings.layers - 1) * H)
        return recurrent + 2 * settings.highway_layers * H * H
    assert isinstance(settings, TransformerSettings)
    return settings.layers * _layer_matrices(settings)


def _attention_width(settings: TransformerSettings) -> int:
    if isinstance(settings, TransformerXLSettings) and settings.head_width:
        return settings.heads * settings.head_width
    return settings.width


def _layer_matrices(settings: TransformerSettings) -> int:
    projections = 4 if isinstance(settings, BertSettings) else 5  # the fifth is for distances
    return settings.width * (projections * _attention_width(settings) + 2 * settings.feed_forward)


@dataclass(frozen=True)
class _Batch:
    tokens: float
    """Over all workers."""
    steps_per_epoch: int
    rows: int
    """One worker's, of `length` tokens, which attend to `keys` and have a share of `targets`."""
    rows_at_once: int
    length: int
    keys: int
    targets: float

    @classmethod
    def of(cls, settings: NetworkSettings, corpus: Corpus, workers: int) -> "_Batch":
        rows = settings.train.rows
        if isinstance(settings, BertSettings):
            length, keys, targets = settings.window, settings.window, settings.mask_rate
            in_epoch, tokens = corpus.tokens + 2 * corpus.sentences, float(rows * length)
            if settings.batch_unit == "sentences":
                tokens = rows * in_epoch / corpus.sentences
        else:
            assert isinstance(settings, TransformerXLSettings | LstmSettings)
            length, targets = settings.segment, 1.0
            keys = length + getattr(settings, "memory", 0)
            in_epoch, tokens = corpus.tokens + corpus.sentences, rows * length
        own = math.ceil(tokens / length / workers)
        at_once = min(own, settings.train.rows_at_once or own)
        return cls(tokens, math.ceil(in_epoch / tokens), own, at_once, length, keys, targets)


def _step_seconds(settings: NetworkSettings, count: int, batch: _Batch, gpu: Gpu) -> float:
    rate = gpu.single_flops if settings.train.precision == "float32" else gpu.half_flops
    again = 4 / 3 if settings.train.recompute else 1  # a second forward pass; backward costs two
    passes = math.ceil(batch.rows / batch.rows_at_once)
    arithmetic = again * 6 * count * batch.rows * batch.length / rate
    launches = gpu.step_seconds + again * passes * settings.layers * gpu.layer_seconds
    return max(arithmetic, launches)


def _memory(settings: NetworkSettings, vocabulary_size: int, batch: _Batch, gpu: Gpu) -> Memory:
    count, size = parameters(settings, vocabulary_size), _bytes_per_value(settings)
    # AdamW keeps two moments of each weight, and Muon one.
    with_muon = _matrices(settings) * (settings.train.optimizer == "muon")
    logits = batch.rows_at_once * batch.length * batch.targets * vocabulary_size
    return Memory(
        weights=count * (4 if size == 4 else 4 + size),  # mixed precision works on a copy
        gradients=4 * count,
        optimizer=8 * count - 4 * with_muon,
        activations=_activations(settings, batch),
        loss=min(logits, LOGITS_AT_ONCE) * (2 * size + 4),  # with their gradient and softmax
        spare=gpu.spare_bytes,
    )


def _activations(settings: NetworkSettings, batch: _Batch) -> float:
    """What the backward pass needs. The residual stream and its norms stay in float32."""
    if isinstance(settings, LstmSettings):  # an LSTM layer keeps its gates, its cell and its output
        units = settings.width + settings.hidden * (
            6 * settings.layers + 4 * settings.highway_layers
        )
        return batch.rows_at_once * batch.length * 4 * units
    assert isinstance(settings, TransformerSettings)
    T, K, D, inner = batch.length, batch.keys, settings.width, _attention_width(settings)
    attention = K * (D + 2 * inner) + 2 * T * inner + settings.heads * T * K
    feed_forward = T * (D + 2 * settings.feed_forward)
    layer = 4 * (K + T) * D + _bytes_per_value(settings) * (attention + feed_forward)
    if settings.train.recompute:
        row = settings.layers * 4 * K * D + layer  # each layer's input, and one layer's insides
    else:
        row = settings.layers * layer
    # Transformer-XL's memory, old and new, is kept for all rows however few go through at once.
    return batch.rows_at_once * row + 2 * batch.rows * settings.layers * 4 * (K - T) * D


def _bytes_per_value(settings: NetworkSettings) -> int:
    return 4 if settings.train.precision == "float32" else 2
