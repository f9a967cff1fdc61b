"""Adding up the shards' word counts, on Ray Data.

A word's hash puts it in one bucket. Each shard's counts are a file with a row group per bucket,
and a task for each bucket reads its group from every file. No process sees more than its share.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from morphlm import console, storage
from morphlm.arrays import offsets_of
from morphlm.pipeline.tasks import run_each
from morphlm.tables import read_group, write_groups, write_table
from morphlm.text.counts import merge_counts
from morphlm.text.words import hash_strings

FOLDER = "counts"
_PARTIAL_FOLDER = "partial-counts"
_BLOCKS_PER_BUCKET = 4
_MOST_BUCKETS = 256


def buckets_for(corpus_bytes: int, block_bytes: int) -> int:
    """By the corpus's size, since an autoscaling cluster grows to the tasks that it is given."""
    return min(1 + corpus_bytes // (_BLOCKS_PER_BUCKET * block_bytes), _MOST_BUCKETS)


def write_partial(folder: str, name: str, counts: pa.Table, buckets: int) -> str:
    """Returns the file's path within the folder."""
    bucket = (hash_strings(counts["word"], 0) % np.uint64(buckets)).astype(np.uint16)
    in_order = counts.take(np.argsort(bucket, kind="stable"))
    offsets = offsets_of(np.bincount(bucket, minlength=buckets))
    groups = [in_order[start:end] for start, end in pairwise(offsets)]
    write_groups(storage.join(folder, _PARTIAL_FOLDER, name), groups)
    return f"{_PARTIAL_FOLDER}/{name}"


def merge(folder: str, files: list[str], buckets: int, update: console.Update) -> int:
    """Replace the partial counts among the files with their sums. Returns the distinct words."""
    names = [name for name in files if name.startswith(_PARTIAL_FOLDER)]
    work, distinct = partial(_merge, folder, names), 0
    for done, words in enumerate(run_each(work, range(buckets)), 1):
        distinct += words
        update(done / buckets, f"{distinct:,} distinct words")
    storage.remove(storage.join(folder, _PARTIAL_FOLDER))
    return distinct


def _merge(folder: str, names: list[str], bucket: int) -> Iterator[int]:
    partials = (read_group(storage.join(folder, name), bucket) for name in names)
    counts = merge_counts(partials)
    write_table(storage.join(folder, FOLDER, f"{bucket:03}.parquet"), counts)
    yield len(counts)
