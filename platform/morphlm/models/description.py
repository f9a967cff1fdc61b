"""`morphlm.json`: what a model folder says of itself. Reading it needs no torch."""

from collections.abc import Iterable
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.models.registry import spec_of
from morphlm.models.spec import ModelSpec
from morphlm.models.transformer_xl import spec as transformer_xl
from morphlm.settings import Context, MarkingName

FILE = "morphlm.json"
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
NGRAM_FILE = "ngram.safetensors"  # beside a network's weights, in an interpolation
TOKENIZER_FILE = "tokenizer.json"
CARD_FILE = "README.md"
FORMAT = 3
_SINCE_FORMAT_3 = {*transformer_xl.SINCE_FORMAT_3, "ngram_weights"}
"""The keys of `config.json` that need format 3.

A folder without them is written in format 2, since a reader of 1 would ignore `activation`.
"""


class Description(BaseModel):
    """Which model a folder holds, and under which marking and context it was trained."""

    model_config = ConfigDict(frozen=True)

    model: str
    marking: MarkingName
    context: Context

    @property
    def spec(self) -> ModelSpec:
        return spec_of(self.model)

    @property
    def is_masked(self) -> bool:
        return self.spec.family == "masked"

    def __getstate__(self) -> dict[Any, Any]:
        """Pickle the spec too, so that a worker learns of a model that a script registered."""
        return super().__getstate__() | {"spec": self.spec}

    def warn_of_lone_lines(self) -> None:
        """Warn that a model trained on a stream is about to score each line alone."""
        if self.context == "stream":
            console.warn("this model was trained with context=stream, not to score a line alone")

    def save(self, folder: str, config_keys: Iterable[str]) -> None:
        """Write `morphlm.json` into a model folder whose `config.json` has those keys."""
        version = 3 if _SINCE_FORMAT_3.intersection(config_keys) else 2
        storage.write_json(storage.join(folder, FILE), {"format": version, **self.model_dump()})

    @classmethod
    def load(cls, folder: str) -> Self:
        """Read a model folder's `morphlm.json`, and check that its model is known."""
        remedy = "Give a model folder: a run's results.json names them as model_dir"
        location = storage.require(folder, FILE, remedy)
        try:
            description = cls.model_validate(storage.read_json(location, FORMAT))
        except ValidationError as error:
            raise storage.damaged(location, f"bad {error.errors()[0]['loc'][0]}") from None
        try:
            spec_of(description.model)
        except InputError as error:
            cause = f"{error.where} {error.cause}"
            raise InputError(storage.redacted(location), cause, error.remedy) from None
        return description
