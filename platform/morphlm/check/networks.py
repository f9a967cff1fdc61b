"""The checks of one model: its steps and its scores on a device, against float32 on the CPU."""

from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from typing import cast

import numpy as np
import torch

from morphlm.arrays import Array
from morphlm.benchmark.text import (
    made_up_morphs,
    made_up_tokens,
    sentence_lengths,
    tokens_for_steps,
)
from morphlm.check.findings import Failed
from morphlm.models.base import CausalNetwork, MaskedNetwork, Network
from morphlm.models.devices import ieee_float32
from morphlm.models.fusion import Mode, use_mode
from morphlm.models.registry import network_class
from morphlm.models.spec import NetworkSettings
from morphlm.scoring import likelihood, pseudo_likelihood
from morphlm.settings import Context, Family
from morphlm.subwords.tokens import Tokens
from morphlm.training.engine import Engine
from morphlm.training.estimates import PAPERS_VOCABULARY
from morphlm.training.fast_path import plain_path, release_memory, verified_path
from morphlm.training.input_errors import as_input_errors
from morphlm.training.ranks import Ranks
from morphlm.training.self_check import SampleSteps, Snapshot, fill_zero_matrices
from morphlm.training.worker import objective_for, sampler_for, target_counts

_CPU = torch.device("cpu")
_SMALL_VOCABULARY = 4001
_SCORED_LENGTHS = [3, 11, 40]
_SCORE_ERROR = 1e-3


@dataclass(frozen=True)
class NetworkChecks:
    """The checks of one model. Comparisons use few layers and rows, so that a CPU keeps up."""

    model: str
    settings: NetworkSettings
    context: Context
    device: torch.device
    layers: int

    def steps(self) -> str:
        """Compare losses, gradients and updates. The device reads each batch in two halves."""
        exact = self._small(precision="float32", micro_batch_size=None)
        own = self._small(micro_batch_size=2)
        network, text = self._network(exact, _SMALL_VOCABULARY), _text(exact, _SMALL_VOCABULARY)
        tested = _engine(deepcopy(network).to(self.device), own, self.device)
        reference = _engine(network, exact, _CPU)
        sampler = sampler_for(target_counts(text, reference.objective), own.train, 0)
        epoch = reference.objective.training_epoch(text, 0, 0)
        right, given = (
            SampleSteps.of(plain_path(s).loader, epoch, sampler) for s in (reference, tested)
        )
        on_cpu, on_device = Snapshot(reference, rounding=tested.dtype), Snapshot(tested)
        with use_mode(Mode(dropout="off")):
            on_cpu.expected_gradients(reference, right).check(on_device.gradients(tested, given))
        gradients = on_device.last_gradients()
        expected = on_cpu.expected_updates(reference, gradients, 1)
        expected.check(on_device.updates(tested, gradients, 1))
        precision = str(tested.dtype).removeprefix("torch.")
        return f"{len(given.batches)} steps in {precision} agree with float32 on the CPU"

    def scores(self) -> str:
        """Compare each token's score. The CPU takes a sentence at a time, the device them all."""
        network = self._network(self._small(), _SMALL_VOCABULARY).eval()
        alone = [made_up_tokens(np.array([n]), _SMALL_VOCABULARY, 1) for n in _SCORED_LENGTHS]
        ids = np.concatenate([sentence.ids for sentence in alone])
        together = Tokens(ids, np.ones(len(ids), bool), np.cumsum([0, *_SCORED_LENGTHS]))
        family = self.settings.family
        expected = np.concatenate([_logprobs(network, sentence, family) for sentence in alone])
        error = np.abs(_logprobs(network.to(self.device), together, family) - expected).max()
        if not error < _SCORE_ERROR:
            raise Failed(f"a token's log-probability is off by {error:.2g}")
        return f"{len(expected)} log-probabilities are within {error:.0e} of the CPU's"

    def full_size(self, compiles: bool, captures: bool) -> str:
        """Take steps of the recipe's own size, on the fast path if either part is asked for."""
        settings = self.settings
        release_memory()
        with self.device:
            network = self._network(settings, PAPERS_VOCABULARY)
        text, engine = _text(settings, PAPERS_VOCABULARY), _engine(network, settings, self.device)
        sampler = sampler_for(target_counts(text, engine.objective), settings.train, 0)
        with as_input_errors(self.model):
            path, memory = plain_path(engine), None
            if compiles or captures:
                path = verified_path(engine, settings, text, sampler, compiles, captures)
            for step, batch in enumerate(islice(path.loader.training_batches(text, 0, 0, 0), 2)):
                candidates = sampler.draw(step) if sampler else None
                loss, memory = path.engine.step(step, batch, memory, 1e-5, candidates)
        if not loss.isfinite():
            raise Failed("the loss is not finite")
        if settings.train.compile == "auto":
            return f"steps fit, on {path.name}; train.compile=true also tries compiling"
        return f"steps fit, on {path.name}"

    def _small(self, **train: object) -> NetworkSettings:
        changed = self.settings.train.model_copy(update={"batch_size": 4, **train})
        layers = min(self.layers, self.settings.layers)
        return self.settings.model_copy(update={"layers": layers, "train": changed})

    def _network(self, settings: NetworkSettings, vocabulary_size: int) -> Network:
        torch.manual_seed(0)
        network = network_class(self.model).create(settings, vocabulary_size, self.context)
        fill_zero_matrices(network.parameters())  # now, since each device would draw its own
        return network


def _text(settings: NetworkSettings, vocabulary_size: int) -> Tokens:
    return made_up_tokens(sentence_lengths(None), vocabulary_size, tokens_for_steps(settings, 8))


def _engine(network: Network, settings: NetworkSettings, device: torch.device) -> Engine:
    objective = objective_for(network, settings, made_up_morphs(len(network.token_embedding)))
    return Engine(objective, settings.train, 0, Ranks(device=device))


def _logprobs(network: Network, tokens: Tokens, family: Family) -> Array:
    with ieee_float32(), torch.inference_mode():
        if family == "masked":
            return pseudo_likelihood.token_logprobs(cast(MaskedNetwork, network), tokens, "token")
        return likelihood.token_logprobs(cast(CausalNetwork, network), tokens)
