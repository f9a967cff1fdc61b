"""`init=MODEL`, as far as the plan."""

import json
import re
import shutil
from pathlib import Path

import pytest

from morphlm import InputError
from morphlm.pipeline.plan.planner import make_plan
from morphlm.pipeline.prepare import lexicon
from morphlm.recipe import describe, load_recipe, parse_overrides
from morphlm.settings import NormalizeSettings
from morphlm.storage.parquet import write_table
from morphlm.subwords.lexicon import Lexicon
from morphlm.subwords.markings import MARKINGS
from morphlm.subwords.tokenizer import build_vocabulary
from tests.support import ROOT, TINY, count_table

CASED = NormalizeSettings(lowercase=False)


@pytest.fixture(autouse=True)
def model(make_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bare.yaml").write_text("corpus: sample://test.txt\noutput: out\n")
    Path("segmentation.txt").write_text("3 talo + ssa\n")
    return Path(shutil.copytree(make_model("transformer_xl", "+m", "stream", CASED), "model"))


def plan(*arguments, recipe="bare.yaml"):
    return make_plan(load_recipe(recipe, parse_overrides(["init=model", *arguments])))


def test_what_the_recipe_leaves_unsaid_follows_the_model(model, capsys):
    made = plan()
    [arm] = made.arms
    assert (arm.title, arm.description.context) == ("transformer_xl +m", "stream")
    assert arm.settings.model_dump().items() >= (TINY | {"segment": 5, "memory": 4}).items()
    assert (arm.init, made.recipe.normalize) == (str(model.absolute()), CASED)
    assert made.given_lexicon.location == str(model.absolute() / "lexicon.json")
    assert not capsys.readouterr().err


def test_a_files_shape_yields_with_a_note_and_its_training_holds(make_model, capsys):
    [arm] = plan(
        f"init={make_model('bert', '+m')}", "corpus=sample://test.txt", recipe="paper"
    ).arms
    shape = arm.settings
    assert (arm.title, shape.layers, shape.width, shape.window) == ("bert +m", 2, 16, 24)
    assert (shape.dropout, shape.batch_unit, shape.train.batch_size) == (0.1, "sentences", 40)
    assert "not the recipe: bert.layers, bert.width" in capsys.readouterr().err


def test_a_model_of_format_1_keeps_its_activation_and_gets_no_gates():
    old = ROOT / "tests" / "data" / "format_1" / "transformer_xl" / "model"
    [arm] = plan(f"init={old}", "corpus=sample://test.txt", recipe="small").arms
    assert (arm.settings.activation, arm.settings.attention_gate) == ("relu", False)


def test_arguments_may_change_what_no_weight_depends_on_or_repeat_the_model():
    changes = {"dropout": 0.2, "segment": 9, "memory": 0, "width": 16}
    arguments = [f"transformer_xl.{key}={value}" for key, value in changes.items()]
    [arm] = plan(*arguments, "context=sentence", "markings=+m", "lexicon=./model").arms
    assert arm.settings.model_dump().items() >= changes.items()
    assert arm.description.context == "sentence"


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("transformer_xl.width=32", "has transformer_xl.width=16"),
        ("transformer_xl.+m.layers=3", "has transformer_xl.layers=2"),
        ("transformer_xl.norm=post", "has transformer_xl.norm=pre"),
        ("transformer_xl.initialization=informed", "has its weights already"),
        ("markings=[+m+,+m]", "has markings=[+m]"),
        ("models=[bert]", "has models=[transformer_xl]"),
        ("normalize.lowercase=true", "has normalize.lowercase=false"),
        ("subwords.size=100", "has its lexicon already"),
        ("lexicon=segmentation.txt", "has another lexicon"),
    ],
)
def test_an_argument_that_contradicts_the_model_is_refused(argument, cause):
    message = f"{argument}: contradicts init=model, which {cause}."
    with pytest.raises(InputError, match=re.escape(message)):
        plan(argument)


def test_the_name_follows_the_weights_not_their_path(model):
    first = plan().arms[0]
    inside = shutil.copytree(model, "out/models/earlier/model")
    assert plan(f"init={inside}").arms[0].model_stage.key == first.model_stage.key
    weights = model / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    second = plan().arms[0]
    assert second.tokens.key == first.tokens.key
    assert second.model_stage.key != first.model_stage.key


def test_the_models_tokens_are_not_those_of_its_lexicon_given_alone():
    given = plan("init=null", "lexicon=model", "normalize.lowercase=false")
    assert given.corpus.stage.key == plan().corpus.stage.key
    assert given.tokens["+m"].key != plan().tokens["+m"].key


def test_new_characters_leave_the_models_token_ids_alone(model):
    write_table("counts.parquet", count_table(["talo", "ßøñ"]))
    lexicon._make(["counts.parquet"], plan().recipe, "model", "made", print)
    vocabulary = build_vocabulary(Lexicon.load("made"), MARKINGS["+m"])
    assert vocabulary == (model / "vocab.txt").read_text(encoding="utf-8").split()


def test_the_filled_in_recipe_reads_back(capsys):
    first = plan(recipe="demo")
    Path("again.yaml").write_text(describe(first.recipe), encoding="utf-8")
    capsys.readouterr()
    assert plan(recipe="again.yaml").arms == first.arms
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    "name",
    [
        "morphlm.json",
        "config.json",
        "model.safetensors",
        "vocab.txt",
        "lexicon.json",
        "normalization.json",
    ],
)
@pytest.mark.parametrize("kept", [None, 0, 0.01, 0.9])
def test_a_missing_or_truncated_file_is_named(model, name, kept):
    data = (model / name).read_bytes()
    (model / name).unlink()
    if kept is not None:
        (model / name).write_bytes(data[: int(kept * len(data))])
    with pytest.raises(
        InputError, match=f"has no {name}" if kept is None else f"{name}: is damaged"
    ):
        plan()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"layers": 3}, "weights for a model of"), ({"width": "wide"}, "config.json: is damaged")],
)
def test_a_configuration_that_does_not_fit_is_refused(model, change, message):
    config = model / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(InputError, match=message):
        plan()
