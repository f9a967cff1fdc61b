"""The vocabulary of a lexicon under a marking, and the encoding of sentences with it."""

from collections.abc import Sequence
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from morphlm import storage
from morphlm.subwords.lexicon import Lexicon
from morphlm.subwords.markings import SPECIAL_TOKENS, Marking
from morphlm.subwords.tokens import UNKNOWN, Tokens, offsets_of, ranges
from morphlm.text.normalization import UNKNOWN_WORD

VOCABULARY_FILE = "vocab.txt"


def build_vocabulary(lexicon: Lexicon, marking: Marking) -> list[str]:
    """Every form of every morph and character, so that only an unseen character is unknown."""
    characters = sorted(set("".join(lexicon.counts)) - lexicon.counts.keys())
    morphs = chain(lexicon.counts, characters)
    return [*SPECIAL_TOKENS, *chain.from_iterable(map(marking.forms, morphs))]


class Tokenizer:
    def __init__(
        self, lexicon: Lexicon, marking: Marking, vocabulary: list[str] | None = None
    ) -> None:
        self.lexicon, self.marking = lexicon, marking
        self.vocabulary = vocabulary or build_vocabulary(lexicon, marking)
        self._ids = {token: index for index, token in enumerate(self.vocabulary)}

    def encode(self, sentences: Sequence[str] | pa.Array) -> Tokens:
        """Encode normalised sentences: segment each distinct word, then gather."""
        text = pa.array(sentences, pa.large_string())
        split = pc.split_pattern(pc.if_else(pc.equal(text, ""), None, text), " ")
        words = split.flatten().dictionary_encode()
        spellings = [self._encode_word(word) for word in words.dictionary.to_pylist()]
        table = np.fromiter(chain.from_iterable(spellings), np.int32)
        table_lengths = np.fromiter(map(len, spellings), np.int64)

        which = words.indices.to_numpy()
        lengths = table_lengths[which]
        ids = table[ranges(offsets_of(table_lengths)[which], lengths)]
        word_offsets = offsets_of(lengths)
        word_starts = np.zeros(len(ids), bool)
        word_starts[word_offsets[:-1]] = True
        words_per_sentence = split.value_lengths().fill_null(0).to_numpy()
        return Tokens(ids, word_starts, word_offsets[offsets_of(words_per_sentence)])

    def _encode_word(self, word: str) -> list[int]:
        if word == UNKNOWN_WORD:
            return [UNKNOWN]
        tokens = self.marking.mark(self.lexicon.segment(word))
        return [self._ids.get(token, UNKNOWN) for token in tokens]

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
        if tuple(vocabulary[: len(SPECIAL_TOKENS)]) != SPECIAL_TOKENS:
            raise storage.damaged(location, "it does not begin with the special tokens")
        return cls(Lexicon.load(folder), marking, vocabulary)
