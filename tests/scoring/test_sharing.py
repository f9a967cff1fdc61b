import numpy as np
import pytest
import torch

from morphlm.scoring import likelihood, sharing
from tests.support import SMALLS_BLOCK, random_sentences, tiny_network, tokens_of

GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))


def hypotheses():
    """Some equal, some empty, some the beginning of another, and some longer than a chunk."""
    generator, found = np.random.default_rng(0), [[], []]
    for sentence in random_sentences([1, 6, 20, 90]):
        for _ in range(12):
            cut = generator.integers(len(sentence) + 1)
            found.append(sentence[:cut] + generator.integers(5, 7, generator.integers(4)).tolist())
    return [found[n] for n in generator.permutation(len(found))]


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize("nodes_at_once", [40, 2048])
@pytest.mark.parametrize(
    ("model", "context", "settings"),
    [
        ("transformer_xl", "sentence", SMALLS_BLOCK),
        ("transformer_xl", "sentence", {"norm": "post", "memory": 50, "head_width": 3}),
        ("transformer_xl", "sentence", {"memory": 0}),
        ("transformer_xl", "stream", {"memory": 7}),
        ("lstm", "sentence", {}),
        ("lstm", "stream", {}),
    ],
)
@torch.no_grad()
def test_sharing_changes_no_tokens_score(
    monkeypatch, model, context, settings, nodes_at_once, device
):
    monkeypatch.setitem(sharing._MAX_TREE_NODES, device, nodes_at_once)
    network, tokens = tiny_network(model, context=context, **settings), tokens_of(hypotheses())
    network.output_bias.normal_()
    expected = likelihood.token_logprobs(network, tokens, shares=False)
    assert sum(len(some) for some, _ in sharing.trees(tokens, torch.device(device))) > 30
    assert likelihood.token_logprobs(network.to(device), tokens) == pytest.approx(
        expected, abs=1e-3
    )


def test_each_distinct_beginning_is_one_node():
    sentences = hypotheses()
    [(_, tree)] = sharing.trees(tokens_of(sentences), torch.device("cpu"))
    assert len(tree) == len({tuple(x[:n]) for x in sentences for n in range(len(x) + 1)})
