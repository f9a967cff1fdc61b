"""A sentence's score, token by token or word by word."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from morphlm.arrays import Array
from morphlm.settings import Unit
from morphlm.subwords.tokens import END, Tokens

Parts = list[tuple[str, float]]
"""They add up to the sentence's score. A causal model's last is the sentence's end."""


def break_down(
    sentences: Sequence[str],
    tokens: Tokens,
    logprobs: Array,
    vocabulary: Sequence[str],
    per: Unit,
) -> Iterator[Parts]:
    """`logprobs` has one for each token, and may have one more for each sentence."""
    has_ends = len(logprobs) > len(tokens.ids)
    for number, (start, end) in enumerate(pairwise(tokens.offsets.tolist())):
        first = start + number * has_ends
        own = logprobs[first : first + end - start]
        names = [vocabulary[token] for token in tokens.ids[start:end]]
        if per == "word":  # a `<w>` goes to the word that it closes, and the first to the first
            words = np.maximum(np.cumsum(tokens.word_starts[start:end]) - 1, 0)
            names, own = sentences[number].split(), np.bincount(words, own)
        parts = list(zip(names, own.tolist(), strict=True))
        yield (
            [*parts, (vocabulary[END], logprobs[first + end - start].item())] if has_ends else parts
        )
