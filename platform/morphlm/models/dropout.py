"""Dropout. On a CPU, torch's own spends longer on drawing its masks than a layer on its norms."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_LEVELS = 1 << 16  # a draw is 16 bits, so a rate is rounded to a multiple of 1 / 65,536


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Follows torch's random state, so seeding and activation checkpointing work as usual."""
    if not (training and rate):
        return x
    if x.device.type != "cpu" or torch.compiler.is_compiling():
        return F.dropout(x, rate)
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    generator = np.random.SFC64(int(torch.randint(1 << 62, ())))
    draws = generator.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()]
    kept = torch.from_numpy((draws >= dropped).view(np.uint8)).view(x.shape)
    return (x * kept.to(x.dtype)).mul_(_LEVELS / (_LEVELS - dropped))
