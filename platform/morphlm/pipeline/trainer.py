"""One task under Ray Train's DDP: gloo on CPUs, NCCL on GPUs."""

from functools import partial

import ray.train
import torch
from pyarrow.fs import FSSpecHandler, LocalFileSystem, PyFileSystem
from ray.train.torch import TorchTrainer

from morphlm import storage
from morphlm.errors import InputError
from morphlm.pipeline.background import Post, Workers
from morphlm.pipeline.process_group import torch_config
from morphlm.pipeline.resources import Placement
from morphlm.training import worker
from morphlm.training.curve import Point
from morphlm.training.ranks import Ranks
from morphlm.training.task import Task

RESTARTS = 3
_RAY_FOLDER = "ray"


def fit(task: Task, placement: Placement, post: Post) -> Point:
    """Posts the state of the workers, the loop's points and warnings, and any `InputError`."""
    least, most = placement.workers
    fs, path = storage.filesystem(task.folder)
    # Ray Train needs a folder, but checkpoints are our own: it can lose its newest to a kill.
    run_config = ray.train.RunConfig(
        name=_RAY_FOLDER,
        storage_path=path,
        storage_filesystem=(
            LocalFileSystem() if storage.is_local(task.folder) else PyFileSystem(FSSpecHandler(fs))
        ),
        failure_config=ray.train.FailureConfig(max_failures=RESTARTS),
        callbacks=[_Lookout(post)],
    )
    scaling_config = ray.train.ScalingConfig(
        num_workers=least if least == most else (least, most),
        use_gpu=bool(placement.gpus),
        resources_per_worker={"CPU": placement.cpus} | ({"GPU": 1} if placement.gpus else {}),
    )
    trainer = TorchTrainer(
        partial(_work, task, placement, post),
        torch_config=torch_config("nccl" if placement.gpus else "gloo"),
        scaling_config=scaling_config,
        run_config=run_config,
    )
    try:
        summary: Point = trainer.fit().return_value
    finally:
        storage.remove(storage.join(task.folder, _RAY_FOLDER))
    return summary


class _Lookout(ray.train.UserCallback):  # type: ignore[misc]
    def __init__(self, post: Post) -> None:
        self._post = post

    def after_exception(self, run_context: object, worker_exceptions: object) -> None:
        self._post(Workers.LOST)


def _work(task: Task, placement: Placement, post: Post) -> Point | None:
    context = ray.train.get_context()
    device = ray.train.torch.get_device() if placement.gpus else torch.device("cpu")
    ranks = Ranks(
        context.get_world_rank(), context.get_world_size(), context.get_local_rank(), device
    )
    torch.set_num_threads(placement.cpus)
    should_halt = post(Workers.UP)

    def report(news: Point | str) -> None:
        nonlocal should_halt
        should_halt = post(news)

    try:
        return worker.train(task, ranks, report, lambda: should_halt)
    except InputError as error:
        # Raised, it would be tried again to the same end. The driver stops the other ranks, which
        # may be waiting for this one.
        post(error)
        return None
