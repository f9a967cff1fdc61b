"""Putting a report's files in a folder without losing anything that a user has written.

The page ends with a digest of each file, by which we know a file that is still as we left it.
"""

import hashlib
import re
from itertools import count

from morphlm import console, storage
from morphlm.errors import InputError

PAGE = "report.html"
SIGNATURE = '<meta name="generator" content="morphlm">'
# What each file has held in every release.
_MARKS = {
    PAGE: SIGNATURE,
    "results.md": "cover the choice of sentences, not of training seed",
    "results.csv": '"run","model","marking","subwords","seed"',
    "differences.csv": '"panel","better","worse","lower_by"',
}
FILES = tuple(_MARKS)
_DIGESTS = re.compile(rb"\n<!-- sha256:([ 0-9a-f]+) -->\n")


def replace_files(folder: str, texts: dict[str, str]) -> None:
    """Write the files. Any that we cannot tell to be unchanged is first kept under another name."""
    new = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    new[PAGE] += f"\n<!-- sha256: {' '.join(map(_digest, new.values()))} -->\n".encode()
    old = {name: data for name in FILES if (data := _content(storage.join(folder, name)))}
    if old and not any(_MARKS[name].encode() in data for name, data in old.items()):
        raise InputError(
            storage.redacted(storage.join(folder, min(old))),
            "is not ours, and would be replaced",
            "Move it away, or give `morphlm report` another folder as --output",
        )
    recorded = b" ".join(_DIGESTS.findall(old.get(PAGE, b""))).decode().split()
    for name, data in old.items():
        if data != new[name] and _digest(_DIGESTS.sub(b"", data)) not in recorded:
            _keep(folder, name, data)
    for name, data in new.items():
        storage.write_bytes(storage.join(folder, name), data)


def _content(location: str) -> bytes:
    return storage.read_bytes(location) if storage.exists(location) else b""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _keep(folder: str, name: str, data: bytes) -> None:
    others = (name.replace(".", f".kept-{number}.") for number in count(1))
    other = next(x for x in others if not storage.exists(storage.join(folder, x)))
    storage.write_bytes(storage.join(folder, other), data)
    where = storage.redacted(storage.join(folder, name))
    console.note(f"{where} may hold changes of yours, so it is kept as {other}")
