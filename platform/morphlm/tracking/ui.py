"""Serving an output folder's embedded store, after filling it from the folder."""

import os
import socket
import sys
from typing import NoReturn

from morphlm import console
from morphlm.errors import InputError
from morphlm.report.identity import read_identity
from morphlm.tracking.store import embedded_store
from morphlm.tracking.view import runs_page

HOST = "127.0.0.1"


def serve(output: str, port: int) -> NoReturn:
    """Become the MLflow server, so that signals reach it directly."""
    store = embedded_store(output)
    assert store.folder
    read_identity(output)
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        cause = f"cannot be used ({os.strerror(error.errno or 0)})"
        raise InputError(f"port {port}", cause, "Choose another with --port") from None
    from morphlm.tracking.mirror import rebuild  # MLflow loads slowly

    with console.progress("read the output folder"):
        experiment = rebuild(output, store, is_new=not (store.folder / "mlflow.db").exists())
    url = runs_page(f"http://{HOST}:{port}", experiment)
    console.note(f"MLflow is starting; Ctrl-C stops it. The runs are at\n{url}")
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")  # many idle processes
    options = ["--backend-store-uri", store.uri, "--host", HOST, "--port", str(port)]
    options += ["--workers", "1", "--no-serve-artifacts"]
    options += ["--default-artifact-root", (store.folder / "mlartifacts").as_uri()]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *options])
