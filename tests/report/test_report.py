import csv
import math
import shutil
import statistics
from pathlib import Path

import pytest

from tests.browser import browser_page
from tests.report.support import ONE, made_up_output
from tests.support import assert_one_error


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_csv(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_only_like_is_set_beside_like(cli):
    rows = made_up_output("a", [7, 7.1, 5, 4])
    assert cli("report", "a").stdout.split()[0] == "a/report.html"
    [difference] = read_csv("a/differences.csv")
    assert (difference["better"], difference["worse"]) == (
        "transformer_xl +m+",
        "transformer_xl +m",
    )
    assert float(difference["lower_by"]) == pytest.approx(
        1 - rows[1]["per_word"] / rows[3]["per_word"]
    )
    assert 0 < float(difference["low"]) < 1 - math.exp(-0.1) < float(difference["high"])
    for row in read_csv("a/results.csv"):
        causal, masked = (row[f"{x}perplexity_sentence_per_word"] for x in ("", "pseudo_"))
        assert (bool(causal), bool(masked)) == (row["model"] != "bert", row["model"] == "bert")
    text = Path("a/results.md").read_text("utf-8")
    assert "Perplexity and pseudo-perplexity do not compare" in text
    assert "BERT's figures do not compare across markings" in text


@pytest.mark.parametrize(
    ("other", "differences", "said"),
    [
        ({"seed": 1}, 1, "within the noise"),
        ({"test": "sample://train.txt"}, 0, "different test texts do not compare"),
        ({"context": "stream"}, 0, "different contexts do not compare"),
        ({"unknown": 3}, 1, "not like for like"),
        ({"corpus": "sample://test.txt"}, 1, "trained on different text"),
    ],
)
def test_runs_are_combined_and_it_says_what_does_not_compare(cli, other, differences, said):
    made_up_output("a", [7], **ONE)
    made_up_output("b", [7.001], **ONE, **other)
    assert cli("report", "a", "b").returncode == 0
    assert len(read_csv("report/differences.csv")) == differences
    assert said in Path("report/report.html").read_text("utf-8")


def test_the_spread_is_over_runs_that_differ_in_nothing_but_their_seed(cli):
    figures = [
        made_up_output(f"s{n}", [3 + n / 10], seed=n, **ONE)[1]["per_word"] for n in range(3)
    ]
    made_up_output("longer", [2], train={"steps": 7}, **ONE)
    cli("report", "s0", "s1", "s2", "longer", "--output", "all")
    mean, spread = statistics.mean(figures), statistics.stdev(figures)
    assert f"| 3 of 3 | {mean:.2f} | {spread:.2f} |" in Path("all/results.md").read_text("utf-8")


def test_names_and_corpus_text_stay_text(cli):
    script = "<script>document.title=1"
    names = "=1+1", "<script>$x^$|*"
    for name in names:
        made_up_output(name, [7, 8], f"talossa {script} =1+1", models="lstm")
    assert cli("report", *names).returncode == 0
    cells = {
        cell
        for file in Path("report").glob("*.csv")
        for row in read_csv(file)
        for cell in row.values()
    }
    assert {"'=1+1", "'+m", names[1]} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]
    assert r"| \<script\>\$x^\$\|\* |" in Path("report/results.md").read_text("utf-8")

    with browser_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("report/report.html").absolute().as_uri())
        assert page.title() == f"morphlm: {', '.join(names)}"
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
        shown = page.inner_text("body")
    assert f"talo+ +ssa {script} =1" in shown
    assert [url for url in requests if not url.startswith("data:")] == [page.url]


def test_it_does_without_the_stages_of_preparation(cli):
    made_up_output("a", [7, 7.1, 5, 4])
    for kind in ("sentences", "lexicons", "tokens"):
        shutil.rmtree(f"a/{kind}")
    assert cli("report", "a").returncode == 0
    assert len(read_csv("a/differences.csv")) == 1


def test_bad_input_is_one_error_and_replaces_nothing(cli):
    assert_one_error(cli("report", "missing"), "missing: not found")
    made_up_output("a", [7], **ONE)
    Path("a/results.csv").write_text("mine")
    assert_one_error(cli("report", "a"), "results.csv: is not ours")
    assert Path("a/results.csv").read_text() == "mine"
    shutil.rmtree("a/models")
    Path("a/results.json").write_text('{"format": 1, "results": [{"model": 1, "marking": 2}]}')
    assert_one_error(cli("report", "a"), "results.json: is damaged")
