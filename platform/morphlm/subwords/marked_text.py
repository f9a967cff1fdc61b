"""Text with marks in it: writing it, and noticing or joining it when it arrives as input."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from morphlm.errors import InputError
from morphlm.subwords.lexicon import Lexicon
from morphlm.subwords.markings import MARKINGS, SPACES, Marking
from morphlm.text.lines import Block
from morphlm.text.normalization import is_unknown_word, without_sentence_tags

# Letters only: `c++ +358` and `2 +3` are ordinary text.
_LETTER = r"[^\W\d_]"
_CONTINUATION = re.compile(rf"\S[ \t]\+{_LETTER}")
_PAIRED_MARKS = re.compile(rf"{_LETTER}\+[ \t]\+{_LETTER}")
# In segmented text a tenth to a half of the tokens continue a word; in prose almost none seem to.
_MARKED_SHARE = 0.03


def segmenter(lexicon: Lexicon, marking: Marking) -> Callable[[str], str]:
    """A function that marks a line's words, such that `marking.join` gives the line back."""

    @functools.lru_cache(maxsize=1 << 19)
    def mark(part: str) -> str:
        if not part.strip() or is_unknown_word(part):
            return part
        return " ".join(marking.mark(lexicon.segment(part)))

    return lambda line: "".join(map(mark, SPACES.split(without_sentence_tags(line))))


def unmarked(blocks: Iterable[Block], marking: str | None, setting: str) -> Iterator[Block]:
    """One file's blocks as words: joined if `marking` names one, refused if they need it to.

    With the marking `none`, plus signs are text. `setting` is how the caller's user gives a
    marking, with `{}` in the marking's place.
    """
    # Under `+m` a right-hand mark would stay in the word, so that mistake is refused as well.
    evidence = {None: _CONTINUATION, "+m": _PAIRED_MARKS}.get(marking)
    marks = tokens = 0
    for block in blocks:
        if evidence:
            text = "\n".join(block.lines)
            tokens += text.count(" ") + len(block.lines)
            found = len(evidence.findall(text)) if "+" in text else 0
            marks += found
            if found and marks >= _MARKED_SHARE * tokens:
                raise _already_marked(block, evidence, setting)
        if marking in MARKINGS:
            join = MARKINGS[marking].join
            yield replace(block, lines=[join(without_sentence_tags(x)) for x in block.lines])
        else:
            yield block


def _already_marked(block: Block, evidence: re.Pattern[str], setting: str) -> InputError:
    index = next(i for i, line in enumerate(block.lines) if evidence.search(line))
    marking = "+m+" if any(map(_PAIRED_MARKS.search, block.lines)) else "+m"
    return InputError(
        f"{block.name}:{block.first_line + index}",
        f"the text is already segmented, with the marking {marking}",
        f"Give {setting.format(marking)} to join it, "
        f"or {setting.format('none')} if its plus signs are text",
    )
