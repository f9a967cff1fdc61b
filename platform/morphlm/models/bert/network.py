"""BERT: transformers' parameters, with a forward pass that reads packed rows.

Shapes: B rows, T tokens, N chosen positions, D width, H heads, E a head's width.
"""

import math
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from transformers import BertConfig, BertForMaskedLM

from morphlm.models.base import MaskedNetwork, Reader
from morphlm.models.bert.initialization import point_heads_at_neighbours
from morphlm.models.bert.scoring import BertReader
from morphlm.models.dropout import dropout, effective_rate
from morphlm.models.fusion import region


class Bert(MaskedNetwork):
    """BERT with the parameters of `BertForMaskedLM`, and a block mask between packed sequences."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.config = config
        stock = BertForMaskedLM(config)
        # Under these two names, the saved weights load straight into `BertForMaskedLM`.
        self.bert, self.cls = stock.bert, stock.cls

    @classmethod
    def from_config_json(cls, config: dict[str, Any]) -> Self:
        return cls(BertConfig.from_dict(config, attn_implementation="sdpa"))

    def config_json(self) -> dict[str, Any]:
        return self.config.to_diff_dict()

    @property
    def token_embedding(self) -> Tensor:
        return self.bert.embeddings.word_embeddings.weight

    @property
    def output_bias(self) -> Tensor:  # type: ignore[override]
        return self.cls.predictions.bias

    @torch.no_grad()
    def init_from_unigram(self, unigram_logits_V: Tensor) -> None:
        self.output_bias.copy_(unigram_logits_V)
        point_heads_at_neighbours(self.bert)

    @property
    def window(self) -> int:
        return self.config.max_position_embeddings

    def hidden(self, ids_BT: Tensor, positions_BT: Tensor, chosen_N: Tensor) -> Tensor:
        x, mask_B1TT = self._inputs(self._embed(ids_BT, positions_BT), positions_BT)
        layers = self.bert.encoder.layer
        for number, layer in enumerate(layers, 1):
            arguments = (layer, x, mask_B1TT, chosen_N if number == len(layers) else None)
            if self.gradient_checkpointing and self.training:
                x = checkpoint(self._layer, *arguments, use_reentrant=False)
            else:
                x = self._layer(*arguments)
        hidden_ND: Tensor = x
        return hidden_ND

    def reader(self) -> Reader:
        return BertReader(self.bert, self.cls.predictions.transform)

    def _embed(self, ids: Tensor, positions: Tensor) -> Tensor:
        tables = self.bert.embeddings
        places_PD = tables.position_embeddings.weight + tables.token_type_embeddings.weight[0]
        summed: Tensor = tables.word_embeddings(ids) + F.embedding(positions, places_PD)
        return summed

    @region
    def _inputs(self, embedded_BTD: Tensor, positions_BT: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the first layer's input and the attention mask."""
        x_BTD = self._dropout(self.bert.embeddings.LayerNorm(embedded_BTD))
        return x_BTD, _block_mask(positions_BT, x_BTD.dtype)

    @region
    def _layer(
        self, layer: Any, x_BTD: Tensor, mask_B1TT: Tensor, chosen_N: Tensor | None
    ) -> Tensor:
        """Run one layer to [B, T, D]. The last also runs the prediction head, and gives [N, D].

        After attention positions do not mix, so the last layer drops the others there.
        """
        x, mixed = x_BTD, self._attend(layer.attention.self, x_BTD, mask_B1TT)
        if chosen_N is not None:
            x, mixed = (states.flatten(0, 1).index_select(0, chosen_N) for states in (x, mixed))
        x = self._add(layer.attention.output, mixed, x)
        x = self._add(layer.output, layer.intermediate(x), x)
        return x if chosen_N is None else self.cls.predictions.transform(x)

    def _attend(self, attention: Any, x_BTD: Tensor, mask_B1TT: Tensor) -> Tensor:
        parts = (attention.query, attention.key, attention.value)
        weight, bias = torch.cat([p.weight for p in parts]), torch.cat([p.bias for p in parts])
        H = self.config.num_attention_heads
        qkv_BT3HE = torch.unflatten(F.linear(x_BTD, weight, bias), -1, (3, H, -1))
        q_BHTE, k_BHTE, v_BHTE = (part.transpose(1, 2) for part in qkv_BT3HE.unbind(2))
        rate = effective_rate(self.config.attention_probs_dropout_prob, self.training)
        if x_BTD.device.type == "cpu" and (rate or q_BHTE.dtype == torch.bfloat16):
            # A CPU's fused kernel has no dropout, and its backward pass is slow in bfloat16.
            scores_BHTT = ((q_BHTE * q_BHTE.shape[-1] ** -0.5) @ k_BHTE.mT).add_(mask_B1TT)
            mixed_BHTE = dropout(scores_BHTT.softmax(-1), rate, True) @ v_BHTE
        else:
            mixed_BHTE = F.scaled_dot_product_attention(q_BHTE, k_BHTE, v_BHTE, mask_B1TT, rate)
        return mixed_BHTE.transpose(1, 2).flatten(2)

    def _add(self, output: Any, inner: Tensor, residual: Tensor) -> Tensor:
        """Project, drop out, add the residual and normalise, as both halves of a layer do."""
        x: Tensor = output.LayerNorm(residual + self._dropout(output.dense(inner)))
        return x

    def _dropout(self, x: Tensor) -> Tensor:
        return dropout(x, self.config.hidden_dropout_prob, self.training)


def _block_mask(positions_BT: Tensor, dtype: torch.dtype) -> Tensor:
    """Make a mask of 0 within a sequence and −∞ across, in the type that attention uses."""
    device = positions_BT.device
    if torch.is_autocast_enabled(device.type):
        dtype = torch.get_autocast_dtype(device.type)
    sequence_BT = (positions_BT == 0).cumsum(dim=1)
    apart_B1TT = sequence_BT[:, None, :, None] != sequence_BT[:, None, None, :]
    return torch.zeros_like(apart_B1TT, dtype=dtype).masked_fill_(apart_B1TT, -math.inf)
