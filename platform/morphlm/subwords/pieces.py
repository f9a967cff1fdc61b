"""Other tools' subword pieces, which input may hold and which no model of ours writes."""

import re
from collections.abc import Callable

from morphlm.text.normalization import UNKNOWN_WORD

WORD_START = "▁"

_GOES_ON = re.compile(r"@@(?<=\S@@)(?:\s+|$)")
_CONTINUES = re.compile(r"(?:^\s*|(?<=\S)\s+)##(?=\S)")
_BYTES = re.compile(r"(?:<0x[0-9A-F]{2}>)+")
_CUT_OUT = re.compile(r"(?<=\w) (['’-]) (?=\w)")
_BERT_TAGS = re.compile(r"\[(?:CLS|SEP|PAD)\]")


def _join_subword_nmt(line: str) -> str:
    return _GOES_ON.sub("", line)


def _join_sentencepiece(line: str) -> str:
    """Decode as SentencePiece does, which may spell a rare character as `<0xC5> <0xBE>`."""

    def decoded(run: re.Match[str]) -> str:
        return bytes.fromhex(re.sub("<0x|>", "", run[0])).decode(errors="replace")

    text = _BYTES.sub(decoded, "".join(line.split()))
    return " ".join(text.replace(WORD_START, " ").split())


def _join_wordpiece(line: str) -> str:
    """Join the pieces, and the words that BERT's tokenizer has cut at `'` or `-`."""
    words = _CONTINUES.sub("", _BERT_TAGS.sub("", line).strip()).replace("[UNK]", UNKNOWN_WORD)
    return _CUT_OUT.sub(r"\1", words)


JOINS: dict[str, Callable[[str], str]] = {
    "subword-nmt": _join_subword_nmt,
    "sentencepiece": _join_sentencepiece,
    "wordpiece": _join_wordpiece,
}
"""From a line of each tool's pieces to its words."""
