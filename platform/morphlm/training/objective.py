"""What a family of models gives the loop: batches, and the loss on one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

from morphlm.arrays import Array
from morphlm.subwords.tokens import Tokens


class Batch(NamedTuple):
    """Three [rows, tokens] tensors. A target of `PAD` is not predicted."""

    ids: Tensor
    positions: Tensor
    targets: Tensor

    @staticmethod
    def of(ids: Array, positions: Array, targets: Array) -> "Batch":
        return Batch(*(torch.as_tensor(x, dtype=torch.long) for x in (ids, positions, targets)))

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


class Epoch(Protocol):
    """One pass over the sentences. It follows from (seed, epoch) and ignores who reads it."""

    steps: int

    def batch(self, step: int, rows: range) -> Batch:
        """Some rows of the step's global batch; rows beyond its size are padding."""


@dataclass(frozen=True)
class Objective:
    loss: nn.Module
    """Maps (batch, memory) to (the loss summed over the targets, the next memory)."""
    training_epoch: Callable[[Tokens, int, int], Epoch]
    """From the sentences, the seed and the epoch's number."""
    validation_epoch: Callable[[Tokens], Epoch]
    """The same at every call and under every seed, so that its losses compare."""
