"""Transformer-XL (Dai et al. 2019): segment memory and relative positions.

Shapes: B rows, T tokens of the segment, M states in memory, K = M + T keys, R > K distances,
L layers, D width, H heads, E a head's width, I = H × E.
"""

import math
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from morphlm.models.base import CausalNetwork, State
from morphlm.models.dropout import dropout, effective_rate
from morphlm.models.fusion import ALIGNMENT, align, current, region
from morphlm.models.prefix_tree import PrefixTree
from morphlm.models.transformer_xl import step_reader
from morphlm.models.transformer_xl.spec import (
    OLDER_DEFAULTS,
    SINCE_FORMAT_3,
    SPEC,
    Activation,
    Norm,
)
from morphlm.models.transformer_xl.tree_reader import read_tree
from morphlm.settings import Context

_CPU_VECTOR = 32  # 16-bit numbers in an AVX-512 register and an AMX row: no kernel needs a tail


@dataclass(frozen=True)
class Config:
    """The content of Transformer-XL's `config.json`."""

    vocab_size: int
    layers: int
    width: int
    heads: int
    head_width: int
    feed_forward: int
    segment: int
    memory: int
    context: Context
    norm: Norm
    dropout: float = 0.0
    attention_dropout: float = 0.0
    activation: Activation = "relu"
    attention_gate: bool = False
    last_layer_embedding: bool = False


class Shared(NamedTuple):
    """The attention inputs that are the same for every layer."""

    distances_RD: Tensor
    mask_BTK: Tensor
    """0 or −∞, in the type that attention is computed in."""
    u_HE: Tensor
    v_HE: Tensor


class Attention(nn.Module):
    """Multi-head attention over the memory and the segment, with relative positions."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        inner = config.heads * config.head_width
        self.query = nn.Linear(config.width, inner, bias=False)
        self.key_value = nn.Linear(config.width, 2 * inner, bias=False)
        self.position = nn.Linear(config.width, inner, bias=False)
        self.out = nn.Linear(inner, config.width, bias=False)
        self.gate = (
            nn.Linear(config.width, config.heads, bias=False) if config.attention_gate else None
        )
        self.rate = config.attention_dropout

    def forward(self, x_BTD: Tensor, memory_BMD: Tensor, shared: Shared) -> Tensor:
        (B, T, _), (H, E) = x_BTD.shape, shared.u_HE.shape
        dtype = shared.mask_BTK.dtype
        x_BTD, memory_BMD = x_BTD.to(dtype), memory_BMD.to(dtype)
        # Heads come first, so that one copy of the queries serves both kinds of score.
        q_HBTE = self.query(x_BTD).view(B, T, H, E).permute(2, 0, 1, 3).contiguous()
        q_HBTE = q_HBTE + shared.u_HE.to(dtype)[:, None, None]
        k_HBKE, values_HBKE = (
            torch.cat([self._heads(F.linear(x, weight), H) for x in (memory_BMD, x_BTD)], dim=2)
            for weight in self.key_value.weight.to(dtype).chunk(2)
        )
        r_HER = self.position(shared.distances_RD).view(-1, H, E).permute(1, 2, 0) * E**-0.5
        # (q + v)·r, given q + u
        rest_H1E = (shared.v_HE - shared.u_HE)[:, None]
        if current.mode.aligned:  # a product of one row would miss the tensor cores
            by_distance_HNR = (q_HBTE.flatten(1, 2) + rest_H1E.to(dtype)) @ r_HER
        else:
            by_distance_HNR = (q_HBTE.flatten(1, 2) @ r_HER).add_(rest_H1E @ r_HER)
        by_distance_HBTR = by_distance_HNR.view(H, B, T, -1)
        bias_HBTK = _relative_shift(by_distance_HBTR, k_HBKE.shape[2]) + shared.mask_BTK

        if x_BTD.is_cuda:
            rate = effective_rate(self.rate, self.training)
            mixed_HBTE = F.scaled_dot_product_attention(
                q_HBTE, k_HBKE, values_HBKE, bias_HBTK, rate
            )
        else:  # a CPU's fused kernel has no gradient for a bias, and the fallback is float32
            scores_HBTK = bias_HBTK.add_(q_HBTE @ k_HBKE.mT, alpha=E**-0.5)
            mixed_HBTE = dropout(scores_HBTK.softmax(-1), self.rate, self.training) @ values_HBKE
        result: Tensor = self.out(self.join_heads(mixed_HBTE.permute(1, 2, 0, 3), x_BTD))
        return result

    def join_heads(self, mixed_BTHE: Tensor, x_BTD: Tensor) -> Tensor:
        """Lay the heads' outputs side by side, each scaled by its gate if there are gates.

        A gate (Qiu et al. 2025) lets a token shut a head that has nothing to tell it. It ranges
        from 0 to 2, so that it starts near 1.
        """
        if self.gate is not None:
            logits_BTH = F.linear(x_BTD, align(self.gate.weight, 0))[..., : self.gate.out_features]
            mixed_BTHE = mixed_BTHE * (2 * logits_BTH.sigmoid())[..., None]
        return mixed_BTHE.flatten(2)

    def _heads(self, x_BTI: Tensor, H: int) -> Tensor:
        return torch.unflatten(x_BTI, -1, (H, -1)).permute(2, 0, 1, 3)


def _relative_shift(by_distance_HBTR: Tensor, K: int) -> Tensor:
    """Turn scores for the distances K … 0, and any padding, into scores for the keys 0 … K − 1.

    Row t moves T − t places to the left. What wraps in from the next row lands on future keys, so
    the result is right only under a causal mask.
    """
    T, R = by_distance_HBTR.shape[2:]
    return torch.unflatten(by_distance_HBTR.flatten(2)[..., T:], -1, (T, R - 1))[..., :K]


class Block(nn.Module):
    """One layer. With `norm="post"` it is the original block, whose activation is always ReLU."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.pre_norm, self.rate = config.norm == "pre", config.dropout
        self.squares = self.pre_norm and config.activation == "squared_relu"
        self.attention = Attention(config)
        self.attention_norm = nn.LayerNorm(config.width)
        self.expand = nn.Linear(config.width, config.feed_forward)
        self.contract = nn.Linear(config.feed_forward, config.width)
        self.feed_forward_norm = nn.LayerNorm(config.width)

    @region
    def forward(self, x_BTD: Tensor, memory_BMD: Tensor, shared: Shared) -> Tensor:
        inputs = x_BTD, memory_BMD
        if self.pre_norm:
            inputs = self.attention_norm(x_BTD), self.attention_norm(memory_BMD)
        return self.finish(x_BTD + self._drop(self.attention(*inputs, shared)))

    def finish(self, x_BTD: Tensor) -> Tensor:
        """Do what follows attention, given the sum of its output and the block's input."""
        if self.pre_norm:
            return x_BTD + self._feed_forward(self.feed_forward_norm(x_BTD))
        x_BTD = self.attention_norm(x_BTD)
        result: Tensor = self.feed_forward_norm(x_BTD + self._feed_forward(x_BTD))
        return result

    def _feed_forward(self, x_BTD: Tensor) -> Tensor:
        inner_NF = self.expand(x_BTD.flatten(0, 1))
        inner_NF = inner_NF * F.relu(inner_NF) if self.squares else F.relu(inner_NF, inplace=True)
        return self._drop(self.contract(self._drop(inner_NF))).view(x_BTD.shape)

    def _drop(self, x: Tensor) -> Tensor:
        return dropout(x, self.rate, self.training)


