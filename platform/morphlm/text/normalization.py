"""Normalising a line into words with single spaces between them."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import regex

from morphlm import storage
from morphlm.arrays import as_strings, bytes_of, concatenated
from morphlm.settings import NormalizeSettings, NormalizeSteps
from morphlm.text.spelling import Substitution, spelling_of
from morphlm.text.words import WordMemo, spaced

FILE = "normalization.json"
FORMAT = 2  # 1 has only the steps, and is still written where they say it all
UNKNOWN_WORD = "<unk>"

_SENTENCE_TAGS = re.compile(r"(?:</?s>\s*)+")
PLAIN_PUNCTUATION = {"’": "'", **dict.fromkeys("\u2010\u2011\ufe63\uff0d", "-")}
_WORD = r"<[uU][nN][kK]>|{run}(?:(?:[-:'&]|(?<=\d)[.,](?=\d)){run})*"


def save_settings(folder: str, settings: NormalizeSettings) -> None:
    """A lexicon or a model keeps the steps that its corpus went through, to repeat them."""
    stored = settings.stored()
    format = 1 if stored.keys() == NormalizeSteps.model_fields.keys() else FORMAT
    storage.write_json(storage.join(folder, FILE), {"format": format, "steps": stored})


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


def _substituting(substitutions: list[Substitution]) -> list[Callable[[str], str]]:
    return [partial(regex.compile(pattern, regex.V1).sub, text) for pattern, text in substitutions]


class Normalizer:
    def __init__(self, settings: NormalizeSettings) -> None:
        self.settings, spelling = settings, spelling_of(settings)
        self._invisible = regex.compile(spelling.invisible, regex.V1)
        self._early, self._late = _substituting(spelling.early), _substituting(spelling.late)
        self._word = regex.compile(_WORD.format(run=f"[{spelling.word_characters}]+"))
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
            text = self._invisible.sub("", text)
        if steps.nfc and self._early:
            text = unicodedata.normalize("NFC", text)
        for substitute in self._early:
            text = substitute(text)
        if steps.lowercase:
            text = text.lower()
        if steps.nfc:  # after the steps above, either of which can leave a letter decomposed
            text = unicodedata.normalize("NFC", text)
        if steps.unify_punctuation:
            for fancy, plain in PLAIN_PUNCTUATION.items():
                text = text.replace(fancy, plain)
        for substitute in self._late:
            text = substitute(text)
        return text

    def _words(self, text: str) -> str:
        find = self._word.findall if self.settings.remove_punctuation else str.split
        if "<" not in text:
            return " ".join(find(text))
        words = find(without_sentence_tags(text))
        return " ".join(UNKNOWN_WORD if is_unknown_word(word) else word for word in words)
