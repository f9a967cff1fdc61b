"""The fast path, its graphs and its self-check. `test_inductor.py` adds the real compiler."""

import pytest
import torch

from morphlm.errors import InputError
from morphlm.models import fusion
from morphlm.models.dropout import dropout
from morphlm.models.transformer_xl import network as transformer_xl
from morphlm.recipe import load_recipe
from morphlm.training import cross_entropy, fast_path
from morphlm.training.cuda_graph import CudaGraph
from morphlm.training.estimates import Corpus
from morphlm.training.fast_engine import FastEngine
from morphlm.training.self_check import NotRestored
from tests.training.recorded_graph import record_graphs
from tests.training.support import (
    DEVICES,
    MODELS,
    assert_same_weights,
    compile_with,
    losses,
    no_compiler,
    train,
    without_compiling,
)

EXACT = {"precision": "float32", "log_every": 1}


@DEVICES
@pytest.mark.parametrize(
    ("model", "context", "network", "settings"),
    [
        ("transformer_xl", "sentence", {}, {"candidates": 50, "optimizer": "muon"}),
        ("transformer_xl", "stream", {"memory": 12, "norm": "post"}, {"micro_batch_size": 2}),
        ("transformer_xl", "stream", {"memory": 0}, {"gradient_checkpointing": True}),
        ("bert", "sentence", {"window": 21}, {"micro_batch_size": 2, "optimizer": "muon"}),
        ("bert", "sentence", {"batch_unit": "sentences"}, {"candidates": 50}),
        (
            "transformer_xl",
            "sentence",
            {"attention_gate": True, "last_layer_embedding": True},
            {"candidates": 50, "morph_embeddings": True, "optimizer": "normuon"},
        ),
        ("lstm", "stream", {}, {"micro_batch_size": 2, "candidates": 50}),
    ],
)
def test_it_trains_as_the_plain_path_does(
    make_task, monkeypatch, device, model, context, network, settings
):
    without_compiling(monkeypatch)
    monkeypatch.setitem(cross_entropy._LOGITS_AT_ONCE, device, 20_000)  # several chunks
    settings = {
        "batch_size": 9,
        "epochs": 1.5,
        "network": {"dropout": 0, **network},
        **EXACT,
        **settings,
    }
    plain, fast = (
        make_task(model, str(on), context, compile=on, **settings) for on in (False, True)
    )
    (before, expected), (after, actual) = (train(task, device=device) for task in (plain, fast))
    assert (before["compiled"], after["compiled"]) == (0, 1)
    assert losses(actual) == pytest.approx(losses(expected), abs=1e-4)
    assert_same_weights(fast, plain, atol=2e-4)


def test_a_memory_that_is_still_filling_can_go_on_on_the_plain_path(make_task, monkeypatch):
    without_compiling(monkeypatch)
    settings = {"network": {"dropout": 0, "memory": 30}, "checkpoint_every": 1, "steps": 5, **EXACT}
    plain, moved = (make_task("transformer_xl", name, "stream", **settings) for name in "ab")
    with pytest.raises(KeyboardInterrupt):
        train(make_task("transformer_xl", "b", "stream", compile=True, **settings), stop_at=2)
    assert losses(train(moved)[1]) == pytest.approx(losses(train(plain)[1])[2:], abs=1e-5)


