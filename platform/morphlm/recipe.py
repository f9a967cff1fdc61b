"""Reading a recipe: the defaults, then a YAML file, then overrides."""

import difflib
import json
from collections.abc import Iterable, Iterator, Mapping
from importlib import resources
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import yaml
from pydantic import ValidationError

from morphlm import storage
from morphlm.errors import InputError
from morphlm.settings import BUDGETS, MARKING_NAMES, MODEL_NAMES, MarkingName, Recipe, Variant

_BUILT_IN = resources.files("morphlm") / "recipes"
_REFERENCE = "docs/recipes.md"
# Ways to say one thing: a later or narrower value for one replaces an earlier value for another.
_RIVALS = (("alpha", "size"), BUDGETS)


class _Entry(NamedTuple):
    key: str
    value: Any
    origin: str


def built_in_recipes() -> list[str]:
    return sorted(PurePosixPath(file.name).stem for file in _BUILT_IN.iterdir())


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested dictionaries as one with dotted keys."""
    flat = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *groups, last = key.split(".")
        level = nested
        for group in groups:
            level = level.setdefault(group, {})
        level[last] = value
    return nested


KEYS = tuple(flatten(Recipe(output="runs").model_dump()))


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
    """`source` is a built-in recipe's name or a YAML file."""
    given = [_Entry(key, value, "override") for key, value in flatten(overrides or {}).items()]
    layers = (_read_yaml(source), given)
    for layer in layers:
        for entry in layer:
            _check_key(entry)
    recipe = _validate(_choose(source, layers, None), source)
    variants = []
    for marking in MARKING_NAMES:
        marked = _validate(_choose(source, layers, marking), source, f" under {marking}")
        variants += [
            Variant(model=model, marking=marking, settings=marked.network(model))
            for model in MODEL_NAMES
            if marked.network(model).model_fields_set != recipe.network(model).model_fields_set
            or marked.network(model) != recipe.network(model)
        ]
    arguments = frozenset(entry.key for entry in given)
    return recipe.model_copy(update={"variants": tuple(variants), "arguments": arguments})


def _choose(
    source: str, layers: Iterable[list[_Entry]], marking: MarkingName | None
) -> dict[str, _Entry]:
    """The entry that decides each key: the last layer's, and within a layer the narrowest."""
    chosen = {"output": _Entry("output", f"runs/{PurePosixPath(source).stem}", source)}
    for layer in layers:
        shared = [entry for entry in layer if entry.key.startswith("train.")]
        _lay(chosen, {f"{model}.{entry.key}": entry for entry in shared for model in MODEL_NAMES})
        split = [(*_without_marking(entry.key), entry) for entry in layer]
        _lay(chosen, {key: entry for key, only, entry in split if only is None})
        _lay(chosen, {key: entry for key, only, entry in split if only and only == marking})
    return chosen


def _without_marking(key: str) -> tuple[str, str | None]:
    """`bert.+m.width` is `bert.width` under `+m`."""
    model, *rest = key.split(".")
    if model in MODEL_NAMES and rest and rest[0] in MARKING_NAMES:
        return ".".join([model, *rest[1:]]), rest[0]
    return key, None


def _lay(chosen: dict[str, _Entry], entries: dict[str, _Entry]) -> None:
    for key, entry in entries.items():
        group, _, last = key.rpartition(".")
        for rivals in _RIVALS:
            if entry.value is not None and last in rivals:
                for rival in rivals:
                    chosen.pop(f"{group}.{rival}", None)
    chosen.update(entries)


def describe(recipe: Recipe) -> str:
    """The whole recipe as YAML that `load_recipe` reads back, less any secret in its URIs."""
    values = recipe.model_dump(mode="json", exclude={"train"})
    for key in ("corpus", "test"):
        values[key] = [storage.redacted(location) for location in values[key]]
    for key in ("output", "lexicon", "init", "tracking_uri"):
        values[key] = values[key] and storage.redacted(values[key])
    for variant in recipe.variants:
        general = flatten(recipe.network(variant.model).model_dump(mode="json"))
        own = flatten(variant.settings.model_dump(mode="json"))
        if differences := {key: value for key, value in own.items() if value != general[key]}:
            values[variant.model][variant.marking] = _nested(differences)
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


