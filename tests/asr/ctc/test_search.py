import json
import os
import tracemalloc
from importlib import import_module

import numpy as np
import pytest
import torch

import morphlm
from morphlm.asr.ctc import beam as beams
from morphlm.asr.ctc.alphabet import Alphabet
from morphlm.asr.ctc.decoder import BatchDecoder
from morphlm.asr.ctc.logits import logprob_blocks
from morphlm.asr.ctc.search import Settings
from morphlm.asr.ctc.transcripts import default_weights
from morphlm.models import registry
from morphlm.models.description import Description
from morphlm.models.folder import Model
from morphlm.settings import NormalizeSettings
from morphlm.subwords.markings import MARKINGS
from morphlm.subwords.tokenizer import Tokenizer
from tests import toy_models
from tests.asr.ctc.support import LABELS, brute_force, misheard, spellable, spoken
from tests.support import learn, shared_data

LIBRI = (
    "i have a good deal of will you remember and what i have set my mind upon no doubt i shall "
    "some day achieve"
)
TINY = ["<pad>", "|", "t", "a"]


def assert_as_brute_force(folders, labels=TINY, texts=("", " ", "t", "a"), frames=5, logits=None):
    weights = {f"model{n}": 0.9 / n for n in range(1, len(folders) + 1)}
    weights |= {"insertion": -0.7, "unk": 0.4}
    if logits is None:
        logits = np.random.default_rng(0).normal(0, 4, (frames, len(texts)))
    expected = brute_force(logits, texts, folders)
    found = morphlm.Decoder(labels, model=folders, weights=weights, beam=10**6).nbest(logits)
    assert sorted(x["text"] for x in found) == sorted(expected)
    for row in found:
        own = expected[text := row["text"]]
        total = sum(weights.get(name, 1) * cost for name, cost in own.items())
        total += 0.4 * text.count("<unk>") - 0.7 * len(text.split())
        assert row == pytest.approx({"text": text, "total": total, **own}, abs=2e-4)
    assert [x["total"] for x in found] == sorted(x["total"] for x in found)


@pytest.fixture(autouse=True)
def _often(monkeypatch):
    """Words are scored and nodes are dropped within the few frames that brute force allows."""
    monkeypatch.setattr("morphlm.asr.ctc.decoder._FRAMES_BETWEEN_SCORING", 2)
    monkeypatch.setattr("morphlm.asr.ctc.decoder._FRAMES_IF_EXACT", 2)
    monkeypatch.setattr(beams, "_FEWEST_NODES", 2)


@pytest.fixture(scope="module")
def ngram(make_model):
    return make_model("ngram")


@pytest.mark.parametrize("marking", MARKINGS)
@pytest.mark.parametrize("model", ["ngram", "transformer_xl", "lstm", "transformer_xl+ngram"])
def test_a_wide_beam_gives_every_text_with_the_costs_of_brute_force(make_model, model, marking):
    assert_as_brute_force([make_model(model, marking)])


def test_so_do_no_model_and_several_of_other_lexicons_and_contexts(make_model, sentences):
    words = " ".join(sentences[:100]).split()
    bpe, unigram = (learn(words, method=x, size=120).lexicon for x in ("bpe", "unigram"))
    folders = [
        make_model("lstm", "m+", "stream", lexicon=unigram),
        make_model("ngram", "<w>", lexicon=bpe),
        make_model("transformer_xl", "+m", "stream"),
    ]
    assert_as_brute_force([])
    assert_as_brute_force(folders, frames=6)


@pytest.mark.parametrize("marking", ["+m+", "<w>"])
def test_labels_are_normalised_as_score_does(make_model, marking):
    written = {"[PAD]": "", "<s>": "", " ": " ", "[UNK]": "<unk>"} | {x: x for x in "Aa'-1,ж"}
    cased = NormalizeSettings(lowercase=False, remove_punctuation=False)
    folders = [make_model("ngram", marking), make_model("lstm", marking, normalize=cased)]
    assert_as_brute_force(folders, list(written), list(written.values()), frames=3)


def test_a_beam_that_just_holds_every_text_prunes_none_however_unlikely(ngram):
    logits = np.random.default_rng(1).normal(0, 200, (4, 4))
    expected = brute_force(logits, ["", " ", "t", "a"])
    with_last_spaces = 2 * len(expected)
    found = morphlm.Decoder(TINY, model=ngram, beam=with_last_spaces).nbest(logits)
    assert {x["text"]: x["ac_cost"] for x in found} == pytest.approx(
        {text: costs["ac_cost"] for text, costs in expected.items()}
    )


def test_impossible_labels_and_no_frames(ngram):
    logits = np.random.default_rng(2).normal(0, 1, (5, 4))
    logits[[0, 1, 1, 2, 3, 3, 3], [0, 0, 2, 1, 0, 1, 2]] = -np.inf
    assert_as_brute_force([ngram], logits=logits)
    assert_as_brute_force([ngram], logits=np.zeros((0, 4)))


def test_an_outside_model_decodes(learned, tmp_path, monkeypatch):
    monkeypatch.setitem(registry._specs, "trigram", spec := toy_models.TRIGRAM)
    tokenizer = Tokenizer(learned.lexicon, MARKINGS["+m"])
    network = spec.network_class().create(spec.settings(), len(tokenizer.vocabulary), "sentence")
    description = Description(model=spec.name, marking="+m", context="sentence")
    Model(description, NormalizeSettings(), tokenizer, network).save(str(tmp_path))
    assert_as_brute_force([tmp_path])


