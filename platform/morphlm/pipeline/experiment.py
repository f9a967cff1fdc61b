"""The whole experiment, stage by stage.

Modules that import Ray are imported only once it is connected. A run with nothing left to do, a
dry run and most errors therefore never wait for it.
"""

from contextlib import ExitStack, nullcontext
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
    """Corpus to token shards, with its statistics."""
    plan = _announce(recipe, train=False)
    from morphlm.pipeline.record import recording

    with nullcontext() if plan.is_finished() else cluster.connect(), recording(plan) as record:
        _prepare(plan)
        record.prepared()
    return plan


def run(recipe: Recipe) -> list[Row]:
    """Prepare, then train and score each model under each marking."""
    plan = _announce(recipe, train=True)
    from morphlm.pipeline.record import recording

    with ExitStack() as stack:
        placement = None
        if not plan.is_finished():
            embedded = stack.enter_context(cluster.connect())
            from morphlm.pipeline.capacity import find_placement

            untrained = sum(not arm.model.is_finished() for arm in plan.arms)
            placement = find_placement(recipe, untrained, embedded)
        record = stack.enter_context(recording(plan))
        _prepare(plan)
        record.prepared()

        left = [arm for arm in plan.arms if arm.unscored()]
        for arm in plan.arms:
            if arm not in left:
                record.finished(arm)
        while placement and left:
            arms, left = left[: placement.models_at_once], left[placement.models_at_once :]
            _train_and_score(arms, plan, placement, record)
    return [row for arm in plan.arms for row in record.rows[arm.title]]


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


def _prepare(plan: Plan) -> None:
    if plan.is_prepared():
        return
    from morphlm.pipeline import checks, lexicon, marked_text, sentences, statistics, tokens

    unread = [text for text in plan.texts if not text.stage.is_finished()]
    files = [file.location for text in unread for file in text.files]
    if plan.given_lexicon and not plan.lexicon.is_finished():
        files.append(plan.given_lexicon.location)
    checks.check_cluster(plan.output, plan.recipe.wait_seconds, files)
    for text in unread:
        sentences.read_sentences(text, plan.recipe)
    if not plan.lexicon.is_finished():
        lexicon.make_lexicon(plan)
    if markings := [name for name, stage in plan.tokens.items() if not stage.is_finished()]:
        tokens.segment(plan, markings)
    if markings := [name for name, stage in plan.marked_text.items() if not stage.is_finished()]:
        marked_text.write_marked_text(plan, markings)
    if not plan.statistics.is_finished():
        statistics.gather_statistics(plan)


def _train_and_score(arms: list[Arm], plan: Plan, placement: Placement, record: "Record") -> None:
    from morphlm.pipeline import checks, evaluate, train

    def check() -> None:
        seconds = plan.recipe.wait_seconds
        inputs = [arm.init for arm in arms if arm.init]
        checks.check_cluster(plan.output, seconds, inputs, placement.cpus, placement.gpus)

    if untrained := [arm for arm in arms if not arm.model.is_finished()]:
        check()
        for arm in untrained:
            record.training(arm)
        train.train_models(untrained, plan.recipe, placement, record.points)
    for arm in arms:
        check()
        evaluate.evaluate(arm, placement)
        record.finished(arm)
