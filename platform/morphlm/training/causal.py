"""The causal family: rows that run on from step to step, and the next-token loss."""

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from morphlm.arrays import Array, offsets_of
from morphlm.models.network import CausalNetwork
from morphlm.scoring.likelihood import causal_slots
from morphlm.subwords.tokens import PAD, Tokens
from morphlm.training.objective import Batch, Objective


class CausalEpoch:
    """Each row reads a run of whole sentences, a segment per step, so its memory stays valid."""

    def __init__(self, tokens: Tokens, order: Array, rows: int, segment: int) -> None:
        self._tokens, self._order, self._segment = tokens, order, segment
        self._offsets = offsets_of(tokens.lengths[order] + 1)
        even_cuts = np.arange(rows + 1) * self._offsets[-1] // rows
        self._cuts = self._offsets[np.searchsorted(self._offsets, even_cuts)]
        self.steps = -(-int(np.diff(self._cuts).max()) // segment)

    def batch(self, step: int, rows: range) -> Batch:
        row_B1 = np.array(rows)[:, None]
        start_B1, end_B1 = (self._cuts.take(row_B1 + i, mode="clip") for i in (0, 1))
        slot_BT = start_B1 + step * self._segment + np.arange(self._segment)
        # A slot past its row's end is sent past the last sentence's end, where it is padding.
        slot_BT = np.where(slot_BT < end_B1, slot_BT, self._offsets[-1])
        place_BT = np.searchsorted(self._offsets[:-1], slot_BT, side="right") - 1
        slots = causal_slots(self._tokens, self._order[place_BT], slot_BT - self._offsets[place_BT])
        return Batch.of(slots.ids, slots.positions, slots.targets)


class CausalLoss(nn.Module):
    def __init__(self, network: CausalNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch, memory: Tensor | None) -> tuple[Tensor, Tensor]:
        hidden_BTD, memory = self.network.hidden(batch.ids, batch.positions, memory)
        logits_NV = self.network.logits(hidden_BTD.flatten(0, 1))
        targets_N = batch.targets.flatten()
        return F.cross_entropy(logits_NV, targets_N, ignore_index=PAD, reduction="sum"), memory


def causal_objective(network: CausalNetwork, rows: int) -> Objective:
    def training_epoch(tokens: Tokens, seed: int, epoch: int) -> CausalEpoch:
        order = np.random.default_rng([seed, epoch]).permutation(len(tokens))
        return CausalEpoch(tokens, order, rows, network.segment)

    def validation_epoch(tokens: Tokens) -> CausalEpoch:
        return CausalEpoch(tokens, np.arange(len(tokens)), rows, network.segment)

    return Objective(CausalLoss(network), training_epoch, validation_epoch)