@pytest.mark.parametrize("context", ["sentence", "stream"])
def test_texts_far_longer_than_the_memory_keep_their_scores(make_model, ngram, sentences, context):
    folders = [make_model("transformer_xl", "<w>", context), ngram, make_model("lstm", "+m")]
    folders.append(make_model("lstm+ngram"))
    weights = {"model1": 0.05, "model2": 0.5, "model3": 0.05, "model4": 0.05}
    decoder = morphlm.Decoder(LABELS, model=folders, weights=weights, beam=12)
    found = decoder.nbest(spoken(" ".join(spellable(sentences)[:3]), noise=1.5))
    assert len(found) > 1
    for number, folder in enumerate(folders, 1):
        scores = morphlm.load(folder).score(x["text"] for x in found)
        assert [-x[f"model{number}"] for x in found] == pytest.approx(scores, rel=1e-5)


@pytest.mark.parametrize("marking", MARKINGS)
def test_the_lookahead_of_an_ngram_is_exact_once_a_word_ends(make_model, sentences, marking):
    """So the search knows a word's score when it prunes, before the scorer is asked."""
    folder, alphabet = make_model("ngram", marking), Alphabet.of(LABELS, "")
    decoder = BatchDecoder(alphabet, [str(folder)], "cpu")
    text = f"{spellable(sentences)[-1]} qzx"
    beam = beams.Beam(alphabet.symbols, decoder._ahead, Settings(1, 0, 9.0, 1.0, 0.0), None)
    beam.read(next(logprob_blocks(spoken(f"{text} ", peak=500), alphabet, 1000)))
    [scores] = morphlm.load(folder).score([text], per="token")
    estimate = beam._arrays.nodes["estimate"][beam.hypotheses["node"]]
    assert estimate == pytest.approx([sum(x for _, x in scores[marking == "<w>" : -1])], abs=1e-4)


def test_a_narrow_beam_mends_the_end_of_a_long_recording_as_it_does_a_short_one(ngram, sentences):
    """Each of the first letters is a toss-up, so variants of them would fill any beam."""
    text = spellable(sentences)[0]
    start = spoken("qx " * 12, peak=20)
    start[:, LABELS.index("z")] = start[:, LABELS.index("q")] - 0.01
    start[:, LABELS.index("w")] = start[:, LABELS.index("x")] - 0.01
    decoder = morphlm.Decoder(LABELS, model=ngram, beam=16)
    end = spoken(text, peak=12)
    end[-6, LABELS.index("ö")] = 15
    assert morphlm.Decoder(LABELS).decode(end) != text
    assert decoder.decode(np.vstack([start, end])).endswith(f" {text}")


def test_memory_does_not_grow_with_a_recordings_length(ngram, sentences, monkeypatch):
    monkeypatch.setattr("morphlm.asr.ctc.decoder._FRAMES_IF_EXACT", 16)
    monkeypatch.setattr("morphlm.asr.ctc.logits._NUMBERS_AT_ONCE", 1)
    decoder, peaks = BatchDecoder(Alphabet.of(LABELS, ""), [str(ngram)], "cpu"), []
    part = misheard(f"{spellable(sentences)[0]} ", 0)
    for times in (1, 4, 32):
        matrix = np.tile(part, (times, 1))
        tracemalloc.start()
        list(decoder.decode([matrix], default_weights(1), 1, beam=16))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2.5 * peaks[1]  # it would be 8 times as much if no node were dropped


def test_a_batch_gives_what_its_matrices_give_alone(make_model, ngram, sentences):
    folders, weights = [ngram, make_model("transformer_xl")], {"model1": 0.5, "model2": 0.05}
    decoder = morphlm.Decoder(LABELS, model=folders, weights=weights, beam=8)
    batch = [misheard(text[: 4 * n], n) for n, text in enumerate(spellable(sentences)[:10])]
    alone = [decoder.decode(torch.tensor(x[None], requires_grad=True)) for x in batch]
    assert decoder.decode_batch(batch) == alone
    assert alone[0] == ""
    assert all(alone[1:])


def test_a_model_that_gives_nan_is_named(make_model):
    folder = make_model("lstm", edit=lambda network: network.output_bias.data.fill_(np.nan))
    with pytest.raises(morphlm.InputError, match=f"{folder.name}: gives a text a score that is no"):
        morphlm.Decoder(LABELS, model=folder).decode(spoken("talo on"))


def test_a_beam_too_wide_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(beams, "MOST_CANDIDATES", 20_000)
    with pytest.raises(morphlm.InputError, match="more than the limit of 20,000 candidates"):
        morphlm.Decoder(LABELS, beam=10**30).decode(spoken("talo"))


@pytest.fixture(scope="module")
def libri():
    return np.array(json.loads(shared_data("recognisers/ctc_libri.json").read_text()))


def test_with_no_model_real_output_gives_what_was_said(libri):
    assert morphlm.Decoder([*" abcdefghijklmnopqrstuvwxyz'", ""]).decode(libri) == LIBRI


def test_with_no_model_real_output_gives_pyctcdecodes_best_texts(libri):
    """pyctcdecode pins an older NumPy, so the Makefile installs it with `--no-deps`."""
    is_required = os.environ.get("CI") == "true"
    pyctcdecode = (import_module if is_required else pytest.importorskip)("pyctcdecode")
    labels = [*" abcdefghijklmnopqrstuvwxyz'", ""]
    theirs = pyctcdecode.build_ctcdecoder(labels).decode_beams(
        libri.astype(float), beam_width=100, beam_prune_logp=-20, token_min_logp=-12
    )[:3]
    ours = morphlm.Decoder(labels, beam=400).nbest(libri, 3)
    assert [x["text"] for x in ours] == [x[0] for x in theirs]
    assert [-x["ac_cost"] for x in ours] == pytest.approx([x[-2] for x in theirs], abs=0.05)
