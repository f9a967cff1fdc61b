"""Running a function on each of some items, with Ray Data."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import ray.data
from ray.data._internal.execution.execution_callback import ExecutionCallback

from morphlm.pipeline.interruptions import heed
from morphlm.pipeline.resources import ONE_CPU, Placement

Item = TypeVar("Item")
Result = TypeVar("Result")
# Ray Data would ask for a few bytes, and the autoscaler launches no node for that unless its type
# states its memory: the cluster would neither grow nor replace a lost node.
_NO_MEMORY: dict[str, Any] = {"memory": 0}


def run_each(
    work: Callable[[Item], Iterable[Result]],
    items: Sequence[Item],
    placement: Placement | None = None,
) -> Iterator[Result]:
    """A task for each item. Results arrive as they are made, in no fixed order.

    The data itself stays in storage: a task reads its item's files and writes files named after
    the item. One that is run again writes the same files again, so no row is doubled.
    """
    rows = [{"item": pickle.dumps(item)} for item in items]
    dataset = dataset_of(rows, placement or ONE_CPU)
    dataset.context.target_max_block_size = 1  # or results wait for their task to end
    options = on_workers(placement) if placement else _NO_MEMORY
    results = dataset.map_batches(partial(_run, work), batch_size=None, **options)
    for row in results.iter_batches(batch_size=None):
        yield from map(pickle.loads, row["result"])


def dataset_of(rows: list[dict[str, Any]], placement: Placement) -> ray.data.Dataset:
    """A block for each row. Work on it keeps to the placement's nodes, and can be interrupted."""
    dataset: ray.data.Dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
    dataset.context.execution_options.label_selector = placement.labels or None
    dataset.context.custom_execution_callback_classes.append(_Heeding)
    return dataset


def on_workers(placement: Placement) -> dict[str, Any]:
    """A map's options for tasks that each take a worker's place."""
    # An idle worker process would keep its GPU memory while the next model trains.
    on_gpu = {"num_gpus": 1, "max_calls": 1} if placement.gpus else {}
    compute = ray.data.TaskPoolStrategy(size=placement.workers[1])
    return {"compute": compute, "num_cpus": placement.cpus, **_NO_MEMORY, **on_gpu}


class _Heeding(ExecutionCallback):
    def on_execution_step(self, executor: object) -> None:
        heed()


def _run(work: Callable[[Any], Iterable[Any]], batch: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for item in batch["item"]:
        for result in work(pickle.loads(item)):
            yield {"result": [pickle.dumps(result)]}
