"""Streaming UTF-8 text, plain or compressed, as blocks of whole lines."""

import codecs
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from morphlm import storage
from morphlm.arrays import strings_of
from morphlm.errors import InputError

BLOCK_BYTES = 1 << 20

_COMPRESSED = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # pzstd begins with a skippable frame
}
_LINE_END = re.compile(rb"\r\n?|\n")
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_UNREADABLE = {
    b"\xfd7zXZ": ("is compressed with xz", "Decompress it, or use gzip or zstd"),
    b"BZh91AY": ("is compressed with bzip2", "Decompress it, or use gzip or zstd"),
    b"PK\x03\x04": ("is a zip archive", "Unpack it"),
}


class Lines(Sequence[str]):
    """Lines of valid UTF-8, which reach Arrow without becoming a Python string each."""

    def __init__(self, data: bytes) -> None:
        """`data` has LF between its lines, and may have one after the last."""
        self._data = np.frombuffer(data, np.uint8)[: len(data) - data.endswith(b"\n")]
        self.text = str(self._data.data, "utf-8")
        self._ends = np.flatnonzero(self._data == ord("\n"))

    def __len__(self) -> int:
        return len(self._ends) + 1

    def __getitem__(self, index: Any) -> Any:
        return self._lines[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def __arrow_array__(self, type: Any = None) -> pa.LargeStringArray:
        data, ends = np.delete(self._data, self._ends), self._ends - np.arange(len(self._ends))
        return strings_of(data, np.concatenate([[0], ends, [len(data)]]))


def text_of(lines: Sequence[str]) -> str:
    return lines.text if isinstance(lines, Lines) else "\n".join(lines)


@dataclass(frozen=True)
class Block:
    """Consecutive lines of one file, without their line ends."""

    name: str
    first_line: int
    lines: Sequence[str]
    lines_before: Callable[[], int] = int
    """The lines that a byte range left out. They are counted only when a message needs them."""

    def where(self, index: int) -> str:
        return f"{self.name}:{self.lines_before() + self.first_line + index}"


def read_blocks(location: str | None, size: int = BLOCK_BYTES) -> Iterator[Block]:
    """Read a file, or standard input if there is none, about `size` bytes at a time."""
    with nullcontext(sys.stdin.buffer) if location is None else storage.reading(location) as file:
        name = "standard input" if location is None else storage.redacted(location)
        yield from _blocks(_decompressed(file, name, size), Block(name, 1, []), at_start=True)


def is_plain(location: str) -> bool:
    """Whether `read_range` can read the file: a compressed one has to be read from its start."""
    with storage.reading(location) as file:
        return file.seekable() and not file.read(8).startswith((*_COMPRESSED, *_UNREADABLE))


def read_range(location: str, start: int, end: int, size: int = BLOCK_BYTES) -> Iterator[Block]:
    """The lines of a plain file that begin at `start` or later, and before `end`."""
    with storage.reading(location) as file:
        start, end = _line_start(file, start), _line_start(file, end)
        first = Block(storage.redacted(location), 1, [], partial(_count_lines, location, start))
        yield from _blocks(_bytes(file, start, end, size), first, at_start=start == 0)


def _line_start(file: BinaryIO, offset: int) -> int:
    """The first offset from this one on at which a line begins, or else the file's end."""
    if offset == 0:
        return 0
    file.seek(offset - 1)
    while data := file.read(1 << 14):
        if found := _LINE_END.search(data + file.read(1) if data.endswith(b"\r") else data):
            return offset - 1 + found.end()
        offset += len(data)
    return offset - 1


def _bytes(file: BinaryIO, start: int, end: int, size: int) -> Iterator[bytes]:
    file.seek(start)
    while data := file.read(min(size, end - file.tell())):
        yield data


def _count_lines(location: str, end: int) -> int:
    with storage.reading(location) as file:
        return sum(data.count(b"\n") for data in whole_lines(_bytes(file, 0, end, BLOCK_BYTES)))


def _blocks(pieces: Iterable[bytes], block: Block, at_start: bool) -> Iterator[Block]:
    """`block` has no lines yet, and says where the pieces begin."""
    for data in whole_lines(pieces):
        if at_start:
            data, at_start = data.removeprefix(codecs.BOM_UTF8), False
            if not data:
                return
        lines = _decode(data, block)
        yield replace(block, lines=lines)
        block = replace(block, first_line=block.first_line + len(lines))


class _Rewound(io.RawIOBase):
    """A stream whose first bytes were already taken from it; a pipe cannot seek back."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _decompressed(file: BinaryIO, name: str, size: int) -> Iterator[bytes]:
    # `read1` returns what a pipe has so far, so a line typed in is answered at once.
    read = getattr(file, "read1", file.read)
    data = read(max(size, 8))
    for magic, (cause, remedy) in _UNREADABLE.items():
        if data.startswith(magic):
            raise InputError(name, cause, remedy)
    codec = next((codec for magic, codec in _COMPRESSED.items() if data.startswith(magic)), None)
    try:
        if codec:
            read = pa.CompressedInputStream(_Rewound(data, file), codec).read
            data = read(size)
        while data:
            yield data
            data = read(size)
    except OSError as error:
        cause = f"cannot be read to its end ({error})"
        raise InputError(name, cause, "Copy or download the file again") from None


def whole_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Regroup bytes so that each group ends where a line does, with CRLF and CR turned to LF."""
    unfinished: list[bytes] = []
    after_cr = False
    for piece in pieces:
        data = piece.removeprefix(b"\n") if after_cr else piece
        after_cr = piece.endswith(b"\r")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines, end, rest = data.rpartition(b"\n")
        if end:
            yield b"".join([*unfinished, lines, end])
            unfinished = []
        unfinished.append(rest)
    if last := b"".join(unfinished):
        yield last


def _decode(data: bytes, block: Block) -> Lines:
    try:
        lines = Lines(data)
    except UnicodeDecodeError as error:
        offset = error.start
    else:
        offset = data.find(b"\0")  # valid UTF-8, but the sign of UTF-16 or of no text at all
        if offset < 0:
            return lines
    where = block.where(data.count(b"\n", 0, offset))
    looks_like_utf16 = data.startswith(_UTF16_MARKS) or data.count(b"\0") > len(data) / 4
    if data[offset] == 0 and not looks_like_utf16:
        raise InputError(where, "holds a NUL byte", "Remove it, as with `tr -d '\\0'`")
    guess = "UTF-16" if looks_like_utf16 else "WINDOWS-1252"
    raise InputError(
        where,
        f"byte 0x{data[offset]:02x} is not UTF-8 text",
        f"Convert the file, for example with `iconv -f {guess} -t UTF-8`",
    )
