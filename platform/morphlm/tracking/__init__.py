"""MLflow, as a view of the output folder. No other part imports it."""

import logging
import os

# MLflow reads these when it is imported. The first two keep it from calling out; the last two
# bring a call to a server that is down from four minutes to seconds.
for _name, _value in {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",  # a kept connection misses a rebuilt store
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
}.items():
    os.environ.setdefault(_name, _value)

# It prints a traceback for each error that it also raises. A level would not outlast the import.
logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: False)
