"""A remote file that is read by asking for ranges of its bytes."""

import io
from collections.abc import Callable
from typing import Any

_LEAST, _MOST = 1 << 16, 1 << 25


class RangeReader(io.RawIOBase):
    """It asks for little after a seek, and for twice as much each time that reading goes on."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size, self._fetch = size, fetch
        self._position = self._start = 0
        self._held = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        within = self._position - self._start
        if not 0 <= within < len(self._held):
            ahead = min(2 * within, _MOST) if within == len(self._held) else 0
            end = min(self._size, self._position + max(len(buffer), ahead, _LEAST))
            self._held = memoryview(self._fetch(self._position, end))
            self._start, within = self._position, 0
        data = self._held[within : within + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
