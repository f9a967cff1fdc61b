"""Log-likelihood under a causal network."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from morphlm.arrays import Array, offsets_of
from morphlm.models.network import CausalNetwork
from morphlm.scoring import sharing
from morphlm.scoring.batching import device_of, like_lengths, target_logprobs
from morphlm.subwords.tokens import END, PAD, Tokens


@dataclass(frozen=True)
class CausalRows:
    """Slots of a causal network's input, all arrays of one shape. `PAD` is never a target."""

    ids: Array
    positions: Array
    targets: Array


def causal_slots(tokens: Tokens, sentences: Array, positions: Array) -> CausalRows:
    """What is read and what is predicted at some positions of some sentences.

    A sentence of n tokens has the slots 0 … n. The first reads `END`, just as it would follow the
    previous sentence in a stream, and the last predicts `END`. Any later slot is padding.
    """
    starts = tokens.offsets[sentences]
    lengths = tokens.offsets[sentences + 1] - starts
    shape = np.broadcast_shapes(sentences.shape, positions.shape)
    positions = np.broadcast_to(positions, shape)
    real = positions <= lengths
    ids, targets = np.where(real, END, PAD), np.where(real, END, PAD)
    reads, predicts = real & (positions > 0), positions < lengths
    ids[reads] = tokens.ids[(starts + positions - 1)[reads]]
    targets[predicts] = tokens.ids[(starts + positions)[predicts]]
    return CausalRows(ids, np.where(real, positions, 0), targets)


def token_logprobs(network: CausalNetwork, tokens: Tokens, *, shares: bool = True) -> Array:
    """Of each sentence in turn, taken alone: its tokens, and then its end."""
    slots, device = tokens.lengths + 1, device_of(network)
    offsets, is_left = offsets_of(slots), np.ones(len(tokens), bool)
    result = np.zeros(offsets[-1])

    def places(sentences: Array) -> Array:
        own = offsets_of(slots[sentences])
        shifts: Array = np.repeat(offsets[sentences] - own[:-1], slots[sentences])
        return shifts + np.arange(len(shifts))

    for sentences, tree in sharing.trees(tokens, device) if shares else ():
        result[places(sentences)] = sharing.tree_logprobs(network, tree)
        is_left[sentences] = False
    left = np.flatnonzero(is_left)
    for batch in map(left.take, like_lengths(slots[left], device)):
        rows = causal_slots(tokens, batch[:, None], np.arange(slots[batch[0]])[None])
        result[places(batch)] = _read(network, rows, None)[0][rows.targets != PAD]
    return result


class Stream:
    """Scores sentences as one stream: memory runs on across sentences and across calls."""

    def __init__(self, network: CausalNetwork) -> None:
        self._network = network
        self._memory: Tensor | None = None
        self._open_segment = np.zeros((3, 0), np.int64)

    def logprobs(self, tokens: Tokens) -> Array:
        slots = tokens.lengths + 1
        offsets = offsets_of(slots)
        sentences = np.repeat(np.arange(len(tokens)), slots)
        new = causal_slots(tokens, sentences, np.arange(offsets[-1]) - offsets[sentences])

        # What a token sees depends on where the segments fall. So that they fall alike however
        # the stream is cut into calls, a segment left open is read again by the next call.
        again = self._open_segment.shape[1]
        row = np.hstack([self._open_segment, [new.ids, new.positions, new.targets]])
        whole = row.shape[1] - row.shape[1] % self._network.segment
        self._open_segment = row[:, whole:]
        closed, self._memory = _read(self._network, CausalRows(*row[:, None, :whole]), self._memory)
        rest, _ = _read(self._network, CausalRows(*row[:, None, whole:]), self._memory)
        return np.bincount(sentences, np.hstack([closed[0], rest[0]])[again:], len(tokens))


def _read(
    network: CausalNetwork, rows: CausalRows, memory: Tensor | None
) -> tuple[Array, Tensor | None]:
    """Each slot's log-probability (0 for padding), a segment at a time, and the last memory."""
    ids_BT, positions_BT, targets_BT = (
        torch.as_tensor(array, device=device_of(network))
        for array in (rows.ids, rows.positions, rows.targets)
    )
    result = np.zeros(rows.ids.shape)
    for start in range(0, rows.ids.shape[1], network.segment):
        part = np.s_[:, start : start + network.segment]
        hidden_BTD, memory = network.hidden(ids_BT[part], positions_BT[part], memory)
        real_BT = targets_BT[part] != PAD
        logprobs = target_logprobs(network, hidden_BTD[real_BT], targets_BT[part][real_BT])
        result[part][rows.targets[part] != PAD] = logprobs
    return result, memory
