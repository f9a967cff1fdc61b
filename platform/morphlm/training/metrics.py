"""The metrics that training reports: loss, throughput and the machine's load."""

import time
from contextlib import suppress

import psutil
import torch
from torch import Tensor

from morphlm.models.base import Network
from morphlm.training.curve import Metrics
from morphlm.training.data_loader import LocalBatch
from morphlm.training.ranks import Ranks


class StepMetrics:
    """Accumulates the loss, the tokens and the FLOP of the steps since the last report."""

    def __init__(self, network: Network, ranks: Ranks) -> None:
        self._ranks = ranks
        self._vocabulary_size, self._width = network.output_weight.shape
        parameters = sum(parameter.numel() for parameter in network.parameters())
        self._in_layers = parameters - sum(table.numel() for table in network.token_tables)
        self.reset()

    def reset(self) -> None:
        """Start a new interval."""
        self._loss = torch.zeros((), dtype=torch.float64, device=self._ranks.device)
        self._targets = self.tokens = self.flop = 0
        self._since = time.monotonic()

    def add(self, loss_sum: Tensor, batch: LocalBatch, candidates: int | None) -> None:
        """Count one step, without waiting for the device."""
        self._loss += loss_sum
        self._targets += batch.targets
        self.tokens += batch.tokens
        # 6 × parameters × tokens, except that the output layer counts only where it is applied.
        in_output = self._width * (candidates or self._vocabulary_size)
        self.flop += 6 * (self._in_layers * batch.tokens + in_output * batch.targets)

    def read(self) -> Metrics:
        """Return the mean loss and the throughput over all ranks. Every rank must call this."""
        counts = self._loss.new_tensor([self._targets, self.tokens, self.flop])
        loss, targets, tokens, flop = self._ranks.sum(
            torch.cat([self._loss[None], counts])
        ).tolist()
        seconds = time.monotonic() - self._since
        return {
            "train_loss": loss / targets,
            "tokens_per_second": tokens / seconds,
            "flop_per_second": flop / seconds,
        }


class SystemMetrics:
    """Measures the load on this rank's machine."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._process = device, psutil.Process()
        psutil.cpu_percent()  # each reading is the mean since the one before

    def read(self) -> Metrics:
        """Return CPU, memory and GPU use, under the names of MLflow's system metrics."""
        values = {
            "cpu_utilization_percentage": psutil.cpu_percent(),
            "system_memory_usage_percentage": psutil.virtual_memory().percent,
            "process_memory_usage_megabytes": self._process.memory_info().rss / 1e6,
        }
        if self._device.type == "cuda":
            values["gpu_0_memory_usage_megabytes"] = torch.cuda.memory_reserved(self._device) / 1e6
            with suppress(Exception):  # it needs nvidia-ml-py, which has errors of its own
                values["gpu_0_utilization_percentage"] = torch.cuda.utilization(self._device)
        return {f"system/{name}": round(value, 1) for name, value in values.items()}
