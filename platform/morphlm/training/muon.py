"""Muon (Jordan et al. 2024): momentum, with each matrix's update made nearly orthogonal.

Updates are scaled to AdamW's size (Liu et al. 2025), so one learning rate serves both. It takes 3
Newton-Schulz steps, where `torch.optim.Muon` takes 5. Unlike that, it also batches matrices of one
shape, works in float32 where bfloat16 is slow, and can skip a step without asking the host.

NorMuon (Li et al. 2025) then evens out the update's lines along the matrix's longer side, which
orthogonalising leaves unequal. In a feed-forward layer these are the neurons.

Shapes: G matrices of one shape, R × C each.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from morphlm.models.fusion import current, region

_MOMENTUM = 0.95
_VARIANCE_DECAY = 0.95
_ADAMW_RMS = 0.2
_QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 3


def orthogonalized(x_GRC: Tensor, dtype: torch.dtype) -> Tensor:
    """Push each matrix's singular values towards 1, by 3 Newton-Schulz steps."""
    if x_GRC.shape[1] > x_GRC.shape[2]:
        return orthogonalized(x_GRC.mT, dtype).mT
    a, b, c = _QUINTIC
    x_GRC = (x_GRC / _norm(x_GRC)).to(dtype)
    for iteration in range(_ITERATIONS):
        gram_GRR = x_GRC @ x_GRC.mT
        if iteration == 0:  # a tighter bound on the largest singular value, which comes free
            bound_G11 = _norm(gram_GRR)
            gram_GRR, x_GRC = gram_GRR / bound_G11, x_GRC / bound_G11.sqrt()
        polynomial_GRR = torch.baddbmm(gram_GRR, gram_GRR, gram_GRR, beta=b, alpha=c)
        if current.mode.compiled:  # where writing to a diagonal means a copy of the whole
            polynomial_GRR += a * torch.eye(x_GRC.shape[1], dtype=dtype, device=x_GRC.device)
        else:
            polynomial_GRR.diagonal(dim1=1, dim2=2).add_(a)
        x_GRC = polynomial_GRR @ x_GRC
    return x_GRC


def _norm(x_GRC: Tensor) -> Tensor:
    norm_G11: Tensor = torch.linalg.vector_norm(x_GRC, dim=(1, 2), keepdim=True)
    return norm_G11.clamp(min=1e-12)


def _variance_shape(R: int, C: int) -> tuple[int, int]:
    return (R, 1) if R >= C else (1, C)


def _even_out(update_GRC: Tensor, variance: Tensor, skips: Tensor | None) -> None:
    """Divide each line by its running root mean square, and keep each matrix's norm.

    Keeping the norm also cancels the bias of a variance that starts at zero.
    """
    squares = update_GRC.square().sum_to_size(variance.shape)
    taken = squares if skips is None else torch.where(skips, variance, squares)
    inverse = 1 / (variance.lerp_(taken, 1 - _VARIANCE_DECAY) + 1e-16)
    before_G11, after_G11 = (x.sum((1, 2), keepdim=True) for x in (squares, squares * inverse))
    update_GRC *= (inverse * before_G11 / after_G11.clamp(min=1e-12)).sqrt()


@region
def _update(
    gradient_GRC: Tensor,
    momentum_GRC: Tensor,
    variance: Tensor | None,
    divisor: Tensor,
    skips: Tensor | None,
    dtype: torch.dtype,
) -> Tensor:
    """Update the moments, and return the orthogonalised direction. It overwrites the gradient."""
    gradient_GRC /= divisor
    if skips is not None:
        gradient_GRC = torch.where(skips, momentum_GRC, gradient_GRC)
    momentum_GRC.lerp_(gradient_GRC, 1 - _MOMENTUM)
    ahead_GRC = gradient_GRC.lerp_(momentum_GRC, _MOMENTUM)  # Nesterov's look-ahead
    update_GRC = ahead_GRC.copy_(orthogonalized(ahead_GRC, dtype))
    if variance is not None:
        _even_out(update_GRC, variance, skips)
    return update_GRC if skips is None else update_GRC.mul_(~skips)


class _Group(NamedTuple):
    matrices: list[Tensor]
    momentum_GRC: Tensor
    variance: Tensor | None
    """NorMuon's, of shape [G, R, 1] or [G, 1, C]."""


class Muon:
    """The optimiser of the layers' matrices. If it `normalizes`, it is NorMuon."""

    def __init__(
        self,
        matrices: Iterable[Tensor],
        weight_decay: float,
        dtype: torch.dtype,
        normalizes: bool = False,
    ) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        self._weight_decay, self._dtype = weight_decay, dtype
        self._groups: list[_Group] = []
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        """Each matrix's moments by name, as views of its group's."""
        for shape, own in by_shape.items():
            moments = {"momentum": own[0].new_zeros(len(own), *shape)}
            if normalizes:
                moments["variance"] = own[0].new_zeros(len(own), *_variance_shape(*shape))
            self._groups.append(_Group(own, moments["momentum"], moments.get("variance")))
            for number, matrix in enumerate(own):
                self.state[matrix] = {name: x[number] for name, x in moments.items()}

    @torch.no_grad()
    def step(self, rate: float | Tensor, divisor: Tensor, skips: Tensor | None = None) -> None:
        """Apply the gradients divided by `divisor`. If `skips` is true, change nothing."""
        decay = rate * self._weight_decay
        kept: Any = 1 - (decay if skips is None else decay * ~skips)
        for matrices, momentum_GRC, variance in self._groups:
            gradient_GRC = torch.stack([m.grad for m in matrices if m.grad is not None])
            update_GRC = _update(gradient_GRC, momentum_GRC, variance, divisor, skips, self._dtype)
            size = rate * _ADAMW_RMS * max(update_GRC.shape[1:]) ** 0.5
            torch._foreach_mul_(matrices, kept)
            if isinstance(size, Tensor):
                torch._foreach_sub_(matrices, update_GRC.mul_(size).unbind())
            else:
                torch._foreach_add_(matrices, update_GRC.unbind(), alpha=-size)
