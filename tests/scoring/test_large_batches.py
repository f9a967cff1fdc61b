"""A GPU's way of batching. It is also forced on a CPU, so that it is tested without a GPU."""

from contextlib import contextmanager
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import morphlm
from morphlm.models.bert.network import Bert
from morphlm.models.devices import ieee_float32
from morphlm.models.lstm.network import Lstm
from morphlm.scoring import batching, likelihood, pseudo_likelihood, sharing
from tests.models.stock_bert import scrambled
from tests.scoring.test_sharing import hypotheses
from tests.support import SMALLS_BLOCK, random_sentences, tiny_network, tokens_of
from tests.training.support import DEVICES, NEEDS_GPU

SENTENCES = random_sentences([3, 0, 17, 1, 9, 9, 4, 130, 30, 2])
TOKENS = tokens_of(SENTENCES)
SLOTS = len(TOKENS.ids) + len(TOKENS)
CAUSAL = pytest.mark.parametrize(
    ("model", "context", "settings"),
    [
        ("transformer_xl", "sentence", SMALLS_BLOCK),
        ("transformer_xl", "sentence", {"norm": "post", "memory": 50, "head_width": 3}),
        ("transformer_xl", "sentence", {"memory": 0}),
        ("transformer_xl", "stream", {"memory": 12}),
        ("transformer_xl", "stream", {"norm": "post", "segment": 20, "memory": 0}),
        ("lstm", "sentence", {}),
        ("lstm", "stream", {}),
    ],
)


@pytest.fixture(autouse=True)
def _as_the_scorer_runs():
    with ieee_float32(), torch.no_grad():
        yield


@contextmanager
def large_batches(network, device, tokens_at_once=32768):
    """Record each pass's size and count the copies to the host. Any other wait is an error."""
    seen, to_cpu, hidden = SimpleNamespace(sizes=[], waits=0), torch.Tensor.cpu, network.hidden
    set_mode = torch.cuda.set_sync_debug_mode if device == "cuda" else lambda mode: None

    def allowed_wait(tensor):
        seen.waits += 1
        set_mode("default")
        result = to_cpu(tensor)
        set_mode("error")
        return result

    def record(ids):
        seen.sizes.append(ids.numel())

    network.to(device)
    with pytest.MonkeyPatch.context() as patch:
        if device == "cpu":
            patch.setitem(batching._PREFERS_LARGE_BATCHES, "cpu", True)
        patch.setitem(batching._MAX_BATCH_TOKENS, device, tokens_at_once)
        patch.setattr(torch.Tensor, "cpu", allowed_wait)
        if isinstance(network, Lstm):
            patch.setattr(network, "hidden", lambda ids, *rest: record(ids) or hidden(ids, *rest))
        else:
            is_bert = isinstance(network, Bert)
            table = network.bert.embeddings.word_embeddings if is_bert else network.embedding
            look_up = table.forward
            patch.setattr(table, "forward", lambda ids: record(ids) or look_up(ids))
        set_mode("error")
        try:
            yield seen
        finally:
            set_mode("default")


@DEVICES
# With one layer there is only the last, which has an attention of its own.
@pytest.mark.parametrize(("masking", "layers"), [("token", 3), ("word", 1), ("right", 2)])
def test_bert_reads_rows_of_every_length_in_one_batch(device, masking, layers):
    network = scrambled(tiny_network("bert", window=19, layers=layers))
    expected = pseudo_likelihood.token_logprobs(network, TOKENS, masking)
    with large_batches(network, device) as seen:
        actual = pseudo_likelihood.token_logprobs(network, TOKENS, masking)
    assert actual == pytest.approx(expected, abs=1e-4)
    assert (seen.sizes, seen.waits) == ([19 * len(TOKENS.ids)], 1)


@DEVICES
def test_berts_batches_are_bounded_and_share_waits(device, monkeypatch):
    network = scrambled(tiny_network("bert", window=19))
    expected = pseudo_likelihood.token_logprobs(network, TOKENS)
    monkeypatch.setattr(pseudo_likelihood, "_TARGETS_AT_ONCE", 100)
    with large_batches(network, device, 19 * 50) as seen:
        actual = pseudo_likelihood.token_logprobs(network, TOKENS)
    assert actual == pytest.approx(expected, abs=1e-4)
    assert (len(seen.sizes), max(seen.sizes), seen.waits) == (5, 19 * 50, 3)


