"""The whole experiment: plan, prepare, train, evaluate and report.

Modules that import Ray are imported only once it is connected. A run with nothing left to do, a
dry run and most errors therefore never wait for it.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from morphlm import console, storage
from morphlm.cancellation import time_limit
from morphlm.errors import InputError
from morphlm.models.description import CONFIG_FILE
from morphlm.pipeline.cluster import connection
from morphlm.pipeline.cluster.resources import ONE_CPU, Placement
from morphlm.pipeline.plan.planner import Arm, Plan, make_plan
from morphlm.pipeline.repair import outdated, renew_interpolations, reopen, repair
from morphlm.settings import Recipe
from morphlm.store.lease import announcing_presence
from morphlm.store.results import Result

if TYPE_CHECKING:
    from morphlm.pipeline.recorder import Recorder


def prepare(recipe: Recipe) -> Plan:
    """Turn the corpus into token shards, and gather its statistics."""
    with job(recipe):
        plan = _plan(recipe, train=False)
        _run_plan(plan, scores=False)
    return plan


def train(recipe: Recipe) -> Plan:
    """Prepare, then train each model under each marking."""
    with job(recipe):
        plan = _plan(recipe, scores=False)
        _run_plan(plan, scores=False)
    return plan


def evaluate(recipe: Recipe) -> list[Result]:
    """Score trained models, again if an older release left figures out. All must be trained."""
    with job(recipe):
        plan = _plan(recipe)
        for arm in plan.arms:
            if not (arm.parts or arm.model_stage.is_finished()):  # interpolating trains nothing
                raise InputError(
                    storage.redacted(recipe.output),
                    f"has no trained {arm.title} with these settings",
                    "Give the settings that it was trained with, or train it first. An older "
                    "version's small and base are small-plain.yaml and base-plain.yaml in examples",
                )
        if stages := outdated(plan, plan.arms):
            console.note(
                f"{len(stages)} stages of an older release are made again, with no training"
            )
            reopen(stages, recipe)
        return _run_plan(plan, scores=True)


def run(recipe: Recipe) -> list[Result]:
    """Prepare, then train and score each model under each marking."""
    with job(recipe):
        plan = _plan(recipe)
        if outdated(plan, plan.arms):
            console.note(
                "An older release scored these. `morphlm evaluate` with the same settings adds "
                "the morph measure, and the figures without the sentences that occur in training"
            )
        return _run_plan(plan, scores=True)


@contextmanager
def job(recipe: Recipe) -> Iterator[None]:
    """Start the `max_hours` timer, and take a lease that keeps `morphlm clean` away."""
    connection.refuse_relative_output_in_job(recipe.output, "output={}")
    with time_limit(recipe.max_hours), announcing_presence(recipe.output):
        yield


@contextmanager
def open_session(
    recipe: Recipe, plans: list[Plan], untrained: int, left: list[Arm], scores: bool = True
) -> Iterator[tuple["Recorder", Placement | None]]:
    """Connect to Ray if work is left, place the workers, open the records and prepare the corpus.

    `untrained` is the number of networks to train, and `left` are the arms to train or score. The
    placement is `None` unless one of those is a network, or a baseline is left to score: an n-gram
    model needs only single CPUs.
    """
    from morphlm.pipeline.recorder import recording

    with ExitStack() as stack:
        placement, output = None, plans[0].output
        has_baselines = scores and any(x.unscored() for x in plans[0].baselines)
        needs_workers = has_baselines or any(x.is_neural if scores else x.is_network for x in left)
        if left or has_baselines or not all(plan.is_prepared() for plan in plans):
            workers = recipe.workers[0] if needs_workers else 1
            cluster = connection.connect(recipe.max_cpus, workers, recipe.dashboard)
            embedded = stack.enter_context(cluster)
        if needs_workers:
            from morphlm.pipeline.cluster import capacity, device_check

            if not embedded:  # finding a place may launch a machine
                storage.check_writable(output)
            placement = capacity.find_placement(recipe, untrained, embedded)
            if untrained:
                device_check.check_first_gpu(recipe, placement)
        recorder = stack.enter_context(recording(recipe, output))
        for plan in plans:
            _prepare(plan, recorder)
        recorder.record_statistics(plans[0])
        yield recorder, placement


def check_nodes(arms: list[Arm], plan: Plan, placement: Placement) -> None:
    """Check that the nodes where these arms would be trained or scored are fit for it."""
    from morphlm.pipeline.cluster import preflight

    inputs = [storage.join(arm.init, CONFIG_FILE) for arm in arms if arm.init]
    preflight.check_cluster(plan.output, plan.recipe.wait_seconds, inputs, placement)


def score(arm: Arm, plan: Plan, placement: Placement | None) -> None:
    """Score a trained arm on whatever it has no scores for."""
    from morphlm.pipeline.evaluate.model import evaluate_model

    placement = placement if placement and arm.is_neural else ONE_CPU
    if arm.unscored():
        check_nodes([arm], plan, placement)
    evaluate_model(arm, plan, placement)


def score_baselines(plan: Plan, placement: Placement | None, recorder: "Recorder") -> list[Result]:
    """Score and record the baselines. They come first, so that a bad one wastes no training."""
    rows = []
    for baseline in plan.baselines:
        with recorder.lease.holding([stage.path for _, stage in baseline.scores.values()]):
            if baseline.unscored():
                from morphlm.pipeline.evaluate.baseline import evaluate_baseline

                assert placement
                evaluate_baseline(baseline, plan, placement)
            rows += recorder.record_baseline(baseline)
    return rows


def _plan(recipe: Recipe, *, train: bool = True, scores: bool = True) -> Plan:
    """Make the plan, print it, and repair what is damaged in its output folder."""
    plan = make_plan(recipe, train=train)
    console.note(plan.describe(scores=scores))
    repair([plan])
    return plan


def _run_plan(plan: Plan, *, scores: bool) -> list[Result]:
    renew_interpolations(plan)
    left = [a for a in plan.arms if not (a.is_done() if scores else a.model_stage.is_finished())]
    networks = [arm for arm in left if arm.is_network]
    untrained = sum(not arm.model_stage.is_finished() for arm in networks)
    with open_session(plan.recipe, [plan], untrained, left, scores) as (recorder, placement):
        baselines = score_baselines(plan, placement, recorder) if scores else []
        rows = {
            arm.title: recorder.record_results(arm, plan.other_seeds(arm))
            for arm in plan.arms
            if scores and arm not in left
        }
        size = placement.models_at_once if placement else 1
        together = [networks[first : first + size] for first in range(0, len(networks), size)]
        ngrams = [[arm] for arm in left if not arm.is_neural]
        for arms in [*ngrams, *together, *([arm] for arm in left if arm.parts)]:
            with recorder.lease.holding([arm.model_stage.path for arm in arms]):
                _train(arms, plan, placement, recorder)
                for arm in arms if scores else ():
                    score(arm, plan, placement)
                    rows[arm.title] = recorder.record_results(arm, plan.other_seeds(arm))
        if scores:
            recorder.report()
    return [row for arm in plan.arms for row in rows.get(arm.title, ())] + baselines


def _prepare(plan: Plan, recorder: "Recorder") -> None:
    if left := {stage.path for _, stage in plan.preparation() if not stage.is_finished()}:
        with recorder.lease.holding(left):
            if not plan.is_prepared():  # by the job that we waited for
                from morphlm.pipeline.prepare.corpus import prepare_corpus

                prepare_corpus(plan)


def _train(arms: list[Arm], plan: Plan, placement: Placement | None, recorder: "Recorder") -> None:
    """Train some networks side by side, or one model of another kind."""
    from morphlm.pipeline.train import interpolation, monitor, ngram

    if not (untrained := [arm for arm in arms if not arm.model_stage.is_finished()]):
        return
    if untrained[0].parts:
        interpolation.interpolate(untrained[0], plan, recorder)
    elif placement and untrained[0].is_network:
        check_nodes(untrained, plan, placement)
        monitor.train_models(untrained, plan.recipe, placement, recorder)
    else:
        ngram.train_ngram(untrained[0], plan, recorder)
