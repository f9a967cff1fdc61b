"""What one check found. It travels to a driver, which needs no torch."""

from dataclasses import dataclass
from typing import Literal

HARDWARE = ("driver", "CUDA")
"""The checks without which nothing can run on a GPU."""


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "failed", "skipped"]
    detail: str
    seconds: float = 0.0


class Failed(Exception):
    """A check's own verdict: its text is the cause and the remedy."""
