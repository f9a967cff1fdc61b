"""Doing without a file that only one part of a report needs, such as a learning curve."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.report.archive import Trained
from morphlm.training.curve import FILE as CURVE_FILE
from morphlm.training.curve import Point


@contextmanager
def optional(part: str) -> Iterator[None]:
    """Turn an unreadable file into a warning that names it and the part that it costs."""
    try:
        yield
    except InputError as error:
        console.warn(f"{part} is left out. {error}")


class _WithoutCurve(Trained):
    @cached_property
    def curve(self) -> list[Point]:
        return []


def with_curve_if_readable(model: Trained) -> Trained:
    """Return the model, or if its curve cannot be read, the model with an empty curve."""
    with optional("a learning curve"):
        if model.curve or not model.stage:
            return model
        raise storage.damaged(storage.join(model.stage.folder, CURVE_FILE), "it is empty")
    return _WithoutCurve(model.output, model.path, model.stage, model.attempt)
