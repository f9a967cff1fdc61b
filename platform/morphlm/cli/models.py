"""`export` and `register`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from morphlm import console, storage
from morphlm.cli.scores import Model
from morphlm.errors import InputError


def export(
    model: Model, output: Annotated[str, typer.Option(metavar="DIR", help="A new folder.")]
) -> None:
    """Copy a model folder, from anywhere, and add whatever files an older one lacks."""
    from morphlm.models import folder

    if storage.sizes(output):
        raise InputError(storage.redacted(output), "is not empty", "Give a new folder")
    folder.export(model, output)


def register(
    model: Model,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its name in the registry.")],
    tracking_uri: Annotated[
        str | None,
        typer.Option(help="Default: MLFLOW_TRACKING_URI, else the store of the model's run."),
    ] = None,
) -> None:
    """Add a model to MLflow's registry, and print the new version's URI."""
    from morphlm.tracking import registry

    with redirect_stdout(sys.stderr):
        uri, store = registry.register(model, name, tracking_uri)
    console.note(f"It is in {store}")
    print(uri)
