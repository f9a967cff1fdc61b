"""A parent run for an output folder, and a child for each model trained into it.

Runs are found again by a tag, so a resumed or reused model goes on as the same run.
"""

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.quoting import quoted
from morphlm.tracking.database import create_if_missing, relocate
from morphlm.tracking.sender import Sender
from morphlm.tracking.store import Store
from morphlm.tracking.view import EXPERIMENT_TAGS

_DEFAULT_EXPERIMENT = "morphlm"
_KEY_TAG = "morphlm.key"
_METRICS_PER_CALL = 1000
_REFUSALS = ("INVALID_PARAMETER_VALUE", "PERMISSION_DENIED", "RESOURCE_DOES_NOT_EXIST")


class Tracker:
    """Once open, it neither raises nor waits for the store. Leaving it sends what is left."""

    def __init__(self, store: Store) -> None:
        self._name = storage.redacted(store.uri)
        self.is_embedded = store.folder is not None
        try:
            if store.folder:
                create_if_missing(store.folder / "mlflow.db")
            self.client = MlflowClient(store.uri)
            self.experiment_id = self._experiment(store)
        except InputError:
            raise
        except Exception as error:  # each kind of store has errors of its own
            raise self._unusable(error) from None
        self._sender = Sender(self._name, self._answers)
        self.send, self.wait = self._sender.send, self._sender.wait

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._sender.close():
            console.warn(f"{self._name} lacks part of this run; run it again to fill that in")

    def _experiment(self, store: Store) -> str:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or _DEFAULT_EXPERIMENT
        experiment = self.client.get_experiment_by_name(name)
        artifacts = (store.folder / "mlartifacts").as_uri() if store.folder else None
        if experiment is None:
            return self._create_experiment(name, artifacts)
        if store.folder and artifacts and experiment.artifact_location != artifacts:
            relocate(store.folder / "mlflow.db", experiment.artifact_location, artifacts)
        if experiment.lifecycle_stage == "deleted":  # MLflow keeps its name taken
            self.client.restore_experiment(experiment.experiment_id)
        with suppress(MlflowException):  # a shared server may let us add runs and no more
            for tag in EXPERIMENT_TAGS.keys() - experiment.tags.keys():
                self.client.set_experiment_tag(experiment.experiment_id, tag, EXPERIMENT_TAGS[tag])
        return str(experiment.experiment_id)

    def _create_experiment(self, name: str, artifacts: str | None) -> str:
        try:
            return self.client.create_experiment(name, artifacts, EXPERIMENT_TAGS)
        except MlflowException as error:
            if error.error_code not in _REFUSALS:
                raise
            raise InputError(
                self._name,
                f"refused to create the experiment {quoted(name)} ({error.error_code})",
                "Set MLFLOW_EXPERIMENT_NAME to one that you may use; Databricks needs a path, "
                "as in /Users/NAME/morphlm",
            ) from None

    def _unusable(self, error: Exception) -> InputError:
        kind = getattr(error, "error_code", type(error).__name__)  # its text may hold a password
        return InputError(
            self._name,
            f"the MLflow store cannot be used ({kind})",
            "Check that it is up, or correct tracking_uri or MLFLOW_TRACKING_URI",
        )

    def parent(self, key: str, name: str) -> "Run":
        """The output folder's run. It is made at once, while failing is still cheap."""
        try:
            run = Run(self, key, name, {})
            run.known_id = run.id
        except Exception as error:
            raise self._unusable(error) from None
        return run

    def url_of(self, run: "Run") -> str | None:
        """Its page, if the store is a server."""
        if not self._name.startswith(("http://", "https://")):
            return None
        return f"{self._name.rstrip('/')}/#/experiments/{self.experiment_id}/runs/{run.id}"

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
        pairs = [Param(param, str(value)) for param, value in params.items()]
        self._tracker.send(lambda: self._client.log_batch(run.id, params=pairs))
        return run

    def start(self) -> None:
        self._tracker.send(lambda: self._client.update_run(self.id, "RUNNING"))

    def end(self, status: str) -> None:
        def terminate() -> None:
            if self._client.get_run(self.id).info.status != status:  # else keep its duration
                self._client.set_terminated(self.id, status)

        self._tracker.send(terminate)

    def end_children(self, status: str) -> None:
        """Those that are still running."""

        def terminate() -> None:
            for run_id in self._children("attributes.status = 'RUNNING'"):
                self._client.set_terminated(run_id, status)
                self._client.set_tag(run_id, "outcome", status.lower())

        self._tracker.send(terminate)

    def untag_children(self, tag: str, params: Mapping[str, str]) -> None:
        """Make a tag false in the children that have it true, and have these parameters."""

        def untag() -> None:
            alike = (f"params.{name} = '{value}'" for name, value in params.items())
            for run_id in self._children(f"tags.{tag} = 'true'", *alike):
                self._client.set_tag(run_id, tag, "false")

        self._tracker.send(untag)

    def _children(self, *conditions: str) -> list[str]:
        query = " AND ".join([f"tags.mlflow.parentRunId = '{self.id}'", *conditions])
        found = self._client.search_runs([self._tracker.experiment_id], query)
        return [run.info.run_id for run in found]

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
            self._values.update(figures)

        self._tracker.send(log)


def _now() -> int:
    return int(time.time() * 1000)
