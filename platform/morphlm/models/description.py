"""`morphlm.json`: what a model folder says of itself. Reading it needs no torch."""

from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from morphlm import storage
from morphlm.errors import InputError
from morphlm.settings import Context, MarkingName, ModelName

FILE = "morphlm.json"
FORMAT = 1


class Description(BaseModel):
    model_config = ConfigDict(frozen=True)

    model: ModelName
    marking: MarkingName
    context: Context

    def save(self, folder: str) -> None:
        storage.write_json(storage.join(folder, FILE), {"format": FORMAT, **self.model_dump()})

    @classmethod
    def load(cls, folder: str) -> Self:
        location = storage.join(folder, FILE)
        if not storage.exists(location):
            raise InputError(
                storage.redacted(folder),
                f"not a model folder: it has no {FILE}" if storage.exists(folder) else "not found",
                "Give a folder that a run's results.json names as model_dir",
            )
        try:
            return cls.model_validate(storage.read_json(location, FORMAT))
        except ValidationError as error:
            raise storage.damaged(location, f"bad {error.errors()[0]['loc'][0]}") from None
