from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from morphlm.subwords.tokens import END, MASK, PAD, START
from morphlm.training.masks import mask_rows
from morphlm.training.packing import best_fit, cut_long_sentences
from morphlm.training.ranks import Ranks
from morphlm.training.worker import objective_for
from tests.support import random_sentences, tiny_network, tiny_settings, tokens_of

SENTENCES = random_sentences(np.random.default_rng(0).integers(1, 20, 600))
TOKENS = tokens_of(SENTENCES)


def objective(model, **settings):
    return objective_for(
        tiny_network(model), tiny_settings(model, train={"batch_size": 4}, **settings)
    )


def whole(epoch, rows=4):
    """An epoch's ids, positions and targets, each row's steps laid end to end."""
    batches = [epoch.batch(step, range(rows)) for step in range(epoch.steps)]
    return [torch.cat(part, dim=1).numpy() for part in zip(*batches, strict=True)]


def sequences(values, positions, real):
    return [p.tolist() for p in np.split(values[real], np.flatnonzero(positions[real] == 0)[1:])]


@pytest.mark.parametrize("count", [1, 3, 600])
def test_a_causal_epoch_predicts_every_sentence_once_within_one_row(count):
    epoch = objective("transformer_xl").training_epoch(tokens_of(SENTENCES[:count]), 0, 0)
    found = []
    for ids, positions, targets in zip(*whole(epoch), strict=True):
        if (real := targets != PAD).any():
            assert ids[real].tolist() == [END, *targets[real][:-1]]
            found += sequences(targets, positions, real)
    assert sorted(found) == sorted([*sentence, END] for sentence in SENTENCES[:count])


def test_a_masked_epoch_holds_every_sentence_once_and_masks_as_bert_does():
    ids, positions, targets = whole(objective("bert").training_epoch(TOKENS, 0, 0))
    chosen = targets != PAD
    found = sequences(np.where(chosen, targets, ids), positions, ids != PAD)
    assert sorted(found) == sorted([START, *sentence, END] for sentence in SENTENCES)
    assert (ids != PAD).mean() > 0.9
    assert targets[chosen].min() >= 5
    assert chosen.sum() / len(TOKENS.ids) == pytest.approx(0.15, abs=0.01)
    assert (ids[chosen] == MASK).mean() == pytest.approx(0.8, abs=0.04)
    assert (ids[chosen] == targets[chosen]).mean() == pytest.approx(0.1, abs=0.03)


def test_mask_only_hides_the_same_targets_in_training_and_in_validation():
    usual, only = objective("bert"), objective("bert", mask_only=True)
    for epoch in (lambda x: x.training_epoch(TOKENS, 0, 0), lambda x: x.validation_epoch(TOKENS)):
        (before, _, expected), (ids, _, targets) = whole(epoch(usual)), whole(epoch(only))
        assert (targets == expected).all()
        assert (ids == np.where(targets != PAD, MASK, before)).all()
        assert (ids != before).any()


def test_masks_are_fresh_each_time_a_sentence_comes():
    one, family = tokens_of([list(range(5, 25))]), objective("bert")
    masks = {whole(family.training_epoch(one, 0, epoch))[2].tobytes() for epoch in range(10)}
    assert len(masks) >= 9


@pytest.mark.parametrize("model", ["transformer_xl", "bert"])
def test_an_epoch_follows_from_its_seed_and_number(model):
    def order(seed, epoch):
        ids, _, targets = whole(objective(model).training_epoch(TOKENS, seed, epoch))
        return np.where(targets != PAD, targets, ids).tobytes()

    assert order(0, 0) == order(0, 0)
    assert len({order(0, 0), order(0, 1), order(1, 0)}) == 3


@pytest.mark.parametrize("size", [2, 3, 7])
@pytest.mark.parametrize("model", ["transformer_xl", "bert"])
def test_any_number_of_ranks_reads_the_same_batch(model, size):
    epoch = objective(model).training_epoch(TOKENS, 0, 0)
    shares = [epoch.batch(2, Ranks(rank, size).local_rows(4)) for rank in range(size)]
    for expected, *parts in zip(epoch.batch(2, range(4)), *shares, strict=True):
        assert torch.equal(torch.cat(parts)[:4], expected)
        assert not torch.cat(parts)[4:].any()


@pytest.mark.parametrize("size", [1, 3])
def test_a_batch_counted_in_sentences_has_that_many_in_fewer_rows(size):
    epoch = objective("bert", batch_unit="sentences").training_epoch(TOKENS, 0, 0)
    found, rows = [], 0
    for step in range(epoch.steps):
        shares = [epoch.batch(step, Ranks(rank, size).local_rows(4)) for rank in range(size)]
        ids, positions, targets = (torch.cat(part).numpy() for part in zip(*shares, strict=True))
        assert (ids == START).sum() == 4
        found += sequences(np.where(targets != PAD, targets, ids), positions, ids != PAD)
        rows += (ids != PAD).any(axis=1).sum()
    assert sorted(found) == sorted([START, *sentence, END] for sentence in SENTENCES)
    assert rows < 0.85 * len(SENTENCES)


def test_long_sentences_are_cut_between_words_unless_a_word_is_too_long():
    tokens = tokens_of([[6, 7, 7, 6, 7, 6], [6], [6, 7, 7, 7, 7, 7, 6]])
    assert cut_long_sentences(tokens, 4).tolist() == [0, 3, 6, 7, 11, 14]


@given(st.lists(st.integers(1, 12), min_size=1))
def test_best_fit_overfills_no_row_and_opens_none_needlessly(sizes):
    filled = Counter()
    for size, row in zip(sizes, best_fit(np.array(sizes), 12), strict=True):
        fitting = [used for used in filled.values() if used + size <= 12]
        assert filled[row] == max(fitting, default=0)
        filled[row] += size


@pytest.mark.parametrize("seed", [0, 7, 2**40 + 3])
@pytest.mark.parametrize("rate", [0.01, 0.4, 0.99])
def test_a_rows_masks_are_those_of_its_own_numpy_generator(seed, rate):
    rows = [np.array([START, *s, END, START, 9, END]) for s in random_sentences([1, 2, 30, 300])]
    ids, offsets = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    targets = mask_rows(ids, offsets, 11, seed, 2, rate, 34_519)
    for number, row in enumerate(rows):
        generator = np.random.default_rng([seed, 2, 11 + number + 1])
        slots = np.flatnonzero((row != START) & (row != END))
        count = max(1, int(rate * len(slots) + generator.random()))
        chosen = generator.choice(slots, count, replace=False)
        fates, others = generator.random(count), generator.integers(5, 34_519, count)
        own = slice(*offsets[number : number + 2])
        assert (
            targets[own].tolist()
            == np.where(np.isin(np.arange(len(row)), chosen), row, PAD).tolist()
        )
        row[chosen] = np.select([fates < 0.8, fates < 0.9], [MASK, others], row[chosen])
        assert ids[own].tolist() == row.tolist()
