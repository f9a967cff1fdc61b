"""`report.html` in a browser, on a phone and on a laptop."""

import re
from contextlib import chdir

import pytest

from morphlm.report.files import write_report
from tests.browser import browser_page, is_in_view
from tests.report.support import ONE, made_up_output, made_up_rescoring, made_up_sweep

SCREENS = {"phone": {"width": 390, "height": 664}, "laptop": {"width": 1280, "height": 720}}
LONG_NAME = "suomi24_2001_2017_morfessor_alpha_0_01"


def per_word(row):
    return f"{row['per_word']:,.0f}"


def run():
    rows = made_up_output("run", [7.1, 7, 5, 4])
    return ["run"], ("transformer_xl", "+m", per_word(rows[3]), "clear")


def sweep():
    rows = made_up_sweep("sweep", [7, 7.2, 5, 4])
    return ["sweep"], ("transformer_xl", "+m+", per_word(rows[1]), "clear")


def folders():
    rows = made_up_output("first", [7], **ONE) + made_up_output(LONG_NAME, [7.001], **ONE, seed=1)
    best = min(rows[1::2], key=lambda row: row["per_word"])
    return ["first", LONG_NAME], ("transformer_xl", "+m", per_word(best), "within the noise")


def rescoring():
    rows = made_up_output("rescoring", [7, 7.1, 5, 4])
    for row, mended in zip(rows[1::2], [30, 28, 60, 0], strict=True):
        made_up_rescoring("rescoring", row, range(mended))
    return ["rescoring"], ("bert", "+m+", "10.00%", "clear")


KINDS = [run, sweep, folders, rescoring]


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """For each kind, the page's address and its winner's model, marking, figure and verdict."""
    found = {}
    with chdir(folder := tmp_path_factory.mktemp("reports")):
        for kind in KINDS:
            outputs, winner = kind()
            write_report(outputs, kind.__name__)
            found[kind] = (folder / kind.__name__ / "report.html").as_uri(), winner
    return found


@pytest.fixture(scope="module")
def any_page():
    with browser_page() as page:
        yield page


@pytest.fixture(params=SCREENS)
def page(request, any_page):
    any_page.set_viewport_size(SCREENS[request.param])
    return any_page


@pytest.mark.parametrize("kind", KINDS)
def test_the_winner_its_figure_and_the_verdict_are_in_view(page, reports, kind):
    url, (model, marking, figure, verdict) = reports[kind]
    page.goto(url)
    sentence, row = page.locator("p, table").first, page.locator("tr:has(td)").first
    assert re.match(f"{model} {re.escape(marking)} .* {figure}.* {verdict}", sentence.inner_text())
    assert is_in_view(sentence)
    shown = [cell.inner_text() for cell in row.locator("td:visible").all() if is_in_view(cell)]
    assert f"{model} {marking} {figure} " in " ".join(shown)
    assert verdict in " ".join(shown)


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_lies_off_the_side_of_the_screen(page, reports, kind):
    page.goto(reports[kind][0])
    rightmost = page.locator("td, th, p, img").evaluate_all(
        "all => Math.max(...all.map(x => x.getBoundingClientRect().right))"
    )
    assert rightmost <= page.viewport_size["width"]


def test_no_parameter_count_stands_among_the_perplexities(page, reports):
    page.goto(reports[run][0])
    results = page.locator("table", has_text="Perplexity on test text").first.inner_text()
    assert "5,765,029" not in results
    assert re.search(r"\d,\d{3} to \d,\d{3}", results)  # on a phone, under its row
    assert "5,765,029" in page.inner_text("body")


def test_the_note_that_berts_rows_do_not_compare_is_beside_them(page, reports):
    page.goto(reports[run][0])
    table = page.locator("table", has_text="Pseudo-perplexity on test text").bounding_box()
    note = page.get_by_text("BERT's figures do not compare").first.bounding_box()
    assert 0 <= note["y"] - (table["y"] + table["height"]) < 30


def test_a_sweeps_page_has_the_winning_settings_and_each_trials_end(any_page, reports):
    any_page.goto(reports[sweep][0])
    assert "with learning_rate=0.003 " in any_page.locator("p").first.inner_text()
    trials = any_page.locator("table", has_text="Trials: causal models").inner_text()
    ends = re.findall(r"winner|killed|failed(?=: .*diverged)", trials)
    assert ends == ["winner", "winner", "killed", "killed", "failed", "failed"]
