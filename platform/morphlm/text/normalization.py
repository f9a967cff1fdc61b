"""Normalising a line into words with single spaces between them."""

import functools
import re
import unicodedata

import regex

from morphlm import storage
from morphlm.settings import NormalizeSettings

FILE = "normalization.json"
FORMAT = 1
UNKNOWN_WORD = "<unk>"

_SENTENCE_TAGS = re.compile(r"(?:</?s>\s*)+")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_PLAIN_PUNCTUATION = str.maketrans({"’": "'", **dict.fromkeys("\u2010\u2011\ufe63\uff0d", "-")})
_RUN = r"[\p{L}\p{M}\p{N}§%€$°]+"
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
    parts = _SENTENCE_TAGS.split(line)
    return line if len(parts) == 1 else " ".join(filter(None, map(str.strip, parts)))


class Normalizer:
    """No step looks across white space, so each distinct piece of a text is worked on once."""

    def __init__(self, settings: NormalizeSettings) -> None:
        self.settings = settings
        self._piece = functools.lru_cache(maxsize=1 << 19)(self._normalize_piece)

    def __call__(self, line: str) -> str:
        return " ".join(filter(None, map(self._piece, line.split())))

    def _normalize_piece(self, piece: str) -> str:
        steps = self.settings
        if steps.remove_invisible:
            piece = _INVISIBLE.sub("", piece)
        if steps.lowercase:
            piece = piece.lower()
        if steps.nfc:  # after the steps above, either of which can leave a letter decomposed
            piece = unicodedata.normalize("NFC", piece)
        if steps.unify_punctuation:
            piece = piece.translate(_PLAIN_PUNCTUATION)
        piece = without_sentence_tags(piece)
        words = _WORD.findall(piece) if steps.remove_punctuation else piece.split()
        return " ".join(UNKNOWN_WORD if is_unknown_word(word) else word for word in words)