@MODELS
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_replayed_graphs_train_and_resume_as_their_functions_do(
    make_task, monkeypatch, model, precision
):
    """With dropout, accumulation, a changing rate and a changing count of targets."""
    settings = {"compile": True, "optimizer": "muon", "micro_batch_size": 2, "candidates": 50}
    settings |= {"steps": 8, "log_every": 1, "precision": precision}
    settings |= {"morph_embeddings": model != "bert"}
    called, replayed = (make_task(model, name, **settings) for name in "ab")
    without_compiling(monkeypatch)
    expected = losses(train(called)[1])
    without_compiling(monkeypatch, graphs=True)
    graphs = record_graphs(monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        train(replayed, stop_at=6)
    summary, news = train(replayed)
    assert (summary["cuda_graphs"], losses(news)) == (1, expected[5:])
    assert [graph.replays for graph in graphs] == [6 + 2 * 6, 2 + 6, 6 + 2 * 3, 2 + 3]
    assert_same_weights(replayed, called)


def test_graphs_stand_aside_for_recomputing_and_say_so(make_task, monkeypatch):
    without_compiling(monkeypatch, graphs=True)
    summary, news = train(
        make_task("bert", "a", steps=2, compile=True, gradient_checkpointing=True)
    )
    assert (summary["compiled"], summary["cuda_graphs"]) == (1, 0)
    assert news[0] == "no CUDA graph is captured, since train.gradient_checkpointing is set"


def test_graphs_need_no_compiler(make_task, monkeypatch):
    without_compiling(monkeypatch, graphs=True)
    record_graphs(monkeypatch)
    monkeypatch.setattr(fast_path, "compiler_failure", lambda _: "there is none")
    summary, news = train(make_task("bert", "a", steps=2, compile=True, network={"dropout": 0}))
    assert (summary["compiled"], summary["cuda_graphs"]) == (0, 1)
    assert "not compiled (there is none)" in news[0]


def test_a_graph_refuses_another_shape(monkeypatch):
    record_graphs(monkeypatch)
    graph = CudaGraph(torch.neg, torch.device("cpu"))
    graph(torch.ones(3))
    with pytest.raises(ValueError, match="shapes"):
        graph(torch.ones(1))


def _wrapping(monkeypatch, owner, name, wrapper):
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: wrapper(real, *arguments))


def _on_gradient_of_distances(monkeypatch, change):
    def shift(real, scores, keys):
        if fusion.current.mode.compiled:
            scores.register_hook(change)
        return real(scores, keys)

    _wrapping(monkeypatch, transformer_xl, "_relative_shift", shift)


def nan_once_there_is_memory(monkeypatch):
    def step(real, self, batch, memory, candidates):
        result = real(self, batch, memory, candidates)
        if memory is not None:
            self.network.u.grad[0, 0] = torch.nan
        return result

    _wrapping(monkeypatch, FastEngine, "backpropagate", step)


def memory_forgotten(monkeypatch):
    _wrapping(monkeypatch, FastEngine, "_full_memory", lambda real, s, _, n: real(s, None, n))


def one_gradient_halved(monkeypatch):
    _on_gradient_of_distances(monkeypatch, lambda gradient: gradient / 2)


def targets_miscounted(monkeypatch):
    _wrapping(monkeypatch, FastEngine, "_all_targets", lambda real, *given: real(*given) * 1.1)


def rate_frozen(monkeypatch):
    _wrapping(monkeypatch, FastEngine, "update", lambda real, self, _: real(self, 1e-3))


def inputs_not_copied_to_the_graph(monkeypatch):
    def copy_in(real, self, inputs):
        if self._graph is None:
            real(self, inputs)

    _wrapping(monkeypatch, CudaGraph, "_copy_in", copy_in)


def waits_in_a_capture(monkeypatch):
    _on_gradient_of_distances(monkeypatch, lambda gradient: gradient + 0 * gradient.sum().item())


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (nan_once_there_is_memory, "at step 2, the gradient of u is not finite"),
        (memory_forgotten, "at step 2, the "),
        (one_gradient_halved, "at step 1, the gradient of v is off by "),
        (targets_miscounted, "at step 1, the gradient"),
        (rate_frozen, "at step 2, the update"),
        (inputs_not_copied_to_the_graph, "at step 4, the "),
        (waits_in_a_capture, "RuntimeError: "),
    ],
)
def test_a_planted_fault_is_caught_and_the_run_ends_as_a_plain_one(
    make_task, monkeypatch, fault, named, precision
):
    settings = {"steps": 4, "optimizer": "muon", "precision": precision, "context": "stream"}
    plain, faulty = (
        make_task("transformer_xl", str(on), compile=on, **settings) for on in (False, True)
    )
    train(plain)
    without_compiling(monkeypatch, graphs=True)
    record_graphs(monkeypatch)
    fault(monkeypatch)
    summary, (warning, _) = train(faulty)
    assert warning.startswith(f"the fast path failed its self-check ({named}")
    assert summary["compiled"] == summary["cuda_graphs"] == 0
    assert_same_weights(faulty, plain)


