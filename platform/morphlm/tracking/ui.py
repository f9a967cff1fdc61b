"""Serving an output folder's embedded store."""

import os
import socket
import sys
from typing import NoReturn

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.tracking.store import embedded_store

HOST = "127.0.0.1"


def serve(output: str, port: int) -> NoReturn:
    """Become the MLflow server, so that signals reach it directly."""
    store = embedded_store(output)
    if not store.folder or not (store.folder / "mlflow.db").exists():
        raise InputError(
            storage.redacted(output),
            "has no MLflow store",
            "Give the output folder of a `morphlm run`; with tracking_uri, open that server",
        )
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        cause = f"cannot be used ({os.strerror(error.errno or 0)})"
        raise InputError(f"port {port}", cause, "Choose another with --port") from None
    console.note(f"MLflow is starting at http://{HOST}:{port}; Ctrl-C stops it")
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")  # many idle processes
    options = ["--backend-store-uri", store.uri, "--host", HOST, "--port", str(port)]
    options += ["--workers", "1", "--no-serve-artifacts"]
    options += ["--default-artifact-root", (store.folder / "mlartifacts").as_uri()]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *options])
