"""Training on a prepared folder of token shards, without Ray."""

import json
import tempfile

import torch

from morphlm.benchmark.machine import keep_freed_memory
from morphlm.models.description import Description
from morphlm.recipe import load_recipe
from morphlm.training import worker
from morphlm.training.ranks import Ranks
from morphlm.training.task import Callbacks, Task
from tests.benchmarks.support import SMALL_PLAIN


def curve_of(tokens, overrides, ranks=None, model="transformer_xl", recipe=SMALL_PLAIN):
    """The leader's curve. `overrides` are keys of the model's part of the recipe."""
    marking = json.loads((tokens / "manifest.json").read_text())["settings"]["marking"]
    recipe, points = load_recipe(recipe, {model: overrides}), []
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        task = Task(
            description=Description(model=model, marking=marking, context=recipe.context),
            normalize=recipe.normalize,
            settings=recipe.network(model, marking),
            seed=recipe.seed,
            tokenizer_folder=str(tokens),
            train_shards=sorted(map(str, tokens.glob("train/*"))),
            validation_shards=sorted(map(str, tokens.glob("validation/*"))),
            folder=folder,
        )
        worker.train(task, ranks or Ranks(), Callbacks(points.append))
    return points


def alone_on(device):
    return Ranks(device=torch.device(device))
