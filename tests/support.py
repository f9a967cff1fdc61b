"""What several test modules build on."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from morphlm.arrays import offsets_of
from morphlm.models.registry import network_class, spec_of
from morphlm.settings import SubwordSettings
from morphlm.subwords.learning import learner
from morphlm.subwords.tokens import Tokens
from morphlm.text.counts import SCHEMA
from tests.forks import FORKED_PYTHON

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "platform" / "morphlm" / "sample"
SMALLS_BLOCK = {"activation": "squared_relu", "attention_gate": True, "last_layer_embedding": True}
TINY = {"layers": 2, "width": 16, "heads": 2, "feed_forward": 24, "dropout": 0}


def shared_data(name):
    """Public data that lies beside the checkout, under its own licences."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{path} is missing")
    return path


def interpreter(forked):
    return FORKED_PYTHON if forked else (sys.executable,)


def morphlm(*arguments, stdin=b"", env=None, cwd=None, python=(), timeout=900, forked=False):
    """Run the command as a user does. Its output is decoded without translating line ends."""
    done = subprocess.run(
        [*interpreter(forked), *python, "-m", "morphlm", *map(str, arguments)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=timeout,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done


def assert_one_error(done, *phrases):
    errors = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
    assert (done.returncode, len(errors)) == (2, 1), done.stderr
    assert "Traceback" not in done.stderr
    for phrase in phrases:
        assert phrase in errors[0], errors[0]


def count_table(words):
    """From running words, or from a mapping of words to counts."""
    return pa.table(list(zip(*sorted(Counter(words).items()), strict=True)), schema=SCHEMA)


def learn(words, seed=0, **settings):
    return learner.learn(count_table(words), SubwordSettings(**settings), seed)


def tokens_of(sentences):
    """Lists of ids as `Tokens`. A word begins at each even id."""
    ids = np.array([i for sentence in sentences for i in sentence], np.int32)
    offsets = offsets_of(np.array([len(sentence) for sentence in sentences], np.int64))
    word_starts = ids % 2 == 0
    word_starts[offsets[:-1][np.diff(offsets) > 0]] = True
    return Tokens(ids, word_starts, offsets)


def random_sentences(lengths, vocabulary=40, seed=0):
    generator = np.random.default_rng(seed)
    return [generator.integers(5, vocabulary, length).tolist() for length in lengths]


def tiny_network(model, vocabulary=40, context="sentence", **settings):
    """Its weights are large, so that any change of context moves the output visibly."""
    import torch

    torch.manual_seed(0)
    network = network_class(model).create(tiny_settings(model, **settings), vocabulary, context)
    with torch.no_grad():
        for parameter in network.parameters():
            if parameter.ndim > 1:
                parameter.normal_(std=0.3)
    return network.eval()


def tiny_settings(model, **settings):
    shape = {
        "transformer_xl": TINY | {"segment": 5, "memory": 4},
        "bert": TINY | {"window": 24},
        "lstm": {"layers": 2, "width": 16, "hidden": 20, "highway_layers": 2, "segment": 5},
    }[model]
    if model == "lstm":
        settings.pop("attention_dropout", None)
    return spec_of(model).settings(**{"dropout": 0} | shape | settings)
