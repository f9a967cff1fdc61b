"""Our JSON files, and what is said of a file of ours that is damaged or too new."""

import json
from typing import Any

from morphlm.errors import InputError
from morphlm.storage.files import read_bytes, write_bytes
from morphlm.storage.locations import redacted


class DamagedFile(InputError):
    """A file of ours that is no longer as we wrote it."""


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
