"""Making `NETWORK+ngram` from its trained parts, with weights fitted to the validation split."""

import math
import time
from dataclasses import dataclass

import numpy as np

from morphlm import console, storage
from morphlm.models.description import Description
from morphlm.storage.parquet import read_table
from morphlm.subwords.tokens import Tokens
from morphlm.training.curve import Metrics, write_curve
from morphlm.training.task import MODEL_FOLDER

MOST_TOKENS = 100_000
"""About so many fit the weights. One CPU scores them, and a few numbers need no more."""


@dataclass(frozen=True)
class InterpolationTask:
    """All that a worker needs to interpolate two models."""

    description: Description
    network_folder: str
    ngram_folder: str
    validation_shards: list[str]
    validation_tokens: int
    seconds: float
    """What training the parts took."""
    folder: str
    """Gets the curve and the model folder."""

    def run(self, update: console.Update) -> Metrics:
        """Fit the weights, save the model, and return its summary."""
        from morphlm.models.base import CausalNetwork  # the driver needs no torch
        from morphlm.models.folder import Model
        from morphlm.models.interpolated.mixture import Mixture
        from morphlm.models.ngram import trie
        from morphlm.scoring import likelihood
        from morphlm.scoring.batching import full_precision

        began, model = time.monotonic(), Model.load(self.network_folder)
        network, ngram = model.network, Model.load(self.ngram_folder).network
        assert isinstance(network, CausalNetwork)
        assert isinstance(ngram, trie.Ngram)
        update(None, "fitting the weights")
        stride = max(1, math.ceil(self.validation_tokens / MOST_TOKENS))
        sample = [Tokens.from_table(read_table(x)[::stride]) for x in self.validation_shards]
        with full_precision():
            of_network = np.concatenate([likelihood.token_logprobs(network, x) for x in sample])
        by_shard = (trie.predict(ngram, x) for x in sample)
        of_ngram = trie.Predictions(*map(np.concatenate, zip(*by_shard, strict=True)))
        mixture = Mixture.fitted(network, ngram, of_network, of_ngram)

        point = {"step": 1, "progress": 1, "seconds": self.seconds + time.monotonic() - began}
        if stride == 1:  # a sample's loss would not compare with the other models'
            point["validation_loss"] = -float(mixture.mix(of_network, of_ngram).mean())
        write_curve(self.folder, [point])
        update(None, "saving")
        folder = storage.join(self.folder, MODEL_FOLDER)
        Model(self.description, model.normalize, model.tokenizer, mixture).save(folder)
        parameters = sum(x.numel() for x in network.parameters()) + sum(ngram.sizes)
        return {"parameters": parameters}
