"""The training time of `small` beside `small-plain`'s, from steps that take turns on one thread."""

import argparse
import json
import time
from itertools import count
from pathlib import Path
from statistics import mean

import torch

from morphlm.benchmark.machine import keep_freed_memory
from morphlm.models.registry import network_class
from morphlm.recipe import load_recipe
from morphlm.subwords.markings import MARKINGS
from morphlm.subwords.tokenizer import Tokenizer
from morphlm.training import worker
from morphlm.training.data_loader import DataLoader
from morphlm.training.engine import Engine
from morphlm.training.morph_embeddings import Morphs
from morphlm.training.ranks import Ranks
from morphlm.training.shards import map_shards
from tests.benchmarks.support import SMALL_PLAIN, print_row

WARM_UP, TIMED = 3, 25


def step_times(model, settings, tokenizer, text):
    """Yield the CPU seconds of each step."""
    network = network_class(model).create(settings, len(tokenizer.vocabulary), "sentence")
    morphs = Morphs(tokenizer.lexicon.morphs, tokenizer.forms)
    objective, train = worker.objective_for(network, settings, morphs), settings.train
    sampler = worker.sampler_for(worker.target_counts(text, objective), train, 0)
    engine, memory = Engine(objective, train, 0, Ranks()), None
    batches = DataLoader(objective, train, Ranks()).training_batches(text, 0, 0, 0)
    for step in count():
        began = time.process_time()
        _, memory = engine.step(step, next(batches), memory, 1e-3, sampler and sampler.draw(step))
        yield time.process_time() - began


def compare(model, tokens):
    marking = json.loads((tokens / "manifest.json").read_text())["settings"]["marking"]
    tokenizer = Tokenizer.load(str(tokens), MARKINGS[marking])
    text = map_shards(sorted(map(str, tokens.glob("train/*"))), Ranks())
    sides = [load_recipe(recipe).network(model, marking) for recipe in (SMALL_PLAIN, "small")]
    running = [step_times(model, settings, tokenizer, text) for settings in sides]
    turns = [[next(side) for side in running] for _ in range(WARM_UP + TIMED)]
    seconds = [mean(side) for side in zip(*turns[WARM_UP:], strict=True)]
    plain, new = (x * settings.train.steps for x, settings in zip(seconds, sides, strict=True))
    print_row(model, marking, *(f"{x:.3f} s" for x in seconds), f"{new / plain:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="an output folder with prepared tokens")
    folders = sorted(parser.parse_args().output.glob("tokens/*"))
    keep_freed_memory()
    torch.set_num_threads(1)
    print_row("Model", "Marking", "Plain step", "small's step", "Ratio of times", header=True)
    for model in ("transformer_xl", "bert"):
        for tokens in folders:
            compare(model, tokens)
