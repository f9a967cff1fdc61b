"""The likeliest morphs of many words, compiled. Sums and ties fall as in `morfessor-segment`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from morphlm.arrays import Array, as_strings, bytes_of
from morphlm.compiled import inlined, kernel

LONGEST_MORPH = 30  # the limit of `morfessor-segment`

# A piece is a morph in one of four places in its word: PLACES × the morph's number + these flags.
PLACES, FIRST, LAST = 4, 1, 2

_EDGE = np.dtype([("key", np.int64), ("morph", np.int64)])


class Viterbi:
    """A character that is none of the morphs gets their number plus its code point as its own."""

    def __init__(self, morphs: Sequence[str], costs: Array, log_total: float) -> None:
        """A lone character without a finite cost is taken only as a last resort."""
        usable = as_strings([morph if len(morph) <= LONGEST_MORPH else "" for morph in morphs])
        data, offsets = bytes_of(usable)
        # A trie of bytes in one hash table. A node is the place of the edge that leads to it.
        self._edges = np.full(1 << (3 * len(data)).bit_length(), -1, _EDGE)
        _build(data, offsets, self._edges)
        self._costs, self._log_total = costs, log_total

    def __call__(self, words: pa.LargeStringArray) -> tuple[Array, Array]:
        """The words' pieces end to end, and where each word's begin."""
        data, offsets = bytes_of(words)
        pieces, firsts = np.empty(len(data), np.int32), np.zeros(len(words) + 1, np.int64)
        room = np.diff(offsets).max(initial=0) + 1
        paths = np.empty(room), np.empty(room, np.int64), np.empty(room, np.int64)
        _search(self._edges, self._costs, self._log_total, data, offsets, *paths, pieces, firsts)
        return pieces[: firsts[-1]], firsts


@inlined
def _edge(edges: Array, node: int, byte: int) -> tuple[int, int]:
    """The place where an edge is or would go, and its key. The root is the table's length."""
    key = node << 8 | byte
    place = (key * 0x2545F4914F6CDD1D >> 32) & (len(edges) - 1)
    while edges[place]["key"] != key and edges[place]["key"] >= 0:
        place = (place + 1) & (len(edges) - 1)
    return place, key


@kernel
def _build(data: Array, offsets: Array, edges: Array) -> None:
    for morph in range(len(offsets) - 1):
        node = len(edges)
        for byte in data[offsets[morph] : offsets[morph + 1]]:
            node, key = _edge(edges, node, byte)
            edges[node]["key"] = key
        if node < len(edges):
            edges[node]["morph"] = morph


@inlined
def _character(word: Array, start: int) -> tuple[int, int]:
    """The code point that begins at a byte, and where it ends."""
    code, end = int(np.int64(word[start])), start + 1
    if code >= 0x80:
        more = 1 + (code >= 0xE0) + (code >= 0xF0)
        code, end = code & (0x3F >> more), end + more
        for byte in word[start + 1 : end]:
            code = code << 6 | byte & 0x3F
    return code, end


@kernel
def _search(
    edges: Array,
    costs: Array,
    log_total: float,
    data: Array,
    offsets: Array,
    best: Array,
    best_start: Array,
    best_morph: Array,
    pieces: Array,
    firsts: Array,
) -> None:
    for number in range(len(offsets) - 1):
        word, characters = data[offsets[number] : offsets[number + 1]], 0
        for byte in word:
            characters += byte & 0xC0 != 0x80
        last_resort = characters * log_total + 1.0
        best[1 : len(word) + 1] = np.inf
        best[0], start = 0.0, 0
        while start < len(word):  # the earliest start comes first, and keeps a tie
            code, next_start = _character(word, start)
            node = len(edges)
            for end in range(start + 1, len(word) + 1):
                morph, cost = -1, np.inf
                if node >= 0:
                    place, key = _edge(edges, node, word[end - 1])
                    node = place if edges[place]["key"] == key else -1
                    morph = edges[place]["morph"]
                if morph >= 0:
                    cost = costs[morph]
                if end == next_start and cost == np.inf:
                    morph, cost = morph if morph >= 0 else len(costs) + code, last_resort
                if best[start] + cost < best[end]:
                    best[end], best_start[end], best_morph[end] = best[start] + cost, start, morph
                if node < 0 and end >= next_start:
                    break
            start = next_start

        end, after = len(word), firsts[number]
        while end:
            end, after = best_start[end], after + 1
        firsts[number + 1], end = after, len(word)
        while end:
            after -= 1
            place = FIRST * (best_start[end] == 0) + LAST * (end == len(word))
            pieces[after], end = PLACES * best_morph[end] + place, best_start[end]
