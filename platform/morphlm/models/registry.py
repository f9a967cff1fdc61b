"""The models that a recipe can name: the built-in ones, and those that other packages add.

Importing this needs no torch. Installed packages are searched only for a name that is not yet
registered, or when all names are asked for.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from morphlm.errors import InputError
from morphlm.models.bert import spec as bert
from morphlm.models.interpolated.spec import SUFFIX, InterpolatedSpec
from morphlm.models.lstm import spec as lstm
from morphlm.models.ngram import spec as ngram
from morphlm.models.spec import CausalSettings, MaskedSettings, ModelSpec
from morphlm.models.transformer_xl import spec as transformer_xl
from morphlm.settings import Recipe

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from morphlm.models.base import Network

BUILT_IN = (transformer_xl.SPEC, bert.SPEC, lstm.SPEC, ngram.SPEC)
ENTRY_POINT_GROUP = "morphlm.models"

_specs = {spec.name: spec for spec in BUILT_IN}
_listeners: list[Callable[[ModelSpec], None]] = []


def register_model(spec: ModelSpec) -> None:
    """Make a model known in this process, in place of any outside model of the same name."""
    if _specs.get(spec.name) == spec:
        return
    _check(spec)
    _specs[spec.name] = spec
    for listener in _listeners:
        listener(spec)


def spec_of(name: str) -> ModelSpec:
    """Return a model's spec. One that an installed package offers is imported on first use."""
    if _is_interpolation(name):
        return InterpolatedSpec.of(spec_of(name.removesuffix(SUFFIX)))
    if name not in _specs:
        if name not in _entry_points():
            known = ", ".join(model_names())
            remedy = "Install the package that adds it, or register it with register_model"
            raise InputError(f"model {name}", f"is not among the known models ({known})", remedy)
        register_model(_load(_entry_points()[name]))
    return _specs[name]


def is_model(name: str) -> bool:
    """Tell whether a model has that name."""
    if name in _specs or _is_interpolation(name):
        return True
    return name not in Recipe.model_fields and name in _entry_points()


def model_names() -> tuple[str, ...]:
    """Return the names of all models, the built-in ones first. No outside package is imported."""
    return tuple(_specs | _entry_points())


def network_class(name: str) -> "type[Network]":
    """Import and return the class of a model's network."""
    return spec_of(name).network_class()


def for_each_model(listener: Callable[[ModelSpec], None]) -> None:
    """Call a function with every model's spec, now and whenever another is registered."""
    _listeners.append(listener)
    for spec in list(_specs.values()):
        listener(spec)
    for name in model_names():
        with suppress(InputError):  # a broken package is reported when its model is asked for
            spec_of(name)


def _is_interpolation(name: str) -> bool:
    base = name.removesuffix(SUFFIX)
    return base != name and is_model(base) and issubclass(spec_of(base).settings, CausalSettings)


def _check(spec: ModelSpec) -> None:
    where, is_built_in = f"model {spec.name}", any(spec.name == x.name for x in BUILT_IN)
    if not re.fullmatch("[a-z][a-z0-9_]*", spec.name):
        remedy = "Begin it with a lower-case letter, and use only those, digits and underscores"
        raise InputError(where, "has a name that cannot be a recipe's key", remedy)
    if is_built_in or spec.name in Recipe.model_fields:
        cause = "has the name of a built-in model or of a recipe's key"
        raise InputError(where, cause, "Give it another name")
    if not issubclass(spec.settings, CausalSettings | MaskedSettings):
        remedy = "Derive its settings from CausalSettings or MaskedSettings"
        raise InputError(where, "belongs to neither family", remedy)
    if missing := ", ".join(sorted(spec.settings.__abstractmethods__)):
        raise InputError(where, f"has settings without {missing}", "Define that in their class")


@cache
def _entry_points() -> "dict[str, EntryPoint]":
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}


def _load(entry: "EntryPoint") -> ModelSpec:
    where = f"entry point {entry.name} = {entry.value}"
    remedy = "Repair or uninstall the package that declares it"
    try:
        spec = entry.load()
    except (ImportError, AttributeError) as error:
        raise InputError(where, f"cannot be imported ({error})", remedy) from None
    if not isinstance(spec, ModelSpec) or spec.name != entry.name:
        raise InputError(where, f"is not a ModelSpec named {entry.name}", remedy)
    return spec
