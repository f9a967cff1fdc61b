"""Keeping the output folder's records, and MLflow's view of them, in step with a run."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from morphlm import console, storage
from morphlm.cancellation import OutOfTime
from morphlm.errors import InputError
from morphlm.pipeline.plan.baselines import Baseline
from morphlm.pipeline.plan.planner import Arm, Plan
from morphlm.recipe import describe
from morphlm.report.card import write_card
from morphlm.scoring.totals import count_characters, per_character
from morphlm.settings import Recipe
from morphlm.storage.parquet import read_table
from morphlm.store.attempt import SECONDS_BETWEEN_SAVES, Attempt, Status
from morphlm.store.layout import shards_of
from morphlm.store.lease import RECORDS, Lease, leasing
from morphlm.store.manifest import read_manifest
from morphlm.store.model_run import TOKEN_LOSS, ModelRun
from morphlm.store.output_record import update_output_record
from morphlm.store.results import (
    Result,
    add_results,
    is_scored_last,
    read_results,
)
from morphlm.tracking.mirror import Mirror
from morphlm.tracking.runs import Tracker
from morphlm.tracking.store import choose_store
from morphlm.training.curve import Metrics, read_curve


class Recorder:
    """Records each event of a run in the output folder, and then in MLflow."""

    def __init__(self, output: str, lease: Lease, mlflow: Mirror) -> None:
        self.lease, self._output, self._mlflow = lease, output, mlflow
        self._training: dict[str, tuple[Arm, ModelRun]] = {}  # by the path of the model's stage

    def record_statistics(self, plan: Plan) -> None:
        """Log the corpus statistics."""
        self._mlflow.log_statistics(plan.statistics.summary())

    def record_start(self, arm: Arm, sweep_key: str = "") -> None:
        """Record that a training begins or resumes, as a trial if a sweep's key is given."""
        identity, earlier = arm.model_stage.identity, Attempt.load(arm.model_stage.folder)
        attempt = Attempt(arm.title, identity["settings"], identity["inputs"], sweep=sweep_key)
        attempt.curve = earlier.curve if earlier else []
        attempt.in_embedded_store = self._mlflow.tracker.is_embedded
        arm.model_stage.mark_unfinished()
        attempt.save(arm.model_stage.folder)
        self._training[arm.model_stage.path] = arm, self.mirror(arm)

    def record_points(self, arm: Arm, points: list[Metrics]) -> ModelRun:
        """Add points to the curve of a training, and return its model."""
        _, model = self._training[arm.model_stage.path]
        self._mlflow.log_points(model, model.per_word(points))
        model.attempt.extend(points)
        validated = any(TOKEN_LOSS in point for point in points)
        if validated or time.time() - model.attempt.saved > SECONDS_BETWEEN_SAVES:
            with suppress(InputError):  # no reason to end a training: the next save makes up for it
                model.attempt.save(model.folder)
        return model

    def record_end(self, arm: Arm, status: Status, reason: str = "", sweep_key: str = "") -> None:
        """Record how a training ended. A model that has its manifest counts as finished."""
        path = arm.model_stage.path
        model = self._training.pop(path)[1] if path in self._training else _read(arm)
        attempt = model.attempt
        attempt.status, attempt.reason, attempt.sweep = status, reason, sweep_key or attempt.sweep
        if arm.model_stage.is_finished():  # this copy of its curve outlasts the checkpoints
            attempt.status, attempt.curve = "finished", read_curve(model.folder)
        attempt.save(model.folder)
        if (model := self.mirror(arm)).manifest:
            write_card(model)

    def record_failure(self, arm: Arm, reason: str) -> None:
        """Record that a training failed, if the folder can still be written to."""
        with suppress(InputError):  # a full disk may be the reason, and that is the error to give
            self.record_end(arm, "failed", reason)

    @contextmanager
    def recording_failure(self, arm: Arm) -> Iterator[None]:
        """Record any error but a time limit's as the reason that a training failed."""
        try:
            yield
        except Exception as error:
            from morphlm.pipeline.cluster.errors import summary_of  # which imports Ray

            if not (isinstance(error, OutOfTime) or self.lease.is_lost):
                self.record_failure(arm, summary_of(error))
            raise

    def record_results(self, arm: Arm, other_seeds: Sequence[Arm] = ()) -> list[Result]:
        """Put an arm in the results, and return its rows. All its stages are finished."""
        _add_characters(arm)
        _make_latest(arm)
        write_card(model := self.mirror(arm))
        rescoring = model.rescoring if arm.rescoring else None  # or it is of an earlier run's lists
        run_id = self._mlflow.run_id(model)
        results = [Result.of(model, model.scores[x], rescoring, run_id) for x in arm.scores]
        with self.lease.holding([RECORDS]):
            before = add_results(self._output, results, [x.model_stage.path for x in other_seeds])
        _note_dropped_seeds(arm, model, before)
        listed = {result.stage_path for result in before}
        others = (x.model_run() for x in other_seeds if x.model_stage.path in listed)
        self._mlflow.mark_in_results([model, *filter(None, others)])  # some may have been deleted
        return results

    def record_baseline(self, baseline: Baseline) -> list[Result]:
        """Put a baseline in the results, and return its rows. All its stages are finished."""
        stages = [read_manifest(stage.folder) for _, stage in baseline.scores.values()]
        run_id = self._mlflow.update_baseline(stages)
        results = [Result.of_baseline(stage, run_id) for stage in stages]
        with self.lease.holding([RECORDS]):
            add_results(self._output, results)
        return results

    def mirror(self, arm: Arm) -> ModelRun:
        """Bring MLflow up to what the folder says of an arm that has begun to train."""
        model = _read(arm)
        attempt, before = model.attempt, (model.attempt.title, model.attempt.seeds)
        # It may be from a run, or another sweep. A winner keeps the title that shows its settings.
        if arm.label and not (arm.seeds and attempt.sweep):
            attempt.title = arm.title
        attempt.seeds = list(arm.seeds) or attempt.seeds
        if (attempt.title, attempt.seeds) != before:
            attempt.save(model.folder)
        run = self._mlflow.update(model)
        if arm.init:
            run.tag({"init": storage.redacted(arm.init)})
        return model

    def report(self) -> None:
        """Write the report, and attach it to the parent run."""
        from morphlm.report.files import write_report  # matplotlib loads slowly

        try:
            with self.lease.holding([RECORDS]):
                files = write_report([self._output], self._output)
                update_output_record(self._output, reported=True)
        except InputError as error:  # the results are safe, and the run has not failed
            console.warn(f"no report was written. {error}")
        else:
            self._mlflow.attach(files)

    def close(self, status: Status) -> None:
        """End the open trainings, and the parent run too unless another job is still running."""
        if self.lease.is_lost:  # the records are another job's now
            return
        is_last = True
        try:
            for arm, _ in list(self._training.values()):
                self.record_end(arm, status)
            self.lease.close()
            if is_last := self.lease.is_alone():
                update_output_record(self._output, status=status)
        except Exception as error:  # it must not hide the error that ended the run
            console.warn(f"the run's end was not recorded in its folder ({error})")
        if is_last:
            self._mlflow.end(status)


