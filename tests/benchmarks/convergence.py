"""`small-plain`'s Transformer-XL in a third of the time, beside the paper's block and optimiser.

    python -m tests.benchmarks.convergence tune TOKENS CHOICE [--device cuda --processes 8]
    python -m tests.benchmarks.convergence race TOKENS CHOICE

TOKENS is a folder that `morphlm prepare` prints. `tune` gives each side eight trials, as long in
steps as its race will be, and writes the winners to the file CHOICE. `race` runs those on the CPU.
"""

import argparse
import json
import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

from morphlm import InputError
from tests.benchmarks.support import print_row
from tests.benchmarks.tasks import alone_on, curve_of

# Size, batch, dropout, precision and the loop are `small-plain`'s on both sides.
PAPERS = {
    "norm": "post",
    "initialization": "original",
    "train.optimizer": "adamw",
    "train.beta2": 0.999,
    "train.weight_decay": 0,
    "train.clip": 0.25,
    "train.candidates": None,
}
SIDES = {"paper": PAPERS, "ours": {}}
RATES = {"paper": (5e-4, 1e-3, 2e-3, 4e-3), "ours": (2e-3, 4e-3, 8e-3, 16e-3)}
SHAPES = (("cosine", 0.08, 0), ("linear", 0.03, 0))  # the paper's schedule, and `small-plain`'s
KEYS = tuple(f"train.{key}" for key in ("learning_rate", "schedule", "warmup", "hold"))


def final_loss(tokens, device, overrides):
    try:
        return curve_of(tokens, overrides, alone_on(device))[-1]["validation_loss"]
    except InputError:  # it diverged
        return math.inf


def tune(options):
    print_row("Side", "Steps", "Rate", "Schedule", "Warm-up", "Hold", "Loss", header=True)
    choice, run = {}, partial(final_loss, options.tokens, options.device)
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        for (side, fixed), steps in zip(SIDES.items(), options.steps, strict=True):
            grid = [(rate, *shape) for rate, shape in product(RATES[side], SHAPES)]
            trials = [dict(zip(KEYS, values, strict=True)) for values in grid]
            losses = list(pool.map(run, [fixed | x | {"train.steps": steps} for x in trials]))
            for values, loss in zip(grid, losses, strict=True):
                print_row(side, steps, *values, f"{loss:.3f}")
            choice[side] = trials[losses.index(min(losses))]
    options.choice.write_text(json.dumps(choice, indent=1) + "\n")


def race(options):
    choice = json.loads(options.choice.read_text())
    print_row("Side", "Seconds", "Steps", "Epochs", "Final validation loss", header=True)
    for side, share in (("ours", 0.33), ("paper", 1)):
        budget = {"train.minutes": options.minutes * share}
        last = curve_of(options.tokens, SIDES[side] | choice[side] | budget)[-1]
        spent = f"{last['seconds']:.0f}", last["step"], f"{last['epoch']:.1f}"
        print_row(side, *spent, f"{last['validation_loss']:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["tune", "race"])
    parser.add_argument("tokens", type=Path)
    parser.add_argument("choice", type=Path)
    parser.add_argument("--minutes", type=float, default=10, help="the paper's side's, in the race")
    parser.add_argument("--steps", type=int, nargs=2, default=(2000, 800), help="a trial's")
    parser.add_argument("--device", default="cpu", help="for the trials")
    parser.add_argument("--processes", type=int, default=1, help="trials at once")
    options = parser.parse_args()
    {"tune": tune, "race": race}[options.part](options)
