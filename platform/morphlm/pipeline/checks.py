"""The check made before each piece of work: there is room for it, and its nodes see our files."""

import uuid
from collections.abc import Sequence

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from morphlm import console, storage
from morphlm.errors import InputError

_PATIENCE_SECONDS = 10.0


def check_cluster(
    output: str, seconds: float, inputs: Sequence[str] = (), cpus: int = 1, gpus: int = 0
) -> None:
    probe = storage.join(output, f".probe-{uuid.uuid4().hex}")
    storage.write_bytes(probe, b"")
    try:
        # First where the work would run, which may be a node that has yet to be launched.
        trial = ray.remote(num_cpus=cpus, num_gpus=gpus)(_check_node).remote(probe, inputs)
        wanted = "a GPU" if gpus else "a free CPU" if cpus == 1 else f"{cpus} free CPUs"
        _wait(trial, wanted, seconds)
        on_node = ray.remote(num_cpus=0)(_check_node)
        places = [
            NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
            for node in ray.nodes()
            if node["Alive"] and node["Resources"].get("CPU")
        ]
        checks = [on_node.options(scheduling_strategy=p).remote(probe, inputs) for p in places]
        ray.get([trial, *checks])
    finally:
        storage.remove(probe)


def _wait(trial: "ray.ObjectRef[None]", wanted: str, seconds: float) -> None:
    """Ray would wait in silence, and for ever, for resources that are held or never come."""
    if ray.wait([trial], timeout=min(_PATIENCE_SECONDS, seconds))[0]:
        return
    console.note(f"waiting up to {seconds:g} s for {wanted}")
    if not ray.wait([trial], timeout=seconds)[0]:
        ray.cancel(trial)
        raise InputError(
            "the cluster",
            f"did not offer {wanted} within {seconds:g} s",
            "See `ray status` for what holds them, or raise wait_seconds",
        )


def _check_node(probe: str, inputs: Sequence[str]) -> None:
    for location in (probe, *inputs):
        if not storage.exists(location):
            raise InputError(
                storage.redacted(location.rpartition("/")[0] if location == probe else location),
                f"cannot be reached from the node {ray.util.get_node_ip_address()}",
                "Use a shared disk or a URI that every node can open",
            )
    storage.write_bytes(probe, b"")
