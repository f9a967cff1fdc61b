import pytest

from morphlm.store.comparison import comparison_group


def group(model, corpus="c", tokens="t", **settings):
    return comparison_group({"model": model, "context": "sentence", **settings}, corpus, tokens)


def test_causal_models_compare_across_lexicons_but_not_across_corpora_or_contexts():
    assert group("lstm") == group("transformer_xl", tokens="other", width=8)
    assert len({group("lstm"), group("lstm", "other"), group("lstm", context="stream")}) == 3


def test_without_their_corpus_causal_models_compare_only_on_the_same_tokens():
    assert group("lstm", None) == group("lstm", None, width=8) != group("lstm", None, "other")


@pytest.mark.parametrize(
    "change", [{"tokens": "x"}, {"window": 64}, {"batch_unit": "sentences"}, {"mask_only": True}]
)
def test_masked_models_compare_only_on_the_same_tokens_and_masks(change):
    assert group("bert") == group("bert", mask_rate=0.3) != group("bert", **change)


def test_a_setting_that_is_left_out_counts_as_its_default():
    assert group("bert") == group("bert", window=128, batch_unit="rows")
