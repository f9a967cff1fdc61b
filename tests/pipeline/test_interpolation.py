"""`models=NETWORK+ngram`. Ray's part is played here."""

import json
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import morphlm
from morphlm.models.registry import spec_of
from morphlm.recipe import parse_overrides
from morphlm.storage.parquet import read_table
from morphlm.store.lookup import find_model
from morphlm.training import interpolation
from tests.cluster.support import results, sample_lines
from tests.pipeline.in_process import without_a_cluster
from tests.pipeline.outputs import ARGUMENTS
from tests.support import assert_one_error

MIX, PARTS = "lstm+ngram", ("lstm", "ngram")
CORPUS, TEST = sample_lines(130)[:120], sample_lines(130)[120:]
USUAL = ["demo", *ARGUMENTS, "corpus=corpus.txt", "test=test.txt", "validation_fraction=0.1"]
USUAL += ["output=out", "markings=+m", "seeds=[3,4]", f"models={MIX}"]
USUAL += ["train.steps=60", "train.rows=8", "train.learning_rate=0.02", "train.validate_every=60"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interpolation")
    for name, lines in {"corpus": CORPUS, "test": TEST}.items():
        (folder / f"{name}.txt").write_text("".join(lines), "utf-8")
    with pytest.MonkeyPatch.context() as patch, without_a_cluster():
        patch.chdir(folder)
        patch.setattr("morphlm.report.files.plots", lambda *_: [])
        morphlm.run(USUAL[0], **parse_overrides(USUAL[1:]))
    return folder / "out"


@pytest.fixture
def copy(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(finished.parent, tmp_path / "copy"))
    monkeypatch.setattr("morphlm.report.files.plots", lambda *_: [])
    with without_a_cluster() as trained:
        yield SimpleNamespace(output=folder / "out", trained=trained)


def row(output, model, split="test", seed=4):
    wanted = [(model, split, seed), (model, split, None)]
    (found,) = [x for x in results(output) if (x["model"], x["split"], x["seed"]) in wanted]
    return found


def folder_of(output, model):
    return output / row(output, model)["model_dir"]


def weights_of(output):
    config = json.loads((folder_of(output, MIX) / "config.json").read_text())
    return np.array(config["ngram_weights"])


def context_lengths(output, lines):
    """For each token, the longest run of those before it that the training text goes on from."""
    model = morphlm.load(folder_of(output, "ngram"))

    def contexts(texts):
        for sentence in model.score(texts, per="token"):
            tokens = ["<s>", *(token for token, _ in sentence)]
            for end in range(1, len(tokens)):
                yield {tuple(tokens[start:end]) for start in range(max(0, end - 4), end + 1)}

    known = set().union(*contexts(split_of(output, "train")))
    return np.array([max(map(len, own & known)) for own in contexts(lines)])


def split_of(output, name):
    shards = sorted(output.glob(f"sentences/corpus-*/{name}/*.parquet"))
    return [x for shard in shards for x in read_table(str(shard))["text"].to_pylist()]


def probabilities(output, model, lines):
    scores = morphlm.load(folder_of(output, model)).score(lines, per="token")
    return np.exp([score for sentence in scores for _, score in sentence])


def test_each_seed_mixes_its_own_network_token_by_token(finished):
    assert sorted((x["model"], x["seed"]) for x in results(finished) if x["split"] == "test") == [
        ("lstm", 3), ("lstm", 4), (MIX, 3), (MIX, 4), ("ngram", None),
    ]  # fmt: skip
    network, ngram, mixed = (probabilities(finished, x, TEST) for x in (*PARTS, MIX))
    weight = weights_of(finished)[context_lengths(finished, TEST)]
    assert len(set(weight)) > 2
    assert mixed == pytest.approx((1 - weight) * network + weight * ngram, rel=1e-4)
    assert row(finished, MIX)["nll"] == pytest.approx(-np.log(mixed).sum(), rel=1e-5)
    assert row(finished, MIX)["nll"] != row(finished, MIX, seed=3)["nll"]
    assert "ngram.order" in (folder_of(finished, MIX) / "README.md").read_text("utf-8")
    assert MIX in (finished / "results.md").read_text("utf-8")


def test_each_weight_is_the_best_for_its_validation_tokens_or_for_all_if_they_are_few(finished):
    lines, steps = split_of(finished, "validation"), np.arange(1, 1000)[:, None] / 1000
    network, ngram = (probabilities(finished, x, lines) for x in PARTS)
    losses = -np.log((1 - steps) * network + steps * ngram)
    lengths = context_lengths(finished, lines)
    counts = np.bincount(lengths, minlength=5)
    assert counts.min() < 100 <= counts.max()
    chosen = [losses[:, lengths == n] if counts[n] >= 100 else losses for n in range(5)]
    best = np.array([x.sum(1).argmin() for x in chosen])
    assert weights_of(finished).tolist() == steps[best, 0].tolist()
    assert all(0.01 < weight < 0.99 for weight in weights_of(finished))
    expected = losses[best[lengths], range(len(lengths))].sum()
    assert row(finished, MIX, "validation")["nll"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("weights", [0.3, [0.3] * 4, [0.3] * 4 + [1], ["0.3"] * 5])
def test_edited_weights_that_cannot_be_used_are_one_error(copy, cli, weights):
    file = folder_of(copy.output, MIX) / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"ngram_weights": weights}))
    assert_one_error(cli("score", file.parent, "test.txt"), "5 numbers between 0 and 1")


