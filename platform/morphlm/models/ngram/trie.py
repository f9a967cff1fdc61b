"""A back-off n-gram model as a trie in flat arrays, and how it scores tokens.

A node is an n-gram. Node 0 is the empty one, and node 1 + t is the unigram of token t. The longer
ones follow by order, and within an order sorted by their tokens, so a node's children lie together.
"""

from typing import Any, NamedTuple

import numpy as np

from morphlm.arrays import Array
from morphlm.jit import inlined, kernel
from morphlm.subwords.tokens import END, MASK, PAD, START, Tokens

EMPTY = 0
"""The state of no context."""
NEVER_PREDICTED = (PAD, START, MASK)
IMPOSSIBLE = -99 * float(np.log(10))
"""Their log-probability, which an ARPA file writes as -99."""


class Ngram(NamedTuple):
    """The trie. A kernel can take it as an argument. Logarithms are natural.

    `tokens` and `logprobs` have an item for each node. The rest leave out the highest order.
    """

    starts: Array
    """The first node of each order from 0 on, and then the number of nodes."""
    tokens: Array
    """The n-gram's last token."""
    logprobs: Array
    backoffs: Array
    suffixes: Array
    """The node of the n-gram without its first token."""
    children: Array
    """Node i's children are the nodes from `children[i]` up to `children[i + 1]`."""

    @property
    def order(self) -> int:
        return len(self.starts) - 2

    @property
    def vocabulary_size(self) -> int:
        return int(self.starts[2]) - 1

    @property
    def sizes(self) -> list[int]:
        """The number of n-grams of each order from 1 on, as an ARPA file lists them."""
        return [self.vocabulary_size - len((PAD, MASK)), *np.diff(self.starts[2:]).tolist()]

    def frozen(self) -> "Ngram":
        """Make the arrays read-only, as a file's are. numba would compile for each kind."""
        for array in self:
            array.flags.writeable = False
        return self


class Predictions(NamedTuple):
    """Some tokens' log-probabilities, and the state before each."""

    logprobs: Array
    states: Array

    @classmethod
    def empty(cls, size: int) -> "Predictions":
        """Make the arrays that a kernel fills."""
        return cls(np.empty(size), np.empty(size, np.int64))


@inlined
def child_of(model: Ngram, node: int | np.int64, token: int) -> int:
    """Find the node that continues another with a token, or return -1."""
    if node == EMPTY:
        return 1 + token
    first: Any = np.int64(model.children[node])
    size = model.children[node + 1] - first
    if size == 0:
        return -1
    while size > 1:  # a binary search that compiles without a branch to mispredict
        half = size >> 1
        first += half * (model.tokens[first + half] <= token)
        size -= half
    return first if model.tokens[first] == token else -1


@inlined
def advance(model: Ngram, state: int | np.int64, token: int) -> tuple[float, int]:
    """Return a token's log-probability in a state, and the state after it.

    A state is the node of the longest context that the model has a continuation of. So two texts
    that end in one state get the same scores from there on.
    """
    logprob, context = 0.0, state
    while True:
        node = child_of(model, context, token)
        if node >= 0:
            break
        logprob += model.backoffs[context]
        context = model.suffixes[context]
    logprob += model.logprobs[node]
    if node >= len(model.suffixes):  # the highest order is no context
        node = EMPTY if context == EMPTY else child_of(model, model.suffixes[context], token)
    while model.children[node] == model.children[node + 1]:
        node = model.suffixes[node]
    return logprob, node


@kernel
def start_state(model: Ngram) -> int:
    """Return the state in which a sentence begins."""
    return advance(model, EMPTY, START)[1]


def context_lengths(model: Ngram, states: Array) -> Array:
    """Count the tokens of each state's context, from 0 to the order less one."""
    return np.searchsorted(model.starts, states, side="right") - 1


def token_logprobs(model: Ngram, tokens: Tokens) -> Array:
    """Compute the log-probability of each sentence's tokens and then its end, each alone."""
    return predict(model, tokens).logprobs


def predict(model: Ngram, tokens: Tokens) -> Predictions:
    """Compute `token_logprobs`, and the states that they come from."""
    ids = np.insert(tokens.ids.astype(np.int32), tokens.offsets[1:], END)
    predictions = Predictions.empty(len(ids))
    _predict(model, start_state(model), ids, *predictions)
    return predictions


@kernel
def _predict(model: Ngram, start: int, ids: Array, logprobs: Array, states: Array) -> None:
    state = start
    for place in range(len(ids)):
        states[place] = state
        logprobs[place], state = advance(model, state, ids[place])
        if ids[place] == END:
            state = start
