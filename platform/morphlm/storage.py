"""Paths and URIs, fingerprints, atomic writes. A *location* is a string that holds either."""

import hashlib
import io
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import fsspec

from morphlm.errors import InputError

# Each process finds the embedded sample in its own copy of the package.
SAMPLE_SCHEME = "sample://"
DRAFT_SUFFIX = ".partial"
_SAMPLE = Path(__file__).parent / "sample"
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


class DamagedFile(InputError):
    """A file of ours that is no longer as we wrote it."""


def is_local(location: str) -> bool:
    return location.startswith("file://") or not _URI.match(location)


def is_relative(location: str) -> bool:
    return is_local(location) and not os.path.isabs(_local_path(location))


def absolute(location: str) -> str:
    """The location in a form that means the same in another working directory."""
    return os.path.abspath(_local_path(location)) if is_local(location) else location.rstrip("/")


def _local_path(location: str) -> str:
    return os.path.expanduser(location.removeprefix("file://"))


def join(location: str, *names: str) -> str:
    return "/".join([location.rstrip("/"), *names])


def redacted(location: str) -> str:
    """The location without a URI's password or query, fit for messages and records."""
    if is_local(location):
        return location
    return re.sub(r"(?<=://)[^/]*@", "", location).partition("?")[0]


def filesystem(location: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if location.startswith(SAMPLE_SCHEME):
        location = str(_SAMPLE / location.removeprefix(SAMPLE_SCHEME))
    if is_local(location):
        return fsspec.filesystem("file"), absolute(location)
    try:
        found: tuple[fsspec.AbstractFileSystem, str] = fsspec.url_to_fs(location)
    except (ValueError, ImportError, OSError) as error:
        raise InputError(
            redacted(location),
            f"cannot open this kind of URI ({error})",
            "Install its fsspec driver, or give a path",
        ) from None
    return found


def exists(location: str) -> bool:
    fs, path = filesystem(location)
    return bool(fs.exists(path))


def is_folder(location: str) -> bool:
    fs, path = filesystem(location)
    return bool(fs.isdir(path))


def require(folder: str, name: str, remedy: str) -> str:
    """The location of a file that the folder must have to be what the user took it for."""
    if not exists(join(folder, name)):
        cause = f"has no {name}" if exists(folder) else "not found"
        raise InputError(redacted(folder), cause, remedy)
    return join(folder, name)


def names(folder: str) -> list[str]:
    """The folder's entries in order; none if there is no such folder."""
    fs, path = filesystem(folder)
    if not fs.isdir(path):
        return []
    return sorted(entry.rstrip("/").rpartition("/")[2] for entry in fs.ls(path, detail=False))


def sizes(folder: str) -> dict[str, int]:
    """The size of every file below the folder, by relative path."""
    fs, path = filesystem(folder)
    found = fs.find(path, detail=True)
    return {name[len(path) :].lstrip("/"): found[name]["size"] for name in sorted(found)}


def remove(location: str) -> None:
    fs, path = filesystem(location)
    if fs.isdir(path):
        # Not `fs.rm`, which would read the brackets or stars of a folder's name as a pattern.
        for name in names(location):
            remove(join(location, name))
        with suppress(FileNotFoundError):  # an object store's folder goes with its last file
            fs.rmdir(path)
    elif fs.exists(path):
        fs.rm_file(path)


@contextmanager
def reading(location: str) -> Iterator[BinaryIO]:
    fs, path = filesystem(location)
    try:
        file = fs.open(path, "rb")
    except io.UnsupportedOperation:
        remedy = "Give a file, or use standard input where the command reads that"
        raise InputError(redacted(location), "is a pipe", remedy) from None
    except OSError as error:
        raise InputError(
            redacted(location),
            f"cannot be read ({error.strerror or type(error).__name__})",
            "Check the path and its permissions",
        ) from None
    with file:
        yield file


@contextmanager
def writing(location: str) -> Iterator[BinaryIO]:
    """A file that appears whole or not at all."""
    fs, path = filesystem(location)
    try:
        fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        if not is_local(location):
            with fs.open(path, "wb") as file:  # an object store shows an object once it is closed
                yield file
            return
        draft = Path(path).with_name(f".{uuid.uuid4().hex}{DRAFT_SUFFIX}")
        try:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            redacted(location),
            f"cannot be written ({error.strerror or error})",
            "Give an output folder that is writable and has room",
        ) from None


def check_writable(folder: str) -> None:
    probe = join(folder, f".probe-{uuid.uuid4().hex}")
    try:
        write_bytes(probe, b"")
    except InputError as error:
        raise InputError(redacted(folder), error.cause, error.remedy) from None
    remove(probe)


def read_bytes(location: str) -> bytes:
    with reading(location) as file:
        return file.read()


def write_bytes(location: str, data: bytes) -> None:
    with writing(location) as file:
        file.write(data)


def write_json(location: str, value: dict[str, Any]) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=1) + "\n"
    # A file name that is not UTF-8 holds lone surrogates, which become JSON escapes.
    write_bytes(location, text.encode(errors="backslashreplace"))


def read_json(location: str, format: int | None = None) -> dict[str, Any]:
    """Read a JSON object of ours, refusing one whose format is newer than `format`."""
    try:
        value = json.loads(read_bytes(location))
    except ValueError as error:
        raise damaged(location, error) from None
    if not isinstance(value, dict):
        raise damaged(location, "not a JSON object")
    if format is not None:
        check_format(location, value, format)
    return value


def check_format(location: str, value: dict[str, Any], format: int) -> None:
    if not isinstance(value.get("format"), int):
        raise damaged(location, "no format version")
    if value["format"] > format:
        raise InputError(
            redacted(location),
            f"has format {value['format']}, and this morphlm reads up to {format}",
            "Upgrade morphlm",
        )


def damaged(location: str, detail: object) -> DamagedFile:
    summary = str(detail).strip().partition("\n")[0]
    return DamagedFile(
        redacted(location), f"is damaged ({summary})", "Restore it from a copy, or make it again"
    )


def fingerprint(location: str) -> str:
    """A digest that follows the file's content, not its path or date."""
    digest = hashlib.sha256()
    with reading(location) as file:
        while data := file.read(1 << 22):
            digest.update(data)
    return digest.hexdigest()


def stamp(location: str) -> tuple[int, str]:
    """A file's size, and what its file system says of its last change."""
    fs, path = filesystem(location)
    try:
        info = fs.info(os.path.realpath(path) if fs.protocol[0] == "file" else path)
    except OSError:
        return 0, "missing"
    changes = (info.get(key) for key in ("mtime", "ETag", "etag", "LastModified", "last_modified"))
    return info["size"] or 0, str(next(filter(None, changes), ""))
