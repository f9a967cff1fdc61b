"""Transformer-XL on a prefix tree, for scoring: each node goes through each layer once.

In depth-first order, a node's ancestors are either in its own chunk of nodes or are ancestors of
that chunk's first. So attention is dense within a chunk, with those ancestors as its memory.

Shapes: N nodes, C chunks, T nodes in each, A ancestors, K keys, R distances, H heads of width E.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from morphlm.arrays import Array
from morphlm.models.devices import to_device
from morphlm.models.onednn import MASK_ALIGNMENT, linear
from morphlm.models.prefix_tree import PrefixTree

if TYPE_CHECKING:
    from morphlm.models.transformer_xl.network import Config, TransformerXL

_CHUNK = 32
_Depths = TypeVar("_Depths", Array, Tensor)


class Chunks(NamedTuple):
    """The keys that each chunk of tokens attends to, and their distances."""

    keys_CK: Tensor
    distances_CTK: Tensor
    """`R`, one past the last, where a key is not seen."""
    R: int


def read_tree(network: "TransformerXL", tree: PrefixTree) -> Tensor:
    """Compute the final state [N, D] of each node of a prefix tree."""
    config, device = network.config, network.u.device
    chunks = _chunks(tree, reach_at(config, tree.depths), device)
    distances_RD = network.encode_distances(chunks.R - 1).flip(0)

    ids_N = F.pad(to_device(tree.ids, device), (0, -len(tree) % (2 * _CHUNK)))
    x_ND = network.embedding(ids_N) * math.sqrt(config.width)
    for layer, block in enumerate(network.blocks):
        x_ND = network.layer_input(layer, x_ND, ids_N)
        x_ND = read_block(network, block, x_ND, distances_RD, chunks)
    hidden_ND: Tensor = network.final_norm(x_ND[: len(tree)])
    return hidden_ND


def reach_at(config: "Config", depths_N: _Depths) -> _Depths:
    """Count the earlier tokens that a token attends to, given how many were read before it."""
    if config.context == "stream":  # it sees its own segment so far, and the memory before that
        return depths_N.clip(max=depths_N % config.segment + config.memory)
    return depths_N.clip(max=config.memory)


def read_block(
    network: "TransformerXL", block: Any, x_ND: Tensor, distances_RD: Tensor, chunks: Chunks
) -> Tensor:
    """Take the states through one block. It overwrites those that it is given."""
    if block.pre_norm:
        x_ND += _attend(network, block.attention, block.attention_norm(x_ND), distances_RD, chunks)
        return x_ND.add_(_feed_forward(block, block.feed_forward_norm(x_ND)))
    x_ND += _attend(network, block.attention, x_ND, distances_RD, chunks)
    x_ND = block.attention_norm(x_ND)
    result_ND: Tensor = block.feed_forward_norm(x_ND + _feed_forward(block, x_ND))
    return result_ND


def _chunks(tree: PrefixTree, reach_N: Array, device: torch.device) -> Chunks:
    padded = len(tree) + -len(tree) % (2 * _CHUNK)
    nodes_CT = np.minimum(np.arange(padded), len(tree) - 1).reshape(-1, _CHUNK)
    R, line = int(reach_N.max()) + 1, [nodes_CT[:, 0]]
    # A node that branches off early sees further up than its chunk's first does.
    highest_C = (tree.depths - reach_N)[nodes_CT].min(axis=1)
    for _ in range((tree.depths[line[0]] - highest_C).max()):
        line.append(tree.parents[line[-1]])
    line_CA = np.stack(line, axis=1)
    keys_CK = np.hstack([line_CA[:, 1:], nodes_CT])
    # The root is its own parent, and the last node fills the last chunks.
    is_real_CK = np.hstack([line_CA[:, :-1] > 0, np.diff(nodes_CT, prepend=-1) > 0])

    queries_CT1, keys_C1K = nodes_CT[:, :, None], keys_CK[:, None]
    distances_CTK = tree.depths[queries_CT1] - tree.depths[keys_C1K]
    sees_CTK = is_real_CK[:, None] & (keys_C1K <= queries_CT1) & (queries_CT1 < tree.ends[keys_C1K])
    sees_CTK &= distances_CTK <= reach_N[queries_CT1]
    is_seen_CK = sees_CTK.any(axis=1)
    kept_CK = np.argsort(~is_seen_CK, axis=1, kind="stable")[:, : is_seen_CK.sum(axis=1).max()]
    arrays = (
        np.take_along_axis(keys_CK, kept_CK, 1),
        np.take_along_axis(np.where(sees_CTK, distances_CTK, R), kept_CK[:, None], 2),
    )
    keys, distances = (to_device(array, device) for array in arrays)
    if device.type != "cpu":
        unseen = (0, -keys.shape[1] % MASK_ALIGNMENT)
        keys, distances = F.pad(keys, unseen), F.pad(distances, unseen, value=R)
    return Chunks(keys, distances, R)


def _attend(
    network: "TransformerXL", attention: Any, x_ND: Tensor, distances_RD: Tensor, chunks: Chunks
) -> Tensor:
    (H, E), (C, T, K) = network.u.shape, chunks.distances_CTK.shape
    q_HNE = linear(x_ND, attention.query.weight, network.u.flatten()).view(-1, H, E).transpose(0, 1)
    keys_and_values = linear(x_ND, attention.key_value.weight, None)[chunks.keys_CK]
    k_CHKE, values_CHKE = keys_and_values.view(C, K, 2, H, E).permute(2, 0, 3, 1, 4)
    r_HER = attention.position(distances_RD).view(-1, H, E).permute(1, 2, 0) * E**-0.5
    # (q + v)·r, given q + u
    by_distance_HNR = torch.baddbmm((network.v - network.u)[:, None] @ r_HER, q_HNE, r_HER)
    by_distance_HCTR = F.pad(by_distance_HNR, (0, 1), value=-math.inf).view(H, C, T, -1)
    bias_CHTK = by_distance_HCTR.transpose(0, 1).gather(
        3, chunks.distances_CTK[:, None].expand(C, H, T, K)
    )
    q_CHTE = q_HNE.unflatten(1, (C, T)).transpose(0, 1)
    mixed_CHTE = F.scaled_dot_product_attention(q_CHTE, k_CHKE, values_CHKE, bias_CHTK)
    joined_CTI = attention.join_heads(mixed_CHTE.transpose(1, 2), x_ND.view(C, T, -1))
    return linear(joined_CTI.flatten(0, 1), attention.out.weight, None)


def _feed_forward(block: Any, x_ND: Tensor) -> Tensor:
    inner_NF = linear(x_ND, block.expand.weight, block.expand.bias).relu_()
    inner_NF = inner_NF.square_() if block.squares else inner_NF
    return linear(inner_NF, block.contract.weight, block.contract.bias)
