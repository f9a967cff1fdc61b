"""Transformer-XL's settings, their form in `config.json`, and its estimates."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from morphlm.models.spec import CausalSettings, ModelSpec, TransformerSettings
from morphlm.settings import Context

Norm = Literal["pre", "post"]
Activation = Literal["relu", "squared_relu"]

SINCE_FORMAT_3 = ("attention_gate", "last_layer_embedding")
OLDER_DEFAULTS: dict[str, Any] = {"activation": "relu", **dict.fromkeys(SINCE_FORMAT_3, False)}
"""What a `config.json` may leave out: format 1 has none of these, and format 2 only the first."""


class TransformerXLSettings(CausalSettings, TransformerSettings):
    """The keys under `transformer_xl` in a recipe."""

    free_keys = CausalSettings.free_keys | {"memory"}

    norm: Norm = "pre"
    activation: Activation = "relu"
    attention_gate: bool = False
    last_layer_embedding: bool = False
    head_width: PositiveInt | None = None
    segment: PositiveInt = 64
    memory: NonNegativeInt = 32

    @model_validator(mode="after")
    def _heads_have_a_width(self) -> Self:
        if self.head_width is None:
            self._check_heads()
        return self

    def to_config(self, vocabulary_size: int, context: Context) -> dict[str, Any]:
        head_width = self.attention_width // self.heads
        return super().to_config(vocabulary_size, context) | {"head_width": head_width}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return super().from_config({**OLDER_DEFAULTS, **config})

    @property
    def row_length(self) -> int:
        return self.segment

    @property
    def attention_width(self) -> int:
        return self.heads * self.head_width if self.head_width else self.width

    @property
    def attention_length(self) -> int:
        return self.segment + self.memory

    def matrix_parameters(self) -> int:
        for_distances = self.layers * self.width * self.attention_width
        for_gates = self.layers * self.width * self.heads * self.attention_gate
        return super().matrix_parameters() + for_distances + for_gates

    def parameters(self, vocabulary_size: int) -> int:
        u_and_v = 2 * self.attention_width
        final_norm = 2 * self.width if self.norm == "pre" else 0
        looked_up = self._last_layer_table(vocabulary_size)
        return super().parameters(vocabulary_size) + u_and_v + final_norm + looked_up

    def flop_per_token(self, vocabulary_size: int) -> float:
        return super().flop_per_token(vocabulary_size) - 6 * self._last_layer_table(vocabulary_size)

    def _last_layer_table(self, vocabulary_size: int) -> int:
        return vocabulary_size * self.width * self.last_layer_embedding

    def activation_bytes(self, rows: int, micro_batch_rows: int) -> float:
        # The old and the new memory are kept for all rows, however small a micro-batch is.
        memories = 2 * rows * self.layers * 4 * self.memory * self.width
        return super().activation_bytes(rows, micro_batch_rows) + memories


SPEC = ModelSpec(
    "transformer_xl",
    TransformerXLSettings,
    "morphlm.models.transformer_xl.network:TransformerXL",
    has_stock_baseline=True,
)
