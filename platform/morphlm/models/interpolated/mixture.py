"""Linear interpolation (Jelinek and Mercer 1980): (1 − w) × the network + w × the n-gram.

The n-gram is worth most where it knows a long context, so each length of context has its own w.
That length does not depend on the token that is predicted, so the probabilities still add up to 1.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from morphlm.arrays import Array
from morphlm.models.ngram.trie import Ngram, Predictions, context_lengths

if TYPE_CHECKING:
    from morphlm.models.base import CausalNetwork

_STEPS = 1000  # a weight is a whole number of thousandths
_FEWEST_TOKENS = 100
"""A length with fewer takes the weight that is best for all lengths together."""


@dataclass(frozen=True)
class Mixture:
    """A network and an n-gram model of one vocabulary."""

    network: "CausalNetwork"
    ngram: Ngram
    ngram_weights: list[float]
    """By the length of the n-gram's context, from 0 to its order less one."""

    def __post_init__(self) -> None:
        weights, order = self.ngram_weights, self.ngram.order
        is_list = isinstance(weights, list) and len(weights) == order
        if not (is_list and all(isinstance(x, float) and 0 < x < 1 for x in weights)):
            raise ValueError(f"ngram_weights should be {order} numbers between 0 and 1")

    @classmethod
    def fitted(
        cls, network: "CausalNetwork", ngram: Ngram, of_network: Array, of_ngram: Predictions
    ) -> Self:
        """Choose the weights under which some held-out tokens are likeliest."""
        lengths, weights = context_lengths(ngram, of_ngram.states), []
        for length in range(ngram.order):
            own = lengths == length
            chosen = own if own.sum() >= _FEWEST_TOKENS else slice(None)
            weights.append(_best_weight(of_network[chosen], of_ngram.logprobs[chosen]))
        return cls(network, ngram, weights)

    def mix(self, of_network: Array, of_ngram: Predictions) -> Array:
        """Combine the two models' log-probabilities of the same tokens."""
        weights = np.take(self.ngram_weights, context_lengths(self.ngram, of_ngram.states))
        return _mix(of_network, of_ngram.logprobs, weights)


def _best_weight(of_network: Array, of_ngram: Array) -> float:
    """Find by bisection where the log-likelihood, which is concave in the weight, stops rising."""
    low, high = 1, _STEPS - 1
    while low < high:
        middle = (low + high) // 2
        here, after = (_mix(of_network, of_ngram, n / _STEPS).sum() for n in (middle, middle + 1))
        low, high = (middle + 1, high) if after > here else (low, middle)
    return low / _STEPS


def _mix(of_network: Array, of_ngram: Array, weights: Array | float) -> Array:
    return np.asarray(np.logaddexp(of_network + np.log1p(-weights), of_ngram + np.log(weights)))
