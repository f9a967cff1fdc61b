"""Building a recipe from its layers: the defaults, then a YAML file, then overrides."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, Self, TypeVar

import yaml
from pydantic import ValidationError

from morphlm import storage
from morphlm.errors import InputError, reason_of
from morphlm.models.interpolated.spec import SUFFIX
from morphlm.models.registry import BUILT_IN, is_model, model_names, spec_of
from morphlm.models.spec import ConfiguredModel, ModelSpec
from morphlm.recipe.file import read_entries
from morphlm.recipe.keys import (
    REFERENCE,
    SEARCH,
    TESTS,
    Entry,
    check_layer,
    flatten,
    nested,
    split_key,
    stored_spelling,
    usual_spelling,
)
from morphlm.recipe.space import Dimension, Range, read_space
from morphlm.settings import BUDGETS, MARKING_NAMES, Recipe, Settings

_S = TypeVar("_S", bound=Settings)
_OVERRIDE = "override"
_REMEDY = f"Correct the value; {REFERENCE} describes each key"
# Only one key of each group holds: a later or narrower one replaces the others.
_EXCLUSIVE = (
    {"subwords.alpha", "subwords.size"},
    {f"train.{budget}" for budget in BUDGETS},
    {"seed", "seeds"},
)


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """Read `KEY=VALUE` arguments. Values stay text until the key's type says what they are."""
    overrides: dict[str, Any] = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not equals or not key:
            raise InputError(argument, "is not a setting", "Write KEY=VALUE, as in seed=1")
        if text == "null":
            overrides[key] = None
        elif text.startswith("[") and text.endswith("]"):
            items = (item.strip().strip("'\"") for item in text[1:-1].split(","))
            overrides[key] = [item for item in items if item]
        else:
            overrides[key] = text
    return overrides