class TransformerXL(CausalNetwork):
    """The Transformer-XL language model, with its output layer tied to the embedding."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(config.vocab_size, config.width)
        self.output_bias = nn.Parameter(torch.empty(config.vocab_size))
        self.u = nn.Parameter(torch.empty(config.heads, config.head_width))
        self.v = nn.Parameter(torch.empty(config.heads, config.head_width))
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.final_norm = nn.LayerNorm(config.width) if config.norm == "pre" else nn.Identity()
        for name, parameter in self.named_parameters():
            if parameter.ndim == 2:
                nn.init.normal_(parameter, std=0.02)
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)
        self.last_layer_embedding = None
        if config.last_layer_embedding:
            V, D = self.embedding.weight.shape
            self.last_layer_embedding = nn.Embedding(V, D, _weight=torch.zeros(V, D))

    @classmethod
    def from_config_json(cls, config: dict[str, Any]) -> Self:
        config = OLDER_DEFAULTS | config
        return cls(Config(**{field.name: config[field.name] for field in fields(Config)}))

    def config_json(self) -> dict[str, Any]:
        config = {"model_type": SPEC.model_type, **asdict(self.config)}
        # Without those that are off, the file is that of format 2, to the byte.
        return {key: value for key, value in config.items() if value or key not in SINCE_FORMAT_3}

    @property
    def token_embedding(self) -> Tensor:
        return self.embedding.weight

    @property
    def token_tables(self) -> list[Tensor]:
        return [x.weight for x in (self.embedding, self.last_layer_embedding) if x is not None]

    @torch.no_grad()
    def init_from_unigram(self, unigram_logits_V: Tensor) -> None:
        self.output_bias.copy_(unigram_logits_V)
        if self.config.norm == "pre":  # each block begins as the identity, not as noise to unlearn
            for name, parameter in self.blocks.named_parameters():
                if name.endswith(("out.weight", "contract.weight")):
                    parameter.zero_()
            # A token's embedding then meets itself in the output layer, with a logit that grows
            # with the width. Beyond this width that would drown the unigram model.
            nn.init.constant_(
                self.final_norm.get_parameter("weight"), min(1, 256 / self.config.width)
            )

    @property
    def context(self) -> Context:
        return self.config.context

    @property
    def segment(self) -> int:
        return self.config.segment

    def memory_shape(self, tokens: int) -> tuple[int, int, int]:
        return self.config.layers, min(tokens, self.config.memory), self.config.width

    def hidden(
        self,
        ids_BT: Tensor,
        positions_BT: Tensor,
        memory: Tensor | None,
        filled: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """`memory` is [B, L, M, D]: each layer's inputs at the last M tokens."""
        x_BTD = self.embedding(ids_BT)
        B, T, D = x_BTD.shape
        memory_BLMD = x_BTD.new_empty(B, *self.memory_shape(0)) if memory is None else memory
        K = memory_BLMD.shape[2] + T
        x_BTD, distances_RD, mask_BTK = self._inputs(x_BTD, positions_BT, K, filled)
        shared = Shared(distances_RD, mask_BTK, self.u, self.v)

        kept = min(K, self.config.memory)
        new, old = min(T, kept), max(0, kept - T)
        next_BLMD = x_BTD.new_empty(B, len(self.blocks), kept, D)
        next_BLMD[:, :, :old] = memory_BLMD[:, :, K - T - old :]
        for layer, block in enumerate(self.blocks):
            x_BTD = self.layer_input(layer, x_BTD, ids_BT)
            next_BLMD[:, layer, old:] = x_BTD.detach()[:, T - new :]
            inputs = x_BTD, memory_BLMD[:, layer], shared
            if self.gradient_checkpointing and self.training:
                x_BTD = checkpoint(block, *inputs, use_reentrant=False)
            else:
                x_BTD = block(*inputs)
        return self._output(x_BTD), next_BLMD

    def layer_input(self, layer: int, states: Tensor, ids: Tensor) -> Tensor:
        """Add the tokens' own vectors for a layer, if it has any, to the states that reach it.

        This per-layer embedding tells what tends to follow a token. The first embedding has less
        room for that, since it is also the output layer.
        """
        if self.last_layer_embedding is None or layer < self.config.layers - 1:
            return states
        return states.add(self.last_layer_embedding(ids), alpha=math.sqrt(self.config.width))

    def initial_state(self, rows: int) -> State:
        return step_reader.initial_state(self, rows)

    def advance(
        self, ids_BT: Tensor, positions_BT: Tensor, counts_B: Tensor | None, state: State
    ) -> tuple[Tensor, Tensor]:
        return step_reader.advance(self, ids_BT, positions_BT, counts_B, state)

    def read_tree(self, tree: PrefixTree) -> Tensor:
        return read_tree(self, tree)

    @region
    def _inputs(
        self, embedded_BTD: Tensor, positions_BT: Tensor, K: int, filled: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Compute the first layer's input, the distances' sinusoids and the attention mask."""
        x_BTD = self._drop(embedded_BTD * math.sqrt(self.config.width))
        device = x_BTD.device.type
        dtype = (
            torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x_BTD.dtype
        )
        mask_BTK = torch.where(self._blocked(positions_BT, K, filled), -math.inf, 0).to(dtype)
        multiple = _CPU_VECTOR if device == "cpu" and dtype != torch.float32 else ALIGNMENT
        return x_BTD, align(self._drop(self.encode_distances(K)), 0, multiple), mask_BTK

    @region
    def _output(self, x_BTD: Tensor) -> Tensor:
        return self._drop(self.final_norm(x_BTD))

    def _drop(self, x: Tensor) -> Tensor:
        return dropout(x, self.config.dropout, self.training)

    def encode_distances(self, K: int) -> Tensor:
        """Make the sinusoids of the distances K … 0, in float32: bfloat16 merges neighbours."""
        D, device = self.config.width, self.u.device
        frequencies = 10000 ** -(torch.arange(0, D, 2, device=device, dtype=torch.float32) / D)
        angles = torch.arange(K, -1, -1, device=device)[:, None] * frequencies
        return torch.cat([angles.sin(), angles.cos()], dim=-1)

    def _blocked(self, positions_BT: Tensor, K: int, filled: Tensor | None) -> Tensor:
        keys, M = torch.arange(K, device=positions_BT.device), K - positions_BT.shape[1]
        distance_TK = keys[M:, None] - keys
        absent_1TK = (distance_TK < 0)[None]
        if filled is not None:
            absent_1TK = absent_1TK | (keys < M - filled)
        if self.config.context == "stream":
            return absent_1TK
        # A reach that does not depend on the place in the segment makes segments invisible.
        reach_BT1 = positions_BT.clamp(max=self.config.memory)[:, :, None]
        return absent_1TK | (distance_TK > reach_BT1)
