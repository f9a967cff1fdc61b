"""`lists FOLDER` makes synthetic lists, `speed MODEL LISTS…` times them, `memory MODEL` streams."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import morphlm
from morphlm.asr.kaldi import read_archive, write_archive
from morphlm.asr.reading import read_lists
from morphlm.scoring import likelihood, sharing
from tests.benchmarks.support import SHARED, print_row
from tests.benchmarks.synthetic_lists import sentences_in, write_lists

FINNISH = SHARED / "data" / "finnish"


def lists(folder, utterances=400, size=10):
    """From test sentences of 4 to 25 words that do not occur in training."""
    corpus = sentences_in(*sorted((FINNISH / "modern").iterdir()))
    seen, test = set(corpus), dict.fromkeys(sentences_in(FINNISH / "test.txt"))
    fresh = [x for x in test if x not in seen and 4 <= len(x.split()) <= 25]
    order = np.random.default_rng(0).permutation(len(fresh))[: int(utterances)]
    write_lists(whole := Path(folder, "all"), [fresh[n] for n in order], corpus, int(size))
    for name, numbers in zip(
        ("dev", "held-out"), np.array_split(range(len(order)), 2), strict=True
    ):
        Path(folder, name).mkdir(exist_ok=True)
        own = {f"u{number}" for number in numbers}
        for file in whole.iterdir():
            entries = read_archive(str(file)).items()
            kept = ((key, line.text) for key, line in entries if key.partition("-")[0] in own)
            write_archive(str(Path(folder, name, file.name)), kept)


def speed(folder, *locations):
    scorer = morphlm.load(folder, device="cpu")

    def encode(texts):
        return scorer.model.tokenizer.encode(list(map(scorer.normalize, texts)))

    @torch.inference_mode()
    def in_batches(texts):
        tokens = encode(texts)
        return tokens.sums(likelihood.token_logprobs(scorer.model.network, tokens, shares=False))

    ways = [lambda texts: [in_batches([x])[0] for x in texts], in_batches, scorer.score]
    headings = ["Hypotheses", "Tokens saved", "One at a time", "Sorted batches", "Ours"]
    print_row("Lists", *headings, "Ratios", "Largest difference", header=True)
    for location in locations:
        texts, best = read_lists(location).texts, np.full(len(ways), np.inf)
        for _ in range(2):
            scores = []
            for number, way in enumerate(ways):
                began = time.perf_counter()
                scores.append(np.array(way(texts)))
                best[number] = min(best[number], time.perf_counter() - began)
        tokens = encode(texts)
        trees = [tree for _, tree in sharing.trees(tokens, torch.device("cpu"))]
        saved = sum(len(x.slots) - len(x) for x in trees) / (len(tokens.ids) + len(tokens))
        times = (f"{seconds:.2f} s" for seconds in best)
        ratios = f"{best[0] / best[2]:.1f}×, {best[1] / best[2]:.2f}×"
        difference = f"{np.ptp(scores, axis=0).max():.0e}"
        print_row(location, len(texts), f"{saved:.0%}", *times, ratios, difference)


def memory(folder):
    """No two lines are alike, and each has a new word."""
    words = " ".join(sentences_in(FINNISH / "test.txt")).split()
    print_row("Lines", "Seconds", "Peak MB", header=True)
    for count in (100_000, 1_000_000, 3_000_000):
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            file.writelines(f"{words[n % len(words)]} {n}\n" for n in range(count))
            file.flush()
            command = [sys.executable, "-m", "morphlm", "score", folder, file.name]
            began = time.time()
            with subprocess.Popen(command, stdout=subprocess.PIPE) as scoring:
                assert sum(1 for _ in scoring.stdout) == count
                usage = os.wait4(scoring.pid, 0)[2]
        print_row(f"{count:,}", f"{time.time() - began:.0f}", f"{usage.ru_maxrss / 1000:,.0f}")


if __name__ == "__main__":
    {"lists": lists, "speed": speed, "memory": memory}[sys.argv[1]](*sys.argv[2:])
