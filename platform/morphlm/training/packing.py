"""Fitting sentences into rows of a fixed length."""

import numpy as np

from morphlm.arrays import Array
from morphlm.subwords.tokens import Tokens


def cut_long_sentences(tokens: Tokens, longest: int) -> Array:
    """Offsets of pieces of at most `longest` tokens: whole sentences, or else whole words.

    Only a word that is itself longer than that is cut inside.
    """
    cuts = []
    for sentence in np.flatnonzero(tokens.lengths > longest):
        start, end = tokens.offsets[sentence : sentence + 2]
        while end - start > longest:
            word_starts = np.flatnonzero(tokens.word_starts[start + 1 : start + longest + 1])
            start += 1 + word_starts[-1] if len(word_starts) else longest
            cuts.append(start)
    return np.union1d(tokens.offsets, np.array(cuts, np.int64))


def best_fit(sizes: Array, room: int) -> Array:
    """A row number for each item in turn: the fullest row that it fits in, or else a new one."""
    rows_with_room: list[list[int]] = [[] for _ in range(room + 1)]
    available = 0  # bit n is set while some row has exactly n slots left
    result, opened = np.empty(len(sizes), np.int64), 0
    for index, size in enumerate(sizes.tolist()):
        if enough := available >> size:
            left = size + (enough & -enough).bit_length() - 1
            row = rows_with_room[left].pop()
            if not rows_with_room[left]:
                available ^= 1 << left
        else:
            left, row, opened = room, opened, opened + 1
        rows_with_room[left - size].append(row)
        available |= 1 << (left - size)
        result[index] = row
    return result
