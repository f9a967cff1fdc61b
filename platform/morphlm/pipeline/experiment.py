"""The whole experiment, stage by stage.

Modules that import Ray are imported only once it is connected. A run with nothing left to do, a
dry run and most errors therefore never wait for it.
"""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.pipeline import cluster
from morphlm.pipeline.plan import Arm, Plan, make_plan
from morphlm.pipeline.resources import Placement
from morphlm.report.results import Row
from morphlm.settings import Recipe

if TYPE_CHECKING:
    from morphlm.pipeline.record import Record


def prepare(recipe: Recipe) -> Plan:
    """Corpus to token shards."""
    plan = _announce(recipe, train=False)
    if not plan.is_finished():
        with cluster.connect():
            _check_storage(plan)
            _prepare(plan)
    return plan


def run(recipe: Recipe) -> list[Row]:
    """Prepare, then train and score each model under each marking."""
    plan = _announce(recipe, train=True)
    from morphlm.pipeline.record import recording

    with ExitStack() as stack:
        placement = None
        if not plan.is_finished():
            embedded = stack.enter_context(cluster.connect())
            from morphlm.pipeline.checks import find_placement

            untrained = sum(not arm.model.is_finished() for arm in plan.arms)
            placement = find_placement(recipe, untrained, embedded)
            _check_storage(plan)
        record = stack.enter_context(recording(plan))
        _prepare(plan)
        record.prepared()

        left = [arm for arm in plan.arms if arm.unscored()]
        rows = {arm.title: record.finished(arm) for arm in plan.arms if arm not in left}
        while placement and left:
            arms, left = left[: placement.models_at_once], left[placement.models_at_once :]
            _train(arms, recipe, placement, record)
            for arm in arms:
                _evaluate(arm, recipe, placement)
                rows[arm.title] = record.finished(arm)
    return [row for arm in plan.arms for row in rows[arm.title]]


def _announce(recipe: Recipe, *, train: bool) -> Plan:
    if cluster.is_submitted_job() and storage.is_relative(recipe.output):
        raise InputError(
            f"output={recipe.output}",
            "is relative, and would vanish with the job's temporary folder",
            "Give an absolute path or a URI, as in output=/shared/runs/first",
        )
    plan = make_plan(recipe, train=train)
    console.note(plan.describe())
    return plan


def _check_storage(plan: Plan) -> None:
    from morphlm.pipeline.checks import check_storage

    unread = [text for text in plan.texts if not text.stage.is_finished()]
    check_storage(plan.output, [file for text in unread for file in text.files])


def _prepare(plan: Plan) -> None:
    if plan.is_prepared():
        return
    from morphlm.pipeline import checks, lexicon, sentences, tokens

    checks.wait_for_room(plan.recipe.wait_seconds)
    for text in plan.texts:
        if not text.stage.is_finished():
            sentences.read_sentences(text, plan.recipe)
    if not plan.lexicon.is_finished():
        lexicon.learn_lexicon(plan)
    if markings := [name for name, stage in plan.tokens.items() if not stage.is_finished()]:
        tokens.segment(plan, markings)


def _train(arms: list[Arm], recipe: Recipe, placement: Placement, record: "Record") -> None:
    from morphlm.pipeline.train import train_models

    if untrained := [arm for arm in arms if not arm.model.is_finished()]:
        for arm in untrained:
            record.training(arm)
        train_models(untrained, recipe, placement, record.points)


def _evaluate(arm: Arm, recipe: Recipe, placement: Placement) -> None:
    from morphlm.pipeline.checks import wait_for_room
    from morphlm.pipeline.evaluate import evaluate

    wait_for_room(recipe.wait_seconds, placement.cpus, placement.gpus)
    evaluate(arm, placement)
