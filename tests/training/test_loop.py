import math
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import morphlm
from morphlm.models.weights import read_tensors
from morphlm.scoring.totals import Totals
from morphlm.training import budget, loop, worker
from morphlm.training.curve import read_curve
from morphlm.training.ranks import Ranks
from morphlm.training.task import Callbacks
from tests.training.support import DEVICES, MODELS, assert_same_weights, checkpoints, train


@pytest.fixture
def a_second_a_step(monkeypatch):
    """Time that passes only as steps are taken."""
    now, real = SimpleNamespace(seconds=0.0), loop.Engine.step

    def step(*arguments):
        now.seconds += 1
        return real(*arguments)

    monkeypatch.setattr(loop.Engine, "step", step)
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    return now


def copying(source, target, at_step):
    """An `on_point` that leaves `target` as a kill at that step would have left `source`."""
    return lambda point: point["step"] == at_step and shutil.copytree(source.folder, target.folder)


@pytest.mark.parametrize(
    ("model", "context"),
    [("transformer_xl", "sentence"), ("transformer_xl", "stream"), ("bert", "sentence")],
)
def test_a_run_stopped_in_mid_epoch_ends_as_the_unbroken_one(make_task, model, context):
    unbroken, broken = (
        make_task(model, name, context, log_every=1, validate_every=20) for name in "ab"
    )
    train(unbroken)
    for step in (7, 33):
        with pytest.raises(KeyboardInterrupt):
            train(broken, stop_at=step)
    assert train(broken)[1][0]["step"] == 31
    assert_same_weights(broken, unbroken)
    curves = [[p["train_loss"] for p in read_curve(task.folder)] for task in (broken, unbroken)]
    assert curves[0] == curves[1]
    assert read_curve(broken.folder)[-1]["epoch"] > 1
    kept = sorted(file.name for file in Path(broken.folder, "checkpoints").iterdir())
    assert kept == [f"{name}.safetensors" for name in ("best", "step-000000035", "step-000000040")]


