"""The masked family: sentences packed into rows, fresh masks, and the masked-token loss."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from morphlm.arrays import Array, offsets_of
from morphlm.models.network import MaskedNetwork
from morphlm.subwords.markings import SPECIAL_TOKENS
from morphlm.subwords.tokens import END, MASK, PAD, START, Tokens
from morphlm.training.objective import Batch, Objective
from morphlm.training.packing import best_fit, cut_long_sentences

VALIDATION_MASK_RATE = 0.15  # not the recipe's, so that losses compare across mask rates


@dataclass(frozen=True)
class Layout:
    rows: int
    window: int
    vocabulary_size: int


class MaskedEpoch:
    """A row holds several sequences, each a sentence between `START` and `END`."""

    def __init__(
        self, tokens: Tokens, layout: Layout, mask_rate: float, seed: int, epoch: int
    ) -> None:
        self._ids, self._layout, self._mask_rate = tokens.ids, layout, mask_rate
        self._seed = (seed, epoch)
        generator = np.random.default_rng(self._seed)
        self._pieces = cut_long_sentences(tokens, layout.window - 2)
        order = generator.permutation(len(self._pieces) - 1)
        row_of = best_fit(np.diff(self._pieces)[order] + 2, layout.window)
        self._by_row = order[np.argsort(row_of, kind="stable")]
        self._row_offsets = offsets_of(np.bincount(row_of))
        self.steps = -(-(len(self._row_offsets) - 1) // layout.rows)

    def batch(self, step: int, rows: range) -> Batch:
        ids, positions, targets = np.full((3, len(rows), self._layout.window), PAD)
        for index, row in enumerate(rows):
            number = step * self._layout.rows + row
            if row < self._layout.rows and number < len(self._row_offsets) - 1:
                self._fill(number, ids[index], positions[index])
                self._mask(number, ids[index], targets[index])
        return Batch.of(ids, positions, targets)

    def _fill(self, number: int, ids_T: Array, positions_T: Array) -> None:
        at = 0
        for piece in self._by_row[self._row_offsets[number] : self._row_offsets[number + 1]]:
            sequence = np.r_[START, self._ids[self._pieces[piece] : self._pieces[piece + 1]], END]
            ids_T[at : at + len(sequence)] = sequence
            positions_T[at : at + len(sequence)] = np.arange(len(sequence))
            at += len(sequence)

    def _mask(self, number: int, ids_T: Array, targets_T: Array) -> None:
        """BERT's scheme: of the chosen tokens, 80% are masked, 10% replaced and 10% kept."""
        # Seeded by the row, so that masks do not depend on how rows are dealt to ranks.
        generator = np.random.default_rng([*self._seed, number + 1])
        candidates = np.flatnonzero((ids_T != PAD) & (ids_T != START) & (ids_T != END))
        count = max(1, int(self._mask_rate * len(candidates) + generator.random()))
        chosen = generator.choice(candidates, count, replace=False)
        targets_T[chosen] = ids_T[chosen]
        fate = generator.random(count)
        others = generator.integers(len(SPECIAL_TOKENS), self._layout.vocabulary_size, count)
        ids_T[chosen] = np.select([fate < 0.8, fate < 0.9], [MASK, others], ids_T[chosen])


class MaskedLoss(nn.Module):
    def __init__(self, network: MaskedNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch, memory: None) -> tuple[Tensor, None]:
        chosen_BT = batch.targets != PAD
        logits_NV = self.network.logits(self.network.hidden(batch.ids, batch.positions)[chosen_BT])
        return F.cross_entropy(logits_NV, batch.targets[chosen_BT], reduction="sum"), None


def masked_objective(network: MaskedNetwork, rows: int, mask_rate: float) -> Objective:
    layout = Layout(rows, network.window, len(network.token_embedding))
    return Objective(
        MaskedLoss(network),
        lambda tokens, seed, epoch: MaskedEpoch(tokens, layout, mask_rate, seed, epoch),
        lambda tokens: MaskedEpoch(tokens, layout, VALIDATION_MASK_RATE, 0, 0),
    )
