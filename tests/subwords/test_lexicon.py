import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import morfessor
import pytest
from hypothesis import given
from hypothesis import strategies as st

from morphlm import InputError
from morphlm.arrays import as_strings
from morphlm.settings import NormalizeSettings
from morphlm.subwords.lexicon import Lexicon
from morphlm.text.normalization import Normalizer
from tests.support import learn, shared_data

AWKWARD = ["жжж", "taloжssa", "a" * 80, "linja-auto", "-", "1.1.2015", "x", "talo" * 30, "語😀a"]


def segment(lexicon, words):
    pieces, firsts = lexicon.split(as_strings(words))
    morphs = [lexicon.piece(piece)[0] for piece in pieces.tolist()]
    return [morphs[start:end] for start, end in pairwise(firsts)]


def assert_segments_as_the_package(learned, words, folder):
    learned.save(str(folder))
    (folder / "words").write_text("\n".join(words), encoding="utf-8")
    command = [Path(sys.executable).with_name("morfessor-segment"), "-e", "utf-8"]
    command += ["-L", "segmentation.txt", "-o", "out", "words"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    ours = list(map(" ".join, segment(Lexicon.load(str(folder)), words)))
    assert ours == (folder / "out").read_text(encoding="utf-8").splitlines()
    assert sum(" " in word for word in ours) > len(words) / 2


def test_segmentation_equals_the_morfessor_packages(learned, sentences, tmp_path):
    words = sorted(set(" ".join(sentences).split())) + AWKWARD
    assert_segments_as_the_package(learned, words, tmp_path)


def test_segmentation_equals_the_packages_on_real_text(tmp_path):
    text = shared_data("finnish/test.txt").read_text(encoding="utf-8")
    words = Normalizer(NormalizeSettings())(text).split()
    assert_segments_as_the_package(learn(words[:9000], alpha=0.5), sorted(set(words)), tmp_path)


LETTERS = "aäå語😀"  # of one to four bytes, two of them with the same first byte


@given(
    st.dictionaries(
        st.text(LETTERS, min_size=1, max_size=3) | st.sampled_from(["a" * 30, "ä" * 31]),
        st.integers(1, 3),  # few values, for many ties
        min_size=1,
    ),
    st.lists(st.text(LETTERS + "ж", min_size=1) | st.sampled_from(["a" * 61, "ä" * 31])),
)
def test_ties_and_unknown_characters_fall_as_in_the_package(counts, words):
    model = morfessor.BaselineModel()
    model.load_data((count, morph) for morph, count in counts.items())
    expected = [model.viterbi_segment(word, addcount=0)[0] for word in words]
    assert segment(Lexicon(counts, sum(counts.values())), words) == expected


@pytest.mark.parametrize("morphs", [{}, {"a": 0}, {"a": "1"}, []])
def test_a_damaged_lexicon_is_refused(tmp_path, morphs):
    value = {"format": 1, "words": 1, "characters": "", "morphs": morphs}
    (tmp_path / "lexicon.json").write_text(json.dumps(value))
    with pytest.raises(InputError, match="is damaged"):
        Lexicon.load(str(tmp_path))
