import json

import pytest
import torch

from morphlm.models.transformer_xl.network import Config, TransformerXL
from morphlm.models.transformer_xl.spec import TransformerXLSettings
from morphlm.models.weights import set_weights
from tests.support import ROOT, tiny_network

pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def read(network, ids, positions, segment):
    """Log-probabilities over the vocabulary at every position, a segment at a time."""
    memory, states = None, []
    for part in zip(ids.split(segment, 1), positions.split(segment, 1), strict=True):
        hidden, memory = network.hidden(*part, memory)
        states.append(hidden)
    return network.logits(torch.cat(states, 1)).log_softmax(-1)


def test_it_matches_the_original_implementation():
    """The oracle has random weights, and the outputs of transformers 4.35.2's TransfoXL."""
    oracle = json.loads((ROOT / "tests/data/transformer_xl_oracle.json").read_text())
    shape, given = oracle["config"], oracle["weights"]
    keys = ("vocab_size", "layers", "d_model", "heads", "d_head", "d_ff")
    sizes = [shape[key] for key in (*keys, "segment_length", "memory_length")]
    network = TransformerXL(Config(*sizes, context="stream", norm="post")).eval()
    weights = {
        "embedding.weight": given["embedding"],
        "output_bias": given["output_bias"],
        "u": given["content_bias_u"],
        "v": given["position_bias_v"],
    }
    inner = shape["heads"] * shape["d_head"]
    for number, layer in enumerate(given["layers"]):
        block = {
            "attention.query.weight": layer["qkv"][:inner],
            "attention.key_value.weight": layer["qkv"][inner:],
            "attention.position.weight": layer["position"],
            "attention.out.weight": layer["out"],
            "attention_norm.weight": layer["attention_norm_weight"],
            "attention_norm.bias": layer["attention_norm_bias"],
            "expand.weight": layer["ff_in"],
            "expand.bias": layer["ff_in_bias"],
            "contract.weight": layer["ff_out"],
            "contract.bias": layer["ff_out_bias"],
            "feed_forward_norm.weight": layer["ff_norm_weight"],
            "feed_forward_norm.bias": layer["ff_norm_bias"],
        }
        weights |= {f"blocks.{number}.{name}": value for name, value in block.items()}
    set_weights(network, {name: torch.tensor(value) for name, value in weights.items()}, "oracle")

    tokens = torch.tensor(oracle["tokens"])
    logprobs = read(network, tokens[:, :-1], torch.zeros_like(tokens[:, 1:]), network.segment)
    ours = logprobs.gather(2, tokens[:, 1:, None])[..., 0]
    torch.testing.assert_close(ours, torch.tensor(oracle["next_token_logprobs"]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("norm", ["pre", "post"])
@pytest.mark.parametrize("context", ["sentence", "stream"])
def test_segments_with_enough_memory_equal_one_pass(context, norm):
    ids, positions = torch.randint(5, 40, (2, 23)), torch.arange(23).expand(2, -1)
    network = tiny_network("transformer_xl", context=context, norm=norm, memory=23)
    whole = read(network, ids, positions, 23)
    for segment in (1, 5):
        torch.testing.assert_close(read(network, ids, positions, segment), whole, atol=1e-4, rtol=0)
    forgetful = tiny_network("transformer_xl", context=context, norm=norm, memory=2)
    assert not torch.allclose(read(forgetful, ids, positions, 5), whole, atol=1e-2)


@pytest.mark.parametrize("segment", [3, 4, 7])
def test_a_sentence_three_times_the_memory_scores_the_same_at_every_offset(segment):
    network = tiny_network("transformer_xl", memory=4)
    sentence = torch.randint(5, 40, (1, 12))
    alone = read(network, sentence, torch.arange(12)[None], 12)
    for offset in range(1, 2 * segment + 2):
        ids = torch.cat([torch.randint(5, 40, (1, offset)), sentence], 1)
        positions = torch.cat([torch.arange(offset), torch.arange(12)])[None]
        in_a_row = read(network, ids, positions, segment)[:, offset:]
        torch.testing.assert_close(in_a_row, alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("memory", [0, 3])
def test_one_layer_sees_itself_and_exactly_its_memory(memory):
    network = tiny_network("transformer_xl", layers=1, memory=memory)
    ids, positions = torch.full((2, 12), 7), torch.arange(12).expand(2, -1)
    ids[1, 4] = 8
    first, second = read(network, ids, positions, 5)
    moved = (first - second).abs().amax(-1) > 1e-4
    assert moved.nonzero().flatten().tolist() == list(range(4, 5 + memory))


def test_the_papers_shape_has_the_papers_parameters():
    settings = TransformerXLSettings(layers=4, width=1024, heads=8, feed_forward=4096, norm="post")
    with torch.device("meta"):
        network = TransformerXL.create(settings, 34_519, "stream")
    assert sum(parameter.numel() for parameter in network.parameters()) == 89_946_839


def test_a_gate_scales_its_own_head_by_twice_a_sigmoid_of_the_token():
    attention = tiny_network("transformer_xl", attention_gate=True).blocks[0].attention
    heads, width = attention.gate.weight.shape
    mixed, x = torch.randn(2, 3, heads, 4), torch.randn(2, 3, width)
    expected = [
        mixed[:, :, head] * 2 / (1 + torch.exp(-x @ weight))[..., None]
        for head, weight in enumerate(attention.gate.weight)
    ]
    torch.testing.assert_close(attention.join_heads(mixed, x), torch.cat(expected, -1))


def test_the_last_layers_embedding_is_added_to_that_layers_input_alone():
    network = tiny_network("transformer_xl", last_layer_embedding=True)
    table, ids = network.last_layer_embedding.weight, torch.tensor([[7, 9, 7]])
    with torch.no_grad():
        _, inputs = network.hidden(ids, torch.arange(3)[None], None)
        expected = table[ids] * network.config.width**0.5
        table.zero_()
        added = inputs - network.hidden(ids, torch.arange(3)[None], None)[1]
    torch.testing.assert_close(added[:, -1], expected)
    assert not added[:, :-1].any()
