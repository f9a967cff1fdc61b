"""Stage one, on Ray Data: files to shards of normalised sentences, and word counts."""

from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from itertools import compress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import ray.data
from ray.data.block import BlockMetadata

from morphlm import console, storage
from morphlm.errors import InputError
from morphlm.pipeline.plan import Text, read_text
from morphlm.settings import InputMarking, Recipe
from morphlm.tables import write_table
from morphlm.text.normalization import UNKNOWN_WORD, Normalizer
from morphlm.text.split import is_validation


class TextFiles(ray.data.Datasource):
    """Streams each file as rows of (shard name, lines).

    Ray's `read_text` holds a whole file in memory and also ends lines at U+0085, U+2028 and form
    feeds.
    """

    def __init__(self, text: Text) -> None:
        super().__init__()
        self._text = text

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[ray.data.ReadTask]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, input_files=None, exec_stats=None)
        key, marking = self._text.key, self._text.marking
        return [
            ray.data.ReadTask(partial(_rows, index, file, key, marking), unknown)
            for index, file in enumerate(self._text.files)
        ]


def _rows(index: int, file: str, key: str, marking: InputMarking | None) -> Iterator[pa.Table]:
    for block in read_text(file, key, marking):
        # Names sort in (file, line) order whichever task finishes first, and a task that is run
        # again overwrites its own shards, so no row is doubled.
        name = f"{index:06}-{block.first_line:012}.parquet"
        yield pa.table({"shard": [name], "lines": ["\n".join(block.lines)]})


def read_sentences(text: Text, recipe: Recipe) -> None:
    stage, totals = text.stage, Counter[str]()
    storage.remove(stage.folder)
    write = partial(_write_shards, stage.folder, recipe, text.key == "corpus")
    rows = ray.data.read_datasource(TextFiles(text), override_num_blocks=len(text.files))
    with console.progress(f"read {text.key}") as update:
        for row in rows.map(write).iter_rows():
            totals.update({name: int(count) for name, count in row.items()})
            update(None, f"{totals['lines']:,} lines")
        if text.key == "corpus":
            _check_split(totals, recipe)
    stage.finish(totals)
    splits = ("train", "validation") if text.key == "corpus" else ("test",)
    for split in splits:
        sentences, words = totals[f"{split}_sentences"], totals[f"{split}_words"]
        console.note(f"  {split}: {sentences:,} sentences, {words:,} words")
    if totals["empty_lines"]:
        console.note(f"  lines without words dropped: {totals['empty_lines']:,}")


def _check_split(totals: Counter[str], recipe: Recipe) -> None:
    sentences = totals["train_sentences"] + totals["validation_sentences"]
    for split, change in (("train", "lower"), ("validation", "raise")):
        if not totals[f"{split}_sentences"]:
            raise InputError(
                ", ".join(map(storage.redacted, recipe.corpus)),
                f"none of its {sentences:,} sentences fell into the {split} split",
                f"Give more text, or {change} validation_fraction",
            )


_normalizer = cache(Normalizer)  # a worker keeps its known words from block to block


def _write_shards(
    folder: str, recipe: Recipe, is_corpus: bool, row: dict[str, Any]
) -> dict[str, int]:
    lines = row["lines"].split("\n")
    sentences = list(filter(None, map(_normalizer(recipe.normalize), lines)))
    splits = {"test": sentences}
    if is_corpus:
        held = [is_validation(s, recipe.validation_fraction, recipe.data_seed) for s in sentences]
        splits = {
            "train": list(compress(sentences, (not flag for flag in held))),
            "validation": list(compress(sentences, held)),
        }
    totals = {"lines": len(lines), "empty_lines": len(lines) - len(sentences)}
    for split, chosen in splits.items():
        column = pa.array(chosen, pa.large_string())
        words = pc.split_pattern(column, " ").flatten()
        totals |= {f"{split}_sentences": len(chosen), f"{split}_words": len(words)}
        if chosen:
            write_table(storage.join(folder, split, row["shard"]), pa.table({"text": column}))
        if chosen and split == "train":
            counted = words.filter(pc.not_equal(words, UNKNOWN_WORD)).value_counts()
            counts = pa.table(counted.flatten(), names=["word", "count"])
            write_table(storage.join(folder, "counts", row["shard"]), counts)
    return totals
