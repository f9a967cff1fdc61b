"""Transformer-XL a few tokens at a time, for generating and decoding.

A state's memory is [B, L, M, 2 × I]: each layer's keys and values at each row's last M tokens, so
a token goes through each layer once. A token's position says how many of them it may see.

Shapes: B rows, T new tokens, M remembered ones, K = M + T keys, R distances, L layers, D width,
H heads, E a head's width, I = H × E.
"""

import math
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional as F

from morphlm.models.base import State
from morphlm.models.transformer_xl.tree_reader import reach_at

if TYPE_CHECKING:
    from morphlm.models.transformer_xl.network import TransformerXL


def initial_state(network: "TransformerXL", rows: int) -> State:
    """Make an empty state, whose constants are each layer's scaled keys for the distances."""
    config, (H, E) = network.config, network.u.shape
    longest_reach = config.memory + (config.segment - 1) * (config.context == "stream")
    distances_RD = network.encode_distances(longest_reach).flip(0)
    blocks: Any = network.blocks
    r_LRI = torch.stack([block.attention.position(distances_RD) for block in blocks]) * E**-0.5
    r_LHER = r_LRI.unflatten(2, (H, E)).permute(0, 2, 3, 1).contiguous()
    memory = r_LHER.new_zeros(rows, len(blocks), 0, 2 * H * E)
    return State(memory, memory.new_zeros(rows, dtype=torch.long), r_LHER)


def advance(
    network: "TransformerXL",
    ids_BT: Tensor,
    positions_BT: Tensor,
    counts_B: Tensor | None,
    state: State,
) -> tuple[Tensor, Tensor]:
    """Return the new tokens' final states [B, T, D], and the memory after each row's count."""
    assert state.constants is not None
    (B, T), M, R = ids_BT.shape, state.memory.shape[2], state.constants.shape[3]
    keys_K = torch.arange(M + T, device=ids_BT.device)
    distances_TK = keys_K[M:, None] - keys_K
    sees_BTK = (distances_TK >= 0) & (
        distances_TK <= reach_at(network.config, positions_BT)[..., None]
    )
    distances_BHTK = distances_TK.clamp(0, R - 1).expand(B, len(network.u), T, M + T)
    mask_B1TK = torch.where(sees_BTK[:, None], 0, -math.inf)

    x_BTD, layers = network.embedding(ids_BT) * math.sqrt(network.config.width), []
    block: Any
    for layer, block in enumerate(network.blocks):
        attention, memory, r_HER = block.attention, state.memory[:, layer], state.constants[layer]
        x_BTD = network.layer_input(layer, x_BTD, ids_BT)
        input_BTD = block.attention_norm(x_BTD) if block.pre_norm else x_BTD
        layers.append(torch.cat([memory, attention.key_value(input_BTD)], dim=1))
        k_BHKE, values_BHKE = layers[-1].view(B, M + T, 2, *network.u.shape).permute(2, 0, 3, 1, 4)
        q_BTHE = attention.query(input_BTD).view(B, T, *network.u.shape)
        by_distance_BHTR = (q_BTHE + network.v).transpose(1, 2) @ r_HER
        bias_BHTK = by_distance_BHTR.gather(3, distances_BHTK) + mask_B1TK
        mixed_BHTE = F.scaled_dot_product_attention(
            (q_BTHE + network.u).transpose(1, 2), k_BHKE, values_BHKE, bias_BHTK
        )
        joined_BTI = attention.join_heads(mixed_BHTE.transpose(1, 2), input_BTD)
        x_BTD = block.finish(x_BTD + attention.out(joined_BTI))
    return network.final_norm(x_BTD), _newest(torch.stack(layers, dim=1), T, counts_B, R - 1)


def _newest(memory: Tensor, T: int, counts_B: Tensor | None, most: int) -> Tensor:
    """Keep the last tokens that each row has read, given T new ones of which it counts some."""
    K = memory.shape[2]
    first = max(0, K - most)
    if counts_B is None:
        return memory[:, :, first:]
    kept_BM = torch.arange(first, K, device=memory.device) - (T - counts_B[:, None])
    return memory.take_along_dim(kept_BM.clamp(min=0)[:, None, :, None], dim=2)
