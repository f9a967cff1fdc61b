"""The optimiser and its learning-rate schedule."""

import torch
from torch import nn

from morphlm.settings import TrainSettings


def create_optimizer(network: nn.Module, settings: TrainSettings) -> torch.optim.Optimizer:
    """AdamW. Biases and norms' gains do not decay."""
    parameters = list(network.parameters())
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, settings.learning_rate, betas=(0.9, 0.98), fused=True)


def learning_rate(settings: TrainSettings, step: int) -> float:
    """Linear warm-up, then linear decay to zero just after the last step. Steps count from 0."""
    warmup = round(settings.warmup * settings.steps)
    if step < warmup:
        return settings.learning_rate * (step + 1) / warmup
    return settings.learning_rate * (settings.steps - step) / (settings.steps - warmup)
