"""Word counts: tables of `word` and `count`."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from morphlm.arrays import with_room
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
_ROWS_BEFORE_SUMMING = 1 << 22


def merge_counts(tables: Iterable[pa.Table]) -> pa.Table:
    """Each word once and in order, with its total. `<unk>` is no word."""
    waiting, rows = [SCHEMA.empty_table()], 0
    for table in tables:
        waiting.append(table)
        rows += len(table)
        if rows > max(_ROWS_BEFORE_SUMMING, len(waiting[0])):
            waiting, rows = [_summed(waiting)], 0
    return _summed(waiting).filter(pc.field("word") != UNKNOWN_WORD).sort_by("word")


def _summed(tables: list[pa.Table]) -> pa.Table:
    groups = pa.concat_tables(tables).group_by("word", use_threads=False)
    return groups.aggregate([("count", "sum")]).rename_columns({"count_sum": "count"}).cast(SCHEMA)


def count_text(blocks: Iterable[Sequence[str]], normalizer: Normalizer, update: Update) -> pa.Table:
    """Count the words of raw lines."""
    index, counts = WordIndex(), np.zeros(0, np.int64)
    for lines in blocks:
        numbers, _ = index.encode(normalizer.lines(lines))
        counts = with_room(counts, index.size)
        np.add.at(counts, numbers, 1)
        update(None, f"{index.size:,} distinct")
    return merge_counts([pa.table([index.words(), counts[: index.size]], schema=SCHEMA)])


def read_counts(location: str | None) -> pa.Table:
    """Read `count word` lines. The words are taken as they are."""
    return merge_counts(_count_tables(location))


def _count_tables(location: str | None) -> Iterable[pa.Table]:
    total = 0
    for block in read_blocks(location):
        words, counts = [], []
        for index, line in enumerate(block.lines):
            fields = line.split()
            if not fields or fields[0].startswith("#"):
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