@DEVICES
@CAUSAL
def test_sentences_alone_take_one_wait_a_batch(device, model, context, settings):
    network = scrambled(tiny_network(model, context=context, **settings))
    expected = likelihood.token_logprobs(network, TOKENS)
    # The LSTM reads the longest line in four pieces, and the other lines in four batches.
    for at_once, batches in (32768, 1), (37, 8 if model == "lstm" else -(-SLOTS // 37)):
        with large_batches(network, device, at_once) as seen:
            actual = likelihood.token_logprobs(network, TOKENS)
        assert actual == pytest.approx(expected, abs=1e-4)
        assert len(seen.sizes) == seen.waits == batches


@DEVICES
@CAUSAL
def test_a_stream_takes_one_wait_a_batch(device, model, context, settings):
    network = scrambled(tiny_network(model, context=context, **settings))
    expected = likelihood.StreamScorer(network).logprobs(TOKENS)
    for cuts, at_once, batches in ([], 32768, 1), ([1, 2, 2, 5], 37, 8):
        blocks = [tokens_of(SENTENCES[a:b]) for a, b in pairwise([0, *cuts, None])]
        with large_batches(network, device, at_once) as seen:
            stream = likelihood.StreamScorer(network)
            actual = np.concatenate([stream.logprobs(block) for block in blocks])
        assert actual == pytest.approx(expected, abs=1e-4)
        assert len(seen.sizes) == seen.waits == batches


@DEVICES
@pytest.mark.parametrize("model", ["transformer_xl", "lstm"])
def test_a_prefix_tree_takes_one_wait(device, model):
    """`test_sharing` checks the scores."""
    network, tokens = tiny_network(model), tokens_of(hypotheses())
    [(_, tree)] = sharing.trees(tokens, torch.device(device))
    with large_batches(network, device) as seen:
        likelihood.token_logprobs(network, tokens)
    assert seen.waits == 1
    assert len(tree) <= sum(seen.sizes) < len(tree) + 64


@DEVICES
@pytest.mark.parametrize("model", ["transformer_xl", "lstm"])
def test_a_longer_line_takes_more_batches_but_no_larger_ones(device, model):
    network, largest = tiny_network(model, context="stream"), []
    for length in (200, 600):
        with large_batches(network, device, 64) as seen:
            likelihood.token_logprobs(network, tokens_of(random_sentences([length])))
        largest.append(max(seen.sizes))
    assert largest[0] == largest[1] < 2 * 64


@DEVICES
def test_a_model_with_a_very_long_memory_gets_smaller_batches(device):
    network = tiny_network("transformer_xl", segment=12, memory=500)
    with large_batches(network, device, SLOTS + 1) as seen:
        likelihood.token_logprobs(network, TOKENS)
    assert len(seen.sizes) == 2


@DEVICES
@pytest.mark.parametrize("model", ["transformer_xl", "bert", "lstm"])
def test_no_sentences_take_no_batch(device, model):
    network, family = tiny_network(model), pseudo_likelihood if model == "bert" else likelihood
    with large_batches(network, device) as seen:
        actual = family.token_logprobs(network, tokens_of([]))
    assert (len(actual), seen.sizes, seen.waits) == (0, [], 0)


@NEEDS_GPU
@pytest.mark.parametrize(
    ("model", "sentences"),
    [("bert", SENTENCES), ("transformer_xl", SENTENCES), ("transformer_xl", hypotheses())],
    ids=["bert", "row", "tree"],
)
def test_a_gpus_attention_gets_masks_that_it_need_not_copy(model, sentences, monkeypatch):
    attend, strides = F.scaled_dot_product_attention, []

    def recording(q, k, v, mask):
        strides.extend(mask.stride()[:-1])
        return attend(q, k, v, mask)

    monkeypatch.setattr(F, "scaled_dot_product_attention", recording)
    family = pseudo_likelihood if model == "bert" else likelihood
    family.token_logprobs(tiny_network(model).cuda(), tokens_of(sentences))
    assert {stride % 16 for stride in strides} == {0}


@NEEDS_GPU
@pytest.mark.parametrize(
    ("model", "context"),
    [
        ("bert", "sentence"),
        *((m, c) for m in ("transformer_xl", "lstm") for c in ("sentence", "stream")),
    ],
)
def test_a_model_on_a_gpu_scores_text_in_float32_with_one_wait(
    make_model, sentences, model, context
):
    folder, lines = make_model(model, context=context), sentences[:12]
    [expected] = morphlm.load(folder, device="cpu").evaluate([lines])
    scorer = morphlm.load(folder, device="cuda")
    with large_batches(scorer.model.network, "cuda") as seen, torch.autocast("cuda"):
        [actual] = scorer.evaluate([lines])
    assert actual["logprob"].to_numpy() == pytest.approx(expected["logprob"].to_numpy(), abs=1e-4)
    assert len(seen.sizes) == seen.waits == 1
