"""How MLflow's UI first shows an output folder: its models, their figures and their curves.

A view is JSON in a tag of the experiment, as the UI's own saved views are.
"""

import json
import math
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

from morphlm.scoring.measures import MEASURES, MORPH, Measure
from morphlm.store.layout import TEST, VALIDATION
from morphlm.store.manifest import Manifest
from morphlm.store.model_run import WORD_LOSS, ModelRun

KEY_TAG = "morphlm.key"
ORDER_TAG = "morphlm.order"
MASKED_LOSS = "validation_masked_loss"
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
VIEW_TAG = "mlflow.sharedViewState.{}"

_CURVES = "Learning curves"
_WORKFLOW = "workflowType=machine_learning"  # without it, the UI has the menus for generative AI
# In a window of 1,280 pixels, beside the assistant that MLflow opens on a first visit, these leave
# room for a causal model's test figure and a masked one's.
_PINNED_WIDTHS = {"attributes.`Run Name`": 246, "runDateAndNestInfo": 78}
# For a header in DejaVu Sans, which many Linux systems fall back on, and which is wider than Arial.
_LETTER_WIDTH, _HEADER_PADDING = 7.5, 26


def split_name(split: str) -> str:
    """Begin a split's metrics so that no test text's name can make one of them another's."""
    return split if split in (VALIDATION, TEST) else f"tests.{split}"


def figure_name(split: str, measure: Measure, context: str) -> str:
    """Name a figure per word so that only figures of one measure and context share a column."""
    prefix = split_name(split) + ("" if context == "sentence" else f"_{context}")
    return f"{prefix}_word_{measure.mlflow_name}"


def sort_key(model: ModelRun) -> str:
    """Make a text that sorts scored models first, like beside like, and then the best first."""
    if model.scores:
        group, loss = _first_figure(model.scores)
    else:
        group, loss = [], math.inf if model.best_loss is None else model.best_loss
    if not model.is_causal:
        group += [model.settings["marking"], model.attempt.inputs["tokens"]]
    rank = "1" if model.scores else "3" if model.status in ("failed", "killed") else "2"
    return " ".join([rank, model.spec.family, model.settings["context"], *group, f"{loss:010.5f}"])


def baseline_sort_key(scores: dict[str, Manifest]) -> str:
    """Make the `sort_key` of a baseline from its scores, by split."""
    group, loss = _first_figure(scores)
    return " ".join(["1", "causal", "sentence", *group, f"{loss:010.5f}"])


def _first_figure(scores: dict[str, Manifest]) -> tuple[list[str], float]:
    """Return a text, by preference `test` and then a named one, and the loss per word on it."""
    split = min(scores, key=lambda name: (name != TEST, name == VALIDATION, name))
    return [split, scores[split].inputs["text"]], math.log(scores[split].summary["per_word"])


def view_of(key: str, tests: Iterable[str] = ()) -> str:
    """Make the view of the models of the output folder that has this key, and these named tests."""
    columns = _columns(tests)
    names = list(columns)
    state = {
        **_search(key),
        "selectedColumns": names,
        "columnOrder": [*_PINNED_WIDTHS, *names, "duration"],
        "columnWidths": _PINNED_WIDTHS | columns,
        "runsHiddenMode": "FIRST_20_RUNS",
        "compareRunSections": [_section(_CURVES), _section("Model metrics")],
        "compareRunCharts": [_chart(WORD_LOSS), _chart(MASKED_LOSS)],
        "isAccordionReordered": True,
    }
    return json.dumps(state)


def children_filter(key: str) -> str:
    """Return MLflow's search filter for the models of the output folder that has this key."""
    return f"tags.`{KEY_TAG}` LIKE '{key}/%'"


def _search(key: str) -> dict[str, str]:
    """Filter out the parent, so that the list is flat and the corpus statistics make no charts."""
    order = {"orderByKey": f"tags.`{ORDER_TAG}`", "orderByAsc": "true"}
    return {"searchFilter": children_filter(key), **order}


def _columns(tests: Iterable[str]) -> dict[str, int]:
    """Give each column a width in pixels that fits its header. One that no run has is not shown."""
    kinds = [
        (measure, context)
        for measure in MEASURES
        if measure.masking == "token" or measure == MORPH  # a run scores by no other
        for context in (("sentence", "stream") if measure.family == "causal" else ("sentence",))
    ]
    test = [figure_name(split, *x) for split in (TEST, *tests) for x in kinds]
    validation = [figure_name(VALIDATION, *x) for x in kinds]
    rates = "rescored_wer", "rescored_cer"
    metrics = [*test, *rates, *validation, f"best_{WORD_LOSS}", f"best_{MASKED_LOSS}"]
    widths = {
        f"metrics.`{x}`": math.ceil(_HEADER_PADDING + _LETTER_WIDTH * len(x)) for x in metrics
    }
    others = ["tags.`outcome`", "tags.`in_results`", "params.`model`", "params.`marking`"]
    return widths | dict.fromkeys(others, 120) | {"tags.`compared`": 160, "tags.`reason`": 400}


def _section(name: str) -> dict[str, Any]:
    return {"uuid": name, "name": name, "display": True, "isReordered": True, "columns": 1}


def _chart(metric: str) -> dict[str, Any]:
    return {
        "uuid": metric,
        "type": "LINE",
        "metricSectionId": _CURVES,
        "metricKey": metric,
        "runsCountToCompare": 20,
        "xAxisKey": "step",
        "useGlobalXaxisKey": True,
        "lineSmoothness": 0,
        "useGlobalLineSmoothing": True,
        "scaleType": "linear",
    }


def saved_page(experiment: str, view: str) -> str:
    """Return the address of a saved view. Like all these, it is relative to the server's."""
    return _list_page(experiment, {"viewStateShareKey": view})


def plain_page(experiment: str, key: str) -> str:
    """Return the address of a folder's models in order, which needs no saved view."""
    return _list_page(experiment, _search(key))


def _list_page(experiment: str, query: dict[str, str]) -> str:
    return f"#/experiments/{experiment}/runs?{_WORKFLOW}&{urlencode(query)}"


def charts_of(list_page: str) -> str:
    """Return the address of a list's charts."""
    return f"{list_page}&compareRunsMode=CHART"


def run_page(experiment: str, run: str) -> str:
    """Return the address of a run's page."""
    return f"#/experiments/{experiment}/runs/{run}"


def artifact_of(run_page: str, name: str) -> str:
    """Return the address of one of a run's artifacts."""
    return f"{run_page}/artifacts/{name}?{_WORKFLOW}"
