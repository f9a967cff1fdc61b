"""Ray's part of a run, played in this process."""

import pickle
from contextlib import contextmanager, nullcontext
from unittest import mock

import pytest

from morphlm.pipeline.cluster import capacity, connection, datasets, preflight
from morphlm.pipeline.cluster.resources import ONE_CPU
from morphlm.pipeline.cluster.shards import shards_in
from morphlm.pipeline.prepare import lexicon
from morphlm.pipeline.sweep import tuner
from morphlm.pipeline.train import events, interpolation, monitor, ngram
from tests.training.support import train


def without_ray(reshape=iter):
    """Run each dataset's tasks in turn. `reshape` may cut or join the blocks of a task."""

    def map_shards(name, source, step, block_bytes=None):
        for task in source.get_read_tasks():
            own = pickle.loads(pickle.dumps(step))
            yield from shards_in(reshape(y for x in reshape(task()) for y in own(x)))

    return mock.patch.object(datasets, "map_shards", map_shards)


@contextmanager
def without_a_cluster():
    """Do all of a run or a sweep here, with no trial stopped. Yields the titles that it trains."""
    trained = []

    def on_actors(name, source, step, arguments, placement):
        return datasets.map_shards(name, source, step(*arguments))

    def train_models(arms, recipe, placement, recorder, sweep_key=""):
        for arm in arms:
            watcher = monitor.Monitor(arm, recorder, sweep_key)
            watcher.handle([events.Finished(train(monitor.task_of(arm, recipe))[0])])
            trained.append(arm.title)

    def run_trials(sweep, trials, placement, recorder, claim_trials):
        for trial in trials:
            train_models([trial.arm], trial.plan.recipe, placement, recorder, sweep.key)

    with pytest.MonkeyPatch.context() as patch, without_ray():
        patch.setattr(connection, "connect", lambda *_: nullcontext(True))
        patch.setattr(capacity, "find_placement", lambda *_: ONE_CPU)
        patch.setattr(preflight, "check_cluster", lambda *_: None)
        patch.setattr(preflight, "node_timeout", lambda *_: nullcontext())
        patch.setattr(datasets, "map_shards_on_actors", on_actors)
        patch.setattr(monitor, "train_models", train_models)
        patch.setattr(tuner, "run_trials", run_trials)
        for module in (lexicon, ngram, interpolation):
            patch.setattr(module, "run_on_a_worker", lambda _, work, update, *__: work(update))
        yield trained
