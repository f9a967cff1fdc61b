"""Checks on a live cluster, made before any work is."""

import time
import uuid

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.pipeline.resources import Machines, Placement, place
from morphlm.settings import Recipe

_PATIENCE_SECONDS = 10.0
_MANY = 10_000  # stands for an autoscaler's "no limit"
_AUTOSCALER_SECONDS = 20.0  # a new cluster's autoscaler takes a moment to publish its limits


def find_placement(recipe: Recipe, models: int, embedded: bool) -> Placement:
    """Go by what the cluster can launch. Where that is unknown, wait for nodes to join."""
    started, told = time.monotonic(), False
    while True:
        launchable = None if embedded else _launchable()
        waited = time.monotonic() - started
        known = embedded or launchable is not None
        try:
            placement = place(recipe.workers, recipe.device, models, launchable or _alive())
        except InputError as error:
            if known or waited > recipe.wait_seconds:
                raise
            reason = error.cause
        else:
            may_have_gpus = recipe.device == "auto" and placement.device == "cpu" and not known
            if not may_have_gpus or waited > min(_AUTOSCALER_SECONDS, recipe.wait_seconds):
                return placement
            reason = "it has not said whether it can launch GPUs"
        if not told:
            console.note(f"waiting up to {recipe.wait_seconds:g} s for the cluster: {reason}")
            told = True
        time.sleep(1)


def _alive() -> list[Machines]:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [Machines(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]


def _launchable() -> list[Machines] | None:
    config = ray._private.state.state.get_cluster_config()  # Ray has no public way to ask
    if config is None or not config.node_group_configs:
        return None
    return [
        Machines(
            int(group.resources.get("CPU", 0)),
            int(group.resources.get("GPU", 0)),
            _MANY if group.max_count < 0 else group.max_count,
        )
        for group in config.node_group_configs
    ]


def wait_for_room(seconds: float, cpus: int = 1, gpus: int = 0) -> None:
    """Ray would wait in silence, and for ever, for resources that are held or never come."""
    wanted = "a GPU" if gpus else "a free CPU" if cpus == 1 else f"{cpus} free CPUs"
    trial = ray.remote(num_cpus=cpus, num_gpus=gpus)(lambda: None).remote()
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


def check_storage(output: str, inputs: list[str]) -> None:
    """Every node that can take work must see the inputs, and share the output with the driver."""
    probe = storage.join(output, f".probe-{uuid.uuid4().hex}")
    storage.write_bytes(probe, b"")
    task = ray.remote(num_cpus=0)(check_node)
    try:
        ray.get(
            [
                task.options(
                    scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
                ).remote(node["NodeManagerAddress"], probe, inputs)
                for node in ray.nodes()
                if node["Alive"] and node["Resources"].get("CPU")
            ]
        )
    finally:
        storage.remove(probe)


def check_node(node: str, probe: str, inputs: list[str]) -> None:
    for location in (probe, *inputs):
        if not storage.exists(location):
            raise InputError(
                storage.redacted(location.rpartition("/")[0] if location == probe else location),
                f"cannot be reached from the node {node}",
                "Use a shared disk or a URI that every node can open",
            )
    storage.write_bytes(probe, b"")
