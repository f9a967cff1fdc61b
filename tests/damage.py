"""The ways in which a user or a disk changes a file."""

import re


def _change_a_character(file):
    """Keep the size. In text it is a digit near the middle, or failing that a letter."""
    data = bytearray(file.read_bytes())
    middle = len(data) // 2
    found = re.compile(rb"[0-9]").search(data, middle) or re.compile(rb"[a-z]").search(data, middle)
    data[found.start() if found else middle] ^= 1
    file.write_bytes(data)


DAMAGES = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "cut": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "appended to": lambda file: file.write_bytes(file.read_bytes() + b"\nnote\n"),
    "edited": _change_a_character,
}
