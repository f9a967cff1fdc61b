"""Sentences as token ids, in flat arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from morphlm.arrays import Array, offsets_of

PAD, UNKNOWN, START, END, MASK = range(5)  # the ids of `markings.SPECIAL_TOKENS`


@dataclass(frozen=True)
class Tokens:
    """Sentence `i` is `ids[offsets[i]:offsets[i + 1]]`, without start or end tokens."""

    ids: Array
    word_starts: Array
    """For each token, whether it is its word's first morph."""
    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def count(self, flags: Array) -> Array:
        """For each sentence, how many of its tokens are flagged."""
        return np.diff(offsets_of(flags)[self.offsets])

    def sums(self, values: Array) -> Array:
        """For each sentence. There is a value for each token, and perhaps for each end too."""
        counts = self.lengths + (len(values) > len(self.ids))
        return np.bincount(np.repeat(np.arange(len(self)), counts), values, len(self)).astype(float)

    def to_table(self) -> pa.Table:
        offsets = pa.array(self.offsets, pa.int32())
        return pa.table(
            {
                "ids": pa.ListArray.from_arrays(offsets, self.ids),
                "word_starts": pa.ListArray.from_arrays(offsets, self.word_starts),
            }
        )

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        ids, word_starts = (table[name].combine_chunks() for name in ("ids", "word_starts"))
        return cls(
            ids.flatten().to_numpy(),
            word_starts.flatten().to_numpy(zero_copy_only=False),
            offsets_of(ids.value_lengths().to_numpy()),
        )
