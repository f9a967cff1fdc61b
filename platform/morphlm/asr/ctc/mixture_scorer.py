"""Scoring continuations with a network that is interpolated with an n-gram model."""

from collections.abc import Iterator, Sequence

import numpy as np

from morphlm.asr.ctc.network_scorer import NetworkScorer
from morphlm.asr.ctc.scorers import Context, advance_rows
from morphlm.models.interpolated.mixture import Mixture
from morphlm.models.ngram.trie import Ngram, start_state
from morphlm.subwords.tokenizer import Tokenizer
from morphlm.text.normalization import Normalizer


class MixtureScorer(NetworkScorer):
    """An interpolation, whose state is the network's context and a node of the n-gram's trie."""

    ngram: Ngram

    def __init__(
        self, normalize: Normalizer, tokenizer: Tokenizer, mixture: Mixture, device: str
    ) -> None:
        super().__init__(normalize, tokenizer, mixture.network, device)
        self._mixture, self.ngram = mixture, mixture.ngram

    def start(self) -> Context:
        return Context(0.0, 0, (super().start(), start_state(self.ngram)))

    def _read(self, contexts: Sequence[Context], rows: Sequence[list[int]]) -> list[Context]:
        before, nodes = zip(*(context.state for context in contexts), strict=True)
        after, states = super()._read(before, rows), np.array(nodes)
        of_network = [x for pair in zip(before, rows, strict=True) for x in _along(*pair)]
        of_ngram = advance_rows(self.ngram, rows, np.zeros(len(rows)), states)
        row_of = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        sums = np.bincount(row_of, self._mixture.mix(np.array(of_network), of_ngram), len(rows))
        parts = zip(contexts, sums.tolist(), after, states.tolist(), strict=True)
        return [
            Context(x.logprob + added, own.tokens, (own, node)) for x, added, own, node in parts
        ]


def _along(context: Context, row: list[int]) -> Iterator[float]:
    """Yield the network's log-probabilities of the tokens that it has read after a context."""
    for token in row:
        parent, context = context, context.state.children[token]
        yield context.logprob - parent.logprob
