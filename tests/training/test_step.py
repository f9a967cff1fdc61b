from itertools import islice

import numpy as np
import pytest
import torch

from morphlm.training.candidates import Sampler
from morphlm.training.data_loader import prefetched
from morphlm.training.metrics import StepMetrics
from morphlm.training.ranks import Ranks
from tests.training.support import DEVICES, MODELS, NEEDS_GPU, TOKENS, engine_and_loader


def gradients(model, device="cpu", network=None, **train):
    """At the third step, when memory is full; and how many numbers were kept for them."""
    engine, loader = engine_and_loader(model, Ranks(device=torch.device(device)), network, **train)
    memory, kept = None, []
    for batch in islice(loader.training_batches(TOKENS, 0, 0, 0), 3):
        torch.manual_seed(1)
        engine.network.zero_grad()
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: kept.append(x.numel()) or x, lambda x: x
        ):
            _, memory = engine.backpropagate(batch, memory)
    return {name: p.grad.cpu() for name, p in engine.network.named_parameters()}, sum(kept)


def assert_close(actual, expected):
    assert sum(value.abs().max() > 1e-3 for value in expected.values()) > 15
    torch.testing.assert_close(actual, expected, atol=2e-5, rtol=1e-4)


@DEVICES
@MODELS
@pytest.mark.parametrize("micro_batch_size", [1, 3])
def test_accumulating_gives_the_whole_batchs_gradient(model, device, micro_batch_size):
    assert_close(
        gradients(model, device, micro_batch_size=micro_batch_size)[0], gradients(model)[0]
    )


@DEVICES
@MODELS
def test_recomputing_keeps_less_and_draws_the_same_dropout(model, device):
    network = {"dropout": 0.2, "attention_dropout": 0.2}
    (lean, few), (usual, many) = (
        gradients(model, device, network, gradient_checkpointing=gradient_checkpointing)
        for gradient_checkpointing in (True, False)
    )
    assert_close(lean, usual)
    assert few < many / (2 if model == "lstm" else 3)


@NEEDS_GPU
@MODELS
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("optimizer", ["muon", "normuon"])
def test_a_step_never_waits_for_the_gpu(model, precision, optimizer):
    ranks = Ranks(device=torch.device("cuda"))
    engine, loader = engine_and_loader(
        model, ranks, {"dropout": 0.1}, optimizer=optimizer, micro_batch_size=2, precision=precision
    )
    metrics, sampler, memory = StepMetrics(engine.network, ranks), Sampler(np.ones(40), 16, 0), None
    try:
        for number, batch in enumerate(islice(loader.training_batches(TOKENS, 0, 0, 0), 4)):
            candidates = sampler.draw(number) if number % 2 else None
            loss, memory = engine.step(number, batch, memory, 1e-3, candidates)
            metrics.add(loss, batch, None)
            torch.cuda.set_sync_debug_mode("error")  # once the optimiser has made its state
        with pytest.raises(RuntimeError, match="synchronizing"):
            metrics.read()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@DEVICES
def test_an_lstms_recurrence_stays_out_of_autocast(monkeypatch, device):
    real, seen = torch.lstm, []

    def lstm(*arguments, **options):
        seen.append((torch.is_autocast_enabled(device), arguments[0].dtype))
        return real(*arguments, **options)

    monkeypatch.setattr(torch, "lstm", lstm)
    gradients("lstm", device, precision="bfloat16")
    assert set(seen) == {(False, torch.float32)}


def test_float32_is_not_tf32_in_a_step_and_the_processs_flags_stay_as_they_were():
    engine, loader = engine_and_loader("lstm")
    cudnn, during = torch.backends.cudnn, []
    engine.network.embedding.weight.register_hook(lambda _: during.append(cudnn.rnn.fp32_precision))
    engine.step(0, next(loader.training_batches(TOKENS, 0, 0, 0)), None, 1e-3)
    assert (during, cudnn.rnn.fp32_precision, cudnn.allow_tf32) == (["ieee"], "tf32", True)


def test_flop_are_six_times_parameters_times_tokens():
    engine, loader = engine_and_loader("transformer_xl")
    metrics = StepMetrics(engine.network, Ranks())
    metrics.add(torch.ones(()), next(loader.training_batches(TOKENS, 0, 0, 0)), None)
    point, parameters = metrics.read(), sum(p.numel() for p in engine.network.parameters())
    assert point["flop_per_second"] == pytest.approx(6 * parameters * point["tokens_per_second"])


def test_prefetching_keeps_the_order_and_passes_an_error_on():
    def items():
        yield from range(5)
        raise OSError("the disk is gone")

    assert list(prefetched(iter(range(7)))) == list(range(7))
    ready = prefetched(items())
    assert list(islice(ready, 5)) == list(range(5))
    with pytest.raises(OSError, match="disk"):
        next(ready)
