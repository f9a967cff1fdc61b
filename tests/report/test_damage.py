"""`morphlm report` after a file of the output folder was deleted or edited."""

import json
import shutil
from pathlib import Path

import pytest

from morphlm.report.files import FILES, write_report
from tests.damage import DAMAGES
from tests.report.support import ONE, made_up_output, made_up_rescoring
from tests.support import assert_one_error


@pytest.fixture(autouse=True)
def output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("morphlm.report.files.plots", lambda *_: [])  # they are slow
    made_up_rescoring("a", made_up_output("a", [7], **ONE)[0], range(40))
    write_report(["a"], "a")
    return Path("a")


def report_in(output):
    return {name: (output / name).read_bytes() for name in FILES}


def set_aside_in(output):
    return [file.read_bytes() for file in output.glob("set-aside/*")]


@pytest.mark.parametrize("name", FILES)
def test_the_report_comes_back_and_an_edited_file_is_kept(output, cli, name):
    before, edited = report_in(output), []
    for kind, damage in DAMAGES.items():
        damage(output / name)
        edited += [(output / name).read_bytes()] if kind not in ("deleted", "emptied") else []
        assert cli("report", output).returncode == 0
        assert report_in(output) == before
        assert sorted(set_aside_in(output)) == sorted(edited)


@pytest.mark.parametrize("is_older", [False, True])
def test_an_untouched_report_is_replaced_without_a_word(output, cli, is_older):
    if is_older:  # it had no digests
        page = (output / "report.html").read_text("utf-8")
        (output / "report.html").write_text(page.partition("<!-- sha256")[0], "utf-8")
    made_up_output("a", [8], models="lstm", markings="+m")
    done = cli("report", output)
    assert (done.returncode, done.stderr, set_aside_in(output)) == (0, "", [])
    assert "lstm" in (output / "results.md").read_text("utf-8")


@pytest.mark.parametrize(
    "pattern",
    [
        *("tokens/*/vocab.txt", "models/*/metrics.jsonl", "models/*/model/lexicon.json"),
        *("models/*/manifest.json", "models/*/scores/test-*/manifest.json"),
        *("models/*/scores/test-*/sentences/*", "models/*/rescoring/*/utterances/*"),
    ],
)
def test_a_damaged_stage_is_one_error_that_names_the_file(output, cli, pattern):
    [file], before = output.glob(pattern), report_in(output)
    sound = file.read_bytes()
    for damage in DAMAGES.values():
        damage(file)
        assert_one_error(cli("report", output), f"{file}: is damaged", "command again")
        file.write_bytes(sound)
    assert report_in(output) == before


@pytest.mark.parametrize("kind", ["sentences", "lexicons", "tokens"])
def test_an_edited_manifest_is_not_taken_for_a_deleted_stage(output, cli, kind):
    [file] = output.glob(f"{kind}/*/manifest.json")
    DAMAGES["edited"](file)
    assert_one_error(cli("report", output), f"{file}: is damaged", "command again")


def test_the_figures_come_from_the_scores_whatever_results_json_says(output, cli):
    file, before = output / "results.json", report_in(output)
    results = json.loads(file.read_text())
    results["results"][1]["per_word"] = 1.5
    file.write_text(json.dumps(results))
    for damage in (lambda _: None, DAMAGES["cut"], DAMAGES["deleted"]):
        damage(file)
        done = cli("report", output)
        assert (done.returncode, done.stderr.count(f"warning: {file} ")) == (0, 1)
        assert report_in(output) == before


def test_a_deleted_model_is_left_out_with_a_warning(output, cli):
    [row, _] = made_up_output("a", [8], models="lstm", markings="+m")
    shutil.rmtree((output / row["model_dir"]).parent)
    done = cli("report", output)
    assert (done.returncode, "is left out" in done.stderr) == (0, True)
    assert "lstm" not in (output / "results.md").read_text("utf-8")
