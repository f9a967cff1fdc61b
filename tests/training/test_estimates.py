from dataclasses import replace

import pytest
import torch

from morphlm.models.registry import network_class
from morphlm.recipe import load_recipe
from morphlm.training.estimates import Corpus, Gpu, estimate
from tests.support import SMALLS_BLOCK, tiny_settings

CORPUS = Corpus(vocabulary=1000, tokens=90_000, sentences=10_000)
GPU = Gpu("round", half_flops=1e9, single_flops=1e8, step_seconds=0, layer_seconds=0, spare_bytes=0)


def built(model, settings, vocabulary):
    with torch.device("meta"):
        network = network_class(model).create(settings, vocabulary, "stream")
    return sum(parameter.numel() for parameter in network.parameters())


def cost(model="transformer_xl", workers=1, gpu=GPU, network=None, corpus=CORPUS, **train):
    return estimate(tiny_settings(model, train=train, **network or {}), corpus, workers, gpu)


@pytest.mark.parametrize(
    ("name", "model", "vocabulary", "published", "digits"),
    [
        ("paper", "transformer_xl", 34_519, 89_946_839, 0),
        ("paper-deep", "transformer_xl", 34_519, 76_300_000, -5),
        ("paper", "bert", 34_522, 225_000_000, -5),
    ],
)
def test_the_papers_networks_have_their_published_sizes(name, model, vocabulary, published, digits):
    settings = load_recipe(name).network(model)
    count = built(model, settings, vocabulary)
    assert round(count, digits) == published
    assert settings.parameters(vocabulary) == count


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        ("transformer_xl", {"norm": "pre"}),
        ("transformer_xl", {"norm": "post", "heads": 3, "head_width": 7}),
        ("transformer_xl", {**SMALLS_BLOCK, "heads": 3, "head_width": 7}),
        ("bert", {"layers": 3, "window": 11}),
        ("lstm", {"layers": 3, "highway_layers": 1}),
    ],
)
def test_the_parameter_count_is_the_networks(model, shape):
    settings = tiny_settings(model, **shape)
    assert settings.parameters(41) == built(model, settings, 41)


def test_each_budget_gives_steps_and_epochs():
    # An epoch is 100,000 tokens with their sentence ends, and a step 20 rows of 5.
    by_steps = cost(batch_size=20, steps=500)
    assert (by_steps.tokens_per_step, by_steps.epochs) == (100, 0.5)
    assert cost(batch_size=20, epochs=2.5).steps == 2500
    by_minutes = cost(batch_size=20, minutes=30, workers=4)
    assert by_minutes.gpu_hours == pytest.approx(2, rel=1e-3)
    assert by_minutes.steps == pytest.approx(1800 * 4e9 / (600 * by_minutes.parameters), abs=1)


def test_berts_batch_is_rows_or_sentences():
    assert cost("bert", batch_size=10).tokens_per_step == 240
    sentences = cost("bert", batch_size=10, steps=1000, network={"batch_unit": "sentences"})
    assert (sentences.tokens_per_step, sentences.epochs) == (110, 1)


def test_time_is_the_arithmetic_or_the_launches_whichever_is_longer():
    plain = cost(batch_size=20, steps=3600)
    assert plain.gpu_hours == pytest.approx(6 * plain.parameters * 100 / 1e9)
    assert cost(batch_size=20, steps=3600, precision="float32").gpu_hours == pytest.approx(
        10 * plain.gpu_hours
    )
    slow_host = replace(GPU, step_seconds=1, layer_seconds=10)
    assert cost(batch_size=20, steps=3600, gpu=slow_host).gpu_hours == 1 + 2 * 10
    assert (
        cost(batch_size=20, steps=3600, gpu=slow_host, micro_batch_size=8).gpu_hours
        == 1 + 3 * 2 * 10
    )


def test_each_way_to_save_memory_saves_its_part():
    def memory(**settings):
        return cost("bert", network={"layers": 12}, batch_size=64, **settings).memory

    plain = memory()
    assert (
        memory(micro_batch_size=16).activations
        == memory(workers=4).activations
        == plain.activations / 4
    )
    assert memory(gradient_checkpointing=True).activations < plain.activations / 3
    matrices = 12 * (4 * 16 * 16 + 2 * 16 * 24)
    assert plain.optimizer - memory(optimizer="muon").optimizer == 4 * matrices


def test_the_loss_stops_growing_at_its_chunk():
    small, large, larger = (cost(batch_size=rows).memory.loss for rows in (10, 10**5, 10**6))
    assert large == larger == small * 2**27 / (10 * 5 * 1000)
