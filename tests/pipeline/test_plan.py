import os
import shutil
from pathlib import Path

import pytest

from morphlm import InputError, storage
from morphlm.pipeline import stages
from morphlm.pipeline.plan import make_plan
from morphlm.recipe import KEYS, flatten, load_recipe
from tests.support import SAMPLE

OPERATIONAL = {"output", "workers", "device", "wait_seconds", "block_bytes", "tracking_uri"}
OTHER_VALUES = {
    "corpus": "sample://test.txt",
    "test": "sample://train.txt",
    "corpus_marking": "none",
    "test_marking": "none",
    "lexicon": "segmentation.txt",
    "subwords.size": 500,
    "subwords.trainer": "reference",
    "subwords.counting": "log",
    "subwords.force_split": "",
    "output": "elsewhere",
    "models": "bert",
    "markings": "+m",
    "context": "stream",
    "workers": 1,
    "device": "auto",
    "tracking_uri": "http://localhost:1",
    "transformer_xl.initialization": "original",
    "bert.initialization": "original",
    "transformer_xl.norm": "post",
    "transformer_xl.head_width": 8,
}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("segmentation.txt").write_text("3 talo + ssa\n")


def plan(**overrides):
    return make_plan(load_recipe("demo", overrides))


def paths(**overrides):
    return {title: stage.path for title, stage in plan(**overrides).stages()}


def changed(**overrides):
    before = paths()
    return {title for title, path in paths(**overrides).items() if path != before[title]}


@pytest.mark.parametrize("key", KEYS)
def test_every_key_but_the_listed_ones_renames_a_stage(key):
    value = flatten(load_recipe("demo").model_dump())[key]
    if key in OTHER_VALUES:
        value = OTHER_VALUES[key]
    elif isinstance(value, bool):
        value = not value
    else:
        value = value * 2 or 1 if isinstance(value, int) else value / 2 or 0.25
    operational = key in OPERATIONAL or key.endswith((".checkpoint_every", ".log_every"))
    assert (paths(**{key: value}) == paths()) == operational


def test_a_change_reaches_only_the_stages_that_depend_on_it():
    everything = set(paths())
    assert changed(seed=1) == {t for t in everything if t.startswith(("train", "score"))}
    assert changed(context="stream") == {t for t in everything if "transformer_xl" in t}
    assert changed(test="sample://train.txt") == {
        t for t in everything if t.endswith(("test", "statistics"))
    }
    assert changed(data_seed=1) == everything - {"read test"}
    assert changed(markings="+m", models="bert") == {"statistics"}


def test_a_revision_renames_its_stage_and_the_later_ones(monkeypatch):
    before = paths()
    monkeypatch.setitem(stages.REVISIONS, "lexicons", 99)
    assert dict(paths().items() & before.items()).keys() == {"read corpus", "read test"}


def test_a_name_follows_content_not_path_or_date():
    copy = Path(shutil.copy(SAMPLE / "train.txt", "copy.txt"))
    assert paths(corpus=copy) == paths()
    stamp = copy.stat()
    copy.write_bytes(copy.read_bytes().replace(b"a", b"o", 1))
    os.utime(copy, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert changed(corpus=copy) == set(paths()) - {"read test"}


def test_a_given_lexicon_is_followed_by_content():
    given = paths(lexicon="segmentation.txt")
    assert paths(lexicon=shutil.copy("segmentation.txt", "copy"), subwords={"alpha": 9}) == given
    Path("segmentation.txt").write_text("4 talo + ssa\n")
    same = paths(lexicon="segmentation.txt").items() & given.items()
    assert dict(same).keys() == {"read corpus", "read test"}


def test_a_file_that_changes_after_it_named_a_stage_is_noticed():
    copy = Path(shutil.copy(SAMPLE / "train.txt", "copy.txt"))
    [file] = plan(corpus=copy).corpus.files
    os.utime(copy, (1, 1))
    file.check_unchanged()
    copy.write_bytes(copy.read_bytes().replace(b"a", b"o", 1))
    with pytest.raises(InputError, match="changed while it was read"):
        file.check_unchanged()


@pytest.mark.parametrize("written", [[], ["train/1", "train/2"], ["train/1", "train/1"]])
def test_a_shard_too_many_or_too_few_is_noticed(written):
    stage = plan().corpus.stage
    storage.write_bytes(f"{stage.folder}/train/1", b"")
    stage.check_files(["train/1"])
    with pytest.raises(InputError, match="changed by something else"):
        stage.check_files(written)


def test_a_finished_stage_keeps_no_draft_of_a_killed_worker():
    stage = plan().corpus.stage
    for name in ("1", f".1{storage.DRAFT_SUFFIX}"):
        storage.write_bytes(f"{stage.folder}/train/{name}", b"rows")
    stage.check_files(["train/1"])
    stage.finish({})
    assert os.listdir(f"{stage.folder}/train") == ["1"]
    assert stage.is_finished()


def test_the_plan_says_what_is_reused_resumed_or_new_and_why():
    first = plan(models="bert", markings="+m")
    for _, stage in first.stages():
        storage.write_bytes(storage.join(stage.folder, "file"), b"12")
        stage.finish({})

    def state(title, **overrides):
        lines = plan(models="bert", markings="+m", **overrides).describe().splitlines()
        return next(line.removeprefix(title).strip() for line in lines if line.startswith(title))

    assert first.is_finished()
    assert state("train bert +m") == "reused"
    assert state("train bert +m", seed=3) == "new (seed 0 -> 3)"
    assert state("read corpus", corpus="sample://test.txt") == "new (corpus changed)"
    model = Path(first.arms[0].model.folder)
    (model / "file").write_bytes(b"1")
    assert state("train bert +m") == "new (some of its files are missing)"
    assert state("score bert +m test") == "new"
    storage.write_bytes(f"{model}/checkpoints/step-1", b"")
    assert state("train bert +m") == "resumed"
