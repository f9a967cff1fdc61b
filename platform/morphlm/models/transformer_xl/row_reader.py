"""Transformer-XL on sentences laid end to end, for scoring on a GPU.

A segment's memory at one layer comes from the layer below, so a layer can take many segments at
once. The row is cut into chunks, and each chunk attends to itself and to the chunk before it.

Shapes: N tokens, M remembered tokens, C chunks, T tokens in each, K keys, R distances, D width.
"""

import math

import numpy as np
import torch
from torch import Tensor

from morphlm.arrays import Array
from morphlm.models.devices import to_device
from morphlm.models.onednn import MASK_ALIGNMENT
from morphlm.models.transformer_xl.network import TransformerXL
from morphlm.models.transformer_xl.tree_reader import Chunks, reach_at, read_block


class RowReader:
    """Reads one row of any length, in pieces that may be cut anywhere.

    Each sentence is read alone, unless `as_stream` lets a stream model's memory run on.
    """

    def __init__(self, network: TransformerXL, *, as_stream: bool) -> None:
        self.network = network
        self._runs_on = as_stream and network.config.context == "stream"
        self._tokens_read = 0
        self.longest_reach = network.config.segment + network.config.memory
        self._memory_LMD = network.u.new_empty(len(network.blocks), 0, network.config.width)

    def __call__(self, ids_N: Array, positions_N: Array) -> Tensor:
        """Read the next piece, and return its final states [N, D]."""
        network, config, device = self.network, self.network.config, self._memory_LMD.device
        M, N = self._memory_LMD.shape[1], len(ids_N)
        depths_N = self._tokens_read + np.arange(N) if self._runs_on else positions_N
        reach_N = reach_at(config, depths_N)
        R = int(reach_N.max()) + 1
        T = math.ceil(R / MASK_ALIGNMENT) * MASK_ALIGNMENT
        # The remembered tokens come first. Like the padding at the end, they see only themselves.
        both = np.pad([ids_N, reach_N], ((0, 0), (M, -(M + N) % T)))
        ids_CT, reach_CT = to_device(both, device).view(2, -1, T)
        chunks = _chunks(reach_CT, R)
        distances_RD = network.encode_distances(R - 1).flip(0)

        x_ND = network.embedding(ids_CT.flatten()) * math.sqrt(config.width)
        kept = min(M + N, self.longest_reach)
        next_LMD = x_ND.new_empty(len(network.blocks), kept, config.width)
        for layer, block in enumerate(network.blocks):
            x_ND = network.layer_input(layer, x_ND, ids_CT.flatten())
            x_ND[:M] = self._memory_LMD[layer]
            next_LMD[layer] = x_ND[M + N - kept : M + N]
            x_ND = read_block(network, block, x_ND, distances_RD, chunks)
        self._memory_LMD, self._tokens_read = next_LMD, self._tokens_read + N
        hidden_ND: Tensor = network.final_norm(x_ND[M : M + N])
        return hidden_ND


def _chunks(reach_CT: Tensor, R: int) -> Chunks:
    (C, T), device = reach_CT.shape, reach_CT.device
    keys_K = torch.arange(-T, T, device=device)  # counted from a chunk's first token
    distances_TK = keys_K[T:, None] - keys_K
    sees_CTK = (distances_TK >= 0) & (distances_TK <= reach_CT[..., None])
    keys_CK = (T * torch.arange(C, device=device)[:, None] + keys_K).clamp(min=0)
    return Chunks(keys_CK, torch.where(sees_CTK, distances_TK, R), R)
