"""transformers' BERT, reading packed rows, with its head applied only where it is asked for."""

from typing import Any, Self

import torch
from torch import Tensor
from transformers import BertConfig, BertForMaskedLM

from morphlm.models.bert_start import point_heads_at_neighbours
from morphlm.models.network import MaskedNetwork
from morphlm.settings import BertSettings, Context
from morphlm.subwords.tokens import PAD


class Bert(MaskedNetwork):
    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.config = config
        stock = BertForMaskedLM(config)
        # Under these two names, the saved weights load straight into `BertForMaskedLM`.
        self.bert, self.cls = stock.bert, stock.cls

    @classmethod
    def create(cls, settings: BertSettings, vocabulary_size: int, context: Context) -> Self:
        return cls.from_config_json(
            {
                "architectures": ["BertForMaskedLM"],
                "vocab_size": vocabulary_size,
                "num_hidden_layers": settings.layers,
                "hidden_size": settings.width,
                "num_attention_heads": settings.heads,
                "intermediate_size": settings.feed_forward,
                "hidden_dropout_prob": settings.dropout,
                "attention_probs_dropout_prob": settings.attention_dropout,
                "max_position_embeddings": settings.window,
                "pad_token_id": PAD,
            }
        )

    @classmethod
    def from_config_json(cls, config: dict[str, Any]) -> Self:
        return cls(BertConfig.from_dict(config, attn_implementation="sdpa"))

    def config_json(self) -> dict[str, Any]:
        return self.config.to_diff_dict()

    @property
    def token_embedding(self) -> Tensor:
        return self.bert.embeddings.word_embeddings.weight

    @torch.no_grad()
    def inform(self, unigram_logits_V: Tensor) -> None:
        self.cls.predictions.bias.copy_(unigram_logits_V)
        point_heads_at_neighbours(self.bert)

    @property
    def window(self) -> int:
        return self.config.max_position_embeddings

    def hidden(self, ids_BT: Tensor, positions_BT: Tensor) -> Tensor:
        sequence_BT = (positions_BT == 0).cumsum(dim=1)
        visible_B1TT = sequence_BT[:, None, :, None] == sequence_BT[:, None, None, :]
        states: Tensor = self.bert(
            input_ids=ids_BT, position_ids=positions_BT, attention_mask=visible_B1TT
        ).last_hidden_state
        return states

    def logits(self, hidden_ND: Tensor) -> Tensor:
        scores: Tensor = self.cls(hidden_ND)
        return scores
