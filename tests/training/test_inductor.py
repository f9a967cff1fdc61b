"""Whole trainings under the real compiler, in the precision that this machine would train in."""

import pytest
import torch
from torch._dynamo.utils import counters

from morphlm.models.fusion import compiled
from tests.training.support import NEEDS_REAL_GPU, assert_same_weights, losses, train

# Transformer-XL has `small`'s segment and memory, and so its 97 distances.
CASES = {
    "transformer_xl": (
        {"width": 64, "heads": 2, "feed_forward": 64, "segment": 64, "memory": 32, "dropout": 0},
        {"candidates": 64, "batch_size": 2},
    ),
    "bert": ({"width": 32, "layers": 1, "window": 32, "dropout": 0.1}, {}),
    "lstm": ({"width": 32, "hidden": 32, "layers": 1, "dropout": 0}, {"optimizer": "normuon"}),
}


@pytest.mark.parametrize("model", CASES)
def test_each_model_trains_compiled_and_never_recompiles(make_task, model):
    network, settings = CASES[model]
    settings = {"steps": 12, "log_every": 1, "learning_rate": 0.01, "network": network, **settings}
    plain, fast = (make_task(model, str(on), compile=on, **settings) for on in (False, True))
    before, graphs = counters["stats"]["unique_graphs"], []
    summary, news = train(
        fast, on_point=lambda _: graphs.append(counters["stats"]["unique_graphs"])
    )
    # The paths draw other dropout masks. The self-check has compared them under the same ones.
    assert losses(news) == pytest.approx(
        losses(train(plain)[1]), abs=0.3 if network["dropout"] else 0.05
    )
    assert summary["compiled"] == 1
    assert before + 3 < graphs[0] == graphs[-1]


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() != "AVX512", reason="needs AVX-512")
def test_a_bfloat16_transpose_is_right_on_a_cpu_that_the_compiler_does_not_know(monkeypatch):
    """Attention's backward pass joins the gradients of keys and values by such a pair."""

    def transposes(x):
        parts = x[..., :32], x[..., 32:]
        return [part.permute(1, 3, 0, 2).reshape(-1, 256) * 1 for part in parts]

    monkeypatch.setattr("torch._inductor.config.cpp.march", "native -mtune=generic")
    x = torch.randn(4, 8, 64, 96).bfloat16()
    torch.testing.assert_close(compiled(transposes)(x), transposes(x), atol=0, rtol=0)


@NEEDS_REAL_GPU
@pytest.mark.parametrize(
    ("model", "precision", "compiles"),
    [
        *((model, "bfloat16", True) for model in CASES),
        *((model, "float16", False) for model in CASES),
    ],
)
def test_cuda_graphs_train_and_resume(make_task, monkeypatch, model, precision, compiles):
    """With dropout and accumulation. A GPU adds in no fixed order, so weights differ a little."""
    if not compiles:
        monkeypatch.setattr("morphlm.training.fast_path.compiler_failure", lambda _: "none")
    network = CASES[model][0] | {"dropout": 0.1, "attention_dropout": 0.1}
    settings = {
        "steps": 12,
        "batch_size": 4,
        "micro_batch_size": 2,
        "optimizer": "muon",
        "network": network,
    }
    settings |= {"precision": precision, "compile": True, "log_every": 1}
    unbroken, broken = (make_task(model, name, **settings) for name in "ab")
    summary, news = train(unbroken, device="cuda")
    assert (summary["compiled"], summary["cuda_graphs"]) == (compiles, 1), news[:2]
    with pytest.raises(KeyboardInterrupt):
        train(broken, device="cuda", stop_at=7)
    assert losses(train(broken, device="cuda")[1][-7:]) == pytest.approx(
        losses(news[-7:]), abs=0.01
    )
    assert_same_weights(broken, unbroken, atol=0.01)
    assert not torch.cuda.get_sync_debug_mode()
