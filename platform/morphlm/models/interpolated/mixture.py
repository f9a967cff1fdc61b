"""Linear interpolation (Jelinek and Mercer 1980): (1 − w) × the network + w × the n-gram."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from morphlm.arrays import Array
from morphlm.models.ngram.trie import Ngram

if TYPE_CHECKING:
    from morphlm.models.base import CausalNetwork

_STEPS = 1000  # the weight is a whole number of thousandths


@dataclass(frozen=True)
class Mixture:
    """A network and an n-gram model of one vocabulary."""

    network: "CausalNetwork"
    ngram: Ngram
    ngram_weight: float

    def __post_init__(self) -> None:
        if not 0 < self.ngram_weight < 1:
            raise ValueError("ngram_weight should lie between 0 and 1")

    def mix(self, of_network: Array, of_ngram: Array) -> Array:
        """Combine the two models' log-probabilities of the same tokens."""
        return _mix(of_network, of_ngram, self.ngram_weight)


def best_weight(of_network: Array, of_ngram: Array) -> float:
    """Find the n-gram's weight under which some tokens are likeliest.

    Their log-likelihood is concave in the weight, so bisection finds where it stops rising.
    """
    low, high = 1, _STEPS - 1
    while low < high:
        middle = (low + high) // 2
        here, after = (_mix(of_network, of_ngram, n / _STEPS).sum() for n in (middle, middle + 1))
        low, high = (middle + 1, high) if after > here else (low, middle)
    return low / _STEPS


def _mix(of_network: Array, of_ngram: Array, weight: float) -> Array:
    return np.asarray(np.logaddexp(of_network + math.log1p(-weight), of_ngram + math.log(weight)))
