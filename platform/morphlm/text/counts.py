"""Word counts: tables of `word` and `count`."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from morphlm.arrays import Array, as_strings, with_room
from morphlm.console import Update
from morphlm.errors import InputError
from morphlm.text.lines import Block, read_blocks
from morphlm.text.normalization import (
    UNKNOWN_WORD,
    Normalizer,
    is_unknown_word,
    without_sentence_tags,
)
from morphlm.text.words import WordIndex

SCHEMA = pa.schema({"word": pa.large_string(), "count": pa.int64()})
_MOST_IN_ALL = 10**15  # leaves room to count morphs in 63 bits


class Tally:
    """Running totals of words."""

    def __init__(self) -> None:
        self.index, self._counts = WordIndex(), np.zeros(0, np.int64)

    def add(self, lines: pa.LargeStringArray, counts: Array | int = 1) -> None:
        """`counts`, if given, has one for each word of the lines."""
        numbers, _ = self.index.encode(lines)
        self._counts = with_room(self._counts, self.index.size)
        np.add.at(self._counts, numbers, counts)

    def table(self) -> pa.Table:
        return pa.table([self.index.words(), self._counts[: self.index.size]], schema=SCHEMA)

    def for_learning(self) -> pa.Table:
        """In order, and without `<unk>`, which is no word."""
        return self.table().filter(pc.field("word") != UNKNOWN_WORD).sort_by("word")


def count_words(sentences: pa.LargeStringArray) -> pa.Table:
    tally = Tally()
    tally.add(sentences)
    return tally.table()


def merge_counts(tables: Iterable[pa.Table]) -> pa.Table:
    tally = Tally()
    for table in tables:
        tally.add(as_strings(table["word"]), table["count"].to_numpy())
    return tally.for_learning()


def count_text(blocks: Iterable[Sequence[str]], normalizer: Normalizer, update: Update) -> pa.Table:
    """Count the words of raw lines."""
    tally = Tally()
    for lines in blocks:
        tally.add(normalizer.lines(lines))
        update(None, f"{tally.index.size:,} distinct")
    return tally.for_learning()


def read_counts(location: str | None) -> pa.Table:
    """Read `count word` lines. The words are taken as they are."""
    return merge_counts(_count_tables(location))


def _count_tables(location: str | None) -> Iterable[pa.Table]:
    total = 0
    for block in read_blocks(location):
        words, counts = [], []
        for index, line in enumerate(block.lines):
            fields = line.split()
            # `uniq -c` counts empty lines too, and writes a space after that count.
            is_of_nothing = len(fields) == 1 and fields[0].isdecimal() and line.endswith(" ")
            if not fields or fields[0].startswith("#") or is_of_nothing:
                continue
            if len(fields) != 2 or not fields[0].isdecimal():
                remedy = "Write a whole number and then one word, as in `12 talo`"
                raise InputError(block.where(index), "is not a count and a word", remedy)
            count, word = parse_count(fields[0], total, block, index), fields[1]
            total += count
            if count and not ("<" in word and _is_tag(word)):
                words.append(word)
                counts.append(count)
        yield pa.table([words, counts], schema=SCHEMA)


def parse_count(digits: str, total: int, block: Block, index: int) -> int:
    """A line's count, unless it takes the total of the lines before it over the limit."""
    if len(digits) > 20 or total + int(digits) > _MOST_IN_ALL:
        cause = f"the counts add up to more than {_MOST_IN_ALL:,}"
        raise InputError(block.where(index), cause, "Scale them down")
    return int(digits)


def _is_tag(word: str) -> bool:
    return is_unknown_word(word) or not without_sentence_tags(word)
