"""Decoding utterances in lockstep, so that the models score all their new words in one batch."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, zip_longest
from typing import TYPE_CHECKING, cast

import numpy as np

from morphlm import storage
from morphlm.arrays import Array
from morphlm.asr.ctc.alphabet import Alphabet
from morphlm.asr.ctc.beam import MOST_CANDIDATES, Beam, Continuation, History
from morphlm.asr.ctc.logits import logprob_blocks, read_matrix
from morphlm.asr.ctc.lookahead import Lookahead
from morphlm.asr.ctc.scorers import IncrementalScorer, NgramScorer
from morphlm.asr.ctc.search import Settings
from morphlm.asr.ctc.transcripts import ACOUSTIC, Transcript
from morphlm.asr.weights import INSERTION, UNKNOWN, Weights, model_names
from morphlm.errors import InputError
from morphlm.models.folder import Model
from morphlm.models.interpolated.mixture import Mixture
from morphlm.models.ngram.trie import Ngram
from morphlm.subwords.lexicon import Lexicon
from morphlm.text.normalization import UNKNOWN_WORD, Normalizer

if TYPE_CHECKING:
    from morphlm.models.base import CausalNetwork

BATCH_SIZE = 8
"""Utterances in lockstep. A network's sums depend on their batch in the last bits."""
_MOST_CANDIDATES_IN_BATCH = 1 << 17  # each takes a few kilobytes
_FRAMES_BETWEEN_SCORING = 16  # most words that end are pruned before that, and are never scored
_FRAMES_IF_EXACT = 256  # for a look-ahead that misses only what normalising does to rare words


