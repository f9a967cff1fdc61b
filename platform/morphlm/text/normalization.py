"""Normalising a line into words with single spaces between them."""

import re
import unicodedata
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import regex

from morphlm import storage
from morphlm.arrays import as_strings, bytes_of, concatenated
from morphlm.settings import NormalizeSettings
from morphlm.text.words import WordMemo, spaced

FILE = "normalization.json"
FORMAT = 1
UNKNOWN_WORD = "<unk>"

_SENTENCE_TAGS = re.compile(r"(?:</?s>\s*)+")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
PLAIN_PUNCTUATION = {"’": "'", **dict.fromkeys("\u2010\u2011\ufe63\uff0d", "-")}
WORD_CHARACTER = r"\p{L}\p{M}\p{N}§%€$°"
_RUN = f"[{WORD_CHARACTER}]+"
_WORD = regex.compile(rf"<[uU][nN][kK]>|{_RUN}(?:(?:[-:'&]|(?<=\d)[.,](?=\d)){_RUN})*")


def save_settings(folder: str, settings: NormalizeSettings) -> None:
    """A lexicon or a model keeps the steps that its corpus went through, to repeat them."""
    storage.write_json(storage.join(folder, FILE), {"format": FORMAT, "steps": dict(settings)})


def load_settings(folder: str) -> NormalizeSettings:
    location = storage.join(folder, FILE)
    try:
        return NormalizeSettings(**storage.read_json(location, FORMAT)["steps"])
    except (KeyError, TypeError, ValueError) as error:
        raise storage.damaged(location, error) from None


def is_unknown_word(word: str) -> bool:
    return word.lower() == UNKNOWN_WORD


def without_sentence_tags(line: str) -> str:
    """Remove `<s>` and `</s>`. A line that has neither is returned as it is."""
    parts = _SENTENCE_TAGS.split(line) if "s>" in line else [line]
    return line if len(parts) == 1 else " ".join(filter(None, map(str.strip, parts)))


class Normalizer:
    def __init__(self, settings: NormalizeSettings) -> None:
        self.settings = settings
        self._memo = WordMemo(lambda pieces: spaced(self.pieces(pieces)))

    def __call__(self, line: str) -> str:
        return self._words(self._characters(line))

    def lines(self, lines: Sequence[str]) -> pa.LargeStringArray:
        """The same for many. No step looks across a space, so each distinct piece is done once."""
        return self._memo.rewrite(lines)

    def sentences(self, lines: Sequence[str]) -> pa.LargeStringArray:
        """The lines that have words."""
        normal = self.lines(lines)
        return normal.filter(pc.not_equal(normal, ""))

    def pieces(self, pieces: pa.LargeStringArray) -> pa.LargeStringArray:
        """Normalise each of some texts that hold no space."""
        text = self._characters(bytes_of(concatenated(pieces, " "))[0].tobytes().decode())
        pieces = pc.split_pattern(as_strings([text]), " ").values[:-1]
        is_mixed = pc.invert(pc.utf8_is_alpha(pieces))  # letters alone are a word as they are
        words = list(map(self._words, pieces.filter(is_mixed).to_pylist()))
        return pc.replace_with_mask(pieces, is_mixed, as_strings(words))

    def _characters(self, text: str) -> str:
        steps = self.settings
        if steps.remove_invisible:
            text = _INVISIBLE.sub("", text)
        if steps.lowercase:
            text = text.lower()
        if steps.nfc:  # after the steps above, either of which can leave a letter decomposed
            text = unicodedata.normalize("NFC", text)
        if steps.unify_punctuation:
            for fancy, plain in PLAIN_PUNCTUATION.items():
                text = text.replace(fancy, plain)
        return text

    def _words(self, text: str) -> str:
        find = _WORD.findall if self.settings.remove_punctuation else str.split
        if "<" not in text:
            return " ".join(find(text))
        words = find(without_sentence_tags(text))
        return " ".join(UNKNOWN_WORD if is_unknown_word(word) else word for word in words)
