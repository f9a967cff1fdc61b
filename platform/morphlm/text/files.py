"""Finding the files that a list of files, folders and globs stands for."""

import os
import re
from collections.abc import Iterator, Sequence

from morphlm import console, storage
from morphlm.errors import InputError

# What file managers and tools leave in a folder. Any other hidden file is read like the rest.
_LITTER = re.compile(r"\.DS_Store|\._.*|__MACOSX|Thumbs\.db|desktop\.ini|\.git|\.ipynb_checkpoints")


def find_files(sources: Sequence[str], *, outside: str | None = None) -> list[str]:
    """Each source's files in name order, each file once. Nothing below `outside` is searched."""
    excluded = _identity(outside) if outside else None
    files: dict[str, str] = {}
    for source in sources:
        matches = [source]
        if not storage.exists(source):
            matches = [x for x in storage.matches(source) if not _is_within(x, excluded)]
        if not matches:
            raise InputError(storage.redacted(source), "no such file or folder", "Check the path")
        found = [file for match in matches for file in _below(match, excluded, ())]
        if not found:
            remedy = "Give a text file, or a folder that holds some"
            raise InputError(storage.redacted(source), "holds no files", remedy)
        for file in found:
            files.setdefault(_identity(file), file)
    return list(files.values())


def _identity(location: str) -> str:
    location = storage.absolute(location)
    return os.path.realpath(location) if storage.is_local(location) else location


def _is_within(location: str, folder: str | None) -> bool:
    return folder is not None and f"{_identity(location)}/".startswith(f"{folder}/")


def _below(location: str, excluded: str | None, parents: tuple[str, ...]) -> Iterator[str]:
    if not storage.is_folder(location):
        yield location
        return
    identity = _identity(location)
    if identity == excluded or identity in parents:  # a link may lead back up
        return
    for name in storage.names(location):
        entry = storage.join(location, name)
        if _LITTER.fullmatch(name):
            console.note(f"skipping {storage.redacted(entry)}")
        else:
            yield from _below(entry, excluded, (*parents, identity))
