"""What training and scoring ask of a network. A new model implements one of the two families.

Tensor names end in their shapes: B rows, T tokens, N selected positions, D width, V vocabulary.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from morphlm.models.devices import to_device
from morphlm.models.prefix_tree import PrefixTree
from morphlm.models.spec import NetworkSettings
from morphlm.settings import Context
from morphlm.subwords.tokens import END

Reader = Callable[[Tensor, Tensor, Tensor | None], Tensor]
"""Maps ids [B, T], one sequence a row, and a position in each row [B] to its state [B, D].

The third argument is each row's length [B] if rows end in padding. The reader must then never
wait for its device.
"""


@dataclass(frozen=True)
class State:
    """What a causal network keeps of each row's tokens between steps. Rows may differ in length.

    A step never changes the state that it is given, so any number of continuations can start from
    one. It is valid until the weights change.
    """

    memory: Tensor
    """Shape [rows, any, time, any]. The time axis may grow, with the newest last."""
    positions_B: Tensor
    """The position of each row's next token."""
    constants: Tensor | None = None
    """What the network derives from its weights once, for all rows and steps."""

    def __len__(self) -> int:
        return len(self.positions_B)

    def select(self, rows: Tensor) -> "State":
        """Take some rows, in any order. They may repeat."""
        return State(self.memory[rows], self.positions_B[rows], self.constants)

    @staticmethod
    def concatenate(states: Sequence["State"]) -> "State":
        """Join the rows of several states of one network."""
        longest = max(state.memory.shape[2] for state in states)
        memories = [F.pad(x.memory, (0, 0, longest - x.memory.shape[2], 0)) for x in states]
        positions_B = torch.cat([state.positions_B for state in states])
        return State(torch.cat(memories), positions_B, states[0].constants)


class Network(nn.Module, ABC):
    """What both families share: a configuration, a token embedding and an output layer."""

    output_bias: Tensor
    """The output layer's bias [V]. A subclass gives it as a parameter or as a property."""

    gradient_checkpointing: bool = False
    """While training, compute each layer again in the backward pass instead of keeping it."""

    @classmethod
    def create(cls, settings: NetworkSettings, vocabulary_size: int, context: Context) -> Self:
        """Build a network with fresh weights from its settings."""
        return cls.from_config_json(settings.to_config(vocabulary_size, context))

    @classmethod
    @abstractmethod
    def from_config_json(cls, config: dict[str, Any]) -> Self:
        """Build a network with fresh weights from the content of `config.json`."""

    @abstractmethod
    def config_json(self) -> dict[str, Any]:
        """Return the content of `config.json`."""

    @property
    @abstractmethod
    def token_embedding(self) -> Tensor:
        """The weight [V, D] of the network's `nn.Embedding` of tokens."""

    @property
    def output_weight(self) -> Tensor:
        """The output layer's weight [V, D]. By default it is tied to the token embedding."""
        return self.token_embedding

    @property
    def token_tables(self) -> list[Tensor]:
        """Each weight [V, D] that has a row for each token, once. They train as embeddings do."""
        return list(dict.fromkeys([self.token_embedding, self.output_weight]))

    @torch.no_grad()
    def init_from_unigram(self, unigram_logits_V: Tensor) -> None:
        """Set fresh weights so that the network starts as the unigram model."""
        self.output_bias.copy_(unigram_logits_V)

    def logits(self, hidden_ND: Tensor) -> Tensor:
        """Compute the scores [N, V] over the vocabulary."""
        return F.linear(hidden_ND, self.output_weight, self.output_bias)


