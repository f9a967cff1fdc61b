"""The link that `morphlm ui` prints, in a browser that has never seen MLflow."""

import re
from types import SimpleNamespace

import pytest

from tests.browser import browser_page, is_cut, is_in_view
from tests.cluster.support import fetch, free_port, started
from tests.report.support import made_up_sweep

LAPTOP = {"width": 1280, "height": 720}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("ui"), free_port()
    rows = made_up_sweep(str(folder / "out"), [7.2, 7, 5, 4])[1::2]
    with started(["ui", folder / "out", "--port", port], folder / "log") as ui:
        link = ui.wait_for(lambda: re.search(r"^http://\S+\n", ui.output, re.M), "the link")
        answer = fetch(f"http://127.0.0.1:{port}/health")
        ui.wait_for(lambda: fetch(f"http://127.0.0.1:{port}/health"), "the server")
        yield SimpleNamespace(output=folder / "out", rows=rows, link=link[0].strip(), answer=answer)


@pytest.fixture(scope="module")
def any_page():
    with browser_page() as page:
        yield page


@pytest.fixture
def page(any_page, served):
    any_page.set_viewport_size(LAPTOP)
    any_page.goto(served.link)
    any_page.get_by_role("gridcell").get_by_role("link").first.wait_for()
    return any_page


def row_of(page, name):
    """The grid has a row's pinned cells and its other cells in separate elements."""
    row = page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))
    return page.locator(f"[role=row][row-id='{row.get_attribute('row-id')}']")


def winner(row):
    return f"{row['model']} {row['marking']} learning_rate=0.003"


def test_the_link_is_printed_once_the_server_answers(served):
    assert served.answer == "OK"


def test_the_test_figures_are_in_view_with_no_click_and_like_is_beside_like(page, served):
    names = page.get_by_role("gridcell").get_by_role("link").all_inner_texts()
    assert names[:4] == [winner(served.rows[n]) for n in (1, 0, 3, 2)]
    columns = set()
    for row in served.rows:
        cell = (
            row_of(page, winner(row)).get_by_role("gridcell").filter(has_text=str(row["per_word"]))
        )
        assert is_in_view(cell)
        columns.add((row["model"], cell.get_attribute("col-id").split("`")[1]))
    assert columns == {("transformer_xl", "test_word_ppl"), ("bert", "test_word_pseudo_ppl")}
    assert all(is_in_view(page.get_by_text(name, exact=True)) for _, name in columns)


def test_the_list_has_whole_headers_and_tells_a_failed_run_from_a_killed_one(page):
    page.set_viewport_size({"width": 3000, "height": 900})
    page.get_by_text("reason", exact=True).wait_for()
    headers = page.locator("[data-testid^=sort-header]").all()
    assert "best_validation_masked_loss" in [header.inner_text() for header in headers]
    assert [header.inner_text() for header in headers if is_cut(header)] == []
    failed, killed = (
        " ".join(row_of(page, f"bert +m learning_rate={rate}").all_inner_texts())
        for rate in ("1000.0", "1e-06")
    )
    assert {"failed", "diverged"} <= {*failed.split()}
    assert "killed" in killed.split()


def test_the_learning_curves_are_the_first_charts(page):
    page.locator("label:has(input[value=CHART])").click()
    chart = page.locator(".js-plotly-plot").first
    chart.locator(".scatterlayer .trace").first.wait_for()
    titles = page.get_by_test_id("experiment-view-compare-runs-card").get_by_role("heading")
    assert titles.first.inner_text() == "validation_word_loss"
    assert is_in_view(titles.first)
    curves = chart.evaluate("chart => chart.data.map(curve => curve.y)")
    assert [8.75, 4.375] in curves  # 7 and 3.5 a token, with 5 tokens to 4 words, and not smoothed


def test_a_child_leads_to_its_folder_and_to_the_report_which_reads_in_the_pane(page, served):
    best = served.rows[1]
    page.get_by_role("link", name=winner(best), exact=True).click()
    page.get_by_text(f"{served.output}/{best['model_dir']}", exact=True).wait_for()
    link = page.get_by_role("link", name="Report", exact=True).get_attribute("href")
    page.goto(served.link.partition("#")[0] + link)
    report = page.frame_locator("iframe")
    sentence = report.locator("p").first
    assert re.match(
        rf"transformer_xl \+m .* {best['per_word']:,.0f} .* clear", sentence.inner_text()
    )
    assert is_in_view(sentence)
    assert is_in_view(report.locator("tr:has(td)").first)
