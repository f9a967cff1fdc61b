"""Transformer-XL (Dai et al. 2019): segment memory and relative positions.

Shapes: B rows, T tokens of the segment, M states in memory, K = M + T keys, L layers, D width,
H heads, E a head's width.
"""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from morphlm.models.network import CausalNetwork
from morphlm.settings import Context, Norm, TransformerXLSettings

MODEL_TYPE = "morphlm_transformer_xl"


@dataclass(frozen=True)
class Config:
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


class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        inner = config.heads * config.head_width
        self.query = nn.Linear(config.width, inner, bias=False)
        self.key_value = nn.Linear(config.width, 2 * inner, bias=False)
        self.position = nn.Linear(config.width, inner, bias=False)
        self.out = nn.Linear(inner, config.width, bias=False)
        self.dropout = nn.Dropout(config.attention_dropout)

    def forward(
        self, x_BKD: Tensor, distances_KD: Tensor, blocked_B1TK: Tensor, u_HE: Tensor, v_HE: Tensor
    ) -> Tensor:
        T, (H, E) = blocked_B1TK.shape[2], u_HE.shape
        q_BTHE = self.query(x_BKD[:, -T:]).unflatten(-1, (H, E))
        k_BKHE, values_BKHE = self.key_value(x_BKD).unflatten(-1, (2, H, E)).unbind(2)
        r_KHE = self.position(distances_KD).unflatten(-1, (H, E))

        scale = 1 / math.sqrt(E)
        content_BHTK = torch.einsum("bthe,bkhe->bhtk", (q_BTHE + u_HE) * scale, k_BKHE)
        position_BHTK = torch.einsum("bthe,khe->bhtk", (q_BTHE + v_HE) * scale, r_KHE)
        scores_BHTK = content_BHTK + _relative_shift(position_BHTK)
        weights_BHTK = self.dropout(scores_BHTK.masked_fill(blocked_B1TK, -math.inf).softmax(-1))
        mixed_BTHE = torch.einsum("bhtk,bkhe->bthe", weights_BHTK, values_BKHE)
        result: Tensor = self.out(mixed_BTHE.flatten(2))
        return result


def _relative_shift(by_distance_BHTK: Tensor) -> Tensor:
    """Turn scores for the distances K − 1 … 0 into scores for the keys 0 … K − 1.

    Row t moves T − 1 − t places to the left. What wraps in from the next row lands on future
    keys, so the result is right only under a causal mask.
    """
    T, K = by_distance_BHTK.shape[2:]
    return torch.unflatten(F.pad(by_distance_BHTK, (1, 0)).flatten(2)[..., T:], -1, (T, K))


