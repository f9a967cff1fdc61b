"""Warm starts: reading the model that `init` names, without torch, and fitting the recipe to it."""

import hashlib
import json
import math
from dataclasses import dataclass
from typing import Any, Self

import safetensors

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.models.description import CONFIG_FILE, WEIGHTS_FILE, Description
from morphlm.models.spec import ConfiguredModel, NetworkSettings
from morphlm.recipe import flatten
from morphlm.settings import NormalizeSettings, Recipe, SubwordSettings
from morphlm.subwords.learning.existing import open_lexicon
from morphlm.subwords.lexicon import Lexicon
from morphlm.subwords.markings import MARKINGS
from morphlm.subwords.tokenizer import VOCABULARY_FILE, Tokenizer
from morphlm.text import normalization

_REMEDY = "Set init to a whole model folder: a run's results.json names them as model_dir"


@dataclass(frozen=True)
class PretrainedModel:
    """What planning needs to know of a finished model's folder."""

    folder: str
    description: Description
    normalize: NormalizeSettings
    lexicon: Lexicon
    network: dict[str, Any]
    """The network's recipe keys, as far as the folder records them."""
    fingerprint: str
    """The SHA-256 of its weights."""

    @classmethod
    def open(cls, folder: str) -> Self:
        """Read a model folder, and check that its weights are whole and fit its `config.json`."""
        description = Description.load(folder)
        if not issubclass(settings_class := description.spec.settings, NetworkSettings):
            remedy = "Set init to a network. lexicon= reuses this model's lexicon"
            cause = "is an n-gram model, which is counted in one go and cannot be trained further"
            if description.spec.parts:
                cause = f"is {description.model}, of which only the network can be trained further"
            raise InputError(f"init={storage.redacted(folder)}", cause, remedy)
        for name in (CONFIG_FILE, WEIGHTS_FILE, VOCABULARY_FILE, normalization.FILE):
            storage.require(folder, name, _REMEDY)
        tokenizer = Tokenizer.load(folder, MARKINGS[description.marking])
        config, weights = storage.join(folder, CONFIG_FILE), storage.join(folder, WEIGHTS_FILE)
        try:
            settings = settings_class.from_config(storage.read_json(config))
            tensors = safetensors.deserialize(data := storage.read_bytes(weights))
        except (KeyError, ValueError) as error:
            raise storage.damaged(config, repr(error)) from None
        except safetensors.SafetensorError as error:
            raise storage.damaged(weights, error) from None
        found = sum(math.prod(tensor["shape"]) for _, tensor in tensors)
        if found != (expected := settings.parameters(len(tokenizer.vocabulary))):
            raise storage.damaged(weights, f"{found:,} weights for a model of {expected:,}")
        return cls(
            storage.absolute(folder),
            description,
            normalization.load_settings(folder),
            tokenizer.lexicon,
            settings.model_dump(exclude_unset=True),
            hashlib.sha256(data).hexdigest(),
        )


def warm_start(recipe: Recipe, pretrained: PretrainedModel) -> Recipe:
    """Return the recipe with the settings that the pretrained model decides filled in."""
    model, marking = pretrained.description.model, pretrained.description.marking
    spec = pretrained.description.spec
    if model in recipe.networks:
        own = recipe.network(model, marking).model_dump(exclude_unset=True)
    else:  # an outside model that the recipe does not name has only the shared training keys
        own = recipe.model_dump(include={"train"}, exclude_unset=True)
    assert issubclass(spec.settings, NetworkSettings)
    free = spec.settings.free_keys
    fixed = {key: value for key, value in pretrained.network.items() if key not in free}
    set_by_model = {"models": (model,), "markings": (marking,), "normalize": pretrained.normalize}

    recipe_values = flatten(
        recipe.model_dump(exclude_unset=True, include={*set_by_model, "subwords"})
    )
    recipe_values |= {f"{model}.{key}": value for key, value in own.items()}
    model_values = flatten(
        set_by_model | {"normalize": pretrained.normalize.model_dump(), model: fixed}
    )
    _check_conflicts(recipe, pretrained, recipe_values, model_values)

    # `original`, since the informed start is for fresh weights only.
    values = pretrained.network | own | fixed | {"initialization": "original"}
    set_by_model["networks"] = recipe.networks | {
        model: ConfiguredModel(spec, spec.settings(**values))
    }
    set_by_model |= {"lexicon": recipe.init, "subwords": SubwordSettings()}
    if "context" not in recipe.model_fields_set:
        set_by_model["context"] = pretrained.description.context
    return recipe.model_copy(update=set_by_model)


def _check_conflicts(
    recipe: Recipe,
    pretrained: PretrainedModel,
    recipe_values: dict[str, Any],
    model_values: dict[str, Any],
) -> None:
    """Raise for an argument that contradicts the model, and note the file's keys that do.

    An argument was meant for this run. A recipe file serves many runs, so the model overrides it.
    """
    model, marking = pretrained.description.model, pretrained.description.marking
    recipe_values = {key: value for key, value in recipe_values.items() if value is not None}
    arguments = {key.replace(f"{model}.{marking}.", f"{model}."): key for key in recipe.arguments}
    conflicts = {
        key: f"has {key}={_shown(model_values[key])}"
        for key, value in recipe_values.items()
        if key in model_values and value != model_values[key]
    }
    for key in arguments.keys() & recipe_values.keys():
        if key.startswith("subwords."):
            conflicts[key] = "has its lexicon already"
        elif key == f"{model}.initialization":
            conflicts[key] = "has its weights already"
    if recipe.lexicon and recipe.lexicon != recipe.init:
        recipe_values["lexicon"] = storage.redacted(recipe.lexicon)
        if "lexicon" not in arguments or not _has_same_lexicon(recipe.lexicon, pretrained):
            conflicts["lexicon"] = "has another lexicon"

    name = storage.redacted(recipe.init or "")
    if refused := sorted(conflicts.keys() & arguments.keys()):
        key = refused[0]
        raise InputError(
            f"{arguments[key]}={_shown(recipe_values[key])}",
            f"contradicts init={name}, which {conflicts[key]}",
            "Leave this argument out, or leave out init to train a new model",
        )
    if conflicts:
        console.note(f"init={name} decides these, not the recipe: {', '.join(conflicts)}")


def _has_same_lexicon(location: str, pretrained: PretrainedModel) -> bool:
    given, own = open_lexicon(location), pretrained.lexicon
    return (given.counts, given.words, given.merges) == (own.counts, own.words, own.merges)


def _shown(value: Any) -> str:
    """Format a value as an argument would give it."""
    if isinstance(value, tuple):
        return f"[{','.join(value)}]"
    return value if isinstance(value, str) else json.dumps(value)
