"""Products with fixed weights, for scoring.

On an x86 CPU they go through oneDNN, which can lay a weight out once and apply GELU while the
result is in the cache. These are the operators that `torch.compile` emits for frozen weights;
calling them directly spares a compiler and its wait. Elsewhere they are torch's usual ones.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

_USUAL_ROWS = 1024  # a hint for the layout, which serves any number of rows


def packed(weight: Tensor) -> Tensor:
    """For a weight that `linear` will use many times. Only `linear` can read the result."""
    if not _suits_onednn(weight):
        return weight
    result: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), _USUAL_ROWS)
    return result


@torch.no_grad()
def linear(x: Tensor, weight: Tensor, bias: Tensor, gelu: bool = False) -> Tensor:
    """`F.linear`, and then `F.gelu` if asked. No gradient flows through it."""
    if not _suits_onednn(weight):
        return F.gelu(F.linear(x, weight, bias)) if gelu else F.linear(x, weight, bias)
    activation, approximation = ("gelu", "none") if gelu else ("none", "")
    y: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, activation, [], approximation)
    return y


def _suits_onednn(weight: Tensor) -> bool:
    return (
        weight.is_cpu
        and weight.dtype == torch.float32
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        and bool(torch.backends.mkldnn.enabled)
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
        and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
    )
