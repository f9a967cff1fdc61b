"""Training an n-gram model on CPUs: Ray Data shuffles and counts, and one task estimates."""

import ctypes
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from morphlm import console, storage
from morphlm.models.ngram.spec import NgramSettings
from morphlm.pipeline.cluster import datasets, preflight
from morphlm.pipeline.cluster.long_task import run_on_a_worker
from morphlm.pipeline.cluster.shards import Shard, ShardMapper
from morphlm.pipeline.plan.corpus_size import sizes_of
from morphlm.pipeline.plan.planner import Arm, Plan
from morphlm.pipeline.recorder import Recorder
from morphlm.pipeline.train import events
from morphlm.pipeline.train.monitor import Monitor
from morphlm.store import layout
from morphlm.training.curve import Metrics
from morphlm.training.ngram import NgramTask, plan_partitions


def train_ngram(arm: Arm, plan: Plan, recorder: Recorder, sweep_key: str = "") -> None:
    """Train an arm and record it. What an earlier start has shuffled or counted is reused."""
    recipe = plan.recipe
    preflight.check_cluster(plan.output, recipe.wait_seconds)
    monitor = Monitor(arm, recorder, sweep_key)
    with (
        recorder.recording_failure(arm),
        preflight.node_timeout(recipe.wait_seconds),
        datasets.cpu_limit(recipe.max_cpus),
    ):
        summary = _count_and_estimate(arm, plan)
    monitor.handle([events.Finished(summary)])
    storage.remove(storage.join(arm.model_stage.folder, layout.CHECKPOINTS))


def _count_and_estimate(arm: Arm, plan: Plan) -> Metrics:
    """Write an arm's model folder and curve, and return the summary for its manifest."""
    task, began = _task_of(arm, plan), time.monotonic()
    with console.progress(f"train {arm.title}") as update:
        for step, files in ((task.shuffle, task.window_files), (task.count, task.count_files)):
            _make_missing(f"{step.__name__}_ngram_{arm.tokens.name}", step, files, update)
        work = partial(task.finish, time.monotonic() - began)
        summary = run_on_a_worker("estimate_ngram", work, update, arm.title, "lower ngram.order")
    if orders := summary["fallback_discounts"]:
        console.note(
            f"{arm.title}: the text is too small or too regular to estimate the discounts of "
            f"{orders} of the {task.settings.order} orders, which take the usual 0.5, 1 and 1.5"
        )
    return summary


def _make_missing(
    name: str, make: Callable[[int], None], files: list[str], update: console.Update
) -> None:
    """Run a dataset with a task for each of the files that no earlier start has made."""
    there = storage.thread_map(storage.exists, files)
    if left := [number for number, is_there in enumerate(there) if not is_there]:
        source = datasets.ShardDatasource("Parts", _as_shard, left)
        with closing(datasets.map_shards(name, source, WriteFile(make))) as made:
            for done, _ in enumerate(made, 1 + len(files) - len(left)):
                update(done / len(files), f"{make.__name__} {done} of {len(files)}")


@dataclass
class WriteFile(ShardMapper):
    """Makes the file whose number is the shard's name. The n-grams never leave the task."""

    make: Callable[[int], None]

    def process(self, shard: Shard) -> Shard:
        self.make(int(shard.name))
        # The worker would keep this memory, which the task that estimates the model needs next.
        pa.default_memory_pool().release_unused()
        if sys.platform == "linux":
            ctypes.CDLL(None).malloc_trim(0)
        return shard


def _as_shard(number: int) -> Iterator[Shard]:
    yield Shard(str(number), pa.table({"part": [number]}))


def _task_of(arm: Arm, plan: Plan) -> NgramTask:
    assert isinstance(arm.settings, NgramSettings)
    corpus, shards = sizes_of(plan).corpora[arm.description.marking], arm.tokens.files(layout.TRAIN)
    return NgramTask(
        description=arm.description,
        normalize=plan.recipe.normalize,
        settings=arm.settings,
        vocabulary_size=corpus.vocabulary,
        cuts=plan_partitions(shards, corpus, arm.settings.order),
        tokenizer_folder=arm.tokens.folder,
        train_shards=shards,
        validation_shards=arm.tokens.files(layout.VALIDATION),
        folder=arm.model_stage.folder,
    )
