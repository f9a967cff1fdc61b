"""The optimiser and its learning-rate schedule."""

import torch

from morphlm.models.network import Network
from morphlm.settings import TrainSettings


def create_optimizer(network: Network, settings: TrainSettings) -> torch.optim.Optimizer:
    """AdamW. A group's rate is the schedule's times its `boost`.

    A token's embedding is seldom updated, and needs a rate at which the layers would collapse.
    """
    embedding = network.token_embedding
    others = [parameter for parameter in network.parameters() if parameter is not embedding]
    groups = [
        {"params": [embedding], "boost": settings.embedding_boost},
        {"params": [p for p in others if p.ndim > 1], "boost": 1.0},
        {"params": [p for p in others if p.ndim <= 1], "boost": 1.0, "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(
        groups, betas=(0.9, 0.98), weight_decay=settings.weight_decay, fused=True
    )


def learning_rate(settings: TrainSettings, step: int) -> float:
    """Linear warm-up, then linear decay to zero just after the last step. Steps count from 0."""
    warmup = round(settings.warmup * settings.steps)
    if step < warmup:
        return settings.learning_rate * (step + 1) / warmup
    return settings.learning_rate * (settings.steps - step) / (settings.steps - warmup)
