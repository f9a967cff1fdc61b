"""`check` and `benchmark`, which try a recipe on this machine without a corpus."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from morphlm import console
from morphlm.check.findings import Finding
from morphlm.errors import InputError
from morphlm.models.spec import networks_of
from morphlm.settings import Recipe

if TYPE_CHECKING:
    from morphlm.benchmark.training import Speed


def check(recipe: Recipe) -> Iterator[Finding]:
    """Yield each check's finding.

    A submitted job's driver is on the head, so its checks go to a node where training would run.
    """
    from morphlm.pipeline.cluster import connection

    if not (connection.is_submitted_job() and networks_of(recipe)):
        from morphlm.check.suite import run_checks

        yield from run_checks(recipe)
        return
    with connection.connect() as embedded:
        from morphlm.pipeline.cluster.capacity import find_placement
        from morphlm.pipeline.cluster.device_check import check_on_node

        findings = check_on_node(recipe, find_placement(recipe, 1, embedded))
    yield from findings


def benchmark(
    recipe: Recipe, *, steps: int, vocabulary: int, lengths: str | None, stock: bool, profile: bool
) -> Iterator["Speed"]:
    """Yield the training speed of each of the recipe's models, under its first marking."""
    from morphlm.benchmark.text import sentence_lengths

    sizes = sentence_lengths(lengths)  # a bad file is refused before torch is imported
    if not (networks := networks_of(recipe)):
        remedy = "Name a network in models. A run's report gives the time that counting took"
        raise InputError("ngram", "is counted, and has no training steps to time", remedy)
    for model in (model for model in recipe.models if model not in networks):
        console.note(f"{model} is left out: it has no training steps to time")

    from morphlm.benchmark.training import Benchmark
    from morphlm.models.devices import choose_device
    from morphlm.training.input_errors import as_input_errors

    bench = Benchmark(vocabulary, sizes, steps, choose_device(recipe.device), stock, profile)
    for model, settings in networks.items():
        with console.progress(f"time {model}"), as_input_errors(model):
            speed = bench.run(model, settings, recipe.context)
        yield speed
