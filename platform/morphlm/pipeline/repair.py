"""Putting right an output folder whose files were deleted or edited, without training again."""

from collections.abc import Iterable

from morphlm import console
from morphlm.pipeline.plan.planner import Arm, Plan
from morphlm.settings import Recipe
from morphlm.store import layout, output_record, results
from morphlm.store.damage import set_aside
from morphlm.store.lease import RECORDS, leasing
from morphlm.store.stages import Stage


def repair(plans: list[Plan], *, with_weights: bool = True) -> None:
    """Complete the trained models, reopen the other damaged stages, and restore the records."""
    output, recipe = plans[0].output, plans[0].recipe
    stages = {stage.path: stage for plan in plans for _, stage in plan.stages()}
    arms = {arm.model_stage.path: (arm, plan) for plan in plans for arm in plan.arms}
    # A damaged n-gram model is counted again, so that must be known before any work is planned.
    hashed = {path for path, (arm, _) in arms.items() if with_weights or not arm.is_network}
    damaged = {path: x for path, x in stages.items() if x.is_damaged(path in hashed)}
    if not (damaged or results.is_lost(output) or output_record.is_damaged(output)):
        return
    with leasing(output, recipe.wait_seconds) as lease:
        for path, stage in damaged.items():
            with lease.holding([(stage.inside or stage).path]):
                if not stage.is_damaged(path in hashed):  # the job that we waited for saw to it
                    continue
                if path in arms:
                    _repair_model(*arms[path])
                else:
                    stage.mark_unfinished()
        with lease.holding([RECORDS]):
            results.restore(output)
            if output_record.is_damaged(output):
                set_aside(output, layout.OUTPUT_RECORD_FILE)


def renew_interpolations(plan: Plan) -> None:
    """Have each interpolation made again whose network was, or will be, trained again."""
    for arm in (arm for arm in plan.arms if arm.has_another_network()):
        with (
            leasing(plan.output, plan.recipe.wait_seconds) as lease,
            lease.holding([arm.model_stage.path]),
        ):
            if arm.has_another_network():  # or the job that we waited for saw to it
                arm.model_stage.discard_model()
                console.note(f"{arm.title} is made again, since its network is not the same")


def outdated(plan: Plan, arms: Iterable[Arm]) -> list[Stage]:
    """Find the finished stages that lack figures which older releases did not compute.

    Those are a masked model's morph measure, and which test sentences occur in training.
    """
    masked = (x for arm in arms if arm.description.is_masked for _, x in arm.scores.values())
    stages = [x for x in masked if x.is_finished() and "morph_nll" not in x.summary()]
    if plan.statistics.is_finished() and not plan.statistics.files(layout.IN_TRAINING):
        has_leaks = plan.statistics.summary().get(layout.TEST, {}).get("sentences_in_train")
        stages += [plan.statistics] if has_leaks else []
    return stages


def reopen(stages: list[Stage], recipe: Recipe) -> None:
    """Have finished stages made again."""
    for stage in stages:
        with (
            leasing(stage.output, recipe.wait_seconds) as lease,
            lease.holding([(stage.inside or stage).path]),
        ):
            stage.mark_unfinished()


def restore_weights(arm: Arm, plan: Plan) -> None:
    """Check and repair a winner's weights. A sweep's trials are too many to check at its start."""
    if arm.model_stage.damaged_files(with_weights=True):
        _repair_model(arm, plan)


def _repair_model(arm: Arm, plan: Plan) -> None:
    from morphlm.pipeline.model_repair import repair_model  # torch loads slowly

    repair_model(arm, plan.recipe.normalize)
