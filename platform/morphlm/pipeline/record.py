"""Keeping `results.json` and MLflow in step with the stages of a run."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from morphlm import storage
from morphlm.pipeline.plan import Arm, Plan
from morphlm.recipe import describe, flatten
from morphlm.report.results import Row, add_results, read_results
from morphlm.tracking.runs import Run, Tracker
from morphlm.tracking.store import choose_store
from morphlm.training.curve import Point, read_curve
from morphlm.training.task import MODEL_FOLDER

ID_FILE = "output.json"
FORMAT = 1
_FIGURES = ("per_token", "per_word", "nll", "tokens", "words", "sentences", "unknown_tokens")


class Record:
    def __init__(self, plan: Plan, parent: Run) -> None:
        self._plan, self._parent = plan, parent
        self._children: dict[str, Run] = {}
        self.rows: dict[str, list[Row]] = {}
        """The results of each finished arm, by its title."""

    def prepared(self) -> None:
        figures = flatten(self._plan.statistics.summary())
        self._parent.log_figures({k: v for k, v in figures.items() if not isinstance(v, str)})

    def training(self, arm: Arm) -> None:
        self._child(arm).start()

    def points(self, arm: Arm, points: list[Point]) -> None:
        self._child(arm).log_curve(points)

    def finished(self, arm: Arm) -> None:
        """Record an arm whose stages are all finished, now or by an earlier run."""
        run, model_dir = self._child(arm), storage.join(arm.model.path, MODEL_FOLDER)
        scores = {split: stage.summary() for split, (_, stage) in arm.scores.items()}
        figures = {f"{split}_{k}": row[k] for split, row in scores.items() for k in _FIGURES}
        run.log_curve(read_curve(arm.model.folder))
        run.log_figures(arm.model.summary() | arm.tokens.summary() | figures)
        run.tag({"measure": arm.measure, "model_dir": model_dir})
        if arm.init:
            run.tag({"init": storage.redacted(arm.init)})
        run.end("FINISHED")
        names = {"model": arm.description.model, "marking": arm.description.marking}
        rows = [
            {**names, "split": split, **row, "model_dir": model_dir, "run_id": run.known_id}
            for split, row in scores.items()
        ]
        add_results(self._plan.output, rows)
        self.rows[arm.title] = rows

    def _child(self, arm: Arm) -> Run:
        if arm.title not in self._children:
            earlier = (self._plan.corpus.stage, self._plan.lexicon, arm.model)
            params = {k: v for stage in earlier for k, v in stage.identity["settings"].items()}
            if arm.init:  # its fingerprint: a parameter may never change, and a path can
                params["init"] = arm.model.inputs["init"]
            self._children[arm.title] = self._parent.child(arm.model.key, arm.title, params)
        return self._children[arm.title]


@contextmanager
def recording(plan: Plan) -> Iterator[Record]:
    read_results(plan.output)  # a file that we could not add to is refused now, not after training
    key = _output_id(plan.output)
    tracker = Tracker(choose_store(plan.recipe.tracking_uri, plan.output))
    with tracker.parent(key, plan.output.rpartition("/")[2]) as parent:
        parent.tag({"output": storage.redacted(plan.output)})
        parent.attach("recipe.yaml", describe(plan.recipe))
        yield Record(plan, parent)


def _output_id(output: str) -> str:
    """Ties the folder to its MLflow runs, wherever it is moved."""
    location = storage.join(output, ID_FILE)
    if not storage.exists(location):
        storage.write_json(location, {"format": FORMAT, "id": uuid.uuid4().hex})
    return str(storage.read_json(location, FORMAT)["id"])
