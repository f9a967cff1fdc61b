"""Copies between the host's arrays and a network's device."""

import numpy as np
import torch
from torch import Tensor

from morphlm.arrays import Array


def to_device(integers: Array, device: torch.device) -> Tensor:
    """Copy as int64, without waiting for a GPU to finish the work that it has been given."""
    tensor = torch.from_numpy(np.ascontiguousarray(integers, np.int64))
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def to_host(values: Tensor) -> Array:
    """Copy as float64, for summing. This is the only place where scoring waits for a GPU."""
    return values.cpu().numpy().astype(np.float64)
