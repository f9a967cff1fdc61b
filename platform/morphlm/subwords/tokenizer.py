"""The vocabulary of a lexicon under a marking, and the encoding of sentences with it."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from morphlm import storage
from morphlm.arrays import Array, as_strings, offsets_of
from morphlm.subwords.lexicon import FILE as LEXICON_FILE
from morphlm.subwords.lexicon import Lexicon
from morphlm.subwords.markings import BOUNDARY, SPECIAL_TOKENS, Marking
from morphlm.subwords.tokens import UNKNOWN, Tokens
from morphlm.subwords.viterbi import LAST, PLACES
from morphlm.text.normalization import UNKNOWN_WORD
from morphlm.text.words import WordMemo

VOCABULARY_FILE = "vocab.txt"


class Segmenter:
    """Normalised sentences to pieces: morphs in their places, which serve every marking."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon, self._memo = lexicon, WordMemo(self._pieces)

    def __call__(self, sentences: Sequence[str] | pa.Array) -> Tokens:
        pieces, word_offsets, firsts = self._memo.expand(as_strings(sentences))
        word_starts = np.zeros(len(pieces), bool)
        word_starts[word_offsets[:-1]] = True
        return Tokens(pieces, word_starts, word_offsets[firsts])

    def _pieces(self, words: pa.LargeStringArray) -> tuple[Array, Array]:
        # No lexicon has a space, so that makes `<unk>` one unknown piece.
        return self._lexicon.split(pc.if_else(pc.equal(words, UNKNOWN_WORD), " ", words))


def build_vocabulary(lexicon: Lexicon, marking: Marking) -> list[str]:
    forms = chain.from_iterable(map(marking.forms, lexicon.morphs))
    return [*SPECIAL_TOKENS, *[BOUNDARY] * marking.has_boundaries, *forms]


class Tokenizer:
    def __init__(self, lexicon: Lexicon, marking: Marking) -> None:
        self.lexicon, self.marking = lexicon, marking
        self.vocabulary = build_vocabulary(lexicon, marking)

    def encode(self, sentences: Sequence[str] | pa.Array) -> Tokens:
        """Encode normalised sentences. No word is remembered, so memory does not grow."""
        return self.mark(Segmenter(self.lexicon)(sentences))

    def mark(self, pieces: Tokens) -> Tokens:
        """The tokens for what a `Segmenter` of this lexicon returned."""
        ids = self._id_of_piece.take(pieces.ids, mode="clip")
        if not self.marking.has_boundaries:
            return Tokens(ids, pieces.word_starts, pieces.offsets)
        # One opens each sentence that has words, and one closes each word.
        has_words = pieces.lengths > 0
        places = np.concatenate(
            [pieces.offsets[:-1][has_words], np.flatnonzero(pieces.ids & LAST) + 1]
        )
        places.sort(kind="stable")
        return Tokens(
            np.insert(ids, places, self.vocabulary.index(BOUNDARY)),
            np.insert(pieces.word_starts, places, False),
            offsets_of(pieces.lengths + pieces.count(pieces.word_starts) + has_words),
        )

    @cached_property
    def _id_of_piece(self) -> Array:
        """The last is for the pieces that lie beyond the lexicon's."""
        ids = {token: index for index, token in enumerate(self.vocabulary)}
        pieces = map(self.lexicon.piece, range(PLACES * len(self.lexicon.morphs)))
        known = [ids.get(self.marking.spell(*piece), UNKNOWN) for piece in pieces]
        return np.array([*known, UNKNOWN], np.int32)

    def save(self, folder: str) -> None:
        self.lexicon.save(folder)
        text = "".join(f"{token}\n" for token in self.vocabulary)
        storage.write_bytes(storage.join(folder, VOCABULARY_FILE), text.encode())

    @classmethod
    def load(cls, folder: str, marking: Marking) -> Self:
        location = storage.join(folder, VOCABULARY_FILE)
        try:
            vocabulary = storage.read_bytes(location).decode().split()
        except UnicodeDecodeError as error:
            raise storage.damaged(location, error) from None
        tokenizer = cls(Lexicon.load(folder), marking)
        if vocabulary != tokenizer.vocabulary:
            detail = f"it does not list the {len(tokenizer.vocabulary):,} tokens of {LEXICON_FILE}"
            raise storage.damaged(location, detail)
        return tokenizer
