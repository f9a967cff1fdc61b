"""The `search` entries of a recipe's layers, as a search space."""

from collections.abc import Iterable

from morphlm.errors import InputError
from morphlm.recipe.keys import OPERATIONAL_KEYS, REFERENCE, SEARCH, Entry, without_marking
from morphlm.search import parse_dimension

_FIXED = {
    "data_seed": "it decides the validation split, which all trials must share",
    **dict.fromkeys(("test", "test_marking", "test_input"), "only the winners see the test text"),
    **dict.fromkeys(
        ("nbest", "nbest_dev", "nbest_marking", "nbest_ref_marking"), "only the winners rescore"
    ),
    "marked_text": "it changes no model",
}


def read_space(layers: Iterable[list[Entry]]) -> dict[str, Entry]:
    """By the key that is varied. A later layer that gives such a key one value has its way."""
    space: dict[str, Entry] = {}
    for layer in layers:
        for entry in layer:
            if entry.key == SEARCH:
                space.clear()
            for key in [key for key in space if _reaches(entry.key, key)]:
                del space[key]
        for entry in layer:
            if entry.key.startswith(f"{SEARCH}.") and entry.value is not None:
                key = entry.key.removeprefix(f"{SEARCH}.")
                space[key] = _dimension(entry, key)
    return space


def _reaches(given: str, searched: str) -> bool:
    given = given.removeprefix(f"{SEARCH}.")
    plain = without_marking(searched)[0]
    return given in (searched, plain) or (
        given.startswith("train.") and plain.endswith(f".{given}")
    )


def _dimension(entry: Entry, key: str) -> Entry:
    is_operational = without_marking(key)[0] in OPERATIONAL_KEYS
    if why := "it changes no result" if is_operational else _FIXED.get(key.partition(".")[0]):
        raise InputError(entry.origin, f"{key} cannot be searched: {why}", "Give it one value")
    try:
        return Entry(key, parse_dimension(entry.value), entry.origin)
    except ValueError as error:
        remedy = f"Correct the value; {REFERENCE} has examples"
        raise InputError(
            entry.origin, f"{entry.key} cannot be {entry.value}: {error}", remedy
        ) from None
