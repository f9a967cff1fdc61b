"""The sentence that a report opens with claims no more than the figures show."""

import pytest

from morphlm.report.files import render
from tests.report.support import ONE, made_up_output, made_up_rescoring


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("morphlm.report.files.plots", lambda *_: [])  # they are slow


def answer(*outputs):
    return render(list(outputs))["results.md"].partition("\n")[0].replace("\\_", "_")


def test_one_model_is_no_winner():
    [_, row] = made_up_output("a", [7], **ONE)
    assert answer("a") == (
        f"transformer_xl +m has a perplexity of {row['per_word']:,.0f} per word on the test text, "
        "and no other perplexity here compares with it."
    )


def test_berts_markings_have_no_winner():
    made_up_output("a", [5, 4], models="bert")
    assert "These name no winner" in answer("a")


def test_equal_figures_tie():
    made_up_output("a", [7, 7], models="lstm")
    assert answer("a").startswith("lstm +m+ and lstm +m tie for the lowest perplexity")


def test_with_no_test_text_it_names_the_validation_text():
    made_up_output("a", [7, 8], models="lstm", test=None)
    assert answer("a").startswith("lstm +m+ has the lowest perplexity on the validation text")


def test_a_lead_that_is_not_like_for_like_says_so():
    made_up_output("a", [7], **ONE, unknown=3)
    made_up_output("b", [8], **ONE)
    assert answer("a", "b").endswith("is clear (not like for like: 3 and 0 unknown tokens).")


@pytest.mark.parametrize(
    ("mended", "said"),
    [
        ([0, 0], "No model gains on the first pass's word error rate of 25.00%"),
        ([40, 40], "lstm +m+ and lstm +m tie for the lowest word error rate"),
        ([40, 41], "but its lead of 0.25 points over lstm +m+ is within the noise"),
        ([1, 0], "Its gain on the first pass's 25.00% is within the noise"),
    ],
)
def test_error_rates_that_decide_nothing_say_so(mended, said):
    for row, count in zip(made_up_output("a", [7, 8], models="lstm")[1::2], mended, strict=True):
        made_up_rescoring("a", row, range(count))
    assert said in answer("a")
