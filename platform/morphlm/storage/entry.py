"""What every kind of storage can do with a location."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple

from morphlm.storage.locations import redacted


class Facts(NamedTuple):
    is_folder: bool
    size: int
    changed: str


class Entry(ABC):
    """A file or a folder, which need not exist. Every failure is an `InputError`."""

    def __init__(self, location: str) -> None:
        self.location, self.name = location, redacted(location)

    @abstractmethod
    def facts(self) -> Facts | None: ...

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def sizes(self) -> dict[str, int]: ...

    @abstractmethod
    def matches(self) -> list[str]: ...

    @abstractmethod
    def remove(self) -> None: ...

    @abstractmethod
    def open(self) -> BinaryIO: ...

    @abstractmethod
    def writing(self) -> AbstractContextManager[BinaryIO]: ...

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def write(self, data: bytes) -> None:
        with self.writing() as file:
            file.write(data)