class Block(nn.Module):
    """With `norm="post"`, the original block."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.pre_norm = config.norm == "pre"
        self.attention = Attention(config)
        self.attention_norm = nn.LayerNorm(config.width)
        self.expand = nn.Linear(config.width, config.feed_forward)
        self.contract = nn.Linear(config.feed_forward, config.width)
        self.feed_forward_norm = nn.LayerNorm(config.width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, x_BKD: Tensor, distances_KD: Tensor, blocked_B1TK: Tensor, u_HE: Tensor, v_HE: Tensor
    ) -> Tensor:
        def attend(x: Tensor) -> Any:
            return self.attention(x, distances_KD, blocked_B1TK, u_HE, v_HE)

        def feed_forward(x: Tensor) -> Any:
            return self.contract(self.dropout(F.relu(self.expand(x))))

        x_BTD = self._add(attend, self.attention_norm, x_BKD)
        return self._add(feed_forward, self.feed_forward_norm, x_BTD)

    def _add(self, sublayer: Callable[[Tensor], Tensor], norm: nn.Module, x_BKD: Tensor) -> Tensor:
        """The residual connection, for those last positions that the sublayer answers for."""
        change_BTD = self.dropout(sublayer(norm(x_BKD) if self.pre_norm else x_BKD))
        x_BTD = x_BKD[:, -change_BTD.shape[1] :] + change_BTD
        result: Tensor = x_BTD if self.pre_norm else norm(x_BTD)
        return result


class TransformerXL(CausalNetwork):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(config.vocab_size, config.width)
        self.output_bias = nn.Parameter(torch.empty(config.vocab_size))
        self.u = nn.Parameter(torch.empty(config.heads, config.head_width))
        self.v = nn.Parameter(torch.empty(config.heads, config.head_width))
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.final_norm = nn.LayerNorm(config.width) if config.norm == "pre" else nn.Identity()
        self.dropout = nn.Dropout(config.dropout)
        for name, parameter in self.named_parameters():
            if parameter.ndim == 2:
                nn.init.normal_(parameter, std=0.02)
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)

    @classmethod
    def create(
        cls, settings: TransformerXLSettings, vocabulary_size: int, context: Context
    ) -> Self:
        shape = settings.model_dump(include={field.name for field in fields(Config)})
        shape["head_width"] = settings.head_width or settings.width // settings.heads
        return cls(Config(vocab_size=vocabulary_size, context=context, **shape))

    @classmethod
    def from_config_json(cls, config: dict[str, Any]) -> Self:
        return cls(Config(**{field.name: config[field.name] for field in fields(Config)}))

    def config_json(self) -> dict[str, Any]:
        return {"model_type": MODEL_TYPE, **asdict(self.config)}

    @property
    def token_embedding(self) -> Tensor:
        return self.embedding.weight

    @torch.no_grad()
    def inform(self, unigram_logits_V: Tensor) -> None:
        self.output_bias.copy_(unigram_logits_V)

    @property
    def segment(self) -> int:
        return self.config.segment

    def hidden(
        self, ids_BT: Tensor, positions_BT: Tensor, memory: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """`memory` is [B, L, M, D]: each layer's inputs at the last M tokens."""
        x_BTD = self.dropout(self.embedding(ids_BT) * math.sqrt(self.config.width))
        B, T, D = x_BTD.shape
        memory_BLMD = x_BTD.new_empty(B, len(self.blocks), 0, D) if memory is None else memory
        K = memory_BLMD.shape[2] + T
        distances_KD = self.dropout(self._encode_distances(K))
        blocked_B1TK = self._blocked(positions_BT, K)

        kept = []
        for layer, block in enumerate(self.blocks):
            x_BKD = torch.cat([memory_BLMD[:, layer], x_BTD], dim=1)
            kept.append(x_BKD[:, max(0, K - self.config.memory) :].detach())
            x_BTD = block(x_BKD, distances_KD, blocked_B1TK, self.u, self.v)
        return self.dropout(self.final_norm(x_BTD)), torch.stack(kept, dim=1)

    def logits(self, hidden_ND: Tensor) -> Tensor:
        return F.linear(hidden_ND, self.embedding.weight, self.output_bias)

    def _encode_distances(self, K: int) -> Tensor:
        """Sinusoids for the distances K − 1 … 0, in float32: bfloat16 merges neighbours."""
        D, device = self.config.width, self.u.device
        frequencies = 10000 ** -(torch.arange(0, D, 2, device=device, dtype=torch.float32) / D)
        angles = torch.arange(K - 1, -1, -1, device=device)[:, None] * frequencies
        return torch.cat([angles.sin(), angles.cos()], dim=-1)

    def _blocked(self, positions_BT: Tensor, K: int) -> Tensor:
        keys = torch.arange(K, device=positions_BT.device)
        distance_TK = keys[K - positions_BT.shape[1] :, None] - keys
        future_11TK = (distance_TK < 0)[None, None]
        if self.config.context == "stream":
            return future_11TK
        # A reach that does not depend on the place in the segment makes segments invisible.
        reach_B1T1 = positions_BT.clamp(max=self.config.memory)[:, None, :, None]
        return future_11TK | (distance_TK > reach_B1T1)
