"""The description of one model's training. It travels from the driver, which needs no torch."""

from dataclasses import dataclass

from morphlm.models.description import Description
from morphlm.settings import NetworkSettings, NormalizeSettings

MODEL_FOLDER = "model"
CHECKPOINTS_FOLDER = "checkpoints"


@dataclass(frozen=True)
class Task:
    description: Description
    normalize: NormalizeSettings
    settings: NetworkSettings
    seed: int
    tokenizer_folder: str
    train_shards: list[str]
    validation_shards: list[str]
    folder: str
    """Gets the checkpoints, the curve and the model folder."""
    init: str | None = None
    """A model folder whose weights training starts from."""
