"""Markings: how a morph's place in its word is written, and how that is undone."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

# Tokens that stand for no morph. Their ids are their places here, in every vocabulary.
SPECIAL_TOKENS = ("<pad>", "<unk>", "<s>", "</s>", "<mask>")

_ESCAPE = re.compile(r"\\([\\+<])")
SPACES = re.compile(r"(\s+)")


@dataclass(frozen=True)
class Marking:
    name: str
    slug: str
    """The name as it stands in folder names."""
    marks_right: bool

    def spell(self, morph: str, first: bool, last: bool) -> str:
        """The token for a morph. A backslash protects what would be read as a mark or a tag."""
        text = morph.replace("\\", "\\\\").replace("+", "\\+")
        if text.lower() in SPECIAL_TOKENS:
            text = "\\" + text
        return ("" if first else "+") + text + ("+" if self.marks_right and not last else "")

    def mark(self, morphs: Sequence[str]) -> list[str]:
        last = len(morphs) - 1
        return [self.spell(morph, i == 0, i == last) for i, morph in enumerate(morphs)]

    def forms(self, morph: str) -> list[str]:
        """The distinct tokens of a morph that is a whole word, or its first, inner or last part."""
        places = ((True, True), (True, False), (False, False), (False, True))
        return list(dict.fromkeys(self.spell(morph, *place) for place in places))

    def join(self, line: str) -> str:
        """The words of a marked line. The white space between words is kept.

        A mark on either side of a gap closes it, since a recogniser's marks need not pair up.
        """
        parts = SPACES.split(line)
        joined, open_right = [], False
        for space, token in zip(["", *parts[1::2]], parts[::2], strict=True):
            left, morph, right = _parse(token, self.marks_right)
            joined.append(morph if left or open_right else space + morph)
            open_right = right
        return "".join(joined)


@functools.lru_cache(maxsize=1 << 17)
def _parse(token: str, marks_right: bool) -> tuple[bool, str, bool]:
    left = len(token) > 1 and token.startswith("+")
    body = token[left:]
    right = marks_right and len(body) > 1 and _ESCAPE.sub("_", body).endswith("+")
    return left, _ESCAPE.sub(r"\1", body[: len(body) - right]), right


MARKINGS = {
    marking.name: marking
    for marking in (
        Marking("+m+", "both", marks_right=True),
        Marking("+m", "left", marks_right=False),
    )
}
