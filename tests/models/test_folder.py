import json
import re
import shutil

import pytest

import morphlm

FILES = [
    "config.json",
    "lexicon.json",
    "model.safetensors",
    "morphlm.json",
    "normalization.json",
    "vocab.txt",
]


@pytest.fixture
def copy(model_dir, tmp_path):
    return shutil.copytree(model_dir, tmp_path / "copy")


def test_a_folder_is_whole_and_can_be_moved(model_dir, copy):
    for_others = {"tokenizer.json", "tokenizer_config.json"}
    assert {file.name for file in copy.iterdir()} == {*FILES, *for_others}
    assert morphlm.load(copy).score(["talo"]) == morphlm.load(model_dir).score(["talo"])


@pytest.mark.parametrize("name", FILES)
def test_a_missing_or_cut_file_is_named(copy, name):
    data = (copy / name).read_bytes()
    (copy / name).write_bytes(data[: len(data) // 2])
    with pytest.raises(morphlm.InputError, match=f"{re.escape(name)}: is damaged"):
        morphlm.load(copy)
    (copy / name).unlink()
    with pytest.raises(morphlm.InputError, match=re.escape(name)):
        morphlm.load(copy)


def test_a_newer_format_is_refused(copy):
    (copy / "morphlm.json").write_text(json.dumps({"format": 4}))
    with pytest.raises(morphlm.InputError, match=r"morphlm\.json: has format 4"):
        morphlm.load(copy)
