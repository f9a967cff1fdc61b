"""BERT's baseline: transformers' `BertForMaskedLM`, trained as its documentation shows."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import BertConfig, BertForMaskedLM

from morphlm.settings import TrainSettings
from morphlm.subwords.tokens import PAD
from morphlm.training.objective import Batch
from morphlm.training.precision import autocast

_IGNORED = -100
_CPU_BYTES = 8 << 30
_BYTES_PER_VALUE = 32  # for each logit and feed-forward unit of a token, with room to spare


def padded(batch: Batch) -> tuple[Tensor, Tensor]:
    """The ids and labels of a packed batch's sentences, one to a row, padded to the longest."""
    real = batch.ids != PAD
    starts = (batch.positions[real] == 0).nonzero()[1:, 0]
    ids, targets = (
        pad_sequence(list(x[real].tensor_split(starts)), batch_first=True, padding_value=PAD)
        for x in (batch.ids, batch.targets)
    )
    return ids, targets.masked_fill(targets == PAD, _IGNORED)


class StockBert:
    """It gets what is one argument away: our precision, fused attention and a fused AdamW."""

    def __init__(
        self, config: BertConfig, settings: TrainSettings, dtype: torch.dtype, device: torch.device
    ) -> None:
        self._model: nn.Module = BertForMaskedLM(config)
        self._model.to(device).train()
        self._optimizer = torch.optim.AdamW(self._model.parameters(), 1e-4, fused=True)
        self._scaler = torch.GradScaler(device.type, enabled=dtype == torch.float16)
        self._clip, self._dtype, self._device = settings.clip, dtype, device
        room = torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else _CPU_BYTES
        values = config.vocab_size + config.num_hidden_layers * config.intermediate_size
        self._tokens_at_once = room // (_BYTES_PER_VALUE * values)

    def step(self, ids: Tensor, labels: Tensor) -> None:
        """A batch whose logits would not fit goes through in parts, each padded on its own."""
        rows = max(1, self._tokens_at_once // ids.shape[1])
        for part in zip(ids.split(rows), labels.split(rows), strict=True):
            longest = int((part[0] != PAD).sum(1).max())
            some, theirs = (x[:, :longest].contiguous().to(self._device) for x in part)
            with autocast(self._dtype, self._device):
                loss = self._model(input_ids=some, attention_mask=some != PAD, labels=theirs).loss
            self._scaler.scale(loss * len(some) / len(ids)).backward()
        self._scaler.unscale_(self._optimizer)
        nn.utils.clip_grad_norm_(self._model.parameters(), self._clip)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
