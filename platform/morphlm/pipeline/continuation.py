"""Fitting a recipe to the finished model that it goes on training."""

import json
from typing import Any

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.pipeline.origin import Origin
from morphlm.recipe import flatten
from morphlm.settings import Recipe, SubwordSettings
from morphlm.subwords.learning.given import open_lexicon

# No weight's shape or meaning depends on these, so a recipe that sets them has its way.
_FREE = frozenset({"dropout", "attention_dropout", "segment", "memory"})


def continuing(recipe: Recipe, origin: Origin) -> Recipe:
    """The recipe with all that the model decides filled in."""
    model, marking = origin.description.model, origin.description.marking
    network = recipe.network(model, marking)
    own = network.model_dump(exclude_unset=True)
    fixed = {key: value for key, value in origin.network.items() if key not in _FREE}
    decided = {"models": (model,), "markings": (marking,), "normalize": origin.normalize}

    asked = flatten(recipe.model_dump(exclude_unset=True, include={*decided, "subwords"}))
    asked |= {f"{model}.{key}": value for key, value in own.items()}
    has = flatten(decided | {"normalize": origin.normalize.model_dump(), model: fixed})
    _settle(recipe, origin, {key: value for key, value in asked.items() if value is not None}, has)

    # `original`, since the informed start is for fresh weights only.
    values = origin.network | own | fixed | {"initialization": "original"}
    decided |= {model: type(network)(**values), "variants": ()}
    decided |= {"lexicon": recipe.init, "subwords": SubwordSettings()}
    if "context" not in recipe.model_fields_set:
        decided["context"] = origin.description.context
    return recipe.model_copy(update=decided)


def _settle(recipe: Recipe, origin: Origin, asked: dict[str, Any], has: dict[str, Any]) -> None:
    """An argument was meant for this model, and must fit it. A file serves many, and yields."""
    model, marking = origin.description.model, origin.description.marking
    arguments = {key.replace(f"{model}.{marking}.", f"{model}."): key for key in recipe.arguments}
    conflicts = {
        key: f"has {key}={_shown(has[key])}"
        for key, value in asked.items()
        if key in has and value != has[key]
    }
    for key in arguments.keys() & asked.keys():
        if key.startswith("subwords."):
            conflicts[key] = "has its lexicon already"
        elif key == f"{model}.initialization":
            conflicts[key] = "has its weights already"
    if recipe.lexicon and recipe.lexicon != recipe.init:
        asked = asked | {"lexicon": storage.redacted(recipe.lexicon)}
        if "lexicon" not in arguments or not _is_its_lexicon(recipe.lexicon, origin):
            conflicts["lexicon"] = "has another lexicon"

    name = storage.redacted(recipe.init or "")
    if refused := sorted(conflicts.keys() & arguments.keys()):
        key = refused[0]
        raise InputError(
            f"{arguments[key]}={_shown(asked[key])}",
            f"contradicts init={name}, which {conflicts[key]}",
            "Leave this argument out, or leave out init to train a new model",
        )
    if conflicts:
        console.note(f"init={name} decides these, not the recipe: {', '.join(conflicts)}")


def _is_its_lexicon(location: str, origin: Origin) -> bool:
    given, own = open_lexicon(location), origin.lexicon
    return (given.counts, given.words, given.merges) == (own.counts, own.words, own.merges)


def _shown(value: Any) -> str:
    """As it is written in an argument."""
    if isinstance(value, tuple):
        return f"[{','.join(value)}]"
    return value if isinstance(value, str) else json.dumps(value)
