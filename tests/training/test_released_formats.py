"""Checkpoints and model folders of each format, and what their own version made of them."""

import json
import shutil

import pytest

import morphlm
from morphlm.models.description import Description
from morphlm.models.folder import export
from morphlm.settings import NormalizeSettings
from morphlm.training.curve import read_curve
from morphlm.training.task import Task
from tests.support import ROOT, tiny_settings
from tests.training.support import train

DATA = ROOT / "tests" / "data"
NETWORKS = [(1, "transformer_xl"), (1, "bert"), (2, "transformer_xl"), (2, "bert"), (2, "lstm")]
NETWORKS += [(3, "transformer_xl")]
MODELS = [*NETWORKS, (3, "transformer_xl+ngram")]


def stored(version, model):
    folder = DATA / f"format_{version}"
    return folder / model, json.loads((folder / "expected.json").read_text("utf-8"))[model]


@pytest.mark.parametrize(("version", "model"), MODELS)
def test_a_model_gives_the_scores_that_it_gave(version, model):
    folder, expected = stored(version, model)
    actual = morphlm.load(folder / "model").score(expected["scores"])
    assert actual == pytest.approx(list(expected["scores"].values()), abs=1e-3)


@pytest.mark.parametrize(("version", "model"), [x for x in MODELS if x[0] > 1])
def test_a_model_is_written_in_the_oldest_format_that_holds_it(tmp_path, version, model):
    folder = stored(version, model)[0] / "model"
    export(str(folder), str(tmp_path))
    assert json.loads((tmp_path / "morphlm.json").read_text())["format"] == version
    old, new = (json.loads((x / "config.json").read_text()) for x in (folder, tmp_path))
    assert new.keys() == old.keys() or model == "bert"  # whose keys are transformers'


@pytest.mark.parametrize(("version", "model"), NETWORKS)
def test_a_run_goes_on_from_its_checkpoint_as_it_did(tmp_path, version, model):
    folder, expected = stored(version, model)
    shutil.copytree(folder / "checkpoints", tmp_path / "checkpoints")
    settings = {"steps": 40, "batch_size": 3, "learning_rate": 0.01, "precision": "float32"}
    settings |= {"optimizer": ["adamw", "muon", "normuon"][version - 1]}
    settings |= {"morph_embeddings": version == 3}
    shape = {"attention_gate": True, "last_layer_embedding": True} if version == 3 else {}
    task = Task(
        description=Description(model=model, marking="+m", context="sentence"),
        normalize=NormalizeSettings(),
        settings=tiny_settings(model, train=settings, **shape),
        seed=0,
        tokenizer_folder=str(folder / "model"),
        train_shards=[str(DATA / "format_1/train.parquet")],
        validation_shards=[str(DATA / "format_1/validation.parquet")],
        folder=str(tmp_path),
    )
    assert [point["step"] for point in train(task)[1]] == [30, 40]
    losses = [point["train_loss"] for point in read_curve(task.folder)]
    assert losses == pytest.approx(expected["losses"], abs=1e-4)
