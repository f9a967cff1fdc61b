"""What a cluster has or can launch, and how to place a recipe's workers on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from morphlm.errors import InputError
from morphlm.settings import Device

_MOST_THREADS = 8  # a worker gains little from more


@dataclass(frozen=True)
class Machines:
    """`count` nodes of one shape."""

    cpus: int
    gpus: int
    count: int = 1

    @classmethod
    def of(cls, resources: Mapping[str, float], count: int = 1) -> Self:
        return cls(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)), count)


def launchable(config: Mapping[str, Any]) -> list[Machines] | None:
    """The most that an autoscaler's configuration allows, unless it leaves a node's size unsaid."""
    most, machines = config.get("max_workers", 2), []  # Ray's default
    for name, kind in config.get("available_node_types", {}).items():
        if not kind.get("resources"):
            return None
        is_head = name == config.get("head_node_type")
        count = min(most, kind.get("max_workers", 0 if is_head else most)) + is_head
        machines.append(Machines.of(kind["resources"], count))
    return machines or None


@dataclass(frozen=True)
class Placement:
    device: Literal["cpu", "cuda"]
    workers: tuple[int, int]
    cpus: int
    """For each worker."""
    models_at_once: int

    @property
    def gpus(self) -> int:
        return int(self.device == "cuda")


def place(
    workers: tuple[int, int],
    device: Device,
    models: int,
    cluster: list[Machines],
    cpus_per_worker: int | None = None,
) -> Placement:
    """Train as many models at once as fit, and share the CPUs left over among CPU workers.

    `cpus_per_worker` comes before more models and more workers, but yields to the fewest workers.
    """
    on_gpus = device == "cuda" or (device == "auto" and any(m.gpus and m.count for m in cluster))

    def room(cpus: int) -> int:
        return sum(m.count * min(m.cpus // cpus, m.gpus if on_gpus else m.cpus) for m in cluster)

    least = workers[0]
    if room(1) < least:
        unit = "GPU" if on_gpus else "CPU"
        asked = f"workers={least}" + (f" device={device}" if on_gpus else "")
        lower = f"Lower workers to {room(1)}" if room(1) else "Set device=cpu" if on_gpus else ""
        raise InputError(
            asked,
            f"each worker needs a {unit}, and there can be at most {room(1)} here",
            f"{lower}, or use a larger cluster" if lower else "Add a node that has CPUs",
        )
    wanted = min(cpus_per_worker or 1, max(m.cpus for m in cluster))
    granted = max(n for n in range(1, wanted + 1) if room(n) >= least)
    most = min(workers[1], room(granted))
    at_once = max(1, min(models, room(granted) // most))
    threads = range(granted, max(granted, 1 if on_gpus else _MOST_THREADS) + 1)
    cpus = max(n for n in threads if room(n) >= most * at_once)
    return Placement("cuda" if on_gpus else "cpu", (least, most), cpus, at_once)
