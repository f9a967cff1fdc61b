"""The morph lexicon."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np

from morphlm import storage
from morphlm.subwords.viterbi import FIRST, LAST, PLACES, Viterbi

FILE = "lexicon.json"
FORMAT = 1


class Lexicon:
    """A unigram model of morphs: their counts in a corpus of `words` running words."""

    def __init__(self, counts: Mapping[str, int], words: int, characters: str = "") -> None:
        """`characters` are the corpus's, which may be more than the morphs hold."""
        self.counts = dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
        self.words = words
        self.characters = "".join(sorted(set(characters).union(*counts)))
        self.morphs = [*self.counts, *(x for x in self.characters if x not in counts)]
        """With each character that is no morph, so that only an unseen one is unknown."""

    @cached_property
    def viterbi(self) -> Viterbi:
        # A word's end is an event too, hence `words` in the total.
        log_total = math.log(sum(self.counts.values()) + self.words)
        costs = np.full(len(self.morphs), np.inf)
        costs[: len(self.counts)] = [log_total - math.log(n) for n in self.counts.values()]
        return Viterbi(self.morphs, costs, log_total)

    def piece(self, piece: int) -> tuple[str, bool, bool]:
        """What `viterbi`'s number stands for: a morph, and whether it is first and last."""
        number, place = divmod(piece, PLACES)
        beyond = number - len(self.morphs)
        morph = self.morphs[number] if beyond < 0 else chr(beyond)
        return morph, bool(place & FIRST), bool(place & LAST)

    def save(self, folder: str) -> None:
        value = {"words": self.words, "characters": self.characters, "morphs": self.counts}
        storage.write_json(storage.join(folder, FILE), {"format": FORMAT, **value})

    @classmethod
    def load(cls, folder: str) -> Self:
        remedy = "Give a model folder, or a lexicon folder from `learn-morphs` or `prepare`"
        location = storage.require(folder, FILE, remedy)
        value = storage.read_json(location, FORMAT)
        try:
            lexicon = cls(value["morphs"], value["words"], value.get("characters", ""))
            if min(lexicon.words, *lexicon.counts.values()) < 1:
                raise ValueError("a count is below 1")
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise storage.damaged(location, repr(error)) from None
        return lexicon
