from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from morphlm.arrays import as_strings
from morphlm.text import counts, words

BLOCKS = st.lists(st.lists(st.text("aä😀 ", max_size=12)))


def split(lines):
    return [word for line in lines if line for word in line.split(" ")]


@given(BLOCKS)
def test_words_are_numbered_in_order_across_blocks(blocks):
    index, expected = words.WordIndex(), {}
    for lines in blocks:
        numbers, firsts = index.encode(as_strings(["left out", *lines])[1:])
        assert numbers.tolist() == [expected.setdefault(w, len(expected)) for w in split(lines)]
        assert firsts.tolist() == [len(split(lines[:n])) for n in range(len(lines) + 1)]
    assert index.words().to_pylist() == list(expected)


def test_words_with_one_hash_stay_apart(monkeypatch):
    true_split = words._split

    def colliding(data, offsets, starts, ends, tags, firsts):
        true_split(data, offsets, starts, ends, tags, firsts)
        tags[:] = 2**31 - 1  # the last slot, so that probing wraps around as well

    monkeypatch.setattr(words, "_split", colliding)
    lines = [f"{n} {n % 7} {n}x" for n in range(500)]
    counted = counts.count_words(as_strings(lines)).to_pydict()
    assert dict(zip(*counted.values(), strict=True)) == Counter(split(lines))


def doubling(asked):
    def work(new):
        asked.extend(new.to_pylist())
        if "bad" in new.to_pylist():
            raise KeyboardInterrupt
        return words.spaced(as_strings([word * 2 for word in new.to_pylist()]))

    return words.WordMemo(work)


def test_each_distinct_word_is_worked_on_once_until_memory_is_full(monkeypatch):
    monkeypatch.setattr(words, "_MOST_BYTES_REMEMBERED", 3)
    memo = doubling(asked := [])
    for line, expected in [("a b a", "aa bb aa"), ("b  cd", "bb cdcd"), ("b", "bb")]:
        assert memo.rewrite([line, "", " "]).to_pylist() == [expected, "", ""]
    assert asked == ["a", "b", "", "cd", "b", ""]


def test_an_interruption_leaves_no_word_half_known():
    memo = doubling([])
    memo.rewrite(["a"])
    with pytest.raises(KeyboardInterrupt):
        memo.rewrite(["b bad"])
    assert memo.rewrite(["b a"]).to_pylist() == ["bb aa"]


@given(st.lists(st.lists(st.text("aä😀", min_size=1, max_size=2))))
def test_merged_counts_are_the_totals_in_order(shards):
    tables = (counts.count_words(as_strings([" ".join(x), "<unk>"])) for x in shards)
    merged = counts.merge_counts(tables).to_pydict()
    expected = Counter(word for shard in shards for word in shard)
    assert list(zip(*merged.values(), strict=True)) == sorted(expected.items())