def _read_yaml(source: str) -> list[_Entry]:
    if source in built_in_recipes():
        data = (_BUILT_IN / f"{source}.yaml").read_bytes()
    elif storage.exists(source):
        data = storage.read_bytes(source)
    else:
        raise InputError(
            storage.redacted(source),
            "no such recipe",
            f"Give a YAML file or one of: {', '.join(built_in_recipes())}",
        )
    name = storage.redacted(source)
    try:
        root = yaml.compose(data, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        where = f"{name}:{error.problem_mark.line + 1}" if error.problem_mark else name
        raise InputError(where, f"not valid YAML ({error.problem})", "Correct the line") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise InputError(f"{name}:{line}", "not UTF-8 text", "Save the recipe as UTF-8") from None
    if root is None:
        return []
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{name}:1", "not a recipe", "Write lines of the form `key: value`")
    entries: dict[str, _Entry] = {}
    for entry in _entries(root, name, ""):
        if first := entries.get(entry.key):
            cause = f"{entry.key} is already set at {first.origin}"
            raise InputError(entry.origin, cause, "Remove one of the two")
        entries[entry.key] = entry
    return list(entries.values())


def _entries(mapping: yaml.MappingNode, name: str, prefix: str) -> Iterator[_Entry]:
    # Walking the nodes keeps line numbers, and keeps YAML from deciding that `output: 010` is 8.
    for key_node, node in mapping.value:
        key, origin = f"{prefix}{key_node.value}", f"{name}:{key_node.start_mark.line + 1}"
        is_null = node.tag.endswith(":null")
        if _is_group(key) and isinstance(node, yaml.MappingNode):
            yield from _entries(node, name, f"{key}.")
        elif isinstance(node, yaml.ScalarNode):
            if not (is_null and _is_group(key)):
                yield _Entry(key, None if is_null else node.value, origin)
        elif all(isinstance(item, yaml.ScalarNode) for item in node.value):
            yield _Entry(key, [item.value for item in node.value], origin)
        else:
            _check_key(_Entry(key, None, origin))
            raise InputError(origin, f"{key} has keys below it", "Give it a value or a flat list")


def _is_group(key: str) -> bool:
    return any(known.startswith(f"{_without_marking(key)[0]}.") for known in KEYS)


def _check_key(entry: _Entry) -> None:
    plain, marking = _without_marking(entry.key)
    if plain in KEYS:
        return
    keys = list(KEYS)
    if marking:
        model = plain.partition(".")[0]
        keys = [key.replace(".", f".{marking}.", 1) for key in KEYS if key.startswith(f"{model}.")]
    if _is_group(entry.key):
        example = next(key for key in keys if key.startswith(f"{entry.key}."))
        cause = f"{entry.key} is a group of keys"
        raise InputError(entry.origin, cause, f"Set one of them, such as {example}")

    def likeness(key: str) -> float:  # `steps` is nearest to `train.steps`
        spellings = (key, key.rpartition(".")[2])
        return max(difflib.SequenceMatcher(None, entry.key.lower(), s).ratio() for s in spellings)

    remedy = f"The nearest known key is {max(keys, key=likeness)}; {_REFERENCE} lists them all"
    raise InputError(entry.origin, f"unknown key {entry.key}", remedy)


def _validate(chosen: dict[str, _Entry], source: str, under: str = "") -> Recipe:
    try:
        return Recipe.model_validate(_nested({key: entry.value for key, entry in chosen.items()}))
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(part for part in problem["loc"] if isinstance(part, str))
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        remedy = f"Correct the value; {_REFERENCE} describes each key"
        if key not in chosen:  # the values are good one by one, but not together
            cause = f"{key}{under}: {reason}"
            raise InputError(storage.redacted(source), cause, remedy) from None
        entry = chosen[key]
        value = json.dumps(entry.value, ensure_ascii=False, default=str)
        raise InputError(entry.origin, f"{entry.key} cannot be {value}: {reason}", remedy) from None
