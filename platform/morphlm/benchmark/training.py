"""Whole training steps of one network: data, forward and backward passes, and the optimiser."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from itertools import count

import torch

from morphlm.arrays import Array
from morphlm.benchmark import machine
from morphlm.benchmark.text import made_up_tokens
from morphlm.models.catalog import network_class
from morphlm.settings import BertSettings, Context, ModelName, NetworkSettings
from morphlm.subwords.tokens import PAD, Tokens
from morphlm.training.feed import Feed, prefetched
from morphlm.training.meter import Meter
from morphlm.training.objective import Objective
from morphlm.training.ranks import Ranks
from morphlm.training.step import Stepper
from morphlm.training.worker import objective_for, sampler_for, target_counts

_WARM_UP_STEPS = {"cpu": 2, "cuda": 5}
_LONGEST_ROW = 512


@dataclass(frozen=True)
class Speed:
    model: ModelName
    device: str
    precision: str
    parameters: int
    seconds_per_step: float
    tokens_per_second: float
    flop_per_second: float
    matmul_flop_per_second: float
    peak_gpu_bytes: int | None
    stock_tokens_per_second: float | None
    """For BERT, `BertForMaskedLM`'s on the same sentences and masks."""


@dataclass(frozen=True)
class Benchmark:
    vocabulary_size: int
    lengths: Array
    steps: int
    device: torch.device

    def run(self, model: ModelName, settings: NetworkSettings, context: Context) -> Speed:
        device, train = self.device, settings.train
        machine.keep_freed_memory()
        torch.manual_seed(0)
        with device:
            network = network_class(model).create(settings, self.vocabulary_size, context)
        objective, ranks = objective_for(network, settings), Ranks(device=device)
        row = max(_LONGEST_ROW, getattr(settings, "segment", 0))
        size = (self.steps + self._warm_up + 1) * train.rows * row
        tokens = made_up_tokens(self.lengths, self.vocabulary_size, size)
        sampler = sampler_for(target_counts(tokens, network), train, 0)
        stepper, meter = Stepper(objective, train, 0, ranks), Meter(network, ranks)
        before = machine.matmul_rate(stepper.dtype, device)

        feed, numbers, memory = Feed(objective, train, ranks), count(), None
        with closing(prefetched(feed.training(tokens, 0, 0, 0))) as portions:

            def step() -> None:
                nonlocal memory
                number, portion = next(numbers), next(portions)
                candidates = sampler.draw(number) if sampler else None
                # A rate that keeps the weights near their start, whatever the recipe's warm-up.
                loss, memory = stepper.step(number, portion, memory, 1e-5, candidates)
                meter.add(loss, portion, len(candidates.ids_C) if candidates else None)

            seconds = self._time(step, meter.reset)
        peak = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else None
        # A shared machine's speed drifts, so its rate is taken on both sides of the steps.
        rate = (before + machine.matmul_rate(stepper.dtype, device)) / 2
        is_bert = isinstance(settings, BertSettings)
        return Speed(
            model=model,
            device=machine.name_of(device),
            precision=str(stepper.dtype).removeprefix("torch."),
            parameters=sum(parameter.numel() for parameter in network.parameters()),
            seconds_per_step=seconds / self.steps,
            tokens_per_second=meter.tokens / seconds,
            flop_per_second=meter.flop / seconds,
            matmul_flop_per_second=rate,
            peak_gpu_bytes=peak,
            stock_tokens_per_second=(
                self._stock_bert(objective, settings, tokens, stepper.dtype) if is_bert else None
            ),
        )

    @property
    def _warm_up(self) -> int:
        return _WARM_UP_STEPS[self.device.type]

    def _time(
        self, step: Callable[[], object], on_start: Callable[[], None] = lambda: None
    ) -> float:
        def repeat(times: int) -> float:
            return machine.seconds_for(lambda: [step() for _ in range(times)], self.device)

        repeat(self._warm_up)
        if self.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(self.device)
        on_start()
        return repeat(self.steps)

    def _stock_bert(
        self, objective: Objective, settings: NetworkSettings, tokens: Tokens, dtype: torch.dtype
    ) -> float:
        from morphlm.benchmark.stock_bert import StockBert, padded  # transformers loads slowly
        from morphlm.models.bert import Bert

        assert isinstance(objective.network, Bert)
        with self.device:
            stock = StockBert(objective.network.config, settings.train, dtype, self.device)
        epoch, rows = objective.training_epoch(tokens, 0, 0), range(settings.train.rows)
        batches = [padded(epoch.batch(step, rows)) for step in range(self._warm_up + self.steps)]
        real = sum(int((ids != PAD).sum()) for ids, _ in batches[self._warm_up :])
        return real / self._time(lambda: stock.step(*batches.pop(0)))
