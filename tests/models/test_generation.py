"""Causal models in transformers' `generate`."""

import copy
import itertools

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

import morphlm
from morphlm.subwords.tokens import END, PAD
from tests.support import ROOT

PROMPTS = ["Kaksi tohvelia on vanhassa talossa", "", "Minä olen"]
ENDLESS = {"eos_token_id": None, "do_sample": False}
FORMAT_1 = ROOT / "tests/data/format_1/transformer_xl/model"
KINDS = list(itertools.product(["transformer_xl", "lstm"], ["sentence", "stream"]))


def sharpen(network):
    """Keep an untrained model from repeating one token whatever came before."""
    for parameter in network.parameters():
        if parameter.ndim > 1 and parameter is not network.token_embedding:
            parameter.data *= 2


@pytest.fixture(scope="module", params=[*KINDS, None], ids=lambda x: "-".join(x or ["format_1"]))
def folder(request, make_model):
    if request.param is None:
        return FORMAT_1
    name, context = request.param
    return make_model(name, context=context, edit=sharpen)


@pytest.fixture(scope="module")
def model(folder):
    return AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)


@pytest.fixture(scope="module")
def prompts(folder):
    ours = morphlm.load(folder)
    return [[END, *ours.model.tokenizer.encode([ours.normalize(x)]).ids.tolist()] for x in PROMPTS]


@pytest.fixture(scope="module")
def looped(model, prompts):
    """Each prompt's next 40 tokens, by reading the whole row again for each."""
    rows = copy.deepcopy(prompts)
    for row, _ in itertools.product(rows, range(40)):
        row.append(int(model(torch.tensor([row]), use_cache=False).logits[0, -1].argmax()))
    return [row[-40:] for row in rows]


def padded(rows, side="left"):
    tensors = [torch.tensor(row) for row in rows]
    ids = torch.nn.utils.rnn.pad_sequence(tensors, True, PAD, side)
    return {"input_ids": ids, "attention_mask": (ids != PAD).long()}


def continuations(model, rows, side="left", **options):
    batch = padded(rows, side)
    return model.generate(**batch, **options)[:, batch["input_ids"].shape[1] :].tolist()


def test_forty_tokens_equal_a_plain_loops(model, prompts, looped):
    read = []
    embedding = model.get_input_embeddings()
    with embedding.register_forward_hook(lambda _, ids, __: read.append(ids[0].numel())):
        alone = [continuations(model, [x], max_new_tokens=40, **ENDLESS)[0] for x in prompts]
    assert alone == looped
    assert sum(read) == sum(len(prompt) + 39 for prompt in prompts)  # each token once


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_padded_batch_equals_a_plain_loop(model, prompts, looped, side):
    assert continuations(model, prompts, side, max_new_tokens=40, **ENDLESS) == looped
    uncached = continuations(model, prompts, side, max_new_tokens=4, use_cache=False, **ENDLESS)
    assert uncached == [tokens[:4] for tokens in looped]


@pytest.mark.parametrize("way", [{"num_beams": 3}, {"do_sample": True, "top_k": 0}], ids=str)
def test_beams_and_samples_are_drawn_from_the_models_probabilities(model, prompts, way):
    torch.manual_seed(0)
    options = ENDLESS | way | {"num_return_sequences": 3, "max_new_tokens": 9}
    found = model.generate(
        **padded(prompts), **options, return_dict_in_generate=True, output_scores=True
    )
    logprobs = model.compute_transition_scores(
        found.sequences, found.scores, found.get("beam_indices"), normalize_logits=True
    )
    new = found.sequences[:, -9:]
    assert len(new[:3].unique(dim=0)) == 3
    for number, (tokens, reported) in enumerate(zip(new, logprobs, strict=True)):
        row = torch.tensor([prompts[number // 3] + tokens.tolist()])
        plain = model(row, use_cache=False).logits[0, -10:-1].log_softmax(-1)
        torch.testing.assert_close(reported, plain[range(9), tokens], atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "options",
    [
        {"max_new_tokens": 9},
        {"max_new_tokens": 9, "num_beams": 2},
        {"generation_config": GenerationConfig(max_new_tokens=9, do_sample=True)},
    ],
)
def test_each_row_stops_at_its_sentence_end(model, prompts, options):
    def allowed(row, ids):
        return [END] if len(ids) == len(prompts[0]) + 2 * row + 1 else [10, 11]

    rows = continuations(model, prompts, prefix_allowed_tokens_fn=allowed, **options)
    assert [row.index(END) for row in rows] == [1, 3, 5]
    assert len(rows[0]) == 6
    assert set(rows[0][2:]) <= {PAD, END}  # beam search fills up with `</s>` when `<pad>` is 0


def test_a_returned_cache_is_continued(model, prompts, looped):
    first = model.generate(
        **padded(prompts[:1]), max_new_tokens=7, return_dict_in_generate=True, **ENDLESS
    )
    for _ in range(2):
        cache = copy.deepcopy(first.cache)
        whole = model.generate(first.sequences, cache=cache, max_new_tokens=9, **ENDLESS)
        assert whole[0, -16:].tolist() == looped[0][:16]
    with pytest.raises(ValueError, match="the cache has 1 rows, the input 2"):
        model(torch.tensor([[10], [11]]), cache=cache)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cache_implementation": "static"}, "DynamicCache"),
        ({"prompt_lookup_num_tokens": 2}, "can be cropped"),
    ],
)
def test_ways_that_need_another_cache_are_refused(options, message):
    model = AutoModelForCausalLM.from_pretrained(FORMAT_1)
    with pytest.raises(ValueError, match=message):
        model.generate(torch.tensor([[END, 10, 11, 10]]), max_new_tokens=3, **options)


def test_the_folder_gives_its_tokenizer_and_stays_as_it_is(folder, prompts):
    before = {file: file.read_bytes() for file in folder.iterdir()}
    assert AutoTokenizer.from_pretrained(folder)(PROMPTS).input_ids == prompts
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
