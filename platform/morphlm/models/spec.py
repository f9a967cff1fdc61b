"""What morphlm needs to know about a model without importing torch.

A model's own `spec.py` derives its settings from `CausalSettings` or `MaskedSettings`, and names
them and its network in a `ModelSpec`. Planning, the dry run and the report read only these.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt

from morphlm.errors import InputError
from morphlm.settings import (
    Context,
    Family,
    MarkingName,
    Rate,
    Recipe,
    Settings,
    Share,
    TrainSettings,
)

if TYPE_CHECKING:
    from morphlm.models.base import Network


class ModelSettings(Settings):
    """A model's recipe keys."""

    family: ClassVar[Family]
    mask_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that determine a masked model's validation masks."""

    def stored(self) -> dict[str, Any]:
        """Return every setting that determines the weights, under the dotted key that stores it."""
        return {key: value for key, value, _ in self.determining()}


class NetworkSettings(ModelSettings):
    """A network's recipe keys, and what follows from them: `config.json` and the estimates."""

    free_keys: ClassVar[frozenset[str]] = frozenset({"dropout", "attention_dropout"})
    """The keys that no weight's shape or meaning depends on, which a warm start may change."""
    hidden_size_key: ClassVar[str] = "width"
    """The key that gives the width of the final states."""

    layers: PositiveInt = 4
    width: Annotated[int, Field(gt=0, multiple_of=2)] = 256
    dropout: Rate = 0.1
    initialization: Literal["informed", "original"] = "informed"
    train: TrainSettings = TrainSettings()

    def to_config(self, vocabulary_size: int, context: Context) -> dict[str, Any]:
        """Return the `config.json` of a network with these settings."""
        own = self.model_dump(include=set(self._config_keys()))
        return {"vocab_size": vocabulary_size, "context": context, **own}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Return the settings that a `config.json` records. The other keys stay unset."""
        return cls(**{key: config[key] for key in cls._config_keys()})

    @classmethod
    def _config_keys(cls) -> list[str]:
        of_training = ("initialization", "train", "mask_rate", "mask_only", "batch_unit")
        return [key for key in cls.model_fields if key not in of_training]

    @property
    @abstractmethod
    def row_length(self) -> int:
        """The number of tokens in a row of a training batch."""

    @property
    def has_dropout(self) -> bool:
        """Whether a training step draws any dropout mask."""
        return bool(self.dropout)

    @abstractmethod
    def parameters(self, vocabulary_size: int) -> int:
        """Count the network's parameters exactly. A warm start checks its weights against this."""

    def matrix_parameters(self) -> int:
        """Count the weights in the layers' matrices, for which Muon keeps one moment, not two."""
        return 0

    def flop_per_token(self, vocabulary_size: int) -> float:
        """Estimate the FLOP that one token takes in a forward and a backward pass."""
        return 6 * self.parameters(vocabulary_size)

    def activation_bytes(self, rows: int, micro_batch_rows: int) -> float:
        """Estimate what one worker keeps for the backward pass, given its rows of a batch.

        The default is a rough guess of 16 float32 values for each token, layer and unit of width.
        """
        return micro_batch_rows * self.row_length * self.layers * self.width * 16 * 4


class CausalSettings(NetworkSettings):
    """The settings of a model that predicts each token from those before it."""

    family = "causal"
    free_keys = NetworkSettings.free_keys | {"segment"}


class MaskedSettings(NetworkSettings):
    """The settings of a model that predicts masked tokens from those on both sides."""

    family = "masked"
    mask_keys = ("window", "batch_unit", "mask_only")

    window: Annotated[int, Field(ge=4, le=512)] = 128
    mask_rate: Share = 0.15
    mask_only: bool = False
    batch_unit: Literal["rows", "sentences"] = "rows"

    @property
    def row_length(self) -> int:
        return self.window


