"""The fast path's proof: on this machine and this data, it computes what the plain path does.

Rounding differs between the two, by an amount that depends on the network and the hardware. It is
measured on the spot, by running the reference again on inputs that are off by one rounding.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from morphlm.models.fusion import Mode, running
from morphlm.training.candidates import Candidates
from morphlm.training.comparison import Measured, Tolerance
from morphlm.training.cuda_graph import CALLS_BEFORE_CAPTURE
from morphlm.training.fast_step import FastStepper
from morphlm.training.feed import Portion
from morphlm.training.step import Stepper

_LARGEST_LOSS_SCALE = 4096


def steps_needed(captures: bool) -> int:
    """The first has no memory. A CUDA graph must be seen to replay on new inputs."""
    return CALLS_BEFORE_CAPTURE + 2 if captures else 3


@dataclass(frozen=True)
class Steps:
    """The same few steps' data, as each path reads it."""

    plain: Sequence[Portion]
    fixed: Sequence[Portion]
    candidates: Sequence[Candidates | None]


def prove(plain: Stepper, fast: FastStepper, steps: Steps, has_dropout: bool) -> None:
    """Raise `Mismatch` unless the paths agree. Weights and optimiser are left as they were.

    Padding moves the dropout masks. So with dropout, the padded step is compared with the plain
    one while it is off, and the fast step with the padded one under the same masks.
    """
    plain, fast = plain.alone(), fast.alone()
    with _restoring(plain) as restore:
        trial = _Trial(plain, steps, restore)
        with running(Mode(dropout="off")):
            expected = trial.expected_gradients(plain)
        if has_dropout:
            padded = FastStepper(plain, Mode(aligned=True, dropout="off"))
            expected.check(trial.gradients(padded))
            padded.mode = replace(fast.mode, compiled=False)
            del expected
            expected = trial.expected_gradients(padded)
            del padded
        expected.check(trial.gradients(fast))
        del expected

        gradients = [_on_host(weight.grad) for weight in trial.weights.values()]
        noisy = [trial.rounded_off(gradient) for gradient in gradients]
        expected = Tolerance.measure(
            trial.updates(plain, gradients), trial.updates(plain, noisy), plain.dtype
        )
        expected.check(trial.updates(fast, gradients))


class _Trial:
    """Runs a stepper from the saved state, and yields what it computed at each step."""

    def __init__(self, plain: Stepper, steps: Steps, restore: Callable[[], None]) -> None:
        self._steps, self._restore, self._dtype = steps, restore, plain.dtype
        self._optimizer = plain.optimizer
        self.weights = dict(plain.network.named_parameters())
        # A first loss scale is meant to overflow until it has fallen far enough.
        self._loss_scale = min(_LARGEST_LOSS_SCALE, *(max(1, p.targets) for p in steps.plain))

    def expected_gradients(self, stepper: Stepper) -> Tolerance:
        exact, noisy = self.gradients(stepper), self.gradients(stepper, noisy=True)
        return Tolerance.measure(exact, noisy, self._dtype)

    def gradients(self, stepper: Stepper, noisy: bool = False) -> Iterator[Measured]:
        self._begin(noisy)
        portions = self._steps.fixed if isinstance(stepper, FastStepper) else self._steps.plain
        memory = None
        for step, portion in enumerate(portions):
            stepper.network.zero_grad()
            stepper.seed_dropout(step)
            loss, memory = stepper.backpropagate(portion, memory, self._steps.candidates[step])
            gradients = {name: w.grad for name, w in self.weights.items() if w.grad is not None}
            yield Measured("gradient", gradients, loss, memory)
            with torch.no_grad():  # so that a path which keeps stale weights is found out
                torch._foreach_mul_(list(self.weights.values()), 1.02)

    def updates(self, stepper: Stepper, gradients: list[Tensor]) -> Iterator[Measured]:
        """From the same gradients, since AdamW turns the least difference near 0 into a step."""
        self._begin(noisy=False)
        for step in range(len(self._steps.plain)):
            before = {name: weight.detach().clone() for name, weight in self.weights.items()}
            stepper.set_gradients(gradient * (-0.5) ** step for gradient in gradients)
            stepper.update(1e-3 * (step + 1))
            moved = {name: before[name].sub_(w.detach()) for name, w in self.weights.items()}
            yield Measured("update", moved)

    def rounded_off(self, x: Tensor) -> Tensor:
        """With each number moved by about as much as rounding it would."""
        return x * (1 + torch.finfo(self._dtype).eps * (2 * torch.rand_like(x) - 1))

    @torch.no_grad()
    def _begin(self, noisy: bool) -> None:
        self._restore()
        self._optimizer.set_loss_scale(self._loss_scale)
        torch.manual_seed(0)
        for weight in self.weights.values():
            # Informed starting weights hold matrices of zeros, which no gradient gets past.
            if weight.ndim > 1 and not weight.any():
                weight.normal_(std=0.02)
        for weight in self.weights.values() if noisy else ():
            weight.copy_(self.rounded_off(weight))


@contextmanager
def _restoring(stepper: Stepper) -> Iterator[Callable[[], None]]:
    """Yield what restores the training's state, and call it at the end. It copies in place."""
    weights = [(weight, _on_host(weight)) for weight in stepper.network.parameters()]
    moments = {name: _on_host(value) for name, value in stepper.optimizer.state().items()}

    def restore() -> None:
        for weight, saved in weights:
            weight.detach().copy_(saved)
        stepper.optimizer.load(moments)
        stepper.network.zero_grad()

    try:
        yield restore
    finally:
        restore()


def _on_host(x: Tensor | None) -> Tensor:
    assert x is not None
    return x.detach().to("cpu", copy=True)
