"""Checkpoints: all that training needs to go on, in one safetensors file each."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from morphlm import storage
from morphlm.models.weights import read_tensors, set_weights, weights_of, write_tensors
from morphlm.training.curve import Point

FORMAT = 1
KEPT = 2
_BEST = "best.safetensors"


@dataclass
class State:
    """Where training stands. No random state is needed: every draw is seeded from these."""

    step: int = 0
    epoch: int = 0
    step_in_epoch: int = 0
    curve: list[Point] = field(default_factory=list)
    memory: Tensor | None = None


@dataclass(frozen=True)
class Checkpoints:
    folder: str
    network: nn.Module
    optimizer: torch.optim.Optimizer

    def save(self, state: State) -> None:
        """`state.memory` holds the whole batch's rows, so any number of ranks can resume."""
        tensors = {
            f"optimizer/{name}/{key}": value
            for name, parameter in self.network.named_parameters()
            for key, value in self.optimizer.state[parameter].items()
        }
        if state.memory is not None:
            tensors["memory"] = state.memory
        name = f"step-{state.step:09}.safetensors"
        self._write(name, {k: v for k, v in vars(state).items() if k != "memory"}, tensors)
        # Later names are damaged files that this run fell back from; it will overwrite them.
        for old in [other for other in self._names() if other <= name][:-KEPT]:
            storage.remove(storage.join(self.folder, old))

    def restore(self, warn: Callable[[str], None]) -> State:
        """Load the newest checkpoint that is whole. With none, training starts afresh."""
        for name in reversed(self._names()):
            if found := self._read_if_whole(name, warn):
                break
        else:
            return State()
        record, tensors = found
        self._set_weights(name, tensors)
        names = {parameter: name for name, parameter in self.network.named_parameters()}
        in_order = [names[p] for group in self.optimizer.param_groups for p in group["params"]]
        moments = {i: _below(f"optimizer/{name}/", tensors) for i, name in enumerate(in_order)}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
        return State(**record, memory=tensors.get("memory"))

    def save_best(self, step: int, loss: float) -> None:
        self._write(_BEST, {"step": step, "validation_loss": loss}, {})

    def best(self, warn: Callable[[str], None]) -> Point | None:
        """The best weights' step and loss. They may be newer than the last checkpoint."""
        if not storage.exists(storage.join(self.folder, _BEST)):
            return None
        found = self._read_if_whole(_BEST, warn)
        return found[0] if found else None

    def restore_best(self) -> Point:
        record, tensors = self._read(_BEST)
        self._set_weights(_BEST, tensors)
        return record

    def _names(self) -> list[str]:
        return [name for name in storage.names(self.folder) if name.startswith("step-")]

    def _write(self, name: str, record: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        text = bytearray(json.dumps({"format": FORMAT, **record}).encode())
        weights = {f"weights/{key}": value for key, value in weights_of(self.network).items()}
        content = {"record": torch.frombuffer(text, dtype=torch.uint8), **weights, **tensors}
        write_tensors(storage.join(self.folder, name), content)

    def _read(self, name: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
        location = storage.join(self.folder, name)
        tensors = read_tensors(location)
        try:
            record = json.loads(tensors["record"].numpy().tobytes())
        except (KeyError, ValueError) as error:
            raise storage.damaged(location, repr(error)) from None
        storage.check_format(location, record, FORMAT)
        del record["format"]
        return record, tensors

    def _read_if_whole(
        self, name: str, warn: Callable[[str], None]
    ) -> tuple[dict[str, Any], dict[str, Tensor]] | None:
        try:
            return self._read(name)
        except storage.DamagedFile as error:
            warn(f"{error.where} {error.cause}, and is passed over")
            return None

    def _set_weights(self, name: str, tensors: dict[str, Tensor]) -> None:
        set_weights(self.network, _below("weights/", tensors), storage.join(self.folder, name))


def _below(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
