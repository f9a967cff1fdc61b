import json
import math

import pytest
import tokenizers
from tokenizers import models, pre_tokenizers, trainers

from morphlm import InputError
from morphlm.arrays import as_strings
from morphlm.subwords.lexicon import Lexicon
from morphlm.subwords.markings import MARKINGS
from morphlm.subwords.tokenizer import Tokenizer
from morphlm.subwords.tokens import UNKNOWN
from tests.support import SAMPLE, learn

METHODS = pytest.mark.parametrize("method", ["bpe", "unigram"])


def morphs(lexicon, word):
    return [lexicon.piece(piece)[0] for piece in lexicon.split(as_strings([word]))[0]]


def test_bpe_splits_as_the_package_does_when_it_learns_from_the_text(sentences):
    theirs = tokenizers.Tokenizer(models.BPE())
    theirs.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    theirs.train_from_iterator(sentences, trainers.BpeTrainer(vocab_size=500, show_progress=False))
    words = " ".join(sentences).split()
    ours = learn(words, method="bpe", size=500, force_split="").lexicon
    assert len(ours.counts) == 500
    assert [morphs(ours, w) for w in words[:3000]] == [
        theirs.encode(w).tokens for w in words[:3000]
    ]


def test_unigram_splits_are_as_likely_as_the_packages(sentences):
    words = " ".join(sentences).split()
    ours = learn(words, method="unigram", size=500).lexicon
    total = sum(ours.counts.values())
    scores = {morph: math.log(count / total) for morph, count in ours.counts.items()}
    theirs = models.Unigram(list(scores.items()))
    assert len(ours.counts) == 500
    for word in set(words):  # equally likely splits may differ
        best = sum(scores[token.value] for token in theirs.tokenize(word))
        assert sum(map(scores.get, morphs(ours, word))) == pytest.approx(best)


@METHODS
def test_unknown_characters_and_forced_splits_are_as_with_morfessor(method):
    lexicon = learn(["linja-auto", "talo"] * 9, method=method, size=40).lexicon
    assert "-" in morphs(lexicon, "linja-auto")
    assert morphs(lexicon, "жжtaloя")[:2] + morphs(lexicon, "жжtaloя")[-1:] == list("жжя")
    tokens = Tokenizer(lexicon, MARKINGS["+m+"]).encode(["жж <unk>", ""])
    assert (tokens.ids.tolist(), tokens.word_starts.tolist()) == ([UNKNOWN] * 3, [1, 0, 1])


@METHODS
@pytest.mark.parametrize("marking", MARKINGS)
def test_join_restores_what_segment_made_of_a_saved_lexicon(cli, tmp_path, method, marking):
    done = cli("learn-morphs", SAMPLE / "test.txt", "--method", method, "--output", tmp_path)
    assert done.returncode == 0, done.stderr
    text = "kirjastoissa c++ +358 1+1 ж\n\nlinja-auto\n"
    marked = cli("segment", tmp_path, "--marking", marking, "--no-normalize", stdin=text).stdout
    assert len(marked.split()) > len(text.split())
    assert cli("join", "--marking", marking, stdin=marked).stdout == text


def test_a_merge_of_unknown_morphs_is_a_damaged_file(tmp_path):
    learn(["talo"] * 3, method="bpe", size=6).save(str(tmp_path))
    content = json.loads((tmp_path / "lexicon.json").read_text())
    (tmp_path / "lexicon.json").write_text(json.dumps(content | {"merges": [["t", "x"]]}))
    with pytest.raises(InputError, match=r"lexicon\.json: is damaged"):
        Lexicon.load(str(tmp_path))
