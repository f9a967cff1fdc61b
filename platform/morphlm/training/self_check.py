"""The fast path's self-check: it must compute what the plain path does, here and on this data.

Rounding differs between the two, by an amount that depends on the network and the hardware. It is
measured on the spot, by running the reference again on inputs that are off by one rounding.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import torch
from torch import Tensor

from morphlm.models.fusion import Mode, use_mode
from morphlm.training.candidates import Candidates, Sampler
from morphlm.training.comparison import StepResult, Tolerance
from morphlm.training.cuda_graph import CALLS_BEFORE_CAPTURE
from morphlm.training.data_loader import DataLoader, LocalBatch
from morphlm.training.engine import Engine
from morphlm.training.fast_engine import FastEngine
from morphlm.training.objective import Epoch

_LARGEST_LOSS_SCALE = 4096


class NotRestored(Exception):
    """The self-check could not restore the weights, so neither path may train on them."""


@dataclass(frozen=True)
class SampleSteps:
    """The data of a few consecutive steps. Only the first starts with no memory."""

    batches: Sequence[LocalBatch]
    candidates: Sequence[Candidates | None]

    @classmethod
    def of(
        cls, loader: DataLoader, epoch: Epoch, sampler: Sampler | None, captures: bool = False
    ) -> Self:
        """Take an epoch's first three steps, or four so that a CUDA graph replays new inputs."""
        count = CALLS_BEFORE_CAPTURE + 2 if captures else 3
        batches = (list(islice(loader.batches(epoch), count)) * count)[:count]
        return cls(batches, [sampler.draw(step) if sampler else None for step in range(count)])


def verify(
    plain: Engine, steps: SampleSteps, fast: FastEngine, fixed: SampleSteps, has_dropout: bool
) -> None:
    """Raise `Mismatch` unless the paths agree. Weights and optimiser are left as they were.

    Padding moves the dropout masks. So with dropout, the padded step is compared with the plain
    one while it is off, and the fast step with the padded one under the same masks.
    """
    plain, fast = plain.single_rank(), fast.single_rank()
    with Snapshot(plain) as snapshot:
        with use_mode(Mode(dropout="off")):
            expected = snapshot.expected_gradients(plain, steps)
        if has_dropout:
            padded = FastEngine(plain, Mode(aligned=True, dropout="off"))
            expected.check(snapshot.gradients(padded, fixed))
            del expected  # each holds several copies of the gradient
            padded.mode = replace(fast.mode, compiled=False)
            expected = snapshot.expected_gradients(padded, fixed)
            del padded
        expected.check(snapshot.gradients(fast, fixed))
        del expected
        gradients, count = snapshot.last_gradients(), len(steps.batches)
        snapshot.expected_updates(plain, gradients, count).check(
            snapshot.updates(fast, gradients, count)
        )


@torch.no_grad()
def fill_zero_matrices(weights: Iterable[Tensor]) -> None:
    """Put random values in the matrices that start as zeros, which would hide a fault."""
    for weight in weights:
        if weight.ndim > 1 and not weight.any():
            weight.normal_(std=0.02)


class Snapshot:
    """Runs engines from a network's present state, and restores that state on exit.

    It is put back in place, because a CUDA graph keeps the tensors' addresses.
    """

    def __init__(self, engine: Engine, rounding: torch.dtype | None = None) -> None:
        self._network, self._optimizer = engine.network, engine.optimizer
        self._rounding = rounding or engine.dtype
        self._weights = dict(engine.network.named_parameters())
        self._saved = [_on_host(weight) for weight in self._weights.values()]
        self._moments = {name: _on_host(x) for name, x in self._optimizer.state().items()}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self._restore()
        except Exception as cause:
            raise NotRestored("the weights could not be put back after the self-check") from cause

    def expected_gradients(self, engine: Engine, steps: SampleSteps) -> Tolerance:
        """Measure a reference engine's gradients, and how far rounding moves them."""
        exact, noisy = (self.gradients(engine, steps, is_noisy) for is_noisy in (False, True))
        return Tolerance.measure(exact, noisy, self._rounding, engine.dtype != self._rounding)

    def expected_updates(self, engine: Engine, gradients: list[Tensor], count: int) -> Tolerance:
        """Measure a reference engine's updates, and how far rounding moves them."""
        rounded = [self._rounded_off(gradient) for gradient in gradients]
        exact, noisy = (self.updates(engine, given, count) for given in (gradients, rounded))
        return Tolerance.measure(exact, noisy, self._rounding, engine.dtype != self._rounding)

    def gradients(
        self, engine: Engine, steps: SampleSteps, is_noisy: bool = False
    ) -> Iterator[StepResult]:
        """Yield each step's gradients. `is_noisy` first perturbs the weights by one rounding."""
        self._begin(is_noisy)
        # Float16's first loss scale is meant to overflow, until it has fallen far enough.
        fewest = min(batch.targets for batch in steps.batches)
        self._optimizer.set_loss_scale(min(max(1, fewest), _LARGEST_LOSS_SCALE))
        memory = None
        for step, batch in enumerate(steps.batches):
            self._network.zero_grad()
            engine.seed_dropout(step)
            loss, memory = engine.backpropagate(batch, memory, steps.candidates[step])
            gradients = {name: w.grad for name, w in self._weights.items() if w.grad is not None}
            for gradient in gradients.values():
                gradient.div_(self._optimizer.loss_scale)
            yield StepResult("gradient", gradients, loss, memory)
            with torch.no_grad():  # so that a path which keeps stale weights is found out
                torch._foreach_mul_(list(self._weights.values()), 1.02)

    def last_gradients(self) -> list[Tensor]:
        """Copy the present gradients to the host."""
        return [_on_host(weight.grad) for weight in self._weights.values()]

    def updates(self, engine: Engine, gradients: list[Tensor], count: int) -> Iterator[StepResult]:
        """Yield the optimiser's updates from given gradients.

        Both engines get the same gradients, because AdamW turns the least difference near 0 into a
        whole step.
        """
        self._begin(is_noisy=False)
        self._optimizer.set_loss_scale(1)
        for step in range(count):
            before = {name: weight.detach().clone() for name, weight in self._weights.items()}
            engine.set_gradients(gradient * 0.5**step for gradient in gradients)
            engine.update(1e-3 * (step + 1))
            moved = {name: before[name].sub_(w.detach()) for name, w in self._weights.items()}
            yield StepResult("update", moved)

    def _rounded_off(self, x: Tensor) -> Tensor:
        """Move each number by about as much as rounding it would."""
        return x * (1 + torch.finfo(self._rounding).eps * (2 * torch.rand_like(x) - 1))

    @torch.no_grad()
    def _begin(self, is_noisy: bool) -> None:
        self._restore()
        torch.manual_seed(0)
        fill_zero_matrices(self._weights.values())
        for weight in self._weights.values() if is_noisy else ():
            weight.copy_(self._rounded_off(weight))

    def _restore(self) -> None:
        for weight, saved in zip(self._weights.values(), self._saved, strict=True):
            weight.detach().copy_(saved)
        self._optimizer.load(self._moments)
        self._network.zero_grad()


def _on_host(x: Tensor | None) -> Tensor:
    assert x is not None
    return x.detach().to("cpu", copy=True)