def test_a_long_validation_split_is_sampled(copy, cli, monkeypatch):
    monkeypatch.setattr(interpolation, "MOST_TOKENS", 100)
    before = weights_of(copy.output)
    shutil.rmtree(folder_of(copy.output, MIX).parent)
    assert cli("run", *USUAL).returncode == 0
    assert (weights_of(copy.output) != before).any()


def test_the_folder_stands_alone_and_can_be_named(copy, cli):
    expected = morphlm.load(folder_of(copy.output, MIX)).score(TEST)
    assert Path(find_model(f"out:{MIX}")).parent.name.startswith(MIX)
    assert not Path(find_model("out:lstm")).parent.name.startswith(MIX)
    assert cli("export", folder_of(copy.output, MIX), "--output", "alone").returncode == 0
    assert cli("export", "out", "--output", "arpa", "--format", "arpa").returncode == 0
    shutil.rmtree("out")
    assert morphlm.load("alone").score(TEST) == expected


@pytest.mark.parametrize(
    ("name", "command"),
    [("ngram.safetensors", "run"), ("model.safetensors", "run"), ("config.json", "evaluate")],
)
def test_a_damaged_file_is_one_error_and_is_made_again(copy, cli, name, command):
    file = folder_of(copy.output, MIX) / name
    whole = file.read_bytes()
    file.write_bytes(whole[:20])
    assert_one_error(cli("score", file.parent, "test.txt"), name)
    assert cli(command, *USUAL).returncode == 0
    assert (file.read_bytes(), copy.trained) == (whole, [])


def test_it_follows_a_network_that_is_trained_again(copy, cli, monkeypatch):
    before = row(copy.output, MIX)["nll"]
    shutil.rmtree(folder_of(copy.output, "lstm").parent)
    monkeypatch.setattr("morphlm.training.loop.learning_rate", lambda *_: 0.005)  # other weights
    assert cli("run", *USUAL, "models=lstm").returncode == 0
    plan = cli("run", *USUAL, "--dry-run").stdout.splitlines()
    stale = [line for line in plan if "new (another network)" in line]
    assert stale == [line for line in plan if MIX in line and "seed=4" in line] != []
    assert "is made again" in cli("run", *USUAL).stderr
    network, mixed = (folder_of(copy.output, x) / "model.safetensors" for x in ("lstm", MIX))
    assert network.read_bytes() == mixed.read_bytes()
    assert row(copy.output, MIX)["nll"] != before
    assert "is made again" not in cli("run", *USUAL).stderr


def test_it_is_kept_while_its_network_is_being_repaired_or_is_missing(copy, cli):
    network = folder_of(copy.output, "lstm").parent
    (network / "manifest.json").unlink()
    assert "another network" not in cli("run", *USUAL, "--dry-run").stdout
    shutil.rmtree(network)
    assert_one_error(cli("evaluate", *USUAL), "has no trained lstm")
    assert (folder_of(copy.output, MIX) / "model.safetensors").exists()


def test_cleaning_keeps_it_and_another_ngram_needs_no_new_network(copy, cli):
    before = row(copy.output, MIX)
    assert cli("clean", "out").returncode == 0
    assert cli("run", *USUAL).returncode == 0
    assert row(copy.output, MIX) == before
    assert cli("run", *USUAL, "ngram.order=2").returncode == 0
    assert row(copy.output, MIX)["nll"] != before["nll"]
    assert copy.trained == []


def test_what_cannot_be_interpolated_is_refused(copy, cli):
    for model in ("bert+ngram", "ngram+ngram", "lstm+ngram+ngram", "ngram+lstm"):
        assert_one_error(cli("run", *USUAL, f"models={model}"), "a causal network's name and")
    assert_one_error(cli("run", *USUAL, "context=stream"), "takes each sentence alone")
    init = f"init={folder_of(copy.output, MIX)}"
    assert_one_error(cli("run", *USUAL, "models=lstm", init), "only the network")
    search = "search.train.learning_rate=[0.1,0.2]"
    assert_one_error(cli("sweep", *USUAL, "seeds=[]", search), "nothing of its own to search")


def test_its_spec_travels_to_a_worker():
    assert pickle.loads(pickle.dumps(spec_of(MIX))).parts == PARTS
