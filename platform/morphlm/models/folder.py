"""A trained model with all that it needs to score text, and the folder that holds it.

Only a network imports torch.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, cast

from morphlm import storage
from morphlm.models.description import CARD_FILE, CONFIG_FILE, NGRAM_FILE, WEIGHTS_FILE, Description
from morphlm.models.hf.tokenizer import save_tokenizer
from morphlm.models.interpolated.mixture import Mixture
from morphlm.models.ngram.file import read_ngram, write_ngram
from morphlm.models.ngram.trie import Ngram
from morphlm.settings import NormalizeSettings
from morphlm.subwords.markings import MARKINGS
from morphlm.subwords.tokenizer import VOCABULARY_FILE, Tokenizer
from morphlm.text.normalization import load_settings, save_settings

if TYPE_CHECKING:
    from morphlm.models.base import CausalNetwork, MaskedNetwork, Network


@dataclass(frozen=True)
class Model:
    """A network, an n-gram model or both, with its description, normalisation and tokenizer."""

    description: Description
    normalize: NormalizeSettings
    tokenizer: Tokenizer
    network: "Network | Ngram | Mixture"

    def save(self, folder: str) -> None:
        """Write the model folder."""
        weights_file = storage.join(folder, WEIGHTS_FILE)
        config: dict[str, Any]
        if isinstance(self.network, Ngram):
            config = {"vocab_size": self.network.vocabulary_size, "order": self.network.order}
            write_ngram(weights_file, self.network)
        elif isinstance(self.network, Mixture):
            write_ngram(storage.join(folder, NGRAM_FILE), self.network.ngram)
            of_network = _write_network(weights_file, self.network.network)
            config = {"ngram_weights": self.network.ngram_weights, "network": of_network}
        else:
            config = _write_network(weights_file, self.network)
        model_type = config.get("model_type", self.description.spec.model_type)
        storage.write_json(storage.join(folder, CONFIG_FILE), config | {"model_type": model_type})
        self.tokenizer.save(folder)
        save_settings(folder, self.normalize)
        window = cast("MaskedNetwork", self.network).window if self.description.is_masked else None
        save_tokenizer(folder, self.tokenizer, self.normalize, window)
        self.description.save(folder, config)  # last, since it is what makes the folder a model

    @classmethod
    def load(cls, folder: str) -> Self:
        """Read a model folder, and put the network in evaluation mode."""
        description = Description.load(folder)
        tokenizer, spec = Tokenizer.load(folder, MARKINGS[description.marking]), description.spec
        if not spec.is_neural:
            ngram = _read_ngram(folder, WEIGHTS_FILE, tokenizer)
            return cls(description, load_settings(folder), tokenizer, ngram)
        from morphlm.models.weights import read_tensors, set_weights

        config_file, weights_file = (storage.join(folder, x) for x in (CONFIG_FILE, WEIGHTS_FILE))
        config = storage.read_json(config_file)
        whole: Network | Mixture
        try:
            of_network = config["network"] if spec.parts else config
            whole = network = spec.network_class().from_config_json(of_network).eval()
            if spec.parts:
                ngram = _read_ngram(folder, NGRAM_FILE, tokenizer)
                whole = Mixture(cast("CausalNetwork", network), ngram, config["ngram_weights"])
        except (KeyError, TypeError, ValueError) as error:
            raise storage.damaged(config_file, repr(error)) from None
        _check_size(folder, tokenizer, len(network.token_embedding))
        set_weights(network, read_tensors(weights_file), weights_file)
        return cls(description, load_settings(folder), tokenizer, whole)


def _write_network(location: str, network: "Network") -> dict[str, Any]:
    """Write a network's weights, and return its configuration."""
    from morphlm.models.weights import weights_of, write_tensors

    write_tensors(location, weights_of(network))
    return dict(network.config_json())


def _read_ngram(folder: str, name: str, tokenizer: Tokenizer) -> Ngram:
    ngram = read_ngram(storage.join(folder, name))
    _check_size(folder, tokenizer, ngram.vocabulary_size)
    return ngram


def _check_size(folder: str, tokenizer: Tokenizer, size: int) -> None:
    if len(tokenizer.vocabulary) != size:
        detail = f"{len(tokenizer.vocabulary)} tokens for a model of {size}"
        raise storage.damaged(storage.join(folder, VOCABULARY_FILE), detail)


def export(source: str, target: str) -> Model:
    """Write a model again in today's format, with its card if it has one."""
    model = Model.load(source)
    if storage.exists(card := storage.join(source, CARD_FILE)):
        storage.write_bytes(storage.join(target, CARD_FILE), storage.read_bytes(card))
    model.save(target)
    return model
