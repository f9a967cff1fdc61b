"""A recipe's dotted keys: which there are, and what to say of one that is not among them."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from morphlm.errors import InputError
from morphlm.settings import MARKING_NAMES, MODEL_NAMES, OPERATIONAL, Recipe, Settings

REFERENCE = "docs/recipes.md"
SEARCH = "search"


class Entry(NamedTuple):
    key: str
    value: Any
    origin: str


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested dictionaries as one with dotted keys."""
    flat = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *groups, last = key.split(".")
        level = nested
        for group in groups:
            level = level.setdefault(group, {})
        level[last] = value
    return nested


def _operational(settings: Settings, prefix: str = "", always: bool = False) -> Iterator[str]:
    for name, field in type(settings).model_fields.items():
        value, is_operational = getattr(settings, name), always or OPERATIONAL in field.metadata
        if isinstance(value, Settings):
            yield from _operational(value, f"{prefix}{name}.", is_operational)
        elif is_operational:
            yield f"{prefix}{name}"


KEYS = tuple(flatten(Recipe(output="runs").model_dump()))
OPERATIONAL_KEYS = frozenset(_operational(Recipe(output="runs")))


def without_marking(key: str) -> tuple[str, str | None]:
    """`bert.+m.width` is `bert.width` under `+m`."""
    model, *rest = key.split(".")
    if model in MODEL_NAMES and rest and rest[0] in MARKING_NAMES:
        return ".".join([model, *rest[1:]]), rest[0]
    return key, None


def is_group(key: str) -> bool:
    if key == SEARCH:
        return True
    key = key.removeprefix(f"{SEARCH}.")
    return any(known.startswith(f"{without_marking(key)[0]}.") for known in KEYS)


def check_key(entry: Entry) -> None:
    if entry.key == SEARCH:
        if entry.value is None:
            return
        remedy = "Name a key below it, as in search.seed=[0,1,2]"
        raise InputError(entry.origin, f"{SEARCH} is a group of keys", remedy)
    entry = entry._replace(key=entry.key.removeprefix(f"{SEARCH}."))
    plain, marking = without_marking(entry.key)
    if plain in KEYS:
        return
    keys = list(KEYS)
    if marking:
        model = plain.partition(".")[0]
        keys = [key.replace(".", f".{marking}.", 1) for key in KEYS if key.startswith(f"{model}.")]
    if any(key.startswith(f"{entry.key}.") for key in keys):
        example = next(key for key in keys if key.startswith(f"{entry.key}."))
        cause = f"{entry.key} is a group of keys"
        raise InputError(entry.origin, cause, f"Set one of them, such as {example}")

    def likeness(key: str) -> float:  # `steps` is nearest to `train.steps`
        spellings = (key, key.rpartition(".")[2])
        return max(difflib.SequenceMatcher(None, entry.key.lower(), s).ratio() for s in spellings)

    remedy = f"The nearest known key is {max(keys, key=likeness)}; {REFERENCE} lists them all"
    raise InputError(entry.origin, f"unknown key {entry.key}", remedy)
