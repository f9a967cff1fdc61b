import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import morphlm
from morphlm.models.description import Description
from morphlm.scoring.totals import Totals
from morphlm.settings import NormalizeSettings, TrainSettings
from morphlm.subwords.markings import MARKINGS
from morphlm.subwords.tokenizer import Tokenizer
from morphlm.tables import write_table
from morphlm.training import worker
from morphlm.training.curve import read_curve
from morphlm.training.optimizer import learning_rate
from morphlm.training.ranks import Ranks
from morphlm.training.task import Task
from tests.support import tiny_settings

MODELS = pytest.mark.parametrize("model", ["transformer_xl", "bert"])


@pytest.fixture
def make_task(learned, sentences, tmp_path):
    tokenizer = Tokenizer(learned.lexicon, MARKINGS["+m"])
    tokenizer.save(str(tmp_path))
    write_table(str(tmp_path / "train"), tokenizer.encode(sentences[:14]).to_table())
    write_table(str(tmp_path / "validation"), tokenizer.encode(sentences[14:30]).to_table())

    def make(model, name, context="sentence", **train):
        train = {"steps": 40, "rows": 3, "checkpoint_every": 5, "validate_every": 10, **train}
        train["embedding_boost"] = 2
        return Task(
            description=Description(model=model, marking="+m", context=context),
            normalize=NormalizeSettings(),
            settings=tiny_settings(model, dropout=0.1, train=train),
            seed=0,
            tokenizer_folder=str(tmp_path),
            train_shards=[str(tmp_path / "train")],
            validation_shards=[str(tmp_path / "validation")],
            folder=str(tmp_path / name),
        )

    return make


def train(task, stop_at=None, ranks=None):
    news = []

    def report(item):
        news.append(item)
        if isinstance(item, dict) and item["step"] == stop_at:
            raise KeyboardInterrupt

    return worker.train(task, ranks or Ranks(), report), news


def final_weights(task):
    from morphlm.models.weights import read_tensors

    tensors = read_tensors(str(max(Path(task.folder, "checkpoints").glob("step-*"))))
    return {name: value for name, value in tensors.items() if name.startswith("weights/")}


def assert_same_weights(first, second):
    torch.testing.assert_close(final_weights(first), final_weights(second), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("model", "context"),
    [("transformer_xl", "sentence"), ("transformer_xl", "stream"), ("bert", "sentence")],
)
def test_a_run_stopped_in_mid_epoch_ends_as_the_unbroken_one(make_task, model, context):
    unbroken, broken = (make_task(model, name, context, log_every=1) for name in "ab")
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


def test_a_damaged_checkpoint_falls_back_to_the_one_before(make_task):
    unbroken, broken = (make_task("transformer_xl", name) for name in "ab")
    train(unbroken)
    with pytest.raises(KeyboardInterrupt):
        train(broken, stop_at=20)
    newest = max(Path(broken.folder, "checkpoints").glob("step-*"))
    newest.write_bytes(newest.read_bytes()[:-100])
    assert f"{newest.name} is damaged" in train(broken)[1][0]
    assert_same_weights(broken, unbroken)


@MODELS
def test_validating_does_not_change_training_but_the_seed_does(make_task, model):
    rarely, often = (
        make_task(model, "a", validate_every=99),
        make_task(model, "b", validate_every=3),
    )
    reseeded = replace(make_task(model, "c"), seed=1)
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
    task = make_task("transformer_xl", "a", steps=150, learning_rate=0.02)  # it overfits
    summary, news = train(task)
    losses = [point["validation_loss"] for point in news if "validation_loss" in point]
    assert summary["best_validation_loss"] == min(losses) < losses[-1] - 0.05
    [scores] = morphlm.load(f"{task.folder}/model").evaluate([sentences[14:30]])
    totals = Totals().plus(scores)
    assert totals.nll / totals.tokens == pytest.approx(min(losses), abs=1e-4)


@MODELS
def test_training_learns_its_text(make_task, model):
    task = make_task(model, "a", steps=300, rows=8, learning_rate=3e-3, checkpoint_every=300)
    _, news = train(replace(task, settings=task.settings.model_copy(update={"width": 64})))
    assert news[-1]["train_loss"] < news[0]["train_loss"] - 0.7


def test_a_diverging_run_stops_and_saves_nothing_broken(make_task):
    task = make_task("transformer_xl", "a", learning_rate=1e30)
    with pytest.raises(morphlm.InputError, match="diverged by step 5"):
        train(task)
    assert not Path(task.folder).exists()


def test_the_schedule_rises_then_falls():
    settings = TrainSettings(steps=6, warmup=1 / 3, learning_rate=4)
    assert [learning_rate(settings, step) for step in range(6)] == [2, 4, 4, 3, 2, 1]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@MODELS
def test_a_model_trained_on_a_gpu_scores_the_same_on_a_cpu(make_task, sentences, model):
    task = make_task(model, "a")
    summary, _ = train(task, ranks=Ranks(device=torch.device("cuda")))
    assert math.isfinite(summary["best_validation_loss"])
    on_gpu, on_cpu = (
        morphlm.load(f"{task.folder}/model", device=device).score(sentences[:50])
        for device in ("cuda", "cpu")
    )
    assert on_gpu == pytest.approx(on_cpu, abs=1e-3)
