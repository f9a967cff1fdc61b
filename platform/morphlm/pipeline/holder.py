"""A lease's file: which job holds which stages, and until when."""

import json
import os
import socket
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from typing import Self

import psutil

from morphlm import storage
from morphlm.errors import InputError

FORMAT = 1


@dataclass(frozen=True)
class Holder:
    title: str
    machine: str
    """Equal for processes that see the same process ids; empty where that cannot be told."""
    pid: int
    stages: tuple[str, ...] = ()
    expires: float = 0.0

    @classmethod
    def this_process(cls) -> Self:
        job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR") or "{}").get("metadata", {})
        name = job.get("job_submission_id")
        title = f"job {name}" if name else f"process {os.getpid()}"
        return cls(f"{title} on {socket.gethostname()}", _machine(), os.getpid())

    @classmethod
    def load(cls, location: str) -> Self | None:
        """None if it has gone since it was listed, or is damaged: nothing keeps that alive."""
        try:
            values = storage.read_json(location, FORMAT)
            return cls(**{field.name: values[field.name] for field in fields(cls)})
        except (storage.DamagedFile, KeyError):
            return None
        except InputError:
            if storage.exists(location):
                raise
            return None

    def save(self, location: str) -> None:
        storage.write_json(location, {"format": FORMAT, **asdict(self)})

    @property
    def has_died(self) -> bool:
        """Known only on its own machine, where it saves waiting for the lease to expire."""
        if not self.machine or self.machine != _machine():
            return False
        try:
            return psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
        except psutil.Error as error:
            return isinstance(error, psutil.NoSuchProcess)

    @property
    def is_live(self) -> bool:
        return time.time() < self.expires and not self.has_died


def _machine() -> str:
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        return f"{boot.read().strip()} {os.readlink('/proc/self/ns/pid')}"
    return ""
