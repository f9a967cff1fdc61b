import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from morphlm.settings import NormalizeSettings
from morphlm.subwords import reference_trainer
from morphlm.subwords.lexicon import Lexicon
from morphlm.text.normalization import Normalizer
from tests.support import shared_data

AWKWARD = ["жжж", "taloжssa", "a" * 80, "linja-auto", "-", "1.1.2015", "x", "talo" * 30]


def assert_segments_as_the_package(learned, words, folder):
    learned.save(str(folder))
    (folder / "words").write_text("\n".join(words), encoding="utf-8")
    command = [Path(sys.executable).with_name("morfessor-segment"), "-e", "utf-8"]
    command += ["-L", reference_trainer.SEGMENTATION_FILE, "-o", "out", "words"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    lexicon = Lexicon.load(str(folder))
    ours = [" ".join(lexicon.segment(word)) for word in words]
    assert ours == (folder / "out").read_text(encoding="utf-8").splitlines()
    assert sum(" " in word for word in ours) > len(words) / 2


def test_segmentation_equals_the_morfessor_packages(learned, sentences, tmp_path):
    words = sorted(set(" ".join(sentences).split())) + AWKWARD
    assert_segments_as_the_package(learned, words, tmp_path)


def test_segmentation_equals_the_packages_on_real_text(tmp_path):
    text = shared_data("finnish/test.txt").read_text(encoding="utf-8")
    words = Normalizer(NormalizeSettings())(text).split()
    learned = reference_trainer.learn(Counter(words[:2500]), 1.0, seed=1)
    assert_segments_as_the_package(learned, sorted(set(words)), tmp_path)


def test_the_seed_alone_decides_and_the_callers_random_state_is_kept(sentences):
    counts = Counter(" ".join(sentences[:80]).split())
    state = random.getstate()
    first = reference_trainer.learn(counts, 0.7, seed=1).lexicon.counts
    assert random.getstate() == state
    assert reference_trainer.learn(dict(reversed(counts.items())), 0.7, 1).lexicon.counts == first
    assert reference_trainer.learn(counts, 0.7, seed=2).lexicon.counts != first


def test_training_splits_at_hyphens_and_counts_tokens():
    learned = reference_trainer.learn({"linja-auto": 500, "talo": 7}, 1.0, seed=0)
    assert learned.lexicon.counts == {"linja": 500, "-": 500, "auto": 500, "talo": 7}


@pytest.mark.parametrize(("words", "alpha"), [(144_000_000, 0.001), (1_200_000, 0.03), (50, 1)])
def test_alpha_follows_the_corpus(words, alpha):
    assert reference_trainer.default_alpha(words) == alpha
