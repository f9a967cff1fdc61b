"""A parent run for an output folder, and a child for each model trained into it.

Runs are found again by a tag, so a resumed or reused model goes on as the same run.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.tracking.store import Store

EXPERIMENT = "morphlm"
_KEY_TAG = "morphlm.key"
_SECONDS_BETWEEN_TRIES = 30.0
_METRICS_PER_CALL = 1000


class Tracker:
    """Once open, it never raises: what the store cannot take now waits for the next try."""

    def __init__(self, store: Store) -> None:
        self._name = storage.redacted(store.uri)
        self._waiting: list[Callable[[], object]] = []
        self._next_try = 0.0
        try:
            if store.folder:
                store.folder.mkdir(parents=True, exist_ok=True)
            self.client = MlflowClient(store.uri)
            self.experiment_id = self._experiment(store)
        except Exception as error:  # each kind of store has errors of its own
            raise self._unusable(error) from None

    def _experiment(self, store: Store) -> str:
        experiment = self.client.get_experiment_by_name(EXPERIMENT)
        if experiment is None:
            artifacts = (store.folder / "mlartifacts").as_uri() if store.folder else None
            return self.client.create_experiment(EXPERIMENT, artifacts)
        if experiment.lifecycle_stage == "deleted":  # MLflow keeps its name taken
            self.client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def _unusable(self, error: Exception) -> InputError:
        kind = getattr(error, "error_code", type(error).__name__)  # its text may hold a password
        return InputError(
            self._name,
            f"the MLflow store cannot be used ({kind})",
            "Check that it is up, or correct tracking_uri or MLFLOW_TRACKING_URI",
        )

    @contextmanager
    def parent(self, key: str, name: str) -> Iterator["Run"]:
        """The output folder's run. On leaving, whatever is still open gets its true status."""
        try:
            run = Run(self, key, name, {})
            run.known_id = run.id  # made now, while failing is still cheap
        except Exception as error:
            raise self._unusable(error) from None
        run.start()
        status = "FAILED"
        try:
            yield run
            status = "FINISHED"
        except (KeyboardInterrupt, SystemExit):
            status = "KILLED"
            raise
        finally:
            run.end(status)
            self._next_try = 0.0
            self._flush()
            if self._waiting:
                console.warn(f"{self._name} lacks part of this run; run it again to fill that in")

    def send(self, call: Callable[[], object]) -> None:
        self._waiting.append(call)
        self._flush()

    def _flush(self) -> None:
        while self._waiting and time.monotonic() >= self._next_try:
            try:
                self._waiting[0]()
            except Exception:
                if not self._answers():
                    console.warn(f"{self._name} did not answer; going on")
                    self._next_try = time.monotonic() + _SECONDS_BETWEEN_TRIES
                    return
                try:
                    self._waiting[0]()  # it may have come back just now
                except Exception as error:  # then this one call must not hold up the rest
                    console.warn(f"{self._name} refused part of this run ({type(error).__name__})")
            del self._waiting[0]

    def _answers(self) -> bool:
        try:
            self.client.get_experiment(self.experiment_id)
        except Exception:
            return False
        return True


class Run:
    def __init__(self, tracker: Tracker, key: str, name: str, tags: dict[str, str]) -> None:
        self._tracker, self._client = tracker, tracker.client
        self._key, self._name, self._tags = key, name, tags
        self._children: list[Run] = []
        self._open = False
        self._points: set[tuple[str, int]] = set()
        self._values: dict[str, float] = {}
        self.known_id: str | None = None
        """The run's id, unless the store has been away ever since the run was asked for."""

    @property
    def id(self) -> str:
        if self.known_id is None:
            experiment = self._tracker.experiment_id
            found = self._client.search_runs([experiment], f"tags.`{_KEY_TAG}` = '{self._key}'")
            tags = {**self._tags, _KEY_TAG: self._key}
            run = found[0] if found else self._client.create_run(experiment, None, tags, self._name)
            self._values = dict(run.data.metrics)
            for name in self._values:
                history = self._client.get_metric_history(run.info.run_id, name)
                self._points |= {(name, metric.step) for metric in history}
            self.known_id = run.info.run_id
        return self.known_id

    def child(self, key: str, name: str, params: Mapping[str, Any]) -> "Run":
        """`params` must follow from `key`: MLflow does not let a parameter change."""
        run = Run(self._tracker, f"{self._key}/{key}", name, {"mlflow.parentRunId": self.id})
        self._children.append(run)
        pairs = [Param(param, str(value)) for param, value in params.items()]
        self._tracker.send(lambda: self._client.log_batch(run.id, params=pairs))
        return run

    def start(self) -> None:
        self._open = True
        self._tracker.send(lambda: self._client.update_run(self.id, "RUNNING"))

    def end(self, status: str) -> None:
        for child in self._children:
            if child._open:
                child.end(status)
        self._open = False

        def terminate() -> None:
            if self._client.get_run(self.id).info.status != status:  # else keep its duration
                self._client.set_terminated(self.id, status)

        self._tracker.send(terminate)

    def tag(self, tags: Mapping[str, Any]) -> None:
        pairs = [RunTag(name, str(value)) for name, value in tags.items()]
        self._tracker.send(lambda: self._client.log_batch(self.id, tags=pairs))

    def attach(self, name: str, text: str) -> None:
        self._tracker.send(lambda: self._client.log_text(self.id, text, name))

    def log_curve(self, points: Iterable[Mapping[str, float]]) -> None:
        """Each point has a `step`. What the run already has at a step is left out."""
        metrics = [
            Metric(name, value, _now(), int(point["step"]))
            for point in points
            for name, value in point.items()
            if name != "step"
        ]

        def log(batch: list[Metric]) -> None:
            run_id = self.id
            new = {(m.key, m.step): m for m in batch if (m.key, m.step) not in self._points}
            if new:
                self._client.log_batch(run_id, list(new.values()))
                self._points.update(new)

        for start in range(0, len(metrics), _METRICS_PER_CALL):
            self._tracker.send(partial(log, metrics[start : start + _METRICS_PER_CALL]))

    def log_figures(self, figures: Mapping[str, float]) -> None:
        """Single values. One that the run already has is not logged twice."""

        def log() -> None:
            run_id = self.id
            new = [Metric(k, v, _now(), 0) for k, v in figures.items() if self._values.get(k) != v]
            self._client.log_batch(run_id, new)

        self._tracker.send(log)


def _now() -> int:
    return int(time.time() * 1000)
