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

    with (
        nullcontext() if plan.is_finished() else cluster.connect(),
        recording(plan.recipe, plan.output) as record,
    ):
        prepare_stages(plan)
        record.prepared(plan)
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
        record = stack.enter_context(recording(plan.recipe, plan.output))
        prepare_stages(plan)
        record.prepared(plan)

        left = [arm for arm in plan.arms if arm.unscored()]
        rows = {arm.title: record.scored(arm) for arm in plan.arms if arm not in left}
        while placement and left:
            arms, left = left[: placement.models_at_once], left[placement.models_at_once :]
            _train(arms, plan, placement, record)
            for arm in arms:
                score(arm, plan, placement)
                rows[arm.title] = record.scored(arm)
        record.report()
    return [row for arm in plan.arms for row in rows[arm.title]]


def check_output(recipe: Recipe) -> None:
    if cluster.is_submitted_job() and storage.is_relative(recipe.output):
        raise InputError(
            f"output={recipe.output}",
            "is relative, and would vanish with the job's temporary folder",
            "Give an absolute path or a URI, as in output=/shared/runs/first",
        )


def _announce(recipe: Recipe, *, train: bool) -> Plan:
    check_output(recipe)
    plan = make_plan(recipe, train=train)
    console.note(plan.describe())
    return plan


def prepare_stages(plan: Plan) -> None:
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


def check_nodes(arms: list[Arm], plan: Plan, placement: Placement) -> None:
    from morphlm.pipeline import checks

    inputs, seconds = [arm.init for arm in arms if arm.init], plan.recipe.wait_seconds
    checks.check_cluster(plan.output, seconds, inputs, placement.cpus, placement.gpus)


def score(arm: Arm, plan: Plan, placement: Placement) -> None:
    from morphlm.pipeline import evaluate

    check_nodes([arm], plan, placement)
    evaluate.evaluate(arm, placement)


def _train(arms: list[Arm], plan: Plan, placement: Placement, record: "Record") -> None:
    from morphlm.pipeline import train

    if untrained := [arm for arm in arms if not arm.model.is_finished()]:
        check_nodes(untrained, plan, placement)
        for arm in untrained:
            record.training(arm)
        train.train_models(untrained, plan.recipe, placement, record)
