"""The causal networks' incremental step, beside the way that training reads a row."""

import pytest
import torch

from morphlm.models.base import State
from morphlm.subwords.tokens import END
from tests.support import SMALLS_BLOCK, random_sentences, tiny_network

NETWORKS = [
    ("lstm", {}),
    ("transformer_xl", SMALLS_BLOCK),
]
NETWORKS += [("transformer_xl", {"norm": "post", "memory": 7}), ("transformer_xl", {"memory": 0})]
NETWORKS += [("transformer_xl", {"norm": "post", "attention_gate": True})]
ROWS = torch.tensor([[END, *sentence] for sentence in random_sentences([22] * 3)])
ROWS[1, 8] = ROWS[2, 10] = ROWS[2, 11] = END


@pytest.fixture(params=["sentence", "stream"])
def context(request):
    return request.param


@pytest.fixture(params=NETWORKS, ids=str)
def network(request, context):
    name, settings = request.param
    network = tiny_network(name, context=context, **settings).requires_grad_(False)
    for parameter in network.parameters():
        if parameter.ndim == 1:  # the biases, and the LSTM's `start`
            parameter.add_(torch.randn_like(parameter) * 0.3)
    return network


def as_in_training(network, rows):
    positions = torch.zeros_like(rows)
    for t in range(1, rows.shape[1]):
        positions[:, t] = (positions[:, t - 1] + 1) * (rows[:, t] != END)
    memory, parts = None, []
    for part in zip(*(x.split(network.segment, 1) for x in (rows, positions)), strict=True):
        hidden, memory = network.hidden(*part, memory)
        parts.append(hidden)
    return torch.cat(parts, 1)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [1, 3, 23])
def test_steps_of_any_size_give_what_training_reads(network, size):
    state, parts = network.initial_state(len(ROWS)), []
    for ids in ROWS.split(size, 1):
        hidden, state = network.step(ids, state)
        parts.append(hidden)
    assert_close(torch.cat(parts, 1), as_in_training(network, ROWS))


def test_each_row_reads_only_its_count(network):
    expected = as_in_training(network, ROWS)
    state, read = network.initial_state(len(ROWS)), torch.zeros(len(ROWS), dtype=torch.long)
    for counts in torch.tensor([[7, 0, 2], [0, 6, 1], [1, 1, 7], [2, 7, 0], [5, 3, 4]]):
        places = read[:, None] + torch.arange(7)
        hidden, state = network.step(ROWS.gather(1, places), state, counts)
        is_read = torch.arange(7) < counts[:, None]
        assert_close(hidden[is_read], expected.take_along_dim(places[..., None], 1)[is_read])
        read += counts


def test_kept_states_of_different_lengths_are_joined_reordered_and_used_again(network):
    lengths = torch.tensor([13, 1, 6])
    kept = [
        network.step(row[None, :length], network.initial_state(1))[1]
        for row, length in zip(ROWS, lengths, strict=True)
    ]
    order = torch.tensor([2, 0, 2, 1])
    state = State.concatenate(kept).select(order)
    places = lengths[order, None] + torch.arange(6)
    expected = as_in_training(network, ROWS)[order].take_along_dim(places[..., None], 1)
    for _ in range(2):
        assert_close(network.step(ROWS[order].gather(1, places), state)[0], expected)
