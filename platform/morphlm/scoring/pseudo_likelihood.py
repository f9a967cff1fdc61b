"""Pseudo-log-likelihood under a masked network: each token is predicted from the others."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self, assert_never

import numpy as np
import torch
from torch import Tensor

from morphlm.arrays import Array
from morphlm.models.network import MaskedNetwork
from morphlm.scoring.batching import device_of, equal_lengths, target_logprobs
from morphlm.settings import Masking
from morphlm.subwords.tokens import END, MASK, START, Tokens

_TARGETS_AT_ONCE = 512  # the output layer is large, so it waits for several batches' targets


@dataclass(frozen=True)
class _Copies:
    """For each token, the copy of its sentence that predicts it, as indices into `ids`."""

    ids: Array
    first: Array
    length: Array
    masked_until: Array

    @classmethod
    def of(cls, tokens: Tokens, sentence: Array, room: int, masking: Masking) -> Self:
        """A sentence of more than `room` tokens is cut to those around the target."""
        target = np.arange(len(tokens.ids))
        start, end = tokens.offsets[sentence], tokens.offsets[sentence + 1]
        length = np.minimum(end - start, room)
        match masking:
            case "token":
                masked_until = target + 1
            case "word":
                starts = np.append(np.flatnonzero(tokens.word_starts), len(tokens.ids))
                masked_until = starts.take(np.cumsum(tokens.word_starts))
            case "right":
                masked_until = end
            case _:
                assert_never(masking)
        first = np.clip(target - length // 2, start, end - length)
        return cls(tokens.ids, first, length, masked_until)

    def rows(self, targets_B: Array) -> tuple[Array, Array]:
        """The ids [B, T] of copies that have one length, and each target's place in its row."""
        first_B, length = self.first[targets_B], self.length[targets_B[0]]
        index = first_B[:, None] + np.arange(length)
        masked = (index >= targets_B[:, None]) & (index < self.masked_until[targets_B, None])
        ids_BT = np.empty((len(targets_B), length + 2), np.int64)
        # Training never masks `END`, so no variant does.
        ids_BT[:, 0], ids_BT[:, -1] = START, END
        ids_BT[:, 1:-1] = np.where(masked, MASK, self.ids[index])
        return ids_BT, targets_B - first_B + 1


def token_logprobs(network: MaskedNetwork, tokens: Tokens, masking: Masking = "token") -> Array:
    """For each token.

    Every token gets a row of its own: its sentence, or the window of it that is centred on the
    token, with the token masked. `masking="word"` also masks the rest of the token's word, and
    "right" all the tokens after it.
    """
    device, read = device_of(network), network.reader()
    sentence = np.repeat(np.arange(len(tokens)), tokens.lengths)
    copies = _Copies.of(tokens, sentence, network.window - 2, masking)

    logprobs = np.zeros(len(sentence))
    for batches in _grouped(equal_lengths(copies.length + 2, device)):
        states = [read(*(_on(device, array) for array in copies.rows(batch))) for batch in batches]
        targets_N = np.concatenate(batches)
        ids_N = _on(device, tokens.ids[targets_N])
        logprobs[targets_N] = target_logprobs(network, torch.cat(states), ids_N)
    return logprobs


def _grouped(batches: Iterable[Array]) -> Iterator[list[Array]]:
    group: list[Array] = []
    for batch in batches:
        group.append(batch)
        if sum(map(len, group)) >= _TARGETS_AT_ONCE:
            yield group
            group = []
    if group:
        yield group


def _on(device: torch.device, array: Array) -> Tensor:
    return torch.as_tensor(array, dtype=torch.long, device=device)
