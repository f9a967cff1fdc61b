"""Writing text as marked morphs."""

import functools
import re
from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from morphlm.arrays import Array, as_strings, bytes_of, concatenated, joined
from morphlm.subwords.lexicon import Lexicon
from morphlm.subwords.markings import BOUNDARY, Marking
from morphlm.text.normalization import Normalizer, is_unknown_word, without_sentence_tags
from morphlm.text.words import WordMemo, spaced

_SPACES = re.compile(r"(\s+)")


class Marker:
    """Marks the words of lines, such that `marking.join` gives each line back."""

    def __init__(self, lexicon: Lexicon, marking: Marking) -> None:
        self._lexicon, self._marking = lexicon, marking
        self._spell = functools.cache(lambda piece: marking.spell(*lexicon.piece(piece)))
        self._memo = WordMemo(self._between_spaces)

    def __call__(self, lines: Sequence[str] | pa.Array) -> pa.LargeStringArray:
        return self._shared(self._memo.rewrite(lines))

    def verbatim(self, lines: Sequence[str]) -> pa.LargeStringArray:
        """For raw lines, of which only `<s>` and `</s>` are lost."""
        return self(list(map(without_sentence_tags, lines)))

    def after(self, normalizer: Normalizer) -> Callable[[Sequence[str]], pa.LargeStringArray]:
        """A function that normalises lines and marks them, in one pass over their words."""

        def work(texts: pa.LargeStringArray) -> tuple[Array, Array]:
            return spaced(self._memo.rewrite(normalizer.pieces(texts)))

        memo = WordMemo(work)
        return lambda lines: self._shared(memo.rewrite(lines))

    def _shared(self, marked: pa.LargeStringArray) -> pa.LargeStringArray:
        if self._marking.has_boundaries:
            return pc.replace_substring(marked, f" {BOUNDARY} {BOUNDARY} ", f" {BOUNDARY} ")
        return marked

    def _between_spaces(self, texts: pa.LargeStringArray) -> tuple[Array, Array]:
        """Nearly all are plain words. Text that is not normalised may hold a tab, say."""
        marked = self._words(texts)
        is_odd = [not (x and x.isprintable()) or "<" in x for x in texts.to_pylist()]
        if any(is_odd):
            odd: list[list[str]] = [
                _SPACES.split(text) for text in texts.filter(is_odd).to_pylist()
            ]
            words = list({word for parts in odd for word in parts[::2] if word})
            spelled = dict(zip(words, self._words(as_strings(words)).to_pylist(), strict=True))
            unknown = list(filter(is_unknown_word, words))
            spelled |= zip(unknown, self._bounded(as_strings(unknown)).to_pylist(), strict=True)
            mended = ["".join(spelled.get(part, part) for part in parts) for parts in odd]
            marked = pc.replace_with_mask(marked, pa.array(is_odd), as_strings(mended))
        return bytes_of(concatenated(marked, " "))

    def _words(self, words: pa.LargeStringArray) -> pa.LargeStringArray:
        pieces, firsts = self._lexicon.viterbi(words)
        coded = pa.array(pieces).dictionary_encode()
        tokens = as_strings(list(map(self._spell, coded.dictionary.to_numpy().tolist())))
        lists = pa.LargeListArray.from_arrays(firsts, tokens.take(coded.indices))
        return self._bounded(joined(lists, " "))

    def _bounded(self, words: pa.LargeStringArray) -> pa.LargeStringArray:
        if self._marking.has_boundaries:
            return concatenated(f"{BOUNDARY} ", words, f" {BOUNDARY}")
        return words
