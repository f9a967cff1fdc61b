"""Running a function on each of some items, with Ray Data."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import ray.data

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_each(work: Callable[[Item], Iterable[Result]], items: Sequence[Item]) -> Iterator[Result]:
    """A task for each item. Results arrive as they are made, in no fixed order.

    The data itself stays in storage: a task reads its item's files and writes files named after
    the item. One that is run again writes the same files again, so no row is doubled.
    """
    rows = [{"item": pickle.dumps(item)} for item in items]
    dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
    dataset.context.target_max_block_size = 1  # or results wait for their task to end
    for row in dataset.map_batches(partial(_run, work), batch_size=None).iter_batches(
        batch_size=None
    ):
        yield from map(pickle.loads, row["result"])


def _run(work: Callable[[Any], Iterable[Any]], batch: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for item in batch["item"]:
        for result in work(pickle.loads(item)):
            yield {"result": [pickle.dumps(result)]}