def _read(arm: Arm) -> ModelRun:
    model = arm.model_run()
    assert model, "it has begun to train"
    return model


def _note_dropped_seeds(arm: Arm, model: ModelRun, before: list[Result]) -> None:
    """Say so if the results had several seeds of a model, and this run does not have them all."""
    seeds = {x.seed for x in before if x.model_and_marking == model.model_and_marking}
    if len(seeds) > 1 and (dropped := sorted(map(str, seeds - {model.seed, *arm.seeds}))):
        console.note(
            f"{' '.join(model.model_and_marking)}: the results no longer have seed "
            f"{', '.join(dropped)}. To keep a seed there, name it in seeds"
        )


def _add_characters(arm: Arm) -> None:
    """Give the scores of an older release their figures per character, without scoring again."""
    for split, (text, stage) in arm.scores.items():
        if "characters" not in (scores := read_manifest(stage.folder)).summary:
            shards = map(read_table, text.files(shards_of(split)))
            count = sum(int(count_characters(x["text"]).to_numpy().sum()) for x in shards)
            figures = per_character(scores.summary["nll"], count)
            stage.finish(scores.summary | figures, scores.finished)


def _make_latest(arm: Arm) -> None:
    """Update reused scores' finish times, since the report and `restore` pick the latest."""
    model = _read(arm)
    shown = {stage.key for stage in model.evaluations} if is_scored_last(model) else set()
    for stage in [*(stage for _, stage in arm.scores.values()), arm.rescoring]:
        if stage and stage.key not in shown:
            stage.finish(stage.summary())


@contextmanager
def recording(recipe: Recipe, output: str) -> Iterator[Recorder]:
    """Open an output folder's recorder. On leaving, what is still open gets its true status."""
    read_results(output)  # a file that we could not add to is refused now, not after training
    text = describe(recipe)
    with leasing(output, recipe.wait_seconds) as lease, ExitStack() as stack:
        with lease.holding([RECORDS]):
            key = update_output_record(output)["id"]
            tracker = stack.enter_context(Tracker(choose_store(recipe.tracking_uri, output)))
            mlflow = Mirror(tracker, output, key, recipe.tests)
            update_output_record(output, recipe=text, status="running", reported=False)
        mlflow.start(text, is_alone=lease.is_alone())
        recorder = Recorder(output, lease, mlflow)
        try:
            yield recorder
        except BaseException as error:
            is_fault = isinstance(error, Exception) and not isinstance(error, OutOfTime)
            recorder.close("failed" if is_fault else "killed")
            raise
        recorder.close("finished")
