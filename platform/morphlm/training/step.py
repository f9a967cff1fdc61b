"""The work on the device: one optimiser step, or one validation. A step never waits for a GPU."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from morphlm.settings import TrainSettings
from morphlm.training import cross_entropy
from morphlm.training.candidates import Candidates
from morphlm.training.feed import Portion, on_device
from morphlm.training.objective import Objective, Part
from morphlm.training.optimizer import Optimizer
from morphlm.training.precision import autocast, choose_dtype
from morphlm.training.ranks import Ranks


class _Loss(nn.Module):
    """All of the forward pass in one module, which is what DDP wraps."""

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.network, self._states = objective.network, objective.states

    def forward(
        self, part: Part, memory: Tensor | None, factor: Tensor, candidates: Candidates | None
    ) -> tuple[Tensor, Tensor | None]:
        hidden_ND, memory = self._states(part, memory)
        loss = cross_entropy.training_loss(
            self.network, hidden_ND, part.targets_N, factor, candidates
        )
        return loss, memory


class Stepper:
    """The network must already be on the rank's device. Every rank must make the same calls."""

    def __init__(
        self, objective: Objective, settings: TrainSettings, seed: int, ranks: Ranks
    ) -> None:
        self._objective, self._seed, self._ranks = objective, seed, ranks
        self.network = objective.network
        self.network.recompute = settings.recompute
        if settings.compile:
            self.network.compile()
        self.dtype = choose_dtype(settings.precision, ranks.device)
        backends: Any = torch.backends
        backends.cudnn.rnn.fp32_precision = "ieee"  # or float32 would mean TF32 in an LSTM
        self.optimizer = Optimizer(self.network, settings, self.dtype)
        self.loss: nn.Module = _Loss(objective).train()
        if ranks.size > 1:
            self.loss = DistributedDataParallel(self.loss, gradient_as_bucket_view=True)

    def step(
        self,
        number: int,
        portion: Portion,
        memory: Tensor | None,
        rate: float,
        candidates: Candidates | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """Returns this rank's loss sum, and its next memory."""
        ranks = self._ranks
        seed = np.random.SeedSequence([self._seed, number, ranks.rank]).generate_state(1)[0]
        torch.default_generator.manual_seed(int(seed))
        if ranks.device.type == "cuda":
            torch.cuda.manual_seed(int(seed))
        result = self.backpropagate(portion, memory, candidates)
        self.optimizer.step(rate)
        return result

    def backpropagate(
        self, portion: Portion, memory: Tensor | None, candidates: Candidates | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Leave the gradient of the mean loss over all ranks' targets, however they are shared."""
        ranks = self._ranks
        targets = ranks.sum(torch.full((), portion.targets, device=ranks.device))
        factor = self.optimizer.loss_scale * ranks.size / targets  # DDP takes the mean over ranks
        candidates = candidates and on_device(candidates, ranks.device)
        total, memories = factor.new_zeros(()), []
        for number, (part, own) in enumerate(self._with_memory(portion, memory), 1):
            ddp = self.loss if isinstance(self.loss, DistributedDataParallel) else None
            with ddp.no_sync() if ddp and number < len(portion.parts) else nullcontext():
                with autocast(self.dtype, ranks.device):
                    loss, own = self.loss(part, own, factor, candidates)
                loss.backward()
            total += loss.detach()
            memories.append(own)
        return total, _joined(memories)

    @torch.no_grad()
    def mean_loss(self, portions: Iterable[Portion]) -> float:
        """Over all ranks' targets, without dropout and over the whole vocabulary."""
        ranks, memory = self._ranks, None
        sums = torch.zeros(2, dtype=torch.float64, device=ranks.device)
        self.network.eval()
        # Compiling the network a second time would cost more than it saves here.
        with autocast(self.dtype, ranks.device), torch.compiler.set_stance("force_eager"):
            for portion in portions:
                memories = []
                for part, own in self._with_memory(portion, memory):
                    hidden_ND, own = self._objective.states(part, own)
                    sums[0] += cross_entropy.loss_sum(self.network, hidden_ND, part.targets_N)
                    memories.append(own)
                sums[1] += portion.targets
                memory = _joined(memories)
        self.network.train()
        total, targets = ranks.sum(sums).tolist()
        return float(total / targets)

    def _with_memory(
        self, portion: Portion, memory: Tensor | None
    ) -> Iterator[tuple[Part, Tensor | None]]:
        start = 0
        for part in portion.parts:
            rows = slice(start, start := start + len(part.ids_BT))
            yield on_device(part, self._ranks.device), None if memory is None else memory[rows]


def _joined(memories: list[Tensor | None]) -> Tensor | None:
    present = [memory for memory in memories if memory is not None]
    return torch.cat(present) if len(present) > 1 else memories[0]
