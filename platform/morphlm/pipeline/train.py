"""Stage four, on Ray Train: token shards to model folders."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.pipeline.background import Background, Post
from morphlm.pipeline.plan import Arm
from morphlm.pipeline.resources import Placement
from morphlm.settings import Recipe
from morphlm.training.curve import Point
from morphlm.training.task import Task

_SECONDS_BEFORE_SAYING_SO = 60.0


@dataclass
class _Training:
    arm: Arm
    steps: int
    job: Background
    started: bool = False
    done: float = 0.0
    state: str = "starting workers"
    validation: str = ""

    def hear(self, news: Point | str | None) -> None:
        self.started = True
        if isinstance(news, str):
            console.warn(news)
        elif news:
            if "validation_loss" in news:
                self.validation = f", validation {news['validation_loss']:.2f}"
            self.done = news["step"] / self.steps
            self.state = (
                f"step {news['step']}/{self.steps}, loss {news['train_loss']:.2f}"
                f"{self.validation}, {news['tokens_per_second']:,.0f} tokens/s"
            )


def train_models(
    arms: list[Arm],
    recipe: Recipe,
    placement: Placement,
    on_points: Callable[[Arm, list[Point]], None],
) -> None:
    """Train the arms side by side. One that fails does not cost the others their work."""
    begun, failures = time.monotonic(), []
    title = "train " + ", ".join(arm.title for arm in arms)
    with console.progress(title) as update, ExitStack() as stack:
        trainings = [_start(arm, recipe, placement, stack) for arm in arms]
        while running := [training for training in trainings if not training.job.is_done]:
            for training in running:
                news = training.job.poll(1 / len(running))
                for item in news:
                    training.hear(item)
                on_points(training.arm, [item for item in news if isinstance(item, dict)])
                if training.job.is_done:
                    try:
                        training.arm.model.finish(training.job.result())
                    except Exception as error:
                        failures.append(error)
            if not any(training.started for training in running):
                _check_wait(running[0], time.monotonic() - begun, recipe, placement)
            else:
                begun = time.monotonic()
            slowest = min(running, key=lambda training: training.done)
            update(sum(training.done for training in trainings) / len(trainings), slowest.state)
        if failures:
            raise failures[0]


def _check_wait(training: _Training, waited: float, recipe: Recipe, placement: Placement) -> None:
    wanted = f"{placement.workers[0]} workers with {'a GPU' if placement.gpus else 'CPUs'}"
    if waited > _SECONDS_BEFORE_SAYING_SO:
        training.state = f"waiting up to {recipe.wait_seconds:g} s for {wanted}"
    if waited > recipe.wait_seconds and not training.job.is_done:
        raise InputError(
            f"train {training.arm.title}",
            f"{wanted} did not start within {recipe.wait_seconds:g} s",
            "See `ray status` for what holds them, then lower workers or raise wait_seconds",
        )


def _start(arm: Arm, recipe: Recipe, placement: Placement, stack: ExitStack) -> _Training:
    storage.remove(storage.join(arm.model.folder, "scores"))
    settings = recipe.network(arm.description.model)
    task = Task(
        description=arm.description,
        normalize=recipe.normalize,
        settings=settings,
        seed=recipe.seed,
        tokenizer_folder=arm.tokens.folder,
        train_shards=arm.tokens.files("train"),
        validation_shards=arm.tokens.files("validation"),
        folder=arm.model.folder,
    )
    # Beside the driver, which is on a node that is not taken away.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    job = Background(partial(_fit, task, placement), num_cpus=0, scheduling_strategy=here)
    return _Training(arm, settings.train.steps, stack.enter_context(closing(job)))


def _fit(task: Task, placement: Placement, post: Post) -> Any:
    from morphlm.pipeline.trainer import fit  # spares the driver from importing torch

    return fit(task, placement, post)
