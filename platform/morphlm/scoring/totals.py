"""Per-sentence scores, and the figures that they add up to. Sums are divided once, at the end."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

import pyarrow as pa

from morphlm.settings import Masking

CAUSAL_MEASURE = "perplexity"
MASKED_MEASURES: dict[Masking, str] = {
    "token": "pseudo_perplexity",
    "word": "wordwise_pseudo_perplexity",
    "right": "right_masked_pseudo_perplexity",
}

SCORES = pa.schema(
    {
        "logprob": pa.float64(),
        "tokens": pa.int64(),
        "words": pa.int64(),
        "unknown_tokens": pa.int64(),
    }
)
"""A row per sentence. For a causal model, `tokens` includes the sentence end."""


@dataclass(frozen=True)
class Totals:
    nll: float = 0.0
    tokens: int = 0
    words: int = 0
    sentences: int = 0
    unknown_tokens: int = 0

    def plus(self, scores: pa.Table) -> Self:
        return type(self)(
            self.nll - math.fsum(scores["logprob"].to_pylist()),
            self.tokens + sum(scores["tokens"].to_pylist()),
            self.words + sum(scores["words"].to_pylist()),
            self.sentences + len(scores),
            self.unknown_tokens + sum(scores["unknown_tokens"].to_pylist()),
        )

    def figures(self, measure: str, context: str) -> dict[str, Any]:
        sentence_ends = self.sentences if measure == CAUSAL_MEASURE else 0
        return {
            "measure": measure,
            "context": context,
            **asdict(self),
            "per_token": _exp(self.nll / self.tokens),
            "per_word": _exp(self.nll / (self.words + sentence_ends)),
        }


def _exp(x: float) -> float:
    """One very long word can take the per-word figure past what a float holds."""
    try:
        return math.exp(x)
    except OverflowError:
        return math.inf
