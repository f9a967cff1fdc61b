"""Pseudo-log-likelihood under a masked network: each token is predicted from the others."""

import numpy as np
import torch

from morphlm.arrays import Array
from morphlm.models.network import MaskedNetwork
from morphlm.scoring.batching import device_of, like_lengths, target_logprobs
from morphlm.settings import Masking
from morphlm.subwords.tokens import END, MASK, PAD, START, Tokens


def sentence_logprobs(network: MaskedNetwork, tokens: Tokens, masking: Masking = "token") -> Array:
    """The sum over each sentence's tokens; 0 for an empty one.

    Every token gets a row of its own: its sentence, or the window of it that is centred on the
    token, with the token masked. `masking="word"` also hides the rest of the token's word.
    """
    device = device_of(network)
    target = np.arange(len(tokens.ids))
    sentence = np.repeat(np.arange(len(tokens)), tokens.lengths)
    length = np.minimum(tokens.lengths, network.window - 2)[sentence]
    first = np.clip(
        target - length // 2, tokens.offsets[sentence], tokens.offsets[sentence + 1] - length
    )
    hidden_until = target + 1 if masking == "token" else _word_ends(tokens)

    logprobs = np.zeros(len(target))
    for batch in like_lengths(length + 2, device):
        length_B1, position_T = length[batch, None], np.arange(length[batch[0]] + 2)
        index_BT = first[batch, None] + position_T - 1
        ids_BT = np.select(
            [
                position_T == 0,
                position_T == length_B1 + 1,
                position_T > length_B1 + 1,
                (index_BT >= batch[:, None]) & (index_BT < hidden_until[batch, None]),
            ],
            [START, END, PAD, MASK],
            tokens.ids.take(index_BT, mode="clip"),
        )
        positions_BT = np.where(ids_BT == PAD, 0, position_T)
        chosen_B = np.arange(len(batch)) * len(position_T) + batch - first[batch] + 1
        hidden_BD = network.hidden(*(_on(device, a) for a in (ids_BT, positions_BT, chosen_B)))
        targets_B = _on(device, tokens.ids[batch])
        logprobs[batch] = target_logprobs(network, hidden_BD, targets_B)
    return np.bincount(sentence, logprobs, len(tokens)).astype(np.float64)


def _word_ends(tokens: Tokens) -> Array:
    """For each token, the index at which the next word begins."""
    starts = np.append(np.flatnonzero(tokens.word_starts), len(tokens.ids))
    return starts.take(np.cumsum(tokens.word_starts))


def _on(device: torch.device, array: Array) -> torch.Tensor:
    return torch.as_tensor(array, dtype=torch.long, device=device)
