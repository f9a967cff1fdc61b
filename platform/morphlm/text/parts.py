"""Dividing files into parts of about one size, which can be read independently."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from morphlm.text.lines import BLOCK_BYTES, Block, is_plain, read_blocks, read_range


class Span(NamedTuple):
    """A file, or the lines that begin in a range of its bytes."""

    location: str
    byte_range: tuple[int, int] | None = None

    def read(self, size: int = BLOCK_BYTES) -> Iterator[Block]:
        if self.byte_range:
            return read_range(self.location, *self.byte_range, size)
        return read_blocks(self.location, size)


def divide(files: Sequence[tuple[str, int]], size: int) -> list[list[Span]]:
    """Small files share a part, and a large one is cut unless it is compressed. Order is kept."""
    parts: list[list[Span]] = []
    room = -1
    for location, length in files:
        if length > size and is_plain(location):
            count = -(-length // size)
            cuts = (length * n // count for n in range(count + 1))
            parts += [[Span(location, byte_range)] for byte_range in pairwise(cuts)]
            room = -1
            continue
        if length > room:
            parts.append([])
            room = size
        parts[-1].append(Span(location))
        room -= length
    return parts