class CausalNetwork(Network):
    """A network that reads rows a segment at a time, and carries a memory between segments."""

    @property
    @abstractmethod
    def context(self) -> Context:
        """Whether it starts afresh at each sentence, or reads them as one stream."""

    @property
    @abstractmethod
    def segment(self) -> int:
        """The number of tokens that it reads at a time."""

    @abstractmethod
    def memory_shape(self, tokens: int) -> tuple[int, int, int]:
        """Return the shape of a row's memory after that many tokens. Only axis 1 may grow."""

    @abstractmethod
    def hidden(
        self,
        ids_BT: Tensor,
        positions_BT: Tensor,
        memory: Tensor | None,
        filled: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return the final states [B, T, D], and the detached memory for the rows' next segment.

        A position counts from its sentence's start. A memory's first axis is the rows. With
        `filled`, only that many entries at the end of its growing axis are real, after zeros.
        """

    def initial_state(self, rows: int) -> State:
        """Make the state of rows that have read nothing. A sentence begins with `END`."""
        memory = self.output_bias.new_zeros(rows, *self.memory_shape(0))
        return State(memory, memory.new_zeros(rows, dtype=torch.long))

    def step(
        self, ids_BT: Tensor, state: State, counts_B: Tensor | None = None
    ) -> tuple[Tensor, State]:
        """Read each row's next tokens, and return their final states [B, T, D] and the new state.

        With `counts_B`, a row reads only that many of its first tokens, which may be none. However
        a row is cut into steps, the result is what `hidden` gives it in evaluation mode.
        """
        parts, T = [], ids_BT.shape[1]
        for start in range(0, T, self.segment):  # attention takes memory for T × T
            part_BT = ids_BT[:, start : start + self.segment]
            size = part_BT.shape[1]
            read_B = None if counts_B is None else (counts_B - start).clamp(0, size)
            positions_BT = state.positions_B[:, None] + torch.arange(size, device=ids_BT.device)
            if self.context == "sentence":
                positions_BT = positions_BT - (positions_BT * (part_BT == END)).cummax(1).values
            hidden_BTD, memory = self.advance(part_BT, positions_BT, read_B, state)
            if read_B is None:
                next_B = positions_BT[:, -1] + 1
            else:
                after = torch.cat([state.positions_B[:, None], positions_BT + 1], dim=1)
                next_B = after.gather(1, read_B[:, None])[:, 0]
            state = State(memory, next_B, state.constants)
            parts.append(hidden_BTD)
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1), state

    def advance(
        self, ids_BT: Tensor, positions_BT: Tensor, counts_B: Tensor | None, state: State
    ) -> tuple[Tensor, Tensor]:
        """Do `step`'s work for at most a segment, and return the final states and the memory.

        The default reads a token at a time. A network whose memory grows must override it.
        """
        if self.memory_shape(0) != self.memory_shape(1):
            raise NotImplementedError(f"{type(self).__name__} needs its own `advance` to generate")
        memory, states = state.memory, []
        for t in range(ids_BT.shape[1]):
            hidden_B1D, after = self.hidden(ids_BT[:, t, None], positions_BT[:, t, None], memory)
            if counts_B is not None:
                after = after.where(counts_B[:, None, None, None] > t, memory)
            memory = after
            states.append(hidden_B1D)
        return torch.cat(states, dim=1), memory

    def read_tree(self, tree: PrefixTree) -> Tensor:
        """Compute each node's final state [N, D] for scoring, by default a depth at a time."""
        order, counts = np.argsort(tree.depths, kind="stable"), np.bincount(tree.depths)
        places = np.argsort(order)
        rows = places - (np.cumsum(counts) - counts)[tree.depths]  # among the nodes of one depth
        columns = np.stack([tree.ids[order], rows[tree.parents[order]], places])
        ids_N, parent_rows_N, places_N = to_device(columns, self.output_bias.device)
        by_depth = (x_N.split(counts.tolist()) for x_N in (ids_N[:, None], parent_rows_N))
        states, memory = [], None
        for depth, (ids_B1, parent_rows_B) in enumerate(zip(*by_depth, strict=True)):
            memory = None if memory is None else memory[parent_rows_B]
            hidden_B1D, memory = self.hidden(ids_B1, torch.full_like(ids_B1, depth), memory)
            states.append(hidden_B1D[:, 0])
        return torch.cat(states)[places_N]


class MaskedNetwork(Network):
    """A network that reads whole sequences, of which several may be packed into a row."""

    @property
    @abstractmethod
    def window(self) -> int:
        """The longest sequence that it reads, its start and end tokens included."""

    @abstractmethod
    def hidden(self, ids_BT: Tensor, positions_BT: Tensor, chosen_N: Tensor) -> Tensor:
        """Return the final states [N, D] at flat indices into B × T, which may repeat or be none.

        A sequence begins at each position 0 and sees only itself.
        """

    def reader(self) -> Reader:
        """Return the forward pass that scoring calls, which is valid until the weights change.

        The default calls `hidden`. Override it to skip work that a single target does not need.
        """

        def read(ids_BT: Tensor, target_B: Tensor, lengths_B: Tensor | None) -> Tensor:
            (B, T), device = ids_BT.shape, ids_BT.device
            positions_BT = torch.arange(T, device=device).expand(B, T)
            if lengths_B is not None:  # each slot of padding becomes a sequence of its own
                positions_BT = positions_BT.where(positions_BT < lengths_B[:, None], 0)
            return self.hidden(ids_BT, positions_BT, torch.arange(B, device=device) * T + target_B)

        return read
