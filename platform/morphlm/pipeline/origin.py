"""The finished model that `init` names, read and checked without torch."""

import json
import math
from dataclasses import dataclass
from typing import Any, Self, assert_never

from morphlm import storage
from morphlm.models.description import CONFIG_FILE, WEIGHTS_FILE, Description
from morphlm.pipeline.stages import InputFile
from morphlm.settings import (
    BertSettings,
    LstmSettings,
    NetworkSettings,
    NormalizeSettings,
    TransformerXLSettings,
)
from morphlm.subwords.lexicon import Lexicon
from morphlm.subwords.markings import MARKINGS
from morphlm.subwords.tokenizer import VOCABULARY_FILE, Tokenizer
from morphlm.text import normalization
from morphlm.training.estimates import parameters

_REMEDY = "Set init to a whole model folder: a run's results.json names them as model_dir"
_BERT_KEYS = {
    "layers": "num_hidden_layers",
    "width": "hidden_size",
    "heads": "num_attention_heads",
    "feed_forward": "intermediate_size",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
    "window": "max_position_embeddings",
}


@dataclass(frozen=True)
class Origin:
    folder: str
    description: Description
    normalize: NormalizeSettings
    lexicon: Lexicon
    network: dict[str, Any]
    """The network's recipe keys, as far as the folder records them."""
    weights: InputFile

    @classmethod
    def open(cls, folder: str) -> Self:
        description = Description.load(folder)
        for name in (CONFIG_FILE, WEIGHTS_FILE, VOCABULARY_FILE, normalization.FILE):
            storage.require(folder, name, _REMEDY)
        tokenizer = Tokenizer.load(folder, MARKINGS[description.marking])
        settings = _read_config(storage.join(folder, CONFIG_FILE), description)
        weights = storage.join(folder, WEIGHTS_FILE)
        found, expected = _count_weights(weights), parameters(settings, len(tokenizer.vocabulary))
        if found != expected:
            raise storage.damaged(weights, f"{found:,} weights for a model of {expected:,}")
        return cls(
            storage.absolute(folder),
            description,
            normalization.load_settings(folder),
            tokenizer.lexicon,
            settings.model_dump(exclude_unset=True),
            InputFile.of(weights),
        )


def _read_config(location: str, description: Description) -> NetworkSettings:
    config = storage.read_json(location)
    try:
        if description.model == "bert":
            return BertSettings(**{ours: config[theirs] for ours, theirs in _BERT_KEYS.items()})
        if description.model == "lstm":
            own = LstmSettings.model_fields.keys() - {"initialization", "train"}
            return LstmSettings(**{key: config[key] for key in sorted(own)})
        if description.model != "transformer_xl":
            assert_never(description.model)
        config = {"activation": "relu", **config}  # a folder of format 1 does not say
        keys = {"layers", "width", "heads"} | (config.keys() & TransformerXLSettings.model_fields)
        return TransformerXLSettings(**{key: config[key] for key in sorted(keys)})
    except (KeyError, ValueError) as error:
        raise storage.damaged(location, repr(error)) from None


def _count_weights(location: str) -> int:
    """A safetensors file is a header's length, that header in JSON, and the tensors' bytes."""
    size = storage.stamp(location)[0]
    with storage.reading(location) as file:
        length = int.from_bytes(file.read(8), "little")
        header = file.read(length) if length < size else b""
    try:
        tensors = [entry for name, entry in json.loads(header).items() if name != "__metadata__"]
        end = 8 + length + max(tensor["data_offsets"][1] for tensor in tensors)
        count: int = sum(math.prod(tensor["shape"]) for tensor in tensors)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise storage.damaged(location, "it does not begin with a safetensors header") from None
    if size != end:
        raise storage.damaged(location, f"it has {size:,} bytes, and should have {end:,}")
    return count