def test_weights_that_cannot_be_put_back_end_the_run(make_task, monkeypatch):
    without_compiling(monkeypatch)
    monkeypatch.setattr("morphlm.training.optimizer.Optimizer.load", lambda *_: 1 / 0)
    with pytest.raises(NotRestored):
        train(make_task("lstm", "a", steps=2, compile=True))


def test_without_a_compiler_the_run_warns_and_ends_as_a_plain_one(make_task):
    plain, wishing = (make_task("lstm", str(on), steps=3, compile=on) for on in (False, True))
    train(plain)
    with no_compiler():
        assert "With a C++ compiler" in train(wishing)[1][0]
    assert_same_weights(wishing, plain)


@MODELS
def test_layers_share_their_compilations(make_task, monkeypatch, model):
    graphs, counts = compile_with(monkeypatch, "eager"), []
    depth = {"layers": 5, "highway_layers": 5} if model == "lstm" else {"layers": 5}
    task = make_task(model, "a", steps=12, batch_size=12, compile=True, network=depth, **EXACT)
    _, news = train(task, on_point=lambda _: counts.append(len(graphs)))
    assert len(losses(news)) == 12 < 12 * news[-1]["epoch"], "an epoch's end is among them"
    assert counts[0] == counts[-1] <= 7


def test_hashed_dropout_keeps_its_share_and_draws_anew_for_each_mask_and_call():
    @fusion.region
    def two_masks(x):
        return [dropout(x, 0.25, True) for _ in range(2)]

    torch.manual_seed(0)
    with fusion.use_mode(fusion.Mode(dropout="hashed")):
        masks = torch.stack([*two_masks(torch.ones(256, 256)), *two_masks(torch.ones(256, 256))])
    assert masks.unique().tolist() == pytest.approx([0, 4 / 3])
    assert masks.mean((1, 2)).tolist() == pytest.approx([1] * 4, abs=0.01)
    shifted = torch.cat([masks, masks.roll(1, 1), masks.roll(1, 2)]).flatten(1)
    assert (shifted.corrcoef() - torch.eye(12)).abs().max() < 0.02


@pytest.mark.parametrize(
    ("name", "keys", "device", "expected"),
    [
        ("demo", {}, "cpu", False),
        ("demo", {}, "cuda", False),
        ("small", {"train.steps": 100, "train.precision": "bfloat16"}, "cpu", False),
        ("small", {"train.minutes": 120, "train.precision": "bfloat16"}, "cpu", True),
        ("small", {"train.minutes": 120, "train.precision": "float32"}, "cpu", False),
        ("base", {}, "cuda", True),
        ("base", {"train.compile": False}, "cuda", False),
        ("base", {"train.minutes": 2}, "cuda", False),
        ("paper", {}, "cuda", True),
        ("demo", {"train.compile": True}, "cpu", True),
    ],
)
def test_auto_takes_the_fast_path_for_long_budgets(name, keys, device, expected):
    recipe, corpus = load_recipe(name, keys), Corpus(7000, 230_000_000, 12_000_000)
    for model in recipe.models:
        assert (
            fast_path.wants_fast_path(recipe.network(model), corpus, torch.device(device))
            is expected
        )


def test_any_other_value_is_one_error_that_names_the_three():
    with pytest.raises(InputError, match=r"sometimes.: it should be auto, true or false"):
        load_recipe("demo", {"train.compile": "sometimes"})


def test_auto_decides_by_the_whole_budget_on_resuming_too(make_task, monkeypatch):
    without_compiling(monkeypatch)
    task = make_task(
        "lstm",
        "a",
        minutes=60,
        precision="bfloat16",
        patience=1,
        validate_every=5,
        learning_rate=1,
        warmup=0,
    )
    with pytest.raises(KeyboardInterrupt):
        train(task, stop_at=5)
    assert train(task)[0]["compiled"] == 1
