"""The training loop. Every rank runs it; the leader alone writes and reports."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from morphlm import storage
from morphlm.errors import InputError
from morphlm.settings import TrainSettings
from morphlm.subwords.tokens import PAD, Tokens
from morphlm.training.checkpoints import Checkpoints, State
from morphlm.training.curve import Point
from morphlm.training.objective import Batch, Epoch, Objective
from morphlm.training.optimizer import learning_rate
from morphlm.training.ranks import Ranks

Report = Callable[[Point | str], None]
"""Takes a point of the curve, or a warning."""


def distributed(loss: nn.Module, ranks: Ranks) -> nn.Module:
    return DistributedDataParallel(loss, gradient_as_bucket_view=True) if ranks.size > 1 else loss


def backpropagate(
    loss: nn.Module, batch: Batch, memory: Tensor | None, ranks: Ranks
) -> tuple[Tensor, Tensor | None]:
    """Leave the gradient of the mean loss over all ranks' targets, however they are shared.

    Returns this rank's [loss sum, targets, tokens read], and its next memory.
    """
    targets = (batch.targets != PAD).sum()
    all_targets = ranks.sum(targets)
    loss_sum, memory = loss(batch, memory)
    (loss_sum * ranks.size / all_targets).backward()  # DDP takes the mean over ranks
    return torch.stack([loss_sum.detach(), targets, (batch.ids != PAD).sum()]), memory


@torch.no_grad()
def mean_loss(loss: nn.Module, epoch: Epoch, rows: int, ranks: Ranks) -> float:
    sums, memory = torch.zeros(2, dtype=torch.float64, device=ranks.device), None
    loss.eval()
    for step in range(epoch.steps):
        batch = epoch.batch(step, ranks.deal(rows)).to(ranks.device)
        loss_sum, memory = loss(batch, memory)
        sums += torch.stack([loss_sum, (batch.targets != PAD).sum()])
    loss.train()
    total, targets = ranks.sum(sums).tolist()
    return float(total / targets)


@dataclass(frozen=True)
class Loop:
    objective: Objective
    checkpoints: Checkpoints
    settings: TrainSettings
    seed: int
    ranks: Ranks
    report: Report

    def run(self, train: Tokens, validation: Tokens) -> list[Point]:
        """Train from the last checkpoint to the last step, and return the whole curve."""
        settings, ranks = self.settings, self.ranks
        state = self._restore()
        best = self.checkpoints.best(self._tell) if ranks.leads else None
        best_loss = best["validation_loss"] if best else math.inf
        loss = distributed(self.objective.loss.train(), ranks)
        epoch = self.objective.training_epoch(train, self.seed, state.epoch)
        validation_epoch = self.objective.validation_epoch(validation)

        sums, since = torch.zeros(3, dtype=torch.float64, device=ranks.device), time.monotonic()
        while state.step < settings.steps:
            if state.step_in_epoch == epoch.steps:
                state = replace(state, epoch=state.epoch + 1, step_in_epoch=0, memory=None)
                epoch = self.objective.training_epoch(train, self.seed, state.epoch)
            sums += self._step(loss, epoch, state)

            # These follow from the step alone, so all ranks decide alike without being told.
            last = state.step == settings.steps
            validates = last or state.step % settings.validate_every == 0
            saves = last or state.step % settings.checkpoint_every == 0
            if not (validates or saves or state.step % settings.log_every == 0):
                continue
            point = self._point(state, epoch, sums, since)
            if validates:
                point["validation_loss"] = mean_loss(
                    self.objective.loss, validation_epoch, settings.rows, ranks
                )
            self._check_finite(point)
            if ranks.leads and point.get("validation_loss", math.inf) < best_loss:
                best_loss = point["validation_loss"]
                self.checkpoints.save_best(state.step, best_loss)
            state.curve.append(point)
            if saves:
                self._save(state)
            self._tell(point)
            sums, since = sums.zero_(), time.monotonic()

        if ranks.leads and best_loss == math.inf:  # resumed at the end, with the best one damaged
            self.checkpoints.save_best(state.step, state.curve[-1]["validation_loss"])
        return state.curve

    def _step(self, loss: nn.Module, epoch: Epoch, state: State) -> Tensor:
        optimizer, ranks = self.checkpoints.optimizer, self.ranks
        batch = epoch.batch(state.step_in_epoch, ranks.deal(self.settings.rows)).to(ranks.device)
        dropout_seed = np.random.SeedSequence([self.seed, state.step, ranks.rank]).generate_state(1)
        torch.manual_seed(int(dropout_seed[0]))
        sums, state.memory = backpropagate(loss, batch, state.memory, ranks)
        nn.utils.clip_grad_norm_(loss.parameters(), self.settings.clip)
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(self.settings, state.step) * group["boost"]
        optimizer.step()
        optimizer.zero_grad()
        state.step += 1
        state.step_in_epoch += 1
        return sums

    def _point(self, state: State, epoch: Epoch, sums: Tensor, since: float) -> Point:
        loss_sum, targets, tokens = self.ranks.sum(sums).tolist()
        return {
            "step": state.step,
            "epoch": state.epoch + state.step_in_epoch / epoch.steps,
            "train_loss": loss_sum / targets,
            "learning_rate": learning_rate(self.settings, state.step - 1),
            "tokens_per_second": tokens / (time.monotonic() - since),
        }

    def _check_finite(self, point: Point) -> None:
        # The weights too: the loss was measured before the last update, which may have ruined them.
        weights = nn.utils.get_total_norm(self.objective.loss.parameters()).item()
        if not all(map(math.isfinite, [weights, *point.values()])):
            raise InputError(
                storage.redacted(self.checkpoints.folder),
                f"training diverged by step {point['step']}; earlier checkpoints are kept",
                "Lower train.learning_rate, or raise train.warmup",
            )

    def _save(self, state: State) -> None:
        if state.memory is not None:
            state = replace(state, memory=self.ranks.gather_rows(state.memory, self.settings.rows))
        if self.ranks.leads:
            self.checkpoints.save(state)

    def _restore(self) -> State:
        state = self.checkpoints.restore(self._tell)
        if state.memory is not None:
            state.memory = self.ranks.take_rows(state.memory).to(self.ranks.device)
        return state

    def _tell(self, news: Point | str) -> None:
        if self.ranks.leads:
            self.report(news)
