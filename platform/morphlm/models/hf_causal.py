"""Our causal networks behind transformers' Auto classes. Importing this registers them."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    GenerationMixin,
    PreTrainedConfig,
    PreTrainedModel,
)
from transformers.modeling_outputs import CausalLMOutput

from morphlm.models import lstm, transformer_xl
from morphlm.models.network import CausalNetwork
from morphlm.subwords.tokens import END, PAD

_IGNORED = -100


class _Config(PreTrainedConfig):
    attribute_map: ClassVar = {"num_hidden_layers": "layers", "hidden_size": "width"}

    def __init__(self, **values: Any) -> None:
        ours = {"bos_token_id": END, "eos_token_id": END, "pad_token_id": PAD, "use_cache": False}
        values = ours | values
        super().__init__(**values)


class TransformerXLConfig(_Config):
    model_type = transformer_xl.MODEL_TYPE


class LstmConfig(_Config):
    model_type = lstm.MODEL_TYPE


class _ForCausalLM(PreTrainedModel, GenerationMixin):
    base_model_prefix = "network"  # which transformers puts before the names in our weights' file
    network_class: ClassVar[type[CausalNetwork]]

    def __init__(self, config: PreTrainedConfig) -> None:
        super().__init__(config)
        self.network = self.network_class.from_config_json(config.to_dict())
        self.post_init()

    def _init_weights(self, module: torch.nn.Module) -> None:
        """A network sets its own."""

    def get_input_embeddings(self) -> torch.nn.Module:
        return self.network.get_submodule("embedding")

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        **unused: Any,
    ) -> CausalLMOutput:
        """Each row is one sentence, and may be padded on either side."""
        is_real_BT = torch.ones_like(input_ids) if attention_mask is None else attention_mask.long()
        order_BT = is_real_BT.argsort(dim=1, descending=True, stable=True)
        ids_BT = input_ids.gather(1, order_BT)
        positions_BT = torch.arange(ids_BT.shape[1], device=ids_BT.device).expand_as(ids_BT)
        memory, parts = None, []
        for start in range(0, ids_BT.shape[1], self.network.segment):
            cut = slice(start, start + self.network.segment)
            hidden_BTD, memory = self.network.hidden(ids_BT[:, cut], positions_BT[:, cut], memory)
            parts.append(hidden_BTD)
        hidden_BTD = torch.cat(parts, 1).take_along_dim(order_BT.argsort(dim=1)[..., None], 1)
        logits_BTV, loss = self.network.logits(hidden_BTD), None
        if labels is not None:
            counts_BT = (is_real_BT[:, 1:] * is_real_BT[:, :-1]).bool()
            targets_BT = labels[:, 1:].where(counts_BT, _IGNORED)
            loss = F.cross_entropy(logits_BTV[:, :-1].flatten(0, 1), targets_BT.flatten())
        return CausalLMOutput(loss=loss, logits=logits_BTV)


class TransformerXLForCausalLM(_ForCausalLM):
    config_class = TransformerXLConfig
    network_class = transformer_xl.TransformerXL


class LstmForCausalLM(_ForCausalLM):
    config_class = LstmConfig
    network_class = lstm.Lstm


for _model in (TransformerXLForCausalLM, LstmForCausalLM):
    AutoConfig.register(_model.config_class.model_type, _model.config_class, exist_ok=True)
    AutoModelForCausalLM.register(_model.config_class, _model, exist_ok=True)
