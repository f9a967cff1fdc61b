"""Streaming UTF-8 text, plain or compressed, as blocks of whole lines."""

import codecs
import io
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa

from morphlm import storage
from morphlm.errors import InputError

BLOCK_BYTES = 1 << 20

_COMPRESSED = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # pzstd begins with a skippable frame
}
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_UNREADABLE = {
    b"\xfd7zXZ": ("is compressed with xz", "Decompress it, or use gzip or zstd"),
    b"BZh91AY": ("is compressed with bzip2", "Decompress it, or use gzip or zstd"),
    b"PK\x03\x04": ("is a zip archive", "Unpack it"),
}


@dataclass(frozen=True)
class Block:
    """Consecutive lines of one file, without their line ends."""

    name: str
    first_line: int
    lines: list[str]


def read_blocks(location: str | None, size: int = BLOCK_BYTES) -> Iterator[Block]:
    """Read a file, or standard input if there is none, about `size` bytes at a time."""
    if location is None:
        yield from _read(sys.stdin.buffer, "standard input", size)
        return
    with storage.reading(location) as file:
        yield from _read(file, storage.redacted(location), size)


def _read(file: BinaryIO, name: str, size: int) -> Iterator[Block]:
    number = 1
    for data in whole_lines(_decompressed(file, name, size)):
        if number == 1:
            data = data.removeprefix(codecs.BOM_UTF8)
        lines = _decode(data, name, number).split("\n")
        if not lines[-1]:
            lines.pop()
        yield Block(name, number, lines)
        number += len(lines)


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
        lines, end, rest = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rpartition(b"\n")
        if end:
            yield b"".join([*unfinished, lines, end])
            unfinished = []
        unfinished.append(rest)
    if last := b"".join(unfinished):
        yield last


def _decode(data: bytes, name: str, first_line: int) -> str:
    try:
        text = data.decode()
    except UnicodeDecodeError as error:
        offset = error.start
    else:
        offset = data.find(b"\0")  # valid UTF-8, but the sign of UTF-16 or of no text at all
        if offset < 0:
            return text
    line = first_line + data.count(b"\n", 0, offset)
    looks_like_utf16 = data.startswith(_UTF16_MARKS) or data.count(b"\0") > len(data) / 4
    if data[offset] == 0 and not looks_like_utf16:
        raise InputError(f"{name}:{line}", "holds a NUL byte", "Remove it, as with `tr -d '\\0'`")
    guess = "UTF-16" if looks_like_utf16 else "WINDOWS-1252"
    raise InputError(
        f"{name}:{line}",
        f"byte 0x{data[offset]:02x} is not UTF-8 text",
        f"Convert the file, for example with `iconv -f {guess} -t UTF-8`",
    )
