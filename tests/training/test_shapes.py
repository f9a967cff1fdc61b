"""The fast path's one shape, for the GPU recipes at their own batches and widths."""

from itertools import islice

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from morphlm.benchmark.text import made_up_tokens, sentence_lengths
from morphlm.models.fusion import Mode
from morphlm.models.registry import network_class
from morphlm.recipe import load_recipe
from morphlm.subwords.tokens import PAD
from morphlm.training import cross_entropy
from morphlm.training.data_loader import DataLoader
from morphlm.training.engine import Engine
from morphlm.training.estimates import LOGITS_AT_ONCE, PAPERS_VOCABULARY
from morphlm.training.fast_engine import FastEngine
from morphlm.training.ranks import Ranks
from morphlm.training.shapes import Shape, choose_shape
from morphlm.training.worker import objective_for
from tests.training.support import TOKENS, engine_and_loader

ARMS = [(name, model) for name in ("base", "paper") for model in ("transformer_xl", "bert", "lstm")]
ARMS += [("paper-deep", "transformer_xl")]
aten = torch.ops.aten


class Products(TorchDispatchMode):
    """Notes the sizes and strides of each product's two factors."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.overloadpacket in (aten.mm, aten.addmm, aten.bmm, aten.baddbmm):
            self.seen |= {(*x.shape[-2:], max(x.stride()[-2:])) for x in args[-2:]}
        return operator(*args, **(kwargs or {}))

    def misaligned(self):
        return {sizes for sizes in self.seen if any(size % 8 for size in sizes)}


@pytest.fixture(scope="module")
def text():
    return made_up_tokens(sentence_lengths(None), PAPERS_VOCABULARY, 1_200_000)


@pytest.mark.parametrize(("name", "model"), ARMS)
def test_fifty_steps_have_one_shape_and_no_misaligned_product(monkeypatch, text, name, model):
    """Two layers stand for all, and fake tensors spare the arithmetic."""
    monkeypatch.setitem(cross_entropy._LOGITS_AT_ONCE, "cpu", LOGITS_AT_ONCE)
    monkeypatch.setattr("morphlm.models.transformer_xl.network._CPU_VECTOR", 8)
    monkeypatch.setattr(torch, "lstm", _shape_of_lstm)
    keys = {f"{model}.layers": 2, "train.precision": "float32"}
    recipe = load_recipe(name, keys | {"train.morph_embeddings": False})  # the optimiser's affair
    settings, fake = recipe.network(model), FakeTensorMode(allow_non_fake_inputs=True)
    with fake:
        network = network_class(model).create(settings, PAPERS_VOCABULARY, recipe.context)
        objective = objective_for(network, settings)
        plain = Engine(objective, settings.train, 0, Ranks())
    shape = choose_shape(
        objective, objective.training_epoch(text, 0, 0), range(settings.train.batch_size), None
    )
    batches = list(
        islice(
            DataLoader(objective, settings.train, Ranks(), shape).training_batches(text, 0, 0, 0),
            50,
        )
    )
    micro_batches = [micro_batch for batch in batches for micro_batch in batch.micro_batches]
    assert len({tuple(x.shape for x in micro_batch) for micro_batch in micro_batches}) == 1
    assert len(micro_batches) <= 55, "an overflow is rare"
    assert batches[-1].epoch == (name == "base"), "an epoch's ragged end is among them"

    with fake, Products() as products:
        FastEngine(plain, Mode(aligned=True, dropout="hashed")).backpropagate(batches[0], None)
    assert len(products.seen) > 5
    assert products.misaligned() == set()
    with fake, Products() as unaligned:
        FastEngine(plain, Mode(dropout="hashed")).backpropagate(batches[0], None)
    assert unaligned.misaligned()


def _shape_of_lstm(x_BTD, state, weights, *_, **__):
    """The recurrence is a library's, in float32, and fake tensors would unroll it."""
    return x_BTD.sum(-1, keepdim=True) + weights[1].sum(0), *state


def test_rows_that_overflow_the_shape_go_in_further_parts():
    _, loader = engine_and_loader("bert", network={"mask_rate": 0.9}, batch_size=7)
    epoch = loader.objective.training_epoch(TOKENS, 0, 0)
    [whole] = next(loader.batches(epoch)).micro_batches
    narrow = DataLoader(loader.objective, loader.settings, loader.ranks, Shape(5, 24, 32))
    micro_batches = next(narrow.batches(epoch)).micro_batches
    assert len(micro_batches) > 2
    assert {
        (*micro_batch.ids_BT.shape, *micro_batch.targets_N.shape) for micro_batch in micro_batches
    } == {(5, 24, 32)}

    def pairs(micro_batch):
        real = micro_batch.targets_N != PAD
        return torch.stack(
            [micro_batch.ids_BT.flatten()[micro_batch.chosen_N], micro_batch.targets_N], 1
        )[real]

    assert torch.equal(
        torch.cat([pairs(micro_batch) for micro_batch in micro_batches]), pairs(whole)
    )
