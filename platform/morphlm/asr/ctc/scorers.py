"""Scoring a text a few words at a time, to the same total that `morphlm score` gives it whole.

That holds because no step of normalising or segmenting looks across a space.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from morphlm.arrays import Array, offsets_of
from morphlm.jit import kernel
from morphlm.models.ngram.trie import Ngram, Predictions, advance, start_state
from morphlm.subwords.tokenizer import Tokenizer
from morphlm.subwords.tokens import END
from morphlm.text.normalization import Normalizer


@dataclass(slots=True, eq=False)
class Context:
    """The first tokens of a sentence, as one model has read them."""

    logprob: float
    tokens: int
    state: Any


class IncrementalScorer(ABC):
    """A causal model that continues many texts at once."""

    ngram: Ngram | None = None
    """Its n-gram model, if it has one, by which the search can look ahead."""

    def __init__(self, normalize: Normalizer, tokenizer: Tokenizer) -> None:
        self.normalize, self.tokenizer = normalize, tokenizer

    @abstractmethod
    def start(self) -> Context:
        """Return the context of a sentence's first word."""

    def extend(
        self, contexts: Sequence[Context], texts: Sequence[str], ends: bool
    ) -> list[Context]:
        """Continue each context with some whole words, and with `ends` close its sentence."""
        distinct = list(dict.fromkeys(texts))
        tokens = self.tokenizer.encode([self.normalize(text) for text in distinct])
        ids, spans = tokens.ids.tolist(), pairwise(tokens.offsets.tolist())
        rows = {text: ids[first:last] for text, (first, last) in zip(distinct, spans, strict=True)}
        # The `<w>` that closed the word before also opens this one.
        shared, end = self.tokenizer.marking.has_boundaries, [END] * ends
        pairs = zip(contexts, texts, strict=True)
        return self._read(contexts, [rows[y][shared and x.tokens > 0 :] + end for x, y in pairs])

    @abstractmethod
    def _read(self, contexts: Sequence[Context], rows: Sequence[list[int]]) -> list[Context]:
        """Continue each context with its row of tokens."""


class NgramScorer(IncrementalScorer):
    """An n-gram model, whose state is a node of its trie."""

    ngram: Ngram

    def __init__(self, normalize: Normalizer, tokenizer: Tokenizer, ngram: Ngram) -> None:
        super().__init__(normalize, tokenizer)
        self.ngram = ngram

    def start(self) -> Context:
        return Context(0.0, 0, start_state(self.ngram))

    def _read(self, contexts: Sequence[Context], rows: Sequence[list[int]]) -> list[Context]:
        logprobs = np.array([context.logprob for context in contexts])
        states = np.array([context.state for context in contexts])
        advance_rows(self.ngram, rows, logprobs, states)
        lengths = (x.tokens + len(row) for x, row in zip(contexts, rows, strict=True))
        return list(map(Context, logprobs.tolist(), lengths, states.tolist()))


def advance_rows(
    ngram: Ngram, rows: Sequence[list[int]], totals: Array, states: Array
) -> Predictions:
    """Update each row's log-probability and state in place, and return its tokens' too."""
    ids = np.fromiter(chain.from_iterable(rows), np.int64)
    offsets, each = offsets_of(np.fromiter(map(len, rows), np.int64)), Predictions.empty(len(ids))
    _advance_rows(ngram, ids, offsets, totals, states, *each)
    return each


@kernel
def _advance_rows(
    ngram: Ngram,
    ids: Array,
    offsets: Array,
    totals: Array,
    states: Array,
    logprobs: Array,
    states_before: Array,
) -> None:
    for row in range(len(states)):
        for place in range(offsets[row], offsets[row + 1]):
            states_before[place] = states[row]
            logprobs[place], states[row] = advance(ngram, states[row], ids[place])
            totals[row] += logprobs[place]
