"""What training and scoring ask of a network. A new model implements one of the two families.

Tensor names end in their shapes: B rows, T tokens, N selected positions, D width, V vocabulary.
"""

from abc import ABC, abstractmethod
from typing import Any, Self

from torch import Tensor, nn

from morphlm.settings import Context


class Network(nn.Module, ABC):
    @classmethod
    @abstractmethod
    def create(cls, settings: Any, vocabulary_size: int, context: Context) -> Self:
        """A network with fresh weights, from its part of a recipe."""

    @classmethod
    @abstractmethod
    def from_config_json(cls, config: dict[str, Any]) -> Self:
        """A network of the shape that `config_json` describes."""

    @abstractmethod
    def config_json(self) -> dict[str, Any]:
        """The content of `config.json`."""

    @property
    @abstractmethod
    def token_embedding(self) -> Tensor:
        """[V, D], which the output layer shares."""

    @abstractmethod
    def inform(self, unigram_logits_V: Tensor) -> None:
        """Give fresh weights what they would otherwise spend their first steps on learning."""

    @abstractmethod
    def logits(self, hidden_ND: Tensor) -> Tensor:
        """Scores over the vocabulary, [N, V]."""


class CausalNetwork(Network):
    @property
    @abstractmethod
    def segment(self) -> int:
        """The number of tokens that it reads at a time."""

    @abstractmethod
    def hidden(
        self, ids_BT: Tensor, positions_BT: Tensor, memory: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The final states [B, T, D], and the memory for the next segment of the same rows.

        A position counts from its sentence's start. A memory's first axis is the rows.
        """


class MaskedNetwork(Network):
    @property
    @abstractmethod
    def window(self) -> int:
        """The longest sequence that it reads, its start and end tokens included."""

    @abstractmethod
    def hidden(self, ids_BT: Tensor, positions_BT: Tensor) -> Tensor:
        """The final states [B, T, D]. A sequence begins at each position 0 and sees only itself."""
