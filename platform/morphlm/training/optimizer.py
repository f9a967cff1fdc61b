"""From gradients to new weights: clipping, then AdamW, or Muon with AdamW."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from morphlm.models.base import Network
from morphlm.settings import TrainSettings
from morphlm.training.morph_embeddings import Morphs, SharedParts
from morphlm.training.muon import Muon
from morphlm.training.precision import LossScale

_SCALE = "loss_scale"


class Optimizer:
    """Clips the gradients, and applies Muon to the layers' matrices if chosen, and else AdamW."""

    def __init__(
        self,
        network: Network,
        settings: TrainSettings,
        dtype: torch.dtype,
        morphs: Morphs | None = None,
    ) -> None:
        self._names: dict[Tensor, str] = {p: name for name, p in network.named_parameters()}
        self._max_grad_norm = settings.max_grad_norm
        tables = dict.fromkeys(network.token_tables)
        linear = [m.weight for m in network.modules() if isinstance(m, nn.Linear)]
        self._muon = Muon(
            (w for w in linear if w not in tables and settings.optimizer != "adamw"),
            settings.weight_decay,
            torch.bfloat16 if dtype == torch.bfloat16 else torch.float32,
            normalizes=settings.optimizer == "normuon",
        )
        others = [p for p in self._names if p not in tables and p not in self._muon.state]
        decay = settings.weight_decay * settings.embedding_decay
        # A token's embedding is seldom updated, and may need a rate that would ruin the layers.
        groups = [
            {"params": list(tables), "boost": settings.embedding_boost, "weight_decay": decay},
            {"params": [p for p in others if p.ndim > 1], "boost": 1.0},
            {"params": [p for p in others if p.ndim <= 1], "boost": 1.0, "weight_decay": 0.0},
        ]
        self._weights, self._shared = list(self._names), []
        for table in tables if settings.morph_embeddings else ():
            assert morphs, "morph embeddings need the vocabulary's morphs"
            self._shared.append(parts := SharedParts(table, morphs))
            self._names |= {x: f"{self._names[table]}:{name}" for name, x in parts.moves.items()}
            moves = list(parts.moves.values())
            groups.append({"params": moves, "boost": settings.embedding_boost, "weight_decay": 0.0})
        self._adamw = torch.optim.AdamW(
            groups, betas=(0.9, settings.beta2), weight_decay=settings.weight_decay, fused=True
        )
        # Made now and only ever changed in place, since a CUDA graph keeps their addresses.
        for p in (p for group in self._adamw.param_groups for p in group["params"]):
            moments = {key: torch.zeros_like(p) for key in ("exp_avg", "exp_avg_sq")}
            self._adamw.state[p] = {"step": p.new_zeros(()), **moments}
        self._scale = LossScale(network.output_bias.device) if dtype == torch.float16 else None

    @property
    def loss_scale(self) -> Tensor | float:
        """What the loss must be multiplied by before its gradient is taken."""
        return self._scale.value if self._scale else 1.0

    def set_loss_scale(self, value: float) -> None:
        """Set float16's loss scale. Other precisions have none."""
        if self._scale:
            self._scale.value.fill_(value)

    def step(self, rate: float | Tensor) -> None:
        """Apply and clear the gradients. In float16, a step that overflowed changes no weight."""
        norm = nn.utils.get_total_norm([p.grad for p in self._weights if p.grad is not None])
        # Unscaling and clipping are one division, which the optimisers do as they read.
        divisor = (norm / self._max_grad_norm).clamp(min=self.loss_scale)
        overflowed = ~norm.isfinite() if self._scale else None
        capturing = norm.is_cuda and torch.cuda.is_current_stream_capturing()
        for group in self._adamw.param_groups:
            group.update(lr=rate * group["boost"], capturable=capturing)
        # The two attributes through which torch's `GradScaler` talks to a fused optimiser.
        found_inf = None if overflowed is None else overflowed.float()
        vars(self._adamw).update(grad_scale=divisor, found_inf=found_inf)
        for parts in self._shared:
            parts.collect_gradients()
        self._adamw.step()
        for parts in self._shared:
            parts.fold()
        self._muon.step(rate, divisor, overflowed)
        if self._scale and overflowed is not None:
            self._scale.update(overflowed)
        for parameter in self._weights:
            parameter.grad = None

    def state(self) -> dict[str, Tensor]:
        """Return the state by parameter name, so that it does not depend on the grouping."""
        tensors = self._moments(self._adamw.state)
        tensors |= {name: view.clone() for name, view in self._moments(self._muon.state).items()}
        return tensors | ({_SCALE: self._scale.state} if self._scale else {})

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        """Copy what `state` returned into the existing tensors."""
        for name, value in self._moments({**self._adamw.state, **self._muon.state}).items():
            value.copy_(tensors[name])
        if self._scale and _SCALE in tensors:  # it is not, if the run began on other hardware
            self._scale.state.copy_(tensors[_SCALE])

    def _moments(self, state: Mapping[Tensor, Mapping[str, Tensor]]) -> dict[str, Tensor]:
        return {f"{self._names[p]}/{key}": x for p, own in state.items() for key, x in own.items()}