class BatchDecoder:
    """An alphabet and loaded models, which decode checked matrices under any weights."""

    def __init__(self, alphabet: Alphabet, folders: Sequence[str], device: str) -> None:
        self.alphabet, self._folders = alphabet, folders
        self._scorers = [_open_scorer(folder, device) for folder in folders]
        self._names = model_names(len(folders))
        guide = next((scorer for scorer in self._scorers if scorer.ngram), None)
        if guide and guide.ngram:
            letters = alphabet.letters_under(guide.normalize)
            self._ahead = Lookahead.of_ngram(guide.ngram, guide.tokenizer, letters)
        elif folders:
            letters = alphabet.letters_under(self._scorers[0].normalize)
            self._ahead = Lookahead.of_lexicon(self._scorers[0].tokenizer.lexicon, letters)
        else:
            self._ahead = Lookahead.of_lexicon(Lexicon({}, 1), [""] * len(alphabet.symbols))
        is_exact = not folders or (
            len(folders) == 1
            and isinstance(guide, NgramScorer)
            and guide.tokenizer.lexicon.method != "bpe"
        )
        self._frames = _FRAMES_IF_EXACT if is_exact else _FRAMES_BETWEEN_SCORING

    def decode(
        self, matrices: Iterable[Array], weights: Weights, nbest: int, *, beam: int
    ) -> Iterator[list[Transcript]]:
        """Yield each matrix's best transcripts, the best first."""
        matrices, candidates = iter(matrices), BATCH_SIZE * beam * len(self.alphabet.symbols)
        size, frames = BATCH_SIZE, self._frames
        if candidates > _MOST_CANDIDATES_IN_BATCH:  # nodes are dropped only after scoring
            size, frames = 1, _FRAMES_BETWEEN_SCORING
        while batch := list(islice(matrices, size)):
            for transcripts in self._search(batch, weights, beam, frames):
                yield sorted(transcripts, key=lambda x: x.total(weights))[:nbest]

    def decode_files(
        self, files: Iterable[str], weights: Weights, nbest: int, *, beam: int
    ) -> Iterator[list[Transcript]]:
        """Decode the matrices at some locations, of which only a batch is in memory at a time."""
        matrices = (read_matrix(file, self.alphabet) for file in files)
        return self.decode(matrices, weights, nbest, beam=beam)

    def _search(
        self, matrices: list[Array], weights: Weights, beam: int, frames: int
    ) -> list[list[Transcript]]:
        # The search counts in the acoustic model's own units.
        *scales, insertion, unknown = (
            weights.get(name, 0) / weights[ACOUSTIC] for name in (*self._names, INSERTION, UNKNOWN)
        )
        beam, scale = min(beam, MOST_CANDIDATES), max(0.0, sum(scales))
        settings = Settings(beam, beam // 4, 5 + math.sqrt(beam), scale, insertion)
        score_of = partial(_score_of, scales, insertion, unknown)
        beams = [
            Beam(self.alphabet.symbols, self._ahead, settings, self._start()) for _ in matrices
        ]
        blocks = (logprob_blocks(x, self.alphabet, frames) for x in matrices)
        for block in zip_longest(*blocks):
            active = {x: y for x, y in zip(beams, block, strict=True) if y is not None}
            for one, logprobs in active.items():
                one.read(logprobs)
            wanted = [one.unscored() for one in active]
            scored = iter(self._extend([x for own in wanted for x in own.values()], ends=False))
            for one, own in zip(active, wanted, strict=True):
                one.correct({key: next(scored) for key in own}, score_of)
        finished = iter(self._extend([x for one in beams for x in one.whole_texts()], ends=True))
        return [self._transcripts(one, islice(finished, len(one.hypotheses))) for one in beams]

    def _start(self) -> History:
        return History((), 0, 0, [scorer.start() for scorer in self._scorers])

    def _extend(self, continuations: Sequence[Continuation], ends: bool) -> list[History]:
        """Score the words that continue some histories."""
        if not continuations:
            return []
        histories, texts = zip(*continuations, strict=True)
        by_model = [
            scorer.extend([history.contexts[number] for history in histories], texts, ends)
            for number, scorer in enumerate(self._scorers)
        ]
        for folder, contexts in zip(self._folders, by_model, strict=True):
            if not math.isfinite(sum(context.logprob for context in contexts)):
                cause = "gives a text a score that is no finite number"
                raise InputError(storage.redacted(folder), cause, "Train it again")
        return [
            History(
                (history.parts, text),
                history.words + len(text.split()),
                history.unknown_words + text.count(UNKNOWN_WORD),
                contexts,
            )
            for history, text, *contexts in zip(histories, texts, *by_model, strict=True)
        ]

    def _transcripts(self, beam: Beam, finished: Iterable[History]) -> list[Transcript]:
        """Give the hypotheses their costs. A text with a space at its end is the text without."""
        found = dict[str, dict[str, float]]()
        logprobs = beam.hypotheses["logprob"].tolist()
        for history, logprob in zip(finished, logprobs, strict=True):
            costs = {x: -y.logprob for x, y in zip(self._names, history.contexts, strict=True)}
            costs = found.setdefault(history.text, {ACOUSTIC: math.inf} | costs)
            costs[ACOUSTIC] = 0.0 - float(np.logaddexp(-costs[ACOUSTIC], logprob))
        return [Transcript(text, costs) for text, costs in found.items()]


def _score_of(scales: Sequence[float], insertion: float, unknown: float, history: History) -> float:
    score = -insertion * history.words - unknown * history.unknown_words
    for scale, context in zip(scales, history.contexts, strict=True):
        score += scale * context.logprob
    return score


def _open_scorer(folder: str, device: str) -> IncrementalScorer:
    model = Model.load(folder)
    parts, network = (Normalizer(model.normalize), model.tokenizer), model.network
    if isinstance(network, Ngram):
        return NgramScorer(*parts, network)
    from morphlm.asr.ctc.mixture_scorer import MixtureScorer  # these two import torch
    from morphlm.asr.ctc.network_scorer import NetworkScorer

    if isinstance(network, Mixture):
        return MixtureScorer(*parts, network, device)
    return NetworkScorer(*parts, cast("CausalNetwork", network), device)
