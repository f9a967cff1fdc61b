"""Stage four, on Ray Train: token shards to model folders."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING, Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.pipeline import cluster
from morphlm.pipeline.background import Background, Post, Workers
from morphlm.pipeline.plan import Arm
from morphlm.pipeline.resources import Placement
from morphlm.settings import Recipe
from morphlm.training.curve import Point
from morphlm.training.task import Task

if TYPE_CHECKING:
    from morphlm.pipeline.record import Record

_SECONDS_TO_HALT = 300.0


def train_models(
    arms: list[Arm],
    recipe: Recipe,
    placement: Placement,
    record: "Record",
) -> None:
    """Train the arms side by side. One that fails does not cost the others their work."""
    failures = []
    title = "train " + ", ".join(arm.title for arm in arms)
    with console.progress(title) as update, ExitStack() as stack:
        trainings = [stack.enter_context(closing(Training(a, recipe, placement))) for a in arms]
        while running := [training for training in trainings if not training.is_over]:
            for training in running:
                try:
                    record.points(training.arm, training.poll(1 / len(running)))
                    if training.is_over:
                        record.ended(training.arm, "finished")
                except Exception as error:
                    failures.append(error)
                    training.close()
                    record.ended(training.arm, "failed", cluster.summary_of(error))
            slowest = min(running, key=lambda training: training.done)
            update(sum(training.done for training in trainings) / len(trainings), slowest.state)
        if failures:
            raise failures[0]


class Training:
    """The driver's side of one arm's training."""

    FINISHED = "finished"

    def __init__(
        self,
        arm: Arm,
        recipe: Recipe,
        placement: Placement,
        warn: Callable[[str], None] = console.warn,
    ) -> None:
        storage.remove(storage.join(arm.model.folder, "scores"))
        settings = arm.settings
        task = Task(
            description=arm.description,
            normalize=recipe.normalize,
            settings=settings,
            seed=recipe.seed,
            tokenizer_folder=arm.tokens.folder,
            train_shards=arm.tokens.files("train"),
            validation_shards=arm.tokens.files("validation"),
            folder=arm.model.folder,
            init=arm.init,
        )
        # Beside the driver, which is on a node that is not taken away.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._job = Background(partial(_fit, task, placement), num_cpus=0, scheduling_strategy=here)
        self._seconds = recipe.wait_seconds
        self._wanted = f"workers ({placement.workers[0]} on {placement.device})"
        self._validation, self._warn = "", warn
        self.arm, self.done, self.is_over = arm, 0.0, False
        self._await_workers()

    def poll(self, seconds: float) -> list[Point]:
        """The curve's new points. At the end it finishes the stage, or raises what ended it."""
        news = self._job.poll(seconds)
        for item in news:
            self._hear(item)
        if self._job.is_done:
            self.arm.model.finish(self._job.result())
            self.state = self.FINISHED
            self.close()
        elif self._deadline and time.monotonic() > self._deadline:
            raise InputError(
                f"train {self.arm.title}",
                f"the {self._wanted} did not start within {self._seconds:g} s",
                "See `ray status` for what holds them, then lower workers or raise wait_seconds",
            )
        return [item for item in news if isinstance(item, dict)]

    def halt(self) -> None:
        """End it at a checkpoint. Killed, it would keep its CPUs on a cluster with no dashboard."""
        if not self.is_over and not self._deadline:
            self._job.halt(_SECONDS_TO_HALT)
        self.close()

    def close(self) -> None:
        if not self.is_over:
            self.is_over = True
            self._job.close()

    def _await_workers(self) -> None:
        self._deadline: float | None = time.monotonic() + self._seconds
        self.state = f"waiting up to {self._seconds:g} s for {self._wanted}"

    def _hear(self, news: Workers | InputError | Point | str) -> None:
        if isinstance(news, InputError):
            raise news
        if news is Workers.UP:
            self._deadline, self.state = None, "loading"
        elif news is Workers.LOST:
            self._warn(f"{self.arm.title} lost a worker; going back to the last checkpoint")
            self._await_workers()
        elif isinstance(news, str):
            self._warn(news)
        else:
            if "validation_loss" in news:
                self._validation = f", validation {news['validation_loss']:.2f}"
            self.done = news["progress"]
            self.state = (
                f"step {news['step']}, loss {news['train_loss']:.2f}{self._validation}, "
                f"{news['tokens_per_second']:,.0f} tokens/s, "
                f"{console.flop_rate(news['flop_per_second'])}, "
                f"{console.duration(news['seconds_left'])} left"
            )


def _fit(task: Task, placement: Placement, post: Post) -> Any:
    from morphlm.pipeline.trainer import fit  # spares the driver from importing torch

    return fit(task, placement, post)
