"""A loaded model, ready to score text."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice, pairwise
from typing import Any, Self, get_args

import numpy as np
import pyarrow as pa

from morphlm.arrays import Array
from morphlm.errors import InputError
from morphlm.models.base import CausalNetwork, MaskedNetwork, Network
from morphlm.models.devices import choose_device
from morphlm.models.folder import Model
from morphlm.models.interpolated.mixture import Mixture
from morphlm.models.ngram import trie
from morphlm.readers.blocks import Block
from morphlm.scoring import likelihood, pseudo_likelihood
from morphlm.scoring.batching import full_precision
from morphlm.scoring.measures import MORPH, Measure, measures_of
from morphlm.scoring.totals import SCORES, with_characters
from morphlm.settings import Device, Family, InputMarking, Masking, Unit
from morphlm.subwords.marked_input import unmarked
from morphlm.subwords.markings import BOUNDARY
from morphlm.subwords.tokens import END, UNKNOWN, Tokens
from morphlm.text.normalization import Normalizer

_SENTENCES_AT_ONCE = 4096


class Scorer:
    """Scores text with a model. `morphlm.load` returns one; `score` and `stream` are public."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.normalize = Normalizer(model.normalize)
        self._warned = False

    @classmethod
    def open(cls, folder: str, device: str = "auto") -> Self:
        """Load a model folder onto a device. An n-gram model stays on the CPU."""
        _check_choice("device", device, Device)
        model = Model.load(folder)
        network = model.network.network if isinstance(model.network, Mixture) else model.network
        if isinstance(network, Network):
            network.to(choose_device(device))
        return cls(model)

    def score(
        self,
        sentences: Iterable[str],
        *,
        marking: InputMarking | None = None,
        masking: Masking = "token",
        per: Unit | None = None,
    ) -> list[Any]:
        """Return the natural-log (pseudo-)probability of each sentence, normalised and taken alone.

        `marking` says how the sentences are segmented, if they are. With `masking="word"`, a masked
        model predicts a token without the rest of its word, and with "right" without any later
        token. With "morph" it is also given the token's marks. With `per`, each sentence gets a
        list of (token, score) or (word, score) instead, which adds up to its score.
        """
        return list(self.stream(sentences, marking=marking, masking=masking, per=per))

    def stream(
        self,
        sentences: Iterable[str],
        *,
        marking: InputMarking | None = None,
        masking: Masking = "token",
        per: Unit | None = None,
    ) -> Iterator[Any]:
        """Yield what `score` returns, a few thousand sentences at a time, in constant memory."""
        if isinstance(sentences, str):
            raise InputError("sentences", "is one string", "Give a list, as in score([sentence])")
        for name, value, choices in (("marking", marking, InputMarking), ("per", per, Unit)):
            if value is not None:
                _check_choice(name, value, choices)
        self.measure(masking)
        blocks = unmarked(_blocks(iter(sentences)), marking, "marking={!r}")
        rows = (row for block in blocks for row in self.rows(block.lines, masking, per))
        return (row[f"{per}_scores" if per else "logprob"] for row in rows)

    def rows(
        self, lines: Sequence[str], masking: Masking = "token", per: Unit | None = None
    ) -> list[dict[str, Any]]:
        """Return `SCORES` for each raw line, alone. Lines that normalise alike are scored once."""
        measure = self._measure(masking)
        if not self._warned:
            self._warned = True
            self.model.description.warn_of_lone_lines()
        normal = [self.normalize(line) for line in lines]
        distinct = list(dict.fromkeys(normal))
        tokens = self.model.tokenizer.encode(distinct)
        logprobs = self._token_logprobs(tokens, masking)
        rows = self._table(tokens, tokens.sums(logprobs), measure).to_pylist()
        if per:
            parts = _break_down(distinct, tokens, logprobs, self.model.tokenizer.vocabulary, per)
            if measure == MORPH and per == "token":
                parts = ([part for part in own if part[0] != BOUNDARY] for own in parts)
            rows = [row | {f"{per}_scores": own} for row, own in zip(rows, parts, strict=True)]
        return list(map(dict(zip(distinct, rows, strict=True)).__getitem__, normal))

    def evaluate(
        self, blocks: Iterable[Sequence[str] | pa.Array], masking: Masking = "token"
    ) -> Iterator[pa.Table]:
        """Yield `SCORES` for blocks of normalised sentences, in the model's own context.

        The rows also have `characters`. Under `masking="token"`, a masked model's have the morph
        measure too, as `morph_logprob` and `morph_tokens`.
        """
        measure, network, stream = self._measure(masking), self.model.network, None
        if isinstance(network, CausalNetwork) and self.model.description.context == "stream":
            stream = likelihood.StreamScorer(network)
        for sentences in blocks:
            tokens = self.model.tokenizer.encode(sentences)
            if stream:
                with full_precision():
                    table = self._table(tokens, stream.logprobs(tokens), measure)
            elif isinstance(network, MaskedNetwork) and masking == "token":
                of_tokens, of_morphs = map(tokens.sums, self._token_and_morph_logprobs(tokens))
                table = self._table(tokens, of_tokens, measure)
                by_morph = self._table(tokens, of_morphs, MORPH)
                for name in ("logprob", "tokens"):
                    table = table.append_column(f"morph_{name}", by_morph[name])
            else:
                logprobs = tokens.sums(self._token_logprobs(tokens, masking))
                table = self._table(tokens, logprobs, measure)
            yield with_characters(table, sentences)

    def measure(self, masking: Masking = "token") -> str:
        """Return the name of the measure that a masking selects for this model."""
        return self._measure(masking).name

    def _measure(self, masking: Masking) -> Measure:
        _check_choice("masking", masking, Masking)
        family: Family = "masked" if isinstance(self.model.network, MaskedNetwork) else "causal"
        if measure := measures_of(family).get(masking):
            return measure
        cause = f"{self.model.description.model} is causal and masks nothing"
        raise InputError(f"masking {masking}", cause, "Leave the option out")

    def _token_logprobs(self, tokens: Tokens, masking: Masking) -> Array:
        network = self.model.network
        if isinstance(network, trie.Ngram):
            return trie.token_logprobs(network, tokens)
        if masking == "morph":
            return np.asarray(self._token_and_morph_logprobs(tokens)[1])
        with full_precision():
            if isinstance(network, MaskedNetwork):
                return pseudo_likelihood.token_logprobs(network, tokens, masking)
            if isinstance(network, Mixture):
                of_network = likelihood.token_logprobs(network.network, tokens)
                return network.mix(of_network, trie.predict(network.ngram, tokens))
            assert isinstance(network, CausalNetwork)
            return likelihood.token_logprobs(network, tokens)

    def _token_and_morph_logprobs(self, tokens: Tokens) -> Array:
        network, tokenizer = self.model.network, self.model.tokenizer
        assert isinstance(network, MaskedNetwork)
        with full_precision():
            return pseudo_likelihood.token_and_morph_logprobs(network, tokens, tokenizer)

    def _table(self, tokens: Tokens, logprobs: Array, measure: Measure) -> pa.Table:
        predicted = tokens.lengths + int(measure.counts_sentence_ends)
        words, unknown = tokens.count(tokens.word_starts), tokens.count(tokens.ids == UNKNOWN)
        if measure == MORPH:  # no `<w>`
            predicted = tokens.count(tokens.ids >= self.model.tokenizer.first_morph_id) + unknown
        return pa.table([logprobs, predicted, words, unknown], schema=SCORES)


