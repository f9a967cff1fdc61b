"""What a training will cost, in closed forms that need no torch.

The parameter count is exact. Memory and time are rough, and meant for choosing a machine.
"""

import math
from dataclasses import dataclass
from typing import cast

from morphlm.models.ngram.spec import NgramSettings
from morphlm.models.spec import MaskedSettings, NetworkSettings


@dataclass(frozen=True)
class Gpu:
    """The speeds and overheads of a kind of GPU."""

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
LOGITS_AT_ONCE = 2**27
"""The largest chunk of the loss on a GPU."""

_CPU_FLOPS = 300e9  # two cores in bfloat16
_NGRAM_SECONDS = 4e-7  # for each token and order
_SECONDS_THAT_REPAY = 900
"""Of plain training. The fast path takes two or three minutes to start, and may save a fifth."""


@dataclass(frozen=True)
class Corpus:
    """The size of a training split. `tokens` leaves out sentence starts and ends."""

    vocabulary: int
    tokens: int
    sentences: int


PAPERS_VOCABULARY = 34_519
PAPERS_CORPUS = Corpus(PAPERS_VOCABULARY, tokens=230_400_000, sentences=11_707_318)
"""Under `+m+`: 144M words, at the 1.6 tokens a word and 12.3 words a sentence of its test text."""


@dataclass(frozen=True)
class Memory:
    """The bytes that one worker needs, by their use."""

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
    """The size, length and cost of one training."""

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
    """Estimate the steps, memory and GPU hours of training a model on a corpus."""
    train, batch = settings.train, _Batch.of(settings, corpus, workers)
    seconds = _step_seconds(settings, corpus.vocabulary, batch, gpu)
    if train.steps:
        steps = train.steps
    elif train.epochs:
        steps = math.ceil(train.epochs * batch.steps_per_epoch)
    else:
        steps = math.ceil(60 * (train.minutes or 0) / seconds)
    return Estimate(
        parameters=settings.parameters(corpus.vocabulary),
        tokens_per_step=batch.tokens,
        steps=steps,
        epochs=steps / batch.steps_per_epoch,
        memory=_memory(settings, corpus.vocabulary, batch, gpu),
        gpu_hours=steps * seconds * workers / 3600,
    )


@dataclass(frozen=True)
class NgramEstimate:
    """The size and cost of an n-gram model, before any pruning."""

    ngrams: float
    memory_bytes: float
    """Of the one task that estimates it."""
    cpu_minutes: float


def estimate_ngram(settings: NgramSettings, corpus: Corpus) -> NgramEstimate:
    """Estimate an n-gram model's size and cost, by rules fitted to docs/benchmarks.md."""
    windows, sizes = corpus.tokens + corpus.sentences, [float(corpus.vocabulary)]
    for order in range(2, settings.order + 1):
        # The share of new n-grams falls as the text outgrows the likely ones of that order.
        likely = corpus.vocabulary**2 / 200 * 100 ** (order - 2)
        sizes.append(windows / (1 + math.sqrt(windows / likely)))
    memory = 21 * sum(sizes[:-1]) + 12 * sizes[-1] + 0.6e9
    return NgramEstimate(sum(sizes), memory, windows * settings.order * _NGRAM_SECONDS / 60)


def repays_compiling(settings: NetworkSettings, corpus: Corpus, device: str) -> bool:
    """Tell whether the budget, on one worker, is long enough for the fast path to save time."""
    train, guess = settings.train, estimate(settings, corpus)
    if train.minutes:
        seconds = 60 * train.minutes
    elif device == "cuda":
        seconds = 3600 * guess.gpu_hours
    else:
        tokens = guess.tokens_per_step * guess.steps
        seconds = settings.flop_per_token(corpus.vocabulary) * tokens / _CPU_FLOPS
    return seconds >= _SECONDS_THAT_REPAY


@dataclass(frozen=True)
class _Batch:
    tokens: float
    """Over all workers."""
    steps_per_epoch: int
    rows: int
    """On one worker."""
    micro_batch_rows: int
    target_share: float
    """The share of the tokens that are predicted."""

    @classmethod
    def of(cls, settings: NetworkSettings, corpus: Corpus, workers: int) -> "_Batch":
        train = settings.train
        tokens = float(train.batch_size * settings.row_length)
        in_epoch, target_share = corpus.tokens + corpus.sentences, 1.0
        if settings.family == "masked":
            masked = cast(MaskedSettings, settings)
            in_epoch, target_share = corpus.tokens + 2 * corpus.sentences, masked.mask_rate
            if masked.batch_unit == "sentences":
                tokens = train.batch_size * in_epoch / corpus.sentences
        rows = math.ceil(tokens / settings.row_length / workers)
        micro_batch_rows = min(rows, train.micro_batch_size or rows)
        return cls(tokens, math.ceil(in_epoch / tokens), rows, micro_batch_rows, target_share)


def _step_seconds(
    settings: NetworkSettings, vocabulary_size: int, batch: _Batch, gpu: Gpu
) -> float:
    rate = gpu.single_flops if settings.train.precision == "float32" else gpu.half_flops
    # Checkpointing adds a forward pass, and the backward pass costs as much as two.
    again = 4 / 3 if settings.train.gradient_checkpointing else 1
    passes = math.ceil(batch.rows / batch.micro_batch_rows)
    flop = again * settings.flop_per_token(vocabulary_size) * batch.rows * settings.row_length
    launches = gpu.step_seconds + again * passes * settings.layers * gpu.layer_seconds
    return max(flop / rate, launches)


def _memory(settings: NetworkSettings, vocabulary_size: int, batch: _Batch, gpu: Gpu) -> Memory:
    count, size = settings.parameters(vocabulary_size), settings.train.bytes_per_value
    # AdamW keeps two moments of each weight, and Muon one.
    with_muon = settings.matrix_parameters() if settings.train.optimizer != "adamw" else 0
    logits = batch.micro_batch_rows * settings.row_length * batch.target_share * vocabulary_size
    return Memory(
        weights=count * (4 if size == 4 else 4 + size),  # mixed precision works on a copy
        gradients=4 * count,
        optimizer=8 * count - 4 * with_muon,
        activations=settings.activation_bytes(batch.rows, batch.micro_batch_rows),
        loss=min(logits, LOGITS_AT_ONCE) * (2 * size + 4),  # with their gradient and softmax
        spare=gpu.spare_bytes,
    )