def load_recipe(source: str, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read a built-in recipe or a YAML file, and apply overrides with nested or dotted keys."""
    return Layers.read(source, overrides).recipe()


@dataclass(frozen=True)
class Layers:
    """A recipe's entries before they are merged. A sweep merges them again for each trial."""

    source: str
    file: list[Entry]
    arguments: list[Entry]

    @classmethod
    def read(cls, source: str, overrides: Mapping[str, Any] | None = None) -> Self:
        """Read the file and the overrides, and check their keys."""
        given = [Entry(key, value, _OVERRIDE) for key, value in flatten(overrides or {}).items()]
        layers = cls(source, read_entries(source), given)
        check_layer(layers.file)
        check_layer(layers.arguments)
        return layers

    @cached_property
    def _space(self) -> dict[str, Entry]:
        """The searched entries by their keys' stored spelling, which seeds their draws."""
        layers = (self.file, self.arguments)
        written = {stored_spelling(key): key for key in read_space(layers)}
        space = read_space([x._replace(key=stored_spelling(x.key)) for x in xs] for xs in layers)
        return {key: x._replace(key=written.get(key, key)) for key, x in space.items()}

    def recipe(self, trial: Mapping[str, Any] | None = None) -> Recipe:
        """Merge the layers into a recipe. `trial` gives a value to each searched key."""
        drawn = [
            self._space[stored_spelling(key)]._replace(value=value)
            for key, value in (trial or {}).items()
        ]
        # A trial's values lie just above the layer that searches them.
        file = [_unsearched(self.file), [x for x in drawn if x.origin != _OVERRIDE]]
        arguments = [_unsearched(self.arguments), [x for x in drawn if x.origin == _OVERRIDE]]
        name = storage.redacted(self.source)
        defaults = [Entry("output", f"runs/{PurePosixPath(name).stem}", name)]
        recipe = _merge([defaults, *file, *arguments], name)
        filled = {
            "search": {key: entry.value for key, entry in self._space.items()},
            "arguments": frozenset(entry.key for layer in arguments for entry in layer),
        }
        return recipe.model_copy(update=filled)


def _unsearched(layer: list[Entry]) -> list[Entry]:
    return [entry for entry in layer if entry.key.partition(".")[0] != SEARCH]


def _merge(layers: list[list[Entry]], source: str) -> Recipe:
    """Build the recipe, with the settings of the built-in models and of any other that it names."""
    chosen = _choose(layers)
    recipe = _validate(Recipe, chosen, source)
    if "models" in chosen:
        recipe = recipe.model_copy(update={"models": _with_parts(recipe, chosen["models"])})
    if recipe.seed and recipe.seeds:  # a whole recipe, as `describe` writes it, has both keys
        raise InputError(chosen["seeds"].origin, "seed and seeds are both set", "Give only one")
    scopes = [split_key(entry.key)[:2] for layer in layers for entry in layer]
    named = [model for model, _ in scopes if model]
    networks = {}
    for model in dict.fromkeys([*(spec.name for spec in BUILT_IN), *recipe.models, *named]):
        spec = spec_of(model)
        general = _validate(spec.settings, _choose(layers, spec), source, model)
        by_marking = {
            x: _validate(spec.settings, _choose(layers, spec, x), source, model, f" under {x}")
            for x in MARKING_NAMES
            if (model, x) in scopes
        }
        networks[model] = ConfiguredModel(spec, general, by_marking)
    return recipe.model_copy(update={"networks": networks})


def _with_parts(recipe: Recipe, entry: Entry) -> tuple[str, ...]:
    """Check the models' names, and put the parts of any interpolation before it."""
    for model in recipe.models:
        if not is_model(model):
            *others, last = map(repr, model_names())
            mixes = f", or a causal network's name and {SUFFIX}" if "+" in model else ""
            raise _bad_value(entry, f"it should be {', '.join(others)} or {last}{mixes}")
        if spec_of(model).parts and recipe.context == "stream":
            raise _bad_value(entry, f"{model} takes each sentence alone, unlike context=stream")
    return tuple(
        dict.fromkeys(x for model in recipe.models for x in (*spec_of(model).parts, model))
    )


def _choose(
    layers: list[list[Entry]], spec: ModelSpec | None = None, marking: str | None = None
) -> dict[str, Entry]:
    """Find the entry that decides each of a model's keys, or else each of the recipe's own.

    The last layer wins. Within a layer, `bert.+m.train.x` beats `bert.train.x`, and that `train.x`.
    """
    chosen: dict[str, Entry] = {}
    model = spec.name if spec else None
    for layer in layers:
        split = [(split_key(stored_spelling(entry.key)), entry) for entry in layer]
        for scope in dict.fromkeys([(None, None), (model, None), (model, marking)]):
            entries = {parts[2]: entry for parts, entry in split if parts[:2] == scope}
            if spec and scope == (None, None):  # only the training keys are inherited
                inherited = ("train.",) if spec.is_network else ()
                entries = {key: x for key, x in entries.items() if key.startswith(inherited)}
            for group in _EXCLUSIVE:
                if any(entries[key].value not in (None, []) for key in group & entries.keys()):
                    chosen = {key: entry for key, entry in chosen.items() if key not in group}
            chosen |= entries
    return chosen


def _validate(
    settings: type[_S], chosen: dict[str, Entry], source: str, model: str = "", under: str = ""
) -> _S:
    """Build settings from their entries, and blame a bad value on the entry that gave it."""
    try:
        return settings.model_validate(nested({key: entry.value for key, entry in chosen.items()}))
    except ValidationError as error:
        reason = reason_of(error)
        path = [part for part in error.errors()[0]["loc"] if isinstance(part, str)]
    if entry := chosen.get(".".join(path)):
        raise _bad_value(entry, reason)
    group = ".".join([model, *path] if model else path)  # its values are bad only together
    raise InputError(source, f"{group}{under}: {reason}", _REMEDY)


def _bad_value(entry: Entry, reason: str) -> InputError:
    value = json.dumps(entry.value, ensure_ascii=False, default=str)
    return InputError(entry.origin, f"{entry.key} cannot be {value}: {reason}", _REMEDY)


def describe(recipe: Recipe) -> str:
    """Write the whole recipe as YAML that `load_recipe` reads back, less any secret in its URIs."""
    values = recipe.model_dump(mode="json", exclude={"train", "sweep"})
    for key in ("corpus", "test", "baselines"):
        values[key] = list(map(storage.redacted, values[key]))
    values[TESTS] = {name: list(map(storage.redacted, x)) for name, x in recipe.tests.items()}
    of_lists = (f"nbest{x}" for x in ("", "_dev", "_ref", "_dev_ref", "_words", "_groups"))
    for key in ("output", "lexicon", "init", "tracking_uri", *of_lists):
        values[key] = values[key] and storage.redacted(values[key])
    for model, configured in recipe.networks.items():
        values[model] = general = flatten(configured.settings.model_dump(mode="json"))
        for marking, settings in configured.by_marking.items():
            own = flatten(settings.model_dump(mode="json"))
            general[marking] = {key: value for key, value in own.items() if value != general[key]}
    values["sweep"] = recipe.sweep.model_dump(mode="json")
    values = nested({usual_spelling(key): value for key, value in flatten(values).items()})
    if recipe.search:
        values[SEARCH] = {usual_spelling(key): _written(key, x) for key, x in recipe.search.items()}
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


def _written(key: str, dimension: Dimension) -> str | list[Any]:
    if isinstance(dimension, Range):
        return str(dimension)
    is_location = key in ("corpus", "lexicon", "init")
    return [storage.redacted(str(x)) if x and is_location else x for x in dimension]