@pytest.mark.parametrize("kind", ["cut short", "one bit", "empty"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(make_task, kind):
    unbroken, broken = (make_task("transformer_xl", name, steps=12) for name in "ab")
    train(unbroken, on_point=copying(unbroken, broken, at_step=10))
    newest = checkpoints(broken)[-1]
    data = bytearray(newest.read_bytes())
    data[len(data) // 2] ^= kind == "one bit"
    newest.write_bytes({"cut short": data[:-100], "one bit": data, "empty": b""}[kind])
    assert f"{newest.name} is damaged" in train(broken)[1][0]
    assert_same_weights(broken, unbroken)


def test_a_damaged_checkpoint_does_not_count_among_the_last_two(make_task):
    task = make_task("transformer_xl", "a")
    with pytest.raises(KeyboardInterrupt):
        train(task, stop_at=20)
    checkpoints(task)[-1].write_bytes(b"")
    with pytest.raises(KeyboardInterrupt):
        train(make_task("transformer_xl", "a", checkpoint_every=7), stop_at=21)
    assert [file.stem for file in checkpoints(task)] == ["step-000000015", "step-000000021"]


def test_a_wide_network_starts_as_well_as_a_narrow_one(make_task):
    task = make_task("transformer_xl", "a", steps=1, network={"width": 1024})
    narrow = make_task("transformer_xl", "b", steps=1, network={"width": 256})
    assert train(task)[1][0]["train_loss"] < train(narrow)[1][0]["train_loss"] + 0.5


@MODELS
def test_validating_does_not_change_training_but_the_seed_does(make_task, model):
    rarely, often = (
        make_task(model, "a", steps=10, validate_every=99),
        make_task(model, "b", steps=10, validate_every=3),
    )
    reseeded = replace(make_task(model, "c", steps=10), seed=1)
    for task in (rarely, often, reseeded):
        train(task)
    assert_same_weights(rarely, often)
    assert (
        read_curve(rarely.folder)[-1]["validation_loss"]
        == (read_curve(often.folder)[-1]["validation_loss"])
    )
    with pytest.raises(AssertionError):
        assert_same_weights(rarely, reseeded)


def test_the_model_kept_is_the_best_by_validation_not_the_last(make_task, sentences):
    task = make_task(
        "transformer_xl",
        "a",
        steps=150,
        learning_rate=0.02,
        precision="float32",
        validate_every=30,
        checkpoint_every=150,
    )
    summary, news = train(task)
    losses = [point["validation_loss"] for point in news if "validation_loss" in point]
    assert summary["best_validation_loss"] == min(losses) < losses[-1] - 0.05
    [scores] = morphlm.load(f"{task.folder}/model").evaluate([sentences[14:30]])
    totals = Totals().plus(scores)
    assert totals.nll / totals.tokens == pytest.approx(min(losses), abs=1e-4)


@MODELS
def test_training_learns_its_text(make_task, model):
    task = make_task(model, "a", steps=140, batch_size=8, learning_rate=6e-3, checkpoint_every=140)
    _, news = train(replace(task, settings=task.settings.model_copy(update={"width": 64})))
    assert news[-1]["train_loss"] < news[0]["train_loss"] - 0.7


@pytest.mark.parametrize("optimizer", ["adamw", "muon", "normuon"])
def test_a_run_that_overflows_stops_and_saves_nothing_broken(make_task, optimizer):
    task = make_task("transformer_xl", "a", learning_rate=1e30, optimizer=optimizer)
    with pytest.raises(morphlm.InputError, match=r"diverged by step 5.*finite"):
        train(task)
    assert not Path(task.folder).exists()


def test_a_run_that_collapses_stops_and_keeps_its_checkpoints_from_before(make_task, monkeypatch):
    monkeypatch.setattr(loop, "learning_rate", lambda _, place: 5 if place.start >= 60 else 0.01)
    task = make_task("transformer_xl", "a", steps=1000, checkpoint_every=20, validate_every=100)
    with pytest.raises(morphlm.InputError, match=r"diverged by step 260.*stayed there"):
        train(task)
    assert [file.stem for file in checkpoints(task)] == ["step-000000040", "step-000000060"]


@MODELS
def test_a_budget_in_epochs_ends_with_the_last_batch_of_the_last(make_task, model):
    task = make_task(model, "a", epochs=3, batch_size=8, log_every=1)
    epochs = [point["epoch"] for point in train(task)[1]]
    assert [epoch for epoch in epochs if epoch % 1 == 0] == [1, 2, 3]
    assert epochs[-1] == 3
    assert train(task)[1] == []


def test_a_budget_in_minutes_counts_only_the_training_that_was_kept(make_task, a_second_a_step):
    task = make_task("transformer_xl", "a", minutes=1, warmup=0.2, learning_rate=0.012, log_every=1)
    with pytest.raises(KeyboardInterrupt):
        train(task, stop_at=33)
    a_second_a_step.seconds += 1000
    train(task)
    curve = read_curve(task.folder)
    assert [point["step"] for point in curve] == list(range(1, 63))  # a start's first is free
    assert (curve[-1]["seconds"], curve[-1]["progress"]) == (60, 1)
    at = {point["seconds"]: point for point in curve}
    rates = [at[seconds]["learning_rate"] for seconds in (6, 12, 37, 60)]
    assert rates == pytest.approx([0.006, 0.012, 0.006, 0.00025])
    assert at[45]["seconds_left"] == pytest.approx(15)


def test_checkpoints_are_also_saved_by_time(make_task, a_second_a_step):
    task = make_task(
        "bert", "a", steps=95, checkpoint_minutes=0.45, checkpoint_every=1000, log_every=5
    )
    saved = set()
    _, news = train(task, on_point=lambda _: saved.update(f.stem[5:] for f in checkpoints(task)))
    assert sorted(map(int, saved)) == [30, 60, 90, 95]
    assert [point["seconds_left"] for point in news[:3]] == pytest.approx([90, 85, 80])


def test_validating_is_time_spent_but_does_not_slow_the_pace(
    make_task, a_second_a_step, monkeypatch
):
    def slowly(*_):
        a_second_a_step.seconds += 100
        return 1.0

    monkeypatch.setattr(loop.Engine, "mean_loss", slowly)
    _, news = train(make_task("bert", "a", steps=20, log_every=5, validate_every=10))
    assert (news[2]["seconds"], news[2]["seconds_left"]) == (114, 5)


def test_it_stops_early_and_stays_stopped(make_task):
    task = make_task(
        "transformer_xl",
        "a",
        steps=1000,
        learning_rate=0.02,
        warmup=0,
        patience=3,
        validate_every=10,
    )
    with pytest.raises(KeyboardInterrupt):
        train(task, stop_at=20)
    summary, _ = train(task)
    assert 20 < summary["steps"] == summary["best_step"] + 30 < 1000
    assert train(task) == (summary, [])


@MODELS
def test_init_starts_from_a_finished_model_and_learns_the_new_text(make_task, model):
    settings = {
        "learning_rate": 0.01,
        "steps": 60,
        "checkpoint_every": 60,
        "network": {"dropout": 0},
    }
    first = make_task(model, "a", **settings)
    before, _ = train(first)
    init = f"{first.folder}/model"
    still = replace(make_task(model, "b", steps=1, learning_rate=1e-12), init=init, seed=5)
    train(still)
    weights = [read_tensors(f"{task.folder}/model/model.safetensors") for task in (first, still)]
    torch.testing.assert_close(*weights, atol=1e-9, rtol=0)
    second = replace(make_task(model, "c", **settings), train_shards=first.validation_shards)
    after, _ = train(replace(second, init=init))
    assert after["best_validation_loss"] < before["best_validation_loss"] - 0.3


@DEVICES
@MODELS
def test_mixed_precision_follows_float32_and_resumes(make_task, monkeypatch, device, model):
    """From random weights, whose loss falls by far more than any rounding moves it."""
    monkeypatch.setattr("morphlm.training.precision._FIRST_SCALE", 256.0)  # no step is skipped

    def task(name, precision):
        network = {"dropout": 0, "initialization": "original"}
        settings = {"optimizer": "muon", "learning_rate": 0.01, "network": network}
        pace = {"steps": 40, "checkpoint_every": 30, "log_every": 5}
        return make_task(model, name, precision=precision, **settings, **pace)

    def curve(task, **options):
        return [point["train_loss"] for point in train(task, device=device, **options)[1]]

    exact = curve(task("exact", "float32"))
    for precision in ("bfloat16", "float16"):
        unbroken, broken = task(precision, precision), task(f"{precision} broken", precision)
        mixed = curve(unbroken, on_point=copying(unbroken, broken, at_step=30))
        assert mixed != exact
        assert mixed == pytest.approx(exact, abs=0.05)
        assert mixed[-1] < mixed[0] - 0.5
        # A GPU adds in no fixed order.
        assert curve(broken) == pytest.approx(mixed[6:], abs=0 if device == "cpu" else 0.05)


@DEVICES
@MODELS
def test_a_trained_model_scores_the_same_on_a_cpu(make_task, sentences, device, model):
    task = make_task(model, "a", steps=10)
    summary, _ = train(task, device=device)
    assert math.isfinite(summary["best_validation_loss"])
    there = morphlm.load(f"{task.folder}/model", device=device).score(sentences[:20])
    on_cpu = morphlm.load(f"{task.folder}/model", device="cpu")
    assert there == pytest.approx([on_cpu.score([s])[0] for s in sentences[:20]], abs=1e-3)


def test_a_halt_saves_the_step_and_the_run_can_go_on(make_task):
    unbroken, halted = (make_task("lstm", name, checkpoint_every=1000) for name in "ab")
    train(unbroken)
    points = []
    assert (
        worker.train(
            halted, Ranks(), Callbacks(points.append, should_stop=lambda: len(points) == 2)
        )
        is None
    )
    assert [file.stem for file in checkpoints(halted)] == ["step-000000030"]
    train(halted)
    assert_same_weights(halted, unbroken)