def _break_down(
    sentences: Sequence[str], tokens: Tokens, logprobs: Array, vocabulary: Sequence[str], per: Unit
) -> Iterator[list[tuple[str, float]]]:
    """Yield each sentence's tokens or words with their scores, which add up to the sentence's.

    `logprobs` has one for each token, and from a causal model one more for each sentence's end.
    """
    ends = int(len(logprobs) > len(tokens.ids))
    for number, (start, end) in enumerate(pairwise(tokens.offsets.tolist())):
        first = start + number * ends
        own = logprobs[first : first + end - start]
        names = [vocabulary[token] for token in tokens.ids[start:end]]
        if per == "word":  # a `<w>` goes to the word that it closes, and the first to the first
            words = np.maximum(np.cumsum(tokens.word_starts[start:end]) - 1, 0)
            names, own = sentences[number].split(), np.bincount(words, own)
        parts = list(zip(names, own.tolist(), strict=True))
        if ends:
            parts.append((vocabulary[END], logprobs[first + end - start].item()))
        yield parts


def _blocks(sentences: Iterator[str]) -> Iterator[Block]:
    for first in count(1, _SENTENCES_AT_ONCE):
        if not (lines := list(islice(sentences, _SENTENCES_AT_ONCE))):
            return
        for number, line in enumerate(lines, first):
            if not isinstance(line, str):
                cause = f"is {type(line).__name__}, not text"
                raise InputError(f"sentences:{number}", cause, "Give each sentence as a string")
        yield Block("sentences", first, lines)


def _check_choice(name: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        remedy = f"Choose one of: {', '.join(get_args(choices))}"
        raise InputError(name, f"cannot be {value!r}", remedy)
