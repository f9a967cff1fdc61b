"""How MLflow's UI first shows our experiment: its list of runs, with the columns for comparing."""

import json

_NAME = "morphlm"
_COLUMNS = (
    *("params.`model`", "params.`marking`", "tags.`measure`", "tags.`outcome`"),
    *("metrics.`best_validation_word_loss`", "metrics.`best_validation_loss`"),
)
EXPERIMENT_TAGS = {
    f"mlflow.sharedViewState.{_NAME}": json.dumps({"selectedColumns": _COLUMNS}),
    "mlflow.experimentKind": "custom_model_development",
}


def runs_page(server: str, experiment: str) -> str:
    query = f"workflowType=machine_learning&viewStateShareKey={_NAME}"
    return f"{server}/#/experiments/{experiment}/runs?{query}"
