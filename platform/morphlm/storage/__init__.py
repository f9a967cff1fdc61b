"""Files on a disk, in a bucket or on the web. A *location* is a string: a path or a URI."""

from morphlm.storage.disk import DRAFT_SUFFIX, unwritable
from morphlm.storage.files import (
    check_writable,
    exists,
    fingerprint,
    is_folder,
    matches,
    names,
    read_bytes,
    reading,
    remove,
    require,
    sizes,
    stamp,
    write_bytes,
    writing,
)
from morphlm.storage.locations import absolute, is_local, is_relative, join, redacted, resolved
from morphlm.storage.records import DamagedFile, check_format, damaged, read_json, write_json

__all__ = [
    "DRAFT_SUFFIX",
    "DamagedFile",
    "absolute",
    "check_format",
    "check_writable",
    "damaged",
    "exists",
    "fingerprint",
    "is_folder",
    "is_local",
    "is_relative",
    "join",
    "matches",
    "names",
    "read_bytes",
    "read_json",
    "reading",
    "redacted",
    "remove",
    "require",
    "resolved",
    "sizes",
    "stamp",
    "unwritable",
    "write_bytes",
    "write_json",
    "writing",
]