class TransformerSettings(NetworkSettings):
    """The keys and the arithmetic that transformers of either family share."""

    heads: PositiveInt = 4
    feed_forward: PositiveInt = 1024
    attention_dropout: Rate = 0.0

    @property
    def has_dropout(self) -> bool:
        return bool(self.dropout or self.attention_dropout)

    @property
    def attention_width(self) -> int:
        """The width of all heads together."""
        return self.width

    @property
    def attention_length(self) -> int:
        """The number of keys that a row attends to."""
        return self.row_length

    def matrix_parameters(self) -> int:
        return self.layers * self.width * (4 * self.attention_width + 2 * self.feed_forward)

    def parameters(self, vocabulary_size: int) -> int:
        """Count the layers, the token embedding and the bias of the output layer tied to it."""
        biases_and_norms = self.layers * (self.feed_forward + 5 * self.width)
        return vocabulary_size * (self.width + 1) + self.matrix_parameters() + biases_and_norms

    def activation_bytes(self, rows: int, micro_batch_rows: int) -> float:
        T, K, D, inner = self.row_length, self.attention_length, self.width, self.attention_width
        attention = K * (D + 2 * inner) + 2 * T * inner + self.heads * T * K
        feed_forward = T * (D + 2 * self.feed_forward)
        # The residual stream and its norms stay in float32.
        layer = 4 * (K + T) * D + self.train.bytes_per_value * (attention + feed_forward)
        if self.train.gradient_checkpointing:  # each layer's input, and all of one layer
            return micro_batch_rows * (self.layers * 4 * K * D + layer)
        return micro_batch_rows * self.layers * layer

    def _check_heads(self) -> None:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} is not a multiple of {self.heads} heads")


@dataclass(frozen=True)
class ModelSpec:
    """A model as the registry knows it. Unpickling a spec registers it in that process."""

    name: str
    """What recipes, stages and results call the model."""
    settings: type[ModelSettings]
    network: "str | type[Network]"
    """The network's class, or `"package.module:Class"`, which defers importing torch."""
    opens_in_plain_transformers: bool = False
    """Whether transformers opens the model's folder without morphlm."""
    has_stock_baseline: bool = False
    """Whether `morphlm benchmark` also times a GPT-2 or a BERT of this transformer's shape."""

    @property
    def family(self) -> Family:
        """`causal` or `masked`, which decides the batches, the loss and the scorer."""
        return self.settings.family

    @property
    def mask_keys(self) -> tuple[str, ...]:
        """The settings that place a masked model's validation masks."""
        return self.settings.mask_keys

    @property
    def is_neural(self) -> bool:
        """Whether it has a network, and so needs torch and has a seed."""
        return self.is_network

    @property
    def is_network(self) -> bool:
        """Whether it is a network alone, which the training loop makes."""
        return issubclass(self.settings, NetworkSettings)

    @property
    def parts(self) -> tuple[str, ...]:
        """The names of the models that it interpolates, if any."""
        return ()

    @property
    def model_type(self) -> str:
        """The `model_type` in `config.json`, unless the network has one of transformers' own."""
        return f"morphlm_{self.name}"

    def network_class(self) -> "type[Network]":
        """Import the network's class, and with it torch."""
        if not self.is_neural:
            remedy = "Open it with morphlm.load, or use `morphlm export --format arpa`"
            raise InputError(f"model {self.name}", "is no neural network", remedy)
        found: type[Network] = (
            resolve_name(self.network) if isinstance(self.network, str) else self.network
        )
        return found

    def __setstate__(self, state: dict[str, Any]) -> None:
        from morphlm.models.registry import register_model  # which imports this module

        vars(self).update(state)
        register_model(self)


@dataclass(frozen=True)
class ConfiguredModel:
    """A model with the settings that a recipe gives it."""

    spec: ModelSpec
    """It is kept here so that a recipe makes its models known on any worker that it is sent to."""
    settings: ModelSettings
    by_marking: Mapping[MarkingName, ModelSettings] = field(default_factory=dict)
    """The settings under each marking that has keys of its own, such as `bert.+m.width`."""


def networks_of(recipe: Recipe) -> dict[str, NetworkSettings]:
    """Return the settings of a recipe's networks, under its first marking."""
    named = {model: recipe.network(model, recipe.markings[0]) for model in recipe.models}
    return {model: x for model, x in named.items() if isinstance(x, NetworkSettings)}
