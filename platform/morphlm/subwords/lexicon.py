"""The morph lexicon, and the Viterbi search that segments a word with it."""

import functools
import math
from collections.abc import Mapping
from typing import Self

from morphlm import storage

FILE = "lexicon.json"
FORMAT = 1
LONGEST_MORPH = 30  # the limit of `morfessor-segment`


class Lexicon:
    """A unigram model of morphs: their counts in a corpus of `words` running words."""

    def __init__(self, counts: Mapping[str, int], words: int) -> None:
        self.counts = dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
        self.words = words
        # A word's end is an event too, hence `words` in the total.
        self._log_total = math.log(sum(counts.values()) + words)
        self._costs = {morph: self._log_total - math.log(n) for morph, n in counts.items()}
        self.segment = functools.lru_cache(maxsize=1 << 19)(self._viterbi)

    def _viterbi(self, word: str) -> tuple[str, ...]:
        """The likeliest morphs. Sums and ties fall as in Morfessor with smoothing 0."""
        last_resort = len(word) * self._log_total + 1.0  # a lone character that is no morph
        costs, starts = [0.0], [0]
        for end in range(1, len(word) + 1):
            best, best_start = math.inf, 0
            for start in range(max(0, end - LONGEST_MORPH), end):
                cost = self._costs.get(word[start:end], last_resort if start == end - 1 else None)
                if cost is not None and costs[start] + cost < best:
                    best, best_start = costs[start] + cost, start
            costs.append(best)
            starts.append(best_start)
        morphs, end = [], len(word)
        while end:
            morphs.append(word[starts[end] : end])
            end = starts[end]
        return tuple(reversed(morphs))

    def save(self, folder: str) -> None:
        value = {"format": FORMAT, "words": self.words, "morphs": self.counts}
        storage.write_json(storage.join(folder, FILE), value)

    @classmethod
    def load(cls, folder: str) -> Self:
        remedy = "Give a model folder, or the lexicon folder that `morphlm prepare` prints"
        location = storage.require(folder, FILE, remedy)
        value = storage.read_json(location, FORMAT)
        try:
            return cls(value["morphs"], value["words"])
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise storage.damaged(location, repr(error)) from None
