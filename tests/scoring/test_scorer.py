import math
import random

import pytest
import torch

import morphlm
from morphlm.scoring import batching
from morphlm.scoring.totals import Totals
from morphlm.settings import NormalizeSettings


def test_a_score_does_not_depend_on_its_neighbours(model_dir, sentences):
    model, lines = morphlm.load(model_dir), [*sentences[:60], sentences[0]]
    alone = {line: model.score([line])[0] for line in lines}
    random.Random(0).shuffle(lines)
    assert model.score(lines) == pytest.approx([alone[line] for line in lines], abs=1e-3)
    assert model.score(lines) == model.score(lines)


def test_the_callers_autocast_does_not_reach_the_score(model_dir):
    model = morphlm.load(model_dir)
    expected = model.score(["kaksi tohvelia"])
    with torch.autocast("cpu", torch.bfloat16):
        assert model.score(["kaksi tohvelia"]) == expected


@pytest.mark.parametrize(("backend", "lower"), [("cuda", "tf32"), ("mkldnn", "bf16")])
def test_the_callers_matmul_precision_is_set_aside_while_scoring(model_dir, backend, lower):
    """Only some hardware acts on the setting, so the scores alone would not show it."""
    model, matmul, seen = morphlm.load(model_dir), getattr(torch.backends, backend).matmul, set()
    for module in model.model.network.modules():
        module.register_forward_hook(lambda *_: seen.add(matmul.fp32_precision))
    before, matmul.fp32_precision = matmul.fp32_precision, lower
    try:
        model.score(["kaksi tohvelia"])
        assert (seen, matmul.fp32_precision) == ({"ieee"}, lower)
    finally:
        matmul.fp32_precision = before


def test_the_first_token_is_scored_and_tiny_input_is_finite(model_dir):
    model = morphlm.load(model_dir)
    scores = model.score(["kissa", "koira", "on", "ja", ""])
    assert len(set(scores)) == 5
    assert all(map(math.isfinite, scores))
    assert (scores[-1] == 0) == (model.measure() == "pseudo_perplexity")
    assert model.score([]) == []


def test_every_token_of_a_long_line_is_scored_in_bounded_batches(model_dir, sentences, monkeypatch):
    model, line = morphlm.load(model_dir), " ".join(" ".join(sentences).split()[:3000])
    network, sizes, predicted = model.model.network, [], []

    def counted(function, counts, size):
        return lambda first, *rest: counts.append(size(first)) or function(first, *rest)

    if model.measure() == "perplexity":
        network.hidden = counted(network.hidden, sizes, torch.numel)
    else:
        read = counted(network.reader(), sizes, torch.numel)
        network.reader = lambda: read
    monkeypatch.setattr(batching, "linear", counted(batching.linear, predicted, len))
    [row] = model.rows([line])
    assert row["words"] == 3000
    assert sum(predicted) == row["tokens"] > 3000
    assert max(sizes) <= 2048
    assert max(predicted) <= 1024


@pytest.mark.parametrize("name", ["transformer_xl", "bert"])
def test_a_uniform_models_perplexity_is_its_vocabulary_size(make_model, sentences, name):
    folder = make_model(name, edit=lambda network: [p.data.zero_() for p in network.parameters()])
    model = morphlm.load(folder)
    [scores] = model.evaluate([sentences[:9]])
    figures = Totals().plus(scores).figures(model.measure(), "sentence")
    size = len((folder / "vocab.txt").read_text("utf-8").splitlines())
    ends = 9 if name == "transformer_xl" else 0
    words = len(" ".join(sentences[:9]).split())
    assert figures["per_token"] == pytest.approx(size, rel=1e-5)
    assert figures["tokens"] == len(model.model.tokenizer.encode(sentences[:9]).ids) + ends
    assert figures["per_word"] == pytest.approx(size ** (figures["tokens"] / (words + ends)), 1e-4)


def test_a_model_applies_its_own_normalisation(make_model):
    cased = make_model("transformer_xl", normalize=NormalizeSettings(lowercase=False))
    assert len(set(morphlm.load(cased).score(["Talo", "talo!", "talo"]))) == 2
    assert len(set(morphlm.load(make_model("transformer_xl")).score(["Talo", "talo"]))) == 1


def test_marked_sentences_need_their_marking(model_dir):
    model = morphlm.load(model_dir)
    assert model.score(["talo+ +ssa"], marking="+m+") == model.score(["talossa"])
    with pytest.raises(morphlm.InputError, match=r"marking='\+m\+'"):
        model.score(["talo+ +ssa"])
    with pytest.raises(morphlm.InputError, match="one string"):
        model.score("talossa")
