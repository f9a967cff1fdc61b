"""What can be said of a location without opening it."""

import os
import re

from morphlm.redaction import bare_uri

_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


def is_local(location: str) -> bool:
    return location.startswith("file://") or not _URI.match(location)


def is_relative(location: str) -> bool:
    return is_local(location) and not os.path.isabs(local_path(location))


def absolute(location: str) -> str:
    """The location in a form that means the same in another working directory."""
    return os.path.abspath(local_path(location)) if is_local(location) else location.rstrip("/")


def resolved(location: str) -> str:
    """`absolute`, with links followed."""
    return os.path.realpath(local_path(location)) if is_local(location) else absolute(location)


def local_path(location: str) -> str:
    return os.path.expanduser(location.removeprefix("file://"))


def join(location: str, *names: str) -> str:
    return "/".join([location.rstrip("/"), *names])


def redacted(location: str) -> str:
    """The location without a URI's password or query, fit for messages and records."""
    return location if is_local(location) else bare_uri(location)
