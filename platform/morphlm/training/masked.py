"""The masked family: sentences packed into rows, under fresh masks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from morphlm.arrays import Array, offsets_of
from morphlm.models.network import MaskedNetwork
from morphlm.settings import BertSettings
from morphlm.subwords.markings import SPECIAL_TOKENS
from morphlm.subwords.tokens import END, MASK, PAD, START, Tokens
from morphlm.training.objective import Batch, Objective
from morphlm.training.packing import best_fit, cut_long_sentences

VALIDATION_MASK_RATE = 0.15  # not the recipe's, so that losses compare across mask rates
_ROUND = 16


@dataclass(frozen=True)
class Layout:
    rows: int
    window: int
    vocabulary_size: int
    counts_sentences: bool = False
    """A batch is `rows` sentences, which each rank packs for itself."""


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
        sizes = np.diff(self._pieces)[order] + 2
        row_of = (
            np.arange(len(sizes)) if layout.counts_sentences else best_fit(sizes, layout.window)
        )
        self._by_row = order[np.argsort(row_of, kind="stable")]
        self._row_offsets = offsets_of(np.bincount(row_of))
        self.steps = -(-(len(self._row_offsets) - 1) // layout.rows)

    def batch(self, step: int, rows: range) -> Batch:
        ids, positions, targets = rows_3BT = np.full((3, len(rows), self._layout.window), PAD)
        for index, row in enumerate(rows):
            number = step * self._layout.rows + row
            if row < self._layout.rows and number < len(self._row_offsets) - 1:
                self._fill(number, ids[index], positions[index])
                self._mask(number, ids[index], targets[index])
        return Batch.of(*(_packed(rows_3BT) if self._layout.counts_sentences else rows_3BT))

    def _fill(self, number: int, ids_T: Array, positions_T: Array) -> None:
        at = 0
        for piece in self._by_row[self._row_offsets[number] : self._row_offsets[number + 1]]:
            sentence = self._ids[self._pieces[piece] : self._pieces[piece + 1]]
            end = at + len(sentence) + 1
            ids_T[at], ids_T[at + 1 : end], ids_T[end] = START, sentence, END
            positions_T[at : end + 1] = np.arange(len(sentence) + 2)
            at = end + 1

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


def _packed(rows_3BT: Array) -> Array:
    """Rows of one sequence each, moved together into as few as `best_fit` finds."""
    lengths = (rows_3BT[0] != PAD).sum(axis=1)
    order = np.argsort(-lengths, kind="stable")[: max(1, np.count_nonzero(lengths))]
    row_of = best_fit(lengths[order], rows_3BT.shape[2])
    packed_3BT = np.full((3, row_of.max() + 1, rows_3BT.shape[2]), PAD)
    used = np.zeros(packed_3BT.shape[1], np.int64)
    for source, row, length in zip(order, row_of, lengths[order], strict=True):
        packed_3BT[:, row, used[row] : used[row] + length] = rows_3BT[:, source, :length]
        used[row] += length
    return packed_3BT


def _masked_slots(targets_BT: Tensor) -> tuple[Tensor, Tensor]:
    """Padded to a round number, since each new shape costs a kernel's set-up."""
    targets = targets_BT.numpy().ravel()
    chosen = np.flatnonzero(targets != PAD)
    padding = (0, -len(chosen) % _ROUND)
    chosen_N, targets_N = np.pad(chosen, padding, "edge"), np.pad(targets[chosen], padding)
    return torch.from_numpy(chosen_N), torch.from_numpy(targets_N)


def masked_objective(network: MaskedNetwork, settings: BertSettings) -> Objective:
    layout = Layout(
        settings.train.rows,
        network.window,
        len(network.token_embedding),
        counts_sentences=settings.batch_unit == "sentences",
    )
    return Objective(
        network,
        _masked_slots,
        lambda part, _: (network.hidden(part.ids_BT, part.positions_BT, part.chosen_N), None),
        lambda tokens, seed, epoch: MaskedEpoch(tokens, layout, settings.mask_rate, seed, epoch),
        lambda tokens: MaskedEpoch(tokens, layout, VALIDATION_MASK_RATE, 0, 0),
    )
