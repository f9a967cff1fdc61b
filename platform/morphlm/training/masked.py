"""The masked family: sentences packed into rows, under fresh masks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from morphlm.arrays import Array, offsets_of
from morphlm.models.base import MaskedNetwork
from morphlm.models.spec import MaskedSettings
from morphlm.subwords.tokens import END, MASK, PAD, START, Tokens
from morphlm.training.masks import mask_rows
from morphlm.training.objective import Batch, Objective
from morphlm.training.packing import best_fit, cut_long_sentences, pack_longest_first
from morphlm.training.shapes import TARGETS_MULTIPLE

VALIDATION_MASK_RATE = 0.15  # not the recipe's, so that losses compare across mask rates


@dataclass(frozen=True)
class Layout:
    """The form of a masked model's batches."""

    rows: int
    window: int
    vocabulary_size: int
    counts_sentences: bool = False
    """A batch is `rows` sentences, which each rank packs for itself."""
    mask_only: bool = False
    """Every target is hidden by `MASK`, and none is replaced or kept."""


class MaskedEpoch:
    """An epoch whose rows each pack several sentences, each between `START` and `END`."""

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
        layout = self._layout
        first, last = (step * layout.rows + min(n, layout.rows) for n in (rows.start, rows.stop))
        bounds = self._row_offsets[first : last + 1]
        pieces = self._by_row[bounds[0] : bounds[-1]] if len(bounds) else self._by_row[:0]
        ids, positions, starts = self._sequences(pieces)
        offsets = starts[bounds - bounds[0]] if len(bounds) else starts
        targets = mask_rows(
            ids, offsets, first, *self._seed, self._mask_rate, layout.vocabulary_size
        )
        if layout.mask_only:
            ids[targets != PAD] = MASK

        lengths = np.diff(offsets)
        if layout.counts_sentences:
            places, count = pack_longest_first(lengths, layout.window)
        else:
            places, count = np.arange(len(lengths)) * layout.window, len(rows)
        rows_3BT = np.full((3, max(1, count) * layout.window), PAD)
        slots = np.arange(len(ids)) + np.repeat(places - offsets[:-1], lengths)
        rows_3BT[:, slots] = ids, positions, targets
        return Batch.of(*rows_3BT.reshape(3, -1, layout.window))

    def _sequences(self, pieces: Array) -> tuple[Array, Array, Array]:
        """Lay pieces end to end between `START` and `END`. Return ids, positions and offsets."""
        sizes = self._pieces[pieces + 1] - self._pieces[pieces] + 2
        starts = offsets_of(sizes)
        positions = np.arange(starts[-1]) - np.repeat(starts[:-1], sizes)
        sources = np.repeat(self._pieces[pieces] - 1, sizes) + positions
        ids = self._ids.take(sources, mode="clip").astype(np.int64)
        ids[starts[:-1]], ids[starts[1:] - 1] = START, END
        return ids, positions, starts


def _masked_slots(targets_BT: Tensor) -> tuple[Tensor, Tensor]:
    """Choose the masked slots, padded to a round count, since each new shape costs a set-up."""
    targets = targets_BT.numpy().ravel()
    chosen = np.flatnonzero(targets != PAD)
    padding = (0, -len(chosen) % TARGETS_MULTIPLE)
    chosen_N, targets_N = np.pad(chosen, padding, "edge"), np.pad(targets[chosen], padding)
    return torch.from_numpy(chosen_N), torch.from_numpy(targets_N)


def masked_objective(network: MaskedNetwork, settings: MaskedSettings) -> Objective:
    """Return the objective of predicting masked tokens."""
    layout = Layout(
        settings.train.batch_size,
        network.window,
        len(network.token_embedding),
        counts_sentences=settings.batch_unit == "sentences",
        mask_only=settings.mask_only,
    )
    return Objective(
        "masked",
        network,
        _masked_slots,
        lambda micro_batch, *_: (
            network.hidden(micro_batch.ids_BT, micro_batch.positions_BT, micro_batch.chosen_N),
            None,
        ),
        lambda tokens, seed, epoch: MaskedEpoch(tokens, layout, settings.mask_rate, seed, epoch),
        lambda tokens: MaskedEpoch(tokens, layout, VALIDATION_MASK_RATE, 0, 0),
    )
